//! Many calls can wait at an API together, however they came in.

use serde_json::json;

use super::{Stalled, describe, is_success, replies, send_each};
use crate::serve::client::{Response, Served, call, text};
use crate::support::{Api, Project, Run};

/// More than the first pool of instances holds.
const MANY: u64 = 400;

#[test]
fn hundreds_of_calls_over_stdio_wait_together_and_each_gets_its_own_reply() {
    let (project, stalled) = (Project::new(), Stalled::start());
    let source = describe(&project, "api", &stalled.api.origin);
    let mut served = Served::stdio(&project, &[&source, "--allow-net", &stalled.api.origin]);
    send_each(&mut served, "api__read", 0..MANY);
    stalled.wait_for(MANY as usize);
    stalled.open();
    for (id, reply) in replies(&served, MANY as usize) {
        assert_eq!(text(&reply), json!({"n": id.to_string()}).to_string());
    }
}

#[test]
fn hundreds_wait_together_through_a_proxy_and_over_http() {
    let (project, stalled) = (Project::new(), Stalled::start());
    let source = describe(&project, "api", &stalled.api.origin);
    let far = Served::http(&project, &[&source, "--no-prefix", "--allow-net", &stalled.api.origin]);
    project.write("b.yaml", json!({"mcp": {"servers": [{"name": "far", "endpoint": far.url()}]}}).to_string());
    let mut proxy = Served::stdio(&project, &["mcp:far", "--bindings", "b.yaml"]);
    send_each(&mut proxy, "far__read", 0..200);
    stalled.wait_for(200);
    stalled.open();
    assert!(replies(&proxy, 200).values().all(is_success));
}

#[test]
fn hundreds_of_a_fan_outs_items_wait_together() {
    let (project, stalled) = (Project::new(), Stalled::start());
    let component = format!("api={}", describe(&project, "api", &stalled.api.origin));
    let node = json!({
        "for_each": {"items": Vec::from_iter(0..MANY), "concurrency": MANY},
        "mcp.exec": {"component": "api", "action": "read", "args": {"n": "{{item}}"}},
    });
    project.write("all.ygtc", json!({"id": "all", "type": "job", "nodes": {"all": node}}).to_string());
    std::thread::scope(|scope| {
        let arguments = ["run", "all.ygtc", "--component", &component, "--allow-net", &stalled.api.origin];
        let mut command = project.command("greentic");
        let run = scope.spawn(move || Run::of(command.args(arguments.map(str::to_owned))));
        stalled.wait_for(MANY as usize);
        stalled.open();
        run.join().unwrap().ok().prints("\"399\"");
    });
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let (project, api) = (Project::new(), Api::replying(json!({})));
    let (source, inner) = (describe(&project, "api", &api.origin), project.command("greentic"));
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "ulimit -S -n 32 && exec \"$@\"", "sh"]).arg(inner.get_program());
    command.args(["serve", &source, "--allow-net", &api.origin, "--http", "127.0.0.1:0"]);
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(project.path(""));
    let mut served = Served::of(&mut command);
    served.address = served.says("listening on").split('/').nth(2).unwrap().to_owned();
    // A connection that has sent nothing yet stays open.
    let _idle: Vec<_> = (0..100).map(|_| std::net::TcpStream::connect(&served.address).unwrap()).collect();
    assert!(is_success(&Response::from(served.begin_post(&call(1, "api__read", json!({})), &[])).message()));
}
