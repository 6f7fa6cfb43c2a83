//! The token that bounds a borrow of an object's contents.
//!
//! Every function that can collect takes `&mut Heap`, or `&mut` of something that contains the heap. Other modules get a
//! [`NoGc`] only as a field of the heap, so no collection can run while it is borrowed. An accessor such as `as_bytes` returns a
//! reference with the lifetime of that borrow, and holding the reference across a safepoint does not compile.

use super::{Gc, Heap, Str};

/// A shared borrow of this zero-sized token proves that no collection runs.
///
/// Accessors take `&impl AsRef<NoGc>`. Pass `&vm.heap`, or `&vm.heap.no_gc` while another field of the heap is
/// mutably borrowed.
pub struct NoGc(());

impl NoGc {
    pub(super) const fn new() -> NoGc {
        NoGc(())
    }
}

impl AsRef<NoGc> for NoGc {
    #[inline(always)]
    fn as_ref(&self) -> &NoGc {
        self
    }
}

impl AsRef<NoGc> for Heap {
    #[inline(always)]
    fn as_ref(&self) -> &NoGc {
        &self.no_gc
    }
}

/// A byte slice or a Lua string. A function that takes `&mut Vm` accepts this in place of a `&[u8]`, which the caller
/// could not borrow from that context's heap, and borrows the bytes only between its mutable uses of the context.
pub trait ByteSource: Copy {
    fn borrow_bytes<'a>(self, no_gc: &'a impl AsRef<NoGc>) -> &'a [u8]
    where
        Self: 'a;
}

impl ByteSource for Gc<Str> {
    #[inline(always)]
    fn borrow_bytes<'a>(self, no_gc: &'a impl AsRef<NoGc>) -> &'a [u8]
    where
        Self: 'a,
    {
        self.as_bytes(no_gc)
    }
}

impl<T: AsRef<[u8]> + ?Sized> ByteSource for &T {
    #[inline(always)]
    fn borrow_bytes<'a>(self, _: &'a impl AsRef<NoGc>) -> &'a [u8]
    where
        Self: 'a,
    {
        self.as_ref()
    }
}
