use serde_json::{Value, json};

use super::{Api, KEY, Project, Run, Terminal};

/// An issue tracker on loopback, described in `api.json` and granted in `bindings.yaml`, for tests of what may be called.
pub(crate) struct Tracker {
    pub(crate) project: Project,
    pub(crate) api: Api,
}

impl Tracker {
    pub(crate) const FLAGS: [&str; 2] = ["--bindings", "bindings.yaml"];

    /// `more` is YAML for the top level of the bindings.
    pub(crate) fn new(more: &str) -> Self {
        Self::at(Api::replying(json!({"ok": true})), more)
    }

    pub(crate) fn at(api: Api, more: &str) -> Self {
        let tracker = Self { project: Project::new().env("KEY", KEY).env("USER", "ann"), api };
        let repo = json!([{"name": "repo", "in": "path", "required": true, "schema": {"type": "string"}}]);
        let fields = json!({"title": {"type": "string"}, "state": {"type": "string"}, "pin": {"type": "string", "format": "password"}});
        let body = json!({"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}});
        let description = json!({
            "openapi": "3.0.3", "info": {"title": "api", "version": "1"}, "servers": [{"url": tracker.api.origin}],
            "security": [{"token": []}], "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
            "paths": {"/{repo}/issues": {
                "parameters": repo,
                "get": {"operationId": "listIssues", "responses": {}},
                "post": {"operationId": "openIssue", "requestBody": body, "responses": {}},
                "delete": {"operationId": "dropIssues", "tags": ["admin"], "responses": {}},
            }},
        });
        tracker.project.write("api.json", description.to_string());
        tracker.bind(more);
        tracker
    }

    pub(crate) fn bind(&self, more: &str) {
        let grant = format!("network: {{allow: ['{}']}}\nsecrets: {{token: {{env: KEY}}}}", self.api.origin);
        self.project.write("bindings.yaml", format!("{more}\n{grant}"));
    }

    /// Makes the folder `pack`, whose component is this API. Each flow is an id and its nodes.
    pub(crate) fn pack(&self, flows: &[(&str, &str)]) -> &Self {
        let files: Vec<_> = flows.iter().map(|(id, _)| json!({"id": id, "file": format!("{id}.ygtc")})).collect();
        let manifest = json!({"pack_id": "pack", "version": "0.1.0", "flows": files, "components": [{"id": "api", "spec": "api.json"}]});
        self.project.write("pack/pack.yaml", manifest.to_string()).copy(self.project.path("api.json"), "pack/api.json");
        for (id, nodes) in flows {
            self.project.write(&format!("pack/{id}.ygtc"), format!("id: {id}\ntype: messaging\nnodes: {nodes}"));
        }
        self
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Run {
        self.project.call("api.json", tool, arguments, &Self::FLAGS)
    }

    /// `greentic ARGS` under the bindings.
    pub(crate) fn greentic(&self, args: &[&str]) -> Run {
        self.project.greentic(&[args, &Self::FLAGS].concat())
    }

    /// `greentic ARGS` with a controlling terminal.
    pub(crate) fn at_terminal(&self, args: &[&str]) -> Terminal {
        let mut command = self.project.command("/usr/bin/setsid");
        command.args(["--ctty", "--wait", env!("CARGO_BIN_EXE_greentic")]).args(args);
        Terminal::start(command)
    }

    /// Such as `POST /web/issues`.
    pub(crate) fn sent(&self) -> Vec<String> {
        self.api.requests().iter().map(|request| format!("{} {}", request.method, request.target)).collect()
    }

    pub(crate) fn audit(&self, flags: &[&str]) -> Vec<Value> {
        let run = self.project.greentic(&[&["audit", "--json"], flags].concat()).ok();
        run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
