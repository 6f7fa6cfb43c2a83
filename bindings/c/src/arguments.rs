//! The pointers that C passes. Null is refused here; that any other pointer is good is the caller's promise.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;

use crate::status::{Failure, Result, TRUFA_INVALID_ARGUMENT};

/// Called once with a callback's `data` when that is no longer needed. Of that context it may only release values.
pub type Destructor = Option<unsafe extern "C" fn(data: *mut c_void)>;

#[inline(always)]
pub(crate) fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Failure::new(TRUFA_INVALID_ARGUMENT, "a pointer is null"))
}

/// Writes a result, which is made only if there is a place for it.
#[inline(always)]
pub(crate) fn give<T>(out: Option<&mut MaybeUninit<T>>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    required(out)?.write(make()?);
    Ok(())
}

/// # Safety
/// It is null, or a string that lasts for `'a`.
pub(crate) unsafe fn c_string<'a>(string: *const c_char) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    required((!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }))
}

/// # Safety
/// As for [`c_string`].
pub(crate) unsafe fn text<'a>(string: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { c_string(string) }?.to_str().map_err(|_| Failure::new(TRUFA_INVALID_ARGUMENT, "a name is not UTF-8"))
}

/// # Safety
/// It is null, or `count` elements that last for `'a`.
pub(crate) unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    } else if count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::new(TRUFA_INVALID_ARGUMENT, format_args!("a length of {count} is too large")));
    }
    // SAFETY: the caller's promise.
    required((!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) }))
}

/// Text for C, with any zero byte spelt out.
pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// What a host has its callback called with.
pub(crate) struct UserData {
    data: *mut c_void,
    destructor: Destructor,
}

// SAFETY: a host that moves a context between threads answers for its own data.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    /// # Safety
    /// The destructor may be called with `data`.
    pub(crate) unsafe fn new(data: *mut c_void, destructor: Destructor) -> UserData {
        UserData { data, destructor }
    }

    pub(crate) fn get(&self) -> *mut c_void {
        self.data
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        self.destructor.inspect(|destructor| unsafe { destructor(self.data) });
    }
}
