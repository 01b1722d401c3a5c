//! Scripts that wait for a person. No finished call is repeated, whoever is asked.

use std::time::Duration;

use serde_json::{Value, json};

use super::script;
use crate::approvals::{accept, approve, respond, waiting};
use crate::serve::client::{Served, call, initialize, stateless, text};
use crate::support::{Api, Tracker, json_reply};

pub(super) const ASK: &str = "rules: [{tools: drop_issues, then: ask}]";

/// Its later requests depend on the clock, on random numbers and on which of two calls ends first.
pub(super) const CHANCY: &str = "const order = [];
    await Promise.all(['slow', 'quick'].map(repo => tools.api.list_issues({repo}).then(() => order.push(repo))));
    await new Promise(done => setTimeout(done, 5));
    const tag = `${order}-${Date.now()}-${Math.random()}`;
    console.log('before');
    await tools.api.open_issue({repo: 'web', title: tag});
    await tools.api.drop_issues({repo: tag}).catch(error => console.log(error.kind));
    return tag";

pub(super) fn tracker() -> Tracker {
    let answer = |request: &crate::support::Received| {
        std::thread::sleep(Duration::from_millis(if request.target.contains("slow") { 200 } else { 0 }));
        json_reply(json!({}))
    };
    Tracker::at(Api::start(answer), ASK)
}

/// Checks that each call of [`CHANCY`] was made once, with the tag that it returned.
#[track_caller]
pub(super) fn assert_ran_once(tracker: &Tracker, result: &str) {
    let requests = tracker.api.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| &request.method)), ["GET", "GET", "POST", "DELETE"]);
    let tag = requests[2].json()["title"].as_str().unwrap().to_owned();
    assert!(result.contains(&tag), "{tag} in {result}");
    assert_eq!(requests[3].target.replace("%2C", ","), format!("/{tag}/issues"));
}

fn serve(tracker: &Tracker) -> Served {
    Served::start(&tracker.project, &["api.json", "--scripts", "--bindings", "bindings.yaml"])
}

fn yes() -> Value {
    accept(json!({"approve": true}))
}

#[test]
fn the_same_script_goes_on_in_another_process_after_greentic_approvals() {
    let tracker = tracker();
    script(&tracker, CHANCY).exits(1).says("run the same script again").says("made: api__open_issue").says("before");
    script(&tracker, CHANCY).exits(1).says("needs a person's approval");
    assert!(approve(&tracker).contains("through script__run_script"));
    assert_ran_once(
        &tracker,
        &script(&tracker, &(CHANCY.replace('\'', "\"").replace("    ", "\t") + ";\n"))
            .ok()
            .never_shows("before")
            .stdout,
    );
    script(&tracker, CHANCY).exits(1);
    assert_eq!(tracker.sent().len(), 7, "a script that has ended starts afresh");
}

#[test]
fn a_person_at_the_terminal_is_asked() {
    let tracker = tracker();
    let args = ["script", "api.json", "-e", CHANCY, "--bindings", "bindings.yaml"];
    let (code, screen) = tracker.at_terminal(&args).answer("[y/N]", "y").finish();
    assert_eq!((code, screen.matches("[script] before").count()), (0, 1), "{screen}");
    assert_ran_once(&tracker, &screen);
}

#[test]
fn an_older_client_is_asked_by_a_form() {
    let tracker = tracker();
    let mut served = serve(&tracker);
    served.ask(initialize("2025-11-25", json!({"elicitation": {}})));
    let question = served.call("run_script", json!({"code": CHANCY}));
    assert!(question["params"]["message"].as_str().unwrap().contains("api__drop_issues"));
    let result = text(&respond(&mut served, &question, yes()));
    assert_eq!(result.matches("before").count(), 1, "{result}");
    assert_ran_once(&tracker, &result);
}

