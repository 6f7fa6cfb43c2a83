//! Running scripts, and the host's functions that they call.

#![expect(unsafe_code)]

use std::ffi::{OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use trufa::{Scope, Value, Variadic};

use crate::arguments::{Destructor, UserData, array, c_string, required, text};
use crate::messages::{MemberHandle, member_of};
use crate::registry::{ContextHandle, Session, with_context};
use crate::status::{Failure, Result, Status, TRUFA_INVALID_ARGUMENT, outcome_of};
use crate::value::{ValueHandle, give_value, trufa_nil};

/// A function that scripts call. It may use the context, and has at least 256 KiB of stack.
///
/// The arguments are released when it returns. It gives results with trufa_return(). To raise an error it returns
/// trufa_fail(), or the status of a call that has just failed.
pub type Function = Option<
    unsafe extern "C" fn(
        context: ContextHandle,
        data: *mut c_void,
        arguments: *const ValueHandle,
        count: usize,
    ) -> Status,
>;

impl Session {
    /// # Safety
    /// There are that many.
    pub(crate) unsafe fn import_all(&self, values: *const ValueHandle, count: usize) -> Result<Vec<Value>> {
        // SAFETY: the caller's promise.
        unsafe { array(values, count) }?.iter().map(|&value| self.import(value)).collect()
    }

    /// Makes a call, and writes its first `wanted` results.
    ///
    /// # Safety
    /// There is room for that many, unless `results` is null.
    pub(crate) unsafe fn take_all(
        &mut self,
        results: *mut ValueHandle,
        wanted: usize,
        call: impl FnOnce(&mut Scope) -> trufa::Result<Variadic>,
    ) -> Result<()> {
        required((wanted == 0 || !results.is_null()).then_some(()))?;
        let mut values = call(self)?.0.into_iter();
        for index in 0..wanted {
            let value = values.next().map_or(Ok(trufa_nil()), |value| self.export(value))?;
            // SAFETY: the caller's promise.
            unsafe { results.add(index).write(value) };
        }
        Ok(())
    }
}

/// Compiles `length` bytes of Lua to a function, without running it. Messages refer to it as `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_load(
    context: ContextHandle,
    name: *const c_char,
    source: *const c_char,
    length: usize,
    function: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller passes a string, and that many bytes.
    give_value(context, function, |cx| Ok(unsafe { cx.load(text(name)?, array(source.cast::<u8>(), length)?) }?))
}

/// Compiles a file to a function, whether or not scripts may read files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_load_file(
    context: ContextHandle,
    path: *const c_char,
    function: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller passes a string.
    give_value(context, function, |cx| Ok(cx.load_file(OsStr::from_bytes(unsafe { c_string(path) }?.to_bytes()))?))
}

/// Runs a string of Lua, and gives its first result. `result` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_eval(
    context: ContextHandle,
    name: *const c_char,
    source: *const c_char,
    result: *mut ValueHandle,
) -> Status {
    // SAFETY: the caller passes two strings, and room for a value or null.
    with_context(context, |cx| unsafe {
        let (name, source) = (text(name)?, c_string(source)?.to_bytes());
        cx.take_all(result, usize::from(!result.is_null()), |cx| cx.eval(name, source))
    })
}

/// Calls a function with `count` arguments, and writes `wanted` results. As in Lua, missing ones are nil and extra ones
/// are dropped. An empty array may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_call(
    context: ContextHandle,
    callee: ValueHandle,
    arguments: *const ValueHandle,
    count: usize,
    results: *mut ValueHandle,
    wanted: usize,
) -> Status {
    // SAFETY: the caller passes arrays of those lengths.
    with_context(context, |cx| unsafe {
        let (callee, arguments) = (cx.import(callee)?, cx.import_all(arguments, count)?);
        cx.take_all(results, wanted, |cx| cx.call(&callee, Variadic(arguments)))
    })
}

/// `owner:member(arguments...)`, otherwise as trufa_call().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_invoke_member(
    context: ContextHandle,
    owner: ValueHandle,
    member: MemberHandle,
    arguments: *const ValueHandle,
    count: usize,
    results: *mut ValueHandle,
    wanted: usize,
) -> Status {
    // SAFETY: the caller passes arrays of those lengths.
    with_context(context, |cx| unsafe {
        let (owner, member, arguments) = (cx.import(owner)?, member_of(member)?, cx.import_all(arguments, count)?);
        cx.take_all(results, wanted, |cx| cx.invoke_member(&owner, member, Variadic(arguments)))
    })
}

/// Makes an instance of a class: calls a type or anything else that can be called, and otherwise its `new`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_instantiate(
    context: ContextHandle,
    maker: ValueHandle,
    arguments: *const ValueHandle,
    count: usize,
    instance: *mut ValueHandle,
) -> Status {
    // SAFETY: the caller passes that many arguments, and room for a value.
    with_context(context, |cx| unsafe {
        let (maker, arguments) = (cx.import(maker)?, cx.import_all(arguments, count)?);
        cx.take_all(instance, 1, |cx| Ok(Variadic(vec![cx.instantiate(&maker, Variadic(arguments))?])))
    })
}

/// The table of globals.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_globals(context: ContextHandle, table: Option<&mut MaybeUninit<ValueHandle>>) -> Status {
    give_value(context, table, |cx| Ok(cx.globals()))
}

/// Has `require(name)` give `module`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_add_module(context: ContextHandle, name: *const c_char, module: ValueHandle) -> Status {
    with_context(context, |cx| {
        // SAFETY: the caller passes a string.
        let (name, module) = (unsafe { text(name) }?, cx.import(module)?);
        Ok(cx.add_module(name, module)?)
    })
}

/// Makes a Lua function that calls `callback`. The function takes `data`, even if this fails, and gives it to
/// `destructor`, which may be null, when it is collected or its context is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_new_function(
    context: ContextHandle,
    callback: Function,
    data: *mut c_void,
    destructor: Destructor,
    function: Option<&mut MaybeUninit<ValueHandle>>,
) -> Status {
    // SAFETY: the caller's promise.
    let data = unsafe { UserData::new(data, destructor) };
    give_value(context, function, |cx| {
        let callback = required(callback)?;
        Ok(cx.function(move |scope: &mut Scope, arguments: Variadic| {
            let results = context.call_back(scope, arguments.0, |arguments| {
                // SAFETY: the caller passes a function that takes these.
                outcome_of(|| unsafe { callback(context, data.get(), arguments.as_ptr(), arguments.len()) })
            });
            results.map(Variadic)
        })?)
    })
}

/// Adds a result to those of the trufa_function that is running. The handle stays the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_return(context: ContextHandle, result: ValueHandle) -> Status {
    with_context(context, |cx| {
        let idle = || Failure::new(TRUFA_INVALID_ARGUMENT, "no function of the host's is running");
        cx.state().returned.borrow_mut().last_mut().ok_or_else(idle)?.push(cx.import(result)?);
        Ok(())
    })
}
