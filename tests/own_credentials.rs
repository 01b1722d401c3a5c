//! Each caller's own credentials, a rule's approvers, and the pages for both.

mod approvers;
mod browser;
mod keys;
mod logins;
mod openid;
mod pages;
mod provider;
mod servers;
mod shell;

use serde_json::{Value, json};

use crate::serve::client::{Served, call, text};
use crate::support::{Api, Project, Run, Tracker, json_reply};
use browser::Browser;

/// The address that links name. Nothing dials it: the tests' browser sends such a request to a replica.
const SITE: &str = "https://team.test";
const NAME: &str = "api/{caller}";
const PAGE: &str = "/account/credential?name=api%2F%7Bcaller%7D";
const OPERATORS_KEY: &str = "the-operators-own-key";

fn token_of(caller: &str) -> String {
    format!("the-long-token-of-{caller}")
}

fn key_of(caller: &str) -> String {
    format!("api-key-of-{caller}")
}

/// The tracker, for the callers `ann` and `bob` of the group `leads`, and `cyd` of none. Its API repeats the key.
struct Team {
    project: Project,
    api: Api,
}

impl Team {
    /// `bindings` adds to, or replaces, the grant of each caller's own key. A null removes a key.
    fn new(bindings: Value) -> Self {
        Self::at(Api::start(|received| json_reply(json!({"you_sent": received.header("authorization")}))), bindings)
    }

    fn at(api: Api, bindings: Value) -> Self {
        let Tracker { project, api } = Tracker::at(api, "");
        let project = project.env("GREENTIC_STORE_KEY", "07".repeat(32)).env("CLIENT_SECRET", provider::CLIENT_SECRET);
        let mut callers = Vec::new();
        for (id, groups) in [("ann", json!(["leads"])), ("bob", json!(["leads"])), ("cyd", json!([]))] {
            project.write(&format!("{id}.token"), token_of(id));
            callers.push(json!({"id": id, "token": {"file": format!("{id}.token")}, "groups": groups}));
        }
        let mut all =
            json!({"callers": callers, "network": {"allow": [api.origin]}, "secrets": {"token": {"store": NAME}}});
        all.as_object_mut().unwrap().extend(bindings.as_object().cloned().unwrap_or_default());
        all.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        project.write("bindings.yaml", all.to_string());
        Self { project, api }
    }

    /// Makes the source `pack`, whose flow `main` has these nodes.
    fn with_flow(self, nodes: &str) -> Self {
        let tracker = Tracker { project: self.project, api: self.api };
        tracker.pack(&[("main", nodes)]);
        Self { project: tracker.project, api: tracker.api }
    }

    fn serve(&self, flags: &[&str]) -> Served {
        self.serve_source("api.json", flags)
    }

    fn serve_source(&self, source: &str, flags: &[&str]) -> Served {
        Served::http(&self.project, &[&[source, "--bindings", "bindings.yaml", "--public-url", SITE], flags].concat())
    }

    fn secret(&self, args: &[&str], value: &str) -> Run {
        Run::with_stdin(self.project.command("greentic").arg("secret").args(args), value)
    }

    fn give_key(&self, caller: &str) {
        self.secret(&["set", NAME, "--caller", caller], &key_of(caller)).ok();
    }

    /// The keys that the API has been sent.
    fn keys_sent(&self) -> Vec<String> {
        let sent = self.api.requests().into_iter().map(|it| it.header("authorization").map(str::to_owned));
        sent.map(|header| header.unwrap_or_default().replace("Bearer ", "")).collect()
    }
}

fn send(served: &Served, caller: &str, request: &Value) -> Value {
    served.post(request, &[("authorization", &format!("Bearer {}", token_of(caller)))]).message()
}

fn listing_issues() -> Value {
    call(1, "api__list_issues", json!({"repo": "web"}))
}

/// The text of the result.
#[track_caller]
fn list_issues(served: &Served, caller: &str) -> String {
    text(&send(served, caller, &listing_issues()))
}

#[track_caller]
fn link_in(text: &str) -> String {
    text.split_whitespace()
        .find(|word| word.starts_with(SITE))
        .unwrap_or_else(|| panic!("no link in {text}"))
        .to_owned()
}

fn signed_in<'a>(replicas: &[&'a Served], caller: &str) -> Browser<'a> {
    let mut browser = Browser::new(replicas);
    browser.open("/account");
    browser.submit("sign-in", &[("token", &token_of(caller))]).shows(200, "Your account");
    browser
}
