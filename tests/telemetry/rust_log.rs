//! Events in `tracing`: what `RUST_LOG` shows, what it never shows, and an embedder's own subscriber.

use std::io::Seek;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use greentic_catalog::{CallContext, Catalog, Entry, Functions, Outcome, Tool};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ARGUMENT, RESULT, run_flow};
use crate::serve::client::{Served, call};
use crate::support::{Api, KEY, Project, Run, guest, json_reply, reply};

fn logging(setting: &str) -> Project {
    Project::new().env("RUST_LOG", setting)
}

#[test]
fn our_events_are_shown_inside_their_spans_without_payloads() {
    let run = run_flow(&logging("greentic=info"), &["--log-payloads"]);
    let is_event = |line: &&str| !line.contains("matched a secret");
    let lines: Vec<_> = run.stderr.lines().filter(is_event).collect();
    let messages = lines.iter().map(|line| line.split_once(" greentic: ").expect(line).1);
    let starts =
        "http answered,attempt failed,retrying,http answered,attempt ended,call ended,node ended,flow ended".split(',');
    assert!(lines.len() == 8 && messages.zip(starts).all(|(message, start)| message.starts_with(start)), "{lines:#?}");
    for part in ["WARN flow{id=\"shop\"", ":node{id=\"fetch\"", ":call{source=\"lab\" tool=\"http\"}", "status=503"] {
        assert!(lines[0].contains(part), "{}", lines[0]);
    }
    assert!([ARGUMENT, RESULT, &KEY[..6]].iter().all(|private| !run.stderr.contains(private)), "{lines:#?}");
    assert_eq!(run_flow(&logging("warn"), &[]).stderr.lines().filter(is_event).count(), 3);
}

#[test]
fn a_denial_is_shown_with_its_call() {
    let api = Api::replying(json!({}));
    let run = logging("warn").call(&guest("lab"), "http", json!({"url": api.origin}), &[]).exits(1);
    run.says("tool=\"http\"").says("greentic: denied source=\"lab\"");
}

#[test]
fn libraries_are_shown_and_no_secret_in_a_header_query_path_or_oauth_exchange_is() {
    let (access_token, client_secret) = ("issued-4be1c07d52", "client-91d3aa60f7");
    let (api, certificate) =
        Api::start_tls(move |request| json_reply(json!({"access_token": access_token, "target": request.target})));
    let oauth = json!({"token_url": api.url("/token"), "client_id": "app", "client_secret": {"env": "CLIENT"}});
    let secrets = json!({"K": {"env": "K", "in": ["path", "query:key", "header:x-key"]}, "T": {"oauth": oauth}});
    let project = Project::with_cold_cache().env("RUST_LOG", "trace").env("K", KEY).env("CLIENT", client_secret);
    let bindings = json!({"network": {"allow": [api.origin], "ca_file": "ca.pem"}, "secrets": secrets});
    project.write("ca.pem", certificate).write("b.yaml", bindings.to_string());
    let headers = json!({"x-key": "<K>", "authorization": "Bearer <T>"});
    let plan = json!({"url": api.url("/<K>?key=<K>"), "secrets": ["K", "T"], "headers": headers});
    let run = project.call(&guest("lab"), "http", plan, &["--bindings", "b.yaml"]).ok();

    let [asked, sent] = &api.requests()[..] else { panic!("{:?}", api.requests()) };
    assert_eq!((sent.target.matches(&KEY[..6]).count(), sent.header("x-key")), (2, Some(KEY)));
    assert!(sent.header("authorization").unwrap().ends_with(access_token));
    let basic = asked.header("authorization").unwrap().trim_start_matches("Basic ");
    let run = run.says(" hyper_util::").says(" rustls::").says(" wasmtime").says("greentic: http answered");
    [&KEY[..6], access_token, client_secret, basic].into_iter().fold(run, Run::never_shows);
}

