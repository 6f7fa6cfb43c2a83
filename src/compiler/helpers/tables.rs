//! Helpers that look up, store to and traverse tables.

#![expect(unsafe_code)]

use std::ops::ControlFlow;

use super::strings::is_slow_to_compare;
use crate::heap::table_layout::SlotAddress;
use crate::heap::{Event, Gc, Header, Str, Table, Value, tag};
use crate::interop::takes_new_keys;
use crate::runtime::{ChainEnd, ChainLink, Vm, walk_index_chain};

/// A longer `__index` chain is left to the generic path.
const MAX_CHAIN_LENGTH: usize = 16;

/// The address of the table's raw value, or of a nil. Null if the key is a very long string.
///
/// # Safety
/// `tag` and `payload` are the words of a value.
pub unsafe extern "C" fn find_raw(table: Gc<Table>, tag: u64, payload: u64) -> Option<SlotAddress> {
    // SAFETY: the caller guarantees that the words are a value.
    let key = unsafe { Value::from_words(tag, payload) };
    (!is_slow_to_compare(key)).then(|| SlotAddress::find(&table, key))
}

/// The address of the member, or of a nil. Null if more than tables is involved.
pub extern "C" fn find_inherited(vm: &Vm, table: Gc<Table>, name: Gc<Str>) -> Option<SlotAddress> {
    let find_slot = |_: &mut (), table: Gc<Table>, _| match SlotAddress::find_non_nil(&table, name.into()) {
        Some(slot) => ControlFlow::Break(Some(slot)),
        None => ControlFlow::Continue(()),
    };
    let find_class = |_: &mut (), table: Gc<Table>, _| {
        let metavalue =
            table.metatable().map_or(Value::NIL, |metatable| metatable.handler(&vm.heap.names, Event::Index));
        match ChainLink::classify(metavalue) {
            ChainLink::End => ControlFlow::Continue(ChainLink::End),
            ChainLink::Next(next) if let Some(class) = next.as_table() => ControlFlow::Continue(ChainLink::Next(class)),
            ChainLink::Next(_) | ChainLink::Call(_) => ControlFlow::Break(None),
        }
    };
    match walk_index_chain(&mut (), table, MAX_CHAIN_LENGTH, find_slot, find_class) {
        ChainEnd::Break(slot) => slot,
        ChainEnd::Absent(_) => Some(SlotAddress::NIL),
        ChainEnd::Call { .. } | ChainEnd::TooLong => None,
    }
}

/// Overwrites a member that is not nil, and returns 1, unless that could break an assumption or the table is frozen.
///
/// # Safety
/// `tag` and `payload` are the words of a value.
pub unsafe extern "C" fn replace_member(vm: &mut Vm, table: Gc<Table>, name: Gc<Str>, tag: u64, payload: u64) -> usize {
    // SAFETY: the caller guarantees that the words are a value.
    let value = unsafe { Value::from_words(tag, payload) };
    table.replace_name(&mut vm.heap, name, value).into()
}

/// Stores, and returns 1, unless that raises, may be slow, could break an assumption, or takes a metamethod and is
/// not `FORCED`.
///
/// # Safety
/// Each tag and the payload after it are the words of a value.
pub unsafe extern "C" fn store_raw<const FORCED: bool>(
    vm: &mut Vm,
    table: Gc<Table>,
    key_tag: u64,
    key_payload: u64,
    tag: u64,
    payload: u64,
) -> usize {
    // SAFETY: the caller guarantees that the words are values.
    let (key, value) = unsafe { (Value::from_words(key_tag, key_payload), Value::from_words(tag, payload)) };
    let is_watched = table.header.has(Header::WATCHED) && key.tag() == tag::STRING;
    let needs_the_tree = is_watched || is_slow_to_compare(key);
    let is_plain = !needs_the_tree && (FORCED || takes_new_keys(table) || !table.raw_get(key).is_nil());
    (is_plain && table.raw_set(&mut vm.heap, key, value).is_ok()).into()
}

pub extern "C" fn table_length(table: Gc<Table>) -> i64 {
    table.len()
}

/// Writes the first entry from `position` on, and returns the position after it; zero if there is none.
pub extern "C" fn next_entry(table: Gc<Table>, position: usize, found: &mut [Value; 2]) -> usize {
    let Some((next, key, value)) = table.entry_from(position) else { return 0 };
    *found = [key, value];
    next
}
