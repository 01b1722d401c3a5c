//! What a generated component knows about an API, and how it turns arguments into a request.
//!
//! The generator writes a plan and the guest reads it. This crate does no I/O.

#![no_std]

extern crate alloc;

mod body;
mod index;
mod json;
mod media;
mod model;
mod multipart;
mod path;
mod request;
mod style;

pub use index::Plan;
pub use media::{MediaKind, essence};
pub use model::{
    About, Body, Credential, Field, Format, Listing, Location, Operation, Parameter, Presentation, Style, Upload,
};
pub use request::{BASE_URL_VARIABLE, Fault, Request};
