//! Typed results and token counts.

use serde_json::{Value, json};

use super::{asks, ending_with, finish, run_agent, says, scripted};
use crate::support::reply;

const RESULT: &str = "result: {type: object, required: [degrees], properties: {degrees: {type: integer}}}";

#[test]
fn a_reply_that_does_not_fit_goes_back_until_one_does() {
    let replies = ["It is cold", r#"{"degrees": "few"}"#, "Here:\n```json\n{\"degrees\": \"-3\"}\n```"];
    let model = scripted(replies.map(says));
    let run = run_agent(&model.origin, &format!("instructions: Be brief, {RESULT}"), &[]).ok();
    assert_eq!(run.json(), json!({"degrees": -3}));
    let request = model.requests()[2].json();
    let text = |position: usize| request["messages"][position]["content"].as_str().unwrap();
    assert!(text(0).starts_with("Be brief\n") && text(0).contains(r#""required":["degrees"]"#));
    assert!(text(2) == replies[0] && text(3).contains("not JSON") && text(5).contains("`degrees`"), "{request}");
    assert_eq!(request["response_format"]["json_schema"]["schema"]["required"], json!(["degrees"]));
}

#[test]
fn a_result_that_never_fits_or_is_cut_short_fails() {
    let model = scripted([says("{}")]);
    run_agent(&model.origin, &format!("max_rounds: 2, {RESULT}"), &[]).exits(1).says("`degrees` is required");
    assert_eq!(model.requests().len(), 2);
    let model = scripted([ending_with(&[json!({"content": "{\"degr"})], &[finish("length")])]);
    run_agent(&model.origin, RESULT, &[]).exits(1).says("ran out of tokens");
    model.only_request();
}

#[test]
fn the_response_format_is_left_out_beside_tools_and_after_a_refusal() {
    for (first, tools, formats) in [
        (asks(&[("lab__echo", "{}")]), "[echo]", [false, false]),
        (reply(400, &[], "This type is unavailable now"), "[]", [true, false]),
    ] {
        let model = scripted([first, says(r#"{"degrees": 1}"#)]);
        assert_eq!(run_agent(&model.origin, &format!("tools: {tools}, {RESULT}"), &[]).ok().json()["degrees"], 1);
        assert_eq!(
            Vec::from_iter(model.requests().iter().map(|it| it.json()["response_format"] != Value::Null)),
            formats
        );
    }
}

#[test]
fn a_faulty_schema_is_refused_before_any_request() {
    let model = scripted([says("{}")]);
    run_agent(&model.origin, "result: {type: array}", &[]).exits(1).says("needs `type: object`");
    run_agent(&model.origin, "result: {type: object, required: a}", &[]).exits(1).says("not a valid JSON Schema");
    assert!(model.requests().is_empty());
}
