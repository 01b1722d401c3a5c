//! Compares flows with a catalog: do their tools exist, and do the arguments fit? No tool is called.

mod arguments;
mod checker;
mod lookup;

pub(crate) use checker::Checker;
pub(crate) use lookup::{MAX_TOOLS, Toolbox};
