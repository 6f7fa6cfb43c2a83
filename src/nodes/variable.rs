//! Locals, upvalues, closures, `...` and to-be-closed variables.

#![expect(unsafe_code)]

use super::at::At;
use super::kind::{self, CONSTANT, IN_SLOT, Kind};
use super::node::{Exec, Flow, case, settled};
use super::op::SlotOffset;
use super::{Op, Operand, Owner, Wanted, naming};
use crate::heap::{BodyRef, Value};
use crate::runtime::Result;
use crate::runtime::link::get_varargs;

pub(super) fn specialize(at: &mut At) -> Exec {
    match at.node().op {
        Op::Move { from: Operand::Slot(_), .. } => case!(copy::<IN_SLOT>),
        Op::Move { .. } => case!(copy::<CONSTANT>),
        Op::LoadNil { .. } => case!(load_nil),
        Op::GetUpvalue { .. } => case!(get_upvalue),
        Op::SetUpvalue { .. } => settled!(set_upvalue_unguarded),
        Op::Capture { .. } => case!(capture),
        Op::GetCaptured { .. } => case!(get_captured),
        Op::SetCaptured { .. } => settled!(set_captured_unguarded),
        Op::Closure { .. } => case!(closure),
        Op::Vararg { wanted: Wanted::All, .. } => {
            // SAFETY: only a vararg function has this node.
            let length = unsafe { get_varargs(at.base()) }.len();
            at.record(|_, profile| profile.lengths.note(length));
            settled!(all_varargs)
        }
        Op::Vararg { .. } => case!(vararg),
        Op::Close { .. } => settled!(close_nothing),
        _ => Exec::GENERAL,
    }
}

#[inline(always)]
pub(super) fn copy<const FROM: u8>(at: &mut At<kind::Move<FROM>>) -> Flow {
    let kind::Move { to, from } = at.operands();
    at.give(to, at.operand(from))
}

#[inline(always)]
pub(super) fn load_nil(at: &mut At<kind::LoadNil>) -> Flow {
    let kind::LoadNil { first, count } = at.operands();
    spill(at, first, count.into(), &[]);
    at.next()
}

/// Fills `count` slots from `values`, and with nil where those run out.
#[inline(always)]
pub(super) fn spill(at: &At<impl Kind>, first: SlotOffset, count: usize, values: &[Value]) {
    for index in 0..count {
        // SAFETY: a reference to a value holds one, and the slots lie in the frame. Volatile, since a call to `memset`
        // costs more than these few stores.
        unsafe {
            at.address(first)
                .add(index)
                .write_volatile(values.get(index).map_or(Value::NIL, |value| Value::load(value)))
        };
    }
}

#[inline(always)]
pub(super) fn get_upvalue(at: &mut At<kind::GetUpvalue>) -> Flow {
    let kind::GetUpvalue { to, index } = at.operands();
    at.give(to, at.upvalue(index).value())
}

#[inline(always)]
fn set_upvalue_unguarded(at: &mut At<kind::SetUpvalue>) -> Option<Flow> {
    let kind::SetUpvalue { index, from } = at.operands();
    at.upvalue(index).try_set(at.operand(from)).then(|| at.next())
}

pub(super) fn set_upvalue(at: &mut At<kind::SetUpvalue>) -> Flow {
    let kind::SetUpvalue { index, from } = at.operands();
    let value = at.operand(from);
    at.upvalue(index).set(&mut at.vm.heap, value);
    at.next()
}

#[inline(always)]
pub(super) fn capture(at: &mut At<kind::Capture>) -> Flow {
    let kind::Capture { local } = at.operands();
    let value = at.get(local);
    let upvalue = at.vm.heap.new_upvalue(value);
    at.give(local, upvalue.into())
}

#[inline(always)]
pub(super) fn get_captured(at: &mut At<kind::GetCaptured>) -> Flow {
    let kind::GetCaptured { to, local, .. } = at.operands();
    at.give(to, at.captured(local).value())
}

#[inline(always)]
fn set_captured_unguarded(at: &mut At<kind::SetCaptured>) -> Option<Flow> {
    let kind::SetCaptured { local, from } = at.operands();
    at.captured(local).try_set(at.operand(from)).then(|| at.next())
}

pub(super) fn set_captured(at: &mut At<kind::SetCaptured>) -> Flow {
    let kind::SetCaptured { local, from } = at.operands();
    let value = at.operand(from);
    at.captured(local).set(&mut at.vm.heap, value);
    at.next()
}

#[inline(always)]
pub(super) fn closure(at: &mut At<kind::Closure>) -> Flow {
    let kind::Closure { to, inner, captured } = at.operands();
    let inner = &at.get_tree().inner[inner as usize];
    if captured {
        let upvalue = at.vm.heap.new_upvalue(Value::NIL);
        at.set(to, upvalue.into());
    }
    inner.proto.closures_made.set(inner.proto.closures_made.get().saturating_add(1));
    let (base, function) = (at.base(), at.function());
    let closure = at.vm.heap.new_function(BodyRef::new(inner.proto), inner.captures.len(), |_, index| {
        match inner.captures[index] {
            // SAFETY: a captured local's slot lies in the frame, and holds its box.
            Owner::Slot(local) => unsafe { Value::load(base.add(local.index())).as_upvalue().unwrap_unchecked() },
            Owner::Upvalue(index) => function.get_upvalue(index.into()),
        }
    });
    if captured {
        at.captured(to).set(&mut at.vm.heap, closure.into());
        return at.next();
    }
    at.give(to, closure.into())
}

#[inline(always)]
pub(super) fn vararg(at: &mut At<kind::Vararg>) -> Flow {
    let kind::Vararg { to, wanted } = at.operands();
    // SAFETY: only a vararg function has this node, and nothing below writes to its extra arguments.
    let values = unsafe { &*get_varargs(at.base()) };
    match wanted {
        Wanted::Exactly(count) => spill(at, to, count.into(), values),
        Wanted::All => at.vm.set_results(values),
    }
    at.next()
}

/// There may be a million to copy.
#[inline(always)]
fn all_varargs(at: &mut At<kind::Vararg>) -> Option<Flow> {
    (!at.vm.is_stopping()).then(|| vararg(at))
}

pub(super) fn open(at: &mut At<kind::Open>) -> Result<Flow> {
    let kind::Open { local } = at.operands();
    open_slot(at, local)
}

pub(super) fn open_slot(at: &mut At<impl Kind>, local: SlotOffset) -> Result<Flow> {
    let value = at.get(local);
    if !value.is_truthy() || at.vm.open_variable(value) {
        return Ok(at.next());
    }
    let proto = at.proto();
    let name = proto.tree().and_then(|tree| naming::local(&proto, tree.index_of(&at.node().site), local.index()));
    let name = String::from_utf8_lossy(name.unwrap_or(b"?"));
    Err(at.stop().fail(format_args!("variable '{name}' got a non-closable value")))
}

#[inline(always)]
fn close_nothing(at: &mut At<kind::Close>) -> Option<Flow> {
    let kind::Close { local, .. } = at.operands();
    (!at.get(local).is_truthy()).then(|| at.next())
}

pub(super) fn close(at: &mut At<kind::Close>) -> Result<Flow> {
    let kind::Close { local, spread } = at.operands();
    let held = at.get(local);
    if held.as_upvalue().map_or(held, |upvalue| upvalue.value()).is_truthy() {
        if !spread {
            at.vm.results.clear();
        }
        at.stop().keeping_results(|vm| vm.close_last(Value::NIL))?;
    }
    Ok(at.next())
}
