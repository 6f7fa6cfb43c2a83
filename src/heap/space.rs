//! Where objects live: pages of equal cells, one free list for each size, and a list of large objects.
//!
//! A page's free cells count as allocated from the moment the allocator takes the page, so the fast path is only a pop.

#![expect(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr;

use super::{Gc, Header, Heap, Kind, Object, OutOfMemory};
use crate::sanitizer::{self, poison, unpoison};

/// Objects up to this many words come from pages.
const LARGEST_CELL: usize = 48;
const CLASSES: usize = LARGEST_CELL + 1;
/// A full-sized page fits the first-level cache, where it is swept and then refilled.
const PAGE_BYTES: usize = 16 << 10;
/// A size's first page is small and later ones double, so that a new context stays small.
const FIRST_PAGE_BYTES: usize = 512;
/// Empty pages kept for reuse: enough for the smallest young generation twice over.
const SPARE_PAGES: usize = 256;

#[repr(C)]
pub struct FreeCell {
    /// Its spare word is the length of the list from here on.
    header: Header,
    next: *mut FreeCell,
}

pub(super) struct Page {
    memory: *mut u8,
    bytes: u32,
    words: u8,
    free_cells: u32,
    free: *mut FreeCell,
}

impl Page {
    fn layout(&self) -> Layout {
        layout(self.bytes as usize)
    }

    fn cell_bytes(&self) -> usize {
        self.words as usize * 8
    }

    fn cells(&self) -> usize {
        self.bytes as usize / self.cell_bytes()
    }

    /// Rebuilds the free list from the cells for which `is_free` holds, lowest address first.
    #[inline(always)]
    fn collect_cells(&mut self, mut is_free: impl FnMut(Gc<Object>) -> bool) {
        let (mut free, mut count, size) = (ptr::null_mut(), 0, self.cell_bytes());
        unpoison(self.memory.addr(), self.bytes as usize);
        for index in (0..self.cells()).rev() {
            // SAFETY: the cell lies inside the page. It is overwritten only once it is known to be free.
            unsafe {
                let cell = self.memory.add(index * size).cast::<FreeCell>();
                if is_free(Gc::from_address(cell as usize)) {
                    if cfg!(debug_assertions) {
                        cell.cast::<u8>().write_bytes(0xdb, size);
                    }
                    cell.write(FreeCell { header: Header::new(Kind::Free, 0, count + 1), next: free });
                    poison(cell.addr(), size);
                    (free, count) = (cell, count + 1);
                }
            }
        }
        (self.free, self.free_cells) = (free, count);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the page owns its memory, which was allocated with this layout.
        unsafe { alloc::dealloc(self.memory, self.layout()) };
    }
}

pub(super) struct Large {
    object: Gc<Object>,
    bytes: usize,
}

/// A unit of sweeping.
pub(super) enum Block {
    Page(Page),
    Large(Large),
}

#[repr(C)]
pub struct Space {
    /// The next free cell of each size in words. Compiled code pops these.
    free: [*mut FreeCell; CLASSES],
    /// Swept pages with room, by size.
    available: Vec<Vec<Page>>,
    pages_made: [u8; CLASSES],
    page_bytes: usize,
    spare: Vec<Page>,
    /// Blocks that hold objects made since the last collection.
    young: Vec<Block>,
    /// Blocks that hold only old objects, and too little room to reuse.
    old: Vec<Block>,
    pub(super) unswept: Vec<Block>,
    /// The free lists stay empty here, since compiled code would pop a cell without lifting its poison.
    #[cfg(trufa_asan)]
    withheld: [(*mut FreeCell, usize); CLASSES],
}

impl Default for Space {
    fn default() -> Space {
        Space {
            free: [ptr::null_mut(); CLASSES],
            available: (0..CLASSES).map(|_| Vec::new()).collect(),
            pages_made: [0; CLASSES],
            page_bytes: 0,
            spare: Vec::new(),
            young: Vec::new(),
            old: Vec::new(),
            unswept: Vec::new(),
            #[cfg(trufa_asan)]
            withheld: [(ptr::null_mut(), 0); CLASSES],
        }
    }
}

