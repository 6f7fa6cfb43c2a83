//! The wall clock and the process's CPU clock, at the resolutions of C's `time` and `clock`.

#![expect(unsafe_code)]

/// Returns the seconds since 1970.
pub fn get_unix_time() -> i64 {
    // SAFETY: with a null argument, `time` only returns its result.
    unsafe { libc::time(std::ptr::null_mut()) }
}

/// Returns the CPU time that the process has used, truncated to microseconds.
pub fn get_cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    (time.tv_sec * 1_000_000 + time.tv_nsec / 1000) as f64 / 1e6
}
