//! Returns, and the poll before one.
//!
//! What follows a recursive call runs once for each frame, with no function entry or back edge in between. The runtime
//! polls when a recursion returns from a segment of slots, which is often enough where each frame does little. Code
//! that does more after a call polls before it returns.

use crate::compiler::alias::{SLOT, VALUE_BYTES};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{emit_cold_path, suspend};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::escape::{materialize, store_results};
use crate::compiler::graph::state::PendingResults;
use crate::compiler::graph::value::MaterializedValue;
use crate::compiler::helpers;
use crate::ir::{Alias, CompareOp};
use crate::nodes::Run;
use crate::runtime::outcome;

pub fn lower_return(graph: &mut GraphBuilder, values: Run) -> Lowering {
    let results = graph.get_run(values);
    if graph.frames.len() > 1 {
        graph.state.pending = match results {
            Some(results) => PendingResults::Known(results),
            None => (values.count == 0).then_some(PendingResults::InContext).or_decline()?,
        };
        graph.state.slots.truncate(graph.frame().called_at - 1);
        let path = suspend(graph);
        graph.frame_mut().returns.push(path);
        return Ok(());
    }
    let results = results.or_decline()?;
    if results.len() > 1 {
        store_results(graph, &results);
    }
    let first = results.first().copied().unwrap_or_else(|| graph.b.create_nil());
    let (first, ended) = (materialize(graph, first), graph.b.int(results.len().min(outcome::MANY) as i64));
    poll_before_return(graph, first, 0, results.len() > 1);
    graph.b.store_value(graph.b.base, -VALUE_BYTES, SLOT, first);
    graph.b.ret(ended);
    Ok(())
}

/// Emits the poll if the unit needs one. It keeps alive `value`, the first `slot_count` slots of the root frame,
/// and `Vm::results` if `has_results`. The code that follows must not rely on any watchpoint.
pub(super) fn poll_before_return(
    graph: &mut GraphBuilder,
    value: MaterializedValue,
    slot_count: usize,
    has_results: bool,
) {
    if !graph.b.needs_return_poll() {
        return;
    }
    let (flags, proof) = (graph.b.embed_address(std::sync::Arc::as_ptr(&graph.vm.heap.attention)), graph.b.always());
    let pending = graph.b.load_word(flags, 0, Alias::Volatile, proof);
    let is_clear = graph.b.compare_imm(CompareOp::Eq, pending, 0);
    emit_cold_path(graph, is_clear, |graph| {
        graph.record_origin();
        graph.layout.origins.last_mut().expect("`note_origin` pushes one").may_end_frame = true;
        let [slot_count, has_results] = [slot_count, has_results.into()].map(|word| graph.b.int(word as i64));
        let args = [graph.b.vm_pointer, graph.b.base, graph.b.get_tag(value), value.payload, slot_count, has_results];
        let ended = graph.b.call_helper(helpers::POLL_BEFORE_RETURN, args);
        graph.b.return_on_error(ended);
    });
}
