//! The generic path of any node: a call of the interpreter's implementation.

use super::returns::poll_before_return;
use crate::compiler::graph::builder::{Bailout, GraphBuilder};
use crate::compiler::graph::control::{continue_after_call, fork, resume};
use crate::compiler::graph::escape::{flush_frames, spill_results};
use crate::compiler::graph::state::PendingResults;
use crate::compiler::helpers;
use crate::heap::Value;
use crate::ir::{CompareOp, Hint};
use crate::nodes::{Op, Wanted};
use crate::runtime::outcome;

/// Whether compiled code can run the node's generic path. That of a back edge ticks, and so could enter a loop.
pub fn has_generic_path(_graph: &GraphBuilder, op: Op) -> bool {
    !matches!(op, Op::Repeat { .. } | Op::ForStep { .. } | Op::Jump { .. } | Op::Return { .. })
}

/// Writes out the frames, runs the node's generic path, and takes back what that wrote.
pub fn emit_generic_path(graph: &mut GraphBuilder) {
    let (node, index, base) = (graph.node(), graph.frame().index, graph.frame().base);
    let may_end_frame = node.site.is_tail_call() || matches!(node.op, Op::Return { .. });
    if may_end_frame && graph.frames.len() > 1 {
        graph.denylist.never_inline.insert(graph.frame().proto);
        return graph.bail_out(Bailout::Restart);
    }
    if may_end_frame {
        // The sample point after the call must know not to read the frame.
        graph.record_origin();
        graph.layout.origins.last_mut().expect("it was just noted").may_end_frame = true;
    }
    spill_results(graph);
    flush_frames(graph);
    if may_end_frame {
        let nil = graph.b.create_literal(Value::NIL);
        poll_before_return(graph, nil, graph.state.slots.len(), node.op.takes_results());
    }
    graph.b.counts.calls += 1;
    let args = [graph.b.vm_pointer, graph.b.get_slot_address(base), graph.b.embed_address(node)];
    let next = graph.b.call_helper(helpers::RUN_GENERIC, args);
    if may_end_frame {
        let has_ended = graph.b.compare_imm(CompareOp::BelowEq, next, outcome::LAST as i64);
        let goes_on = node.op.falls_through().then(|| fork(graph, has_ended, Hint::Unknown));
        graph.b.ret(next);
        let Some(goes_on) = goes_on else { return };
        resume(graph, goes_on);
    } else {
        graph.b.return_on_error(next);
    }
    let keeps_results = matches!(
        node.op,
        Op::Close { spread: true, .. } | Op::Call { wanted: Wanted::All, .. } | Op::Vararg { wanted: Wanted::All, .. }
    );
    graph.state.pending = if keeps_results { PendingResults::InContext } else { PendingResults::None };
    let skip = matches!(node.op, Op::Iterate { .. }).then_some(index + 2);
    let mut successors = [graph.frame().tree.target_of(index), skip, Some(index + 1)].into_iter().flatten().peekable();
    while let Some(successor) = successors.next() {
        let target = &graph.frame().tree.nodes[successor];
        let other = successors.peek().map(|_| {
            let is_next = graph.b.compare_imm(CompareOp::Eq, next, std::ptr::from_ref(target) as i64);
            fork(graph, is_next, Hint::Unknown)
        });
        let written = node.op.writes();
        graph.reload_slots(base + written.start..base + written.end.min(target.site.top.into()));
        continue_after_call(graph, successor);
        other.into_iter().for_each(|other| resume(graph, other));
    }
}
