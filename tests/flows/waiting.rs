use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{pack, run};
use crate::support::{Api, KEY, Project, Run, Terminal, json_reply, reply};

const ORDER: &str = "
nodes:
  reserve: {http.request: {url: '{{in.url}}/reserve', method: POST, auth: {secret: token}}, routing: ask}
  ask:
    qa.process:
      welcome: Reserved.
      questions:
        - {id: count, prompt: 'How many of {{reserve.payload.item}}?', answer_type: integer}
        - {id: size, prompt: 'Size?', choices: [small, large], default: small}
        - {id: note, prompt: 'Note?', optional: true}
    routing: order
  order: {http.request: {url: '{{in.url}}/order', method: POST, json: ask.payload}, out_map: [in.count, in.size, in.note]}";

struct Shop {
    api: Api,
    project: Project,
}

impl Shop {
    fn new() -> Self {
        let api = Api::start(|request| json_reply(json!({"item": "tea", "echo": request.header("authorization")})));
        Self { api, project: pack(&[("main", ORDER)]).env("TOKEN", KEY) }
    }

    fn run(&self, input: Value, flags: &[&str]) -> Run {
        run(&self.project, input, &[&["--allow-net", &self.api.origin, "--secret", "token=env:TOKEN"], flags].concat())
    }

    fn start(&self) -> String {
        id_of(&self.run(json!({"url": self.api.origin}), &["--json"]))
    }

    fn paths(&self) -> Vec<String> {
        self.api.requests().into_iter().map(|request| request.target).collect()
    }
}

#[track_caller]
fn id_of(run: &Run) -> String {
    assert_eq!(run.code, 3, "{run:#?}");
    run.json()["waiting"]["run_id"].as_str().unwrap().to_owned()
}

#[test]
fn a_run_waits_and_goes_on_once_without_repeating_a_call() {
    let shop = Shop::new();
    let stopped = shop.run(json!({"url": shop.api.origin}), &[]).exits(3);
    let (questions, id) = stopped.stdout.trim_end().split_once("Run id: ").unwrap();
    assert_eq!(
        questions,
        "Reserved.\ncount: How many of tea?\nsize: Size? [small/large] (default: small)\nnote: Note? (optional)\n"
    );
    assert!(stopped.stderr.contains(&format!("--resume {id} --input")));

    shop.run(json!({"count": "many", "size": "LARGE"}), &["--resume", id])
        .exits(3)
        .prints("must be a whole number")
        .never_shows("Size?");
    assert_eq!(shop.run(json!({"count": "2"}), &["--resume", id]).ok().json(), json!([2, "large", null]));
    shop.run(json!({"count": 2}), &["--resume", id]).exits(2).says(&format!("no run {id} is waiting"));
    assert_eq!(shop.paths(), ["/reserve", "/order"]);
}

#[test]
fn answers_in_the_input_are_not_asked_for() {
    let shop = Shop::new();
    assert_eq!(shop.run(json!({"url": shop.api.origin, "count": 1}), &[]).ok().json(), json!([1, "small", null]));
}

#[test]
fn an_answer_cannot_rewrite_earlier_input() {
    let shop = Shop::new();
    shop.run(json!({"count": 1, "url": shop.api.url("/elsewhere")}), &["--resume", &shop.start()]).ok();
    assert_eq!(shop.paths(), ["/reserve", "/order"]);
}

#[test]
fn a_saved_run_is_private_versioned_and_holds_no_secret() {
    let shop = Shop::new();
    let id = shop.start();
    assert_eq!(shop.api.only_request().header("authorization"), Some(&*format!("Bearer {KEY}")));
    let file = shop.project.home().join(format!("data/runs/{id}.json"));
    let saved = std::fs::read_to_string(&file).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(saved.contains("Bearer ") && !saved.contains(KEY), "{saved}");

    for (text, fault) in
        [(saved.replace("\"version\":4", "\"version\":99"), "upgrade greentic"), (saved[..99].to_owned(), "is damaged")]
    {
        std::fs::write(&file, text).unwrap();
        shop.run(json!({"count": 1}), &["--resume", &id]).exits(2).says(fault);
    }
    shop.run(json!({}), &["--resume", "../../grants"]).exits(2).says("is not the id of a run");
}

