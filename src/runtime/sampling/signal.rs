//! Routes the samples of each thread's timer to the context that the thread is running.
//!
//! Only threads that have run a sampled script have a timer. The signal handler reads no Lua state, and writes only to
//! the inbox of that context.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::io;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::PERIOD;
use super::inbox::Inbox;
use crate::platform::errno::Errno;
use crate::platform::fork::Generation;
use crate::platform::sampling_timer::{SampleHandler, SamplingTimer};

/// A context keeps the timers of this many threads, so that an executor can move it around cheaply.
const MOST_THREADS: usize = 64;

thread_local! {
    static LISTENING: Cell<*const Inbox> = const { Cell::new(ptr::null()) };
    /// Unique to the thread once it has had a timer. Unlike its id or an address, it is never reused.
    static SERIAL: Cell<u64> = const { Cell::new(0) };
    /// All the contexts that a thread runs share its timer. A child of `fork` inherits the entry but not the timer.
    static TIMER: RefCell<Option<(Generation, Weak<SamplingTimer>)>> = const { RefCell::new(None) };
}

struct InboxHandler;

// SAFETY: `Inbox::add` takes no lock and does not allocate, and `LISTENING` has no lazy initializer.
unsafe impl SampleHandler for InboxHandler {
    fn record_sample(address: usize, period_count: u64) {
        // SAFETY: `LISTENING` points to an inbox only while `listening` borrows it.
        if let Some(inbox) = unsafe { LISTENING.get().as_ref() } {
            inbox.add(address, period_count);
        }
    }
}

/// The timers of the threads that have run one context.
#[derive(Default)]
pub struct Timers {
    newest_thread: Cell<Option<(u64, Generation)>>,
    held: RefCell<Vec<Arc<SamplingTimer>>>,
}

impl Timers {
    /// Sees to it that this thread has a timer.
    #[inline]
    pub fn cover_this_thread(&self) -> io::Result<()> {
        let is_covered = self.newest_thread.get() == Some((SERIAL.get(), Generation::get_current()));
        if is_covered { Ok(()) } else { self.move_here() }
    }

    #[cold]
    fn move_here(&self) -> io::Result<()> {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        if SERIAL.get() == 0 {
            SERIAL.set(THREADS.fetch_add(1, Relaxed));
        }
        // A thread that cannot have a timer is not asked again at each call.
        let generation = Generation::get_current();
        self.newest_thread.set(Some((SERIAL.get(), generation)));
        let entry = TIMER.try_with(|timer| timer.borrow().clone()).map_err(io::Error::other)?;
        let running = entry.filter(|entry| entry.0 == generation).and_then(|entry| entry.1.upgrade());
        let timer = running.map_or_else(|| SamplingTimer::start::<InboxHandler>(PERIOD).map(Arc::new), Ok)?;
        TIMER.set(Some((generation, Arc::downgrade(&timer))));
        let mut held = self.held.borrow_mut();
        held.retain(|other| !Arc::ptr_eq(other, &timer));
        if held.len() == MOST_THREADS {
            held.remove(0);
        }
        held.push(timer);
        Ok(())
    }
}

/// Sends this thread's samples to `inbox` while `body` runs.
#[inline]
pub fn listening<T>(inbox: &Inbox, body: impl FnOnce() -> T) -> T {
    struct RestoreInbox(*const Inbox);
    impl Drop for RestoreInbox {
        fn drop(&mut self) {
            LISTENING.set(self.0);
        }
    }
    let _restore = RestoreInbox(LISTENING.replace(inbox));
    body()
}

/// Puts `errno` back when it is dropped.
pub struct KeptErrno(c_int);

impl KeptErrno {
    pub fn new() -> KeptErrno {
        KeptErrno(Errno::locate().get())
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        Errno::locate().set(self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// The fallback must work where `perf` events do too.
    #[test]
    fn a_ticking_timer_samples_running_code_and_leaves_sleep_alone() {
        let waiting = AtomicUsize::new(0);
        // SAFETY: the count outlives the inbox.
        let inbox = unsafe { Inbox::new(&waiting) };
        let _timer = SamplingTimer::start_on_cpu_clock::<InboxHandler>(PERIOD).unwrap();
        listening(&inbox, || {
            while waiting.load(Relaxed) == 0 {
                std::hint::spin_loop();
            }
            // SAFETY: this only sleeps.
            assert_eq!(unsafe { libc::usleep(30_000) }, 0);
        });
        let mut periods = 0;
        inbox.drain(|_, count| periods += count);
        assert!(periods > 0 && waiting.load(Relaxed) == 0);
    }
}
