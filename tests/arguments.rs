//! Arguments as models send them, and numbers that keep their digits.

use serde_json::{Value, json};

use crate::serve::client::{Served, text};
use crate::support::{Api, Project, reply};

const ID: &str = "18446744073709551617";
const AMOUNT: &str = "1234567890.123456789012345678";

/// An API that answers with the body that it was sent, and a project with its description in `api.json`.
fn shop() -> (Project, Api) {
    let api = Api::start(|request| reply(200, &[("content-type", "application/json")], request.body.clone()));
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    let fields = json!({
        "id": whole, "amount": {"type": "number"}, "code": text, "draft": {"type": "boolean"},
        "tags": {"type": "array", "items": text},
        "address": {"type": "object", "required": ["town"], "properties": {
            "town": text, "floor": whole, "note": {"type": "string", "nullable": true},
        }},
    });
    let operation = json!({
        "operationId": "pay",
        "parameters": [{"name": "n", "in": "query", "schema": whole}, {"name": "rate", "in": "query", "schema": {"type": "number"}}],
        "requestBody": {"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}},
    });
    let description = json!({
        "openapi": "3.0.3", "info": {"title": "api", "version": "1"}, "servers": [{"url": api.origin}],
        "paths": {"/pay": {"post": operation}},
    });
    let project = Project::new();
    project.write("api.json", description.to_string());
    project.write("pack/pack.yaml", "pack_id: shop\nversion: 0.1.0\ncomponents: [{id: api, wasm: api.json}]\n");
    project.write("pack/api.json", description.to_string());
    bind(&project, &api, "[]");
    (project, api)
}

fn bind(project: &Project, api: &Api, rules: &str) {
    project.write("b.yaml", format!("network: {{allow: ['{}']}}\nrules: {rules}\n", api.origin));
}

fn parsed(text: &str) -> Value {
    text.parse().unwrap()
}

fn last_sent(api: &Api) -> (String, String) {
    let request = api.requests().pop().unwrap();
    (request.target, String::from_utf8(request.body.to_vec()).unwrap())
}

#[test]
fn a_models_spellings_reach_the_api_as_the_schema_means_them() {
    let (project, api) = shop();
    let mut served = Served::stdio(&project, &["api.json", "--bindings", "b.yaml"]);
    let address = r#"{"town": "Oslo", "floor": null, "note": null}"#;
    served.call(
        "api__pay",
        json!({"n": "5", "rate": "", "id": "", "code": 7, "draft": "true", "tags": "[]", "address": address}),
    );
    let (target, body) = last_sent(&api);
    let expected = json!({"code": "7", "draft": true, "tags": [], "address": {"town": "Oslo", "note": null}});
    assert_eq!((target.as_str(), parsed(&body)), ("/pay?n=5", expected));

    let refusal = text(&served.call("api__pay", json!({"tags": "a,b"})));
    assert!(refusal.contains(r#"a valid call looks like {"tags":["text"]}"#), "{refusal}");
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn digits_survive_the_shell_a_client_the_proxy_and_the_audit_log() {
    let (project, api) = shop();
    let body = format!(r#"{{"id":{ID},"amount":{AMOUNT}}}"#);
    let arguments = parsed(&format!(r#"{{"n":2.1e7,"id":{ID},"amount":{AMOUNT}}}"#));
    let expected = ("/pay?n=21000000".to_owned(), body.clone());
    let done = project.call("api.json", "pay", arguments.clone(), &["--json", "--bindings", "b.yaml"]).ok();
    assert_eq!((last_sent(&api), &done.json()["payload"]), (expected.clone(), &parsed(&body)));
    project.greentic(&["audit", "--json"]).ok().prints(ID).prints(AMOUNT);

    let inner = Served::http(&project, &["api.json", "--bindings", "b.yaml"]);
    project.write(
        "far.yaml",
        json!({"mcp": {"servers": [{"name": "far", "transport": "http", "endpoint": inner.url()}]}}).to_string(),
    );
    let reply = Served::stdio(&project, &["mcp:far", "--bindings", "far.yaml"]).call("far__api__pay", arguments);
    assert_eq!((api.requests().len(), last_sent(&api)), (2, expected));
    assert!(text(&reply).contains(&body), "{reply}");
}

#[test]
fn digits_survive_a_flow_its_archive_and_its_recording() {
    let (project, api) = shop();
    project.write(
        "pack/flows/main.ygtc",
        format!(
            "id: main\nnodes:\n  first:\n    api.pay: {{id: {ID}, amount: {AMOUNT}, code: 1.10}}\n    \
             routing: [{{to: second, condition: 'id > 18446744073709551616'}}, {{out: true}}]\n  \
             second:\n    api.pay: {{n: '{{{{prev.id}}}}', amount: '{{{{prev.amount}}}}', code: '{{{{prev.code}}}}'}}\n"
        ),
    );
    project.greentic(&["pack", "build", "pack"]).ok();
    for (source, tape) in [("pack", "--record"), ("pack/dist/shop.gtpack", "--replay")] {
        project.greentic(&["run", source, "--bindings", "b.yaml", tape, "tape.yaml"]).ok().prints(AMOUNT);
    }
    assert_eq!(api.requests().len(), 2);
    assert_eq!(last_sent(&api), (format!("/pay?n={ID}"), format!(r#"{{"amount":{AMOUNT},"code":"1.10"}}"#)));
}

#[test]
fn a_flow_may_not_send_as_text_a_number_that_yaml_has_changed() {
    let (project, api) = shop();
    project.write("pack/flows/main.ygtc", "id: main\nnodes:\n  pay:\n    api.pay: {address: {town: +4712345678}}\n");
    project
        .greentic(&["run", "pack", "--bindings", "b.yaml"])
        .says("`+4712345678` would be sent as the text `4712345678`");
    assert!(api.requests().is_empty());
}

#[test]
fn replay_matches_a_number_by_its_exact_value() {
    let (project, _api) = shop();
    let call = |arguments: &str, tape| {
        project.call("api.json", "pay", parsed(arguments), &["--bindings", "b.yaml", tape, "t.yaml"])
    };
    call(&format!(r#"{{"id":{ID},"amount":1.5,"rate":59.9}}"#), "--record").ok();
    call(&format!(r#"{{"id":{ID},"amount":1.50,"rate":59.90}}"#), "--replay").ok();
    call(r#"{"id":18446744073709551616,"amount":1.5,"rate":59.9}"#, "--replay").says("has no reply");
}

#[test]
fn rules_and_approvals_see_the_final_arguments() {
    let (project, api) = shop();
    bind(
        &project,
        &api,
        "[{when: 'args.amount > 100', then: deny}, {when: 'has(args.address) && args.address.floor == 13', then: ask}]",
    );
    let call = |arguments: Value| project.call("api.json", "pay", arguments, &["--bindings", "b.yaml"]);
    for amount in [json!("101"), json!("1.01e2"), parsed("100.00000000000000000001"), json!("100.00000000000000000001")]
    {
        assert_ne!(call(json!({"amount": amount})).says("denie").code, 0);
    }
    call(json!({"amount": "1", "id": ID, "address": r#"{"town": "Oslo", "floor": "13"}"#})).says("approval");
    project.greentic(&["approvals", "list", "--json"]).ok().prints(r#""floor":13"#).prints(&format!(r#""id":{ID}"#));
    assert!(api.requests().is_empty());
    call(json!({"amount": "99.99999999999999999999"})).ok();
    assert_eq!(last_sent(&api).1, r#"{"amount":99.99999999999999999999}"#);
}
