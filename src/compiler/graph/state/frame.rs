//! The root's frame and the inlined frames, each with its loops and the paths that wait in it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::abstract_state::AbstractState;
use crate::ir::Block;
use crate::nodes::{ProtoRef, Tree};
use crate::runtime::link;

/// A block without a terminator yet, and the state at its end.
#[derive(Clone)]
pub struct Path {
    pub block: Block,
    pub state: AbstractState,
    pub partition: Partition,
}

/// Paths of different partitions do not merge before the node `until`, so what a type switch found stays known.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub struct Partition {
    pub id: u32,
    pub until: usize,
}

/// The nodes from a header to the last back edge. Loops nest.
#[derive(Clone, Copy)]
pub struct Loop {
    pub header: usize,
    /// Its own back edge.
    pub edge: usize,
    pub end: usize,
}

impl Loop {
    pub fn contains(self, index: usize) -> bool {
        (self.header..=self.end).contains(&index)
    }
}

pub struct AbstractFrame<'vm> {
    pub proto: ProtoRef,
    pub tree: &'vm Tree,
    /// The position of its first slot.
    pub base: usize,
    /// Where its arguments were passed. An inlined vararg function's first slot lies past them.
    pub called_at: usize,
    /// The node being lowered; in a caller, the one that calls.
    pub index: usize,
    pub partition: Partition,
    /// Outer loops come before the loops in them.
    pub loops: Vec<Loop>,
    /// The loops being built.
    pub active: Vec<usize>,
    pub waiting: BTreeMap<(usize, u32), Vec<Path>>,
    /// Paths at the header of a loop, by the loop. For an active one, these are its back edges.
    pub at_header: Vec<(usize, Path)>,
    /// Paths that have left an inlined function, with its results pending.
    pub returns: Vec<Path>,
    pub call_kind: CallKind,
}

impl AbstractFrame<'_> {
    /// The indices in `loops` of those whose header is the node `header`.
    pub fn find_loops_at(&self, header: usize) -> Range<usize> {
        self.loops.partition_point(|it| it.header < header)..self.loops.partition_point(|it| it.header <= header)
    }

    /// The positions of an inlined function's extra arguments.
    pub fn extra(&self) -> Range<usize> {
        self.called_at..self.base.saturating_sub(1 + link::RECORD_SLOTS).max(self.called_at)
    }
}

/// How a function is called.
#[derive(Clone, Copy)]
pub enum CallKind {
    Plain,
    /// By a `pcall` or `xpcall` whose frame lies before its own, and has this many arguments for itself.
    Protected(usize),
    /// With arguments that the caller has found to lead here.
    ToBaseCase(BaseCase),
}

impl CallKind {
    pub fn protection(self) -> Option<usize> {
        if let CallKind::Protected(own) = self { Some(own) } else { None }
    }
}

/// A function's first branch, if that tests only its parameters and one side returns without a call.
#[derive(Clone, Copy)]
pub struct BaseCase {
    pub test: usize,
    /// The node with which that side starts.
    pub side: usize,
}

pub fn find_loops(tree: &Tree) -> Vec<Loop> {
    let back_edge =
        |edge| tree.target_of(edge).filter(|&header| header <= edge).map(|header| Loop { header, edge, end: edge });
    let mut loops: Vec<Loop> = (0..tree.nodes.len()).filter_map(back_edge).collect();
    loops.sort_by_key(|found| (found.header, std::cmp::Reverse(found.edge)));
    // Loops made with `goto` can overlap. The earlier one then grows to hold the later.
    for outer in (0..loops.len()).rev() {
        for inner in outer + 1..loops.len() {
            if loops[inner].header > loops[outer].end {
                break;
            }
            loops[outer].end = loops[outer].end.max(loops[inner].end);
        }
    }
    loops
}
