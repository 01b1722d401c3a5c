//! The outer server's callers share one tunnel, and nothing else.

use std::net::TcpListener;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::{ANN, BOB, Pair, dial, hub, plant};
use crate::add::at_terminal;
use crate::serve::client::{Served, call, stateless, text};
use crate::support::Project;

/// An outer server that sends the inner host whatever a test likes.
struct BareHub {
    socket: WebSocket<std::net::TcpStream>,
    _inner: Served,
}

impl BareHub {
    fn dialled_by(plant: &Project, args: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let inner = dial(plant, &listener.local_addr().unwrap().to_string(), args);
        let answer = |_: &Request, mut response: Response| {
            let headers = response.headers_mut();
            headers.insert("sec-websocket-protocol", "greentic-tunnel.1".parse().unwrap());
            headers.insert("greentic-replica", 1.into());
            headers.insert("greentic-max-message", 1_000_000.into());
            Ok(response)
        };
        Self { socket: tungstenite::accept_hdr(listener.accept().unwrap().0, answer).unwrap(), _inner: inner }
    }

    fn ask(&mut self, caller: &str, mut request: Value) -> Value {
        request["params"]["_meta"]["greentic/caller"] = caller.into();
        self.socket.send(Message::binary(format!("{request}\n"))).unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"\n") {
            reply.extend(self.socket.read().unwrap().into_data());
        }
        serde_json::from_slice(&reply).unwrap()
    }
}

/// `request` again, with an answer to the question that `asked` holds.
fn answering(request: &Value, asked: &Value, content: Value) -> Value {
    let key = asked["result"]["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}")).keys().next().unwrap();
    let mut again = request.clone();
    again["params"]["requestState"] = asked["result"]["requestState"].clone();
    again["params"]["inputResponses"] = json!({key: {"action": "accept", "content": content}});
    again
}

#[test]
fn an_inner_approval_is_given_only_inside_and_only_to_the_caller_who_asked() {
    let pair = Pair::lab(&["--ask", "lab__text"]);
    let mut request = stateless(call(1, "plant__text", json!({"text": "done"})));
    request["params"]["inputResponses"] = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    let waiting = pair.ask(ANN, &request);
    assert!(waiting["result"]["inputRequests"].is_null() && text(&waiting).contains("approval"), "{waiting}");
    let id = waiting["result"]["_meta"]["greentic/approval"].as_str().unwrap();
    pair.hub.greentic(&["approvals", "list"]).ok().never_shows(id);
    pair.plant.greentic(&["approvals", "list"]).ok().prints(id).prints("tunnel:plant/ann");

    assert_eq!(at_terminal(&pair.plant, &["approvals", "approve", id]).answer("[y/N]", "y").finish().0, 0);
    assert!(text(&pair.ask(BOB, &request)).contains("needs a person's approval"));
    assert_eq!(text(&pair.ask(ANN, &request)), "done");
}

#[test]
fn the_inner_host_sends_no_approval_form_whatever_the_outer_server_says_of_itself() {
    let plant = plant();
    let mut hub = BareHub::dialled_by(&plant, &["lab.wasm", "--ask", "lab__text"]);
    let request = call(1, "lab__text", json!({"text": "done"}));
    hub.ask("local", crate::serve::client::initialize("2025-11-25", json!({"elicitation": {}})));
    for request in [request.clone(), stateless(request)] {
        let reply = hub.ask("local\nArguments: {}", request);
        assert_eq!(reply["result"]["_meta"]["greentic/error"], "needs_approval", "{reply}");
    }
    plant.greentic(&["approvals", "list"]).ok().prints("tunnel:plant/").never_shows("local");
}

#[test]
fn a_question_passes_to_its_caller() {
    let pair = Pair::lab(&[]);
    let request = stateless(call(1, "plant__ask", json!({})));
    let answer = answering(&request, &pair.ask(ANN, &request), json!({"name": "Ann"}));
    assert!(pair.ask(BOB, &answer)["error"].to_string().contains("belongs to another call"));
    assert_eq!(text(&pair.ask(ANN, &answer)), "Hello, Ann");
}

#[test]
fn the_inner_host_itself_keeps_questions_and_results_for_the_caller_who_got_them() {
    let plant = plant();
    let mut hub = BareHub::dialled_by(&plant, &["lab.wasm"]);
    let request = stateless(call(1, "lab__ask", json!({})));
    let answer = answering(&request, &hub.ask("ann", request.clone()), json!({"name": "Ann"}));
    assert!(hub.ask("bob", answer.clone())["error"].to_string().contains("belongs to another call"));
    assert_eq!(text(&hub.ask("ann", answer)), "Hello, Ann");

    let outline = text(&hub.ask("ann", call(1, "lab__big", json!({"n": 100_000}))));
    let is_id = |word: &&str| word.len() == 17 && word.starts_with('r');
    let id = outline.split(|c: char| !c.is_ascii_alphanumeric()).find(is_id).unwrap();
    let read = call(1, "read_result", json!({"id": id}));
    assert_eq!(["bob", "ann"].map(|caller| hub.ask(caller, read.clone())["result"]["isError"] == true), [true, false]);
}

#[test]
fn each_outer_caller_has_state_of_their_own() {
    let plant = plant();
    plant.write("note.ygtc", "{id: note, nodes: {keep: {state.set: {key: note, value: in.note, if_absent: true}}}}");
    let pair = Pair::start(hub(json!({})), plant, &["note.ygtc", "--no-prefix"]);
    let first_note = |caller, note: &str| text(&pair.call(caller, "note", json!({"note": note})));
    assert!(first_note(ANN, "of Ann").contains("of Ann"));
    assert!(first_note(BOB, "of Bob").contains("of Bob"));
    assert!(first_note(ANN, "again").contains("of Ann"));
}

#[test]
fn each_caller_has_their_own_session_at_a_server_behind_the_tunnel() {
    let (far, inside) = (crate::callers::isolation::upstream::start(&[]), plant());
    inside.write("b.json", json!({"mcp": {"servers": [{"name": "far", "endpoint": far.url("/mcp")}]}}).to_string());
    let pair = Pair::start(hub(json!({})), inside, &["--bindings", "b.json", "--no-prefix"]);
    let note = |caller: &str, note: &str| text(&pair.call(caller, "note", json!({"note": note})));
    note(ANN, "private");
    assert!(note(BOB, "other").ends_with("session of None, cookie None"));
    assert!(note(ANN, "again").contains(r#"session of Some("private")"#));
}
