//! Resources, prompts and completions, gathered from every source that has them.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use greentic_catalog::{CallContext, Entry, Failure, FailureKind, Query, Target, qualified_name};
use rmcp::model::{ErrorCode, ErrorData};
use serde_json::{Value, json};

use super::Server;
use super::request::{Extras, Reply, Request};

/// A resource or a prompt, and the source that listed it.
struct Item {
    entry: Arc<Entry>,
    value: Value,
}

impl Server {
    pub(super) async fn list_resources(&self, request: &Request<'_>) -> Result<Reply, ErrorData> {
        let context = &request.context;
        let mut seen = HashSet::new();
        let resources: Vec<_> = (self.resources(context).await.into_iter().map(|item| item.value))
            .filter(|resource| seen.insert(resource["uri"].clone()))
            .collect();
        Ok(request.reply_cacheable(json!({"resources": resources})))
    }

    pub(super) async fn read_resource(&self, request: &Request<'_>) -> Result<Reply, ErrorData> {
        let context = &request.context;
        let uri = request.text("uri")?;
        let query = Query::ReadResource { uri: uri.to_owned() };
        let mut denied = None;
        for entry in self.owners_of(uri, context).await {
            match entry.query(&query, context).await {
                Ok(Some(result)) => return Ok(request.reply_cacheable(result)),
                // Another source may have it, and may be allowed to give it.
                Err(failure) if failure.kind == FailureKind::Denied => denied = denied.or(Some(failure)),
                Err(failure) if failure.kind != FailureKind::NotFound => return Err(self.query_error(request, failure)),
                _ => {}
            }
        }
        if let Some(failure) = denied {
            return Err(self.query_error(request, failure));
        }
        let code = if request.terms.is_stateless() { ErrorCode::INVALID_PARAMS } else { ErrorCode::RESOURCE_NOT_FOUND };
        Err(ErrorData::new(code, format!("there is no resource `{uri}`"), Some(json!({"uri": uri}))))
    }

    pub(super) async fn list_prompts(&self, request: &Request<'_>) -> Result<Reply, ErrorData> {
        let context = &request.context;
        let (mut seen, mut prompts) = (HashSet::new(), Vec::new());
        for mut item in self.prompts(context).await {
            let name = self.prompt_name(&item);
            if seen.insert(name.clone()) {
                item.value["name"] = name.into();
                prompts.push(item.value);
            }
        }
        Ok(request.reply_cacheable(json!({"prompts": prompts})))
    }

    pub(super) async fn get_prompt(&self, request: &Request<'_>) -> Result<Reply, ErrorData> {
        let context = &request.context;
        let prompt = self.prompt(request.text("name")?, context).await?;
        let arguments = Value::Object(request.params["arguments"].as_object().cloned().unwrap_or_default());
        let mut required =
            prompt.value["arguments"].as_array().into_iter().flatten().filter(|it| it["required"] == true);
        if let Some(missing) = required.find(|it| it["name"].as_str().is_some_and(|name| arguments[name].is_null())) {
            return Err(ErrorData::invalid_params(format!("the argument {} is required", missing["name"]), None));
        }
        let query = Query::GetPrompt { name: own_name(&prompt).to_owned(), arguments };
        let result = prompt.entry.query(&query, context).await.map_err(|failure| self.query_error(request, failure))?;
        Ok(request.reply(result.unwrap_or_else(|| json!({"messages": []})), Extras::default()))
    }

