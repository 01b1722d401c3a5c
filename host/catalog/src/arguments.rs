//! Checking a call's arguments against its tool's schema.

use std::borrow::Cow;

use greentic_document::did_you_mean;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use crate::{Failure, FailureKind, Schema};

/// More than this many faults in one message help nobody.
const MAX_FAULTS_SHOWN: usize = 8;

impl Schema {
    /// The arguments that the schema names, or `None` if it is open to any.
    pub fn argument_names(&self) -> Option<Vec<&str>> {
        let (root, mut names) = (self.value(), Vec::new());
        let closed = collect_names(root, root, &mut names, 0);
        (closed && (!names.is_empty() || root["additionalProperties"] == false)).then_some(names)
    }

    /// The arguments as the tool will get them: without nulls that stand for an absent optional argument and,
    /// with `convert_text`, with text turned into the number or boolean that it spells where the schema needs one.
    pub fn check<'a>(&self, arguments: &'a Value, convert_text: bool) -> Result<Cow<'a, Value>, Failure> {
        let Value::Object(given) = arguments else {
            return Err(invalid("the arguments must be a JSON object".to_owned()));
        };
        let properties = &self.value()["properties"];
        if given.keys().any(|name| properties.get(name).is_none())
            && let Some(names) = self.argument_names()
            && let Some(unknown) = given.keys().find(|name| !names.contains(&name.as_str()))
        {
            return Err(invalid(format!("unknown argument `{unknown}`")).hint(did_you_mean(unknown, names)));
        }
        let validator = self.validator().map_err(|fault| {
            Failure::new(FailureKind::Unavailable, format!("its input schema is not valid JSON Schema: {fault}"))
        })?;
        if validator.is_valid(arguments) {
            return Ok(Cow::Borrowed(arguments));
        }
        let mut mended = arguments.clone();
        validator.iter_errors(arguments).for_each(|error| self.mend(&mut mended, &error, convert_text));
        let faults: Vec<_> =
            validator.iter_errors(&mended).take(MAX_FAULTS_SHOWN).map(|error| describe(&error)).collect();
        if faults.is_empty() { Ok(Cow::Owned(mended)) } else { Err(invalid(faults.join("; "))) }
    }

    fn mend(&self, arguments: &mut Value, error: &ValidationError<'_>, convert_text: bool) {
        let pointer = error.instance_path().to_string();
        match (&**error.instance(), &steps(&pointer)[..]) {
            (Value::Null, [name]) if !self.requires(name) => {
                arguments.as_object_mut().map(|given| given.shift_remove(name));
            }
            (Value::String(text), _) if convert_text => {
                let spelt = serde_json::from_str::<Value>(text).ok().filter(|value| spells_exactly(text, value));
                if let Some(value) = spelt.filter(|value| wants(error, value))
                    && let Some(slot) = arguments.pointer_mut(&pointer)
                {
                    *slot = value;
                }
            }
            _ => branch_errors(error).for_each(|inner| self.mend(arguments, inner, convert_text)),
        }
    }

    pub(crate) fn without_required(&self) -> Self {
        let mut schema = self.value().clone();
        schema.as_object_mut().and_then(|keywords| keywords.shift_remove("required"));
        schema.into()
    }

    pub fn requires(&self, argument: &str) -> bool {
        self.value()["required"].as_array().is_some_and(|names| names.iter().any(|name| name == argument))
    }
}

/// Returns false if some part of the schema takes arguments that it does not name.
fn collect_names<'a>(root: &'a Value, schema: &'a Value, names: &mut Vec<&'a str>, depth: usize) -> bool {
    // References can form a cycle, and each level can branch.
    const MAX_DEPTH: usize = 4;
    let opens = |key| schema.get(key).is_some_and(|rule| *rule != false);
    if depth > MAX_DEPTH
        || ["additionalProperties", "patternProperties", "unevaluatedProperties"].into_iter().any(opens)
    {
        return false;
    }
    names.extend(schema["properties"].as_object().into_iter().flat_map(|map| map.keys().map(String::as_str)));
    let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let branches = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let conditional = ["then", "else"].into_iter().filter_map(|key| schema.get(key));
    branches.chain(referred).chain(conditional).all(|part| collect_names(root, part, names, depth + 1))
}

