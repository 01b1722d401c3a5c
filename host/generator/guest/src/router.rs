use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use greentic_plan::{BASE_URL_VARIABLE, Credential, Fault, Listing, Operation};

use crate::exports::wasix::mcp::router::{
    CompletionError, CompletionRequest, CompletionResponse, GetPromptResult, Guest, McpResource, MetaEntry, Prompt,
    PromptError, ReadResourceResult, ResourceError, Response, ServerCapabilities, ServerDescription, Tool,
    ToolAnnotations, ToolError, ToolsCapability,
};
use crate::greentic::secrets_store::secrets_store;
use crate::reply;
use crate::variant::{self, plan};

pub(crate) struct Router;

impl Guest for Router {
    fn list_tools() -> Vec<Tool> {
        plan().listings().into_iter().map(tool).collect()
    }

    fn call_tool(name: String, arguments: String) -> Result<Response, ToolError> {
        let operation = variant::operation(&name).ok_or_else(|| ToolError::NotFound(format!("no tool `{name}`")))?;
        let environment = wasip2::cli::environment::get_environment();
        let base_url = environment.iter().find(|(name, value)| name == BASE_URL_VARIABLE && !value.is_empty());
        let credentials = bound_credentials(&operation);
        let request = operation.request(&arguments, base_url.map(|(_, url)| url.as_str()), &credentials);
        let request = request.map_err(|fault| match fault {
            Fault::Arguments(message) => ToolError::InvalidParameters(message),
            Fault::Setup(message) => ToolError::ExecutionError(message),
        })?;
        drop(arguments);
        let reply = variant::send(&operation.method, request).map_err(ToolError::ExecutionError)?;
        Ok(Response::Completed(reply::result(&operation, reply)))
    }

    fn name() -> String {
        plan().about().name
    }

    fn title() -> Option<String> {
        Some(plan().about().title)
    }

    fn instructions() -> String {
        plan().about().instructions
    }

    fn describe_server() -> ServerDescription {
        let tools = Some(ToolsCapability { list_changed: Some(false) });
        ServerDescription {
            name: Self::name(),
            title: Self::title(),
            capabilities: ServerCapabilities { prompts: None, resources: None, tools, completions: None },
            resources: None,
            resource_metadata: None,
            meta: None,
        }
    }

    fn list_resources() -> Vec<McpResource> {
        Vec::new()
    }

    fn read_resource(uri: String) -> Result<ReadResourceResult, ResourceError> {
        Err(ResourceError::NotFound(uri))
    }

    fn list_prompts() -> Vec<Prompt> {
        Vec::new()
    }

    fn get_prompt(name: String) -> Result<GetPromptResult, PromptError> {
        Err(PromptError::NotFound(name))
    }

    fn complete(_: CompletionRequest) -> Result<CompletionResponse, CompletionError> {
        Err(CompletionError::NotFound("this component offers no completions".to_owned()))
    }
}

fn tool(listing: Listing) -> Tool {
    let Listing { name, description, input_schema, read_only, destructive, meta } = listing;
    let meta: Vec<_> = meta.into_iter().map(|(key, value)| MetaEntry { key, value }).collect();
    let annotations = ToolAnnotations { read_only: Some(read_only), destructive, streaming: None, experimental: None };
    Tool {
        name,
        title: None,
        description,
        input_schema,
        output_schema: None,
        annotations: Some(annotations),
        meta: (!meta.is_empty()).then_some(meta),
    }
}

/// With no alternative bound the request goes without, since many APIs answer some calls to anyone.
fn bound_credentials(operation: &Operation) -> Vec<(&Credential, String)> {
    fn bound(credential: &Credential) -> Option<(&Credential, String)> {
        Some((credential, String::from_utf8(secrets_store::get(&credential.secret).ok()??).ok()?))
    }
    operation.security.iter().find_map(|alternative| alternative.iter().map(bound).collect()).unwrap_or_default()
}
