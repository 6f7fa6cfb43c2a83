//! Building a loop.
//!
//! The header's state is an assumption: slots that the body writes are phis with the types that they have on entry, and
//! all else is unchanged. If the back edges disagree, the attempt either becomes a peeled first iteration, when that
//! gives better types, or is discarded and repeated with wider assumptions.

use hashbrown::{HashMap, HashSet};

use super::attempt::{create_mark, find_written_slots, merge_header_paths, move_to_loop, roll_back};
use super::header::{
    HeaderAssumptions, HeaderLocation, LoopHeader, get_value_at, improves_on, match_back_edge, widen_assumptions,
};
use super::names::{name_variables, record_peeled};
use crate::compiler::code::{Cause, Records};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{add_phi, append_phi_arguments, continue_at, link_blocks, resume, suspend};
use crate::compiler::graph::emitter::EmissionCounts;
use crate::compiler::graph::escape::{count_elided_allocation, flush_frames, flush_slot, materialize_before_loop};
use crate::compiler::graph::inlining::is_near_base_case;
use crate::compiler::graph::state::Path;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::Attention;
use crate::ir::{Alias, Block, CompareOp, Hint};
use crate::nodes::{Node, Op, for_slot, seen};

/// An iteration with more values than this is not worth compiling twice.
const MAX_PEELED_VALUES: usize = 4000;

/// Builds the loop from the current state.
pub(super) fn build_version(graph: &mut GraphBuilder, id: usize) {
    let written = find_written_slots(graph, id);
    let (mut assumptions, mut may_peel) = (HeaderAssumptions::default(), may_peel(graph, id));
    while graph.bailout.is_none() {
        if assumptions.flush {
            let is_kept = |graph: &GraphBuilder, at: usize| {
                !written.contains(&at) && matches!(graph.state.slots[at].value, AbstractValue::Materialized(_))
            };
            (0..graph.state.slots.len()).for_each(|at| {
                if is_kept(graph, at) {
                    flush_slot(graph, at)
                }
            });
        }
        let (entry, before) = (suspend(graph), create_mark(graph));
        let (start, header, body) = build_attempt(graph, id, &entry, &written, &assumptions);
        if graph.bailout.is_some() {
            return;
        }
        let loops_again = merge_header_paths(graph, id).is_some();
        let is_small = graph.b.value_count() - before.values < MAX_PEELED_VALUES;
        if !loops_again || (may_peel && is_small && improves_on(graph, &header, &entry.state)) {
            let back = suspend(graph);
            link_blocks(graph, entry.block, start);
            link_blocks(graph, header.block, body);
            if !loops_again {
                return;
            }
            record_peeled(graph, id);
            let flush = calls_often(graph, graph.b.count_since(before.counts));
            (assumptions, may_peel) = (HeaderAssumptions { flush, ..HeaderAssumptions::default() }, false);
            resume(graph, back);
            materialize_before_loop(graph);
            continue;
        }
        let (arriving, mismatches) = match_back_edge(graph, &header);
        // Joining the back edges and fitting them to the header can allocate too.
        let did = graph.b.count_since(before.counts);
        let should_flush =
            calls_often(graph, did) && !assumptions.flush && entry.state.slots.iter().any(|slot| !slot.stored);
        if mismatches.is_empty() && !should_flush {
            move_to_loop(graph, id);
            graph.layout.loops.push(graph.b.origin());
            graph.b.counts.loops += 1;
            close_back_edge(graph, &header, &arriving, did, id);
            link_blocks(graph, entry.block, start);
            return emit_header_poll(graph, header, body, did, id);
        }
        roll_back(graph, before);
        resume(graph, entry);
        assumptions.flush |= should_flush;
        mismatches.into_iter().for_each(|mismatch| widen_assumptions(graph, &mut assumptions, &header, mismatch));
    }
}

/// Whether a loop that `did` this makes enough calls to be worth writing its unchanging slots before it.
fn calls_often(graph: &GraphBuilder, did: EmissionCounts) -> bool {
    did.calls > 0 && !is_near_base_case(graph)
}

