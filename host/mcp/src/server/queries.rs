//! Resources, prompts and completions, gathered from every source that has them.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use greentic_catalog::{CallContext, Entry, Failure, FailureKind, Query, Trace, qualified_name};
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
    pub(super) async fn list_resources(&self, request: &Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let mut seen = HashSet::new();
        let resources: Vec<_> = (self.resources(trace).await.into_iter().map(|item| item.value))
            .filter(|resource| seen.insert(resource["uri"].clone()))
            .collect();
        Ok(request.reply_cacheable(json!({"resources": resources})))
    }

    pub(super) async fn read_resource(&self, request: &Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let uri = request.text("uri")?;
        let query = Query::ReadResource { uri: uri.to_owned() };
        for entry in self.owners_of(uri, trace).await {
            match entry.query(&query, &CallContext { trace: trace.clone(), ..CallContext::default() }).await {
                Ok(Some(result)) => return Ok(request.reply_cacheable(result)),
                Err(failure) if failure.kind != FailureKind::NotFound => return Err(as_error(&failure)),
                _ => {}
            }
        }
        let code = if request.terms.is_stateless() { ErrorCode::INVALID_PARAMS } else { ErrorCode::RESOURCE_NOT_FOUND };
        Err(ErrorData::new(code, format!("there is no resource `{uri}`"), Some(json!({"uri": uri}))))
    }

    pub(super) async fn list_prompts(&self, request: &Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let (mut seen, mut prompts) = (HashSet::new(), Vec::new());
        for mut item in self.prompts(trace).await {
            let name = self.prompt_name(&item);
            if seen.insert(name.clone()) {
                item.value["name"] = name.into();
                prompts.push(item.value);
            }
        }
        Ok(request.reply_cacheable(json!({"prompts": prompts})))
    }

    pub(super) async fn get_prompt(&self, request: &Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let prompt = self.prompt(request.text("name")?, trace).await?;
        let arguments = Value::Object(request.params["arguments"].as_object().cloned().unwrap_or_default());
        let mut required =
            prompt.value["arguments"].as_array().into_iter().flatten().filter(|it| it["required"] == true);
        if let Some(missing) = required.find(|it| it["name"].as_str().is_some_and(|name| arguments[name].is_null())) {
            return Err(ErrorData::invalid_params(format!("the argument {} is required", missing["name"]), None));
        }
        let query = Query::GetPrompt { name: own_name(&prompt).to_owned(), arguments };
        let result = prompt
            .entry
            .query(&query, &CallContext { trace: trace.clone(), ..CallContext::default() })
            .await
            .map_err(|failure| as_error(&failure))?;
        Ok(request.reply(result.unwrap_or_else(|| json!({"messages": []})), Extras::default()))
    }

    pub(super) async fn complete(&self, request: &Request<'_>, trace: &Trace) -> Result<Reply, ErrorData> {
        let mut params = request.params.clone();
        let entries = match (request.params["ref"]["name"].as_str(), request.params["ref"]["uri"].as_str()) {
            (Some(name), _) => {
                let prompt = self.prompt(name, trace).await?;
                params["ref"]["name"] = own_name(&prompt).into();
                vec![prompt.entry]
            }
            (_, Some(uri)) => self.owners_of(uri, trace).await,
            _ => return Err(ErrorData::invalid_params("`ref` must name a prompt or a resource", None)),
        };
        let query = Query::Complete(params);
        for entry in entries {
            match entry.query(&query, &CallContext { trace: trace.clone(), ..CallContext::default() }).await {
                Ok(Some(result)) => return Ok(request.reply(result, Extras::default())),
                Err(failure) if failure.kind != FailureKind::NotFound => return Err(as_error(&failure)),
                _ => {}
            }
        }
        Ok(request.reply(json!({"completion": {"values": []}}), Extras::default()))
    }

    /// The source that lists `uri`, so that no other sees or answers the request. Any may serve one that none lists.
    async fn owners_of(&self, uri: &str, trace: &Trace) -> Vec<Arc<Entry>> {
        match self.resources(trace).await.into_iter().find(|item| item.value["uri"] == uri) {
            Some(item) => vec![item.entry],
            None => self.catalog().entries().cloned().collect(),
        }
    }

    async fn prompt(&self, name: &str, trace: &Trace) -> Result<Item, ErrorData> {
        (self.prompts(trace).await.into_iter().find(|item| self.prompt_name(item) == name))
            .ok_or_else(|| ErrorData::invalid_params(format!("there is no prompt `{name}`"), None))
    }

    fn prompt_name(&self, prompt: &Item) -> String {
        if self.options.unprefixed.as_ref() == Some(&prompt.entry.prefix) {
            return own_name(prompt).to_owned();
        }
        qualified_name(&prompt.entry.prefix, own_name(prompt))
    }

    async fn resources(&self, trace: &Trace) -> Vec<Item> {
        self.gather(&Query::ListResources, "resources", trace).await
    }

    async fn prompts(&self, trace: &Trace) -> Vec<Item> {
        self.gather(&Query::ListPrompts, "prompts", trace).await
    }

    async fn gather(&self, query: &Query, key: &str, trace: &Trace) -> Vec<Item> {
        let catalog = self.catalog();
        let answers = join_all(catalog.entries().map(async |entry| {
            entry.query(query, &CallContext { trace: trace.clone(), ..CallContext::default() }).await
        }))
        .await;
        let mut items = Vec::new();
        for (entry, answer) in catalog.entries().zip(answers) {
            let answer = answer.inspect_err(|failure| self.warn(failure)).ok().flatten().unwrap_or_default();
            let listed = answer[key].as_array().into_iter().flatten().filter(|value| value.is_object());
            items.extend(listed.map(|value| Item { entry: entry.clone(), value: value.clone() }));
        }
        items
    }
}

fn own_name(prompt: &Item) -> &str {
    prompt.value["name"].as_str().unwrap_or_default()
}

fn as_error(failure: &Failure) -> ErrorData {
    match failure.kind {
        FailureKind::NotFound | FailureKind::InvalidArguments => ErrorData::invalid_params(failure.to_string(), None),
        _ => ErrorData::internal_error(failure.to_string(), None),
    }
}
