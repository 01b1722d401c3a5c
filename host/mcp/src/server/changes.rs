//! Telling clients that the catalog was replaced.

use std::sync::Arc;

use greentic_catalog::Catalog;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::Server;
use super::outbox::Outbox;
use super::request::{Extras, Reply, Request};
use crate::protocol::{meta, notification};

const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

impl Server {
    /// For a client that opened with `initialize`, which hears of every list. Runs until the server closes.
    pub(super) fn announce_changes(self: &Arc<Self>, outbox: Outbox) -> impl Future<Output = ()> + use<> {
        let (server, changes) = (self.clone(), self.catalog.subscribe());
        async move { server.announce(changes, &outbox, &LISTS, &json!({})).await }
    }

    /// Answers `subscriptions/listen`, when the server closes.
    pub(super) async fn listen(&self, request: &Request<'_>) -> Reply {
        let key = |list: &str| format!("{list}ListChanged");
        let lists: Vec<_> =
            LISTS.into_iter().filter(|list| request.params["notifications"][key(list)] == true).collect();
        let accepted: Map<_, _> = lists.iter().map(|list| (key(list), Value::Bool(true))).collect();
        let tag = Map::from_iter([(meta::SUBSCRIPTION_ID.to_owned(), json!(request.id))]);
        let (changes, outbox) = (self.catalog.subscribe(), &request.client.outbox);
        let acknowledged = json!({"_meta": tag, "notifications": accepted});
        outbox.send(notification("notifications/subscriptions/acknowledged", acknowledged)).await;
        self.announce(changes, outbox, &lists, &json!({"_meta": tag})).await;
        request.reply(json!({}), Extras { meta: tag, ..Extras::default() })
    }

    async fn announce(&self, mut changes: watch::Receiver<Arc<Catalog>>, to: &Outbox, lists: &[&str], params: &Value) {
        let for_ever = async {
            while changes.changed().await.is_ok() {
                for list in lists {
                    to.send(notification(&format!("notifications/{list}/list_changed"), params)).await;
                }
            }
        };
        self.closing.run_until_cancelled(for_ever).await;
    }
}
