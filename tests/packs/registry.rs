//! Against a registry in memory. `cargo xtask interop` does the same against a real one.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{FLOW, bytes, greet, plain_function, sha256, with_archive};
use crate::support::{Api, Project, Received, Terminal, json_reply, reply};

struct Registry {
    api: Api,
    /// Blobs and manifests, by digest or tag.
    stored: Arc<Mutex<HashMap<String, Bytes>>>,
}

impl Registry {
    fn start(login: Option<&'static str>) -> Self {
        Self::guarded(move |request| {
            let expected = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
            let is_refused = expected.is_some() && request.header("authorization") != expected.as_deref();
            is_refused.then(|| "Basic realm=\"test\"".to_owned())
        })
    }

    /// `challenge` gives the `WWW-Authenticate` header for a request that is to be refused.
    fn guarded(challenge: impl Fn(&Received) -> Option<String> + Send + Sync + 'static) -> Self {
        let stored = Arc::<Mutex<HashMap<String, Bytes>>>::default();
        let shared = stored.clone();
        let api = Api::start(move |request| {
            if let Some(challenge) = challenge(request) {
                return reply(401, &[("www-authenticate", &challenge)], "");
            }
            let (name, mut stored) = (request.target.rsplit('/').next().unwrap(), shared.lock().unwrap());
            match (request.method.as_str(), stored.get(name).cloned()) {
                ("POST", _) => reply(202, &[("location", "/v2/upload")], ""),
                ("PUT", _) => {
                    stored.extend([name.to_owned(), sha256(&request.body)].map(|key| (key, request.body.clone())));
                    reply(201, &[("location", "/v2/stored")], "")
                }
                (_, Some(content)) => reply(200, &[], content),
                _ => reply(404, &[], json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": ""}]}).to_string()),
            }
        });
        Self { api, stored }
    }

    fn host(&self) -> &str {
        self.api.origin.trim_start_matches("http://")
    }

    fn at(&self, name: &str) -> String {
        format!("oci://{}/team/{name}", self.host())
    }

    /// Stores a manifest under `tag`, and returns its digest.
    fn put(&self, tag: &str, manifest: Value) -> String {
        let (bytes, digest) = (Bytes::from(manifest.to_string()), sha256(manifest.to_string().as_bytes()));
        self.stored.lock().unwrap().extend([tag, &digest].map(|key| (key.to_owned(), bytes.clone())));
        digest
    }

    fn change(&self, key: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) {
        let mut stored = self.stored.lock().unwrap();
        let content = stored.get_mut(key).unwrap();
        *content = change(content).into();
    }
}

fn push(project: &Project, file: &str, reference: &str) -> String {
    project.greentic(&["pack", "push", file, reference]).ok().stdout.trim().to_owned()
}

#[test]
fn a_tag_is_pinned_at_first_use_and_then_needs_no_network() {
    let (author, user, registry) = (with_archive(), Project::new(), Registry::start(None));
    let tag = registry.at("greeter:1");
    let first = push(&author, "a.gtpack", &tag);
    greet(&user, &tag, &[]).ok().prints("Hello, Ada");

    author.write("pack/flows/main.ygtc", FLOW.replace("Hello", "Goodbye"));
    author.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    let second = push(&author, "a.gtpack", &tag);
    let requests = registry.api.requests().len();
    greet(&user, &tag, &[]).ok().prints("Hello, Ada");
    assert_eq!(registry.api.requests().len(), requests);
    std::fs::remove_dir_all(user.home().join("cache/oci")).unwrap();
    greet(&user, &tag, &[]).ok().prints("Hello, Ada");

    user.greentic(&["pack", "pull", &tag, "-o", "got.gtpack"]).ok().prints(&second);
    assert!(bytes(&user, "got.gtpack") == bytes(&author, "a.gtpack"));
    drop(registry);
    greet(&user, &tag, &[]).ok().prints("Goodbye, Ada");
    greet(&user, &first, &[]).ok().prints("Hello, Ada");
}

#[test]
fn a_grant_does_not_follow_a_tag_to_other_code_and_is_revoked_without_a_download() {
    let (project, registry) = (with_archive().env("GREETING", "hello"), Registry::start(None));
    let tag = registry.at("lab:1");
    let greeting = || project.call(&tag, "inspect", json!({}), &[]).ok().json()["env"]["GREETING"].take();
    push(&project, "pack/components/lab.wasm", &tag);
    project.greentic(&["allow", &tag, "--yes", "--allow-env", "GREETING"]).ok();
    assert_eq!(greeting(), "hello");
    project.write("other.wasm", [bytes(&project, "pack/components/lab.wasm"), vec![0, 2, 1, b'a']].concat());
    push(&project, "other.wasm", &tag);
    project.greentic(&["pack", "pull", &tag]).ok();
    assert!(greeting().is_null());
    let (never_pulled, requests) = (registry.at("lab:2"), registry.api.requests().len());
    project.greentic(&["allow", &never_pulled, "--revoke"]).ok();
    assert_eq!(registry.api.requests().len(), requests);
}

#[test]
fn a_component_is_a_source_but_a_tool_map_downloads_nothing() {
    let (project, registry) = (Project::new(), Registry::start(None));
    let tag = registry.at("echo:1");
    push(project.write("echo.wasm", plain_function("")), "echo.wasm", &tag);
    let requests = registry.api.requests().len();
    project.write("toolmap.yaml", format!("tools: [{{name: say, component: '{tag}', entry: tool_invoke}}]"));
    project.call(".", "say", json!({}), &[]).exits(2).says("run `greentic pack pull");
    project.greentic(&["doctor", &tag]).exits(1).says("not-pulled");
    assert_eq!(registry.api.requests().len(), requests);
    project.greentic(&["tools", &tag]).ok().prints("echo__tool-invoke");
    assert_eq!(project.call(".", "say", json!({"a": 1}), &[]).ok().json(), json!({"a": 1}));
}

#[test]
fn a_download_that_is_changed_cut_short_or_too_long_leaves_nothing() {
    let (project, registry) = (with_archive(), Registry::start(None));
    let (tag, archive) = (registry.at("greeter:1"), bytes(&project, "a.gtpack"));
    push(&project, "a.gtpack", &tag);
    for served in [[&archive[1..], b"x"].concat(), archive[..1000].to_vec(), archive.repeat(2)] {
        registry.change(&sha256(&archive), |_| served);
        project.greentic(&["pack", "pull", &tag, "-o", "got.gtpack"]).exits(1).says("cannot pull");
        assert!(!project.path("got.gtpack").exists() && !project.home().join("cache/oci").exists());
    }
}

#[test]
fn a_manifest_must_match_its_digest_and_name_no_other_server() {
    let (project, registry, other) = (with_archive(), Registry::start(None), Api::replying(json!(null)));
    let pinned = push(&project, "a.gtpack", &registry.at("greeter:1"));
    let with_urls = |manifest: &[u8]| {
        let mut manifest: Value = serde_json::from_slice(manifest).unwrap();
        manifest["layers"][0]["urls"] = json!([other.origin]);
        manifest.to_string().into_bytes()
    };
    registry.change("1", with_urls);
    registry.change(pinned.split_once('@').unwrap().1, with_urls);
    project.greentic(&["pack", "pull", &registry.at("greeter:1")]).exits(1).says("never followed");
    project.greentic(&["pack", "pull", &pinned]).exits(1).says("Invalid digest");
    project.greentic(&["pack", "pull", &registry.at("greeter:2")]).exits(1).says("no such name or tag");
    assert!(other.requests().is_empty());
}

/// A project whose Docker configuration and credential helpers are in its folder `docker`.
fn with_docker() -> Project {
    let project = with_archive();
    let folder = project.path("docker").display().to_string();
    project.env("DOCKER_CONFIG", &folder).env("PATH", &folder)
}

fn install_helper(project: &Project, user: &str, secret: &str) {
    let script = format!("#!/bin/sh\necho '{}'", json!({"Username": user, "Secret": secret}));
    project.write("docker/config.json", json!({"credsStore": "test"}).to_string());
    project.write("docker/docker-credential-test", script);
    std::fs::set_permissions(project.path("docker/docker-credential-test"), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn dockers_login_is_used_from_its_file_or_its_helper() {
    let (project, registry) = (with_docker(), Registry::start(Some("me:letmein")));
    let try_push = || project.greentic(&["pack", "push", "a.gtpack", &registry.at("greeter:1")]).never_shows("letmein");
    try_push().exits(1).says("hint: log in with `docker login");
    let auths = json!({"auths": {registry.host(): {"auth": BASE64_STANDARD.encode("me:letmein")}}});
    project.write("docker/config.json", auths.to_string());
    try_push().ok();
    install_helper(&project, "me", "letmein");
    try_push().ok();
}

#[test]
fn a_missing_helper_is_named_only_where_a_login_is_lacking() {
    let (project, public, private) = (with_docker(), Registry::start(None), Registry::start(Some("me:letmein")));
    let try_push = |registry: &Registry| project.greentic(&["pack", "push", "a.gtpack", &registry.at("greeter:1")]);
    project.write("docker/config.json", json!({"credsStore": "desktop"}).to_string());
    try_push(&public).ok();
    try_push(&private).exits(1).says("docker-credential-desktop, which is not on the PATH");
    let auths = json!({private.host(): {"username": "me", "password": "letmein"}});
    project.write("docker/config.json", json!({"credsStore": "desktop", "auths": auths}).to_string());
    try_push(&private).ok();
}

#[test]
fn an_identity_token_is_traded_at_the_registrys_token_service() {
    let service = Api::start(|request| match request.body.ends_with(b"&refresh_token=the-identity") {
        true => json_reply(json!({"access_token": "the-access"})),
        false => reply(401, &[], request.body.clone()),
    });
    let challenge = format!("Bearer realm=\"{}\",service=\"a registry\"", service.url("/token"));
    let registry = Registry::guarded(move |request| {
        (request.header("authorization") != Some("Bearer the-access")).then(|| challenge.clone())
    });
    let (project, tag) = (with_docker(), registry.at("greeter:1"));
    let log_in = |token: &str| {
        let entry = json!({"auth": BASE64_STANDARD.encode("00000000:"), "identitytoken": token});
        project.write("docker/config.json", json!({"auths": {registry.host(): entry}}).to_string());
    };
    log_in("the-identity");
    push(&project, "a.gtpack", &tag);
    let asked = "grant_type=refresh_token&client_id=greentic&scope=repository%3Ateam%2Fgreeter%3Apull%2Cpush&service=a+registry";
    assert!(service.only_request().body.starts_with(asked.as_bytes()), "{:?}", service.requests());
    log_in("an-old-one");
    project.greentic(&["pack", "pull", &tag]).exits(1).says("401").says("docker login").never_shows("an-old-one");
    install_helper(&project, "<token>", "the-identity");
    project.greentic(&["pack", "pull", &tag]).ok();
    assert!(!format!("{:?}", registry.api.requests()).contains("the-identity"));
}

#[test]
fn an_image_index_gives_its_pack_and_is_pinned_by_its_own_digest() {
    let (author, user, registry) = (with_archive(), Project::new(), Registry::start(None));
    let pinned = push(&author, "a.gtpack", &registry.at("greeter:plain"));
    let image = registry.put("image", json!({"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar"}]}));
    let image = json!({"digest": image, "platform": {"os": "linux", "architecture": "amd64"}});
    let notes = json!({"digest": registry.put("notes", json!({"layers": []}))});
    let inner =
        registry.put("inner", json!({"manifests": [image, notes, {"digest": pinned.split_once('@').unwrap().1}]}));
    let index = registry.put("1", json!({"manifests": [image, {"digest": inner}]}));
    registry.put("images", json!({"manifests": [image]}));

    user.greentic(&["pack", "pull", &registry.at("greeter:images")]).exits(1).says("container images cannot be run");
    let tag = registry.at("greeter:1");
    user.greentic(&["pack", "pull", &tag]).ok().prints(&index);
    registry.change(&inner, |manifest| [manifest, b" "].concat());
    author.greentic(&["pack", "pull", &tag]).exits(1).says("Invalid digest");
    drop(registry);
    greet(&user, &tag, &[]).ok().prints("Hello, Ada");
}

#[test]
fn progress_is_drawn_on_a_terminal_only() {
    let (project, registry) = (with_archive().env("TERM", "xterm"), Registry::start(None));
    let tag = registry.at("greeter:1");
    assert_eq!(project.greentic(&["pack", "push", "a.gtpack", &tag]).ok().stderr, "");
    let mut pull = project.command("greentic");
    pull.args(["pack", "pull", &tag]);
    let (code, screen) = Terminal::start(pull).finish();
    assert!(code == 0 && screen.contains("KiB"), "{screen}");
}

#[test]
fn only_an_archive_or_a_component_is_pushed() {
    let (project, registry) = (with_archive(), Registry::start(None));
    project
        .greentic(&["pack", "push", "pack/pack.yaml", &registry.at("a:1")])
        .exits(2)
        .says("not a .gtpack or a component");
    assert!(registry.api.requests().is_empty());
}
