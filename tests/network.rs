//! The allowlist, the address guard, TLS, and servers that misbehave.

mod headers;
mod http2;
mod proxy;
mod tls;

use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::{CallContext, FailureKind, async_trait};
use greentic_document::Document;
use greentic_egress::{Egress, Resolver};
use greentic_policy::{Bindings, LocalSecrets};
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Run, guest, json_reply, raw_server, reply};

fn fetch(plan: Value, flags: &[&str]) -> Run {
    let project = Project::new().env("KEY", KEY);
    project.write("b.yaml", "limits: {message_mb: 1, max_retries: 0}");
    project.call(&guest("lab"), "http", plan, &[&["--bindings", "b.yaml"], flags].concat())
}

#[test]
fn a_url_past_its_limit_is_never_sent() {
    let api = Api::replying(json!("hi"));
    for (length, code) in [(60_000, 0), (70_000, 1)] {
        fetch(json!({"url": api.url(&format!("/{}", "a".repeat(length)))}), &["--allow-net", &api.origin]).exits(code);
    }
    assert_eq!(api.only_request().target.len(), 60_001);
}

#[test]
fn only_the_granted_scheme_host_and_port_are_reached() {
    let (api, other) = (Api::replying(json!("hi")), Api::replying(json!("hi")));
    let allow = ["--allow-net", api.origin.as_str()];
    for url in
        [other.origin.clone(), api.origin.replace("http:", "https:"), api.origin.replace("127.0.0.1", "localhost")]
    {
        let denial =
            format!("`lab` may not reach {url}, which is not on its allowlist\nhint: allow it with --allow-net {url},");
        fetch(json!({"url": url}), &allow).exits(1).says(&denial);
    }
    fetch(json!({"url": api.origin}), &[]).exits(1).says("`lab` may not reach");
    assert!(api.requests().is_empty() && other.requests().is_empty());
    fetch(json!({"url": api.url("/a?b=c")}), &allow).ok();
    assert_eq!(api.only_request().target, "/a?b=c");
}

#[test]
fn a_denial_is_shown_even_when_the_guest_swallows_it() {
    let api = Api::replying(json!("hi"));
    fetch(json!({"url": api.origin, "swallow": true}), &[])
        .ok()
        .prints("all is well")
        .says("denied: `lab` may not reach");
}

#[test]
fn a_wildcard_does_not_reach_loopback() {
    let api = Api::replying(json!("hi"));
    let (any, by_name) = (api.origin.replace("127.0.0.1", "*"), api.origin.replace("127.0.0.1", "localhost"));
    fetch(json!({"url": api.origin}), &["--allow-net", &any])
        .exits(1)
        .says("a loopback address, which no wildcard covers");
    fetch(json!({"url": by_name}), &["--allow-net", &any]).exits(1).says("resolves to the loopback address 127.0.0.1");
    assert!(api.requests().is_empty());
    fetch(json!({"url": by_name}), &["--allow-net", &by_name]).ok();
}

struct Loopback;

#[async_trait]
impl Resolver for Loopback {
    async fn resolve(&self, _: &str) -> std::io::Result<Vec<IpAddr>> {
        Ok(vec![[127, 0, 0, 1].into()])
    }
}

#[tokio::test]
async fn a_name_may_resolve_only_to_a_private_range_that_is_listed_for_it() {
    let (project, api) = (Project::new(), Api::replying(json!("hi")));
    let url = api.origin.replace("127.0.0.1", "api.example.test");
    // One egress for all, so that a connection pooled under one policy would show if it served another.
    let egress = Egress::new(Arc::new(LocalSecrets)).with_resolver(Arc::new(Loopback));
    let call = async |allow: &str, private: &str| {
        let text = format!("network: {{allow: ['{allow}'], private: [{private}]}}");
        let bindings = Bindings::from_document(&Document::from_bytes("b.yaml", text).unwrap(), "/".as_ref()).unwrap();
        let host = Host::new(HostOptions {
            bindings,
            egress: Some(egress.clone()),
            ..HostOptions::new(Home::under(project.home()))
        });
        let workspace = host.load_references(&[guest("lab")]).await.unwrap();
        workspace.catalog.call("http", &json!({"url": url}), &CallContext::default()).await
    };
    call(&url, "127.0.0.0/8").await.unwrap();
    for (allow, private) in [(&url, ""), (&url, "10.0.0.0/8"), (&url.replace("api.", "*."), "127.0.0.0/8")] {
        let failure = call(allow, private).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Denied);
        assert!(failure.to_string().contains("private: [\"127.0.0.1\"]"), "{failure}");
    }
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn a_redirect_is_a_new_request_under_the_same_allowlist() {
    let elsewhere = Api::replying(json!("moved here"));
    let location = elsewhere.url("/new");
    let api = Api::start(move |_| reply(302, &[("location", &location)], ""));
    assert_eq!(fetch(json!({"url": api.origin}), &["--allow-net", &api.origin]).ok().json()["status"], 302);
    let follow = json!({"url": api.origin, "follow": true});
    fetch(follow.clone(), &["--allow-net", &api.origin]).exits(1).says(&format!("may not reach {}", elsewhere.origin));
    assert!(elsewhere.requests().is_empty());
    fetch(follow, &["--allow-net", &api.origin, "--allow-net", &elsewhere.origin]).ok().prints("moved here");
}

