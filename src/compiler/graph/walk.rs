//! The order in which nodes are read, and the paths that wait at each.
//!
//! A path that reaches a loop's header waits until the loop is built. One that starts inside a loop, by a `goto` or by
//! entry from the interpreter, is read as straight code up to the back edge, and waits there; so every loop in the graph
//! has one entry.

use crate::compiler::graph::builder::{GraphBuilder, SpeculationLevel};
use crate::compiler::graph::calls::{
    emit_generic_path, has_generic_path, lower_call, lower_iterate, lower_iterate_enter, lower_iterate_test,
    lower_return,
};
use crate::compiler::graph::control::{
    continue_at, continue_at_next, finish_with, get_jump_target, has_run, lower_test, merge_paths, take_back_edge,
};
use crate::compiler::graph::decline::{Declined, Lowering};
use crate::compiler::graph::emitter::Cost;
use crate::compiler::graph::escape::limit_virtual_objects;
use crate::compiler::graph::loops::build_loop;
use crate::compiler::graph::lowering::{
    lower_arithmetic, lower_compare, lower_concat, lower_for_enter, lower_for_step, lower_get_index, lower_get_member,
    lower_init_elements, lower_init_field, lower_length, lower_new_table, lower_set_index, lower_set_member,
    lower_snapshot, lower_variable,
};
use crate::compiler::graph::state::CallKind;
use crate::nodes::Op;

/// Reads the frame's waiting paths, up to the node `end`.
pub fn walk_nodes(graph: &mut GraphBuilder, end: usize) {
    while graph.bailout.is_none() {
        if let Some(reason) = graph.find_bailout() {
            return graph.bail_out(reason);
        }
        let frame = graph.frame();
        let first = frame.waiting.keys().next().map(|key| key.0).filter(|&index| index <= end);
        let is_inside = |id: usize| frame.active.last().is_none_or(|&outer| id > outer) && frame.loops[id].end <= end;
        let entered = frame.at_header.iter().map(|entry| entry.0).filter(|&id| is_inside(id));
        // A loop is built once no path is left inside it or before it, and inner loops first.
        let ready = entered.filter(|&id| first.is_none_or(|index| index > frame.loops[id].end));
        if let Some(id) = ready.min_by_key(|&id| (frame.loops[id].end, std::cmp::Reverse(id))) {
            build_loop(graph, id);
        } else if let Some(index) = first {
            let (_, paths) = graph.frame_mut().waiting.pop_first().expect("it was there above");
            graph.frame_mut().index = index;
            merge_paths(graph, paths);
            visit_node(graph);
        } else {
            return;
        }
    }
}

fn visit_node(graph: &mut GraphBuilder) {
    graph.b.add_cost(Cost::Node);
    graph.record_origin();
    if graph.frames.len() == 1
        && graph.root_node_range.as_ref().is_some_and(|nodes| !nodes.contains(&graph.frame().index))
    {
        let exit = graph.create_exit(crate::compiler::code::Cause::End);
        return graph.b.exit(exit);
    }
    if let CallKind::ToBaseCase(case) = graph.frame().call_kind
        && case.test == graph.frame().index
    {
        return continue_at(graph, case.side);
    }
    limit_virtual_objects(graph);
    graph.ensure_checkpoint();
    graph.state.is_repeatable = true;
    if !has_run(graph, graph.frame().index) && graph.may_speculate() {
        let exit = graph.state.get_checkpoint();
        return graph.b.exit(exit);
    }
    let op = graph.node().op;
    let is_general = graph.get_speculation_level() == SpeculationLevel::Generic && has_generic_path(graph, op);
    if is_general || lower_node(graph, op).is_err() {
        graph.state.assert_node_is_repeatable();
        emit_generic_path(graph);
    }
}

/// Declines if the node must run its generic path. Otherwise the path has been passed on.
fn lower_node(graph: &mut GraphBuilder, op: Op) -> Lowering {
    match op {
        Op::Move { to, from } => {
            let abstract_value = graph.get_operand(from);
            finish_with(graph, to, abstract_value)
        }
        Op::LoadNil { first, count } => {
            graph.set_slots(first, count.into(), &[]);
            continue_at_next(graph)
        }
        Op::GetUpvalue { .. }
        | Op::SetUpvalue { .. }
        | Op::Capture { .. }
        | Op::GetCaptured { .. }
        | Op::SetCaptured { .. }
        | Op::Closure { .. }
        | Op::Vararg { .. }
        | Op::Open { .. }
        | Op::Close { .. } => lower_variable(graph, op),
        Op::GetMember { to, owner, method, name } => lower_get_member(graph, to, owner, method, name),
        Op::SetMember { owner, from, name } => lower_set_member(graph, owner, from, name),
        Op::GetIndex { to, owner, key } => lower_get_index(graph, to, owner, key),
        Op::SetIndex { owner, key, from } => lower_set_index(graph, owner, key, from),
        Op::Length { to, from } => lower_length(graph, to, from),
        Op::Arith { operator, to, left, right } => lower_arithmetic(graph, operator, to, left, right),
        Op::Concat { to, first, count } => lower_concat(graph, to, first, count),
        Op::Data { .. } => Err(Declined),
        Op::Snapshot { value, owner, key, .. } => lower_snapshot(graph, value, owner, key),
        Op::Not { to, from } => {
            let truthy = graph.is_truthy(graph.get_slot(from));
            let falsy = graph.b.not(truthy);
            let result = graph.b.tag_bool(falsy);
            finish_with(graph, to, result)
        }
        Op::NewTable { to, elements } => lower_new_table(graph, to, elements),
        Op::InitField { table, field, from } => lower_init_field(graph, table, field, from),
        Op::InitElements { table, values, first_index } => lower_init_elements(graph, table, values, first_index),
        Op::Call { callee, arguments, .. } => lower_call(graph, callee, arguments),
        Op::Return { values } => lower_return(graph, values),
        Op::Jump { .. } => {
            continue_at(graph, get_jump_target(graph));
            Ok(())
        }
        Op::Repeat { .. } => take_back_edge(graph),
        Op::Test { value, when, .. } => lower_test(graph, value, when),
        Op::Compare { comparison, when, left, right, .. } => lower_compare(graph, comparison, when, left, right),
        Op::ForEnter { state, .. } => lower_for_enter(graph, state),
        Op::ForStep { state, .. } => lower_for_step(graph, state),
        Op::IterateEnter { state } => lower_iterate_enter(graph, state),
        Op::Iterate { state, count, .. } => lower_iterate(graph, state, count),
        Op::IterateTest { state, .. } => lower_iterate_test(graph, state),
    }
}
