//! Descriptions that are run directly share one compiled guest, and behave as their generated components do.

use serde_json::json;

use super::describe;
use crate::serve::client::{Served, text};
use crate::support::{Api, Project, json_reply, reply};

#[test]
fn descriptions_are_listed_without_compiling_and_share_one_compiled_guest() {
    let project = Project::with_cold_cache();
    let apis = ["one", "two", "three"].map(|name| (name, Api::replying(json!({"from": name}))));
    let sources = apis.each_ref().map(|(name, api)| describe(&project, name, &api.origin));
    let origins = apis.each_ref().map(|(_, api)| api.origin.as_str()).join(",");
    let compiled = || {
        let entries = std::fs::read_dir(project.home().join("cache/components")).into_iter().flatten();
        entries.filter(|entry| entry.as_ref().unwrap().path().extension().unwrap() == "cwasm").count()
    };
    let mut served = Served::stdio(&project, &[&sources[0], &sources[1], &sources[2], "--allow-net", &origins]);
    assert_eq!((served.tool_names().len(), compiled()), (9, 0));
    for (name, _) in &apis {
        assert_eq!(text(&served.call(&format!("{name}__read"), json!({}))), json!({"from": name}).to_string());
    }
    assert_eq!(compiled(), 1);
}

#[test]
fn a_description_lists_the_same_tools_as_its_generated_component() {
    let project = Project::new();
    project.copy(crate::support::repo("packs/weather/weatherapi.yaml"), "weather.yaml");
    describe(&project, "items", "http://127.0.0.1:1");
    for (file, stem) in [("weather.yaml", "weather"), ("items.json", "items")] {
        let described = project.greentic(&["tools", file, "--json"]).ok().json();
        project.greentic(&["gen", "--spec", file, "--output-dir", "out"]).ok();
        assert_eq!(
            project.greentic(&["tools", &format!("out/{stem}.component.wasm"), "--json"]).ok().json(),
            described
        );
    }
}

#[test]
fn a_description_sends_and_returns_what_its_generated_component_does() {
    let api = Api::start(|request| match request.query("n").as_deref() {
        Some("302") => reply(302, &[("location", "/items?n=1")], ""),
        Some("404") => reply(404, &[], "no such item"),
        Some("200") => reply(200, &[("content-type", "text/plain"), ("etag", "\"7\"")], "x".repeat(3_000_000)),
        _ => json_reply(json!({"got": request.body.len()})),
    });
    let project = Project::new();
    project.greentic(&["gen", "--spec", &describe(&project, "api", &api.origin), "--output-dir", "out"]).ok();
    let calls = [
        ("read", json!({"n": 200})),
        ("read", json!({"n": 302})),
        ("add", json!({"n": 404, "site": "Tromsø"})),
        ("upload", json!({"body": vec!["é"; 50_000]})),
    ];
    let [described, generated] =
        [describe(&project, "api", &api.origin).as_str(), "out/api.component.wasm"].map(|source| {
            let mut served =
                Served::stdio(&project, &[source, "--no-prefix", "--max-result=off", "--allow-net", &api.origin]);
            let before = api.requests().len();
            let results = calls.clone().map(|(tool, arguments)| served.call(tool, arguments));
            let sent = api.requests().into_iter().skip(before).map(|it| (it.method, it.target, it.headers, it.body));
            (results, sent.collect::<Vec<_>>())
        });
    assert_eq!(described.1.len(), 5);
    assert!(text(&described.0[2]).contains("no such item"));
    assert!(described == generated);
}
