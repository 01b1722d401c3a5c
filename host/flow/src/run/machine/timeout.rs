//! The `timeout` of a sub-flow or an agent, which covers all of its work between two waits.

use std::time::Duration;

use greentic_catalog::{Failure, FailureKind};

use super::step::Step;
use super::task::{Halt, Message, Task};
use super::{Effect, Request};
use crate::run::frame::Record;

pub(in crate::run) const RAISE_TIMEOUT: &str = "raise the node's `timeout`";

pub(super) struct TimeoutTask<'f> {
    limit: Duration,
    /// The task to time, until it is started.
    timed: Option<Box<Task<'f>>>,
}

impl Task<'_> {
    pub(super) fn within(self, limit: Option<Duration>) -> Self {
        match limit {
            Some(limit) => Self::Timeout(TimeoutTask { limit, timed: Some(Box::new(self)) }),
            None => self,
        }
    }
}

impl<'f> TimeoutTask<'f> {
    pub(super) fn advance(&mut self, message: Message, step: &mut Step<'_, 'f>) -> Result<Record, Halt> {
        match (self.timed.take(), message) {
            (Some(timed), _) => {
                step.request(0, Request::Timer(self.limit));
                step.spawn(0, *timed);
                Err(Halt::Pending)
            }
            (None, Message::Ended(_, result)) => {
                step.effects.push(Effect::Cancel(step.task));
                result
            }
            // The timer has elapsed, and the machine cancels the tasks below this one.
            (None, _) => {
                let message = format!("it timed out after {} ms", self.limit.as_millis());
                Err(Failure::new(FailureKind::Timeout, message).hint(RAISE_TIMEOUT).into())
            }
        }
    }
}
