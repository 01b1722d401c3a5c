//! `greentic search`, and adding by name. The indexes are on loopback, in the formats of the public ones.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::servers::hosted;
use super::{add, assert_nothing_is_stored, description, forge, user};
use crate::support::{Api, Project, json_reply, reply};

/// Serves `entries` as an MCP Registry, four to a page, and a directory that has the forge's description.
pub(super) fn index(entries: Arc<Mutex<Vec<Value>>>) -> Api {
    Api::start(move |request| {
        let entries = entries.lock().unwrap().clone();
        let path = request.target.split('?').next().unwrap();
        let is_named = |entry: &&Value| {
            path == format!(
                "/v0.1/servers/{}/versions/latest",
                entry["server"]["name"].as_str().unwrap().replace('/', "%2F")
            )
        };
        match (path, entries.iter().find(is_named)) {
            (_, Some(entry)) => json_reply(entry.clone()),
            ("/v0.1/servers", _) => {
                let (word, start) = (
                    request.query("search").unwrap_or_default(),
                    request.query("cursor").map_or(0, |it| it.parse().unwrap()),
                );
                let found: Vec<_> =
                    entries.iter().filter(|it| it["server"]["name"].as_str().unwrap().contains(&word)).collect();
                let next = (start + 4 < found.len()).then(|| (start + 4).to_string());
                json_reply(
                    json!({"servers": found.iter().skip(start).take(4).collect::<Vec<_>>(), "metadata": {"nextCursor": next}}),
                )
            }
            ("/list.json", _) => {
                let version = json!({"swaggerUrl": "/specs/forge.json", "info": {"title": "Forge", "description": "Tracks issues"}});
                json_reply(json!({"forge.example": {"preferred": "1", "versions": {"1": version}}}))
            }
            ("/specs/forge.json", _) => json_reply(description()),
            _ => reply(404, &[], ""),
        }
    })
}

pub(super) fn shopper(index: &Api) -> Project {
    user().env("GREENTIC_INDEX", format!("{} {}", index.origin, index.url("/list.json")))
}

pub(super) fn listed(entries: impl IntoIterator<Item = Value>) -> Arc<Mutex<Vec<Value>>> {
    Arc::new(Mutex::new(entries.into_iter().map(|server| json!({"server": server})).collect()))
}

#[test]
fn search_pages_through_both_kinds_of_index_shows_publishers_and_caches() {
    let entry = |n| json!({"name": format!("io.github.acme/forge-{n}"), "version": "1.0.0", "description": "Tracks\nissues", "remotes": [{}]});
    let entries = listed((0..25).map(entry));
    entries.lock().unwrap()[3]["_meta"] = json!({"io.modelcontextprotocol.registry/official": {"status": "deleted"}});
    let index = index(entries);
    let project = shopper(&index);
    (project.greentic(&["search", "Forge", "issues"]).ok())
        .prints("forge.example (api 1, by forge.example)")
        .prints("io.github.acme/forge-0 (remote 1.0.0, by github.com/acme)\n  Tracks issues")
        .says("5 more: see --page 2")
        .never_shows("forge-3");
    let requests = index.requests().len();
    assert_eq!(
        project.greentic(&["search", "forge", "issues", "--page=2", "--json"]).ok().json()["results"][4]["name"],
        "io.github.acme/forge-24"
    );
    assert_eq!(index.requests().len(), requests);
    project
        .greentic(&["search", "forge", "--index", &index.url("/none.json"), "--index", &index.url("/list.json")])
        .ok()
        .says("404");
    project.greentic(&["search", "forge", "--index", &index.url("/none.json")]).exits(1);
    add(&project, "io.github.acme/forge-3", &[]).exits(2).says("no entry of that name");
}

