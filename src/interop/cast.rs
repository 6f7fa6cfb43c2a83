//! Conversions between pointers: the implicit ones of assignment, and `ffi.cast`.
//!
//! These keep the rule that makes a sandbox safe. A pointer changes its element type only within plain data, and a
//! pointer to part of anything else gets a region that holds just that part.

#![expect(unsafe_code)]

use super::access::decode;
use super::c::{implicit_callback, new_callback};
use super::errors::{allocated, built, cannot_convert, needs_native_access, refused};
use super::locate::extent_of;
use super::place::{Rules, pointer_value, scalar_bits};
use super::view::{refresh_value, resolve};
use crate::heap::{Gc, Marker, Str, Traced, Value, tag};
use crate::pointer::{Extent, Fault, Pointer, RegionId};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::types::{Content, TypeId, TypeKind, Types};

#[inline(always)]
pub(super) fn nil_if_null(pointer: Pointer) -> Value {
    if pointer.address() == 0 { Value::NIL } else { pointer.into() }
}

/// How to find the `FILE *` behind an open file, once the context has `io`.
#[derive(Default)]
pub struct FileAddress(pub Option<fn(Value) -> Option<u64>>);

impl Traced for FileAddress {
    fn trace(&self, _: &mut Marker) {}
}

pub(super) fn file_address(vm: &mut Vm, value: Value, ty: TypeId) -> Result<u64> {
    match vm.extension::<FileAddress>().0.and_then(|address| address(value)) {
        Some(address) if vm.native_access => Ok(address),
        Some(_) => Err(needs_native_access(vm, "making a pointer from a file")),
        None => Err(cannot_convert(vm, value, ty)),
    }
}

pub(super) fn string_address(string: Gc<Str>) -> u64 {
    string.with_bytes(|bytes| bytes.as_ptr().expose_provenance() as u64)
}

/// A pointer of type `ty` to a string's bytes and their terminator. It is read-only, and keeps the string alive.
fn point_into(vm: &mut Vm, string: Gc<Str>, ty: TypeId) -> Result<Pointer> {
    let start = string_address(string);
    // SAFETY: strings never move or change, and the collector marks the string of each such region that it meets.
    let region = unsafe { vm.heap.regions.over_text(start, string.len() as u64 + 1) };
    vm.heap.check_debt();
    // SAFETY: `ty` is a pointer type, and the region covers the string's bytes.
    Ok(unsafe { Pointer::new(ty, allocated(vm, region)?, start) })
}

/// What native data points at when it is used as a pointer: an array's element, a pointer's target, or itself.
pub(super) fn referent(types: &Types, ty: TypeId) -> TypeId {
    types.element(ty).unwrap_or(ty)
}

/// A pointer to `target` at a place, which cannot be moved out of the place unless all around it is plain.
pub(super) fn address_of(vm: &mut Vm, place: Pointer, target: TypeId) -> Result<Pointer> {
    let (place, ty) = (resolve(vm, place, None)?, vm.types.pointer_to(target));
    let (ty, len, region) = (built(vm, ty)?, extent_of(vm, place), vm.heap.regions[place.region()]);
    if region.is_plain() || vm.native_access || (region.start, region.len) == (place.address(), len) {
        // SAFETY: the region is plain or is exactly `place`, or the context has native access.
        return Ok(unsafe { place.at(0, ty) });
    }
    // SAFETY: the window starts at `place`, and covers only that.
    Ok(unsafe { Pointer::new(ty, window(vm, place, len)?, place.address()) })
}

/// A region of the `len` bytes at `place`, which are all of the place's type.
pub(super) fn window(vm: &mut Vm, place: Pointer, len: u64) -> Result<RegionId> {
    let is_plain = vm.types.content_to_read(place.ty()) == Content::Plain;
    let extent =
        Extent { start: place.address(), len, count: 1, is_writable: !vm.types.is_const(place.ty()), is_plain };
    let region = vm.heap.regions.create_window(place.region(), extent);
    allocated(vm, region)
}

/// The same address in a region that may be treated as bytes.
pub(super) fn as_bytes(vm: &mut Vm, pointer: Pointer) -> Result<Pointer> {
    let pointer = resolve(vm, pointer, None)?;
    let region = vm.heap.regions[pointer.region()];
    if region.is_plain() || vm.native_access {
        return Ok(pointer);
    }
    let (whole, len) = match vm.types.pointee(pointer.ty()) {
        // SAFETY: the region holds whole elements, and `whole` serves only as the start of a window.
        Some(element) => (unsafe { Pointer::new(element, pointer.region(), region.start) }, region.len),
        None => (pointer, extent_of(vm, pointer)),
    };
    if vm.types.content_to_read(whole.ty()) != Content::Plain {
        let message = format!("'{}' is not plain data, so it cannot be treated as bytes", vm.types.name_of(whole.ty()));
        return Err(vm.fail_as(ErrorKind::UnsupportedType, message));
    }
    // SAFETY: the window is over data that is plain for reading.
    Ok(unsafe { Pointer::new(pointer.ty(), window(vm, whole, len)?, pointer.address()) })
}

