//! The tools, resources and prompts that MCP's conformance suite expects of a server.

mod prompts;
mod resources;
mod tools;

wit_bindgen::generate!({ path: "../../../wit", world: "tools", generate_all });

use exports::wasix::mcp::router::*;

/// One transparent pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII=";

struct Conformance;
export!(Conformance);

impl Guest for Conformance {
    fn name() -> String {
        "conformance".into()
    }

    fn title() -> Option<String> {
        None
    }

    fn instructions() -> String {
        String::new()
    }

    fn describe_server() -> ServerDescription {
        let capabilities = ServerCapabilities { prompts: None, resources: None, tools: None, completions: None };
        let name = Self::name();
        ServerDescription { name, title: None, capabilities, resources: None, resource_metadata: None, meta: None }
    }

    fn list_tools() -> Vec<Tool> {
        tools::list()
    }

    fn call_tool(name: String, arguments: String) -> Result<Response, ToolError> {
        tools::call(&name, &serde_json::from_str(&arguments).unwrap_or_default())
    }

    fn list_resources() -> Vec<McpResource> {
        resources::list()
    }

    fn read_resource(uri: String) -> Result<ReadResourceResult, ResourceError> {
        resources::read(uri).map(|contents| ReadResourceResult { contents: vec![contents] })
    }

    fn list_prompts() -> Vec<Prompt> {
        prompts::list()
    }

    fn get_prompt(name: String) -> Result<GetPromptResult, PromptError> {
        prompts::get(name)
    }

    fn complete(request: CompletionRequest) -> Result<CompletionResponse, CompletionError> {
        let params: serde_json::Value = serde_json::from_str(&request.input).unwrap_or_default();
        let typed = params["argument"]["value"].as_str().unwrap_or_default();
        let words = ["paris", "park", "rome"].into_iter().filter(|word| word.starts_with(typed));
        Ok(CompletionResponse {
            content: words.map(|word| ContentBlock::Text(text(word))).collect(),
            meta: None,
            is_error: None,
        })
    }
}

fn text(text: impl Into<String>) -> TextContent {
    TextContent { text: text.into(), annotations: None }
}

fn image() -> ImageContent {
    ImageContent { data: PNG.into(), mime_type: "image/png".into(), annotations: None }
}

fn embedded(uri: &str, text: &str) -> EmbeddedResource {
    let mime_type = Some("text/plain".into());
    EmbeddedResource {
        uri: uri.into(),
        title: None,
        description: None,
        mime_type,
        data: text.into(),
        annotations: None,
    }
}
