//! Taking a grant back.

use serde_json::json;

use super::allow;
use crate::serve::client::{Served, text};
use crate::support::{Api, Project, Tracker};

#[test]
fn a_narrowed_or_revoked_grant_stops_a_running_servers_next_call() {
    let tracker = Tracker::new("");
    allow(&tracker, "api.json", &[]);
    let mut served = Served::stdio(&tracker.project, &["api.json", "--no-watch"]);
    let mut call = |tool| text(&served.call(tool, json!({"repo": "web"})));
    call("api__drop_issues");
    tracker
        .project
        .greentic(&["allow", "api.json", "--yes", "--allow-net", &format!("GET {}", tracker.api.origin)])
        .ok();
    assert!(call("api__drop_issues").contains("may not send DELETE"));
    call("api__list_issues");
    tracker.project.greentic(&["allow", "api.json", "--revoke"]).ok();
    assert!(call("api__list_issues").contains("--"));
    assert_eq!(tracker.sent(), ["DELETE /web/issues", "GET /web/issues"]);
}

#[test]
fn revoking_reaches_the_built_in_tools_and_the_agent() {
    let api = Api::replying(json!({"choices": [{"message": {"role": "assistant", "content": "hi"}}]}));
    for node in ["http.request: {url: '@'}", "agent: {endpoint: '@/v1', model: m, prompt: Hello}"] {
        let (project, before) = (Project::new(), api.requests().len());
        project.write("f.ygtc", format!("id: f\nnodes: {{a: {{{}}}}}", node.replace('@', &api.origin)));
        project.greentic(&["allow", "f.ygtc", "--yes", "--allow-net", &api.origin]).ok();
        let mut served = Served::stdio(&project, &["f.ygtc", "--no-watch"]);
        served.call("f__f", json!({}));
        project.greentic(&["allow", "f.ygtc", "--revoke"]).ok();
        assert!(text(&served.call("f__f", json!({}))).contains("not on its allowlist"), "{node}");
        assert_eq!(api.requests().len(), before + 1, "{node}");
    }
}

#[test]
fn a_running_server_stops_at_a_damaged_file_of_grants_or_a_newly_fixed_argument() {
    let tracker = Tracker::new("");
    allow(&tracker, "api.json", &[]);
    let mut served = Served::stdio(&tracker.project, &["api.json"]);
    let mut is_error = || served.call("api__list_issues", json!({"repo": "pay"}))["result"]["isError"] == true;
    assert!(!is_error());
    let file = tracker.project.home().join("config/grants.json");
    let sound = std::fs::read(&file).unwrap();
    std::fs::write(&file, "{").unwrap();
    crate::serve::client::eventually("the call fails", &mut is_error);
    std::fs::write(&file, sound).unwrap();
    crate::serve::client::eventually("the call works", || !is_error());
    tracker.bind("args: {repo: web}");
    allow(&tracker, "api.json", &[]);
    assert!(is_error());
}

#[test]
fn a_grant_can_be_revoked_after_its_files_are_gone() {
    let tracker = Tracker::new("");
    let (project, description) = (&tracker.project, tracker.project.read("api.json"));
    let create =
        || tracker.pack(&[]).project.write("deep/er/api.json", &description).write("providers/b.json", &description);
    for (source, revoked_as) in
        [("deep/er/api.json", "./deep/er/api.json"), ("pack", "pack/pack.yaml"), ("b.json", "b.json")]
    {
        create();
        allow(&tracker, source, &[]);
        ["deep", "pack", "providers"]
            .into_iter()
            .for_each(|folder| std::fs::remove_dir_all(project.path(folder)).unwrap());
        project.greentic(&["allow", "pakc", "--revoke"]).exits(2).says("no grant is recorded for it");
        project.greentic(&["allow", revoked_as, "--revoke"]).ok().says("now has no grants");
        create().call(source, "list_issues", json!({"repo": "web"}), &[]).exits(1);
    }
    assert_eq!(tracker.sent(), [""; 0]);
    allow(&tracker, "b.json", &[]);
    project.greentic(&["allow", "pack", "--revoke"]).ok().says("had no recorded grant").says("b.json");
}
