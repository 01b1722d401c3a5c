//! Checks the arguments of a call whose values are known before the flow runs.

use greentic_catalog::{FailureKind, Schema, Tool};
use greentic_document::{Diagnostic, child, closest, did_you_mean};
use serde_json::{Map, Value};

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
        } else if let Some(cause) = value.as_ref().and_then(|value| misfit(schema, name, value.json()?)) {
            let fix = format!("`greentic tools SOURCE --json` shows what `{}` takes", tool.name);
            faults.push(flow.document.error("invalid-argument", &place(), cause).fix(fix));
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

/// What the schema says against one argument's value, whatever the others turn out to be.
fn misfit(schema: &Schema, name: &str, value: &Value) -> Option<String> {
    schema.value()["properties"].get(name)?;
    let alone = Value::Object(Map::from_iter([(name.to_owned(), value.clone())]));
    let failure = schema.check(&alone, true).err().filter(|failure| failure.kind == FailureKind::InvalidArguments)?;
    let (whole, part) = (format!("`{name}`"), format!("`{name}."));
    let is_about_it =
        |cause: &&str| (cause.contains(&whole) || cause.contains(&part)) && *cause != format!("{whole} is required");
    failure.message.split("; ").find(is_about_it).map(str::to_owned)
}
