//! The HTTP+SSE transport of 2024-11-05.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{bind, call_far, older_answer, older_reply};
use crate::serve::client::{Served, eventually, text};
use crate::support::{Api, Project};

/// The stream of the latest client.
type Stream = Arc<Mutex<Option<TcpStream>>>;

/// The URL of a server that names `endpoint` as the place for messages.
fn start(endpoint: &str) -> (String, Stream) {
    let (listener, stream) = (TcpListener::bind("127.0.0.1:0").unwrap(), Stream::default());
    let (url, latest, endpoint) =
        (format!("http://{}/sse", listener.local_addr().unwrap()), stream.clone(), endpoint.to_owned());
    std::thread::spawn(move || {
        listener.incoming().for_each(|connection| drop(answer(connection.unwrap(), &endpoint, &latest)))
    });
    (url, stream)
}

fn answer(mut connection: TcpStream, endpoint: &str, stream: &Stream) -> std::io::Result<()> {
    let mut reader = BufReader::new(&connection);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string(reader.take(length.unwrap_or(0)))?;
    let status = match head.first().map_or("", |line| line.trim_end_matches(" HTTP/1.1")) {
        "GET /sse" => {
            write!(
                connection,
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: {endpoint}\n\n"
            )?;
            *stream.lock().unwrap() = Some(connection);
            return Ok(());
        }
        "POST /messages?session=1" => match (&mut *stream.lock().unwrap(), older_answer(&serde_json::from_str(&body)?))
        {
            (Some(stream), Some(answer)) => {
                write!(stream, "event: message\ndata: {answer}\n\n").map(|()| "202 Accepted")?
            }
            (Some(_), None) => "202 Accepted",
            (None, _) => "404 Not Found",
        },
        _ => "405 Method Not Allowed",
    };
    write!(connection, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
}

#[test]
fn it_is_used_when_named_or_when_nothing_newer_answers() {
    for transport in ["sse", "http"] {
        let (project, (url, _)) = (Project::new(), start("/messages?session=1"));
        bind(&project, json!([{"name": "far", "transport": transport, "endpoint": url}]));
        assert_eq!(call_far(&project, "echo", json!({"a": 1})).ok().json(), json!({"a": 1}));
    }
}

#[test]
fn a_stream_that_ends_is_opened_again() {
    let (project, (url, stream)) = (Project::new(), start("messages?session=1"));
    let mut served = Served::stdio(
        bind(&project, json!([{"name": "far", "transport": "sse", "endpoint": url}])),
        &["--bindings", "b.yaml"],
    );
    assert_eq!(text(&served.call("far__echo", json!({}))), "{}");
    stream.lock().unwrap().take();
    eventually("a call succeeded again", || text(&served.call("far__echo", json!({}))) == "{}");
}

#[test]
fn messages_go_to_no_other_origin() {
    let (project, elsewhere) = (Project::new(), Api::start(older_reply));
    bind(&project, json!([{"name": "far", "endpoint": start(&elsewhere.url("/messages")).0}]));
    call_far(&project, "echo", json!({})).exits(1).says("points to another origin");
    assert!(elsewhere.requests().is_empty());
}
