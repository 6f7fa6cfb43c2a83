//! The one generic lookup: from a type, and perhaps a name, to a member, an element, and the plan for either.

use super::protection::{needs_own_region, overlaps_protected_member};
use super::{Access, BitField, Bound, ElementPlan, MemberPlan, OffsetPlan, PathRef, get_paths};
use crate::heap::ByteSource;
use crate::runtime::Vm;
use crate::target::{ByteOrder, Isa};
use crate::types::{
    ArrayLength, BitRange, Content, Member, RecordKind, Scalar, ScalarKind, TypeError, TypeId, TypeKind, Types,
};

/// The record whose members a receiver has: itself, or what it points at.
pub(super) fn record_of(types: &Types, receiver: TypeId) -> TypeId {
    types.pointee(receiver).unwrap_or(receiver)
}

/// A member of a record, with the record's qualifiers. It is read-only if a store to it could change a pointer.
pub(super) fn member_of(vm: &mut Vm, record: TypeId, name: impl ByteSource) -> Result<Option<Member>, TypeError> {
    let Some(member) = vm.types.find_qualified_member(record, name.borrow_bytes(&vm.heap))? else { return Ok(None) };
    let is_protected = overlaps_protected_member(vm, record, name.borrow_bytes(&vm.heap), member);
    Ok(Some(Member { ty: if is_protected { vm.types.const_of(member.ty)? } else { member.ty }, ..member }))
}

/// The elements that indexing a receiver reaches.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    pub ty: TypeId,
    pub stride: u64,
    pub bound: Bound,
}

/// None if the receiver is not an array or a pointer, or its elements have no size.
pub(super) fn elements_of(vm: &Vm, receiver: TypeId) -> Option<Elements> {
    let types = &vm.types;
    let (ty, bound) = match types.kind(receiver) {
        TypeKind::Pointer(target) => (target, Bound::RegionExtent),
        TypeKind::Array { element, length } => {
            // C programs end a struct with `char data[1]` and mean `char data[]`.
            let is_c_scalar = types.scalar_of(element).is_some_and(|scalar| !scalar.strict);
            let bound = match length {
                ArrayLength::Fixed(0 | 1) if is_c_scalar && vm.native_access => Bound::RegionExtent,
                ArrayLength::Fixed(count) => Bound::Fixed(count),
                ArrayLength::Counted => Bound::RegionCount,
                ArrayLength::Flexible => Bound::RegionExtent,
            };
            (element, bound)
        }
        TypeKind::Strided { element, length, stride } => {
            let bound = if let ArrayLength::Fixed(count) = length { Bound::Fixed(count) } else { Bound::RegionCount };
            return Some(Elements { ty: element, stride: stride as u64, bound });
        }
        _ => {
            let complex = types.record(receiver).filter(|record| record.kind == RecordKind::Complex)?;
            (complex.fields[0].member.ty, Bound::Fixed(2))
        }
    };
    Some(Elements { ty, stride: types.size_of(ty)?, bound })
}

fn access_to(vm: &Vm, ty: TypeId) -> Access {
    let types = &vm.types;
    match (types.scalar_of(ty), types.kind(ty)) {
        // Compiled code leaves these to the node's general form, which it never moves, merges or removes.
        _ if types.get_qualifiers(ty).is_volatile() && !types.is_aggregate(ty) => Access::Other,
        (Some(scalar), _) => Access::Scalar(scalar),
        (None, TypeKind::Record(_) | TypeKind::Array { .. } | TypeKind::Strided { .. }) => Access::View(ty),
        (None, TypeKind::Pointer(target)) if vm.native_access => {
            let ty = types.unqualified(ty);
            Access::Pointer { ty, target: if types.record(target).is_some() { target } else { ty } }
        }
        (None, TypeKind::Opaque(_)) if let Some(paths) = get_paths(types, ty) => {
            paths.contents.as_ref().map_or(Access::View(ty), |path| Access::Host(PathRef::new(path)))
        }
        _ => Access::Other,
    }
}

