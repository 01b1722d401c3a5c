//! Handlebars templates, with Mustache's sections.
//!
//! The handlebars crate renders only from an owned copy of its context, gives only text, and has no sections over a
//! path. So these are compiled here, to the same references as the rest of a flow.

mod helpers;
mod parse;
mod render;
mod tags;

use greentic_catalog::Failure;

use crate::data::Data;
use crate::reader::{Reader, Setting, Spot};
use crate::reference::Reference;
use crate::state::Scope;
use helpers::Helper;
use render::Renderer;

pub(crate) struct Template {
    pieces: Vec<Piece>,
    is_url: bool,
}

enum Piece {
    Text(String),
    /// `is_raw` for three braces.
    Insert {
        term: Term,
        is_raw: bool,
    },
    Block {
        kind: BlockKind,
        subject: Term,
        body: Vec<Piece>,
        otherwise: Vec<Piece>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum BlockKind {
    If,
    Unless,
    Each,
    With,
    /// `{{#path}}`: once for each item of a list, and once for any other value that is true.
    Section,
}

enum Term {
    Literal(Data),
    /// `up` counts the sections to leave.
    Path {
        up: usize,
        reference: Reference,
    },
    Position {
        up: usize,
        position: Position,
    },
    Call(Helper, Vec<Term>),
}

#[derive(Clone, Copy)]
enum Position {
    Index,
    Key,
    First,
    Last,
}

impl Template {
    /// With [`Setting::Section`], it is rendered with a value at hand.
    pub(crate) fn read(reader: &mut Reader<'_>, at: &Spot<'_>, text: &str, setting: Setting) -> Option<Self> {
        parse::parse(reader, at, text, setting).map(|pieces| Self { pieces, is_url: false })
    }

    /// What is inserted after the start is then percent-encoded, so that it cannot change the URL's structure.
    pub(crate) fn treat_as_url(&mut self) {
        self.is_url = true;
    }

    pub(crate) fn lone_reference(&self) -> Option<&Reference> {
        match &self.pieces[..] {
            [Piece::Insert { term: Term::Path { reference, .. }, .. }] => Some(reference),
            _ => None,
        }
    }

    /// The text that every rendering starts with.
    pub(crate) fn prefix(&self) -> &str {
        match self.pieces.first() {
            Some(Piece::Text(text)) => text,
            _ => "",
        }
    }

    /// A template that is one `{{...}}` and nothing else gives that value, of whatever type.
    pub(crate) fn evaluate(&self, scope: Scope<'_>) -> Result<Data, Failure> {
        match &self.pieces[..] {
            [Piece::Insert { term, .. }] => Renderer::new(scope, None, false).require(term),
            _ => self.render(scope, None).map(Data::of),
        }
    }

    pub(crate) fn render(&self, scope: Scope<'_>, at_hand: Option<Data>) -> Result<String, Failure> {
        Renderer::new(scope, at_hand, self.is_url).finish(&self.pieces)
    }
}
