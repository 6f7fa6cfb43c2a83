//! Entering a context from Python, and Python from a script.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::{PyObject, PyThreadState};
use pyo3::prelude::*;
use trufa::{Scope, Value};

use crate::buffers::Types;
use crate::context::Heap;
use crate::errors::{Failure, Outcome, with_script_traceback};
use crate::held::{Held, HeldTable};
use crate::lock::{Lock, UnderGil};
use crate::signals::Target;

/// How a context can be entered now.
#[derive(Clone, Copy)]
pub enum Door {
    Open(NonNull<Scope>),
    /// `print` is writing a line that lies in the context.
    Printing,
    Closed,
}

/// What a context and the functions in its heap share.
pub struct Shared {
    pub target: Target,
    /// What the thread that has the lock saved when it gave up the GIL, or null.
    pub thread_state: AtomicPtr<PyThreadState>,
    pub held: HeldTable,
    /// Weak tables: from an object's address to what stands for it in scripts, and from that to its index in `held`.
    pub proxies: Value,
    pub originals: Value,
    pub state: UnderGil<State>,
}

pub struct State {
    lock: Lock,
    pub door: Cell<Door>,
    /// The context's Python object, while a session keeps that alive.
    pub owner: Cell<Option<NonNull<PyObject>>>,
    pub timeout: Cell<Option<Duration>>,
    pub types: Types,
    /// How many values Python must hold for the next search for cycles.
    pub next_cycle_search: Cell<usize>,
    /// An exception such as `KeyboardInterrupt`, for which the script is being stopped.
    pub fatal: RefCell<Option<PyErr>>,
    /// A script's error that has passed through Python code and back, and the exception that it was there.
    pub passing: RefCell<Option<(Value, Held)>>,
}

impl State {
    pub fn new(py: Python, scope: &mut Scope) -> State {
        State {
            lock: Lock::default(),
            door: Cell::new(Door::Open(scope.into())),
            owner: Cell::new(None),
            timeout: Cell::new(None),
            types: Types::new(py),
            next_cycle_search: Cell::new(crate::cycles::MIN_VALUE_COUNT),
            fatal: RefCell::default(),
            passing: RefCell::default(),
        }
    }
}

/// The use of a context by the thread that has its lock and the GIL.
pub struct Session<'a, 'py> {
    pub py: Python<'py>,
    pub heap: &'a Bound<'py, Heap>,
    pub shared: &'a Arc<Shared>,
    pub is_outermost: bool,
    scope: NonNull<Scope>,
}

/// Gives the lock back, even after a panic.
struct Visit<'a, 'py> {
    py: Python<'py>,
    shared: &'a Shared,
    is_outermost: bool,
    has_deadline: bool,
}

impl Drop for Visit<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        let state = self.shared.state.get(self.py);
        if self.is_outermost {
            if let (true, Door::Open(mut scope)) = (self.has_deadline, state.door.get()) {
                // SAFETY: this thread has the lock, and its session is over.
                unsafe { scope.as_mut() }.set_deadline(None);
            }
            state.owner.set(None);
            if state.passing.borrow().is_some() {
                state.passing.take();
            }
        }
        state.lock.release();
        self.shared.held.sweep(self.py);
    }
}

/// Runs `body` in a context, under its timeout and within reach of Ctrl-C.
#[inline(always)]
pub fn enter<'py, T>(heap: &Bound<'py, Heap>, body: impl FnOnce(&mut Session<'_, 'py>) -> Outcome<T>) -> PyResult<T> {
    let (py, shared) = (heap.py(), &heap.get().shared);
    let state = shared.state.get(py);
    let is_outermost = state.lock.acquire(py)?;
    let mut visit = Visit { py, shared, is_outermost, has_deadline: false };
    state.owner.set(NonNull::new(heap.as_ptr()));
    if is_outermost {
        shared.target.begin(py)?;
    }
    let scope = match state.door.get() {
        Door::Open(scope) => scope,
        Door::Printing => return Err(PyRuntimeError::new_err("a context cannot be used while it is printing")),
        Door::Closed => return Err(crate::errors::closed(py)),
    };
    let mut session = Session { py, heap, shared, is_outermost, scope };
    if let Some(timeout) = state.timeout.get().filter(|_| is_outermost) {
        session.set_deadline(Instant::now().checked_add(timeout));
        visit.has_deadline = true;
    }
    let outcome = body(&mut session);
    let signal = shared.target.end(py).err();
    match outcome {
        Ok(result) if signal.is_none() && state.fatal.borrow().is_none() => Ok(result),
        outcome => Err(session.failure(signal, outcome.err())),
    }
}

