//! Gitea's API, reached without the host under test.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::Method;
use reqwest::blocking::Client;
use serde_json::Value;
use xtask::gitea::Gitea;

/// The most items that Gitea gives in one reply, unless it is configured otherwise.
pub const PAGE: usize = 50;

pub struct Account {
    pub name: &'static str,
    pub authorization: String,
    origin: String,
    client: Client,
}

impl Account {
    pub fn add(gitea: &Gitea, name: &'static str) -> Result<Self> {
        // reqwest wants a provider even for plain HTTP. It is an error only if there is one already.
        Arc::unwrap_or_clone(greentic_runtime::egress::tls_provider()).install_default().ok();
        // Gitea is restarted between tasks, which would break a kept connection.
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
        Ok(Self { name, authorization: gitea.add_user(name)?, origin: gitea.origin(), client })
    }

    pub fn description(&self) -> Result<String> {
        Ok(self.client.get(format!("{}/swagger.v1.json", self.origin)).send()?.error_for_status()?.text()?)
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let mut request = self.client.request(method, format!("{}/api/v1{path}", self.origin));
        if !body.is_null() {
            request = request.header("content-type", "application/json").body(body.to_string());
        }
        let reply = request.header("authorization", &self.authorization).send()?;
        let (status, text) = (reply.status(), reply.text()?);
        ensure!(status.is_success(), "Gitea answered {path} with {status}: {text}");
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, &Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.send(Method::POST, path, &body)
    }

    /// The numbers of the issues of acme/web that match a query, in rising order.
    pub fn issue_numbers(&self, query: &str) -> Result<Value> {
        let mut numbers = Vec::new();
        for page in 1.. {
            let issues = self.get(&format!("/repos/acme/web/issues?type=issues&limit={PAGE}&page={page}&{query}"))?;
            numbers.extend(super::items(&issues).filter_map(|issue| issue["number"].as_u64()));
            if super::items(&issues).count() < PAGE {
                break;
            }
        }
        numbers.sort_unstable();
        Ok(numbers.into())
    }
}
