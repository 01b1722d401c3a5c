//! The API description that the training uses. It has the constructs that real descriptions use most.

use serde_json::{Map, Value, json};

const SUBJECTS: [&str; 8] = ["book", "author", "loan", "member", "branch", "reservation", "fine", "event"];

/// A library's API, with five operations on each of `resources` kinds of thing. The first kind is `book0`.
pub(super) fn library(origin: &str, resources: usize) -> Value {
    let (mut paths, mut schemas) = (Map::new(), shared_schemas());
    for n in 0..resources {
        let (name, previous) = (name_of(n), name_of(n.saturating_sub(1)));
        schemas[&name] = resource(&name, &previous);
        let [all, one] = operations(&name);
        paths.extend([(format!("/{name}s"), all), (format!("/{name}s/{{{name}_id}}"), one)]);
    }
    let size =
        json!({"name": "size", "in": "query", "description": "How much to return.", "schema": {"type": "integer"}});
    json!({
        "openapi": "3.0.3", "info": {"title": "Library", "version": "1.0.0"}, "servers": [{"url": origin}],
        "security": [{"token": []}], "paths": paths,
        "components": {
            "schemas": schemas, "parameters": {"size": size},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn name_of(n: usize) -> String {
    format!("{}{}", SUBJECTS[n % SUBJECTS.len()], n / SUBJECTS.len())
}

fn schema_named(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn shared_schemas() -> Value {
    let address = json!({"street": {"type": "string"}, "country": {"type": "string", "pattern": "^[A-Z]{2}$"}});
    let stamps =
        json!({"id": {"type": "string", "readOnly": true}, "created": {"type": "string", "format": "date-time"}});
    json!({
        "Address": {"type": "object", "required": ["street"], "properties": address},
        "Stamped": {"type": "object", "properties": stamps},
        "Error": {"type": "object", "properties": {"code": {"type": "integer"}, "message": {"type": "string"}}},
    })
}

fn resource(name: &str, related: &str) -> Value {
    let note = format!(
        "Free text about the {name}.\n\nStaff see it as \"Notes\". It may hold `Markdown`, and isn’t searched."
    );
    let properties = json!({
        "title": {"type": "string", "description": format!("The name under which the {name} is listed.")},
        "note": {"type": "string", "nullable": true, "description": note},
        "state": {"type": "string", "enum": ["draft", "active", "withdrawn"], "default": "draft"},
        "copies": {"type": "integer", "format": "int32"},
        "labels": {"type": "array", "items": {"type": "string"}},
        "place": schema_named("Address"),
        "related": {"anyOf": [{"type": "string"}, schema_named(related)]},
        "extra": {"type": "object", "additionalProperties": {"type": "string"}},
    });
    json!({"allOf": [schema_named("Stamped"), {"type": "object", "required": ["title"], "properties": properties}]})
}

/// Returns the path items of a collection and of one thing in it.
fn operations(name: &str) -> [Value; 2] {
    let content = |schema: Value| json!({"content": {"application/json": {"schema": schema}}});
    let operation = |verb: &str, reply: Value| {
        json!({
            "operationId": format!("{verb}_{name}"), "tags": [name], "summary": format!("{verb} a {name}"),
            "description": format!("Lets a librarian {verb} a {name}. The caller needs the scope `{name}:{verb}`."),
            "responses": {"200": content(reply), "default": content(schema_named("Error"))},
        })
    };
    let [mut list, mut create, get, mut change, delete] = [
        operation("list", json!({"type": "array", "items": schema_named(name)})),
        operation("create", schema_named(name)),
        operation("get", schema_named(name)),
        operation("change", schema_named(name)),
        operation("delete", json!({"type": "object"})),
    ];
    let labels = json!({"name": "labels", "in": "query", "schema": {"type": "array", "items": {"type": "string"}}});
    list["parameters"] = json!([{"$ref": "#/components/parameters/size"}, labels]);
    create["requestBody"] = content(schema_named(name));
    change["requestBody"] = json!({"content": {"application/x-www-form-urlencoded": {"schema": schema_named(name)}}});
    let id = json!({"name": format!("{name}_id"), "in": "path", "required": true, "schema": {"type": "string"}});
    [json!({"get": list, "post": create}), json!({"parameters": [id], "get": get, "patch": change, "delete": delete})]
}
