//! Servers that are killed, stopped or redeployed in the middle of runs.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ORDER, Shop, TRANSFER, begin, id_of, report, send};
use crate::serve::client::{Served, eventually};
use crate::support::{Api, json_reply};

/// Runs `main` until the API holds `paths`, kills the server there, and starts another.
#[track_caller]
fn crash_during(shop: &Shop, input: Value, paths: &[&str]) -> (Served, String) {
    shop.hold(paths);
    let served = shop.serve(&[]);
    let id = begin(&served, input);
    shop.kill_during(served, &id, paths);
    (shop.serve(&[]), id)
}

/// The response to a write reaches the journal a moment after it has reached the flow. A state node waits for the journal.
fn with_settled_debit() -> String {
    TRANSFER
        .replace("routing: look}", "routing: note}\n  note: {state.set: {key: debited, value: true}, routing: look}")
}

#[test]
fn a_kill_in_a_read_repeats_only_that_read() {
    let shop = Shop::new(&[("main", &with_settled_debit())]).with_key();
    let (_served, id) = crash_during(&shop, json!({}), &["/look"]);
    let ended = shop.stopped(&id);
    assert_eq!((&ended["status"], &ended["result"]), (&json!("Success"), &json!([{"path": "/debit"}, "/look"])));
    assert_eq!(shop.seen(), ["/debit", "/look", "/look", "/credit"]);
    assert_eq!(ended["node_summaries"].as_array().unwrap().len(), 4);
}

#[test]
fn a_kill_in_a_write_leaves_it_in_doubt_until_the_operator_decides() {
    for (decision, status, rest) in [
        (&["--done", "--result", "7"][..], "Success", &["/look", "/credit"][..]),
        (&["--repeat"], "Success", &["/debit", "/look", "/credit"]),
        (&["--fail"], "Failure", &[]),
    ] {
        let shop = Shop::new(&[("main", TRANSFER)]);
        let (served, id) = crash_during(&shop, json!({}), &["/debit"]);
        let held = shop.stopped(&id);
        let write = &held["in_doubt"][0]["writes"][0];
        assert_eq!((&held["status"], &write["tool"]), (&json!("Waiting"), &json!("local__http.request")));
        assert_eq!(write["arguments"]["json"], shop.api.only_request().json());
        served.says(&format!("the run {id} of `main` waits for you"));
        shop.runs(&["list"]).ok().prints(&id).prints("waiting, with a write in doubt");

        // Neither its caller, a restart nor a bare `resume` decides it.
        let answer = send(&served, &format!("POST /runs/{id}"), &[], &json!({"done": true}));
        assert!(answer.refusal(409).contains("waits for the server's operator"));
        drop(served);
        let _served = shop.serve(&[]);
        shop.runs(&["resume", &id]).exits(2).says("nothing was decided");
        shop.runs(&["resume", &id, "--done", "--repeat"]).exits(2).says("decided in two ways");
        assert_eq!(shop.seen(), ["/debit"]);

        shop.runs(&[&["resume", &id], decision].concat()).ok();
        assert_eq!(shop.stopped(&id)["status"], status);
        assert_eq!(shop.seen()[1..], *rest);
        match decision[0] {
            "--done" => assert_eq!(shop.api.requests()[2].json(), json!({"after": 7})),
            "--repeat" => assert_eq!(shop.api.requests()[1].body, shop.api.requests()[0].body),
            _ => {}
        }
    }
}

#[test]
fn each_write_of_a_fan_out_is_decided_by_itself() {
    let flow = "nodes: {each: {for_each: {items: [a, b, c, d], concurrency: 2}, http.request: {url: 'API/{{item}}', method: POST}}}";
    let shop = Shop::new(&[("main", flow)]);
    let (_served, id) = crash_during(&shop, json!({}), &["/b", "/c"]);
    let held = shop.stopped(&id);
    let [b, c] = held["in_doubt"].as_array().unwrap().clone().try_into().unwrap();
    assert_eq!(b["writes"][0]["arguments"]["url"], shop.api.url("/b"));
    let (done, repeat) = (format!("--done={}", b["number"]), format!("--repeat={}", c["number"]));
    shop.runs(&["resume", &id, &done]).exits(2).says("nothing was decided");
    shop.runs(&["resume", &id, "--done=99"]).exits(2).says("no write 99");
    shop.runs(&["resume", &id, &done, &repeat]).ok();
    assert_eq!(shop.stopped(&id)["result"], json!([{"path": "/a"}, null, {"path": "/c"}, {"path": "/d"}]));
    let mut seen = shop.seen();
    seen.sort();
    assert_eq!(seen, ["/a", "/b", "/c", "/c", "/d"]);
}

