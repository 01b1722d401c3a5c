//! Three tools that stand in for a listing too large for a model's context.

use std::borrow::Cow;
use std::sync::LazyLock;

use greentic_catalog::{CallContext, Failure, FailureKind, Outcome, Tool};
use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::Server;
use super::list::Shown;

const SEARCH: &str = "search_tools";
const DESCRIBE: &str = "describe_tool";
pub(super) const CALL: &str = "call_tool";

const DEFAULT_RESULTS: usize = 10;
const MAX_RESULTS: usize = 100;
const MAX_QUERY_LENGTH: usize = 500;
/// Enough of a description to choose by.
const SUMMARY_LENGTH: usize = 200;

pub(super) static TOOLS: LazyLock<[Tool; 3]> = LazyLock::new(|| {
    let tool = |name, description, required, properties, read_only: bool| {
        let schema = json!({"type": "object", "properties": properties, "required": [required]});
        let mut tool = Tool::new(name, description, schema);
        tool.annotations.read_only_hint = read_only.then_some(true);
        tool
    };
    let name = json!({"type": "string", "description": "A name that search_tools returned."});
    let search = json!({
        "query": {"type": "string", "maxLength": MAX_QUERY_LENGTH, "description": "Keywords, such as `list invoices`."},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_RESULTS},
    });
    let call = json!({"name": name, "arguments": {"type": "object", "description": "As describe_tool specifies."}});
    [
        tool(SEARCH, "Finds this server's tools by keywords, best match first. Start here.", "query", search, true),
        tool(DESCRIBE, "Gives a tool's full description and input schema.", "name", json!({"name": name}), true),
        tool(CALL, "Calls a tool that search_tools found.", "name", call, false),
    ]
});

pub(super) enum Searched {
    NotOurs,
    Done(Box<Outcome>),
    /// The tool to call. The arguments have been replaced by its own.
    Call(String),
}

impl Server {
    pub(super) async fn search_tool(
        &self,
        name: &str,
        arguments: &mut Value,
        context: &CallContext,
    ) -> Result<Searched, Failure> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else { return Ok(Searched::NotOurs) };
        if let Cow::Owned(mended) = tool.input_schema.final_arguments(arguments)? {
            *arguments = mended;
        }
        let text = |key: &str| arguments[key].as_str().unwrap_or_default().to_owned();
        let found = match name {
            SEARCH => {
                let limit = arguments["limit"].as_f64().map_or(DEFAULT_RESULTS, |limit| limit as usize);
                self.search(&text("query"), limit, context).await
            }
            DESCRIBE => {
                let listed = self.find(&text("name"), context).await?;
                if !listed.entry.may_use(&listed.tool, context) {
                    return Err(Failure::new(FailureKind::NotFound, format!("there is no tool `{}`", text("name"))));
                }
                json!(Shown::new(self.name_of(&listed), &listed.tool, true))
            }
            _ => {
                let inner = text("name");
                *arguments = Some(arguments["arguments"].take()).filter(Value::is_object).unwrap_or_else(|| json!({}));
                return Ok(Searched::Call(inner));
            }
        };
        Ok(Searched::Done(Box::new(Outcome::json(found))))
    }

    async fn search(&self, query: &str, limit: usize, context: &CallContext) -> Value {
        let listed = self.listed(context).await;
        let tools: Vec<_> = listed.iter().map(|listed| (self.name_of(listed), &*listed.tool)).collect();
        let ranked = rank(query, &tools);
        let best = ranked.iter().take(limit).map(|position| {
            let (name, tool) = tools[*position];
            json!({"name": name, "description": tool.description.chars().take(SUMMARY_LENGTH).collect::<String>()})
        });
        json!({"tools": best.collect::<Vec<_>>(), "matches": ranked.len()})
    }
}

/// The positions of the tools that match, best first. A rare word counts for more than a common one, a word of the
/// name for more than one of the description, and a short name for more than a long one. No words match every tool.
fn rank(query: &str, tools: &[(&str, &Tool)]) -> Vec<usize> {
    let wanted = words(query);
    let mut scores = vec![0.0; tools.len()];
    let indexed: Vec<_> = (tools.iter())
        .map(|(name, tool)| {
            let prose = [tool.title.as_deref().unwrap_or_default(), &tool.description].join(" ").to_lowercase();
            (words(name), prose)
        })
        .collect();
    for word in &wanted {
        let weight = |(name, prose): &(Vec<String>, String)| match name.iter().any(|part| part.starts_with(word)) {
            true => 2.0 + 2.0 / name.len() as f64,
            false => f64::from(prose.contains(word)),
        };
        let weights: Vec<f64> = indexed.iter().map(weight).collect();
        let rarity = (1.0 + tools.len() as f64 / (1 + weights.iter().filter(|it| **it > 0.0).count()) as f64).ln();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut ranked: Vec<_> = (0..tools.len()).filter(|position| wanted.is_empty() || scores[*position] > 0.0).collect();
    ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    ranked
}

/// In lower case and without a plural's `s`.
fn words(text: &str) -> Vec<String> {
    let snake = text.to_snake_case();
    let singular = |word: &str| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word).to_owned();
    snake.split('_').filter(|word| !word.is_empty()).map(singular).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use greentic_catalog::Schema;

    #[test]
    fn names_outrank_descriptions_and_short_names_long_ones() {
        let tools = [
            ("getCustomer", "Includes the list of invoices."),
            ("listInvoiceLineItems", ""),
            ("list_invoices", ""),
            ("ping", "Checks the service."),
        ]
        .map(|(name, description)| Tool::new(name, description, Schema::open()));
        let tools: Vec<_> = tools.iter().map(|tool| (tool.name.as_str(), tool)).collect();
        assert_eq!(rank("List invoices", &tools), [2, 1, 0]);
        assert_eq!(rank("", &tools), [0, 1, 2, 3]);
        assert!(rank("refund", &tools).is_empty());
    }
}
