use std::cell::RefCell;
use std::collections::HashMap;

use greentic_catalog::Schema;
use serde_json::json;

/// Which patterns the host can check arguments against. Each is judged once.
#[derive(Default)]
pub(super) struct Patterns<'a>(RefCell<HashMap<&'a str, bool>>);

impl<'a> Patterns<'a> {
    pub(super) fn is_usable(&self, pattern: &'a str) -> bool {
        *self.0.borrow_mut().entry(pattern).or_insert_with(|| !is_script_literal(pattern) && compiles(pattern))
    }
}

/// `/^a+$/i` is JavaScript's way to write a pattern, and as a pattern itself it matches nothing that was meant.
fn is_script_literal(pattern: &str) -> bool {
    pattern.len() > 2 && pattern.starts_with('/') && pattern.trim_end_matches(['g', 'i', 'm', 's', 'u']).ends_with('/')
}

fn compiles(pattern: &str) -> bool {
    Schema::from(json!({ "pattern": pattern })).fault().is_none()
}
