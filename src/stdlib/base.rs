//! The global functions.

use super::buffer::Buffer;
use super::io::Stream;
use super::support::{CallExt, library_entry, put, put_all, put_string};
use super::{Grants, State, collector, load};
use crate::heap::{Closure, Event, Gc, Table, Value, tag};
use crate::numeral;
use crate::runtime::{Call, ErrorKind, Handler, Raised, Result, Returned, Vm, builtin};

pub fn open(vm: &mut Vm, grants: Grants, globals: Gc<Table>) -> Result<()> {
    let functions = [
        library_entry!("assert", assert),
        library_entry!("collectgarbage", collector::collectgarbage),
        library_entry!("error", error),
        library_entry!("getmetatable", getmetatable),
        library_entry!("ipairs", ipairs),
        ("next", next_function()),
        library_entry!("pairs", pairs),
        library_entry!("pcall", pcall),
        library_entry!("print", print),
        library_entry!("rawequal", rawequal),
        library_entry!("rawget", rawget),
        library_entry!("rawlen", rawlen),
        library_entry!("rawset", rawset),
        library_entry!("select", select),
        library_entry!("setmetatable", setmetatable),
        library_entry!("tonumber", tonumber),
        library_entry!("tostring", tostring),
        library_entry!("type", type_of),
        library_entry!("warn", warn),
        library_entry!("xpcall", xpcall),
    ];
    put_all(vm, globals, &functions)?;
    let loaders = [
        ("load", true, builtin!("load", load::load)),
        ("dofile", grants.files, builtin!("dofile", load::dofile)),
        ("loadfile", grants.files, builtin!("loadfile", load::loadfile)),
    ];
    for (name, _, loader) in loaders.into_iter().filter(|loader| loader.1) {
        let loader = vm.heap.bind(loader, &[globals.into()]);
        put(vm, globals, name, loader)?;
    }
    put_string(vm, globals, "_VERSION", "Lua 5.4")?;
    vm.warn = write_warning;
    (vm.next_function, vm.ipairs_step) = (next_function().into(), ipairs_step_function().into());
    Ok(())
}

fn next_function() -> Gc<Closure> {
    builtin!("next", next)
}

fn ipairs_step_function() -> Gc<Closure> {
    builtin!("ipairs.step", ipairs_step)
}

/// Raises `error`. A string gets the position of `level` before it, if that is positive.
pub fn raise_at(vm: &mut Vm, error: Value, level: i64) -> Raised {
    match error.as_string() {
        Some(text) if level > 0 && vm.kind_of(error) != ErrorKind::Memory => {
            vm.fail_with_bytes(vm.kind_of(error), level as usize, text)
        }
        _ => vm.raise(error),
    }
}

fn assert(call: &mut Call) -> Result<Returned> {
    match (call.any(1)?.is_truthy(), call.count()) {
        (true, 1) => Ok(call.arg(1).into()),
        (true, _) => call.return_args(0),
        (false, 1) => Err(call.vm.fail("assertion failed!")),
        (false, _) => Err(raise_at(call.vm, call.arg(2), 1)),
    }
}

fn error(call: &mut Call) -> Result<Returned> {
    let (error, level) = (call.arg(1), call.int_or(2, 1)?);
    Err(raise_at(call.vm, error, level))
}

/// Calls argument 1 with the arguments from `first` on.
#[inline(always)]
fn protected_call(call: &mut Call, handler: Handler, first: usize) -> Result<Returned> {
    let (callee, arguments) = (call.arg(1), call.args().skip(first - 1));
    call.vm.protected_results(handler, |vm| vm.call_yieldable(callee, arguments))
}

fn pcall(call: &mut Call) -> Result<Returned> {
    call.any(1)?;
    protected_call(call, Handler::None, 2)
}

fn xpcall(call: &mut Call) -> Result<Returned> {
    let handler = call.arg(2).as_function().ok_or_else(|| call.expected(2, "function"))?;
    protected_call(call, Handler::Function(handler.into()), 3)
}

pub fn getmetatable(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    if matches!(value.kind(), tag::NATIVE | tag::CTYPE) {
        // As in LuaJIT, a metatype is fixed and hidden.
        return call.text(b"ffi");
    }
    let disguise = call.vm.metamethod(value, Event::Metatable);
    Ok(if disguise.is_nil() { call.vm.metatable(value).into() } else { disguise.into() })
}

/// Argument 2 as a metatable or nil.
#[inline]
pub fn new_metatable(call: &mut Call) -> Result<Option<Gc<Table>>> {
    match call.arg(2).as_table() {
        None if call.count() < 2 || !call.arg(2).is_nil() => Err(call.expected(2, "nil or table")),
        metatable => Ok(metatable),
    }
}

fn setmetatable(call: &mut Call) -> Result<Returned> {
    let (table, metatable) = (call.table(1)?, new_metatable(call)?);
    if !call.vm.metamethod(table.into(), Event::Metatable).is_nil() {
        return Err(call.vm.fail("cannot change a protected metatable"));
    }
    call.vm.check_not_frozen(table)?;
    table.set_metatable(&mut call.vm.heap, metatable);
    Ok(table.into())
}

fn rawequal(call: &mut Call) -> Result<Returned> {
    Ok(call.any(1)?.raw_equals(call.any(2)?).into())
}

fn rawget(call: &mut Call) -> Result<Returned> {
    Ok(call.table(1)?.raw_get(call.any(2)?).into())
}

fn rawlen(call: &mut Call) -> Result<Returned> {
    let value = call.arg(1);
    let length = value.as_table().map(|table| table.len()).or_else(|| Some(value.as_string()?.len() as i64));
    Ok(length.ok_or_else(|| call.expected(1, "table or string"))?.into())
}

