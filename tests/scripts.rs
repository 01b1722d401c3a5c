//! Scripts, from the shell, an MCP client and a flow.

mod approvals;
mod limits;
mod nodes;
mod served;

use std::sync::Barrier;

use serde_json::json;

use crate::support::{Api, KEY, Project, Run, Tracker, json_reply, reply};

fn script(tracker: &Tracker, code: &str) -> Run {
    tracker.greentic(&["script", "api.json", "-e", code])
}

/// A script with no tools.
fn plain(code: &str) -> Run {
    Project::new().greentic(&["script", "-e", code])
}

#[test]
fn a_script_calls_tools_and_gives_only_what_it_returns() {
    let issues = json!([{"number": 1, "comments": 0}, {"number": 2, "comments": 3}]);
    let tracker = Tracker::at(Api::replying(issues), "");
    let code = "const open = await tools.api.list_issues({repo: input.repo});
        console.log('found', open.length, {first: open[0]});
        for (const {number} of open.filter(issue => !issue.comments)) await tools.api.open_issue({repo: 'web', title: `#${number}`});
        return open.map(issue => issue.number);";
    let run = tracker.greentic(&["script", "api.json", "-e", code, "--input", r#"{"repo":"web"}"#]).ok();
    assert_eq!(run.says(r#"[script] found 2 {"first":{"number":1,"comments":0}}"#).json(), json!([1, 2]));
    assert_eq!(tracker.sent(), ["GET /web/issues", "POST /web/issues"]);
    assert_eq!(tracker.api.requests()[1].header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(tracker.audit(&[])[0]["via"], json!(["script__run_script"]));
}

#[test]
fn calls_overlap_under_promise_all() {
    let all_have_come = Barrier::new(20);
    let api = Api::start(move |request| (all_have_come.wait(), json_reply(json!({"at": request.target}))).1);
    let code =
        "const all = await Promise.all(Array.from({length: 20}, (_, n) => tools.api.list_issues({repo: `r${n}`})));
        return all.at(-1).at";
    script(&Tracker::at(api, ""), code).ok().prints("/r19/issues");
}

#[test]
fn call_gives_the_headers_and_an_error_has_its_kind_status_and_payload() {
    let tracker = Tracker::at(
        Api::start(|request| match &*request.method {
            "GET" => reply(200, &[("content-type", "application/json"), ("x-total-count", "7")], "[]"),
            _ => reply(422, &[("content-type", "application/json")], r#"{"field":"title"}"#),
        }),
        "",
    );
    let code = "const {payload, meta} = await call('api__list_issues', {repo: 'web'});
        const error = await tools.api.open_issue({repo: 'web'}).catch(error => error);
        return [payload, JSON.stringify(meta).includes('x-total-count'), error instanceof Error, error.kind, error.status, error.payload]";
    assert_eq!(script(&tracker, code).ok().json(), json!([[], true, true, "tool_error", 422, {"field": "title"}]));
}

#[test]
fn a_long_integer_keeps_its_digits_and_a_rounded_one_is_never_sent() {
    let body = r#"{"id":9007199254740993,"small":5,"text":"12345678901234567890"}"#;
    let tracker = Tracker::at(Api::start(move |_| reply(200, &[("content-type", "application/json")], body)), "");
    let code = "const got = await tools.api.list_issues({repo: 'web'});
        await tools.api.list_issues({repo: `${got.id}`});
        await tools.api.open_issue({repo: 'web', title: JSON.stringify({id: got.id})});
        await tools.api.list_issues({repo: got.id});
        return got";
    assert_eq!(script(&tracker, code).ok().json().to_string(), body);
    assert_eq!([&tracker.sent()[1], &tracker.sent()[3]], ["GET /9007199254740993/issues"; 2]);
    assert_eq!(tracker.api.requests()[2].json()["title"], r#"{"id":9007199254740993}"#);
    script(&tracker, "await tools.api.list_issues({repo: 9007199254740993})").exits(1).says("write it as a BigInt");
    script(&tracker, "await tools.api.list_issues({repo: 0 / 0})").exits(1).says("`repo` is NaN");
    assert_eq!(tracker.sent().len(), 4);
}

#[test]
fn a_failure_shows_the_scripts_own_lines_and_its_writes() {
    let tracker = Tracker::new("");
    let code = "function title(issue) {\n  return issue.nope.title;\n}\nawait tools.api.open_issue({repo: 'web', pin: 'hunter2-hunter2'});\ntitle({});";
    (script(&tracker, code).exits(1).says("TypeError"))
        .says("at line 2, in title: return issue.nope.title;")
        .says("at line 5: title({});")
        .says(r#"made: api__open_issue {"repo":"web""#)
        .never_shows("hunter2");
    let report = tracker.greentic(&["script", "api.json", "--json", "-e", code]).exits(1).json();
    assert_eq!([&report["writes"][0]["outcome"], &report["error"]["may_have_written"]], [&json!("made"), &json!(true)]);
    script(&tracker, "\n\nconst n: number = 1").exits(2).says("SyntaxError").says("at line 3: const n: number = 1");
    script(&tracker, "if (true) {").exits(2).says("is not closed");
    script(&tracker, "throw 'no'").exits(1).says("uncaught no").says("It made no writes.");
}

#[test]
fn a_misspelt_name_gets_a_suggestion_and_its_line() {
    let tracker = Tracker::new("");
    (script(&tracker, "\nawait tools.api.listIssues({repo: 'web'})").exits(1))
        .says("did you mean `tools.api.list_issues`?")
        .says("at line 2:");
    script(&tracker, "await tools.apj.list_issues({})").exits(1).says("did you mean `api`?");
    script(&tracker, "await call('api__list_isues')").exits(1).says("did you mean `api__list_issues`?");
    script(&tracker, "await tools.api.list_issues('web')").exits(1).says("takes one object");
    tracker.project.copy(tracker.project.path("api.json"), "my-api.json");
    tracker.greentic(&["script", "my-api.json", "-e", "await tools.my_api.list_issues({repo: 'web'})"]).ok();
}

#[test]
fn rules_bind_each_call_and_can_name_scripts_as_a_whole() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, when: \"'script__run_script' in via\", then: deny}]");
    tracker.call("drop_issues", json!({"repo": "web"})).ok();
    let code = "return await tools.api.drop_issues({repo: 'web'}).catch(error => error.kind)";
    script(&tracker, code).ok().prints("denied");
    tracker.bind("");
    tracker.greentic(&["script", "api.json", "--read-only", "-e", code]).ok().prints("denied");
    tracker.greentic(&["script", "api.json", "--exclude", "run_script", "-e", code]).exits(1).says("is denied");
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn a_script_has_no_way_out_but_its_tools_and_never_sees_a_key() {
    let api = Api::start(|request| json_reply(json!({"seen": request.header("authorization")})));
    let tracker = Tracker::at(api, "");
    let code = "return [typeof process, typeof std, typeof os, (await tools.api.list_issues({repo: 'web'})).seen.split('').join(' ')]";
    script(&tracker, code).ok().prints("[ s e c r e t ]").says("matched a secret").never_shows("s 3 c r");
    plain("await fetch('http://127.0.0.1:1/')").exits(1).says("has no `fetch`");
    plain("await import('fs')").exits(1);
}

#[test]
fn nothing_that_a_script_forgot_to_await_is_lost_in_silence() {
    let api = Api::start(|request| reply(if request.target.contains("bad") { 500 } else { 200 }, &[], ""));
    let tracker = Tracker::at(api, "");
    script(&tracker, "['a', 'b'].forEach(async repo => await tools.api.open_issue({repo})); return 1").ok();
    assert_eq!(tracker.sent().len(), 2);
    script(&tracker, "tools.api.open_issue({repo: 'bad'}); return 1").exits(1).says("may have been made");
    script(&tracker, "return {late: tools.api.list_issues({repo: 'a'})}").exits(1).says("`await` it");
    plain("setTimeout(() => {}, 60000); return 1").ok().says("ended before 1 of its timers");
    plain("await new Promise(() => {})").exits(1).says("nothing can settle");
    plain("```js\nreturn structuredClone({a: [new Set([1])]}).a[0].has(1)\n```").ok().prints("true");
    plain("async () => 1").ok().says("do not wrap it");
    plain("1 + 1").ok().says("end it with `return`");
}

#[test]
fn modern_javascript_and_the_usual_helpers_work() {
    let code = "class Box { #n = 1; get n() { return this.#n } }
        const input = 'shadowed', before = Date.now();
        await new Promise(done => setTimeout(done, 30));
        return [new Box().n, Object.groupBy([1, 2, 3], n => n % 2 ? 'odd' : 'even'), new Set([1, 1]), new Map([['a', 2n ** 64n]]),
            new TextDecoder().decode(Uint8Array.fromBase64('bsOp')), new TextEncoder().encode('é').toBase64(), atob(btoa('x')),
            'a1'.match(/(?<n>\\d)/v).groups.n, Date.now() - before >= 29, new Date().getFullYear() > 2025,
            crypto.randomUUID().length, Math.random() !== Math.random()]";
    let expected =
        r#"[1,{"odd":[1,3],"even":[2]},[1],{"a":18446744073709551616},"né","w6k=","x","1",true,true,36,true]"#;
    assert_eq!(plain(code).ok().json().to_string(), expected);
    assert_ne!(plain("return Math.random()").ok().stdout, plain("return Math.random()").ok().stdout);
}

#[test]
fn a_file_runs_as_an_editor_saved_it() {
    let project = Project::new();
    project.write("a.js", "\u{feff}#!/usr/bin/env greentic\r\nreturn `a\r\nb` // the end").write("latin.js", b"'\xe9'");
    assert_eq!(project.greentic(&["script", "--file", "a.js"]).ok().stdout, "a\nb\n");
    project.greentic(&["script", "--file", "latin.js"]).exits(2).says("latin.js").says("not UTF-8");
    Run::with_stdin(project.command("greentic").args(["script", "--file", "-"]), "return 7").ok().prints("7");
}

#[test]
fn a_recording_replays_a_script_that_uses_the_clock_and_random_numbers() {
    let api = Api::start(|request| {
        std::thread::sleep(std::time::Duration::from_millis(if request.target.contains("slow") { 100 } else { 0 }));
        json_reply(json!({"got": String::from_utf8_lossy(&request.body)}))
    });
    let tracker = Tracker::at(api, "");
    let code = "return await Promise.all(['slow', 'quick'].map(async repo => {
        await tools.api.list_issues({repo});
        return await tools.api.open_issue({repo, title: `${Date.now()} ${Math.random()}`});
    }))";
    let recorded = tracker.greentic(&["script", "api.json", "-e", code, "--record", "tape.yaml"]).ok();
    let replayed = tracker.project.greentic(&["script", "api.json", "-e", code, "--replay", "tape.yaml"]).ok();
    assert_eq!((replayed.stdout, tracker.sent().len()), (recorded.stdout, 4));
}

#[test]
fn a_write_is_left_out_of_a_failure_only_if_its_api_turned_it_down() {
    let api = Api::start(|request| match &*request.target {
        "/moved/issues" => reply(303, &[("location", "/gone")], ""),
        _ => reply(404, &[], ""),
    });
    let tracker = Tracker::at(api, "");
    script(&tracker, "await tools.api.open_issue({repo: 'none'})").exits(1).says("It made no writes.");
    script(&tracker, "await tools.api.open_issue({repo: 'moved'})")
        .exits(1)
        .says("may have been made: api__open_issue");
}

#[test]
fn no_number_changes_in_silence() {
    let tracker =
        Tracker::at(Api::start(|request| reply(200, &[], request.target.split('/').nth(1).unwrap().to_owned())), "");
    let code =
        "const replies = await Promise.all(['1.10', '12e3', '1.5', '7'].map(repo => tools.api.list_issues({repo})));
        return [...replies, JSON.parse('[9007199254740993]')[0], JSON.parse('[1]', (_, n) => n === 1 ? 2 : n)[0]]";
    assert_eq!(script(&tracker, code).ok().json().to_string(), r#"["1.10","12e3",1.5,7,9007199254740993,2]"#);
    script(&tracker, "await tools.api.list_issues({repo: Number(10n ** 25n / 3n)})").exits(1).says("as a BigInt");
}

#[test]
fn a_main_function_that_is_not_awaited_still_runs_to_its_end() {
    let tracker = Tracker::new("");
    let code = "async function main() {
        for (const repo of 'abc') { await tools.api.open_issue({repo}); await new Promise(done => setTimeout(done, 5)) }
    }
    main()";
    script(&tracker, code).ok();
    assert_eq!(tracker.sent().len(), 3);
}