#[test]
fn a_run_is_resumed_only_by_the_flow_that_it_began_in() {
    let shop = Shop::new();
    let id = shop.start();
    shop.project.write("flows/main.ygtc", ORDER.replace("/order", "/buy"));
    shop.run(json!({"count": 1}), &["--resume", &id]).exits(2).says("has changed since");
    shop.project.write("flows/main.ygtc", format!("# Only a comment.{ORDER}")).write("other/main.ygtc", ORDER);
    shop.project.greentic(&["run", "other/main.ygtc", "--resume", &id]).exits(2).says("belongs to");
    shop.run(json!({"count": 1}), &["--resume", &id]).ok();
}

#[test]
fn a_forgotten_grant_does_not_lose_the_run() {
    let shop = Shop::new();
    let id = shop.start();
    run(&shop.project, json!({"count": 1}), &["--resume", &id])
        .exits(1)
        .says("--allow-net")
        .says("can be resumed again");
    shop.run(json!({"count": 1}), &["--resume", &id]).ok();
    assert_eq!(shop.paths(), ["/reserve", "/order"]);
}

#[test]
fn a_run_that_is_refused_after_a_write_cannot_be_resumed_again() {
    let elsewhere = Api::replying(json!({}));
    let receipt = elsewhere.url("/receipt");
    let api = Api::start(move |_| reply(303, &[("location", &receipt)], ""));
    let flow = "
nodes:
  ask: {qa.process: {questions: [{id: url, prompt: 'Where?'}]}, routing: order}
  order: {http.request: {url: in.url, method: POST}}";
    let project = pack(&[("main", flow)]);
    let flags = ["--allow-net", &api.origin, "--resume", &id_of(&run(&project, json!({}), &["--json"]))];
    let resume = || run(&project, json!({"url": api.origin}), &flags);
    resume().exits(1).says("--allow-net").never_shows("can be resumed again");
    resume().exits(2);
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn a_menu_acts_once_on_each_choice() {
    let flow = "
nodes:
  menu:
    templating.handlebars: {text: Tea?}
    routing: [{condition: response.text == yes, to: order}, {condition: response.text == no, out: true}]
  order: {http.request: {url: in.url, method: POST}, routing: menu}";
    let (project, api) = (pack(&[("main", flow)]), Api::replying(json!({})));
    let id = id_of(&run(&project, json!({"url": api.origin}), &["--json"]));
    for (text, code, orders) in [("yes", 3, 1), ("yes", 3, 2), ("no", 0, 2)] {
        run(&project, json!({"text": text}), &["--allow-net", &api.origin, "--resume", &id]).exits(code);
        assert_eq!(api.requests().len(), orders);
    }
}

#[test]
fn a_loop_asks_again_and_the_end_of_input_saves_the_run() {
    let flow = "
nodes:
  ask:
    qa.process: {questions: [{id: sure, prompt: 'Sure?', answer_type: boolean}]}
    routing: [{condition: sure == true, to: done}, {to: ask}]
  done: {emit.response: {text: Done}}";
    let project = pack(&[("main", flow)]);
    let terminal = || {
        let mut command = project.command("greentic");
        command.args(["run", "."]);
        Terminal::start(command)
    };
    let (code, screen) = terminal().answer("Sure? [yes/no]", "n").answer("Sure?", "yes").finish();
    assert!(code == 0 && screen.ends_with("Done\n"), "{screen}");
    let (code, screen) = terminal().answer("Sure?", "\u{4}").finish();
    assert!(code == 3 && screen.contains("Run id: "), "{screen}");
}

#[test]
fn a_wait_and_a_menu_go_on_with_new_input() {
    let flow = "
nodes:
  greet: {emit.response: {text: Hello}, routing: wait}
  wait: {session.wait: {reason: Say something}, routing: menu}
  menu:
    templating.handlebars: {text: '{{in.name}} said {{wait.payload.text}}. Tea?'}
    routing: [{condition: response.text == yes, to: serve}]
  serve: {flow.return: {payload: Here you are}}";
    let project = pack(&[("main", flow)]);
    let first = run(&project, json!({"name": "Ann"}), &["--json"]);
    assert_eq!(first.json()["waiting"]["emitted"], json!([{"text": "Hello"}]));
    let resume = |input| run(&project, input, &["--resume", &id_of(&first)]);
    resume(json!({"text": "hi"})).exits(3).prints("Ann said hi. Tea?").never_shows("Hello");
    resume(json!({"text": "no"})).exits(3);
    assert_eq!(resume(json!({"text": "YES"})).ok().stdout, "Here you are\n");
}

#[test]
fn a_sub_flow_shows_what_it_emitted_before_it_asks_and_its_result_is_the_same() {
    let main = "nodes: {a: {flow.call: {flow: inner, input: '{{in}}'}}}";
    let inner =
        "nodes: {offer: {emit.response: Tea, routing: ask}, ask: {qa.process: {questions: [{id: ok, prompt: 'OK?'}]}}}";
    let (project, answer) = (pack(&[("main", main), ("inner", inner)]), json!({"ok": "yes"}));
    let first = run(&project, json!({}), &["--json"]);
    assert_eq!(first.json()["waiting"]["emitted"], json!(["Tea"]));
    run(&project, json!({}), &["--resume", &id_of(&first)]).exits(3).never_shows("Tea");
    for flags in [&["--resume", &id_of(&first)][..], &[]] {
        assert_eq!(run(&project, answer.clone(), flags).ok().json(), json!(["Tea", answer]));
    }
}

#[test]
fn a_tools_question_is_asked_from_inside_a_fan_out_of_sub_flows() {
    let api = Api::replying(json!({}));
    let main = "nodes: {each: {for_each: [1, 2], flow.call: {flow: inner, input: {url: '{{in.url}}/{{item}}', name: Unasked}}}}";
    let inner = "nodes: {first: {http.request: {url: in.url, method: POST}, routing: ask}, ask: {lab.ask: {}}}";
    let project = pack(&[("main", main), ("inner", inner)]);
    let id = id_of(&run(&project, json!({"url": api.origin}), &["--allow-net", &api.origin, "--json"]));
    let resume = |input| run(&project, input, &["--resume", &id, "--allow-net", &api.origin]);
    resume(json!({})).exits(3).prints("`lab` asks: What is your name?");
    resume(json!({"name": "Ann"})).exits(3);
    assert_eq!(resume(json!({"name": "Bo"})).ok().json(), json!(["Hello, Ann", "Hello, Bo"]));
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn as_a_tool_a_flow_takes_its_questions_as_arguments_and_elicits_the_rest() {
    let main = "
description: Greets.
nodes:
  open: {qa.process: {questions: [{id: name, prompt: 'Who?'}]}, routing: work}
  work: {lab.echo: {mood: '{{default in.mood 1}}'}, routing: later}
  later: {qa.process: {questions: [{id: sure, prompt: 'Sure?', answer_type: boolean}]}, routing: text}
  text: {templating.handlebars: {text: 'Hi {{in.name}}, {{in.sure}}'}}";
    let project = pack(&[("main", main), ("hidden", "tags: [internal]\nnodes: {a: {emit.log: 1}}")]);
    let listed = project.greentic(&["tools", ".", "--json", "--include", "main", "--include", "hidden"]).ok().json();
    let properties = json!({"name": {"type": "string", "description": "Who?"}, "sure": {"type": "boolean", "description": "Sure?"}, "mood": {}});
    let schema =
        json!({"type": "object", "properties": properties, "required": ["name"], "additionalProperties": false});
    assert_eq!(listed["tools"], json!([{"name": "demo__main", "description": "Greets.", "inputSchema": schema}]));

    assert_eq!(project.call(".", "main", json!({"name": "Ann", "sure": true}), &[]).ok().stdout, "Hi Ann, true\n");
    project.call(".", "main", json!({}), &[]).exits(2).says("`name` is required");
    let mut command = project.command("greentic");
    command.args(["call", ".", "main", "--args", r#"{"name": "Bo"}"#]);
    let (code, screen) = Terminal::start(command).answer("Sure?", "false").finish();
    assert!(code == 0 && screen.ends_with("Hi Bo, false\n"), "{screen}");
}
