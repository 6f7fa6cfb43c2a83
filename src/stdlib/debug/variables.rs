//! Locals and upvalues, by number.

#![expect(unsafe_code)]

use super::{find_frame, subject};
use crate::heap::{Closure, Gc, Upvalue, Value, tag};
use crate::nodes::{Op, Proto, ProtoRef, naming};
use crate::runtime::{Call, Result, Returned, StackFrame, ThreadRef, Vm};
use crate::stdlib::support::CallExt;

const LEVEL_OUT_OF_RANGE: &str = "level out of range";

/// What a frame has under one number.
struct Variable<'a> {
    name: &'a [u8],
    value: Value,
    /// Where it can be changed, if the frame's function can bear that.
    place: Option<*mut Value>,
}

/// `proto` is that of the frame's function.
#[inline(always)]
fn find<'a>(
    vm: &Vm,
    thread: ThreadRef,
    frame: &StackFrame,
    proto: Option<&'a ProtoRef>,
    number: i64,
) -> Option<Variable<'a>> {
    if number < 0 {
        let index = !number as usize;
        let (value, place) = (*frame.varargs().get(index)?, frame.get_vararg_base().wrapping_add(index));
        return Some(Variable { name: b"(vararg)", value, place: Some(place) });
    }
    let slot = (number as usize).checked_sub(1)?;
    let node = proto.and_then(|proto| Some((proto.tree()?, proto.tree()?.index_of(frame.site()?))));
    let temporary: &[u8] = if proto.is_some() { b"(temporary)" } else { b"(C temporary)" };
    let in_use = match node.map(|(tree, index)| tree.nodes[index].op) {
        Some(Op::Call { callee, .. }) => &frame.slots()[..frame.slots().len().min(callee.index())],
        _ => frame.slots(),
    };
    let Some(&value) = in_use.get(slot) else {
        let result =
            vm.get_transfer(thread, frame).and_then(|it| it.values.get((slot + 1).checked_sub(it.first)?).copied());
        let is_being_made = node.is_some_and(|(tree, index)| {
            !matches!(tree.nodes[index].op, Op::Call { .. }) && tree.nodes[index].op.writes().contains(&slot)
        });
        return Some(Variable { name: temporary, value: result.or(is_being_made.then_some(Value::NIL))?, place: None });
    };
    let name = proto.zip(node).and_then(|(proto, (_, index))| naming::local(proto, index, slot));
    if value.tag() == tag::INTERNAL {
        // A loop over `next` holds the position after its last key.
        let last = frame.slots()[slot - 1].as_table().zip((value.payload() as usize).checked_sub(1));
        let key = last.and_then(|(table, position)| table.entry_from(position)).map(|entry| entry.1);
        return Some(Variable { name: name.unwrap_or(temporary), value: key.into(), place: None });
    }
    // Running code may hold a pointer into a temporary's object, or count on its type.
    let can_change = name.is_some() || !value.is_reference() || value.tag() == tag::UPVALUE;
    let place = can_change.then(|| frame.get_base().wrapping_add(slot));
    Some(Variable { name: name.unwrap_or(temporary), value, place })
}

pub fn getlocal(call: &mut Call) -> Result<Returned> {
    let (thread, n) = subject(call);
    let number = call.int(n + 1)?;
    if let Some(function) = call.arg(n).as_function() {
        let proto = Proto::of(function);
        let name = proto.as_ref().and_then(|proto| get_parameter_name(proto, number));
        return name.map_or(Ok(Value::NIL.into()), |name| call.text(name));
    }
    let level = call.int(n)?;
    let Some(frame) = find_frame(call.vm, thread, level) else { return Err(call.bad_argument(n, LEVEL_OUT_OF_RANGE)) };
    let proto = Proto::of(frame.function);
    let Some(Variable { name, value, .. }) = find(call.vm, thread, &frame, proto.as_ref(), number) else {
        return Ok(Value::NIL.into());
    };
    let name = call.vm.heap.new_string(name);
    call.all(&[name.into(), value.as_upvalue().map_or(value, |shared| shared.value())])
}

