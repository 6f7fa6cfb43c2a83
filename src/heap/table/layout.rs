//! The representation of a table, for the compiler's lowering and for nothing else.
//!
//! Rust code outside `heap::table` reads and writes tables by value. Compiled code accesses their storage directly, with
//! these offsets and addresses, so a change of representation changes this module and its users.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr::NonNull;

use super::Table;
use crate::heap::{Space, Value};

pub const SHAPE_OFFSET: usize = offset_of!(Table, shape);
pub const METATABLE_OFFSET: usize = offset_of!(Table, metatable);
pub const FIELDS_OFFSET: usize = offset_of!(Table, fields);
pub const ARRAY_OFFSET: usize = offset_of!(Table, array);
pub const ARRAY_SIZE_OFFSET: usize = offset_of!(Table, array_size);
pub const FIELD_CAPACITY_OFFSET: usize = offset_of!(Table, field_capacity);
pub const ZERO_SLOTS_OFFSET: usize = offset_of!(Table, zero_slots);
pub const HASH_OFFSET: usize = offset_of!(Table, hash);

/// How many fields and array elements fit in the largest cell, where they are allocated with their table.
pub const MAX_INLINE_VALUES: usize = (Space::LARGEST_CELL_WORDS * 8 - size_of::<Table>()) / size_of::<Value>();

/// The address of a tagged slot, which a runtime helper returns to compiled code. Rust code cannot dereference it.
/// It is valid until the table is resized or collected. `None` is passed as null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SlotAddress(NonNull<Value>);

impl SlotAddress {
    /// A read-only slot that holds nil.
    pub const NIL: SlotAddress = {
        static NIL: Value = Value::NIL;
        SlotAddress(NonNull::from_ref(&NIL))
    };

    /// The slot of `key` in `table`, or [`SlotAddress::NIL`] if there is none.
    #[inline(always)]
    pub fn find(table: &Table, key: Value) -> SlotAddress {
        table.find_inline(key).map_or(SlotAddress::NIL, SlotAddress::from_slot)
    }

    /// The slot of `key` in `table`, unless its value is nil.
    #[inline(always)]
    pub fn find_non_nil(table: &Table, key: Value) -> Option<SlotAddress> {
        table.find_inline(key).filter(|slot| !slot.get().is_nil()).map(SlotAddress::from_slot)
    }

    /// The address, as a constant for compiled code.
    pub fn address(self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    #[inline(always)]
    fn from_slot(slot: &Cell<Value>) -> SlotAddress {
        SlotAddress(NonNull::from_ref(slot).cast())
    }
}
