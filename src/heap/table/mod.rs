//! Tables. Each has three parts: fields laid out by a shape, an array, and a hash table for all other keys.
//!
//! A key is in at most one part, and integers from 1 to the array's size are always in the array. The key 0 has a slot
//! just before them once it has been assigned. Deleting a key only writes nil, so nothing moves during a traversal.
//!
//! No reference or pointer to a slot leaves this module: callers read and write by value, here and in [`elements`].
//! The one exception is compiled code, whose contract is [`layout`].

#![expect(unsafe_code)]

mod array;
mod elements;
mod hash;
pub mod layout;
#[deny(unsafe_code)]
mod trace;
#[deny(unsafe_code)]
mod weak;

use std::cell::Cell;
use std::ptr;

use super::{Aspect, Event, Gc, Header, Heap, Kind, Names, OutOfMemory, Shape, ShapeRef, Str, Value, tag};
pub use elements::ElementKind;
use hash::HashPart;
use layout::MAX_INLINE_VALUES;
pub(super) use weak::{CandidateList, WeakScan};

/// The header's spare word is a hint of the length.
#[repr(C)]
pub struct Table {
    pub header: Header,
    shape: Cell<ShapeRef>,
    metatable: Cell<Option<Gc<Table>>>,
    /// As many as the shape has names are initialized.
    fields: Cell<*mut Value>,
    /// All `array_size` are initialized.
    array: Cell<*mut Value>,
    array_size: Cell<u32>,
    field_capacity: Cell<u16>,
    /// 1 if the array's run starts with a slot for the key 0, and otherwise 0.
    zero_slots: Cell<u16>,
    hash: Cell<*mut HashPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreError {
    NilKey,
    NanKey,
    Frozen,
    OutOfMemory,
}

impl From<OutOfMemory> for StoreError {
    fn from(_: OutOfMemory) -> StoreError {
        StoreError::OutOfMemory
    }
}

impl Table {
    #[inline(always)]
    pub fn shape(&self) -> ShapeRef {
        self.shape.get()
    }

    #[inline(always)]
    pub fn metatable(&self) -> Option<Gc<Table>> {
        self.metatable.get()
    }

    #[inline(always)]
    pub fn is_frozen(&self) -> bool {
        self.header.has(Header::FROZEN)
    }

    /// Only for `Vm::freeze_table`, which also tells the compiler.
    pub fn mark_as_frozen(&self) {
        self.header.set(Header::FROZEN);
    }

    /// Whether it holds some chunk's globals, which are expected to change rarely.
    pub fn is_environment(&self) -> bool {
        self.header.has(Header::ENVIRONMENT)
    }

    pub fn mark_as_environment(&self) {
        self.header.set(Header::ENVIRONMENT);
    }

    #[inline(always)]
    fn fields(&self) -> &[Cell<Value>] {
        // SAFETY: the shape's slots are initialized.
        unsafe { std::slice::from_raw_parts(self.fields.get().cast(), self.shape().len()) }
    }

    /// The field in `slot` of the table's shape.
    #[inline(always)]
    pub fn field(&self, slot: usize) -> Value {
        read(&self.fields()[slot])
    }

    /// As [`Table::field`], without the bounds check.
    ///
    /// # Safety
    /// `slot` is in the table's shape.
    #[inline(always)]
    pub unsafe fn get_field_unchecked(&self, slot: usize) -> Value {
        // SAFETY: the shape's slots are initialized, and the caller guarantees that `slot` is one of them.
        unsafe { Value::load(self.fields.get().add(slot)) }
    }

    /// Overwrites the field in `slot` if `can_replace` accepts its old value, and returns whether it did. It runs
    /// neither the write barrier nor watchpoints.
    ///
    /// # Safety
    /// `slot` is in the table's shape, and `can_replace` does not change the table. If the table has a flag of
    /// [`Header::GUARDED`], `can_replace` returns `true` only if the old value and `value` are both numbers.
    #[inline(always)]
    pub unsafe fn try_set_field_unchecked(
        &self,
        slot: usize,
        value: Value,
        can_replace: impl FnOnce(Value) -> bool,
    ) -> bool {
        // SAFETY: the shape's slots are initialized, and the caller guarantees that `slot` is one of them.
        let field = unsafe { &*self.fields.get().add(slot).cast::<Cell<Value>>() };
        let is_accepted = can_replace(field.get());
        if is_accepted {
            field.set(value);
        }
        is_accepted
    }

