//! Child processes and environment variables.

#![expect(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::io;
use std::ptr::NonNull;

/// How a child process ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ExitStatus {
    Exit(i32),
    Signal(i32),
}

impl ExitStatus {
    pub fn is_success(self) -> bool {
        self == ExitStatus::Exit(0)
    }

    /// Decodes the result of `system` or `pclose`.
    pub(super) fn from_wait_status(status: c_int) -> io::Result<ExitStatus> {
        match status {
            -1 => Err(io::Error::last_os_error()),
            _ if libc::WIFSIGNALED(status) => Ok(ExitStatus::Signal(libc::WTERMSIG(status))),
            _ => Ok(ExitStatus::Exit(libc::WEXITSTATUS(status))),
        }
    }
}

/// Runs a shell command and waits for it.
pub fn run_command(command: &CStr) -> io::Result<ExitStatus> {
    // SAFETY: `command` is a C string.
    ExitStatus::from_wait_status(unsafe { libc::system(command.as_ptr()) })
}

/// Passes the value of the environment variable `name` to `read`, without copying it.
pub fn with_environment_variable<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    // SAFETY: `name` and the value are C strings. Code that changes the environment, in Rust as in C, must guarantee
    // that nothing reads it meanwhile.
    unsafe { NonNull::new(libc::getenv(name.as_ptr())).map(|value| read(CStr::from_ptr(value.as_ptr()).to_bytes())) }
}
