use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{pack, run, run_flow};
use crate::support::{Api, json_reply, raw_server, reply};

#[test]
fn the_first_node_follows_the_rules_in_order() {
    let nodes = ["first", "in", "started", "entered"].map(|id| format!("  {id}: {{flow.return: {{payload: {id}}}}}\n"));
    let flow = |heading: &str, count: usize| format!("{heading}\nnodes:\n{}", nodes[..count].concat());
    for (heading, count, expected) in [
        ("", 1, "first\n"),
        ("", 4, "in\n"),
        ("entry: started", 4, "started\n"),
        ("start: started\nentrypoints: {default: entered}", 4, "entered\n"),
    ] {
        assert_eq!(run_flow(&flow(heading, count), json!({})).ok().stdout, expected);
    }
    let project = pack(&[("main", &flow("entrypoints: {other: entered}", 4))]);
    assert_eq!(run(&project, json!({}), &["--entrypoint", "other"]).ok().stdout, "entered\n");
    run(&project, json!({}), &["--entrypoint", "othr"]).exits(1).says("did you mean `other`?");
}

#[test]
fn a_flow_is_chosen_by_flag_or_by_being_the_main_one() {
    let flow = |text: &str| format!("nodes: {{a: {{flow.return: {{payload: {text}}}}}}}");
    let project = pack(&[("one", &flow("first")), ("two", &flow("second"))]);
    run(&project, json!({}), &[]).exits(2).says("choose with --flow from `one`, `two`");
    run(&project, json!({}), &["--flow", "tvo"]).exits(2).says("did you mean `two`?");
    assert_eq!(run(&project, json!({}), &["--flow", "two"]).ok().stdout, "second\n");
    project.write("flows/one.ygtc", flow("first") + "\ntags: [default]");
    assert_eq!(run(&project, json!({}), &[]).ok().stdout, "first\n");
}

#[test]
fn every_way_to_write_a_call_is_the_same_call() {
    for (node, expected) in [
        ("mcp.exec: {component: lab, action: echo, args: {n: in.n}}", json!({"n": 1})),
        ("mcp.exec: {component: lab, action: echo, args: '{{in}}'}", json!({"n": 1})),
        ("mcp.exec: {tool: 'mcp:lab#echo', args: {n: in.n}}", json!({"n": 1})),
        ("mcp: {server: lab, tool: echo, arguments: {n: in.n}, output: got}", json!({"got": {"n": 1}})),
        ("component.exec: {component: lab, op: echo, input: {n: in.n}, config: {}}", json!({"n": 1})),
        (
            "component.exec: {component: lab, n: in.n, config: {a: 2}}, operation: echo",
            json!({"n": 1, "config": {"a": 2}}),
        ),
        ("lab.echo: {n: in.n}", json!({"n": 1})),
        ("'mcp:lab#echo': {n: in.n}", json!({"n": 1})),
        ("lab: {n: in.n}, operation: echo", json!({"n": 1})),
        ("lab.echo: {}, in_map: {n: in.n}, out_map: ['{{prev.n}}']", json!([1])),
    ] {
        assert_eq!(run_flow(&format!("nodes: {{a: {{{node}}}}}"), json!({"n": 1})).ok().json(), expected, "{node}");
    }
}

#[test]
fn types_are_kept_and_text_is_never_evaluated() {
    let flow = "
parameters: {x: evaluated}
nodes:
  a: {lab.echo: {v: in.v}, routing: b}
  b: {lab.echo: {v: '{{node.a.result.structured_content.v}}', text: '<{{prev.v.texts[0]}}>'}, routing: c}
  c: {flow.call: {flow: inner, input: b.payload}}";
    let value = json!({"id": u64::MAX, "low": i64::MIN, "on": true, "list": [1.5, null], "texts": ["{{parameters.x}}", "in.secret", "7"]});
    let project = pack(&[("main", flow), ("inner", "nodes: {a: {lab.echo: '{{in}}'}}")]);
    let result = run(&project, json!({"v": value, "secret": "evaluated"}), &[]).ok().json();
    assert_eq!(result, json!({"v": value, "text": "<{{parameters.x}}>"}));
}

#[test]
fn text_that_spells_a_number_is_converted_where_the_schema_needs_one() {
    let flow = "nodes: {a: {lab.big: {n: in.n}}}";
    assert_eq!(run_flow(flow, json!({"n": "3"})).ok().stdout, "xxx\n");
    run_flow(flow, json!({"n": "three"})).exits(1).says("node `a` failed: cannot call `big`: `n` is not of type");
}

#[test]
fn branches_variables_and_skipped_nodes_make_a_loop() {
    let flow = "
nodes:
  next: {data.transform: 'has(vars.n) ? vars.n + 1 : 1', routing: keep}
  keep: {var.set: {name: n, value: next.payload}, routing: sort}
  sort: {logic.switch: {value: vars.n % 3, cases: {0: fizz}}, routing: say}
  fizz: {emit.response: {text: Fizz}, routing: again}
  say: {when: vars.n != 2, emit.response: {text: 'n={{prev}}'}, routing: again}
  again: {logic.if: {condition: vars.n < in.last, then: next, else: out}}";
    assert_eq!(run_flow(flow, json!({"last": 4})).ok().stdout, "n=1\nFizz\nn=4\n");
}

