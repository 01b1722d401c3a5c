//! The bound on what a client reads from one call, and `read_result`.

use serde_json::{Value, json};

use crate::serve::client::{Served, text};
use crate::support::{Api, Project, Tracker, guest, json_reply, reply};

fn rows() -> Value {
    (0..3000).map(|id| json!({"id": id, "name": format!("row {id} 界界界界界界界界界界")})).collect()
}

fn serve(tracker: &Tracker, flags: &[&str]) -> Served {
    Served::stdio(&tracker.project, &[&["api.json", "--bindings", "bindings.yaml"], flags].concat())
}

fn web() -> Value {
    json!({"repo": "web"})
}

/// The first block of a reply, which must be within the default bound and be JSON.
#[track_caller]
fn page(reply: &Value) -> Value {
    assert!(text(reply).chars().count() <= 40_000);
    let first = reply["result"]["content"][0]["text"].as_str().unwrap();
    serde_json::from_str(first).unwrap_or_else(|error| panic!("{error}: {first:.500}"))
}

#[test]
fn a_long_result_becomes_an_outline_and_is_read_whole_without_another_request() {
    let tracker = Tracker::at(Api::replying(json!({"total": 3000, "rows": rows()})), "");
    let mut served = serve(&tracker, &[]);
    let reply = served.call("api__list_issues", web());
    let mut part = page(&reply);
    assert!(reply["result"]["structuredContent"].is_null() && part["note"].as_str().unwrap().contains("There is more"));
    assert_eq!(part["shape"], "{total: number, rows: Array<{id: number, name: string}>}");
    assert_eq!([&part["count"], &part["beside"]["r.total"]], [3000, 3000]);
    let (id, mut all) = (part["id"].clone(), Vec::new());
    loop {
        all.append(part["items"].as_array_mut().unwrap());
        let Some(offset) = part["next_offset"].as_u64() else { break };
        part = page(&served.call("read_result", json!({"id": id, "offset": offset})));
    }
    assert_eq!((Value::from(all), tracker.sent().len()), (rows(), 1));
}

#[test]
fn select_picks_from_a_kept_result_and_a_long_selection_is_paged_too() {
    let tracker = Tracker::at(Api::replying(rows()), "");
    let mut served = serve(&tracker, &[]);
    let id = page(&served.call("api__list_issues", web()))["id"].take();
    let mut select =
        |select: &str, offset: Value| served.call("read_result", json!({"id": id, "select": select, "offset": offset}));
    assert_eq!(
        page(&select("r.filter(row => row.id % 1000 === 7).map(row => row.id);", Value::Null)),
        json!([7, 1007, 2007])
    );
    assert_eq!(page(&select("{count: r.length}", Value::Null)), json!({"count": 3000}));
    assert_eq!(page(&select("r.map(row => row.name)", json!(2999)))["items"], json!([rows()[2999]["name"]]));
    assert!(text(&select("r.nope.x", Value::Null)).contains("`select` failed: TypeError"));
    assert!(text(&select("return r", Value::Null)).contains("one JavaScript expression"));
    assert!(text(&select("await tools.api.drop_issues({repo: 'web'})", Value::Null)).contains("there is no source"));
    assert!(text(&served.call("read_result", json!({"id": "r0"}))).contains("no result `r0` is kept"));
    assert_eq!(tracker.sent().len(), 1);
}

#[test]
fn call_tool_takes_select_and_a_bad_one_loses_nothing() {
    let tracker = Tracker::at(Api::replying(rows()), "");
    let mut served = serve(&tracker, &["--search"]);
    let mut open = |select: &str| {
        served.call("call_tool", json!({"name": "api__open_issue", "arguments": web(), "select": select}))
    };
    assert_eq!(text(&open("r.length")), "3000");
    assert_eq!(page(&open("r.nope"))["count"], 3000);
    let reply = open("r.nope.x");
    assert_eq!((&reply["result"]["isError"], &page(&reply)["count"]), (&json!(false), &json!(3000)));
    assert!(text(&reply).contains("the call succeeded, and is given without its `select`"));
}

#[test]
fn long_text_long_errors_and_a_scripts_result_are_bounded_too() {
    let prose = "A \"line\" of text.\n".repeat(5000);
    let body = prose.clone();
    let api = Api::start(move |request| match &*request.method {
        "GET" => reply(200, &[("content-type", "text/plain")], body.clone()),
        _ => reply(400, &[("content-type", "application/json")], json!({"errors": rows()}).to_string()),
    });
    let tracker = Tracker::at(api, "");
    let mut served = serve(&tracker, &["--scripts"]);
    let mut through = |name: &str| served.call("call_tool", json!({"name": name, "arguments": web()}));
    let (outline, refused) = (page(&through("api__list_issues")), through("api__open_issue"));
    assert!(prose.starts_with(outline["text"].as_str().unwrap()) && outline["count"] == prose.len());
    assert!(refused["result"]["isError"] == true && page(&refused)["id"].is_string());
    let lines = served.call("read_result", json!({"id": outline["id"], "select": "r.split('\\n').length"}));
    assert_eq!(text(&lines), "5001");
    let code = "console.log('seen'); return (await tools.api.list_issues({repo: 'web'})).split('\\n')";
    let reply = served.call("run_script", json!({"code": code}));
    assert!(page(&reply)["count"] == 5001 && text(&reply).ends_with("seen"));
}

