//! Expressions and templates that take seconds.

use serde_json::{Value, json};

use super::pack;
use crate::serve::client::{Served, call, message};

#[test]
fn a_costly_node_does_not_keep_the_server_from_answering() {
    let lists = json!({"ours": Value::from_iter(0..20_000), "theirs": Value::from_iter(20_000..40_000)});
    for node in [
        "data.transform: 'size(in.ours.filter(id, id in in.theirs))'",
        "logic.if: {condition: 'in.ours.exists(id, id in in.theirs)', then: out}",
        "templating.handlebars: {text: '{{#each in.ours}}{{#if (eq (json in.theirs) 1)}}x{{/if}}{{/each}}'}",
    ] {
        let project = pack(&[("main", &format!("nodes: {{a: {{{node}}}}}"))]);
        let mut served = Served::stdio(&project, &["."]);
        served.send(call(1, "demo__main", lists.clone()));
        // The pauses let the node begin. If it held the server's thread, its result would come before a ping's.
        for id in 2..6 {
            std::thread::sleep(std::time::Duration::from_millis(100));
            assert_eq!(served.ask(message(id, "ping", json!({})))["id"], id, "{node}");
        }
    }
}
