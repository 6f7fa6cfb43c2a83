//! The `gpu` module. It is always there, so that a script that uses it also runs with no device.

#![expect(unsafe_code)]

#[cfg(feature = "jit")]
use crate::dispatch::gpu as device;
use crate::heap::Value;
use crate::runtime::{Call, Result, Returned, Vm, builtin};
use crate::stdlib;

/// When loops run on an NVIDIA GPU. Results are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Gpu {
    /// Never. The driver is not loaded.
    #[default]
    Off,
    /// Once a loop's measured time says that it would pay, and for as long as it is faster there.
    Auto,
    /// Whenever a loop can, whatever that costs.
    Always,
}

#[cfg(not(feature = "jit"))]
pub(super) const NO_COMPILER: &str = "this build has no compiler";

#[cfg(not(feature = "jit"))]
mod device {
    use crate::pointer::Pointer;
    use crate::runtime::Vm;

    pub fn get_device_name(_: &mut Vm) -> Result<String, String> {
        Err(super::NO_COMPILER.into())
    }

    /// # Safety
    /// As in a build with the JIT compiler, although this version does nothing.
    pub unsafe fn move_to_managed_memory(_: &mut Vm, array: Pointer) -> Pointer {
        array
    }

    pub fn is_managed(_: &mut Vm, _: Pointer) -> bool {
        false
    }
}

pub(super) fn preload(vm: &mut Vm) -> Result<()> {
    stdlib::preload(vm, "gpu", builtin!(open).into())
}

fn open(call: &mut Call) -> Result<Returned> {
    let functions = [("new", builtin!(new)), ("keeps", builtin!(keeps)), ("device", builtin!(name_device))];
    Ok(stdlib::table_of(call.vm, &functions)?.into())
}

fn new(call: &mut Call) -> Result<Returned> {
    let ty = stdlib::type_argument(call)?;
    // Making a pointer would give memory that something else already points into.
    if call.vm.types.array_length(ty).is_none() {
        return Err(call.bad_argument(1, "array type expected"));
    }
    let made = crate::interop::construct(call.vm, ty, call.args().skip(1))?;
    // SAFETY: the array is fresh, and no finalizer has it, since only a record has a metatype.
    Ok(made
        .as_native()
        .map_or(made, |array| Value::native(unsafe { device::move_to_managed_memory(call.vm, array) }))
        .into())
}

fn keeps(call: &mut Call) -> Result<Returned> {
    let pointer = call.arg(1).as_native().ok_or_else(|| call.expected(1, "cdata"))?;
    Ok(device::is_managed(call.vm, pointer).into())
}

fn name_device(call: &mut Call) -> Result<Returned> {
    match device::get_device_name(call.vm) {
        Ok(name) => Ok(call.vm.heap.new_string(name).into()),
        Err(reason) => {
            let reason = call.vm.heap.new_string(reason).into();
            call.all(&[Value::NIL, reason])
        }
    }
}
