//! What passes through a tunnel, and what stays inside.

use std::io::Read;
use std::sync::mpsc::channel;

use serde_json::{Value, json};

use super::{ANN, Pair, hub, may_have_written, plant};
use crate::serve::client::{Held, Response, call, message, stateless, text};
use crate::support::{Api, KEY, guest, json_reply, raw_server};

#[test]
fn the_inner_host_keeps_its_keys_and_its_rules() {
    let api = Api::start(|request| json_reply(json!({"echo": request.header("authorization")})));
    let plant = plant().env("KEY", KEY);
    let rule = json!({"tools": "lab__fail", "when": "caller.id == 'tunnel:plant'", "then": "deny", "reason": "Not from outside."});
    plant.write("rules.json", json!({"rules": [rule]}).to_string());
    let flags = ["--allow-net", &api.origin, "--secret", "key=env:KEY", "--bindings", "rules.json"];
    let pair = Pair::start(hub(json!({})), plant, &[&["lab.wasm", "--no-prefix"], &flags[..]].concat());

    let listed = pair.ask(ANN, &message(1, "tools/list", json!({})))["result"]["tools"].to_string();
    assert!(listed.contains("plant__http") && !listed.contains("plant__fail"), "{listed}");
    let request =
        json!({"url": api.url("/"), "method": "POST", "headers": {"authorization": "<key>"}, "secrets": ["key"]});
    let reply = pair.call(ANN, "http", request).to_string();
    assert_eq!(api.only_request().header("authorization"), Some(KEY));
    assert!(reply.contains("[secret]") && !reply.contains("s3cr3t"), "{reply}");

    let elsewhere = Api::replying(json!({}));
    let denied = pair.call(ANN, "http", json!({"url": elsewhere.url("/"), "method": "POST"}));
    assert!(text(&denied).contains("may not reach") && !denied.to_string().contains("--allow-net"), "{denied}");
    assert_eq!((may_have_written(&denied), elsewhere.connections()), (&json!(false), 0));
    pair.plant.greentic(&["audit", "--caller", "tunnel:plant"]).ok().prints("lab__http");
    pair.hub.greentic(&["audit", "--caller", "ann"]).ok().prints("plant__http");
}

#[test]
fn a_call_that_its_client_gives_up_is_cancelled_inside() {
    let (events, heard) = channel();
    let origin = raw_server(move |stream| {
        events.send("arrived").ok();
        stream.read_to_end(&mut Vec::new()).ok();
        events.send("hung up").ok();
        Ok(())
    });
    // Neither side's time limit may be what ends the call.
    let hub = hub(json!({"limits": {"timeout_ms": 600_000}}));
    let pair =
        Pair::start(hub, plant(), &["lab.wasm", "--no-prefix", "--allow-net", &origin, "--timeout-ms", "600000"]);
    let client = pair.outer.begin_post(&call(1, "plant__http", json!({"url": origin})), &[("authorization", ANN)]);
    let next = || heard.recv_timeout(std::time::Duration::from_secs(120));
    assert_eq!(next(), Ok("arrived"));
    drop(client);
    assert_eq!(next(), Ok("hung up"));
}

#[test]
fn progress_resources_and_changes_of_lists_pass() {
    let plant = plant();
    plant.copy(guest("conformance"), "tools.wasm");
    let pair = Pair::start(hub(json!({})), plant, &["tools.wasm", "--no-prefix"]);
    let mut slow = call(1, "plant__test_tool_with_progress", json!({}));
    slow["params"]["_meta"]["progressToken"] = "mine".into();
    let progress = pair.ask(ANN, &slow);
    assert_eq!(
        (&progress["method"], &progress["params"]["progressToken"]),
        (&json!("notifications/progress"), &json!("mine"))
    );
    let read = pair.ask(ANN, &message(1, "resources/read", json!({"uri": "test://static-text"})));
    assert!(read["result"]["contents"][0]["text"].is_string(), "{read}");

    let listen = stateless(message(1, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})));
    let mut changes = pair.outer.post(&listen, &[("authorization", ANN)]);
    assert_eq!(changes.message()["method"], "notifications/subscriptions/acknowledged");
    pair.plant.copy(guest("lab"), "tools.wasm");
    assert_eq!(changes.message()["method"], "notifications/tools/list_changed");
    assert_eq!(text(&pair.call(ANN, "text", json!({"text": "new"}))), "new");
}

#[test]
fn a_message_past_either_sides_limit_fails_only_its_own_call() {
    let plant = plant();
    plant.write("limits.json", json!({"limits": {"message_mb": 2}}).to_string());
    let hub = hub(json!({"limits": {"message_mb": 1}}));
    let pair = Pair::start(hub, plant, &["lab.wasm", "--no-prefix", "--bindings", "limits.json"]);
    let of = |bytes: usize| -> Value { json!({"text": "x".repeat(bytes)}) };

    let too_long = pair.call(ANN, "text", of(3 << 20));
    assert!(text(&too_long).contains("reads at most 2 MiB, so nothing was sent"), "{}", text(&too_long));
    assert_eq!(may_have_written(&too_long), false);
    let too_large = text(&pair.call(ANN, "big", json!({"n": 3 << 19})));
    assert!(
        too_large.contains("the call ran, but its result is larger than the tunnel's limit of 1 MiB"),
        "{too_large}"
    );

    let large = pair.call(ANN, "text", of(900_000));
    assert!(large["result"]["isError"] == false && text(&large).contains("read_result"), "{}", text(&large));
    pair.inner.signal(rustix::process::Signal::TERM);
    assert!(!pair.inner.rest_of_stderr().contains("lost the tunnel"));
}

#[test]
fn calls_past_the_inner_hosts_limit_are_refused_and_the_rest_are_answered() {
    let held = Held::start();
    let pair = Pair::lab(&["--allow-net", &held.api.origin, "--max-calls", "1"]);
    let first = call(1, "plant__http", json!({"url": held.api.url("/")}));
    let first = pair.outer.begin_post(&first, &[("authorization", ANN)]);
    held.wait_for_request();
    let refused = pair.call(ANN, "text", json!({"text": "second"}));
    assert!(text(&refused).contains("did not run the call") && may_have_written(&refused) == false, "{refused}");
    held.release();
    assert!(text(&Response::from(first).message()).contains("released"));
}
