//! The header that every object starts with, references to objects, and boxes for what higher layers define.

#![expect(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::ptr::NonNull;

use super::{Heap, Marker, NoGc};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Kind {
    Free,
    Str,
    Table,
    Closure,
    Upvalue,
    Opaque,
}

#[repr(C)]
pub struct Header {
    pub(super) kind: Kind,
    /// Zero when young; otherwise the epoch (1 or 2) of the cycle that last reached it, or [`Header::PERMANENT`].
    pub(super) mark: Cell<u8>,
    pub(super) flags: Cell<u8>,
    /// The size of its cell in words, or zero for an object allocated on its own.
    pub(super) words: u8,
    /// A string's hash, a table's length hint, a closure's upvalue count.
    pub(super) extra: Cell<u32>,
}

impl Header {
    /// Marked in both epochs.
    pub(super) const PERMANENT: u8 = 3;

    /// Traced, and not written since. The barrier fires on it.
    pub const CLEAN: u8 = 1;
    /// Compiled code relies on something in it, so stores must look.
    pub const WATCHED: u8 = 2;
    /// It has an entry in the watch table.
    pub(super) const OBSERVED: u8 = 4;
    pub(super) const FINALIZABLE: u8 = 8;
    /// A string that some program uses as a member name, and that may therefore enter shapes.
    pub const NAME: u8 = 16;
    /// An unmarked key of an ephemeron whose value is pending. Only strings use this bit, for [`Header::NAME`].
    pub(super) const AWAITED: u8 = Self::NAME;
    /// A long string whose hash has been computed.
    pub(super) const HASHED: u8 = 32;
    /// A table that was so large when it was last traced that the barrier lists the values stored in it.
    pub(super) const LARGE: u8 = 64;
    /// A table that is some chunk's `_ENV`. It shares the bit of [`Header::HASHED`], which only strings have.
    pub(super) const ENVIRONMENT: u8 = Self::HASHED;
    /// A table that refuses every store.
    pub const FROZEN: u8 = 128;
    /// The flags that send a store down its slow path.
    pub const GUARDED: u8 = Self::CLEAN | Self::WATCHED;

    pub const FLAGS_OFFSET: usize = std::mem::offset_of!(Header, flags);

    #[inline(always)]
    pub(super) const fn new(kind: Kind, words: u8, extra: u32) -> Header {
        Header { kind, mark: Cell::new(0), flags: Cell::new(0), words, extra: Cell::new(extra) }
    }

    /// The header of an object in a `static`, which the collector never writes to.
    pub(super) const fn permanent(kind: Kind) -> Header {
        Header { kind, mark: Cell::new(Self::PERMANENT), flags: Cell::new(0), words: 0, extra: Cell::new(0) }
    }

    /// A new object's header as the word that compiled code stores.
    pub const fn bits(kind: Kind, words: usize, extra: u32) -> u64 {
        // SAFETY: a header is eight initialized bytes.
        unsafe { std::mem::transmute(Header::new(kind, words as u8, extra)) }
    }

    #[inline(always)]
    pub fn has(&self, flags: u8) -> bool {
        self.flags.get() & flags != 0
    }

    #[inline(always)]
    pub(super) fn set(&self, flags: u8) {
        self.flags.set(self.flags.get() | flags);
    }

    #[inline(always)]
    pub(super) fn clear(&self, flags: u8) {
        self.flags.set(self.flags.get() & !flags);
    }
}

/// Any object.
#[repr(C)]
pub struct Object {
    pub header: Header,
}

/// An object that may live in a `static`.
///
/// # Safety
/// The type is `repr(C)` and starts with a [`Header`] of its kind.
pub unsafe trait PermanentObject {}

// SAFETY: it is `repr(C)`, and its constructors write the header.
unsafe impl<T> PermanentObject for Opaque<T> {}

/// A reference to an object. It is not a root: it stays valid until the next poll, or while something reachable
/// holds it. It compares by identity.
///
/// The type system does not check that rule for the handle, nor for a `Deref` borrow of it. It checks the borrows that
/// outlive the handle, which [`Gc::as_ref`] and `as_bytes` bound by a [`NoGc`].
#[repr(transparent)]
pub struct Gc<T>(NonNull<T>);