impl Session<'_, '_> {
    /// The exception that a session ends with. One of its sources has one.
    #[cold]
    fn failure(&mut self, signal: Option<PyErr>, failure: Option<Failure>) -> PyErr {
        let fatal = self.shared.state.get(self.py).fatal.take().inspect(|_| self.shared.target.interrupter.withdraw());
        match (fatal.or(signal), failure) {
            (Some(exception), Some(Failure::Script(error))) => with_script_traceback(self.py, exception, &error),
            (Some(exception), _) => exception,
            (None, failure) => self.exception_for(failure.expect("the session failed")),
        }
    }

    /// Runs something that may run a script, without the GIL.
    #[inline(always)]
    pub fn detached<T: Send>(&mut self, body: impl FnOnce(&mut Scope) -> trufa::Result<T> + Send) -> trufa::Result<T> {
        let shared = self.shared;
        shared.on_script_side(self, body)
    }

    /// Sends a message to `receiver`, without the GIL if a metamethod could answer it. A collection gives it up anyway.
    #[inline]
    pub fn send<T: Send>(
        &mut self,
        receiver: &Value,
        message: impl FnOnce(&mut Scope) -> trufa::Result<T> + Send,
    ) -> trufa::Result<T> {
        if self.metatable(receiver)?.is_nil() { message(self) } else { self.detached(message) }
    }
}

/// Puts a door back as it was.
struct Reopen<'a>(&'a Cell<Door>, Door);

impl Drop for Reopen<'_> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

impl Shared {
    /// Runs Python code for a script, with the GIL. It may enter the context again.
    #[inline]
    pub fn call_back<T>(
        self: &Arc<Shared>,
        scope: &mut Scope,
        body: impl for<'py> FnOnce(&mut Session<'_, 'py>) -> Outcome<T>,
    ) -> trufa::Result<T> {
        self.on_python_side(scope, |py, scope| {
            let (state, scope) = (self.state.get(py), NonNull::from(scope));
            let owner = state.owner.get().expect("scripts run only in a session");
            // SAFETY: the session that is running the script has a reference to this object.
            let heap = unsafe { Borrowed::from_ptr(py, owner.as_ptr()).cast_unchecked::<Heap>() };
            let _reopen = Reopen(&state.door, state.door.replace(Door::Open(scope)));
            self.held.sweep(py);
            let mut session = Session { py, heap: &heap, shared: self, is_outermost: false, scope };
            body(&mut session).map_err(|failure| session.error_for(failure))
        })
    }

    /// Writes a line of `print` to `sys.stdout`. If that raises, the script is stopped.
    pub fn print(&self, scope: &mut Scope, line: &[u8]) -> trufa::Result<()> {
        self.on_python_side(scope, |py, _| {
            let state = self.state.get(py);
            let _reopen = Reopen(&state.door, state.door.replace(Door::Printing));
            let write = || match py.import("sys")?.getattr("stdout")? {
                stdout if stdout.is_none() => Ok(()),
                stdout => stdout.call_method1("write", (String::from_utf8_lossy(line),)).map(drop),
            };
            write().unwrap_or_else(|exception| self.stop_for(py, exception));
            Ok(())
        })
    }

    /// Stops the script past any `pcall`, so that the session ends with `exception`.
    pub fn stop_for(&self, py: Python, exception: PyErr) {
        let earlier = self.state.get(py).fatal.replace(Some(exception));
        self.target.interrupter.interrupt();
        drop(earlier);
    }
}

impl Deref for Session<'_, '_> {
    type Target = Scope;

    #[inline(always)]
    fn deref(&self) -> &Scope {
        // SAFETY: this thread has the lock, and only the outermost session closes a context. A session further in is
        // over before this one goes on.
        unsafe { self.scope.as_ref() }
    }
}

impl DerefMut for Session<'_, '_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scope {
        // SAFETY: as above.
        unsafe { self.scope.as_mut() }
    }
}
