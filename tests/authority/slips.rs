//! A slip in the bindings never lifts a restriction.

use serde_json::json;

use super::{LIST, allow};
use crate::support::{Run, Tracker};

fn run(tracker: &Tracker, bindings: &str) -> Run {
    tracker.bind(bindings);
    tracker.pack(&[("main", LIST)]).greentic(&["call", "pack", "list_issues", "--args", r#"{"repo": "pay"}"#])
}

#[test]
fn a_restriction_that_applies_to_nothing_is_an_error_at_its_line() {
    let tracker = Tracker::new("");
    for (bindings, cause, fix) in [
        ("args: {repository: web}", "`repository` is fixed, but no tool", "did you mean `repo`?"),
        ("components: {api: {args: {project: web}}}", "`project` is fixed", "`repo`"),
        ("components: {apo: {args: {repo: web}}}", "no component `apo`", "did you mean `api`?"),
        ("components: {tracker: {args: {repo: web}}}", "no component `tracker`", "choose from `api`"),
        ("components: {tracker: {limits: {timeout_ms: 50}}}", "`limits` would restrict nothing", "`api`"),
        ("components: {pack: {args: {repo: web}}}", "`pack` is a pack", "under `api`"),
        ("components: {pack: {limits: {memory_mb: 512}}}", "`pack` is a pack", "under `api`"),
        ("components: {api: {read_only: [list_isues]}}", "`read_only` lists", "did you mean `list_issues`?"),
        ("components: {api: {servers: [crm]}}", "is a component", "`pack`"),
        ("components: {tracker: {network: {allow: ['GET @']}}}", "methods and paths would restrict nothing", "`api`"),
        ("components: {api: {network: {allow: [GET,POST @]}}}", "a method without a URL", "in quotes"),
        ("components: {apo: {network: {allow: ['GET @']}}}", "methods and paths would restrict nothing", "`api`"),
    ] {
        run(&tracker, &bindings.replace('@', &tracker.api.origin))
            .exits(2)
            .says("bindings.yaml:1:")
            .says(cause)
            .says(fix);
    }
    assert_eq!(tracker.sent(), [""; 0]);
    run(&tracker, "args: {repository: web}");
    let report = tracker.greentic(&["doctor", "pack", "--json"]).exits(1).json();
    assert_eq!(
        (&report["findings"][0]["code"], &report["findings"][0]["line"]),
        (&json!("unknown-argument"), &json!(1))
    );
}

#[test]
fn one_file_may_grant_to_packs_that_are_not_loaded() {
    let others = "components:
  weather: {network: {allow: ['GET weather.example.test']}, secrets: {k: {env: K}}, limits: {timeout_ms: 90000}}
  planner: {servers: [maps], read_only: [search]}
  local: {limits: {timeout_ms: 50}}";
    assert_eq!(run(&Tracker::new(""), others).ok().stderr, "");
}

#[test]
fn a_recorded_argument_that_an_edit_has_renamed_stops_the_call() {
    let tracker = Tracker::new("args: {repo: web}");
    allow(&tracker, "api.json", &[]);
    tracker.project.call("api.json", "list_issues", json!({}), &[]).ok();
    tracker.project.write("api.json", tracker.project.read("api.json").replace("repo", "project"));
    tracker
        .project
        .call("api.json", "list_issues", json!({"project": "pay"}), &[])
        .exits(2)
        .says("fixes the argument `repo`");
    assert_eq!(tracker.sent(), ["GET /web/issues"]);
}

#[test]
fn allow_records_nothing_without_the_rules_that_came_with_it() {
    let tracker = Tracker::new("");
    for flags in [&["--read-only"][..], &["--exclude", "drop_*"], &["--ask", "drop_*"]] {
        tracker.greentic(&[&["allow", "api.json", "--yes"], flags].concat()).exits(2).says("does not record rules");
    }
    tracker.bind("rules: [{tools: 'drop_*', then: deny}]");
    tracker.greentic(&["allow", "api.json", "--yes"]).exits(2).says("does not record rules");
    assert!(!tracker.project.home().join("config/grants.json").exists());
    tracker.bind("read_only: [open_issue]");
    tracker.greentic(&["allow", "api.json", "--yes"]).ok().says("`read_only` is not recorded");
}

#[test]
fn rules_in_a_file_of_another_format_are_an_error() {
    let tracker = Tracker::new("");
    for format in ["mcpServers: {}", "tenant: t"] {
        run(&tracker, &format!("{format}\nrules: [{{then: deny}}]")).exits(2).says("`rules` has no effect");
    }
}
