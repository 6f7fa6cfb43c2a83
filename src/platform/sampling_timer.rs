//! Interrupts one thread with a signal for each period of CPU time that it uses.
//!
//! The signal is one that the process does not handle. It goes only to threads that have a timer, and only while they
//! run, so no system call fails with `EINTR`.

#![expect(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::time::Duration;

use super::fork::{Generation, GlobalMutex};

/// By default the first is ignored, so a stray one harms nothing. The last is the one that other profilers want.
const SIGNALS: [c_int; 3] = [libc::SIGURG, libc::SIGVTALRM, libc::SIGPROF];

/// Receives the samples. A process has one handler, which its first timer installs.
///
/// # Safety
/// `record_sample` is async-signal-safe.
pub unsafe trait SampleHandler {
    /// Runs on the interrupted thread, which was at the instruction at `address` after `period_count` more periods.
    fn record_sample(address: usize, period_count: u64);
}

/// Samples the thread that started it, until it is dropped.
pub struct SamplingTimer(#[expect(dead_code, reason = "it is only held")] Timer);

impl SamplingTimer {
    /// Starts a `perf` event for the calling thread, or a timer on its CPU clock if the system refuses that.
    pub fn start<H: SampleHandler>(period: Duration) -> io::Result<SamplingTimer> {
        let signal = install_handler::<H>()?;
        if is_signal_blocked(signal) {
            return Err(io::Error::other(format!("this thread blocks signal {signal}")));
        }
        Timer::open_perf_event(signal, period).map(SamplingTimer).or_else(|_| Self::start_on_cpu_clock::<H>(period))
    }

    /// The fallback of [`SamplingTimer::start`].
    pub fn start_on_cpu_clock<H: SampleHandler>(period: Duration) -> io::Result<SamplingTimer> {
        Timer::create_cpu_clock_timer(install_handler::<H>()?, period).map(SamplingTimer)
    }
}

fn is_signal_blocked(signal: c_int) -> bool {
    // SAFETY: this only reads the thread's mask.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, signal) == 1
    }
}

fn check_status(status: c_int) -> io::Result<c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// # Safety
/// Only the kernel may call it, as an `SA_SIGINFO` handler.
unsafe extern "C" fn handle_signal<H: SampleHandler>(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both records.
    unsafe {
        let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let address = registers.gregs[libc::REG_RIP as usize];
        #[cfg(target_arch = "aarch64")]
        let address = registers.pc;
        // A timer's count of missed periods lies where a sender's user id does, and `libc` names only that.
        let missed = if (*info).si_code == libc::SI_TIMER { (*info).si_uid() } else { 0 };
        H::record_sample(address as usize, 1 + u64::from(missed));
    }
}

/// Takes a signal for the life of the process, since one may still be on its way when a timer is dropped.
fn install_handler<H: SampleHandler>() -> io::Result<c_int> {
    static TAKEN: GlobalMutex<Option<c_int>> = GlobalMutex::new(None);
    // SAFETY: the handler is async-signal-safe, and it replaces no other.
    let take = |&signal: &c_int| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        let is_free = libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL;
        action.sa_sigaction = handle_signal::<H> as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        is_free && libc::sigaction(signal, &action, ptr::null_mut()) == 0
    };
    let refusal = || io::Error::other("the process already handles SIGURG, SIGVTALRM and SIGPROF");
    let mut taken = TAKEN.lock();
    *taken = taken.or_else(|| SIGNALS.into_iter().find(take));
    taken.ok_or_else(refusal)
}

enum Timer {
    /// A `perf` event, which keeps to the period. Closing it stops it.
    PerfEvent(#[expect(dead_code, reason = "it is only held")] OwnedFd),
    /// A timer on the thread's CPU clock, which the kernel looks at only on its ticks: 100 to 1,000 times a second.
    /// Only the process that created it may delete it, since a child of `fork` reuses the id.
    CpuClock(libc::timer_t, Generation),
}

// SAFETY: both kinds are handles of the whole process, and nothing is done with them but dropping.
unsafe impl Send for Timer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Timer {}

impl Timer {
    fn open_perf_event(signal: c_int, period: Duration) -> io::Result<Timer> {
        /// The first version of `perf_event_attr`.
        #[repr(C)]
        struct Attributes {
            kind: u32,
            size: u32,
            config: u64,
            period: u64,
            formats: [u64; 2],
            flags: u64,
            rest: [u64; 2],
        }
        const SOFTWARE: u32 = 1;
        const TASK_CLOCK: u64 = 1;
        const USER_MODE_ONLY: u64 = 1 << 5 | 1 << 6;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: TASK_CLOCK,
            period: period.as_nanos() as u64,
            formats: [0; 2],
            flags: USER_MODE_ONLY,
            rest: [0; 2],
        };
        // SAFETY: each call gets the record that it expects, and the descriptor is new.
        unsafe {
            // A filter may end the process for a call that it does not allow.
            if libc::prctl(libc::PR_GET_SECCOMP) != 0 {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            let opened = libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, CLOSE_ON_EXEC);
            let event = OwnedFd::from_raw_fd(check_status(opened as c_int)?);
            check_status(libc::fcntl(event.as_raw_fd(), F_SETSIG, signal))?;
            check_status(libc::fcntl(event.as_raw_fd(), F_SETOWN_EX, &[F_OWNER_TID, libc::gettid()]))?;
            check_status(libc::fcntl(event.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
            Ok(Timer::PerfEvent(event))
        }
    }

    fn create_cpu_clock_timer(signal: c_int, period: Duration) -> io::Result<Timer> {
        let period = libc::timespec { tv_sec: period.as_secs() as _, tv_nsec: period.subsec_nanos().into() };
        // SAFETY: each call gets the record that it expects.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (std::mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::gettid();
            check_status(libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut id))?;
            let timer = Timer::CpuClock(id, Generation::get_current());
            let setting = libc::itimerspec { it_interval: period, it_value: period };
            check_status(libc::timer_settime(id, 0, &setting, ptr::null_mut())).map(|_| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Timer::CpuClock(id, generation) = *self
            && generation.is_current()
        {
            // SAFETY: the timer is this value's own.
            unsafe { libc::timer_delete(id) };
        }
    }
}
