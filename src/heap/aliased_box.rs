//! An owning pointer whose pointee other raw pointers may share.

#![expect(unsafe_code)]

use std::ptr::NonNull;

/// Owns an allocation as a `Box` does. Moving a `Box` asserts unique access and so invalidates every raw pointer to its
/// contents; moving this does not. The pointers are valid until it is dropped.
pub struct AliasedBox<T: ?Sized>(NonNull<T>);

impl<T: ?Sized> AliasedBox<T> {
    pub fn new(contents: Box<T>) -> AliasedBox<T> {
        AliasedBox(Box::into_non_null(contents))
    }

    #[inline(always)]
    pub fn as_non_null(&self) -> NonNull<T> {
        self.0
    }
}

impl<T: ?Sized> Drop for AliasedBox<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_non_null`, and only this value frees it.
        drop(unsafe { Box::from_non_null(self.0) });
    }
}