fn rawset(call: &mut Call) -> Result<Returned> {
    let (table, key, value) = (call.table(1)?, call.any(2)?, call.any(3)?);
    table.raw_set(&mut call.vm.heap, key, value).map_err(|error| call.vm.refuse(error))?;
    Ok(table.into())
}

fn next(call: &mut Call) -> Result<Returned> {
    let table = call.table(1)?;
    let Some(position) = table.position_after(call.arg(2)) else {
        return Err(call.vm.fail_here(ErrorKind::Runtime, "invalid key to 'next'"));
    };
    table.entry_from(position).map_or(Ok(Value::NIL.into()), |(_, key, value)| call.all(&[key, value]))
}

/// The length of a native array, and none for any other value.
#[inline]
fn native_length(vm: &mut Vm, value: Value) -> Result<Option<i64>> {
    if value.kind() != tag::NATIVE {
        return Ok(None);
    }
    Ok((vm.native_ops.operate)(vm, Event::Len, value, value)?.and_then(Value::as_int))
}

fn pairs(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    let handler = call.vm.metamethod(value, Event::Pairs);
    if !handler.is_nil() {
        call.vm.call_yieldable(handler, [value][..].into())?;
        call.vm.results.resize(3, Value::NIL);
        return Ok(Returned::RESULTS);
    }
    if native_length(call.vm, value)?.is_some() {
        return ipairs(call);
    } else if let Some(view) = value.as_native()
        && let Some(iterator) = crate::interop::iterate_members(call.vm, view)?
    {
        return call.all(&[iterator, value, Value::NIL]);
    }
    call.all(&[next_function().into(), value, Value::NIL])
}

fn ipairs(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    let before_first = if native_length(call.vm, value)?.is_some() { -1 } else { 0 };
    call.all(&[ipairs_step_function().into(), value, Value::int(before_first)])
}

fn ipairs_step(call: &mut Call) -> Result<Returned> {
    let (owner, index) = (call.arg(1), call.int(2)?.wrapping_add(1));
    let element = match native_length(call.vm, owner)? {
        Some(length) if index >= length => None,
        Some(_) => Some(call.vm.index(owner, index.into())?),
        None => Some(super::table::get(call.vm, owner, index)?).filter(|element| !element.is_nil()),
    };
    element.map_or(Ok(Value::NIL.into()), |element| call.all(&[index.into(), element]))
}

fn select(call: &mut Call) -> Result<Returned> {
    let count = call.count() as i64;
    if call.arg(1).as_string().is_some_and(|text| text.as_bytes(&call.vm.heap).starts_with(b"#")) {
        return Ok((count - 1).into());
    }
    let index = call.int(1)?;
    let first = if index < 0 { count + index } else { index.min(count) };
    call.require(first >= 1, 1, "index out of range")?;
    call.return_args(first as usize)
}

fn tonumber(call: &mut Call) -> Result<Returned> {
    if call.arg(2).is_nil() {
        return Ok(call.any(1)?.coerce_to_number().into());
    }
    let base = call.int(2)?;
    let text = call.arg(1).as_string().ok_or_else(|| call.expected(1, "string"))?;
    call.require((2..=36).contains(&base), 2, "base out of range")?;
    let (negative, digits) = numeral::split_sign(text.as_bytes(&call.vm.heap));
    let magnitude = digits.iter().try_fold(0i64, |sum, &byte| {
        Some(sum.wrapping_mul(base).wrapping_add(char::from(byte).to_digit(base as u32)?.into()))
    });
    Ok(magnitude.filter(|_| !digits.is_empty()).map(|int| if negative { int.wrapping_neg() } else { int }).into())
}

fn tostring(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    Ok(call.vm.stringify(value)?.into())
}

fn type_of(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    let kind = value.kind() as usize;
    if let Some(name) = State::of(call.vm).type_names[kind] {
        return Ok(name.into());
    }
    let name = call.vm.heap.permanent_name(value.type_name());
    State::of(call.vm).type_names[kind] = Some(name);
    Ok(name.into())
}

fn print(call: &mut Call) -> Result<Returned> {
    let arguments = call.args();
    Buffer::with(call.vm, |vm, line| {
        let printer = State::of(vm).printer.clone();
        for (index, value) in arguments.iter().enumerate() {
            if printer.is_none() && !vm.metamethod(value, Event::ToString).is_nil() {
                // The handler may print too, or fail.
                _ = Stream::stdout().write(line.bytes());
                line.room(vm, 0)?.clear();
            }
            let text = vm.stringify(value)?;
            line.push(vm, &b"\t"[..index.min(1)])?;
            line.push(vm, text)?;
        }
        line.push(vm, b"\n")?;
        match printer {
            Some(printer) => printer(vm, line.bytes())?,
            // As in `lua5.4`, `print` does not report a failure to write.
            None => _ = Stream::stdout().write(line.bytes()).and_then(|()| Stream::stdout().flush()),
        }
        Ok(Returned::NONE)
    })
}

fn warn(call: &mut Call) -> Result<Returned> {
    let parts = (1..=call.count().max(1)).map(|n| call.bytes(n)).collect::<Result<Vec<_>>>()?;
    match parts[..] {
        [b"@on"] => State::of(call.vm).warnings = true,
        [b"@off"] => State::of(call.vm).warnings = false,
        [[b'@', ..]] => {}
        _ => Buffer::with(call.vm, |vm, message| {
            parts.iter().try_for_each(|part| message.push(vm, part)).map(|()| (vm.warn)(vm, message.bytes()))
        })?,
    }
    Ok(Returned::NONE)
}

fn write_warning(vm: &mut Vm, message: &[u8]) {
    if State::of(vm).warnings {
        _ = Stream::stderr().write(&[b"Lua warning: ", message, b"\n"].concat());
    }
}
