//! Plans for native data: plain data that nodes and hosts execute, and that the compiler lowers.
//!
//! A plan holds for every receiver of its type, for as long as the context lives. Its executors check that type
//! themselves, never raise, and change nothing when they decline.

#![expect(unsafe_code)]

use super::{Access, PathKey, try_refresh};
use crate::heap::Value;
use crate::pointer::{Pointer, Region, RegionId, Regions, move_bytes};
use crate::runtime::Vm;
use crate::types::TypeId;

/// `receiver.name`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberPlan {
    /// The receiver's type.
    pub ty: TypeId,
    /// If the receiver is a pointer, the size of the record, all of which must lie inside the region.
    pub deref: Option<u64>,
    pub offset: u64,
    pub access: Access,
    pub writable: bool,
    /// For [`Access::View`]: storing a view of that same type, from a readable region, copies this many bytes, which
    /// may overlap. Zero if it is not that simple.
    pub copy_size: u32,
}

/// What an index is checked against. The slow path may still allow an index that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// From 0 to under this.
    Fixed(u64),
    /// From 0 to under the region's `count`.
    RegionCount,
    /// Any sign, if the offset does not overflow and the whole element lies inside the region.
    RegionExtent,
}

/// `receiver[index]`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementPlan {
    /// The receiver's type: an array or a pointer.
    pub ty: TypeId,
    /// How far apart the elements are. Unless the bound is the region's extent, it may be negative, and wraps.
    pub stride: u64,
    pub bound: Bound,
    pub access: Access,
    pub writable: bool,
    /// As [`MemberPlan::copy_size`].
    pub copy_size: u32,
}

/// `receiver + count`, which is a pointer in the same region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffsetPlan {
    /// The receiver's type: an array or a pointer.
    pub ty: TypeId,
    pub stride: u64,
    pub result: TypeId,
}

/// `T(a, b, c)`, where that only allocates zeroed memory and stores each argument in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConstructPlan {
    pub ty: TypeId,
    pub size: u64,
    pub align: u64,
    pub is_plain: bool,
    pub(super) fields: Vec<(u64, Access)>,
    pub(super) parts: Vec<Part>,
    /// Whether it is an array whose elements would all get a lone argument.
    pub(super) repeats: bool,
}

/// A member or an element that takes one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub offset: u64,
    /// Its type, unless it is one field.
    pub aggregate: Option<TypeId>,
}

/// Stores `value` as a plan with this access and copy size does.
///
/// # Safety
/// `address` holds what `access` describes, and may be written.
#[inline(always)]
unsafe fn store(regions: &Regions, access: Access, copy_size: u32, address: u64, value: Value) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        match access {
            Access::View(ty) => copy(regions, ty, copy_size, address, value),
            _ => access.write(address, value),
        }
    }
}

/// # Safety
/// `address` holds a `ty` that may be written, whose size is `size` unless that is zero.
#[inline(never)]
unsafe fn copy(regions: &Regions, ty: TypeId, size: u32, address: u64, value: Value) -> bool {
    let is_readable = |source: &Pointer| regions[source.region()].access & Region::READ != 0;
    let source = value.as_native().filter(|source| size != 0 && source.ty() == ty).filter(is_readable);
    // SAFETY: the source is a view of the same type, so it lies inside its region, which is readable.
    source.map(|source| unsafe { move_bytes(address, source.address(), size.into()) }).is_some()
}

/// Reads as a plan with this access does, including through one of the host's containers.
///
/// # Safety
/// `address` holds what `access` describes, inside `region`, and may be read.
#[inline(always)]
unsafe fn load_indirect(vm: &mut Vm, access: Access, region: RegionId, address: u64) -> Option<Value> {
    // SAFETY: the caller guarantees what `address` holds, and the path of an access takes no key.
    unsafe {
        let Access::Host(path) = access else { return access.read(region, address) };
        let (vm, metadata) = vm.split_metadata();
        let path = metadata.get_path(&vm.types, path);
        path.try_read(vm, Pointer::new(path.projection.container, region, address), PathKey::None)
    }
}

