//! The paths of gRPC gateways and OData services.

use serde_json::json;

use super::Fixture;

/// One operation, `remove`, whose parameter `name` has this schema.
fn removing(path: &str, schema: &str) -> Fixture {
    let parameter = format!("{{name: name, in: path, required: true, schema: {schema}}}");
    Fixture::openapi(&format!("paths: {{\"{path}\": {{delete: {{operationId: remove, parameters: [{parameter}]}}}}}}"))
}

#[test]
fn a_resource_name_keeps_its_slashes_and_reaches_no_other_endpoint() {
    for fixture in [
        removing("/v1/{name=projects/*/items/*}", "{type: string}"),
        removing("/v1/{name}", "{type: string, pattern: 'projects/[^/]+/items/[^/]+'}"),
    ] {
        assert!(fixture.schema("remove")["properties"]["name"].to_string().contains("/items/"));
        assert_eq!(
            fixture.sent("remove", json!({"name": "projects/p/items/a b"})).target,
            "/v1/projects/p/items/a%20b"
        );
        fixture.refuses("remove", json!({"name": "projects/p"}), "`name`");
        for name in ["projects/p/items/i/keys/k", "all/projects/p/items/i"] {
            fixture.refuses("remove", json!({ "name": name }), "`name` must have the form `projects/*/items/*`");
        }
        fixture.self_test().ok();
    }
}

#[test]
fn a_slash_that_is_data_stays_escaped() {
    let fixture = removing("/ranges/{name}", r"{type: string, pattern: '^[0-9.]+/\d+$'}");
    assert_eq!(fixture.sent("remove", json!({"name": "192.0.2.0/24"})).target, "/ranges/192.0.2.0%2F24");
}

#[test]
fn a_quote_is_doubled_only_inside_an_odata_string() {
    let fixture = removing("/Items(kind='a',id='{name}')/{name}", "{type: string}");
    assert_eq!(fixture.sent("remove", json!({"name": "o'n"})).target, "/Items(kind='a',id='o%27%27n')/o%27n");
}
