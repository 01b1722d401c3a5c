//! Multipart bodies, as RFC 7578 has them.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use crate::body::{Payload, decode, styling};
use crate::index::fnv;
use crate::json::{Json, Members, member};
use crate::style::{Escape, Pairs};
use crate::{Body, Fault, Field, Style, media};

pub(crate) struct Part {
    /// Header lines, each with its line end.
    head: String,
    bytes: Vec<u8>,
}

impl Part {
    pub(crate) fn new(mut head: String, media_type: Option<&str>, bytes: Vec<u8>) -> Self {
        if let Some(media_type) = media_type {
            head.extend(["Content-Type: ", media_type, "\r\n"]);
        }
        Self { head, bytes }
    }
}

pub(crate) fn form(body: &Body, fields: &Members<'_>, arguments: &Members<'_>) -> Result<Payload, Fault> {
    let (mut parts, mut files) = (Vec::new(), Vec::new());
    for (name, value) in fields {
        let field = body.field(name);
        let style = field.map_or(Style::Repeated, |field| field.style);
        let items = || value.items().unwrap_or_else(|| vec![*value]);
        let declared = field.and_then(|field| field.media_type.as_deref());
        match field {
            Some(field) if field.is_cleared_by(*value) => parts.push(empty_part(name)),
            _ if value.is_null() && field.is_none_or(|field| !field.nullable) => {}
            Some(field) if field.file => add_files(field, &items(), arguments, &mut files)?,
            _ if style == Style::Json => parts.push(Part::new(disposition(name, None), declared, value.raw().into())),
            _ if value.is_list() && items().is_empty() => parts.push(empty_part(name)),
            _ if style == Style::Repeated => parts.extend(items().into_iter().map(|item| {
                let media_type = declared.or(item.is_nested().then_some("application/json"));
                Part::new(disposition(name, None), media_type, item.text().into_owned().into())
            })),
            _ => {
                let mut pairs = Pairs::new();
                styling(field, Escape::Nothing).pairs(name, *value, &mut pairs)?;
                parts.extend(
                    pairs.into_iter().map(|(name, text)| Part::new(disposition(&name, None), None, text.into())),
                );
            }
        }
    }
    // Servers that stream a file to storage, such as Box and S3, need the other fields first.
    parts.append(&mut files);
    Ok(assemble(&body.media_type, &parts))
}

fn empty_part(name: &str) -> Part {
    Part::new(disposition(name, None), None, Vec::new())
}

fn add_files(field: &Field, items: &[Json<'_>], arguments: &Members<'_>, parts: &mut Vec<Part>) -> Result<(), Fault> {
    let given = field.filename_argument.as_ref().and_then(|argument| member(arguments, argument));
    let filenames = given.map(|names| names.items().unwrap_or_else(|| vec![names])).unwrap_or_default();
    for (position, item) in items.iter().enumerate() {
        let filename = filenames.get(position).filter(|name| !name.is_null());
        let filename = filename.map_or(field.name.as_str().into(), |name| name.text());
        let media_type = field.media_type.as_deref().unwrap_or_else(|| media::from_filename(&filename));
        let bytes = decode(field.argument.as_ref().unwrap_or(&field.name), *item)?;
        parts.push(Part::new(disposition(&field.name, Some(&filename)), Some(media_type), bytes));
    }
    Ok(())
}

fn disposition(name: &str, filename: Option<&str>) -> String {
    let mut line = "Content-Disposition: form-data".to_owned();
    for (key, text) in [("name", Some(name)), ("filename", filename)] {
        let Some(text) = text else { continue };
        line.extend(["; ", key, "=\""]);
        for character in text.chars() {
            match character {
                '"' | '\\' | '\0'..' ' => line.push_str(&Escape::Strict.apply(character.encode_utf8(&mut [0; 4]))),
                _ => line.push(character),
            }
        }
        line.push('"');
    }
    line + "\r\n"
}

pub(crate) fn assemble(media_type: &str, parts: &[Part]) -> Payload {
    let boundary = boundary(parts);
    let room: usize = parts.iter().map(|part| part.head.len() + part.bytes.len()).sum();
    let mut bytes = Vec::with_capacity(room + (parts.len() + 1) * (boundary.len() + 8));
    for part in parts {
        bytes.extend(format!("--{boundary}\r\n{}\r\n", part.head).as_bytes());
        bytes.extend(&part.bytes);
        bytes.extend(b"\r\n");
    }
    bytes.extend(format!("--{boundary}--\r\n").as_bytes());
    Payload { media_type: format!("{media_type}; boundary={boundary}"), bytes }
}

/// Text that no part holds. It follows from the parts, so that a recorded request can be matched again.
fn boundary(parts: &[Part]) -> String {
    let contents = || parts.iter().flat_map(|part| [part.head.as_bytes(), &part.bytes]);
    let mut seed = 0;
    loop {
        let boundary = format!("greentic-boundary-{seed}");
        let holds = |bytes: &[u8]| bytes.windows(boundary.len()).any(|at| at[0] == b'g' && at == boundary.as_bytes());
        if !contents().any(holds) {
            return boundary;
        }
        seed = contents().fold(seed, fnv).wrapping_add(1);
    }
}
