//! Values that a recording keeps beside its requests, such as where a script's random numbers start.
//!
//! Each is written as an exchange with a `greentic:` address, which no request can have.

use bytes::Bytes;
use greentic_catalog::{Attempt, Failure, Trace};
use serde_json::Value;

use super::format::{Exchange, Message};
use super::{Mode, next};
use crate::Egress;

fn request_for(name: &str) -> Message {
    let mut request = Message::default();
    request.url = Some(format!("greentic:{name}"));
    request
}

impl Egress {
    /// Adds a fact to the recording, if one is being made.
    pub fn record_fact(&self, name: &str, fact: Value) -> Result<(), Failure> {
        let mut response = Message::default();
        response.status = Some(200);
        response.set_body(fact.to_string().into_bytes());
        let unheard = Attempt::new(Trace::default(), std::time::Duration::ZERO);
        let exchange = Exchange { request: request_for(name), response };
        self.tape.as_ref().map_or(Ok(()), |tape| tape.append(exchange, &unheard))
    }

    /// The JSON of the next fact of this name in the recording that is being played.
    pub fn recorded_fact(&self, name: &str) -> Option<Bytes> {
        let Mode::Replay(list) = &self.tape.as_ref()?.mode else { return None };
        let mut list = list.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        Some(next(&mut list.exact, &request_for(name).key().ok()?)?.into_body().body)
    }
}
