//! What the ways of building a loop share: collecting its paths, and discarding an attempt.

use hashbrown::HashSet;

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::merge_paths;
use crate::compiler::graph::emitter::EmissionCounts;
use crate::compiler::graph::state::Path;
use crate::nodes::{Op, for_slot};

/// How far the graph had come when an attempt started.
#[derive(Clone, Copy)]
pub(super) struct BuildMark {
    blocks: usize,
    pub values: usize,
    pub counts: EmissionCounts,
    inlined_nodes: usize,
}

fn take_header_paths(graph: &mut GraphBuilder, id: usize) -> Vec<Path> {
    graph.frame_mut().at_header.extract_if(.., |entry| entry.0 == id).map(|entry| entry.1).collect()
}

/// Merges the paths that wait at the loop's header.
pub(super) fn merge_header_paths(graph: &mut GraphBuilder, id: usize) -> Option<()> {
    let paths = Some(take_header_paths(graph, id)).filter(|paths| !paths.is_empty())?;
    graph.frame_mut().index = graph.frame().loops[id].header;
    merge_paths(graph, paths);
    Some(())
}

pub(super) fn create_mark(graph: &GraphBuilder) -> BuildMark {
    let (blocks, values) = (graph.b.block_count(), graph.b.value_count());
    BuildMark { blocks, values, counts: graph.b.counts, inlined_nodes: graph.inlined_nodes }
}

/// Forgets an attempt and its paths. Its blocks stay, unreachable. The rows that it met stay counted, so that the
/// next attempt knows of them from its first store.
pub(super) fn roll_back(graph: &mut GraphBuilder, to: BuildMark) {
    (graph.b.counts, graph.inlined_nodes) =
        (EmissionCounts { rows: graph.b.counts.rows, ..to.counts }, to.inlined_nodes);
    let (frame, is_older) = (graph.frame_mut(), |path: &Path| path.block.index() < to.blocks);
    frame.waiting.retain(|_, paths| {
        paths.retain(is_older);
        !paths.is_empty()
    });
    frame.at_header.retain(|entry| is_older(&entry.1));
    frame.returns.retain(is_older);
}

pub(super) fn find_written_slots(graph: &GraphBuilder, id: usize) -> HashSet<usize> {
    let (frame, found) = (graph.frame(), graph.frame().loops[id]);
    let nodes = frame.tree.nodes[found.header..=found.end].iter();
    let written = nodes.flat_map(|node| {
        let keeps = move |slot: &usize| match node.op {
            Op::ForStep { state, .. } => [for_slot::LAST, for_slot::STEP].contains(&(slot - state.index())),
            Op::Iterate { state, .. } => slot - state.index() == for_slot::CLOSING,
            _ => false,
        };
        node.op.writes().filter(move |slot| !keeps(slot))
    });
    written.map(|slot| frame.base + slot).collect()
}

/// Attributes what is emitted next to the loop's back edge, and goes on at its header.
pub(super) fn move_to_loop(graph: &mut GraphBuilder, id: usize) {
    let found = graph.frame().loops[id];
    graph.frame_mut().index = found.edge;
    graph.record_origin();
    graph.frame_mut().index = found.header;
}
