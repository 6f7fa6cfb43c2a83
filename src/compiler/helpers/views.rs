//! Creates the views and strings that compiled code has kept virtual. No function here collects or raises.

#![expect(unsafe_code)]

use super::allocation::no_memory;
use crate::compiler::code::BorrowedPlan;
use crate::heap::{Gc, Str, Value};
use crate::interop::{Path, PathKey, get_source, try_refresh};
use crate::pointer::{Extent, Key, LocateFunction, Located, Pointer, Projection, Region, RegionId};
use crate::runtime::Vm;

/// # Safety
/// There are `field_count` values at `fields`, as `Form::Borrowed` describes them. No container
/// has changed since the call, except through that reference.
pub unsafe extern "C" fn create_borrowed_region(
    vm: &mut Vm,
    plan: &BorrowedPlan,
    fields: *const Value,
    field_count: usize,
) -> u64 {
    // SAFETY: the caller guarantees the fields, and that the reference is still valid.
    let region = unsafe {
        let fields = std::slice::from_raw_parts(fields, field_count);
        let target = Located { address: fields[0].payload(), count: fields[1].payload() };
        (plan.view.create_region)(vm, &fields[2..], target, plan.is_receiver_exclusive)
    };
    region.unwrap_or_else(|| no_memory(size_of::<Region>())).0.into()
}

/// Returns the region of a view of the path's target. The view's address is the region's `start`.
///
/// # Safety
/// `address` in `region` is a view of the path's container. The key's words are a value that converts for the path.
pub unsafe extern "C" fn create_projected_region(
    vm: &mut Vm,
    path: &Path,
    region: u64,
    address: u64,
    key_tag: u64,
    key_payload: u64,
) -> u64 {
    // SAFETY: the caller guarantees that this is a view of the container.
    let container = unsafe { Pointer::new(path.projection.container, RegionId(region as u32), address) };
    // SAFETY: the caller guarantees that the words are a value.
    let key = unsafe { Value::from_words(key_tag, key_payload) };
    let key = path.convert_key(key).unwrap_or(PathKey::None);
    // SAFETY: the caller guarantees the container and the key.
    let view = unsafe { path.create_view(vm, container, key) };
    view.unwrap_or_else(|_| no_memory(size_of::<Region>())).region().0.into()
}

/// As [`create_projected_region`], for a projection without a key whose result is known.
///
/// # Safety
/// `container` in `region` is a view of the projection's container that is not stale. The projection leads from it to
/// `count` targets at `address`, and lives as long as the context.
pub unsafe extern "C" fn create_located_region(
    vm: &mut Vm,
    projection: &Projection,
    region: u64,
    container: u64,
    address: u64,
    count: u64,
) -> u64 {
    /// # Safety
    /// As for the enclosing function.
    #[inline(always)]
    unsafe fn create(vm: &mut Vm, projection: &Projection, container: Pointer, located: Located) -> u64 {
        // SAFETY: the caller guarantees the projection, the container and the result.
        let region =
            unsafe { vm.heap.regions.create_projected(container, projection, Some(located), Key::default(), None) };
        let region = region.unwrap_or_else(|_| no_memory(size_of::<Region>())).0.into();
        vm.heap.check_debt();
        region
    }
    /// The same code out of line. The usual case then has no calls, and so keeps its values in registers.
    ///
    /// # Safety
    /// As for the enclosing function.
    #[cold]
    #[inline(never)]
    unsafe fn create_with_growth(vm: &mut Vm, projection: &Projection, container: Pointer, located: Located) -> u64 {
        // SAFETY: the caller's guarantee is the same.
        unsafe { create(vm, projection, container, located) }
    }
    let (container, located) =
        // SAFETY: the caller guarantees that this is a view of the container.
        (unsafe { Pointer::new(projection.container, RegionId(region as u32), container) }, Located { address, count });
    // SAFETY: the caller's guarantee is the same.
    unsafe {
        match vm.heap.regions.can_link_in_place() {
            true => create(vm, projection, container, located),
            false => create_with_growth(vm, projection, container, located),
        }
    }
}

/// Returns the region of the container that `projection` led from to the view with this tag and address, or zero.
///
/// # Safety
/// `tag` and `address` are the words of a live view.
pub unsafe extern "C" fn find_container_region(vm: &Vm, projection: &Projection, tag: u64, address: u64) -> u64 {
    // SAFETY: the caller guarantees that the words are a view.
    let source = get_source(vm, unsafe { Pointer::from_parts(tag, address) })
        .filter(|source| std::ptr::eq(source.0, projection));
    source.map_or(0, |(_, container)| container.region().0.into())
}

/// Returns the address of the container that the view with this tag and address was read from, or zero.
///
/// # Safety
/// `tag` and `address` are the words of a live view.
pub unsafe extern "C" fn find_container_address(vm: &Vm, tag: u64, address: u64) -> u64 {
    // SAFETY: the caller guarantees that the words are a view.
    get_source(vm, unsafe { Pointer::from_parts(tag, address) }).map_or(0, |(_, container)| container.address())
}

/// Returns the region in which the stale view with this tag and address is now, or its own if it cannot be resolved.
///
/// # Safety
/// `tag` and `address` are the words of a live view.
pub unsafe extern "C" fn refresh_region(vm: &mut Vm, tag: u64, address: u64) -> u64 {
    // SAFETY: the caller guarantees that the words are a view.
    let view = unsafe { Pointer::from_parts(tag, address) };
    try_refresh(vm, view).unwrap_or(view).region().0.into()
}

/// Returns the region for an element of `size` bytes at `address`, which the array's `region` may no longer contain.
///
/// # Safety
/// The element was in bounds of that array when compiled code created the virtual view.
pub unsafe extern "C" fn create_element_region(vm: &mut Vm, region: u64, address: u64, size: u64) -> u64 {
    let (regions, array) = (&mut vm.heap.regions, RegionId(region as u32));
    if regions[array].contains(address, size) {
        return region;
    }
    let extent = Extent { start: address, len: size, count: 1, is_writable: true, is_plain: regions[array].is_plain() };
    let window = regions.create_window(array, extent).unwrap_or_else(|_| no_memory(size_of::<Region>()));
    vm.heap.check_debt();
    window.0.into()
}

/// # Safety
/// There are `length` readable bytes at `start`.
pub unsafe extern "C" fn create_string(vm: &mut Vm, start: *const u8, length: usize) -> Gc<Str> {
    // SAFETY: the caller guarantees the bytes.
    vm.heap.new_string(unsafe { std::slice::from_raw_parts(start, length) })
}

/// # Safety
/// `container` is the address of a value that `locate` takes.
pub unsafe extern "C" fn get_located_count(locate: LocateFunction, container: u64) -> u64 {
    // SAFETY: the caller guarantees the container, and the function takes no key.
    unsafe { locate(container, 0, 0) }.count
}
