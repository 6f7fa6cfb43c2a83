//! Managed memory: arrays that stay device-resident from one loop to the next.
//!
//! A managed array is an ordinary region whose memory the driver pages between the two sides. So every access from the CPU
//! is right with no check of ours, whether it comes from compiled code, the host or C.

#![expect(unsafe_code)]

use super::Driver;
use crate::heap::{Marker, Traced};
use crate::pointer::{Pointer, move_bytes};
use crate::runtime::Vm;

/// There is none if the GPU is off.
#[derive(Default)]
struct Installed(Option<Driver>);

impl Traced for Installed {
    fn trace(&self, _: &mut Marker) {}
}

pub(super) fn install(vm: &mut Vm, driver: Driver) {
    vm.extension::<Installed>().0 = Some(driver);
}

/// Starts the driver, and names the context's device or says why it has none.
pub fn get_device_name(vm: &mut Vm) -> Result<String, String> {
    vm.extension::<Installed>().0.as_ref().ok_or("the GPU is off")?.device_name()
}

/// Moves an array to memory that the device shares, if there is any, and returns where the array is now.
///
/// # Safety
/// The array must be all of a region that was just allocated, and nothing else may point into it.
pub unsafe fn move_to_managed_memory(vm: &mut Vm, array: Pointer) -> Pointer {
    let (bytes, align) = (vm.heap.regions[array.region()].len, vm.types.align_of(array.ty()));
    let driver = vm.extension::<Installed>().0.as_ref().filter(|_| bytes > 0);
    let managed = driver.and_then(|driver| driver.allocate_managed(bytes).ok());
    let Some(managed) = managed.filter(|managed| managed.address().is_multiple_of(align)) else { return array };
    let start = managed.address();
    // SAFETY: both blocks have this many bytes, `managed` owns the new one, and the caller forgets the old one.
    unsafe {
        move_bytes(start, array.address(), bytes);
        vm.heap.regions.relocate(array.region(), start, Box::new(managed));
    }
    // SAFETY: the array's region has been relocated to `start`.
    unsafe { Pointer::new(array.ty(), array.region(), start) }
}

/// Whether the pointer's region lies in a managed array.
pub fn is_managed(vm: &mut Vm, pointer: Pointer) -> bool {
    let region = vm.heap.regions[pointer.region()];
    let bytes = region.start..region.start.saturating_add(region.len);
    vm.extension::<Installed>().0.as_ref().is_some_and(|driver| driver.is_managed(&bytes))
}
