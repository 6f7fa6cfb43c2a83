//! `debug.getinfo`.

use super::{find_frame, subject};
use crate::heap::{Closure, Gc, Table, Value};
use crate::nodes::{Proto, ProtoRef};
use crate::runtime::{Call, Result, Returned, StackFrame, ThreadRef, Vm};
use crate::stdlib::support::{CallExt, put, put_string};

/// What `getinfo` reports about a frame. It is copied, since filling in the result needs the `Vm` mutably.
#[derive(Default)]
struct FrameInfo {
    line: Option<u32>,
    /// The role and the text of the name by which the function was called.
    name: Option<(&'static str, String)>,
    /// The number of the first value of a hook's call or return event, and the count of them.
    transfer: (usize, usize),
    is_tail_call: bool,
}

impl FrameInfo {
    fn read(vm: &Vm, thread: ThreadRef, frame: &StackFrame, options: &[u8]) -> FrameInfo {
        let name = options.contains(&b'n').then(|| frame.name()).flatten();
        let transfer = vm.get_transfer(thread, frame).filter(|transfer| !transfer.values.is_empty());
        FrameInfo {
            line: frame.line(),
            name: name.map(|name| (name.role, name.text.into_owned())),
            transfer: transfer.map_or((0, 0), |transfer| (transfer.first, transfer.values.len())),
            is_tail_call: frame.tail_called,
        }
    }
}

pub fn getinfo(call: &mut Call) -> Result<Returned> {
    let (thread, n) = subject(call);
    let options = call.optional_bytes(n + 1)?.unwrap_or(b"flnSrtu");
    call.require(!options.starts_with(b">"), n + 1, "invalid option '>'")?;
    let (function, frame) = match call.arg(n).as_function() {
        Some(function) => (function, FrameInfo::default()),
        None => {
            let level = call.int(n)?;
            let Some(frame) = find_frame(call.vm, thread, level) else { return Ok(Value::NIL.into()) };
            (frame.function, FrameInfo::read(call.vm, thread, &frame, options))
        }
    };
    let info = call.vm.heap.new_table();
    for option in options {
        let vm = &mut *call.vm;
        match option {
            b'S' => describe_source(vm, info, Proto::of(function))?,
            b'l' => put(vm, info, "currentline", frame.line.map_or(-1, i64::from))?,
            b'u' => describe_signature(vm, info, function)?,
            b'n' => {
                put_string(vm, info, "namewhat", frame.name.as_ref().map_or("", |(role, _)| role))?;
                frame.name.as_ref().map_or(Ok(()), |(_, text)| put_string(vm, info, "name", text))?;
            }
            b'r' => {
                put(vm, info, "ftransfer", frame.transfer.0 as i64)?;
                put(vm, info, "ntransfer", frame.transfer.1 as i64)?;
            }
            b't' => put(vm, info, "istailcall", frame.is_tail_call)?,
            b'L' => Proto::of(function).map_or(Ok(()), |proto| list_lines(vm, info, proto))?,
            b'f' => put(vm, info, "func", function)?,
            _ => return Err(call.bad_argument(n + 1, "invalid option")),
        }
    }
    Ok(info.into())
}

fn describe_source(vm: &mut Vm, info: Gc<Table>, proto: Option<ProtoRef>) -> Result<()> {
    let (source, short, first, last) = proto.as_ref().map_or((&b"=[C]"[..], "[C]", -1, -1), |proto| {
        let (source, function) = (&proto.source, proto.function());
        (&source.name, &source.short_name, function.first_line.into(), i64::from(function.last_line))
    });
    let what = match first {
        -1 => "C",
        0 => "main",
        _ => "Lua",
    };
    put_string(vm, info, "source", source)?;
    put_string(vm, info, "short_src", short)?;
    put(vm, info, "linedefined", first)?;
    put(vm, info, "lastlinedefined", last)?;
    put_string(vm, info, "what", what)
}

fn describe_signature(vm: &mut Vm, info: Gc<Table>, function: Gc<Closure>) -> Result<()> {
    let proto = Proto::of(function);
    put(vm, info, "nups", function.upvalue_count() as i64)?;
    put(vm, info, "nparams", proto.map_or(0, |proto| proto.parameters as i64))?;
    put(vm, info, "isvararg", proto.is_none_or(|proto| proto.function().is_vararg))
}

fn list_lines(vm: &mut Vm, info: Gc<Table>, proto: ProtoRef) -> Result<()> {
    let (active, node_count) = (vm.heap.new_table(), proto.lowered(vm)?.nodes.len());
    for index in (0..node_count).filter(|_| !proto.source.stripped) {
        let line = proto.lowered(vm)?.lines[index];
        let stored = active.set_int(&mut vm.heap, line.into(), Value::TRUE);
        vm.allocated(stored)?;
    }
    put(vm, info, "activelines", active)
}
