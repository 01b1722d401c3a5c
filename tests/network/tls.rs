//! Self-signed servers, and client certificates.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedKey, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};

use crate::secrets::{project, set};
use crate::support::{Api, Project, Run, guest, json_reply};

pub(super) type Identity = CertifiedKey<KeyPair>;

pub(super) fn self_signed(names: &[&str], change: impl FnOnce(&mut CertificateParams)) -> Identity {
    let mut params = CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string))).unwrap();
    change(&mut params);
    let signing_key = KeyPair::generate().unwrap();
    CertifiedKey { cert: params.self_signed(&signing_key).unwrap(), signing_key }
}

/// With `client`, the server admits only the holder of that certificate.
pub(super) fn server_config(server: &Identity, client: Option<&Identity>) -> ServerConfig {
    let provider = greentic_egress::tls_provider();
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap()
    });
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = server.signing_key.serialize_der().try_into().unwrap();
    config.with_client_cert_verifier(verifier).with_single_cert(vec![server.cert.der().clone()], key).unwrap()
}

fn fetch(project: &Project, api: &Api, mut network: Value) -> Run {
    (network["allow"], network["ca_file"]) = (json!([api.origin]), json!("ca.pem"));
    project.write("b.yaml", json!({"network": network, "limits": {"max_retries": 0}}).to_string());
    project.call(&guest("lab"), "http", json!({"url": api.origin}), &["--bindings", "b.yaml"])
}

/// As `openssl req -x509` makes one: it is marked as a CA.
fn like_openssl(names: &[&str], common_name: &str, last_year: i32) -> Identity {
    self_signed(names, |params| {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    })
}

#[test]
fn a_servers_own_certificate_is_trusted_for_its_name_and_until_its_end() {
    for (identity, refusal) in [
        (like_openssl(&["localhost"], "a server", 4000), None),
        (like_openssl(&[], "localhost", 4000), None),
        (like_openssl(&["other.test"], "localhost", 4000), Some("subjectAltName")),
        (like_openssl(&[], "localhost.test", 4000), Some("subjectAltName")),
        (like_openssl(&["localhost"], "localhost", 2001), Some("expired")),
    ] {
        let api = Api::start_with(server_config(&identity, None), |_| json_reply(json!("hi")));
        let run = fetch(Project::new().write("ca.pem", identity.cert.pem()), &api, json!({}));
        drop(refusal.into_iter().fold(run.exits(i32::from(refusal.is_some())), Run::says));
        assert_eq!(api.requests().len(), usize::from(refusal.is_none()));
    }
}

#[test]
fn another_self_signed_certificate_for_the_same_name_is_not_trusted() {
    let [served, listed] = [(); 2].map(|()| like_openssl(&["localhost"], "localhost", 4000));
    let api = Api::start_with(server_config(&served, None), |_| json_reply(json!("hi")));
    fetch(Project::new().write("ca.pem", listed.cert.pem()), &api, json!({})).exits(1).says("ca_file");
    assert!(api.requests().is_empty());
}

#[test]
fn a_client_certificate_is_shown_and_each_mistake_with_one_is_named() {
    let [server, client, stranger] = ["localhost", "client", "stranger"].map(|name| self_signed(&[name], |_| ()));
    let project = project();
    project.write("ca.pem", server.cert.pem()).write("client.pem", client.cert.pem());
    project.write("stranger.pem", stranger.cert.pem() + &stranger.signing_key.serialize_pem());
    set(&project, "key", client.signing_key.serialize_pem()).ok();
    for protocols in [vec![], vec![b"h2".to_vec()]] {
        let mut config = server_config(&server, Some(&client));
        config.alpn_protocols = protocols;
        let api = Api::start_with(config, |_| json_reply(json!("welcome")));
        let with = |file: &str, key: &str| fetch(&project, &api, json!({"client_cert": file, "client_key": key}));
        fetch(&project, &api, json!({})).exits(1).says("the server asked for a client certificate");
        with("stranger.pem", "file:stranger.pem").exits(1).says("check that the server accepts");
        with("client.pem", "file:stranger.pem").exits(1).says("is not the key of the certificate");
        with("client.pem", "file:client.pem").exits(1).says("holds no private key");
        with("b.yaml", "store:key").exits(1).says("holds no PEM certificate");
        fetch(&project, &api, json!({"client_cert": "client.pem"})).exits(2).says("needs both");
        with("client.pem", "store:key").ok().prints("welcome");
        assert_eq!(api.requests().len(), 1);
    }
}

#[test]
fn a_connection_with_a_client_certificate_serves_no_other_component() {
    let [server, client] = ["localhost", "client"].map(|name| self_signed(&[name], |_| ()));
    let api = Api::start_with(server_config(&server, Some(&client)), |_| json_reply(json!("welcome")));
    let project = Project::new();
    project.write("ca.pem", server.cert.pem()).copy(guest("lab"), "own.wasm").copy(guest("lab"), "other.wasm");
    project.write("client.pem", client.cert.pem() + &client.signing_key.serialize_pem());
    let own = json!({"network": {"client_cert": "client.pem", "client_key": {"file": "client.pem"}}});
    let bindings = json!({"network": {"allow": [api.origin], "ca_file": "ca.pem"}, "components": {"own": own}});
    project.write("b.yaml", bindings.to_string());
    let mut served = crate::serve::client::Served::stdio(&project, &["own.wasm", "other.wasm", "--bindings", "b.yaml"]);
    let has_failed = ["own__http", "other__http", "own__http"]
        .map(|tool| served.call(tool, json!({"url": api.origin})).to_string().contains("\"isError\":true"));
    assert_eq!((has_failed, api.requests().len()), ([false, true, false], 2));
}
