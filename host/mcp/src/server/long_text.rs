//! Serialises long text quickly. Escaping text is most of the work of writing a large reply.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// Below this length, the extra copy costs more than the faster escape saves.
const LONG_BYTES: usize = 512;
/// The fast escape reserves six times its input, so the largest texts are left to serde_json.
const MAX_BYTES: usize = 16 << 20;

/// Serialises to the same JSON as the string does, but escapes 32 bytes at once where serde_json escapes one.
pub(super) struct LongText<'a>(pub(super) &'a str);

impl Serialize for LongText<'_> {
    #[expect(unsafe_code, reason = "checking the escaped text would take as long as escaping it")]
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        // The fast escape starts afresh after each quote, and JSON has so many that it would take twice as long.
        if !(LONG_BYTES..=MAX_BYTES).contains(&self.0.len()) || self.0.starts_with(['{', '[']) {
            return writer.serialize_str(self.0);
        }
        // SAFETY: `escape` gives exactly one JSON string, with its quotes.
        unsafe { RawValue::from_string_unchecked(json_escape_simd::escape(self.0)) }.serialize(writer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_what_serde_json_does() {
        let every_kind: String = (0..=0x100).filter_map(char::from_u32).chain(['\u{2028}', '界', '🌦']).collect();
        for padding in 0..700 {
            let text = format!("{}{every_kind}{}", "x".repeat(padding), "\"".repeat(padding % 70));
            assert_eq!(serde_json::to_string(&LongText(&text)).unwrap(), serde_json::to_string(&text).unwrap());
        }
    }
}
