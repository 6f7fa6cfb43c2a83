//! The guards of the `RefCell`s and locks that a path passes through.
//!
//! A guard is held for one operation: a load, a store, or a call of a host function. Releasing it makes every linked
//! region stale, so no fast path reaches guarded memory without a guard.

#![expect(unsafe_code)]

use std::any::Any;

use super::{
    AcquireFunction, Acquisition, Fault, Key, Located, Miss, Pointer, Projection, Region, RegionId, Regions, Step,
};

pub(super) struct Guard {
    cell_address: u64,
    contents_address: u64,
    /// The region of the container from which the cell was reached.
    pub(super) region: RegionId,
    is_exclusive: bool,
    _guard: Box<dyn Any>,
}

impl Regions {
    /// [`Projection::apply`], with the guards that it needs if `acquisition` allows them.
    ///
    /// # Safety
    /// `container` is a readable value of the projection's container type, and `key` has the form of its `key_kind`.
    #[inline]
    pub unsafe fn apply(
        &self,
        projection: &Projection,
        step_count: usize,
        container: Pointer,
        key: Key,
        acquisition: Acquisition,
    ) -> Result<Located, Miss> {
        if container.address() & (projection.container_align - 1) != 0 {
            return Err(Miss::Invalid);
        }
        // SAFETY: a step is applied to a cell of the type that its function is for.
        let acquire = |function, cell| unsafe { self.acquire(function, cell, container.region(), acquisition?) };
        // SAFETY: the caller guarantees the container and the key, and the alignment was checked above.
        unsafe { projection.apply(step_count, container.address(), key, acquire) }
    }

    /// # Safety
    /// `cell_address` holds a cell of the type that `function` is for, which was reached from `region`.
    #[cold]
    unsafe fn acquire(&self, function: AcquireFunction, cell_address: u64, region: RegionId, need: u8) -> Option<u64> {
        let (is_exclusive, mut guards) = (need == Region::WRITE, self.guards.borrow_mut());
        // Locks detect conflicts only within a root. A path that returns to a cell could drop the cells in between.
        let is_reusable = |guard: &&Guard| {
            (guard.is_exclusive || !is_exclusive)
                && self.get_root(guard.region) == self.get_root(region)
                && (!is_exclusive || self.iter_ancestors(region).all(|ancestor| ancestor != guard.region))
        };
        let mut held = guards.iter().filter(|guard| guard.cell_address == cell_address).peekable();
        let is_held = held.peek().is_some();
        let may_wait = || !is_held && !(self.is_cancelled)();
        if let Some(guard) = held.find(is_reusable) {
            self.is_last_guard_shared.set(!guard.is_exclusive);
            return Some(guard.contents_address);
        }
        // SAFETY: the caller guarantees the cell, which outlives the operation that the guard is held for.
        let (contents_address, guard) = unsafe { function(cell_address, is_exclusive, &may_wait) }?;
        guards.push(Guard { cell_address, contents_address, region, is_exclusive, _guard: guard });
        self.is_last_guard_shared.set(!is_exclusive);
        Some(contents_address)
    }

    /// Whether the target of `projection`, which has just been applied, is under a guard that does not allow writes.
    #[inline(always)]
    pub(super) fn has_shared_guard(&self, projection: &Projection) -> bool {
        self.is_last_guard_shared.get() && projection.steps.iter().any(|step| matches!(step, Step::Acquire(_)))
    }

    /// Why the valid region `id` refuses writes: it is read-only, or a shared guard is held on its path.
    #[cold]
    pub(super) fn get_write_fault(&self, id: RegionId) -> Fault {
        let mut path = [id].into_iter().chain(self.iter_ancestors(id));
        let is_path_writable =
            self[self.get_root(id)].is_writable() && path.all(|id| self.get_link(id).is_none_or(|it| it.is_writable));
        if is_path_writable && self.get_guard_count() > 0 { Fault::Borrowed } else { Fault::ReadOnly }
    }

    #[inline(always)]
    pub fn get_guard_count(&self) -> usize {
        self.guards.borrow().len()
    }

    /// Releases the guards that were acquired since [`Regions::get_guard_count`] returned `count`.
    #[inline(always)]
    pub fn release_guards(&mut self, count: usize) {
        if self.guards.get_mut().len() > count {
            self.release_newer_guards(count);
        }
    }

    #[cold]
    fn release_newer_guards(&mut self, count: usize) {
        let released = self.guards.get_mut().split_off(count);
        self.is_last_guard_shared.set(false);
        self.invalidate_all();
        self.revoke_pins(RegionId::RAW, |regions, pin, _| {
            let root = regions.get_root(pin);
            released.iter().any(|guard| regions.get_root(guard.region) == root)
        });
        released.into_iter().rev().for_each(drop);
    }
}
