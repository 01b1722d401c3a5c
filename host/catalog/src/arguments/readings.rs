//! Other readings of a value that does not fit its schema. Models, templates and shells all spell values as text.
//!
//! The validator's errors say what each place wants, so this needs no knowledge of references or other keywords.

use std::collections::{BTreeMap, HashMap};

use greentic_document::for_each_number;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError, Validator};
use serde_json::{Number, Value};

use super::numbers::is_within_limits;

/// Text that is parsed can hold more text to convert, and each such level takes a round.
const MAX_ROUNDS: usize = 6;
/// How much text one call may have parsed as JSON. The limits on a message did not count the values in it.
const MAX_PARSED_BYTES: usize = 1 << 20;
/// How deep in the arguments a parsed value may reach. The tool's own JSON reader stops at about twice this.
const MAX_PARSED_DEPTH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leniency {
    /// Only a null for an optional field is read in another way.
    Nulls,
    Spellings,
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    LeaveOut,
    /// Text becomes the value that it spells.
    Parse,
    /// A number or boolean becomes text.
    Spell,
}

/// Changes by the JSON pointer of their value.
type Reading = BTreeMap<String, Change>;

pub(super) struct Mender {
    pub(super) leniency: Leniency,
    parsed_bytes: usize,
    /// What was given for each field that has been left out, by its JSON pointer.
    left_out: HashMap<String, Value>,
}

impl Mender {
    pub(super) fn new(leniency: Leniency) -> Self {
        Self { leniency, parsed_bytes: 0, left_out: HashMap::new() }
    }

    /// Makes every change that has one reading, and returns whether the arguments are then valid.
    pub(super) fn mend(&mut self, validator: &Validator, arguments: &mut Value) -> bool {
        for _ in 0..MAX_ROUNDS {
            let mut reading = Reading::new();
            validator.iter_errors(arguments).for_each(|error| reading.extend(self.reading(&error).unwrap_or_default()));
            let made = reading.into_iter().filter_map(|(pointer, change)| self.apply(arguments, pointer, change));
            if made.count() == 0 {
                break;
            }
        }
        validator.is_valid(arguments)
    }

    pub(super) fn left_out(&self, pointer: &str) -> Option<&Value> {
        self.left_out.get(pointer)
    }

    pub(super) fn can_mend(&self, error: &ValidationError<'_>) -> bool {
        self.reading(error).is_some()
    }

    /// The one set of changes that answers `error`.
    fn reading(&self, error: &ValidationError<'_>) -> Option<Reading> {
        let here = |change| Reading::from([(error.instance_path().to_string(), change)]);
        if self.stands_for_absence(error) {
            return Some(here(Change::LeaveOut));
        }
        if !branches(error).is_empty() {
            return self.reading_of_union(error);
        }
        (self.leniency == Leniency::Spellings).then(|| respelling(error))?.map(here)
    }

    /// Of two readings, one wins if the other makes all of its changes and more. Otherwise neither does.
    fn reading_of_union(&self, error: &ValidationError<'_>) -> Option<Reading> {
        let readings: Vec<_> = branches(error).iter().filter_map(|errors| self.reading_of_branch(errors)).collect();
        let least = readings.iter().min_by_key(|reading| reading.len())?;
        let holds_least = |other: &Reading| least.iter().all(|(pointer, change)| other.get(pointer) == Some(change));
        readings.iter().all(holds_least).then(|| least.clone())
    }

    fn reading_of_branch(&self, errors: &[ValidationError<'_>]) -> Option<Reading> {
        let (mut reading, mut unanswered) = (Reading::new(), Vec::new());
        for error in errors {
            match self.reading(error) {
                Some(changes) => reading.extend(changes),
                None => unanswered.push(error),
            }
        }
        // A value of the wrong type can break other keywords too. But no change makes it one of the wrong choices.
        let goes_with_change = |error: &&ValidationError<'_>| {
            choices(error).is_none() && reading.contains_key(error.instance_path().as_str())
        };
        unanswered.iter().all(goes_with_change).then_some(reading)
    }

    fn stands_for_absence(&self, error: &ValidationError<'_>) -> bool {
        let is_blank = match &**error.instance() {
            Value::Null => true,
            Value::String(text) => text.is_empty() && self.leniency == Leniency::Spellings,
            _ => false,
        };
        is_blank && is_named_field(error)
    }