/// Whether two types are the same but for qualifiers, at any level.
fn are_alike(types: &Types, first: TypeId, second: TypeId) -> bool {
    match (types.kind(first), types.kind(second)) {
        (TypeKind::Pointer(one), TypeKind::Pointer(other)) => {
            types.isa(first) == types.isa(second) && are_alike(types, one, other)
        }
        (TypeKind::Array { element, length }, TypeKind::Array { element: other, length: other_length }) => {
            length == other_length && are_alike(types, element, other)
        }
        _ => types.unqualified(first) == types.unqualified(second),
    }
}

/// Where a base class, or any anonymous member of type `base`, lies in a record.
fn base_offset(types: &Types, derived: TypeId, base: TypeId) -> Option<u64> {
    if types.unqualified(derived) == types.unqualified(base) {
        return Some(0);
    }
    let mut anonymous = types.record(derived)?.fields.iter().filter(|field| field.name.is_empty());
    anonymous.find_map(|field| Some(field.member.offset + base_offset(types, field.member.ty, base)?))
}

/// How far to move a pointer to `from` that becomes a pointer to `to` without a cast, if C allows that.
fn implicit_offset(types: &Types, from: TypeId, to: TypeId) -> Option<u64> {
    let is_void = |ty| types.kind(ty) == TypeKind::Void;
    let are_same_width = types.scalar_of(from).zip(types.scalar_of(to)).is_some_and(|(one, other)| {
        let differ_in_sign = one.kind.is_integer() && other.kind.is_integer() && one.kind.size() == other.kind.size();
        one.swapped == other.swapped && (one.kind == other.kind || differ_in_sign)
    });
    let are_functions = types.signature(from).is_some() && types.signature(to).is_some();
    if types.is_const(from) && !types.is_const(to) {
        None
    } else if is_void(from) || is_void(to) || are_same_width || are_functions || are_alike(types, from, to) {
        Some(0)
    } else {
        base_offset(types, from, to)
    }
}

pub(super) fn target_of(types: &Types, ty: TypeId) -> Option<TypeId> {
    if let TypeKind::Pointer(target) | TypeKind::Reference(target) = types.kind(ty) { Some(target) } else { None }
}

/// How far to move the address of native data of type `from` that is assigned to a pointer to `target`.
fn offset_as(types: &Types, from: TypeId, target: TypeId) -> Option<u64> {
    let whole_array = || implicit_offset(types, from, target).filter(|_| types.is_aggregate(from));
    implicit_offset(types, referent(types, from), target).or_else(whole_array)
}

/// Whether native data of type `from` keeps its address when it is assigned to a pointer or reference of type `ty`.
#[cfg(feature = "jit")]
pub fn points_as(types: &Types, from: TypeId, ty: TypeId) -> bool {
    target_of(types, ty).and_then(|target| offset_as(types, from, target)) == Some(0)
}

/// As [`stored_address`], where that needs no callback and does not raise.
pub(super) fn implicit_address(vm: &Vm, value: Value, ty: TypeId) -> Option<u64> {
    let (types, target) = (&vm.types, target_of(&vm.types, ty)?);
    if let Some(pointer) = value.as_native() {
        let offset = offset_as(types, pointer.ty(), target).filter(|_| !vm.heap.regions[pointer.region()].is_expired());
        offset.map(|offset| pointer.address().wrapping_add(offset))
    } else if let Some(string) = value.as_string() {
        let is_bytes = types.kind(target) == TypeKind::Void
            || types.scalar_of(target).is_some_and(|scalar| scalar.kind.size() == 1);
        (is_bytes && types.is_const(target)).then(|| string_address(string))
    } else {
        matches!(value.tag(), tag::NIL | tag::LIGHT).then_some(value.payload())
    }
}

/// The address that assigning `value` to a pointer or reference of type `ty` stores. It keeps nothing alive.
pub(super) fn stored_address(vm: &mut Vm, value: Value, ty: TypeId) -> Result<u64> {
    let value = refresh_value(vm, value);
    if let Some(address) = implicit_address(vm, value, ty) {
        return Ok(address);
    }
    let target = target_of(&vm.types, ty).expect("a pointer type");
    match value.as_native() {
        Some(pointer) if vm.heap.regions[pointer.region()].is_expired() => {
            Err(refused(vm, pointer.ty(), Fault::Expired))
        }
        _ if value.as_function().is_some() && vm.types.signature(target).is_some() => {
            implicit_callback(vm, value, target)
        }
        _ => file_address(vm, value, ty),
    }
}

