//! Keys stay hidden, hiding them damages nothing, and a key that cannot be had is never passed over.

use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::serve::client::{Served, text};
use crate::support::{Api, KEY, Project, Run, guest, json_reply, reply};

const NOTE: &str = "was replaced by [secret]";
const FLAGS: [&str; 2] = ["--bindings", "b.json"];

/// A description of `read`, `save`, `upload` and `admin`, and the server that it points at.
struct Shop {
    project: Project,
    api: Api,
}

impl Shop {
    /// `security` lists the alternatives by name, where `""` is no credential.
    fn new(api: Api, security: &[&str]) -> Self {
        let all = json!({
            "basic": {"type": "http", "scheme": "basic"},
            "bearer": {"type": "http", "scheme": "bearer"},
            "whole": {"type": "apiKey", "in": "header", "name": "Authorization"},
            "partner": {"type": "apiKey", "in": "header", "name": "X-Partner"},
            "Token": {"type": "apiKey", "in": "query", "name": "token"},
            "token": {"type": "apiKey", "in": "header", "name": "X-Token"},
            "login": {"type": "oauth2", "flows": {}},
        });
        let body = |kind: &str, schema| json!({"content": {kind: {"schema": schema}}});
        let fields = json!({"type": "object", "properties": {"name": {"type": "string"}, "token": {"type": "string"}}});
        let alternative = |name: &&str| if name.is_empty() { json!({}) } else { json!({*name: []}) };
        let description = json!({
            "openapi": "3.0.3",
            "servers": [{"url": api.origin}],
            "security": security.iter().map(alternative).collect::<Vec<_>>(),
            "components": {"securitySchemes": all},
            "paths": {
                "/config": {
                    "get": {"operationId": "read"},
                    "put": {"operationId": "save", "requestBody": body("application/json", fields)},
                    "post": {"operationId": "upload", "requestBody": body("application/octet-stream", json!({}))},
                },
                "/admin": {"get": {"operationId": "admin", "security": [{"login": []}]}},
            },
        });
        let shop = Self { project: Project::new().env("KEY", KEY), api };
        shop.project.write("api.json", description.to_string());
        shop.bind(json!({}));
        shop
    }

    fn bind(&self, secrets: Value) -> &Self {
        let bindings = json!({"network": {"allow": [self.api.origin]}, "components": {"api": {"secrets": secrets}}});
        self.project.write("b.json", bindings.to_string());
        self
    }

    /// Binds the secret `name` to a file that holds `value`.
    fn grant(&self, name: &str, value: &str) -> &Self {
        self.project.write("private-vault/key.txt", value);
        self.bind(json!({name: {"file": "private-vault/key.txt"}}))
    }

    fn call(&self, tool: &str, arguments: Value) -> Run {
        self.project.call("api.json", tool, arguments, &FLAGS)
    }

    fn read(&self) -> Run {
        self.call("read", json!({}))
    }

    fn serve(&self) -> Served {
        Served::stdio(&self.project, &["api.json", FLAGS[0], FLAGS[1]])
    }

    /// Makes the pack `p`, whose one flow has these nodes.
    fn pack(&self, nodes: &str) -> &Project {
        let manifest = "components: [{id: api, spec: api.json}]\nflows: [{id: main, file: main.ygtc}]";
        self.project.write("p/api.json", self.project.read("api.json")).write("p/pack.yaml", manifest);
        self.project.write("p/main.ygtc", format!("id: main\nnodes: {nodes}"))
    }

    fn writes(&self) -> usize {
        self.api.requests().iter().filter(|request| request.method != "GET").count()
    }
}

fn oauth(issuer: &Api) -> Value {
    json!({"oauth": {"token_url": issuer.url("/token"), "client_id": "app", "client_secret": {"env": "KEY"}}})
}

#[test]
fn a_key_is_masked_when_it_is_echoed_without_the_rest_of_its_secret() {
    let shop = Shop::new(Api::replying(json!({"user": "administrator", "key": KEY})), &["basic", "whole"]);
    let stored = [("basic", "KEY:"), ("basic", "KEY:X"), ("basic", "administrator:KEY"), ("whole", "Bot KEY")];
    for (scheme, value) in stored {
        let run = shop.grant(scheme, &value.replace("KEY", KEY)).read().ok();
        assert_eq!(run.json(), json!({"user": "administrator", "key": "[secret]"}), "{value}");
    }
}