    /// Returns `None` if nothing was changed.
    fn apply(&mut self, arguments: &mut Value, pointer: String, change: Change) -> Option<()> {
        match change {
            Change::LeaveOut => {
                let (parent, name) = pointer.rsplit_once('/')?;
                let fields = arguments.pointer_mut(parent)?.as_object_mut()?;
                let given = fields.shift_remove(&name.replace("~1", "/").replace("~0", "~"))?;
                self.left_out.insert(pointer, given);
            }
            Change::Parse => {
                let slot = arguments.pointer_mut(&pointer)?;
                let text = slot.as_str()?;
                *slot = scalar(text).or_else(|| self.parse(text, pointer.matches('/').count()))?;
            }
            Change::Spell => {
                let slot = arguments.pointer_mut(&pointer)?;
                *slot = slot.to_string().into();
            }
        }
        Some(())
    }

    /// The object or list that `text` holds, for a place that is `depth` levels deep.
    pub(super) fn parse(&mut self, text: &str, depth: usize) -> Option<Value> {
        self.parsed_bytes += text.len();
        let mut value = (self.parsed_bytes <= MAX_PARSED_BYTES).then(|| serde_json::from_str(text).ok())??;
        let mut is_bounded = depth + depth_of(&value) <= MAX_PARSED_DEPTH;
        for_each_number(&mut value, &mut |number| is_bounded &= is_within_limits(number));
        is_bounded.then_some(value)
    }
}

/// The change that gives a value the type or the choice that `error` asks for.
fn respelling(error: &ValidationError<'_>) -> Option<Change> {
    let is_choice = |value: &Value| choices(error).is_some_and(|choices| choices.contains(value));
    match &**error.instance() {
        Value::String(text) => {
            let is_wanted = match (scalar(text), text.trim_start().as_bytes().first()) {
                (Some(spelt), _) if is_choice(&spelt) => true,
                (Some(Value::Number(_)), _) => wants(error, JsonType::Number) || wants(error, JsonType::Integer),
                (Some(Value::Bool(_)), _) => wants(error, JsonType::Boolean),
                (Some(_), _) => wants(error, JsonType::Null),
                (None, Some(b'{')) => wants(error, JsonType::Object),
                (None, Some(b'[')) => wants(error, JsonType::Array),
                (None, _) => false,
            };
            is_wanted.then_some(Change::Parse)
        }
        given @ (Value::Number(_) | Value::Bool(_)) if is_choice(&given.to_string().into()) => Some(Change::Spell),
        // A number with an exponent was not typed that way: the client has rounded it.
        Value::Number(number) if !number.as_str().contains('e') => {
            wants(error, JsonType::String).then_some(Change::Spell)
        }
        _ => None,
    }
}

/// The number, boolean or null that is all of `text`. `007` and ` 7` are text that no number would give back.
fn scalar(text: &str) -> Option<Value> {
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        "null" => Some(Value::Null),
        _ if text.trim() != text => None,
        _ => text.parse::<Number>().ok().filter(is_within_limits).map(Value::Number),
    }
}

/// Whether `error` is about an argument, or a field that its schema names. A null in a list or in a free-form map is
/// not an absent field: in a map of labels it removes one, so it must be refused and never dropped.
fn is_named_field(error: &ValidationError<'_>) -> bool {
    let Some((parent, name)) = error.instance_path().as_str().rsplit_once('/') else { return false };
    let (mut keywords, mut is_named) = (error.evaluation_path().as_str().split('/'), false);
    while let Some(keyword) = keywords.next() {
        match keyword {
            "properties" => is_named = keywords.next() == Some(name),
            "additionalProperties" | "patternProperties" | "unevaluatedProperties" | "items" | "prefixItems" => {
                is_named = false;
            }
            _ => {}
        }
    }
    is_named || parent.is_empty()
}

/// The types that `error` asks for, if it is about a value's type.
pub(super) fn wanted_types(error: &ValidationError<'_>) -> Vec<JsonType> {
    match error.kind() {
        ValidationErrorKind::Type { kind: TypeKind::Single(kind) } => vec![*kind],
        ValidationErrorKind::Type { kind: TypeKind::Multiple(kinds) } => kinds.iter().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn wants(error: &ValidationError<'_>, kind: JsonType) -> bool {
    wanted_types(error).contains(&kind)
}

/// The values that `error` asks for, if it is about `enum` or `const`.
pub(super) fn choices<'a>(error: &'a ValidationError<'_>) -> Option<&'a [Value]> {
    match error.kind() {
        ValidationErrorKind::Enum { options } => options.as_array().map(Vec::as_slice),
        ValidationErrorKind::Constant { expected_value } => Some(std::slice::from_ref(expected_value)),
        _ => None,
    }
}

/// The errors of each branch, if `error` is about a union that no branch of fits.
pub(super) fn branches<'a>(error: &'a ValidationError<'_>) -> &'a [Vec<ValidationError<'static>>] {
    match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => context,
        _ => &[],
    }
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}
