//! Replies that are still open at the time limit.

use std::io::{Read, Write};

use serde_json::json;

use crate::support::{KEY, Project, Run, raw_server};

/// Calls a server that sends `start` and then waits, once with each list of flags.
fn calls<const N: usize>(media_type: &'static str, start: String, runs: [&[&str]; N]) -> [Run; N] {
    let origin = raw_server(move |stream| {
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\n\r\n{start}")?;
        stream.read_to_end(&mut Vec::new()).map(drop)
    });
    let project = Project::new().env("KEY", KEY);
    let paths = "paths: {/a: {get: {operationId: get}}}";
    project.write("api.yaml", format!("openapi: 3.0.3\nservers: [{{url: '{origin}'}}]\n{paths}"));
    let common = ["--allow-net", &origin, "--timeout-ms", "3000", "--secret", "key=env:KEY"];
    runs.map(|flags| project.call("api.yaml", "get", json!({}), &[&common, flags].concat()))
}

#[test]
fn an_open_event_stream_gives_its_whole_events_live_and_in_replay() {
    let start = format!("data: 1\n\ndata: {KEY}\n\ndata: half\ndata: {}", &KEY[..12]);
    for run in calls("text/event-stream", start, [&["--record", "r.yaml"], &["--replay", "r.yaml"]]) {
        assert_eq!(run.ok().says("still open at the time limit").stdout, "data: 1\n\ndata: [secret]\n\n");
    }
}

#[test]
fn open_json_lines_give_their_whole_lines() {
    for media_type in ["application/x-ndjson", "application/json"] {
        let [run] = calls(media_type, "{\"n\":1}\n{\"n\":2}\n{\"n\"".to_owned(), [&[]]);
        assert_eq!(run.ok().stdout, "{\"n\":1}\n{\"n\":2}\n");
    }
}

#[test]
fn part_of_a_document_is_a_timeout_that_shows_its_start() {
    let [run] = calls("application/json", "[\n 1,\n 2".to_owned(), [&[]]);
    assert_eq!(run.exits(1).says("timed out after 3000 ms, before its end. It began:\n  [\n   1,").stdout, "");
}
