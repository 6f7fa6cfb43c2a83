//! The table of a context's regions: making them, and collecting them.
//!
//! Marks are sticky: a region that survived a sweep stays marked until [`Regions::clear_marks`]. A marked region's
//! parent is marked, so a parent is never freed before its children.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Index;

use hashbrown::HashMap;

use super::guard::Guard;
use super::link::Links;
use super::lock::Locks;
use super::memory::{self, DataBlocks};
use super::region::Holder;
use super::sharing::Shared;
use super::{Extent, Pointer, Region, RegionId};
use crate::scarcity::{Point, refuses};

/// The system has no memory for a new region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// What [`Regions::resume_loans`] needs to undo [`Regions::pause_loans`].
pub struct PausedLoans(Vec<(RegionId, Region)>);

/// A host's box, kept as a raw pointer so that moving it does not invalidate the region's addresses.
pub(super) struct Owner {
    boxed: *mut dyn Send,
    pub(super) bytes: usize,
}

// SAFETY: it is a `Send` box, and sharing it gives no way in.
unsafe impl Send for Owner {}
// SAFETY: as above.
unsafe impl Sync for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and its region is gone.
        drop(unsafe { Box::from_raw(self.boxed) });
    }
}

#[repr(C)]
pub struct Regions {
    /// The first region, for compiled code. It moves when a region is added.
    pub(super) table: *mut Region,
    /// Advances at each [`Regions::record_change`].
    pub epoch: u64,
    /// The id of a region in which a change needs no invalidation, or [`Regions::UNSETTLED`].
    pub settled_region: u64,
    /// How many pinned regions a shared borrow could revoke.
    pub exclusive_pin_count: u64,
    slots: Vec<Region>,
    /// `RAW` when no slot is free.
    pub(super) first_free: RegionId,
    /// Made since the last sweep.
    pub(super) young: Vec<RegionId>,
    pub(super) open_loans: Vec<RegionId>,
    /// Regions whose values may not be `Send`. They are dropped once no loan is open.
    thread_bound: Vec<RegionId>,
    pub(super) small_blocks: DataBlocks,
    pub(super) owners: HashMap<RegionId, Owner>,
    pub(super) shared: HashMap<RegionId, Shared>,
    /// Regions that stand in for a raw address, to carry its finalizer.
    stand_ins: HashMap<u64, RegionId>,
    pub(super) links: Links,
    pub(super) locks: Locks,
    pub(super) guards: RefCell<Vec<Guard>>,
    /// Whether the guard of the last [`Step::Acquire`](super::Step::Acquire) allows only reads.
    pub(super) is_last_guard_shared: Cell<bool>,
    pub(super) bytes: usize,
    /// Cancellation callback, polled while a lock is contended. The wait ends once it returns `true`.
    pub is_cancelled: Box<dyn Fn() -> bool + Send>,
}

// SAFETY: the raw pointers lead to memory that the table owns, to `Send` boxes, or to loans, whose lenders promise
// that they may be used on the context's thread. Stored keys are `Send`, and no guard is held between operations.
unsafe impl Send for Regions {}

impl Default for Regions {
    fn default() -> Regions {
        let mut slots =
            vec![Region { is_marked: true, ..Region::new(Extent::EVERYTHING, Holder::Outside, RegionId::RAW) }];
        Regions {
            table: slots.as_mut_ptr(),
            epoch: 0,
            settled_region: Regions::UNSETTLED,
            exclusive_pin_count: 0,
            slots,
            first_free: RegionId::RAW,
            young: Vec::new(),
            open_loans: Vec::new(),
            thread_bound: Vec::new(),
            small_blocks: DataBlocks::default(),
            owners: HashMap::new(),
            shared: HashMap::new(),
            stand_ins: HashMap::new(),
            links: Links::default(),
            locks: Locks::default(),
            guards: RefCell::default(),
            is_last_guard_shared: Cell::new(false),
            bytes: 0,
            is_cancelled: Box::new(|| false),
        }
    }
}

impl Index<RegionId> for Regions {
    type Output = Region;

    #[inline]
    fn index(&self, id: RegionId) -> &Region {
        &self.slots[id.0 as usize]
    }
}

/// Making regions.
impl Regions {
    #[cfg(feature = "jit")]
    pub const TABLE_OFFSET: usize = std::mem::offset_of!(Regions, table);

    pub const UNSETTLED: u64 = u64::MAX;

