//! The `debug` library. Whatever changes what compiled code may have relied on discards that code first.

mod hooks;
mod info;
mod variables;

use super::Grants;
use super::base::new_metatable;
use super::io::Stream;
use super::support::{CallExt, table_of};
use crate::heap::{Gc, Table, Value};
use crate::nodes;
use crate::runtime::{Call, Handler, Result, Returned, StackFrame, ThreadRef, Vm};
use crate::stdlib::support::library_entry;

/// What `setcstacklimit` reports. As in `lua5.4`, it cannot be changed.
const NATIVE_DEPTH: i64 = 200;

/// Without the grant the library has only `traceback`, which reads no variable and changes nothing.
pub fn open(vm: &mut Vm, grants: Grants) -> Result<Gc<Table>> {
    let traceback = library_entry!("debug.traceback", traceback);
    if !grants.debug {
        return table_of(vm, &[traceback]);
    }
    let functions = [
        library_entry!("debug.debug", console),
        library_entry!("debug.gethook", hooks::gethook),
        library_entry!("debug.getinfo", info::getinfo),
        library_entry!("debug.getlocal", variables::getlocal),
        library_entry!("debug.getmetatable", getmetatable),
        library_entry!("debug.getregistry", |call: &mut Call| Ok(call.vm.registry.into())),
        library_entry!("debug.getupvalue", variables::getupvalue),
        library_entry!("debug.getuservalue", |call: &mut Call| call.int_or(2, 1).map(|_| Value::NIL.into())),
        library_entry!("debug.setcstacklimit", |call: &mut Call| call.int(1).map(|_| NATIVE_DEPTH.into())),
        library_entry!("debug.sethook", hooks::sethook),
        library_entry!("debug.setlocal", variables::setlocal),
        library_entry!("debug.setmetatable", setmetatable),
        library_entry!("debug.setupvalue", variables::setupvalue),
        library_entry!("debug.setuservalue", setuservalue),
        traceback,
        library_entry!("debug.upvalueid", variables::upvalueid),
        library_entry!("debug.upvaluejoin", variables::upvaluejoin),
    ];
    table_of(vm, &functions)
}

/// The thread that an optional first argument names, and the number of the argument after it.
fn subject(call: &Call) -> (ThreadRef, usize) {
    call.arg(1).as_thread().map_or((call.vm.thread, 1), |thread| (thread, 2))
}

/// The frame of `thread` at `level`, which may be out of range.
#[inline(always)]
fn find_frame(vm: &Vm, thread: ThreadRef, level: i64) -> Option<StackFrame<'_>> {
    vm.iter_frames(thread).nth(usize::try_from(level).ok()?)
}

fn getmetatable(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    Ok(call.vm.metatable(value).into())
}

fn setmetatable(call: &mut Call) -> Result<Returned> {
    let (value, metatable) = (call.arg(1), new_metatable(call)?);
    value.as_table().map_or(Ok(()), |table| call.vm.check_not_frozen(table))?;
    let is_set = call.vm.set_metatable(value, metatable);
    call.require(is_set, 1, "the metatable of native data is fixed")?;
    Ok(value.into())
}

/// No userdata has user values.
fn setuservalue(call: &mut Call) -> Result<Returned> {
    call.int_or(3, 1)?;
    call.arg(1).as_userdata().ok_or_else(|| call.expected(1, "userdata"))?;
    call.any(2).map(|_| Value::NIL.into())
}

fn traceback(call: &mut Call) -> Result<Returned> {
    let (thread, n) = subject(call);
    let message = call.arg(n);
    let mut text = match call.vm.coerce_to_string(message) {
        Some(message) => [message.as_bytes(&call.vm.heap), b"\n"].concat(),
        None if message.is_nil() => Vec::new(),
        None => return Ok(message.into()),
    };
    let level = call.int_or(n + 1, (thread == call.vm.thread).into())?;
    text.extend(call.vm.format_traceback(thread, level as usize));
    call.text(&text)
}

/// `debug.debug`: runs lines from the standard input until `cont`.
fn console(call: &mut Call) -> Result<Returned> {
    let mut input = Stream::stdin();
    loop {
        _ = Stream::stderr().write(b"lua_debug> ");
        let line = match input.read_line() {
            Ok(b"" | b"cont\n") | Err(_) => return Ok(Returned::NONE),
            Ok(line) => line,
        };
        let run = |vm: &mut Vm| nodes::load(vm, line, b"=(debug command)").and_then(|chunk| vm.call(chunk.into(), &[]));
        if let Err(error) = call.vm.protect(Handler::None, run)? {
            _ = Stream::stderr().write(&[call.vm.stringify(error)?.as_bytes(&call.vm.heap), b"\n"].concat());
        }
    }
}
