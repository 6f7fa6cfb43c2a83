//! One region: an extent of native memory and what may be done to it now.

/// A region in one context's table. An id is reused only once no value names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegionId(pub u32);

impl RegionId {
    /// The whole address space, for raw addresses under native access. It is always accessible and never collected.
    pub const RAW: RegionId = RegionId(0);
}

/// Who holds a region's memory, and so what collecting the region does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    /// The slot is unused.
    Free,
    /// A block from a size class.
    Small,
    /// A block from the system's allocator.
    Large,
    /// A host object that is dropped with the region.
    Owner,
    /// A count of owners, of which the host may have some.
    Shared,
    /// Someone else: the lender, or C.
    Outside,
    /// A string, which the collector keeps alive along with the region.
    Text,
    /// The parent, or a container in its bytes.
    Linked,
}

/// Compiled code reads the public fields, and finds a region by a shift.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region {
    pub start: u64,
    pub len: u64,
    /// How many elements a `T[?]` array or a slice has.
    pub count: u64,
    /// What may be done without asking further. A clear bit sends the access to [`Regions::check`](super::Regions::check).
    pub access: u8,
    /// What may be done while nothing is locked (zero once expired), and the flags below.
    pub(super) state: u8,
    pub(super) is_marked: bool,
    pub(super) holder: Holder,
    /// `RAW` if there is none. In a free slot, the next free one.
    pub(super) parent: RegionId,
}

const _: () = assert!(size_of::<Region>().is_power_of_two());

impl Region {
    pub const READ: u8 = 1;
    pub const WRITE: u8 = 2;
    pub(super) const READ_WRITE: u8 = Region::READ | Region::WRITE;
    pub const PLAIN: u8 = 4;
    #[cfg(feature = "jit")]
    pub const STATE_OFFSET: usize = std::mem::offset_of!(Region, state);
    /// It is a root from which a region has been linked.
    pub(super) const HAS_CHILDREN: u8 = 8;
    pub(super) const HAS_LINK: u8 = 16;
    /// It grants no access until its path is resolved again.
    pub(super) const STALE: u8 = 32;

    #[inline]
    pub(super) fn new(extent: Extent, holder: Holder, parent: RegionId) -> Region {
        let Extent { start, len, count, is_writable, is_plain } = extent;
        let access = if is_writable { Region::READ_WRITE } else { Region::READ };
        let state = if is_plain { access | Region::PLAIN } else { access };
        Region { start, len, count, access, state, is_marked: false, holder, parent }
    }

    /// A linked region over `extent` that allows no more than this one, whose id is `id`.
    #[inline(always)]
    pub(super) fn derive_child(&self, id: RegionId, extent: Extent) -> Region {
        let is_writable = extent.is_writable && self.is_writable();
        let child = Region::new(Extent { is_writable, ..extent }, Holder::Linked, id);
        Region { access: child.access & self.access, ..child }
    }

    #[inline(always)]
    pub(super) fn set_stale(&mut self) {
        (self.access, self.state) = (0, self.state & !Region::READ_WRITE | Region::STALE);
    }

    pub(super) fn remove_write_access(&mut self) {
        (self.access, self.state) = (self.access & !Region::WRITE, self.state & !Region::WRITE);
    }

    #[inline]
    pub fn is_stale(&self) -> bool {
        self.state & Region::STALE != 0
    }

    /// The region that it is linked from, or [`RegionId::RAW`].
    pub fn get_parent(&self) -> RegionId {
        self.parent
    }

    /// Whether all `size` bytes at `address` lie inside.
    #[inline]
    pub fn contains(&self, address: u64, size: u64) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset <= self.len && size <= self.len - offset
    }

    /// Whether any bytes may be read from or stored to any part of it.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.state & Region::PLAIN != 0
    }

    /// Whether it covers the bytes of a string.
    #[inline]
    pub fn is_text(&self) -> bool {
        self.holder == Holder::Text
    }

    /// Whether it stands for raw addresses, which have no bounds.
    pub fn is_unbounded(&self) -> bool {
        self.len == u64::MAX
    }

    /// Whether it has ended or is stale.
    #[inline]
    pub fn is_expired(&self) -> bool {
        self.granted() == 0
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.state & Region::WRITE != 0
    }

    #[inline]
    pub(super) fn granted(&self) -> u8 {
        self.state & Region::READ_WRITE
    }
}

/// The memory that a new region covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: u64,
    pub len: u64,
    /// The number of elements of a slice. Otherwise 1.
    pub count: u64,
    pub is_writable: bool,
    /// It holds plain data, so scripts may cast it and treat it as bytes.
    pub is_plain: bool,
}

impl Extent {
    pub(super) const EVERYTHING: Extent =
        Extent { start: 0, len: u64::MAX, count: 0, is_writable: true, is_plain: true };
}

/// Some bytes of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub region: RegionId,
    pub address: u64,
    pub size: u64,
}

impl Span {
    pub(super) fn end(self) -> u64 {
        self.address.saturating_add(self.size)
    }

    pub(super) fn overlaps(self, other: Span) -> bool {
        self.address < other.end() && other.address < self.end()
    }
}

/// Why an access is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The loan has ended, or the path to the memory no longer exists.
    Expired,
    ReadOnly,
    /// Host code holds a reference that conflicts.
    Borrowed,
    OutOfBounds,
    /// The memory has moved, and a region for it could not be allocated.
    OutOfMemory,
}