/// `007` is text that a number would not give back.
fn spells_exactly(text: &str, value: &Value) -> bool {
    match value {
        Value::Number(_) | Value::Bool(_) => text.trim() == text,
        _ => false,
    }
}

fn wants(error: &ValidationError<'_>, value: &Value) -> bool {
    let fits = |kind| match kind {
        JsonType::Boolean => value.is_boolean(),
        JsonType::Number | JsonType::Integer => value.is_number(),
        _ => false,
    };
    match error.kind() {
        ValidationErrorKind::Type { kind: TypeKind::Single(kind) } => fits(*kind),
        ValidationErrorKind::Type { kind: TypeKind::Multiple(kinds) } => kinds.iter().any(fits),
        ValidationErrorKind::Enum { options } => options.as_array().is_some_and(|options| options.contains(value)),
        _ => branch_errors(error).any(|inner| wants(inner, value)),
    }
}

fn branch_errors<'a>(error: &'a ValidationError<'_>) -> impl Iterator<Item = &'a ValidationError<'static>> {
    let branches = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => &context[..],
        _ => &[],
    };
    branches.iter().flatten()
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// Names the field and leaves its value out, since errors reach logs and traces.
fn describe(error: &ValidationError<'_>) -> String {
    let mut field = steps(&error.instance_path().to_string());
    if let ValidationErrorKind::Required { property } = error.kind() {
        field.extend(property.as_str().map(str::to_owned));
        return format!("`{}` is required", field.join("."));
    }
    let subject = if field.is_empty() { "the input".to_owned() } else { format!("`{}`", field.join(".")) };
    let fault = error.masked_with(subject.as_str()).to_string();
    if fault.contains(&subject) { fault } else { format!("{subject}: {fault}") }
}

fn invalid(message: String) -> Failure {
    Failure::new(FailureKind::InvalidArguments, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn check(arguments: Value, convert_text: bool) -> Result<Value, String> {
        let schema = Schema::from(json!({"type": "object", "required": ["q"], "properties": {
            "q": {"type": "string"},
            "days": {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "boolean"}}]},
            "note": {"type": ["string", "null"]},
        }}));
        schema.check(&arguments, convert_text).map(Cow::into_owned).map_err(|failure| failure.to_string())
    }

    #[test]
    fn a_null_leaves_out_only_an_optional_argument_that_refuses_it() {
        assert_eq!(check(json!({"q": "a", "days": null, "note": null}), false), Ok(json!({"q": "a", "note": null})));
        assert_eq!(check(json!({"q": null}), false).unwrap_err(), "`q` is not of type \"string\"");
    }

    #[test]
    fn text_is_converted_only_on_request_and_only_where_the_schema_needs_it() {
        assert_eq!(check(json!({"q": "3", "days": "3"}), true), Ok(json!({"q": "3", "days": 3})));
        assert_eq!(check(json!({"q": "3", "days": ["true"]}), true), Ok(json!({"q": "3", "days": [true]})));
        for (days, convert) in [("3", false), ("03", true), (" 3", true)] {
            assert!(check(json!({"q": "a", "days": days}), convert).unwrap_err().starts_with("`days`"), "{days}");
        }
    }

    #[test]
    fn an_unnamed_argument_needs_an_open_schema() {
        assert_eq!(
            check(json!({"q": "a", "dayz": 1}), false).unwrap_err(),
            "unknown argument `dayz`\nhint: did you mean `days`?"
        );
        for open in [json!({"type": "object"}), json!({"properties": {"a": {}}, "additionalProperties": true})] {
            assert!(Schema::from(open).check(&json!({"b": 1}), false).is_ok());
        }
    }
}
