//! Forking, suspending and resuming paths, and passing them on to later nodes.
//!
//! A function that only passes the path on never declines. It returns a [`Lowering`] so that a lowering can end with it.

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::Lowering;
use crate::compiler::graph::state::{Partition, Path, PendingResults};
use crate::compiler::graph::value::{AbstractValue, V};
use crate::ir::{Block, Hint};
use crate::nodes;

/// Ends the current path, to go on with it later.
pub fn suspend(graph: &mut GraphBuilder) -> Path {
    Path { block: graph.b.block(), state: std::mem::take(&mut graph.state), partition: graph.frame().partition }
}

pub fn resume(graph: &mut GraphBuilder, path: Path) {
    graph.b.switch_to(path.block);
    graph.state = path.state;
    graph.frame_mut().partition = path.partition;
}

/// Goes on where `condition` holds, and returns the other path.
pub fn fork(graph: &mut GraphBuilder, condition: V, hint: Hint) -> Path {
    let (if_true, if_false) = (graph.b.create_block(), graph.b.create_block());
    graph.b.branch(condition, if_true, if_false, hint);
    graph.b.switch_to(if_true);
    Path { block: if_false, state: graph.state.clone(), partition: graph.frame().partition }
}

/// Has the current path wait at the node `index` of its frame.
pub fn continue_at(graph: &mut GraphBuilder, index: usize) {
    let mut path = suspend_before(graph, index);
    let frame = graph.frame_mut();
    let entered = frame.find_loops_at(index).find(|id| !frame.active.contains(id));
    if index > path.partition.until || entered.is_some() {
        path.partition = Partition::default();
    }
    match entered {
        Some(id) => frame.at_header.push((id, path)),
        None => frame.waiting.entry((index, path.partition.id)).or_default().push(path),
    }
}

/// Drops what the node `index` does not start with.
fn suspend_before(graph: &mut GraphBuilder, index: usize) -> Path {
    let node = &graph.frame().tree.nodes[index];
    graph.state.slots.truncate(graph.frame().base + usize::from(node.site.top));
    if !node.op.takes_results() {
        graph.state.pending = PendingResults::None;
    }
    graph.state.drop_unreachable_objects();
    suspend(graph)
}

pub fn continue_at_next(graph: &mut GraphBuilder) -> Lowering {
    continue_at(graph, graph.frame().index + 1);
    Ok(())
}

pub fn finish_with(graph: &mut GraphBuilder, to: nodes::Slot, value: impl Into<AbstractValue>) -> Lowering {
    graph.set_slot(to, value);
    continue_at_next(graph)
}

pub fn get_jump_target(graph: &GraphBuilder) -> usize {
    graph.frame().tree.target_of(graph.frame().index).expect("the node jumps")
}

/// Takes the back edge that the node being lowered is.
pub fn take_back_edge(graph: &mut GraphBuilder) -> Lowering {
    let header = get_jump_target(graph);
    let path = Path { partition: Partition::default(), ..suspend_before(graph, header) };
    let frame = graph.frame_mut();
    let id = frame.find_loops_at(header).find(|&id| frame.loops[id].edge == frame.index);
    frame.at_header.push((id.expect("each back edge has its loop"), path));
    Ok(())
}

/// Runs `rare`, which changes no slot, where `condition` does not hold.
pub fn emit_cold_path(graph: &mut GraphBuilder, condition: V, rare: impl FnOnce(&mut GraphBuilder)) {
    let (slow, done) = (graph.b.create_block(), graph.b.create_block());
    graph.b.branch(condition, done, slow, Hint::Likely);
    graph.b.set_cold(slow);
    graph.b.switch_to(slow);
    rare(graph);
    graph.b.jump(done, &[]);
    graph.b.switch_to(done);
}

pub fn link_blocks(graph: &mut GraphBuilder, from: Block, to: Block) {
    graph.b.switch_to(from);
    graph.b.jump(to, &[]);
}

/// Goes on at the node `index` after anything may have happened.
pub fn continue_after_call(graph: &mut GraphBuilder, index: usize) {
    let (current, node) = (graph.frame().index, &graph.frame().tree.nodes[index]);
    graph.state.slots.truncate(graph.frame().base + usize::from(node.site.top));
    graph.frame_mut().index = index;
    graph.b.record_call_return();
    graph.state.forget_shapes();
    graph.guard_code_is_valid();
    graph.frame_mut().index = current;
    continue_at(graph, index);
}