/// What `ffi.new` makes of a value for a pointer type: the cast, if assignment would allow it.
pub(super) fn convert_pointer(vm: &mut Vm, value: Value, ty: TypeId) -> Result<Value> {
    let value = refresh_value(vm, value);
    // The cast makes a callback of its own, which can be freed.
    let address = if value.as_function().is_some() { 0 } else { stored_address(vm, value, ty)? };
    match value.as_native() {
        Some(pointer) if pointer.address() != address && vm.native_access => {
            // SAFETY: the context has native access.
            pointer_value(vm, unsafe { Pointer::new(vm.types.unqualified(ty), pointer.region(), address) })
        }
        Some(pointer) if pointer.address() != address => Err(needs_native_access(vm, "converting to a base class")),
        _ => cast(vm, ty, value),
    }
}

/// Native data as a pointer to `target`, in the region that bounds it. The result's type is left to the caller.
fn retarget(vm: &mut Vm, pointer: Pointer, target: TypeId) -> Result<Pointer> {
    let from = referent(&vm.types, pointer.ty());
    if vm.native_access {
        Ok(pointer)
    } else if are_alike(&vm.types, from, target) && (vm.types.is_const(target) || !vm.types.is_const(from)) {
        if vm.types.pointee(pointer.ty()).is_some() { Ok(pointer) } else { address_of(vm, pointer, target) }
    } else if vm.types.content_to_read(target) == Content::Plain {
        as_bytes(vm, pointer)
    } else {
        Err(needs_native_access(
            vm,
            format_args!("casting to '{}', which is not plain data,", vm.types.name_of(target)),
        ))
    }
}

/// `ffi.cast(ty, value)`
pub fn cast(vm: &mut Vm, ty: TypeId, value: Value) -> Result<Value> {
    let (ty, value) = (vm.types.unqualified(ty), refresh_value(vm, value));
    if let Some(scalar) = vm.types.scalar_of(ty) {
        let address = match value.kind() {
            tag::NIL | tag::LIGHT | tag::NATIVE if !scalar.kind.is_float() => Some(vm.get_visible_address(value)),
            _ => None,
        };
        let number = address.map_or(value, |address| Value::int(address as i64));
        let bits = scalar_bits(vm, ty, scalar, number, Rules::OfType)?;
        return Ok(decode(scalar.kind, bits));
    }
    let Some(target) = target_of(&vm.types, ty) else {
        return Err(vm.fail_as(ErrorKind::UnsupportedType, format!("cannot cast to '{}'", vm.types.name_of(ty))));
    };
    let pointer = match (value.as_native(), value.as_string()) {
        (Some(pointer), _) => retarget(vm, pointer, target)?,
        (_, Some(string)) => {
            let bytes = point_into(vm, string, TypeId::VOID_POINTER)?;
            retarget(vm, bytes, target)?
        }
        _ => {
            let address = match value.tag() {
                tag::NIL | tag::LIGHT => value.payload(),
                tag::INT | tag::FLOAT => value.as_whole().ok_or_else(|| cannot_convert(vm, value, ty))? as u64,
                tag::FUNCTION if vm.types.signature(target).is_some() => new_callback(vm, value, target)?,
                _ => file_address(vm, value, ty)?,
            };
            if address != 0 && !vm.native_access {
                return Err(needs_native_access(vm, "making a pointer from an address"));
            }
            // SAFETY: the address is null, or the context has native access.
            unsafe { Pointer::new(ty, RegionId::RAW, address) }
        }
    };
    // SAFETY: `retarget` has accepted the target of `ty`, or the pointer has that type already.
    pointer_value(vm, unsafe { pointer.at(0, ty) })
}

/// `ffi.istype(ty, value)`. Qualifiers do not count, and a pointer to a record counts as the record.
pub fn is_instance(types: &Types, ty: TypeId, value: Value) -> bool {
    let Some(actual) = value.as_native().map(Pointer::ty).or(value.as_ctype()) else { return false };
    let points_at_record =
        types.record(ty).is_some() && types.pointee(actual).is_some_and(|target| are_alike(types, ty, target));
    points_at_record || are_alike(types, ty, actual)
}

/// Whether pointers to these types may be subtracted.
pub(super) fn are_compatible(types: &Types, first: TypeId, second: TypeId) -> bool {
    implicit_offset(types, first, second) == Some(0) || implicit_offset(types, second, first) == Some(0)
}
