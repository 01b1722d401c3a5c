use serde_json::{Value, json};

use super::{Fixture, generator, openapi};
use crate::support::Project;

const PETS: &str = "
paths:
  /pets:
    get: {operationId: listPets, tags: [Pets], parameters: [{name: limit, in: query, schema: {type: integer}}]}
    post: {operationId: addPet, tags: [Pets]}
  /orders:
    get: {operationId: listOrders, tags: [Store]}
";

#[test]
fn a_written_component_runs_and_the_input_is_left_alone() {
    let fixture = Fixture::openapi(PETS);
    let before = fixture.project.read("api.yaml");
    let run =
        fixture.generate(&["--output-dir", "out", "--protocol", "25.06.18"]).ok().says("api: 3 tools, listed in 1 KB");
    assert_eq!(run.stdout, "out/api.component.wasm\n");
    assert_eq!(fixture.project.read("api.yaml"), before);
    fixture
        .project
        .call("out/api.component.wasm", "list_pets", json!({"limit": 2}), &["--allow-net", &fixture.api.origin])
        .ok();
    assert_eq!(fixture.api.only_request().target, "/pets?limit=2");
    fixture.generate(&["--protocol", "24.11.05"]).exits(2).says("25.06.18");
}

#[test]
fn the_three_commands_are_one() {
    let fixture = Fixture::openapi(PETS);
    for (program, start) in [("greentic", &["gen"][..]), ("greentic-dev", &["mcp", "gen"]), ("greentic-mcp-gen", &[])] {
        let run = crate::support::Run::of(fixture.project.command(program).args(start).args([
            "--spec",
            "api.yaml",
            "--list-tools",
        ]));
        assert_eq!(run.ok().stdout, "list_pets\nadd_pet\nlist_orders\n");
    }
    assert!(!fixture.project.path("output").exists());
}

#[test]
fn a_plan_shows_where_each_argument_goes() {
    let fixture = Fixture::openapi(PETS);
    let plan = fixture.generate(&["--tool-plan", "list_pets"]).ok().json();
    assert_eq!(json!([plan["method"], plan["base_url"], plan["path"]]), json!(["GET", fixture.api.origin, "/pets"]));
    assert_eq!(plan["parameters"][0]["location"], "query");
    fixture.generate(&["--tool-schema", "list_pet"]).exits(2).says("did you mean `list_pets`?");
}

#[test]
fn filters_and_profiles_narrow_the_tools() {
    let fixture = Fixture::openapi(PETS);
    assert_eq!(fixture.names(&["--include", "list_*", "--exclude", "*Orders"]), ["list_pets"]);
    assert_eq!(fixture.names(&["--tag", "pets"]), ["list_pets", "add_pet"]);
    assert_eq!(fixture.names(&["--read-only"]), ["list_pets", "list_orders"]);
    fixture.generate(&["--tag", "none"]).exits(2).says("select none of its 3 operations");

    fixture.project.write("mine.yaml", "tags: [Pets]\nrename: {addPet: adopt}").write("typo.yaml", "tag: [Pets]");
    assert_eq!(fixture.names(&["--profile", "mine.yaml", "--method", "POST"]), ["adopt"]);
    fixture.project.write("empty.yaml", "");
    fixture.generate(&["--profile", "empty.yaml"]).exits(2).says("the profile is empty");
    fixture.generate(&["--profile", "typo.yaml"]).exits(2).says("did you mean `tags`?");
}

#[test]
fn the_built_in_profile_is_a_file_that_users_can_copy() {
    let fixture = Fixture::openapi(
        "paths: {/a: {get: {operationId: sheets.spreadsheets.values.get}, post: {operationId: sheets.spreadsheets.values.clear}}}",
    );
    generator(&fixture.project, &["profiles", "list"]).ok().prints("sheets-crm");
    fixture.project.write("copy.yaml", generator(&fixture.project, &["profiles", "show", "sheets-crm"]).ok().stdout);
    for profile in ["sheets-crm", "copy.yaml"] {
        assert_eq!(fixture.names(&["--profile", profile]), ["sheets_spreadsheets_values_get"]);
    }
    generator(&fixture.project, &["profiles", "show", "sheet-crm"]).exits(2).says("did you mean `sheets-crm`?");
}

#[test]
fn a_batch_goes_on_past_a_bad_file_and_skips_what_is_no_description() {
    let project = Project::new();
    generator(&project, &[]).exits(2).says("--spec FILE");
    project.write("input/pets.v1.yaml", openapi(PETS)).write("input/shared.json", "{}");
    generator(&project, &[]).ok().prints("output/pets.v1.component.wasm");
    project.write("input/bad.yaml", "openapi: [").write("input/pets.v1.yml", openapi(PETS));
    generator(&project, &["--output-dir", "again"]).exits(1).says("bad.yaml").says("would have the same output");
    assert!(project.path("again/pets.v1.component-meta.json").exists());
}

#[test]
fn a_large_listing_is_measured_and_comes_with_advice() {
    let operation = |n| {
        (format!("/{n}"), json!({"get": {"tags": [format!("tag{}", n % 2)], "description": "Words. ".repeat(100)}}))
    };
    let fixture = Fixture::openapi(&format!("paths: {}", (0..200).map(operation).collect::<Value>()));
    let run = fixture.generate(&[]).ok().says("200 tools").says("narrow it with --include").says("`tag0`, `tag1`");
    let stated: usize = run.stderr.split_once("listed in ").unwrap().1.split_once(" KB").unwrap().0.parse().unwrap();
    let actual = fixture.project.greentic(&["tools", "output/api.component.wasm", "--json"]).ok().stdout.len() / 1000;
    assert!(stated.abs_diff(actual) <= actual / 20, "{stated} KB stated, {actual} KB listed");
    assert_eq!(fixture.sent("get_199", json!({})).target, "/199");
}

#[test]
fn the_self_test_reports_each_tool_sends_nothing_and_fails_if_one_does() {
    let fixture = Fixture::openapi(PETS);
    assert_eq!(
        fixture.self_test().ok().says("3 passed, 0 failed").stdout,
        "ok   list_pets\nok   add_pet\nok   list_orders\n"
    );
    assert!(fixture.api.requests().is_empty());

    let impossible = "  /bad: {get: {parameters: [{name: n, in: query, required: true, schema: {type: integer, minimum: 2, maximum: 1}}]}}";
    Fixture::openapi(&format!("{PETS}{impossible}"))
        .self_test()
        .exits(1)
        .prints("ok   add_pet\n")
        .prints("FAIL get_bad\n")
        .prints("`n`");
}

#[test]
fn a_pack_generates_its_component_from_a_description() {
    let fixture = Fixture::openapi(PETS);
    fixture.project.write("pack.yaml", "pack_id: pets\ncomponents: [{id: pets, spec: api.yaml}]");
    fixture.project.call(".", "list_orders", json!({}), &["--allow-net", &fixture.api.origin]).ok();
    assert_eq!(fixture.api.only_request().target, "/orders");
}
