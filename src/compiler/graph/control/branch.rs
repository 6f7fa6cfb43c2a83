//! Conditional jumps. A side that has never run becomes a deoptimization.

use super::paths::{continue_at, continue_at_next, fork, get_jump_target, resume};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::Lowering;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::ir::{CompareOp, Hint};
use crate::nodes::{self, Bias, Comparison, Op, seen};

/// Whether the node `index`, or the one that it only jumps to, is worth compiling.
pub fn has_run(graph: &GraphBuilder, index: usize) -> bool {
    let node = &graph.frame().tree.nodes[index];
    // The tree never reaches the return after a tail call, and an inlined one does.
    let follows_tail_call = index > 0 && graph.frame().tree.nodes[index - 1].site.is_tail_call();
    // A loop that is entered from the interpreter may not have ended yet, but it will.
    node.has_seen(seen::EXECUTED)
        || follows_tail_call
        || matches!(node.op, Op::ForStep { .. } | Op::Repeat { .. } | Op::Jump { .. })
}

/// Jumps if `condition` holds. `learn` is told, on each side, whether it does and the evidence.
pub fn emit_branch(
    graph: &mut GraphBuilder,
    condition: V,
    mut learn: impl FnMut(&mut GraphBuilder, bool, V),
) -> Lowering {
    let (target, next) = (get_jump_target(graph), graph.frame().index + 1);
    let is_wary = !graph.may_speculate() || graph.state.checkpoint.is_none();
    let only = graph.b.as_bool(condition).or(match (has_run(graph, target), has_run(graph, next)) {
        // A guard that ends a loop would keep it from being seen as one that ends.
        (taken, not_taken)
            if taken == not_taken || is_wary || leaves_loop(graph, if taken { next } else { target }) =>
        {
            None
        }
        (taken, _) => Some(taken),
    });
    if let Some(taken) = only {
        let holds = if taken { condition } else { graph.b.not(condition) };
        let proof = if graph.b.is_constant(holds) { graph.b.always() } else { graph.guard(holds) };
        learn(graph, taken, proof);
        continue_at(graph, if taken { target } else { next });
        return Ok(());
    }
    let hint = match graph.node().op {
        Op::Test { .. } | Op::Compare { .. } => match graph.node().bias() {
            Bias::Unknown => Hint::Unknown,
            Bias::Taken => Hint::Likely,
            Bias::NotTaken => Hint::Unlikely,
            Bias::Erratic => Hint::Unpredictable,
        },
        _ => Hint::Unknown,
    };
    let other = fork(graph, condition, hint);
    let proof = graph.b.pin();
    learn(graph, true, proof);
    continue_at(graph, target);
    resume(graph, other);
    let proof = graph.b.pin();
    learn(graph, false, proof);
    continue_at_next(graph)
}

fn leaves_loop(graph: &GraphBuilder, index: usize) -> bool {
    graph.frame().active.last().is_some_and(|&id| !graph.frame().loops[id].contains(index))
}

pub fn jump_if(
    graph: &mut GraphBuilder,
    holds: V,
    when: bool,
    mut learn: impl FnMut(&mut GraphBuilder, bool, V),
) -> Lowering {
    let taken = if when { holds } else { graph.b.not(holds) };
    emit_branch(graph, taken, |graph, taken, proof| learn(graph, taken == when, proof))
}

/// Jumps if whether the value is of type `ty`, which holds no native data, is `when`.
pub fn jump_on_type(graph: &mut GraphBuilder, value: AbstractValue, ty: Ty, when: bool) -> Lowering {
    let AbstractValue::Materialized(materialized) = graph.state.resolve(value) else {
        let never = graph.b.bool(false);
        return jump_if(graph, never, when, |_, _, _| {});
    };
    let holds = graph.b.has_type(materialized, ty);
    jump_if(graph, holds, when, |graph, holds, proof| {
        _ = graph.narrow(materialized, if holds { ty } else { materialized.ty.without(ty) }, proof)
    })
}

pub fn lower_test(graph: &mut GraphBuilder, value: nodes::Slot, when: bool) -> Lowering {
    jump_on_type(graph, graph.get_slot(value), Ty::FALSY, !when)
}

pub fn get_integer_comparison(comparison: Comparison) -> CompareOp {
    [CompareOp::Eq, CompareOp::Lt, CompareOp::Le][comparison as usize]
}
