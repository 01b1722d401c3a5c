//! The `Agent` builder, in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use greentic_catalog::{CallContext, Caller, Catalog, Outcome, Ruling, Tool};
use greentic_policy::{Bindings, SecretSource};
use greentic_runtime::{AgentBuilder, Home, Host, HostOptions};
use serde_json::{Value, json};

use super::{asks, offered, says, scripted, told};
use crate::support::{Api, KEY, Project, guest, reply};

fn host(project: &Project, bindings: &str) -> Host {
    let bindings = Bindings::read(&project.write("b.yaml", bindings).path("b.yaml")).unwrap();
    Host::new(HostOptions { bindings, ..HostOptions::new(Home::under(project.home())) })
}

/// An agent with the closure `count`, and how often that has run.
fn counter(host: &Host, model: &Api) -> (AgentBuilder, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    let add = move |_| std::future::ready(Ok(Outcome::json(json!(counted.fetch_add(1, Ordering::SeqCst) + 1))));
    (host.agent("desk", &model.origin, "m").function(Tool::new("count", "", json!({"type": "object"})), add), count)
}

fn message_count(model: &Api) -> usize {
    model.requests().pop().unwrap().json()["messages"].as_array().unwrap().len()
}

#[tokio::test]
async fn it_offers_closures_and_a_bound_server_as_its_globs_say() {
    let project = Project::new();
    let server = json!({
        "name": "far", "command": env!("CARGO_BIN_EXE_greentic"), "args": ["serve", guest("lab")],
        "env": {"set": {"GREENTIC_HOME": project.home()}},
    });
    let host = host(&project, &json!({"mcp": {"servers": [server]}}).to_string());
    let calls = [("desk__count", "{}"), ("far__lab__text", r#"{"text": "hi"}"#), ("far__lab__echo", "{}")];
    let model = scripted([asks(&calls), says("{\"a\": 1}")]);
    let builder = counter(&host, &model).0.server("far").instructions("Say {{in.prompt}}");
    let agent = builder.include("count").include("far__lab__{text,echo}").exclude("*_echo").build().await.unwrap();
    assert_eq!(agent.ask("Go", &CallContext::default()).await.unwrap().result, "{\"a\": 1}");
    assert_eq!(offered(&model), ["desk__count", "far__lab__text", "read_result"]);
    assert!(told(&model)[..2] == ["1", "hi"] && told(&model)[2].contains("there is no tool"), "{:?}", told(&model));
    assert_eq!(model.requests()[0].json()["messages"][0]["content"], "Say {{in.prompt}}");

    let builder = || counter(&host, &model).0;
    for (builder, expected) in [
        (builder().server("fat"), "there is no MCP server `fat`"),
        (builder().include("cuont"), "`cuont` matches no tool"),
        (host.agent("desk", "localhost", "m"), "it is not a URL"),
        (builder().max_rounds(0), "out of range"),
    ] {
        let error = builder.build().await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_closure_waits_for_its_approval_and_no_request_is_repeated() {
    let (project, model) = (Project::new(), scripted([asks(&[("desk__count", "{}")]), says("done")]));
    let host = host(&project, "rules: [{tools: desk__count, then: ask}]");
    let (builder, count) = counter(&host, &model);
    let (agent, context) = (builder.build().await.unwrap(), CallContext::default());
    let request = agent.ask("Go", &context).await.unwrap_err().approval.unwrap();
    assert_eq!((&request.via, count.load(Ordering::SeqCst)), (&json!(["desk__ask", "agent__chat"]), 0));
    host.dispatcher().rule(&request.id, &Ruling { is_approved: true, by: "ann".to_owned() }).await.unwrap();
    assert_eq!(agent.ask("Go", &context).await.unwrap().result, "done");
    assert_eq!((count.load(Ordering::SeqCst), model.requests().len()), (1, 2));
}

#[tokio::test]
async fn a_session_belongs_to_its_caller() {
    let (project, model) = (Project::new(), scripted([says("ok")]));
    let builder = host(&project, "{}").agent("desk", &model.origin, "m");
    let agent = builder.sessions(2000, std::time::Duration::from_secs(3600)).build().await.unwrap();
    for (caller, messages) in [("ann", 1), ("bob", 1), ("ann", 3)] {
        let context = CallContext { caller: Caller::remote(caller, &[], Default::default()), ..Default::default() };
        agent.ask_in("same", "Hi", &context).await.unwrap();
        assert_eq!(message_count(&model), messages);
        agent.ask("Hi", &context).await.unwrap();
        assert_eq!(message_count(&model), 1);
    }
}

#[tokio::test]
async fn an_agent_is_a_typed_tool_for_a_catalog_and_for_another_agent() {
    let (project, inner_model) = (Project::new(), scripted([says(r#"{"n": "7"}"#)]));
    let (host, schema) = (host(&project, "{}"), json!({"type": "object", "properties": {"n": {"type": "integer"}}}));
    let inner = host.agent("oracle", &inner_model.origin, "m").result(schema.clone()).build().await.unwrap();
    let listed = Catalog::new([inner.entry()]).find("oracle__ask").await.unwrap();
    assert_eq!(json!(listed.tool)["outputSchema"], schema);

    let model = scripted([asks(&[("oracle__ask", r#"{"prompt": "Pick"}"#), ("oracle__ask", "{}")]), says("done")]);
    let outer = host.agent("desk", &model.origin, "m").entries([inner.entry()]).build().await.unwrap();
    outer.ask("Go", &CallContext::default()).await.unwrap();
    assert!(told(&model)[0] == r#"{"n":7}"# && told(&model)[1].contains("`prompt` is required"), "{:?}", told(&model));
}

#[tokio::test]
async fn the_endpoint_gets_its_own_key_and_no_header_that_was_meant_for_another() {
    let (project, model) = (Project::new(), Api::start(|_| reply(401, &[], format!("bad key {KEY}"))));
    let key = SecretSource::File(project.write("key", KEY).path("key"));
    for (allowed, team) in [("http://127.0.0.1:1", Value::Null), (&*model.origin, json!("a"))] {
        let grant = format!("components: {{agent: {{network: {{allow: ['{allowed}']}}, headers: {{X-Team: a}}}}}}");
        let agent = host(&project, &grant).agent("desk", &model.origin, "m").key(key.clone()).build().await.unwrap();
        let failure = agent.ask("Go", &CallContext::default()).await.unwrap_err();
        assert_eq!(failure.message, format!("{} answered 401 Unauthorized: bad key [secret]", model.origin));
        let request = model.requests().pop().unwrap();
        assert_eq!(
            (request.header("authorization"), json!(request.header("x-team"))),
            (Some(&*format!("Bearer {KEY}")), team)
        );
    }
}
