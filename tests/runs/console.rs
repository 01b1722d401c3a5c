//! Stored runs in the console.

use serde_json::{Value, json};

use super::{Shop, begin};
use crate::console::Console;
use crate::support::guest;

#[track_caller]
fn once_it_is(console: &Console, id: &str, state: &str) -> Value {
    console.once("runs/show", json!({"name": id}), |shown| shown["run"]["state"] == state)
}

#[test]
fn a_run_is_answered_or_cancelled_and_an_answer_goes_only_to_the_question_that_was_shown() {
    let shop = Shop::new(&[(
        "main",
        "nodes: {a: {qa.process: {questions: [{id: size, answer_type: integer, prompt: 'How many?'}]}}}",
    )]);
    let (served, console) = (shop.serve(&[]), Console::start(&shop.project, &[guest("lab")]));
    let [first, second] = [(); 2].map(|()| begin(&served, json!({})));
    let asked = once_it_is(&console, &first, "asking");
    assert_eq!(asked["report"]["waiting"]["questions"][0]["prompt"], "How many?");
    let answer =
        |shown: &Value, size: Value| json!({"id": first, "stops": shown["run"]["stops"], "answers": {"size": size}});
    console.act("runs/resume", answer(&asked, "many".into())).unwrap();
    let again = once_it_is(&console, &first, "asking");
    console.refuses("runs/resume", answer(&asked, 2.into()), "has moved on");
    console.act("runs/resume", answer(&again, 3.into())).unwrap();
    assert_eq!(once_it_is(&console, &first, "done")["report"]["result"]["size"], 3);

    let listed = |with_those_over| {
        let page = console.act("runs", json!({"with_those_over": with_those_over})).unwrap();
        page["runs"].as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!((listed(true), listed(false)), (vec![second.clone(), first.clone()], vec![second.clone()]));
    console.act("runs/cancel", json!({"name": second})).unwrap();
    once_it_is(&console, &second, "cancelled");
    console.refuses("runs/cancel", json!({"name": first}), "is over already");
    let live = console.once("activity", json!({"outcome": "ok"}), |live| live["calls"] != json!([]));
    assert_eq!([&live["calls"][0]["tool"], &live["calls"][0]["caller"]], ["main", "http"]);
    assert_eq!(live["calls"].as_array().unwrap().len(), 1, "a run that asks is not ok yet");
}

#[test]
fn a_run_whose_server_died_is_not_called_running_and_its_write_in_doubt_is_settled() {
    let shop = Shop::new(&[("main", "nodes: {a: {http.request: {url: API/debit, method: POST}}}")]);
    let (served, console) = (shop.serve(&[]), Console::start(&shop.project, &[guest("lab")]));
    shop.hold(&["/debit"]);
    let id = begin(&served, json!({}));
    once_it_is(&console, &id, "running");
    shop.kill_during(served, &id, &["/debit"]);
    once_it_is(&console, &id, "interrupted");

    let _served = shop.serve(&[]);
    let held = once_it_is(&console, &id, "held");
    let mut request = json!({"id": id, "stops": held["run"]["stops"]});
    console.refuses("runs/resume", request.clone(), "each write in doubt needs one decision");
    request["settlements"] = json!([{"number": held["report"]["in_doubt"][0]["number"], "how": "done", "result": 7}]);
    console.act("runs/resume", request).unwrap();
    assert_eq!((&once_it_is(&console, &id, "done")["report"]["result"], shop.seen().len()), (&json!(7), 1));
}
