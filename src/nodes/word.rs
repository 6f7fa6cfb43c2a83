//! A node's mutable word, whose meaning depends on the node's operation.
//!
//! | Operation | Word |
//! |---|---|
//! | `NewTable` | the constructor's shape |
//! | `GetMember`, `SetMember` | the cached shape, or a count of failed lookups, which is below every shape's address |
//! | `Repeat`, `ForStep` | the iterations until the next tick |
//! | `Test`, `Compare` | the branch history |
//! | `Call`, `Iterate`, `GetIndex`, `SetIndex` | the count of type feedback samples |
//!
//! Every accessor that writes checks the operation, statically or at run time.

#![expect(unsafe_code)]

use std::cell::Cell;

use super::at::At;
use super::kind::BackEdge;
use super::{Node, Op};
use crate::heap::ShapeRef;

pub(super) struct Word(Cell<usize>);

impl Word {
    pub fn new(op: Op, tick_period: u32) -> Word {
        Word(Cell::new(match op {
            Op::Repeat { .. } | Op::ForStep { .. } => tick_period as usize,
            _ => 0,
        }))
    }
}

/// The first outcomes of a branch, one bit each, below a leading one.
#[derive(Clone, Copy)]
pub(super) struct BranchHistory(usize);

impl BranchHistory {
    pub fn is_full(self) -> bool {
        self.0.leading_zeros() == 0
    }

    pub fn get_sample_count(self) -> u32 {
        self.0.ilog2()
    }

    /// A set bit for each time that the branch was taken, the newest lowest.
    pub fn get_outcomes(self) -> usize {
        self.0 ^ (1 << self.get_sample_count())
    }
}

impl Node {
    /// The shape that a `NewTable` node's tables start with.
    #[inline(always)]
    pub fn constructor_shape(&self) -> ShapeRef {
        assert!(matches!(self.op, Op::NewTable { .. }));
        // SAFETY: lowering calls `set_constructor_shape` on every such node, and nothing else writes its word.
        unsafe { ShapeRef::from_address(self.word.0.get()) }
    }

    pub(super) fn set_constructor_shape(&mut self, shape: ShapeRef) {
        assert!(matches!(self.op, Op::NewTable { .. }));
        self.word.0.set(shape.address());
    }

    /// Whether `shape` is the one that a member node has cached.
    #[inline(always)]
    pub(super) fn has_cached_shape(&self, shape: ShapeRef) -> bool {
        shape.address() == self.word.0.get()
    }

    /// Caches a member node's receiver shape, and the slot of its name in that shape if it has one.
    pub(super) fn cache_shape(&self, shape: ShapeRef, slot: Option<u16>) {
        assert!(matches!(self.op, Op::GetMember { .. } | Op::SetMember { .. }));
        assert!(slot.is_none_or(|slot| usize::from(slot) < shape.len()));
        self.word.0.set(shape.address());
        self.field.set(slot.unwrap_or_default());
    }

    /// Counts a lookup that found no inline cache handler, and returns whether to try again. It clears any cached shape.
    pub(super) fn count_failed_lookup(&self) -> bool {
        /// How often a site that has met something without a handler still looks for one.
        const MAX_RETRIES: usize = 8;
        assert!(matches!(self.op, Op::GetMember { .. }));
        self.word.0.update(|word| if word > MAX_RETRIES { 1 } else { word + 1 });
        self.word.0.get() < MAX_RETRIES
    }

    /// Sets the number of iterations after which a back edge ticks.
    pub(super) fn set_countdown(&self, iterations: u32) {
        assert!(matches!(self.op, Op::Repeat { .. } | Op::ForStep { .. }));
        self.word.0.set(iterations as usize);
    }

    /// Counts a sample of the node's values, and returns whether the compiler needs more.
    pub(super) fn wants_more_samples(&self) -> bool {
        /// Enough to meet what is not rare.
        const SAMPLE_COUNT: usize = 24;
        assert!(matches!(self.op, Op::Call { .. } | Op::Iterate { .. } | Op::GetIndex { .. } | Op::SetIndex { .. }));
        self.word.0.update(|count| (count + 1) % SAMPLE_COUNT);
        self.word.0.get() != 0
    }

    pub(super) fn get_branch_history(&self) -> BranchHistory {
        assert!(matches!(self.op, Op::Test { .. } | Op::Compare { .. }));
        BranchHistory(self.word.0.get().max(1))
    }

    /// Appends an outcome to a branch's history, unless that is full.
    pub(super) fn note_branch(&self, is_taken: bool) {
        let history = self.get_branch_history();
        if !history.is_full() {
            self.word.0.set(history.0 << 1 | usize::from(is_taken));
        }
    }
}

impl<K: BackEdge> At<'_, K> {
    /// Counts an iteration, and returns whether a tick is due.
    #[inline(always)]
    pub fn count_iteration(&self) -> bool {
        let remaining = self.node().word.0.get() - 1;
        self.node().word.0.set(remaining);
        remaining == 0
    }
}