impl Space {
    pub const LARGEST_CELL_WORDS: usize = LARGEST_CELL;
    /// Where a free cell holds the next one.
    pub const NEXT_OFFSET: usize = std::mem::offset_of!(FreeCell, next);

    /// Where the free list for cells of `words` lies in a space.
    pub const fn free_list_offset(words: usize) -> usize {
        std::mem::offset_of!(Space, free) + words * 8
    }

    #[cfg(trufa_asan)]
    pub(super) fn unused_bytes(&self) -> usize {
        self.withheld.iter().enumerate().map(|(words, &(_, length))| length * words * 8).sum()
    }

    /// A free list of one of the withheld cells, if there is any.
    #[cfg(trufa_asan)]
    fn hand_out(&mut self, words: usize) -> Option<*mut FreeCell> {
        let (cell, length) = self.withheld[words];
        let rest = length.checked_sub(1)?;
        unpoison(cell.addr(), words * 8);
        // SAFETY: the cell is the head of a free list.
        self.withheld[words] = (unsafe { std::mem::take(&mut (*cell).next) }, rest);
        Some(cell)
    }

    /// The bytes on the free lists.
    #[cfg(not(trufa_asan))]
    pub(super) fn unused_bytes(&self) -> usize {
        // SAFETY: a free list links free cells of live pages.
        let length = |head: *mut FreeCell| unsafe { head.as_ref() }.map_or(0, |cell| cell.header.extra.get() as usize);
        self.free.iter().enumerate().map(|(words, &head)| length(head) * words * 8).sum()
    }

    /// The bytes of all pages, in use or not.
    pub(super) fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    fn page_with_room(&mut self, words: usize) -> Page {
        if let Some(page) = self.available[words].pop() {
            return page;
        }
        let bytes = (FIRST_PAGE_BYTES << self.pages_made[words]).min(PAGE_BYTES);
        self.pages_made[words] += u8::from(bytes < PAGE_BYTES);
        let spare = self.spare.iter().rposition(|page| page.words as usize == words);
        if let Some(index) = spare {
            return self.spare.swap_remove(index);
        }
        let mut page = self.spare.pop().unwrap_or_else(|| {
            // SAFETY: the size is not zero.
            let memory = unsafe { alloc::alloc(layout(bytes)) };
            if memory.is_null() {
                alloc::handle_alloc_error(layout(bytes));
            }
            self.page_bytes += bytes;
            Page { memory, bytes: bytes as u32, words: 0, free_cells: 0, free: ptr::null_mut() }
        });
        page.words = words as u8;
        page.collect_cells(|_| true);
        page
    }

    fn file(&mut self, page: Page) {
        let (free, cells) = (page.free_cells as usize, page.cells());
        if free == cells && page.bytes as usize == PAGE_BYTES {
            if self.spare.len() < SPARE_PAGES {
                self.spare.push(page);
            } else {
                self.page_bytes -= PAGE_BYTES;
            }
        } else if free * 4 >= cells {
            // A fuller page would cost each young collection more to sweep than it has to give.
            self.available[page.words as usize].push(page);
        } else {
            self.old.push(Block::Page(page));
        }
    }
}

pub(super) fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 8).expect("sizes are admitted before they are allocated")
}

impl Heap {
    /// An uninitialized cell, and the size to record in its header.
    #[inline(always)]
    pub(super) fn allocate(&mut self, bytes: usize) -> (*mut u8, u8) {
        self.try_allocate(bytes).unwrap_or_else(|_| alloc::handle_alloc_error(layout(bytes)))
    }

    #[inline(always)]
    pub(super) fn try_allocate(&mut self, bytes: usize) -> Result<(*mut u8, u8), OutOfMemory> {
        let words = bytes.div_ceil(8);
        if words > LARGEST_CELL {
            return Ok((self.allocate_large(bytes)?, 0));
        }
        let mut cell = self.space.free[words];
        if cell.is_null() {
            cell = self.refill(words);
        }
        // SAFETY: the cell is the head of a free list.
        self.space.free[words] = unsafe { (*cell).next };
        Ok((cell.cast(), words as u8))
    }

