//! Rules: allow, ask and deny, at every depth.

mod checking;
mod readers;

use serde_json::{Value, json};

use crate::serve::client::{Served, message, text};
use crate::support::{KEY, Project, Tracker, guest};

const ONE_REPOSITORY: &str = "rules:
  - {when: tool.read_only, then: allow}
  - {tools: 'api__open_*', when: \"args.repo == 'web'\", then: allow}
  - {then: deny, reason: Only issues of web may be opened.}";

fn web() -> Value {
    json!({"repo": "web"})
}

fn serve(tracker: &Tracker, args: &[&str]) -> Served {
    Served::stdio(&tracker.project, &[args, &Tracker::FLAGS].concat())
}

#[test]
fn the_first_rule_that_matches_decides() {
    let tracker = Tracker::new(ONE_REPOSITORY);
    tracker.call("list_issues", json!({"repo": "other"})).ok();
    tracker.call("open_issue", web()).ok();
    let denied = tracker.call("open_issue", json!({"repo": "other"})).exits(1);
    denied.says("`api__open_issue` is denied: Only issues of web may be opened.").says("rule 3 at bindings.yaml:4");
    tracker.call("drop_issues", web()).exits(1);
    assert_eq!(tracker.sent(), ["GET /other/issues", "POST /web/issues"]);
}

#[test]
fn the_strictest_of_several_files_wins() {
    let tracker = Tracker::new("rules: [{then: allow}]");
    tracker.project.write("strict.yaml", "rules: [{tools: drop_issues, then: deny}]");
    for flags in [
        ["--bindings", "strict.yaml", "--bindings", "bindings.yaml"],
        ["--bindings", "bindings.yaml", "--bindings", "strict.yaml"],
    ] {
        tracker.project.call("api.json", "drop_issues", web(), &flags).exits(1).says("strict.yaml");
        tracker.project.call("api.json", "open_issue", web(), &flags).ok();
    }
    assert_eq!(tracker.sent(), ["POST /web/issues"; 2]);
}

#[test]
fn a_condition_sees_the_operation_the_caller_and_the_arguments_as_they_are_sent() {
    for when in [
        "tool.method == 'DELETE' && tool.path == '/{repo}/issues' && 'admin' in tool.tags",
        "tool.destructive && !tool.read_only && tool.name == 'drop_issues' && tool.source == 'api'",
        "tool.name.startsWith('drop') && caller.id == 'local' && size(caller.groups) == 0 && size(via) == 0",
        "tool.method == 'DELETE' && args.repo == 'fixed'",
    ] {
        let tracker = Tracker::new(&format!("args: {{repo: fixed}}\nrules: [{{when: \"{when}\", then: deny}}]"));
        tracker.call("drop_issues", json!({})).exits(1).says("is denied by the operator's rules");
        tracker.call("list_issues", json!({})).ok();
    }
}

#[test]
fn a_condition_that_fails_denies_and_says_why() {
    let tracker = Tracker::new("rules: [{tools: open_issue, when: \"args.state == 'closed'\", then: deny}]");
    tracker.call("open_issue", json!({"repo": "web", "state": "open"})).ok();
    tracker.call("open_issue", web()).exits(1).says("`args.state` is missing").says("has(...)");
    tracker.bind("rules: [{when: args.repo, then: deny}]");
    tracker.call("open_issue", web()).exits(1).says("neither true nor false");
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn a_tool_has_one_identity_whatever_it_is_called() {
    let tracker = Tracker::new("");
    tracker.pack(&[("main", "{drop: {api.drop_issues: {repo: web}}}")]);
    tracker.greentic(&["run", "pack"]).ok();
    for pattern in ["pack__drop_issues", "api__drop_*", "drop_issues", "dropIssues", "pack__dropIssues", "*drop*"] {
        tracker.bind(&format!("rules: [{{tools: '{pattern}', then: deny}}]"));
        tracker.greentic(&["run", "pack"]).exits(1).says("`pack__drop_issues` is denied");
        tracker.greentic(&["call", "pack", "drop_issues", "--args", r#"{"repo":"web"}"#]).exits(1).says("is denied");
    }
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn an_action_is_judged_by_its_own_name_inside_exec_too() {
    let project = Project::new();
    project.write("b.yaml", "rules: [{tools: wipe, then: deny}]");
    let exec = |arguments| project.call(&guest("exec"), "exec", arguments, &["--bindings", "b.yaml"]);
    exec(json!({"action": "find"})).ok();
    exec(json!({"action": "wipe"})).exits(1).says("is denied");
}

#[test]
fn an_answer_to_a_tools_question_cannot_get_round_a_rule_on_arguments() {
    let project = Project::new();
    project.write("b.yaml", "rules: [{tools: ask, when: \"has(args.name) && args.name == 'root'\", then: deny}]");
    let mut served = Served::stdio(&project, &[&guest("lab"), "--bindings", "b.yaml"]);
    for (name, said) in [("Ada", "Hello, Ada"), ("root", "is denied")] {
        let question = served.call("lab__ask", json!({}));
        let result = json!({"action": "accept", "content": {"name": name}});
        assert!(text(&served.ask(json!({"jsonrpc": "2.0", "id": question["id"], "result": result}))).contains(said));
    }
}

#[test]
fn a_source_cannot_pass_for_another_by_its_name() {
    let tracker = Tracker::new("rules: [{tools: 'api__*', then: allow}, {then: deny}]");
    tracker.project.copy(guest("lab"), "api__x.wasm");
    assert!(serve(&tracker, &["api.json", "api__x.wasm"]).tool_names().iter().all(|name| !name.starts_with("api__x")));
}

#[test]
fn a_flow_is_judged_by_its_calls_and_as_a_whole_only_by_name() {
    let tracker = Tracker::new("rules: [{when: \"'pack__inner' in via\", then: allow}, {then: deny}]");
    tracker
        .pack(&[("main", "{go: {flow.call: {flow_id: inner}}}"), ("inner", "{open: {api.open_issue: {repo: web}}}")]);
    let mut served = serve(&tracker, &["pack"]);
    assert_eq!(served.tool_names(), ["pack__main", "pack__inner"]);
    assert_eq!(served.call("pack__main", json!({}))["result"]["isError"], false);
    assert!(text(&served.call("pack__open_issue", web())).contains("is denied"));
    tracker.bind("rules: [{when: \"'inner' in via\", then: deny}]");
    tracker.greentic(&["run", "pack"]).exits(2).says("did you mean `pack__inner`?");
    tracker.bind("rules: [{tools: pack__inner, then: deny}]");
    tracker.greentic(&["run", "pack"]).exits(1).says("`pack__inner` is denied");
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn exclude_binds_a_flow_and_include_does_not() {
    let tracker = Tracker::new("");
    tracker.pack(&[("main", "{drop: {api.drop_issues: {repo: web}}}")]);
    let mut offering = serve(&tracker, &["pack", "--include", "main"]);
    assert_eq!(offering.tool_names(), ["pack__main"]);
    assert_eq!(offering.call("pack__main", json!({}))["result"]["isError"], false);
    let reply = serve(&tracker, &["pack", "--exclude", "drop_*"]).call("pack__main", json!({}));
    assert!(text(&reply).contains("leave out --exclude 'drop_*'"), "{reply}");
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn a_tool_that_can_never_be_used_is_not_listed_found_described_or_suggested() {
    let tracker = Tracker::new(ONE_REPOSITORY);
    assert_eq!(serve(&tracker, &["api.json"]).tool_names(), ["api__list_issues", "api__open_issue"]);
    tracker.greentic(&["tools", "api.json"]).ok().never_shows("drop_issues");
    let mut served = serve(&tracker, &["api.json", "--search"]);
    assert!(!text(&served.call("search_tools", json!({"query": "issues"}))).contains("drop"));
    assert!(text(&served.call("describe_tool", json!({"name": "api__drop_issues"}))).contains("there is no tool"));
    assert!(!text(&served.call("call_tool", json!({"name": "api__drop_issue"}))).contains("drop_issues"));
    let with_bad_arguments = text(&served.call("call_tool", json!({"name": "api__drop_issues"})));
    assert!(with_bad_arguments.contains("is denied") && !with_bad_arguments.contains("repo"), "{with_bad_arguments}");
}

#[test]
fn resources_and_prompts_are_under_the_rules() {
    let project = Project::new();
    project.write(
        "b.yaml",
        "rules: [{resources: ['test://*binary', 'test://template/*'], prompts: '*simple*', then: deny}]",
    );
    let mut served = Served::stdio(&project, &[&guest("conformance"), "--bindings", "b.yaml"]);
    let mut ask = |method, params| served.ask(message(1, method, params)).to_string();
    let (resources, prompts) = (ask("resources/list", json!({})), ask("prompts/list", json!({})));
    assert!(resources.contains("static-text") && !resources.contains("static-binary"), "{resources}");
    assert!(prompts.contains("with_image") && !prompts.contains("simple"), "{prompts}");
    assert!(ask("resources/read", json!({"uri": "test://static-text"})).contains("contents"));
    for uri in ["test://static-binary", "test://template/1/data"] {
        assert!(ask("resources/read", json!({"uri": uri})).contains("is denied"));
    }
    assert!(ask("prompts/get", json!({"name": "conformance__test_simple_prompt"})).contains("is denied"));
}

#[test]
fn excluding_a_source_hides_its_resources_and_prompts() {
    let tracker = Tracker::new("");
    let offered = |flags: &[&str]| {
        let mut served = serve(&tracker, &[&[&*guest("conformance"), "api.json"], flags].concat());
        ["resources", "prompts"]
            .map(|kind| served.ask(message(1, &format!("{kind}/list"), json!({})))["result"][kind] != json!([]))
    };
    assert_eq!(offered(&[]), [true; 2]);
    assert_eq!(offered(&["--exclude", "conformance__*"]), [false; 2]);
    assert_eq!(offered(&["--include", "api__*"]), [false; 2]);
}

#[test]
fn a_tool_that_the_operator_declares_read_only_passes_as_one() {
    let tracker = Tracker::new("components: {api: {read_only: [openIssue]}}");
    let call = |tool| tracker.greentic(&["call", "api.json", tool, "--args", r#"{"repo":"web"}"#, "--read-only"]);
    call("open_issue").ok();
    call("drop_issues").exits(1).says("leave out --read-only");
}

#[test]
fn explain_prints_the_rule_and_the_request_and_sends_nothing() {
    let tracker = Tracker::new(ONE_REPOSITORY);
    let explain = |repo: &str, more: &[&str]| {
        let arguments = json!({"repo": repo, "title": "Hi"}).to_string();
        tracker.greentic(&[&["call", "api.json", "open_issue", "--args", &arguments, "--explain"], more].concat())
    };
    let allowed = explain("web", &[]).ok().prints("allow, by rule 2 at bindings.yaml:3").never_shows(KEY);
    allowed
        .prints(&format!("POST {}", tracker.api.url("/web/issues")))
        .prints("{{secret:token}}")
        .prints(r#"{"title":"Hi"}"#);
    explain("other", &[]).exits(1).prints("deny, by rule 3").never_shows("POST");
    assert_eq!(explain("web", &["--ask", "open_*", "--json"]).ok().json()["decision"], "ask");
    assert!(tracker.sent().is_empty() && tracker.audit(&[]).is_empty());
    assert!(!tracker.project.home().join("data/store.sqlite").exists());
}
