//! Linked regions: those that are defined by a path from another region.
//!
//! A linked region caches where its path led. Whenever the path may have changed, the region becomes *stale*: its access
//! bits are cleared, so every fast path declines it, and [`Regions::refresh`] resolves the path again.
//!
//! Invariants:
//! - A region's `start` and `parent` never change, since values hold addresses relative to them. If the memory has moved
//!   or shrunk, the region stays stale and forwards to another one.
//! - A linked region that is not stale is in [`Links::valid`], after its parent, which is not stale either.

#![expect(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;
use std::rc::Rc;

use hashbrown::HashMap;

use super::{Extent, Key, KeyKind, Located, OutOfMemory, Pointer, Projection, Region, RegionId, Regions, Span};
use crate::types::TypeId;

/// Where a region comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A root that the host lent, with its type.
    Loan(TypeId),
    /// A root that holds a host value which the context owns, with its type.
    Owned(TypeId),
    /// Some bytes of the parent.
    Window,
    /// Memory that a method of the anchor returned, and to which no projection leads. It cannot be resolved again.
    Pinned {
        anchor_size: u64,
    },
    Projected(NonNull<Projection>),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub origin: Origin,
    /// The address of the container, or of the window, relative to the parent's `start`.
    pub anchor: u64,
    /// The first word of the key.
    pub(super) key: u64,
    pub(super) root: RegionId,
    /// The region that last stood in for this one. It is a weak reference, valid only if its `source` is this region.
    pub(super) forward: RegionId,
    pub(super) source: RegionId,
    pub(super) is_writable: bool,
}

impl Link {
    #[inline(always)]
    fn new(origin: Origin, anchor: u64, root: RegionId, is_writable: bool) -> Link {
        Link { origin, anchor, key: 0, root, forward: RegionId::RAW, source: RegionId::RAW, is_writable }
    }

    #[inline(always)]
    pub fn get_projection(&self) -> Option<&Projection> {
        // SAFETY: a projection lives as long as the context of its regions.
        if let Origin::Projected(projection) = self.origin { Some(unsafe { projection.as_ref() }) } else { None }
    }

    /// The size of the container or receiver that owns the region's memory. None for a window or a root.
    pub(super) fn get_anchor_size(&self) -> Option<u64> {
        match self.origin {
            Origin::Pinned { anchor_size } => Some(anchor_size),
            _ => self.get_projection().map(|projection| projection.container_size),
        }
    }
}

/// A key that is not an integer, together with the memory that it points to.
#[derive(Clone)]
pub struct StoredKey {
    pub key: Key,
    pub owner: Rc<dyn Any>,
    /// The size of that memory, for the memory limit.
    pub bytes: usize,
}

#[derive(Default)]
pub(super) struct Links {
    /// By region id. An entry is meaningful only if its region has [`Region::HAS_LINK`].
    pub(super) entries: Vec<Link>,
    pub(super) keys: HashMap<RegionId, StoredKey>,
    /// The linked regions that are not stale.
    pub(super) valid: Vec<RegionId>,
    /// The length of a prefix of `valid` in which each region is the parent of the next.
    pub(super) chain_length: usize,
    /// The length of the prefix of `valid` that has survived a sweep.
    pub(super) swept_length: usize,
    /// The pinned regions that have not been revoked, and whether each came from an exclusive reference.
    pub(super) pins: Vec<(RegionId, bool)>,
    /// The region whose memory was missing or too short when a path last failed to resolve.
    pub(super) failed_region: Option<RegionId>,
}

/// Whether resolving a path may acquire a `RefCell` or a lock, and for which access: [`Region::READ`] or
/// [`Region::WRITE`]. A caller that allows it calls [`Regions::release_guards`] afterwards.
pub type Acquisition = Option<u8>;

impl Regions {
    #[inline]
    pub fn get_link(&self, id: RegionId) -> Option<&Link> {
        (self[id].state & Region::HAS_LINK != 0).then(|| &self.links.entries[id.0 as usize])
    }

    /// The region at the start of the path to `id`.
    #[inline]
    pub fn get_root(&self, id: RegionId) -> RegionId {
        self.get_link(id).map_or(id, |link| link.root)
    }

    #[inline]
    pub fn get_key(&self, id: RegionId) -> Key {
        let link = &self.links.entries[id.0 as usize];
        match link.get_projection().and_then(|projection| projection.key_kind) {
            None | Some(KeyKind::Integer) => Key(link.key, 0),
            Some(_) => self.links.keys[&id].key,
        }
    }

    /// Records what a root holds. `origin` is [`Origin::Loan`] or [`Origin::Owned`].
    #[inline]
    pub fn set_origin(&mut self, id: RegionId, origin: Origin) {
        self.set_link(id, Link::new(origin, 0, id, self[id].is_writable()));
    }

    #[cold]
    #[inline(never)]
    fn grow_links(&mut self, id: RegionId) {
        self.links.entries.resize(id.0 as usize + 1, Link::new(Origin::Window, 0, RegionId::RAW, false));
    }

    #[inline(always)]
    fn set_link(&mut self, id: RegionId, link: Link) {
        if id.0 as usize >= self.links.entries.len() {
            self.grow_links(id);
        }
        self.links.entries[id.0 as usize] = link;
        self.slot(id).state |= Region::HAS_LINK;
        self.bytes += size_of::<Link>();
    }

