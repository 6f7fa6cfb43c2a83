//! Stopping scripts, and bounding their memory.
//!
//! One thread for the process, started by the first deadline, sleeps until the next one and sets its context's poll word.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use super::{Result, Scope};
use crate::heap::Attention;
use crate::platform::fork::PerProcess;
use crate::platform::threads::{get_realtime_priority, raise_priority_above, spawn_background};

/// Stops a context's script from any thread. Get one from [`Scope::interrupter`].
#[derive(Clone, Debug)]
pub struct Interrupter {
    attention: Arc<Attention>,
    sleeper: Arc<Sleeper>,
}

/// The waker of a context's async call while that waits, and so does not poll.
#[derive(Default, Debug)]
pub(super) struct Sleeper {
    /// Spares an interrupt the lock unless there is a waker.
    is_waiting: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Sleeper {
    fn replace(&self, waker: Option<Waker>) -> Option<Waker> {
        let mut held = self.waker.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_waiting.store(waker.is_some(), Ordering::Relaxed);
        std::mem::replace(&mut held, waker)
    }
}

impl Interrupter {
    /// Makes the running call fail with [`ErrorKind::Interrupted`](super::ErrorKind::Interrupted), or the next one if
    /// none is running. Scripts cannot catch that, and the context stays usable.
    ///
    /// It wakes an async call that is waiting. Otherwise it is only atomic operations, so a signal handler may call it.
    pub fn interrupt(&self) {
        self.request(Attention::INTERRUPT);
    }

    /// Takes back an interrupt that came too late for the call that it was meant for.
    pub fn withdraw(&self) {
        self.attention.clear(Attention::INTERRUPT);
    }

    /// As [`Interrupter::interrupt`], but the error is an ordinary one, as Ctrl-C's is in `lua`: `pcall` catches it, and
    /// variables are closed. A script can therefore go on.
    pub fn raise(&self) {
        self.request(Attention::BREAK);
    }

    fn request(&self, bits: usize) {
        self.attention.request(bits);
        // Either this sees the waker, or whoever leaves it sees the request.
        fence(Ordering::SeqCst);
        if self.sleeper.is_waiting.load(Ordering::Relaxed) {
            self.sleeper.replace(None).into_iter().for_each(Waker::wake);
        }
    }
}

#[derive(Default)]
struct Alarms {
    /// By time, and by the address of the poll word, since each context has one deadline.
    pending: BTreeMap<(Instant, usize), Interrupter>,
    /// When the thread will next look, if it will.
    next_look: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    /// The highest real-time priority that `thread` has been set to preempt.
    preempted_priority: i32,
}

/// A thread's priority is read at most once in this period, since that takes a system call.
const PRIORITY_CHECK_PERIOD: Duration = Duration::from_millis(1);

impl Alarms {
    /// Starts the deadline thread if there is none, and lets it preempt the calling thread.
    fn prepare_thread(&mut self, now: Instant) {
        thread_local!(static LAST_PRIORITY_CHECK: Cell<Option<Instant>> = const { Cell::new(None) });
        if self.thread.is_none() {
            self.thread = spawn_background(Builder::new().name("trufa-deadlines".into()), watch).ok();
        } else if LAST_PRIORITY_CHECK.get().is_some_and(|checked| now - checked < PRIORITY_CHECK_PERIOD) {
            return;
        }
        LAST_PRIORITY_CHECK.set(Some(now));
        let priority = get_realtime_priority();
        if let Some(thread) = self.thread.as_ref().filter(|_| priority > self.preempted_priority) {
            raise_priority_above(thread, priority);
            self.preempted_priority = priority;
        }
    }
}

static ALARMS: PerProcess<(Mutex<Alarms>, Condvar)> = PerProcess::new();

fn earlier_alarm() -> &'static Condvar {
    &ALARMS.get_or_init(Default::default).1
}

fn alarms() -> MutexGuard<'static, Alarms> {
    ALARMS.get_or_init(Default::default).0.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch() {
    let mut alarms = alarms();
    loop {
        let now = Instant::now();
        if let Some(due) = alarms.pending.first_entry().filter(|alarm| alarm.key().0 <= now) {
            let alarm = due.remove();
            alarm.attention.request(Attention::DEADLINE);
            // A waker is the host's code, which may set a deadline itself, or panic.
            drop(alarms);
            _ = catch_unwind(AssertUnwindSafe(move || alarm.request(0)));
            alarms = self::alarms();
            continue;
        }
        alarms.next_look = alarms.pending.keys().next().map(|&(time, _)| time);
        alarms = match alarms.next_look {
            Some(time) => earlier_alarm().wait_timeout(alarms, time - now).unwrap_or_else(PoisonError::into_inner).0,
            None => earlier_alarm().wait(alarms).unwrap_or_else(PoisonError::into_inner),
        };
    }
}

