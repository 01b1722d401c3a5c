//! Turns OpenAPI, Swagger and Google Discovery documents into components, with no compiler.
//!
//! Start with [`Description::lower`], which makes an [`Api`]: a plan of how each tool's arguments become a request.
//! `lower` builds the plan, `schema` writes the input schemas, and `stamp` embeds the plan in one prebuilt guest.
//! `check` makes the cases for `greentic gen test`.

mod api;
mod cache;
mod check;
mod description;
mod discovery;
mod files;
mod findings;
mod lower;
mod names;
mod node;
mod options;
mod parts;
mod profile;
mod schema;
mod stamp;

pub use api::{Api, GeneratedTool, Secret};
pub use cache::{inputs_of, parts_and_warnings};
pub use check::Case;
pub use description::Description;
pub use discovery::repair_discovery_url;
pub use greentic_plan::BASE_URL_VARIABLE;
pub use options::{Auth, DEFAULT_SCHEMA_BUDGET, Fetch, Options};
pub use parts::{Parts, SHARED_GUEST};
pub use profile::Profile;
pub use stamp::replies_in;
