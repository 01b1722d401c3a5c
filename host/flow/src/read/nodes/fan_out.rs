//! `for_each`.

use crate::model::{FanOut, Mapping};
use crate::read::reader::{Reader, Spot};

const DEFAULT_CONCURRENCY: u64 = 8;

const MAX_CONCURRENCY: u64 = 4096;

impl FanOut {
    /// Also brings the item's name into scope, for the rest of the node.
    pub(in crate::read) fn read<'a>(reader: &mut Reader<'a>, at: &Spot<'a>) -> Option<Self> {
        let is_long = at.value.is_object() && at.value.get("$literal").is_none();
        let list = match is_long {
            true => reader
                .keys(at, &["items", "as", "concurrency", "on_error"])
                .and_then(|()| reader.required(at, &["items"])),
            false => Some(at.clone()),
        };
        let items = list.as_ref().and_then(|list| Mapping::read(reader, list));
        let name = at.get("as").and_then(|spot| {
            let name = reader.text(&spot)?;
            let is_word =
                name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match is_word && reader.root(&[name.to_owned()]).is_none() && name != "index" {
                true => Some(name),
                false => reader.fail(
                    "invalid-value",
                    &spot,
                    format!("`{name}` cannot name the item"),
                    "choose a word that is no node and no root",
                ),
            }
        });
        reader.item = name.or(Some("item"));
        let concurrency = at.get("concurrency").and_then(|spot| reader.count(&spot, 1, MAX_CONCURRENCY));
        let on_error = at.get("on_error").and_then(|spot| reader.typed(&spot)).unwrap_or_default();
        let items = items?;
        if items.constant().is_some_and(|constant| !constant.is_array()) {
            let fix = "give a list, or a reference to one such as `in.cities` or \"{{prev.rows}}\"";
            return reader.fail("invalid-value", &list?, "`for_each` needs a list", fix);
        }
        Some(Self { items, concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize, on_error })
    }
}
