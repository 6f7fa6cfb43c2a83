//! Helpers for `ffi.copy`, `ffi.fill` and `ffi.string`.

#![expect(unsafe_code)]

use super::strings::is_overdrawn;
use crate::heap::{Gc, Str, Value};
use crate::interop::quick;
use crate::runtime::Vm;

/// `ffi.copy`. Returns 1, or 0 if it has done nothing and the function must be called.
///
/// # Safety
/// Each tag and the payload after it are the words of a value.
pub unsafe extern "C" fn copy_bytes(vm: &mut Vm, to_tag: u64, to: u64, tag: u64, payload: u64, size: u64) -> usize {
    // SAFETY: the caller guarantees that the words are values.
    let (to, from) = unsafe { (Value::from_words(to_tag, to), Value::from_words(tag, payload)) };
    to.as_native().and_then(|to| quick::copy(vm, to, from, size)).is_some().into()
}

/// As [`copy_bytes`], for `ffi.fill`.
///
/// # Safety
/// `to_tag` and `to` are the words of a value.
pub unsafe extern "C" fn fill_bytes(vm: &mut Vm, to_tag: u64, to: u64, size: u64, byte: u64) -> usize {
    // SAFETY: the caller guarantees that the words are a value.
    let to = unsafe { Value::from_words(to_tag, to) };
    to.as_native().and_then(|to| quick::fill(vm, to, size, byte as u8)).is_some().into()
}

/// `ffi.string`, with the size only if it `IS_SIZED`. Null if the function must be called.
///
/// # Safety
/// `tag` and `from` are the words of a value.
pub unsafe extern "C" fn read_bytes<const IS_SIZED: bool>(
    vm: &mut Vm,
    tag: u64,
    from: u64,
    size: u64,
) -> Option<Gc<Str>> {
    // SAFETY: the caller guarantees that the words are a value.
    let from = unsafe { Value::from_words(tag, from) }.as_native().filter(|_| !is_overdrawn(vm))?;
    quick::read(vm, from, IS_SIZED.then_some(size))
}
