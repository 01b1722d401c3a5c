//! Components that consist of one shared guest and their own data, such as those generated from API descriptions.

use greentic_catalog::Tool;

/// The data of a generated component. It lets the host list the tools without running anything, and run them in a
/// shared guest that is compiled only once.
pub trait Planned: Send + Sync {
    /// Returns the wasm of the shared guest, which exports a router and has no data of its own.
    fn shared_guest(&self) -> Vec<u8>;

    /// Returns the JSON that a component would have in its section of hints.
    fn hints(&self) -> &str;

    fn tools(&self) -> Vec<Tool>;

    /// Returns one of [`Self::tools`], at less cost than all of them.
    fn tool(&self, name: &str) -> Option<Tool>;

    /// Returns the text that the shared guest takes in place of the tool's name, or `None` if there is no such tool.
    fn instructions(&self, tool: &str) -> Option<String>;
}
