//! The callers that the bindings list, as they are now. Work can outlast an edit of that list, and must follow it.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use crate::{CallContext, Caller};

/// Until it is first set, it has no say about anybody.
#[derive(Default)]
pub struct Roster(RwLock<Option<HashMap<String, Caller>>>);

impl Roster {
    pub fn set(&self, callers: impl IntoIterator<Item = Caller>) {
        let by_id = callers.into_iter().map(|caller| (caller.id().to_owned(), caller)).collect();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(by_id);
    }

    pub(super) fn has_removed(&self, caller: &Caller) -> bool {
        let read = || self.0.read().unwrap_or_else(PoisonError::into_inner);
        caller.is_listed() && read().as_ref().is_some_and(|listed| !listed.contains_key(caller.id()))
    }

    /// The same context with the caller's present groups, if those have changed.
    pub(super) fn regrouped(&self, context: &CallContext) -> Option<Box<CallContext>> {
        let listed = context.caller.is_listed().then(|| self.0.read().unwrap_or_else(PoisonError::into_inner))?;
        let present = listed.as_ref()?.get(context.caller.id())?;
        let has_changed = present.groups().ne(context.caller.groups());
        has_changed.then(|| Box::new(CallContext { caller: present.clone(), ..context.clone() }))
    }
}
