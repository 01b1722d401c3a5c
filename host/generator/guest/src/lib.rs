//! The one component behind every generated one. It serves whatever plan lies past its initial memory.

// The standard library would add a third to the code, and imports for a terminal to every instance.
#![no_std]

extern crate alloc;

mod http;
mod reply;
mod router;
mod runtime;

use greentic_plan::Plan;
use router::Router;

wit_bindgen::generate!({ path: "../../../wit", world: "tools", generate_all });

export!(Router);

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
