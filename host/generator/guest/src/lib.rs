//! The one component behind every generated one. It serves whatever plan lies past its initial memory.

// The standard library would add a third to the code, and imports for a terminal to every instance.
#![no_std]

extern crate alloc;

mod http;
mod reply;
mod router;
mod runtime;

use base64::Engine;
use greentic_plan::{Operation, Plan};
use router::Router;

wit_bindgen::generate!({ path: "../../../wit", world: "tools", generate_all });

export!(Router);

/// A host that shares this guest among descriptions gives it no plan, and passes the operation in place of its name.
fn operation(name: &str) -> Option<Operation> {
    match plan() {
        Plan([]) => Operation::decode(&base64::engine::general_purpose::STANDARD.decode(name).ok()?),
        plan => plan.operation(name),
    }
}

fn plan() -> Plan<'static> {
    unsafe extern "C" {
        /// The linker's name for the end of the initial memory. The allocator's first region ends here,
        /// and its later ones are pages that it adds, which come after the plan.
        static __heap_end: u8;
    }
    let start = core::ptr::with_exposed_provenance::<u32>((&raw const __heap_end).addr());
    // SAFETY: the generator puts the plan at this page boundary, with its length first, and nothing writes to it.
    Plan(unsafe { core::slice::from_raw_parts(start.cast(), start.read() as usize) })
}
