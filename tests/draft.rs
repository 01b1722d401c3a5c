//! `greentic flow draft`, against a scripted model.

use serde_json::{Value, json};

use crate::agent::{asks, ending_with, finish, says, scripted, told};
use crate::support::{Api, KEY, Run, Tracker, guest, reply};

const SOUND: &str = "id: list\ntype: messaging\nnodes:\n  a:\n    mcp.exec: {component: api, action: list_issues, args: {repo: in.repo}}\n";

fn draft(tracker: &Tracker, model: &Api, flags: &[&str]) -> Run {
    let command = ["flow", "draft", "List the issues", "api.json", "--endpoint", &model.origin, "--model", "m"];
    tracker.greentic(&[&command, flags].concat())
}

fn prompt(model: &Api, request: usize) -> String {
    model.requests()[request].json()["messages"][1]["content"].as_str().unwrap().to_owned()
}

#[test]
fn findings_go_back_until_the_flow_passes_and_the_printed_command_runs_it() {
    let drafts = [
        "I would list them.".to_owned(),
        SOUND.replace("list_issues", "list_isues"),
        SOUND.replace("repo:", "rpeo:"),
        format!("{SOUND}  b: {{api.drop_issues: {{repo: web}}}}\n"),
        format!("Here it is:\n```yaml\n{SOUND}```\nRun it with:\n```sh\ngreentic run\n```"),
    ];
    let (tracker, model) = (Tracker::new(""), scripted(drafts.map(|text| says(&text))));
    let run = draft(&tracker, &model, &["--key", "env:KEY", "-o", "my flows/a.ygtc"]).ok().never_shows(KEY);
    assert_eq!((tracker.project.read("my flows/a.ygtc").as_str(), tracker.sent().len()), (SOUND, 0));
    let expected =
        ["tools.api.list_issues(args:", "no `nodes`", "did you mean `list_issues`?", "`rpeo`", "leads to `b`"];
    for (request, expected) in expected.into_iter().enumerate() {
        assert!(prompt(&model, request).contains(expected), "{}", prompt(&model, request));
    }
    let first = &model.requests()[0];
    assert_eq!(
        (first.header("authorization"), &first.json()["tools"]),
        (Some(&*format!("Bearer {KEY}")), &Value::Null)
    );
    assert!(model.requests().iter().all(|request| !request.json().to_string().contains(KEY)));

    assert!(run.stderr.contains("api=api.json"), "{}", run.stderr);
    let mut command = shlex::split(run.stderr.lines().last().unwrap()).unwrap();
    command[1] = "doctor".to_owned();
    tracker.project.greentic(&command[1..]).ok();
    command[1] = "run".to_owned();
    command.extend(["--input".to_owned(), r#"{"repo": "web"}"#.to_owned()]);
    tracker.project.greentic(&command[1..]).ok();
    assert_eq!(tracker.sent(), ["GET /web/issues"]);
}

#[test]
fn nothing_is_written_unless_a_whole_draft_passes() {
    let tracker = Tracker::new("");
    for (answer, requests, expected) in [
        (says("nodes: ["), 2, "no draft passed"),
        (says("nodes: {}"), 2, "no `nodes`"),
        (says("nodes: {a: {script: 'return ('}}"), 2, "invalid-script"),
        (says(&format!("{SOUND}#{}", "x".repeat(70_000))), 2, "longer than 64 KiB"),
        (says("CANNOT: no tool sends mail"), 1, "says: no tool sends mail"),
        (ending_with(&[json!({"content": SOUND})], &[finish("length")]), 1, "ran out of tokens"),
        (reply(401, &[], "who?"), 1, "--key env:VAR"),
    ] {
        let model = scripted([answer]);
        draft(&tracker, &model, &["--attempts", "2"]).exits(1).says(expected);
        assert_eq!((model.requests().len(), tracker.project.path("draft.ygtc").exists()), (requests, false));
    }
}

#[test]
fn a_draft_with_only_warnings_is_kept_if_no_better_one_comes() {
    let doubtful = format!("{SOUND}  b: {{emit.response: {{text: Hi}}}}\n");
    let (tracker, model) = (Tracker::new(""), scripted([says(&doubtful), says("nodes: [")]));
    assert_eq!(draft(&tracker, &model, &["--attempts", "2", "-o", "-"]).ok().says("unreachable-node").stdout, doubtful);
}

#[test]
fn a_file_is_replaced_only_when_that_is_asked_for() {
    let tracker = Tracker::new("");
    let file = tracker.project.path("draft.ygtc");
    let model = Api::start(move |_| {
        std::fs::write(&file, "mine").unwrap();
        says(SOUND)
    });
    assert_eq!(draft(&tracker, &model, &[]).exits(2).says("exists already").stdout, SOUND);
    draft(&tracker, &model, &[]).exits(2).says("--force");
    draft(&tracker, &model, &["-o", "-", "--key", "env:UNSET"]).exits(2).says("UNSET is not set");
    draft(&tracker, &model, &["-o", "api.json", "--force"]).exits(2).says("end it in .ygtc");
    draft(&tracker, &model, &["-o", "-", "--key", KEY]).exits(2).says("never its value").never_shows(KEY);
    assert_eq!((tracker.project.read("draft.ygtc").as_str(), model.requests().len()), ("mine", 1));
    draft(&tracker, &model, &["--force"]).ok();
    assert_eq!(tracker.project.read("draft.ygtc"), SOUND);
}

#[test]
fn a_denied_tool_is_neither_shown_nor_accepted() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, then: deny}]");
    let model = scripted([says(&SOUND.replace("list_", "drop_"))]);
    draft(&tracker, &model, &["--attempts", "1"]).exits(1).says("has no tool `drop_issues`");
    assert!(prompt(&model, 0).contains("open_issue") && !prompt(&model, 0).contains("drop_issues"));
}

