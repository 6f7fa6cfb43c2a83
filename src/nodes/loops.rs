//! Jumps and loops. Every back edge counts down to a tick, where it polls and may enter compiled code.

#![expect(unsafe_code)]

use super::at::At;
use super::call::{call_value, finish, invoke, is_sampling};
use super::kind::{self, Kind};
use super::node::{Exec, Flow, case, run, settled};
use super::op::SlotOffset;
use super::variable::{open_slot, spill};
use super::{Node, Op, Proto, Target, for_slot, seen};
use crate::arithmetic::{Direct, float_loop_continues, get_last_index};
use crate::heap::{Value, tag};
use crate::interop::{Bound, inherit};
use crate::runtime::link::FunctionSlot;
use crate::runtime::{Entry, Result, Vm, outcome};

pub(super) fn specialize(at: &mut At) -> Exec {
    match at.node().op {
        // A jump to the next node is there to end a long run.
        Op::Jump { target } if target.0 as usize == size_of::<Node>() => Exec::GENERAL,
        Op::Jump { .. } => case!(jump),
        Op::Repeat { .. } => case!(repeat),
        Op::ForEnter { state, .. } => {
            let tags = [for_slot::INDEX, for_slot::LAST, for_slot::STEP].map(|part| at.get(state.plus(part)).tag());
            at.node().see(match tags {
                [tag::INT, tag::INT, tag::INT] => seen::INTS,
                [tag::INT, tag::FLOAT, tag::INT] => seen::INT_FLOAT,
                _ => seen::FLOATS,
            });
            if at.node().has_seen(seen::INT_FLOAT | seen::FLOATS) { settled!(enter_ints) } else { case!(enter_ints) }
        }
        Op::ForStep { state, .. } => {
            at.node().see(if at.get(state).tag() == tag::INT { seen::INTS } else { seen::FLOATS });
            if at.node().has_seen(seen::FLOATS) { case!(step_any) } else { case!(step_ints) }
        }
        Op::IterateEnter { .. } => settled!(enter_unclosed),
        Op::Iterate { state, .. } => specialize_iterate(at, state.into()),
        _ => case!(iterate_test),
    }
}

/// The jump that ends a long run of nodes polls, since the run may have no call and no back edge.
pub(super) fn jump_general(at: &mut At<kind::Jump>) -> Result<Flow> {
    at.stop().poll()?;
    Ok(jump(at))
}

#[inline(always)]
fn jump(at: &mut At<kind::Jump>) -> Flow {
    let kind::Jump { target } = at.operands();
    Flow::Next(at.target(target))
}

#[inline(always)]
pub(super) fn repeat(at: &mut At<kind::Repeat>) -> Flow {
    let kind::Repeat { target } = at.operands();
    go_back(at, target)
}

/// Returns to the function's own loop rather than jumping, so that no build can pile up frames.
#[inline(always)]
fn go_back(at: &mut At<impl kind::BackEdge>, target: Target) -> Flow {
    let (header, is_tick_due) = (at.target(target), at.count_iteration());
    // SAFETY: the frame is about to run the loop's first node.
    Flow::Leave(if is_tick_due { unsafe { tick(at.vm, at.base(), at.node(), header) } } else { header as usize })
}

/// # Safety
/// The frame at `base` has taken `edge`, and is about to run `header`.
#[cold]
#[inline(never)]
unsafe extern "C" fn tick(vm: &mut Vm, base: *mut Value, edge: &Node, header: *const Node) -> usize {
    edge.set_countdown(vm.tick_period);
    // SAFETY: the frame is about to run `header`, and compiled code for a loop starts from just that.
    unsafe {
        Proto::running(base).follow_sampling(vm);
        vm.stop_at(base, header.cast());
        if vm.poll().is_err() {
            return outcome::ERROR;
        }
        let Some((code, slots)) = compiled_loop(vm, base, header) else { return header as usize };
        // Each later run of the loop enters at its first back edge.
        edge.set_countdown(1);
        if vm.has_room(base, slots) {
            return code(vm, base, 0);
        }
        vm.set_tail_count(header as usize);
        vm.enter_with_room(base, (*header).site.top.into(), slots, finish_in_new_place)
    }
}

