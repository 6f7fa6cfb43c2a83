//! Making linked regions stale when their paths may have changed, and revoking those that are pinned.

#![expect(unsafe_code)]

use smallvec::SmallVec;

use super::link::{Link, Origin};
use super::resolution::StaleChain;
use super::{Fault, Region, RegionId, Regions};

impl Regions {
    /// Declares that the containers inside the valid region `id` may change. Every linked region becomes stale, except `id`
    /// and its ancestors.
    #[inline]
    pub fn record_change(&mut self, id: RegionId) {
        self.epoch += 1;
        if self.settled_region != u64::from(id.0) {
            self.settle(id);
        }
    }

    /// The part of [`Regions::record_change`] that is needed unless `settled_region` is `id`.
    pub fn settle(&mut self, id: RegionId) {
        if !self.links.pins.is_empty() {
            self.revoke_pins_around(id, false);
        }
        self.invalidate_except(id);
        self.settled_region = id.0.into();
    }

    /// Declares that the host gets a shared reference into the region `id`, through which it could free what it returned
    /// from an exclusive one.
    #[inline]
    pub fn record_shared_borrow(&mut self, id: RegionId) {
        if self.exclusive_pin_count != 0 {
            self.revoke_pins_around(id, true);
        }
    }

    /// As [`Regions::record_shared_borrow`], for a caller that cannot change the table. It expires the regions that are
    /// linked from a revoked one too. It fails if `id` is such a region, since a later borrow could free its memory.
    pub fn revoke_exclusive_pins(&self, id: RegionId, is_plain: bool) -> Result<(), Fault> {
        if self.is_exclusively_pinned(id) {
            return Err(Fault::Borrowed);
        } else if is_plain {
            return Ok(());
        }
        let expire = |id: RegionId| {
            // SAFETY: `table` points at the slots, to which no reference is held here.
            let region = unsafe { &mut *self.table.add(id.0 as usize) };
            region.set_stale();
            region.state &= !Region::STALE;
        };
        let root = self.get_current_root(id);
        self.links.pins.iter().filter(|pin| pin.1 && self.get_root(pin.0) == root).for_each(|pin| expire(pin.0));
        self.links.valid.iter().filter(|&&id| self[self[id].parent].is_expired()).for_each(|&id| expire(id));
        Ok(())
    }

    fn is_pinned(&self, id: RegionId) -> bool {
        self.get_link(id).is_some_and(|link| matches!(link.origin, Origin::Pinned { .. }))
    }

    /// Whether the region, or one that it is linked from, was returned from an exclusive reference.
    pub(super) fn is_exclusively_pinned(&self, id: RegionId) -> bool {
        let mut path = [id].into_iter().chain(self.iter_ancestors(id));
        self.exclusive_pin_count != 0 && path.any(|id| self.is_pinned(id) && self.links.pins.contains(&(id, true)))
    }

    /// The root of `id`, or the open loan that stands for it.
    fn get_current_root(&self, id: RegionId) -> RegionId {
        let root = self.get_root(id);
        self.find_stale_chain(root, &mut StaleChain::new()).unwrap_or(root)
    }

    /// Makes every linked region stale.
    pub(super) fn invalidate_all(&mut self) {
        self.invalidate_except(RegionId::RAW);
        self.settled_region = Regions::UNSETTLED;
    }

    /// The time is amortized constant for each region that has become valid, whatever the depth of `kept`.
    fn invalidate_except(&mut self, mut kept: RegionId) {
        let mut valid = std::mem::take(&mut self.links.valid);
        let mut start = valid.len();
        while let Some(&id) = valid[..start].last().filter(|&&id| id != kept || start > self.links.chain_length) {
            if id == kept {
                kept = self[id].parent;
            } else if !self[id].is_expired() {
                self.slot(id).set_stale();
            }
            start -= 1;
        }
        valid.extract_if(start.., |id| self[*id].is_expired()).for_each(drop);
        (self.links.chain_length, self.links.swept_length) = (valid.len(), self.links.swept_length.min(start));
        self.links.valid = valid;
    }

    #[cold]
    fn revoke_pins_around(&mut self, id: RegionId, only_exclusive: bool) {
        let root = self.get_current_root(id);
        let kept: SmallVec<RegionId, 4> =
            [id].into_iter().chain(self.iter_ancestors(id)).filter(|&id| self.is_pinned(id)).collect();
        self.revoke_pins(id, |regions, pin, is_exclusive| {
            (is_exclusive || !only_exclusive) && regions.get_root(pin) == root && !kept.contains(&pin)
        });
    }

    /// Expires the pinned regions that `is_revoked` selects, none of which is `kept` or an ancestor of it.
    pub(super) fn revoke_pins(&mut self, kept: RegionId, is_revoked: impl Fn(&Regions, RegionId, bool) -> bool) {
        let mut pins = std::mem::take(&mut self.links.pins);
        let revoked: Vec<_> =
            pins.extract_if(.., |&mut (pin, is_exclusive)| is_revoked(self, pin, is_exclusive)).collect();
        self.links.pins = pins;
        if !revoked.is_empty() {
            self.invalidate_except(kept);
        }
        for (pin, is_exclusive) in revoked {
            self.slot(pin).state &= !Region::STALE;
            self.exclusive_pin_count -= u64::from(is_exclusive);
        }
    }

    /// Ends a root, and with it every region that is linked from it. A loan becomes stale, since it may be lent again.
    #[inline]
    pub(super) fn expire(&mut self, id: RegionId) {
        let is_loan = self.get_link(id).is_some_and(|link| matches!(link.origin, Origin::Loan(_)));
        let region = self.slot(id);
        region.set_stale();
        if !is_loan {
            region.state &= !Region::STALE;
        }
        if region.state & Region::HAS_CHILDREN != 0 {
            self.invalidate_all();
        }
    }

    /// Removes the unmarked regions from the lists, before a sweep frees them.
    pub(super) fn sweep_links(&mut self, is_full: bool) {
        let (mut valid, mut pins) = (std::mem::take(&mut self.links.valid), std::mem::take(&mut self.links.pins));
        let start = if is_full { 0 } else { self.links.swept_length };
        valid.extract_if(start.., |id| !self[*id].is_marked).for_each(drop);
        pins.retain(|&(id, _)| self[id].is_marked);
        self.exclusive_pin_count = pins.iter().filter(|(_, is_exclusive)| *is_exclusive).count() as u64;
        (self.links.chain_length, self.links.swept_length) = (self.links.chain_length.min(start), valid.len());
        (self.links.valid, self.links.pins, self.settled_region) = (valid, pins, Regions::UNSETTLED);
    }

    /// Frees the link of a region that is being freed.
    #[inline(always)]
    pub(super) fn release_link(&mut self, id: RegionId) {
        self.bytes -= size_of::<Link>();
        if !self.links.keys.is_empty() {
            self.bytes -= self.links.keys.remove(&id).map_or(0, |key| key.bytes);
        }
    }
}
