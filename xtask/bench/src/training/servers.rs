//! Training on servers. Each is stopped in order, since a program writes its profile as it exits.

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use serde_json::{Value, json};

use super::{BINDINGS, library};
use crate::http_clients::{address_of, listen, send_repeatedly, tool_call};
use crate::setup::Setup;
use crate::stdio::{Client, Exchange, Server, call, list};
use crate::upstream::LAST_WORD;

const SOURCES: [&str; 3] = ["survey", "survey/lab.wasm", "encrypted.json"];

/// A tool, its arguments, and how many times a round calls it.
type Work = (&'static str, Value, usize);

pub(super) fn run(setup: &Setup, rounds: usize) -> Result<()> {
    starts(setup, rounds)?;
    for bindings in ["open.json", BINDINGS[1]] {
        let command = setup.serve_whole(&[&SOURCES[..], &["late.json", "--bindings", bindings]].concat())?;
        over_stdio(command, &local_work(setup), rounds, |client| {
            client.rate(&call("late__list_book0", json!({})), 50 * rounds, 100 * rounds).map(drop)
        })?;
    }
    over_http(setup, rounds)?;
    scripts(setup, rounds)?;
    proxies(setup, rounds)
}

/// Returns a text of about `bytes` bytes, of which some need escaping in JSON.
fn prose(bytes: usize) -> String {
    let sentence = "The branch lends \"short loans\" for a week, and all other books for a month or more.\n";
    sentence.repeat(bytes / sentence.len()) + LAST_WORD
}

fn local_work(setup: &Setup) -> Vec<Work> {
    let book = json!({"title": "Walden", "labels": ["essay"], "place": {"street": "1 Main St", "country": "US"}});
    vec![
        ("survey__greet", json!({"name": LAST_WORD}), 300),
        ("survey__greet", json!({"name": prose(30_000)}), 4),
        ("lab__text", json!({"text": prose(300)}), 100),
        ("lab__http", json!({"url": setup.upstream.origin}), 150),
        ("survey__list_book0", json!({"size": 600}), 200),
        ("survey__list_book0", json!({"size": 40_000}), 4),
        ("survey__get_book0", json!({"book0_id": "b-17"}), 50),
        ("survey__create_book0", book, 100),
        ("encrypted__list_book0", json!({"labels": ["essay", "poem"]}), 100),
        ("survey__survey", json!({}), 4),
    ]
}

/// Starts servers, with a cache that has their sources and with descriptions that it has not seen.
fn starts(setup: &Setup, rounds: usize) -> Result<()> {
    let start = |args: &[&str], first: &Exchange| Client::start(setup.greentic(args)?, first)?.server.stop();
    let granted = ["--allow-net", &setup.upstream.origin, "--secret", "token=env:API_KEY", "--no-prefix"];
    for round in 0..rounds {
        for _ in 0..4 {
            start(&["serve", "survey/typed.wasm", "--no-prefix"], &call("greet", json!({"name": LAST_WORD})))?;
            start(&[&["serve", "survey/library.json"], &granted[..]].concat(), &call("list_book0", json!({})))?;
        }
        let files = ["north", "south", "east", "west"].map(|name| format!("new{round}/{name}.json"));
        files.iter().try_for_each(|file| setup.write(file, library(&setup.upstream.origin, 6).to_string()))?;
        start(&[&["serve"], &files.each_ref().map(String::as_str)[..]].concat(), &list("west__get_loan0"))?;
    }
    Ok(())
}

/// Makes half of the calls one at a time and half of them together, and then runs `more`.
fn over_stdio(
    command: std::process::Command,
    work: &[Work],
    rounds: usize,
    more: impl FnOnce(&mut Client) -> Result<()>,
) -> Result<()> {
    let mut client = Client::start(command, &list("inputSchema"))?;
    for (tool, arguments, calls) in work {
        let (exchange, calls) = (call(tool, arguments.clone()), calls * rounds / 2);
        client.rate(&exchange, 1, calls)?;
        client.rate(&exchange, calls.min(8), calls)?;
    }
    (0..10 * rounds).try_for_each(|_| client.exchange(&list("inputSchema")))?;
    more(&mut client)?;
    client.server.stop()
}

fn post_all(url: &str, work: &[Work], rounds: usize) -> Result<()> {
    for (tool, arguments, calls) in work {
        post(url, tool_call(url, tool, arguments)?, calls * rounds)?;
    }
    Ok(())
}

/// Sends half of the requests on one connection, and half on many.
fn post(url: &str, request: http::Request<Full<Bytes>>, times: usize) -> Result<()> {
    let is_right = |reply: &[u8]| memchr::memmem::find(reply, LAST_WORD.as_bytes()).is_some();
    for connections in [1, 24] {
        send_repeatedly(url, connections, &request, |sent| sent < times / 2, is_right)?;
    }
    Ok(())
}

fn over_http(setup: &Setup, rounds: usize) -> Result<()> {
    let (server, url) = listen(|address| {
        let mut command =
            setup.serve_whole(&[&SOURCES[..], &["--bindings", "open.json", "--http", address]].concat())?;
        command.env("GREENTIC_STORE_KEY", "2a".repeat(32));
        Ok(command)
    })?;
    post_all(&url, &local_work(setup), rounds)?;
    let run = http::Request::post("/flows/survey").header("host", address_of(&url));
    post(&url, run.header("content-type", "application/json").body(Full::from("{}"))?, 10 * rounds)?;
    server.stop()
}

/// Runs scripts, searches, and a call whose result is too long to show.
fn scripts(setup: &Setup, rounds: usize) -> Result<()> {
    let code = |code: &str| json!({"code": code});
    let titles =
        "const shelf = await tools.survey.list_book0({size: 700}); console.log(shelf.items.length); return shelf.last;";
    let loans = "const all = await Promise.all([1, 2, 3, 4].map(n => tools.survey.get_loan0({loan0_id: `l-${n}`})));
        return all.map(loan => loan.last);";
    let work = [
        ("run_script", code("return ['the', 'end'].join('-');"), 300),
        ("run_script", code(titles), 200),
        ("run_script", code(loans), 40),
    ];
    let command = setup.greentic(&["serve", "survey", "indented.json", "--scripts", "--bindings", "open.json"])?;
    over_stdio(command, &work, rounds, |client| {
        let search = call("search_tools", json!({"query": "change a member's reservation"})).expecting("reservation");
        client.rate(&search, 1, 10 * rounds)?;
        let long = call("call_tool", json!({"name": "survey__list_book0", "arguments": {"size": 60_000}}));
        client.rate(&long.expecting("read_result"), 1, 2 * rounds).map(drop)
    })
}

/// Calls another server over HTTP, as a child process and through a tunnel.
fn proxies(setup: &Setup, rounds: usize) -> Result<()> {
    let inner = ["serve", "survey/typed.wasm", "--no-prefix"];
    let (remote, url) = listen(|address| setup.greentic(&[&inner[..], &["--http", address]].concat()))?;
    let program = setup.greentic(&[])?.get_program().to_string_lossy().into_owned();
    let servers = json!([
        {"name": "far", "transport": "http", "endpoint": url, "network": {"allow": [url.trim_end_matches("/mcp")]}},
        {"name": "near", "transport": "stdio", "command": program, "args": inner, "cwd": setup.path(""),
         "env": {"passthrough": ["GREENTIC_HOME"]}},
    ]);
    setup.write("servers.json", json!({"mcp": {"servers": servers}}).to_string())?;
    let greeting = |tool| [(tool, json!({"name": prose(100)}), 300), (tool, json!({"name": prose(30_000)}), 4)];
    let command = setup.greentic(&["serve", "--bindings", "servers.json"])?;
    over_stdio(command, &[greeting("far__greet"), greeting("near__greet")].concat(), rounds, |_| Ok(()))?;
    remote.stop()?;

    let branch = json!({"name": "branch", "transport": "tunnel", "auth": {"bearer": {"env": "API_KEY"}}});
    setup.write("tunnels.json", json!({"mcp": {"servers": [branch]}}).to_string())?;
    let (outer, url) = listen(|address| setup.greentic(&["serve", "--bindings", "tunnels.json", "--http", address]))?;
    let end = format!("ws://{}/tunnel/branch", address_of(&url));
    let mut command = setup.greentic(&[&inner[..], &["--tunnel", &end, "--tunnel-token", "env:API_KEY"]].concat())?;
    let tunnelled = Server(command.stderr(std::process::Stdio::null()).spawn()?);
    post_all(&url, &greeting("branch__greet"), rounds)?;
    tunnelled.stop()?;
    outer.stop()
}
