//! Calls and returns.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::ptr;

use smallvec::SmallVec;

use super::at::At;
use super::kind::{self, Kind};
use super::node::{Exec, Flow, case, settled};
use super::op::SlotOffset;
use super::variable::spill;
use super::{Node, Op, Profile, Run, Wanted, for_slot, seen};
use crate::heap::{Closure, Gc, Value, tag};
use crate::runtime::link::FunctionSlot;
use crate::runtime::{Result, Vm, outcome};

/// Calls the function in the node's callee slot, with `count` arguments after it.
#[inline(always)]
pub(super) fn invoke(at: &mut At<impl Kind>, callee: SlotOffset, function: Gc<Closure>, count: usize) -> usize {
    let base = at.address(callee.plus(1));
    // SAFETY: the function and its arguments are in place, and the node's site says where.
    unsafe {
        (*FunctionSlot::locate(base)).link = ptr::from_ref(at.node()) as u64;
        function.get_entry()(at.vm, base, count)
    }
}

/// Finishes a call that `node` made, which returned `ended`: runs any tail call, and puts the results where the node
/// wants them. Returns the address of the next node, or the outcome of an error.
///
/// # Safety
/// That is so, in the frame at `base`. The node is a `Call` or an `Iterate`.
#[inline(never)]
pub unsafe extern "C" fn finish_call(vm: &mut Vm, base: *mut Value, node: *const Node, ended: usize) -> usize {
    // SAFETY: the caller's promise.
    let at: At = unsafe { At::new(vm, base, &*node) };
    let (callee, wanted) = match at.node().op {
        Op::Iterate { state, count, .. } => (SlotOffset::from(state).plus(for_slot::VARIABLES), Wanted::Exactly(count)),
        Op::Call { callee, wanted, .. } => (callee.into(), wanted),
        _ => unreachable!("only these nodes call"),
    };
    let arguments = at.address(callee.plus(1));
    // SAFETY: the caller's promise.
    let ended = unsafe { at.vm.finish_tail_calls(arguments, ended) };
    if ended == outcome::ERROR {
        return ended;
    }
    if ended != outcome::ONE {
        at.node().see(seen::NOT_ONE_RESULT);
    }
    match wanted {
        Wanted::All => at.vm.spread_results(at.get(callee), ended),
        Wanted::Exactly(0 | 1) => {}
        Wanted::Exactly(count) => {
            let rest = if ended == outcome::MANY { &at.vm.results[1..] } else { &[] };
            spill(&at, callee.plus(1), usize::from(count) - 1, rest);
        }
    }
    node.wrapping_add(1) as usize
}

#[inline(always)]
pub(super) fn finish(at: &mut At<impl Kind>, ended: usize) -> Flow {
    // SAFETY: the node has just made the call.
    Flow::Leave(unsafe { finish_call(at.vm, at.base(), at.node(), ended) })
}

/// The number of arguments, once any that the previous node left have been put after the others.
#[inline(always)]
fn gather<const SPREAD: bool>(at: &mut At<impl Kind>, first: SlotOffset, fixed: usize) -> Option<usize> {
    if !SPREAD {
        return Some(fixed);
    }
    let count = fixed + at.vm.results.len();
    (at.address(first).wrapping_add(count) <= at.vm.slot_limit).then(|| {
        spill(at, first.plus(fixed), at.vm.results.len(), &at.vm.results);
        count
    })
}

/// A call of a function, of which one result or none is wanted; or with `ALL`, all.
#[inline(always)]
fn call<const SPREAD: bool, const ALL: bool>(at: &mut At<kind::Call>) -> Option<Flow> {
    let kind::Call { callee, arguments, .. } = at.operands();
    let function = at.get(callee).as_function()?;
    let count = gather::<SPREAD>(at, arguments.first.into(), arguments.count.into())?;
    let ended = invoke(at, callee, function, count);
    let kind::Call { callee, .. } = at.operands();
    if ALL && ended == outcome::ONE && at.vm.results.capacity() > 0 {
        let only = at.get(callee);
        at.vm.spread_results(only, ended);
        return Some(at.next());
    }
    Some(if !ALL && ended <= outcome::MANY { at.next() } else { finish(at, ended) })
}

/// A call in any other form.
#[inline(always)]
fn call_any<const SPREAD: bool>(at: &mut At<kind::Call>) -> Option<Flow> {
    let kind::Call { callee, arguments, .. } = at.operands();
    let function = at.get(callee).as_function()?;
    let count = gather::<SPREAD>(at, arguments.first.into(), arguments.count.into())?;
    Some(dispatch(at, callee, function, count))
}

#[inline(always)]
fn dispatch(at: &mut At<impl Kind>, callee: SlotOffset, function: Gc<Closure>, count: usize) -> Flow {
    if !(at.node().site.is_tail_call() && function.is_script()) {
        let ended = invoke(at, callee, function, count);
        return finish(at, ended);
    }
    // SAFETY: the frame is done with. The arguments move down within it, lowest first.
    unsafe {
        let arguments = at.address(callee.plus(1));
        FunctionSlot::replace_for_tail_call(at.base(), function);
        (0..count).for_each(|index| at.base().add(index).write(Value::load(arguments.add(index))));
        at.vm.set_tail_count(count);
    }
    Flow::Leave(outcome::TAIL)
}

/// Calls any value, with the arguments in [`Vm::results`], from the slot `callee` up.
pub(super) fn call_value(at: &mut At<impl Kind>, callee: SlotOffset, value: Value) -> Result<Flow> {
    let function = at.stop().resolve_callee(value)?;
    at.set(callee, function.into());
    if let Some(count) = gather::<true>(at, callee.plus(1), 0) {
        return Ok(dispatch(at, callee, function, count));
    }
    at.vm.call_with_results(function.into())?;
    let (first, ended) = at.vm.results_outcome();
    at.set(callee, first);
    Ok(finish(at, ended))
}

