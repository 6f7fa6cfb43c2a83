//! Writes of the abstract state to the frame, through which its objects escape.

use super::objects::materialize;
use crate::compiler::alias::{self, SLOT, VALUE_BYTES};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::state::{AbstractSlot, PendingResults};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::compiler::helpers;

/// Writes a slot to the frame in memory, allocating what it holds if need be.
pub fn flush_slot(graph: &mut GraphBuilder, position: usize) {
    let AbstractSlot { value: abstract_value, stored: false, link } = graph.state.slots[position] else { return };
    let mut value = materialize(graph, abstract_value);
    if let Some(link) = link {
        value = MaterializedValue::new(graph.b.int(link as i64), value.payload, Ty::ANY, value.proof);
    }
    graph.b.store_value(graph.b.base, position as i32 * VALUE_BYTES, SLOT, value);
    graph.state.slots[position].stored = true;
}

/// Writes every slot. Older checkpoints may rely on what it overwrites, so no guard may follow in this node.
pub fn flush_frames(graph: &mut GraphBuilder) {
    graph.leave_protection();
    (0..graph.state.slots.len()).for_each(|position| flush_slot(graph, position));
    graph.state.record_side_effect();
}

/// Puts `data` in `Vm::results`.
pub fn store_results(graph: &mut GraphBuilder, data: &[AbstractValue]) {
    let count = graph.b.int(data.len() as i64);
    let values: Vec<MaterializedValue> =
        data.iter().map(|&abstract_value| materialize(graph, abstract_value)).collect();
    let results = graph.b.call_helper(helpers::PAD_RESULTS, [graph.b.vm_pointer, count]);
    values
        .into_iter()
        .enumerate()
        .for_each(|(index, value)| graph.b.store_value(results, index as i32 * VALUE_BYTES, alias::FLEETING, value));
    graph.state.record_side_effect();
}

/// Moves any pending results to `Vm::results`.
pub fn spill_results(graph: &mut GraphBuilder) {
    if let PendingResults::Known(data) = graph.state.pending.clone() {
        store_results(graph, &data);
        graph.state.pending = PendingResults::InContext;
    }
}
