//! Lets all API descriptions run in one compiled guest.

use greentic_catalog::Tool;
use greentic_generator::{Parts, SHARED_GUEST};
use greentic_sandbox::Planned;

pub(crate) struct Described(pub(crate) Parts);

impl Planned for Described {
    fn shared_guest(&self) -> Vec<u8> {
        SHARED_GUEST.to_vec()
    }

    fn hints(&self) -> &str {
        self.0.hints()
    }

    fn tools(&self) -> Vec<Tool> {
        self.0.tools()
    }

    fn tool(&self, name: &str) -> Option<Tool> {
        self.0.tool(name)
    }

    fn instructions(&self, tool: &str) -> Option<String> {
        self.0.encoded_operation(tool)
    }
}