/// Reads the body once. Returns the preheader, which nothing leads to yet, the header, and the body's first block.
fn build_attempt(
    graph: &mut GraphBuilder,
    id: usize,
    entry: &Path,
    written: &HashSet<usize>,
    assumptions: &HeaderAssumptions,
) -> (Block, LoopHeader, Block) {
    let [start, block, body] = [(); 3].map(|()| graph.b.create_block());
    let found = graph.frame().loops[id];
    graph.frame_mut().active.push(id);
    move_to_loop(graph, id);
    resume(graph, Path { block, ..entry.clone() });
    let twins = match graph.frame().tree.nodes[found.edge].op {
        // An empty body has no variable.
        Op::ForStep { state, .. }
            if found.header != found.edge
                && !assumptions.split_variable
                && graph.get_slot(state) == graph.get_slot(state.plus(for_slot::VARIABLE)) =>
        {
            Some((graph.get_position(state), graph.get_position(state.plus(for_slot::VARIABLE))))
        }
        _ => None,
    };
    let slots =
        (0..graph.state.slots.len()).filter(|&at| twins.is_none_or(|twins| twins.1 != at)).map(HeaderLocation::Slot);
    let fields = graph
        .state
        .objects
        .iter()
        .flat_map(|(&id, object)| (0..object.fields.len()).map(move |at| HeaderLocation::Field(id, at)));
    let (places, proof, mut phis) = (slots.chain(fields).collect::<Vec<_>>(), graph.b.pin(), Vec::new());
    for place in places {
        let AbstractValue::Materialized(first) = get_value_at(&graph.state, place) else { continue };
        let is_written = matches!(place, HeaderLocation::Slot(at) if written.contains(&at));
        let Some((ty, moves)) = assumptions.varying.get(&place).copied().or(is_written.then_some((first.ty, false)))
        else {
            continue;
        };
        let phi = add_phi(
            graph,
            block,
            ty.union(first.ty),
            first.detail.filter(|_| !moves && first.ty.native.is_some()),
            None,
            proof,
        );
        match place {
            HeaderLocation::Slot(at) => graph.state.slots[at].value = phi.materialized.into(),
            HeaderLocation::Field(id, field) => graph.state.get_object_mut(id).fields[field] = phi.materialized.into(),
        }
        phis.push((place, phi));
    }
    if let Some((index, variable)) = twins {
        graph.state.slots[variable].value = graph.state.slots[index].value;
    }
    graph.state.slots.iter_mut().enumerate().for_each(|(at, slot)| slot.stored &= !written.contains(&at));
    graph.state.forget_shapes();
    graph.state.record_side_effect();
    let header = LoopHeader { block, state: graph.state.clone(), phis, twins };

    resume(graph, Path { block: start, ..entry.clone() });
    let mut args = Vec::new();
    for &(place, phi) in &header.phis {
        let AbstractValue::Materialized(first) = get_value_at(&entry.state, place) else {
            unreachable!("only materialized values have parameters")
        };
        append_phi_arguments(graph, phi, first, &mut args);
    }
    let exit = graph.create_exit(Cause::Guard);
    name_variables(graph, exit, id, &header.state);
    let may_hoist = Records::of(&graph.frame().proto).may_hoist(found.edge);
    graph.b.mark_loop_entry(exit, may_hoist);
    graph.b.jump(block, &args);

    resume(graph, Path { block: body, state: header.state.clone(), partition: Default::default() });
    continue_at(graph, found.header);
    graph.walk(found.end);
    graph.frame_mut().active.pop();
    (start, header, body)
}

/// Ends the current path, at the back edge, with a jump to the header.
fn close_back_edge(
    graph: &mut GraphBuilder,
    header: &LoopHeader,
    arriving: &HashMap<HeaderLocation, MaterializedValue>,
    did: EmissionCounts,
    id: usize,
) {
    if did.elided > 0 && did.allocations == 0 && may_wait_for_collector(graph, id) {
        count_elided_allocation(graph);
    }
    let mut args = Vec::new();
    header.phis.iter().for_each(|(place, phi)| append_phi_arguments(graph, *phi, arriving[place], &mut args));
    graph.b.jump(header.block, &args);
}

/// Whether the loop can end other than by its count, as one does that allocates until something is collected.
fn may_wait_for_collector(graph: &GraphBuilder, id: usize) -> bool {
    let (tree, found) = (graph.frame().tree, graph.frame().loops[id]);
    let leaves = |index: usize| {
        matches!(tree.nodes[index].op, Op::Return { .. }) || tree.target_of(index).is_some_and(|to| to > found.end)
    };
    let header = &tree.nodes[found.header];
    if matches!(header.op, Op::Iterate { .. }) && !header.has_seen(seen::NEXT | seen::IPAIRS | seen::UNPLANNED) {
        // It is `ipairs` over a native array, and its first two nodes end it.
        return (found.header + 2..found.edge).any(leaves);
    }
    !matches!(tree.nodes[found.edge].op, Op::ForStep { .. }) || (found.header..found.edge).any(leaves)
}

/// Ends the header with a poll. A loop that neither calls nor allocates only looks for a stop, and exits for it.
fn emit_header_poll(graph: &mut GraphBuilder, header: LoopHeader, body: Block, did: EmissionCounts, id: usize) {
    resume(graph, Path { block: header.block, state: header.state, partition: Default::default() });
    move_to_loop(graph, id);
    let attention = graph.b.embed_address(std::sync::Arc::as_ptr(&graph.vm.heap.attention));
    if did.calls + did.allocations == 0 && !(did.elided > 0 && may_wait_for_collector(graph, id)) {
        let exit = graph.create_exit(Cause::Poll);
        graph.b.poll(attention, Attention::URGENT_OFFSET as i32, exit);
        return graph.b.jump(body, &[]);
    }
    let (slow, proof) = (graph.b.create_block(), graph.b.always());
    let pending = graph.b.load_word(attention, 0, Alias::Volatile, proof);
    let wanted = graph.b.compare_imm(CompareOp::Ne, pending, 0);
    graph.b.branch(wanted, slow, body, Hint::Unlikely);
    graph.b.set_cold(slow);
    graph.b.switch_to(slow);
    // The collector sees copies of the virtual objects, which keep alive what those hold.
    flush_frames(graph);
    let args: [V; 3] =
        [graph.b.vm_pointer, graph.b.get_slot_address(graph.frame().base), graph.b.embed_address(graph.node())];
    let ended = graph.b.call_helper(helpers::POLL, args);
    graph.b.return_on_error(ended);
    graph.guard_code_is_valid();
    graph.b.jump(body, &[]);
}

/// A loop that is written out needs all its iterations. Only those that can be inside another's kernel are peeled.
pub(super) fn may_peel(graph: &GraphBuilder, id: usize) -> bool {
    let (frame, found) = (graph.frame(), graph.frame().loops[id]);
    let stores = |node: &Node| matches!(node.op, Op::SetMember { .. } | Op::SetIndex { .. });
    let is_inner = || graph.frames.iter().any(|frame| !frame.active.is_empty());
    !graph.is_exporting() || is_inner() && !frame.tree.nodes[found.header..=found.end].iter().any(stores)
}
