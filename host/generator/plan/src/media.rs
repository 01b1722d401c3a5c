use alloc::string::String;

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

const TEXT_SUBTYPES: &[&str] = &[
    "csv",
    "graphql",
    "javascript",
    "jsonl",
    "jsonlines",
    "jwt",
    "ndjson",
    "query",
    "seq",
    "sql",
    "toml",
    "xml",
    "yaml",
];

impl MediaKind {
    pub fn of(media_type: &str) -> Self {
        let essence = essence(media_type);
        let (kind, subtype) = essence.split_once('/').unwrap_or(("", &essence));
        let last_word = subtype.rsplit(['+', '-']).next().unwrap_or_default();
        match (kind, subtype) {
            ("image", _) => Self::Image,
            ("audio", _) => Self::Audio,
            ("multipart", _) => Self::Multipart,
            (_, "x-www-form-urlencoded") => Self::Form,
            _ if last_word == "json" || subtype.starts_with("x-amz-json") => Self::Json,
            _ if kind == "text" || TEXT_SUBTYPES.contains(&last_word) => Self::Text,
            _ => Self::Other,
        }
    }
}

/// A media type in lower case, without its parameters.
pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim_ascii().to_ascii_lowercase()
}

/// Servers that take uploads often look at a part's type as well as its name.
pub(crate) fn from_filename(filename: &str) -> &'static str {
    match filename.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "csv" => "text/csv",
        "gif" => "image/gif",
        "jpeg" | "jpg" => "image/jpeg",
        "json" => "application/json",
        "mp3" => "audio/mpeg",
        "mp4" => "video/mp4",
        "pdf" => "application/pdf",
        "png" => "image/png",
        "txt" => "text/plain",
        "wav" => "audio/wav",
        "webp" => "image/webp",
        "zip" => "application/zip",
        _ => "application/octet-stream",
    }
}
