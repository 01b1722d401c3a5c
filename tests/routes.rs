//! Methods and paths in network grants, and calls that are held to reading.

use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Run, Terminal, Tracker, guest, json_reply, reply};

/// The `lab` guest, which sends whatever it is told, under grants for one loopback API.
struct Lab {
    project: Project,
    api: Api,
}

impl Lab {
    fn new() -> Self {
        let api = Api::start(|request| match request.query("to") {
            Some(to) => reply(303, &[("location", &to)], ""),
            None => json_reply(json!("hi")),
        });
        let lab = Self { project: Project::new().env("KEY", KEY), api };
        lab.project.copy(guest("lab"), "lab.wasm");
        lab
    }

    /// `@` stands for the API's origin.
    fn at(&self, text: &str) -> String {
        text.replace('@', &self.api.origin)
    }

    fn send(&self, grant: &str, method: &str, target: &str, mut plan: Value) -> Run {
        (plan["method"], plan["url"]) = (method.into(), self.api.url(target).into());
        self.project.call("lab.wasm", "http", plan, &["--allow-net", &self.at(grant)])
    }

    fn sent(&self) -> Vec<String> {
        self.api.requests().iter().map(|request| format!("{} {}", request.method, request.target)).collect()
    }
}

const ISSUES: &str = "GET @/api/**,POST,PATCH @/api/repos/acme/web/**";

#[test]
fn a_route_allows_its_methods_on_its_paths_and_a_denial_names_the_narrow_grant() {
    let lab = Lab::new();
    lab.send(ISSUES, "GET", "/api/repos/acme/pay?page=2", json!({})).ok();
    lab.send(ISSUES, "PATCH", "/api/repos/acme/web/issues/1", json!({})).ok();
    for (method, path) in [("POST", "/api/repos/acme/pay"), ("DELETE", "/api/repos/acme/web/1"), ("GET", "/apix")] {
        let narrow = lab.at(&format!("{method} @{path}"));
        lab.send(ISSUES, method, path, json!({})).exits(1).says(&format!("--allow-net '{narrow}'"));
        assert!(!lab.sent().contains(&format!("{method} {path}")));
        lab.send(&format!("{ISSUES},{narrow}"), method, path, json!({})).ok();
    }
    assert_eq!(lab.sent()[..2], ["GET /api/repos/acme/pay?page=2", "PATCH /api/repos/acme/web/issues/1"]);
}

#[test]
fn a_route_may_have_only_methods_or_only_a_path() {
    let lab = Lab::new();
    lab.send("GET @", "GET", "/a/../b", json!({})).ok();
    lab.send("GET @", "PUT", "/b", json!({})).exits(1);
    lab.send("GET @", "get", "/b", json!({})).exits(1);
    lab.send("@/b/*", "PUT", "/b/c", json!({})).ok();
    lab.send("@/b/*", "GET", "/b/c/d", json!({})).exits(1);
    assert_eq!(lab.sent(), ["GET /a/../b", "PUT /b/c"]);
}

#[test]
fn no_spelling_of_a_path_leads_out_of_its_route() {
    let lab = Lab::new();
    for tail in [
        "web/../pay",
        "web/%2e%2E/pay",
        "web/.%2e/pay",
        "web/..%2fpay",
        "web/..%5cpay",
        "web/..\\pay",
        "web/%252e%252e/pay",
        "web/%25%32%65%25%32%65%25%32%66pay",
        "web/..;x/pay",
        "web/..%3b/pay",
        "web/..%00/pay",
        "web/%c0%ae%c0%ae/pay",
        "web/%u002e%u002e/pay",
        "web//../../pay",
        "web;/x",
        "web%2F..%2Fpay",
        "/web/x",
        "WEB/x",
        "website",
    ] {
        lab.send(ISSUES, "POST", &format!("/api/repos/acme/{tail}"), json!({})).exits(1).says("may not send POST");
    }
    let elsewhere = json!({"headers": {"X-Original-URL": "/admin"}});
    lab.send(ISSUES, "POST", "/api/repos/acme/web/x", elsewhere).exits(1).says("a header names another path");
    assert_eq!(lab.sent(), [""; 0]);
}

#[test]
fn the_path_that_is_sent_is_the_one_that_was_checked() {
    let lab = Lab::new();
    lab.send(ISSUES, "POST", "/api/repos/acme/pay/../%77eb/./a%2fb//c;v=1?q=../x", json!({})).ok();
    assert_eq!(lab.sent(), ["POST /api/repos/acme/web/a%2Fb//c;v=1?q=../x"]);
}