    /// A region of `size` zeroed, writable bytes. `align` is a power of two.
    #[inline]
    pub fn allocate(&mut self, size: u64, align: u64, count: u64, is_plain: bool) -> Result<RegionId, OutOfMemory> {
        self.reserve_slot()?;
        let (block, holder) = if DataBlocks::serves(size, align) {
            (self.small_blocks.allocate(size), Holder::Small)
        } else {
            (memory::allocate_large(size, align), Holder::Large)
        };
        let start = block.ok_or(OutOfMemory)?.expose_provenance() as u64;
        self.bytes += size as usize;
        let extent = Extent { start, len: size, count, is_writable: true, is_plain };
        Ok(self.fill_slot(Region::new(extent, holder, RegionId::RAW)))
    }

    /// A writable region over the first `len` bytes of a host's value, which owns `more_bytes` and is dropped when the
    /// region is collected.
    pub fn own<T: Send + 'static>(
        &mut self,
        value: Box<T>,
        len: u64,
        more_bytes: usize,
    ) -> Result<RegionId, OutOfMemory> {
        let boxed = Box::into_raw(value);
        let owner = Owner { boxed, bytes: size_of::<T>() + more_bytes };
        let start = boxed.expose_provenance() as u64;
        self.insert_owned(Extent { start, len, count: 1, is_writable: true, is_plain: false }, owner)
    }

    /// A region over memory that is counted elsewhere. `token` is dropped when the region is collected.
    ///
    /// # Safety
    ///
    /// The extent is valid as described until `token` is dropped.
    pub unsafe fn tether(&mut self, extent: Extent, token: Box<dyn Send>) -> Result<RegionId, OutOfMemory> {
        self.insert_owned(extent, Owner { boxed: Box::into_raw(token), bytes: 0 })
    }

    /// A read-only region over a string's bytes.
    ///
    /// # Safety
    ///
    /// They stay valid for as long as any pointer into the region does.
    pub unsafe fn over_text(&mut self, start: u64, len: u64) -> Result<RegionId, OutOfMemory> {
        let extent = Extent { start, len, count: len, is_writable: false, is_plain: true };
        self.insert(Region::new(extent, Holder::Text, RegionId::RAW))
    }

    /// Gives a region other memory, which `owner` keeps alive, and frees what it had.
    ///
    /// # Safety
    ///
    /// The region came from [`Regions::allocate`], and no pointer into its old memory is used again. As many bytes at
    /// `start` are valid, and used by nothing else, until `owner` is dropped.
    #[cfg(feature = "jit")]
    pub unsafe fn relocate(&mut self, id: RegionId, start: u64, owner: Box<dyn Send>) {
        let old = self[id];
        self.release(id, old);
        *self.slot(id) = Region { start, holder: Holder::Owner, ..old };
        self.bytes += old.len as usize;
        self.owners.insert(id, Owner { boxed: Box::into_raw(owner), bytes: old.len as usize });
    }

    /// The longest region with bounds that holds `address` and can be read now. It looks at every region.
    #[cfg(feature = "jit")]
    pub fn widest_around(&self, address: u64) -> Option<&Region> {
        let is_readable = |region: &&Region| region.access & Region::READ != 0 && !region.is_unbounded();
        self.slots
            .iter()
            .filter(is_readable)
            .filter(|region| region.contains(address, 1))
            .max_by_key(|region| region.len)
    }

    fn insert_owned(&mut self, extent: Extent, owner: Owner) -> Result<RegionId, OutOfMemory> {
        let id = self.insert(Region::new(extent, Holder::Owner, RegionId::RAW))?;
        self.bytes += owner.bytes;
        self.owners.insert(id, owner);
        Ok(id)
    }

    /// Opens a loan of the host's memory. It is a root until [`Regions::end_newest_loan`].
    ///
    /// # Safety
    ///
    /// The extent is valid as described, and the lender leaves it alone, until the loan is ended.
    #[inline]
    pub unsafe fn lend(&mut self, extent: Extent) -> Result<RegionId, OutOfMemory> {
        let id = self.insert(Region::new(extent, Holder::Outside, RegionId::RAW))?;
        self.open_loans.push(id);
        Ok(id)
    }

    /// Makes the `count` newest loans, and all that hangs from them, read as expired. They stay so unless resumed.
    pub fn pause_loans(&mut self, count: usize) -> PausedLoans {
        let loans = self.open_loans.split_off(self.open_loans.len() - count);
        let paused = loans.iter().map(|&id| (id, self[id])).collect();
        loans.into_iter().for_each(|id| self.expire(id));
        self.drop_thread_bound();
        PausedLoans(paused)
    }

    /// Opens the loans again, and returns how many there are.
    ///
    /// # Safety
    ///
    /// The table has not changed since they were paused, and what was promised for [`Regions::lend`] still holds.
    pub unsafe fn resume_loans(&mut self, paused: PausedLoans) -> usize {
        for &(id, region) in &paused.0 {
            *self.slot(id) = region;
            self.open_loans.push(id);
        }
        paused.0.len()
    }

    /// Ends the loan that was opened last: every pointer into it, or into memory behind it, is expired from now on.
    #[inline]
    pub fn end_newest_loan(&mut self) {
        if let Some(id) = self.open_loans.pop() {
            self.expire(id);
        }
        if !self.thread_bound.is_empty() {
            self.drop_thread_bound();
        }
    }

    /// Refuses writes from now on to a region that has just been created.
    pub fn make_readonly(&mut self, id: RegionId) {
        self.slot(id).remove_write_access();
    }

    pub fn has_open_loans(&self) -> bool {
        !self.open_loans.is_empty()
    }

    /// Ends a region that the context owns, and drops its value, once no loan is open.
    pub fn bind_to_thread(&mut self, id: RegionId) {
        self.thread_bound.push(id);
    }

    #[cold]
    fn drop_thread_bound(&mut self) {
        while let Some(id) = self.thread_bound.pop_if(|_| self.open_loans.is_empty()) {
            self.discard(id);
        }
    }

    /// Whether the context alone owns the memory of the region `id`, and nothing has locked it.
    pub fn can_discard(&self, id: RegionId) -> bool {
        matches!(self[id].holder, Holder::Small | Holder::Large | Holder::Owner) && !self.is_locked(id)
    }

    /// Ends a root that the context owns, and drops its value now.
    pub fn discard(&mut self, id: RegionId) {
        self.expire(id);
        self.bytes -= self.owners.remove(&id).map_or(0, |owner| owner.bytes);
    }

    /// A region without bounds, like [`RegionId::RAW`], that is collected and so can carry a finalizer.
    pub fn fresh_raw(&mut self) -> Result<RegionId, OutOfMemory> {
        self.insert(Region::new(Extent::EVERYTHING, Holder::Outside, RegionId::RAW))
    }

    /// A region like [`Regions::fresh_raw`]'s that any pointer to `address` in [`RegionId::RAW`] also keeps alive.
    pub fn stand_in(&mut self, address: u64) -> Result<RegionId, OutOfMemory> {
        let id = match self.stand_ins.get(&address) {
            Some(&known) => known,
            None => self.fresh_raw()?,
        };
        self.stand_ins.insert(address, id);
        // Old objects may hold the address already, and only a full cycle looks at them again.
        self.mark(id);
        Ok(id)
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, region: Region) -> Result<RegionId, OutOfMemory> {
        self.reserve_slot()?;
        Ok(self.fill_slot(region))
    }

    /// Puts a region in the slot that has been reserved.
    #[inline(always)]
    fn fill_slot(&mut self, region: Region) -> RegionId {
        let id = self.first_free;
        self.first_free = std::mem::replace(self.slot(id), region).parent;
        self.young.push(id);
        self.bytes += size_of::<Region>();
        id
    }

    #[inline]
    pub fn reserve_slot(&mut self) -> Result<(), OutOfMemory> {
        if refuses(Point::Region) {
            return Err(OutOfMemory);
        }
        if self.first_free == RegionId::RAW { self.grow() } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> Result<(), OutOfMemory> {
        let id = RegionId(u32::try_from(self.slots.len()).map_err(|_| OutOfMemory)?);
        self.slots.try_reserve(1).map_err(|_| OutOfMemory)?;
        self.slots.push(free_slot(RegionId::RAW));
        (self.table, self.first_free) = (self.slots.as_mut_ptr(), id);
        Ok(())
    }

    #[inline]
    pub(super) fn slot(&mut self, id: RegionId) -> &mut Region {
        &mut self.slots[id.0 as usize]
    }
}

