//! Text that fits a format, a pattern and a length.

use std::cell::RefCell;
use std::collections::HashMap;

use greentic_catalog::Schema;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::json;

use super::sample::counts;
use crate::schema::Shape;

/// A zero, a line break and bytes that are no UTF-8, as base64.
pub(super) const BYTES: &str = "AP8NCi0tgA==";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// With characters that go wrong unless they are escaped.
    Awkward,
    Plain,
}

/// Keeps each pattern compiled.
#[derive(Default)]
pub(super) struct Strings(RefCell<HashMap<String, Schema>>);

impl Strings {
    pub(super) fn fitting(&self, shapes: &[&Shape<'_>], manner: Manner, serial: usize) -> Option<String> {
        let all = |key| shapes.iter().filter_map(move |shape| shape.keywords.get(key)?.as_str());
        if shapes.iter().any(|shape| shape.keywords.binary) {
            return Some(BYTES.to_owned());
        }
        let (least, most) = counts(shapes, "minLength", "maxLength");
        let formatted = all("format").chain(all("contentEncoding")).find_map(|format| formatted(format, serial));
        let is_free = manner == Manner::Awkward && all("pattern").next().is_none();
        let awkward = is_free.then(|| format!("a b&c=é+%3F#{serial}"));
        let plain = format!("{:x<least$}", format!("v{serial}")).chars().take(most).collect();
        let derived = all("pattern").filter_map(parse).flat_map(|pattern| {
            let counts = [1, 2, 3, 8, least / 2, least.saturating_sub(2), least.saturating_sub(1), least, 0];
            counts.into_iter().flat_map(|count| [(count, false), (count, true)]).map(move |(count, varied)| {
                let mut text = String::new();
                write(&pattern, count, if varied { 0 } else { serial }, &mut text);
                text
            })
        });
        let padded = |text: String| [format!("{text:a<least$}"), text];
        let last_resorts = ["Aa1!Aa1!Aa1!", "a@example.com", "https://example.com/a", "1", ""].map(str::to_owned);
        let candidates = formatted.into_iter().chain(awkward).chain(derived.flat_map(padded)).chain([plain]);
        candidates.chain(last_resorts).find(|text| {
            (least..=most).contains(&text.chars().count()) && all("pattern").all(|pattern| self.matches(pattern, text))
        })
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut compiled = self.0.borrow_mut();
        let compile = || json!({"properties": {"text": {"pattern": pattern}}}).into();
        compiled.entry(pattern.to_owned()).or_insert_with(compile).check(&json!({"text": text}), false).is_ok()
    }
}

fn formatted(format: &str, serial: usize) -> Option<String> {
    let day = 1 + serial % 28;
    Some(match format {
        "date" => format!("2024-02-{day:02}"),
        "date-time" | "google-datetime" => format!("2024-02-{day:02}T10:20:30Z"),
        "time" => format!("10:20:{day:02}Z"),
        "duration" => format!("P{serial}D"),
        "uuid" | "guid" => format!("123e4567-e89b-42d3-a456-{serial:012}"),
        "email" => format!("user{serial}@example.com"),
        "uri" | "url" | "uri-reference" | "iri" => format!("https://example.com/{serial}?a=b&c=d"),
        "hostname" => format!("host{serial}.example.com"),
        "ipv4" => format!("192.0.2.{day}"),
        "ipv6" => format!("2001:db8::{day}"),
        "byte" | "base64" => BYTES.to_owned(),
        "int32" | "int64" | "uint32" | "uint64" => serial.to_string(),
        _ => return None,
    })
}

/// The pattern without its look-arounds, which are then met by luck or not at all.
fn parse(pattern: &str) -> Option<Hir> {
    let mut plain = pattern.to_owned();
    while let Some(start) = ["(?!", "(?=", "(?<!", "(?<="].iter().find_map(|opening| plain.find(opening)) {
        let (mut depth, mut escaped) = (0, false);
        let length = plain[start..].bytes().position(|byte| {
            if !escaped {
                depth += i32::from(byte == b'(') - i32::from(byte == b')');
            }
            escaped = !escaped && byte == b'\\';
            depth == 0
        })?;
        plain.replace_range(start..=start + length, "");
    }
    regex_syntax::parse(&jsonschema_regex::to_rust_regex(&plain).ok()?).ok()
}

/// Repeats `count` times where it may, and takes the `choice`th of several branches or characters.
fn write(pattern: &Hir, count: usize, choice: usize, text: &mut String) {
    // Counts multiply in nested repetitions.
    const MAX_BYTES: usize = 1 << 16;
    match pattern.kind() {
        _ if text.len() > MAX_BYTES => {}
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |wanted: &char| class.iter().any(|range| (range.start()..=range.end()).contains(wanted));
            let usual: Vec<_> = ('a'..='f').chain('1'..='9').chain('A'..='F').filter(holds).collect();
            let rare = || ('0'..='~').chain(' '..'0').find(holds).or_else(|| Some(class.iter().next()?.start()));
            text.extend(usual.get(choice % usual.len().max(1)).copied().or_else(rare));
        }
        HirKind::Repetition(repeated) => {
            let times = (count as u32).clamp(repeated.min, repeated.max.unwrap_or(u32::MAX));
            (0..times.min(MAX_BYTES as u32)).for_each(|_| write(&repeated.sub, count, choice, text));
        }
        HirKind::Capture(group) => write(&group.sub, count, choice, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, count, choice, text)),
        HirKind::Alternation(branches) => write(&branches[choice % branches.len()], count, choice, text),
    }
}
