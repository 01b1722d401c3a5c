use std::io::Write;

use serde_json::{Value, json};

use crate::exports::wasix::mcp::router::*;
use crate::{embedded, image, text};

/// A WAV file of no samples.
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const TAKE_ANY_ARGUMENTS: [&str; 21] = [
    "test_simple_text",
    "test_image_content",
    "test_audio_content",
    "test_embedded_resource",
    "test_multiple_content_types",
    "test_resource_link",
    "test_structured_list",
    "test_error_handling",
    "test_tool_with_progress",
    "test_logging_tool",
    "test_trigger_tool_change",
    "test_trigger_prompt_change",
    "test_elicitation",
    "test_elicitation_sep1034_defaults",
    "test_elicitation_sep1330_enums",
    "test_streaming_elicitation",
    "test_missing_capability",
    "test_input_required_result_elicitation",
    "test_input_required_result_request_state",
    "test_input_required_result_tampered_state",
    "test_input_required_result_multi_round",
];

pub fn list() -> Vec<Tool> {
    let tool = |name: &str, schema: Value| Tool {
        name: name.into(),
        title: None,
        description: name.replace('_', " "),
        input_schema: schema.to_string(),
        output_schema: (name == "test_structured_list").then(|| json!({"type": "array"}).to_string()),
        annotations: (name == "test_simple_text").then_some(ToolAnnotations {
            read_only: Some(true),
            destructive: None,
            streaming: None,
            experimental: None,
        }),
        meta: None,
    };
    let mirrored = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let plain = TAKE_ANY_ARGUMENTS.map(|name| tool(name, json!({"type": "object"})));
    plain
        .into_iter()
        .chain([tool("test_mirrored_header", mirrored), tool("json_schema_2020_12_tool", contact())])
        .collect()
}

pub fn call(name: &str, arguments: &Value) -> Result<Response, ToolError> {
    let said = |words: String| ContentBlock::Text(text(words));
    let note = || ContentBlock::EmbeddedResource(embedded("test://note", "A note."));
    let mut result =
        ToolResult { content: Vec::new(), structured_content: None, progress: None, meta: None, is_error: None };
    if let Some(question) = open_question(name, arguments) {
        return Ok(Response::Elicit(question));
    }
    result.content = match name {
        "test_image_content" => vec![ContentBlock::Image(image())],
        "test_audio_content" => {
            vec![ContentBlock::Audio(AudioContent {
                data: WAV.into(),
                mime_type: "audio/wav".into(),
                annotations: None,
            })]
        }
        "test_embedded_resource" => vec![note()],
        "test_multiple_content_types" => vec![said("Three kinds:".into()), ContentBlock::Image(image()), note()],
        "test_resource_link" => vec![ContentBlock::ResourceLink(ResourceLinkContent {
            uri: "test://static-text".into(),
            title: Some("text".into()),
            description: None,
            mime_type: None,
            annotations: None,
        })],
        "test_structured_list" => {
            result.structured_content = Some("[1,2]".into());
            Vec::new()
        }
        "test_error_handling" => {
            result.is_error = Some(true);
            vec![said("This tool always fails.".into())]
        }
        "test_tool_with_progress" => {
            let step = |progress| ProgressNotification { progress: Some(progress), message: None, annotations: None };
            result.progress = Some([0.0, 0.5, 1.0].map(step).into());
            vec![said("Done.".into())]
        }
        "test_logging_tool" => {
            println!("A line on the guest's stdout.");
            vec![said("Logged.".into())]
        }
        "test_trigger_tool_change" | "test_trigger_prompt_change" => {
            edit_own_pack().map_err(|error| ToolError::ExecutionError(error.to_string()))?;
            vec![said("Edited.".into())]
        }
        "test_input_required_result_request_state" => vec![said(format!("state-ok {arguments}"))],
        _ => vec![said(format!("Got {arguments}"))],
    };
    Ok(Response::Completed(result))
}

/// A guest keeps no state, so the only way for its lists to change is for the server to reload it.
fn edit_own_pack() -> std::io::Result<()> {
    std::fs::OpenOptions::new().append(true).open("/pack/pack.yaml")?.write_all(b"# edited\n")
}

/// The first of a tool's questions that its arguments hold no answer to.
fn open_question(tool: &str, arguments: &Value) -> Option<ElicitationRequest> {
    let one = |name: &str, kind: &str| json!({name: {"type": kind}});
    let questions = match tool {
        "test_elicitation" => vec![("account", json!({"username": {"type": "string"}, "email": {"type": "string"}}))],
        "test_elicitation_sep1034_defaults" => vec![("defaults", defaults())],
        "test_elicitation_sep1330_enums" => vec![("choices", choices())],
        "test_streaming_elicitation" | "test_missing_capability" | "test_input_required_result_elicitation" => {
            vec![("user_name", one("name", "string"))]
        }
        "test_input_required_result_request_state" | "test_input_required_result_tampered_state" => {
            vec![("confirm", one("ok", "boolean"))]
        }
        "test_input_required_result_multi_round" => {
            vec![("step1", one("name", "string")), ("step2", one("color", "string"))]
        }
        _ => Vec::new(),
    };
    questions.into_iter().find_map(|(title, properties)| {
        let first = properties.as_object()?.keys().next()?.clone();
        arguments.get(&first).is_none().then(|| ElicitationRequest {
            title: Some(title.into()),
            message: format!("Please give {first}."),
            schema: json!({"type": "object", "properties": properties, "required": [first]}).to_string(),
            annotations: None,
            meta: None,
        })
    })
}

fn defaults() -> Value {
    json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    })
}

fn choices() -> Value {
    let untitled = json!({"type": "string", "enum": ["option1", "option2"]});
    let titled = json!([{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]);
    json!({
        "untitledSingle": untitled,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": untitled},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    })
}

/// Keywords of JSON Schema 2020-12 that a server must list unchanged.
fn contact() -> Value {
    let string = json!({"type": "string"});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": string}}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "contactMethod": string, "phone": string, "email": string},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    })
}