/// The collector's interface.
impl Regions {
    /// Marks a region and its ancestors.
    #[inline]
    pub fn mark(&mut self, id: RegionId) {
        self.mark_telling(id, |_| {});
    }

    #[inline]
    fn mark_telling(&mut self, mut id: RegionId, mut marked: impl FnMut(RegionId)) {
        // `RAW` is always marked, and ends every chain.
        while !self[id].is_marked {
            self.slot(id).is_marked = true;
            marked(id);
            id = self[id].parent;
        }
    }

    /// Marks what a pointer keeps alive, and gives `marked` each region that was not marked before.
    #[inline]
    pub fn mark_pointer(&mut self, pointer: Pointer, marked: impl FnMut(RegionId)) {
        let id = match pointer.region() {
            RegionId::RAW if !self.stand_ins.is_empty() => {
                self.stand_ins.get(&pointer.address()).copied().unwrap_or(RegionId::RAW)
            }
            region => region,
        };
        self.mark_telling(id, marked);
    }

    #[inline]
    pub fn is_marked(&self, id: RegionId) -> bool {
        self[id].is_marked
    }

    /// Starts a full cycle.
    pub fn clear_marks(&mut self) {
        self.slots[1..].iter_mut().for_each(|region| region.is_marked = false);
        self.mark_roots();
    }

