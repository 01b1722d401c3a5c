//! The nodes and names that come from Greentic's tools and from Sire.

use serde_json::json;

use super::{pack, run, run_flow};
use crate::support::{Api, Terminal};

const SETUP: &str = r#"
type: component-config
nodes:
  ask:
    questions:
      fields:
        - {id: source, prompt: "From {{where}}?", type: enum, options: [inline, asset], default: inline}
        - {id: card, prompt: "Card?", show_if: {id: source, equals: inline}}
        - {id: path, prompt: "Path?", type: string, show_if: {id: source, equals: asset}}
        - {id: size, prompt: "Size?", type: int, default: "2", show_if: {id: source, equals: asset}}
    routing: [{to: write}]
  write:
    template: |-
      {
        "size": "{{state.size}}",
        {{#ifEq state.source "asset"}}
        "label": "at {{state.path}}"
        {{else}}
        "card": {{json state.card}}, "again": {{state.card}}
        {{/ifEq}}
      }
"#;

#[test]
fn answers_fill_a_json_template_and_cannot_break_out_of_their_place() {
    let bait = r#"a", "admin": true, "b": "\"#;
    let inline = run_flow(SETUP, json!({"card": bait})).ok().json();
    assert_eq!(inline, json!({"size": 2, "card": bait, "again": bait}));
    let asset = run_flow(SETUP, json!({"source": "asset", "path": bait, "size": "7"})).ok().json();
    assert_eq!(asset, json!({"size": 7, "label": format!("at {bait}")}));
    run_flow("nodes: {a: {template: '{{in.name}}, hello'}}", json!({"name": "Ada"})).ok().prints("Ada, hello");
    run_flow(r#"nodes: {a: {template: '{"a": {{in.a}},}'}}"#, json!({"a": 1})).exits(1).says("does not give JSON");
    run_flow(&SETUP.replace("default: inline", "default: far"), json!({})).exits(1).says("not an answer to the field");
    run_flow(&SETUP.replace("state.size", "state.sise"), json!({})).exits(1).says("`state.sise` does not start");
}

#[test]
fn a_field_is_asked_only_when_its_condition_holds() {
    let project = pack(&[("main", SETUP)]);
    let waiting = run(&project, json!({"source": "asset"}), &["--json"]).exits(3).json()["waiting"].take();
    let asked: Vec<_> = waiting["questions"].as_array().unwrap().iter().map(|question| &question["id"]).collect();
    assert_eq!(asked, ["path", "size"]);

    let mut command = project.command(env!("CARGO_BIN_EXE_greentic"));
    command.args(["run", "."]);
    let mut terminal = Terminal::start(command);
    terminal.answer("From {{where}}?", "asset").answer("Path?", "a.json");
    let (code, screen) = terminal.answer("Size?", "5").finish();
    assert!(code == 0 && screen.contains("at a.json") && !screen.contains("Card?"), "{screen}");
}

#[test]
fn goto_hands_over_to_another_flow_which_may_wait() {
    let main = "nodes:
      leave: {when: in.topic == order, flow.goto: {flow_id: support, node: ask, input: {name: Ada}}, routing: stay}
      stay: {template: Staying}";
    let support = "nodes:
      greet: {emit.response: {text: Skipped}, routing: ask}
      ask: {questions: {fields: [{id: order}]}, routing: done}
      done: {template: '{{in.name}} has order {{state.order}}'}";
    let project = pack(&[("main", main), ("support", support)]);
    run(&project, json!({"topic": "other"}), &[]).ok().prints("Staying");
    let waiting = run(&project, json!({"topic": "order"}), &["--json"]).exits(3).never_shows("Skipped").json();
    let resumed = run(&project, json!({"order": "7"}), &["--resume", waiting["waiting"]["run_id"].as_str().unwrap()]);
    assert_eq!(resumed.ok().stdout, "Ada has order 7\n");

    project.write("flows/main.ygtc", main.replace("node: ask", "node: aks"));
    project.greentic(&["doctor", "."]).exits(1).says("the flow `support` has no node `aks`");
    project.write("flows/main.ygtc", main.replace("when: in.topic == order, ", ""));
    project.greentic(&["doctor", "."]).exits(1).says("nothing runs after `flow.goto`");
}

#[test]
fn a_message_without_metadata_has_an_empty_one() {
    let flow = "nodes: {a: {flow.return: {payload: '{{in.input.metadata}}'}}}";
    assert_eq!(run_flow(flow, json!({"text": "hi"})).ok().json(), json!({}));
}

#[test]
fn sires_names_are_the_built_in_tools_under_the_same_grant() {
    let api = Api::replying(json!({"n": 2}));
    let flow = format!(
        "nodes:
      fetch: {{'sire:local/http.request': {{url: '{}/n'}}, routing: double}}
      double: {{mcp.exec: {{action: 'sire:local/data.transform', args: {{expression: data.n * 2, data: fetch.payload}}}}}}",
        api.origin
    );
    let project = pack(&[("main", &flow)]);
    run(&project, json!({}), &[]).exits(1).says("--allow-net");
    assert_eq!(run(&project, json!({}), &["--allow-net", &api.origin]).ok().json(), 4);
    run_flow("nodes: {a: {'sire:local/file.raed': {}}}", json!({})).exits(1).says("did you mean `file.read`");
}
