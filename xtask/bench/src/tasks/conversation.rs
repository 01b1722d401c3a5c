//! An MCP client that counts what its model would read and write.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::account::PAGE;
use super::items;
use super::tokens::Tokenizer;
use crate::stdio::{Client, call, list};

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    pub listing: usize,
    pub searches: usize,
    pub signatures: usize,
    pub results: usize,
    pub written: usize,
    pub calls: usize,
}

pub struct Conversation<'t> {
    client: Client,
    tokenizer: &'t mut Tokenizer,
    pub tokens: Tokens,
}

struct Reply {
    /// The first block of text. Any others are notes.
    payload: String,
    is_error: bool,
    tokens: usize,
}

impl<'t> Conversation<'t> {
    pub fn start(server: Command, tokenizer: &'t mut Tokenizer) -> Result<Self> {
        let request = list("inputSchema");
        let mut client = Client::start(server, &request)?;
        let listed = client.result_of(&request)?;
        ensure!(listed["nextCursor"].is_null(), "the listing has more pages");
        // A client passes only these three on to its model.
        let shown: Value = items(&listed["tools"])
            .map(|it| json!({"name": it["name"], "description": it["description"], "inputSchema": it["inputSchema"]}))
            .collect();
        let tokens = Tokens { listing: tokenizer.count(&shown.to_string())?, ..Tokens::default() };
        Ok(Self { client, tokenizer, tokens })
    }

    pub fn search(&mut self, query: &str) -> Result<String> {
        let reply = self.ask("search_tools", json!({"query": query}))?;
        self.tokens.searches += reply.tokens;
        reply.text()
    }

    pub fn describe(&mut self, tools: &[&str]) -> Result<String> {
        let names: Vec<_> = tools.iter().map(|tool| format!("gitea__{tool}")).collect();
        let reply = self.ask("describe_tool", json!({"names": names}))?;
        self.tokens.signatures += reply.tokens;
        reply.text()
    }

    pub fn run_script(&mut self, code: &str) -> Result<Value> {
        // The indentation is that of the Rust around the script.
        let code = code.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let reply = self.ask("run_script", json!({"code": code}))?;
        self.tokens.results += reply.tokens;
        reply.json()
    }

    /// Calls a tool of Gitea's.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        self.ask_gitea(tool, arguments)?.json()
    }

    /// Calls a tool on the repository acme/web.
    pub fn on_web(&mut self, tool: &str, mut arguments: Value) -> Result<Value> {
        (arguments["owner"], arguments["repo"]) = ("acme".into(), "web".into());
        self.call(tool, arguments)
    }

    /// The issues of acme/web that match `filter`, in pages of the largest size.
    pub fn issues(&mut self, mut filter: Value) -> Result<Vec<Value>> {
        (filter["type"], filter["limit"]) = ("issues".into(), PAGE.into());
        let mut issues = Vec::new();
        for page in 1.. {
            filter["page"] = page.into();
            issues.extend(items(&self.on_web("issue_list_issues", filter.clone())?).cloned());
            if issues.len() < page * PAGE {
                break;
            }
        }
        Ok(issues)
    }

    /// The text of a file of one of acme's repositories, if it is there.
    pub fn file(&mut self, repo: &Value, path: &str) -> Result<Option<String>> {
        let reply = self.ask_gitea("repo_get_raw_file", json!({"owner": "acme", "repo": repo, "filepath": path}))?;
        if reply.is_error && reply.payload.contains("404") { Ok(None) } else { reply.text().map(Some) }
    }

    fn ask_gitea(&mut self, tool: &str, arguments: Value) -> Result<Reply> {
        let reply = self.ask(&format!("gitea__{tool}"), arguments)?;
        self.tokens.results += reply.tokens;
        Ok(reply)
    }

    fn ask(&mut self, tool: &str, arguments: Value) -> Result<Reply> {
        self.tokens.calls += 1;
        self.tokens.written += self.tokenizer.count(&format!("{tool}{arguments}"))?;
        let result = self.client.result_of(&call(tool, arguments))?;
        let blocks: Vec<_> = items(&result["content"]).filter_map(|block| block["text"].as_str()).collect();
        let payload = blocks.first().with_context(|| format!("{tool} gave no text: {result}"))?.to_string();
        Ok(Reply { payload, is_error: result["isError"] == true, tokens: self.tokenizer.count(&blocks.join("\n"))? })
    }
}

impl Reply {
    fn text(self) -> Result<String> {
        ensure!(!self.is_error, "a call failed: {}", self.payload);
        Ok(self.payload)
    }

    fn json(self) -> Result<Value> {
        let text = self.text()?;
        serde_json::from_str(&text).with_context(|| format!("this is not JSON: {text:.300}"))
    }
}