    /// Marks open loans and locked regions. Sweeps do so themselves; call it before asking [`Regions::is_marked`].
    pub fn mark_roots(&mut self) {
        let roots: Vec<RegionId> = self.open_loans.iter().copied().chain(self.locks.iter_regions()).collect();
        let guarded: Vec<RegionId> = self.guards.get_mut().iter().map(|guard| guard.region).collect();
        roots.into_iter().chain(guarded).for_each(|id| self.mark(id));
    }

    fn prepare_sweep(&mut self, is_full: bool) {
        self.mark_roots();
        self.sweep_links(is_full);
        self.thread_bound.retain(|id| self.slots[id.0 as usize].is_marked);
    }

    /// Frees the unmarked regions that were made since the last sweep.
    pub fn sweep_young(&mut self) {
        self.prepare_sweep(false);
        let mut young = std::mem::take(&mut self.young);
        young.drain(..).rev().for_each(|id| self.free_unless_marked(id));
        self.young = young;
    }

    /// Frees every unmarked region.
    pub fn sweep_all(&mut self) {
        self.prepare_sweep(true);
        self.young.clear();
        self.stand_ins.retain(|_, id| self.slots[id.0 as usize].is_marked);
        (1..self.slots.len()).rev().for_each(|index| self.free_unless_marked(RegionId(index as u32)));
    }

    /// The bytes of all regions that have not been freed, and of the memory they own.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The bytes that are held for small regions, in use or not.
    pub fn pooled_bytes(&self) -> usize {
        self.small_blocks.bytes()
    }

    pub fn trim_pool(&mut self) {
        self.small_blocks.trim();
    }

    #[inline(always)]
    fn free_unless_marked(&mut self, id: RegionId) {
        let region = self[id];
        if region.is_marked || region.holder == Holder::Free {
            return;
        }
        *self.slot(id) = free_slot(self.first_free);
        self.first_free = id;
        self.bytes -= size_of::<Region>();
        if region.state & Region::HAS_LINK != 0 {
            self.release_link(id);
        }
        if region.holder != Holder::Linked {
            self.release(id, region);
        }
    }

    /// Frees the memory of a region that no value names.
    #[inline(always)]
    fn release(&mut self, id: RegionId, region: Region) {
        let block = std::ptr::with_exposed_provenance_mut(region.start as usize);
        match region.holder {
            Holder::Small => {
                self.bytes -= region.len as usize;
                // SAFETY: `allocate` took this block for this length, and no value names its region.
                unsafe { self.small_blocks.release(block, region.len) }
            }
            Holder::Large => {
                self.bytes -= region.len as usize;
                // SAFETY: `allocate` took this block, and no value names its region.
                unsafe { memory::release_large(block) }
            }
            Holder::Owner => self.bytes -= self.owners.remove(&id).map_or(0, |owner| owner.bytes),
            Holder::Shared => self.bytes -= self.shared.remove(&id).map_or(0, |shared| shared.bytes),
            Holder::Linked | Holder::Outside | Holder::Text | Holder::Free => {}
        }
    }
}

impl Drop for Regions {
    fn drop(&mut self) {
        for region in self.slots.iter().filter(|region| region.holder == Holder::Large) {
            // SAFETY: `allocate` took this block, and it has not been freed, since the slot is in use.
            unsafe { memory::release_large(std::ptr::with_exposed_provenance_mut(region.start as usize)) };
        }
    }
}

fn free_slot(next: RegionId) -> Region {
    Region { start: 0, len: 0, count: 0, access: 0, state: 0, is_marked: false, holder: Holder::Free, parent: next }
}