#[test]
fn a_clients_token_is_not_shown_whether_it_is_right_or_wrong() {
    let (token, wrong) = ("right-6f1e27c9d04b8a35", "wrong-0b72e5d1c9a4f386");
    let project = logging("trace").env("TOKEN", token);
    let mut served = Served::http(&project, &[&guest("lab"), "--token", "env:TOKEN"]);
    for (given, status) in [(token, 200), (wrong, 401)] {
        let authorization = format!("Bearer {given}");
        let request = call(1, "lab__text", json!({"text": ARGUMENT}));
        assert_eq!(served.post(&request, &[("authorization", &authorization)]).status, status);
        assert_eq!(served.get(&format!("/{given}?access_token={given}"), &[]).status, 404);
    }
    served.signal(Signal::TERM);
    served.finish();
    let log = served.rest_of_stderr();
    assert!(log.contains("request{method=\"tools/call\" tool=\"lab__text\""), "{log}");
    assert!(log.contains("status=401 reason=\"the bearer token is wrong\""), "{log}");
    assert!([token, wrong, ARGUMENT].iter().all(|private| !log.contains(private)), "{log}");
}

#[test]
fn a_registrys_password_token_and_signed_address_are_not_shown() {
    let (password, token, signature) = ("letmein-5c20e9", "bearer-a81f44d0", "signed-37be12c6");
    let registry = Api::start(move |request| {
        let realm = format!("Bearer realm=\"http://{}/token\"", request.header("host").unwrap());
        match (request.method.as_str(), request.header("authorization")) {
            (_, None) => reply(401, &[("www-authenticate", &realm)], ""),
            ("GET", _) if request.target.starts_with("/token") => json_reply(json!({"token": token})),
            ("POST", _) => reply(202, &[("location", &format!("/v2/upload?signature={signature}"))], ""),
            ("PUT", _) => reply(201, &[("location", "/v2/stored")], ""),
            _ => reply(404, &[], ""),
        }
    });
    let (host, login) =
        (registry.origin.trim_start_matches("http://"), BASE64_STANDARD.encode(format!("me:{password}")));
    let project = logging("trace").env("DOCKER_CONFIG", "docker");
    project.write("docker/config.json", json!({"auths": {host: {"auth": login}}}).to_string());
    let run = project.greentic(&["pack", "push", &guest("lab"), &format!("oci://{host}/team/lab:1")]).ok();
    let received = format!("{:?}", registry.requests());
    assert!([&login, token, signature].iter().all(|secret| received.contains(secret)));
    [password, &login, token, signature].into_iter().fold(run.says(" hyper_util::"), Run::never_shows);
}

#[test]
fn each_command_warns_of_a_setting_that_it_cannot_use_and_goes_on() {
    let lab = guest("lab");
    let weather = crate::support::repo("packs/weather/weatherapi.yaml");
    for (program, args) in [
        ("greentic", &["tools", &lab][..]),
        ("greentic-dev", &["mcp", "doctor", &lab]),
        ("greentic-mcp-gen", &["--spec", &weather]),
    ] {
        Run::of(logging("hyper=loud").command(program).args(args)).ok().says("RUST_LOG: `hyper=loud` cannot be read");
    }
    let echo = |setting| logging(setting).call(&lab, "echo", json!({}), &[]).ok();
    echo("degub").says("RUST_LOG: `degub` names no level");
    echo("a=b=c, info").says("`a=b=c` cannot be read").says("call ended");
    assert_eq!(["", "off", "error,other_program=debug"].map(|setting| echo(setting).stderr), ["", "", ""]);
}

#[tokio::test]
async fn an_embedders_subscriber_hears_a_call_under_its_own_span() {
    let log = Arc::new(tempfile::tempfile().unwrap());
    let _subscribed = tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log.clone()).finish());
    let echo = async |arguments: Value| Ok(Outcome::json(arguments));
    let tools = Functions::default().with(Tool::new("echo", "", json!({"type": "object"})), echo);
    let catalog = Catalog::new([Arc::new(Entry::new("own", Arc::new(tools)))]);
    let _checkout = tracing::info_span!("checkout").entered();
    catalog.call("own__echo", &json!({"name": ARGUMENT}), &CallContext::default()).await.unwrap();

    (&*log).rewind().unwrap();
    let text = std::io::read_to_string(&*log).unwrap();
    assert!(text.contains("checkout:call{source=\"own\" tool=\"echo\"") && text.contains("call ended"), "{text}");
    assert!(!text.contains(ARGUMENT), "{text}");
}
