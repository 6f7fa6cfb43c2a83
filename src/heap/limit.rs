//! What the memory limit refuses.
//!
//! A poll collects and then checks the limit exactly. Between polls garbage is not held against a script, so the heap
//! may grow to twice its limit.

use super::{Heap, OutOfMemory};
use crate::scarcity::{Point, refuses};

/// Free space in a pool serves only objects of one size, so a script that goes through the sizes could hold dozens of
/// times its limit. The pools may take this many times the limit, and the empty pages that are kept for reuse.
const POOLS_PER_LIMIT: usize = 3;
const SPARE_POOL_BYTES: usize = 5 << 20;

impl Heap {
    pub fn is_limited(&self) -> bool {
        self.limit != usize::MAX
    }

    /// Refuses a large allocation before it is made, if it alone is over the limit.
    #[inline]
    pub fn admit(&self, bytes: usize) -> Result<(), OutOfMemory> {
        let is_refused =
            bytes > self.limit.min(isize::MAX as usize / 2) || (self.is_limited() && refuses(Point::Limit));
        if is_refused { Err(OutOfMemory) } else { Ok(()) }
    }

    /// What work that does not poll may still allocate.
    #[inline]
    pub fn room(&self) -> usize {
        if refuses(Point::Limit) { 0 } else { self.limit.saturating_mul(2).saturating_sub(self.total_bytes()) }
    }

    /// After a full collection, this is an error.
    pub fn is_over_limit(&self) -> bool {
        self.total_bytes() >= self.limit || self.are_pools_over_limit()
    }

    pub(super) fn are_pools_over_limit(&self) -> bool {
        let pooled = self.space.page_bytes() + self.buffers.bytes() + self.regions.pooled_bytes();
        pooled >= self.limit.saturating_mul(POOLS_PER_LIMIT).saturating_add(SPARE_POOL_BYTES)
    }

    /// Gives back the pools' unused chunks, if the limit calls for it.
    pub(super) fn trim_pools(&mut self) {
        if self.are_pools_over_limit() {
            self.buffers.trim();
            self.regions.trim_pool();
        }
    }
}
