//! Ctrl-C, which Python only notes until its main thread next runs Python code.
//!
//! A handler of ours stands in front of Python's and counts presses. While the main thread is using contexts, a watcher
//! looks at that count and interrupts the script. It also puts the handler back, which `signal.signal` replaces, as
//! Jupyter and asyncio do all the time. So a call costs a few plain stores, and no system call.
//!
//! A press stops every call that the main thread has in progress, each when its script next runs. Those calls need not
//! nest, since greenlets can take turns, so none knows of another.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use trufa::{GlobalMutex, Interrupter};

/// No one notices this delay, and the watcher's work is lost in the noise.
const TICK: Duration = Duration::from_millis(10);
/// The watcher ends after this many ticks without a call.
const IDLE_TICKS: u32 = 50;

static FORKS: AtomicU64 = AtomicU64::new(0);
static PYTHON_HANDLER: AtomicUsize = AtomicUsize::new(0);
static PRESSES: AtomicU64 = AtomicU64::new(0);
/// [`PRESSES`] at the start of the main thread's last call.
static PRESSES_SEEN: AtomicU64 = AtomicU64::new(0);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static WAS_CALLED: AtomicBool = AtomicBool::new(false);
/// The context whose script the main thread is running. It is followed only under [`aiming`].
static RUNNING: AtomicPtr<Target> = AtomicPtr::new(ptr::null_mut());

fn aiming() -> impl Sized {
    static AIMING: GlobalMutex<()> = GlobalMutex::new(());
    AIMING.lock()
}

thread_local! {
    static IS_MAIN_THREAD: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Asks the interpreter whether this thread handles signals. `threading` cannot say, since gevent replaces its ids.
#[cold]
fn detect_main_thread(py: Python) -> PyResult<bool> {
    // The call changes nothing: another thread gets a `ValueError`, and the main one a `TypeError` for the handler.
    let refusal = py.import("_signal")?.call_method1("signal", (libc::SIGINT, py.None())).err();
    let is_main_thread = refusal.is_some_and(|refusal| refusal.is_instance_of::<PyTypeError>(py));
    IS_MAIN_THREAD.set(Some(is_main_thread));
    Ok(is_main_thread)
}

/// How many forks lie between this process and the one that imported the module.
#[inline(always)]
pub fn forks() -> u64 {
    FORKS.load(Relaxed)
}

pub fn prepare() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        IS_WATCHED.store(false, Relaxed);
        if IS_MAIN_THREAD.replace(Some(true)) != Some(true) {
            RUNNING.store(ptr::null_mut(), Relaxed);
        }
    }
    // SAFETY: the handler only uses atomics and a thread-local cell.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

extern "C" fn on_interrupt(signal: c_int) {
    // SAFETY: this is installed only after Python's handler, which has this type, was stored there.
    let python: extern "C" fn(c_int) = unsafe { std::mem::transmute(PYTHON_HANDLER.load(Acquire)) };
    python(signal);
    PRESSES.fetch_add(1, Release);
}

