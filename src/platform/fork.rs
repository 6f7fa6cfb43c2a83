//! Surviving `fork`, after which a child has none of its parent's other threads.
//!
//! Whatever leads to a thread of ours is a [`PerProcess`], which a child creates again. A fork waits for the work that is
//! [`Busy`] on such threads, so that the child finds its results, and for every [`GlobalMutex`], so that it finds none
//! locked. Other process-wide state is initialized without blocking, since a child could wait for that forever.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use once_cell::race::OnceBox;

/// A fork looks this often, and this many times, at whether the work is done. Other threads could add more for ever.
const PAUSE: Duration = Duration::from_micros(200);
const MAX_PAUSE_COUNT: usize = 10_000;

/// How many forks lie between this process and the one that first used the crate.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
static BUSY: AtomicUsize = AtomicUsize::new(0);
/// A thread with a [`ForkGuard`] holds this for reading, and a forking thread for writing.
static FORK_LOCK: RwLock<()> = RwLock::new(());

thread_local! {
    /// Whether this thread holds [`FORK_LOCK`]. Locking it again would deadlock behind a waiting writer.
    static HOLDS_FORK_LOCK: Cell<bool> = const { Cell::new(false) };
    /// It has no destructor, so that a thread can fork while it is exiting.
    static WRITE_GUARD: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    if !HOLDS_FORK_LOCK.get() {
        (0..MAX_PAUSE_COUNT).take_while(|_| BUSY.load(Ordering::Acquire) > 0).for_each(|_| std::thread::sleep(PAUSE));
        WRITE_GUARD.set(Some(ManuallyDrop::new(FORK_LOCK.write().unwrap_or_else(PoisonError::into_inner))));
        HOLDS_FORK_LOCK.set(true);
    }
}

extern "C" fn release_fork_lock() {
    if let Some(guard) = WRITE_GUARD.take() {
        HOLDS_FORK_LOCK.set(false);
        drop(ManuallyDrop::into_inner(guard));
    }
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    BUSY.store(0, Ordering::Relaxed);
    release_fork_lock();
}

/// Threads that race here may each register the handlers, which tolerate running twice for one fork.
fn register_handlers() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.load(Ordering::Acquire) {
        // SAFETY: in the child, the handlers use only atomics and thread-local cells.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(release_fork_lock), Some(in_child)) };
        IS_REGISTERED.store(true, Ordering::Release);
    }
}

/// Identifies a process among its ancestors and descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(usize);

impl Generation {
    #[inline]
    pub fn get_current() -> Generation {
        register_handlers();
        Generation(GENERATION.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == GENERATION.load(Ordering::Relaxed)
    }
}

/// State that only the first process to use it may use, such as a driver's.
#[derive(Debug, Default)]
pub struct ProcessClaim(OnceBox<Generation>);

impl ProcessClaim {
    pub const fn new() -> ProcessClaim {
        ProcessClaim(OnceBox::new())
    }

    /// Claims the state for this process. Returns `false` if an ancestor has claimed it.
    pub fn acquire(&self) -> bool {
        self.0.get_or_init(|| Box::new(Generation::get_current())).is_current()
    }

    pub fn is_inherited(&self) -> bool {
        self.0.get().is_some_and(|generation| !generation.is_current())
    }
}

/// Makes a `fork` on any other thread wait until it is dropped.
struct ForkGuard(Option<RwLockReadGuard<'static, ()>>);

impl ForkGuard {
    /// Waits for any `fork` in progress.
    fn acquire() -> ForkGuard {
        register_handlers();
        let is_outermost = !HOLDS_FORK_LOCK.replace(true);
        ForkGuard(is_outermost.then(|| FORK_LOCK.read().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        HOLDS_FORK_LOCK.set(self.0.is_none());
    }
}

/// A mutex for state that contexts share. A child of `fork` never finds it locked. It ignores poisoning.
/// A fork waits for it, so no host code may run while it is locked.
#[derive(Debug, Default)]
pub struct GlobalMutex<T>(Mutex<T>);

impl<T> GlobalMutex<T> {
    /// Creates an unlocked mutex.
    pub const fn new(value: T) -> GlobalMutex<T> {
        GlobalMutex(Mutex::new(value))
    }

    /// Guards of several such mutexes must be dropped in the reverse order of their creation.
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        let _fork = ForkGuard::acquire();
        GlobalMutexGuard { guard: self.0.lock().unwrap_or_else(PoisonError::into_inner), _fork }
    }
}

struct GlobalMutexGuard<'a, T> {
    guard: MutexGuard<'a, T>,
    _fork: ForkGuard,
}

impl<T> Deref for GlobalMutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for GlobalMutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// Work that has been handed to another thread, until this is dropped.
pub struct Busy(());

impl Busy {
    pub fn new() -> Busy {
        BUSY.fetch_add(1, Ordering::Relaxed);
        Busy(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Ordering::Release);
    }
}

struct Made<T> {
    generation: Generation,
    value: OnceLock<T>,
}

/// A value that each process makes when it first needs one. An ancestor's is leaked, since its threads are gone.
#[derive(Debug)]
pub struct PerProcess<T>(AtomicPtr<Made<T>>, PhantomData<OnceLock<T>>);

impl<T> PerProcess<T> {
    /// Creates it without a value.
    pub const fn new() -> PerProcess<T> {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// Returns this process's value, which `make` creates the first time.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        loop {
            let known = self.0.load(Ordering::Acquire);
            if let Some(made) = self.current(known) {
                return made.value.get_or_init(make);
            }
            let generation = Generation::get_current();
            let fresh = Box::into_raw(Box::new(Made { generation, value: OnceLock::new() }));
            if self.0.compare_exchange(known, fresh, Ordering::Release, Ordering::Relaxed).is_err() {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }

    fn current(&self, made: *mut Made<T>) -> Option<&Made<T>> {
        // SAFETY: what has been published is freed only when `self` is dropped.
        unsafe { made.as_ref() }.filter(|made| made.generation.is_current())
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> PerProcess<T> {
        PerProcess::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let made = *self.0.get_mut();
        if self.current(made).is_some() {
            // SAFETY: it came from a box, and nothing borrows it any more.
            drop(unsafe { Box::from_raw(made) });
        }
    }
}
