//! Choosing among the media types that an operation takes and gives.

use greentic_plan::{Format, MediaKind, essence};
use indexmap::IndexSet;

use super::{Context, Site};
use crate::schema::{Shape, Types};

pub(super) const JSON: &str = "application/json";
pub(super) const FORM: &str = "application/x-www-form-urlencoded";
pub(super) const MULTIPART: &str = "multipart/form-data";
pub(super) const BYTES: &str = "application/octet-stream";

/// Lower is better: the forms in which arguments lose least come first.
pub(super) fn rank(media_type: &str) -> u8 {
    match (essence(media_type).as_str(), MediaKind::of(media_type)) {
        (JSON, _) => 0,
        // Kubernetes gives one object schema for this and for JSON Patch, which is a list.
        ("application/merge-patch+json", _) => 1,
        (_, MediaKind::Json) => 2,
        (_, MediaKind::Form) => 3,
        (_, MediaKind::Multipart) => 4,
        ("*/*" | "application/*", _) => 5,
        (_, MediaKind::Text) => 6,
        _ => 7,
    }
}

/// How a body of this shape is encoded, and the type that it is sent as.
pub(super) fn format(media_type: &str, shape: &Shape<'_>) -> (Format, String) {
    let usable = media_type.contains('/') && !media_type.contains(|c: char| c == '*' || c.is_control());
    let or = |fallback: &str| if usable { media_type } else { fallback }.to_owned();
    let has_fields = !shape.keywords.binary && shape.types != Types::STRING;
    match MediaKind::of(media_type) {
        MediaKind::Text => (Format::Text, or("text/plain")),
        MediaKind::Multipart if has_fields => (Format::Multipart, essence(&or(MULTIPART))),
        MediaKind::Json if shape.keywords.binary => (Format::Text, or(JSON)),
        _ if shape.keywords.binary => (Format::Binary, or(BYTES)),
        MediaKind::Json => (Format::Json, or(JSON)),
        MediaKind::Form => (Format::Form, or(FORM)),
        MediaKind::Other if !usable && !media_type.starts_with("video") => (Format::Json, JSON.to_owned()),
        _ => (Format::Binary, or(BYTES)),
    }
}

/// The types in Swagger's `consumes` or `produces`.
pub(super) fn listed<'a>(context: &Context<'_, 'a>, site: &Site<'a>, key: &str) -> Vec<&'a str> {
    let own: Vec<_> = site.operation.words(key).collect();
    if own.is_empty() { context.root.words(key).collect() } else { own }
}

/// JSON if a success can come as JSON, else whatever it can come as.
pub(super) fn accept<'a>(context: &Context<'_, 'a>, site: &Site<'a>) -> String {
    let successes = site.operation.map("responses").filter(|(status, _)| status.starts_with('2'));
    let contents =
        successes.filter_map(|(_, reply)| context.files.resolve(reply).ok()).flat_map(|reply| reply.map("content"));
    let offered = contents.map(|(media_type, _)| media_type).chain(listed(context, site, "produces"));
    let offered: IndexSet<_> = offered.filter(|each| each.contains('/') && !each.contains(char::is_control)).collect();
    match offered.iter().filter(|each| !each.contains('*')).min_by_key(|each| rank(each)) {
        Some(best) if MediaKind::of(best) == MediaKind::Json => (*best).to_owned(),
        Some(_) => Vec::from_iter(offered).join(", "),
        None => "application/json, */*;q=0.8".to_owned(),
    }
}
