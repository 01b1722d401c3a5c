//! Whether a body is text or bytes. Servers often mislabel both, so the bytes decide.

use alloc::borrow::ToOwned;
use alloc::string::String;
use alloc::vec::Vec;

use crate::{BYTES, MediaKind, charset, essence, is_stream};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, PartialEq)]
pub enum Reading {
    Text(String),
    /// The media type is never one of text.
    Bytes {
        media_type: String,
        bytes: Vec<u8>,
    },
}

impl Reading {
    /// `label` is the body's `Content-Type`. Text in another character set must be converted to UTF-8 first.
    pub fn of(label: &str, bytes: Vec<u8>) -> Self {
        let kind = MediaKind::of(label);
        if !kind.is_text() && !could_be_text(&bytes) {
            return Self::bytes(label, kind, bytes);
        }
        let is_meant_as_utf8 = || match charset(label) {
            Some(name) => kind.is_text() && name.eq_ignore_ascii_case("utf-8"),
            None => kind == MediaKind::Json || is_stream(label),
        };
        match String::from_utf8(bytes) {
            Ok(text) if text.starts_with(BYTE_ORDER_MARK) => Self::Text(text[BYTE_ORDER_MARK.len_utf8()..].to_owned()),
            Ok(text) => Self::Text(text),
            // One damaged character should not make a whole document unreadable.
            Err(error) if is_meant_as_utf8() && could_be_text(error.as_bytes()) => {
                Self::Text(String::from_utf8_lossy(error.as_bytes()).into_owned())
            }
            Err(error) => Self::bytes(label, kind, error.into_bytes()),
        }
    }

    fn bytes(label: &str, kind: MediaKind, bytes: Vec<u8>) -> Self {
        let media_type = match (signature_type(&bytes), essence(label)) {
            (Some(known), _) => known.to_owned(),
            (None, stated) if stated.is_empty() || kind.is_text() || stated.ends_with("+xml") => BYTES.to_owned(),
            (None, stated) => stated,
        };
        Self::Bytes { media_type, bytes }
    }
}

/// The type of an image or a PDF, by the bytes that it starts with.
pub fn signature_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
        _ => return None,
    })
}

/// Whether the bytes have no file's signature, and no control character but those that text and coloured logs use.
pub fn could_be_text(bytes: &[u8]) -> bool {
    let is_binary = |byte: &u8| *byte < b' ' && !matches!(byte, b'\t' | b'\n' | 0x0c | b'\r' | 0x1b);
    signature_type(bytes).is_none() && !bytes.iter().any(is_binary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_text_under_any_label() {
        for label in ["", BYTES, "image/svg+xml", "image/png", "application/x-subrip", "Text/Plain; charset=\"UTF-8\""]
        {
            let reading = Reading::of(label, "\u{feff}\x1b[1mé\r\n".into());
            assert_eq!(reading, Reading::Text("\x1b[1mé\r\n".into()), "{label}");
        }
    }

    #[test]
    fn bytes_are_never_changed_and_get_their_true_type() {
        for (label, bytes, media_type) in [
            ("application/x-protobuf", &b"\x08\x01"[..], "application/x-protobuf"),
            ("text/csv", b"caf\xe9", BYTES),
            ("application/json", b"\x1f\x8b\x08", BYTES),
            ("image/png", b"\xff\xd8\xff\xe0", "image/jpeg"),
            (BYTES, b"%PDF-1.4 plain", "application/pdf"),
        ] {
            let expected = Reading::Bytes { media_type: media_type.into(), bytes: bytes.into() };
            assert_eq!(Reading::of(label, bytes.into()), expected);
        }
    }

    #[test]
    fn a_damaged_character_in_json_is_replaced() {
        assert_eq!(Reading::of("application/json", b"\"a\xff\"".into()), Reading::Text("\"a\u{fffd}\"".into()));
    }
}
