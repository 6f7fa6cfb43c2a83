//! Keeps a script without native access from changing a stored pointer, which the host would follow.
//!
//! Besides an assignment to the pointer itself, that could happen through a member that overlaps it, through an
//! assignment to the struct around it, or through an array that is indexed past its end.

use super::Rules;
use super::errors::needs_native_access;
use crate::runtime::{Result, Vm};
use crate::types::{ArrayLength, Content, Member, TypeId, TypeKind};

/// Raises unless a value of type `ty`, which holds pointers, may be stored. The host stores with [`Rules::Strict`].
pub(super) fn check_pointer_store(vm: &mut Vm, ty: TypeId, rules: Rules) -> Result<()> {
    if vm.native_access || rules == Rules::Strict {
        return Ok(());
    }
    let detail = if vm.types.is_aggregate(ty) { ", which holds a pointer," } else { "" };
    Err(needs_native_access(vm, format_args!("assigning to a '{}'{detail}", vm.types.name_of(ty))))
}

/// Whether `member` of `record` must be read-only, because it shares bytes with another member that is not plain data.
pub(super) fn overlaps_protected_member(vm: &Vm, record: TypeId, name: &[u8], member: Member) -> bool {
    let types = &vm.types;
    let is_rust_type = || super::host_type::get_rust_operations(types, record).is_some();
    if vm.native_access || types.content_to_read(record) == Content::Plain || is_rust_type() {
        return false;
    }
    let get_bits = |member: Member| {
        let start = member.offset.saturating_mul(8);
        match member.bits {
            Some(bits) => start + u64::from(bits.first)..start + u64::from(bits.first) + u64::from(bits.width),
            None => start..start.saturating_add(types.size_of(member.ty).unwrap_or(u64::MAX).saturating_mul(8)),
        }
    };
    let own_bits = get_bits(member);
    types.members(record).into_iter().any(|(other_name, other)| {
        let other_bits = get_bits(other);
        let overlaps = own_bits.start < other_bits.end && other_bits.start < own_bits.end;
        overlaps && other_name.as_bytes() != name && types.content(other.ty) != Content::Plain
    })
}

/// Whether a view of `member` needs a region of its own, so that a negative index cannot reach the rest of `record`.
pub(super) fn needs_own_region(vm: &Vm, record: TypeId, member: Member) -> bool {
    !vm.native_access
        && matches!(vm.types.kind(member.ty), TypeKind::Array { length: ArrayLength::Flexible, .. })
        && vm.types.content_to_read(record) != Content::Plain
}
