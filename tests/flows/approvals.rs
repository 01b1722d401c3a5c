//! Runs that wait for a person.

use serde_json::{Value, json};

use crate::support::{Run, Tracker};

const ASK: &str = "rules: [{tools: drop_issues, then: ask}]";

/// A run of `pack` that waits for an approval.
pub(crate) struct Stopped<'t> {
    tracker: &'t Tracker,
    id: String,
    pub(crate) approval: Value,
}

impl<'t> Stopped<'t> {
    #[track_caller]
    pub(crate) fn start(tracker: &'t Tracker, input: Value) -> Self {
        Self::of(tracker, tracker.greentic(&["run", "pack", "--json", "--input", &input.to_string()]))
    }

    #[track_caller]
    pub(crate) fn of(tracker: &'t Tracker, run: Run) -> Self {
        let waiting = run.exits(3).json()["waiting"].take();
        Self { tracker, id: waiting["run_id"].as_str().unwrap().to_owned(), approval: waiting["approval"].clone() }
    }

    #[track_caller]
    pub(crate) fn approve(self) -> Self {
        let args = ["approvals", "approve", self.approval["id"].as_str().unwrap()];
        let (code, screen) = self.tracker.at_terminal(&args).answer("[y/N]", "y").finish();
        assert_eq!(code, 0, "{screen}");
        self
    }

    #[track_caller]
    pub(crate) fn reject(self) -> Self {
        self.tracker.project.greentic(&["approvals", "reject", self.approval["id"].as_str().unwrap()]).ok();
        self
    }

    /// Every resume tries to pass off an answer, and to change the input.
    pub(crate) fn resume(&self) -> Run {
        let reply = r#"{"approve": true, "repo": "changed"}"#;
        self.tracker.greentic(&["run", "pack", "--json", "--resume", &self.id, "--input", reply])
    }

    #[track_caller]
    pub(crate) fn waits_again(self) -> Self {
        Self::of(self.tracker, self.resume())
    }
}

#[test]
fn an_approval_stops_the_run_at_any_depth_and_no_error_route_takes_it() {
    let tracker = Tracker::new(ASK);
    let main =
        "{each: {for_each: {items: [a, b], on_error: continue}, flow.call: {flow: inner, input: {repo: '{{item}}'}},
        routing: [{status: error, to: oops}, out]}, oops: {flow.return: {payload: oops}}}";
    let inner = "{open: {api.open_issue: {repo: in.repo}, routing: drop},
        drop: {api.drop_issues: {repo: '{{in.repo}}{{now.epoch_ms}}'}, routing: [{status: error, out: true}, {to: last}]},
        last: {flow.return: {payload: in.repo}}}";
    tracker.pack(&[("main", main), ("inner", inner)]);
    let first = Stopped::start(&tracker, json!({}));
    assert_eq!(first.approval["via"], json!(["pack__main", "pack__inner"]));
    let shown = first.approval.clone();
    let first = first.waits_again();
    assert_eq!((&first.approval, tracker.sent().len()), (&shown, 2));

    let second = first.approve().waits_again();
    let deletes =
        [&shown, &second.approval].map(|it| format!("DELETE /{}/issues", it["arguments"]["repo"].as_str().unwrap()));
    assert_eq!(tracker.sent()[2..], deletes[..1]);
    assert_eq!(second.approve().resume().ok().json()["result"], json!(["a", "b"]));
    assert_eq!(tracker.sent()[2..], deletes);
}

#[test]
fn items_that_are_approved_together_go_on_in_one_resume() {
    let tracker = Tracker::new(ASK);
    let inner = "{open: {api.open_issue: {repo: in.repo}, routing: drop}, drop: {api.drop_issues: {repo: in.repo}}}";
    tracker.pack(&[
        ("main", "{each: {for_each: [a, b, c], flow.call: {flow: inner, input: {repo: '{{item}}'}}}}"),
        ("inner", inner),
    ]);
    let mut stopped = Stopped::start(&tracker, json!({}));
    for approval in tracker.project.greentic(&["approvals", "list", "--json"]).json()["approvals"].as_array().unwrap() {
        stopped = Stopped { approval: approval.clone(), ..stopped }.approve();
    }
    stopped.resume().ok();
    assert_eq!(tracker.sent()[3..], ["DELETE /a/issues", "DELETE /b/issues", "DELETE /c/issues"]);
}

#[test]
fn a_rejection_is_a_denial_that_a_route_may_take() {
    let tracker = Tracker::new(ASK);
    let routed = "{drop: {api.drop_issues: {repo: web}, routing: [{status: error, to: why}]}, why: {flow.return: {payload: '{{error.kind}}'}}}";
    tracker.pack(&[("main", routed)]);
    assert_eq!(Stopped::start(&tracker, json!({})).reject().resume().ok().json()["result"], "denied");

    tracker.pack(&[("main", "{drop: {api.drop_issues: {repo: web}}}")]);
    let stopped = Stopped::start(&tracker, json!({})).reject();
    stopped.resume().exits(1).says("did not approve");
    stopped.resume().exits(2).says("is waiting");
    assert!(tracker.sent().is_empty());
}

