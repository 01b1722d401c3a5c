//! The guest as a component of its own, which any host can run. It serves the plan that lies past its initial memory.

use greentic_plan::{Operation, Plan};

pub(crate) use crate::http::send;

pub(crate) fn operation(name: &str) -> Option<Operation> {
    plan().operation(name)
}

pub(crate) fn plan() -> Plan<'static> {
    unsafe extern "C" {
        /// The linker's name for the end of the initial memory. The allocator's first region ends here,
        /// and its later ones are pages that it adds, which come after the plan.
        static __heap_end: u8;
    }
    let start = core::ptr::with_exposed_provenance::<u32>((&raw const __heap_end).addr());
    // SAFETY: the generator puts the plan at this page boundary, with its length first, and nothing writes to it.
    Plan(unsafe { core::slice::from_raw_parts(start.cast(), start.read() as usize) })
}