#[test]
fn a_component_and_a_script_are_in_doubt_only_once_they_have_written() {
    let script = "await call('local__http.request', {url: 'API/first', method: 'METHOD'}); return await call('lab__http', {url: 'API/last'})";
    for (node, in_doubt) in [
        ("lab.http: {url: API/last}".to_owned(), false),
        ("lab.http: {url: API/last, method: POST}".to_owned(), true),
        (format!("script: \"{}\"", script.replace("METHOD", "GET")), false),
        (format!("script: \"{}\"", script.replace("METHOD", "POST")), true),
    ] {
        let shop = Shop::new(&[("main", &format!("nodes: {{a: {{{node}}}}}"))]);
        let (_served, id) = crash_during(&shop, json!({}), &["/last"]);
        let stopped = shop.stopped(&id);
        assert_eq!(stopped["status"], if in_doubt { "Waiting" } else { "Success" }, "{stopped}");
        assert_eq!(shop.seen().iter().filter(|path| *path == "/last").count(), if in_doubt { 1 } else { 2 });
    }
}

#[test]
fn a_replay_passes_through_sub_flows_costly_expressions_failures_and_state() {
    let main = "
nodes:
  count: {state.get: {key: count, default: 0}, routing: add}
  add: {data.transform: 'count.payload.value + size(in.numbers.filter(n, n in in.numbers))', routing: keep}
  keep: {state.set: {key: count, value: add.payload}, routing: fail}
  fail: {http.request: {url: API/down}, retry: 0, routing: [{status: 503, to: inner}]}
  inner: {flow.call: {flow: inner}, timeout: 600s, routing: again}
  again: {state.get: {key: count}, out_map: [again.payload.value, '{{error.status}}', inner.payload.path]}";
    let inner =
        "nodes: {note: {state.set: {key: here, value: 1}, routing: look}, look: {http.request: {url: API/look}}}";
    let shop = Shop::new(&[("main", main), ("inner", inner)]);
    shop.take_down(&["/down"]);
    let (_served, id) = crash_during(&shop, json!({"numbers": Vec::from_iter(0..1500)}), &["/look"]);
    assert_eq!(shop.stopped(&id)["result"], json!([1500, 503, "/look"]));
    assert_eq!(shop.seen(), ["/down", "/look", "/look"]);
}

#[test]
fn parallel_branches_are_replayed_in_the_order_in_which_they_ended() {
    let flow = "
nodes:
  fork: {data.transform: '1', routing: [{to: [slow, quick]}]}
  slow: {http.request: {url: API/slow}, routing: join}
  quick: {http.request: {url: API/quick, method: POST}, routing: note}
  note: {state.set: {key: here, value: 1}, routing: look}
  look: {http.request: {url: API/look}, routing: join}
  join: {after: [slow, look], data.transform: '[slow.payload.path, quick.payload.path, look.payload.path]'}";
    let shop = Shop::new(&[("main", flow)]);
    let (_served, id) = crash_during(&shop, json!({}), &["/slow", "/look"]);
    assert_eq!(shop.stopped(&id)["result"], json!(["/slow", "/quick", "/look"]));
    assert_eq!(shop.seen().iter().filter(|path| *path == "/quick").count(), 1);
}

