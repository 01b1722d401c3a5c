use std::cmp::Ordering;
use std::ops::RangeInclusive;

use greentic_catalog::Failure;
use serde_json::Value;

use crate::condition::compare_numbers;
use crate::data::Data;
use crate::state::invalid;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Helper {
    Default,
    And,
    Or,
    Not,
    Json,
    Len,
    Lookup,
    Equal(bool),
    /// True if the order is, or is not, this one.
    Order(Ordering, bool),
}

/// With how many values each takes.
pub(super) const HELPERS: [(&str, Helper, RangeInclusive<usize>); 13] = [
    ("default", Helper::Default, 2..=usize::MAX),
    ("json", Helper::Json, 1..=1),
    ("len", Helper::Len, 1..=1),
    ("lookup", Helper::Lookup, 2..=2),
    ("eq", Helper::Equal(true), 2..=2),
    ("ne", Helper::Equal(false), 2..=2),
    ("gt", Helper::Order(Ordering::Greater, true), 2..=2),
    ("gte", Helper::Order(Ordering::Less, false), 2..=2),
    ("lt", Helper::Order(Ordering::Less, true), 2..=2),
    ("lte", Helper::Order(Ordering::Greater, false), 2..=2),
    ("and", Helper::And, 2..=usize::MAX),
    ("or", Helper::Or, 2..=usize::MAX),
    ("not", Helper::Not, 1..=1),
];

/// False, null, zero and whatever is empty are not.
pub(super) fn is_true(data: &Data) -> bool {
    match (data.json(), data.list_length()) {
        (_, Some(length)) => length > 0,
        (Some(Value::Null), _) => false,
        (Some(Value::Bool(value)), _) => *value,
        (Some(Value::Number(number)), _) => number.as_f64() != Some(0.0),
        (Some(Value::String(text)), _) => !text.is_empty(),
        (Some(Value::Object(map)), _) => !map.is_empty(),
        _ => !data.keys().is_empty(),
    }
}

impl Helper {
    /// For the helpers that need all of their values. The renderer does the others.
    pub(super) fn apply(self, values: &[Data]) -> Result<Data, Failure> {
        let order = || compare_numbers(values[0].json()?, values[1].json()?);
        Ok(match self {
            Self::Json => Data::of(values[0].value()?.to_string()),
            Self::Len => {
                let characters = values[0].as_str().map(|text| text.chars().count());
                let length =
                    values[0].list_length().or(characters).or(values[0].is_map().then(|| values[0].keys().len()));
                Data::of(length.ok_or_else(|| invalid(format!("`len` cannot measure {}", values[0].kind())))?)
            }
            Self::Lookup => {
                let key = values[1].text()?;
                values[0].get(&key).ok_or_else(|| invalid(format!("`lookup` finds no `{key}`")))?
            }
            Self::Order(wanted, is) => {
                let order = order().ok_or_else(|| invalid("only numbers can be compared by size"))?;
                Data::of((order == wanted) == is)
            }
            _ => {
                let are_numbers = values.iter().all(|value| value.json().is_some_and(Value::is_number));
                let equal = if are_numbers {
                    order() == Some(Ordering::Equal)
                } else {
                    values[0].value()? == values[1].value()?
                };
                Data::of(self == Self::Equal(equal))
            }
        })
    }
}