/// The size of a type whose assignment is a copy of its bytes, or zero.
fn copy_size(vm: &Vm, ty: TypeId) -> u32 {
    /// A larger copy is left to the general form, which looks for a stop.
    const LARGEST: u64 = 16 << 10;
    let most = if vm.native_access { Content::Guarded } else { Content::Plain };
    let is_copied = vm.types.is_aggregate(ty) && vm.types.content(ty) <= most && !vm.types.is_variable(ty);
    vm.types
        .size_of(ty)
        .filter(|&size| is_copied && size <= LARGEST && !vm.types.has_volatile_part(ty))
        .map_or(0, |size| size as u32)
}

/// A bit-field as part of `size` bytes, of which the first `skipped` come before its own.
pub(super) fn bit_field(types: &Types, ty: TypeId, bits: BitRange, skipped: u64, size: u64) -> BitField {
    let scalar = types.scalar_of(ty).expect("a bit-field has an integer type");
    let (isa, start) = (types.isa(ty), 8 * skipped as u8 + bits.first);
    let kind = ScalarKind::integer(size, false).unwrap_or(ScalarKind::U64);
    BitField {
        container: Scalar { strict: scalar.strict, ..Scalar::c(kind, isa) },
        shift: if is_big_endian(isa) { 8 * size as u8 - start - bits.width } else { start },
        width: bits.width,
        signed: scalar.kind.is_signed(),
        is_bool: scalar.kind == ScalarKind::Bool,
    }
}

pub(super) fn is_big_endian(isa: Isa) -> bool {
    isa.data_layout().byte_order == ByteOrder::Big
}

/// Where and how to access a member of a record of `record_size` bytes.
pub(super) fn access_to_member(vm: &Vm, member: Member, record_size: u64) -> (u64, Access) {
    let Some(bits) = member.bits else { return (member.offset, access_to(vm, member.ty)) };
    let size = bits.byte_span().next_power_of_two();
    if size > record_size.min(8) || vm.types.get_qualifiers(member.ty).is_volatile() {
        return (member.offset, Access::Other);
    }
    let offset = member.offset.min(record_size - size);
    (offset, Access::BitField(bit_field(&vm.types, member.ty, bits, member.offset - offset, size)))
}

/// The plan for `receiver.name`, where the receiver is a record or a pointer to one.
///
/// None means that the type has no such data member. The metatype's `__index` or `__newindex` is next in line, unless
/// the record has a constant of that name or the type is a host's container.
pub fn find_member(vm: &mut Vm, ty: TypeId, name: impl ByteSource) -> Option<MemberPlan> {
    let record = record_of(&vm.types, ty);
    let member = member_of(vm, record, name).ok()??;
    let size = vm.types.size_of(record)?;
    let (offset, access) = access_to_member(vm, member, size);
    let access = if needs_own_region(vm, record, member) { Access::Other } else { access };
    Some(MemberPlan {
        ty,
        deref: (record != ty).then_some(size),
        offset,
        access,
        writable: !vm.types.is_const(member.ty),
        copy_size: copy_size(vm, member.ty),
    })
}

/// The plan for `receiver[index]`.
pub fn element_plan(vm: &Vm, ty: TypeId) -> Option<ElementPlan> {
    let Elements { ty: element, stride, bound } = elements_of(vm, ty)?;
    let writable = !vm.types.is_const(element) && !vm.types.record(ty).is_some_and(|_| vm.types.is_const(ty));
    let is_volatile_complex = vm.types.record(ty).is_some() && vm.types.get_qualifiers(ty).is_volatile();
    let access = if is_volatile_complex { Access::Other } else { access_to(vm, element) };
    Some(ElementPlan { ty, stride, bound, access, writable, copy_size: copy_size(vm, element) })
}

/// The plan for `receiver + count`. There is none for an array that could need a region of its own to bound the result.
pub fn offset_plan(vm: &mut Vm, ty: TypeId) -> Option<OffsetPlan> {
    let element = vm.types.element(ty)?;
    let stays_in_region = vm.native_access
        || !matches!(vm.types.kind(ty), TypeKind::Array { length, .. } if length != ArrayLength::Counted);
    let stride = vm.types.size_of(element).filter(|_| stays_in_region)?;
    Some(OffsetPlan { ty, stride, result: vm.types.pointer_to(element).ok()? })
}
