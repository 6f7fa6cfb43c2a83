//! The most memory that a piece of work has at once, whether or not a context counts it. The fuzz targets use it too.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// The bytes that this thread has allocated less those that it has freed, and the most that this has been.
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn count(change: isize) {
    let (live, peak) = BYTES.get();
    let live = live.wrapping_add(change);
    BYTES.set((live, peak.max(live)));
}

fn counted(memory: *mut u8, change: isize) -> *mut u8 {
    count(if memory.is_null() { 0 } else { change });
    memory
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc(layout) }, layout.size() as isize)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.alloc_zeroed(layout) }, layout.size() as isize)
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { System.realloc(memory, layout, size) }, size as isize - layout.size() as isize)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// What `work` returns, and the most bytes that it had allocated on this thread.
pub fn with_peak<T>(work: impl FnOnce() -> T) -> (T, usize) {
    BYTES.set((0, 0));
    (work(), BYTES.get().1 as usize)
}
