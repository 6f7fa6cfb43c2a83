//! The `coroutine` library.

use super::Grants;
use super::base::raise_at;
use super::support::{CallExt, library_entry, table_of};
use crate::heap::{Gc, Table, Value};
use crate::runtime::{Call, Result, Resumed, Returned, Status, Thread, ThreadRef, Vm, builtin};

pub fn open(vm: &mut Vm, _: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("coroutine.close", close),
        library_entry!("coroutine.create", |call: &mut Call| Ok(create(call)?.into())),
        library_entry!("coroutine.isyieldable", isyieldable),
        library_entry!("coroutine.resume", resume),
        library_entry!("coroutine.running", running),
        library_entry!("coroutine.status", status),
        library_entry!("coroutine.wrap", wrap),
        library_entry!("coroutine.yield", suspend),
    ];
    table_of(vm, &functions)
}

#[inline]
fn thread_argument(call: &mut Call) -> Result<ThreadRef> {
    call.arg(1).as_thread().ok_or_else(|| call.expected(1, "thread"))
}

fn create(call: &mut Call) -> Result<ThreadRef> {
    let function = call.arg(1).as_function().ok_or_else(|| call.expected(1, "function"))?;
    Ok(Thread::create(&mut call.vm.heap, function.into()))
}

fn resume(call: &mut Call) -> Result<Returned> {
    let thread = thread_argument(call)?;
    call.return_args(1)?;
    match call.vm.resume(thread)? {
        Resumed::Yielded | Resumed::Returned => Ok(call.vm.after_true()),
        Resumed::Failed(error) => call.all(&[Value::FALSE, error]),
    }
}

fn wrap(call: &mut Call) -> Result<Returned> {
    let thread = create(call)?;
    Ok(call.vm.heap.bind(builtin!(resume_wrapped), &[thread.into()]).into())
}

fn resume_wrapped(call: &mut Call) -> Result<Returned> {
    let thread = call.upvalue(0).as_thread().ok_or_else(|| call.vm.fail("cannot resume dead coroutine"))?;
    let was_suspended = thread.status() == Status::Suspended;
    call.return_args(0)?;
    let Resumed::Failed(mut error) = call.vm.resume(thread)? else { return Ok(Returned::RESULTS) };
    if was_suspended && thread.status() == Status::Dead {
        error = call.vm.close_thread(thread)?.into();
    }
    // Each level of nested coroutines copies the message to add its position.
    call.vm.poll_with_error(error)?;
    Err(raise_at(call.vm, error, 1))
}

fn suspend(call: &mut Call) -> Result<Returned> {
    call.return_args(0)?;
    call.vm.suspend()?;
    Ok(Returned::RESULTS)
}

fn status(call: &mut Call) -> Result<Returned> {
    let name = thread_argument(call)?.status().as_str();
    call.text(name.as_bytes())
}

fn running(call: &mut Call) -> Result<Returned> {
    call.all(&[call.vm.thread.into(), (call.vm.thread == call.vm.main_thread).into()])
}

fn isyieldable(call: &mut Call) -> Result<Returned> {
    let thread = if call.count() == 0 { call.vm.thread } else { thread_argument(call)? };
    Ok(thread.is_yieldable().into())
}

fn close(call: &mut Call) -> Result<Returned> {
    let thread = thread_argument(call)?;
    call.vm.close_coroutine(thread)?.map_or(Ok(true.into()), |error| call.all(&[Value::FALSE, error]))
}
