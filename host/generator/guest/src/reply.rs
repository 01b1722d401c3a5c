//! An HTTP reply as a tool's result.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greentic_plan::{MediaKind, Operation, essence};

use crate::exports::wasix::mcp::router::{
    AudioContent, ContentBlock, EmbeddedResource, ImageContent, MetaEntry, TextContent, ToolResult,
};
use crate::http::Reply;

/// An error goes to a model and to logs, and a proxy's error page can be very long.
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// The headers that a caller needs in order to go on: to the next page, to what was made, or to a safe update.
const PASSED_HEADERS: [&str; 3] = ["etag", "link", "location"];

pub(crate) fn result(operation: &Operation, reply: Reply) -> ToolResult {
    let failed = !(200..300).contains(&reply.status);
    let entry = |key: &str, value| MetaEntry { key: key.to_owned(), value };
    let mut meta = Vec::new();
    if reply.status != 200 {
        meta.push(entry("status", reply.status.to_string()));
    }
    let content = if failed {
        meta.push(entry("transient", matches!(reply.status, 429 | 502..=504).to_string()));
        Some(text(failure(&reply)))
    } else {
        meta.extend(PASSED_HEADERS.iter().filter_map(|name| Some(entry(name, quoted(reply.header(name)?)))));
        (!reply.body.is_empty()).then(|| block(operation, reply))
    };
    ToolResult {
        content: content.into_iter().collect(),
        structured_content: None,
        progress: None,
        meta: (!meta.is_empty()).then_some(meta),
        is_error: failed.then_some(true),
    }
}

fn failure(reply: &Reply) -> String {
    let mut message = format!("HTTP {}", reply.status);
    if let Some(location) = reply.header("location") {
        message.extend([", redirecting to ", location]);
    }
    if !reply.body.is_empty() {
        let shown = &reply.body[..reply.body.len().min(MAX_ERROR_BODY_BYTES)];
        let cut = if shown.len() < reply.body.len() { " [cut short]" } else { "" };
        message.extend([": ", String::from_utf8_lossy(shown).trim_ascii(), cut]);
    }
    message
}

fn block(operation: &Operation, mut reply: Reply) -> ContentBlock {
    let mut bytes = core::mem::take(&mut reply.body);
    let mut declared = reply.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let kind = MediaKind::of(&declared);
    let says_text = declared.contains("charset=") && kind == MediaKind::Other && !bytes.contains(&0);
    if says_text || declared.is_empty() || matches!(kind, MediaKind::Json | MediaKind::Text | MediaKind::Form) {
        match decode(bytes, &declared) {
            Ok(decoded) => return text(decoded),
            // Under a text type, a host would take the base64 for the text itself.
            Err(undecoded) => (bytes, declared) = (undecoded, "application/octet-stream".to_owned()),
        }
    }
    let data = STANDARD.encode(&bytes[..]);
    let mime_type = essence(&declared);
    match kind {
        MediaKind::Image => ContentBlock::Image(ImageContent { data, mime_type, annotations: None }),
        MediaKind::Audio => ContentBlock::Audio(AudioContent { data, mime_type, annotations: None }),
        _ => ContentBlock::EmbeddedResource(EmbeddedResource {
            uri: format!("urn:greentic:reply:{}", operation.name),
            title: None,
            description: None,
            mime_type: Some(mime_type),
            data,
            annotations: None,
        }),
    }
}

/// Gives the bytes back if they are in neither UTF-8 nor a declared Latin-1, so that nothing is garbled.
fn decode(bytes: Vec<u8>, media_type: &str) -> Result<String, Vec<u8>> {
    match String::from_utf8(bytes) {
        Ok(text) if text.starts_with('\u{feff}') => Ok(text['\u{feff}'.len_utf8()..].to_owned()),
        Ok(text) => Ok(text),
        Err(error) if media_type.trim_end_matches('"').ends_with("iso-8859-1") => {
            Ok(error.as_bytes().iter().copied().map(char::from).collect())
        }
        Err(error) => Err(error.into_bytes()),
    }
}

fn text(text: String) -> ContentBlock {
    ContentBlock::Text(TextContent { text, annotations: None })
}

/// A header's value as a JSON string. A tab is the one control character that it can hold.
fn quoted(value: &str) -> String {
    let mut json = String::from('"');
    for character in value.chars() {
        if matches!(character, '"' | '\\') {
            json.push('\\');
        }
        json.push(if character == '\t' { ' ' } else { character });
    }
    json + "\""
}
