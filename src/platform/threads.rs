//! Starts Trufa's background threads, so that they neither starve behind the host's threads nor take its signals.
//!
//! A new thread inherits its creator's scheduling policy, CPU affinity and signal mask. Behind a pinned real-time thread
//! that spins in a script, it would never run.

#![expect(unsafe_code)]

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::{Builder, JoinHandle};

/// Starts a thread with the normal scheduling policy that receives no asynchronous signal.
pub fn spawn_background(builder: Builder, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let thread = with_signals_blocked(|| builder.spawn(body))?;
    if get_realtime_priority() > 0 {
        set_priority(&thread, libc::SCHED_OTHER, 0);
        allow_every_cpu(&thread);
    }
    Ok(thread)
}

/// Runs `spawn` with the asynchronous signals blocked, so that the threads that it starts inherit that mask.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are valid, and the calls change only this thread's mask.
    unsafe {
        let (mut blocked, mut previous) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        result
    }
}

/// The calling thread's real-time priority, or 0 under any other policy.
pub fn get_realtime_priority() -> i32 {
    // SAFETY: the kernel writes one `sched_param`, for which zeros are valid. musl has no wrapper for the call.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_sched_getparam, 0, &mut parameters);
        parameters.sched_priority
    }
}

/// Lets `thread` preempt real-time threads of up to `priority`. If the system refuses that, `thread` gets `priority`
/// itself, and runs on any CPU that they leave free.
pub fn raise_priority_above(thread: &JoinHandle<()>, priority: i32) {
    if !set_priority(thread, libc::SCHED_FIFO, priority + 1) {
        set_priority(thread, libc::SCHED_FIFO, priority);
        allow_every_cpu(thread);
    }
}

/// Returns whether the system accepted `policy` and `priority`.
fn set_priority(thread: &JoinHandle<()>, policy: i32, priority: i32) -> bool {
    // SAFETY: the thread has been neither joined nor detached, and zeros are a valid `sched_param`.
    unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority;
        libc::pthread_setschedparam(thread.as_pthread_t() as _, policy, &parameters) == 0
    }
}

/// The kernel intersects the mask with the CPUs of the process's control group.
fn allow_every_cpu(thread: &JoinHandle<()>) {
    #[cfg(target_os = "linux")]
    // SAFETY: the thread has been neither joined nor detached, and any bytes are a valid `cpu_set_t`.
    unsafe {
        let cpus = [u64::MAX; size_of::<libc::cpu_set_t>() / 8];
        libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size_of_val(&cpus), cpus.as_ptr().cast());
    }
}
