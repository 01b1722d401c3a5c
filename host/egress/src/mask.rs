//! Hiding secrets that a server sends back.
//!
//! Encoders disagree on which characters to escape and how, so the forms are not listed. Each character that is not a
//! letter or digit may stand raw, percent-encoded once or twice, or escaped for JSON or XML. That holds for the value,
//! for its parts, and for their base64 forms.

mod reuse;

use std::borrow::Cow;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use greentic_catalog::Attempt;

use crate::secret_parts::secret_parts;

pub(crate) use reuse::LatestMasker;

/// Shorter text turns up in replies by chance, and masking it would corrupt them.
pub const MIN_MASKED_BYTES: usize = 8;
pub(crate) const MASK: &str = Attempt::PLACEHOLDER;

/// The longest spelling of one byte is `\u0000`.
const MAX_ESCAPE_BYTES: usize = 6;

struct Pattern {
    text: String,
    /// Base64 inside JSON may be broken into lines, as files from GitHub are.
    is_base64: bool,
    secret: usize,
}

pub(crate) struct Masker {
    /// The patterns are sorted longest first, so that a shorter one does not match the start of a longer one.
    patterns: Vec<Pattern>,
    names: Vec<String>,
    /// A bit for each pair of bytes that a pattern can start with. This one test rules out almost every position.
    starts: Box<[u64; 1024]>,
    longest: usize,
    spans_lines: bool,
}

impl Masker {
    /// Builds a masker from pairs of name and value. Returns `None` if there is nothing to hide.
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let (mut patterns, mut names) = (Vec::new(), Vec::new());
        for (name, value) in secrets {
            for part in secret_parts(value).into_iter().filter(|part| part.len() >= MIN_MASKED_BYTES) {
                let pattern = |text, is_base64| Pattern { text, is_base64, secret: names.len() };
                patterns.extend(base64_forms(&part).map(|form| pattern(form, true)));
                patterns.push(pattern(part, false));
            }
            names.push(name.to_owned());
        }
        patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.text.len()));
        let longest = patterns.first()?.text.len() * MAX_ESCAPE_BYTES;
        let mut starts = Box::new([0; 1024]);
        for pattern in &patterns {
            let (first, second) = (pattern.text.as_bytes()[0], pattern.text.as_bytes()[1]);
            let mut mark = |a, b| starts[pair(a, b) / 64] |= 1 << (pair(a, b) % 64);
            if pattern.is_base64 {
                mark(first, b'\\');
            }
            match (first.is_ascii_alphanumeric(), second.is_ascii_alphanumeric()) {
                (true, true) => mark(first, second),
                (true, false) => [second, b'%', b'\\', b'&', b'+'].into_iter().for_each(|b| mark(first, b)),
                (false, _) => {
                    [first, b'%', b'\\', b'&', b'+'].into_iter().for_each(|a| (0..=255).for_each(|b| mark(a, b)))
                }
            }
        }
        let spans_lines = patterns.iter().any(|pattern| pattern.text.contains('\n'));
        Some(Self { patterns, names, starts, longest, spans_lines })
    }

    pub(crate) fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(bytes, bytes.len(), |_| MASK.into()).0
    }

    /// Like [`Self::mask`], but replaces each secret with a label made from its name.
    pub(crate) fn label<'a>(&self, bytes: &'a [u8], label: impl Fn(&str) -> String) -> Cow<'a, [u8]> {
        self.replace(bytes, bytes.len(), label).0
    }

    /// Masks the part of a stream's `bytes` that no later byte can affect, and also returns that part's length.
    ///
    /// The amount held back does not depend on the secret's characters, or a guest could guess them one by one. Whole
    /// lines are released at once, since an event stream may then stay silent.
    pub(crate) fn mask_settled<'a>(&self, bytes: &'a [u8]) -> (Cow<'a, [u8]>, usize) {
        let line_end = memchr::memrchr(b'\n', bytes).filter(|_| !self.spans_lines).map_or(0, |at| at + 1);
        self.replace(bytes, line_end.max(bytes.len().saturating_sub(self.longest)), |_| MASK.into())
    }

    /// Replaces the matches that start before `end`. Returns the output, and how many input bytes it covers.
    fn replace<'a>(&self, bytes: &'a [u8], end: usize, label: impl Fn(&str) -> String) -> (Cow<'a, [u8]>, usize) {
        let (mut output, mut copied) = (Vec::new(), 0);
        for (found, pattern) in self.matches(bytes, end) {
            output.extend_from_slice(&bytes[copied..found.start]);
            output.extend_from_slice(label(&self.names[pattern.secret]).as_bytes());
            copied = found.end;
        }
        if copied == 0 {
            return (Cow::Borrowed(&bytes[..end]), end);
        }
        output.extend_from_slice(&bytes[copied..end.max(copied)]);
        (Cow::Owned(output), end.max(copied))
    }

    /// Where each form of a secret stands in `bytes`.
    pub(crate) fn find(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.matches(bytes, bytes.len()).map(|(found, _)| found)
    }

    /// The forms that start before `end`, in order and without overlaps.
    fn matches(&self, bytes: &[u8], end: usize) -> impl Iterator<Item = (Range<usize>, &Pattern)> {
        // The last pair of bytes that starts before `end` reaches one byte past it.
        let (mut from, scanned) = (0, &bytes[..bytes.len().min(end + 1)]);
        std::iter::from_fn(move || {
            loop {
                let at = from + self.first_possible_start(scanned.get(from..)?)?;
                from = at + 1;
                for pattern in &self.patterns {
                    if let Some(rest) = after(&pattern.text, pattern.is_base64, &bytes[at..]) {
                        from = bytes.len() - rest.len();
                        return Some((at..from, pattern));
                    }
                }
            }
        })
    }

    /// Every byte of every reply passes through here. It is not inlined, so that its speed does not depend on its caller.
    #[inline(never)]
    fn first_possible_start(&self, bytes: &[u8]) -> Option<usize> {
        const STEP: usize = 8;
        let may_start = |two: &[u8]| self.starts[pair(two[0], two[1]) / 64] >> (pair(two[0], two[1]) % 64) & 1 == 1;
        // Testing a fixed number of pairs at a time lets the compiler unroll the loop.
        let blocks = bytes.array_windows::<{ STEP + 1 }>().step_by(STEP);
        let clear = STEP * blocks.take_while(|block| !block.windows(2).any(may_start)).count();
        Some(clear + bytes[clear..].windows(2).position(may_start)?)
    }
}

