//! Components that are one guest with different data, as the components of API descriptions are.

use greentic_catalog::Tool;

/// The data of such a component. With it, the host lists the tools without running anything, and runs them in the
/// guest that all those components share, so the guest is compiled only once.
pub trait Planned: Send + Sync {
    /// The guest that has no data of its own. It exports a router.
    fn shared_guest(&self) -> Vec<u8>;

    /// What `component` would list.
    fn tools(&self, component: &[u8]) -> Vec<Tool>;

    /// What the shared guest takes in place of this tool's name. `None` if there is no such tool.
    fn instructions(&self, tool: &str) -> Option<String>;
}
