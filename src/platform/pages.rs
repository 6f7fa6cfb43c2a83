//! Anonymous memory mappings.

#![expect(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

/// Maps `bytes` of private, zeroed, writable memory, at `address_hint` if that is nonzero and free.
/// `extra_flags` must not contain `MAP_FIXED`.
fn map_anonymous(address_hint: usize, bytes: usize, extra_flags: c_int) -> io::Result<Pages> {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let address_hint = ptr::without_provenance_mut::<c_void>(address_hint);
    // SAFETY: an anonymous mapping without `MAP_FIXED` replaces no existing memory.
    let start = unsafe { libc::mmap(address_hint, bytes, protection, flags | extra_flags, -1, 0) };
    let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
    Ok(Pages { start: start.ok_or_else(io::Error::last_os_error)?, bytes })
}

/// Whether the system would map `bytes` of writable memory now. No page is touched.
pub fn can_map(bytes: usize) -> bool {
    Pages::map_unreserved(bytes).is_ok()
}

/// Page-aligned memory that starts zeroed, and is unmapped when dropped. Mapping zero bytes is an error.
#[derive(Debug)]
pub struct Pages {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it owns its memory, as a `Box<[u8]>` does.
unsafe impl Send for Pages {}
// SAFETY: a shared reference gives only read access.
unsafe impl Sync for Pages {}

impl Pages {
    #[cfg_attr(not(any(test, feature = "gpu-simulator")), allow(dead_code, reason = "the PTX simulator uses it"))]
    pub fn map(bytes: usize) -> io::Result<Pages> {
        Pages::map_near(0, bytes)
    }

    /// The system chooses another address if `address_hint` is zero or in use.
    pub(super) fn map_near(address_hint: usize, bytes: usize) -> io::Result<Pages> {
        map_anonymous(address_hint, bytes, 0)
    }

    /// Reserves no swap space, since most of the pages are never touched.
    pub(super) fn map_unreserved(bytes: usize) -> io::Result<Pages> {
        map_anonymous(0, bytes, libc::MAP_NORESERVE)
    }

    /// Sets the protection of the pages that hold the first `bytes`.
    ///
    /// # Safety
    /// `bytes` is at most the mapping's size. The caller must not dereference `self` in a way that `protection` forbids.
    pub(super) unsafe fn protect_prefix(&mut self, bytes: usize, protection: c_int) -> io::Result<()> {
        // SAFETY: the caller guarantees that the range lies in this mapping.
        let status = unsafe { libc::mprotect(self.start.as_ptr().cast(), bytes, protection) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Returns the start of the mapping, and does not unmap it.
    pub(super) fn into_raw(self) -> *mut u8 {
        std::mem::ManuallyDrop::new(self).start.as_ptr()
    }
}

impl Deref for Pages {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the mapping is readable for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.bytes) }
    }
}

impl DerefMut for Pages {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is writable, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.bytes) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `self` owns.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