#[test]
fn among_many_tools_the_model_can_search_and_call_nothing() {
    let tracker = Tracker::new("");
    let mut description: Value = serde_json::from_str(&tracker.project.read("api.json")).unwrap();
    for name in (0..200).map(|number| format!("thing{number}")).chain(["zebra".to_owned()]) {
        description["paths"][format!("/{name}")] =
            json!({"get": {"operationId": format!("get_{name}"), "responses": {}}});
    }
    tracker.project.write("api.json", description.to_string());
    let calls = [("draft__search_tools", r#"{"query": "zebra"}"#), ("api__drop_issues", r#"{"repo": "web"}"#)];
    let model = scripted([asks(&calls), says(SOUND)]);
    draft(&tracker, &model, &[]).ok();
    assert!(prompt(&model, 0).contains("list_issues") && !prompt(&model, 0).contains("zebra"));
    assert!(told(&model)[0].contains("tools.api.get_zebra(") && told(&model)[1].contains("there is no tool"));
    assert!(tracker.sent().is_empty());
}

#[test]
fn the_flow_that_the_model_is_shown_as_an_example_passes() {
    let tracker = Tracker::new("");
    let read = |id: &str, argument: &str| {
        let parameters = json!([{"name": argument, "in": "query", "schema": {"type": "string"}}]);
        json!({"get": {"operationId": id, "parameters": parameters, "responses": {}}})
    };
    let paths = json!({"/c": read("get_customer", "email"), "/o": read("list_orders", "customer_id")});
    let shop = json!({"openapi": "3.0.3", "info": {"title": "shop"}, "servers": [{"url": tracker.api.origin}], "paths": paths});
    let model = Api::start(|request| says(request.json()["messages"][0]["content"].as_str().unwrap()));
    let command = ["flow", "draft", "Count", "shop.json", "--endpoint", &model.origin, "--model", "m"];
    tracker.project.write("shop.json", shop.to_string()).greentic(&command).ok().says("Draft 1: 0 findings");
}

#[test]
fn a_flow_over_a_bound_server_runs_by_the_printed_command() {
    let project = Tracker::new("").project;
    let server = json!({
        "name": "far", "command": env!("CARGO_BIN_EXE_greentic"), "args": ["serve", guest("lab")],
        "env": {"set": {"GREENTIC_HOME": project.home()}},
    });
    project.write("servers.json", json!({"mcp": {"servers": [server]}}).to_string());
    let flow = "id: a\ntype: messaging\nnodes: {a: {mcp.exec: {component: far, action: lab__text, args: {text: hi}}}}";
    let model = scripted([says(&flow.replace("text:", "txt:")), says(flow)]);
    let command = ["flow", "draft", "Hi", "mcp:far", "--endpoint", &model.origin, "--model", "m"];
    let run = project.greentic(&[&command[..], &["--bindings", "servers.json"]].concat()).ok().says("Draft 2");
    project.greentic(&shlex::split(run.stderr.lines().last().unwrap()).unwrap()[1..]).ok().prints("hi");
}
