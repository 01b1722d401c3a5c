use alloc::string::String;

pub const BYTES: &str = "application/octet-stream";
pub const EVENT_STREAM: &str = "text/event-stream";

/// What a media type says about the bytes that carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaKind {
    Json,
    Form,
    Multipart,
    Text,
    Image,
    Audio,
    Other,
}

/// The last words of the subtypes that hold one record on each line.
const LINE_SUBTYPES: &[&str] = &["jsonl", "jsonlines", "ndjson", "seq"];
const TEXT_SUBTYPES: &[&str] = &["csv", "graphql", "javascript", "jwt", "query", "sql", "toml", "xml", "yaml"];

impl MediaKind {
    pub fn of(media_type: &str) -> Self {
        let essence = essence(media_type);
        let (kind, subtype) = essence.split_once('/').unwrap_or(("", &essence));
        let last_word = last_word(subtype);
        match (kind, subtype) {
            ("image", _) => Self::Image,
            ("audio", _) => Self::Audio,
            ("multipart", _) => Self::Multipart,
            (_, "x-www-form-urlencoded") => Self::Form,
            _ if last_word == "json" || subtype.starts_with("x-amz-json") => Self::Json,
            _ if kind == "text" || TEXT_SUBTYPES.contains(&last_word) || LINE_SUBTYPES.contains(&last_word) => {
                Self::Text
            }
            _ => Self::Other,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Json | Self::Form | Self::Text)
    }
}

/// A media type in lower case, without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase()
}

/// The value of a media type's `charset` parameter.
pub fn charset(media_type: &str) -> Option<&str> {
    let mut parameters = media_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case("charset"))?;
    Some(value.trim_ascii().trim_matches('"'))
}

pub fn is_xml(media_type: &str) -> bool {
    last_word(&essence(media_type)) == "xml"
}

/// Whether the type is a series of events or lines, each of which is complete without the rest.
pub fn is_stream(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence == EVENT_STREAM || LINE_SUBTYPES.contains(&last_word(&essence))
}

fn last_word(name: &str) -> &str {
    name.rsplit(['/', '+', '-']).next().unwrap_or_default()
}
