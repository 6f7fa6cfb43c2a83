//! Keeping clear of the point where the system refuses memory.
//!
//! Small allocations cannot fail: Rust aborts the process if one is refused. So each time the heap has grown by some
//! megabytes, a poll checks that the system would still grant what the runtime may need until the next check, and
//! raises a memory error while there is room to do so.

use super::Heap;
use crate::platform::pages::can_map;

/// Room for a list of a million values, and for raising an error.
pub const MIN_HEADROOM_BYTES: usize = 16 << 20;
/// The growth between two checks is a sixteenth of the heap, within these bounds. A check takes two system calls.
const MIN_INTERVAL_BYTES: usize = 4 << 20;
const MAX_INTERVAL_BYTES: usize = 32 << 20;
/// glibc extends a thread's arena from a mapping of this size, and otherwise spends a page on each small allocation.
const ARENA_MAPPING_BYTES: usize = 128 << 20;
const BLOCK_BYTES: usize = 1 << 20;

/// Whether the allocator would grant one block of `contiguous_bytes`, and `scattered_bytes` in small blocks.
fn can_allocate(contiguous_bytes: usize, scattered_bytes: usize) -> bool {
    let block_count = scattered_bytes.div_ceil(BLOCK_BYTES);
    let mut blocks: Vec<Vec<u8>> = Vec::new();
    let mut sizes = std::iter::once(contiguous_bytes).chain(std::iter::repeat_n(BLOCK_BYTES, block_count));
    blocks.try_reserve_exact(1 + block_count).is_ok()
        && sizes.all(|size| std::hint::black_box(blocks.push_mut(Vec::new())).try_reserve_exact(size).is_ok())
}

/// How much a heap of `total_bytes` may grow before the next check.
pub(super) fn get_check_interval(total_bytes: usize) -> usize {
    (total_bytes / 16).clamp(MIN_INTERVAL_BYTES, MAX_INTERVAL_BYTES)
}

impl Heap {
    pub(super) fn is_headroom_check_due(&self) -> bool {
        self.total_bytes() >= self.next_headroom_check
    }

    /// Returns `false` if a check is due and the system has too little memory left.
    pub fn check_headroom(&mut self) -> bool {
        if self.is_headroom_check_due() {
            let interval = get_check_interval(self.total_bytes());
            // The collector's worklists grow with the objects, and the string table doubles.
            let bookkeeping = self.bytes / 8 + 2 * self.strings.get_table_bytes();
            let growth = MIN_HEADROOM_BYTES + 2 * interval + self.total_bytes().min(ARENA_MAPPING_BYTES);
            // The allocator may have kept memory that an earlier collection freed.
            if !can_map(bookkeeping + growth) && !can_allocate(bookkeeping, growth) {
                return false;
            }
            self.next_headroom_check = self.total_bytes() + interval;
        }
        self.update_threshold();
        true
    }
}