fn get_parameter_name(proto: &Proto, number: i64) -> Option<&[u8]> {
    let chunk = (!proto.source.stripped).then_some(&proto.source.chunk)?;
    Some(&chunk[chunk[proto.function().parameters].get((number as usize).checked_sub(1)?)?.name])
}

pub fn setlocal(call: &mut Call) -> Result<Returned> {
    let (thread, n) = subject(call);
    let number = call.int(n + 1)?;
    let level = call.int(n)?;
    let Some(frame) = find_frame(call.vm, thread, level) else { return Err(call.bad_argument(n, LEVEL_OUT_OF_RANGE)) };
    let proto = Proto::of(frame.function);
    let variable = find(call.vm, thread, &frame, proto.as_ref(), number);
    let new = call.any(n + 2)?;
    let Some(Variable { name, value, place }) = variable else {
        return Ok(Value::NIL.into());
    };
    call.vm.discard_compiled_code();
    match (value.as_upvalue(), place) {
        (Some(shared), _) => shared.set(&mut call.vm.heap, new),
        // SAFETY: the place is a slot or an extra argument of a frame in progress.
        (None, Some(place)) => unsafe { place.write(new) },
        (None, None) => {}
    }
    call.vm.heap.barrier(thread.erase());
    call.text(name)
}

/// The function in argument `n`, and the index of the upvalue that the next argument numbers, if it has that.
fn upvalue_argument(call: &mut Call, n: usize) -> Result<Option<(Gc<Closure>, usize)>> {
    let index = (call.int(n + 1)? as usize).wrapping_sub(1);
    let function = call.arg(n).as_function().ok_or_else(|| call.expected(n, "function"))?;
    Ok((index < function.upvalue_count()).then_some((function, index)))
}

fn upvalue((function, index): (Gc<Closure>, usize)) -> Gc<Upvalue> {
    function.get_upvalue(index)
}

fn get_upvalue_name(proto: Option<&ProtoRef>, index: usize) -> &[u8] {
    match proto {
        Some(proto) if proto.source.stripped => b"(no name)",
        Some(proto) => &proto.source.chunk[proto.function().upvalues[index].name],
        None => b"",
    }
}

pub fn getupvalue(call: &mut Call) -> Result<Returned> {
    let Some(found) = upvalue_argument(call, 1)? else { return Ok(Returned::NONE) };
    let name = call.vm.heap.new_string(get_upvalue_name(Proto::of(found.0).as_ref(), found.1));
    call.all(&[name.into(), upvalue(found).value()])
}

pub fn setupvalue(call: &mut Call) -> Result<Returned> {
    let value = call.any(3).map(|_| call.arg(call.count()))?;
    let Some(found) = upvalue_argument(call, 1)? else { return Ok(Returned::NONE) };
    call.vm.distrust_upvalues();
    upvalue(found).set(&mut call.vm.heap, value);
    call.text(get_upvalue_name(Proto::of(found.0).as_ref(), found.1))
}

pub fn upvalueid(call: &mut Call) -> Result<Returned> {
    Ok(upvalue_argument(call, 1)?.map(|found| Value::light(upvalue(found).address())).into())
}

pub fn upvaluejoin(call: &mut Call) -> Result<Returned> {
    let mut argument = |n| upvalue_argument(call, n)?.ok_or_else(|| call.bad_argument(n + 1, "invalid upvalue index"));
    let ((function, index), source) = (argument(1)?, argument(3)?);
    call.require(function.is_script(), 1, "Lua function expected")?;
    call.require(source.0.is_script(), 3, "Lua function expected")?;
    call.vm.distrust_upvalues();
    function.join_upvalue(&mut call.vm.heap, index, upvalue(source));
    Ok(Returned::NONE)
}
