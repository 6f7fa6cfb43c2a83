//! The system's strings: paths, which are arbitrary bytes, and zero-terminated C strings.

#![expect(unsafe_code)]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The inverse of [`OsStr::as_encoded_bytes`].
pub fn to_os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// Returns the number of bytes before the first zero at `start`, or `max_length` if that is less.
///
/// # Safety
/// Memory is readable from `start` to the first zero, or for `max_length` bytes.
#[inline]
pub unsafe fn find_c_string_length(start: *const u8, max_length: usize) -> usize {
    // SAFETY: the caller guarantees that `strnlen` reads only readable memory.
    unsafe { libc::strnlen(start.cast(), max_length) }
}