    #[inline(always)]
    fn find_name(&self, name: Gc<Str>) -> Option<&Cell<Value>> {
        let slot = name.header.has(Header::NAME).then(|| self.shape().slot(name)).flatten();
        match slot {
            Some(slot) => Some(&self.fields()[slot]),
            None => self.find_string(name),
        }
    }

    /// Where the key's value is, which may be nil.
    #[inline]
    fn find(&self, key: Value) -> Option<&Cell<Value>> {
        self.find_inline(key)
    }

    /// As [`Table::find`], for a caller that does nothing else.
    #[inline(always)]
    fn find_inline(&self, key: Value) -> Option<&Cell<Value>> {
        if let Some(name) = key.as_string() {
            return self.find_name(name);
        }
        match key.as_whole() {
            Some(index) => self.array_slot(index).or_else(|| self.find_int(index)),
            None => self.find_other(key),
        }
    }

    /// `rawget` with a string.
    #[inline]
    pub fn get_name(&self, name: Gc<Str>) -> Value {
        self.find_name(name).map_or(Value::NIL, read)
    }

    /// `rawget`.
    #[inline]
    pub fn raw_get(&self, key: Value) -> Value {
        self.find(key).map_or(Value::NIL, read)
    }

    /// This metatable's entry for `event`, or nil.
    #[inline(always)]
    pub fn handler(&self, names: &Names, event: Event) -> Value {
        if self.shape().may_hold(event) { self.get_name(names.event(event)) } else { Value::NIL }
    }

    /// The first entry at or after `position`, and the position after it. Positions start at zero.
    #[inline(always)]
    pub fn entry_from(&self, position: usize) -> Option<(usize, Value, Value)> {
        let (array, fields) = (self.array(), self.fields());
        let first = |values: &[Cell<Value>], from| {
            (from..values.len()).map(|at| (at, read(&values[at]))).find(|it| !it.1.is_nil())
        };
        if let Some((at, value)) = first(array, position) {
            return Some((at + 1, Value::int(at as i64 + 1), value));
        }
        if let Some((slot, value)) = first(fields, position.saturating_sub(array.len())) {
            return Some((array.len() + slot + 1, self.shape().name(slot).into(), value));
        }
        let before = array.len() + fields.len() + 1;
        if let Some(zero) = self.zero().iter().find(|slot| position < before && !slot.get().is_nil()) {
            return Some((before, Value::int(0), read(zero)));
        }
        let (bucket, key, value) = self.hash_entry_from(position.saturating_sub(before))?;
        Some((before + bucket + 1, key, value))
    }

    /// The position after `key`, which may have been deleted since it was visited. None if it was never a key.
    pub fn position_after(&self, key: Value) -> Option<usize> {
        if key.is_nil() {
            return Some(0);
        }
        let key = key.as_whole().map_or(key, Value::int);
        let (array, shape) = (self.array().len(), self.shape());
        if let Some(index) = key.as_int().filter(|&index| self.array_slot(index).is_some()) {
            return Some(index as usize);
        }
        if key.as_int() == Some(0) {
            return self.zero().first().map(|_| array + shape.len() + 1);
        }
        let slot = key.as_string().filter(|name| name.is_short()).and_then(|name| shape.slot(name));
        Some(array + slot.or_else(|| Some(shape.len() + 1 + self.bucket_of(key)?))? + 1)
    }

    pub fn entries(&self) -> impl Iterator<Item = (Value, Value)> {
        std::iter::successors(self.entry_from(0), |entry| self.entry_from(entry.0)).map(|(_, key, value)| (key, value))
    }

    /// Whether `run`, with room for `length` values, is the table's to free: not empty, and not in its own cell.
    #[inline(always)]
    fn owns(&self, run: *mut Value, length: usize) -> bool {
        length > 0 && (run as usize).wrapping_sub(ptr::from_ref(self) as usize) >= self.header.words as usize * 8
    }
}

#[inline(always)]
fn read(slot: &Cell<Value>) -> Value {
    // SAFETY: the cell holds a value.
    unsafe { Value::load(slot.as_ptr()) }
}

impl Gc<Table> {
    /// Sets the metatable, and marks the table for finalization if that has a `__gc`.
    #[inline]
    pub fn set_metatable(self, heap: &mut Heap, metatable: Option<Gc<Table>>) {
        if self.header.has(Header::WATCHED) && self.metatable() != metatable {
            heap.changed(self.erase(), Aspect::Metatable);
        }
        heap.barrier(self.erase());
        self.metatable.set(metatable);
        heap.note_finalizer(self.erase(), self.into(), metatable);
    }

