//! Counts of what has been emitted, which determine where safepoint polls are needed.

use super::Emitter;

/// What has been emitted so far, so that a loop can tell what its body does.
#[derive(Clone, Copy, Default)]
pub struct EmissionCounts {
    pub calls: usize,
    pub allocations: usize,
    /// Allocations of tables and closures that may have been optimized away.
    pub elided: usize,
    pub loops: usize,
    /// Elements that were loaded as [`alias::ROW`]s.
    pub rows: usize,
}

/// What a unit may do between a call and its return without a poll. The poll costs less than 1% of that.
const MAX_UNPOLLED_COST: usize = 512;

/// Work that is counted towards [`MAX_UNPOLLED_COST`].
#[derive(Clone, Copy)]
pub enum Cost {
    Node = 1,
    /// An allocation of at most about 1 KB.
    SmallAllocation = 48,
    /// An allocation or a copy whose size is known only at run time.
    Unbounded = MAX_UNPOLLED_COST as isize + 1,
}

impl Emitter {
    /// What has been emitted since `before`.
    pub fn count_since(&self, before: EmissionCounts) -> EmissionCounts {
        let EmissionCounts { calls, allocations, elided, loops, rows } = self.counts;
        EmissionCounts {
            calls: calls - before.calls,
            allocations: allocations - before.allocations,
            elided: elided - before.elided,
            loops: loops - before.loops,
            rows: rows - before.rows,
        }
    }

    /// Starts counting costs, if this is the first call.
    pub fn record_call_return(&mut self) {
        self.cost_after_call.get_or_insert(0);
    }

    /// Whether so much may run after a call that a return must poll.
    pub fn needs_return_poll(&self) -> bool {
        self.cost_after_call.is_some_and(|cost| cost > MAX_UNPOLLED_COST)
    }

    /// Counts `cost` if the graph has a call already.
    pub fn add_cost(&mut self, cost: Cost) {
        self.cost_after_call = self.cost_after_call.map(|total| total + cost as usize);
    }
}
