//! Status codes, and each thread's last error.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use trufa::{Error, ErrorKind};

use crate::arguments::c_text;
use crate::registry::ContextHandle;
use crate::value::{ValueHandle, give_value};

/// TRUFA_OK, or what went wrong.
pub type Status = i32;

pub const TRUFA_OK: Status = 0;
/// A script called `error`, or broke one of Lua's rules.
pub const TRUFA_RUNTIME: Status = 1;
/// A script or a declaration does not parse.
pub const TRUFA_SYNTAX: Status = 2;
/// The memory limit was reached, or the system had no more.
pub const TRUFA_MEMORY: Status = 3;
/// trufa_interrupt() stopped the script.
pub const TRUFA_INTERRUPTED: Status = 4;
/// The script ran past its deadline.
pub const TRUFA_TIMEOUT: Status = 5;
/// The value has no members, elements or address, cannot be called, or is read-only.
pub const TRUFA_UNSUPPORTED_MESSAGE: Status = 6;
/// There is no member of that name.
pub const TRUFA_UNKNOWN_IDENTIFIER: Status = 7;
/// A value has the wrong type, or does not fit.
pub const TRUFA_UNSUPPORTED_TYPE: Status = 8;
/// A call has the wrong number of arguments.
pub const TRUFA_ARITY: Status = 9;
/// An index is out of bounds.
pub const TRUFA_INVALID_INDEX: Status = 10;
/// The memory was lent, and the loan has ended.
pub const TRUFA_EXPIRED: Status = 11;
/// The context is in the middle of something that does not allow this call, or another thread is using it.
pub const TRUFA_BUSY: Status = 12;
/// A function of the host's failed, or a file could not be read.
pub const TRUFA_HOST: Status = 13;
/// A handle is null, has been released, or belongs to another context.
pub const TRUFA_INVALID_HANDLE: Status = 14;
/// A pointer is null, a name is not UTF-8, or an option is unknown.
pub const TRUFA_INVALID_ARGUMENT: Status = 15;
/// A fault in Trufa itself.
pub const TRUFA_INTERNAL: Status = 16;

const KINDS: [(Status, ErrorKind); 13] = [
    (TRUFA_RUNTIME, ErrorKind::Runtime),
    (TRUFA_SYNTAX, ErrorKind::Syntax),
    (TRUFA_MEMORY, ErrorKind::Memory),
    (TRUFA_INTERRUPTED, ErrorKind::Interrupted),
    (TRUFA_TIMEOUT, ErrorKind::Timeout),
    (TRUFA_UNSUPPORTED_MESSAGE, ErrorKind::UnsupportedMessage),
    (TRUFA_UNKNOWN_IDENTIFIER, ErrorKind::UnknownIdentifier),
    (TRUFA_UNSUPPORTED_TYPE, ErrorKind::UnsupportedType),
    (TRUFA_ARITY, ErrorKind::Arity),
    (TRUFA_INVALID_INDEX, ErrorKind::InvalidIndex),
    (TRUFA_EXPIRED, ErrorKind::Expired),
    (TRUFA_BUSY, ErrorKind::Borrowed),
    (TRUFA_HOST, ErrorKind::Host),
];

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    status: Status,
    error: Error,
}

impl Failure {
    #[cold]
    pub(crate) fn new(status: Status, message: impl Display) -> Failure {
        let kind = KINDS.iter().find(|known| known.0 == status).map_or(ErrorKind::Host, |known| known.1);
        Failure { status, error: Error::new(kind, message) }
    }

    /// Makes it the thread's last error.
    #[cold]
    #[inline(never)]
    pub(crate) fn report(self) -> Status {
        let Failure { status, error } = self;
        let (message, traceback) = (c_text(&error.message()), c_text(error.traceback().unwrap_or_default()));
        let serial = failures() + 1;
        _ = LAST.try_with(|last| last.replace(Some(Reported { serial, status, error, message, traceback })));
        status
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Failure {
        let status = KINDS.iter().find(|known| known.1 == error.kind()).map_or(TRUFA_RUNTIME, |known| known.0);
        Failure { status, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        failure.error
    }
}

struct Reported {
    serial: u64,
    status: Status,
    error: Error,
    message: CString,
    traceback: CString,
}

thread_local! {
    static LAST: RefCell<Option<Reported>> = const { RefCell::new(None) };
}

fn last<T>(read: impl FnOnce(&Reported) -> T) -> Option<T> {
    LAST.try_with(|last| last.borrow().as_ref().map(read)).ok().flatten()
}

fn failures() -> u64 {
    last(|last| last.serial).unwrap_or(0)
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => TRUFA_OK,
        Ok(Err(failure)) => failure.report(),
        Err(_) => Failure::new(TRUFA_INTERNAL, "internal error in Trufa; see stderr for details").report(),
    }
}

/// Runs the host's callback. If it fails with the status of the last call that it made, that error goes on.
pub(crate) fn outcome_of(callback: impl FnOnce() -> Status) -> trufa::Result<()> {
    let before = failures();
    match callback() {
        TRUFA_OK => Ok(()),
        status => Err(last(|last| (last.serial > before && last.status == status).then(|| last.error.clone()))
            .flatten()
            .unwrap_or_else(|| Failure::new(status, format_args!("host function failed with status {status}")).error)),
    }
}

/// The message of this thread's last failure, or "". It is the library's, and lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_error_message() -> *const c_char {
    last(|last| last.message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The script's calls that were in progress at that failure, or "". It lasts as long as the message.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_error_traceback() -> *const c_char {
    last(|last| last.traceback.as_ptr()).unwrap_or(c"".as_ptr())
}

/// What the script raised at that failure, such as the table in `error { code = 7 }`, or nil.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_error_value(context: ContextHandle, value: Option<&mut MaybeUninit<ValueHandle>>) -> Status {
    give_value(context, value, |cx| {
        Ok(cx.convert(&last(|last| last.error.value().cloned()).flatten().unwrap_or_default())?)
    })
}

/// For a callback to return: raises `message` in the script. It returns `status`, or TRUFA_HOST if that is TRUFA_OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_fail(status: Status, message: *const c_char) -> Status {
    // SAFETY: the caller passes a string or null.
    let message = if message.is_null() { c"host function failed" } else { unsafe { CStr::from_ptr(message) } };
    Failure::new(if status == TRUFA_OK { TRUFA_HOST } else { status }, message.to_string_lossy()).report()
}
