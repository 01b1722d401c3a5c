//! What a model is shown in place of a long listing and long results. The MCP server and the agent node both use it.
//!
//! Start at [`Facade::route`], which answers a call of one of the tools in `tools.rs`. [`Results`] bounds what any call
//! gives.

mod facade;
mod results;
mod tools;

pub use facade::{Facade, Offered, Routed};
pub use greentic_search::Finder;
pub use results::{DEFAULT_MAX_RESULT, LEAST_MAX_RESULT, Results};
pub use tools::{CALL_TOOL, Listing, READ_RESULT, script_result_for_model};
