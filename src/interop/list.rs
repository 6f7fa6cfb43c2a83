//! Growing, shrinking and reordering native arrays and the host's lists, at indices from 0.

#![expect(unsafe_code)]

use std::borrow::Cow;

use super::errors::{bad_index, checked, refused};
use super::host_type::{Cause, ListOperations, get_paths, get_rust_operations, record_change};
use super::view::{get_container_type, with_container, with_view};
use super::{Metadata, array_length};
use crate::heap::Value;
use crate::pointer::{Fault, Located, Pointer, Region, move_bytes};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::types::{TypeId, TypeKind};

const SORT: &Cause = &Cause(Cow::Borrowed("table.sort"));

/// The operations of the `Vec` or `VecDeque` behind `view`, and its type.
fn find_list<'context>(
    vm: &Vm,
    metadata: Metadata<'context>,
    view: Pointer,
) -> Option<(&'context dyn ListOperations, TypeId)> {
    let ty = vm.types.unqualified(get_container_type(vm, view));
    Some((metadata.get_rust_operations(&vm.types, ty)?.as_list()?, ty))
}

/// Whether a `Vec` or a `VecDeque` is behind `view`.
fn is_resizable(vm: &Vm, view: Pointer) -> bool {
    get_rust_operations(&vm.types, get_container_type(vm, view)).is_some_and(|it| it.as_list().is_some())
}

/// Whether the `table` library treats `view` as a list whose indices start at 0.
pub fn is_list(vm: &Vm, view: Pointer) -> bool {
    vm.types.array_length(view.ty()).is_some() || (get_paths(&vm.types, view.ty()).is_some() && is_resizable(vm, view))
}

fn expect_resizable<'context>(
    vm: &mut Vm,
    metadata: Metadata<'context>,
    view: Pointer,
) -> Result<&'context dyn ListOperations> {
    let Some((operations, _)) = find_list(vm, metadata, view) else {
        let message = format!("the length of '{}' is fixed", vm.types.name_of(view.ty()));
        return Err(vm.fail_as(ErrorKind::UnsupportedMessage, message));
    };
    if vm.types.is_const(view.ty()) { Err(refused(vm, view.ty(), Fault::ReadOnly)) } else { Ok(operations) }
}

/// Inserts `value` before the element `index`, which may be the length.
pub fn insert_element(vm: &mut Vm, view: Pointer, index: u64, value: Value) -> Result<()> {
    let (vm, metadata) = vm.split_metadata();
    expect_resizable(vm, metadata, view)?.insert(vm, view, index, value)
}

/// Removes an element, and returns it as a value that the context owns.
pub fn remove_element(vm: &mut Vm, view: Pointer, index: u64) -> Result<Value> {
    let (vm, metadata) = vm.split_metadata();
    expect_resizable(vm, metadata, view)?.remove(vm, view, index)
}

/// `view[index] = value` if that appends to a list. Returns whether it does.
pub(super) fn try_append(vm: &mut Vm, view: Pointer, index: i64, value: Value) -> Result<bool> {
    if !is_resizable(vm, view) || array_length(vm, view)? != u64::try_from(index).ok() {
        return Ok(false);
    }
    insert_element(vm, view, index as u64, value).map(|()| true)
}

/// Raises the error for an `index` that a list of `length` elements does not have.
#[cold]
pub fn raise_bad_index(vm: &mut Vm, view: Pointer, index: i64, length: u64) -> crate::runtime::Raised {
    bad_index(vm, view.ty(), index, 0..length.into())
}

/// Moves the element at `order[i]` to `i`, for each `i`. `order` must be a permutation of the list's indices.
pub fn permute_elements(vm: &mut Vm, view: Pointer, order: &mut [u32]) -> Result<()> {
    let (vm, metadata) = vm.split_metadata();
    let TypeKind::Array { element, .. } = vm.types.kind(view.ty()) else {
        let Some((operations, ty)) = find_list(vm, metadata, view) else {
            let message = format!("the elements of '{}' cannot be moved", vm.types.name_of(view.ty()));
            return Err(vm.fail_as(ErrorKind::UnsupportedMessage, message));
        };
        // SAFETY: `with_container` gives the address of a writable list of this type.
        return with_container(vm, view, ty, Some(SORT), &mut |vm, address| unsafe {
            let (elements, stride) = operations.make_contiguous(address);
            permute(vm, elements, stride, order)
        });
    };
    if vm.types.is_const(element) {
        return Err(refused(vm, view.ty(), Fault::ReadOnly));
    }
    with_view(vm, view, Region::WRITE, |vm, view| {
        let (count, stride) = (array_length(vm, view)?.unwrap_or(0), vm.types.size_of(element).unwrap_or(0));
        checked(vm, view.ty(), vm.heap.regions.check(view.span(count * stride), Region::WRITE))?;
        // SAFETY: the cause is static, and the elements were checked above.
        unsafe {
            record_change(vm, view, element, SORT);
            permute(vm, Located { address: view.address(), count }, stride, order)
        }
    })
}

/// Follows each cycle of `order`, and leaves it the identity.
///
/// # Safety
/// `elements` are writable, and `stride` bytes each.
unsafe fn permute(vm: &mut Vm, elements: Located, stride: u64, order: &mut [u32]) -> Result<()> {
    let mut is_seen = vec![false; order.len()];
    let is_permutation =
        order.iter().all(|&index| is_seen.get_mut(index as usize).is_some_and(|seen| !std::mem::replace(seen, true)));
    if !is_permutation || order.len() as u64 != elements.count {
        return Err(vm.fail("the list changed its length during sorting"));
    }
    let mut buffer = Box::<[u8]>::new_uninit_slice(stride as usize);
    let spare = buffer.as_mut_ptr().expose_provenance() as u64;
    let get_address = |index: usize| elements.address + index as u64 * stride;
    for first in 0..order.len() {
        let mut hole = first;
        // SAFETY: every index is in bounds, and a cycle moves each of its elements exactly once.
        unsafe {
            move_bytes(spare, get_address(first), stride);
            while order[hole] as usize != first {
                let source = std::mem::replace(&mut order[hole], hole as u32) as usize;
                move_bytes(get_address(hole), get_address(source), stride);
                hole = source;
            }
            move_bytes(get_address(hole), spare, stride);
        }
        order[hole] = hole as u32;
    }
    Ok(())
}
