//! Helpers that compare and create Lua strings, and that access the host's strings.

#![expect(unsafe_code)]

use crate::heap::{Event, Gc, Str, Value, tag};
use crate::runtime::Vm;

/// What a comparison returns if a metamethod may have a say, or if the strings are so long that a stop may.
pub const UNDECIDED: usize = 2;

pub(super) fn is_slow_to_compare(value: Value) -> bool {
    value.as_string().is_some_and(|string| string.is_slow_to_compare())
}

/// -1, 0, 1, or [`UNDECIDED`].
pub extern "C" fn compare_strings(left: Gc<Str>, right: Gc<Str>) -> i64 {
    if left.is_slow_to_compare() && right.is_slow_to_compare() {
        return UNDECIDED as i64;
    }
    left.compare(right) as i64
}

/// 1, 0, or [`UNDECIDED`].
///
/// # Safety
/// Each tag and the payload after it are the words of a value.
pub unsafe extern "C" fn equal_without_metamethods(left_tag: u64, left_payload: u64, tag: u64, payload: u64) -> usize {
    // SAFETY: the caller guarantees that the words are values.
    let (left, right) = unsafe { (Value::from_words(left_tag, left_payload), Value::from_words(tag, payload)) };
    let may_overload = |value: Value| match value.as_table() {
        Some(table) => table.metatable().is_some_and(|metatable| metatable.shape().may_hold(Event::Eq)),
        None => matches!(value.kind(), tag::USERDATA | tag::NATIVE),
    };
    if is_slow_to_compare(left) && is_slow_to_compare(right) {
        return UNDECIDED;
    }
    match left.raw_equals(right) {
        false if left.kind() == right.kind() && (may_overload(left) || may_overload(right)) => UNDECIDED,
        equal => equal.into(),
    }
}

/// Whether the heap is so far over its limit that the next poll could come too late for another string.
pub(super) fn is_overdrawn(vm: &Vm) -> bool {
    vm.heap.room() == 0
}

/// `string.sub`, or null if there is no memory.
pub extern "C" fn substring(vm: &mut Vm, string: Gc<Str>, first: i64, last: i64) -> Option<Gc<Str>> {
    (!is_overdrawn(vm)).then(|| vm.heap.try_substring(string, first, last).ok())?
}

pub extern "C" fn character(vm: &mut Vm, byte: usize) -> Gc<Str> {
    vm.heap.new_string([byte as u8])
}

/// The concatenation of `count` values, or null if one is not text or there is no memory.
///
/// # Safety
/// There are that many at `values`.
pub unsafe extern "C" fn join(vm: &mut Vm, values: *const Value, count: usize) -> Option<Gc<Str>> {
    // SAFETY: the caller's promise.
    let values = unsafe { std::slice::from_raw_parts(values, count) };
    (values.iter().all(|value| value.is_text()) && !is_overdrawn(vm)).then(|| vm.try_join(values).ok())?
}

pub extern "C" fn is_utf8(string: Gc<Str>) -> usize {
    string.with_bytes(|bytes| str::from_utf8(bytes).is_ok()).into()
}

/// # Safety
/// Each start has as many readable bytes as the length after it.
pub unsafe extern "C" fn are_bytes_equal(
    left: *const u8,
    left_length: usize,
    right: *const u8,
    right_length: usize,
) -> usize {
    // SAFETY: the caller guarantees the bytes.
    unsafe { std::slice::from_raw_parts(left, left_length) == std::slice::from_raw_parts(right, right_length) }.into()
}

/// Whether the `length` bytes at `start` are UTF-8, and fit in the memory that `string` has.
///
/// # Safety
/// The bytes are readable.
pub unsafe extern "C" fn can_overwrite_string(string: *const String, start: *const u8, length: usize) -> usize {
    // SAFETY: the caller guarantees the bytes, and compiled code passes an aligned, readable `String`.
    unsafe { length <= (*string).capacity() && str::from_utf8(std::slice::from_raw_parts(start, length)).is_ok() }
        .into()
}

/// # Safety
/// [`can_overwrite_string`] holds, and the bytes are not those of `string`.
pub unsafe extern "C" fn overwrite_string(string: &mut String, start: *const u8, length: usize) {
    string.clear();
    // SAFETY: the caller guarantees the bytes, and that they are UTF-8.
    string.push_str(unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(start, length)) });
}
