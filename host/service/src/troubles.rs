//! Warnings of a task that tries again and again.

use std::sync::Mutex;

use crate::served::lock;

/// Warns of a trouble once, and again only after a success or another trouble.
pub struct Troubles {
    warn: fn(&str),
    last: Mutex<Option<String>>,
}

impl Troubles {
    pub(crate) fn new(warn: fn(&str)) -> Self {
        Self { warn, last: Mutex::default() }
    }

    /// `None` stands for a success.
    pub fn tell(&self, trouble: Option<impl ToString>) {
        let trouble = trouble.map(|trouble| trouble.to_string());
        let last = std::mem::replace(&mut *lock(&self.last), trouble.clone());
        trouble.iter().filter(|_| trouble != last).for_each(|trouble| (self.warn)(trouble));
    }
}