    /// Adds a linked region, which is valid unless `region` is stale.
    #[inline(always)]
    pub(super) fn insert_linked(&mut self, region: Region, link: Link) -> Result<RegionId, OutOfMemory> {
        let id = self.insert(region)?;
        self.set_link(id, link);
        if !region.is_stale() {
            self.add_valid(id, link.root);
        }
        Ok(id)
    }

    #[inline(always)]
    pub(super) fn add_valid(&mut self, id: RegionId, root: RegionId) {
        self.slot(root).state |= Region::HAS_CHILDREN;
        self.links.valid.push(id);
        self.settled_region = Regions::UNSETTLED;
    }

    /// The region over `extent` as a child of `parent`, which limits its access.
    #[inline(always)]
    fn derive_region(&self, parent: RegionId, extent: Extent) -> Region {
        self[parent].derive_child(parent, extent)
    }

    /// A region over some of the parent's bytes, so that a pointer into them cannot leave them. It is stale if the parent
    /// is, or does not contain them.
    ///
    /// `extent.is_plain` may be set where the parent is not plain, if those bytes are.
    pub fn create_window(&mut self, parent: RegionId, extent: Extent) -> Result<RegionId, OutOfMemory> {
        let mut region = self.derive_region(parent, extent);
        if self[parent].is_expired() || !self[parent].contains(extent.start, extent.len) {
            region.set_stale();
        }
        self.insert_linked(region, Link::new(Origin::Window, extent.start, self.get_root(parent), extent.is_writable))
    }

    /// Whether adding a linked region needs neither an allocation nor a look at the guards.
    #[cfg(feature = "jit")]
    #[inline(always)]
    pub fn can_link_in_place(&self) -> bool {
        self.first_free != RegionId::RAW
            && (self.first_free.0 as usize) < self.links.entries.len()
            && self.young.len() != self.young.capacity()
            && self.links.valid.len() != self.links.valid.capacity()
            && !self.is_last_guard_shared.get()
    }

    /// The region that was last recorded for `projection`, if it is valid and is for this container.
    #[inline(always)]
    pub fn find_projected(&self, container: Pointer, projection: &Projection) -> Option<RegionId> {
        let (last, origin) = (projection.last_region.get(), Origin::Projected(projection.into()));
        let is_same = projection.key_kind.is_none()
            && self[last].parent == container.region()
            && !self[last].is_expired()
            && self.get_link(last).is_some_and(|link| link.anchor == container.address() && link.origin == origin);
        is_same.then_some(last)
    }

    /// A region over the target of `projection`. It is stale if `located` is none.
    ///
    /// # Safety
    /// The projection outlives the table, and `container` has its container type. `located` is its result for `key`,
    /// and then the container's region is not stale. `stored_key` holds the key unless that is an integer or unused.
    #[inline(always)]
    pub unsafe fn create_projected(
        &mut self,
        container: Pointer,
        projection: &Projection,
        located: Option<Located>,
        key: Key,
        stored_key: Option<StoredKey>,
    ) -> Result<RegionId, OutOfMemory> {
        let (parent, origin) = (container.region(), Origin::Projected(projection.into()));
        let extent = projection.get_extent(located.unwrap_or(Located { address: container.address(), count: 0 }));
        let mut region = self.derive_region(parent, extent);
        if located.is_none() {
            region.set_stale();
        } else if self.has_shared_guard(projection) {
            region.remove_write_access();
        }
        let link = Link::new(origin, container.address(), self.get_root(parent), projection.is_writable);
        let id = self.insert_linked(region, Link { key: key.0, ..link })?;
        if let Some(stored_key) = stored_key {
            self.store_key(id, stored_key);
        }
        Ok(id)
    }

    pub(super) fn store_key(&mut self, id: RegionId, key: StoredKey) {
        self.bytes += key.bytes;
        self.links.keys.insert(id, key);
    }

    /// A region over memory that a method returned. It is revoked by the next [`Regions::record_change`] in the same root
    /// that is not made through it, and if `is_exclusive` by [`Regions::record_shared_borrow`] too.
    ///
    /// # Safety
    /// `extent` is borrowed from the receiver at `anchor`, exclusively if `is_exclusive`, and that borrow has just begun.
    pub unsafe fn create_pinned(
        &mut self,
        anchor: Span,
        extent: Extent,
        is_exclusive: bool,
    ) -> Result<RegionId, OutOfMemory> {
        let (origin, mut region) =
            (Origin::Pinned { anchor_size: anchor.size }, self.derive_region(anchor.region, extent));
        if self[anchor.region].is_expired() {
            region.set_stale();
        }
        let link = Link::new(origin, anchor.address, self.get_root(anchor.region), extent.is_writable);
        let id = self.insert_linked(region, link)?;
        self.links.pins.push((id, is_exclusive));
        self.exclusive_pin_count += u64::from(is_exclusive);
        self.settled_region = Regions::UNSETTLED;
        Ok(id)
    }

    /// The regions that `id` is linked from, the nearest first.
    pub fn iter_ancestors(&self, id: RegionId) -> impl Iterator<Item = RegionId> {
        let get_parent = |&id: &RegionId| Some(self[id].parent).filter(|&parent| parent != RegionId::RAW);
        std::iter::successors(get_parent(&id), get_parent)
    }
}

impl Projection {
    #[inline(always)]
    pub(super) fn get_extent(&self, Located { address, count }: Located) -> Extent {
        let (is_writable, is_plain) = (self.is_writable, self.is_plain);
        Extent { start: address, len: count * self.stride, count, is_writable, is_plain }
    }
}
