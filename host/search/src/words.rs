//! Text and names as stemmed words.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

/// A longer run of letters is a hash or encoded data.
const MAX_WORD_BYTES: usize = 48;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!(concat!(env!("OUT_DIR"), "/stop_words.txt")).lines().collect());

/// Whether a word in lower case is one such as `the`, which says nothing of a subject.
pub(crate) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

pub(crate) fn stem(lower_case: &str) -> String {
    Stemmer::create(Algorithm::English).stem(lower_case).into_owned()
}

/// The runs of letters and digits. In scripts that have no spaces, each character is a run.
pub(crate) fn runs(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |character: char| matches!(character, '\u{2e80}'..='\u{9fff}');
    let spaced = text.split(|character: char| !character.is_alphanumeric());
    let pieces = spaced.flat_map(move |run| run.split_inclusive(is_unspaced)).flat_map(move |piece| {
        let last = piece.char_indices().next_back().filter(|(_, character)| is_unspaced(*character));
        <[&str; 2]>::from(piece.split_at(last.map_or(0, |(at, _)| at)))
    });
    pieces.filter(|run| !run.is_empty())
}

/// The words of one run: `listHTTPRoutes` has `list`, `HTTP` and `Routes`, and `userIDs` has `user` and `IDs`.
pub(crate) fn parts(mut run: &str) -> impl Iterator<Item = &str> {
    let next = move || {
        let bytes = run.as_bytes();
        let starts_word = |at: &usize| {
            let continues = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase) && bytes[at + 1..] != *b"s";
            bytes[*at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || continues)
        };
        let (part, rest) = run.split_at((1..bytes.len()).find(starts_word).unwrap_or(bytes.len()));
        run = rest;
        (!part.is_empty()).then_some(part)
    };
    std::iter::from_fn(next).filter(|part| part.len() <= MAX_WORD_BYTES)
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    runs(text).flat_map(parts)
}

/// A stem's number in a [`Vocabulary`].
pub(crate) type Term = u32;

#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub(crate) term: Term,
    pub(crate) is_stop_word: bool,
}

/// Numbers the stems of some tools. Each spelling is stemmed once, since stemming is most of the work of indexing.
#[derive(Default)]
pub(crate) struct Vocabulary {
    spellings: HashMap<String, Word>,
    terms: HashMap<String, Term>,
}

impl Vocabulary {
    pub(crate) fn word(&mut self, spelling: &str) -> Word {
        if let Some(known) = self.spellings.get(spelling) {
            return *known;
        }
        let (lower_case, next) = (spelling.to_lowercase(), self.terms.len() as Term);
        let term = *self.terms.entry(stem(&lower_case)).or_insert(next);
        let word = Word { term, is_stop_word: is_stop_word(&lower_case) };
        self.spellings.insert(spelling.to_owned(), word);
        word
    }

    pub(crate) fn terms(&mut self, text: &str) -> Vec<Term> {
        words(text).map(|spelling| self.word(spelling).term).collect()
    }

    pub(crate) fn into_stems(self) -> impl ExactSizeIterator<Item = (String, Term)> {
        self.terms.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_punctuation_and_changes_of_case() {
        let split: Vec<_> = words("listHTTPRoutes user_IDs oauth2Token café v2天气").collect();
        assert_eq!(split, ["list", "HTTP", "Routes", "user", "IDs", "oauth2", "Token", "café", "v2", "天", "气"]);
    }
}
