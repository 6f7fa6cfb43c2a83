//! Debug hooks. They cost nothing until one is set.
//!
//! A frame of a hooked thread is run by [`step_through`], one general node at a time. Frames get there by a trap: the
//! function pointer of the node that they will run next is swapped for [`trap`]. Setting a hook lays traps in the frames
//! that are in progress, and each call lays one at its callee's first node. Once no thread has a hook, a trap that is
//! met turns back into an ordinary node.

#![expect(unsafe_code)]

use super::at::At;
use super::call::{call_value, finish, gather_in_results};
use super::node::{Flow, general, past_sample_point, respecialize};
use super::op::SlotOffset;
use super::{Node, Op, Proto, Slot, Tree, for_slot};
use crate::heap::{Closure, Gc, Value, tag};
use crate::runtime::link::FunctionSlot;
use crate::runtime::{Hook, HookEvent, HookMask, Result, ThreadRef, Transfer, Vm, outcome};

/// How many nodes from a stopped one on could be the next to have their function called.
const SUCCESSORS: usize = 4;

/// Gives `thread` a hook, or takes it away if `mask` is empty.
pub fn set_hook(vm: &mut Vm, thread: ThreadRef, mask: HookMask, callback: fn(&mut Vm, HookEvent) -> Result<()>) {
    let hook = Hook { mask, callback, countdown: mask.period, entry: enter_hooked };
    let is_enabled = mask != HookMask::default();
    // SAFETY: `enter_hooked` can run any function.
    unsafe { vm.set_hook(thread, is_enabled.then_some(hook)) };
    if !is_enabled {
        return;
    }
    for frame in vm.iter_frames(thread) {
        let tree = Proto::of(frame.function).and_then(|proto| proto.as_ref(&vm.heap).tree());
        let Some((tree, site)) = tree.zip(frame.site()) else { continue };
        for index in (tree.index_of(site)..tree.nodes.len()).take(SUCCESSORS) {
            [index].into_iter().chain(tree.target_of(index)).for_each(|index| install_trap(&tree.nodes[index]));
        }
    }
}

fn install_trap(node: &Node) {
    // SAFETY: `trap` can run any node.
    unsafe { node.set_trap(trap) }
}

/// Reports the call of the running frame, whose slots are its arguments.
fn fire_call(vm: &mut Vm) -> Result<()> {
    let event =
        if vm.level(0).expect("a function is running").tail_called { HookEvent::TailCall } else { HookEvent::Call };
    vm.results.clear();
    vm.fire_hook(event, |vm| Some(Transfer { base: vm.frame.base, first: 1, values: vm.level(0)?.slots().into() }))
}

/// Reports that the running frame returns [`Vm::results`].
pub fn fire_return(vm: &mut Vm) -> Result<()> {
    vm.fire_hook(HookEvent::Return, |vm| {
        Some(Transfer { base: vm.frame.base, first: vm.level(0)?.slots().len() + 1, values: vm.results.clone() })
    })
}

/// Lays a trap at the start of `function`, and says whether it is written in Lua.
fn trap_entry(vm: &mut Vm, function: Gc<Closure>) -> Result<bool> {
    let Some(proto) = Proto::of(function) else { return Ok(false) };
    install_trap(&proto.lowered(vm)?.nodes[0]);
    Ok(true)
}

/// The entry of whatever native code calls on a hooked thread.
///
/// # Safety
/// As for any `Entry`.
unsafe extern "C" fn enter_hooked(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    let mut run = || -> Result<usize> {
        // SAFETY: this is an entry, so the slot before `base` holds a link and the function, and later its first result.
        unsafe {
            vm.save_native_frame(base, count);
            let (slot, linked) = (base.sub(1), *FunctionSlot::locate(base));
            let function = linked.function;
            if trap_entry(vm, function)? {
                return Ok(function.get_entry()(vm, base, count));
            }
            fire_call(vm)?;
            let ended = function.get_entry()(vm, base, count);
            if ended > outcome::MANY {
                return Ok(ended);
            }
            vm.spread_results(*slot, ended);
            FunctionSlot::locate(base).write(linked);
            vm.save_native_frame(base, count);
            fire_return(vm)?;
            slot.write(vm.results_outcome().0);
            Ok(ended)
        }
    };
    run().unwrap_or(outcome::ERROR)
}

