//! A Lua thread's state, and the token that guards access to it.
//!
//! Invariants:
//! - A reference to a [`ThreadState`] borrows the context's one [`ThreadToken`]. So a mutable reference is unique, and
//!   none can be held across a call, a collection or a thread switch, which all take `&mut Vm`.
//! - The fiber is outside that state, because it is mutably borrowed for as long as its own code runs.

#![expect(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr;

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::hook::Hooking;
use super::native_stack::Span;
use super::shared_stack::StackSnapshot;
use super::stack::Stacks;
use super::{Frame, Handler, Result, Vm};
use crate::heap::{Gc, Heap, Marker, Opaque, Traced, Value, tag};

/// What a started coroutine has touched of its native stack, as a rule.
pub(super) const TOUCHED_STACK: usize = 8 << 10;

/// The state of a coroutine, as `coroutine.status` reports it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Status {
    /// It has not started, or has yielded.
    Suspended,
    /// Its code is running, or has called the host function that is.
    Running,
    /// It has resumed another.
    Normal,
    /// It has returned, failed or been closed.
    Dead,
}

impl Status {
    /// The string that `coroutine.status` returns.
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Suspended => "suspended",
            Status::Running => "running",
            Status::Normal => "normal",
            Status::Dead => "dead",
        }
    }
}

/// A coroutine's native execution. Each switch passes the [`Vm`]'s address, so the optimizer knows that it may change.
pub(super) type Fiber = Coroutine<*mut Vm, *mut Vm, Result<()>, Span>;

/// Whether a fiber has yielded, or else what it returned.
pub(super) type FiberResult = CoroutineResult<*mut Vm, Result<()>>;

/// The zero-sized owner of every [`ThreadState`] of a context.
pub(super) struct ThreadToken(());

pub struct Thread {
    status: Cell<Status>,
    /// How many calls are in progress that a yield cannot pass through.
    unyieldable_depth: Cell<u32>,
    /// `Some` exactly if [`ThreadState::has_fiber`].
    fiber: UnsafeCell<Option<Fiber>>,
    state: UnsafeCell<ThreadState>,
}

pub type ThreadRef = Gc<Opaque<Thread>>;

pub(super) struct ThreadState {
    /// The function, until the thread starts; the error, after it fails.
    pub value: Option<Value>,
    pub resumer: Option<ThreadRef>,
    /// The registers of [`Vm`] while the thread is not running.
    pub frame: Frame,
    pub slot_limit: *mut Value,
    pub native_limit: usize,
    has_fiber: bool,
    /// `Some` if the fiber runs on the shared stack.
    pub snapshot: Option<StackSnapshot>,
    pub yielder: *const Yielder<*mut Vm, *mut Vm>,
    pub stacks: Stacks,
    pub handler: Handler,
    pub failed_at: Option<Frame>,
    pub to_close: Vec<Value>,
    pub kept: Vec<Value>,
    /// What the heap has been told of `kept`.
    pub kept_bytes: usize,
    pub protected_depth: u32,
    /// The spans that it is in, outermost first.
    pub spans: Vec<crate::subscriber::Span>,
    pub hooking: Option<Box<Hooking>>,
}

impl ThreadState {
    /// Whether the thread has started, and has neither ended nor been closed.
    #[inline(always)]
    pub fn has_fiber(&self) -> bool {
        self.has_fiber
    }

    /// What the fiber's native frames count against the memory limit.
    fn get_fiber_bytes(&self) -> usize {
        let private_bytes = if self.has_fiber { TOUCHED_STACK } else { 0 };
        self.snapshot.as_ref().map_or(private_bytes, StackSnapshot::get_allocated_bytes)
    }

    /// Discards the thread's `fiber` without unwinding it, and returns the bytes that were counted for it.
    fn abandon_fiber(&mut self, fiber: Option<Fiber>) -> usize {
        while self.spans.pop().is_some() {}
        let fiber_bytes = self.get_fiber_bytes();
        (self.snapshot, self.has_fiber) = (None, false);
        let Some(mut fiber) = fiber else { return 0 };
        // SAFETY: by the runtime's invariant there is nothing on the stack to drop.
        unsafe { fiber.force_reset() };
        drop(fiber);
        if let Some(first) = self.stacks.native.first().filter(|_| self.stacks.has_gone_deep) {
            // SAFETY: its frames have just been forgotten.
            unsafe { first.shed_lowest(first.get_size()) };
        }
        fiber_bytes
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.state.get_mut().abandon_fiber(self.fiber.get_mut().take());
    }
}

impl Traced for Thread {
    fn trace(&self, marker: &mut Marker) {
        // SAFETY: a collection borrows the `Vm` mutably, so no reference was made with its token.
        let state = unsafe { &*self.state.get() };
        marker.value(state.value.into());
        marker.value(state.resumer.into());
        marker.values(&state.to_close);
        marker.values(&state.kept);
        // SAFETY: `state.frame` is the newest frame of a thread that is not running, and otherwise `Frame::NONE`.
        unsafe { state.frame.trace(marker) };
    }

