//! Checks the arguments of a call whose values are known before the flow runs.

use std::fmt::Display;

use greentic_catalog::Tool;
use greentic_document::{Diagnostic, Document, child, closest, did_you_mean};
use serde_json::Value;

use crate::model::{Call, Flow};

pub(super) fn check_arguments(flow: &Flow, call: &Call, tool: &Tool) -> Vec<Diagnostic> {
    let (schema, pointer) = (&tool.input_schema, &call.places.arguments);
    let Some(given) = call.arguments.known_entries(&flow.parameters) else { return Vec::new() };
    let (mut faults, mut meant) = (Vec::new(), Vec::new());
    let names = schema.argument_names();
    for (name, value) in &given {
        let place = || child(pointer, name);
        if let Some(names) = names.as_ref().filter(|names| !names.contains(&name.as_str())) {
            let fault = flow.document.key_error(
                "unknown-argument",
                &place(),
                format!("`{}` has no argument `{name}`", tool.name),
            );
            faults.push(fault.fix(did_you_mean(name, names.iter().copied())));
            meant.extend(closest(name, names.iter().copied()));
        } else if let Some(value) = value.as_ref().and_then(|value| value.json())
            && schema.value()["properties"].get(name).is_some()
        {
            faults.extend(match schema.final_argument(name, value) {
                Ok(sent) => sent.and_then(|sent| misread_number(&flow.document, &place(), &sent)),
                Err(cause) => {
                    let fix = format!("`greentic tools SOURCE --json` shows what `{}` takes", tool.name);
                    Some(flow.document.error("invalid-argument", &place(), cause).fix(fix))
                }
            });
        }
    }
    let required = schema.value()["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for name in required.filter(|name| !meant.contains(name) && given.iter().all(|(given, _)| given != name)) {
        let fault = flow.document.key_error(
            "missing-argument",
            pointer,
            format!("`{}` needs the argument `{name}`", tool.name),
        );
        faults.push(fault.fix(format!("add `{name}: ...` to its arguments")));
    }
    faults
}

/// YAML reads `+47` and `0x1F` as numbers, whose digits are not the text that was typed.
fn misread_number(document: &Document, pointer: &str, sent: &Value) -> Option<Diagnostic> {
    let within = |step: &dyn Display, member| misread_number(document, &child(pointer, step), member);
    match (document.value.pointer(pointer)?, sent) {
        (Value::Number(_), Value::String(text)) => {
            let typed = document.scalar_text(pointer).filter(|typed| typed != text)?;
            let message = format!("`{typed}` would be sent as the text `{text}`");
            Some(document.error("invalid-argument", pointer, message).fix("put quotes around it"))
        }
        (_, Value::Array(items)) => items.iter().enumerate().find_map(|(position, item)| within(&position, item)),
        (_, Value::Object(fields)) => fields.iter().find_map(|(name, field)| within(name, field)),
        _ => None,
    }
}
