//! Helpers that allocate, run the write barrier or query the collector.

#![expect(unsafe_code)]

use crate::heap::{Gc, Object, ShapeRef, Str, Table, Value};
use crate::interop::ConstructPlan;
use crate::pointer::{Region, RegionId};
use crate::runtime::Vm;

pub extern "C" fn barrier(vm: &mut Vm, object: Gc<Object>) {
    vm.heap.barrier(object);
}

/// # Safety
/// `tag` and `payload` are the words of a value.
pub unsafe extern "C" fn table_barrier(vm: &mut Vm, table: Gc<Table>, tag: u64, payload: u64) {
    // SAFETY: the caller guarantees that the words are a value.
    vm.heap.barrier_for(table, unsafe { Value::from_words(tag, payload) });
}

pub extern "C" fn is_field_assumed(vm: &mut Vm, table: Gc<Object>, name: Gc<Str>) -> usize {
    vm.heap.is_assumed(table, crate::heap::Aspect::Field(name)).into()
}

pub extern "C" fn refill(vm: &mut Vm, words: usize) -> usize {
    vm.heap.refill(words) as usize
}

/// Small allocations fail as Rust's own do.
pub(super) fn no_memory(bytes: usize) -> ! {
    std::alloc::handle_alloc_error(std::alloc::Layout::from_size_align(bytes, 8).expect("it is small"))
}

pub extern "C" fn grow_fields(vm: &mut Vm, table: Gc<Table>, successor: ShapeRef) {
    // The limit is left to the next poll.
    let limit = std::mem::replace(&mut vm.heap.limit, usize::MAX);
    table.grow_fields(&mut vm.heap, successor).unwrap_or_else(|_| no_memory(successor.len() * size_of::<Value>()));
    vm.heap.limit = limit;
}

/// Returns the new region.
pub extern "C" fn allocate_struct(vm: &mut Vm, plan: &ConstructPlan) -> u64 {
    let region = vm.heap.regions.allocate(plan.size, plan.align, 1, plan.is_plain);
    vm.heap.check_debt();
    region.unwrap_or_else(|_| no_memory(plan.size as usize)).0.into()
}

/// The region for an address that C has returned.
pub extern "C" fn raw_region(vm: &mut Vm, address: u64) -> u64 {
    let region = if address == 0 { Ok(RegionId::RAW) } else { vm.heap.regions.fresh_raw() };
    vm.heap.check_debt();
    region.unwrap_or_else(|_| no_memory(size_of::<Region>())).0.into()
}

/// See [`crate::pointer::Regions::settle`].
pub extern "C" fn settle_regions(vm: &mut Vm, region: u64) {
    vm.heap.regions.settle(RegionId(region as u32));
}

pub extern "C" fn add_debt(vm: &mut Vm, bytes: usize) {
    vm.heap.add_debt(bytes);
}
