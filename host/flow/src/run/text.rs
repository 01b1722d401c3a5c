//! Tells a result that is text from one that is data.

use serde_json::Value;

/// A flow's result as text, if it is nothing but text: a string, a template's `{text}`, text messages, or a list of
/// what several nodes emitted that way. A list of plain strings is data.
pub fn as_text(result: &Value) -> Option<String> {
    result.as_str().map(str::to_owned).or_else(|| message_text(result))
}

fn message_text(value: &Value) -> Option<String> {
    match value {
        Value::Array(messages) if !messages.is_empty() => {
            let texts: Option<Vec<_>> = messages.iter().map(message_text).collect();
            Some(texts?.iter().map(|text| text.strip_suffix('\n').unwrap_or(text)).collect::<Vec<_>>().join("\n"))
        }
        Value::Object(fields) if fields.len() == 1 && fields.contains_key("messages") => {
            message_text(&fields["messages"])
        }
        Value::Object(fields)
            if fields.iter().all(|(key, value)| key == "text" || key == "type" && value == "text") =>
        {
            value["text"].as_str().map(str::to_owned)
        }
        _ => None,
    }
}
