//! The tools that need no component, under the source name `local`: `http.request`, `file.read`, `file.write` and
//! `data.transform`. They are under the same grants as any component.
//!
//! Start at [`Builtin`], which passes each call to the file of its tool.

mod file;
mod request;
mod source;
mod transform;

pub use request::{authorize, status_failure};
pub use source::{Builtin, DATA_TRANSFORM, FILE_READ, FILE_WRITE, HTTP_REQUEST, LOCAL};
