//! Helpers that enter a function, poll at a safepoint or access `Vm::results`.

#![expect(unsafe_code)]

use crate::compiler::code::CompiledCode;
use crate::heap::{Closure, Gc, Value};
use crate::nodes::{Node, Proto};
use crate::runtime::{Vm, outcome};

/// Polls at `node`, so it can collect and raise.
///
/// # Safety
/// The frame at `base` is written out as that node expects.
pub unsafe extern "C" fn poll(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    // SAFETY: the caller's promise.
    unsafe { vm.stop_at(base, node.cast()) };
    if vm.poll().is_ok() { outcome::NONE } else { outcome::ERROR }
}

/// Polls in a frame that is about to end, so it can collect and raise. The value of `tag` and `payload` stays alive,
/// and so does `Vm::results` unless `has_results` is zero.
///
/// # Safety
/// `base` is the running frame's base, its function is still in its slot, and its first `slot_count` slots hold values.
/// `tag` and `payload` are the words of a value.
pub unsafe extern "C" fn poll_before_return(
    vm: &mut Vm,
    base: *mut Value,
    tag: u64,
    payload: u64,
    slot_count: usize,
    has_results: usize,
) -> usize {
    // SAFETY: the caller guarantees that the newest frame is at `base`, with `slot_count` values.
    unsafe { vm.save_native_frame(base, slot_count) };
    // SAFETY: the caller guarantees that the words are a value.
    let value = unsafe { Value::from_words(tag, payload) };
    if vm.poll_with_results(value, has_results != 0).is_ok() { outcome::NONE } else { outcome::ERROR }
}

/// Makes room for `slots`, or polls, and then enters the function again.
///
/// # Safety
/// A script function at `base` has just been called with `count` arguments.
pub unsafe extern "C" fn enter_slowly(vm: &mut Vm, base: *mut Value, count: usize, slots: usize) -> usize {
    /// # Safety
    /// As for `enter_slowly`.
    unsafe extern "C" fn enter(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
        // SAFETY: as for the caller.
        unsafe { Proto::running(base).get_fixed_entry()(vm, base, count) }
    }
    // SAFETY: the caller guarantees that the newest frame is at `base`, with `count` values.
    unsafe { vm.save_native_frame(base, count) };
    if vm.heap.attention.pending() != 0 {
        // SAFETY: the caller's promise. The tree polls with the frame at its first line, and checks for room itself.
        return unsafe { crate::nodes::interpret_after_poll(vm, base, count) };
    }
    // SAFETY: the caller's promise.
    unsafe { vm.enter_with_room(base, count, slots, enter) }
}

/// Runs a unit whose C calls need more native stack than there is. If stacks are scarce, the tree runs instead.
///
/// # Safety
/// The unit has just been entered with these arguments.
pub unsafe extern "C" fn enter_on_new_stack(vm: &mut Vm, base: *mut Value, count: usize, unit: &CompiledCode) -> usize {
    /// Far more than the unit's own frame takes.
    const MARGIN: usize = 256 << 10;
    if unit.header.is_none() {
        // SAFETY: the caller guarantees that the newest frame is at `base`, with `count` values.
        unsafe { vm.save_native_frame(base, count) };
    }
    vm.is_short_of_stacks |= crate::runtime::are_stacks_scarce();
    if vm.is_short_of_stacks {
        unit.discard();
        // A loop goes on at its header, and a function has its tree back.
        return if unit.header.is_some() {
            vm.frame.site as usize
        } else {
            // SAFETY: the caller's promise.
            unsafe { unit.proto.get_fixed_entry()(vm, base, count) }
        };
    }
    let entry = unit.entry().expect("it is running");
    // SAFETY: the caller's promise.
    let ended = vm.with_native_stack(unit.layout().native_stack + MARGIN, |vm| Ok(unsafe { entry(vm, base, count) }));
    ended.unwrap_or(outcome::ERROR)
}

pub extern "C" fn is_script(function: Gc<Closure>) -> usize {
    function.is_script().into()
}

pub extern "C" fn result_count(vm: &Vm) -> usize {
    vm.results.len()
}

/// Makes `Vm::results` hold `count` values, keeping those that it has, and returns their address.
pub extern "C" fn pad_results(vm: &mut Vm, count: usize) -> *mut Value {
    vm.results.resize(count, Value::NIL);
    vm.results.as_mut_ptr()
}