#[test]
fn a_result_says_when_it_was_masked_and_only_then() {
    let bodies = Mutex::new(vec![&b"\xff\0production\0"[..], b"production cluster", b"staging [secret] cluster"]);
    let shop = Shop::new(Api::start(move |_| reply(200, &[], bodies.lock().unwrap().pop().unwrap())), &["bearer"]);
    let mut served = shop.grant("bearer", "production").serve();
    let noted = [(); 3].map(|()| served.call("api__read", json!({})).to_string().contains(NOTE));
    assert_eq!(noted, [false, true, true]);
}

#[test]
fn a_flow_says_when_its_data_was_masked() {
    let shop = Shop::new(Api::replying(json!({"token": KEY})), &["bearer"]);
    let project = shop.grant("bearer", KEY).pack("{get: {api.read: {}}}");
    project.greentic(&["run", "p", FLAGS[0], FLAGS[1]]).ok().prints("[secret]").says(NOTE);
    let result = Served::stdio(project, &["p", FLAGS[0], FLAGS[1]]).call("p__main", json!({}));
    assert!(result.to_string().contains(NOTE), "{result}");
}

#[test]
fn a_stdio_servers_result_says_when_it_was_masked_and_is_not_written_back() {
    let project = Project::new().env("KEY", KEY);
    let server = json!({
        "name": "far",
        "command": env!("CARGO_BIN_EXE_greentic"),
        "args": ["serve", guest("lab"), "--no-prefix"],
        "env": {"passthrough": ["GREENTIC_HOME"]},
        "secrets": {"TOKEN": {"env": "KEY"}},
    });
    project.write("b.json", json!({"mcp": {"servers": [server]}}).to_string());
    let echo = |text| project.call("mcp:far", "text", json!({"text": text}), &FLAGS).ok();
    echo("plain").never_shows(NOTE);
    echo("the [secret] garden");
    echo(KEY).never_shows(KEY).says(NOTE);
    let written_back = project.call("mcp:far", "text", json!({"text": "the [secret] garden"}), &FLAGS);
    written_back.exits(2).says("would replace the real value");
}

#[test]
fn the_placeholder_is_not_written_back_by_a_later_process_in_any_encoding() {
    let shop = Shop::new(Api::replying(json!({"name": format!("the {KEY} cluster")})), &["bearer"]);
    shop.grant("bearer", KEY).call("save", json!({"name": "my [secret] garden"})).ok();
    shop.call("save", json!({"token": "[secret]"})).exits(2).says("would replace the real value");
    let record = shop.read().ok().json();
    shop.call("save", record.clone()).exits(2).says("leave that field out");
    shop.call("save", json!({"name": BASE64_STANDARD.encode(record.to_string())})).exits(2);
    shop.call("upload", json!({"body": BASE64_STANDARD.encode("a=the+%5Bsecret%5D+cluster")})).exits(2);
    assert_eq!(shop.writes(), 1);
    shop.call("save", json!({"name": "a secret [garden]"})).ok();
}

#[test]
fn a_flow_cannot_write_the_placeholder_back_through_another_tool() {
    let shop = Shop::new(Api::replying(json!({"name": format!("the {KEY} cluster")})), &["bearer"]);
    let put = json!({"http.request": {"url": shop.api.url("/config"), "method": "PUT", "form": "{{get.payload}}"}});
    let project =
        shop.grant("bearer", KEY).pack(&format!("{{get: {{api.read: {{}}, routing: [{{to: put}}]}}, put: {put}}}"));
    project.greentic(&["run", "p", FLAGS[0], FLAGS[1]]).exits(1).says("would replace the real value");
    assert_eq!(shop.writes(), 0);
}

#[test]
fn a_secret_that_cannot_be_had_stops_the_request() {
    for other in ["", "partner"] {
        let shop = Shop::new(Api::replying(json!({})), &["bearer", other]);
        shop.grant("bearer", KEY).read().ok();
        shop.bind(json!({"bearer": {"env": "SHOP_TOKEN"}})).read().exits(1).says("SHOP_TOKEN is not set");
        shop.bind(json!({"bearer": {"file": "gone.txt"}, "partner": {"env": "KEY"}})).read().exits(1).says("gone.txt");
        shop.bind(json!({"bearer": {"store": "absent"}})).read().exits(1).says("greentic secret set absent");
        shop.grant("bearer", "          ").read().exits(1).says("is empty");
        shop.grant("bearer", "short").read().exits(1).says("cannot be masked");
        assert_eq!(shop.api.requests().len(), 1);
    }
}

