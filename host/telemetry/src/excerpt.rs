//! Shortening text and JSON to a limit of bytes.

use serde_json::Value;

const ELLIPSIS: char = '…';
/// A list's item or an object's field is taken to be about this long.
const BYTES_PER_ITEM: usize = 32;
const SMALLEST_SHARE: usize = 16;

pub(crate) fn text(text: &str, limit: usize) -> String {
    let mut kept = text[..text.floor_char_boundary(limit)].to_owned();
    if kept.len() < text.len() {
        kept.push(ELLIPSIS);
    }
    kept
}

/// Shortens the longest values in `json` until the whole fits, so that a long argument does not push out the others.
pub(crate) fn json(mut json: String, limit: usize) -> String {
    if json.len() > limit
        && let Ok(whole) = serde_json::from_str::<Value>(&json)
    {
        let mut share = limit / 2;
        while json.len() > limit && share >= SMALLEST_SHARE {
            json = shortened(&whole, share, 0).to_string();
            share /= 2;
        }
    }
    text(&json, limit)
}

/// Cuts each string, list and nested object to about `share` bytes.
fn shortened(value: &Value, share: usize, depth: usize) -> Value {
    let room = share / BYTES_PER_ITEM;
    let left_out = |count: usize| (count > room).then(|| Value::from(ELLIPSIS.to_string()));
    match value {
        Value::String(long) => text(long, share).into(),
        Value::Array(items) => {
            items.iter().take(room).map(|item| shortened(item, share, depth + 1)).chain(left_out(items.len())).collect()
        }
        Value::Object(fields) => {
            // The outermost fields are the arguments, and all of those stay.
            let rest = left_out(fields.len()).filter(|_| depth > 0).map(|rest| (ELLIPSIS.to_string(), rest));
            let kept = fields.iter().take(if depth == 0 { fields.len() } else { room });
            kept.map(|(name, field)| (name.clone(), shortened(field, share, depth + 1))).chain(rest).collect()
        }
        scalar => scalar.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_text_is_cut_between_characters_and_a_short_one_is_whole() {
        assert_eq!([text("ééé", 3), text("ééé", 6)], ["é…", "ééé"]);
    }

    #[test]
    fn long_values_give_way_to_the_fields_after_them() {
        let long = "x".repeat(2000);
        let whole = json!({"a": long, "b": vec![&long; 9], "c": {"text": long, "state": "closed"}, "repo": "web"});
        let kept = json(whole.to_string(), 4096);
        assert!(kept.len() <= 4096);
        let kept: Value = serde_json::from_str(&kept).unwrap();
        assert_eq!((&kept["c"]["state"], &kept["repo"]), (&json!("closed"), &json!("web")));
    }
}