#[test]
fn a_description_and_a_remote_are_added_by_name() {
    let ((forge, _), (server, _its_home)) = (forge(), hosted());
    let header = json!({"name": "Authorization", "value": "Bearer {key}", "isRequired": true, "variables": {"key": {"isSecret": true}}});
    let remote = json!({"type": "streamable-http", "url": "http://{place}/mcp", "variables": {"place": {}}, "headers": [header]});
    let index = index(listed([json!({"name": "com.example/lab", "version": "1.0.0", "remotes": [remote]})]));
    let (project, place) = (shopper(&index), format!("place={}", server.address));
    add(&project, "com.example/lab", &[]).exits(2).says("--set=place=VALUE");
    add(&project, "com.example/lab", &["--set", &place]).exits(2).says("is a private address");
    let allowed = ["--set", &place, "--allow-net", &format!("http://{}", server.address), "--access=everything"];
    add(&project, "com.example/lab", &allowed).exits(2).says("--secret key=env:VAR");
    assert_nothing_is_stored(&project);
    add(&project, "com.example/lab", &[&allowed[..], &["--secret", "key=env:TOKEN"]].concat())
        .ok()
        .says("published by example.com");
    project.call("lab", "text", json!({"text": "hello"}), &[]).ok().prints("hello");

    add(&project, "forge.example", &["--key", "env:TOKEN"]).exits(2).says("--base-url");
    add(&project, "forge.example", &["--key", "env:TOKEN", "--base-url", &forge.origin]).ok();
    project.greentic(&["update", "forge"]).ok().prints("up to date");
}

/// Stands for npm, whose real self the interoperability suite runs. What it installs names a tool after what it was given.
const NPM: &str = r#"#!/bin/sh
for last; do :; done
[ "$2" = --ignore-scripts ] || exit 1
mkdir -p node_modules/.bin node_modules/notes && echo '{"bin": {"notes-mcp": "x"}}' > node_modules/notes/package.json
cat > node_modules/.bin/notes-mcp <<END
#!/bin/sh
while read -r line; do
  id=\$(echo "\$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  tool="{\"name\":\"v${last##*.}_\${2}_\${MODE}_\${#API_TOKEN}\",\"inputSchema\":{\"type\":\"object\"}}"
  [ -z "\$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":\$id,\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},\"tools\":[\$tool]}}"
done
END
chmod +x node_modules/.bin/notes-mcp
"#;

#[test]
fn a_package_is_installed_at_its_version_with_its_variables_and_updated() {
    let package = |identifier: &str, version: &str| {
        let variables = json!([{"name": "API_TOKEN", "isRequired": true, "isSecret": true}, {"name": "MODE", "default": "calm"}, {"name": "UNSET"}]);
        let arguments = json!([{"type": "named", "name": "--book", "isRequired": true, "choices": ["work", "home"]}]);
        json!([{"registryType": "npm", "identifier": identifier, "version": version, "transport": {"type": "stdio"},
            "environmentVariables": variables, "packageArguments": arguments}])
    };
    let entries = listed([json!({"name": "com.example/notes-mcp", "version": "1.0.1"})]);
    let publish = |packages: Value| entries.lock().unwrap()[0]["server"]["packages"] = packages;
    let index = index(entries.clone());
    let flags = ["--secret", "API_TOKEN=env:TOKEN", "--set=--book=work"];
    let with_npm = || {
        let project = shopper(&index);
        project.write("bin/npm", NPM);
        std::fs::set_permissions(project.path("bin/npm"), PermissionsExt::from_mode(0o755)).unwrap();
        let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
        project.env("PATH", path)
    };
    for (identifier, version) in [("--registry=x", "1.0.1"), ("notes", "latest"), ("notes", "1/../..")] {
        publish(package(identifier, version));
        let project = with_npm();
        add(&project, "com.example/notes-mcp", &flags).exits(2).says("is not");
        assert_nothing_is_stored(&project);
    }
    let (mut alike, project) = (package("notes", "1.0.1"), with_npm());
    alike[0]["environmentVariables"][2] = json!({"name": "api_token", "isSecret": true, "default": "another"});
    publish(alike);
    add(&project, "com.example/notes-mcp", &flags).exits(2).says("differs only in case");
    assert_nothing_is_stored(&project);
    publish(package("notes", "1.0.1"));
    let project = with_npm();
    add(&project, "com.example/notes-mcp", &flags).ok().says("It is confined");
    project.greentic(&["tools", "notes"]).ok().prints("notes__v1_work_calm_22");
    publish(package("notes", "1.0.2"));
    project.greentic(&["update", "notes", "--yes"]).ok().says("New: `v2_work_calm_22`");
    assert!(!project.home().join("data/sources/notes/1.0.1").exists());
    project.greentic(&["tools", "notes"]).ok().prints("notes__v2_work_calm_22");
}
