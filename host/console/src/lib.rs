//! The local web page. Its files are in `page/`, and it acts by posting JSON to `/api/ACTION`.
//!
//! Start at [`Console`] for the routes, and at `api/mod.rs` for the list of actions.

mod api;
mod changing;
mod explained;
mod feed;
mod page;
mod server;
mod watched;

pub use api::Subject;
pub use server::Console;
