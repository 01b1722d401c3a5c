//! Descriptions that are flawed, spread over files, or hostile.

use serde_json::{Value, json};

use super::{Fixture, generator, openapi};
use crate::support::{Api, Project};

#[test]
fn a_bad_operation_is_reported_with_its_place_and_the_rest_work() {
    let fixture = Fixture::openapi(
        "paths:
  /good: {get: {operationId: good}}
  /bad:
    get:
      parameters:
        - $ref: '#/components/parameters/Gone'",
    );
    let message = "api.yaml:8:11: `GET /bad` is left out: `#/components/parameters/Gone` leads nowhere";
    fixture.generate(&[]).ok().says(message).says("1 left out");
    for _generated_then_cached in 0..2 {
        fixture.call("good", json!({}), &[]).ok().says(message);
    }
    fixture.self_test().exits(1).prints("ok   good").says(message);
}

#[test]
fn lesser_flaws_are_reported_and_cost_no_tool() {
    let fixture = Fixture::openapi(
        "paths:
  /a/{undeclared}?mode=full#second:
    post:
      summary: once
      summary: twice
      operationId: a
      parameters: [{name: stray, in: path}]
      requestBody: {content: {application/json: {schema: {properties: {x: {$ref: '#/gone'}}}}}}",
    );
    fixture
        .generate(&[])
        .ok()
        .says("api.yaml:7:7")
        .says("`stray` is not in the path")
        .says("any value is accepted here");
    let sent = fixture.sent("a", json!({"undeclared": "1", "x": [1]}));
    assert_eq!((&*sent.target, sent.json()), ("/a/1?mode=full", json!({"x": [1]})));
}

#[test]
fn references_reach_neighbours_and_a_changed_neighbour_is_noticed() {
    let fixture = Fixture::openapi("paths: {/a: {$ref: 'parts/my%20path.yaml'}}");
    fixture.project.write("parts/my path.yaml", "get: {operationId: a, parameters: [{$ref: '../shared.json#/q'}]}");
    for name in ["first", "other"] {
        fixture.project.write("shared.json", json!({"q": {"name": name, "in": "query"}}).to_string());
        assert_eq!(fixture.sent("a", json!({name: 1})).target, format!("/a?{name}=1"));
    }
}

#[test]
fn a_damaged_cache_entry_is_made_again() {
    let fixture = Fixture::openapi("paths: {/a: {get: {operationId: a}}}");
    fixture.sent("a", json!({}));
    let entry =
        std::fs::read_dir(fixture.project.home().join("cache/generated")).unwrap().next().unwrap().unwrap().path();
    let whole = std::fs::read(&entry).unwrap();
    std::fs::write(&entry, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(fixture.sent("a", json!({})).target, "/a");
    assert!(std::fs::read(&entry).unwrap() == whole);
}

#[test]
fn a_reference_leaves_the_folder_only_when_allowed() {
    let project = Project::new();
    project.write("outside/item.yaml", "get: {operationId: far}");
    project.write("spec/api.yaml", "openapi: 3.0.0\npaths: {/a: {$ref: ../outside/item.yaml}}");
    project.write("spec/linked.yaml", "openapi: 3.0.0\npaths: {/a: {$ref: link/item.yaml}}");
    std::os::unix::fs::symlink(project.path("outside"), project.path("spec/link")).unwrap();
    for spec in ["spec/api.yaml", "spec/linked.yaml"] {
        generator(&project, &["--spec", spec, "--list-tools"]).exits(2).says("outside the description's folder");
        generator(&project, &["--spec", spec, "--list-tools", "--allow-refs", "outside"]).ok().prints("far");
    }
}

#[test]
fn a_reference_is_fetched_only_when_allowed() {
    let remote = Api::replying(json!({"get": {"operationId": "far"}}));
    let fixture = Fixture::openapi(&format!("paths: {{/a: {{$ref: '{}'}}}}", remote.url("/item.json")));
    fixture.generate(&[]).exits(2).says(&format!("--allow-refs {}", remote.origin));
    fixture.generate(&["--allow-refs", &fixture.api.origin]).exits(2).says("was not fetched");
    assert!(remote.requests().is_empty());
    assert_eq!(fixture.names(&["--allow-refs", &remote.origin]), ["far"]);
}

#[test]
fn endless_chains_alias_bombs_and_oversized_files_are_refused() {
    let ring = "components: {schemas: {A: {$ref: '#/components/schemas/B'}, B: {$ref: '#/components/schemas/A'}}}
paths: {/a: {post: {requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/A'}}}}}}}";
    Fixture::openapi(ring).generate(&[]).exits(2).says("endless");
    Fixture::openapi("paths: {/a: {$ref: '#/paths/~1a'}}").generate(&[]).exits(2).says("endless");

    let levels: String = (1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    Fixture::openapi(&format!("x-0: &a0 x\n{levels}")).generate(&[]).exits(2).says("aliases may repeat");

    let fixture = Fixture::openapi("");
    std::fs::File::options().write(true).open(fixture.project.path("api.yaml")).unwrap().set_len(1 << 30).unwrap();
    fixture.generate(&[]).exits(2).says("larger than the limit");
}

#[test]
fn references_that_double_at_every_level_stay_small() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/definitions/L{}", (n + 1) % 2000)});
        (format!("L{n}"), json!({"properties": {"a": next, "b": next}}))
    };
    let body = json!({"in": "body", "name": "body", "schema": {"$ref": "#/definitions/L0"}});
    let definitions: Value = (0..2000).map(level).collect();
    let description =
        json!({"swagger": "2.0", "definitions": definitions, "paths": {"/a": {"post": {"parameters": [body]}}}});
    assert!(Fixture::new(&description.to_string()).schema("post_a").to_string().len() < 16 << 10);
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_component() {
    let clean = openapi("# é\npaths:\n  /a:\n    get:\n      description: |\n        Crème\n        brûlée\n");
    let project = Project::new();
    project.write("a.yaml", &clean).write("b.yaml", format!("\u{feff}{}", clean.replace('\n', "\r\n")));
    generator(&project, &["--input-dir", "."]).ok();
    let [a, b] = ["a", "b"].map(|stem| std::fs::read(project.path(&format!("output/{stem}.component.wasm"))).unwrap());
    assert!(a == b);
}
