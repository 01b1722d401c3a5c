//! The local web page. Its files are in `page/`, and it acts by posting JSON to `/api/ACTION`.

mod api;
mod feed;
mod page;
mod server;

pub use api::Subject;
pub use server::Console;
