//! A table's hash part. Deleted entries stay, with a nil value, until it is next rebuilt.

#![expect(unsafe_code)]

use std::cell::Cell;

use hashbrown::HashTable;

use super::array::LARGEST_ARRAY;
use super::{Table, read};
use crate::heap::string::spread;
use crate::heap::{Gc, Heap, OutOfMemory, Str, Value, tag};

pub(super) struct Entry {
    /// The collector turns the tag of a deleted entry's key to `INTERNAL`, and leaves its payload for `next`.
    pub(super) key: Cell<Value>,
    pub(super) value: Cell<Value>,
}

pub(super) type HashPart = HashTable<Entry>;

/// The part of a tag that tells keys apart: all but a native pointer's region.
const IDENTITY: u64 = 0xffff_ffff;

#[inline(always)]
fn hash_key(key: Value) -> u64 {
    key.as_string().map_or_else(|| spread(key.payload() ^ (key.tag() & IDENTITY).rotate_right(8)), Gc::content_hash)
}

#[inline(always)]
fn same_key(left: Value, right: Value) -> bool {
    left.payload() == right.payload() && (left.tag() ^ right.tag()) & IDENTITY == 0
}

#[inline(always)]
fn same_string(key: Value, string: Gc<Str>) -> bool {
    key.as_string().is_some_and(|key| string.equals(key))
}

fn bytes_of(part: &HashPart) -> usize {
    size_of::<HashPart>() + part.allocation_size()
}

impl Table {
    #[inline(always)]
    pub(super) fn hash_part(&self) -> Option<&HashPart> {
        // SAFETY: the pointer is null or owned by this table, and is replaced only while no reference is held.
        unsafe { self.hash.get().as_ref() }
    }

    #[inline(always)]
    pub(super) fn find_other(&self, key: Value) -> Option<&Cell<Value>> {
        self.hash_part()?.find(hash_key(key), |entry| same_key(entry.key.get(), key)).map(|entry| &entry.value)
    }

    #[inline]
    pub(super) fn find_int(&self, index: i64) -> Option<&Cell<Value>> {
        if index == 0 { self.zero().first() } else { self.find_other(Value::int(index)) }
    }

    #[inline(always)]
    pub(super) fn find_string(&self, string: Gc<Str>) -> Option<&Cell<Value>> {
        if !string.is_short() {
            return self.find_long_string(string);
        }
        let is_it = |entry: &Entry| entry.key.get().is(string.into());
        self.hash_part()?.find(spread(string.header.extra.get().into()), is_it).map(|entry| &entry.value)
    }

    #[inline(never)]
    fn find_long_string(&self, string: Gc<Str>) -> Option<&Cell<Value>> {
        let part = self.hash_part()?;
        part.find(string.content_hash(), |entry| same_string(entry.key.get(), string)).map(|entry| &entry.value)
    }

    pub(super) fn bucket_of(&self, key: Value) -> Option<usize> {
        let (part, hash) = (self.hash_part()?, hash_key(key));
        let live = |other: Value| key.as_string().map_or(same_key(other, key), |string| same_string(other, string));
        let deleted = |other: Value| other.tag() == tag::INTERNAL && other.payload() == key.payload();
        part.find_bucket_index(hash, |entry| live(entry.key.get()))
            .or_else(|| part.find_bucket_index(hash, |entry| deleted(entry.key.get())))
    }

    #[inline(always)]
    pub(super) fn hash_entry_from(&self, bucket: usize) -> Option<(usize, Value, Value)> {
        let part = self.hash_part()?;
        (bucket..part.num_buckets()).find_map(|bucket| {
            let entry = part.get_bucket(bucket).filter(|entry| !entry.value.get().is_nil())?;
            Some((bucket, read(&entry.key), read(&entry.value)))
        })
    }

    fn live_entries(&self) -> impl Iterator<Item = (Value, Value)> {
        let entries = self.hash_part().into_iter().flatten();
        entries.map(|entry| (entry.key.get(), entry.value.get())).filter(|(_, value)| !value.is_nil())
    }