impl greentic_catalog::Mask for Masker {
    fn mask<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask(bytes)
    }
}

fn pair(first: u8, second: u8) -> usize {
    usize::from(u16::from_le_bytes([first, second]))
}

/// Returns the base64 forms that `value` can have in Basic credentials: after a user name of any length, and at the end
/// or before more text.
fn base64_forms(value: &str) -> impl Iterator<Item = String> {
    let alone = BASE64_STANDARD.encode(format!("{value}:"));
    let shifted = [(0, 0), (1, 2), (2, 3)].into_iter().flat_map(move |(offset, mixed)| {
        let encoded = BASE64_STANDARD.encode(format!("{}{value}", " ".repeat(offset)));
        let certain = (offset + value.len()) * 8 / 6;
        [encoded.get(mixed..), encoded.get(mixed..certain)].map(|form| form.unwrap_or_default().to_owned())
    });
    shifted.chain([alone]).flat_map(|form| {
        let for_urls = form.contains(['+', '/']).then(|| form.replace('+', "-").replace('/', "_"));
        for_urls.into_iter().chain([form])
    })
}

/// If `bytes` start with some spelling of `text`, returns the bytes that follow it.
fn after<'a>(text: &str, is_base64: bool, mut bytes: &'a [u8]) -> Option<&'a [u8]> {
    for (at, c) in text.char_indices() {
        if is_base64 && at > 0 {
            bytes = bytes.strip_prefix(br"\n").or(bytes.strip_prefix(br"\r\n")).unwrap_or(bytes);
        }
        let raw = bytes.strip_prefix(&text.as_bytes()[at..at + c.len_utf8()]);
        let escaped = if c.is_ascii_alphanumeric() { None } else { after_escape(c, bytes) };
        bytes = match (raw, escaped) {
            // `%`, `&` and `\` start their own escapes, so both readings must be tried.
            (Some(raw), Some(escaped)) => match after(&text[at + 1..], is_base64, escaped) {
                Some(rest) => return Some(rest),
                None => raw,
            },
            (raw, escaped) => raw.or(escaped)?,
        };
    }
    Some(bytes)
}

fn after_escape(c: char, bytes: &[u8]) -> Option<&[u8]> {
    match (bytes, c) {
        ([b'+', rest @ ..], ' ') => Some(rest),
        ([b'%', ..], _) => c.encode_utf8(&mut [0; 4]).bytes().try_fold(bytes, |rest, byte| {
            after_hex(rest, b"%25", 2, byte.into())
                .filter(|_| c != '%' || rest.starts_with(b"%2525"))
                .or_else(|| after_hex(rest, b"%", 2, byte.into()))
        }),
        ([b'&', b'#', b'x', ..], _) if c.is_ascii() => after_hex(bytes, b"&#x", 2, c as u16)?.strip_prefix(b";"),
        ([b'&', b'#', rest @ ..], _) => rest.strip_prefix(format!("{};", u32::from(c)).as_bytes()),
        ([b'&', rest @ ..], _) => {
            let entities = [('&', "amp;"), ('<', "lt;"), ('>', "gt;"), ('"', "quot;"), ('\'', "apos;")];
            rest.strip_prefix(entities.iter().find(|(plain, _)| *plain == c)?.1.as_bytes())
        }
        ([b'\\', b'u', ..], _) => {
            c.encode_utf16(&mut [0; 2]).iter().try_fold(bytes, |rest, unit| after_hex(rest, b"\\u", 4, *unit))
        }
        ([b'\\', b'n', rest @ ..], '\n') | ([b'\\', b'r', rest @ ..], '\r') | ([b'\\', b't', rest @ ..], '\t') => {
            Some(rest)
        }
        ([b'\\', same, rest @ ..], '"' | '\\' | '/') if char::from(*same) == c => Some(rest),
        _ => None,
    }
}

