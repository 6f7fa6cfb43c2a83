//! Pages of machine code. They are never writable and executable at once, and are unmapped when dropped.

#![expect(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::instruction_cache;
use super::pages::Pages;

/// Code is mapped in a window of this size, which ends this far below Trufa's own code.
const WINDOW_BYTES: usize = 1 << 29;
/// The smallest page size.
const HINT_ALIGNMENT: usize = 1 << 12;

/// An address for `length` bytes of code that is near the helpers and host functions which it calls, or zero.
///
/// On AMD's processors a call across more than about 64 GiB takes a nanosecond longer, and the system's own choice is
/// terabytes from an executable. It still makes that choice if the address is in use.
fn get_address_hint(length: usize) -> usize {
    static NEXT_OFFSET: AtomicUsize = AtomicUsize::new(0);
    // A random start keeps the executable's address from revealing that of the code.
    let start = RandomState::new().hash_one(()) as usize | 1;
    _ = NEXT_OFFSET.compare_exchange(0, start, Relaxed, Relaxed);
    let offset = NEXT_OFFSET.fetch_add(length.next_multiple_of(HINT_ALIGNMENT), Relaxed) % WINDOW_BYTES;
    let window = (get_address_hint as *const ()).addr().checked_sub(2 * WINDOW_BYTES);
    window.map_or(0, |window| (window + offset) / HINT_ALIGNMENT * HINT_ALIGNMENT)
}

/// Finished machine code, which starts on a page boundary. Its caller keeps it alive while the code runs.
pub struct Executable(Pages);

impl Executable {
    /// Copies `code`, which must not depend on its own address, to new pages.
    ///
    /// # Errors
    /// If `code` is empty, or the system refuses executable memory.
    pub fn new(code: &[u8]) -> io::Result<Self> {
        let mut pages = Pages::map_near(get_address_hint(code.len()), code.len())?;
        pages.copy_from_slice(code);
        // SAFETY: the range is the whole mapping, and an `Executable` gives no mutable access to it.
        unsafe { pages.protect_prefix(code.len(), libc::PROT_READ | libc::PROT_EXEC) }?;
        instruction_cache::publish(&pages);
        Ok(Executable(pages))
    }

    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
