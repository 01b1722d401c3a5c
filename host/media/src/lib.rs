//! Media types, and how to read the body and headers of an HTTP reply.
//!
//! The host and the generated components share this crate, so it needs no standard library.

#![no_std]

extern crate alloc;

mod header;
mod kind;
mod reading;

pub use header::is_navigation_header;
pub use kind::{BYTES, EVENT_STREAM, MediaKind, charset, essence, is_stream, is_xml};
pub use reading::{Reading, could_be_text, signature_type};