    /// Gives a new table the metatable that it was given while it was virtual, when that had no `__gc`.
    pub fn restore_metatable(self, metatable: Option<Gc<Table>>) {
        assert!(!self.header.has(Header::CLEAN), "a table that the collector has traced needs the write barrier");
        self.metatable.set(metatable);
    }

    /// `rawset`.
    #[inline]
    pub fn raw_set(self, heap: &mut Heap, key: Value, value: Value) -> Result<(), StoreError> {
        if self.is_frozen() {
            return Err(StoreError::Frozen);
        }
        if let Some(name) = key.as_string() {
            return Ok(self.store_string(heap, name, value, true)?);
        }
        match key.as_whole() {
            Some(index) => Ok(self.set_int(heap, index, value)?),
            None if key.is_nil() => Err(StoreError::NilKey),
            None if key.as_float().is_some_and(f64::is_nan) => Err(StoreError::NanKey),
            None => Ok(self.store_hashed(heap, self.find_other(key), key, value)?),
        }
    }

    /// `rawset` with a name that a program spells out, which makes it a field.
    #[inline]
    pub fn set_name(self, heap: &mut Heap, name: Gc<Str>, value: Value) -> Result<(), OutOfMemory> {
        name.mark_as_name();
        self.store_string(heap, name, value, false)
    }

    /// Overwrites the value of `name` and returns `true`, unless it is nil or the table is watched or frozen.
    #[inline(always)]
    pub fn replace_name(self, heap: &mut Heap, name: Gc<Str>, value: Value) -> bool {
        let can_replace =
            |slot: &&Cell<Value>| !slot.get().is_nil() && !self.header.has(Header::WATCHED | Header::FROZEN);
        let Some(slot) = self.find_name(name).filter(can_replace) else { return false };
        slot.set(value);
        heap.barrier_for(self, value);
        true
    }

    fn store_string(self, heap: &mut Heap, name: Gc<Str>, value: Value, computed: bool) -> Result<(), OutOfMemory> {
        let shape = self.shape();
        if name.header.has(Header::NAME)
            && let Some(slot) = shape.slot(name)
        {
            self.set_field(heap, slot, value);
            return Ok(());
        }
        if self.header.has(Header::WATCHED) {
            heap.changed(self.erase(), Aspect::Field(name));
        }
        let hashed = self.find_string(name);
        if hashed.is_none() && name.is_short() && !value.is_nil() {
            match heap.shape_with(shape, name, computed) {
                Some(successor) => return self.add_field(heap, successor, value),
                None if !shape.is_open() => self.shape.set(heap.open_shape(shape)),
                None => {}
            }
        }
        self.store_hashed(heap, hashed, name.into(), value)
    }

    /// Overwrites the field in `slot` of the table's shape.
    #[inline]
    pub fn set_field(self, heap: &mut Heap, slot: usize, value: Value) {
        let field = &self.fields()[slot];
        if self.header.has(Header::WATCHED) && !(field.get().is_number() && value.is_number()) && !field.get().is(value)
        {
            heap.changed(self.erase(), Aspect::Field(self.shape().name(slot)));
        }
        heap.barrier_for(self, value);
        field.set(value);
    }

    /// Appends the field that `successor` adds to the table's shape. The table must not be watched for that name.
    #[inline]
    pub fn add_field(self, heap: &mut Heap, successor: ShapeRef, value: Value) -> Result<(), OutOfMemory> {
        let slot = self.shape().len();
        assert_eq!(successor.len(), slot + 1);
        if slot == self.field_capacity.get() as usize {
            self.grow_fields(heap, successor)?;
        }
        heap.barrier_for(self, value);
        // SAFETY: there is room for the slot, and it is initialized before the shape covers it.
        unsafe { self.fields.get().add(slot).write(value) };
        self.shape.set(successor);
        Ok(())
    }

    /// Makes room for the fields of `successor`, and for those that are likely to follow.
    pub fn grow_fields(self, heap: &mut Heap, successor: ShapeRef) -> Result<(), OutOfMemory> {
        let (fields, old) = (self.fields.get(), usize::from(self.field_capacity.get()));
        let new = successor.expected_len().max(old * 3 / 2);
        // SAFETY: the table holds the only pointer to its fields.
        self.fields.set(unsafe { heap.resize_values(fields, self.owns(fields, old), old, new)? });
        self.field_capacity.set(new as u16);
        Ok(())
    }
}

impl Heap {
    pub fn new_table(&mut self) -> Gc<Table> {
        self.allocate_table(self.shapes.empty, 0, 0)
    }

