//! Delivery of a call's or a metamethod's results to the node being lowered.

use super::branch::lower_test;
use super::paths::continue_at_next;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::Lowering;
use crate::compiler::graph::state::PendingResults;
use crate::compiler::graph::value::AbstractValue;
use crate::nodes::{self, Op, Wanted, for_slot};

/// Where the node being lowered wants its results, and how many.
pub fn get_result_target(graph: &GraphBuilder) -> (nodes::Slot, Wanted) {
    match graph.node().op {
        Op::Call { callee, wanted, .. } => (callee, wanted),
        Op::Iterate { state, count, .. } => (state.plus(for_slot::VARIABLES), Wanted::Exactly(count)),
        Op::Arith { to, .. }
        | Op::Concat { to, .. }
        | Op::Length { to, .. }
        | Op::GetMember { to, .. }
        | Op::GetIndex { to, .. } => (to, Wanted::Exactly(1)),
        Op::Compare { .. } => (nodes::Slot::new(graph.node().site.callee()), Wanted::Exactly(1)),
        Op::SetMember { .. } | Op::SetIndex { .. } => (nodes::Slot::new(0), Wanted::Exactly(0)),
        _ => unreachable!("only these nodes call"),
    }
}

/// Ends the node being lowered with these results.
pub fn finish_with_results(graph: &mut GraphBuilder, results: &[AbstractValue]) -> Lowering {
    assign_results(graph, results);
    match graph.node().op {
        Op::Compare { when, .. } => lower_test(graph, get_result_target(graph).0, when),
        _ => continue_at_next(graph),
    }
}

/// Puts the results where the node being lowered wants them.
pub fn assign_results(graph: &mut GraphBuilder, results: &[AbstractValue]) {
    match get_result_target(graph) {
        (first, Wanted::Exactly(count)) => {
            graph.state.pending = PendingResults::None;
            graph.set_slots(first, count.into(), results);
        }
        (_, Wanted::All) => {
            graph.state.pending =
                PendingResults::Known(results.iter().map(|&result| graph.state.resolve(result)).collect())
        }
    }
}
