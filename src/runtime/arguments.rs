//! A read-only view of a call's arguments, which may be held while Lua runs.
//!
//! Argument slots are written while a native function runs: `Call::string` replaces a number with its string, and
//! `debug.setlocal` replaces a value that is not an object. Both need `&mut Vm`, so a `&[Value]` of the slots must borrow
//! from the context.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::heap::{NoGc, Value};

/// A slice of values that are read by copy. Indices start at 0.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    start: NonNull<Value>,
    len: usize,
    lifetime: PhantomData<&'a [Value]>,
}

impl<'a> From<&'a [Value]> for Arguments<'a> {
    #[inline(always)]
    fn from(values: &'a [Value]) -> Self {
        Arguments { start: NonNull::from_ref(values).cast(), len: values.len(), lifetime: PhantomData }
    }
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// `start` is not null, and points to `len` values for all of `'a`. Only code that has `&mut Vm` writes to them.
    #[inline(always)]
    pub unsafe fn from_raw_parts(start: *mut Value, len: usize) -> Self {
        // SAFETY: the caller guarantees that `start` is not null.
        Arguments { start: unsafe { NonNull::new_unchecked(start) }, len, lifetime: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub(super) fn as_ptr(self) -> *const [Value] {
        std::ptr::slice_from_raw_parts(self.start.as_ptr(), self.len)
    }

    /// Borrows the values for as long as the context that owns `no_gc` cannot write to a slot.
    #[inline(always)]
    pub fn as_slice(self, _no_gc: &'a impl AsRef<NoGc>) -> &'a [Value] {
        // SAFETY: the values are initialized, and a write needs `&mut Vm`, which the borrow of `no_gc` excludes.
        unsafe { &*self.as_ptr() }
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Value> {
        // SAFETY: `index` is in bounds.
        (index < self.len).then(|| unsafe { Value::load(self.start.add(index).as_ptr()) })
    }

    /// Reads each value when the iterator reaches it.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value> {
        // SAFETY: `index` is in bounds, and the iterator captures `'a`.
        (0..self.len).map(move |index| unsafe { self.start.add(index).read() })
    }

    #[inline(always)]
    pub fn split_at_checked(self, index: usize) -> Option<(Self, Self)> {
        let len = self.len.checked_sub(index)?;
        // SAFETY: `index` is at most `self.len`.
        let start = unsafe { self.start.add(index) };
        Some((Arguments { len: index, ..self }, Arguments { start, len, ..self }))
    }

    #[inline(always)]
    pub fn split_first(self) -> Option<(Value, Self)> {
        self.iter().next().map(|first| (first, self.skip(1)))
    }

    /// The values from index `count` on. Panics if `count` exceeds [`Arguments::len`].
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        self.split_at_checked(count).expect("`count` exceeds the number of arguments").1
    }
}
