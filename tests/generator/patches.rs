use serde_json::json;

use super::Fixture;

const MERGE: &str = "application/merge-patch+json";
const LIST: &str = "application/json-patch+json";
const PERSON: &str = "{required: [name], properties: {name: {type: string}, nick: {type: string},
    home: {required: [town], properties: {town: {type: string}, floor: {type: integer}}}}}";

/// One operation, `patch`, which has this schema under each of the media types.
fn patching(media_types: &[&str], schema: &str) -> Fixture {
    let entries: String = media_types.iter().map(|media_type| format!("{media_type}: {{schema: {schema}}},")).collect();
    Fixture::openapi(&format!(
        "paths: {{/a: {{patch: {{operationId: patch, requestBody: {{required: true, content: {{{entries}}}}}}}}}}}"
    ))
}

#[test]
fn a_merge_patch_sends_its_nulls_at_any_depth_and_requires_no_field() {
    let patch = json!({"nick": null, "home": {"floor": null}});
    for media_types in [&[MERGE][..], &["application/json", MERGE]] {
        let sent = patching(media_types, PERSON).sent("patch", patch.clone());
        assert_eq!((sent.header("content-type"), sent.json()), (Some(MERGE), patch.clone()));
    }
    let plain = patching(&["application/json"], PERSON);
    assert_eq!(plain.sent("patch", json!({"name": "Ada", "nick": null})).json(), json!({"name": "Ada"}));
}

#[test]
fn a_json_patch_is_a_list_whatever_its_schema_says() {
    let patch = json!([{"op": "replace", "path": "/a", "value": 2}, {"op": "add", "path": "/b", "value": null}]);
    let typed = "{type: array, items: {properties: {op: {}, value: {type: object}}}}";
    for (media_types, schema) in [
        (&[LIST][..], "{type: object}"),
        (&[LIST], PERSON),
        (&["application/json", LIST], typed),
        (&[MERGE, LIST], PERSON),
        (&[MERGE, LIST], "{type: object}"),
    ] {
        let fixture = patching(media_types, schema);
        let sent = fixture.sent("patch", json!({"body": patch}));
        assert_eq!((sent.header("content-type"), sent.json()), (Some(LIST), patch.clone()));
        fixture.self_test().ok();
    }
    patching(&[MERGE, LIST], PERSON).refuses(
        "patch",
        json!({"body": patch, "nick": "a"}),
        "`nick` cannot be given too",
    );
}

#[test]
fn the_caller_may_choose_among_kinds_of_merge_patch() {
    let strategic = "application/strategic-merge-patch+json";
    let fixture = patching(&[LIST, MERGE, strategic], "{type: object}");
    assert_eq!(fixture.sent("patch", json!({"body": {"a": null}})).header("content-type"), Some(MERGE));
    let sent = fixture.sent("patch", json!({"body": {"a": null}, "content_type": strategic}));
    assert_eq!((sent.header("content-type"), sent.json()), (Some(strategic), json!({"a": null})));
}
