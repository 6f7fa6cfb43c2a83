//! A table's array part: integer keys, the length, and when the array grows.

#![expect(unsafe_code)]

use std::cell::Cell;

use super::{Table, read};
use crate::heap::{Gc, Heap, OutOfMemory, Value};

/// Keeps sizes and length hints within 32 bits. Larger indices go to the hash part.
pub(super) const LARGEST_ARRAY: usize = 1 << 30;
const FIRST_SIZE: usize = 4;

impl Table {
    /// Elements 1 to the array's size, nils included. Writing a reference to one needs [`Heap::barrier`].
    #[inline(always)]
    pub(super) fn array(&self) -> &[Cell<Value>] {
        // SAFETY: the whole array is initialized.
        unsafe { std::slice::from_raw_parts(self.array.get().cast(), self.array_size.get() as usize) }
    }

    /// The slot of the key 0, if there is one.
    #[inline(always)]
    pub(super) fn zero(&self) -> &[Cell<Value>] {
        // SAFETY: the run starts with that many initialized slots.
        unsafe { std::slice::from_raw_parts(self.array_run().0.cast(), self.zero_slots.get().into()) }
    }

    /// The start and the length of the run that holds the array and any slot for 0.
    #[inline(always)]
    pub(super) fn array_run(&self) -> (*mut Value, usize) {
        let before = usize::from(self.zero_slots.get());
        (self.array.get().wrapping_sub(before), before + self.array_size.get() as usize)
    }

    #[inline(always)]
    pub(super) fn array_slot(&self, index: i64) -> Option<&Cell<Value>> {
        self.array().get((index as usize).wrapping_sub(1))
    }

    /// The element, which may be nil, if the index is in the array part.
    #[inline(always)]
    pub fn array_value(&self, index: i64) -> Option<Value> {
        self.array_slot(index).map(read)
    }

    pub fn has_hash_part(&self) -> bool {
        !self.hash.get().is_null()
    }

    /// `rawget` with an integer.
    #[inline(always)]
    pub fn get_int(&self, index: i64) -> Value {
        self.array_slot(index).or_else(|| self.find_int(index)).map_or(Value::NIL, read)
    }

    /// `rawlen`: a border.
    #[inline(always)]
    pub fn len(&self) -> i64 {
        self.hinted_len().unwrap_or_else(|| self.search_len())
    }

    /// The length, if it is the hint or next to it, as it is after an append or a removal.
    #[inline(always)]
    pub fn hinted_len(&self) -> Option<i64> {
        let (array, hint) = (self.array(), self.header.extra.get() as usize);
        let filled = |at: usize| array.get(at).map(|slot| !slot.get().is_nil());
        let ends_at = |at: usize| filled(at).map_or(at == array.len() && self.hash.get().is_null(), |filled| !filled);
        let len = if filled(hint) == Some(true) {
            ends_at(hint + 1).then_some(hint + 1)?
        } else if hint == 0 || filled(hint - 1)? {
            return ends_at(hint).then_some(hint as i64);
        } else {
            (hint == 1 || filled(hint - 2)?).then_some(hint - 1)?
        };
        self.header.extra.set(len as u32);
        Some(len as i64)
    }

    #[inline(never)]
    fn search_len(&self) -> i64 {
        let size = self.array().len() as i64;
        let filled = |index: i64| !self.get_int(index).is_nil();
        // `low` is zero or filled, and `high` is not filled.
        let (mut low, mut high) = (0, size);
        if size == 0 || filled(size) {
            (low, high) = (size, size + 1);
            while filled(high) {
                if high == i64::MAX {
                    return high;
                }
                (low, high) = (high, high.saturating_mul(2));
            }
        }
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            if filled(middle) { low = middle } else { high = middle }
        }
        self.header.extra.set(low.min(size) as u32);
        low
    }

    pub(super) fn elements_in_use(&self) -> impl Iterator<Item = usize> {
        self.array().iter().enumerate().filter(|(_, slot)| !slot.get().is_nil()).map(|(at, _)| at + 1)
    }
}

