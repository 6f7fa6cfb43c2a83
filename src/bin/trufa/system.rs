//! Signals, and C's standard streams, which scripts use too.

#![expect(unsafe_code)]

use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;

use trufa::Interrupter;

unsafe extern "C" {
    #[cfg_attr(target_vendor = "apple", link_name = "__stdinp")]
    static stdin: *mut libc::FILE;
}

/// With whether scripts may catch Ctrl-C.
static INTERRUPTER: OnceLock<(Interrupter, bool)> = OnceLock::new();

enum SignalAction {
    Default,
    Interrupt,
}

fn set_signal_action(signal: c_int, action: SignalAction) {
    let handler = match action {
        SignalAction::Default => libc::SIG_DFL,
        SignalAction::Interrupt => interrupt as extern "C" fn(c_int) as libc::sighandler_t,
    };
    // SAFETY: `interrupt` is async-signal-safe. There is no `SA_RESTART`, so that a blocked read returns.
    unsafe {
        let mut handling: libc::sigaction = std::mem::zeroed();
        (handling.sa_sigaction, handling.sa_flags) = (handler, libc::SA_RESETHAND);
        libc::sigaction(signal, &handling, ptr::null_mut());
    }
}

extern "C" fn interrupt(_: c_int) {
    match INTERRUPTER.get() {
        Some((interrupter, true)) => interrupter.raise(),
        Some((interrupter, false)) => interrupter.interrupt(),
        None => {}
    }
}

/// Has Ctrl-C go to `interrupter` inside [`interruptibly`], and a closed pipe end the process as it does a C program.
pub fn set_up_signals(interrupter: Interrupter, is_catchable: bool) {
    _ = INTERRUPTER.set((interrupter, is_catchable));
    set_signal_action(libc::SIGPIPE, SignalAction::Default);
}

/// Runs `body` so that the first Ctrl-C stops the script, and a second the process.
pub fn interruptibly<T>(body: impl FnOnce() -> T) -> T {
    set_signal_action(libc::SIGINT, SignalAction::Interrupt);
    let result = body();
    set_signal_action(libc::SIGINT, SignalAction::Default);
    result
}

/// Writes out what scripts have printed, so that what follows comes after it.
pub fn flush() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// The next line, without its line feed, from the buffer that `io.read` shares.
pub fn read_line() -> Option<Vec<u8>> {
    // SAFETY: C opens the stream before `main`, and scripts cannot close it.
    let mut bytes = std::iter::from_fn(|| u8::try_from(unsafe { libc::fgetc(stdin) }).ok()).peekable();
    bytes.peek()?;
    Some(bytes.take_while(|&byte| byte != b'\n').collect())
}
