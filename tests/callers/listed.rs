//! `callers` in a bindings file, and the address that they call.

use serde_json::{Value, json};

use super::{bearer_of, entry, ping, post_as, say_hi, serve, team, token_of};
use crate::serve::client::{Response, call, text};

#[test]
fn each_token_is_its_own_caller_to_the_rules_and_the_audit_log() {
    let project = team(&[]).env("SHARED", token_of("http"));
    let rules =
        json!([{"when": "'support' in caller.groups || caller.id == 'http'", "then": "allow"}, {"then": "deny"}]);
    let bindings =
        json!({"callers": [entry("ann", &["support"]), entry("bob", &[])], "rules": rules, "audit": {"reads": true}});
    let served = serve(&project, &bindings, &["--token", "env:SHARED"]);
    let is_denied = |id| post_as(&served, id, &say_hi()).message()["result"]["isError"] == true;
    assert_eq!(["ann", "bob", "http"].map(is_denied), [false, true, false]);
    let stranger = post_as(&served, "cat", &ping());
    assert_eq!(stranger.header("www-authenticate").unwrap(), "Bearer error=\"invalid_token\"");
    assert_eq!(stranger.refusal(401), "the bearer token is wrong");
    assert_eq!(served.post(&ping(), &[]).status, 401);
    project.greentic(&["audit", "--caller", "bob"]).ok().prints("denied").never_shows("allowed");
}

#[test]
fn thousands_of_callers_are_told_apart() {
    let ids: Vec<_> = (0..3000).map(|number| format!("u{number}@example.com")).collect();
    let variable = |number: usize| format!("T{number}");
    let project = ids.iter().enumerate().fold(team(&[]), |project, (n, id)| project.env(&variable(n), token_of(id)));
    let callers: Value =
        ids.iter().enumerate().map(|(n, id)| json!({"id": id, "token": {"env": variable(n)}})).collect();
    let rules = json!([{"when": "caller.id != args.text", "then": "deny"}]);
    let served = serve(&project, &json!({"callers": callers, "rules": rules}), &[]);
    for id in ids.iter().step_by(599) {
        assert_eq!(text(&post_as(&served, id, &call(1, "demo__text", json!({"text": id}))).message()), *id);
        assert!(text(&post_as(&served, id, &say_hi()).message()).contains("denied"));
    }
}

#[test]
fn a_mistake_in_the_list_stops_the_start_and_shows_no_token() {
    let (project, token) = (team(&[]), token_of("ann"));
    project
        .write("tokens/short", "guessable")
        .write("tokens/twin", &token)
        .write("tokens/lines", format!("{token}\n{token}"));
    project.write("more.yaml", json!({"callers": [entry("cat", &[])]}).to_string());
    let unfit_ids = ["local", "http", "Ann", "auth0|1", "../x", "trigger:x", "tunnel:x", "jwt:a:b", ".", "", "änn"];
    let named = unfit_ids.map(|id| (json!([{"id": id, "token": "env:T"}]), "cannot be a caller's id"));
    let others = [
        (json!([{"id": "ann", "token": token}]), "never its value"),
        (json!([{"id": "ann", "tokn": token}]), "did you mean `token`"),
        (json!({"ann": token}), "must be a list"),
        (json!([{"id": "ann"}]), "has no `token`"),
        (json!([{"id": "ann", "token": {"store": "tokens/{caller}"}}]), "{caller}"),
        (json!([entry("ann", &[]), entry("ann", &[])]), "two callers have the id `ann`"),
        (json!([entry("cat", &[])]), "two bindings files list the caller `cat`"),
        (json!([entry("ann", &[]), entry("twin", &[])]), "`twin`: the bearer token is that of `ann` too"),
        (json!([entry("short", &[])]), "`short`: the bearer token has fewer than 16"),
        (json!([entry("lines", &[])]), "no header can carry"),
        (json!([{"id": "ann", "token": "env:UNSET"}]), "`ann`: the variable UNSET is not set"),
    ];
    for (callers, fault) in named.into_iter().chain(others) {
        project.write("team.yaml", json!({"callers": callers}).to_string());
        let flags = ["serve", ".", "--http", "0", "--bindings", "team.yaml", "--bindings", "more.yaml"];
        project.greentic(&flags).exits(2).says(fault).never_shows(&token);
    }
}

#[test]
fn an_empty_list_admits_nobody_and_other_commands_need_no_token() {
    let project = team(&[]);
    assert_eq!(serve(&project, &json!({"callers": []}), &[]).post(&ping(), &[]).status, 401);
    project.write("team.yaml", "callers: [{id: ann, token: {env: UNSET}}]");
    project.call(".", "text", json!({"text": "hi"}), &["--bindings", "team.yaml"]).ok();
}

#[test]
fn metrics_name_every_callers_tools_so_they_are_for_one_group() {
    let bindings = json!({"callers": [entry("ann", &["metrics"]), entry("bob", &[])]});
    let project = team(&[]);
    let served = serve(&project, &bindings, &["--metrics"]);
    let status = |id| served.get("/metrics", &[("authorization", &bearer_of(id))]).status;
    assert_eq!(["ann", "bob", "cat"].map(status), [200, 403, 401]);
}

#[test]
fn the_endpoint_can_move_and_the_public_address_is_the_servers_own() {
    let project = team(&[]);
    for path in ["/team/tools", "/"] {
        let served = serve(&project, &json!({}), &["--path", path, "--public-url", "https://MCP.example/behind/"]);
        let post = |headers| Response::from(served.open(&format!("POST {path}"), headers, &ping().to_string())).status;
        assert_eq!(post(&[]), 200);
        assert_eq!(post(&[("host", "mcp.example"), ("origin", "https://mcp.example")]), 200);
        assert_eq!([post(&[("host", "other.example")]), post(&[("origin", "http://mcp.example")])], [403, 403]);
        assert!(served.post(&ping(), &[]).refusal(404).ends_with(&format!("the MCP endpoint is {path}")));
    }
    let start = |flags: &[&str]| project.greentic(&[&["serve", ".", "--http", "0"], flags].concat());
    let printed =
        start(&["--path", "tools/", "--public-url", "https://mcp.example/a/tools", "--print-config"]).ok().json();
    assert_eq!(printed["mcpServers"]["demo"]["url"], "https://mcp.example/a/tools");
    start(&["--path", "/flows/x"]).exits(2).says("uses /flows for something else");
    for path in ["/{name}", "/a//b", "/../a", "/a?b"] {
        start(&["--path", path]).exits(2).says("such as /team/mcp");
    }
    start(&["--public-url", "mcp.example"]).exits(2).says("https://mcp.example.com");
}