/// The start of the executable or library that holds `address`.
fn object_of(address: usize) -> Option<usize> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` only looks the address up, and fills `found` if it succeeds.
    unsafe { (libc::dladdr(address as _, found.as_mut_ptr()) != 0).then(|| found.assume_init().dli_fbase.addr()) }
}

/// Puts our handler in front of Python's. Any other is left alone, so an ignored signal stays ignored.
fn install_handler() {
    let exchange = |new: Option<&libc::sigaction>| {
        let mut old = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: zeros are a valid action, and `new` is one that the system gave, or that with our handler.
        unsafe {
            libc::sigaction(libc::SIGINT, new.map_or(ptr::null(), ptr::from_ref), old.as_mut_ptr());
            old.assume_init()
        }
    };
    let (found, ours) = (exchange(None), on_interrupt as *const () as usize);
    let python = || object_of(pyo3::ffi::PyErr_CheckSignals as *const () as usize);
    let is_pythons = || object_of(found.sa_sigaction).is_some_and(|object| Some(object) == python());
    if found.sa_sigaction != ours && found.sa_flags & libc::SA_SIGINFO == 0 && is_pythons() {
        PYTHON_HANDLER.store(found.sa_sigaction, Release);
        let replaced = exchange(Some(&libc::sigaction { sa_sigaction: ours, ..found }));
        // The main thread has changed it meanwhile.
        if replaced.sa_sigaction != found.sa_sigaction {
            exchange(Some(&replaced));
        }
    }
}

/// Does one tick's work, and returns whether the main thread has used a context since the last.
fn tick() -> bool {
    std::thread::sleep(TICK);
    if RUNNING.load(Relaxed).is_null() {
        return WAS_CALLED.swap(false, Relaxed);
    }
    install_handler();
    // It is read first, so that a call that is found running has yet to see it at its end.
    let presses = PRESSES.load(Acquire);
    if presses != PRESSES_SEEN.load(Relaxed) {
        let _aiming = aiming();
        // SAFETY: a target takes the lock before it goes, by which time it is not running.
        if let Some(target) = unsafe { RUNNING.load(Acquire).as_ref() } {
            target.stop_if_pressed(presses);
        }
    }
    true
}

fn watch() {
    loop {
        while (0..IDLE_TICKS).any(|_| tick()) {}
        // A call that began just now may still have seen the flag set, so look once more.
        IS_WATCHED.store(false, Relaxed);
        if !tick() || IS_WATCHED.swap(true, Relaxed) {
            return;
        }
    }
}

#[cold]
fn start_watching() {
    if !IS_WATCHED.swap(true, Relaxed) {
        install_handler();
        // Without a thread scripts still run, and Ctrl-C waits for them.
        _ = trufa::spawn_background(std::thread::Builder::new().name("trufa-ctrl-c".into()), watch);
    }
}

/// A context, as Ctrl-C stops it.
pub struct Target {
    pub interrupter: Interrupter,
    /// Whether the call in progress is the main thread's, which alone gets `KeyboardInterrupt`.
    is_exposed: AtomicBool,
    /// [`PRESSES`] at the start of that call.
    presses: AtomicU64,
    is_hit: AtomicBool,
}

impl Target {
    pub fn new(interrupter: Interrupter) -> Target {
        Target { interrupter, is_exposed: false.into(), presses: 0.into(), is_hit: false.into() }
    }

    /// Starts an outermost session.
    #[inline(always)]
    pub fn begin(&self, py: Python) -> PyResult<()> {
        let is_exposed = IS_MAIN_THREAD.get().map_or_else(|| detect_main_thread(py), Ok)?;
        let presses = PRESSES.load(Relaxed);
        self.is_exposed.store(is_exposed, Relaxed);
        self.presses.store(presses, Relaxed);
        if is_exposed && presses != PRESSES_SEEN.load(Relaxed) {
            PRESSES_SEEN.store(presses, Relaxed);
            py.check_signals()?;
        }
        Ok(())
    }

    /// Its script is about to run, or to go on.
    #[inline(always)]
    pub fn aim(&self) {
        if self.is_exposed.load(Relaxed) {
            RUNNING.store(ptr::from_ref(self).cast_mut(), Release);
            WAS_CALLED.store(true, Relaxed);
            if !IS_WATCHED.load(Relaxed) {
                start_watching();
            }
            self.stop_if_pressed(PRESSES.load(Relaxed));
        }
    }

    /// Python is about to run.
    #[inline(always)]
    pub fn rest(&self) {
        if self.is_exposed.load(Relaxed) {
            RUNNING.store(ptr::null_mut(), Release);
        }
    }

    #[inline(always)]
    fn stop_if_pressed(&self, presses: u64) {
        if presses > self.presses.load(Relaxed) {
            self.is_hit.store(true, Relaxed);
            self.interrupter.interrupt();
        }
    }

    /// Ends any session, and runs Python's handler if Ctrl-C was pressed meanwhile.
    #[inline(always)]
    pub fn end(&self, py: Python) -> PyResult<()> {
        if PRESSES.load(Relaxed) == self.presses.load(Relaxed) || !self.is_exposed.load(Relaxed) {
            return Ok(());
        }
        let aiming = aiming();
        if self.is_hit.swap(false, Relaxed) {
            self.interrupter.withdraw();
        }
        drop(aiming);
        py.check_signals()
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        drop(aiming());
    }
}
