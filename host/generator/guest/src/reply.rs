//! An HTTP reply as a tool's result. The host has followed its redirects, decompressed it and converted its text.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use greentic_media::{MediaKind, Reading, is_navigation_header};
use greentic_plan::Operation;

use crate::exports::wasix::mcp::router::{
    AudioContent, ContentBlock, EmbeddedResource, ImageContent, MetaEntry, TextContent, ToolResult,
};

/// An error goes to a model and to logs, and a proxy's error page can be very long.
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

pub(crate) struct Reply {
    pub(crate) status: u16,
    /// The path and query that were requested.
    pub(crate) target: String,
    pub(crate) headers: Vec<(String, Vec<u8>)>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }
}

pub(crate) fn result(operation: &Operation, mut reply: Reply) -> ToolResult {
    let failed = !(200..300).contains(&reply.status);
    let body = core::mem::take(&mut reply.body);
    let body = (!body.is_empty()).then(|| Reading::of(reply.header("content-type").unwrap_or_default(), body));
    let entry = |key: &str, value| MetaEntry { key: key.to_owned(), value };
    let mut meta = navigation_headers(&reply);
    if reply.status != 200 || body.is_none() {
        meta.push(entry("status", reply.status.to_string()));
    }
    let content = if failed {
        meta.push(entry("transient", matches!(reply.status, 429 | 502..=504).to_string()));
        let mut message = heading(operation, &reply);
        if let Some(body) = body {
            message += ": ";
            // A script gets the body by itself, as its error's payload.
            meta.push(entry("greentic/body_at", message.len().to_string()));
            message += &error_text(body);
        }
        Some(text(message))
    } else {
        body.map(|body| block(operation, body))
    };
    ToolResult {
        content: content.into_iter().collect(),
        structured_content: None,
        progress: None,
        meta: (!meta.is_empty()).then_some(meta),
        is_error: failed.then_some(true),
    }
}

/// Each as a JSON string, with commas between the values of a repeated header.
fn navigation_headers(reply: &Reply) -> Vec<MetaEntry> {
    let mut entries = Vec::<MetaEntry>::new();
    for (name, value) in reply.headers.iter().filter(|(name, _)| is_navigation_header(name)) {
        let value = quoted(&String::from_utf8_lossy(value));
        match entries.iter_mut().find(|entry| entry.key == *name) {
            Some(entry) => entry.value = [&entry.value[..entry.value.len() - 1], ", ", &value[1..]].concat(),
            None => entries.push(MetaEntry { key: name.clone(), value }),
        }
    }
    entries
}

fn heading(operation: &Operation, reply: &Reply) -> String {
    let path = reply.target.split('?').next().unwrap_or_default();
    let mut message = format!("{} {path} answered HTTP {}", operation.method, reply.status);
    if let Some(location) = reply.header("location") {
        message.extend([", redirecting to ", location]);
    }
    message
}

fn error_text(body: Reading) -> String {
    // A damaged character matters less in an error than what the rest of it says.
    let body = match body {
        Reading::Text(text) => text,
        Reading::Bytes { bytes, .. } if greentic_media::could_be_text(&bytes) => {
            String::from_utf8_lossy(&bytes).into_owned()
        }
        Reading::Bytes { media_type, bytes } => format!("{} bytes of {media_type}", bytes.len()),
    };
    let shown = &body[..body.floor_char_boundary(MAX_ERROR_BODY_BYTES)];
    [shown.trim_ascii(), if shown.len() < body.len() { " [cut short]" } else { "" }].concat()
}

fn block(operation: &Operation, body: Reading) -> ContentBlock {
    let (mime_type, data) = match body {
        Reading::Text(body) => return text(body),
        Reading::Bytes { media_type, bytes } => (media_type, STANDARD.encode(&bytes[..])),
    };
    match MediaKind::of(&mime_type) {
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
