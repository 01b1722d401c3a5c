//! `--tls-cert` and `--tls-key`, and HTTP/2.

use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::wire::{TLS_FLAGS, Wire, body_of, connect_tls, new_certificate};
use super::{ping, replace, serve, team};
use crate::serve::client::{Held, call, text};

#[tokio::test]
async fn http2_carries_many_large_calls_at_once_and_its_authority_is_checked() {
    let project = team(&[]);
    let trusted = new_certificate(&project);
    let served = serve(&project, &json!({}), &[&TLS_FLAGS[..], &["--max-result", "off"]].concat());
    // A client that never shakes hands holds up no other.
    let _silent = std::net::TcpStream::connect(&served.address).unwrap();
    let wire = Wire::http2(&served.address, &trusted).await;
    let echo = async |size: usize| {
        let request = call(1, "demo__text", json!({"text": "x".repeat(size)})).to_string();
        let reply: Value = body_of(wire.send("POST", "localhost/mcp", &[], request).await).await.parse().unwrap();
        assert_eq!(text(&reply).len(), size);
    };
    join_all((1..300).chain([70_000, 3_000_000]).map(echo)).await;
    for (target, headers, status) in [
        ("localhost:1/mcp", &[("origin", "https://localhost:1")][..], 200),
        ("localhost:1/mcp", &[("origin", "http://localhost:1")], 403),
        ("other.example/mcp", &[], 403),
        ("other.example/mcp", &[("host", "localhost")], 403),
        ("localhost/mcp", &[("host", "other.example")], 403),
    ] {
        assert_eq!(
            wire.send("POST", target, headers, ping().to_string()).await.status(),
            status,
            "{target} {headers:?}"
        );
    }
}

#[tokio::test]
async fn http1_is_served_too_and_plain_http_is_told_to_use_https() {
    let project = team(&[]);
    let trusted = new_certificate(&project);
    let served = serve(&project, &json!({}), &TLS_FLAGS);
    for protocols in [&["http/1.1"][..], &[]] {
        let (mut stream, mut reply) = (connect_tls(&served.address, &trusted, protocols).await.unwrap(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    }
    assert!(std::io::read_to_string(served.begin_post(&ping(), &[])).unwrap().contains("starts with https://"));
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_half_of_one_is_not() {
    let project = team(&[]);
    let old = new_certificate(&project);
    let served = serve(&project, &json!({}), &TLS_FLAGS);
    let open = Wire::http2(&served.address, &old).await;
    replace(&project, "key.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    served.says("still serving the old certificate: --tls-key is not the key of the certificate cert.pem");
    assert!(connect_tls(&served.address, &old, &[]).await.is_ok());
    let new = new_certificate(&project);
    served.says("reloaded the certificate");
    assert!(connect_tls(&served.address, &new, &[]).await.is_ok());
    assert!(connect_tls(&served.address, &old, &[]).await.is_err());
    assert_eq!(open.send("POST", "localhost/mcp", &[], ping().to_string()).await.status(), 200);
}

#[test]
fn a_wrong_file_stops_the_start_and_the_key_is_not_shown() {
    let project = team(&[]);
    new_certificate(&project);
    let key = project.read("key.pem");
    for (certificate, key_source, fault) in [
        ("key.pem", "key.pem", "holds no PEM certificate"),
        ("cert.pem", "cert.pem", "--tls-key holds no private key"),
        ("absent.pem", "key.pem", "--tls-cert"),
        ("cert.pem", "env:UNSET", "--tls-key: the variable UNSET is not set"),
    ] {
        let run = project.greentic(&["serve", ".", "--http", "0", "--tls-cert", certificate, "--tls-key", key_source]);
        run.exits(2).says(fault).never_shows(key.lines().nth(1).unwrap());
    }
}

#[test]
fn a_call_in_flight_over_http2_is_finished_when_the_server_stops() {
    let (project, held, runtime) = (team(&[]), Held::start(), tokio::runtime::Runtime::new().unwrap());
    let trusted = new_certificate(&project);
    let mut served = serve(&project, &json!({}), &[&TLS_FLAGS[..], &["--allow-net", &held.api.origin]].concat());
    let wire = runtime.block_on(Wire::http2(&served.address, &trusted));
    let request = call(1, "demo__http", json!({"url": held.api.url("/")})).to_string();
    let reply = runtime.spawn(async move { body_of(wire.send("POST", "localhost/mcp", &[], request).await).await });
    held.wait_for_request();
    served.signal(Signal::TERM);
    crate::serve::client::eventually("it stopped listening", || std::net::TcpStream::connect(&served.address).is_err());
    held.release();
    assert!(runtime.block_on(reply).unwrap().contains("released"));
    assert_eq!(served.finish().0, Some(0));
}
