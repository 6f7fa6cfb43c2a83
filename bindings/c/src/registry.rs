//! The table of live contexts, and entering one.
//!
//! A handle is a slot's index under a serial number that is never used again. Slots are never freed, so any handle can
//! be checked.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};

use trufa::{Context, GlobalMutex, Interrupter, Scope, Value};

use crate::status::{Failure, Result, Status, TRUFA_BUSY, TRUFA_INVALID_HANDLE, TRUFA_MEMORY, guarded};
use crate::value::{Handles, ValueHandle};

/// That many empty contexts take 60 GB. Untouched slots cost no memory.
const INDEX_BITS: u32 = 20;
const MAX_CONTEXT_COUNT: usize = 1 << INDEX_BITS;

/// One Lua heap. All zeros is the null handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ContextHandle {
    id: u64,
}

struct Slot {
    /// Zero while it is free.
    id: AtomicU64,
    state: AtomicPtr<State>,
    /// How many threads are interrupting it now. It is not freed under them.
    visitors: AtomicUsize,
    /// The `pthread_t` of the thread that is using the context, or zero.
    thread: AtomicUsize,
}

static SLOTS: [Slot; MAX_CONTEXT_COUNT] = [const {
    Slot {
        id: AtomicU64::new(0),
        state: AtomicPtr::new(ptr::null_mut()),
        visitors: AtomicUsize::new(0),
        thread: AtomicUsize::new(0),
    }
}; MAX_CONTEXT_COUNT];

struct Supply {
    free: Vec<usize>,
    used: usize,
    serial: u64,
}

static SUPPLY: GlobalMutex<Supply> = GlobalMutex::new(Supply { free: Vec::new(), used: 0, serial: 0 });

pub(crate) struct State {
    /// The way in, while nothing is using it.
    scope: Cell<Option<NonNull<Scope>>>,
    pub(crate) handles: RefCell<Handles>,
    /// What each callback in progress has returned so far, the innermost last.
    pub(crate) returned: RefCell<Vec<Vec<Value>>>,
    interrupter: Interrupter,
    runs_finalizers: bool,
    context: UnsafeCell<Context>,
}

/// The calling thread's exclusive use of a context. A callback's calls nest inside it.
pub(crate) struct ThreadLock {
    state: NonNull<State>,
    /// What to clear on drop. A nested lock has none.
    thread: Option<&'static AtomicUsize>,
}

impl ThreadLock {
    #[inline(always)]
    pub(crate) fn state(&self) -> &State {
        // SAFETY: only the thread that holds the lock frees the state, and it does not while the context is entered.
        unsafe { self.state.as_ref() }
    }
}

impl Drop for ThreadLock {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.inspect(|thread| thread.store(0, Ordering::Release));
    }
}

/// A context that has been entered.
pub(crate) struct Session {
    scope: NonNull<Scope>,
    lock: ThreadLock,
}

impl Session {
    #[inline(always)]
    pub(crate) fn state(&self) -> &State {
        self.lock.state()
    }
}

impl ContextHandle {
    pub(crate) fn register(mut context: Context, runs_finalizers: bool) -> Result<ContextHandle> {
        let mut supply = SUPPLY.lock();
        let index = supply.free.pop().unwrap_or(supply.used);
        let full = || Failure::new(TRUFA_MEMORY, format_args!("too many contexts (limit is {MAX_CONTEXT_COUNT})"));
        let slot = SLOTS.get(index).ok_or_else(full)?;
        (supply.used, supply.serial) = (supply.used.max(index + 1), supply.serial + 1);
        let state = State {
            scope: Cell::new(Some(NonNull::from(&mut *context))),
            handles: RefCell::new(Handles::new(supply.serial as u32)),
            returned: RefCell::default(),
            interrupter: context.interrupter(),
            runs_finalizers,
            context: UnsafeCell::new(context),
        };
        let id = supply.serial << INDEX_BITS | index as u64;
        slot.state.store(Box::into_raw(Box::new(state)), Ordering::Relaxed);
        slot.id.store(id, Ordering::SeqCst);
        Ok(ContextHandle { id })
    }

    pub(crate) fn is_null(self) -> bool {
        self.id == 0
    }

    fn index(self) -> usize {
        self.id as usize % MAX_CONTEXT_COUNT
    }

    /// The state of a live context. It stays valid while the caller holds the slot's lock or is counted in its visitors.
    #[inline(always)]
    fn find(self) -> Option<NonNull<State>> {
        let slot = &SLOTS[self.index()];
        let is_live = !self.is_null() && slot.id.load(Ordering::SeqCst) == self.id;
        is_live.then(|| NonNull::new(slot.state.load(Ordering::Relaxed)))?
    }

