//! What each reader is told of a failure.

use serde_json::json;

use super::{ONE_REPOSITORY, serve, web};
use crate::serve::client::{Served, call, text};
use crate::support::{Api, Project, Tracker, guest, raw_server};

#[test]
fn only_the_operator_reads_where_a_rule_is() {
    let tracker = Tracker::new(ONE_REPOSITORY);
    let mut served = serve(&tracker, &["api.json"]);
    let reply = served.call("api__drop_issues", web());
    assert!(text(&reply).contains("Only issues of web") && !reply.to_string().contains("bindings.yaml"), "{reply}");
    served.says("rule 3 at bindings.yaml:4");
}

#[test]
fn a_local_client_is_told_the_flag_and_a_remote_one_is_not() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    let request = call(1, "lab__http", json!({"url": api.url("/")}));
    assert!(text(&Served::stdio(&project, &[&guest("lab")]).ask(request.clone())).contains("--allow-net"));
    let served = Served::http(&project, &[&guest("lab")]);
    let reply = served.post(&request, &[]).message();
    assert!(text(&reply).contains("may not reach") && !reply.to_string().contains("--allow-net"), "{reply}");
    served.says("--allow-net");
}

#[test]
fn no_client_reads_the_path_of_what_cannot_be_loaded_or_opened() {
    let project = Project::new();
    project.write("private/broken.wasm", "no component").write("b.yaml", "dirs: [{host: private/gone, guest: /data}]");
    let mut served = Served::stdio(&project, &[&guest("lab"), "private/broken.wasm", "--bindings", "b.yaml"]);
    for (tool, logged) in [("broken__run", "private/broken.wasm"), ("lab__echo", "private/gone")] {
        let reply = served.call(tool, json!({}));
        assert!(text(&reply).contains("is unavailable") && !reply.to_string().contains("private/"), "{reply}");
        served.says(logged);
    }
}

#[test]
fn a_failure_says_whether_a_write_may_have_happened() {
    let (project, silent) = (Project::new(), raw_server(|_| Ok(())));
    let mut served = Served::stdio(&project, &[&guest("lab"), "--allow-net", &silent]);
    for (method, may_have_written) in [("POST", true), ("GET", false)] {
        let reply = served.call("lab__http", json!({"url": format!("{silent}/"), "method": method}));
        assert_eq!(reply["result"]["_meta"]["greentic/may_have_written"], may_have_written, "{reply}");
        assert_eq!(text(&reply).contains("may have changed something"), may_have_written);
    }
}
