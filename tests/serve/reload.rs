//! Sources that change while they are served.

use serde_json::json;

use super::client::{Held, Served, message, stateless, text};
use crate::support::{Project, guest};

/// By renaming, so that the server never sees half a file.
fn replace(project: &Project, path: &str, contents: impl AsRef<[u8]>) {
    project.write("next", contents);
    std::fs::rename(project.path("next"), project.path(path)).unwrap();
}

#[test]
fn a_changed_component_is_served_and_a_call_in_flight_ends_on_the_old_one() {
    let (project, held) = (Project::new(), Held::start());
    let mut served =
        Served::stdio(project.copy(guest("lab"), "lab.wasm"), &["lab.wasm", "--allow-net", &held.api.origin]);
    served.ask(message(1, "ping", json!({})));
    served.send(held.call(7));
    held.wait_for_request();
    replace(&project, "lab.wasm", std::fs::read(guest("conformance")).unwrap());
    assert_eq!(served.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(served.tool_names()[0], "lab__test_simple_text");
    held.release();
    assert!(text(&served.receive()).contains("released"));
}

#[test]
fn a_description_is_reloaded_when_a_file_that_it_refers_to_changes() {
    let project = Project::new();
    project.write("api.yaml", "openapi: 3.0.3\npaths: {/a: {$ref: a.yaml}}").write("a.yaml", "get: {operationId: one}");
    let mut served = Served::stdio(&project, &["api.yaml"]);
    assert_eq!(served.tool_names(), ["api__one"]);
    served.ask(message(1, "ping", json!({})));
    replace(&project, "a.yaml", "get: {operationId: three}");
    assert_eq!(served.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(served.tool_names(), ["api__three"]);
}

#[test]
fn a_broken_component_leaves_the_old_one_serving() {
    let project = Project::new();
    let mut served = Served::stdio(project.copy(guest("lab"), "lab.wasm"), &["lab.wasm"]);
    served.tool_names();
    replace(&project, "lab.wasm", "no component");
    served.says("still serving the old version");
    assert_eq!(text(&served.call("lab__text", json!({"text": "hi"}))), "hi");
}

#[test]
fn a_broken_flow_leaves_the_old_one_until_it_is_mended_and_subscribers_hear_of_that() {
    let flow = |text: &str, next: &str| {
        format!(
            "id: say\ntype: messaging\nnodes:\n  a:\n    templating.handlebars: {{text: {text}}}\n    routing: [{next}]\n"
        )
    };
    let project = Project::new();
    let mut served = Served::start(project.write("say.ygtc", flow("one", "{out: true}")), &["say.ygtc"]);
    served.send(stateless(message("s", "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))));
    assert_eq!(served.receive()["params"]["notifications"], json!({"toolsListChanged": true}));

    replace(&project, "say.ygtc", flow("two", "{to: nowhere}"));
    assert!(served.says("still serving the old version").contains("nowhere"));
    assert_eq!(text(&served.call("say__say", json!({}))), "one");
    replace(&project, "say.ygtc", flow("three", "{out: true}"));
    assert_eq!(served.receive()["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "s");
    served.send(super::client::call(1, "say__say", json!({})));
    assert_eq!(text(&served.receive()), "three");
}
