//! Chat, against a scripted model.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Console;
use crate::agent::{asks, says, scripted, told};
use crate::serve::client::Held;
use crate::support::{Api, KEY, Project, Tracker, guest};

fn start(tracker: &Tracker, model: &Api) -> Console {
    let flags = ["api.json", "--endpoint", &model.origin, "--model", "m", "--key", "env:KEY"];
    Console::start(&tracker.project, &[&flags[..], &Tracker::FLAGS].concat())
}

fn send(console: &Console, chat: &Value, prompt: &str, choice: Value) -> Value {
    console.act("chat/send", json!({"chat": chat, "prompt": prompt, "choice": choice})).unwrap()
}

/// The latest turn, once it is over.
fn ended(console: &Console, chat: &Value) -> Value {
    console.once("chat/turn", json!({"chat": chat}), Value::is_null);
    console.act("chat", json!({"name": chat})).unwrap()["turns"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn the_model_is_offered_only_the_chosen_tools_and_a_chat_outlasts_its_console() {
    let calls = [("api__list_issues", r#"{"repo": "web"}"#), ("api__drop_issues", r#"{"repo": "web"}"#)];
    let (tracker, model) = (Tracker::new(""), scripted([asks(&calls), says("None are open."), says("Yes.")]));
    let console = start(&tracker, &model);
    let chat = send(&console, &Value::Null, "Any issues?", json!({"tools": ["api__list_issues"]}));
    let turn = ended(&console, &chat);
    let steps = turn["steps"].as_array().unwrap();
    let outcome_of = |tool: &str| &steps.iter().find(|step| step["call"]["tool"] == tool).unwrap()["call"]["outcome"];
    assert_eq!([outcome_of("api__list_issues"), outcome_of("agent__invalid_call")], ["ok", "not_found"]);
    assert_eq!((&turn["state"], steps.last().unwrap()), (&json!("done"), &json!({"text": "None are open."})));
    assert_eq!(tracker.sent(), ["GET /web/issues"]);
    let first = &model.requests()[0];
    assert!(first.header("authorization").unwrap().contains(KEY) && !first.json().to_string().contains("drop_issues"));

    drop(console);
    let console = start(&tracker, &model);
    assert_eq!(console.act("chats", json!({})).unwrap()[0]["title"], "Any issues?");
    send(&console, &chat, "Sure?", json!({}));
    assert_eq!(ended(&console, &chat)["steps"], json!([{"text": "Yes."}]));
    assert!(model.requests()[2].json().to_string().contains("None are open."));

    console.act("chat/delete", json!({"name": chat})).unwrap();
    console.refuses("chat/send", json!({"chat": chat, "prompt": "Still there?", "choice": {}}), "no such chat");
    tracker.project.greentic(&["state", "list", "--json"]).ok().never_shows(chat.as_str().unwrap());
}

#[test]
fn a_call_waits_in_its_turn_until_a_person_decides() {
    for is_approved in [true, false] {
        let tracker = Tracker::new("rules: [{when: '!tool.read_only', then: ask}]");
        let model = scripted([asks(&[("api__drop_issues", r#"{"repo": "web"}"#)]), says("Over.")]);
        let console = start(&tracker, &model);
        let chat = send(&console, &Value::Null, "Drop them", json!({"sources": ["api"]}));
        let waiting = console.once("chat/turn", json!({"chat": chat}), |turn| turn["state"] == "waiting");
        console.refuses("chat/send", json!({"chat": chat, "prompt": "yes", "choice": {}}), "still answering");
        assert_eq!(tracker.sent().len(), 0);
        console.act("approval/decide", json!({"id": waiting["approval"], "is_approved": is_approved})).unwrap();
        let steps = ended(&console, &chat)["steps"].take();
        assert_eq!(steps[0]["call"]["outcome"], if is_approved { "ok" } else { "denied" }, "{steps}");
        assert_eq!((tracker.sent().len(), model.requests().len()), (is_approved.into(), 2));
        assert_eq!(told(&model)[0].contains("did not approve"), !is_approved);
    }
}

#[test]
fn a_turn_that_is_stopped_or_cut_off_says_so() {
    let (tracker, model) = (Tracker::new(""), Held::start());
    let mut console = start(&tracker, &model.api);
    let chat = send(&console, &Value::Null, "Think hard", json!({}));
    model.wait_for_request();
    console.act("chat/stop", json!({"name": chat})).unwrap();
    assert_eq!(ended(&console, &chat)["state"], "stopped");
    send(&console, &chat, "Again", json!({}));
    console.process.signal(Signal::KILL);
    console.process.finish();
    assert_eq!(ended(&start(&tracker, &model.api), &chat)["state"], "interrupted");
}

#[test]
fn the_page_cannot_name_a_model_and_is_told_how_to_give_one() {
    let console = Console::start(&Project::new(), &[guest("lab")]);
    let mut message = json!({"prompt": "Hello", "choice": {}});
    console.refuses("chat/send", message.clone(), "--endpoint URL --model NAME");
    message["endpoint"] = "http://127.0.0.1:9".into();
    console.refuses("chat/send", message, "not what this action takes");
    let command = console.act("model", json!({})).unwrap()["command"].take();
    assert!(command.as_str().unwrap().contains("lab.wasm --endpoint"), "{command}");
}
