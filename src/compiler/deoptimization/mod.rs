//! Deoptimization: leaving compiled code for the tree.
//!
//! An exit allocates the objects that were virtual, writes the slots that the frames in memory lack, and then runs the
//! inlined frames to their ends, innermost first. The tree can start at any node, so nothing else is needed.

#![expect(unsafe_code)]

mod feedback;
mod objects;

use std::sync::atomic::Ordering;

pub use feedback::blame;

use super::code::{Cause, CompiledCode, FrameDescriptor, FrameState};
use crate::heap::{Dependent, Gc, Value};
use crate::nodes::{self, Node, Op};
use crate::runtime::{Call, Frame, Handler, Raised, Vm, link, outcome};
use feedback::note_failure;
use objects::MaterializedObjects;

/// What compiled code calls to exit. It returns what the code then returns.
///
/// # Safety
/// The unit's code is running in the frame at `base`, and has saved the values of the exit `id`.
pub unsafe extern "C" fn on_exit(
    vm: &mut Vm,
    base: *mut Value,
    unit: &CompiledCode,
    id: usize,
    origin: usize,
    saved: *const u64,
) -> usize {
    let plan = &unit.exits.get().expect("it has code")[&(id as u32)];
    let innermost = plan.frames.last().expect("there is a root");
    // SAFETY: the caller's promise. The unit's entry made room for all its frames, and they are whole once written.
    unsafe {
        write_frames(vm, base, plan, saved);
        let frame = base.add(innermost.base);
        let next = finish_callees(vm, base, &plan.frames, &|vm| {
            match plan.cause {
                Cause::Guard if unit.is_valid() => {
                    vm.stop_at(frame, innermost.node.cast());
                    note_failure(vm, unit, Gc::from_address((*base.sub(1)).payload() as usize), origin as u32);
                }
                Cause::Poll if super::helpers::poll(vm, frame, innermost.node) == outcome::ERROR => {
                    return outcome::ERROR;
                }
                Cause::HostFailure(callable) => {
                    let next = nodes::general(vm, frame, innermost.node);
                    // A stop can come before the repeated call, and no later call may find this failure.
                    if next == outcome::ERROR {
                        (*callable).failure.set(None);
                    }
                    return next;
                }
                Cause::CppException(has_thrown) => {
                    let next = nodes::general(vm, frame, innermost.node);
                    // A termination request can precede the repeated call, and no later call may raise this exception.
                    if next == outcome::ERROR {
                        (*has_thrown).store(0, Ordering::Relaxed);
                    }
                    return next;
                }
                _ => {}
            }
            innermost.node as usize
        });
        // A loop's code was entered from the tree's own loop, which goes on with the root.
        if unit.header.is_some() { next } else { nodes::run(vm, base, next) }
    }
}

/// Runs all of `frames` but the first to their ends, and returns where that goes on. `start` says where the last does.
///
/// # Safety
/// The frames are written out from `base` on, as `frames` describes them.
unsafe fn finish_callees(
    vm: &mut Vm,
    base: *mut Value,
    frames: &[FrameDescriptor],
    start: &dyn Fn(&mut Vm) -> usize,
) -> usize {
    let [caller, callee, ..] = frames else { return start(vm) };
    // SAFETY: the frames are as the interpreter would have laid them out.
    unsafe {
        let (frame, moved) = (base.add(callee.called_at), base.add(callee.base));
        let run = |vm: &mut Vm| {
            let next = finish_callees(vm, base, &frames[1..], start);
            let ended = nodes::run(vm, moved, next);
            if moved == frame { ended } else { vm.leave_moved_frame(frame, moved, ended) }
        };
        let Some(protector) = callee.protected_by.map(|at| base.add(at)) else {
            let ended = run(vm);
            return return_to(vm, base.add(caller.base), caller.node, frame, ended);
        };
        let own = protecting_frame(protector, frame);
        let handler = if own.top == protector.add(1) { Handler::None } else { Handler::Function(*protector.add(1)) };
        let protected = |call: &mut Call| {
            call.vm.protected_results(handler, |vm| {
                let ended = run(vm);
                let ended = vm.finish_tail_calls(frame, ended);
                vm.set_frame(own);
                (ended != outcome::ERROR).then(|| vm.spread_results(*frame.sub(1), ended)).ok_or(Raised)
            })
        };
        let ended = crate::runtime::native_body(vm, protector, own.top.offset_from_unsigned(protector), protected);
        nodes::finish_call(vm, base.add(caller.base), caller.node, ended)
    }
}

/// The frame at `base` of a `pcall` or `xpcall` that has called the function at `callee`.
fn protecting_frame(base: *mut Value, callee: *mut Value) -> Frame {
    Frame { base, site: std::ptr::null(), top: callee.wrapping_sub(1 + link::RECORD_SLOTS) }
}

/// # Safety
/// The plan's unit is running in the frame at `base`, and `saved` holds the values of this exit.
#[inline(never)]
unsafe fn write_frames(vm: &mut Vm, base: *mut Value, plan: &FrameState, saved: *const u64) {
    // SAFETY: the caller guarantees that `saved` holds the values of this exit.
    let rebuilt = unsafe { MaterializedObjects::new(vm, &plan.objects, saved) };
    for &(position, source) in &plan.slots {
        // SAFETY: the slot lies in the unit's frames.
        unsafe { base.add(position as usize).write(rebuilt.value(source)) };
    }
    for (frame, protector) in plan.frames.iter().filter_map(|frame| Some((frame.called_at, frame.protected_by?))) {
        // SAFETY: the slots lie in the unit's frames, and the function's has been written.
        unsafe {
            let own = protecting_frame(base.add(protector), base.add(frame));
            own.record(own.top, link::RECORDED, link::FunctionSlot::get_function(base.add(frame)));
        }
    }
    if let Some(results) = &plan.results {
        vm.results.clear();
        vm.results.extend(results.iter().map(|&source| rebuilt.value(source)));
    }
}

/// Finishes the call that `node` made in the frame at `base`, whose callee at `callee` returned `ended`.
///
/// # Safety
/// Both frames are laid out as the tree would have them, and the callee has ended.
unsafe fn return_to(vm: &mut Vm, base: *mut Value, node: *const Node, callee: *mut Value, ended: usize) -> usize {
    // SAFETY: the frames are as the interpreter would have laid them out for this call.
    unsafe {
        match (*node).op {
            // The frame that compiled code kept is dropped now, so that a chain of tail calls cannot grow.
            Op::Call { .. } if ended == outcome::TAIL && (*node).site.is_tail_call() => {
                link::FunctionSlot::replace_for_tail_call(base, link::FunctionSlot::get_function(callee));
                base.copy_from(callee, vm.tail_count);
                ended
            }
            Op::Call { .. } | Op::Iterate { .. } => nodes::finish_call(vm, base, node, ended),
            // It was a metamethod.
            op => {
                if vm.finish_tail_calls(callee, ended) == outcome::ERROR {
                    return outcome::ERROR;
                }
                let result = *callee.sub(1);
                op.writes().for_each(|to| base.add(to).write(result));
                match op {
                    Op::Compare { when, target, .. } if result.is_truthy() == when => {
                        node.byte_offset(target.0 as isize) as usize
                    }
                    _ => node.add(1) as usize,
                }
            }
        }
    }
}
