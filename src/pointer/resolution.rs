//! Finding where the path of a stale region leads now.

#![expect(unsafe_code)]

use smallvec::SmallVec;

use super::link::{Acquisition, Link, Origin};
use super::region::Holder;
use super::{Extent, Fault, Located, Miss, OutOfMemory, Pointer, Region, RegionId, Regions, Span};

/// The stale regions on a path, the last first.
pub(super) type StaleChain = SmallVec<RegionId, 8>;

impl Regions {
    /// The same view in a region that is not stale. `size` bytes of it must still exist, unless that is none.
    #[inline]
    pub fn refresh(&mut self, view: Pointer, size: Option<u64>, acquisition: Acquisition) -> Result<Pointer, Fault> {
        if self[view.region()].is_expired() { self.refresh_stale(view, size, acquisition) } else { Ok(view) }
    }

    #[inline(never)]
    fn refresh_stale(&mut self, view: Pointer, size: Option<u64>, acquisition: Acquisition) -> Result<Pointer, Fault> {
        let mut chain = StaleChain::new();
        let mut current = self.find_stale_chain(view.region(), &mut chain).map_err(|id| self.fail_at(id))?;
        for &id in chain.iter().rev() {
            let check_traversal = |anchor| self.check_traversal(anchor);
            let (anchor, region) = match self.resolve_link(id, current, &self[current], acquisition, check_traversal) {
                Ok(resolved) => resolved,
                Err((Fault::Expired, id)) => return Err(self.fail_at(id)),
                Err((fault, _)) => return Err(fault),
            };
            current = self.install(id, anchor, region).map_err(|OutOfMemory| Fault::OutOfMemory)?;
        }
        let address = self.rebase(view.address(), view.region(), &self[current]);
        if size.is_some_and(|size| !self[current].contains(address, size)) {
            return Err(self.fail_at(view.region()));
        }
        // SAFETY: `current` holds the same data as the region of `view`, and a view's bounds were just checked.
        Ok(unsafe { Pointer::new(view.ty(), current, address) })
    }

    /// As [`Regions::refresh`] and then [`Regions::check`], without changing anything or acquiring a guard. Returns the
    /// view's current address and its region's element count. A `size` of none stands for the whole region.
    pub fn resolve(&self, view: Pointer, size: Option<u64>, need: u8) -> Result<Located, Fault> {
        let mut chain = StaleChain::new();
        let top = self.find_stale_chain(view.region(), &mut chain).map_err(|_| Fault::Expired)?;
        let (root, mut region) = (self.get_root(top), self[top]);
        let is_locked = self.is_locked(root);
        let mut anchors: SmallVec<Span, 4> = if is_locked { self.list_anchors(top) } else { SmallVec::new() };
        for &id in chain.iter().rev() {
            let check_traversal = |anchor| {
                if is_locked {
                    self.check_locks(root, anchor, &anchors, Region::READ, false)?;
                    anchors.push(anchor);
                }
                Ok(())
            };
            region = self.resolve_link(id, top, &region, None, check_traversal).map_err(|(fault, _)| fault)?.1;
        }
        let (address, size) = (self.rebase(view.address(), view.region(), &region), size.unwrap_or(region.len));
        if !region.contains(address, size) {
            return Err(if chain.is_empty() { Fault::OutOfBounds } else { Fault::Expired });
        } else if region.granted() & need == 0 {
            return Err(Fault::ReadOnly);
        } else if is_locked {
            self.check_locks(root, Span { region: top, address, size }, &anchors, need, true)?;
        }
        Ok(Located { address, count: region.count })
    }

    fn fail_at(&mut self, id: RegionId) -> Fault {
        self.links.failed_region = Some(id);
        Fault::Expired
    }

    /// The region at which the last refresh failed with [`Fault::Expired`].
    pub fn get_failed_region(&self) -> Option<RegionId> {
        self.links.failed_region
    }

    #[inline(always)]
    fn rebase(&self, address: u64, from: RegionId, to: &Region) -> u64 {
        address.wrapping_sub(self[from].start).wrapping_add(to.start)
    }

    /// Fills `chain`, and returns the valid region that stands for the parent of its last. Fails with the region that has
    /// expired for good, or whose loan is not open.
    #[inline(always)]
    pub(super) fn find_stale_chain(&self, mut id: RegionId, chain: &mut StaleChain) -> Result<RegionId, RegionId> {
        loop {
            let region = &self[id];
            if !region.is_stale() {
                return if region.is_expired() { Err(id) } else { Ok(id) };
            } else if region.holder != Holder::Linked {
                return self.find_open_loan(id).ok_or(id);
            } else if let Some(forward) = self.get_forward(id).filter(|&forward| !self[forward].is_expired()) {
                return Ok(forward);
            }
            chain.push(id);
            id = region.parent;
        }
    }