/// # Safety
/// As for [`general`].
unsafe extern "C" fn trap(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    // SAFETY: this is the node's own function, in its own frame.
    unsafe {
        match (vm.active_hook().is_some(), vm.has_hooks()) {
            (true, _) => step_through(At::new(vm, base, &*node)).unwrap_or(outcome::ERROR),
            (false, true) => general(vm, base, node),
            (false, false) => respecialize(vm, base, node),
        }
    }
}

/// Runs a frame until it ends or its thread has no hook, and returns its outcome or its next node.
fn step_through(mut at: At) -> Result<usize> {
    let (proto, tree) = (at.proto(), at.get_tree());
    let mut index = tree.index_of(&at.node().site);
    let mut previous = index.checked_sub(1);
    if index == 0 {
        fire_call(at.stop())?;
    }
    loop {
        // Boxing a captured variable is no step of the program's.
        if !matches!(at.node().op, Op::Capture { .. }) {
            let line = (!proto.source.stripped).then(|| tree.lines[index]);
            let is_new = previous.is_none_or(|previous| {
                goes_back(tree, previous, index) || line.is_some_and(|line| line != tree.lines[previous])
            });
            announce(&mut at, is_new.then_some(line))?;
            previous = Some(index);
        }
        let next = step(&mut at)?;
        // SAFETY: the node has just run in its frame.
        let next = unsafe { past_sample_point(at.vm, at.base(), at.node(), next) };
        if next <= outcome::LAST || at.vm.active_hook().is_none() {
            return Ok(next);
        }
        index = (next - tree.nodes.as_ptr() as usize) / size_of::<Node>();
        let base = at.base();
        // SAFETY: `next` is the node that runs next in the same frame.
        at = unsafe { At::new(at.vm, base, &tree.nodes[index]) };
    }
}

/// Whether going from one node to the other starts an iteration. In a generic `for`, that is after the iterator's call.
fn goes_back(tree: &Tree, from: usize, to: usize) -> bool {
    match (tree.nodes[from].op, tree.nodes[to].op) {
        (_, Op::Iterate { .. } | Op::IterateTest { .. }) => false,
        (Op::Iterate { .. } | Op::IterateTest { .. }, _) => tree.target_of(from) != Some(to),
        _ => to <= from,
    }
}

/// Counts the node that is about to run, and reports its line if it starts one.
fn announce(at: &mut At, new_line: Option<Option<u32>>) -> Result<()> {
    if !at.node().op.takes_results() {
        at.vm.results.clear();
    }
    if at.vm.advance_hook_countdown() {
        at.stop().fire_hook(HookEvent::Count, |_| None)?;
    }
    new_line.map_or(Ok(()), |line| at.stop().fire_hook(HookEvent::Line(line), |_| None))
}

/// Runs one node, so that the hook hears of the calls and returns that it makes.
fn step(at: &mut At) -> Result<usize> {
    let control = |state: Slot| state.plus(for_slot::CONTROL);
    let flow = match at.node().op {
        Op::Call { callee, arguments, .. } => {
            gather_in_results(at, arguments);
            call(at, callee.into(), at.get(callee))?
        }
        Op::Iterate { state, .. } if at.get(control(state)).tag() != tag::INTERNAL => {
            at.vm.results = at.split_slots(state.plus(for_slot::SUBJECT), 2).0.into();
            call(at, state.plus(for_slot::VARIABLES).into(), at.get(state))?
        }
        Op::Return { values } => {
            gather_in_results(at, values);
            fire_return(at.stop())?;
            super::call::leave(at, at.vm.results_outcome())
        }
        op => {
            // SAFETY: the node is running in its frame.
            let next = unsafe { general(at.vm, at.base(), at.node()) };
            if let Op::IterateEnter { state } = op
                && at.get(control(state)).tag() == tag::INTERNAL
            {
                // The loop would go by positions, and never call `next`.
                at.set(control(state), Value::NIL);
            }
            return Ok(next);
        }
    };
    Ok(flow.word())
}

/// Calls `value` with [`Vm::results`].
fn call(at: &mut At, callee: SlotOffset, value: Value) -> Result<Flow> {
    let function = at.stop().resolve_callee(value)?;
    if trap_entry(at.vm, function)? {
        return call_value(at, callee, function.into());
    }
    at.vm.call_with_results(function.into())?;
    let (first, ended) = at.vm.results_outcome();
    at.set(callee, first);
    Ok(finish(at, ended))
}