#[test]
fn a_client_is_not_told_where_a_key_is_kept() {
    let shop = Shop::new(Api::replying(json!({})), &["bearer"]);
    let mut served = shop.grant("bearer", KEY).serve();
    std::fs::remove_file(shop.project.path("private-vault/key.txt")).unwrap();
    let result = served.call("api__read", json!({})).to_string();
    assert!(result.contains("cannot get the secret `bearer`") && !result.contains("private-vault"), "{result}");
}

#[test]
fn a_look_alike_name_does_not_put_the_key_in_the_url() {
    let shop = Shop::new(Api::replying(json!({})), &["Token", "partner"]);
    shop.grant("TOKEN", KEY).read().exits(1).says("would put the key in the URL").says("`partner` (header:x-partner)");
    shop.grant("Token", KEY).read().ok();
    assert_eq!(shop.api.only_request().query("token").as_deref(), Some(KEY));
}

#[test]
fn of_two_names_that_look_alike_the_exact_one_gets_the_key() {
    let shop = Shop::new(Api::replying(json!({})), &["Token", "token"]);
    shop.grant("token", KEY).read().ok();
    let allow = ["allow", "api.json", "--yes", "--allow-net", &shop.api.origin, "--secret", "token=env:KEY"];
    shop.project.greentic(&allow).ok();
    shop.project.call("api.json", "read", json!({}), &[]).ok();
    for sent in shop.api.requests() {
        assert_eq!((sent.query("token"), sent.header("x-token")), (None, Some(KEY)));
    }
}

#[test]
fn a_misnamed_secret_is_named_and_nothing_is_sent() {
    let shop = Shop::new(Api::replying(json!({})), &["partner", ""]);
    shop.grant("partnre", KEY).read().exits(1).says("`partnre`").says("did you mean `partner`?");
    shop.grant("my_key", KEY).read().exits(1).says("the grant names `my_key`").says("to `partner`");
    shop.call("save", json!({"name": "a"})).exits(1).says("`my_key`");
    assert!(shop.api.requests().is_empty());
    let doctor = || shop.project.greentic(&["doctor", "api.json", FLAGS[0], FLAGS[1]]);
    doctor().says("does not declare the secret `my_key`");
    shop.bind(json!({})).read().ok();
    assert!(!doctor().stderr.contains("does not declare"));
}

#[test]
fn a_secret_of_a_greentic_host_need_not_be_for_the_component() {
    let shop = Shop::new(Api::replying(json!({})), &["partner", ""]);
    shop.project.write(
        "host.gtbind",
        json!({"tenant": "a", "network_allow": [shop.api.origin], "secrets_required": ["KEY"]}).to_string(),
    );
    shop.project.call("api.json", "read", json!({}), &["--bindings", "host.gtbind"]).ok();
}

#[test]
fn a_secret_under_a_misspelt_component_stops_the_command_unless_the_component_has_its_own() {
    let shop = Shop::new(Api::replying(json!({})), &["partner", ""]);
    let read = |secret| shop.project.call("api.json", "read", json!({}), &[FLAGS[0], FLAGS[1], "--secret", secret]);
    read("apj:partner=env:KEY").exits(2).says("`api` would send requests without the secret `partner`");
    assert!(shop.api.requests().is_empty());
    read("apj:bearer=env:KEY").ok();
    read("billing:partner=env:KEY").exits(2).says("grant it to `api`");
    let read_with_file = |component: &str| {
        let bindings = json!({"components": {component: {"secrets": {"partner": {"env": "KEY"}}}}});
        shop.project.write("more.json", bindings.to_string());
        shop.project.call("api.json", "read", json!({}), &[FLAGS[0], FLAGS[1], "--bindings", "more.json"])
    };
    read_with_file("apj").exits(2).says("more.json:1").says("a file of its own");
    read_with_file("billing").ok();
    shop.grant("partner", KEY);
    read("apj:partner=env:KEY").ok().says("did you mean `api`?");

    let project = shop.bind(json!({})).pack("{get: {api.read: {}}}");
    let run = |secret| project.greentic(&["run", "p", FLAGS[0], FLAGS[1], "--secret", secret]);
    run("p:partner=env:KEY").exits(2).says("is a pack").says("without the secret `partner`");
    run("api:partner=env:KEY").ok();
}

