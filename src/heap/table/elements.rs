//! Operations on the elements of a table's array part, by value. None grows the array or depends on a metatable.
//!
//! A range of elements is a `Range<usize>` of offsets from the first element, which has the key 1.

use std::cell::Cell;
use std::ops::Range;

use super::Table;
use crate::heap::{Gc, Header, Heap, Value};

/// The type of all elements in a range. Elements of one kind that compare equal are indistinguishable, so every
/// sorting algorithm gives the same result.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ElementKind {
    Int,
    /// Neither NaN nor negative zero.
    Float,
    String,
}

impl Table {
    /// How many elements the array part has, nils included.
    #[inline(always)]
    pub fn array_size(&self) -> usize {
        self.array().len()
    }

    /// Whether the key `index` is in the array part.
    #[inline(always)]
    pub fn is_in_array(&self, index: i64) -> bool {
        self.array_slot(index).is_some()
    }

    /// Whether the key 0 has its slot before the array part.
    #[inline(always)]
    pub fn has_zero_slot(&self) -> bool {
        !self.zero().is_empty()
    }

    /// The range of the `count` elements from the key `first` on, if all are in the array part.
    #[inline(always)]
    pub fn find_element_range(&self, first: i64, count: usize) -> Option<Range<usize>> {
        let start = (first as usize).wrapping_sub(1);
        (count <= self.array_size().checked_sub(start)?).then(|| start..start + count)
    }

    /// The element at `offset`. Panics if that is outside the array part.
    #[inline(always)]
    pub fn get_element(&self, offset: usize) -> Value {
        self.array()[offset].get()
    }

    /// Appends the elements in `range` to `output`.
    #[inline]
    pub fn append_elements_to(&self, range: Range<usize>, output: &mut Vec<Value>) {
        output.extend(self.array()[range].iter().map(Cell::get));
    }

    /// The kind of the elements in `range`, if they have a common one.
    pub fn get_element_kind(&self, range: Range<usize>) -> Option<ElementKind> {
        let elements = &self.array()[range];
        let all = |test: fn(Value) -> bool| elements.iter().all(|element| test(element.get()));
        if all(|value| value.as_int().is_some()) {
            Some(ElementKind::Int)
        } else if all(|value| value.as_float().is_some_and(|float| !float.is_nan()) && !value.is((-0.0).into())) {
            Some(ElementKind::Float)
        } else {
            all(|value| value.as_string().is_some()).then_some(ElementKind::String)
        }
    }
}

impl Gc<Table> {
    /// Overwrites the element with the key `index` and returns `true`, if it is in the array part, the table is not
    /// frozen, and either the element is not nil or `can_fill_hole` returns `true`.
    #[inline(always)]
    pub fn try_set_element(self, heap: &mut Heap, index: i64, value: Value, can_fill_hole: impl Fn() -> bool) -> bool {
        let Some(element) = self.array_slot(index) else { return false };
        if self.is_frozen() || element.get().is_nil() && !can_fill_hole() {
            return false;
        }
        element.set(value);
        if self.header.has(Header::CLEAN) && value.is_reference() {
            std::hint::cold_path();
            heap.barrier_for(self, value);
        }
        true
    }

    /// Copies the elements of `source` in `range` over this table's, from the offset `start` on. The ranges may overlap.
    #[inline]
    #[expect(unsafe_code)]
    pub fn copy_elements(self, heap: &mut Heap, start: usize, source: Gc<Table>, range: Range<usize>) {
        let from = &source.array()[range];
        let to = &self.array()[start..][..from.len()];
        heap.barrier_for_all(self, from.iter().map(Cell::get));
        // SAFETY: both slices have the same length, and cells may be written through a shared reference.
        unsafe { std::ptr::copy(from.as_ptr(), to.as_ptr().cast_mut(), from.len()) };
    }

