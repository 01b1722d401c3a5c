//! Scripts: JavaScript that calls tools, each call through the dispatcher and as the script's caller.
//!
//! Start at [`Scripts::run`]. The code runs in an [`Engine`], which is a fresh instance of [`GUEST`] that can do nothing
//! but exchange messages with this crate. [`Scripts::as_tool`] offers the same as the tool `run_script`.

mod calls;
mod chance;
mod engine;
mod event_loop;
mod instances;
mod protocol;
mod report;
mod scripts;
mod source;
mod tool;
mod writes;

pub use engine::{Engine, GUEST, Message, Port};
pub use report::{LOG_KEY, WRITES_KEY};
pub use scripts::{Job, Limits, MAX_CODE_BYTES, Scripts};
pub use source::named_sources;
pub use tool::{RUN_SCRIPT_TOOL, ToolOptions};
