//! Building a callee's graph in its caller's.

use super::policy::{MAX_TINY_NODES, count_executed_nodes};
use crate::compiler::alias::{self, VALUE_BYTES};
use crate::compiler::graph::builder::{Bailout, GraphBuilder};
use crate::compiler::graph::control::{continue_at, continue_at_next, finish_with_results, get_result_target, resume};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::state::{AbstractSlot, CallKind, Path, PendingResults};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::compiler::helpers;
use crate::heap::Value;
use crate::nodes::{ProtoRef, Wanted};
use crate::runtime::link;

/// Reads `function` with its own slot at `position`, and ends the node being lowered with its results.
pub fn inline_call(
    graph: &mut GraphBuilder,
    position: usize,
    proto: ProtoRef,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    inline_call_as(graph, CallKind::Plain, position, proto, function, arguments)
}

pub(super) fn inline_call_as(
    graph: &mut GraphBuilder,
    call_kind: CallKind,
    position: usize,
    proto: ProtoRef,
    function: AbstractValue,
    arguments: &[AbstractValue],
) -> Lowering {
    let (size, protection) = (count_executed_nodes(proto).or_decline()?, call_kind.protection());
    graph.inlined_nodes += if let CallKind::ToBaseCase(_) = call_kind { size.min(MAX_TINY_NODES) } else { size };
    let nil = graph.b.create_nil();
    let parameters: Vec<AbstractValue> =
        (0..proto.parameters).map(|index| arguments.get(index).copied().unwrap_or(nil)).collect();
    graph.state.slots.truncate(position);
    if graph.node().site.is_tail_call() && protection.is_none() {
        // The caller's frame is dead, and keeps nothing alive.
        for dead in [graph.frame().extra(), graph.frame().base..graph.state.slots.len()] {
            graph.state.slots[dead].iter_mut().for_each(|slot| (slot.value, slot.stored) = (nil, false));
        }
    }
    let base = 1 + if proto.function().is_vararg {
        move_past_varargs(graph, position, function, arguments.get(proto.parameters..).unwrap_or_default())
    } else {
        graph.push_call_slots(position, function, &[]);
        position
    };
    parameters.into_iter().enumerate().for_each(|(index, parameter)| graph.set_slot_at(base + index, parameter));

    let (partition, failed_checks) = (graph.frame().partition, graph.failed_checks.take());
    graph.push_frame(proto, base, 0);
    (graph.frame_mut().call_kind, graph.frame_mut().called_at) = (call_kind, position + 1);
    continue_at(graph, 0);
    graph.walk(usize::MAX);
    let returns = graph.frames.pop().expect("it was pushed above").returns;
    graph.failed_checks = failed_checks;
    for path in returns {
        resume(graph, Path { partition, ..path });
        graph.record_origin();
        graph.state.is_repeatable = false;
        _ = match (std::mem::take(&mut graph.state.pending), get_result_target(graph)) {
            (PendingResults::Known(mut results), _) => {
                results.splice(..0, protection.map(|_| graph.b.create_literal(Value::TRUE).into()));
                finish_with_results(graph, &results)
            }
            _ if protection.is_some() => {
                graph.denylist.never_protected.insert(proto);
                graph.bail_out(Bailout::Restart);
                Ok(())
            }
            (_, (_, Wanted::All)) => {
                graph.state.pending = PendingResults::InContext;
                continue_at_next(graph)
            }
            (_, (_, Wanted::Exactly(count))) => {
                let results = load_results(graph, count.into());
                finish_with_results(graph, &results)
            }
        };
    }
    Ok(())
}

/// The first `count` of `Vm::results`, made up with nils.
fn load_results(graph: &mut GraphBuilder, count: usize) -> Vec<AbstractValue> {
    let args = [graph.b.vm_pointer, graph.b.int(count as i64)];
    let results = graph.b.call_helper(helpers::PAD_RESULTS, args);
    graph.state.record_side_effect();
    let proof = graph.b.pin();
    (0..count as i32)
        .map(|index| graph.b.load_value(results, index * VALUE_BYTES, alias::FLEETING, proof).into())
        .collect()
}

/// Lays out the call of a vararg function at `position` as its own entry would, but for the first copy of the
/// fixed arguments. Returns where the function's slot is then.
fn move_past_varargs(
    graph: &mut GraphBuilder,
    position: usize,
    function: AbstractValue,
    extra: &[AbstractValue],
) -> usize {
    graph.push_call_slots(position, function, extra);
    let (first, record) = (graph.b.get_slot_address(position + 1), position + 1 + extra.len());
    for (at, payload) in [extra.len(), 0].into_iter().enumerate() {
        let words = MaterializedValue::new(first, graph.b.int(payload as i64), Ty::ANY, graph.b.always());
        graph.set_slot_at(record + at, words.into());
    }
    let moved = record + link::RECORD_SLOTS;
    graph.set_slot_at(moved, function);
    graph.state.slots[moved] = AbstractSlot { link: Some(link::MOVED as usize), ..graph.state.slots[moved] };
    moved
}
