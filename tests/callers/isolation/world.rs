//! A server, its callers, and the one way in which they talk to it.

use std::cell::RefCell;

use http::Response;
use hyper::body::Incoming;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::{Map, Value, json};

use super::upstream;
use crate::callers::jwt::Issuer;
use crate::callers::wire::{TLS_FLAGS, Wire, body_of, new_certificate};
use crate::callers::{bearer_of, entry, serve, team};
use crate::serve::client::{Served, stateless_headers};
use crate::serve::guard::AUDIENCE;
use crate::support::{Api, Project, Run};

/// Stores its input, and returns what was stored before.
const SWAP: &str = r#"
nodes:
  old: {state.get: {key: note, default: none}, routing: [{to: new}]}
  new: {state.set: {key: note, value: "{{in.note}}"}, routing: [{to: done}]}
  done: {flow.return: {payload: "{{old.payload.value}}"}}
"#;
const WAIT: &str = r#"
nodes:
  ask: {session.wait: "Is {{in.note}} right?", routing: [{to: done}]}
  done: {flow.return: {payload: "{{in.note}}"}}
"#;
/// Each is, or could be mistaken for, the id of another caller.
const SUBJECTS: [&str; 10] =
    ["ann", "Ann", "local", "http", "auth0|1", "auth0%7C1", "../ann", "trigger:ann", "tunnel:ann", "ann "];

#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub(super) is_http2: bool,
    pub(super) has_search: bool,
}

pub(super) struct Person {
    pub(super) mark: String,
    authorization: String,
    /// What their state should hold.
    pub(super) note: RefCell<String>,
}

pub(super) struct World {
    pub(super) setting: Setting,
    pub(super) people: Vec<Person>,
    api: Api,
    wire: Wire,
    served: Served,
    _kept: (Project, Issuer),
}

impl World {
    pub(super) fn start(chance: &mut StdRng, setting: Setting, runtime: &tokio::runtime::Runtime) -> Self {
        let (project, issuer) = (team(&[("swap", SWAP), ("wait", WAIT)]), Issuer::start());
        let project = project.env("GREENTIC_STORE_KEY", "07".repeat(32));
        let mut subjects = SUBJECTS;
        subjects[2..].shuffle(chance);
        let marks: Vec<_> = (0..8).map(|_| format!("mark{:08x}", chance.random::<u32>())).collect();
        let api = upstream::start(&marks);
        // A caller's only group is their mark.
        let person = |(number, mark): (usize, &String)| {
            let authorization = match number {
                0 | 1 => bearer_of(["ann", "bob"][number]),
                _ => issuer.bearer(json!({"sub": subjects[number - 2], "groups": [mark]})),
            };
            Person { mark: mark.clone(), authorization, note: "none".to_owned().into() }
        };
        let people = marks.iter().enumerate().map(person).collect();

        let operation = |mark: &String| {
            (format!("/{mark}"), json!({"get": {"operationId": format!("get_{mark}"), "summary": "Reads a diary"}}))
        };
        let paths: Map<_, _> = marks.iter().map(operation).collect();
        let info = json!({"title": "Diaries", "version": "1"});
        let description = json!({
            "openapi": "3.0.3", "info": info, "servers": [{"url": api.origin}], "paths": paths, "security": [{"token": []}],
            "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        });
        project.write("diary.json", description.to_string());
        let only_for = |mark: &String| {
            let is_another = format!("!('{mark}' in caller.groups)");
            json!({"tools": format!("diary__get_{mark}"), "when": is_another, "then": "deny"})
        };
        let rules: Value = marks.iter().map(only_for).chain([json!({"tools": "demo__count", "then": "ask"})]).collect();
        let own_key = json!({"store": "diary/{caller}"});
        let bindings = json!({
            "callers": [entry("ann", &[&marks[0]]), entry("bob", &[&marks[1]])],
            "rules": rules,
            "components": {"diary": {"secrets": {"token": own_key}}},
            "mcp": {"servers": [
                {"name": "own", "endpoint": api.url("/mcp"), "auth": {"bearer": own_key}},
                {"name": "common", "endpoint": api.url("/mcp")},
            ]},
        });
        let of_jwts = subjects.iter().map(|subject| format!("jwt:{}:{}", encoded(&issuer.name), encoded(subject)));
        for (id, mark) in ["ann".to_owned(), "bob".to_owned()].into_iter().chain(of_jwts).zip(&marks) {
            let mut set = project.command("greentic");
            Run::with_stdin(set.args(["secret", "set", "diary/{caller}", "--caller", &id]), upstream::key_of(mark))
                .ok();
        }

        let trusted = new_certificate(&project);
        let mut flags = vec!["diary.json", "--allow-net", &api.origin, "--max-result", "2000"];
        flags.extend(["--jwt-issuer", &issuer.name, "--jwt-audience", AUDIENCE]);
        flags.extend(TLS_FLAGS.into_iter().filter(|_| setting.is_http2));
        flags.extend(setting.has_search.then_some("--scripts"));
        let served = serve(&project, &bindings, &flags);
        let wire =
            if setting.is_http2 { runtime.block_on(Wire::http2(&served.address, &trusted)) } else { Wire::http1() };
        Self { setting, people, api, wire, served, _kept: (project, issuer) }
    }

    /// The caller must pass the body to [`Self::read`].
    pub(super) async fn begin(
        &self,
        by: &Person,
        request: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Response<Incoming> {
        let (method, path) = request.split_once(' ').unwrap();
        let repeated = stateless_headers(body);
        let headers: Vec<_> =
            repeated.chain(headers.iter().copied()).chain([("authorization", &*by.authorization)]).collect();
        self.wire.send(method, &format!("{}{path}", self.served.address), &headers, body.to_string()).await
    }

    /// The property itself.
    #[track_caller]
    pub(super) fn read(&self, by: &Person, shown: &str) -> Value {
        let leaked = self.people.iter().find(|other| other.mark != by.mark && shown.contains(&other.mark));
        assert!(leaked.is_none(), "{} was shown another's mark: {shown}", by.mark);
        assert!(self.people.iter().all(|anybody| !shown.contains(&upstream::key_of(&anybody.mark))), "a key: {shown}");
        shown.parse().unwrap_or_default()
    }

    pub(super) async fn send(
        &self,
        by: &Person,
        request: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> (u16, Value) {
        let response = self.begin(by, request, headers, body).await;
        (response.status().as_u16(), self.read(by, &body_of(response).await))
    }

    pub(super) async fn post(&self, by: &Person, body: &Value) -> Value {
        self.send(by, "POST /mcp", &[], body).await.1
    }

    pub(super) fn check_what_was_sent(&self) {
        assert!(self.api.connections() < self.api.requests().len(), "the API's connections were not used again");
    }
}

/// As a part of a JWT caller's id.
fn encoded(part: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    part.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