    /// The largest power of two that would be more than half full as the array's size.
    fn best_array_size(&self, new_key: i64) -> usize {
        let hashed = self.live_entries().filter_map(|(key, _)| key.as_int()).chain([new_key]);
        let candidates = hashed.map(|key| key as usize).filter(|key| (1..=LARGEST_ARRAY).contains(key));
        let mut by_magnitude = [0; LARGEST_ARRAY.ilog2() as usize + 1];
        for key in self.elements_in_use().chain(candidates) {
            by_magnitude[key.next_power_of_two().ilog2() as usize] += 1;
        }
        let (mut below, mut best) = (0, 0);
        for (magnitude, count) in by_magnitude.into_iter().enumerate() {
            below += count;
            if below > (1usize << magnitude) / 2 {
                best = 1 << magnitude;
            }
        }
        best
    }
}

fn insert(part: &mut HashPart, key: Value, value: Value) {
    let entry = Entry { key: Cell::new(key), value: Cell::new(value) };
    part.insert_unique(hash_key(key), entry, |entry| hash_key(entry.key.get()));
}

impl Gc<Table> {
    /// Stores to `found`, the entry of `key`, or adds one.
    #[inline]
    pub(super) fn store_hashed(
        self,
        heap: &mut Heap,
        found: Option<&Cell<Value>>,
        key: Value,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        heap.barrier_for(self, key);
        heap.barrier_for(self, value);
        if let Some(slot) = found {
            slot.set(value);
        } else if !value.is_nil() {
            // The table never grows by itself, since a deleted key cannot be hashed again.
            if self.hash_part().is_none_or(|part| part.len() == part.capacity()) {
                self.rebuild(heap, key)?;
                if let Some(slot) = key.as_int().and_then(|index| self.array_slot(index)) {
                    slot.set(value);
                    return Ok(());
                }
            }
            // SAFETY: the hash part exists, and no other reference to it is held.
            insert(unsafe { &mut *self.hash.get() }, key, value);
        }
        Ok(())
    }

    /// Makes room for `new_key`, dropping deleted entries and, for an integer, choosing the array's size again.
    #[inline(never)]
    fn rebuild(self, heap: &mut Heap, new_key: Value) -> Result<(), OutOfMemory> {
        heap.before_moving(self);
        let old_size = self.array().len();
        let index = new_key.as_int().filter(|&index| index > 0);
        let size = index.map_or(old_size, |index| self.best_array_size(index));
        if size > old_size {
            self.resize_array(heap, size)?;
            if index.is_some_and(|index| index as usize <= size) {
                return Ok(());
            }
        }
        let evicted = || {
            let tail = self.array().iter().enumerate().skip(size);
            tail.map(|(at, slot)| (Value::int(at as i64 + 1), slot.get())).filter(|(_, value)| !value.is_nil())
        };
        let live = self.live_entries().count() + evicted().count();
        // Counting the array is paid for by leaving room in proportion to it.
        let capacity = live + 1 + live / 4 + if index.is_some() { size / 64 } else { 0 };
        heap.admit(capacity * size_of::<Entry>())?;
        let mut part = HashPart::new();
        part.try_reserve(capacity, |_| 0).map_err(|_| OutOfMemory)?;
        self.live_entries().chain(evicted()).for_each(|(key, value)| insert(&mut part, key, value));
        if size < old_size {
            self.resize_array(heap, size)?;
        }
        self.replace_hash(heap, Some(part));
        Ok(())
    }

    /// After the array grew: moves the keys that it now covers.
    pub(super) fn move_integers_to_array(self, heap: &mut Heap) {
        let mut others = 0;
        for entry in self.hash_part().into_iter().flatten() {
            match entry.key.get().as_int().and_then(|index| self.array_slot(index)) {
                Some(slot) => {
                    slot.set(entry.value.replace(Value::NIL));
                    entry.key.set(Value::internal(0));
                }
                None => others += usize::from(!entry.value.get().is_nil()),
            }
        }
        if others == 0 {
            self.replace_hash(heap, None);
        }
    }

    pub(super) fn replace_hash(self, heap: &mut Heap, part: Option<HashPart>) {
        let new = part.map_or(std::ptr::null_mut(), |part| {
            heap.add_bytes(bytes_of(&part));
            Box::into_raw(Box::new(part))
        });
        let old = self.hash.replace(new);
        if !old.is_null() {
            // SAFETY: the table owned the old part, and no reference to it is held.
            heap.bytes -= bytes_of(&*unsafe { Box::from_raw(old) });
        }
    }
}