/// # Safety
/// `vm.frame` is at `base`, about to run `header`.
unsafe fn compiled_loop(vm: &mut Vm, base: *mut Value, header: *const Node) -> Option<(Entry, usize)> {
    // SAFETY: the caller's promise.
    let (function, index) =
        unsafe { (FunctionSlot::get_function(base), Proto::running(base).tree()?.index_of(&(*header).site)) };
    vm.compiler.clone().filter(|_| !vm.has_hooks())?.loop_tick(vm, function, index)
}

/// Runs a frame that was moved to make room for a loop's code, from the node in `vm.tail_count`.
///
/// # Safety
/// `tick` has just moved the frame to `base`.
unsafe extern "C" fn finish_in_new_place(vm: &mut Vm, base: *mut Value, _: usize) -> usize {
    // SAFETY: `tick` moved the frame with all that the node needs.
    unsafe { run(vm, base, vm.tail_count) }
}

#[inline(always)]
fn start_ints(at: &At<impl Kind>, state: SlotOffset, exit: Target, first: i64, limit: Value, step: i64) -> Flow {
    let last = get_last_index(first, limit, step);
    if let Some(last) = last {
        at.set(state.plus(for_slot::LAST), last.into());
        at.set(state.plus(for_slot::VARIABLE), first.into());
    }
    at.branch(last.is_none(), exit)
}

#[inline(always)]
fn enter_ints(at: &mut At<kind::ForEnter>) -> Option<Flow> {
    let kind::ForEnter { state, exit } = at.operands();
    let int = |part| at.get(state.plus(part)).as_int();
    let (first, limit, step) = (int(for_slot::INDEX)?, int(for_slot::LAST)?, int(for_slot::STEP)?);
    (step != 0).then(|| start_ints(at, state, exit, first, limit.into(), step))
}

pub(super) fn enter_general(at: &mut At<kind::ForEnter>) -> Result<Flow> {
    let kind::ForEnter { state, exit } = at.operands();
    let ints = at.get(state).as_int().zip(at.get(state.plus(for_slot::STEP)).as_int());
    let zero_step = |at: &mut At<kind::ForEnter>| Err(at.stop().fail("'for' step is zero"));
    if matches!(ints, Some((_, 0))) {
        return zero_step(at);
    }
    let mut number = |part, role| {
        let value = at.get(state.plus(part));
        value.coerce_to_number().and_then(Value::as_number).ok_or_else(|| {
            let got = at.vm.type_name(value);
            at.stop().fail(format_args!("bad 'for' {role} (number expected, got {got})"))
        })
    };
    let (limit, step) = (number(for_slot::LAST, "limit")?, number(for_slot::STEP, "step")?);
    let first = number(for_slot::INDEX, "initial value")?;
    if step == 0.0 {
        return zero_step(at);
    }
    if let Some((first, step)) = ints {
        let limit = at.get(state.plus(for_slot::LAST)).coerce_to_number().into();
        return Ok(start_ints(at, state, exit, first, limit, step));
    }
    spill(at, state, 4, &[first, limit, step, first].map(Value::float));
    // As in `lua5.4`, a NaN does not keep the body from running once.
    Ok(at.branch(if step > 0.0 { limit < first } else { first < limit }, exit))
}

#[inline(always)]
fn advance(at: &mut At<kind::ForStep>, state: SlotOffset, target: Target, index: Value) -> Flow {
    at.set(state, index);
    at.set(state.plus(for_slot::VARIABLE), index);
    go_back(at, target)
}

#[inline(always)]
fn step_ints(at: &mut At<kind::ForStep>) -> Option<Flow> {
    let kind::ForStep { state, target } = at.operands();
    let index = at.get(state).as_int()?;
    let word = |part| at.payload_of(state.plus(part)) as i64;
    if index == word(for_slot::LAST) {
        return Some(at.next());
    }
    let index = index.wrapping_add(word(for_slot::STEP));
    Some(advance(at, state, target, index.into()))
}