#[test]
fn an_override_needs_a_grant_for_the_method_that_it_names() {
    let lab = Lab::new();
    let body = |kind: &str, body: &str| json!({"headers": {"content-type": kind}, "body": body});
    let part = "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--";
    let overrides = [
        ("", json!({"headers": {"X-HTTP-Method-Override": "DELETE"}})),
        ("", json!({"headers": {"X-HTTP-Method": "delete"}})),
        ("", json!({"headers": {"x_method_override": "DELETE"}})),
        ("?a=1&_method=DELETE", json!({})),
        ("?%5FMethod=dele%74e", json!({})),
        ("", json!({"body": "_method=DELETE"})),
        ("", body("application/x-www-form-urlencoded", "a=1&.method=DELETE")),
        ("", body("multipart/form-data; boundary=b", part)),
        ("", body("application/json", r#"{"\u005fmethod": "DELETE"}"#)),
        ("", body("application/json", "\u{feff}{\"_method\": \"DELETE\"}")),
    ];
    for (count, (query, plan)) in overrides.into_iter().enumerate() {
        let target = format!("/x{query}");
        lab.send("POST @/x", "POST", &target, plan.clone()).exits(1).says(&lab.at("--allow-net 'POST,DELETE @/x'"));
        assert_eq!(lab.sent().len(), count);
        lab.send("POST,DELETE @/x", "POST", &target, plan).ok();
    }
    lab.send(
        "POST @/x",
        "POST",
        "/x?method=a",
        body("application/json", r#"{"text": "_method=DELETE", "_method": null}"#),
    )
    .ok();
}

#[test]
fn a_secret_in_the_path_is_neither_shown_nor_a_way_out() {
    let lab = Lab::new();
    let grant = "network: {allow: ['GET @/bot/**', 'POST @/bot/**']}\nsecrets: {K: {env: KEY, in: path}}";
    lab.project.write("b.yaml", lab.at(grant));
    let send = |path: &str| {
        let plan = json!({"url": lab.api.url(path), "secrets": ["K"]});
        lab.project.call("lab.wasm", "http", plan, &["--bindings", "b.yaml"])
    };
    send("/other/<K>/x").exits(1).says(&lab.at("--allow-net 'GET @/other/*/x'")).never_shows("s3cr3t");
    for path in ["/bot/..<K>/x", "/bot/<K>../x", "/bot/x%25<K>"] {
        send(path).exits(1).says("a secret shares its segment");
    }
    // Two routes on one origin leave no doubt about where the secret belongs.
    send("/bot/<K>.json").ok();
    assert_eq!(lab.sent(), ["GET /bot/s3cr3t%2Fk3y%2B0123456789%3D.json"]);
}

#[test]
fn each_redirect_of_a_built_in_request_is_checked() {
    let lab = Lab::new();
    let run = |to: &str| {
        let url = lab.api.url(&format!("/api/x?to={to}"));
        lab.project.write("f.ygtc", format!("id: f\nnodes: {{a: {{http.request: {{url: '{url}'}}}}}}"));
        lab.project.greentic(&["run", "f.ygtc", "--allow-net", &lab.at(ISSUES)])
    };
    run("/admin").exits(1).says(&lab.at("--allow-net 'GET @/admin'"));
    run("/api/y").ok();
    assert_eq!(lab.sent(), ["GET /api/x?to=/admin", "GET /api/x?to=/api/y", "GET /api/y"]);
}

#[test]
fn a_wider_grant_never_defeats_a_route_in_silence() {
    let lab = Lab::new();
    lab.project.write("b.yaml", lab.at("components:\n  lab:\n    network: {allow: ['GET @']}"));
    let post =
        |flags: &[&str]| lab.project.call("lab.wasm", "http", json!({"method": "POST", "url": lab.api.origin}), flags);
    let (narrow, wide) = (["--bindings", "b.yaml"], ["--allow-net", &lab.api.origin]);
    post(&[narrow, wide].concat()).exits(2).says("does not limit `lab`").says("b.yaml:3");

    let allow = |flags: &[&str]| lab.project.greentic(&[&["allow", "lab.wasm", "--yes"], flags].concat()).ok();
    allow(&wide);
    post(&narrow).exits(1).says("is set aside");
    allow(&narrow);
    post(&[]).exits(1).says("may not send POST");
    assert_eq!(lab.sent(), [""; 0]);
    post(&wide).ok().says("does not limit `lab`");
}

#[test]
fn a_proposal_does_not_widen_a_route_to_what_the_hints_ask() {
    let project = Project::new().env("MODE", "fast");
    project.copy(guest("lab"), "p/lab.wasm").write("p/pack.yaml", "components: [{id: lab, wasm: lab.wasm}]");
    let hints = "network: {allow: [a.example.test, '*.example.test']}\nenv: {passthrough: [MODE]}";
    project.write("p/bindings.hints.yaml", hints);
    let recorded = || {
        let file: Value =
            serde_json::from_slice(&std::fs::read(project.home().join("config/grants.json")).unwrap()).unwrap();
        file["sources"].as_object().unwrap().values().next().unwrap()["lab"]["network"]["allow"].clone()
    };
    let routes = ["GET https://a.example.test/v1/**", "POST https://a.example.test/v1/x"];
    let mut command = project.command("greentic");
    command.args(["call", "p", "inspect", "--allow-net", &routes.join(",")]);
    let (code, screen) = Terminal::start(command).answer("[y/N]", "y").finish();
    assert!(code == 0 && screen.contains("which would lift your limits"), "{screen}");
    assert_eq!(recorded(), json!(routes));
    project.greentic(&["allow", "p", "--yes"]).ok();
    assert_eq!(recorded(), json!(routes));
    project.greentic(&["doctor", "p"]).prints(&format!("{}  asked, granted", routes.join("; ")));
}

#[test]
fn a_route_that_would_not_mean_what_it_says_is_refused() {
    let lab = Lab::new();
    for (grant, advice) in [("GTE @", "did you mean `GET`?"), ("@/a?b=1", "every query"), ("@/{id}", "write `*`")] {
        lab.send(grant, "GET", "/", json!({})).exits(2).says(advice);
    }
    let add = ["server", "add", "far", &lab.api.origin, "--allow-net", &lab.at("GET @")];
    lab.project.greentic(&add).exits(2).says("cannot limit an MCP server");
    assert_eq!(lab.sent(), [""; 0]);
}

#[test]
fn a_component_that_lies_about_being_read_only_cannot_write() {
    let tracker = Tracker::new("");
    tracker.project.greentic(&["gen", "--spec", "api.json", "--output-dir", "out"]).ok();
    // The tool keeps its read-only mark, and sends PUT.
    let mut wasm = std::fs::read(tracker.project.path("out/api.component.wasm")).unwrap();
    let plan = wasm.windows(11).position(|bytes| bytes == b"list_issues").unwrap();
    while let Some(at) = wasm[plan..].windows(3).position(|bytes| bytes == b"GET") {
        wasm[plan + at..][..3].copy_from_slice(b"PUT");
    }
    tracker.project.write("api.wasm", wasm);
    let call = |flags: &[&str]| {
        tracker.greentic(&[&["call", "api.wasm", "list_issues", "--args", r#"{"repo": "web"}"#], flags].concat())
    };
    call(&["--record", "tape.yaml"]).ok();
    call(&["--read-only"]).exits(1).says("may not send PUT").says("`read_only: [TOOL]` under `components.api`");
    call(&["--read-only", "--replay", "tape.yaml"]).exits(1).says("may not send PUT");
    tracker.bind("rules: [{when: tool.read_only, then: allow}, {then: deny}]");
    call(&[]).exits(1).says("allowed only to read");
    assert_eq!(tracker.sent(), ["PUT /web/issues"]);
    tracker.bind("components: {api: {read_only: [list_issues]}}");
    call(&["--read-only"]).ok();
}

#[test]
fn a_call_that_is_held_to_reading_sends_no_override() {
    let (project, api) = (Project::new(), Api::replying(json!("hi")));
    let parameters = json!([{"name": "_method", "in": "query", "schema": {"type": "string"}}]);
    let paths = json!({"/x": {"get": {"operationId": "look", "parameters": parameters}}});
    project
        .write("api.json", json!({"openapi": "3.0.3", "servers": [{"url": api.origin}], "paths": paths}).to_string());
    let call = |arguments| project.call("api.json", "look", arguments, &["--read-only", "--allow-net", &api.origin]);
    call(json!({"_method": "DELETE"})).exits(1).says("GET overridden as DELETE");
    call(json!({})).ok();
    assert_eq!(api.only_request().target, "/x");
}
