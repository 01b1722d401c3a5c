use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::Operation;

fn listed(schema: Value) -> Value {
    Tool::new("t", "", schema).listed_input().value().clone()
}

fn listed_property(schema: Value) -> Value {
    listed(json!({"properties": {"a": schema}}))["properties"]["a"].take()
}

#[test]
fn a_sound_schema_is_listed_as_it_is() {
    let text = r##"{"$schema":"https://json-schema.org/draft/2020-12/schema","$defs":{"Node":{"properties":{"next":{"$ref":"#/$defs/Node"}}}},"type":"object","properties":{"pattern":{"$ref":"#/$defs/Node"},"id":{"type":"string","x-mcp-header":"Id","default":{"$ref":1}}},"required":[]}"##;
    assert_eq!(Tool::new("t", "", Schema::parse(text.to_owned()).unwrap()).listed_input().text(), text);
}

#[test]
fn keywords_are_mended_or_left_out() {
    for (given, expected) in [
        (json!({"enum": ["a", 1, "a", 1.0]}), json!({"enum": ["a", 1]})),
        (
            json!({"type": "any", "enum": [], "anyOf": [], "description": null, "minLength": "3", "examples": {}}),
            json!({}),
        ),
        (
            json!({"type": ["Int", "integer"], "minimum": 0, "exclusiveMinimum": true}),
            json!({"type": ["integer"], "exclusiveMinimum": 0}),
        ),
        (
            json!({"type": "string", "enum": ["a"], "nullable": true}),
            json!({"type": ["string", "null"], "enum": ["a", null]}),
        ),
        (json!({"type": "array"}), json!({"type": "array", "items": {}})),
        (
            json!({"items": [true], "additionalItems": "int"}),
            json!({"prefixItems": [{}], "items": {"type": "integer"}}),
        ),
        (json!({"properties": {"b": {"required": true}}}), json!({"properties": {"b": {}}, "required": ["b"]})),
        (json!({"pattern": r"\p{L}", "not": {"pattern": "(?=a)"}}), json!({})),
        (json!({"oneOf": [{"pattern": "(?=a)"}, {}]}), json!({"anyOf": [{}, {}]})),
        (json!({"patternProperties": {r"\p{L}": {}}, "additionalProperties": false}), json!({})),
        (json!({"$ref": "#/$defs/Gone", "title": "A"}), json!({"title": "A"})),
        (json!({"$ref": "https://schemas.example/a.json"}), json!({})),
        (json!({"$ref": "#/properties/a"}), json!({})),
    ] {
        assert_eq!(listed_property(given.clone()), expected, "{given}");
    }
}

#[test]
fn every_reference_leads_into_the_definitions() {
    let schema = listed(
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"A b": {"type": "int"}}, "properties": {
            "a": {"$ref": "#/definitions/A%20b"},
            "b": {"$defs": {"Inner": {"$anchor": "in", "type": "string"}}, "$ref": "#/$defs/Inner"},
            "c": {"$ref": "#in"},
        }}),
    );
    let to = |name| json!({"$ref": format!("#/$defs/{name}")});
    assert_eq!(schema["properties"], json!({"a": to("A_20b"), "b": to("Inner"), "c": to("Inner")}));
    assert_eq!(schema["$defs"], json!({"A_20b": {"type": "integer"}, "Inner": {"type": "string"}}));
}

#[test]
fn the_root_is_a_plain_object() {
    let branch =
        |kind, field: &str| json!({"properties": {"kind": {"const": kind}, field: {}}, "required": ["kind", field]});
    let mut schema = listed(
        json!({"$ref": "#/$defs/Pet", "$defs": {"Pet": {"oneOf": [branch("cat", "lives"), branch("dog", "breed")]}}}),
    );
    schema.as_object_mut().unwrap().remove("$defs");
    let properties = json!({"kind": {"anyOf": [{"const": "cat"}, {"const": "dog"}]}, "lives": {}, "breed": {}});
    let description = r#"Give `kind` "cat" and `lives`, or `kind` "dog" and `breed`."#;
    assert_eq!(
        schema,
        json!({"type": "object", "properties": properties, "required": ["kind"], "description": description})
    );
    for odd in [json!(true), json!(null), json!({"type": ["object", "null"]}), json!({"allOf": [{"$ref": "#"}]})] {
        assert_eq!(listed(odd), json!({"type": "object", "properties": {}}));
    }
}

#[test]
fn an_argument_that_is_listed_under_another_name_is_sent_under_its_own() {
    let tool = Tool::new(
        "t",
        "",
        json!({"properties": {"$top": {"type": "integer"}, "a[]": {}, "a": {}}, "required": ["$top"]}),
    );
    let schema = tool.listed_input().value();
    let names: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!((names[0].as_str(), &names[1][..2], &schema["required"]), ("top", "a_", &json!(["top"])));
    let given = json!({"top": "1", names[1]: 2, "a": 3});
    assert_eq!(*tool.input_schema.final_arguments(&given).unwrap(), json!({"$top": 1, "a[]": 2, "a": 3}));
    assert!(tool.input_schema.final_arguments(&json!({"top": 1, "$top": 2})).is_err());
}

#[test]
fn a_generated_schema_is_cleaned_only_where_it_needs_it() {
    for (given, expected) in [
        (json!({"pattern": "^a$", "enum": ["a", "b"]}), json!({"pattern": "^a$", "enum": ["a", "b"]})),
        (json!({"pattern": r"\p{L}"}), json!({})),
        (json!({"enum": ["a", "a"]}), json!({"enum": ["a"]})),
        (json!({"enum": [1, 1.0]}), json!({"enum": [1]})),
    ] {
        let tool = Tool::new("t", "", json!({"type": "object", "properties": {"a": given}}));
        let tool = Tool { operation: Some(Operation::default().into()), ..tool };
        assert_eq!(tool.listed_input().value()["properties"]["a"], expected);
    }
}

fn any_schema(random: &mut StdRng, depth: u32) -> Value {
    let keys = "type enum required properties properties items anyOf allOf oneOf not if then $ref $defs definitions $id \
        pattern patternProperties minimum exclusiveMinimum nullable additionalProperties dependentRequired $anchor a $a";
    let keys: Vec<_> = keys.split(' ').collect();
    let scalars =
        json!([null, true, false, -1, 1.5, "array", "a", "(", "#", "#a", "#/$defs/a", "#/properties", "#/items"]);
    match random.random_range(0..if depth == 0 { 1 } else { 5 }) {
        0 => scalars[random.random_range(0..13)].clone(),
        1 => (0..random.random_range(0..3)).map(|_| any_schema(random, depth - 1)).collect(),
        _ => (0..4).map(|_| (keys[random.random_range(0..keys.len())], any_schema(random, depth - 1))).collect(),
    }
}

#[test]
fn any_value_is_listed_as_a_schema_that_compiles() {
    let mut random = StdRng::seed_from_u64(13);
    for _ in 0..2000 {
        let given = any_schema(&mut random, 3);
        let cleaned = clean::clean(&given);
        assert!(cleaned.is_none_or(|cleaned| jsonschema::draft202012::meta::is_valid(&cleaned)), "{given}");
        let schema = listed(given.clone());
        assert!(jsonschema::draft202012::new(&schema).is_ok() && schema["type"] == "object", "{given} became {schema}");
    }
}
