//! Memory for native stacks. A stack is identified by its lowest usable address, below which lies a guard region.

#![expect(unsafe_code)]

use std::io;
use std::ptr::with_exposed_provenance_mut;

use super::pages::Pages;

/// The size of the guard region. It is a multiple of every page size.
pub const GUARD_BYTES: usize = 64 << 10;

/// Maps `bytes` above a guard region, and returns their lowest address. Only the pages that are touched cost memory.
pub fn map_stack(bytes: usize) -> io::Result<usize> {
    let mut pages = Pages::map_unreserved(bytes.saturating_add(GUARD_BYTES))?;
    // SAFETY: the guard region lies in `pages`, which is not dereferenced afterwards.
    unsafe { pages.protect_prefix(GUARD_BYTES, libc::PROT_NONE) }?;
    let low_address = pages.into_raw().wrapping_add(GUARD_BYTES);
    // A huge page would make the first touch of a stack cost all of it.
    #[cfg(target_os = "linux")]
    // SAFETY: the range is mapped, and this advice does not change its contents.
    unsafe {
        libc::madvise(low_address.cast(), bytes, libc::MADV_NOHUGEPAGE)
    };
    Ok(low_address.expose_provenance())
}

/// Unmaps a stack and its guard region.
///
/// # Safety
/// `map_stack(bytes)` returned `low_address`, and nothing uses that memory any more.
pub unsafe fn unmap_stack(low_address: usize, bytes: usize) {
    // SAFETY: the caller guarantees that this is one whole, unused mapping.
    unsafe { libc::munmap(with_exposed_provenance_mut(low_address - GUARD_BYTES), GUARD_BYTES + bytes) };
}

/// Returns the physical pages of `bytes` at `address` to the system. The range stays mapped, and loses its contents.
///
/// # Safety
/// The range is whole pages of a stack from [`map_stack`], and holds no live frame.
pub unsafe fn discard_stack_pages(address: usize, bytes: usize) {
    // SAFETY: the caller guarantees that the contents are dead.
    unsafe { libc::madvise(with_exposed_provenance_mut(address), bytes, libc::MADV_DONTNEED) };
}
