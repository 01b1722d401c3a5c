use crate::PNG;
use crate::exports::wasix::mcp::router::*;

const TEXT: &str = "test://static-text";
const BINARY: &str = "test://static-binary";

pub fn list() -> Vec<McpResource> {
    let resource = |(uri, name, mime_type): (&str, &str, &str)| McpResource {
        uri: uri.into(),
        name: name.into(),
        title: None,
        description: Some(format!("A fixed {name}.")),
        mime_type: mime_type.into(),
        annotations: None,
    };
    [(TEXT, "text", "text/plain"), (BINARY, "picture", "image/png")].map(resource).into()
}

pub fn read(uri: String) -> Result<ResourceContents, ResourceError> {
    let id = uri.strip_prefix("test://template/").and_then(|rest| rest.strip_suffix("/data"));
    let (mime_type, text) = match (uri.as_str(), id) {
        (BINARY, _) => {
            let mime_type = Some("image/png".into());
            return Ok(ResourceContents::Blob(BlobResourceContents { uri, mime_type, blob: PNG.into() }));
        }
        (TEXT, _) => ("text/plain", "A fixed text.".into()),
        (_, Some(id)) => ("application/json", serde_json::json!({"id": id}).to_string()),
        _ => return Err(ResourceError::NotFound(uri)),
    };
    Ok(ResourceContents::Text(TextResourceContents { uri, mime_type: Some(mime_type.into()), text }))
}
