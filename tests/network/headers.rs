//! Headers that the operator fixes.

use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Run, guest, json_reply, reply};

fn fetch(project: &Project, plan: Value, grant: Value) -> Run {
    project.write("b.yaml", json!({"components": {"lab": grant}}).to_string());
    project.call(&guest("lab"), "http", plan, &["--bindings", "b.yaml"])
}

#[test]
fn a_fixed_header_replaces_the_components_own_and_is_recorded_with_its_grant() {
    let (project, api) = (Project::new(), Api::replying(json!("hi")));
    let plan = json!({"url": api.origin, "headers": {"x-team": "mine"}});
    let headers = json!({"X-Team": "platform", "X-Version": 2, "User-Agent": "ours", "X-Site": "Tromsø"});
    fetch(&project, plan.clone(), json!({"network": {"allow": [api.origin]}, "headers": headers})).ok();
    project.greentic(&["allow", &guest("lab"), "--yes", "--bindings", "b.yaml"]).ok();
    project.call(&guest("lab"), "http", plan, &[]).ok();
    for request in &api.requests()[..2] {
        assert_eq!(Vec::from_iter(request.headers.get_all("x-team")), ["platform"]);
        assert_eq!(request.headers["x-site"].as_bytes(), "Tromsø".as_bytes());
        assert_eq!((request.header("x-version"), request.header("user-agent")), (Some("2"), Some("ours")));
    }
}

#[test]
fn a_secret_in_a_fixed_header_is_masked_and_stays_at_its_own_origin() {
    let files = Api::replying(json!("a file"));
    let location = files.url("/");
    let api = Api::start(move |request| match request.target.as_str() {
        "/file" => reply(302, &[("location", &location)], ""),
        _ => json_reply(json!(request.header("x-key"))),
    });
    let project = Project::new().env("KEY", KEY);
    let grant = |allow: &[&String], origins: &[&String]| {
        let key = json!({"env": "KEY", "prefix": "Key ", "origins": origins});
        json!({"network": {"allow": allow}, "headers": {"X-Key": key, "X-Team": "platform"}})
    };
    fetch(&project, json!({"url": api.origin}), grant(&[&api.origin], &[])).ok().prints("[secret]").never_shows(KEY);
    assert_eq!(api.only_request().header("x-key").unwrap(), format!("Key {KEY}"));

    let (both, download) = ([&api.origin, &files.origin], json!({"url": api.url("/file"), "follow": true}));
    fetch(&project, download.clone(), grant(&both, &[])).exits(1).says("none was chosen").says("origins:");
    fetch(&project, download, grant(&both, &[&api.origin])).ok().prints("a file");
    let followed = files.only_request();
    assert_eq!((followed.header("x-key"), followed.header("x-team")), (None, Some("platform")));
}

#[test]
fn a_header_that_would_leak_or_break_requests_is_refused() {
    let project = Project::new();
    for (headers, said) in [
        (json!({"Authorization": KEY}), "holds a credential"),
        (json!({"Host": "other.test"}), "the host's to set"),
        (json!({"X-Team": "a\r\nb: c"}), "line break"),
        (json!({"X Team": "a"}), "not a header's name"),
    ] {
        fetch(&project, json!({}), json!({"headers": headers})).exits(2).says(said).never_shows(KEY);
    }
    project.write("b.yaml", "headers: {X-Key: {env: KEY}}");
    project.call(&guest("lab"), "http", json!({}), &["--bindings", "b.yaml"]).exits(2).says("every component's API");
}
