//! Calls that are not inlined.

use super::returns::poll_before_return;
use crate::compiler::alias::{self, SLOT, VALUE_BYTES};
use crate::compiler::code::Cause;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{continue_after_call, emit_cold_path, fork, get_result_target, resume};
use crate::compiler::graph::decline::Lowering;
use crate::compiler::graph::escape::{flush_frames, materialize};
use crate::compiler::graph::state::PendingResults;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Closure, Value};
use crate::ir::{Alias, BinaryOp, CompareOp, Effects, Hint, Type};
use crate::nodes::{self, Wanted, seen};
use crate::runtime::{Body, link, outcome, vm_layout};

/// Whether every frame has ended in a tail call, so that the next can take the root's place.
fn is_last_call(graph: &GraphBuilder) -> bool {
    graph.frames.iter().all(|frame| frame.tree.nodes[frame.index].site.is_tail_call())
}

pub(super) fn call_out(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    function: MaterializedValue,
    arguments: &[AbstractValue],
) -> Lowering {
    graph.leave_protection();
    let known = graph.as_constant(function).and_then(Value::as_function);
    if is_last_call(graph) && known.is_none_or(|closure| closure.is_script()) {
        let native = known.is_none().then(|| {
            let is_script = graph.b.call_pure_helper(helpers::IS_SCRIPT, [function.payload], function.proof);
            let is_script = graph.b.compare_imm(CompareOp::Ne, is_script, 0);
            fork(graph, is_script, Hint::Likely)
        });
        emit_tail_call(graph, function, arguments);
        resume(
            graph,
            match native {
                Some(native) => native,
                None => return Ok(()),
            },
        );
    }
    let (position, node) = (graph.get_position(callee), graph.node());
    graph.state.slots.truncate(position);
    graph.push_call_slots(position, function.into(), arguments);
    flush_frames(graph);
    graph.b.counts.calls += 1;
    let entry = match known.filter(|closure| !closure.is_script()) {
        Some(native) => graph.b.int(native.get_entry() as usize as i64),
        None => {
            let body = match known {
                Some(closure) => graph.b.int(closure.body.address() as i64),
                None => graph.b.load_object_word(function, Closure::BODY_OFFSET, Alias::Immutable),
            };
            graph.b.load_word(body, Body::ENTRY_OFFSET as i32, Alias::Volatile, function.proof)
        }
    };
    let args = [graph.b.vm_pointer, graph.b.get_slot_address(position + 1), graph.b.int(arguments.len() as i64)];
    let ended = graph.b.call(entry, &args, Type::I64, Effects::Anything);
    graph.state.slots.truncate(position);
    graph.state.pending = PendingResults::None;

    let next = graph.frame().index + 1;
    match get_result_target(graph).1 {
        Wanted::Exactly(count) => {
            if count <= 1 {
                let is_done = graph.b.compare_imm(CompareOp::BelowEq, ended, outcome::MANY as i64);
                emit_cold_path(graph, is_done, |graph| finish_call(graph, ended));
            } else {
                finish_call(graph, ended);
            }
            graph.reload_slots(position..position + usize::from(count));
        }
        Wanted::All if node.has_seen(seen::NOT_ONE_RESULT) => {
            finish_call(graph, ended);
            graph.state.pending = PendingResults::InContext;
        }
        Wanted::All => expect_one_result(graph, ended, position),
    }
    continue_after_call(graph, next);
    Ok(())
}

/// Leaves a call's one result pending, and exits if there is not just one.
fn expect_one_result(graph: &mut GraphBuilder, ended: V, position: usize) {
    let is_one = graph.b.compare_imm(CompareOp::Eq, ended, outcome::ONE as i64);
    emit_cold_path(graph, is_one, |graph| {
        finish_call(graph, ended);
        graph.frame_mut().index += 1;
        graph.state.pending = PendingResults::InContext;
        let exit = graph.create_exit(Cause::Guard);
        graph.frame_mut().index -= 1;
        let count = graph.b.call_helper(helpers::RESULT_COUNT, [graph.b.vm_pointer]);
        let is_one = graph.b.compare_imm(CompareOp::Eq, count, 1);
        graph.b.guard(is_one, exit);
    });
    let proof = graph.b.pin();
    let only = graph.b.load_value(graph.b.base, position as i32 * VALUE_BYTES, SLOT, proof);
    graph.state.pending = PendingResults::Known(vec![only.into()]);
}

fn finish_call(graph: &mut GraphBuilder, ended: V) {
    let args =
        [graph.b.vm_pointer, graph.b.get_slot_address(graph.frame().base), graph.b.embed_address(graph.node()), ended];
    let next = graph.b.call_helper(helpers::FINISH_CALL, args);
    graph.b.return_on_error(next);
}

fn emit_tail_call(graph: &mut GraphBuilder, function: MaterializedValue, arguments: &[AbstractValue]) {
    let arguments: Vec<MaterializedValue> = arguments.iter().map(|&argument| materialize(graph, argument)).collect();
    arguments
        .iter()
        .enumerate()
        .for_each(|(index, &value)| graph.b.store_value(graph.b.base, index as i32 * VALUE_BYTES, SLOT, value));
    graph.layout.slots = graph.layout.slots.max(arguments.len());
    poll_before_return(graph, function, arguments.len(), false);
    let proof = graph.b.pin();
    let caller = graph.b.load_word(graph.b.base, -VALUE_BYTES, alias::FRAME, proof);
    let caller = graph.b.binary_imm(BinaryOp::Or, caller, link::TAIL_CALLED as i64);
    graph.b.store_value(
        graph.b.base,
        -VALUE_BYTES,
        SLOT,
        MaterializedValue::new(caller, function.payload, Ty::ANY, proof),
    );
    let (count, ended) = (graph.b.int(arguments.len() as i64), graph.b.int(outcome::TAIL as i64));
    graph.b.store_word(graph.b.vm_pointer, vm_layout::TAIL_COUNT_OFFSET, count, alias::CONTEXT);
    graph.b.ret(ended);
}
