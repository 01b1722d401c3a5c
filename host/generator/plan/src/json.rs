//! JSON that is read one level at a time, so that numbers keep their digits and a body is copied as it came.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Json<'a>(#[serde(borrow)] &'a RawValue);

pub(crate) type Members<'a> = Vec<(String, Json<'a>)>;

impl<'a> Json<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub(crate) fn raw(self) -> &'a str {
        self.0.get()
    }

    pub(crate) fn is_null(self) -> bool {
        self.raw() == "null"
    }

    pub(crate) fn is_list(self) -> bool {
        self.raw().starts_with('[')
    }

    pub(crate) fn is_string(self) -> bool {
        self.raw().starts_with('"')
    }

    pub(crate) fn is_nested(self) -> bool {
        self.raw().starts_with(['{', '['])
    }

    pub(crate) fn items(self) -> Option<Vec<Self>> {
        self.is_list().then(|| serde_json::from_str(self.raw()).ok())?
    }

    pub(crate) fn members(self) -> Option<Members<'a>> {
        let read = || serde_json::Deserializer::from_str(self.raw()).deserialize_map(InOrder).ok();
        self.raw().starts_with('{').then(read)?
    }

    /// A string's characters, and anything else as JSON.
    pub(crate) fn text(self) -> Cow<'a, str> {
        let raw = self.raw();
        match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inside) if !inside.contains('\\') => inside.into(),
            Some(inside) => serde_json::from_str::<String>(raw).map_or(inside.into(), Cow::Owned),
            // JSON Schema counts 3.0 and 2.1e7 as integers, and servers do not.
            None => without_exponent(raw).map_or(raw.strip_suffix(".0").unwrap_or(raw).into(), Cow::Owned),
        }
    }
}

/// Moves the decimal point of a number that has an exponent, so that no digit is rounded. `None` for any other value.
fn without_exponent(raw: &str) -> Option<String> {
    /// This covers every double. A larger exponent would only be a way to fill memory with zeros.
    const MAX_EXPONENT: usize = 400;
    let (sign, number) = raw.split_at(usize::from(raw.starts_with('-')));
    let (mantissa, exponent) =
        number.starts_with(|c: char| c.is_ascii_digit()).then(|| number.split_once(['e', 'E']))??;
    let exponent = exponent.parse::<isize>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let zeros = "0".repeat(exponent.unsigned_abs());
    let digits = [&zeros, whole, fraction, &zeros].concat();
    let (whole, fraction) = digits.split_at((zeros.len() + whole.len()).checked_add_signed(exponent)?);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{sign}{}{point}{fraction}", if whole.is_empty() { "0" } else { whole }))
}

pub(crate) fn member<'a>(members: &Members<'a>, name: &str) -> Option<Json<'a>> {
    members.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        core::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Json;

    #[test]
    fn a_number_as_text_has_all_its_digits_and_no_exponent() {
        for (raw, text) in [
            ("2.1e7", "21000000"),
            ("-1.25E+1", "-12.5"),
            ("15e-4", "0.0015"),
            ("0e3", "0"),
            ("1.8446744073709551617e19", "18446744073709551617"),
            ("0.123456789012345678901230", "0.123456789012345678901230"),
            ("3.0", "3"),
            ("1e999999", "1e999999"),
            ("true", "true"),
        ] {
            assert_eq!(Json::parse(raw).unwrap().text(), text);
        }
    }
}