#[test]
fn a_secret_that_none_of_several_sources_declares_stops_an_anonymous_request() {
    let shop = Shop::new(Api::replying(json!({})), &["partner", ""]);
    let other = Shop::new(Api::replying(json!({})), &["bearer"]);
    shop.project.write("other.json", other.project.read("api.json"));
    let read = |secret: &str| {
        let flags = ["api.json", "other.json", FLAGS[0], FLAGS[1], "--secret", &format!("{secret}=env:KEY")];
        Served::stdio(&shop.project, &flags).call("api__read", json!({}))["result"].take()
    };
    for stray in ["partnre", "my_key"] {
        let result = read(stray);
        assert!(result["isError"] == true && result.to_string().contains(stray), "{result}");
    }
    assert!(shop.api.requests().is_empty());
    // These go to the other source, so this one is meant to do without.
    for others in ["bearer", "other:my_key"] {
        assert_eq!(read(others)["isError"], false);
    }
    assert_eq!(read("partner")["isError"], false);
    let keys: Vec<_> = shop.api.requests().iter().map(|sent| sent.header("x-partner") == Some(KEY)).collect();
    assert_eq!(keys, [false, false, true]);
}

#[test]
fn masked_data_is_saved_to_a_file_but_not_over_the_real_value() {
    let shop = Shop::new(Api::replying(json!({"token": KEY})), &["bearer"]);
    let save = "{file.write: {path: /out/key, content: '{{get.payload.token}}'}}";
    let project =
        shop.grant("bearer", KEY).pack(&format!("{{get: {{api.read: {{}}, routing: [{{to: save}}]}}, save: {save}}}"));
    project.write("dirs.yaml", "components: {local: {dirs: [{host: out, guest: /out, write: true}]}}");
    let run = || project.greentic(&["run", "p", FLAGS[0], FLAGS[1], "--bindings", "dirs.yaml"]);
    project.write("out/key", KEY);
    run().exits(1).says("would replace the real value");
    assert_eq!(project.read("out/key"), KEY);
    std::fs::remove_file(project.path("out/key")).unwrap();
    run().ok();
    run().ok();
    assert_eq!(project.read("out/key"), "[secret]");
}

