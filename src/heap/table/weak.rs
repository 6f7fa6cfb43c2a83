//! Scanning and clearing weak tables.
//!
//! A scan runs in slices, once no strongly held object is left to trace. It records the slots whose weak key or value
//! is unmarked as *candidates*. Marks are never removed during a cycle, and a later store goes through the barrier, so
//! no other slot can need clearing. Further slices filter out the candidates that have been marked since. The rest are
//! checked again and cleared in one step at the end of marking, since a script must never see an object that some weak
//! tables have dropped and others still hold. That step reads only the tables: the filter has the marker report any later
//! mark of a dead referent, since reading each one again would miss the cache.

use std::cell::Cell;
use std::ops::Range;

use super::Table;
use super::trace::PIECE;
use crate::heap::{Gc, Marker, Value};

/// What a slice is charged for a slot. Reading the mark of its referent is likely to miss the cache.
const SLOT_COST_BYTES: usize = 32;
/// About how much garbage outlives the cycle for each entry that it clears: the entry's strong key, and a share of the
/// entries that were stored during marking.
const DEAD_ENTRY_BYTES: usize = 64;

/// Which references of a table are weak. At least one is.
#[derive(Clone, Copy)]
pub(in crate::heap) struct WeakMode {
    pub keys: bool,
    pub values: bool,
}

/// A table that is scanned up to `position`, which counts elements and then buckets.
pub(in crate::heap) struct WeakScan {
    table: Gc<Table>,
    mode: WeakMode,
    position: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// The fields, and the slot of the key 0. Their candidate has no indices, and stands for all of them.
    Named,
    Array,
    Hash,
}

/// Up to 64 slots of one part of a table. The part may have been rebuilt since, which also scans it again.
struct Candidates {
    table: Gc<Table>,
    part: Part,
    first_index: usize,
    /// Bit `n` stands for the index `first_index + n`.
    mask: u64,
}

/// The candidates of one cycle, either for their keys or for their values.
#[derive(Default)]
pub(in crate::heap) struct CandidateList<const IS_FOR_KEYS: bool> {
    items: Vec<Candidates>,
    /// How many of `items` have been filtered.
    filtered_count: usize,
    /// For each candidate that the filter kept, in order, the address of its watched referent, or zero.
    watched_addresses: Vec<usize>,
}

impl<const IS_FOR_KEYS: bool> CandidateList<IS_FOR_KEYS> {
    fn add(&mut self, table: Gc<Table>, part: Part, index: usize) {
        let (first_index, mask) = (index & !63, 1 << (index & 63));
        match self.items[self.filtered_count..].last_mut() {
            Some(last) if (last.table, last.part, last.first_index) == (table, part, first_index) => last.mask |= mask,
            _ => self.items.push(Candidates { table, part, first_index, mask }),
        }
    }

    pub fn is_filtered(&self) -> bool {
        self.filtered_count == self.items.len()
    }

    /// Drops candidates whose referent is marked, until about `budget` bytes are visited. Returns how many were.
    pub fn filter(&mut self, budget: usize, marker: &mut Marker) -> usize {
        let mut visited = 0;
        while visited < budget
            && let Some(item) = self.items.get_mut(self.filtered_count)
        {
            visited += (1 + item.mask.count_ones() as usize) * SLOT_COST_BYTES;
            let is_dead = |&index: &usize| {
                // `survives` would mark a string, whose entry may yet be cleared.
                let is_unmarked = |&referent: &Value| !marker.is_marked(referent) || !marker.survives(referent);
                let Some(referent) = item.get_referent(index, IS_FOR_KEYS).filter(is_unmarked) else { return false };
                self.watched_addresses.push(marker.watch_for_mark(referent).unwrap_or(0));
                true
            };
            if item.part != Part::Named {
                item.mask = item.iter_indices().filter(is_dead).fold(0, |mask, index| mask | 1 << (index & 63));
            }
            self.filtered_count += 1;
        }
        visited
    }

    /// Deletes the entries whose referent is unmarked. Marking must be complete.
    pub fn clear_dead(self, marker: &mut Marker) {
        let mut watched_addresses = self.watched_addresses.into_iter();
        for item in &self.items {
            marker.work.weak_table_bytes += item.mask.count_ones() as usize * DEAD_ENTRY_BYTES;
            item.clear_dead(IS_FOR_KEYS, &mut watched_addresses, marker);
        }
    }
}

