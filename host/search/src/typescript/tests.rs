use greentic_catalog::Tool;
use serde_json::{Value, json};

use super::*;
use crate::testing::{replying, source, tool};

fn reply_text(reply: Value) -> String {
    let text = signature(&source("s", [replying("t", reply)])[0], DESCRIBE_BUDGET);
    text.strip_prefix("tools.s.t(args: object): ").unwrap_or_else(|| panic!("{text}")).to_owned()
}

#[test]
fn each_kind_of_schema_has_its_type() {
    let field = |name: &str| json!({"properties": {name: {"type": "integer"}}, "required": [name]});
    for (schema, expected) in [
        (json!({"type": "array", "items": {"enum": ["a", 1, null]}}), r#"("a"|1|null)[]"#),
        (json!({"type": ["string", "null"], "nullable": true}), "string|null"),
        (json!({"additionalProperties": {"type": "boolean"}}), "{[key: string]: boolean}"),
        (json!({"prefixItems": [{"const": true}, {}], "type": "array"}), "[true, unknown]"),
        (
            json!({"type": "object", "allOf": [field("a-b")], "oneOf": [field("c"), field("d")]}),
            r#"{"a-b": number} & ({c: number}|{d: number})"#,
        ),
        (json!({"$ref": "#/nowhere"}), "unknown"),
        (json!({"enum": []}), "never"),
    ] {
        assert_eq!(reply_text(schema), format!("Promise<{expected}>"));
    }
}

#[test]
fn a_type_may_hold_itself_but_not_be_itself() {
    let own = json!({"$ref": "#/$defs/promise"});
    let with = |definition: Value| reply_text(json!({"$ref": own["$ref"], "$defs": {"promise": definition}}));
    assert_eq!(with(json!({"properties": {"next": own}})), "Promise<Promise2>\ntype Promise2 = {next?: Promise2}");
    assert_eq!(with(json!({"allOf": [own, {"type": "string"}]})), "Promise<Promise2>\ntype Promise2 = string");
}

#[test]
fn hostile_text_stays_inside_its_comment_or_string() {
    let input = json!({"type": "object", "properties": {"a": {"const": "\"\u{2028}", "description": "x */ y\nz"}}});
    let tools = source("my-api", [Tool::new("a\"b", "one\u{2028}two\r\nthree", input)]);
    let expected = r#"// name: one two three
tools["my-api"]["a\"b"](args: {/** x *\/ y z */ a?: "\"\u2028"}): Promise<unknown>"#;
    assert_eq!(describe(&tools, DESCRIBE_BUDGET, &|_| "name"), expected);
}

#[test]
fn equal_types_are_declared_once_and_namesakes_apart() {
    let pet = |id: &str| {
        let definitions = json!({"Pet": {"properties": {"id": {"$ref": "#/$defs/Id"}}}, "Id": {"type": id}});
        json!({"$ref": "#/$defs/Pet", "$defs": definitions})
    };
    let tools = source("s", [replying("a", pet("string")), replying("b", pet("string")), replying("c", pet("number"))]);
    let text = describe(&tools, DESCRIBE_BUDGET, &|listed| &listed.name);
    assert_eq!(text.matches("Promise<Pet>").count(), 2);
    assert!(text.ends_with("Promise<Pet2>\ntype Pet = {id?: string}\ntype Pet2 = {id?: number}"), "{text}");
}

#[test]
fn comments_go_first_and_then_depth_and_the_text_says_so() {
    let nest = |inner: Value| json!({"properties": {"first_field": inner, "second_field": inner}});
    let leaf = json!({"type": "string", "description": "Some words of explanation."});
    let tools = source("s", [replying("t", nest(nest(nest(leaf))))]);
    let whole = signature(&tools[0], DESCRIBE_BUDGET);
    assert!(whole.contains("explanation") && !whole.contains("left out"), "{whole}");
    let bare = signature(&tools[0], whole.len() - 1);
    assert!(bare.contains("string") && bare.ends_with("// Comments are left out for size"), "{bare}");
    let shallow = signature(&tools[0], 200);
    assert!(shallow.len() <= 200 && shallow.ends_with("type More = any // left out for size"), "{shallow}");
}

#[test]
fn tools_that_do_not_fit_are_counted() {
    let tools = source("s", (0..20).map(|number| tool(&format!("t{number}"), "", &["a"])));
    let text = describe(&tools, 200, &|listed| &listed.name);
    assert!(text.len() <= 200 && text.ends_with("// Tools left out for size: the last 18"), "{text}");
}
