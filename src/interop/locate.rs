//! From a receiver and a name or an index to the place of a member or an element, checking bounds on the way.

#![expect(unsafe_code)]

use std::ops::Range;

use super::cast::{address_of, window};
use super::errors::{bad_index, built, unknown_key};
use super::lookup::{Elements, elements_of, member_of, record_of};
use super::protection::needs_own_region;
use super::view::with_view;
use super::{Bound, Place};
use crate::heap::{ByteSource, Value};
use crate::pointer::{Pointer, Region};
use crate::runtime::{ErrorKind, Raised, Result, Vm};
use crate::types::ArrayLength;

/// A number that counts elements. As in C, a fraction is dropped.
pub fn as_count(value: Value) -> Option<i64> {
    value.as_int().or_else(|| value.as_float().filter(|float| float.is_finite()).map(|float| float as i64))
}

/// A view of the record or opaque value that a receiver is or points at.
pub(super) fn dereference(vm: &mut Vm, receiver: Pointer) -> Result<Pointer> {
    let Some(target) = vm.types.pointee(receiver.ty()) else { return Ok(receiver) };
    match locate_element(vm, receiver, 0)? {
        Some(place) => Ok(place.at),
        None => built(vm, vm.types.complete_size(target)).map(|_| receiver),
    }
}

/// The place of `owner.name`, where the owner is a record or a pointer to one. None if it has no such data member.
pub fn locate_member(vm: &mut Vm, owner: Pointer, name: impl ByteSource) -> Result<Option<Place>> {
    let record = record_of(&vm.types, owner.ty());
    let found = member_of(vm, record, name);
    let Some(member) = built(vm, found)? else { return Ok(None) };
    let view = dereference(vm, owner)?;
    // SAFETY: `member` belongs to the record that `view` points to.
    let mut at = unsafe { view.at(member.offset, member.ty) };
    if needs_own_region(vm, record, member) {
        at = with_view(vm, at, Region::READ, |vm, at| {
            // SAFETY: the window covers the extent of `at`.
            Ok(unsafe { Pointer::new(at.ty(), window(vm, at, extent_of(vm, at))?, at.address()) })
        })?;
    }
    Ok(Some(Place { at, bits: member.bits }))
}

/// The address of `owner.name`, as a pointer to the member's type.
pub fn get_member_pointer(vm: &mut Vm, owner: Pointer, name: &[u8]) -> Result<Pointer> {
    let Some(Place { at, bits }) = locate_member(vm, owner, name)? else {
        let key = vm.heap.new_string(name);
        return Err(unknown_key(vm, owner.ty(), key.into()));
    };
    if bits.is_some() {
        let message = format!("bit-field '{}' has no address", String::from_utf8_lossy(name));
        return Err(vm.fail_as(ErrorKind::UnsupportedMessage, message));
    }
    address_of(vm, at, at.ty())
}

/// The place of `receiver[index]`. None if the receiver has no elements.
///
/// In plain data the allocation is the bound, so an array member may be indexed past its declared length.
pub fn locate_element(vm: &mut Vm, receiver: Pointer, index: i64) -> Result<Option<Place>> {
    let Some(elements) = elements_of(vm, receiver.ty()) else { return Ok(None) };
    with_view(vm, receiver, Region::READ, |vm, receiver| locate_resolved_element(vm, receiver, index, elements))
        .map(Some)
}

fn locate_resolved_element(vm: &mut Vm, receiver: Pointer, index: i64, elements: Elements) -> Result<Place> {
    let region = &vm.heap.regions[receiver.region()];
    let is_complex = vm.types.record(receiver.ty()).is_some();
    let bound = match elements.bound {
        Bound::Fixed(_) if region.is_plain() && !is_complex && elements.stride > 0 => Bound::RegionExtent,
        bound => bound,
    };
    let Some(address) = bound.locate(region, receiver.address(), index, elements.stride) else {
        return Err(out_of_bounds(vm, receiver, index, Elements { bound, ..elements }));
    };
    let ty =
        if is_complex && vm.types.is_const(receiver.ty()) { vm.types.const_of(elements.ty) } else { Ok(elements.ty) };
    // SAFETY: `Bound::locate` has checked that `address` is an element inside the region.
    Ok(unsafe { Pointer::new(built(vm, ty)?, receiver.region(), address) }.into())
}

#[cold]
fn out_of_bounds(vm: &mut Vm, receiver: Pointer, index: i64, elements: Elements) -> Raised {
    let region = &vm.heap.regions[receiver.region()];
    let valid = valid_indices(region, receiver.address(), elements);
    bad_index(vm, receiver.ty(), index, valid)
}

fn valid_indices(region: &Region, base: u64, Elements { stride, bound, .. }: Elements) -> Range<i128> {
    match bound {
        Bound::Fixed(count) => 0..count.into(),
        Bound::RegionCount => 0..region.count.into(),
        Bound::RegionExtent if stride == 0 => 0..0,
        Bound::RegionExtent => {
            let (behind, stride) = (i128::from(base) - i128::from(region.start), i128::from(stride));
            -behind.div_euclid(stride)..(i128::from(region.len) - behind).div_euclid(stride)
        }
    }
}

/// What `#` gives for an array or a host's sequence. None for anything else, and for a flexible array without bounds.
pub fn array_length(vm: &mut Vm, view: Pointer) -> Result<Option<u64>> {
    let Some(length) = vm.types.array_length(view.ty()) else {
        let (vm, metadata) = vm.split_metadata();
        return metadata.get_host_type(&vm.types, view.ty()).map_or(Ok(None), |host| host.behaviour.length(vm, view));
    };
    with_view(vm, view, Region::READ, |vm, view| Ok(get_resolved_length(vm, view, length)))
}

fn get_resolved_length(vm: &Vm, view: Pointer, length: ArrayLength) -> Option<u64> {
    let region = &vm.heap.regions[view.region()];
    match length {
        ArrayLength::Fixed(count) => Some(count),
        ArrayLength::Counted => Some(region.count),
        ArrayLength::Flexible if region.is_unbounded() => None,
        ArrayLength::Flexible => {
            elements_of(vm, view.ty()).map(|elements| valid_indices(region, view.address(), elements).end as u64)
        }
    }
}

/// The size of an instance of a type with a `[?]` array, unless it lies at a raw address.
pub fn bounded_size(vm: &Vm, view: Pointer) -> Option<u64> {
    (!vm.heap.regions[view.region()].is_unbounded()).then(|| extent_of(vm, view))
}

/// How many bytes a view covers. One without a fixed size runs to the end of its region.
pub(super) fn extent_of(vm: &Vm, view: Pointer) -> u64 {
    let region = &vm.heap.regions[view.region()];
    let fixed = vm.types.size_of(view.ty()).filter(|_| !vm.types.is_variable(view.ty()));
    fixed.unwrap_or_else(|| region.len.saturating_sub(view.address().wrapping_sub(region.start)))
}
