//! How much memory JSON will take once it is parsed, found before it is.

/// A value in a list or an object, with room for the list to grow.
const VALUE_BYTES: usize = size_of::<serde_json::Value>() + 8;
/// A field's name, its hash and its place in the index.
const FIELD_BYTES: usize = 48;
/// Even a list or an object of one member allocates room for several.
const CONTAINER_BYTES: usize = 4 * VALUE_BYTES;

/// An estimate for any text, whether or not it is valid JSON.
pub(crate) fn parsed_size(text: &[u8]) -> usize {
    let (mut size, mut at) = (text.len(), 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b',' => size += VALUE_BYTES,
            b':' => size += FIELD_BYTES,
            b'[' | b'{' => size += CONTAINER_BYTES,
            b'"' => at = end_of_string(text, at),
            _ => {}
        }
    }
    size
}

fn end_of_string(text: &[u8], mut at: usize) -> usize {
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use serde_json::json;

    use super::*;

    #[test]
    fn punctuation_counts_only_outside_strings() {
        let mut random = StdRng::seed_from_u64(12);
        for _ in 0..2_000 {
            let noise: String =
                (0..random.random_range(0..12)).map(|_| b",:[{\"\\x"[random.random_range(0..7)] as char).collect();
            let text = json!({&noise: [&noise, 1]}).to_string();
            assert_eq!(parsed_size(text.as_bytes()) - text.len(), 2 * CONTAINER_BYTES + FIELD_BYTES + VALUE_BYTES);
            assert!(parsed_size(noise.as_bytes()) >= noise.len());
        }
    }
}
