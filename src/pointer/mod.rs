//! Typed, bounded pointers, the regions they point into, and loads and stores through them.
//!
//! A [`Pointer`] fits in a value, so making one allocates nothing, and only dereferences are checked. Its type is one of:
//!
//! - an aggregate. The pointer is then a *view*, which was proved to lie inside its region when it was made.
//!   Using it checks the region's access bits alone. If those are clear, [`Regions::refresh`] may find it again.
//! - a pointer type. The address may be anything but zero, and each dereference checks it against the region.
//!   Unless the region is plain, it is a whole number of elements away from the region's start.
//! - a function.

#![expect(unsafe_code)]

mod access;
mod guard;
mod invalidation;
mod link;
mod lock;
mod memory;
mod projection;
mod region;
mod regions;
mod resolution;
mod sharing;
#[cfg(test)]
mod tests;

pub use access::{load_bits, move_bytes, store_bits};
pub use link::{Acquisition, Origin, StoredKey};
pub use lock::Lock;
pub use memory::SmallBlocks;
pub use projection::{
    AcquireFunction, Discriminant, FieldOffset, Key, KeyKind, LocateFunction, Located, Miss, Projection, QueryFunction,
    Step, VariantField,
};
pub use region::{Extent, Fault, Region, RegionId, Span};
pub use regions::{OutOfMemory, PausedLoans, Regions};
pub use sharing::Share;

use crate::types::TypeId;

/// An address, with its type and the region that bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Pointer {
    meta: u64,
    address: u64,
}

impl Pointer {
    /// # Safety
    /// Inline cache handlers and compiled code trust the result. Before it is dereferenced or given to a script:
    /// - `region` belongs to the context that uses the pointer.
    /// - Unless `ty` is a pointer or function type, `address` is that of a `ty` which lies inside `region`.
    /// - If `ty` is a pointer type and `region` is not plain, `address` is a whole number of pointees from its start.
    /// - If `region` is unbounded, the caller guarantees the memory, or the context has native access, under which the
    ///   script is responsible for these conditions.
    #[inline]
    pub const unsafe fn new(ty: TypeId, region: RegionId, address: u64) -> Pointer {
        Pointer { meta: (ty.0 as u64) << 8 | (region.0 as u64) << 32, address }
    }

    /// Rebuilds a pointer from a value's two words. The low byte of `meta` is ignored.
    ///
    /// # Safety
    /// The words are those of a live pointer.
    #[inline]
    pub const unsafe fn from_parts(meta: u64, address: u64) -> Pointer {
        Pointer { meta: meta & !0xff, address }
    }

    /// The type in bits 8 to 31 and the region in bits 32 to 63. The low byte is zero.
    #[inline]
    pub const fn meta(self) -> u64 {
        self.meta
    }

    #[inline]
    pub const fn ty(self) -> TypeId {
        TypeId(self.meta as u32 >> 8)
    }

    #[inline]
    pub const fn region(self) -> RegionId {
        RegionId((self.meta >> 32) as u32)
    }

    #[inline]
    pub const fn address(self) -> u64 {
        self.address
    }

    /// The pointer of type `ty` that lies `offset` bytes further on in the same region.
    ///
    /// # Safety
    /// The result satisfies the conditions of [`Pointer::new`].
    #[inline]
    pub const unsafe fn at(self, offset: u64, ty: TypeId) -> Pointer {
        // SAFETY: the caller guarantees the conditions.
        unsafe { Pointer::new(ty, self.region(), self.address.wrapping_add(offset)) }
    }

    /// The `size` bytes that start at this pointer.
    #[inline]
    pub const fn span(self, size: u64) -> Span {
        Span { region: self.region(), address: self.address, size }
    }
}