#[inline(always)]
pub(super) fn step_any(at: &mut At<kind::ForStep>) -> Flow {
    let kind::ForStep { state, target } = at.operands();
    step_ints(at).unwrap_or_else(|| {
        let [index, limit, step] = [for_slot::INDEX, for_slot::LAST, for_slot::STEP]
            .map(|part| f64::from_bits(at.payload_of(state.plus(part))));
        if float_loop_continues(&mut Direct, index + step, limit, step) {
            advance(at, state, target, (index + step).into())
        } else {
            at.next()
        }
    })
}

/// Whether the iterator of the generic `for` loop at `state` is the builtin `function`.
#[inline(always)]
fn has_iterator(at: &At<impl Kind>, state: SlotOffset, function: Value) -> bool {
    let iterator = at.get(state.plus(for_slot::ITERATOR));
    iterator.tag() == tag::FUNCTION && iterator.payload() == function.payload()
}

/// Makes a loop over `next` from the start count positions instead of looking up each key.
#[inline(always)]
fn start_position(at: &At<impl Kind>, state: SlotOffset) {
    let (subject, control) = (at.get(state.plus(for_slot::SUBJECT)), state.plus(for_slot::CONTROL));
    if at.get(control).is_nil() && subject.tag() == tag::TABLE && has_iterator(at, state, at.vm.next_function) {
        at.set(control, Value::internal(0));
    }
}

#[inline(always)]
fn enter_unclosed(at: &mut At<kind::IterateEnter>) -> Option<Flow> {
    let kind::IterateEnter { state } = at.operands();
    start_position(at, state);
    // Finding the first entry of a table that has been emptied takes long.
    (!at.get(state.plus(for_slot::CLOSING)).is_truthy() && !at.vm.is_stopping()).then(|| at.next())
}

pub(super) fn iterate_enter(at: &mut At<kind::IterateEnter>) -> Result<Flow> {
    let kind::IterateEnter { state } = at.operands();
    start_position(at, state);
    open_slot(at, state.plus(for_slot::CLOSING))
}

/// Starts an iteration with a key and a value, past the node that would test them.
#[inline(always)]
fn visit(at: &At<kind::Iterate>, control: Value, key: Value, value: Value) -> Flow {
    let kind::Iterate { state, count, .. } = at.operands();
    let first = state.plus(for_slot::VARIABLES);
    at.set(state.plus(for_slot::CONTROL), control);
    at.set(first, key);
    at.set(first.plus(1), value);
    spill(at, first.plus(2), usize::from(count).saturating_sub(2), &[]);
    at.skip(2)
}

#[inline(always)]
fn iterate_next(at: &mut At<kind::Iterate>) -> Option<Flow> {
    let kind::Iterate { state, exit, .. } = at.operands();
    let position = Some(at.get(state.plus(for_slot::CONTROL))).filter(|control| control.tag() == tag::INTERNAL)?;
    Some(match at.get(state.plus(for_slot::SUBJECT)).as_table()?.entry_from(position.payload() as usize) {
        Some((next, key, value)) => visit(at, Value::internal(next as u64), key, value),
        None => at.branch(true, exit),
    })
}

#[inline(always)]
fn iterate_ipairs(at: &mut At<kind::Iterate>) -> Option<Flow> {
    let kind::Iterate { state, exit, .. } = at.operands();
    let table =
        at.get(state.plus(for_slot::SUBJECT)).as_table().filter(|_| has_iterator(at, state, at.vm.ipairs_step))?;
    let index = at.get(state.plus(for_slot::CONTROL)).as_int()?.wrapping_add(1);
    let value = table.get_int(index);
    if value.is_nil() {
        return inherit(&[], table.metatable()).map(|_| at.branch(true, exit));
    }
    Some(visit(at, index.into(), index.into(), value))
}

