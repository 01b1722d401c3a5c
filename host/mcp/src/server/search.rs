//! Three tools that stand in for a listing too large for a model's context.

use std::borrow::Cow;
use std::sync::LazyLock;

use greentic_catalog::{CallContext, Failure, FailureKind, Listed, Outcome, Tool};
use greentic_search::{DESCRIBE_BUDGET, describe, signature};
use serde_json::{Value, json};

use super::Server;
use super::list::Shown;

const SEARCH: &str = "search_tools";
const DESCRIBE: &str = "describe_tool";
pub(super) const CALL: &str = "call_tool";

const DEFAULT_RESULTS: usize = 10;
const MAX_RESULTS: usize = 100;
const MAX_QUERY_LENGTH: usize = 500;
const MAX_DESCRIBED: usize = 20;
/// Beside a whole input schema, a signature is there mainly for its reply type.
const SIGNATURE_BUDGET: usize = 4000;

pub(super) static TOOLS: LazyLock<[Tool; 3]> = LazyLock::new(|| {
    let tool = |name, description, required: &[&str], properties, read_only: bool| {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        let mut tool = Tool::new(name, description, schema);
        tool.annotations.read_only_hint = read_only.then_some(true);
        tool
    };
    let name = json!({"type": "string", "description": "A name that search_tools returned."});
    let search = json!({
        "query": {"type": "string", "maxLength": MAX_QUERY_LENGTH, "description": "Keywords, such as `list invoices`."},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS, "default": DEFAULT_RESULTS},
    });
    let names = json!({"type": "array", "items": {"type": "string"}, "maxItems": MAX_DESCRIBED});
    let describing =
        "Gives a tool's full description and input schema, or for several `names`, their TypeScript types.";
    let call = json!({"name": name, "arguments": {"type": "object", "description": "As its signature specifies."}});
    [
        tool(
            SEARCH,
            "Finds this server's tools by keywords, best match first, with their signatures. Start here.",
            &["query"],
            search,
            true,
        ),
        tool(DESCRIBE, describing, &[], json!({"name": name, "names": names}), true),
        tool(CALL, "Calls a tool that search_tools found.", &["name"], call, false),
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
        let outcome = match name {
            SEARCH => {
                let limit = arguments["limit"].as_f64().map_or(DEFAULT_RESULTS, |limit| limit as usize);
                let listed = self.listed(context).await;
                Outcome::json(self.finder.search(&listed, &text("query"), limit).to_json(&|it| self.name_of(it)))
            }
            DESCRIBE => self.describe_tools(arguments, context).await?,
            _ => {
                let inner = text("name");
                *arguments = Some(arguments["arguments"].take()).filter(Value::is_object).unwrap_or_else(|| json!({}));
                return Ok(Searched::Call(inner));
            }
        };
        Ok(Searched::Done(Box::new(outcome)))
    }

    async fn describe_tools(&self, arguments: &Value, context: &CallContext) -> Result<Outcome, Failure> {
        let several = arguments["names"].as_array();
        let mut tools: Vec<Listed> = Vec::new();
        for name in [&arguments["name"]].into_iter().chain(several.into_iter().flatten()).filter_map(Value::as_str) {
            let listed = self.find(name, context).await?;
            if !listed.entry.may_use(&listed.tool, context) {
                return Err(Failure::new(FailureKind::NotFound, format!("there is no tool `{name}`")));
            }
            if tools.iter().all(|other| other.name != listed.name) {
                tools.push(listed);
            }
        }
        match (&tools[..], several) {
            ([], _) => {
                Err(Failure::new(FailureKind::InvalidArguments, "no tool is named").hint("give `name` or `names`"))
            }
            ([listed], None) => {
                let mut shown = json!(Shown::new(self.name_of(listed), &listed.tool, true));
                shown["signature"] = signature(listed, SIGNATURE_BUDGET).into();
                Ok(Outcome::json(shown))
            }
            _ => Ok(Outcome::text(describe(&tools, DESCRIBE_BUDGET, &|it| self.name_of(it)))),
        }
    }
}
