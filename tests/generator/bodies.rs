use serde_json::json;

use super::{Fixture, keys};

/// One operation, `send`, whose `requestBody` is this YAML.
fn taking(body: &str) -> Fixture {
    Fixture::openapi(&format!(
        "paths: {{/a: {{post: {{operationId: send, parameters: [{{name: body, in: query}}], requestBody: {body}}}}}}}"
    ))
}

fn json_of(schema: &str) -> Fixture {
    taking(&format!("{{required: true, content: {{application/json: {{schema: {schema}}}}}}}"))
}

#[test]
fn the_branches_of_all_of_are_merged_into_arguments() {
    let fixture =
        json_of("{allOf: [{required: [a], properties: {a: {}}}, {required: [b], properties: {b: {}, c: {}}}]}");
    assert_eq!(fixture.schema("send")["required"], json!(["a", "b"]));
    let sent = fixture.sent("send", json!({"a": i64::MIN, "b": {"n": u64::MAX}, "c": null}));
    assert_eq!(sent.header("content-type"), Some("application/json"));
    assert_eq!(sent.body, r#"{"a":-9223372036854775808,"b":{"n":18446744073709551615},"c":null}"#);
}

#[test]
fn a_body_that_cannot_be_taken_apart_is_one_argument_and_hides_no_parameter() {
    let bodies = [
        ("{type: array, items: {type: integer}}", json!([1, 2])),
        ("{minProperties: 1, properties: {a: {}, b: {}}}", json!({"b": 1})),
        ("{type: string}", json!("a \"b\"")),
        ("{type: object, additionalProperties: {type: integer}}", json!({"any": 1})),
        ("{oneOf: [{properties: {a: {}}}, {properties: {b: {}}}]}", json!({"b": 1})),
        ("{discriminator: {propertyName: kind}, properties: {kind: {}}}", json!({"kind": "cat", "lives": 9})),
    ];
    for (schema, body) in bodies {
        let fixture = json_of(schema);
        assert_eq!(keys(&fixture.schema("send")), ["type", "properties", "required", "additionalProperties"]);
        let sent = fixture.sent("send", json!({"body": "q", "request_body": body}));
        assert_eq!((&*sent.target, sent.json()), ("/a?body=q", body));
    }
}

#[test]
fn multipart_is_chosen_over_json_for_a_body_that_is_an_upload() {
    for (required, other, expected) in [
        ("[file]", "{type: object}", "multipart/form-data"),
        ("[]", "{type: string}", "multipart/form-data"),
        ("[]", "{type: string, nullable: true}", "application/json"),
    ] {
        let entry = format!(
            "{{schema: {{required: {required}, properties: {{file: {{type: string, format: binary}}, a: {other}}}}}}}"
        );
        let fixture = taking(&format!("{{content: {{application/json: {entry}, multipart/form-data: {entry}}}}}"));
        assert!(fixture.sent("send", json!({"file": "aGk="})).header("content-type").unwrap().starts_with(expected));
        fixture.self_test().ok();
    }
}

#[test]
fn an_optional_body_is_sent_whole_or_not_at_all() {
    let fixture =
        taking("{required: false, content: {application/json: {schema: {required: [a], properties: {a: {}, b: {}}}}}}");
    let empty = fixture.sent("send", json!({}));
    assert_eq!((empty.header("content-type"), empty.header("content-length")), (None, Some("0")));
    fixture.refuses("send", json!({"b": 1}), "`a` is required");
    assert_eq!(json_of("{properties: {a: {}}}").sent("send", json!({})).body, "{}");
}

#[test]
fn a_get_sends_a_body_only_if_the_description_says_what_is_in_it() {
    let get = |required: bool, schema: &str| {
        let body = format!("{{required: {required}, content: {{application/json: {{schema: {schema}}}}}}}");
        Fixture::openapi(&format!("paths: {{/a: {{get: {{operationId: a, requestBody: {body}}}}}}}"))
    };
    for required in [true, false] {
        let sent = get(required, "{properties: {query: {type: object}}}").sent("a", json!({"query": {"all": 1}}));
        assert_eq!((&*sent.method, sent.json()), ("GET", json!({"query": {"all": 1}})));
    }
    for (required, schema) in [
        (true, "{}"),
        (true, "{type: object, additionalProperties: false}"),
        (false, "{required: [a], properties: {a: {}}}"),
    ] {
        let sent = get(required, schema).sent("a", json!({}));
        assert_eq!((sent.header("content-type"), sent.body.len()), (None, 0));
    }
}

#[test]
fn an_empty_list_or_a_null_clears_a_field_of_a_form() {
    let entry = "{schema: {properties: {tags: {type: array}, rates: {type: array}, card: {type: object},
            note: {type: string, nullable: true}, name: {type: string}}},
        encoding: {rates: {style: deepObject}, card: {style: deepObject}}}";
    let arguments = json!({"tags": [], "rates": [], "card": {"ids": [], "cvc": null}, "note": null, "name": null});
    let sent = |media_type| taking(&format!("{{content: {{{media_type}: {entry}}}}}")).sent("send", arguments.clone());
    assert_eq!(sent("application/x-www-form-urlencoded").body, "tags=&rates=&card%5Bids%5D=&card%5Bcvc%5D=&note=");
    let parts = String::from_utf8(sent("multipart/form-data").body.into()).unwrap();
    let names: Vec<_> = parts.split("name=\"").skip(1).filter_map(|part| part.split_once("\"\r\n\r\n\r\n--")).collect();
    assert_eq!(
        Vec::from_iter(names.iter().map(|(name, _)| *name)),
        ["tags", "rates", "card[ids]", "card[cvc]", "note"]
    );
}