#[test]
fn an_agent_goes_on_in_its_round_and_asks_its_model_nothing_twice() {
    let shop = Shop::new(&[]);
    let write = json!({"url": shop.api.url("/write"), "method": "POST"}).to_string();
    let model = Api::start(move |request| {
        let call = json!({"id": "c", "type": "function", "function": {"name": "lab__http", "arguments": write}});
        let message = match request.json()["messages"].as_array().unwrap().last().unwrap() {
            told if told["role"] == "tool" => json!({"content": told["content"]}),
            _ => json!({"tool_calls": [call]}),
        };
        json_reply(json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}))
    });
    let agent = format!("endpoint: '{}', model: m, prompt: Go, tools: [lab__http]", model.origin);
    shop.write_flow("main", &format!("nodes: {{a: {{agent: {{{agent}}}}}}}"));
    shop.hold(&["/write"]);
    let served = shop.serve(&["--allow-net", &model.origin]);
    let id = begin(&served, json!({}));
    shop.kill_during(served, &id, &["/write"]);
    let _served = shop.serve(&["--allow-net", &model.origin]);
    assert_eq!(shop.stopped(&id)["in_doubt"][0]["writes"][0]["arguments"]["method"], "POST");
    shop.runs(&["resume", &id, "--done", "--result", r#"{"id": 7}"#]).ok();
    let ended = shop.stopped(&id);
    assert_eq!((&ended["result"]["text"], model.requests().len(), shop.seen().len()), (&json!(r#"{"id":7}"#), 2, 1));
    assert!(ended["usage"].as_object().unwrap().values().any(|tokens| tokens == 10), "{ended}");
}

#[test]
fn a_write_that_the_operator_declares_idempotent_is_repeated() {
    let shop = Shop::new(&[("main", "nodes: {a: {lab.http: {url: API/put, method: PUT}}}")]);
    shop.project.write("b.yaml", "components: {lab: {idempotent: [http]}}");
    shop.hold(&["/put"]);
    let served = shop.serve(&["--bindings", "b.yaml"]);
    let id = begin(&served, json!({}));
    shop.kill_during(served, &id, &["/put"]);
    let _served = shop.serve(&["--bindings", "b.yaml"]);
    assert_eq!((&shop.stopped(&id)["status"], shop.seen().len()), (&json!("Success"), 2));
}

#[test]
fn a_run_finishes_on_the_flow_that_it_started_with() {
    let shop = Shop::new(&[("main", ORDER)]).with_key();
    let served = shop.serve(&[]);
    let id = id_of(&report(&served, "POST /flows/main", json!({})));
    shop.write_flow("main", "nodes: {only: {emit.response: new}}");
    served.says("reloaded");
    assert_eq!(report(&served, "POST /flows/main", json!({}))["result"], json!(["new"]));

    shop.hold(&["/look"]);
    send(&served, &format!("POST /runs/{id}"), &[("prefer", "respond-async")], &json!({"size": "large"}));
    shop.kill_during(served, &id, &["/look"]);
    let _served = shop.serve(&[]);
    assert_eq!(shop.stopped(&id)["result"], json!(["large", "/reserve"]));
    assert_eq!(shop.seen(), ["/reserve", "/look", "/look", "/order"]);
}

#[test]
fn a_server_that_is_asked_to_stop_finishes_its_write_and_begins_no_other() {
    let shop = Shop::new(&[("main", TRANSFER), ("reader", "nodes: {a: {http.request: {url: API/slow}}}")]);
    shop.hold(&["/debit", "/slow"]);
    let mut served = shop.serve(&[]);
    let id = begin(&served, json!({}));
    let reader = served.open("POST /flows/reader", &[super::JSON], "");
    ["/debit", "/slow"].into_iter().for_each(|path| shop.wait_for(path));
    served.signal(Signal::TERM);
    // The run that only reads is handed over first, which shows that the time of grace is over.
    assert_eq!(crate::serve::client::Response::from(reader).status, 202);
    assert_eq!(shop.show(&id)["status"], "Running");
    shop.hold(&["/look"]);
    assert_eq!(served.finish().0, Some(0));
    assert_eq!(shop.show(&id)["status"], "Queued");
    shop.hold(&[]);
    let _served = shop.serve(&[]);
    assert_eq!(shop.stopped(&id)["status"], "Success");
    let writes: Vec<_> = shop.seen().into_iter().filter(|path| path.ends_with("it")).collect();
    assert_eq!(writes, ["/debit", "/credit"]);
}

#[test]
fn of_several_servers_on_one_data_folder_exactly_one_goes_on_with_each_run() {
    let flow = "nodes: {look: {http.request: {url: API/look}, routing: write}, write: {http.request: {url: 'API/write/{{in.n}}', method: POST}}}";
    let shop = Shop::new(&[("main", flow)]);
    shop.hold(&["/look"]);
    let (mut first, _others) = (shop.serve(&[]), [shop.serve(&[]), shop.serve(&[])]);
    let ids: Vec<_> = (0..20).map(|n| begin(&first, json!({"n": n}))).collect();
    eventually("every run is in its read", || shop.seen().len() >= ids.len());
    // The others make their rounds meanwhile, and must leave a living server's runs alone.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert_eq!(shop.seen().len(), ids.len());
    first.signal(Signal::KILL);
    assert_eq!(first.finish().0, None);
    shop.hold(&[]);
    ids.iter().for_each(|id| assert_eq!(shop.stopped(id)["status"], "Success"));
    for n in 0..ids.len() {
        assert_eq!(shop.seen().iter().filter(|path| **path == format!("/write/{n}")).count(), 1);
    }
    assert_eq!(shop.seen().len(), 3 * ids.len());
}

#[test]
fn a_run_whose_key_is_lost_hides_no_other_and_can_be_cancelled() {
    let shop = Shop::new(&[("main", ORDER)]).with_key();
    let start = |shop: &Shop| id_of(&report(&shop.serve(&[]), "POST /flows/main", json!({})));
    let lost = start(&shop);
    let shop = Shop { project: shop.project.env("GREENTIC_STORE_KEY", "08".repeat(32)), ..shop };
    let later = start(&shop);
    shop.runs(&["list"]).ok().prints(&later).says(&format!("{lost} is encrypted with a key"));
    shop.runs(&["cancel", &lost]).ok();
    shop.runs(&["list"]).ok().never_shows(&lost);
}

#[test]
fn a_server_without_the_key_leaves_a_run_as_it_is() {
    let shop = Shop::new(&[("main", &with_settled_debit())]).with_key();
    shop.hold(&["/look"]);
    let served = shop.serve(&[]);
    let id = begin(&served, json!({}));
    shop.kill_during(served, &id, &["/look"]);
    let mut keyless = shop.project.command("greentic");
    let keyless = Served::of(keyless.env_remove("GREENTIC_STORE_KEY").args(["serve", ".", "--http", "0"]));
    assert!(keyless.says("will be tried again").contains("encrypted with a key that this process lacks"));
    drop(keyless);
    let _served = shop.serve(&[]);
    assert_eq!(shop.stopped(&id)["status"], "Success");
}