#[test]
fn a_failure_stops_the_run_unless_a_route_asks_for_it() {
    let flow = |route: &str| {
        format!(
            "nodes:
  a: {{lab.fail: {{text: no city}}, routing: [{{to: fine}}, {route}]}}
  fine: {{emit.log: fine}}
  sorry: {{flow.return: {{payload: ['{{{{a.ok}}}}', '{{{{error.kind}}}}', '{{{{prev.error.message}}}}']}}}}"
        )
    };
    for route in ["{condition: event == on_error, to: sorry}", "{status: error, to: sorry}"] {
        assert_eq!(run_flow(&flow(route), json!({})).ok().json(), json!([false, "tool_error", "no city"]));
    }
    run_flow(&flow("{condition: event == on_timeout, to: sorry}"), json!({}))
        .exits(1)
        .says("main.ygtc:2:3: node `a` failed: no city");
    let mapped = "nodes: {a: {lab.fail: {text: oh}, err_map: {why: '{{error.message}}'}, routing: [{status: error, out: true}]}}";
    assert_eq!(run_flow(mapped, json!({})).ok().json(), json!({"why": "oh"}));
}

#[test]
fn a_timeout_is_routed_on_a_call_and_on_a_sub_flow() {
    let silent = raw_server(|stream| std::io::copy(stream, &mut std::io::sink()).map(drop));
    for node in ["http.request: {url: in.url}", "flow.call: {flow: inner, input: '{{in}}'}"] {
        let flow = format!(
            "nodes:
  a: {{{node}, timeout: 50ms, routing: [{{status: error, out: true}}, {{condition: event == on_timeout, to: late}}]}}
  late: {{flow.return: {{payload: '{{{{error.hint}}}}'}}}}"
        );
        let project = pack(&[("main", &flow), ("inner", "nodes: {a: {http.request: {url: in.url}}}")]);
        assert_eq!(
            run(&project, json!({"url": silent}), &["--allow-net", &silent]).ok().stdout,
            "raise the node's `timeout`\n"
        );
    }
}

#[test]
fn retry_repeats_a_read_and_never_a_write() {
    for (method, retries, code, requests) in [("GET", 4, 0, 5), ("GET", 0, 1, 1), ("POST", 4, 1, 1)] {
        let count = AtomicUsize::new(0);
        let api = Api::start(move |_| {
            if count.fetch_add(1, Ordering::SeqCst) < 4 { reply(503, &[], "") } else { json_reply(json!(1)) }
        });
        let flow = format!(
            "nodes: {{a: {{http.request: {{url: in.url, method: {method}}}, retry: {{max_retries: {retries}, backoff_ms: 1}}}}}}"
        );
        run(&pack(&[("main", &flow)]), json!({"url": api.origin}), &["--allow-net", &api.origin]).exits(code);
        assert_eq!(api.requests().len(), requests);
    }
}

#[test]
fn a_sub_flow_may_be_chosen_by_the_input() {
    let main = "nodes: {a: {flow.call: {flow_id: 'do_{{in.input.metadata.operation}}', input: '{{in}}'}}}";
    let project =
        pack(&[("main", main), ("do_greet", "nodes: {a: {templating.handlebars: {template: 'Hi {{in.name}}'}}}")]);
    assert_eq!(run(&project, json!({"metadata": {"operation": "greet", "name": "Ann"}}), &[]).ok().stdout, "Hi Ann\n");
    run(&project, json!({"metadata": {"operation": "gret"}}), &[]).exits(1).says("did you mean `do_greet`?");
}

#[test]
fn loops_and_recursion_meet_their_limits() {
    for (node, limit) in [
        ("var.set: {name: a, value: 1}, routing: a", "has run 10000 nodes without ending"),
        ("flow.call: {flow: main}", "more than 16 deep"),
        ("var.set: {name: a, value: ['{{prev}}']}, routing: a", "more than 64 deep"),
        (
            "templating.handlebars: {text: 'x{{default prev.text 1}}{{default prev.text 1}}'}, routing: a",
            "more than 32 MiB",
        ),
    ] {
        run_flow(&format!("nodes: {{a: {{{node}}}}}"), json!({})).exits(1).says(limit);
    }
}

#[test]
fn a_file_as_editors_save_it_runs_the_same() {
    let flow = "# é\nx-call: &call {component: lab, action: text}\nnodes:\n  a:\n    mcp.exec: {<<: *call, args: {text: né}}\n    routing:\n      - to: b # next\n  b:\n    templating.handlebars:\n      text: |\n        {{#if a.payload}}\n        {{a.payload}}\n        {{/if}}\n        no\n    routing:\n";
    for text in [flow.to_owned(), format!("\u{feff}{}", flow.replace('\n', "\r\n"))] {
        assert_eq!(run_flow(&text, json!({})).ok().stdout, "né\nno\n");
    }
}