#[test]
fn a_multipart_body_that_is_one_bare_file_is_sent_as_a_part() {
    let fixture = taking("{required: true, content: {multipart/form-data: {schema: {type: string, format: binary}}}}");
    let sent = fixture.sent("send", json!({"file": "aGk=", "file_filename": "a.txt"}));
    assert!(sent.header("content-type").unwrap().starts_with("multipart/form-data; boundary="));
    let part = "name=\"file\"; filename=\"a.txt\"\r\nContent-Type: text/plain\r\n\r\nhi\r\n";
    assert!(String::from_utf8_lossy(&sent.body).contains(part), "{sent:?}");
    fixture.self_test().ok();
}

#[test]
fn a_form_follows_its_encoding() {
    let fixture = taking(
        "{content: {application/x-www-form-urlencoded: {
            schema: {properties: {to: {}, tags: {}, card: {}, ids: {}, plain: {}}},
            encoding: {card: {style: deepObject, explode: true}, ids: {explode: false}}}}}",
    );
    let arguments =
        json!({"to": "+1 2&", "tags": ["a", "b"], "card": {"exp": {"y": 30}}, "ids": [1, 2], "plain": {"a": 1}});
    let sent = fixture.sent("send", arguments);
    assert_eq!(sent.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!(sent.body, "to=%2B1%202%26&tags=a&tags=b&card%5Bexp%5D%5By%5D=30&ids=1,2&plain=%7B%22a%22%3A1%7D");
    fixture.self_test().ok();
}

#[test]
fn multipart_carries_files_after_its_other_fields() {
    let fixture = taking(
        "{content: {multipart/form-data: {schema: {properties: {
            file: {type: string, format: binary}, note: {type: string}, about: {type: object}}}}}}",
    );
    let arguments = json!({"file": "AP8=", "file_filename": "a\"\r\n.png", "note": "é", "about": {"n": 1}});
    let sent = fixture.sent("send", arguments);
    let boundary = sent.header("content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
    let expected = "--B\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\né\r\n\
        --B\r\nContent-Disposition: form-data; name=\"about\"\r\nContent-Type: application/json\r\n\r\n{\"n\":1}\r\n\
        --B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a%22%0D%0A.png\"\r\nContent-Type: image/png\r\n\r\n";
    let end = format!("\r\n--{boundary}--\r\n");
    assert_eq!(
        sent.body,
        [expected.replace("--B", &format!("--{boundary}")).as_bytes(), &[0, 255], end.as_bytes()].concat()
    );
    fixture.refuses("send", json!({"file": "not base64!"}), "`file` must be base64");

    let forged = fixture.sent("send", json!({"note": format!("\r\n--{boundary}\r\n")}));
    assert!(!forged.header("content-type").unwrap().contains(boundary));
}

#[test]
fn text_and_bytes_are_sent_as_they_are() {
    let sent =
        taking("{content: {text/csv: {schema: {type: string}}}}").sent("send", json!({"request_body": "a,\"é\"\n"}));
    assert_eq!((sent.header("content-type"), &sent.body[..]), (Some("text/csv"), "a,\"é\"\n".as_bytes()));

    let fixture = taking("{content: {image/*: {schema: {type: string, format: binary}}}}");
    let sent = fixture.sent("send", json!({"request_body": "AP8NCg==", "content_type": "image/gif"}));
    assert_eq!((sent.header("content-type"), &sent.body[..]), (Some("image/gif"), &b"\0\xff\r\n"[..]));
}

#[test]
fn a_body_far_larger_than_the_guests_first_memory_arrives_whole() {
    let (fixture, text) = (json_of("{properties: {text: {}}}"), "0123456789é".repeat(300_000));
    fixture.project.write("args.json", json!({"text": text}).to_string());
    fixture
        .project
        .greentic(&["call", "api.yaml", "send", "--args", "@args.json", "--allow-net", &fixture.api.origin])
        .ok();
    assert!(fixture.api.only_request().json() == json!({"text": text}));
}

#[test]
fn swagger_bodies_forms_and_files_work() {
    let fixture = Fixture::new(
        "swagger: '2.0'
host: HOST
schemes: [http]
definitions: {Pet: {required: [name], properties: {name: {type: string}}}}
paths:
  /pets:
    post: {operationId: add, parameters: [{name: pet, in: body, schema: {$ref: '#/definitions/Pet'}}]}
    put: {operationId: form, parameters: [{name: tags, in: formData, type: array, required: true}]}
    patch: {operationId: upload, parameters: [{name: photo, in: formData, type: file}]}",
    );
    assert_eq!(fixture.sent("add", json!({"name": "Rex"})).json(), json!({"name": "Rex"}));
    assert_eq!(fixture.sent("form", json!({"tags": ["a", "b"]})).body, "tags=a,b");
    let upload = fixture.sent("upload", json!({"photo": "aGk="})).body;
    assert!(
        String::from_utf8_lossy(&upload)
            .contains("filename=\"photo\"\r\nContent-Type: application/octet-stream\r\n\r\nhi\r\n")
    );
    fixture.self_test().ok();
}
