//! Requests through a proxy, and the allowlist and address guard behind one.

use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, FailureKind, Reader, Trace, async_trait};
use greentic_document::Document;
use greentic_egress::{Egress, Gate, Resolver};
use greentic_policy::{Bindings, LocalSecrets};
use serde_json::{Value, json};

use crate::support::{Api, Project, Proxy, Run, guest, json_reply, raw_server};

fn fetch(project: &Project, plan: Value, network: Value) -> Run {
    project.write("b.yaml", json!({"network": network, "limits": {"max_retries": 0}}).to_string());
    project.call(&guest("lab"), "http", plan, &["--bindings", "b.yaml"])
}

#[test]
fn plain_http_is_handed_to_the_proxy_and_the_allowlist_judges_its_destination() {
    let (project, api) = (Project::new(), Api::replying(json!("hi")));
    let (proxy, plan) = (Proxy::to(&api, None), json!({"url": api.url("/a?b=c")}));
    fetch(&project, plan.clone(), json!({"allow": [proxy.origin], "proxy": proxy.origin}))
        .exits(1)
        .says("may not reach");
    fetch(&project, plan, json!({"allow": [api.origin], "proxy": proxy.origin})).ok().prints("hi");
    assert_eq!(proxy.asked(), [format!("GET {}", api.url("/a?b=c"))]);
}

#[test]
fn https_goes_through_a_tunnel_and_only_the_proxy_sees_its_login() {
    let (api, certificate) = Api::start_tls(|_| json_reply(json!("over tls")));
    let (project, proxy) = (Project::new().env("LOGIN", "ann:p@ss/word"), Proxy::to(&api, Some("ann:p@ss/word")));
    project.write("ca.pem", certificate);
    let get = |mut network: Value| {
        (network["allow"], network["ca_file"]) = (json!([api.origin]), json!("ca.pem"));
        fetch(&project, json!({"url": api.origin}), network).never_shows("ss/word").never_shows("ss%2Fword")
    };
    get(json!({"proxy": proxy.origin})).exits(1).says("answered 407").says("proxy_auth");
    get(json!({"proxy": proxy.origin.replace("//", "//ann:p%40ss%2Fword@")})).ok().prints("over tls");
    get(json!({"proxy": proxy.origin, "proxy_auth": {"env": "LOGIN"}})).ok().prints("over tls");
    get(json!({"proxy": proxy.origin, "proxy_auth": {"env": "UNSET"}})).exits(1).says("UNSET is not set");
    assert_eq!(proxy.asked(), vec![api.origin.replace("https://", "CONNECT "); 3]);
    assert!(api.requests().iter().all(|request| request.header("proxy-authorization").is_none()));
}

#[test]
fn a_proxy_is_reached_over_tls_where_its_address_says_so() {
    let (proxy, certificate) = Api::start_tls(|request| json_reply(json!(request.target)));
    let (project, api) = (Project::new(), Api::replying(json!("direct")));
    let mut network = json!({"allow": [api.origin], "proxy": proxy.origin});
    fetch(&project, json!({"url": api.url("/a")}), network.clone()).exits(1).says("the proxy").says("ca_file");
    network["ca_file"] = "ca.pem".into();
    fetch(project.write("ca.pem", certificate), json!({"url": api.url("/a")}), network).ok().prints(&api.url("/a"));
    assert!(api.requests().is_empty());
}

#[test]
fn a_component_cannot_learn_the_proxys_login() {
    let api = Api::replying(json!("hi"));
    let (project, proxy) = (Project::new().env("LOGIN", "ann:letmein"), Proxy::to(&api, Some("ann:letmein")));
    let network = json!({"allow": [api.origin], "proxy": proxy.origin, "proxy_auth": {"env": "LOGIN"}});
    fetch(&project, json!({"url": api.origin}), network.clone()).ok();
    fetch(&project, json!({"url": api.origin, "method": "TRACE"}), network).exits(1).says("login echoed");
    let flags = ["--bindings", "b.yaml", "--allow-env", "LOGIN"];
    project.call(&guest("lab"), "inspect", json!({}), &flags).ok().never_shows("letmein");
}

#[test]
fn a_grant_records_its_proxy_but_no_password() {
    let api = Api::replying(json!("hi"));
    let (project, proxy) = (Project::new().env("LOGIN", "ann:letmein"), Proxy::to(&api, Some("ann:letmein")));
    let allow = |network: Value| {
        project.write("b.yaml", json!({"network": network}).to_string());
        let args = ["allow", &guest("lab"), "--yes", "--bindings", "b.yaml", "--allow-net", &api.origin];
        project.greentic(&args).never_shows("letmein")
    };
    allow(json!({"proxy": proxy.origin.replace("//", "//ann:letmein@")})).exits(2).says("proxy_auth");
    allow(json!({"proxy": "socks5://ann:letmein@127.0.0.1"})).exits(2).says("SOCKS");
    allow(json!({"proxy": proxy.origin, "proxy_auth": {"env": "LOGIN"}})).ok();
    project.call(&guest("lab"), "http", json!({"url": api.origin}), &[]).ok();
    assert_eq!(proxy.asked().len(), 1);
}

