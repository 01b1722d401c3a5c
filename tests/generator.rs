//! Generated components, judged by what a loopback server receives.

mod bodies;
mod commands;
mod discovery;
mod flaws;
mod parameters;
mod patches;
mod paths;
mod redirects;
mod replies;
mod schemas;
mod security;
mod streams;
mod xml;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::serve::client::{Served, call};
use crate::support::{Api, Project, Received, Run, json_reply};

/// A description in `api.yaml`, and the server that it points at.
struct Fixture {
    project: Project,
    api: Api,
}

impl Fixture {
    /// `rest` is the YAML after the version and the servers. `ORIGIN` and `HOST` in it stand for the server's.
    fn openapi(rest: &str) -> Self {
        Self::new(&openapi(rest))
    }

    fn new(description: &str) -> Self {
        Self::answering(description, |_| json_reply(json!({"ok": true})))
    }

    fn answering(
        description: &str,
        handler: impl Fn(&Received) -> http::Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        let (project, api) = (Project::new().env("KEY", crate::support::KEY), Api::start(handler));
        let host = api.origin.trim_start_matches("http://");
        project.write("api.yaml", description.replace("ORIGIN", &api.origin).replace("HOST", host));
        Self { project, api }
    }

    fn call(&self, tool: &str, arguments: Value, flags: &[&str]) -> Run {
        self.project.call("api.yaml", tool, arguments, &[&["--allow-net", &self.api.origin], flags].concat())
    }

    /// The reply that an MCP client gets for a call of `tool` with no arguments.
    fn served(&self, tool: &str, flags: &[&str]) -> Value {
        let arguments = [&["api.yaml", "--allow-net", &self.api.origin], flags].concat();
        Served::stdio(&self.project, &arguments).ask(call(1, &format!("api__{tool}"), json!({})))
    }

    #[track_caller]
    fn sent(&self, tool: &str, arguments: Value) -> Received {
        self.sent_with(tool, arguments, &[])
    }

    #[track_caller]
    fn sent_with(&self, tool: &str, arguments: Value, flags: &[&str]) -> Received {
        let before = self.api.requests().len();
        self.call(tool, arguments, flags).ok();
        let mut requests = self.api.requests();
        assert_eq!(requests.len(), before + 1);
        requests.remove(before)
    }

    /// The call fails with `message` before anything is sent.
    #[track_caller]
    fn refuses(&self, tool: &str, arguments: Value, message: &str) {
        let before = self.api.requests().len();
        assert_ne!(self.call(tool, arguments, &[]).says(message).code, 0);
        assert_eq!(self.api.requests().len(), before);
    }

    /// `greentic-mcp-gen --spec api.yaml FLAGS...`
    fn generate(&self, flags: &[&str]) -> Run {
        generator(&self.project, &[&["--spec", "api.yaml"], flags].concat())
    }

    #[track_caller]
    fn schema(&self, tool: &str) -> Value {
        self.generate(&["--tool-schema", tool]).ok().json()
    }

    #[track_caller]
    fn names(&self, flags: &[&str]) -> Vec<String> {
        self.generate(&[&["--list-tools"], flags].concat()).ok().stdout.lines().map(str::to_owned).collect()
    }

    fn self_test(&self) -> Run {
        generator(&self.project, &["test", "--spec", "api.yaml"])
    }
}

fn openapi(rest: &str) -> String {
    format!("openapi: 3.0.3\nservers: [{{url: ORIGIN}}]\n{rest}")
}

fn generator(project: &Project, args: &[&str]) -> Run {
    Run::of(project.command("greentic-mcp-gen").args(args))
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}