/// Stores as a plan with this access does, including through one of the host's containers.
///
/// # Safety
/// `address` holds what `access` describes, inside `region`, and may be written.
#[inline(always)]
unsafe fn store_indirect(
    vm: &Vm,
    access: Access,
    copy_size: u32,
    region: RegionId,
    address: u64,
    value: Value,
) -> bool {
    // SAFETY: the caller guarantees what `address` holds, and the path of an access takes no key.
    unsafe {
        let Access::Host(path) = access else { return store(&vm.heap.regions, access, copy_size, address, value) };
        let path = path.get(&vm.types);
        path.try_write(vm, Pointer::new(path.projection.container, region, address), PathKey::None, value)
    }
}

impl MemberPlan {
    /// As [`MemberPlan::read`], but also for a stale receiver and for [`Access::Host`]. It may allocate.
    #[inline]
    pub fn read_indirect(&self, vm: &mut Vm, receiver: Pointer) -> Option<Value> {
        let receiver = try_refresh(vm, Some(receiver).filter(|receiver| receiver.ty() == self.ty)?)?;
        let address = self.locate(&vm.heap.regions, receiver, Region::READ)?;
        // SAFETY: the record lies inside a readable region, and its type has this member at this offset.
        unsafe { load_indirect(vm, self.access, receiver.region(), address) }
    }

    /// As [`MemberPlan::write`], but also for a stale receiver and for [`Access::Host`].
    #[inline]
    pub fn write_indirect(&self, vm: &mut Vm, receiver: Pointer, value: Value) -> Option<()> {
        let receiver = try_refresh(vm, Some(receiver).filter(|receiver| receiver.ty() == self.ty && self.writable)?)?;
        let address = self.locate(&vm.heap.regions, receiver, Region::WRITE)?;
        // SAFETY: the record lies inside a writable region, and its type has this member at this offset.
        unsafe { store_indirect(vm, self.access, self.copy_size, receiver.region(), address, value) }.then_some(())
    }

    /// The member's address, if `need` is allowed without further questions.
    #[inline(always)]
    pub fn locate(&self, regions: &Regions, receiver: Pointer, need: u8) -> Option<u64> {
        let region = &regions[receiver.region()];
        let allowed = receiver.ty() == self.ty
            && region.access & need != 0
            && self.deref.is_none_or(|size| region.contains(receiver.address(), size));
        allowed.then(|| receiver.address().wrapping_add(self.offset))
    }

    #[inline(always)]
    pub fn read(&self, regions: &Regions, receiver: Pointer) -> Option<Value> {
        let address = self.locate(regions, receiver, Region::READ)?;
        // SAFETY: the record lies inside a readable region, and its type has this member at this offset.
        unsafe { self.access.read(receiver.region(), address) }
    }

    #[inline(always)]
    pub fn write(&self, regions: &Regions, receiver: Pointer, value: Value) -> bool {
        let address = self.locate(regions, receiver, Region::WRITE).filter(|_| self.writable);
        // SAFETY: the record lies inside a writable region, and its type has this member at this offset.
        address.is_some_and(|address| unsafe { store(regions, self.access, self.copy_size, address, value) })
    }
}

/// The address `count` elements on, unless that wraps around, which could land between two elements.
#[inline(always)]
pub(super) fn displace(address: u64, count: i64, stride: u64) -> Option<u64> {
    address.checked_add_signed(count.checked_mul(stride as i64)?)
}

impl ElementPlan {
    /// As [`MemberPlan::read_indirect`].
    #[inline]
    pub fn read_indirect(&self, vm: &mut Vm, receiver: Pointer, index: i64) -> Option<Value> {
        let receiver = try_refresh(vm, receiver)?;
        let address = self.locate(&vm.heap.regions, receiver, index, Region::READ)?;
        // SAFETY: the element lies inside a readable region.
        unsafe { load_indirect(vm, self.access, receiver.region(), address) }
    }