    #[inline(always)]
    fn try_lock(self) -> Option<ThreadLock> {
        // SAFETY: it has no preconditions.
        let (slot, caller) = (&SLOTS[self.index()], unsafe { libc::pthread_self() } as usize);
        // A stale handle must not lock the context that has its slot now.
        (!self.is_null() && slot.id.load(Ordering::Relaxed) == self.id).then_some(())?;
        let thread = if slot.thread.load(Ordering::Relaxed) == caller {
            None
        } else {
            slot.thread.compare_exchange(0, caller, Ordering::Acquire, Ordering::Relaxed).ok()?;
            Some(&slot.thread)
        };
        let lock = self.find().map(|state| ThreadLock { state, thread });
        if let (None, Some(thread)) = (&lock, thread) {
            thread.store(0, Ordering::Release);
        }
        lock
    }

    #[inline(always)]
    pub(crate) fn lock(self) -> Result<ThreadLock> {
        self.try_lock().ok_or_else(|| {
            match !self.is_null() && SLOTS[self.index()].id.load(Ordering::Relaxed) == self.id {
                true => Failure::new(TRUFA_BUSY, "another thread is using the context"),
                false => Failure::new(TRUFA_INVALID_HANDLE, "the context is null or has been freed"),
            }
        })
    }

    #[inline(always)]
    fn enter(self) -> Result<Session> {
        let lock = self.lock()?;
        let busy = || Failure::new(TRUFA_BUSY, "the context cannot be used from this callback");
        Ok(Session { scope: lock.state().scope.take().ok_or_else(busy)?, lock })
    }

    /// A member that is cached and needs no handle. Reading one runs no script, so nothing else can enter meanwhile.
    #[inline(always)]
    pub(crate) fn peek_scalar(self, owner: ValueHandle, name: usize) -> Option<ValueHandle> {
        let lock = self.try_lock()?;
        let state = lock.state();
        // SAFETY: nothing is using the way in, and nothing changes the handles before this returns.
        let (scope, handles) = unsafe { (state.scope.get()?.as_ref(), state.handles.try_borrow_unguarded().ok()?) };
        ValueHandle::of_scalar(&scope.peek_scalar(handles.object(owner)?, handles.sites.get(name)?)?)
    }

    /// Runs a callback of the host's, which may enter the context through `scope`. The values are lent to it as handles.
    /// It gives what the callback passed to `trufa_return`.
    pub(crate) fn call_back(
        self,
        scope: &mut Scope,
        values: Vec<Value>,
        callback: impl FnOnce(&[ValueHandle]) -> trufa::Result<()>,
    ) -> trufa::Result<Vec<Value>> {
        let lock = self.lock()?;
        let state = lock.state();
        let handles = state.handles.borrow_mut().add_all(values)?;
        state.returned.borrow_mut().push(Vec::new());
        state.scope.set(Some(NonNull::from(scope)));
        let outcome = callback(&handles);
        state.scope.set(None);
        // The callback may have released some, which does no harm.
        handles.into_iter().for_each(|handle| _ = state.handles.borrow_mut().release(handle));
        let returned = state.returned.borrow_mut().pop();
        outcome.map(|()| returned.unwrap_or_default())
    }

    /// It takes no lock and allocates nothing. False if there is no such context.
    pub(crate) fn interrupt(self) -> bool {
        let slot = &SLOTS[self.index()];
        slot.visitors.fetch_add(1, Ordering::SeqCst);
        // SAFETY: a state is freed only once its slot has no visitors.
        let is_live = self.find().map(|state| unsafe { state.as_ref() }.interrupter.interrupt()).is_some();
        slot.visitors.fetch_sub(1, Ordering::SeqCst);
        is_live
    }

    pub(crate) fn free(self) -> Result<()> {
        let (lock, session) = (self.lock()?, self.enter()?);
        if !session.state().returned.borrow().is_empty() {
            return Err(Failure::new(TRUFA_BUSY, "a context cannot be freed by its own callback"));
        } else if session.state().runs_finalizers {
            // SAFETY: the session's own way in is not used again. Only a stop gets past a finalizer.
            _ = unsafe { &mut *session.state().context.get() }.finalize();
        }
        drop(session);
        let slot = &SLOTS[self.index()];
        slot.id.store(0, Ordering::SeqCst);
        drop(lock);
        while slot.visitors.load(Ordering::SeqCst) > 0 {
            std::thread::yield_now();
        }
        // SAFETY: it came from a box, and no handle leads to it any more.
        drop(unsafe { Box::from_raw(slot.state.swap(ptr::null_mut(), Ordering::Relaxed)) });
        SUPPLY.lock().free.push(self.index());
        Ok(())
    }
}

/// Runs the body of an exported function in a context.
#[inline(always)]
pub(crate) fn with_context(context: ContextHandle, body: impl FnOnce(&mut Session) -> Result<()>) -> Status {
    guarded(
        #[inline(always)]
        || body(&mut context.enter()?),
    )
}

impl Drop for Session {
    #[inline(always)]
    fn drop(&mut self) {
        self.state().scope.set(Some(self.scope));
    }
}

impl Deref for Session {
    type Target = Scope;

    #[inline(always)]
    fn deref(&self) -> &Scope {
        // SAFETY: the session has taken the only way in.
        unsafe { self.scope.as_ref() }
    }
}

impl DerefMut for Session {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scope {
        // SAFETY: as above.
        unsafe { self.scope.as_mut() }
    }
}
