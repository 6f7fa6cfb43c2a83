//! Catches a C++ exception that leaves a C call, through the Itanium unwinding ABI.
//!
//! Compiled code and Trufa's stacks have no unwind tables, so each call goes through a routine in `sysv` that has them.
//! Its personality routine is [`handle_unwind`], and its language-specific data is the address of its landing pad.
//! Other exceptions, such as a Rust panic, and forced unwinding are not caught.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::platform::library::LoadedObject;

const ACTION_SEARCH_PHASE: c_int = 1;
const ACTION_HANDLER_FRAME: c_int = 4;
const REASON_HANDLER_FOUND: c_int = 6;
const REASON_INSTALL_CONTEXT: c_int = 7;
const REASON_CONTINUE_UNWIND: c_int = 8;

/// The start of `_Unwind_Exception`.
#[repr(C)]
pub struct Exception {
    _class: u64,
    /// A function of the C++ runtime that threw the exception.
    cleanup: *const c_void,
}

unsafe extern "C" {
    fn _Unwind_GetLanguageSpecificData(context: *mut c_void) -> *mut c_void;
    fn _Unwind_SetIP(context: *mut c_void, address: usize);
    fn _Unwind_DeleteException(exception: *mut Exception);
}

thread_local! {
    /// Passes the exception to the landing pad. `_Unwind_SetGR` would abort if the library that threw it has its own
    /// statically linked unwinder.
    static CAUGHT_EXCEPTION: Cell<*mut Exception> = const { Cell::new(ptr::null_mut()) };
}

/// The personality routine.
///
/// # Safety
/// Only the unwinder may call it, for a frame whose language-specific data is its landing pad.
pub unsafe extern "C" fn handle_unwind(
    _version: c_int,
    actions: c_int,
    class: u64,
    exception: *mut Exception,
    context: *mut c_void,
) -> c_int {
    let is_cpp = matches!(class.to_be_bytes(), [.., b'C', b'+', b'+', _]);
    if is_cpp && actions & ACTION_SEARCH_PHASE != 0 {
        REASON_HANDLER_FOUND
    } else if is_cpp && actions & ACTION_HANDLER_FRAME != 0 {
        CAUGHT_EXCEPTION.set(exception);
        // SAFETY: the caller guarantees that `context` is the unwinder's, and that the data is a landing pad.
        unsafe { _Unwind_SetIP(context, _Unwind_GetLanguageSpecificData(context).addr()) };
        REASON_INSTALL_CONTEXT
    } else {
        REASON_CONTINUE_UNWIND
    }
}

/// Destroys the caught exception as an empty `catch (...)` does, and sets `has_thrown`.
///
/// # Safety
/// Only a landing pad may call it, once.
pub unsafe extern "C" fn finish_catch(has_thrown: &AtomicUsize) {
    let exception = CAUGHT_EXCEPTION.replace(ptr::null_mut());
    // SAFETY: `handle_unwind` has just stored this live exception, and the functions belong to its runtime.
    unsafe {
        match find_catch_functions((*exception).cleanup) {
            Some((begin_catch, end_catch)) => {
                begin_catch(exception);
                end_catch();
            }
            // Unlike a catch, this does not decrement `std::uncaught_exceptions()`.
            None => _Unwind_DeleteException(exception),
        }
    }
    has_thrown.store(1, Relaxed);
}

type BeginCatch = unsafe extern "C" fn(*mut Exception) -> *mut c_void;
type EndCatch = unsafe extern "C" fn();

/// `__cxa_begin_catch` and `__cxa_end_catch` of the loaded library that contains `address`, if it exports them.
fn find_catch_functions(address: *const c_void) -> Option<(BeginCatch, EndCatch)> {
    let library = LoadedObject::find_containing(address.addr())?;
    let (begin, end) = (library.find_own_symbol(c"__cxa_begin_catch")?, library.find_own_symbol(c"__cxa_end_catch")?);
    // SAFETY: the C++ ABI specifies the types of the two functions.
    Some(unsafe { (transmute::<NonNull<c_void>, BeginCatch>(begin), transmute::<NonNull<c_void>, EndCatch>(end)) })
}
