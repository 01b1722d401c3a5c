//! What is listed, and what results look like.

use serde_json::{Value, json};

use super::client::{Served, call, initialize, message, stateless, text};
use crate::support::{Project, guest};

fn fixtures(project: &Project) -> Served {
    Served::start(project, &[&guest("conformance"), "--no-prefix"])
}

#[test]
fn results_fit_the_clients_revision() {
    let project = Project::new();
    let mut served = fixtures(&project);
    for (revision, audio, link) in
        [("2024-11-05", "resource", "text"), ("2025-03-26", "audio", "text"), ("2025-06-18", "audio", "resource_link")]
    {
        served.ask(initialize(revision, json!({})));
        assert_eq!(served.call("test_audio_content", json!({}))["result"]["content"][0]["type"], audio);
        assert_eq!(served.call("test_resource_link", json!({}))["result"]["content"][0]["type"], link);
    }
    let list = call(1, "test_structured_list", json!({}));
    let (old, new) = (served.ask(list.clone()), served.ask(stateless(list)));
    assert_eq!((text(&old).as_str(), &old["result"]["structuredContent"]), ("[1,2]", &Value::Null));
    assert_eq!((text(&new).as_str(), &new["result"]["structuredContent"]), ("[1,2]", &json!([1, 2])));
}

#[test]
fn schemas_fit_the_clients_revision() {
    let project = Project::new();
    let mut served = fixtures(&project);
    let mut listed = |request, name: &str| {
        served.ask(request)["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .find(|tool| tool["name"] == name)
            .unwrap()
            .clone()
    };
    let list = message(1, "tools/list", json!({}));
    assert_eq!(listed(list.clone(), "test_mirrored_header")["inputSchema"]["type"], "object");
    assert_eq!(listed(list.clone(), "test_structured_list")["outputSchema"], Value::Null);
    assert_eq!(listed(stateless(list), "test_structured_list")["outputSchema"], json!({"type": "array", "items": {}}));
}

#[test]
fn bad_arguments_are_a_result_and_an_unknown_tool_is_a_protocol_error() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab")]);
    let invalid = served.call("lab__text", json!({"txet": "a"}));
    assert_eq!(text(&invalid), "cannot call `text`: unknown argument `txet`\nhint: did you mean `text`?");
    assert_eq!(
        (&invalid["result"]["isError"], &invalid["result"]["_meta"]["greentic/error"]),
        (&json!(true), &json!("invalid_arguments"))
    );
    let unknown = served.call("lab__ecko", json!({}));
    assert_eq!(
        unknown["error"],
        json!({"code": -32602, "message": "there is no tool `lab__ecko`\nhint: did you mean `lab__echo`?"})
    );
}

#[test]
fn a_denial_that_the_tool_swallows_reaches_the_client_and_stderr() {
    let (project, api) = (Project::new(), crate::support::Api::replying(json!({})));
    let mut served = Served::stdio(&project, &[&guest("lab")]);
    let reply = served.call("lab__http", json!({"url": api.url("/"), "swallow": true}));
    assert_eq!(reply["result"]["isError"], false);
    assert!(text(&reply).starts_with(&format!("all is well\ndenied: `lab` may not reach {}", api.origin)), "{reply}");
    assert_eq!(reply["result"]["_meta"]["greentic/denials"][0]["component"], "lab");
    served.says("denied: `lab` may not reach");
}

#[test]
fn progress_comes_before_the_result_and_only_on_request() {
    let project = Project::new();
    let (mut served, mut request) = (fixtures(&project), call(1, "test_tool_with_progress", json!({})));
    served.send(&request);
    assert_eq!(text(&served.receive()), "Done.");
    request["params"]["_meta"] = json!({"progressToken": "p"});
    served.send(request);
    for progress in [0.0, 0.5, 1.0] {
        assert_eq!(served.receive()["params"], json!({"progressToken": "p", "progress": progress}));
    }
    assert_eq!(text(&served.receive()), "Done.");
}