    /// A table whose fields are those of `shape`, all nil, with room for `fields` in all and for `elements`.
    #[inline(always)]
    pub fn new_shaped_table(
        &mut self,
        shape: ShapeRef,
        fields: usize,
        elements: usize,
    ) -> Result<Gc<Table>, OutOfMemory> {
        assert!(fields >= shape.len(), "the field capacity is less than the shape's length");
        self.allocate_shaped_table(shape, fields, elements)
    }

    /// As [`Heap::new_shaped_table`], with room for the fields that tables of `shape` are expected to gain.
    #[inline(always)]
    pub fn new_constructor_table(&mut self, shape: ShapeRef, elements: usize) -> Result<Gc<Table>, OutOfMemory> {
        self.allocate_shaped_table(shape, shape.expected_len(), elements)
    }

    /// `fields` is at least the length of `shape`.
    #[inline(always)]
    fn allocate_shaped_table(
        &mut self,
        shape: ShapeRef,
        fields: usize,
        elements: usize,
    ) -> Result<Gc<Table>, OutOfMemory> {
        if fields + elements <= MAX_INLINE_VALUES {
            return Ok(self.allocate_table(shape, fields, elements));
        }
        self.new_large_table(shape, fields, elements)
    }

    #[inline(never)]
    fn new_large_table(&mut self, shape: ShapeRef, fields: usize, elements: usize) -> Result<Gc<Table>, OutOfMemory> {
        let fields = fields.min(Shape::MOST_FIELDS);
        let table = if fields <= MAX_INLINE_VALUES { self.allocate_table(shape, fields, 0) } else { self.new_table() };
        if fields > MAX_INLINE_VALUES {
            let run = self.allocate_values(fields)?;
            // SAFETY: the run has room for the shape's fields, and nil is all zeros.
            unsafe { run.write_bytes(0, shape.len()) };
            table.fields.set(run);
            table.field_capacity.set(fields as u16);
            table.shape.set(shape);
        }
        table.reserve_array(self, elements)?;
        table.header.extra.set(elements as u32);
        Ok(table)
    }

    /// A table that holds `values` from index 1.
    pub fn new_sequence(&mut self, values: &[Value]) -> Result<Gc<Table>, OutOfMemory> {
        let table = self.new_shaped_table(self.shapes.empty, 0, values.len())?;
        table.set_range(self, 1, values)?;
        Ok(table)
    }

    #[inline(always)]
    fn allocate_table(&mut self, shape: ShapeRef, fields: usize, elements: usize) -> Gc<Table> {
        let (cell, words) = self.allocate(size_of::<Table>() + (fields + elements) * size_of::<Value>());
        let table = cell.cast::<Table>();
        // SAFETY: the cell is fresh and has room for the table and the values after it.
        unsafe {
            let inline = table.add(1).cast::<Value>();
            table.write(Table {
                header: Header::new(Kind::Table, words, elements as u32),
                shape: Cell::new(shape),
                metatable: Cell::new(None),
                fields: Cell::new(inline),
                array: Cell::new(inline.add(fields)),
                array_size: Cell::new(elements as u32),
                field_capacity: Cell::new(fields as u16),
                zero_slots: Cell::new(0),
                hash: Cell::new(ptr::null_mut()),
            });
            // Volatile, since a call to `memset` costs more than these few stores.
            (0..fields + elements).for_each(|index| inline.add(index).write_volatile(Value::NIL));
            Gc::from_address(cell as usize)
        }
    }

    /// # Safety
    /// The table is dead, and is released once.
    #[inline(always)]
    pub(super) unsafe fn release_table(&mut self, table: Gc<Table>) {
        for (run, length) in [(table.fields.get(), table.field_capacity.get().into()), table.array_run()] {
            if table.owns(run, length) {
                // SAFETY: the run was allocated with this length.
                unsafe { self.free_values(run, length) };
            }
        }
        if !table.hash.get().is_null() {
            table.replace_hash(self, None);
        }
    }
}

const _: () = assert!(Shape::MOST_FIELDS * 3 / 2 <= u16::MAX as usize);
const _: () = assert!(tag::NIL == 0, "zeroed memory reads as nil");