/// An alarm that is set. Once this is dropped it cannot ring.
pub(super) struct Deadline((Instant, usize));

impl Deadline {
    fn set(time: Instant, alarm: Interrupter) -> Deadline {
        let key = (time, Arc::as_ptr(&alarm.attention).addr());
        let mut alarms = alarms();
        let now = Instant::now();
        alarms.prepare_thread(now);
        // A deadline that nothing can watch counts as passed, so that it never fails to hold.
        if alarms.thread.is_none() || time <= now {
            alarm.attention.request(Attention::DEADLINE);
            return Deadline(key);
        }
        alarms.pending.insert(key, alarm);
        if alarms.next_look.is_none_or(|next| time < next) {
            alarms.next_look = Some(time);
            earlier_alarm().notify_one();
        }
        Deadline(key)
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        let alarm = alarms().pending.remove(&self.0);
        drop(alarm);
    }
}

/// Puts a deadline back when a timed section ends, even by a panic.
struct Timed<'a> {
    scope: &'a mut Scope,
    outer: Option<Instant>,
}

impl Drop for Timed<'_> {
    fn drop(&mut self) {
        self.scope.set_deadline(self.outer);
    }
}

/// Limits.
impl Scope {
    /// A handle that stops this context's scripts from another thread.
    pub fn interrupter(&self) -> Interrupter {
        let sleeper = self.shared_state().sleeper.get_or_init(Arc::default).clone();
        Interrupter { attention: self.vm.heap.attention.clone(), sleeper }
    }

    /// Makes whatever runs at or after `deadline` fail with [`ErrorKind::Timeout`](super::ErrorKind::Timeout), until
    /// the deadline is moved or removed. Scripts cannot catch that. A host function is not cut short, but its caller is.
    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.state().deadline = None;
        self.vm.heap.attention.clear(Attention::DEADLINE);
        self.state().deadline = deadline.map(|time| Deadline::set(time, self.interrupter()));
    }

    /// Has a stop wake `waker`, or nothing.
    pub(super) fn wake_at_stop(&mut self, waker: Option<&Waker>) {
        // Without a sleeper there is neither an interrupter nor a deadline.
        let Some(sleeper) = self.shared_state().sleeper.get() else { return };
        sleeper.replace(waker.cloned());
        fence(Ordering::SeqCst);
        waker.into_iter().filter(|_| self.vm.is_stopping()).for_each(Waker::wake_by_ref);
    }

    /// What [`Scope::set_deadline`] was last given.
    pub fn deadline(&self) -> Option<Instant> {
        self.shared_state().deadline.as_ref().map(|deadline| deadline.0.0)
    }

    /// Runs `body` with a deadline `timeout` from now, or with the present one if that is sooner.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let mut cx = trufa::Context::new();
    /// let ran = cx.with_timeout(Duration::from_millis(5), |cx| cx.eval::<()>("spin", "while true do end"));
    /// assert_eq!(ran.unwrap_err().kind(), trufa::ErrorKind::Timeout);
    /// ```
    pub fn with_timeout<T>(&mut self, timeout: Duration, body: impl FnOnce(&mut Scope) -> T) -> T {
        let outer = self.deadline();
        self.set_deadline(Instant::now().checked_add(timeout).into_iter().chain(outer).min());
        body(Timed { scope: self, outer }.scope)
    }

    /// Makes scripts fail with [`ErrorKind::Memory`](super::ErrorKind::Memory) once [`Scope::used_memory`] reaches
    /// `bytes` and a full collection does not help. `None` removes the limit, even the default one.
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        self.vm.heap.limit = bytes.unwrap_or(usize::MAX);
        self.vm.heap.is_limit_default = false;
        self.vm.heap.repace();
    }

    /// What [`Scope::set_memory_limit`] was last given, or else the [default](super::ContextBuilder::memory_limit).
    pub fn memory_limit(&self) -> Option<usize> {
        Some(self.vm.heap.limit).filter(|&limit| limit != usize::MAX)
    }

    /// The bytes that count against the memory limit: objects, native data, types, stacks and code.
    pub fn used_memory(&self) -> usize {
        self.vm.heap.total_bytes()
    }

    /// Frees all that is unreachable, and runs the finalizers that are due.
    pub fn collect_garbage(&mut self) -> Result<()> {
        self.enter(|vm| vm.collect_all())
    }
}
