use serde_json::json;

use super::{pack, run, run_flow};
use crate::support::Api;

#[test]
fn a_mistake_is_located_and_corrected_before_any_tool_runs() {
    let api = Api::replying(json!({}));
    for (node, code, fix) in [
        ("mcp.exec: {component: lob, action: echo}", "unknown-component", "did you mean `lab`"),
        ("lab.ecko: {}", "unknown-action", "did you mean `echo`?"),
        ("mcp.exec: {component: lab}", "unknown-action", "add `action:`"),
        ("lab.text: {txt: a}", "unknown-argument", "did you mean `text`?"),
        ("lab.text: {}", "missing-argument", "add `text: ...`"),
        ("lab.big: {n: parameters.word}", "invalid-argument", "`n` is not of type"),
        ("mcp.exce: {component: lab}", "unsupported-node", "did you mean `mcp.exec`?"),
        ("type: mcp-tool, tool: echo", "unsupported-node", "`mcp.exec: {component: NAME, action: TOOL, args: {...}}`"),
        ("lab.echo: {}, emit.log: 1", "invalid-node", "a node has one operation"),
        ("lab.echo: {}, routng: out", "unknown-key", "did you mean `routing`?"),
        ("lab.echo: {}, routing: [{to: frist}]", "unknown-node", "did you mean `first`?"),
        ("lab.echo: {}, routing: [{out: true}, {to: first}]", "invalid-route", "put the plain route last"),
        ("lab.echo: {}, retry: {max_retrys: 1}", "unknown-key", "did you mean `max_retries`?"),
        ("lab.echo: {}, timeout: soon", "invalid-value", "such as `5s`"),
        ("lab.echo: {}, telemetry: {sampling: high}", "unsupported-key", "every node is a span"),
        ("emit.log: 1, retry: 2", "unsupported-key", "has no effect on a `emit.log` node"),
        ("flow.call: {flow: main}, retry: 2", "unsupported-key", "a whole flow is never repeated"),
        ("flow.call: {flow: mian}", "unknown-flow", "did you mean `main`?"),
        ("lab.echo: {a: parameters.wrod}", "dangling-reference", "did you mean `word`?"),
        ("emit.log: '{{#each in.a}}{{parameters.wrod}}{{/each}}'", "dangling-reference", "did you mean `word`?"),
        ("lab.echo: {a: frist.payload.x}", "dangling-reference", "did you mean `first.payload.x`?"),
        ("lab.echo: {a: '{{first.name}}'}", "dangling-reference", "did you mean `first.payload.name`?"),
        ("lab.echo: {a: second.payload}", "dangling-reference", "`second` never runs before `second`"),
        ("lab.echo: {a: item.id}, for_each: in.rows", "dangling-reference", "{{item.id}}"),
        ("templating.handlebars: {text: '{{#if in.a}}x'}", "invalid-template", "end it with `{{/if}}`"),
        ("templating.handlebars: {text: '{{defualt in.a 1}}'}", "invalid-template", "did you mean `default`?"),
        ("logic.if: {condition: 'in.a >', then: out}", "invalid-expression", "write CEL"),
        ("session.wait: why", "invalid-route", "nowhere to go on to"),
        (
            "qa.process: {questions: [{id: a, prompt: A, answer_type: numbr}]}",
            "invalid-value",
            "did you mean `number`?",
        ),
    ] {
        let flow = format!(
            "parameters: {{word: ten}}\nnodes:\n  first: {{http.request: {{url: in.url}}, routing: second}}\n  second: {{{node}}}\n"
        );
        let refused = run(&pack(&[("main", &flow)]), json!({"url": api.origin}), &["--allow-net", &api.origin]);
        refused.exits(1).says(&format!("error[{code}]")).says("main.ygtc:4:").says(fix);
    }
    assert!(api.requests().is_empty());
}

#[test]
fn all_mistakes_are_reported_in_one_pass() {
    let flow = "nodes:\n  a: {lab.ecko: {}, routing: b}\n  b: {lab.echo: {x: parameters.y}, routing: nowhere}";
    run_flow(flow, json!({})).exits(1).says("no tool `ecko`").says("no parameter `y`").says("no node `nowhere`");
}

#[test]
fn a_broken_flow_stops_only_the_flows_that_call_it() {
    let broken = ("broken", "nodes: {a: {lab.ecko: {}}}");
    run(&pack(&[("main", "nodes: {a: {lab.echo: {}}}"), broken]), json!({}), &[]).ok();
    run(&pack(&[("main", "nodes: {a: {flow.call: {flow: broken}}}"), broken]), json!({}), &[])
        .exits(1)
        .says("broken.ygtc:1:");
}

#[test]
fn a_component_that_cannot_be_loaded_stops_only_a_run_that_is_sure_to_need_it() {
    let with = |second: &str| {
        let project = pack(&[("main", &format!("nodes: {{a: {{lab.echo: {{}}, routing: b}}, b: {{{second}}}}}"))]);
        run(project.write("components/placeholder.wasm", "not wasm"), json!({}), &["--events"])
    };
    with("emit.log: 1").ok();
    with("placeholder.tool: {}, when: false").ok();
    with("placeholder.tool: {}, routing: [{status: error, out: true}]").ok().prints("unavailable");
    with("placeholder.tool: {}").exits(1).says("error[unavailable-component]").never_shows("tool_call");
}
