//! How the collector traces a table.

use std::cell::Cell;

use super::Table;
use super::hash::Entry;
use super::weak::{WeakMode, WeakScan};
use crate::heap::{Event, Gc, Header, Marker, Value};

/// A smaller table is traced again in a microsecond or two.
const LARGE_SLOTS: usize = 512;
/// How much of a large table is traced at once.
pub(super) const PIECE: usize = 2048;

impl Entry {
    /// Lets go of a deleted entry's key. Returns whether the entry is in use.
    #[inline(always)]
    pub(super) fn settle(&self) -> bool {
        let (key, in_use) = (self.key.get(), !self.value.get().is_nil());
        if !in_use && key.is_reference() {
            self.key.set(Value::internal(key.payload()));
        }
        in_use
    }
}

impl Table {
    /// The values that its array and its hash part have room for.
    #[inline(always)]
    pub fn slots(&self) -> usize {
        self.array().len() + self.hash_part().map_or(0, |part| 2 * part.num_buckets())
    }

    fn settled_entries(&self) -> impl Iterator<Item = &Entry> {
        self.hash_part().into_iter().flatten().filter(|entry| entry.settle())
    }

    /// The fields, and the value of the key 0.
    #[inline(always)]
    pub(super) fn named(&self) -> impl Iterator<Item = &Cell<Value>> {
        self.fields().iter().chain(self.zero())
    }

    /// The entry in `bucket`, unless there is none or it is deleted. A deleted entry's key is released.
    #[inline(always)]
    pub(super) fn get_entry_in_use(&self, bucket: usize) -> Option<&Entry> {
        self.hash_part()?.get_bucket(bucket).filter(|entry| entry.settle())
    }
}

impl Gc<Table> {
    /// Marks what the table holds strongly, and returns about how many bytes that visited.
    #[inline]
    pub(in crate::heap) fn trace(self, marker: &mut Marker) -> usize {
        let mut mode = None;
        if let Some(metatable) = self.metatable() {
            marker.object(metatable.erase());
            mode = metatable.handler(marker.names, Event::Mode).as_string();
        }
        let slots = self.slots();
        self.header.clear(Header::LARGE);
        match mode.map_or((false, false), |mode| (mode.contents().contains(&b'k'), mode.contents().contains(&b'v'))) {
            (false, false) if slots >= LARGE_SLOTS => {
                self.header.set(Header::LARGE);
                self.named().for_each(|slot| marker.value(slot.get()));
                return self.trace_from(0, marker);
            }
            (false, false) => {
                self.array().iter().for_each(|slot| marker.value(slot.get()));
                self.named().for_each(|slot| marker.value(slot.get()));
                for entry in self.settled_entries() {
                    marker.value(entry.key.get());
                    marker.value(entry.value.get());
                }
            }
            (keys, values) => {
                if slots >= LARGE_SLOTS {
                    self.header.set(Header::LARGE);
                }
                WeakScan::enqueue(self, WeakMode { keys, values }, 0, marker);
                return size_of::<Table>();
            }
        }
        size_of::<Table>() + (slots + self.shape().len()) * size_of::<Value>()
    }

    /// Marks a piece of a large table, and leaves the rest for later. A position counts elements, and then buckets.
    #[inline(never)]
    pub(in crate::heap) fn trace_from(self, position: usize, marker: &mut Marker) -> usize {
        let (array, buckets) = (self.array(), self.hash_part().map_or(0, |part| part.num_buckets()));
        let end = (position + PIECE).min(array.len() + buckets);
        array[position.min(array.len())..end.min(array.len())].iter().for_each(|slot| marker.value(slot.get()));
        let buckets_here = position.saturating_sub(array.len())..end.saturating_sub(array.len());
        for entry in buckets_here.filter_map(|bucket| self.get_entry_in_use(bucket)) {
            marker.value(entry.key.get());
            marker.value(entry.value.get());
        }
        if end < array.len() + buckets {
            marker.work.unfinished.push((self, end));
        }
        // Each slot is likely to lead to a miss in the cache.
        end.saturating_sub(position) * 2 * size_of::<Value>()
    }
}