impl Gc<Table> {
    /// `rawset` with an integer.
    #[inline(always)]
    pub fn set_int(self, heap: &mut Heap, index: i64, value: Value) -> Result<(), OutOfMemory> {
        let Some(slot) = self.array_slot(index) else { return self.set_outside_array(heap, index, value) };
        slot.set(value);
        heap.barrier_for(self, value);
        Ok(())
    }

    #[inline(never)]
    fn set_outside_array(self, heap: &mut Heap, index: i64, value: Value) -> Result<(), OutOfMemory> {
        let size = self.array().len();
        let hashed = self.find_int(index);
        if index == 0 && hashed.is_none() && !value.is_nil() {
            self.add_zero(heap)?;
            return self.set_outside_array(heap, index, value);
        }
        let appends = index as usize == size + 1 && size < LARGEST_ARRAY && hashed.is_none() && !value.is_nil();
        if appends && self.elements_in_use().count() * 2 >= size {
            self.resize_array(heap, (size * 2).clamp(FIRST_SIZE, LARGEST_ARRAY))?;
            return self.set_int(heap, index, value);
        }
        self.store_hashed(heap, hashed, Value::int(index), value)
    }

    /// Moves the array up, to make a slot for the key 0.
    fn add_zero(self, heap: &mut Heap) -> Result<(), OutOfMemory> {
        heap.before_moving(self);
        let (run, size) = self.array_run();
        // SAFETY: the table holds the only pointer to its array, and the new run has one more slot.
        unsafe {
            let run = heap.resize_values(run, self.owns(run, size), size, size + 1)?;
            run.copy_to(run.add(1), size);
            run.write(Value::NIL);
            self.array.set(run.add(1));
        }
        self.zero_slots.set(1);
        Ok(())
    }

    /// Ends a constructor: takes away the element that it had room for after `last`, if that is all that follows.
    pub fn drop_spare_element(self, heap: &mut Heap, last: usize) -> Result<(), OutOfMemory> {
        let is_spare = matches!(&self.array()[last..], [only] if only.get().is_nil());
        if is_spare { self.resize_array(heap, last) } else { Ok(()) }
    }

    /// Stores `values` from index `first` on, in the array part.
    pub fn set_range(self, heap: &mut Heap, first: usize, values: &[Value]) -> Result<(), OutOfMemory> {
        let last = first - 1 + values.len();
        self.reserve_array(heap, last)?;
        for (slot, value) in self.array()[first - 1..].iter().zip(values) {
            // SAFETY: a reference to a value holds one.
            slot.set(unsafe { Value::load(value) });
        }
        self.header.extra.set(last as u32);
        heap.barrier_for_all(self, values.iter().copied());
        Ok(())
    }

    /// Makes the array part cover indices 1 to `size`.
    #[inline]
    pub fn reserve_array(self, heap: &mut Heap, size: usize) -> Result<(), OutOfMemory> {
        match size {
            _ if size <= self.array().len() => Ok(()),
            ..=LARGEST_ARRAY => self.resize_array(heap, size),
            _ => Err(OutOfMemory),
        }
    }

    /// Elements past a smaller size must have been copied to the hash part.
    pub(super) fn resize_array(self, heap: &mut Heap, size: usize) -> Result<(), OutOfMemory> {
        heap.before_moving(self);
        let ((run, length), old) = (self.array_run(), self.array().len());
        let before = length - old;
        // SAFETY: the table holds the only pointer to its array, and the new part is set to nil, which is all zeros.
        unsafe {
            let array = heap.resize_values(run, self.owns(run, length), length, before + size)?.add(before);
            if let Some(added) = size.checked_sub(old) {
                array.add(old).write_bytes(0, added);
            }
            self.array.set(array);
        }
        self.array_size.set(size as u32);
        self.header.extra.set(self.header.extra.get().min(size as u32));
        if size > old {
            self.move_integers_to_array(heap);
        }
        Ok(())
    }
}
