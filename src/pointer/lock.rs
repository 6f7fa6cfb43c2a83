//! Locks on the bytes that host code holds references to, and the exact check of an access against them.
//!
//! A lock clears access bits in its root, and so in every region that is linked from it, which sends each access there to
//! [`Regions::check`]. Spans conflict by address, since several regions may cover the same memory.

use smallvec::SmallVec;

use super::{Fault, Origin, Region, RegionId, Regions, Span};

/// A lock to give back to [`Regions::unlock`].
#[derive(Debug)]
#[must_use]
pub struct Lock(u64);

struct HeldLock {
    serial: u64,
    root: RegionId,
    span: Span,
    /// The containers that own the locked bytes.
    anchors: SmallVec<Span, 4>,
    /// The access that others keep: `READ` under a shared lock, nothing under an exclusive one.
    remaining_access: u8,
}

#[derive(Default)]
pub(super) struct Locks {
    held: Vec<HeldLock>,
    next_serial: u64,
}

impl Locks {
    pub fn iter_regions(&self) -> impl Iterator<Item = RegionId> {
        self.held.iter().map(|lock| lock.span.region)
    }
}

impl Regions {
    /// The containers that own the memory of the region `id`, the nearest first, and whether each is a pin's receiver.
    fn iter_anchors(&self, id: RegionId) -> impl Iterator<Item = (Span, bool)> {
        [id].into_iter().chain(self.iter_ancestors(id)).filter_map(|id| {
            let link = self.get_link(id)?;
            let span = Span { region: self[id].parent, address: link.anchor, size: link.get_anchor_size()? };
            Some((span, matches!(link.origin, Origin::Pinned { .. })))
        })
    }

    /// Whether two spans in valid regions are certain not to overlap, and neither to own the other.
    pub fn are_independent(&self, first: Span, second: Span) -> bool {
        let is_outside = |inner: Span, outer: Span| {
            self.iter_anchors(inner.region).all(|(anchor, is_pinned)| !is_pinned && !anchor.overlaps(outer))
        };
        !first.overlaps(second)
            && (first.region == second.region || (is_outside(first, second) && is_outside(second, first)))
    }

    /// Decides an access exactly. `need` is [`Region::READ`] or [`Region::WRITE`]. A stale region counts as expired.
    #[inline]
    pub fn check(&self, span: Span, need: u8) -> Result<(), Fault> {
        let region = &self[span.region];
        if region.access & need != 0 && region.contains(span.address, span.size) {
            return Ok(());
        }
        self.check_slowly(span, need, true)
    }

    /// Decides whether a projection may be applied to the container at `span`. A lock on its contents allows that.
    #[inline]
    pub fn check_traversal(&self, span: Span) -> Result<(), Fault> {
        if self[span.region].access & Region::READ != 0 { Ok(()) } else { self.check_slowly(span, Region::READ, false) }
    }

    fn check_slowly(&self, span: Span, need: u8, includes_contents: bool) -> Result<(), Fault> {
        let region = &self[span.region];
        if region.is_expired() {
            return Err(Fault::Expired);
        } else if !region.contains(span.address, span.size) {
            return Err(Fault::OutOfBounds);
        } else if region.granted() & need == 0 {
            return Err(self.get_write_fault(span.region));
        }
        self.check_locks(self.get_root(span.region), span, &self.list_anchors(span.region), need, includes_contents)
    }

    pub(super) fn list_anchors(&self, id: RegionId) -> SmallVec<Span, 4> {
        self.iter_anchors(id).map(|(anchor, _)| anchor).collect()
    }

    /// Checks an access to `span`, which the containers at `anchors` own, against the locks in `root`.
    pub(super) fn check_locks(
        &self,
        root: RegionId,
        span: Span,
        anchors: &[Span],
        need: u8,
        includes_contents: bool,
    ) -> Result<(), Fault> {
        let is_conflicting = |lock: &HeldLock| {
            lock.span.overlaps(span)
                || anchors.iter().any(|&anchor| lock.span.overlaps(anchor))
                || (includes_contents && lock.anchors.iter().any(|anchor| anchor.overlaps(span)))
        };
        let mut locks = self.locks.held.iter().filter(|lock| lock.root == root && lock.remaining_access & need == 0);
        if locks.any(is_conflicting) { Err(Fault::Borrowed) } else { Ok(()) }
    }

    /// Locks bytes that have just been checked, for a reference that host code is given. It keeps their region alive, and
    /// makes every linked region stale.
    pub fn lock(&mut self, span: Span, is_exclusive: bool) -> Lock {
        // Which containers own a pinned region's memory is unknown, so all of its receiver is locked.
        let receiver = self.iter_anchors(span.region).filter(|(_, is_pinned)| *is_pinned).last();
        let is_exclusive = is_exclusive || self.is_exclusively_pinned(span.region);
        let span = receiver.map_or(span, |(anchor, _)| anchor);
        let (serial, root) = (self.locks.next_serial, self.get_root(span.region));
        let anchors = self.list_anchors(span.region);
        let remaining_access = if is_exclusive { 0 } else { Region::READ };
        self.locks.next_serial += 1;
        self.locks.held.push(HeldLock { serial, root, span, anchors, remaining_access });
        self.update_access(root);
        Lock(serial)
    }

    pub fn unlock(&mut self, lock: Lock) {
        if let Some(index) = self.locks.held.iter().rposition(|held| held.serial == lock.0) {
            let root = self.locks.held.remove(index).root;
            self.update_access(root);
        }
    }

    pub(super) fn is_locked(&self, root: RegionId) -> bool {
        self.locks.held.iter().any(|lock| lock.root == root)
    }

    fn update_access(&mut self, root: RegionId) {
        // Raw addresses are the script's own responsibility, and stay accessible.
        if root == RegionId::RAW {
            return;
        }
        let locks = self.locks.held.iter().filter(|lock| lock.root == root);
        self.slot(root).access = locks.fold(self[root].granted(), |access, lock| access & lock.remaining_access);
        if self[root].state & Region::HAS_CHILDREN != 0 {
            self.invalidate_all();
        }
    }
}
