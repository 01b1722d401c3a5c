//! Turns the functions in `crate::tools()` into a `wasix:mcp` router. You should not need to change it.

mod http;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::interface;

pub use self::http::{Request, Response, segment};
pub use crate::interface::exports::wasix::mcp::router;

interface::export!(Router with_types_in interface);

/// An error's text is what the caller reads.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A handle for a secret that the operator granted, to put in a request where the secret belongs.
pub fn secret(name: &str) -> Result<Option<String>> {
    let handle = interface::greentic::secrets_store::secrets_store::get(name)?;
    Ok(handle.map(String::from_utf8).transpose()?)
}

type Run = Box<dyn Fn(&str) -> Result<router::Response>>;

pub struct Tool {
    name: &'static str,
    description: &'static str,
    /// A function, so that a call does not pay for every tool's schema.
    schema: fn() -> String,
    read_only: bool,
    run: Run,
}

impl Tool {
    /// A returned string becomes the result's text, and anything else its JSON.
    pub fn new<A, R>(name: &'static str, description: &'static str, function: fn(A) -> Result<R>) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        R: Serialize + 'static,
    {
        Self::with_response(name, description, move |arguments| {
            let json = serde_json::to_string(&function(arguments)?)?;
            Ok(completed(if json.starts_with('"') { serde_json::from_str(&json)? } else { json }, false))
        })
    }

    /// For a tool that returns images, several blocks or a question.
    pub fn with_response<A: DeserializeOwned + JsonSchema>(
        name: &'static str,
        description: &'static str,
        function: impl Fn(A) -> Result<router::Response> + 'static,
    ) -> Self {
        let schema = || schemars::schema_for!(A).to_value().to_string();
        Self {
            name,
            description,
            schema,
            read_only: false,
            run: Box::new(move |json| function(serde_json::from_str(json)?)),
        }
    }

    /// Says that the tool changes nothing, so that `--read-only` keeps it.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

fn completed(text: String, is_error: bool) -> router::Response {
    router::Response::Completed(router::ToolResult {
        content: vec![router::ContentBlock::Text(router::TextContent { text, annotations: None })],
        structured_content: None,
        progress: None,
        meta: None,
        is_error: Some(is_error),
    })
}

struct Router;

impl router::Guest for Router {
    fn list_tools() -> Vec<router::Tool> {
        let describe = |tool: Tool| router::Tool {
            name: tool.name.to_owned(),
            title: None,
            description: tool.description.to_owned(),
            input_schema: (tool.schema)(),
            output_schema: None,
            annotations: Some(router::ToolAnnotations {
                read_only: Some(tool.read_only),
                destructive: None,
                streaming: None,
                experimental: None,
            }),
            meta: None,
        };
        crate::tools().into_iter().map(describe).collect()
    }

    fn call_tool(name: String, arguments: String) -> std::result::Result<router::Response, router::ToolError> {
        let tool =
            crate::tools().into_iter().find(|tool| tool.name == name).ok_or(router::ToolError::NotFound(name))?;
        Ok((tool.run)(&arguments).unwrap_or_else(|error| completed(error.to_string(), true)))
    }

    fn name() -> String {
        env!("CARGO_PKG_NAME").to_owned()
    }

    fn title() -> Option<String> {
        None
    }

    fn instructions() -> String {
        env!("CARGO_PKG_DESCRIPTION").to_owned()
    }

    fn describe_server() -> router::ServerDescription {
        let tools = Some(router::ToolsCapability { list_changed: None });
        let capabilities = router::ServerCapabilities { tools, prompts: None, resources: None, completions: None };
        router::ServerDescription {
            name: Self::name(),
            title: None,
            capabilities,
            resources: None,
            resource_metadata: None,
            meta: None,
        }
    }

    fn list_resources() -> Vec<router::McpResource> {
        Vec::new()
    }

    fn read_resource(uri: String) -> std::result::Result<router::ReadResourceResult, router::ResourceError> {
        Err(router::ResourceError::NotFound(uri))
    }

    fn list_prompts() -> Vec<router::Prompt> {
        Vec::new()
    }

    fn get_prompt(name: String) -> std::result::Result<router::GetPromptResult, router::PromptError> {
        Err(router::PromptError::NotFound(name))
    }

    fn complete(
        _: router::CompletionRequest,
    ) -> std::result::Result<router::CompletionResponse, router::CompletionError> {
        Ok(router::CompletionResponse { content: Vec::new(), meta: None, is_error: None })
    }
}
