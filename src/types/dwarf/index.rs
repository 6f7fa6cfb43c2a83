//! Finds an entry by its name, scanning no more units than it takes.
//!
//! A name inside a C++ namespace or scoped enumeration is qualified with `::`. Types nested in a class or a function
//! have no name here, and are reached only through what refers to them. A symbol in a namespace whose name is not mangled
//! is also found by that name.

use std::hash::{BuildHasher, RandomState};

use gimli::{DwTag, constants as dw};
use hashbrown::HashMap;

use super::Imported;
use super::entries::{Entry, Offset, Reader, Step};

/// Qualified names grow with their depth, so damaged nesting would cost quadratic time without this limit.
const MAX_SCOPE_DEPTH: usize = 32;

/// Putting a list of millions into the table costs about as much as searching it this often.
const SEARCHES_BEFORE_TABLE: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Structs, classes, unions and enumerations that have a body.
    Tag,
    /// Type definitions, enumerators, and functions and variables that the file defines.
    Ordinary,
    /// Functions and variables that are declared where they are named. C++ defines them elsewhere.
    Declaration,
}

#[derive(Default)]
pub struct Index {
    /// Makes a key of a name and its [`Space`]. With 64 bits and a secret seed, no two share one in practice.
    hasher: RandomState,
    /// The first entry of each key, for the units that were scanned earliest.
    table: HashMap<u64, Offset>,
    /// The entries of the other scanned units, in order.
    list: Vec<(u64, Offset)>,
    /// How often the list has been searched since it was last emptied.
    searches: u32,
    scanned_units: usize,
    /// The qualified names of a unit's types, for the units that something was imported from.
    type_names: HashMap<usize, HashMap<Offset, Box<str>>>,
}

fn is_tagged(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type
    )
}

fn can_be_named(tag: DwTag) -> bool {
    is_tagged(tag)
        || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_enumerator | dw::DW_TAG_namespace)
        || matches!(tag, dw::DW_TAG_subprogram | dw::DW_TAG_variable)
}

/// The symbol of a function or a variable, unless it is mangled: `extern "C"`, or Rust's `no_mangle` or `export_name`.
fn get_unmangled_name<'a>(entry: &Entry<'a>) -> Option<&'a str> {
    let is_mangled = entry.link_name.starts_with("_Z") || entry.link_name.starts_with("_R");
    let is_symbol = matches!(entry.tag, Some(dw::DW_TAG_subprogram | dw::DW_TAG_variable));
    (is_symbol && !is_mangled).then(|| entry.get_symbol_name())
}

/// Visits each named entry of a unit with its qualified name.
fn scan(reader: &Reader, unit: usize, mut visit: impl FnMut(&Entry, DwTag, &str)) -> Imported<()> {
    // `prefix_lens[d]` is how much of `name` qualifies the entries at depth `d + 1`.
    let (mut name, mut prefix_lens) = (String::new(), vec![0]);
    reader.walk_unit(unit, can_be_named, &mut |entry, depth| {
        let (Some(tag), Some(&prefix_len)) = (entry.tag, prefix_lens.get(depth - 1)) else { return Step::SkipChildren };
        prefix_lens.truncate(depth);
        name.truncate(prefix_len);
        name.push_str(entry.name);
        if !entry.name.is_empty() {
            visit(entry, tag, &name);
        }
        if depth > MAX_SCOPE_DEPTH || !matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_enumeration_type) {
            return Step::SkipChildren;
        }
        let qualifies = !entry.name.is_empty() && (tag == dw::DW_TAG_namespace || entry.is_scoped_enum);
        name.push_str("::");
        prefix_lens.push(if qualifies { name.len() } else { prefix_len });
        Step::Enter
    })
}

impl Index {
    pub fn find(&mut self, reader: &Reader, space: Space, name: &str) -> Imported<Option<Offset>> {
        self.searches += 1;
        if self.searches > SEARCHES_BEFORE_TABLE {
            std::mem::take(&mut self.list).into_iter().for_each(|(key, offset)| _ = self.table.try_insert(key, offset));
            self.searches = 0;
        }
        let (key, mut searched) = (self.hasher.hash_one((space as u8, name)), 0);
        loop {
            let listed = || self.list[searched..].iter().find(|entry| entry.0 == key).map(|entry| entry.1);
            let found = self.table.get(&key).copied().or_else(listed);
            if found.is_some() || self.scanned_units == reader.unit_offsets.len() {
                return Ok(found);
            }
            searched = self.list.len();
            scan(reader, self.scanned_units, |entry, tag, name| {
                let space = match tag {
                    dw::DW_TAG_typedef | dw::DW_TAG_enumerator => Space::Ordinary,
                    dw::DW_TAG_subprogram | dw::DW_TAG_variable if entry.is_external && entry.is_declaration => {
                        Space::Declaration
                    }
                    dw::DW_TAG_subprogram | dw::DW_TAG_variable if entry.is_external => Space::Ordinary,
                    _ if is_tagged(tag) && !entry.is_declaration => Space::Tag,
                    _ => return,
                };
                self.list.push((self.hasher.hash_one((space as u8, name)), entry.offset));
                if let Some(symbol) = get_unmangled_name(entry).filter(|_| name.len() > entry.name.len()) {
                    self.list.push((self.hasher.hash_one((space as u8, symbol)), entry.offset));
                }
            })
            .inspect_err(|_| self.list.truncate(searched))?;
            self.scanned_units += 1;
        }
    }

    /// The name that the type at `offset` has throughout the file, if it has one.
    pub fn type_name(&mut self, reader: &Reader, offset: Offset) -> Imported<Option<Box<str>>> {
        let unit = reader.unit_of(offset);
        if !self.type_names.contains_key(&unit) {
            let mut names = HashMap::new();
            scan(reader, unit, |entry, tag, name| {
                if is_tagged(tag) || tag == dw::DW_TAG_typedef {
                    names.insert(entry.offset, name.into());
                }
            })?;
            self.type_names.insert(unit, names);
        }
        Ok(self.type_names[&unit].get(&offset).cloned())
    }
}
