//! Daemon threads that are in a call when Python shuts down.
//!
//! Before 3.14, Python ends such a thread with `pthread_exit` when it next wants the GIL. That unwinds the stack, which
//! aborts the process at a Rust frame. So the thread is put to sleep for good instead, as 3.14 does itself.

#![expect(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::ptr;

/// Room for the C library's `struct _pthread_cleanup_buffer`.
type Record = UnsafeCell<[usize; 4]>;

unsafe extern "C" {
    fn _pthread_cleanup_push(record: *mut c_void, handler: extern "C" fn(*mut c_void), argument: *mut c_void);
    fn _pthread_cleanup_pop(record: *mut c_void, execute: c_int);
}

thread_local! {
    /// A count of the guards, since those of greenlets need not nest; and their record. That is on the heap, as glibc
    /// runs the handler of a record that is not on the thread's stack before it unwinds any frame.
    static GUARDS: (Cell<usize>, Box<Record>) = Default::default();
}

extern "C" fn sleep_for_ever(_: *mut c_void) {
    loop {
        // SAFETY: it only waits.
        unsafe { libc::pause() };
    }
}

/// While one exists, `pthread_exit` never returns to this thread's frames.
pub struct ExitGuard(());

impl ExitGuard {
    #[inline(always)]
    pub fn new() -> ExitGuard {
        _ = GUARDS.try_with(|(count, record)| {
            if count.replace(count.get() + 1) == 0 {
                // SAFETY: the record stays where it is until the last guard takes it off the thread's list.
                unsafe { _pthread_cleanup_push(record.get().cast(), sleep_for_ever, ptr::null_mut()) };
            }
        });
        ExitGuard(())
    }
}

impl Drop for ExitGuard {
    #[inline(always)]
    fn drop(&mut self) {
        _ = GUARDS.try_with(|(count, record)| {
            if count.replace(count.get() - 1) == 1 {
                // SAFETY: the first guard pushed it, and the C library pushes its own only for the length of a call.
                unsafe { _pthread_cleanup_pop(record.get().cast(), 0) };
            }
        });
    }
}
