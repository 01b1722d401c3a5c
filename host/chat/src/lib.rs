//! A client for OpenAI-compatible chat endpoints, which agent nodes use.
//!
//! Start at [`Endpoint::complete`]. Each request is a call of the tool `agent__chat`, so it gets the dispatcher's time
//! limit, retries and events, and leaves through egress under the grants of the component `agent`.

mod endpoint;
mod reply;

pub use endpoint::Endpoint;
pub use reply::{Reply, ToolCall};
