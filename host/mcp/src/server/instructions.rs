//! What the remote servers tell a model about their use, as one text for the handshake.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use greentic_catalog::{CallContext, Entry, qualified_name};
use serde_json::Value;

use super::Server;

/// A client shows nothing until its handshake ends. A server that is slower has its text cached for the next one.
const PATIENCE: Duration = Duration::from_secs(3);
/// For each server. The text stays in a model's context for the whole conversation.
const MAX_CHARACTERS: usize = 8000;

impl Server {
    pub(super) async fn with_instructions(&self, mut greeting: Value, context: &CallContext) -> Value {
        let catalog = self.catalog();
        let servers = catalog.entries().filter(|entry| entry.is_server());
        let texts = join_all(servers.map(|entry| self.instructions_of(entry, context))).await;
        let texts: Vec<_> = texts.into_iter().flatten().collect();
        if !texts.is_empty() {
            greeting["instructions"] = texts.join("\n\n").into();
        }
        greeting
    }

    async fn instructions_of(&self, entry: &Arc<Entry>, context: &CallContext) -> Option<String> {
        let (catalog, server, context) = (self.catalog(), entry.clone(), context.clone());
        // The task goes on after the wait, so that a server which is slow to start is not started twice.
        let asked = tokio::spawn(async move {
            let text = server.instructions(&context).await?;
            catalog.offers_some_of(&server, &context.caller).await.then_some(text)
        });
        let mut text = tokio::time::timeout(PATIENCE, asked).await.ok()?.ok()??;
        if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
            text.replace_range(end.., " [cut]");
        }
        if self.options.unprefixed.as_ref() == Some(&entry.prefix) {
            return Some(text);
        }
        // The text knows the tools by their plain names.
        let start = qualified_name(&entry.prefix, "");
        Some(format!("From the server `{}`, whose tools and prompts start with `{start}` here:\n{text}", entry.name))
    }
}