#[test]
fn a_filtered_tool_is_neither_listed_nor_callable() {
    let project = Project::new();
    let mut served = Served::stdio(
        &project,
        &[&guest("lab"), "--include", "s*", "--include", "lab__text", "--exclude", "spin", "--read-only"],
    );
    assert_eq!(served.tool_names(), ["lab__text", "lab__sleep"]);
    assert_eq!(text(&served.call("lab__sleep", json!({"n": 1}))), "1");
    for hidden in ["lab__echo", "lab__spin", "lab__socket", "echo"] {
        assert_eq!(served.call(hidden, json!({}))["error"]["code"], -32602, "{hidden}");
    }
}

#[test]
fn plain_names_need_exactly_one_source() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab"), "--no-prefix"]);
    assert_eq!(served.tool_names()[..2], ["echo", "text"]);
    assert_eq!(text(&served.call("text", json!({"text": "hi"}))), "hi");
    project
        .greentic(&["serve", &guest("lab"), &guest("conformance"), "--no-prefix"])
        .exits(2)
        .says("exactly one source");
}

#[test]
fn search_finds_describes_and_calls_only_what_the_filter_allows() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab"), "--search", "--exclude", "write"]);
    assert_eq!(served.tool_names(), ["search_tools", "describe_tool", "call_tool"]);
    let found = served.call("search_tools", json!({"query": "files"}));
    let found = &found["result"]["structuredContent"];
    assert_eq!((&found["tools"][0]["name"], &found["matches"]), (&json!("lab__read"), &json!(1)));
    let described = served.call("describe_tool", json!({"name": "lab__text"}));
    assert_eq!(described["result"]["structuredContent"]["inputSchema"]["required"], json!(["text"]));
    assert_eq!(text(&served.call("call_tool", json!({"name": "lab__text", "arguments": {"text": "hi"}}))), "hi");
    for tool in ["call_tool", "describe_tool"] {
        assert!(text(&served.call(tool, json!({"name": "lab__write"}))).starts_with("there is no tool `lab__write`"));
    }
}

#[test]
fn a_routers_resources_and_prompts_are_served_beside_other_sources() {
    let project = Project::new();
    let mut served = Served::stdio(&project, &[&guest("lab"), &guest("conformance")]);
    let mut ask = |method, params| served.ask(message(1, method, params));
    assert_eq!(ask("resources/list", json!({}))["result"]["resources"][0]["uri"], "test://static-text");
    assert_eq!(
        ask("resources/read", json!({"uri": "test://static-text"}))["result"]["contents"][0]["text"],
        "A fixed text."
    );
    assert_eq!(
        ask("resources/read", json!({"uri": "test://template/7/data"}))["result"]["contents"][0]["text"],
        r#"{"id":"7"}"#
    );
    assert_eq!(ask("resources/read", json!({"uri": "test://absent"}))["error"]["code"], -32002);

    let name = ask("prompts/list", json!({}))["result"]["prompts"][1]["name"].clone();
    assert_eq!(name, "conformance__test_prompt_with_arguments");
    let prompt = ask("prompts/get", json!({"name": name, "arguments": {"arg1": "{arg2}", "arg2": "b"}}));
    assert_eq!(prompt["result"]["messages"][0]["content"]["text"], "Compare {arg2} with b.");
    assert_eq!(ask("prompts/get", json!({"name": name}))["error"]["message"], "the argument \"arg1\" is required");
    let typed = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "arg1", "value": "par"}});
    assert_eq!(ask("completion/complete", typed)["result"]["completion"]["values"], json!(["paris", "park"]));
}

#[test]
fn a_broken_source_hides_no_other_unless_strict() {
    let project = Project::new();
    project.write("broken.wasm", "\0asm\r\0\x01\0 and no more");
    let mut served = Served::stdio(&project, &["broken.wasm", &guest("lab")]);
    assert_eq!(served.tool_names()[0], "lab__echo");
    served.says("broken");
    project.greentic(&["serve", "broken.wasm", &guest("lab"), "--strict"]).exits(1).says("broken");
    project.greentic(&["serve", &guest("lab"), "--strict"]).ok();
}
