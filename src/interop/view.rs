//! Resolving a view that may be stale, and finding the container that a view is the contents of.

#![expect(unsafe_code)]

use super::errors::{checked, refused};
use super::expiry::describe_expiry;
use super::host_type::{Cause, record_change};
use super::path::raise_misaligned;
use crate::heap::Value;
use crate::pointer::{Acquisition, Fault, Miss, Pointer, Projection, Region};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::types::{Content, TypeId, TypeKind, Types};

/// How many bytes at a view must exist. None for a pointer, which is checked when it is dereferenced.
#[inline]
pub fn get_view_size(types: &Types, ty: TypeId) -> Option<u64> {
    types.pointee(ty).is_none().then(|| types.size_of(ty).unwrap_or(0))
}

/// The same view in a region that is not stale.
#[inline(always)]
pub fn refresh(vm: &mut Vm, view: Pointer, acquisition: Acquisition) -> std::result::Result<Pointer, Fault> {
    if !vm.heap.regions[view.region()].is_expired() {
        return Ok(view);
    }
    let refreshed = vm.heap.regions.refresh(view, get_view_size(&vm.types, view.ty()), acquisition);
    vm.heap.check_debt();
    refreshed
}

/// As [`refresh`], unless that needs a guard or fails.
#[inline(always)]
pub fn try_refresh(vm: &mut Vm, view: Pointer) -> Option<Pointer> {
    refresh(vm, view, None).ok()
}

/// The value, with its current address if it is a view that can be refreshed without a guard.
#[inline]
pub fn refresh_value(vm: &mut Vm, value: Value) -> Value {
    value.as_native().and_then(|view| try_refresh(vm, view)).map_or(value, Value::from)
}

/// The error for a view that [`refresh`] has just refused.
#[cold]
pub fn describe_refusal(vm: &Vm, view: Pointer, fault: Fault) -> (ErrorKind, String) {
    match fault {
        Fault::Expired => (ErrorKind::Expired, describe_expiry(vm, view)),
        _ => super::describe_fault(&vm.types, view.ty(), fault),
    }
}

/// As [`refresh`], but it raises.
#[inline]
pub(super) fn resolve(vm: &mut Vm, view: Pointer, acquisition: Acquisition) -> Result<Pointer> {
    refresh(vm, view, acquisition).map_err(|fault| {
        let (kind, message) = describe_refusal(vm, view, fault);
        vm.fail_as(kind, message)
    })
}

/// Runs `body` with the view in a region that is not stale, holding the guards that `need` takes. `body` runs no script.
#[inline]
pub fn with_view<T>(
    vm: &mut Vm,
    view: Pointer,
    need: u8,
    body: impl FnOnce(&mut Vm, Pointer) -> Result<T>,
) -> Result<T> {
    let guard_count = vm.heap.regions.get_guard_count();
    let result = resolve(vm, view, Some(need)).and_then(|view| body(vm, view));
    vm.heap.regions.release_guards(guard_count);
    result
}

/// The projection that led to `view`, and the container that it was applied to, if the view is its whole target.
pub fn get_source(vm: &Vm, view: Pointer) -> Option<(&Projection, Pointer)> {
    let (region, link) = (&vm.heap.regions[view.region()], vm.heap.regions.get_link(view.region())?);
    let projection = link.get_projection().filter(|it| it.target == view.ty() && region.start == view.address())?;
    // SAFETY: the link records that its container is at `anchor` in the parent.
    Some((projection, unsafe { Pointer::new(projection.container, region.get_parent(), link.anchor) }))
}

/// The type of the `Vec` or boxed slice whose elements `view` is, or else the view's own type.
pub fn get_container_type(vm: &Vm, view: Pointer) -> TypeId {
    let source = get_source(vm, view).filter(|_| vm.types.size_of(view.ty()).is_none());
    source.and_then(|(projection, _)| projection.step_types.last().copied()).unwrap_or(view.ty())
}

/// Whether `ty` is `unqualified` or its read-only variant. A read-only array is an array of read-only elements.
pub fn is_qualified(types: &Types, ty: TypeId, unqualified: TypeId) -> bool {
    match (types.kind(ty), types.kind(unqualified)) {
        (TypeKind::Array { element, length }, TypeKind::Array { element: other, length: other_length }) => {
            length == other_length && is_qualified(types, element, other)
        }
        _ => types.unqualified(ty) == unqualified,
    }
}

/// Whether [`with_container`] finds a value of type `ty`.
pub fn has_container(vm: &Vm, view: Pointer, ty: TypeId) -> bool {
    is_qualified(&vm.types, view.ty(), ty) || get_source(vm, view).is_some_and(|(it, _)| it.step_types.contains(&ty))
}

/// Runs `body` with the address of the value of the unqualified type `ty` that `view` is, or is the contents of. The value
/// is aligned, and may be written if there is a `change`, which is recorded. `body` runs no script.
pub fn with_container(
    vm: &mut Vm,
    view: Pointer,
    ty: TypeId,
    change: Option<&'static Cause>,
    body: &mut dyn FnMut(&mut Vm, u64) -> Result<()>,
) -> Result<()> {
    assert!(has_container(vm, view, ty), "the view is neither a value of the container type nor its contents");
    let need = if change.is_some() { Region::WRITE } else { Region::READ };
    if change.is_some() && vm.types.is_const(view.ty()) {
        return Err(refused(vm, view.ty(), Fault::ReadOnly));
    }
    let (vm, metadata) = vm.split_metadata();
    let source = metadata.get_source(vm, view).filter(|_| !is_qualified(&vm.types, view.ty(), ty));
    with_view(vm, source.map_or(view, |source| source.1), need, |vm, outer| {
        let span = outer.span(vm.types.size_of(outer.ty()).unwrap_or(0));
        checked(vm, outer.ty(), vm.heap.regions.check(span, need))?;
        if !outer.address().is_multiple_of(vm.types.align_of(outer.ty())) {
            return Err(raise_misaligned(vm, outer));
        }
        let mut address = outer.address();
        if let Some((projection, _)) = source {
            let step_count = projection.step_types.iter().position(|&step_type| step_type == ty).unwrap_or(0);
            let key = vm.heap.regions.get_key(view.region());
            // SAFETY: the container and the key are those of the view's link, and the access was checked above.
            address = match unsafe { vm.heap.regions.apply(projection, step_count, outer, key, Some(need)) } {
                Ok(located) => located.address,
                Err(Miss::Borrowed) => return Err(refused(vm, ty, Fault::Borrowed)),
                Err(_) => return Err(resolve(vm, view, None).err().unwrap_or_else(|| refused(vm, ty, Fault::Expired))),
            };
        }
        if let Some(cause) = change {
            // SAFETY: the cause is static.
            unsafe { record_change(vm, outer, outer.ty(), cause) };
        } else if vm.types.content_to_read(ty) != Content::Plain {
            vm.heap.regions.record_shared_borrow(outer.region());
        }
        body(vm, address)
    })
}
