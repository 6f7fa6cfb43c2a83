//! One context's inline caches for the host's member accesses, in one hash table.
//!
//! An entry is guarded by a name and by a table's shape or a native type. Those live as long as the heap and never
//! change, so an entry is never stale and keeps nothing alive.

#![expect(unsafe_code)]

use super::name::Key;
use crate::heap::{Gc, ShapeRef, Str};
use crate::interop::MemberPlan;
use crate::types::TypeId;

const FIRST_ENTRIES: usize = 4;
/// Past this the table starts afresh, so that a host that computes names cannot make it grow without end.
const MOST_ENTRIES: usize = 1 << 13;
/// It is kept this empty, so that nearly every entry is found at the first probe.
const SPARSENESS: usize = 4;

/// What an entry holds for. Shapes are aligned, so the three kinds cannot be confused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Guard(u64);

impl Guard {
    const VACANT: Guard = Guard(0);
    /// For the name's own string.
    pub const SPELLING: Guard = Guard(2);

    #[inline(always)]
    pub fn shape(shape: ShapeRef) -> Guard {
        Guard(shape.address() as u64)
    }

    #[inline(always)]
    pub fn native(ty: TypeId) -> Guard {
        Guard(u64::from(ty.0) << 8 | 1)
    }
}

/// The guard says which it is.
#[derive(Clone, Copy)]
pub(super) union Plan {
    pub slot: usize,
    pub native: MemberPlan,
    pub spelling: Gc<Str>,
}

#[derive(Clone, Copy)]
struct Entry {
    key: Key,
    guard: Guard,
    plan: Plan,
}

impl Entry {
    const VACANT: Entry = Entry { key: Key::NONE, guard: Guard::VACANT, plan: Plan { slot: 0 } };
}

pub(in crate::host) struct MemberCache {
    /// A power of two of them, of which some are always vacant.
    entries: Box<[Entry]>,
    used: usize,
}

impl Default for MemberCache {
    fn default() -> MemberCache {
        MemberCache::with_room(FIRST_ENTRIES)
    }
}

impl MemberCache {
    fn with_room(entries: usize) -> MemberCache {
        MemberCache { entries: vec![Entry::VACANT; entries].into(), used: 0 }
    }

    #[inline(always)]
    fn home(&self, key: Key, guard: Guard) -> usize {
        let name = (key.0 ^ key.1.rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((name ^ guard.0).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 48) as usize & (self.entries.len() - 1)
    }

    #[inline(always)]
    pub(super) fn find(&self, key: Key, guard: Guard) -> Option<&Plan> {
        let mut index = self.home(key, guard);
        loop {
            // SAFETY: the index is masked by the length, which is a power of two.
            let entry = unsafe { self.entries.get_unchecked(index) };
            if entry.guard == guard && entry.key.0 == key.0 && entry.key.1 == key.1 {
                return Some(&entry.plan);
            }
            std::hint::cold_path();
            if entry.guard == Guard::VACANT {
                return None;
            }
            index = (index + 1) & (self.entries.len() - 1);
        }
    }

    pub(super) fn add(&mut self, key: Key, guard: Guard, plan: Plan) {
        if key == Key::NONE || self.find(key, guard).is_some() {
            return;
        }
        if self.used * SPARSENESS >= self.entries.len() {
            let old = std::mem::replace(self, MemberCache::with_room((self.entries.len() * 2).min(MOST_ENTRIES)));
            if old.entries.len() < MOST_ENTRIES {
                old.entries.iter().filter(|entry| entry.guard != Guard::VACANT).for_each(|&entry| self.place(entry));
            }
        }
        self.place(Entry { key, guard, plan });
    }

    fn place(&mut self, entry: Entry) {
        let mut index = self.home(entry.key, entry.guard);
        while self.entries[index].guard != Guard::VACANT {
            index = (index + 1) & (self.entries.len() - 1);
        }
        self.entries[index] = entry;
        self.used += 1;
    }
}