/// `ipairs` over a native array that the profile has a plan for.
#[inline(always)]
fn iterate_native(at: &mut At<kind::Iterate>) -> Option<Flow> {
    let kind::Iterate { state, exit, .. } = at.operands();
    let is_ipairs = has_iterator(at, state, at.vm.ipairs_step);
    let array = at.get(state.plus(for_slot::SUBJECT)).as_native().filter(|_| is_ipairs)?;
    let plan = at.node().profile(&at.vm.heap)?.find_element_plan(array)?;
    let index = at.get(state.plus(for_slot::CONTROL)).as_int()?.wrapping_add(1);
    let value = plan.read(&at.vm.heap.regions, array, index).filter(|_| plan.bound != Bound::RegionExtent);
    if value.is_none() && index >= super::element::get_array_length(at.vm, array)? {
        return Some(at.branch(true, exit));
    }
    let value = value.or_else(|| super::element::read_indirect(at.vm, at.node(), array, index.into()))?;
    Some(visit(at, index.into(), index.into(), value))
}

#[inline(always)]
fn iterate_call(at: &mut At<kind::Iterate>) -> Option<Flow> {
    let kind::Iterate { state, .. } = at.operands();
    let (function, callee) = (at.get(state).as_function()?, state.plus(for_slot::VARIABLES));
    if at.get(state.plus(for_slot::CONTROL)).tag() == tag::INTERNAL {
        return None;
    }
    for part in [for_slot::ITERATOR, for_slot::SUBJECT, for_slot::CONTROL] {
        at.set(callee.plus(part), at.get(state.plus(part)));
    }
    let ended = invoke(at, callee, function, 2);
    Some(finish(at, ended))
}

pub(super) fn iterate_general(at: &mut At<kind::Iterate>) -> Result<Flow> {
    let kind::Iterate { state, exit, .. } = at.operands();
    if let Some(flow) =
        iterate_next(at).or_else(|| iterate_ipairs(at)).or_else(|| iterate_native(at)).or_else(|| iterate_call(at))
    {
        return Ok(flow);
    }
    if at.get(state.plus(for_slot::CONTROL)).tag() == tag::INTERNAL {
        // `debug.setlocal` has taken the table away.
        return Ok(at.branch(true, exit));
    }
    at.vm.results = at.split_slots(state.plus(for_slot::SUBJECT), 2).0.to_vec();
    call_value(at, state.plus(for_slot::VARIABLES), at.get(state))
}

fn specialize_iterate(at: &mut At<impl Kind>, state: SlotOffset) -> Exec {
    let subject = at.get(state.plus(for_slot::SUBJECT));
    at.node().note_owner(subject);
    let is_ipairs = has_iterator(at, state, at.vm.ipairs_step);
    if at.get(state.plus(for_slot::CONTROL)).tag() == tag::INTERNAL {
        at.node().see(seen::NEXT);
    } else if is_ipairs && subject.as_table().is_some_and(|table| inherit(&[], table.metatable()).is_some()) {
        at.node().see(seen::IPAIRS);
    } else {
        let mut is_planned = false;
        if is_ipairs {
            at.record(|vm, profile| is_planned = profile.note_elements(vm, subject));
        }
        at.node().see(seen::CALLED | if is_planned { 0 } else { seen::UNPLANNED });
        if is_sampling(at, at.get(state)) {
            return Exec::UNSETTLED;
        }
    }
    match at.node().seen.get() & (seen::NEXT | seen::IPAIRS | seen::CALLED) {
        seen::NEXT => case!(iterate_next),
        seen::IPAIRS => case!(iterate_ipairs),
        seen::CALLED if !at.node().has_seen(seen::UNPLANNED) => settled!(iterate_native),
        seen::CALLED => settled!(iterate_call),
        _ => Exec::GENERAL,
    }
}

#[inline(always)]
pub(super) fn iterate_test(at: &mut At<kind::IterateTest>) -> Flow {
    let kind::IterateTest { state, exit } = at.operands();
    let first = at.get(state.plus(for_slot::VARIABLES));
    at.set(state.plus(for_slot::CONTROL), first);
    at.branch(first.is_nil(), exit)
}
