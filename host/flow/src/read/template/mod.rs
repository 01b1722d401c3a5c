//! Reads a template: `tags` finds its tags, and `parse` makes a tree of them.

mod parse;
mod tags;

use super::reader::{Reader, Setting, Spot};
use crate::model::Template;

impl Template {
    /// With [`Setting::Section`], it is rendered with a value at hand.
    pub(in crate::read) fn read(reader: &mut Reader<'_>, at: &Spot<'_>, text: &str, setting: Setting) -> Option<Self> {
        parse::parse(reader, at, text, setting).map(|pieces| Self { pieces, is_url: false })
    }
}
