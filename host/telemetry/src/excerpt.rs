//! The start of a payload, at a cost that does not grow with the rest of it.

use std::io;

use serde::Serialize;

const ELLIPSIS: char = '…';

pub(crate) fn text(text: &str, limit: usize) -> String {
    let mut kept = text[..text.floor_char_boundary(limit)].to_owned();
    if kept.len() < text.len() {
        kept.push(ELLIPSIS);
    }
    kept
}

pub(crate) fn json(value: &impl Serialize, limit: usize) -> String {
    let mut writer = Capped { bytes: Vec::new(), limit };
    let is_whole = serde_json::to_writer(&mut writer, value).is_ok();
    let mut kept = writer.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
    if !is_whole {
        kept.push(ELLIPSIS);
    }
    kept
}

struct Capped {
    bytes: Vec<u8>,
    limit: usize,
}

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.limit - self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_payload_is_cut_between_characters_and_a_short_one_is_whole() {
        assert_eq!([text("ééé", 3), text("ééé", 6)], ["é…", "ééé"]);
        assert_eq!([json(&"ééé", 4), json(&"ééé", 8)], ["\"é…", "\"ééé\""]);
    }
}
