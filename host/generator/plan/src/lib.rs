//! What a generated component knows about an API, and how it turns arguments into a request.
//!
//! The generator writes a plan and the guest reads it. This crate does no I/O.

#![no_std]

extern crate alloc;

mod base;
mod body;
mod index;
mod json;
mod media;
mod model;
mod multipart;
mod path;
mod request;
mod style;
mod xml;

pub use base::{BASE_URL_VARIABLE, BaseUrl};
pub use index::Plan;
pub use model::{
    About, Alternative, Body, Credential, Field, Format, Listing, Location, Operation, Parameter, Presentation, Style,
    Upload, Xml, XmlNode, XmlRole,
};
pub use path::has_form;
pub use request::{Fault, Request};
pub use xml::is_xml_name;
