//! Functions as values, and the boxes that hold the variables they capture.

#![expect(unsafe_code)]

use std::cell::Cell;

use super::object::PermanentObject;
use super::{Aspect, Gc, Header, Heap, Kind, Object, Opaque, Value};

/// A captured variable. The frame that declares it and every closure that captures it share the box.
#[repr(C)]
pub struct Upvalue {
    pub header: Header,
    value: Cell<Value>,
}

impl Upvalue {
    pub const VALUE_OFFSET: usize = std::mem::offset_of!(Upvalue, value);
}

impl Gc<Upvalue> {
    #[inline(always)]
    pub fn value(self) -> Value {
        // SAFETY: the cell holds a value.
        unsafe { Value::load(self.value.as_ptr()) }
    }

    #[inline(always)]
    pub fn set(self, heap: &mut Heap, value: Value) {
        if !self.try_set(value) {
            if self.header.has(Header::WATCHED) && !self.value().is(value) {
                heap.changed(self.erase(), Aspect::Contents);
            }
            heap.barrier(self.erase());
            self.value.set(value);
        }
    }

    /// Stores `value` unless the collector or a compiler must hear of it.
    #[inline(always)]
    pub fn try_set(self, value: Value) -> bool {
        let plain = !self.header.has(Header::GUARDED);
        if plain {
            self.value.set(value);
        }
        plain
    }
}

/// What the box of a closure's body may hold.
///
/// # Safety
/// The type is the runtime's `Body`, or is `repr(C)` and starts with one.
pub unsafe trait ClosureBody {}

/// A box that holds a [`ClosureBody`].
#[derive(Clone, Copy)]
pub struct BodyRef(Gc<Object>);

impl BodyRef {
    #[inline(always)]
    pub const fn new<T: ClosureBody>(body: Gc<Opaque<T>>) -> BodyRef {
        BodyRef(body.erase())
    }
}

/// A body, which the runtime defines, followed by its upvalues.
#[repr(C)]
pub struct Closure {
    pub header: Header,
    pub body: Gc<Object>,
}

impl Closure {
    pub const BODY_OFFSET: usize = std::mem::offset_of!(Closure, body);
    pub const UPVALUES_OFFSET: usize = size_of::<Closure>();

    /// A closure without upvalues, for a `static`.
    pub const fn new_permanent<T: ClosureBody>(body: &'static Opaque<T>) -> Closure {
        Closure { header: Header::permanent(Kind::Closure), body: Gc::from_static(body).erase() }
    }
}

// SAFETY: it is `repr(C)`, and its constructors write the header.
unsafe impl PermanentObject for Closure {}

impl Gc<Closure> {
    #[inline(always)]
    pub fn get_body(self) -> BodyRef {
        BodyRef(self.body)
    }

    #[inline(always)]
    fn upvalue_cells(&self) -> &[Cell<Gc<Upvalue>>] {
        // SAFETY: the header counts the upvalues that follow the closure.
        unsafe { std::slice::from_raw_parts(self.as_ptr().add(1).cast(), self.upvalue_count()) }
    }

    #[inline(always)]
    pub fn upvalue_count(self) -> usize {
        self.header.extra.get() as usize
    }

    /// Panics unless `index` is below [`Gc::upvalue_count`].
    #[inline(always)]
    pub fn get_upvalue(self, index: usize) -> Gc<Upvalue> {
        self.upvalue_cells()[index].get()
    }

    /// # Safety
    /// `index` is below [`Gc::upvalue_count`].
    #[inline(always)]
    pub unsafe fn get_upvalue_unchecked(self, index: usize) -> Gc<Upvalue> {
        // SAFETY: the caller guarantees that `index` is in bounds.
        unsafe { self.upvalue_cells().get_unchecked(index).get() }
    }

    #[inline(always)]
    pub fn iter_upvalues(self) -> impl ExactSizeIterator<Item = Gc<Upvalue>> {
        // SAFETY: a closure's upvalue count never changes.
        (0..self.upvalue_count()).map(move |index| unsafe { self.get_upvalue_unchecked(index) })
    }

    /// Makes this closure share another's variable.
    pub fn join_upvalue(self, heap: &mut Heap, index: usize, upvalue: Gc<Upvalue>) {
        if self.header.has(Header::WATCHED) {
            heap.changed(self.erase(), Aspect::Contents);
        }
        self.upvalue_cells()[index].set(upvalue);
        heap.barrier(self.erase());
    }
}

impl Heap {
    #[inline(always)]
    pub fn new_upvalue(&mut self, value: Value) -> Gc<Upvalue> {
        let (cell, words) = self.allocate(size_of::<Upvalue>());
        // SAFETY: the cell is fresh and large enough.
        unsafe {
            cell.cast::<Upvalue>()
                .write(Upvalue { header: Header::new(Kind::Upvalue, words, 0), value: Cell::new(value) });
            Gc::from_address(cell as usize)
        }
    }

    /// A closure over `count` upvalues, each given by `upvalue` from its index.
    #[inline(always)]
    pub fn new_function(
        &mut self,
        BodyRef(body): BodyRef,
        count: usize,
        mut upvalue: impl FnMut(&mut Heap, usize) -> Gc<Upvalue>,
    ) -> Gc<Closure> {
        let (cell, words) = self.allocate(size_of::<Closure>() + count * size_of::<Gc<Upvalue>>());
        let closure = cell.cast::<Closure>();
        // SAFETY: the cell is fresh and large enough, and nothing reads it before the next poll.
        unsafe {
            closure.write(Closure { header: Header::new(Kind::Closure, words, count as u32), body });
            for index in 0..count {
                closure.add(1).cast::<Gc<Upvalue>>().add(index).write(upvalue(self, index));
            }
            Gc::from_address(cell as usize)
        }
    }
}
