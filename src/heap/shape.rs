//! Shapes: the ordered names of a table's fields, shared by tables that gained the same names in the same order.
//!
//! A shape holds keys only, never values or a metatable. Shapes live as long as their heap, so a cache can hold one
//! without keeping anything else alive. Only strings that programs spell as names enter shapes, and their total size
//! is capped; every other key goes to a table's hash part.

#![expect(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr::NonNull;
use std::rc::Rc;

use hashbrown::{HashMap, HashTable};

use super::{AliasedBox, Event, Gc, Header, Heap, Str};

/// Computed keys make new shapes only for tables this small, and only from shapes with few successors: past either
/// the table is a dictionary whose keys happen to be names.
const MOST_COMPUTED_FIELDS: usize = 96;
const MOST_COMPUTED_SUCCESSORS: u32 = 48;
/// Past this, tables use their hash parts for names that have no shape yet.
const MOST_BYTES: usize = 32 << 20;
/// Up to this many names, comparing addresses in order beats hashing.
const LONGEST_SCAN: usize = 8;
/// How far ahead a shape predicts that its tables will grow.
const FORESIGHT: u32 = 12;

/// The names of a chain of shapes, each of which uses a prefix.
#[derive(Default)]
struct Keys {
    names: Vec<Gc<Str>>,
    slots: HashTable<(Gc<Str>, u32)>,
}

impl Keys {
    fn push(&mut self, name: Gc<Str>) {
        self.names.push(name);
        if self.names.len() > LONGEST_SCAN {
            for (slot, &name) in self.names.iter().enumerate().skip(self.slots.len()) {
                self.slots.insert_unique(name.content_hash(), (name, slot as u32), |entry| entry.0.content_hash());
            }
        }
    }
}

#[repr(C)]
pub struct Shape {
    /// One bit for each [`Event`] that a table of this shape may hold.
    events: u32,
    len: u32,
    /// Whether the table's hash part may hold short strings, so that a name's absence here proves nothing.
    open: bool,
    /// The most fields that a near successor has.
    expected: Cell<u32>,
    successors: Cell<u32>,
    /// The last transition taken, which is nearly always the next one too.
    recent: Cell<Option<(Gc<Str>, ShapeRef)>>,
    parent: Option<ShapeRef>,
    keys: Rc<UnsafeCell<Keys>>,
}

/// A shape of a live heap. It compares by identity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct ShapeRef(NonNull<Shape>);

impl std::ops::Deref for ShapeRef {
    type Target = Shape;

    #[inline(always)]
    fn deref(&self) -> &Shape {
        // SAFETY: shapes are freed only with their heap.
        unsafe { self.0.as_ref() }
    }
}

impl ShapeRef {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// # Safety
    /// `address` came from [`ShapeRef::address`], and the heap is alive.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> ShapeRef {
        // SAFETY: a shape's address is not null.
        ShapeRef(unsafe { NonNull::new_unchecked(address as *mut Shape) })
    }
}

impl Shape {
    /// Room for the globals of a large program.
    pub const MOST_FIELDS: usize = 1024;
    pub const EVENTS_OFFSET: usize = std::mem::offset_of!(Shape, events);

