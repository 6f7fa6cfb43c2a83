//! The alias classes of the runtime's own memory.

use crate::heap::{Gc, Str, Value};
use crate::ir::{self, Alias, AliasSet, MemoryKind, Place};

pub const FRAME: Alias = Alias::Class(0);
/// The context's registers, and a body's entry.
pub const CONTEXT: Alias = Alias::Class(1);
pub const FREE_LIST: Alias = Alias::Class(2);
pub const FLAGS: Alias = Alias::Class(3);
pub const SHAPE: Alias = Alias::Class(4);
pub const METATABLE: Alias = Alias::Class(5);
/// Where a table's fields are, and how many fit.
pub const FIELDS: Alias = Alias::Class(6);
/// Where a table's array is, its size, and its hash part.
pub const ARRAY: Alias = Alias::Class(7);
pub const REGION_TABLE: Alias = Alias::Class(8);
pub const REGION: Alias = Alias::Class(9);
/// What only a recorded change of the host's containers writes: their pointers, lengths, tags and text, and the epoch.
pub const CONTAINER: Alias = Alias::Class(FIRST_FIELD_CLASS + 2 * FIELD_CLASSES as u16);

/// The classes of a value's two words. They differ so that storing a number does not make a tag stale.
#[derive(Clone, Copy)]
pub struct Words {
    pub tag: Alias,
    pub payload: Alias,
    part: u8,
}

impl Words {
    /// The locations of the tag and the payload of the value at `address + offset`.
    pub fn places(self, address: ir::Value, offset: i32) -> [Place; 2] {
        let place = |offset, alias| Place { part: self.part, ..Place::new(MemoryKind::I64, address, offset, alias) };
        [place(offset, self.tag), place(offset + 8, self.payload)]
    }
}

/// The alias that stands for all that lies side by side with `alias`, and so can be read together with it.
pub fn neighbourhood(alias: Alias) -> Alias {
    match alias {
        CONTAINER => Alias::Native,
        _ if alias == ELEMENT.payload => ELEMENT.tag,
        _ => alias,
    }
}

const fn words(first: u16) -> Words {
    Words { tag: Alias::Class(first), payload: Alias::Class(first + 1), part: 0 }
}

const fn alike(alias: Alias) -> Words {
    Words { tag: alias, payload: alias, part: 0 }
}

pub const SLOT: Words = alike(FRAME);
pub const ELEMENT: Words = words(10);
/// Elements that hold tables, and those that hold a number both before and after a store. A loop that fills rows of
/// numbers therefore finds each row once.
pub const ROW: Words = Words { part: 1, ..ELEMENT };
pub const NUMBER: Words = Words { part: 2, ..ELEMENT };
pub const UPVALUE: Words = words(12);
pub const UNCHANGING: Words = alike(Alias::Immutable);
pub const FLEETING: Words = alike(Alias::Volatile);
const FIRST_FIELD_CLASS: u16 = 14;
const FIELD_CLASSES: u64 = 56;

/// Fields with different names never overlap.
pub fn field(name: Gc<Str>) -> Words {
    let hash =
        name.with_bytes(|bytes| bytes.iter().fold(0u64, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into())));
    words(FIRST_FIELD_CLASS + 2 * (hash % FIELD_CLASSES) as u16)
}

/// What a store to a table under an unknown key may change.
pub const TABLE_CONTENTS: AliasSet = {
    let (mut aliases, mut class) = (create_set(&[FLAGS, SHAPE, FIELDS, ARRAY, ELEMENT.tag, ELEMENT.payload]), 0);
    while class < 2 * FIELD_CLASSES as u16 {
        aliases = aliases.with(Alias::Class(FIRST_FIELD_CLASS + class));
        class += 1;
    }
    aliases
};

pub const fn create_set(aliases: &[Alias]) -> AliasSet {
    match aliases {
        [] => AliasSet::NONE,
        [first, rest @ ..] => create_set(rest).with(*first),
    }
}

pub const VALUE_BYTES: i32 = size_of::<Value>() as i32;
