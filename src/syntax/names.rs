//! The table of one chunk's names and string literals, each stored once.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::tree::Name;

/// All the texts end to end.
#[derive(Default)]
pub(super) struct Names {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Names {
    pub fn bytes(&self) -> usize {
        super::tree::allocated_bytes(&self.bytes) + super::tree::allocated_bytes(&self.ends)
    }

    /// Adds a text, whether or not it is there already.
    pub fn push(&mut self, text: &[u8]) -> Name {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len() as u32);
        Name(self.ends.len() as u32 - 1)
    }

    pub fn get(&self, name: Name) -> &[u8] {
        let index = name.0 as usize;
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start as usize..self.ends[index] as usize]
    }
}

/// [`Names`] with the index that finds duplicates, which is dropped after parsing.
#[derive(Default)]
pub(super) struct Interner {
    pub names: Names,
    index: HashTable<Name>,
    hasher: DefaultHashBuilder,
}

impl Interner {
    pub fn intern(&mut self, text: &[u8]) -> Name {
        let Interner { names, index, hasher } = self;
        let hash = hasher.hash_one(text);
        if let Some(&name) = index.find(hash, |&name| names.get(name) == text) {
            return name;
        }
        let name = names.push(text);
        index.insert_unique(hash, name, |&name| hasher.hash_one(names.get(name)));
        name
    }
}