#[test]
fn the_variables_are_followed_for_all_but_loopback_unless_something_says_otherwise() {
    let api = Api::replying(json!("hi"));
    // This address leads to our own server, and is not written as a loopback one.
    let outside = api.origin.replace("127.0.0.1", "0.0.0.0");
    for (url, no_proxy, choice, is_proxied) in [
        (&outside, "", Value::Null, true),
        (&api.origin, "", Value::Null, false),
        (&outside, "a.test,0.0.0.0", Value::Null, false),
        (&outside, "", json!("none"), false),
    ] {
        let proxy = Proxy::to(&api, None);
        let project = Project::new().env("HTTP_PROXY", &proxy.origin).env("NO_PROXY", no_proxy);
        fetch(&project, json!({"url": url}), json!({"allow": [url], "proxy": choice})).ok();
        assert_eq!(proxy.asked().len(), usize::from(is_proxied), "{url} {no_proxy} {choice}");
    }
}

/// Only the test's proxy is ever dialled, so none of these addresses is.
struct Names;

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, host: &str) -> std::io::Result<Vec<IpAddr>> {
        let (public, private) = (IpAddr::from([11, 22, 33, 44]), IpAddr::from([10, 0, 0, 7]));
        match host {
            "public.example.test" => Ok(vec![public]),
            "private.example.test" => Ok(vec![private]),
            "both.example.test" => Ok(vec![private, public]),
            _ => Err(std::io::Error::other("no such name")),
        }
    }
}

async fn post(network: Value, url: &str) -> Result<(), Failure> {
    let document = Document::from_value("b.yaml", json!({"network": network}));
    let grant = Bindings::from_document(&document, "/".as_ref()).unwrap().grant_for("lab", |_| false);
    let gate = Gate::new(Egress::new(Arc::new(LocalSecrets)).with_resolver(Arc::new(Names)), "lab", grant, Vec::new());
    let attempt = Attempt::new(Trace::default(), Duration::MAX);
    let sent = gate.open(&attempt).send(http::Request::post(url).body(Bytes::new()).unwrap()).await;
    sent.map(drop)
}

#[tokio::test]
async fn the_proxy_gets_a_name_only_if_it_was_granted_exactly_and_else_the_checked_address() {
    let api = Api::replying(json!("hi"));
    for (allow, private, host, expected) in [
        ("public", "", "public", Ok("POST http://public.example.test/")),
        ("unknown", "", "unknown", Ok("POST http://unknown.example.test/")),
        ("private", "10.0.0.0/8", "private", Ok("POST http://private.example.test/")),
        ("private", "", "private", Err(FailureKind::Denied)),
        ("both", "", "both", Err(FailureKind::Denied)),
        ("*", "", "public", Ok("CONNECT 11.22.33.44:80")),
        ("*", "", "both", Ok("CONNECT 11.22.33.44:80")),
        ("*", "10.0.0.0/8", "private", Err(FailureKind::Denied)),
        ("*", "", "unknown", Err(FailureKind::Network)),
    ] {
        let (proxy, private) = (Proxy::to(&api, None), Vec::from_iter(private.split_whitespace()));
        let network =
            json!({"allow": [format!("http://{allow}.example.test")], "private": private, "proxy": proxy.origin});
        let sent = post(network, &format!("http://{host}.example.test/")).await;
        assert_eq!(sent.map_err(|failure| failure.kind), expected.map(drop), "{allow} {host}");
        assert_eq!(proxy.asked(), Vec::from_iter(expected.ok()), "{allow} {host}");
    }
    assert_eq!(api.requests().last().unwrap().header("host"), Some("both.example.test"));
}

#[tokio::test]
async fn a_proxys_refusal_is_named_and_a_client_is_not_told_where_the_proxy_is() {
    let refusing = raw_server(|stream| stream.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n"));
    for (proxy, said) in [(refusing, "answered 403 Forbidden"), (raw_server(|_| Ok(())), "cannot be reached")] {
        let network = json!({"allow": ["public.example.test"], "proxy": proxy});
        let failure = post(network, "https://public.example.test/").await.unwrap_err();
        assert!(failure.message.contains(&format!("the proxy {proxy} {said}")), "{failure}");
        let shown = failure.for_reader(Reader::RemoteClient).message;
        assert!(shown.contains(said) && !shown.contains(&proxy), "{shown}");
    }
}