    fn external_bytes(&self) -> usize {
        // SAFETY: the heap calls this only on a thread that it is allocating or freeing, which nothing else refers to.
        let state = unsafe { &*self.state.get() };
        state.stacks.bytes() + state.kept_bytes + state.get_fiber_bytes()
    }
}

impl Thread {
    fn new(status: Status, value: Option<Value>, handler: Handler) -> Thread {
        let state = ThreadState {
            value,
            resumer: None,
            frame: Frame::NONE,
            slot_limit: ptr::null_mut(),
            native_limit: usize::MAX,
            has_fiber: false,
            snapshot: None,
            yielder: ptr::null(),
            stacks: Stacks::default(),
            handler,
            failed_at: None,
            to_close: Vec::new(),
            kept: Vec::new(),
            kept_bytes: 0,
            protected_depth: 0,
            spans: Vec::new(),
            hooking: None,
        };
        Thread { status: status.into(), unyieldable_depth: 0.into(), fiber: None.into(), state: state.into() }
    }

    /// Creates a context's main thread, and the token for all of its threads.
    pub(super) fn create_main(heap: &mut Heap) -> (ThreadRef, ThreadToken) {
        let thread = heap.new_opaque(Thread::new(Status::Running, None, Handler::None));
        thread.forbid_yield();
        (thread, ThreadToken(()))
    }

    /// A coroutine that will run `function`.
    pub fn create(heap: &mut Heap, function: Value) -> ThreadRef {
        heap.new_opaque(Thread::new(Status::Suspended, Some(function), Handler::Uncaught))
    }

    #[inline(always)]
    pub fn status(&self) -> Status {
        self.status.get()
    }

    #[inline(always)]
    pub(super) fn set_status(&self, status: Status) {
        self.status.set(status);
    }

    #[inline(always)]
    pub fn is_yieldable(&self) -> bool {
        self.unyieldable_depth.get() == 0
    }

    /// Makes a yield an error until the matching [`Thread::allow_yield`].
    #[inline(always)]
    pub(super) fn forbid_yield(&self) {
        self.unyieldable_depth.update(|depth| depth + 1);
    }

    #[inline(always)]
    pub(super) fn allow_yield(&self) {
        self.unyieldable_depth.update(|depth| depth - 1);
    }
}

impl ThreadRef {
    #[inline(always)]
    pub(super) fn get_state(self, _token: &ThreadToken) -> &ThreadState {
        // SAFETY: while the token is borrowed, no collection runs and no mutable reference to a state exists.
        unsafe { &*self.state.get() }
    }

    #[inline(always)]
    pub(super) fn get_state_mut(self, _token: &mut ThreadToken) -> &mut ThreadState {
        // SAFETY: while the token is mutably borrowed, no collection runs and no other reference to a state exists.
        unsafe { &mut *self.state.get() }
    }

    /// Panics if the thread already has a fiber.
    pub(super) fn set_fiber(self, token: &mut ThreadToken, fiber: Fiber) {
        assert!(!std::mem::replace(&mut self.get_state_mut(token).has_fiber, true), "the thread has a fiber");
        // SAFETY: only a running fiber is borrowed, and the thread had none.
        unsafe { *self.fiber.get() = Some(fiber) };
    }

    /// Runs the thread's fiber until it yields or returns.
    ///
    /// # Safety
    /// The thread has a fiber that is suspended or has not started, with its frames in place, and has just been made
    /// the running thread of `vm`.
    #[inline(always)]
    pub(super) unsafe fn resume_fiber(self, vm: &mut Vm) -> FiberResult {
        // SAFETY: the caller guarantees that the fiber exists and is not running, so nothing else borrows it.
        unsafe { (*self.fiber.get()).as_mut().unwrap_unchecked() }.resume(vm)
    }

    /// Discards any fiber without unwinding it, and returns the bytes that were counted for it.
    ///
    /// # Safety
    /// The thread is suspended or dead.
    pub(super) unsafe fn abandon_fiber(self, token: &mut ThreadToken) -> usize {
        // SAFETY: only a running fiber is borrowed.
        let fiber = unsafe { (*self.fiber.get()).take() };
        self.get_state_mut(token).abandon_fiber(fiber)
    }
}

impl From<ThreadRef> for Value {
    fn from(thread: ThreadRef) -> Value {
        // SAFETY: `thread` is the address of a thread.
        unsafe { Value::from_words(tag::THREAD, thread.address() as u64) }
    }
}

impl Value {
    pub fn as_thread(self) -> Option<ThreadRef> {
        // SAFETY: a value with this tag is only ever made from a thread.
        (self.tag() == tag::THREAD).then(|| unsafe { Gc::from_address(self.payload() as usize) })
    }
}

impl Vm {
    /// The running thread's state.
    #[inline(always)]
    pub(super) fn state(&self) -> &ThreadState {
        self.context.thread.get_state(&self.threads)
    }

    #[inline(always)]
    pub(super) fn state_mut(&mut self) -> &mut ThreadState {
        self.context.thread.get_state_mut(&mut self.threads)
    }
}
