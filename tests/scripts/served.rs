//! `greentic serve --scripts`.

use serde_json::json;

use crate::serve::client::{Served, call, message, text};
use crate::support::{Api, Tracker};

fn serve(tracker: &Tracker, flags: &[&str]) -> Served {
    Served::stdio(&tracker.project, &[&["api.json", "--bindings", "bindings.yaml"], flags].concat())
}

#[test]
fn five_tools_are_listed_and_only_with_the_flag() {
    let tracker = Tracker::new("");
    let mut served = serve(&tracker, &["--scripts"]);
    assert_eq!(served.listed_names(), ["search_tools", "describe_tool", "call_tool", "read_result", "run_script"]);
    assert!(served.ask(message(1, "tools/list", json!({}))).to_string().len() < 4000);
    assert_eq!(serve(&tracker, &["--scripts", "--read-only"]).listed_names().len(), 5);
    assert_eq!(serve(&tracker, &["--scripts", "--exclude", "run_script"]).listed_names().len(), 4);
    for flags in [&[][..], &["--search"]] {
        let refused = serve(&tracker, flags).call("run_script", json!({"code": "return 1"}));
        assert!(refused["error"]["message"].as_str().unwrap().contains("no tool `run_script`"), "{refused}");
    }
}

#[test]
fn what_a_search_shows_can_be_run_as_it_stands() {
    let tracker = Tracker::at(Api::replying(json!([{"title": "One"}])), "");
    for flags in [&["--scripts"][..], &["--scripts", "--no-prefix"]] {
        let mut served = serve(&tracker, flags);
        assert!(text(&served.call("search_tools", json!({"query": "list issues"}))).contains("tools.api.list_issues("));
        assert!(
            text(&served.call("describe_tool", json!({"name": "tools.api.open_issue"}))).contains("title?: string")
        );
        let code = "console.log('hi'); return (await tools.api.list_issues({repo: 'web'}))[0].title";
        let reply = served.call("run_script", json!({"code": code}));
        assert_eq!(
            (&*text(&reply), &reply["result"]["isError"]),
            ("One\nnote: the script printed:\nhi", &json!(false))
        );
    }
}

#[test]
fn a_script_reaches_only_what_its_client_is_offered() {
    let tracker = Tracker::new("");
    let mut served = serve(&tracker, &["--scripts", "--include", "list_*"]);
    for code in ["await tools.api.drop_issues({repo: 'web'})", "await call('drop_issues', {repo: 'web'})"] {
        let said = text(&served.call("run_script", json!({"code": code})));
        assert!(said.contains("there is no tool") && !said.contains("open_issue"), "{said}");
    }
    served.call("run_script", json!({"code": "await tools.api.list_issues({repo: 'web'})"}));
    assert_eq!(tracker.sent(), ["GET /web/issues"]);
}

#[test]
fn a_remote_callers_script_is_told_no_path_or_flag_and_its_failure_lists_its_writes() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, then: deny}]");
    let served = Served::http(&tracker.project, &["api.json", "--scripts", "--bindings", "bindings.yaml"]);
    let code = "await tools.api.open_issue({repo: 'web'});
        await tools.api.drop_issues({repo: 'web'}).catch(error => { console.log(error.message, {...error}); throw error })";
    let reply = served.post(&call(1, "run_script", json!({"code": code})), &[]).message();
    let meta = &reply["result"]["_meta"];
    assert_eq!([&meta["greentic/error"], &meta["greentic/writes"][0]["tool"]], ["denied", "api__open_issue"]);
    assert!(text(&reply).contains("It printed:") && !reply.to_string().contains("bindings.yaml"), "{reply}");
}

#[test]
fn nothing_passes_between_scripts_and_a_busy_one_holds_up_no_other() {
    let tracker = Tracker::new("scripts: {compute_ms: 100000}");
    let mut served = serve(&tracker, &["--scripts"]);
    served.call("run_script", json!({"code": "globalThis.left = Array.prototype.left = 1; return 1"}));
    served.send(call(2, "run_script", json!({"code": "for (;;) {}"})));
    let reply = served.call("run_script", json!({"code": "return [typeof left, typeof [].left]"}));
    assert_eq!(text(&reply), r#"["undefined","undefined"]"#);
}
