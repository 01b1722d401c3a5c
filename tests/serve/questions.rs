//! Elicitation, in both of its forms.

use serde_json::{Value, json};

use super::client::{Response, Served, call, initialize, stateless, text};
use crate::support::{Project, guest};

const TWO_ROUNDS: &str = "conformance__test_input_required_result_multi_round";

fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

fn response(question: &Value, result: Value) -> Value {
    assert_eq!(question["method"], "elicitation/create", "{question}");
    json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
}

/// `request` again, with the answer to the question in `reply`.
pub(crate) fn answered(request: &Value, reply: &Value, content: Value) -> Value {
    let key = reply["result"]["inputRequests"].as_object().unwrap_or_else(|| panic!("{reply}")).keys().next().unwrap();
    let mut again = request.clone();
    again["params"]["inputResponses"] = json!({key: accept(content)});
    again["params"]["requestState"] = reply["result"]["requestState"].clone();
    again
}

#[test]
fn an_older_client_is_asked_while_its_call_waits() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab")]);
    for (answer, said) in [
        (accept(json!({"name": "Ada"})), "Hello, Ada"),
        (json!({"action": "decline"}), "the user chose not to answer: What is your name?"),
        (accept(json!({"name": 1})), "the answer does not fit the question: `name` is not of type \"string\""),
    ] {
        let question = served.call("lab__ask", json!({}));
        assert_eq!(question["params"]["requestedSchema"]["required"], json!(["name"]));
        assert_eq!(text(&served.ask(response(&question, answer))), said);
    }
}

#[test]
fn a_client_without_forms_is_told_the_question() {
    let project = Project::new();
    let mut served = Served::start(&project, &[&guest("lab")]);
    served.ask(initialize("2025-11-25", json!({})));
    assert!(text(&served.call("lab__ask", json!({}))).contains("cannot show a form: What is your name?"));
    let mut request = stateless(call(1, "lab__ask", json!({})));
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    assert_eq!(served.ask(request)["error"]["code"], -32021);
}

#[test]
fn an_older_client_is_asked_over_http_too() {
    let project = Project::new();
    let served = Served::http(&project, &[&guest("lab")]);
    let id = served.post(&initialize("2025-06-18", json!({"elicitation": {}})), &[]).header("mcp-session-id").unwrap();
    let session = [("mcp-session-id", id.as_str())];
    let mut stream: Response = served.post(&call(1, "lab__ask", json!({})), &session);
    assert_eq!(served.post(&response(&stream.message(), accept(json!({"name": "Ada"}))), &session).status, 202);
    assert_eq!(text(&stream.message()), "Hello, Ada");
}

#[test]
fn replicas_with_one_key_take_each_others_state_and_nothing_else() {
    let project = Project::new().env("KEY", "a key that the replicas share");
    let [first, second] = [(); 2].map(|()| Served::http(&project, &[&guest("conformance"), "--state-key", "env:KEY"]));
    let request = stateless(call(1, TWO_ROUNDS, json!({})));
    let asked = first.post(&request, &[]).message();
    let mut with_name = answered(&request, &asked, json!({"name": "Ada"}));
    let asked_again = second.post(&with_name, &[]).message();
    let done = first.post(&answered(&request, &asked_again, json!({"color": "red"})), &[]).message();
    assert_eq!(text(&done), r#"Got {"color":"red","name":"Ada"}"#);

    assert!(second.post(&with_name, &[]).message()["error"]["message"].as_str().unwrap().contains("has been used"));
    let stranger = Served::http(&project, &[&guest("conformance")]);
    assert_eq!(stranger.post(&with_name, &[]).message()["error"]["code"], -32602);
    with_name["params"]["arguments"] = json!({"other": "arguments"});
    assert_eq!(first.post(&with_name, &[]).message()["error"]["code"], -32602);
}

#[test]
fn a_flow_that_waits_goes_on_at_another_replica() {
    let project = Project::new().env("KEY", "a key that the replicas share");
    project.copy(guest("lab"), "pack/lab.wasm");
    project.write("pack/pack.yaml", "pack_id: shop\nversion: 0.1.0\ncomponents: [{id: lab, wasm: lab.wasm}]\nflows: [{id: greet, file: greet.ygtc}]\n");
    let nodes = json!({
        "first": {"mcp.exec": {"component": "lab", "action": "text", "args": {"text": "unseen"}}, "routing": [{"to": "second"}]},
        "second": {"mcp.exec": {"component": "lab", "action": "ask"}, "routing": [{"out": true}]},
    });
    project.write("pack/greet.ygtc", json!({"id": "greet", "type": "messaging", "nodes": nodes}).to_string());
    let [first, second] = [(); 2].map(|()| Served::http(&project, &["pack", "--no-prefix", "--state-key", "env:KEY"]));
    let request = stateless(call(1, "greet", json!({})));
    let asked = first.post(&request, &[]).message();
    assert!(!asked.to_string().contains("unseen"), "{asked}");
    assert_eq!(text(&second.post(&answered(&request, &asked, json!({"name": "Ada"})), &[]).message()), "Hello, Ada");
}
