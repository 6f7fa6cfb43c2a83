//! Who may use a context: one thread at a time, and one greenlet of it, as often over as it likes.
//!
//! The GIL guards the lock's own state, so taking it costs no atomic operation. It is handed to waiters in order,
//! since a thread that calls in a loop gives up the GIL only while it has the lock.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::Thread;
use std::time::Duration;

use pyo3::exceptions::{PyImportError, PyRuntimeError};
use pyo3::prelude::*;

use crate::greenlets::Greenlet;
use crate::signals::forks;

/// How soon a waiting thread notices Ctrl-C.
const NAP: Duration = Duration::from_millis(50);

/// Fails if the GIL has been forced off. Otherwise importing this module has turned it on.
pub fn require_gil(py: Python) -> PyResult<()> {
    let setting = py.import("sys")?.getattr("flags")?.getattr_opt("gil")?;
    if setting.map_or(Ok(false), |setting| setting.eq(0))? {
        return Err(PyImportError::new_err("trufa needs the GIL; unset PYTHON_GIL=0 and remove -X gil=0"));
    }
    Ok(())
}

/// State that is touched only with the GIL.
#[derive(Default)]
pub struct UnderGil<T>(T);

// SAFETY: the GIL, which this module asks for, lets one thread at a time reach it.
unsafe impl<T> Sync for UnderGil<T> {}
// SAFETY: as above; and what is kept in one is not tied to a thread.
unsafe impl<T> Send for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub fn new(state: T) -> UnderGil<T> {
        UnderGil(state)
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _: Python<'a>) -> &'a T {
        &self.0
    }

    /// For Python's collector, which has the GIL and gives no token for it.
    pub fn get_in_traversal<'a>(&'a self, _: &pyo3::PyVisit<'a>) -> &'a T {
        &self.0
    }
}

/// A thread's number, which unlike the system's is never used again, and how many forks the process had been through.
#[derive(Clone, Copy)]
struct Claim {
    thread: u64,
    forks: u64,
}

impl Claim {
    #[inline(always)]
    fn of_this_thread() -> Claim {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
        Claim { thread: NUMBER.with(|number| *number), forks: forks() }
    }
}

#[derive(Default)]
pub struct Lock {
    owner: Cell<Option<Claim>>,
    greenlet: Cell<Greenlet>,
    depth: Cell<usize>,
    waiters: RefCell<VecDeque<(Claim, Thread)>>,
}

impl Lock {
    /// Returns whether this thread did not have it yet.
    #[inline(always)]
    pub fn acquire(&self, py: Python) -> PyResult<bool> {
        let (me, greenlet) = (Claim::of_this_thread(), Greenlet::current(py));
        match self.owner.get() {
            None => self.owner.set(Some(me)),
            Some(owner) if owner.thread == me.thread => {}
            Some(_) => self.wait(py, me)?,
        }
        let is_outermost = self.depth.get() == 0;
        if is_outermost {
            self.greenlet.set(greenlet);
        } else {
            self.check_greenlet(py)?;
        }
        self.depth.set(self.depth.get() + 1);
        Ok(is_outermost)
    }

    /// Waiting for another greenlet would block the thread that has to run it.
    #[inline(never)]
    fn check_greenlet(&self, py: Python) -> PyResult<()> {
        if self.greenlet.get().is_current(py) {
            return Ok(());
        }
        Err(PyRuntimeError::new_err("another greenlet is in the middle of a call to this context"))
    }

    #[cold]
    fn wait(&self, py: Python, me: Claim) -> PyResult<()> {
        loop {
            match self.owner.get() {
                Some(owner) if owner.thread != me.thread && owner.forks != me.forks => {
                    return Err(PyRuntimeError::new_err(
                        "another thread was using this context when the process forked",
                    ));
                }
                Some(owner) if owner.thread != me.thread => {}
                _ => break,
            }
            self.waiters.borrow_mut().push_back((me, std::thread::current()));
            py.detach(|| std::thread::park_timeout(NAP));
            self.waiters.borrow_mut().retain(|waiter| waiter.0.thread != me.thread);
            // A handler may use the context too, so it runs while this thread neither has the lock nor waits for it.
            if self.owner.get().is_none_or(|owner| owner.thread != me.thread) {
                py.check_signals()?;
            }
        }
        self.owner.set(Some(me));
        Ok(())
    }

    #[inline(always)]
    pub fn release(&self) {
        if self.depth.replace(self.depth.get() - 1) == 1 {
            self.owner.set(None);
            if !self.waiters.borrow().is_empty() {
                self.hand_over();
            }
        }
    }

    #[cold]
    fn hand_over(&self) {
        let mut waiters = self.waiters.borrow_mut();
        waiters.retain(|waiter| waiter.0.forks == forks());
        if let Some((claim, thread)) = waiters.pop_front() {
            self.owner.set(Some(claim));
            thread.unpark();
        }
    }
}
