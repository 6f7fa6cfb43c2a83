//! Blocks for the native data that scripts make, and for the contents of small tables.
//!
//! Small blocks come from free lists, one per size class, which are filled from shared chunks. Large ones come from
//! the system's zeroing allocator, so pages that a script never touches cost nothing.

#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::Arc;

use crate::sanitizer::{poison, unpoison};

/// The step between size classes, and the alignment of every block. It is what `malloc` guarantees.
const GRANULE: usize = 16;
/// Chunks double from the first size to the last, so a context that makes little holds little.
const FIRST_CHUNK: usize = 1 << 10;
const LARGEST_CHUNK: usize = 1 << 16;
/// Large blocks start on a cache line, so that the widest vector loads do not straddle two.
const CACHE_LINE: usize = 64;

/// For native data. Beyond its largest size, zeroing costs more than the system's allocator does.
pub(super) type DataBlocks = SmallBlocks<16>;

/// Blocks of 1 to `CLASSES` granules.
pub struct SmallBlocks<const CLASSES: usize> {
    /// The first word of a free block points at the next.
    free: [*mut u8; CLASSES],
    unused: *mut u8,
    unused_len: usize,
    /// The last is the one that is being cut.
    chunks: Vec<Arc<Chunk>>,
    bytes: usize,
}

/// Memory that small blocks are cut from. A host may keep it after its context ends.
pub(super) struct Chunk(*mut u8, Layout);

// SAFETY: it only owns memory.
unsafe impl Send for Chunk {}
// SAFETY: as above.
unsafe impl Sync for Chunk {}

impl Chunk {
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.0.addr()) < self.1.size()
    }
}

impl<const CLASSES: usize> Default for SmallBlocks<CLASSES> {
    fn default() -> Self {
        SmallBlocks { free: [ptr::null_mut(); _], unused: ptr::null_mut(), unused_len: 0, chunks: Vec::new(), bytes: 0 }
    }
}

impl<const CLASSES: usize> SmallBlocks<CLASSES> {
    pub const LARGEST: usize = CLASSES * GRANULE;

    #[inline]
    pub fn serves(size: u64, align: u64) -> bool {
        size <= Self::LARGEST as u64 && align <= GRANULE as u64
    }

    #[inline]
    fn class(size: u64) -> usize {
        (size as usize).saturating_sub(1) / GRANULE
    }

    /// A block with any contents. Panics unless [`SmallBlocks::serves`] this size.
    #[inline]
    pub fn take(&mut self, size: u64) -> Option<*mut u8> {
        let class = Self::class(size);
        let block = self.free[class];
        if block.is_null() {
            return self.carve((class + 1) * GRANULE);
        }
        unpoison(block.addr(), (class + 1) * GRANULE);
        // SAFETY: a block on this list is ours, aligned, and starts with the link.
        self.free[class] = unsafe { block.cast::<*mut u8>().read() };
        Some(block)
    }

    /// As [`SmallBlocks::take`], zeroed.
    #[inline]
    pub fn allocate(&mut self, size: u64) -> Option<*mut u8> {
        let (class, block) = (Self::class(size), self.take(size)?);
        // SAFETY: the block is ours, and as long as its class says.
        unsafe {
            // Constant sizes become a store or two, where a variable one would call `memset`.
            match class {
                0 => block.write_bytes(0, GRANULE),
                1 => block.write_bytes(0, 2 * GRANULE),
                _ => block.write_bytes(0, (class + 1) * GRANULE),
            }
        }
        Some(block)
    }

    #[inline]
    fn carve(&mut self, len: usize) -> Option<*mut u8> {
        if self.unused_len < len {
            self.add_chunk()?;
        }
        let block = self.unused;
        unpoison(block.addr(), len);
        (self.unused, self.unused_len) = (block.wrapping_add(len), self.unused_len - len);
        Some(block)
    }

    #[cold]
    fn add_chunk(&mut self) -> Option<()> {
        let size = self.chunks.last().map_or(FIRST_CHUNK, |last| (2 * last.1.size()).min(LARGEST_CHUNK));
        let layout = Layout::from_size_align(size, GRANULE).ok()?;
        // SAFETY: the size is not zero.
        let chunk = Some(unsafe { alloc::alloc(layout) }).filter(|chunk| !chunk.is_null())?;
        if self.unused_len > 0 {
            unpoison(self.unused.addr(), self.unused_len);
            // SAFETY: the rest of the old chunk is whole granules, fewer than a block has, that nothing uses.
            unsafe { self.release(self.unused, self.unused_len as u64) };
        }
        poison(chunk.addr(), size);
        self.chunks.push(Arc::new(Chunk(chunk, layout)));
        (self.unused, self.unused_len, self.bytes) = (chunk, size, self.bytes + size);
        Some(())
    }

