//! What the standard library would otherwise supply: an allocator, the component model's entry to it, and panics.

use core::alloc::{GlobalAlloc, Layout};

#[link(name = "c")]
unsafe extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

struct Libc;

#[global_allocator]
static ALLOCATOR: Libc = Libc;

// SAFETY: wasi-libc aligns every block to 16 bytes, and no wasm type needs more.
unsafe impl GlobalAlloc for Libc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { malloc(layout.size()) }
    }

    unsafe fn realloc(&self, block: *mut u8, _: Layout, size: usize) -> *mut u8 {
        unsafe { realloc(block, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { free(block) }
    }
}

/// The host calls this for room to pass a string or a list in.
#[unsafe(no_mangle)]
unsafe extern "C" fn cabi_realloc(block: *mut u8, old_size: usize, align: usize, size: usize) -> *mut u8 {
    // SAFETY: a block that has a size came from this function, as the canonical ABI requires.
    let block = match (old_size, size) {
        (0, 0) => core::ptr::without_provenance_mut(align),
        (0, _) => unsafe { malloc(size) },
        _ => unsafe { realloc(block, size) },
    };
    assert!(!block.is_null());
    block
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    core::arch::wasm32::unreachable()
}
