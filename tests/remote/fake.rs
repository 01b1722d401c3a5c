//! A server on stdio that a test's own code plays. The child process only joins its pipes to a loopback socket.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{bind, result};
use crate::serve::client::{Served, message};
use crate::support::Project;

pub(super) struct Fake {
    port: u16,
    /// The messages that each process has read.
    starts: Arc<Mutex<Vec<Vec<Value>>>>,
}

/// One process, which handles one message at a time.
pub(super) struct Wire {
    socket: TcpStream,
    lines: Lines<BufReader<TcpStream>>,
    starts: Arc<Mutex<Vec<Vec<Value>>>>,
    /// Counts from 0.
    pub(super) start: usize,
}

impl Wire {
    pub(super) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.socket.write_all(format!("{message}\n").as_bytes()).ok();
    }

    pub(super) fn receive(&mut self) -> Option<Value> {
        let message: Value = serde_json::from_str(&self.lines.next()?.ok()?).unwrap();
        self.starts.lock().unwrap()[self.start].push(message.clone());
        Some(message)
    }

    /// Answers nothing more, until the process is ended.
    pub(super) fn hang(&mut self) {
        while self.receive().is_some() {}
    }

    pub(super) fn exit(&mut self) {
        self.socket.shutdown(Shutdown::Both).ok();
    }
}

impl Fake {
    /// `play` gives a request's result, or `None` for the usual reply.
    pub(super) fn start(play: impl Fn(&str, &Value, &mut Wire) -> Option<Value> + Send + Sync + 'static) -> Self {
        let (listener, play) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(play));
        let fake = Self { port: listener.local_addr().unwrap().port(), starts: Arc::default() };
        let starts = fake.starts.clone();
        std::thread::spawn(move || {
            for (start, socket) in listener.incoming().flatten().enumerate() {
                starts.lock().unwrap().push(Vec::new());
                let (lines, play) = (BufReader::new(socket.try_clone().unwrap()).lines(), play.clone());
                let mut wire = Wire { socket, lines, starts: starts.clone(), start };
                std::thread::spawn(move || {
                    while let Some(request) = wire.receive() {
                        let Some(method) = request["method"].as_str().filter(|_| !request["id"].is_null()) else {
                            continue;
                        };
                        let given = play(method, &request["params"], &mut wire);
                        wire.send(given.map_or_else(|| usual_reply(&request), |given| result(&request, given)));
                    }
                });
            }
        });
        fake
    }

    /// With these results, by method, in place of the usual ones.
    pub(super) fn giving(results: Value) -> Self {
        Self::start(move |method, _, _| results.get(method).cloned())
    }

    /// As an item of `mcp.servers`.
    pub(super) fn binding(&self, name: &str) -> Value {
        let script = format!("exec 3<>/dev/tcp/127.0.0.1/{}; cat <&0 >&3 2>&- & exec cat <&3", self.port);
        json!({"name": name, "command": "/bin/bash", "args": ["--norc", "-c", script]})
    }

    /// Serves it as `far`.
    pub(super) fn serve(&self, project: &Project, flags: &[&str]) -> Served {
        Served::stdio(bind(project, json!([self.binding("far")])), &[&["--bindings", "b.yaml"], flags].concat())
    }

    /// The first method that each process was sent.
    pub(super) fn openings(&self) -> Vec<Value> {
        self.starts.lock().unwrap().iter().filter_map(|messages| Some(messages.first()?["method"].clone())).collect()
    }

    pub(super) fn received(&self, method: &str) -> Vec<Value> {
        self.starts.lock().unwrap().iter().flatten().filter(|it| it["method"] == method).cloned().collect()
    }
}

pub(super) fn said(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}]})
}

pub(super) fn ask(served: &mut Served, method: &str, params: Value) -> Value {
    served.ask(message(1, method, params))
}

/// A server of 2025-11-25 with two tools, a resource, a template and a prompt.
pub(super) fn usual_reply(request: &Value) -> Value {
    let params = &request["params"];
    let given = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": true}, "resources": {}, "prompts": {}},
            "instructions": "Read the handbook first.",
        }),
        "ping" => json!({}),
        "tools/list" => json!({"tools": [{"name": "echo"}, {"name": "work"}]}),
        "tools/call" => said(&params["arguments"]),
        "resources/list" => json!({"resources": [{"uri": "notes://book/handbook", "name": "handbook", "size": 7}]}),
        "resources/templates/list" => {
            json!({"resourceTemplates": [{"uriTemplate": "notes://pages/{page}", "name": "page"}]})
        }
        "resources/read" => {
            json!({"contents": [{"uri": params["uri"], "text": "a note"}], "_meta": {"example.com/age": 2}})
        }
        "prompts/list" => json!({"prompts": [{"name": "review", "arguments": [{"name": "topic", "required": true}]}]}),
        "prompts/get" => {
            let text = format!("{} of {}", params["name"], params["arguments"]["topic"]);
            json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]})
        }
        "completion/complete" => json!({"completion": {"values": [params["ref"].to_string()]}}),
        _ => return json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "unknown"}}),
    };
    result(request, given)
}