    #[inline]
    fn get_forward(&self, id: RegionId) -> Option<RegionId> {
        let forward = self.links.entries[id.0 as usize].forward;
        self.get_link(forward).filter(|link| link.source == id).map(|_| forward)
    }

    /// The newest open loan of the same type, address and length as the loan `ended`, and with no more access.
    fn find_open_loan(&self, ended: RegionId) -> Option<RegionId> {
        let get_identity = |id: RegionId| (self[id].start, self[id].count, self.get_link(id).map(|link| link.origin));
        let was_writable = self.get_link(ended).is_some_and(|link| link.is_writable);
        let newest = self.open_loans.iter().copied().rfind(|&loan| get_identity(loan) == get_identity(ended));
        newest.filter(|&loan| was_writable || !self[loan].is_writable())
    }

    /// Applies the link of `id` to `parent`, which is the current state of the region `parent_id` or of a descendant of it.
    /// Returns the current anchor and the resulting region. A fault comes with the region to blame.
    #[inline(always)]
    fn resolve_link(
        &self,
        id: RegionId,
        parent_id: RegionId,
        parent: &Region,
        acquisition: Acquisition,
        check_traversal: impl FnOnce(Span) -> Result<(), Fault>,
    ) -> Result<(u64, Region), (Fault, RegionId)> {
        let (old, link) = (&self[id], &self.links.entries[id.0 as usize]);
        let anchor = self.rebase(link.anchor, old.parent, parent);
        let span = Span { region: parent_id, address: anchor, size: link.get_anchor_size().unwrap_or(old.len) };
        if !parent.contains(anchor, span.size) {
            return Err((Fault::Expired, old.parent));
        } else if link.origin != Origin::Window {
            check_traversal(span).map_err(|fault| (fault, id))?;
        }
        let (len, count, is_plain) = (old.len, old.count, old.is_plain());
        let same_extent = |start| Extent { start, len, count, is_writable: link.is_writable, is_plain };
        let Some(projection) = link.get_projection() else {
            return match link.origin {
                Origin::Window => Ok((anchor, parent.derive_child(parent_id, same_extent(anchor)))),
                _ if parent_id == old.parent => Ok((anchor, parent.derive_child(parent_id, same_extent(old.start)))),
                _ => Err((Fault::Expired, id)),
            };
        };
        // SAFETY: the link records that its container is at this offset of the parent.
        let container = unsafe { Pointer::new(projection.container, parent_id, anchor) };
        // SAFETY: the parent is readable, and holds the container at this offset as it did when the link was created.
        let located =
            unsafe { self.apply(projection, projection.steps.len(), container, self.get_key(id), acquisition) };
        let fault = |miss| (if miss == Miss::Borrowed { Fault::Borrowed } else { Fault::Expired }, id);
        let mut region = parent.derive_child(parent_id, projection.get_extent(located.map_err(fault)?));
        if self.has_shared_guard(projection) {
            region.remove_write_access();
        }
        Ok((anchor, region))
    }

    /// Makes `region` the current state of the stale region `id`, and returns the region that holds that state.
    fn install(&mut self, id: RegionId, anchor: u64, region: Region) -> Result<RegionId, OutOfMemory> {
        // Views were proved to lie inside a region when they were created, so one cannot shrink.
        let fits = |&candidate: &RegionId| {
            let old = &self[candidate];
            (old.parent, old.start, self.links.entries[candidate.0 as usize].anchor)
                == (region.parent, region.start, anchor)
                && old.count <= region.count
        };
        let link = self.links.entries[id.0 as usize];
        if let Some(reused) = [id].into_iter().chain(self.get_forward(id)).find(fits) {
            let slot = self.slot(reused);
            *slot = Region { is_marked: slot.is_marked, state: region.state | Region::HAS_LINK, ..region };
            self.add_valid(reused, self.get_root(reused));
            return Ok(reused);
        }
        let root = self.get_root(region.parent);
        let forward = self.insert_linked(region, Link { anchor, root, forward: RegionId::RAW, source: id, ..link })?;
        self.links.entries[id.0 as usize].forward = forward;
        if let Some(key) = self.links.keys.get(&id).cloned() {
            self.store_key(forward, key);
        }
        Ok(forward)
    }
}
