//! The C library's `errno`.

#![expect(unsafe_code)]

use std::ffi::c_int;

/// The address of one thread's `errno`. It is not `Send`, so it cannot outlive that thread.
#[derive(Clone, Copy)]
pub struct Errno(*mut c_int);

impl Errno {
    /// Returns the calling thread's.
    #[inline(always)]
    pub fn locate() -> Errno {
        #[cfg(not(target_vendor = "apple"))]
        use libc::__errno_location as get_location;
        #[cfg(target_vendor = "apple")]
        use libc::__error as get_location;
        // SAFETY: it has no preconditions.
        Errno(unsafe { get_location() })
    }

    #[inline(always)]
    pub fn get(self) -> c_int {
        // SAFETY: the address belongs to the calling thread.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub fn set(self, value: c_int) {
        // SAFETY: the address belongs to the calling thread.
        unsafe { self.0.write(value) }
    }

    /// No two live threads have the same address.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut c_int {
        self.0
    }
}
