use serde_json::json;

use super::{FLOW, PACK, bytes, cbor, greet, sha256, unzip, with_archive, zip};
use crate::support::{Project, Run};

fn sign(project: &Project, archive: &str) -> String {
    project.greentic(&["pack", "sign", archive]).ok().stdout.trim().to_owned()
}

fn under(project: &Project, source: &str, trust: serde_json::Value) -> Run {
    greet(project.write("b.json", json!({"trust": trust}).to_string()), source, &["--bindings", "b.json"])
}

#[test]
fn bindings_that_list_signers_take_only_what_one_of_them_signed() {
    let (author, stranger) = (with_archive(), Project::new());
    stranger.copy(author.path("a.gtpack"), "a.gtpack");
    author.copy(author.path("a.gtpack"), "unsigned.gtpack");
    let (key, other_key) = (sign(&author, "a.gtpack"), sign(&stranger, "a.gtpack"));
    let trust = json!({"signers": [key]});
    under(&author, "a.gtpack", trust.clone()).ok().prints("Hello, Ada");
    under(&author, "unsigned.gtpack", trust.clone()).exits(2).says("this pack has none");
    under(&author, "pack", trust.clone()).exits(2).says("only an archive can have");
    under(&stranger, "a.gtpack", trust.clone()).exits(2).says("no trusted key signed").says(&other_key);
    under(&author, "a.gtpack", json!({"require_signature": true})).exits(2).says("no trusted key signed");

    stranger.copy(author.path("a.gtpack"), "a.gtpack");
    assert_eq!(sign(&stranger, "a.gtpack"), other_key);
    under(&stranger, "a.gtpack", trust).ok();
    stranger.greentic(&["pack", "verify", "a.gtpack", "--signer", &other_key]).ok().prints(&key).prints(&other_key);
    author.greentic(&["pack", "verify", "unsigned.gtpack", "--signer", &key]).exits(1).says("this pack has none");
}

#[test]
fn a_signature_does_not_survive_a_change_with_fresh_digests() {
    let project = with_archive();
    sign(&project, "a.gtpack");
    let signed = unzip(&bytes(&project, "a.gtpack"));
    project.write("pack/flows/main.ygtc", FLOW.replace("Hello", "Jello"));
    project.greentic(&["pack", "build", "pack", "-o", "b.gtpack"]).ok();
    let mut forged = unzip(&bytes(&project, "b.gtpack"));
    forged.insert("signatures/ed25519.json".into(), signed["signatures/ed25519.json"].clone());
    greet(project.write("b.gtpack", zip(&forged)), "b.gtpack", &[]).exits(2).says("signature does not match");
    project.greentic(&["pack", "verify", "b.gtpack"]).exits(1);
    greet(project.write("b.gtpack", zip(&signed)), "b.gtpack", &[]).ok();
}

#[test]
fn keys_in_pem_work_and_a_damaged_pack_is_not_signed() {
    let (project, key) = (with_archive(), rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap());
    project.write("key.pem", key.serialize_pem().replace('\n', "\r\n")).write("key.pub", key.public_key_pem());
    project.greentic(&["pack", "sign", "a.gtpack", "--key", "key.pub"]).exits(2).says("not an Ed25519 private key");
    let mut damaged = unzip(&bytes(&project, "a.gtpack"));
    damaged.insert("pack.lock.cbor".into(), cbor(&json!({})));
    project.write("b.gtpack", zip(&damaged)).greentic(&["pack", "sign", "b.gtpack", "--key", "key.pem"]).exits(2);
    project.greentic(&["pack", "sign", "a.gtpack", "--key", "key.pem"]).ok();
    project.greentic(&["pack", "verify", "a.gtpack", "--signer", "key.pub"]).ok();
    under(&project, "a.gtpack", json!({"signers": ["key.pub"]})).ok();
}

#[test]
fn a_pinned_digest_holds_for_a_component_or_a_whole_archive() {
    let project = with_archive();
    let [lab, archive, wrong] =
        ["pack/components/lab.wasm", "a.gtpack", "pack/pack.yaml"].map(|path| sha256(&bytes(&project, path)));
    for source in ["pack", "a.gtpack"] {
        under(&project, source, json!({"digests": {"lab": lab}})).ok();
        let refused = under(&project, source, json!({"digests": {"lab": wrong}})).says(&format!("has digest {lab}"));
        assert_ne!(refused.never_shows("Hello, Ada").code, 0);
    }
    under(&project, "a.gtpack", json!({"require_signature": true, "digests": {"greeter": archive}})).ok();
    under(&project, "a.gtpack", json!({"digests": {"greeter": wrong}})).exits(2).says(&format!("has digest {archive}"));
    under(&project, "a.gtpack", json!({"digests": {"lab": "abc"}})).exits(2).says("is not a SHA-256");
}

#[test]
fn a_replacement_cannot_escape_a_pin_by_the_names_that_it_chooses() {
    let project = with_archive();
    let replace = |id: &str| {
        project.write("pack/pack.yaml", PACK.replace("greeter", id));
        project.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    };
    let archive = sha256(&bytes(&project, "a.gtpack"));
    under(&project, "a.gtpack", json!({"digests": {"greeter": archive, "another": archive}})).ok();
    replace("other");
    under(&project, "a.gtpack", json!({"digests": {"greeter": archive}})).exits(2).says("pin `greeter`, which is not");
    under(&project, "a.gtpack", json!({"digests": {"echo": archive}})).exits(2).says("`echo` has digest");
    replace("echo");
    under(&project, "a.gtpack", json!({"digests": {"echo": archive}})).exits(2).says("but the bindings pin");
}

#[test]
fn a_pin_holds_for_a_component_that_is_supplied_under_that_name() {
    let project = with_archive();
    let lab = sha256(&bytes(&project, "pack/components/lab.wasm"));
    project.copy(project.path("pack/components/lab.wasm"), "other.wasm");
    let run = |digest: &str| {
        project.write("b.json", json!({"trust": {"digests": {"lab": digest}}}).to_string());
        greet(&project, "pack", &["--bindings", "b.json", "--component", "lab=other.wasm"])
    };
    run(&lab).ok();
    assert_ne!(run(&sha256(b"")).says("has digest").code, 0);
}

#[test]
fn a_pin_on_a_description_is_of_the_component_that_it_generates() {
    let project = Project::new();
    let describe = |path: &str| project.write("api.yaml", format!("openapi: 3.0.0\npaths: {{{path}: {{get: {{}}}}}}"));
    describe("/a");
    project.greentic(&["gen", "--spec", "api.yaml", "--output-dir", "out"]).ok();
    let digest = sha256(&bytes(&project, "out/api.component.wasm"));
    project.write("b.json", json!({"trust": {"digests": {"api": digest}}}).to_string());
    let list = || project.greentic(&["tools", "api.yaml", "--bindings", "b.json"]);
    for _generated_then_cached in 0..2 {
        list().ok().prints("get_a");
    }
    describe("/b");
    assert_ne!(list().says(&format!("says {digest}")).never_shows("get_b").code, 0);
}
