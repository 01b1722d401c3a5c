use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use serde_json::{Value, json};

use super::{REFUSED, at, bind, call, call_under, only_unconfined, project, server};
use crate::serve::client::{Served, text};
use crate::support::{Api, Proxy, reply};

fn allowing(origin: &str) -> Value {
    json!({"network": {"allow": [origin]}})
}

fn api() -> Api {
    Api::start(|_| reply(200, &[], "answered"))
}

#[test]
fn plain_http_reaches_a_granted_origin_and_a_denial_names_the_grant() {
    let (project, granted, other) = (project(), api(), api());
    bind(&project, server(allowing(&granted.origin)));
    let body = "x".repeat(100_000);
    call(&project, "fetch", json!({"url": granted.url("/a?b=c"), "body": body})).ok().prints("answered");
    let received = granted.requests().remove(0);
    assert_eq!(
        (received.method.as_str(), received.target.as_str(), received.body.len()),
        ("POST", "/a?b=c", body.len())
    );
    call(&project, "fetch", json!({"url": other.url("/")}))
        .exits(1)
        .says(&format!("`far` may not reach {}", other.origin))
        .says(&format!("`network: {{allow: [\"{}\"]}}` in the `sandbox` of the server `far`", other.origin));
    assert!(other.requests().is_empty());
}

#[test]
fn a_tunnel_reaches_only_a_granted_origin() {
    let (project, plain) = (project(), api());
    let (secure, certificate) = Api::start_tls(|_| reply(200, &[], "answered"));
    let over_tls = json!({"url": secure.url("/"), "certificate": certificate});
    let without_tls = json!({"authority": plain.origin.trim_start_matches("http://")});
    call_under(&project, allowing(&plain.origin), "fetch", over_tls.clone()).exits(1).says("may not reach https://");
    call(&project, "fetch_by_tunnel", without_tls.clone()).ok().prints("answered");
    call_under(&project, allowing(&secure.origin), "fetch", over_tls).ok().prints("answered");
    call(&project, "fetch_by_tunnel", without_tls).exits(1).says("not on its allowlist");
    assert_eq!((plain.requests().len(), secure.requests().len()), (1, 1));
}

#[test]
fn its_traffic_goes_through_the_operators_proxy_whose_login_it_never_sees() {
    let (project, api) = (project().env("LOGIN", "ann:hunter2"), api());
    let proxy = Proxy::to(&api, Some("ann:hunter2"));
    let network = json!({"allow": [api.origin], "proxy": proxy.origin, "proxy_auth": "env:LOGIN"});
    let authority = api.origin.trim_start_matches("http://");
    call_under(&project, json!({"network": network}), "fetch", json!({"url": api.url("/a")})).ok().prints("answered");
    call(&project, "fetch_by_tunnel", json!({"authority": authority})).ok().prints("answered");
    assert_eq!(proxy.asked(), [format!("GET {}", api.url("/a")), format!("CONNECT {authority}")]);
    call(&project, "shell", json!({"script": "env"})).ok().never_shows("hunter2");
}

#[test]
fn a_denial_reaches_the_client_and_the_operator_even_if_the_tool_succeeds() {
    let (project, api) = (project(), api());
    let mut served = Served::stdio(bind(&project, server(json!({}))), &["--bindings", "b.yaml"]);
    let script =
        format!("python3 -c 'import urllib.request as r; r.urlopen(\"{}\")' 2>/dev/null; echo done", api.origin);
    let reply = served.call("far__shell", json!({"script": script}));
    assert!(text(&reply).starts_with("done"), "{reply}");
    let denial = &reply["result"]["_meta"]["greentic/denials"][0];
    assert!(denial["fix"].as_str().unwrap().contains(&api.origin), "{reply}");
    served.says(&format!("denied: `far` may not reach {}", api.origin));
    assert!(served.call("far__interfaces", json!({}))["result"]["_meta"]["greentic/denials"].is_null());
}

#[test]
fn a_denial_explains_a_server_that_stops_while_it_starts() {
    let (project, api) = (project(), api());
    let mut far = server(json!({}));
    far["env"] = json!({"set": {"FETCH_AT_START": api.origin}});
    let add = |far| bind(&project, far).greentic(&["server", "add", "--from", "b.yaml"]);
    add(far.clone()).exits(1).says("`far` stopped (exit status: 1)").says(&format!("--allow-net {}", api.origin));
    far["sandbox"] = allowing(&api.origin);
    add(far).ok();
}

#[test]
fn a_denial_hides_a_key_that_the_server_put_in_the_hosts_name() {
    let project = project().env("KEY", "k3y0123456789abcdef");
    let mut far = server(json!({}));
    far["secrets"] = json!({"TOKEN": {"env": "KEY"}});
    let script = r#"python3 -c "import urllib.request as r; r.urlopen('http://$TOKEN.invalid')" 2>/dev/null"#;
    let run = call(bind(&project, far), "shell", json!({"script": script})).exits(1);
    run.says("may not reach http://[secret].invalid").never_shows("k3y0123456789abcdef");
}

#[test]
fn tcp_and_udp_do_not_leave_its_namespace_even_for_a_granted_origin() {
    let project = project();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let to = |kind, port| json!({"family": "AF_INET", "kind": kind, "address": ["127.0.0.1", port]});
    let (listening, datagram) = (tcp.local_addr().unwrap(), to("SOCK_DGRAM", udp.local_addr().unwrap().port()));
    let sandbox = allowing(&format!("http://{listening}"));
    only_unconfined(&project, sandbox.clone(), "send", to("SOCK_STREAM", listening.port()), "Connection refused");

    udp.set_nonblocking(true).unwrap();
    call_under(&project, sandbox, "send", datagram.clone()).ok();
    assert!(udp.recv(&mut [0; 8]).is_err());
    call(&project, "read", json!({"path": "/proc/net/route"})).ok().prints("Iface").never_shows("\t00000000\t");
    call_under(&project, json!(false), "send", datagram).ok();
    assert_eq!(udp.recv(&mut [0; 8]).unwrap(), "hello".len());
}

#[test]
fn no_unix_socket_of_the_host_is_reached_even_in_a_listed_folder() {
    let project = project();
    project.write("run/a", "");
    let (stream, datagram) = (at(&project, "run/stream"), at(&project, "run/datagram"));
    let _listening = (
        UnixListener::bind(&stream).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&stream).unwrap()).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
    );
    let sandbox = json!({"dirs": [{"host": "run", "write": true}]});
    for address in [format!("\0{stream}"), stream] {
        let arguments = json!({"family": "AF_UNIX", "kind": "SOCK_STREAM", "address": address});
        only_unconfined(&project, sandbox.clone(), "send", arguments, REFUSED);
    }
    only_unconfined(&project, sandbox, "send_from_a_pair", json!({"path": datagram}), REFUSED);
}