#[test]
fn a_stateless_client_is_asked_and_carries_none_of_the_journal() {
    let tracker = tracker();
    let (mut served, mut request) = (serve(&tracker), stateless(call(1, "run_script", json!({"code": CHANCY}))));
    let asked = served.ask(request.clone());
    request["params"]["requestState"] = asked["result"]["requestState"].clone();
    request["params"]["inputResponses"] = json!({"approval": yes()});
    assert_ran_once(&tracker, &text(&served.ask(request.clone())));
    assert!(served.ask(request)["error"]["message"].as_str().unwrap().contains("has been used"));
}

#[test]
fn a_no_is_thrown_into_the_script_even_if_the_rule_has_gone() {
    let tracker = tracker();
    script(&tracker, CHANCY).exits(1).never_shows("[script] needs_approval");
    tracker.project.greentic(&["approvals", "reject", waiting(&tracker)[0]["id"].as_str().unwrap()]).ok();
    tracker.bind("");
    script(&tracker, CHANCY).ok().says("[script] denied");
    assert_eq!(tracker.sent().len(), 3);
}

#[test]
fn calls_that_wait_together_are_each_approved_and_each_made_once() {
    let tracker = tracker();
    let mut served = serve(&tracker);
    served.ask(initialize("2025-11-25", json!({"elicitation": {}})));
    let code = "const drops = ['a', 'b', 'c'].map(repo => tools.api.drop_issues({repo}));
        const all = await Promise.allSettled([tools.api.open_issue({repo: 'slow'}), ...drops]);
        return all.map(ended => ended.reason?.kind ?? 'ok').join()";
    let mut message = served.call("run_script", json!({"code": code}));
    assert_eq!(waiting(&tracker).len(), 3);
    for answer in [yes(), accept(json!({"approve": false})), yes()] {
        message = respond(&mut served, &message, answer);
    }
    assert_eq!(text(&message), "ok,ok,denied,ok");
    assert_eq!(tracker.sent(), ["POST /slow/issues", "DELETE /a/issues", "DELETE /c/issues"]);
}

#[test]
fn a_script_that_waits_is_not_taken_up_by_another_caller_input_or_server() {
    let (tracker, other) = (tracker(), Api::replying(json!({})));
    let code = "await tools.api.open_issue({repo: 'web'}); await tools.api.drop_issues({repo: 'web'})";
    script(&tracker, code).exits(1);
    tracker.greentic(&["script", "api.json", "-e", code, "--input", "1"]).exits(1);
    let remote = Served::http(&tracker.project, &["api.json", "--scripts", "--bindings", "bindings.yaml"]);
    assert!(
        text(&remote.post(&call(1, "run_script", json!({"code": code})), &[]).message()).contains("needs a person")
    );
    assert_eq!(tracker.sent().len(), 3);
    tracker.bind(&format!("{ASK}\nenv: {{set: {{MCP_BASE_URL: '{}'}}}}", other.origin));
    script(&tracker, code).exits(1).says("had another address");
    tracker.bind(ASK);
    script(&tracker, code).exits(1).says("needs a person");
    assert_eq!((tracker.sent().len(), other.requests().len()), (3, 0));
}

#[test]
fn a_whole_script_can_need_an_approval_which_shows_its_code() {
    let tracker = Tracker::new("rules: [{tools: run_script, then: ask}]");
    let code = "await tools.api.open_issue({repo: 'web'})";
    script(&tracker, code).exits(1);
    assert!(tracker.sent().is_empty() && approve(&tracker).contains(code));
    script(&tracker, code).ok();
}

#[test]
fn a_client_that_cannot_show_the_form_is_still_told_the_writes() {
    let tracker = tracker();
    let mut served = serve(&tracker);
    served.ask(initialize("2025-11-25", json!({"elicitation": {}})));
    let question = served.call("run_script", json!({"code": CHANCY}));
    let reply = served.ask(json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -32601, "message": "no"}}));
    assert!(
        text(&reply).contains("did not show the form") && text(&reply).contains("made: api__open_issue"),
        "{reply}"
    );
    assert_eq!(reply["result"]["_meta"]["greentic/approval"], waiting(&tracker)[0]["id"]);
}
