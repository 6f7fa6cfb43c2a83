//! The write barrier: what has been stored into objects since they were traced.
//!
//! A small object is listed at its first store, and traced again whole. A large table stays clean, and each value that
//! is stored in it is listed instead, until so many have been that tracing it again costs less.

use super::{Gc, Header, Heap, Object, Table, Value};

/// A store through the barrier's slow path takes about as long as tracing this many slots.
const SLOTS_PER_STORE: usize = 8;
/// How many large tables have their stores counted at once. One that loses its place starts again.
const COUNTED_TABLES: usize = 16;
/// A step usually comes long before this many are listed, but not to a loop that allocates nothing, or if steps are off.
const MOST_VALUES: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Remembered {
    pub objects: Vec<Gc<Object>>,
    pub values: Vec<Value>,
    /// A table's address, and its stores since the last step.
    counts: [(usize, usize); COUNTED_TABLES],
}

impl Remembered {
    pub fn restart_counts(&mut self) {
        self.counts = Default::default();
    }
}

impl Heap {
    /// Call after storing references in `object`, or moving those that it holds.
    #[inline(always)]
    pub fn barrier(&mut self, object: Gc<Object>) {
        if object.header.has(Header::CLEAN) {
            self.remember(object);
        }
    }

    /// Call after storing `value` in `table`.
    #[inline(always)]
    pub fn barrier_for(&mut self, table: Gc<Table>, value: Value) {
        if table.header.has(Header::CLEAN) && value.is_reference() {
            self.remember_store(table, value);
        }
    }

    /// Call after storing `values` in `table`.
    #[inline]
    pub fn barrier_for_all(&mut self, table: Gc<Table>, values: impl IntoIterator<Item = Value>) {
        for value in values.into_iter().take_while(|_| table.header.has(Header::CLEAN)) {
            self.barrier_for(table, value);
        }
    }

    #[cold]
    #[inline(never)]
    fn remember(&mut self, object: Gc<Object>) {
        object.header.clear(Header::CLEAN);
        self.remembered.objects.push(object);
    }

    #[inline(never)]
    fn remember_store(&mut self, table: Gc<Table>, value: Value) {
        if !table.header.has(Header::LARGE) {
            return self.remember(table.erase());
        }
        let place = super::string::spread(table.address() as u64) as usize % COUNTED_TABLES;
        let (counted, stores) = &mut self.remembered.counts[place];
        *stores = if std::mem::replace(counted, table.address()) == table.address() { *stores + 1 } else { 1 };
        if *stores * SLOTS_PER_STORE > table.slots() || self.remembered.values.len() >= MOST_VALUES {
            self.remember(table.erase());
        } else if !self.marker().is_marked(value) {
            self.remembered.values.push(value);
            self.add_debt(size_of::<Value>());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_to_many_large_tables_list_a_bounded_number_of_values() {
        let mut heap = Heap::new();
        let tables: Vec<Gc<Table>> = (0..4 * COUNTED_TABLES).map(|_| heap.new_table()).collect();
        for table in &tables {
            (1..=1000).for_each(|index| table.raw_set(&mut heap, Value::int(index), Value::TRUE).unwrap());
        }
        heap.collect_all(&|marker| tables.iter().for_each(|&table| marker.value(table.into())));
        let young = heap.new_table().into();
        (0..MOST_VALUES / 8).flat_map(|_| &tables).for_each(|&table| heap.barrier_for(table, young));
        assert_eq!(heap.remembered.values.len(), MOST_VALUES);
    }
}
