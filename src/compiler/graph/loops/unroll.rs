//! Loops that are read more than once: unrolled if they are short, or built anew for each function that they call.

use super::attempt::{create_mark, find_written_slots, merge_header_paths, move_to_loop, roll_back};
use super::build::{build_version, may_peel};
use crate::compiler::code::Records;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::calls::is_worth_knowing;
use crate::compiler::graph::control::{continue_at, expect_type, fork, link_blocks, resume, suspend};
use crate::compiler::graph::escape::materialize_before_loop;
use crate::compiler::graph::state::Path;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::heap::Value;
use crate::ir::Hint;
use crate::nodes::{Callee, Op, Operand, for_slot};

/// A longer loop can fill vector lanes by itself.
const MAX_UNROLLED_ITERATIONS: u64 = 16;
/// The values that all the copies of a body may have together, before most of them are optimized away.
const MAX_UNROLLED_VALUES: usize = 4000;
/// The nodes that all the versions of a loop may have together, without what they inline.
const MAX_VERSIONED_NODES: usize = 400;

pub fn build_loop(graph: &mut GraphBuilder, id: usize) {
    merge_header_paths(graph, id);
    materialize_before_loop(graph);
    let is_unrolled = may_peel(graph, id) && unroll(graph, id);
    if !is_unrolled && !build_versions(graph, id) {
        build_version(graph, id);
    }
}

/// How often the loop that is about to start runs, if that is a constant.
fn get_trip_count(graph: &mut GraphBuilder, id: usize) -> Option<u64> {
    let Op::ForStep { state, .. } = graph.frame().tree.nodes[graph.frame().loops[id].edge].op else { return None };
    let [index, last, step] = [for_slot::INDEX, for_slot::LAST, for_slot::STEP]
        .map(|part| graph.as_constant(graph.get_slot(state.plus(part))).and_then(Value::as_int));
    last?.abs_diff(index?).checked_div(step?.unsigned_abs())?.checked_add(1)
}

/// Reads a short loop's iterations as straight code. Returns whether that was all of the loop.
fn unroll(graph: &mut GraphBuilder, id: usize) -> bool {
    let found = graph.frame().loops[id];
    let proto = graph.frame().proto;
    let rolled = &Records::of(&proto).rolled;
    let may_unroll = found.end == found.edge && !rolled.borrow().contains(&found.edge);
    let Some(trips) = get_trip_count(graph, id).filter(|&trips| trips <= MAX_UNROLLED_ITERATIONS && may_unroll) else {
        return false;
    };
    let (entry, before) = (suspend(graph), create_mark(graph));
    let start = graph.b.create_block();
    resume(graph, Path { block: start, ..entry.clone() });
    for trip in 1..=trips {
        graph.frame_mut().active.push(id);
        continue_at(graph, found.header);
        graph.walk(found.end);
        graph.frame_mut().active.pop();
        let goes_on = graph.bailout.is_none() && merge_header_paths(graph, id).is_some();
        let did = graph.b.count_since(before.counts);
        let expected = (graph.b.value_count() - before.values) / trip as usize * trips as usize;
        if did.calls + did.loops > 0 || expected > MAX_UNROLLED_VALUES || (goes_on && trip == trips) {
            rolled.borrow_mut().insert(found.edge);
            roll_back(graph, before);
            graph.frame_mut().index = found.header;
            resume(graph, entry);
            return false;
        } else if !goes_on {
            break;
        }
    }
    move_to_loop(graph, id);
    graph.layout.unrolled.push(graph.b.origin());
    link_blocks(graph, entry.block, start);
    true
}

/// A call in the loop of a local that the loop does not change, which has been several functions: its node, the
/// function, and those that it has been.
fn find_callback(graph: &mut GraphBuilder, id: usize) -> Option<(usize, AbstractValue, Vec<Callee>)> {
    let (found, nodes) = (graph.frame().loops[id], &graph.frame().tree.nodes);
    let written = find_written_slots(graph, id);
    (found.header..=found.end).find_map(|index| {
        let Op::Call { callee, .. } = nodes[index].op else { return None };
        let callees = nodes[index].profile(&graph.vm.heap).map(|profile| &profile.callees).filter(|all| all.len() > 1)?.clone();
        let source = nodes[found.header..index].iter().rfind(|node| node.op.writes().contains(&callee.index()))?;
        let Op::Move { from: Operand::Slot(local), .. } = source.op else { return None };
        let position = Some(graph.get_position(local)).filter(|position| !written.contains(position))?;
        let function = graph.state.slots.get(position)?.value;
        let is_open = graph.state.as_virtual(function).is_none() && graph.as_constant(function).is_none();
        let fits = callees.len() * (found.end - found.header) <= MAX_VERSIONED_NODES;
        let inlines = |&callee: &Callee| {
            matches!(callee, Callee::Function { body, closure } if is_worth_knowing(graph, body, closure, &[]))
        };
        (is_open && fits && graph.find_known_callee(function).is_none() && callees.iter().all(inlines))
            .then_some((index, function, callees))
    })
}

/// Builds the loop once for each function that it has been given to call, if it is such a loop. Returns whether it is.
fn build_versions(graph: &mut GraphBuilder, id: usize) -> bool {
    let Some((call, function, callees)) = find_callback(graph, id) else { return false };
    let header = graph.frame().loops[id].header;
    graph.ensure_checkpoint();
    // The call learns from a failure, and is blamed for it.
    graph.frame_mut().index = call;
    if !graph.may_speculate() || !graph.state.get_type(function).may_be(Ty::FUNCTION) {
        graph.frame_mut().index = header;
        return false;
    }
    graph.record_origin();
    let (origin, function) = (graph.b.origin(), expect_type(graph, function, Ty::FUNCTION).expect("it may be one"));
    for callee in callees {
        let Callee::Function { body, .. } = callee else { unreachable!("only functions are inlined") };
        let is_it: V = graph.b.has_body(function, body & !1);
        let other = fork(graph, is_it, Hint::Unknown);
        graph.frame_mut().index = header;
        // Checking for one closure would change what the loop holds in the function's slot.
        graph.known_callees.push((function.payload, Callee::Function { body, closure: 0 }));
        build_version(graph, id);
        graph.known_callees.pop();
        resume(graph, other);
        graph.b.set_origin(origin);
    }
    let exit = graph.state.get_checkpoint();
    graph.b.exit(exit);
    true
}
