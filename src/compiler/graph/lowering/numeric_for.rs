//! Numeric `for` loops.

use crate::arithmetic::{IntegerLoop, float_loop_continues, round_limit};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    continue_at_next, emit_branch, expect_integral, expect_number, expect_type, fork, resume, take_back_edge,
};
use crate::compiler::graph::decline::{Lowering, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{MaterializedValue, V};
use crate::ir::{Builder, CompareOp, Hint};
use crate::nodes::{Slot, for_slot, seen};

pub fn lower_for_enter(graph: &mut GraphBuilder, state: Slot) -> Lowering {
    let [first, limit, step] =
        [for_slot::INDEX, for_slot::LAST, for_slot::STEP].map(|part| graph.get_slot(state.plus(part)));
    let are_ints = graph.state.get_type(first) == Ty::INT && graph.state.get_type(step) == Ty::INT;
    require(are_ints || !graph.node().has_seen(seen::FLOATS))?;
    let (first, step) = (expect_type(graph, first, Ty::INT)?, expect_type(graph, step, Ty::INT)?.payload);
    let limit = expect_number(graph, limit, if graph.node().has_seen(seen::INT_FLOAT) { Ty::NUMBER } else { Ty::INT })?;
    let (zero, nonzero) = (graph.b.int(0), graph.b.compare_imm(CompareOp::Ne, step, 0));
    graph.guard(nonzero);
    let rises = graph.b.lt(zero, step);
    let limit = convert_limit(graph, limit, rises);

    let bounds = IntegerLoop::<Builder>::new(&mut graph.b, first.payload, limit, step, rises);
    let is_empty = bounds.is_empty;
    if let Some((span, stride)) = bounds.get_division(&graph.b) {
        // The IR has only signed division, so a loop over half of all integers deoptimizes.
        let (is_short, is_positive) = (graph.b.le(zero, span), graph.b.lt(zero, stride));
        let divides = graph.b.and(is_short, is_positive);
        let is_supported = graph.b.or(divides, is_empty);
        graph.guard(is_supported);
    }
    let last = bounds.compute_last_index(&mut graph.b);
    let last = graph.b.tag_int(last);
    emit_branch(graph, is_empty, |graph, is_empty, _| {
        if !is_empty {
            graph.set_slot(state.plus(for_slot::LAST), last);
            graph.set_slot(state.plus(for_slot::VARIABLE), graph.get_slot(state));
        }
    })
}

fn convert_limit(graph: &mut GraphBuilder, limit: MaterializedValue, rises: V) -> V {
    if limit.ty == Ty::INT {
        return limit.payload;
    }
    let float = graph.b.bits_to_float(limit.payload);
    let rounded = round_limit::<Builder>(&mut graph.b, float, rises);
    let (is_int, rounded) = (graph.b.has_type(limit, Ty::INT), graph.b.tag_float(rounded));
    let limit = graph.b.select_number(is_int, MaterializedValue { ty: Ty::INT, ..limit }, rounded);
    expect_integral(graph, limit)
}

pub fn lower_for_step(graph: &mut GraphBuilder, state: Slot) -> Lowering {
    let (index, node) = (graph.get_slot(state), graph.node());
    let ty = graph.state.get_type(index);
    let is_wary = !graph.may_speculate();
    let ints =
        (ty == Ty::INT || node.has_seen(seen::INTS) || !node.has_seen(seen::FLOATS) || is_wary).then_some(Ty::INT);
    let floats = (ty == Ty::FLOAT || node.has_seen(seen::FLOATS) || is_wary).then_some(Ty::FLOAT);
    let mut kinds = [ints, floats].into_iter().flatten().filter(|&kind| ty.may_be(kind)).peekable();
    while let Some(kind) = kinds.next() {
        let index = materialize(graph, index);
        let holds = graph.b.has_type(index, kind);
        let other = kinds.peek().map(|_| fork(graph, holds, Hint::Unknown));
        if other.is_none() {
            graph.guard(holds);
        }
        emit_step(graph, state, index.payload, kind);
        match other {
            Some(other) => resume(graph, other),
            None => return Ok(()),
        }
    }
    let exit = graph.state.get_checkpoint();
    graph.b.exit(exit);
    Ok(())
}

fn emit_step(graph: &mut GraphBuilder, state: Slot, index: V, kind: Ty) {
    let [last, step] =
        [for_slot::LAST, for_slot::STEP].map(|part| materialize(graph, graph.get_slot(state.plus(part))).payload);
    let (more, next) = if kind == Ty::INT {
        let (more, next) = (graph.b.loop_more(index, last, step), graph.b.add(index, step));
        (more, graph.b.tag_int(next))
    } else {
        let [index, limit, step] = [index, last, step].map(|bits| graph.b.bits_to_float(bits));
        let next = graph.b.fadd(index, step);
        (float_loop_continues::<Builder>(&mut graph.b, next, limit, step), graph.b.tag_float(next))
    };
    if graph.b.as_bool(more) != Some(false) {
        let done = fork(graph, more, Hint::Likely);
        graph.set_slot(state, next);
        graph.set_slot(state.plus(for_slot::VARIABLE), next);
        _ = take_back_edge(graph);
        resume(graph, done);
    }
    _ = continue_at_next(graph);
}
