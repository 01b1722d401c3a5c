//! Reading request bodies within limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Refusal;

/// Enough for a body of 32 MiB at 2 Mbit/s.
const TIME_TO_SEND: Duration = Duration::from_secs(150);
/// How long the rest of a refused body is read and thrown away.
const TIME_TO_DISCARD: Duration = Duration::from_secs(10);
/// The memory for all bodies together, counted in bodies of the largest size.
const BODIES_HELD: usize = 16;

/// Reads the bodies of one site's requests. Its clones share one budget of memory.
#[derive(Clone)]
pub struct Bodies {
    max_bytes: usize,
    memory: Arc<Semaphore>,
}

pub struct ReadBody {
    pub bytes: Bytes,
    /// The body's share of the memory budget. Keep it for as long as the values parsed from the body live.
    pub memory: OwnedSemaphorePermit,
}

impl Bodies {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, memory: Arc::new(Semaphore::new(max_bytes * BODIES_HELD)) }
    }

    pub async fn read(&self, mut body: Body) -> Result<ReadBody, Refusal> {
        (tokio::time::timeout(TIME_TO_SEND, self.collect(&mut body)).await)
            .map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive"))?
            .inspect_err(|_| discard(body))
    }

    async fn collect(&self, body: &mut Body) -> Result<ReadBody, Refusal> {
        let too_large = || {
            let message = format!("the body is larger than the limit of {}", size_in_words(self.max_bytes));
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let reserve = |bytes: usize| {
            (self.memory.clone().try_acquire_many_owned(bytes as u32))
                .map_err(|_| Refusal::busy("too many large requests are in flight"))
        };
        let declared = usize::try_from(body.size_hint().lower()).ok();
        let declared = declared.filter(|size| *size <= self.max_bytes).ok_or_else(too_large)?;
        let (mut bytes, mut memory) = (Vec::new(), reserve(0)?);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, format!("the body broke off: {error}")))?;
            let Ok(data) = frame.into_data() else { continue };
            if bytes.len() + data.len() > self.max_bytes {
                return Err(too_large());
            }
            memory.merge(reserve(data.len())?);
            // A body that arrives in one piece needs no copy.
            if data.len() == declared {
                return Ok(ReadBody { bytes: data, memory });
            }
            bytes.reserve(declared.saturating_sub(bytes.len()));
            bytes.extend_from_slice(&data);
        }
        Ok(ReadBody { bytes: bytes.into(), memory })
    }
}

/// Hanging up on a client that is still sending would show it a broken pipe in place of the refusal.
fn discard(mut body: Body) {
    tokio::spawn(tokio::time::timeout(TIME_TO_DISCARD, async move { while let Some(Ok(_)) = body.frame().await {} }));
}

/// A limit of bytes, for a message to a person.
pub fn size_in_words(bytes: usize) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
}
