//! The two crossings: from Python to a script, and back for a callback.
//!
//! Invariants:
//! - A script runs without the GIL, on a stack of Trufa's. Python runs on its thread's own stack, which greenlets copy
//!   and by which Python 3.14 tells how deep it is.
//! - A greenlet may leave in the middle of a callback, so the crossings of one thread need not nest. None of them saves
//!   a thread's state to put it back later. That rules out `Python::detach`, which does so with PyO3's count of
//!   attachments. PyO3 may therefore believe that a script's side has the GIL, and no `Py` may be dropped there.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi;
use pyo3::prelude::*;
use trufa::{Error, ErrorKind, Scope};

use crate::session::Shared;
use crate::shutdown::ExitGuard;

/// Many times what one round from Python to a script and back takes, so that the last can still report its error.
const LEAST_STACK: usize = 64 << 10;

/// The lowest part of this thread's stack, in which no callback starts. It is empty if the system does not say.
fn stack_reserve() -> Range<usize> {
    let (mut attributes, mut low, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read, and then destroyed, only if they were filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    low.addr()..low.addr() + LEAST_STACK.min(size / 2)
}

#[inline(always)]
fn is_stack_short() -> bool {
    thread_local!(static RESERVE: Range<usize> = stack_reserve());
    let local = 0_u8;
    RESERVE.with(|reserve| reserve.contains(&(&raw const local).addr()))
}

/// Crosses back, even after a panic.
struct Back<'a>(&'a Shared, unsafe fn(&Shared));

impl Drop for Back<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is made with the opposite of the step that was just taken.
        unsafe { self.1(self.0) };
    }
}

impl Shared {
    /// # Safety
    /// This thread has the context's lock and the GIL, and leaves Python alone until [`Shared::take_gil`].
    #[inline(always)]
    unsafe fn give_gil(&self) {
        self.target.aim();
        // SAFETY: the caller's promise.
        self.thread_state.store(unsafe { ffi::PyEval_SaveThread() }, Relaxed);
    }

    /// # Safety
    /// This thread's last step was [`Shared::give_gil`].
    #[inline(always)]
    unsafe fn take_gil(&self) {
        self.target.rest();
        // SAFETY: it is the state that this thread saved.
        unsafe { ffi::PyEval_RestoreThread(self.thread_state.load(Relaxed)) };
        self.thread_state.store(ptr::null_mut(), Relaxed);
    }

    #[inline(always)]
    fn has_gil(&self) -> bool {
        self.thread_state.load(Relaxed).is_null()
    }

    /// Runs `body` on the scripts' side. `scope` is this context's, which shows that this thread has the lock. `Send`
    /// keeps Python's objects out.
    #[inline(always)]
    pub fn on_script_side<T: Send>(
        &self,
        scope: &mut Scope,
        body: impl FnOnce(&mut Scope) -> trufa::Result<T> + Send,
    ) -> trufa::Result<T> {
        if !self.has_gil() {
            return body(scope);
        }
        let _guard = ExitGuard::new();
        // SAFETY: this thread has the lock and the GIL, and `body` can reach Python only by crossing back.
        unsafe { self.give_gil() };
        let _back = Back(self, Shared::take_gil);
        scope.with_large_stack(body)?
    }

    /// Runs `body` on Python's side, for a script of this context.
    #[inline(always)]
    pub fn on_python_side<T>(
        &self,
        scope: &mut Scope,
        body: impl for<'py> FnOnce(Python<'py>, &mut Scope) -> trufa::Result<T>,
    ) -> trufa::Result<T> {
        scope.with_host_stack(|scope| {
            if is_stack_short() {
                return Err(Error::new(ErrorKind::Runtime, "C stack overflow"));
            }
            let _guard = ExitGuard::new();
            let _back = (!self.has_gil()).then(|| {
                // SAFETY: the GIL was given up by the thread that has the lock, which is this one.
                unsafe { self.take_gil() };
                Back(self, Shared::give_gil)
            });
            // SAFETY: this thread has the GIL.
            unsafe { Python::attach_unchecked(|py| body(py, scope)) }
        })
    }
}

/// Drops something that owns Python references, and any whose drops were put off. A quick call does not tell PyO3 that
/// it has the GIL, and PyO3 then keeps what is dropped until it is next told.
pub fn drop_now<T>(_: Python, value: T) {
    // SAFETY: this thread has the GIL.
    unsafe { Python::attach_unchecked(|_| drop(value)) };
}
