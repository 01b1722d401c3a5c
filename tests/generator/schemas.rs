use serde_json::{Value, json};

use super::{Fixture, keys};

/// One operation, `send`, whose body is the schema `Body` of these.
fn with_schemas(schemas: impl std::fmt::Display) -> Fixture {
    Fixture::openapi(&format!(
        "components: {{schemas: {schemas}}}
paths: {{/a: {{post: {{operationId: send, requestBody: {{content: {{application/json: {{schema:
    {{$ref: '#/components/schemas/Body'}}}}}}}}}}}}}}"
    ))
}

#[test]
fn a_cycle_is_kept_as_a_local_definition() {
    let fixture = with_schemas(
        "{Body: {required: [n, parent], properties: {n: {type: integer}, parent: {$ref: '#/components/schemas/Body'}}}}",
    );
    let schema = fixture.schema("send");
    assert_eq!(schema["$defs"]["Body"]["properties"]["parent"], json!({"$ref": "#/$defs/Body"}));
    let tree = |leaf: Value| json!({"n": 1, "parent": {"n": 2, "parent": {"n": leaf}}});
    assert_eq!(fixture.sent("send", tree(json!(3))).json(), tree(json!(3)));
    fixture.refuses("send", tree(json!("x")), "parent.parent.n");
}

#[test]
fn unions_that_lead_back_to_themselves_can_be_called() {
    let fixture = with_schemas(
        "{Body: {properties: {pet: {$ref: '#/components/schemas/Pet'}, loop: {$ref: '#/components/schemas/A'}}},
          Pet: {oneOf: [{$ref: '#/components/schemas/Cat'}, {$ref: '#/components/schemas/Dog'}]},
          Cat: {allOf: [{$ref: '#/components/schemas/Pet'}, {properties: {lives: {type: integer}}}]},
          Dog: {allOf: [{$ref: '#/components/schemas/Pet'}, {properties: {tricks: {type: integer}}}]},
          A: {anyOf: [{$ref: '#/components/schemas/B'}, {type: string}]},
          B: {anyOf: [{$ref: '#/components/schemas/A'}, {type: integer}]}}",
    );
    let arguments = json!({"pet": {"lives": 9}, "loop": 1});
    assert_eq!(fixture.sent("send", arguments.clone()).json(), arguments);
    fixture.self_test().ok();
}

#[test]
fn openapi_3_0_is_translated_to_2020_12() {
    let fixture = with_schemas(
        "{Body: {required: [id, size], properties: {
            id: {type: string, readOnly: true},
            size: {type: string, enum: [s, m], nullable: true},
            price: {type: number, minimum: 0, exclusiveMinimum: true, example: 3, x-unit: cents},
            tags: {type: array}}}}",
    );
    let expected = json!({
        "size": {"type": ["string", "null"], "enum": ["s", "m", null]},
        "price": {"type": "number", "exclusiveMinimum": 0},
        "tags": {"type": "array", "items": {}},
    });
    let schema = fixture.schema("send");
    assert!(jsonschema::draft202012::meta::is_valid(&schema));
    assert_eq!((&schema["properties"], &schema["required"]), (&expected, &json!(["size"])));
    assert_eq!(fixture.sent("send", json!({"size": null})).json(), json!({"size": null}));
}

#[test]
fn a_flawed_keyword_is_dropped_and_a_sound_one_is_kept() {
    let fixture = with_schemas(
        r"{Body: {properties: {
            a: {type: string, pattern: '(unclosed'}, b: {type: string, pattern: '/^b$/'}, c: {pattern: 'x^y'},
            d: {type: string, enum: [1, true]}, e: {type: Integer, minimum: low, required: true},
            f: {type: string, pattern: '^\d+$'}}}}",
    );
    let arguments = json!({"a": "a", "b": "b", "c": "c", "d": "true", "e": 1, "f": "12"});
    assert_eq!(fixture.sent("send", arguments.clone()).json(), arguments);
    fixture.refuses("send", json!({"f": "x"}), "`f` does not match");
}

#[test]
fn a_budget_shortens_a_schema_and_refuses_no_valid_call() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/components/schemas/L{}", n + 1)});
        let mut properties: Value = (0..30)
            .map(|i| (format!("field{i}"), json!({"type": "integer", "description": "Words. ".repeat(30)})))
            .collect();
        properties["next"] = if n < 12 { next } else { json!({"type": "string"}) };
        (
            if n == 0 { "Body".to_owned() } else { format!("L{n}") },
            json!({"additionalProperties": false, "properties": properties}),
        )
    };
    let fixture = with_schemas((0..=12).map(level).collect::<Value>());
    let size =
        |budget| fixture.generate(&["--tool-schema", "send", "--schema-budget", budget]).ok().stdout.trim_end().len();
    assert!(size("1000000") > 90_000 && (1500..=3000).contains(&size("3000")));

    fixture.generate(&["--schema-budget", "3000"]).ok().says("1 shortened");
    let deep = (0..=12).fold(json!("end"), |next, _| json!({"field7": 7, "next": next}));
    fixture.project.call("output/api.component.wasm", "send", deep.clone(), &["--allow-net", &fixture.api.origin]).ok();
    assert_eq!(fixture.api.only_request().json(), deep);
}

#[test]
fn tool_names_are_snake_case_distinct_and_short_enough() {
    let long = "ReallyLong".repeat(8);
    let fixture = Fixture::openapi(&format!(
        "paths:
  /a: {{get: {{operationId: repos/listHTTPHooks}}, put: {{operationId: same}}, post: {{operationId: same}}}}
  /b/{{id}}: {{get: {{}}, put: {{operationId: {long}A}}, post: {{operationId: {long}B}}}}"
    ));
    let names = fixture.names(&[]);
    assert_eq!(names[..4], ["repos_list_http_hooks", "same_put", "same_post", "get_b_by_id"]);
    assert!(names[4].len() == 64 && names[4].starts_with("really_long_really") && names[4] != names[5]);
    assert_eq!(fixture.names(&["--method", "post"]), ["same_post", &names[5]]);
    assert_eq!(fixture.sent(&names[5], json!({"id": "1"})).method, "POST");
    assert_eq!(fixture.names(&["--rename", &format!("{long}B=short"), "--include", "short"]), ["short"]);
}

#[test]
fn annotations_follow_the_method() {
    let fixture = Fixture::openapi("paths: {/a: {get: {summary: Read}, delete: {}, post: {}}}");
    let tools = fixture.project.greentic(&["tools", "api.yaml", "--json"]).ok().json()["tools"].take();
    assert_eq!(keys(&tools[0]), ["name", "description", "inputSchema", "annotations"]);
    assert_eq!(tools[0]["annotations"], json!({"readOnlyHint": true, "destructiveHint": false}));
    assert_eq!(tools[1]["annotations"], json!({"readOnlyHint": false, "destructiveHint": true}));
    assert_eq!(tools[2]["annotations"], json!({"readOnlyHint": false}));
}
