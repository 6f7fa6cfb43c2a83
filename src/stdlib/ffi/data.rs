//! Making, casting and copying native data.

use super::targets::isa_of;
use super::types::type_argument;
use crate::interop::{self, built};
use crate::pointer::Pointer;
use crate::runtime::{Call, Result, Returned};
use crate::target::Isa;

fn native_argument(call: &mut Call, n: usize) -> Result<Pointer> {
    call.arg(n).as_native().ok_or_else(|| call.expected(n, "cdata"))
}

/// A length or count. As in C, a fraction is dropped.
pub fn size_argument(call: &mut Call, n: usize) -> Result<u64> {
    let number = call.numeric(n)?;
    interop::as_count(number)
        .and_then(|size| u64::try_from(size).ok())
        .ok_or_else(|| call.bad_argument(n, "invalid size"))
}

pub fn new(call: &mut Call) -> Result<Returned> {
    let ty = type_argument(call)?;
    interop::construct(call.vm, ty, call.args().skip(1)).map(Returned::from)
}

pub fn cast(call: &mut Call) -> Result<Returned> {
    let (mut ty, value) = (type_argument(call)?, call.any(2)?);
    // Another machine's data is cast in place, so the pointer to it is one of this machine's.
    if let Some(target) = call.vm.types.pointee(ty).filter(|_| isa_of(call) != Isa::HOST) {
        let pointer = call.vm.types.pointer_to(target);
        ty = built(call.vm, pointer)?;
    }
    interop::cast(call.vm, ty, value).map(Returned::from)
}

pub fn gc(call: &mut Call) -> Result<Returned> {
    // A C function that fails returns null, which needs no finalizer.
    if call.any(1)?.is_nil() {
        return Ok(call.arg(1).into());
    }
    let (pointer, finalizer) = (native_argument(call, 1)?, call.any(2)?);
    if !finalizer.is_nil() && finalizer.as_function().is_none() && finalizer.as_native().is_none() {
        return Err(call.expected(2, "function"));
    }
    interop::set_finalizer(call.vm, pointer, finalizer).map(Returned::from)
}

pub fn copy(call: &mut Call) -> Result<Returned> {
    let (to, from) = (native_argument(call, 1)?, call.any(2)?);
    let size = match from.as_string() {
        Some(string) if call.arg(3).is_nil() => string.len() as u64 + 1,
        _ => size_argument(call, 3)?,
    };
    interop::copy_bytes(call.vm, to, from, size).map(|()| Returned::NONE)
}

pub fn fill(call: &mut Call) -> Result<Returned> {
    let (to, size, byte) = (native_argument(call, 1)?, size_argument(call, 2)?, call.int_or(3, 0)?);
    interop::fill_bytes(call.vm, to, size, byte as u8).map(|()| Returned::NONE)
}

pub fn string(call: &mut Call) -> Result<Returned> {
    let size = if call.arg(2).is_nil() { None } else { Some(size_argument(call, 2)?) };
    let from = match call.arg(1) {
        // C often gives a null pointer with a length of zero.
        null if null.is_nil() && size == Some(0) => return Ok(call.vm.heap.new_string("").into()),
        string if string.as_string().is_some() => {
            let bytes = interop::cast(call.vm, crate::types::TypeId::VOID_POINTER, string)?;
            bytes.as_native().expect("a string has an address")
        }
        _ => native_argument(call, 1)?,
    };
    interop::read_bytes(call.vm, from, size).map(Returned::from)
}