#[test]
fn masked_text_does_not_replace_a_file_that_may_hold_the_real_value() {
    let shop = Shop::new(Api::replying(json!({"token": KEY})), &["bearer"]);
    let project =
        shop.grant("bearer", KEY).pack(r#"{save: {file.write: {path: /out/env, content: "TOKEN=[secret]\n"}}}"#);
    project.write("dirs.yaml", "components: {local: {dirs: [{host: out, guest: /out, write: true}]}}");
    let run = || project.greentic(&["run", "p", FLAGS[0], FLAGS[1], "--bindings", "dirs.yaml"]);
    project.write("out/env", "nothing has been masked yet");
    run().ok();
    shop.read().ok();
    run().ok();
    project.write("out/env", format!("TOKEN={KEY}\n"));
    run().exits(1).says("would replace the real value").says("write to another file");
    assert_eq!(project.read("out/env"), format!("TOKEN={KEY}\n"));
}

#[test]
fn a_masked_reply_has_its_note_in_replay_too() {
    let shop = Shop::new(Api::replying(json!({"token": KEY})), &["bearer"]);
    let call = |flags: &[&str]| shop.project.call("api.json", "read", json!({}), flags);
    shop.grant("bearer", KEY);
    call(&[FLAGS[0], FLAGS[1], "--record", "tape.yaml"]).ok().says(NOTE);
    call(&["--replay", "tape.yaml"]).ok().says(NOTE);
}

#[test]
fn an_unbound_secret_is_named_only_when_it_may_be_the_cause() {
    let status = Arc::new(AtomicU16::new(0));
    let answer = status.clone();
    let shop =
        Shop::new(Api::start(move |_| reply(answer.load(Ordering::SeqCst), &[], "no")), &["Token", "partner", ""]);
    let names_secret = |code| {
        status.store(code, Ordering::SeqCst);
        shop.read().exits(1).stderr.contains("--secret Token")
    };
    assert_eq!([401, 403, 404, 500].map(names_secret), [true, true, false, false]);
    shop.grant("partner", KEY);
    assert!(!names_secret(401));
    let result = shop.serve().call("api__upload", json!({"body": "not base64!"}));
    assert!(text(&result).contains("base64") && !result.to_string().contains("Token"), "{result}");
}

#[test]
fn no_token_is_fetched_for_a_call_that_does_not_send_it() {
    let (shop, issuer) = (Shop::new(Api::replying(json!({})), &["partner"]), Api::replying(json!({})));
    shop.bind(json!({"partner": {"env": "KEY"}, "auth.oauth2.*": oauth(&issuer)})).call("save", json!({})).ok();
    shop.project.call("api.json", "admin", json!({}), &[FLAGS[0], FLAGS[1], "--exclude", "*admin"]).says("admin");
    assert_eq!((shop.api.requests().len(), issuer.requests().len()), (1, 0));
}

#[test]
fn a_read_with_a_revoked_token_is_repeated_once_with_a_new_one_and_a_write_is_not() {
    let count = AtomicUsize::new(0);
    let issuer = Api::start(move |_| {
        json_reply(json!({"access_token": format!("access-token-{}", count.fetch_add(1, Ordering::SeqCst))}))
    });
    let used = Mutex::new(Vec::new());
    let api = Api::start(move |request| {
        let (token, mut used) = (request.header("authorization").unwrap().to_owned(), used.lock().unwrap());
        let status = if used.contains(&token) { 401 } else { 200 };
        used.push(token);
        reply(status, &[], "")
    });
    let shop = Shop::new(api, &["login"]);
    let mut served = shop.bind(json!({"auth.oauth2.*": oauth(&issuer)})).serve();
    served.call("api__read", json!({}));
    let mut is_refused_later = |tool| {
        // A token is not replaced in its first two seconds.
        std::thread::sleep(Duration::from_millis(2100));
        served.call(tool, json!({})).to_string().contains("HTTP 401")
    };
    assert_eq!(["api__read", "api__save"].map(&mut is_refused_later), [false, true]);
    assert_eq!((issuer.requests().len(), shop.api.requests().len()), (2, 4));
}

#[test]
fn a_full_disk_does_not_spend_a_refresh_token() {
    let issuer = Api::replying(json!({"access_token": "access-token", "refresh_token": "its-replacement"}));
    let shop = Shop::new(Api::replying(json!({})), &["login", ""]);
    shop.read().ok();
    let client = json!({"token_url": issuer.url("/token"), "client_id": "app", "refresh_token": {"env": "KEY"}});
    shop.bind(json!({"auth.oauth2.*": {"oauth": client}}));
    let mut full = shop.project.command("/bin/sh");
    full.args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_greentic")]);
    Run::of(full.args(["call", "api.json", "read"]).args(FLAGS)).exits(1).says("the refresh token was not used");
    assert!(issuer.requests().is_empty());
    shop.read().ok();
    shop.read().ok();
    assert!(issuer.requests()[1].body.ends_with(b"refresh_token=its-replacement&client_id=app"));
    let kept = std::fs::read_dir(shop.project.home().join("data/oauth")).unwrap();
    assert!(kept.flatten().all(|file| file.metadata().unwrap().len() < 1024), "the reserved space is given back");
}

#[test]
fn a_rehearsal_sends_nothing_and_shows_the_granted_secret_by_name() {
    let (shop, issuer) = (Shop::new(Api::replying(json!({})), &["Token", "login"]), Api::replying(json!({})));
    let explain = || shop.project.call("api.json", "save", json!({"name": "Ada"}), &[FLAGS[0], FLAGS[1], "--explain"]);
    shop.bind(json!({"auth.oauth2.*": oauth(&issuer)}));
    let run = explain().ok().prints(&shop.api.url("/config")).prints("Ada").never_shows("token=");
    run.prints("Bearer {{secret:auth.oauth2.login.access_token}}");
    shop.bind(json!({"Token": {"env": "KEY"}}));
    explain().ok().prints("?token={{secret:Token}}").never_shows("s3cr3t");
    shop.bind(json!({"Token": {"env": "KEY", "in": "header:x"}}));
    let run = explain();
    assert!((run.stdout + &run.stderr).contains("may not put the secret `Token` in query:token"));
    assert!(shop.api.requests().is_empty() && issuer.requests().is_empty());
}

#[test]
fn the_libraries_log_no_secret() {
    let (issuer, issuer_ca) = Api::start_tls(|_| json_reply(json!({"access_token": "s3cr3t-access-token"})));
    let mut shop = Shop::new(Api::replying(json!({"echo": KEY})), &["Token"]);
    shop.project = shop.project.env("RUST_LOG", "debug,hyper=trace,hyper_util=trace,rustls=trace");
    shop.bind(json!({"Token": {"env": "KEY"}, "auth.oauth2.*": oauth(&issuer)}));
    shop.project.write("ca.pem", issuer_ca).write("ca.yaml", "network: {ca_file: ca.pem}");
    shop.read().ok().says("hyper_util").never_shows("s3cr3t");
    let run = shop.project.call("api.json", "admin", json!({}), &[FLAGS[0], FLAGS[1], "--bindings", "ca.yaml"]);
    let credentials = issuer.only_request().header("authorization").unwrap()["Basic ".len()..].to_owned();
    run.ok().says("rustls").never_shows("s3cr3t").never_shows(&credentials);
}
