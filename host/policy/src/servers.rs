//! Remote MCP servers, as the operator binds them.

use greentic_document::{Diagnostic, child};
use serde_json::Value;

use crate::Env;
use crate::file::Reader;

#[derive(Clone, Debug, PartialEq)]
pub struct ServerBinding {
    pub name: String,
    pub transport: Transport,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    Http { endpoint: String },
    Stdio { command: String, args: Vec<String>, env: Env },
}

impl Reader<'_> {
    pub(crate) fn servers(&self, at: &str) -> Result<Vec<ServerBinding>, Diagnostic> {
        (0..self.list::<Value>(at)?.len()).map(|index| self.server(&child(at, index))).collect()
    }

    fn server(&self, at: &str) -> Result<ServerBinding, Diagnostic> {
        self.only_keys(at, &["name", "transport", "endpoint", "caps", "command", "args", "env"])?;
        let text = |key| self.document.typed_at::<String>(&child(at, key));
        let transport = match text("transport")?.as_str() {
            "http" => Transport::Http { endpoint: text("endpoint")? },
            "stdio" => Transport::Stdio {
                command: text("command")?,
                args: self.list(&child(at, "args"))?,
                env: self.env(&child(at, "env"))?,
            },
            other => return Err(self.invalid(&child(at, "transport"), format!("`{other}` is neither http nor stdio"))),
        };
        Ok(ServerBinding { name: text("name")?, transport })
    }
}
