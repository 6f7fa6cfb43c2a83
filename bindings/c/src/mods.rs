//! Environments, frozen tables and coroutines.

#![expect(unsafe_code)]

use std::ffi::c_char;
use std::mem::MaybeUninit;

use trufa::{CoroutineStatus, Resumed, Variadic};

use crate::arguments::{array, text};
use crate::messages::ask;
use crate::registry::{ContextHandle, with_context};
use crate::status::Status;
use crate::value::{ValueHandle, give_value};

/// The coroutine has not started, or has yielded.
pub const TRUFA_COROUTINE_SUSPENDED: u32 = 0;
/// Its code is running, or has called the callback that is.
pub const TRUFA_COROUTINE_RUNNING: u32 = 1;
/// It has resumed another.
pub const TRUFA_COROUTINE_NORMAL: u32 = 2;
/// It has returned, failed or been closed.
pub const TRUFA_COROUTINE_DEAD: u32 = 3;

/// A table of globals for trufa_load_in(), with its own copy of each library that the context was granted.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_new_environment(
    context: ContextHandle,
    environment: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, environment, |cx| Ok(cx.create_environment()?))
}

/// As trufa_load(), for a chunk whose globals are `environment`. That may be any table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_load_in(
    context: ContextHandle,
    environment: ValueHandle,
    name: *const c_char,
    source: *const c_char,
    length: usize,
    function: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, function, |cx| {
        // SAFETY: the caller guarantees that `name` is a string and that `source` has `length` bytes.
        let (name, source) = unsafe { (text(name)?, array(source.cast::<u8>(), length)?) };
        let environment = cx.import(environment)?;
        Ok(cx.load_in(&environment, name, source)?)
    })
}

/// Makes every later store to `table` fail with TRUFA_UNSUPPORTED_MESSAGE. The tables that it holds stay writable.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_freeze_table(context: ContextHandle, table: ValueHandle) -> Status {
    with_context(context, |cx| {
        let table = cx.import(table)?;
        Ok(cx.freeze_table(&table)?)
    })
}

/// Whether `value` is a frozen table.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_is_frozen(
    context: ContextHandle,
    value: ValueHandle,
    answer: Option<&mut MaybeUninit<bool>>,
) -> Status {
    ask(context, value, answer, |cx, value| Ok(cx.is_frozen(value)))
}

/// A suspended coroutine, whose first resume calls `function`.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_new_coroutine(
    context: ContextHandle,
    function: ValueHandle,
    coroutine: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    give_value(context, coroutine, |cx| {
        let function = cx.import(function)?;
        Ok(cx.create_coroutine(&function)?)
    })
}

/// Runs a coroutine until it yields or returns, and writes those values as trufa_call() writes results. It is then
/// suspended if it yielded, and otherwise dead. An error closes it, and trufa_error_traceback() has its traceback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_resume_coroutine(
    context: ContextHandle,
    coroutine: ValueHandle,
    arguments: *const ValueHandle,
    argument_count: usize,
    results: *mut ValueHandle,
    result_count: usize,
) -> Status {
    // SAFETY: the caller guarantees that `arguments` and `results` have those lengths.
    with_context(context, |cx| unsafe {
        let (coroutine, arguments) = (cx.import(coroutine)?, cx.import_all(arguments, argument_count)?);
        cx.take_all(results, result_count, |cx| match cx.resume_coroutine(&coroutine, Variadic(arguments))? {
            Resumed::Yielded(values) | Resumed::Returned(values) => Ok(values),
        })
    })
}

/// Runs the pending `__close` handlers of a suspended or dead coroutine, which is then dead. Releasing it runs none.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_close_coroutine(context: ContextHandle, coroutine: ValueHandle) -> Status {
    with_context(context, |cx| {
        let coroutine = cx.import(coroutine)?;
        Ok(cx.close_coroutine(&coroutine)?)
    })
}

/// Writes one of TRUFA_COROUTINE_*.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_get_coroutine_status(
    context: ContextHandle,
    coroutine: ValueHandle,
    status: Option<&mut MaybeUninit<u32>>,
) -> Status {
    ask(context, coroutine, status, |cx, coroutine| {
        Ok(match cx.get_coroutine_status(coroutine)? {
            CoroutineStatus::Suspended => TRUFA_COROUTINE_SUSPENDED,
            CoroutineStatus::Running => TRUFA_COROUTINE_RUNNING,
            CoroutineStatus::Normal => TRUFA_COROUTINE_NORMAL,
            CoroutineStatus::Dead => TRUFA_COROUTINE_DEAD,
        })
    })
}