impl WeakScan {
    /// Queues the scan of `table`. Ephemerons come first, since they may mark the values of other weak tables.
    pub(super) fn enqueue(table: Gc<Table>, mode: WeakMode, position: usize, marker: &mut Marker) {
        let queue = if mode.values { &mut marker.work.weak_value_scans } else { &mut marker.work.ephemeron_scans };
        queue.push(WeakScan { table, mode, position });
    }

    /// Scans one piece, queues the rest, and returns about how many bytes it visited.
    pub(in crate::heap) fn advance(self, marker: &mut Marker) -> usize {
        let WeakScan { table, mode, position } = self;
        let (array, bucket_count) = (table.array(), table.hash_part().map_or(0, |part| part.num_buckets()));
        let end = (position + PIECE).min(array.len() + bucket_count);
        if position == 0 {
            marker.work.weak_table_bytes += table.slots() * size_of::<Value>();
            table.named().for_each(|slot| self.scan_value(slot.get(), Part::Named, 0, marker));
        }
        for (index, slot) in array.iter().enumerate().take(end).skip(position) {
            self.scan_value(slot.get(), Part::Array, index, marker);
        }
        self.scan_buckets(position.saturating_sub(array.len())..end.saturating_sub(array.len()), marker);
        if end < array.len() + bucket_count {
            WeakScan::enqueue(table, mode, end, marker);
        }
        size_of::<Table>() + end.saturating_sub(position) * SLOT_COST_BYTES
    }

    /// Scans a value whose key cannot keep it alive or let it die.
    #[inline]
    fn scan_value(&self, value: Value, part: Part, index: usize, marker: &mut Marker) {
        if !self.mode.values {
            marker.value(value);
        } else if !marker.survives(value) {
            marker.work.value_candidates.add(self.table, part, index);
        }
    }

    fn scan_buckets(&self, buckets: Range<usize>, marker: &mut Marker) {
        for (index, entry) in buckets.filter_map(|index| Some((index, self.table.get_entry_in_use(index)?))) {
            let (key, value) = (entry.key.get(), entry.value.get());
            if !self.mode.keys {
                marker.value(key);
            } else if self.mode.values && key.as_string().is_some() && !marker.is_marked(value) {
                // Clearing the keys marks this string only if the entry has survived the clearing of the values.
                marker.work.key_candidates.add(self.table, Part::Hash, index);
            } else if !marker.survives(key) {
                marker.work.key_candidates.add(self.table, Part::Hash, index);
                if !self.mode.values {
                    marker.defer_until_marked(key, value);
                    continue;
                }
            }
            self.scan_value(value, Part::Hash, index, marker);
        }
    }
}

impl Candidates {
    fn iter_indices(&self) -> impl Iterator<Item = usize> + use<> {
        let (first_index, mut mask) = (self.first_index, self.mask);
        std::iter::from_fn(move || {
            let index = (mask != 0).then(|| first_index + mask.trailing_zeros() as usize)?;
            mask &= mask - 1;
            Some(index)
        })
    }

    /// The key or the value at `index` of the array or the hash part, if there still is one.
    #[inline(always)]
    fn get_referent(&self, index: usize, is_key: bool) -> Option<Value> {
        if self.part == Part::Array {
            return self.table.array().get(index).map(Cell::get);
        }
        self.table.get_entry_in_use(index).map(|entry| if is_key { entry.key.get() } else { entry.value.get() })
    }

    /// `watched_addresses` has an item for each candidate that was filtered.
    #[inline(always)]
    fn clear_dead(&self, is_key: bool, watched_addresses: &mut impl Iterator<Item = usize>, marker: &mut Marker) {
        if self.part == Part::Named {
            return self
                .table
                .named()
                .filter(|slot| !marker.survives(slot.get()))
                .for_each(|slot| slot.set(Value::NIL));
        }
        for index in self.iter_indices() {
            let watched_address = watched_addresses.next();
            let Some(referent) = self.get_referent(index, is_key) else { continue };
            let is_watched = referent.as_object().is_some_and(|object| Some(object.address()) == watched_address);
            let is_alive = if is_watched {
                marker.was_marked_late(referent.payload() as usize)
            } else {
                marker.survives(referent)
            };
            if is_alive {
                continue;
            } else if self.part == Part::Array {
                self.table.array()[index].set(Value::NIL);
            } else if let Some(entry) = self.table.get_entry_in_use(index) {
                entry.value.set(Value::NIL);
                entry.settle();
            }
        }
    }
}