    /// # Safety
    ///
    /// `block` came from `self.take(size)`, and is not used again.
    #[inline]
    pub unsafe fn release(&mut self, block: *mut u8, size: u64) {
        let class = Self::class(size);
        let list = &mut self.free[class];
        // SAFETY: every block is aligned for a pointer and large enough for one.
        unsafe { block.cast::<*mut u8>().write(*list) };
        *list = block;
        poison(block.addr(), (class + 1) * GRANULE);
    }

    pub(super) fn chunk_of(&self, block: u64) -> Option<Arc<Chunk>> {
        self.chunks.iter().rfind(|chunk| chunk.holds(block as usize)).cloned()
    }

    /// The bytes of all chunks, in use or not.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Frees the chunks that have no block in use, except the newest.
    pub fn trim(&mut self) {
        let Some(newest) = self.chunks.pop() else { return };
        let mut chunks = std::mem::take(&mut self.chunks);
        chunks.sort_unstable_by_key(|chunk| chunk.0.addr());
        let index_of = |block: *mut u8| {
            let index = chunks.partition_point(|chunk| chunk.0.addr() <= block.addr()).checked_sub(1)?;
            chunks[index].holds(block.addr()).then_some(index)
        };
        let lists = std::mem::replace(&mut self.free, [ptr::null_mut(); _]);
        let free_blocks = || {
            lists.into_iter().zip((GRANULE..).step_by(GRANULE)).flat_map(|(head, len)| {
                let next = |block: &ptr::NonNull<u8>| {
                    // A block that stays is poisoned again when it is released.
                    unpoison(block.addr().get(), GRANULE);
                    // SAFETY: a free block starts with the link, which is read before the block is handed on.
                    ptr::NonNull::new(unsafe { block.cast::<*mut u8>().read() })
                };
                std::iter::successors(ptr::NonNull::new(head), next).map(move |block| (block.as_ptr(), len))
            })
        };
        let mut in_use: Vec<usize> = chunks.iter().map(|chunk| chunk.1.size()).collect();
        for (block, len) in free_blocks() {
            index_of(block).into_iter().for_each(|index| in_use[index] -= len);
        }
        for (block, len) in free_blocks().filter(|&(block, _)| index_of(block).is_none_or(|index| in_use[index] > 0)) {
            // SAFETY: it was a free block of this length, and its chunk stays.
            unsafe { self.release(block, len as u64) };
        }
        let kept = chunks.into_iter().zip(in_use).filter(|&(_, in_use)| in_use > 0).map(|(chunk, _)| chunk);
        self.chunks = kept.chain([newest]).collect();
        self.bytes = self.chunks.iter().map(|chunk| chunk.1.size()).sum();
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: `add_chunk` allocated this chunk with this layout.
        unsafe { alloc::dealloc(self.0, self.1) };
    }
}

/// Lies just before a large block.
struct LargeHeader {
    allocation: *mut u8,
    size: usize,
}

/// Aligns by hand, since the system zeroes an over-aligned request by touching every page.
pub(super) fn allocate_large(size: u64, align: u64) -> Option<*mut u8> {
    let align = usize::try_from(align).ok()?.max(CACHE_LINE);
    let size = usize::try_from(size).ok()?.checked_add(align)?;
    let allocation = allocate_zeroed(Layout::from_size_align(size, GRANULE).ok()?)?;
    let skipped = align - allocation.addr() % align;
    // SAFETY: `skipped` is a multiple of `GRANULE` from `GRANULE` to `align`, so the header and the block both fit.
    unsafe {
        let block = allocation.add(skipped);
        block.cast::<LargeHeader>().sub(1).write(LargeHeader { allocation, size });
        Some(block)
    }
}

/// # Safety
///
/// `block` came from [`allocate_large`], and is not used again.
pub(super) unsafe fn release_large(block: *mut u8) {
    // SAFETY: `allocate_large` wrote the header, which describes the allocation.
    unsafe {
        let LargeHeader { allocation, size } = block.cast::<LargeHeader>().sub(1).read();
        alloc::dealloc(allocation, Layout::from_size_align_unchecked(size, GRANULE));
    }
}

fn allocate_zeroed(layout: Layout) -> Option<*mut u8> {
    assert!(layout.size() > 0);
    // SAFETY: the size is not zero.
    Some(unsafe { alloc::alloc_zeroed(layout) }).filter(|allocation| !allocation.is_null())
}

#[test]
#[cfg(trufa_asan)]
fn a_free_block_is_poisoned() {
    use crate::sanitizer::is_poisoned;
    let mut blocks = DataBlocks::default();
    let block = blocks.allocate(32).unwrap();
    assert!(!is_poisoned(block.addr() + 31) && is_poisoned(block.addr() + 32));
    // SAFETY: the block was just allocated with this size.
    unsafe { blocks.release(block, 32) };
    blocks.trim();
    assert!(is_poisoned(block.addr()) && is_poisoned(block.addr() + 31));
    assert!(blocks.allocate(32) == Some(block) && !is_poisoned(block.addr()));
}