pub(super) fn general(at: &mut At<kind::Call>) -> Result<Flow> {
    let kind::Call { callee, arguments, .. } = at.operands();
    if let Some(flow) = if arguments.spread { call_any::<true>(at) } else { call_any::<false>(at) } {
        return Ok(flow);
    }
    gather_in_results(at, arguments);
    call_value(at, callee, at.get(callee))
}

/// Leaves all the values of `run` in [`Vm::results`].
#[inline(always)]
pub(super) fn gather_in_results(at: &mut At<impl Kind>, run: Run) {
    let (fixed, results, _) = at.split_slots(run.first, run.count);
    if !run.spread {
        results.clear();
        // SAFETY: a reference to a value holds one.
        results.extend(fixed.iter().map(|value| unsafe { Value::load(value) }));
    } else if !fixed.is_empty() {
        results.splice(..0, fixed.iter().copied());
    }
}

#[inline(always)]
pub(super) fn leave(at: &At<impl Kind>, (first, ended): (Value, usize)) -> Flow {
    // SAFETY: the slot before a frame is its function's, where the caller looks for the first result.
    unsafe { at.base().sub(1).write(first) };
    Flow::Leave(ended)
}

#[inline(always)]
fn return_nothing(at: &mut At<kind::Return>) -> Flow {
    leave(at, (Value::NIL, outcome::NONE))
}

#[inline(always)]
fn return_one(at: &mut At<kind::Return>) -> Flow {
    let kind::Return { values } = at.operands();
    leave(at, (at.get(values.first), outcome::ONE))
}

#[inline(always)]
pub(super) fn return_any(at: &mut At<kind::Return>) -> Flow {
    let kind::Return { values } = at.operands();
    gather_in_results(at, values);
    leave(at, at.vm.results_outcome())
}

/// There may be a million values to move, at each return from a recursion.
#[inline(always)]
fn return_spread(at: &mut At<kind::Return>) -> Option<Flow> {
    (!at.vm.is_stopping()).then(|| return_any(at))
}

pub(super) fn specialize(at: &mut At) -> Exec {
    let (callee, spread, wanted) = match at.node().op {
        Op::Call { callee, arguments, wanted } => {
            at.node().note_arguments(&leading_arguments(at));
            (at.get(callee), arguments.spread, wanted)
        }
        Op::Return { values: Run { count: 0, spread: false, .. } } => {
            return case!(return_nothing);
        }
        Op::Return { values: Run { count: 1, spread: false, .. } } => return case!(return_one),
        Op::Return { values: Run { spread: true, .. } } => return settled!(return_spread),
        _ => return case!(return_any),
    };
    if is_sampling(at, callee) {
        return Exec::UNSETTLED;
    }
    match (wanted, spread) {
        (Wanted::Exactly(0 | 1), false) => settled!(call::<false, false>),
        (Wanted::Exactly(0 | 1), true) => settled!(call::<true, false>),
        (Wanted::All, false) if !at.node().site.is_tail_call() => settled!(call::<false, true>),
        (_, false) => settled!(call_any::<false>),
        (_, true) => settled!(call_any::<true>),
    }
}

/// As many of a call's arguments as are ever recorded.
fn leading_arguments(at: &At<impl Kind>) -> SmallVec<Value, 3> {
    let Op::Call { arguments, .. } = at.node().op else { return SmallVec::new() };
    let spread = if arguments.spread { &at.vm.results[..] } else { &[] };
    at.get_slots(arguments.first, arguments.count).iter().map(Cell::get).chain(spread.iter().copied()).take(3).collect()
}

/// Records the callee for the compiler and the profiler, and returns whether the site wants to see more.
pub(super) fn is_sampling(at: &mut At<impl Kind>, callee: Value) -> bool {
    if at.vm.compiler.is_none() && !at.vm.is_sampled() {
        return false;
    }
    let is_plain = matches!(callee.kind(), tag::FUNCTION | tag::CTYPE | tag::NATIVE | tag::TABLE);
    at.node().see(if is_plain { 0 } else { seen::OTHER });
    let arguments = &leading_arguments(at)[..];
    at.record(|vm, profile| {
        match callee.as_table() {
            Some(_) => profile.note_overload(vm, [callee; 2]),
            None => Profile::note_callee(&mut profile.callees, vm, callee),
        }
        match (callee.as_function().and_then(Gc::get_builtin_name), arguments) {
            (Some("pcall" | "xpcall"), &[function, ..]) => {
                Profile::note_callee(&mut profile.subjects, vm, function);
            }
            (Some(name), &[ty, ..]) if name.starts_with("ffi.") && ty.tag() == tag::CTYPE => {
                Profile::note_callee(&mut profile.subjects, vm, ty)
            }
            (Some("table.unpack"), _) => profile.lengths.note(unpacked_length(arguments).unwrap_or(usize::MAX)),
            _ => {}
        }
    });
    at.node().wants_more_samples()
}

/// How many values `table.unpack` gives for these arguments, if they all lie in a table's array part.
fn unpacked_length(arguments: &[Value]) -> Option<usize> {
    let table = arguments.first()?.as_table()?;
    let first = arguments.get(1).map_or(Some(1), |first| first.as_int())?;
    let last = arguments.get(2).map_or_else(|| Some(table.len()), |last| last.as_int())?;
    if last < first {
        return Some(0);
    }
    (table.is_in_array(first) && table.is_in_array(last)).then(|| (last - first + 1) as usize)
}