    /// Exchanges the elements at two offsets.
    #[inline(always)]
    pub fn swap_elements(self, heap: &mut Heap, left: usize, right: usize) {
        let (left, right) = (&self.array()[left], &self.array()[right]);
        left.swap(right);
        if left.get().is_reference() || right.get().is_reference() {
            heap.barrier(self.erase());
        }
    }

    /// Sorts the elements in `range` in ascending order. `kind` is what [`Table::get_element_kind`] returned for it.
    pub fn sort_elements(self, heap: &mut Heap, range: Range<usize>, kind: ElementKind) {
        let elements = &self.array()[range];
        // It maps a float's bits to an integer in the same order, and is its own inverse.
        let flip_negative = |bits: i64| bits ^ (bits >> 63 & i64::MAX);
        match kind {
            ElementKind::Int => sort_numbers(elements, |bits| bits, Value::int),
            ElementKind::Float => {
                sort_numbers(elements, flip_negative, |key| Value::float(f64::from_bits(flip_negative(key) as u64)));
            }
            ElementKind::String => {
                let mut strings = Vec::with_capacity(elements.len());
                strings.extend(elements.iter().filter_map(|element| element.get().as_string()));
                strings.sort_unstable_by(|left, right| left.compare(*right));
                elements.iter().zip(strings).for_each(|(element, string)| element.set(string.into()));
                heap.barrier(self.erase());
            }
        }
    }
}

/// Sorts by the key that `to_key` computes from each payload. `from_key` returns the element that has a key.
fn sort_numbers(elements: &[Cell<Value>], to_key: impl Fn(i64) -> i64, from_key: impl Fn(i64) -> Value) {
    let mut keys: smallvec::SmallVec<i64, 32> =
        elements.iter().map(|element| to_key(element.get().payload() as i64)).collect();
    keys.sort_unstable();
    elements.iter().zip(&keys).for_each(|(element, &key)| element.set(from_key(key)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_table(heap: &mut Heap, values: &[impl Into<Value> + Copy]) -> Gc<Table> {
        heap.new_sequence(&values.iter().map(|&value| value.into()).collect::<Vec<_>>()).unwrap()
    }

    fn get_numbers(table: Gc<Table>) -> Vec<f64> {
        (0..table.array_size()).map(|offset| table.get_element(offset).as_number().unwrap()).collect()
    }

    #[test]
    fn element_range_must_lie_in_array_part() {
        let mut heap = Heap::new();
        let table = create_table(&mut heap, &[1, 2, 3_i64]);
        assert_eq!(table.find_element_range(2, 2), Some(1..3));
        assert_eq!(table.find_element_range(4, 0), Some(3..3));
        for (first, count) in [(0, 1), (2, 3), (5, 0), (i64::MIN, 1), (1, usize::MAX)] {
            assert_eq!(table.find_element_range(first, count), None);
        }
    }

    #[test]
    fn overlapping_copy_works_in_both_directions() {
        let mut heap = Heap::new();
        let table = create_table(&mut heap, &[1, 2, 3, 4_i64]);
        table.copy_elements(&mut heap, 1, table, 0..3);
        assert_eq!(get_numbers(table), [1.0, 1.0, 2.0, 3.0]);
        table.copy_elements(&mut heap, 0, table, 1..4);
        assert_eq!(get_numbers(table), [1.0, 2.0, 3.0, 3.0]);
    }

    #[test]
    fn floats_sort_numerically() {
        let mut heap = Heap::new();
        let table = create_table(&mut heap, &[0.5, -1.0, f64::INFINITY, -2.5, 0.0]);
        assert_eq!(table.get_element_kind(0..5), Some(ElementKind::Float));
        table.sort_elements(&mut heap, 0..5, ElementKind::Float);
        assert_eq!(get_numbers(table), [-2.5, -1.0, 0.0, 0.5, f64::INFINITY]);
        assert_eq!(create_table(&mut heap, &[0.0, -0.0]).get_element_kind(0..2), None);
    }
}