fn after_hex<'a>(bytes: &'a [u8], prefix: &[u8], digits: usize, number: u16) -> Option<&'a [u8]> {
    let (hex, rest) = bytes.strip_prefix(prefix)?.split_at_checked(digits)?;
    (u16::from_str_radix(str::from_utf8(hex).ok()?, 16) == Ok(number)).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    fn in_chunks(masker: &Masker, text: &[u8], random: &mut StdRng) -> String {
        let (mut held, mut output, mut rest) = (Vec::new(), Vec::new(), text);
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(random.random_range(1..=rest.len().min(40)));
            held.extend_from_slice(chunk);
            let (masked, used) = masker.mask_settled(&held);
            output.extend_from_slice(&masked);
            held.drain(..used);
        }
        output.extend_from_slice(&masker.mask(&held));
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn every_form_is_masked_wherever_the_chunks_end() {
        let mut random = StdRng::seed_from_u64(4);
        let alphabet: Vec<char> = "abcXYZ019+/=%\"\\<é😀-".chars().collect();
        for _ in 0..300 {
            let value: String =
                (0..random.random_range(8..24)).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
            let json = serde_json::to_string(&value).unwrap()[1..].strip_suffix('"').unwrap().to_owned();
            let forms = [
                value.clone(),
                utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string(),
                url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                json.replace('/', "\\/")
                    .replace('<', "\\u003c")
                    .replace('é', "\\u00E9")
                    .replace('😀', "\\ud83d\\ude00"),
                json,
                utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string().replace('%', "%25"),
                value.replace('<', "&lt;").replace('"', "&#34;").replace('/', "&#x2F;"),
                BASE64_STANDARD.encode(&value),
                BASE64_STANDARD.encode(format!("{value}:")).replace('=', "%3d"),
            ];
            let masker = Masker::new([("key", value.as_str())]).unwrap();
            let filler = [" ~ ", "\n", &" ".repeat(300)][random.random_range(0..3)].to_owned();
            assert_eq!(
                in_chunks(&masker, forms.join(&filler).as_bytes(), &mut random),
                [MASK; 9].join(&filler),
                "{value}"
            );
        }
    }

    #[test]
    fn a_secret_is_masked_at_every_offset_and_straight_after_a_false_start() {
        let masker = Masker::new([("key", "sksk-0123456789")]).unwrap();
        for (before, after) in (0..40).flat_map(|before| (0..10).map(move |after| (before, after))) {
            for filler in [".", "s", "sk"] {
                let around = |middle| format!("{}{middle}{}", filler.repeat(before), filler.repeat(after));
                assert_eq!(masker.mask(around("sksk-0123456789").as_bytes()), around(MASK).as_bytes());
            }
        }
    }

    #[test]
    fn a_password_is_masked_after_a_user_name_of_any_length() {
        let masker = Masker::new([("key", "hunter2-hunter2")]).unwrap();
        for user in ["a", "ab", "abc"] {
            let credentials = BASE64_STANDARD.encode(format!("{user}:hunter2-hunter2"));
            let masked = String::from_utf8(masker.mask(credentials.as_bytes()).into_owned()).unwrap();
            assert!(masked.ends_with(MASK) && masked.len() <= 6 + MASK.len(), "{masked}");
        }
    }

    #[test]
    fn base64_is_masked_across_escaped_line_breaks_and_in_its_url_form() {
        let value = "k3y>>>???7f2a91c04be85d63";
        let (masker, encoded) = (Masker::new([("key", value)]).unwrap(), BASE64_STANDARD.encode(value));
        let broken = (1..encoded.len() - 4).map(|at| format!("{}\\n{}", &encoded[..at], &encoded[at..]));
        for form in broken.chain([base64::prelude::BASE64_URL_SAFE.encode(value)]) {
            assert_eq!(masker.mask(form.as_bytes()), MASK.as_bytes(), "{form}");
        }
    }

    #[test]
    fn a_finished_line_is_not_held_back() {
        let masker = Masker::new([("key", "hunter2-hunter2")]).unwrap();
        assert_eq!(masker.mask_settled(b"data: 1\n\ndata: hunt"), (b"data: 1\n\n".as_slice().into(), 9));
    }
}