#[test]
fn userinfo_a_host_header_tunnels_and_raw_sockets_are_refused() {
    let api = Api::replying(json!("hi"));
    let allow = ["--allow-net", api.origin.as_str()];
    fetch(json!({"url": api.origin.replace("//", "//me:pw@")}), &allow)
        .exits(1)
        .says("may not hold a user name or password");
    fetch(json!({"url": api.origin, "headers": {"host": "other.test"}}), &allow).exits(1).says("Forbidden");
    fetch(json!({"url": api.origin, "method": "CONNECT"}), &allow).exits(1).says("may not open a tunnel");
    let address = json!({"text": api.origin.trim_start_matches("http://")});
    Project::new().call(&guest("lab"), "socket", address, &allow).exits(1).says("Permission denied");
    assert!(api.requests().is_empty());
}

#[test]
fn a_private_ca_is_trusted_only_where_it_is_named() {
    let (api, certificate) = Api::start_tls(|_| json_reply(json!("over tls")));
    let project = Project::new();
    project.write("conf/ca.pem", certificate).write("conf/b.yaml", "components: {lab: {network: {ca_file: ./ca.pem}}}");
    let call = |more: &[&str]| {
        project.call(&guest("lab"), "http", json!({"url": api.origin}), &[&["--allow-net", &api.origin], more].concat())
    };
    call(&[]).exits(1).says("invalid peer certificate").says("ca_file");
    call(&["--bindings", "conf/b.yaml"]).ok().prints("over tls");
}

#[test]
fn a_server_that_hangs_or_drips_meets_the_deadline() {
    let drip = |head: &'static str| {
        raw_server(move |stream| {
            stream.write_all(head.as_bytes())?;
            (0..200).try_for_each(|_| {
                std::thread::sleep(Duration::from_millis(50));
                stream.write_all(&b"x"[..head.len().min(1)])
            })
        })
    };
    for origin in [drip(""), drip("HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n")] {
        fetch(json!({"url": origin}), &["--allow-net", &origin, "--timeout-ms", "300"])
            .exits(1)
            .says("timed out after 300 ms");
    }
}

#[test]
fn a_connection_that_fails_is_named_as_the_cause() {
    let (closes, cut_short) = (
        raw_server(|_| Ok(())),
        raw_server(|stream| stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{")),
    );
    for (origin, cause) in [(closes, "no reply came from"), (cut_short, "broke off")] {
        fetch(json!({"url": origin}), &["--allow-net", &origin]).exits(1).says(cause).says(&origin);
    }
}

#[test]
fn an_endless_body_and_a_compression_bomb_meet_the_size_limit() {
    let endless = raw_server(|stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..4096).try_for_each(|_| stream.write_all(&[b'x'; 1 << 16]))
    });
    let gzipped = |size: usize| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&vec![b'x'; size]).unwrap();
        let body = encoder.finish().unwrap();
        Api::start(move |_| reply(200, &[("content-encoding", "gzip")], body.clone()))
    };
    let (bomb, small) = (gzipped(8 << 20), gzipped(5));
    let get = |origin: &str| fetch(json!({"url": origin}), &["--allow-net", origin, "--secret", "K=env:KEY"]);
    for origin in [&endless, &bomb.origin] {
        get(origin).exits(1).says("is larger than the limit of 1 MiB");
    }
    assert_eq!(get(&small.origin).ok().json()["body"], "xxxxx");
}
