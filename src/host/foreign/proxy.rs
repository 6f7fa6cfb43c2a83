//! Stand-ins for field types that are not `Foreign`: opaque ones, and those of other crates.

#![expect(unsafe_code)]

use super::Foreign;
use super::layout::{Layout, Shape, ThreadSafety, short_name};
use crate::host::{Result, Scope, Value};

/// A `Foreign` type that has the layout of `T`.
///
/// # Safety
/// It is `T`, or a `repr(transparent)` wrapper of it.
pub unsafe trait Proxy<T>: Foreign {
    fn from_inner(inner: T) -> Self;

    fn into_inner(self) -> T;

    #[inline(always)]
    fn get_inner(&self) -> &T {
        // SAFETY: the implementor guarantees the layout.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    fn from_reference(inner: &T) -> &Self {
        // SAFETY: the implementor guarantees the layout.
        unsafe { &*std::ptr::from_ref(inner).cast() }
    }
}

// SAFETY: it is `T`.
unsafe impl<T: Foreign> Proxy<T> for T {
    #[inline(always)]
    fn from_inner(inner: T) -> T {
        inner
    }

    #[inline(always)]
    fn into_inner(self) -> T {
        self
    }
}

/// A type that describes another crate's, by `#[trufa(remote = "...")]`.
pub trait RemoteDefinition {
    type Proxy: Foreign;
}

/// A field that scripts can only pass around.
#[repr(transparent)]
pub struct Opaque<T>(T);

// SAFETY: scripts reach none of its bytes.
unsafe impl<T: 'static> Foreign for Opaque<T> {
    type Loan<'a> = &'a ();

    fn layout() -> Layout {
        let layout = Layout::new::<Self>(Shape::Opaque).with_thread_safety([ThreadSafety::No; 2]);
        layout.declared(Some(&short_name::<T>()), "", Vec::new())
    }

    fn build(value: Value, _: &mut Scope) -> Result<Self> {
        Err(super::derived::only_the_host::<T>(&value))
    }
}

// SAFETY: it is a transparent wrapper.
unsafe impl<T: 'static> Proxy<T> for Opaque<T> {
    fn from_inner(inner: T) -> Self {
        Opaque(inner)
    }

    fn into_inner(self) -> T {
        self.0
    }
}