    pub(super) async fn complete(&self, request: &Request<'_>) -> Result<Reply, ErrorData> {
        let context = &request.context;
        let mut params = request.params.clone();
        let entries = match (request.params["ref"]["name"].as_str(), request.params["ref"]["uri"].as_str()) {
            (Some(name), _) => {
                let prompt = self.prompt(name, context).await?;
                params["ref"]["name"] = own_name(&prompt).into();
                vec![prompt.entry]
            }
            (_, Some(uri)) => self.owners_of(uri, context).await,
            _ => return Err(ErrorData::invalid_params("`ref` must name a prompt or a resource", None)),
        };
        let query = Query::Complete(params);
        for entry in entries {
            match entry.query(&query, context).await {
                Ok(Some(result)) => return Ok(request.reply(result, Extras::default())),
                Err(failure) if failure.kind != FailureKind::NotFound => return Err(self.query_error(request, failure)),
                _ => {}
            }
        }
        Ok(request.reply(json!({"completion": {"values": []}}), Extras::default()))
    }

    /// The source that lists `uri`, so that no other sees or answers the request, even if the rules hide it from this
    /// caller. Any source may serve a resource that none lists.
    async fn owners_of(&self, uri: &str, context: &CallContext) -> Vec<Arc<Entry>> {
        let entries = self.offered_entries().await;
        let lists = join_all(entries.iter().map(|entry| entry.query(&Query::ListResources, context))).await;
        let has_it =
            |list: &Value| list["resources"].as_array().is_some_and(|all| all.iter().any(|it| it["uri"] == uri));
        let owner = lists.iter().position(|list| list.as_ref().is_ok_and(|list| list.as_ref().is_some_and(has_it)));
        owner.map(|position| vec![entries[position].clone()]).unwrap_or(entries)
    }

    /// Finds a prompt that the rules hide too, so that asking for it is refused with the reason, and audited.
    async fn prompt(&self, name: &str, context: &CallContext) -> Result<Item, ErrorData> {
        for entry in self.offered_entries().await {
            let list = entry.query(&Query::ListPrompts, context).await.ok().flatten().unwrap_or_default();
            let mut items = list["prompts"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|value| Item { entry: entry.clone(), value: value.clone() });
            if let Some(item) = items.find(|item| self.prompt_name(item) == name) {
                return Ok(item);
            }
        }
        Err(ErrorData::invalid_params(format!("there is no prompt `{name}`"), None))
    }

    fn prompt_name(&self, prompt: &Item) -> String {
        if self.options.unprefixed.as_ref() == Some(&prompt.entry.prefix) {
            return own_name(prompt).to_owned();
        }
        qualified_name(&prompt.entry.prefix, own_name(prompt))
    }

    async fn resources(&self, context: &CallContext) -> Vec<Item> {
        self.gather(Target::Resource, context).await
    }

    async fn prompts(&self, context: &CallContext) -> Vec<Item> {
        self.gather(Target::Prompt, context).await
    }

    async fn gather(&self, target: Target, context: &CallContext) -> Vec<Item> {
        let entries = self.offered_entries().await;
        let lists = join_all(entries.iter().map(|entry| entry.offered(target, context))).await;
        let mut items = Vec::new();
        for (entry, list) in entries.iter().zip(lists) {
            let list = list.inspect_err(|failure| self.warn(failure)).unwrap_or_default();
            items.extend(list.into_iter().map(|value| Item { entry: entry.clone(), value }));
        }
        items
    }

    /// The sources that `--include` leaves some tool of, and that have resources or prompts at all.
    async fn offered_entries(&self) -> Vec<Arc<Entry>> {
        let (catalog, mut entries) = (self.catalog(), Vec::new());
        for entry in catalog.entries().filter(|entry| entry.takes_queries()) {
            if catalog.offers_some_of(entry).await {
                entries.push(entry.clone());
            }
        }
        entries
    }

    fn query_error(&self, request: &Request<'_>, failure: Failure) -> ErrorData {
        let failure = self.for_client(request, failure);
        match failure.kind {
            FailureKind::NotFound | FailureKind::InvalidArguments => {
                ErrorData::invalid_params(failure.to_string(), None)
            }
            _ => ErrorData::internal_error(failure.to_string(), None),
        }
    }
}

fn own_name(prompt: &Item) -> &str {
    prompt.value["name"].as_str().unwrap_or_default()
}