    /// As [`MemberPlan::write_indirect`].
    #[inline]
    pub fn write_indirect(&self, vm: &mut Vm, receiver: Pointer, index: i64, value: Value) -> Option<()> {
        let receiver = try_refresh(vm, receiver)?;
        let address = self.locate(&vm.heap.regions, receiver, index, Region::WRITE).filter(|_| self.writable)?;
        // SAFETY: the element lies inside a writable region.
        unsafe { store_indirect(vm, self.access, self.copy_size, receiver.region(), address, value) }.then_some(())
    }

    /// The element's address, if it is in bounds and `need` is allowed without further questions.
    #[inline(always)]
    pub fn locate(&self, regions: &Regions, receiver: Pointer, index: i64, need: u8) -> Option<u64> {
        let region = &regions[receiver.region()];
        if receiver.ty() != self.ty || region.access & need == 0 {
            return None;
        }
        self.bound.locate(region, receiver.address(), index, self.stride)
    }

    #[inline(always)]
    pub fn read(&self, regions: &Regions, receiver: Pointer, index: i64) -> Option<Value> {
        let address = self.locate(regions, receiver, index, Region::READ)?;
        // SAFETY: the element lies inside a readable region.
        unsafe { self.access.read(receiver.region(), address) }
    }

    #[inline(always)]
    pub fn write(&self, regions: &Regions, receiver: Pointer, index: i64, value: Value) -> bool {
        let address = self.locate(regions, receiver, index, Region::WRITE).filter(|_| self.writable);
        // SAFETY: the element lies inside a writable region.
        address.is_some_and(|address| unsafe { store(regions, self.access, self.copy_size, address, value) })
    }
}

impl Bound {
    #[inline(always)]
    pub(super) fn locate(self, region: &Region, base: u64, index: i64, stride: u64) -> Option<u64> {
        let count = match self {
            Bound::Fixed(count) => count,
            Bound::RegionCount => region.count,
            Bound::RegionExtent => {
                return displace(base, index, stride).filter(|&address| region.contains(address, stride));
            }
        };
        ((index as u64) < count).then(|| base.wrapping_add((index as u64).wrapping_mul(stride)))
    }
}

impl OffsetPlan {
    /// Declines a result that wraps around or is null.
    #[inline(always)]
    pub fn add(&self, receiver: Pointer, count: i64) -> Option<Pointer> {
        let address = displace(receiver.address(), count, self.stride).filter(|&address| address != 0)?;
        // SAFETY: `address` is a whole number of elements from `receiver`, whose type is the plan's.
        (receiver.ty() == self.ty).then(|| unsafe { Pointer::new(self.result, receiver.region(), address) })
    }
}

impl ConstructPlan {
    /// Enough for a 4 by 4 matrix.
    pub const MOST_FIELDS: usize = 16;

    /// Its scalars in order, with those of its nested structs and arrays. None is a view or `Other`.
    #[inline]
    pub fn fields(&self) -> &[(u64, Access)] {
        &self.fields
    }

    /// Where each of so many arguments goes, if it is that simple.
    #[inline]
    pub fn parts_for(&self, arguments: usize) -> Option<&[Part]> {
        self.parts.get(..arguments).filter(|_| !(self.repeats && arguments == 1))
    }

    /// Makes an instance. The caller then lets the heap check its debt.
    #[inline]
    pub fn run(&self, regions: &mut Regions, arguments: &[Value]) -> Option<Pointer> {
        let are_fields = self.parts_for(arguments.len())?.iter().all(|part| part.aggregate.is_none());
        // One argument alone may be a table or a record to copy.
        if !are_fields || matches!(arguments, [only] if only.is_reference()) {
            return None;
        }
        let region = regions.allocate(self.size, self.align, 1, self.is_plain).ok()?;
        let start = regions[region].start;
        // SAFETY: the memory is fresh, and the type has these fields. A reference to a value holds one.
        let stored = |(&(offset, access), argument): (&(u64, Access), &Value)| unsafe {
            access.write(start + offset, Value::load(argument))
        };
        // SAFETY: the region is a new instance of `self.ty`.
        self.fields().iter().zip(arguments).all(stored).then(|| unsafe { Pointer::new(self.ty, region, start) })
    }
}
