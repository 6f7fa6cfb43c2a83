//! Liveness of slots in the tree.

use hashbrown::HashSet;

use crate::compiler::graph::builder::GraphBuilder;
use crate::nodes::Op;

/// How far to look for a use of a slot before taking it to be live.
const MAX_LIVENESS_SEARCH_NODES: usize = 256;

/// Whether the slot is overwritten or out of scope before it is read, on every way on from the node being lowered.
pub fn is_slot_dead(graph: &GraphBuilder, position: usize) -> bool {
    let frame = graph.frame();
    let Some(slot) = position.checked_sub(frame.base) else { return false };
    let (mut ahead, mut visited) = (vec![frame.index], HashSet::new());
    while let Some(index) = ahead.pop() {
        let node = &frame.tree.nodes[index];
        // A caller's join comes before its node has finished, so its own slots prove nothing.
        let is_start = visited.is_empty();
        if (slot >= node.site.top.into() && !is_start) || !visited.insert(index) {
            continue;
        }
        if slot >= node.site.top.into()
            || visited.len() > MAX_LIVENESS_SEARCH_NODES
            || node.op.reads().any(|read| read == slot)
        {
            return false;
        }
        if !node.op.writes().contains(&slot) || node.op.target().is_some() {
            ahead.extend(node.op.falls_through().then_some(index + 1).into_iter().chain(frame.tree.target_of(index)));
            ahead.extend(matches!(node.op, Op::Iterate { .. }).then_some(index + 2));
        }
    }
    true
}
