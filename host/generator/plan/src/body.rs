use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::json::{Json, Members, member};
use crate::multipart::{self, Part};
use crate::request::{header_text, missing};
use crate::style::{Escape, Pairs, Styling, join_pairs};
use crate::{Alternative, Body, Fault, Field, Format, Style, Upload};

pub(crate) struct Payload {
    pub(crate) media_type: String,
    pub(crate) bytes: Vec<u8>,
}

impl Body {
    pub(crate) fn payload(&self, arguments: &Members<'_>) -> Result<Option<Payload>, Fault> {
        let chosen = self.media_type_argument.as_ref().map_or(Ok(None), |name| chosen_type(arguments, name))?;
        let payload = match self.alternative_payload(arguments)? {
            Some(payload) => Some(payload),
            None => self.usual_payload(arguments)?,
        };
        Ok(payload.map(|payload| Payload { media_type: chosen.unwrap_or(payload.media_type), ..payload }))
    }

    fn alternative_payload(&self, arguments: &Members<'_>) -> Result<Option<Payload>, Fault> {
        let Some(Alternative { argument, format, media_type }) = &self.alternative else { return Ok(None) };
        let fits = |value: &Json<'_>| if *format == Format::Json { value.is_list() } else { value.is_string() };
        let Some(whole) = member(arguments, argument).filter(fits) else { return Ok(None) };
        let mut fields = self.fields.iter().filter_map(|field| field.argument.as_ref());
        if let Some(field) = fields.find(|field| member(arguments, field).is_some()) {
            return Err(Fault::Arguments(format!("`{argument}` is the whole body, so `{field}` cannot be given too")));
        }
        Ok(Some(Payload { media_type: media_type.clone(), bytes: whole.text().into_owned().into() }))
    }

    fn usual_payload(&self, arguments: &Members<'_>) -> Result<Option<Payload>, Fault> {
        let Some(argument) = &self.argument else {
            let fields = self.gather(arguments)?;
            return (self.required || !fields.is_empty()).then(|| self.encode_fields(&fields, arguments)).transpose();
        };
        let Some(whole) = member(arguments, argument).filter(|value| self.format == Format::Json || !value.is_null())
        else {
            return if self.required { Err(missing(argument)) } else { Ok(None) };
        };
        let bytes = match (self.format, whole.members()) {
            (Format::Json, _) => whole.raw().into(),
            (Format::Form | Format::Multipart, Some(fields)) => {
                return self.encode_fields(&fields, arguments).map(Some);
            }
            (Format::Multipart, None) => return Err(Fault::Arguments(format!("`{argument}` must be an object"))),
            (Format::Xml, _) if let Some(xml) = &self.xml => xml.of_value(whole)?.into(),
            (Format::Form | Format::Xml | Format::Text, _) => whole.text().into_owned().into(),
            (Format::Binary, _) => decode(argument, whole)?,
        };
        Ok(Some(Payload { media_type: self.media_type.clone(), bytes }))
    }

    /// The arguments that are fields of the body, under their names on the wire.
    fn gather<'a>(&self, arguments: &Members<'a>) -> Result<Members<'a>, Fault> {
        let (mut fields, mut absent) = (Members::new(), None);
        for (field, argument) in self.fields.iter().filter_map(|field| Some((field, field.argument.as_ref()?))) {
            match member(arguments, argument) {
                Some(value) => fields.push((field.name.clone(), value)),
                None if field.required => absent = absent.or(Some(argument)),
                None => {}
            }
        }
        match absent {
            Some(argument) if self.required || !fields.is_empty() => Err(missing(argument)),
            _ => Ok(fields),
        }
    }

    fn encode_fields(&self, fields: &Members<'_>, arguments: &Members<'_>) -> Result<Payload, Fault> {
        let text = match self.format {
            Format::Multipart => return multipart::form(self, fields, arguments),
            Format::Form => {
                let mut pairs = Pairs::new();
                for (name, value) in fields {
                    match self.field(name) {
                        Some(field) if field.is_cleared_by(*value) => {
                            pairs.push((Escape::Strict.apply(name), String::new()));
                        }
                        field => styling(field, Escape::Strict).pairs(name, *value, &mut pairs)?,
                    }
                }
                join_pairs(pairs, "&")
            }
            Format::Xml if let Some(xml) = &self.xml => xml.of_fields(fields)?,
            _ => json_object(fields),
        };
        Ok(Payload { media_type: self.media_type.clone(), bytes: text.into() })
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Field {
    /// A form has no null, so an empty value stands for it.
    pub(crate) fn is_cleared_by(&self, value: Json<'_>) -> bool {
        value.is_null() && self.nullable && self.style != Style::Json
    }
}

pub(crate) fn styling(field: Option<&Field>, escape: Escape) -> Styling {
    let (style, explode) = field.map_or((Style::Repeated, true), |field| (field.style, field.explode));
    Styling { style, explode, escape, keeps_empty: true }
}

fn json_object(fields: &Members<'_>) -> String {
    let mut text = String::with_capacity(fields.iter().map(|(name, value)| name.len() + value.raw().len() + 6).sum());
    text.push('{');
    for (position, (name, value)) in fields.iter().enumerate() {
        let name = serde_json::to_string(name).unwrap_or_default();
        text.extend([if position == 0 { "" } else { "," }, &name, ":", value.raw()]);
    }
    text + "}"
}

impl Upload {
    pub(crate) fn media(&self, arguments: &Members<'_>) -> Result<Option<Payload>, Fault> {
        let Some(value) = member(arguments, &self.argument).filter(|value| !value.is_null()) else { return Ok(None) };
        let media_type = chosen_type(arguments, &self.media_type_argument)?;
        let media_type = media_type.unwrap_or_else(|| "application/octet-stream".to_owned());
        Ok(Some(Payload { media_type, bytes: decode(&self.argument, value)? }))
    }
}

impl Payload {
    pub(crate) fn after_metadata(self, metadata: Option<Self>) -> Self {
        let Some(metadata) = metadata else { return self };
        let part = |payload: Self| Part::new(String::new(), Some(&payload.media_type), payload.bytes);
        multipart::assemble("multipart/related", &[part(metadata), part(self)])
    }
}

fn chosen_type(arguments: &Members<'_>, argument: &str) -> Result<Option<String>, Fault> {
    let given = member(arguments, argument).filter(|value| !value.is_null());
    given.map(|value| header_text(argument, value.text().into_owned())).transpose()
}

/// Takes both alphabets, with or without padding and line breaks, as the tools that write base64 differ.
pub(crate) fn decode(argument: &str, value: Json<'_>) -> Result<Vec<u8>, Fault> {
    let text = value.text();
    let plain = text.trim_ascii_end().trim_end_matches('=');
    let tidied = || -> Vec<u8> {
        let standard = |byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        };
        plain.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')).map(standard).collect()
    };
    let decoded = STANDARD_NO_PAD.decode(plain.as_bytes()).or_else(|_| STANDARD_NO_PAD.decode(&tidied()[..]));
    decoded.map_err(|_| Fault::Arguments(format!("`{argument}` must be base64")))
}