#[test]
fn the_bound_is_exact_and_can_be_changed_or_lifted() {
    let api = Api::start(|request| {
        reply(200, &[("content-type", "text/plain")], "é".repeat(request.target[1..5].parse().unwrap()))
    });
    let tracker = Tracker::at(api, "");
    let mut served = serve(&tracker, &["--max-result", "2000"]);
    assert_eq!(text(&served.call("api__list_issues", json!({"repo": "2000"}))), "é".repeat(2000));
    assert_eq!(page(&served.call("api__list_issues", json!({"repo": "2001"})))["count"], 2001);
    assert_eq!(served.listed_names().last().unwrap(), "read_result");
    tracker.greentic(&["serve", "api.json", "--max-result", "10"]).exits(2).says("2000 or more, or `off`");

    let tracker = Tracker::at(Api::replying(rows()), "");
    let mut served = serve(&tracker, &["--max-result", "off"]);
    assert_eq!(text(&served.call("api__list_issues", web())), rows().to_string());
    assert!(!served.listed_names().contains(&"read_result".to_owned()));
}

#[test]
fn structured_content_stays_whole_only_where_a_client_validates_it() {
    let listing = json!({"tools": [
        {"name": "typed", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}},
        {"name": "read_result", "inputSchema": {"type": "object"}},
    ]});
    let whole = json!({"rows": rows()});
    let result = json!({"content": [{"type": "text", "text": whole.to_string()}], "structuredContent": whole});
    let (project, _server) = bound_to(listing, result);
    let mut served = Served::stdio(&project, &["--bindings", "b.json", "--no-prefix"]);
    assert_eq!(served.listed_names(), ["typed", "far__read_result", "read_result"]);
    let (typed, untyped) = (served.call("typed", json!({})), served.call("far__read_result", json!({})));
    assert_eq!((&typed["result"]["structuredContent"]["rows"], &page(&typed)["count"]), (&rows(), &json!(3000)));
    assert_eq!((&untyped["result"]["structuredContent"], &page(&untyped)["count"]), (&Value::Null, &json!(3000)));
}

#[test]
fn a_host_behind_another_gives_it_whole_results() {
    let project = Project::new();
    let inner = Served::http(&project, &[&guest("lab")]);
    project.write("b.json", json!({"mcpServers": {"inner": {"url": inner.url()}}}).to_string());
    let long = json!({"text": "x".repeat(50_000)});
    assert_eq!(project.call("mcp:inner", "lab__text", long, &["--bindings", "b.json"]).ok().stdout.len(), 50_001);
    project.greentic(&["tools", "--bindings", "b.json"]).ok().never_shows("read_result");
}

/// A project whose `b.json` binds the server `far`, which answers every call with `result`.
fn bound_to(listing: Value, result: Value) -> (Project, Api) {
    let server = Api::start(move |request| {
        let asked = request.json();
        let result = match asked["method"].as_str().unwrap() {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"]}),
            "tools/list" => listing.clone(),
            _ => result.clone(),
        };
        json_reply(json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}))
    });
    let project = Project::new();
    project.write("b.json", json!({"mcpServers": {"far": {"url": server.url("/mcp")}}}).to_string());
    (project, server)
}

#[test]
fn a_report_beside_other_structured_content_and_a_flood_of_links_are_bounded_and_kept() {
    let read = |result: Value, select: &str| {
        let (project, _server) =
            bound_to(json!({"tools": [{"name": "get", "inputSchema": {"type": "object"}}]}), result);
        let mut served = Served::stdio(&project, &["--bindings", "b.json"]);
        let reply = served.call("far__get", json!({}));
        assert!(reply.to_string().len() < 40_000);
        text(&served.call("read_result", json!({"id": page(&reply)["id"], "select": select})))
    };
    let both =
        json!({"content": [{"type": "text", "text": "x".repeat(12_000)}], "structuredContent": {"rows": rows()}});
    assert_eq!(read(both, "[r.text.length, r.structured.rows.length]"), "[12000,3000]");
    let links: Vec<_> =
        (0..3000).map(|n| json!({"type": "resource_link", "uri": format!("note://{n}"), "name": "A note"})).collect();
    assert_eq!(read(json!({"content": links}), "r.at(-1).uri"), "note://2999");
}

#[test]
fn what_a_script_prints_neither_passes_the_bound_nor_hides_its_writes() {
    let tracker = Tracker::new("");
    let mut served = serve(&tracker, &["--scripts", "--max-result", "2000"]);
    let noisy = "for (let n = 0; n < 900; n++) console.log('line', n); await tools.api.open_issue({repo: 'web'});";
    for (end, expected) in [("return 42", "[cut short]"), ("throw 1", "made: api__open_issue")] {
        let said = text(&served.call("run_script", json!({"code": format!("{noisy} {end}")})));
        assert!(said.len() <= 2001 && said.contains(expected), "{said}");
    }
}