    /// A new free list for cells of `words`. The caller takes its head and stores the rest.
    #[cold]
    #[inline(never)]
    pub fn refill(&mut self, words: usize) -> *mut FreeCell {
        #[cfg(trufa_asan)]
        if let Some(cell) = self.space.hand_out(words) {
            return cell;
        }
        let page = self.space.page_with_room(words);
        let free = page.free;
        #[cfg(trufa_asan)]
        (self.space.withheld[words] = (free, page.free_cells as usize));
        self.add_bytes(page.free_cells as usize * page.cell_bytes());
        self.space.young.push(Block::Page(page));
        if sanitizer::IS_ON { self.refill(words) } else { free }
    }

    #[inline(never)]
    fn allocate_large(&mut self, bytes: usize) -> Result<*mut u8, OutOfMemory> {
        // SAFETY: the size is not zero.
        let memory = unsafe { alloc::alloc(layout(bytes)) };
        if memory.is_null() {
            return Err(OutOfMemory);
        }
        // SAFETY: the caller initializes the object before anything can sweep.
        self.space.young.push(Block::Large(Large { object: unsafe { Gc::from_address(memory as usize) }, bytes }));
        self.add_bytes(bytes);
        Ok(memory)
    }

    /// Queues the young blocks, or all of them, for sweeping. Allocation goes on in other pages.
    pub(super) fn start_sweep(&mut self, everything: bool) {
        self.bytes -= self.space.unused_bytes();
        let space = &mut self.space;
        space.free.fill(ptr::null_mut());
        #[cfg(trufa_asan)]
        space.withheld.fill((ptr::null_mut(), 0));
        space.unswept.append(&mut space.young);
        if everything {
            space.unswept.append(&mut space.old);
            space.unswept.extend(space.available.iter_mut().flat_map(|pages| pages.drain(..)).map(Block::Page));
        }
    }

    /// Frees what is not marked with `epoch` in queued blocks, until about `budget` bytes are swept.
    /// Returns whether none is left.
    pub(super) fn sweep(&mut self, epoch: u8, mut budget: usize) -> bool {
        while budget > 0
            && let Some(block) = self.space.unswept.pop()
        {
            budget = budget.saturating_sub(PAGE_BYTES);
            match block {
                Block::Page(mut page) => {
                    let mut freed = 0;
                    page.collect_cells(|object| {
                        let dead = object.header.mark.get() & epoch == 0;
                        if dead && object.header.kind != Kind::Free {
                            self.release(object);
                            freed += 1;
                        }
                        dead
                    });
                    self.bytes -= freed * page.cell_bytes();
                    self.space.file(page);
                }
                Block::Large(large) if large.object.header.mark.get() & epoch != 0 => {
                    self.space.old.push(Block::Large(large));
                }
                Block::Large(Large { object, bytes }) => {
                    self.release(object);
                    self.bytes -= bytes;
                    // SAFETY: the object is dead, and was allocated with this layout.
                    unsafe { alloc::dealloc(object.as_ptr().cast(), layout(bytes)) };
                }
            }
        }
        self.space.unswept.is_empty()
    }

    /// Frees what a dead object owns outside its cell.
    #[inline(always)]
    fn release(&mut self, object: Gc<Object>) {
        // SAFETY: each cast follows the object's kind, and a dead object is released once.
        unsafe {
            match object.header.kind {
                Kind::Table => self.release_table(object.cast()),
                Kind::Str => self.strings.remove(object.cast()),
                Kind::Opaque => self.external_bytes -= (object.cast::<super::Opaque<()>>().vtable.drop)(object),
                Kind::Closure | Kind::Upvalue | Kind::Free => {}
            }
        }
    }

    pub(super) fn free_everything(&mut self) {
        self.strings = Default::default();
        self.start_sweep(true);
        self.sweep(0, usize::MAX);
    }
}
