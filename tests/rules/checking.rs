//! A slip in the rules is an error, and never lifts a restriction.

use serde_json::json;

use super::{serve, web};
use crate::serve::client::Served;
use crate::support::{Project, Tracker, guest};

#[test]
fn a_slip_stops_the_command_and_names_its_place_and_fix() {
    let tracker = Tracker::new("");
    for (rule, cause, fix) in [
        ("{tools: 'api__dorp_*', then: deny}", "`api__dorp_*` matches no tool", "did you mean `api__drop_*`?"),
        ("{tools: 'tracker__drop*', then: deny}", "matches no tool", "did you mean `api__drop*`?"),
        ("{tools: 'apo__*', then: deny}", "matches no tool", "did you mean `api__*`?"),
        ("{resources: 'file://*', then: deny}", "matches no resource", "greentic tools"),
        ("{tool: drop_issues, then: deny}", "`tool`", "did you mean `tools`?"),
        ("{tools: [], then: deny}", "this names no tool", "add a pattern"),
        ("{tools: drop_issues}", "`then` is missing", "then: deny"),
        ("{tools: drop_issues, then: block}", "block", "deny"),
        ("{tools: '[', then: deny}", "glob", "a glob looks like"),
        ("{when: , then: deny}", "needs a condition", "write CEL"),
        ("{when: 'tool.read_only &&', then: deny}", "not a valid condition", "write CEL"),
        ("{when: 'has(arg.repo)', then: deny}", "there is no variable `arg`", "did you mean `args`?"),
        ("{when: 'has(tool.metod)', then: deny}", "has no field `metod`", "did you mean `method`?"),
        ("{when: 'has(args.titel)', then: deny}", "has the argument `titel`", "did you mean `title`?"),
        ("{when: \"'titel' in args\", then: deny}", "has the argument `titel`", "did you mean `title`?"),
        ("{when: \"args.?titel.hasValue()\", then: deny}", "has the argument `titel`", "did you mean `title`?"),
        ("{when: \"args.repo == 7\", then: deny}", "`args.repo` never is 7", "its type is string"),
        ("{when: \"tool.method == 'delete'\", then: deny}", "never is", "did you mean `DELETE`?"),
        ("{when: \"tool.name in ['dropIssues']\", then: deny}", "never is", "did you mean `drop_issues`?"),
        ("{when: \"'Admin' in tool.tags\", then: deny}", "never holds", "did you mean `admin`?"),
        ("{when: \"tool.source == 'apl'\", then: deny}", "never is", "did you mean `api`?"),
        ("{when: \"tool.name == 'api__drop_issues'\", then: deny}", "never is", "did you mean `drop_issues`?"),
        ("{when: ! tool.read_only, then: deny}", "for a tag", "put quotes"),
        ("{when: !tool.read_only && true, then: deny}", "for a tag", "put quotes"),
        ("{when: tool.read_only, then: allow}", "must end in a rule without conditions", "{then: deny}"),
        ("{then: allow}, {tools: drop_issues, then: deny}", "can never apply", "last"),
    ] {
        tracker.bind(&format!("rules: [{rule}]"));
        tracker.call("drop_issues", web()).exits(2).says("bindings.yaml:1").says(cause).says(fix);
    }
    tracker.project.write("bindings.yaml", r#"{"mcpServers": {}, "rules": [{"then": "deny"}]}"#);
    tracker.call("drop_issues", web()).exits(2).says("`rules` has no effect");
    assert!(tracker.sent().is_empty());
}

#[test]
fn a_flag_that_matches_nothing_refuses_to_start() {
    let tracker = Tracker::new("");
    tracker
        .greentic(&["tools", "api.json", "--exclude", "dropIssues"])
        .ok()
        .prints("open_issue")
        .never_shows("drop_issues");
    for flag in ["--exclude", "--ask"] {
        tracker.greentic(&["serve", "api.json", flag, "dorp_*"]).exits(2).says("`dorp_*` matches no tool").says(flag);
    }
}

#[test]
fn a_pattern_is_checked_against_a_server_that_answers_and_one_that_is_down_stops_nobody() {
    let elsewhere = Project::new();
    // With --strict it has compiled before it listens, so it lists at once.
    let remote = Served::http(&elsewhere, &[&guest("lab"), "--no-prefix", "--strict"]);
    let tracker = Tracker::new("");
    let bind = |pattern: &str| {
        let servers = json!([{"name": "crm", "endpoint": remote.url()}]);
        tracker.bind(&format!("mcp: {{servers: {servers}}}\nrules: [{{tools: {pattern}, then: deny}}]"));
    };
    bind("crm__ehco");
    tracker.greentic(&["serve", "api.json"]).exits(2).says("did you mean `crm__echo`?");
    bind("crm__echo");
    tracker.greentic(&["call", "mcp:crm#echo"]).exits(1).says("`crm__echo` is denied");

    let down = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    tracker.bind(&format!(
        "mcp: {{servers: [{{name: crm, endpoint: 'http://{down}/mcp'}}]}}\nrules: [{{tools: crm__echo, then: deny}}]"
    ));
    tracker.greentic(&["serve", "api.json", "--exclude", "dorp_issues"]).exits(2).says("did you mean `drop_issues`?");
    let mut served = serve(&tracker, &["api.json"]);
    served.says("`crm` has not listed its tools");
    assert_eq!(served.call("api__list_issues", web())["result"]["isError"], false);
}

#[test]
fn the_doctor_reports_every_slip_and_every_rule_that_decides_nothing() {
    let tracker = Tracker::new(super::ONE_REPOSITORY);
    assert_eq!(tracker.greentic(&["doctor", "api.json", "--json"]).ok().json()["findings"], json!([]));
    tracker.bind(
        "rules:
  - {tools: [dorp_issues, opne_issue], then: deny}
  - {when: \"tool.method == 'DELETE' && tool.read_only\", then: deny}
  - {tools: open_issue, when: \"args.rpeo != 'web'\", then: deny}",
    );
    let report = tracker.greentic(&["doctor", "api.json", "--json"]).exits(1).json();
    let found: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|it| json!([it["code"], it["line"]])).collect();
    assert_eq!(
        json!(found),
        json!([["unmatched-pattern", 2], ["unmatched-pattern", 2], ["unused-rule", 3], ["unknown-argument", 4]])
    );
}