#[test]
fn a_flow_that_a_rule_names_is_approved_once_with_its_input() {
    let tracker = Tracker::new("rules: [{tools: [pack__main, pack__inner], then: ask}]");
    let inner = "{sure: {confirm: 'Sure?', routing: open}, open: {api.open_issue: {repo: in.repo}}}";
    tracker.pack(&[("main", "{a: {flow.call: {flow: inner, input: {repo: in.repo}}}}"), ("inner", inner)]);
    let mut stopped = Stopped::start(&tracker, json!({"repo": "web"}));
    for tool in ["pack__main", "pack__inner"] {
        assert_eq!(
            [&stopped.approval["tool"], &stopped.approval["arguments"]],
            [&json!(tool), &json!({"repo": "web"})]
        );
        stopped = stopped.waits_again().approve().waits_again();
    }
    assert_eq!(stopped.approval["reason"], "Sure?");
    stopped.approve().resume().ok();
    assert_eq!(tracker.sent(), ["POST /web/issues"]);
}

#[test]
fn at_a_terminal_each_visit_of_a_confirm_asks_and_leaves_prev_as_it_was() {
    let tracker = Tracker::new("");
    let main = "{name: {data.transform: in.repo, routing: sure}, sure: {confirm: 'Drop {{prev}}?', routing: drop},
        drop: {api.drop_issues: {repo: '{{prev}}'}, routing: name}}";
    let args = ["run", "pack", "--input", r#"{"repo": "web"}"#, "--bindings", "bindings.yaml"];
    let mut terminal = tracker.pack(&[("main", main)]).at_terminal(&args);
    let (code, screen) = terminal.answer("[y/N]", "y").answer("[y/N]", "y").answer("[y/N]", "").finish();
    assert!(
        code == 1 && screen.matches("asks: Drop web?").count() == 3 && screen.contains("did not approve"),
        "{screen}"
    );
    assert_eq!(tracker.sent(), ["DELETE /web/issues"; 2]);

    let (code, screen) = tracker.at_terminal(&args).answer("[y/N]", "\u{4}").finish();
    assert!(code == 3 && screen.contains("Run id: "), "{screen}");
}

#[test]
fn an_unattended_run_says_how_to_approve_and_how_to_go_on() {
    let tracker = Tracker::new(ASK);
    tracker.pack(&[("main", "{drop: {api.drop_issues: {repo: web}}}")]);
    let last = super::events(&tracker.greentic(&["run", "pack", "--events"]).exits(3), &["waiting"]).remove(0);
    assert!(last["approval"]["question"].as_str().unwrap().contains(r#""repo": "web""#), "{last}");
    let id = last["approval"]["id"].as_str().unwrap();
    let run = tracker.greentic(&["run", "pack"]).exits(3).prints("Allow this call of `pack__drop_issues`?").prints(id);
    let resume = format!("--resume {}", run.stdout.trim_end().rsplit(' ').next().unwrap());
    run.says(&format!("greentic approvals approve {id}")).says(&resume);
}

#[test]
fn confirm_takes_only_text() {
    for (node, fault) in [
        ("{confirm: {text: 'Sure?'}}", "takes the text of its question"),
        ("{confirm: ' '}", "takes the text of its question"),
        ("{confirm: '{{nowhere.x}}'}", "does not start from a node or a root"),
        ("{confirm: 'Sure?', for_each: [1]}", "`for_each` has no effect"),
        ("{confrim: 'Sure?'}", "did you mean `confirm`?"),
    ] {
        super::run_flow(&format!("nodes: {{a: {node}}}"), json!({})).exits(1).says(fault);
    }
}

#[test]
fn a_failure_says_whether_any_call_of_the_whole_run_wrote() {
    for (tool, wrote) in [("list_issues", false), ("open_issue", true)] {
        let tracker = Tracker::new("");
        let nodes = |between: &str| {
            format!(
                "{{a: {{api.{tool}: {{repo: web}}, routing: b}}, b: {{{between}, routing: c}}, c: {{data.transform: 1 / 0}}}}"
            )
        };
        tracker.pack(&[("main", &nodes("emit.log: 1"))]);
        let called = tracker.greentic(&["call", "pack", "main", "--json"]).exits(1).json();
        assert_eq!(called["error"]["may_have_written"], wrote, "{called}");

        tracker.pack(&[("main", &nodes("confirm: 'Sure?'"))]);
        let stopped = Stopped::start(&tracker, json!({})).approve();
        let resumed = tracker.greentic(&["run", "pack", "--events", "--resume", &stopped.id]).exits(1);
        assert_eq!(super::events(&resumed, &["error"])[0]["error"]["may_have_written"], wrote);
    }
}