impl<T> Gc<T> {
    /// # Safety
    /// `address` is that of a live `T`.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Gc<T> {
        // SAFETY: an object's address is not null.
        Gc(unsafe { NonNull::new_unchecked(address as *mut T) })
    }

    pub const fn from_static(object: &'static T) -> Gc<T>
    where
        T: PermanentObject,
    {
        Gc(NonNull::from_ref(object))
    }

    /// # Safety
    /// The result is overwritten before anything dereferences it.
    pub(super) const unsafe fn dangling() -> Gc<T> {
        Gc(NonNull::dangling())
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut T {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub const fn erase(self) -> Gc<Object> {
        Gc(self.0.cast())
    }

    /// # Safety
    /// The object is a `U`, or starts with one.
    #[inline(always)]
    pub const unsafe fn cast<U>(self) -> Gc<U> {
        Gc(self.0.cast())
    }

    /// A reference to the object that outlives this copy of the pointer, but not the borrow of `no_gc`.
    #[inline(always)]
    pub fn as_ref(self, _no_gc: &impl AsRef<NoGc>) -> &T {
        // SAFETY: the object is alive now, and no collection runs while `no_gc` is borrowed.
        unsafe { self.as_ref_unchecked() }
    }

    /// A reference to an object that the caller keeps alive across collections.
    ///
    /// # Safety
    /// The object is permanent, or reachable from a root for all of `'a`.
    #[inline(always)]
    pub unsafe fn as_ref_unchecked<'a>(self) -> &'a T {
        // SAFETY: the caller guarantees that the object is alive, and objects change only through cells.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Gc<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Gc<T> {}

impl<T> PartialEq for Gc<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Gc<T> {}

impl<T> Hash for Gc<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> Deref for Gc<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a `Gc` is only held while its object is alive, and the reference does not outlive it.
        unsafe { self.as_ref_unchecked() }
    }
}

/// What an [`Opaque`] box holds. Its `Drop` runs during a sweep and must not touch other objects.
pub trait Traced: 'static {
    /// Marks every object that it keeps alive. After it gains one, call [`Heap::barrier`] on its box.
    fn trace(&self, marker: &mut Marker);

    /// The sum of what was given to [`Heap::add_external`] on its behalf.
    fn external_bytes(&self) -> usize {
        0
    }
}

pub(super) struct Vtable {
    type_id: TypeId,
    pub(super) trace: unsafe fn(Gc<Object>, &mut Marker),
    /// Drops the contents, and returns their external bytes.
    pub(super) drop: unsafe fn(Gc<Object>) -> usize,
}

/// An object whose type a higher layer defines.
#[repr(C)]
pub struct Opaque<T> {
    pub header: Header,
    pub(super) vtable: &'static Vtable,
    value: T,
}

impl<T: Traced> Opaque<T> {
    const VTABLE: &'static Vtable = &Vtable {
        type_id: TypeId::of::<T>(),
        // SAFETY: the collector calls these only with the box that holds this table.
        trace: |object, marker| unsafe { object.cast::<Opaque<T>>() }.value.trace(marker),
        drop: |object| {
            // SAFETY: as above, and the sweep drops each box once.
            unsafe { object.cast::<Opaque<T>>().as_ptr().read() }.value.external_bytes()
        },
    };

    /// A box for a `static`. What it holds is never traced.
    pub const fn permanent(value: T) -> Opaque<T> {
        Opaque { header: Header::permanent(Kind::Opaque), vtable: Self::VTABLE, value }
    }
}

impl<T> Opaque<T> {
    pub const VALUE_OFFSET: usize = std::mem::offset_of!(Opaque<T>, value);
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl Gc<Object> {
    /// The box, if this is one and holds a `T`.
    pub fn downcast<T: Traced>(self) -> Option<Gc<Opaque<T>>> {
        // SAFETY: the kind is checked before the table is read, and the table names the type.
        unsafe {
            let matches =
                self.header.kind == Kind::Opaque && self.cast::<Opaque<()>>().vtable.type_id == TypeId::of::<T>();
            matches.then(|| self.cast())
        }
    }
}

impl Heap {
    pub fn new_opaque<T: Traced>(&mut self, value: T) -> Gc<Opaque<T>> {
        const { assert!(align_of::<T>() <= 8, "cells are aligned to one word") };
        self.add_external(value.external_bytes());
        let (cell, words) = self.allocate(size_of::<Opaque<T>>());
        // SAFETY: the cell is fresh, aligned and large enough.
        unsafe {
            let header = Header::new(Kind::Opaque, words, 0);
            cell.cast::<Opaque<T>>().write(Opaque { header, vtable: Opaque::<T>::VTABLE, value });
            Gc::from_address(cell as usize)
        }
    }
}
