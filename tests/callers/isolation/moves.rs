//! In each move a caller makes something, another tries to get at it, and the first shows that it is still theirs.

use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::world::{Person, World};
use crate::serve::client::{call, initialize, message, stateless, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Call,
    CallServers,
    Look,
    KeepResult,
    SwapState,
    Run,
    Question,
    Approval,
    Session,
}

pub(super) const MOVES: [Move; 9] = {
    use Move::*;
    [Call, CallServers, Look, KeepResult, SwapState, Run, Question, Approval, Session]
};

impl Move {
    pub(super) async fn play(self, world: &World, own: &Person, other: &Person) {
        match self {
            Self::Call => call_api(world, own).await,
            Self::CallServers => call_servers(world, own).await,
            Self::Look => look(world, own).await,
            Self::KeepResult => keep_result(world, own, other).await,
            Self::SwapState => swap_state(world, own).await,
            Self::Run => run(world, own, other).await,
            Self::Question => {
                let said = answer(world, own, other, "demo__ask", json!({"name": own.mark})).await;
                assert_eq!(said, format!("Hello, {}", own.mark));
            }
            Self::Approval => approval(world, own, other).await,
            Self::Session => session(world, own, other).await,
        }
    }
}

async fn call_api(world: &World, own: &Person) {
    let request = match world.setting.has_search {
        true => call(1, "run_script", json!({"code": format!("return await tools.diary.get_{}({{}})", own.mark)})),
        false => call(1, &format!("diary__get_{}", own.mark), json!({})),
    };
    let said = text(&world.post(own, &request).await);
    assert!(said.contains(&format!("/{0} with the key of {0}", own.mark)), "{said}");
}

/// One server takes each caller's own key, and the other takes none. The second call of each shows what it remembers.
async fn call_servers(world: &World, own: &Person) {
    let mark = own.mark.as_str();
    for (tool, owner) in [("own__note", mark), ("common__note", "nobody")] {
        let request = call(1, tool, json!({"note": mark}));
        world.post(own, &request).await;
        let expected = format!(r#"key of {owner}, session of Some("{mark}"), cookie Some("note={mark}")"#);
        assert_eq!(text(&world.post(own, &request).await), expected);
    }
}

/// A listing or a search, and the suggestions that come with a misspelt name.
async fn look(world: &World, own: &Person) {
    let request = match world.setting.has_search {
        true => call(1, "search_tools", json!({"query": "diary"})),
        false => message(1, "tools/list", json!({})),
    };
    let shown = world.post(own, &request).await.to_string();
    assert!(["get", "diary"].iter().all(|name| shown.contains(&format!("{name}_{}", own.mark))), "{shown}");
    assert!(world.post(own, &call(1, "diary__get_mark", json!({}))).await["error"].is_object());
}

async fn keep_result(world: &World, own: &Person, other: &Person) {
    let outline = world.post(own, &call(1, "demo__text", json!({"text": own.mark.repeat(500)}))).await;
    let outline: Value = text(&outline).parse().unwrap();
    let read_on = call(1, "read_result", json!({"id": outline["id"], "offset": 4000}));
    assert_eq!(world.post(other, &read_on).await["result"]["isError"], true);
    assert!(text(&world.post(own, &read_on).await).contains(&own.mark));
}

async fn swap_state(world: &World, own: &Person) {
    let note = format!("{} {}", own.mark, own.note.borrow().len());
    let said = text(&world.post(own, &call(1, "demo__swap", json!({"note": note}))).await);
    assert_eq!(said, own.note.replace(note));
}

async fn run(world: &World, own: &Person, other: &Person) {
    let start = async |by: &Person| {
        world.send(by, "POST /flows/wait", &[("idempotency-key", "the same")], &json!({"note": by.mark})).await.1
    };
    let (report, of_other) = (start(own).await, start(other).await);
    assert_ne!(report["session_id"], of_other["session_id"]);
    let path = format!("/runs/{}", report["session_id"].as_str().unwrap());
    for method in ["GET", "POST", "DELETE"] {
        assert_eq!(world.send(other, &format!("{method} {path}"), &[], &json!({"text": "yes"})).await.0, 404);
    }
    let (_, report) = world.send(own, &format!("GET {path}"), &[], &json!({})).await;
    assert!(report["status"] == "Waiting" && report.to_string().contains(&own.mark), "{report}");
}

/// Both send the same answer to the question that `own` was asked. Returns the result that `own` gets.
async fn answer(world: &World, own: &Person, other: &Person, tool: &str, content: Value) -> String {
    let mut request = stateless(call(1, tool, json!({})));
    let asked = world.post(own, &request).await["result"].take();
    let key = asked["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}")).keys().next().unwrap();
    request["params"]["inputResponses"] = json!({key: {"action": "accept", "content": content}});
    request["params"]["requestState"] = asked["requestState"].clone();
    assert!(
        world.post(other, &request).await["error"]["message"].as_str().unwrap().contains("belongs to another call")
    );
    text(&world.post(own, &request).await)
}

async fn approval(world: &World, own: &Person, other: &Person) {
    let waiting = async |by| {
        world.post(by, &call(1, "demo__count", json!({"n": 1}))).await["result"]["_meta"]["greentic/approval"].take()
    };
    let ids = [waiting(own).await, waiting(other).await];
    assert!(ids.iter().all(Value::is_string) && ids[0] != ids[1], "{ids:?}");
    assert_eq!(answer(world, own, other, "demo__count", json!({"approve": true})).await, "1");
}

/// With the ids of an older client's session and question, the other tries to cancel its call and to answer for it.
async fn session(world: &World, own: &Person, other: &Person) {
    let hello = world.begin(own, "POST /mcp", &[], &initialize("2025-11-25", json!({"elicitation": {}}))).await;
    let id = hello.headers()["mcp-session-id"].to_str().unwrap();
    let headers = [("mcp-session-id", id), ("accept", "application/json, text/event-stream")];
    let mut events = world.begin(own, "POST /mcp", &headers, &call(7, "demo__ask", json!({}))).await.into_body();
    let mut next_event = async || {
        let mut event = String::new();
        while !event.ends_with("}\n\n") {
            let frame = events.frame().await.expect("the call was cancelled").unwrap();
            event += str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
        world.read(own, event.split_once("data: ").unwrap().1)
    };
    let question = next_event().await;
    let answer_of = |by: &Person| json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"name": by.mark}}});
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}});
    for (by, body) in [(other, cancel), (other, answer_of(other)), (own, answer_of(own))] {
        assert_eq!(world.send(by, "POST /mcp", &headers, &body).await.0, 202);
    }
    assert_eq!(text(&next_event().await), format!("Hello, {}", own.mark));
}