    #[inline(always)]
    fn keys(&self) -> &Keys {
        // SAFETY: keys change only in `Heap::extend_shape`, while no reference to them is held.
        unsafe { &*self.keys.get() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// How many fields to make room for. It is at least [`Shape::len`].
    #[inline(always)]
    pub fn expected_len(&self) -> usize {
        self.expected.get() as usize
    }

    #[inline(always)]
    pub fn may_hold(&self, event: Event) -> bool {
        self.events & (1 << event as u32) != 0
    }

    #[inline(always)]
    pub fn name(&self, slot: usize) -> Gc<Str> {
        self.keys().names[slot]
    }

    #[inline]
    pub fn slot(&self, name: Gc<Str>) -> Option<usize> {
        let keys = self.keys();
        if self.len() <= LONGEST_SCAN {
            return keys.names[..self.len()].iter().position(|&key| key == name);
        }
        let &(_, slot) = keys.slots.find(super::string::spread(name.header.extra.get().into()), |e| e.0 == name)?;
        (slot < self.len).then_some(slot as usize)
    }
}

pub(super) struct Shapes {
    /// The owners of what each [`ShapeRef`] points to.
    all: Vec<AliasedBox<Shape>>,
    /// Keyed by the name added, or by none for the step to the open twin.
    transitions: HashMap<(ShapeRef, Option<Gc<Str>>), ShapeRef>,
    pub(super) empty: ShapeRef,
    bytes: usize,
}

fn allocate_shape(
    keys: Rc<UnsafeCell<Keys>>,
    len: u32,
    events: u32,
    open: bool,
    parent: Option<ShapeRef>,
) -> AliasedBox<Shape> {
    let (expected, successors, recent) = (Cell::new(len), Cell::new(0), Cell::new(None));
    AliasedBox::new(Box::new(Shape { events, len, open, expected, successors, recent, parent, keys }))
}

impl Default for Shapes {
    fn default() -> Shapes {
        let owner = allocate_shape(Rc::default(), 0, 0, false, None);
        Shapes { empty: ShapeRef(owner.as_non_null()), all: vec![owner], transitions: HashMap::new(), bytes: 0 }
    }
}

impl Heap {
    pub fn empty_shape(&self) -> ShapeRef {
        self.shapes.empty
    }

    /// The shape of a constructor that spells out `names`, as far as they fit in one.
    #[inline]
    pub fn shape_of(&mut self, names: impl IntoIterator<Item = Gc<Str>>) -> ShapeRef {
        let mut shape = self.shapes.empty;
        for name in names {
            if name.is_short() && shape.slot(name).is_none() {
                let Some(longer) = self.shape_with(shape, name, false) else { break };
                shape = longer;
            }
        }
        shape
    }

    /// The shape with `name` after the fields of `shape`, which lacks it; none if `name` belongs in the hash part.
    /// `computed` tells a key that a script computed from one that it spelt out.
    #[inline]
    pub fn shape_with(&mut self, shape: ShapeRef, name: Gc<Str>, computed: bool) -> Option<ShapeRef> {
        if let Some((recent, successor)) = shape.recent.get()
            && recent == name
        {
            return Some(successor);
        }
        if computed && (shape.open || !name.header.has(Header::NAME)) {
            return None;
        }
        let successor = match self.shapes.transitions.get(&(shape, Some(name))) {
            Some(&successor) => successor,
            None => self.extend_shape(shape, name, computed)?,
        };
        shape.recent.set(Some((name, successor)));
        Some(successor)
    }

    #[cold]
    fn extend_shape(&mut self, shape: ShapeRef, name: Gc<Str>, computed: bool) -> Option<ShapeRef> {
        let crowded = shape.len() >= MOST_COMPUTED_FIELDS || shape.successors.get() >= MOST_COMPUTED_SUCCESSORS;
        if shape.len() >= Shape::MOST_FIELDS
            || self.shapes.bytes >= MOST_BYTES.min(self.limit / 8)
            || (computed && crowded)
        {
            return None;
        }
        name.mark_as_name();
        name.header.mark.set(Header::PERMANENT);
        let mut names_added = 1;
        let mut keys = shape.keys.clone();
        if shape.len == 0 || shape.keys().names.len() > shape.len() {
            let mut copy = Keys::default();
            shape.keys().names[..shape.len()].iter().for_each(|&name| copy.push(name));
            keys = Rc::new(UnsafeCell::new(copy));
            names_added += shape.len();
        }
        // SAFETY: no reference to the keys is held, and the shapes that share them use only a prefix.
        unsafe { (*keys.get()).push(name) };
        let events = shape.events | self.names.as_event(name).map_or(0, |event| 1 << event as u32);
        let successor = allocate_shape(keys, shape.len + 1, events, shape.open, Some(shape));
        shape.successors.set(shape.successors.get() + u32::from(computed));
        for ancestor in std::iter::successors(Some(shape), |shape| shape.parent).take(FORESIGHT as usize) {
            if ancestor.len > 0 {
                ancestor.expected.set(ancestor.expected.get().max(shape.len + 1));
            }
        }
        Some(self.register_shape((shape, Some(name)), successor, names_added))
    }

    /// The twin of `shape` for tables that keep short strings in their hash part too.
    pub(super) fn open_shape(&mut self, shape: ShapeRef) -> ShapeRef {
        match self.shapes.transitions.get(&(shape, None)) {
            Some(&twin) => twin,
            None => {
                self.register_shape((shape, None), allocate_shape(shape.keys.clone(), shape.len, !0, true, None), 0)
            }
        }
    }

    fn register_shape(
        &mut self,
        step: (ShapeRef, Option<Gc<Str>>),
        owner: AliasedBox<Shape>,
        names: usize,
    ) -> ShapeRef {
        let shape = ShapeRef(owner.as_non_null());
        // A shape, its transition, and each name in a list and a hash table.
        let bytes = size_of::<Shape>() + 48 + names * 32;
        self.shapes.bytes += bytes;
        self.add_external(bytes);
        self.shapes.all.push(owner);
        self.shapes.transitions.insert(step, shape);
        shape
    }
}
