use crate::exports::wasix::mcp::router::*;
use crate::{embedded, image, text};

pub fn list() -> Vec<Prompt> {
    let argument = |name: &&str| PromptArgument { name: (*name).into(), description: None, required: Some(true) };
    let prompt = |name: &str, arguments: &[&str]| Prompt {
        name: name.into(),
        description: Some(name.replace('_', " ")),
        arguments: Some(arguments.iter().map(argument).collect()),
    };
    vec![
        prompt("test_simple_prompt", &[]),
        prompt("test_prompt_with_arguments", &["arg1", "arg2"]),
        prompt("test_prompt_with_embedded_resource", &["resourceUri"]),
        prompt("test_prompt_with_image", &[]),
    ]
}

/// The router interface passes no arguments, so the host fills in the placeholders.
pub fn get(name: String) -> Result<GetPromptResult, PromptError> {
    let content = match name.as_str() {
        "test_simple_prompt" => PromptMessageContent::Text(text("Say hello.")),
        "test_prompt_with_arguments" => PromptMessageContent::Text(text("Compare {arg1} with {arg2}.")),
        "test_prompt_with_embedded_resource" => PromptMessageContent::McpResource(embedded("{resourceUri}", "A note.")),
        "test_prompt_with_image" => PromptMessageContent::Image(image()),
        _ => return Err(PromptError::NotFound(name)),
    };
    Ok(GetPromptResult { description: None, messages: vec![PromptMessage { role: PromptMessageRole::User, content }] })
}
