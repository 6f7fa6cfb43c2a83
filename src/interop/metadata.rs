//! Borrowing a context's type metadata while the context is also borrowed mutably.
//!
//! Invariant: the type table boxes each [`HostType`], with its paths and projections, and neither replaces nor frees it
//! before the context is dropped. A reference to one is therefore valid for as long as the context is borrowed.

#![expect(unsafe_code)]

use std::marker::PhantomData;

use super::host_type::{HostType, Paths, RustOperations, host_type};
use super::path::{Path, PathRef};
use super::view::get_source;
use crate::pointer::{Pointer, Projection};
use crate::runtime::Vm;
use crate::types::{TypeId, Types};

/// A zero-sized proof that a context outlives `'context`. Its lookups return references with that lifetime, which may
/// be held while the context runs scripts. The functions of the same names serve a caller that only has `&Vm`.
#[derive(Clone, Copy)]
pub struct Metadata<'context>(PhantomData<&'context Types>);

impl Vm {
    /// Reborrows the context, together with the proof that it outlives this borrow.
    #[inline(always)]
    pub fn split_metadata(&mut self) -> (&mut Vm, Metadata<'_>) {
        (self, Metadata(PhantomData))
    }
}

impl<'context> Metadata<'context> {
    #[inline(always)]
    pub fn get_host_type(self, types: &Types, ty: TypeId) -> Option<&'context HostType> {
        // SAFETY: the type table keeps a host type until the context is dropped, which is after `'context`.
        host_type(types, ty).map(|host_type| unsafe { &*std::ptr::from_ref(host_type) })
    }

    #[inline(always)]
    pub fn get_paths(self, types: &Types, ty: TypeId) -> Option<&'context Paths> {
        self.get_host_type(types, ty)?.get_paths(types.is_const(ty))
    }

    #[inline(always)]
    pub fn get_path(self, types: &Types, path: PathRef) -> &'context Path {
        // SAFETY: a path belongs to a host type, which is kept until after `'context`.
        unsafe { &*std::ptr::from_ref(path.get(types)) }
    }

    #[inline(always)]
    pub fn get_rust_operations(self, types: &Types, ty: TypeId) -> Option<&'context dyn RustOperations> {
        self.get_host_type(types, ty)?.behaviour.as_rust_type()
    }

    #[inline(always)]
    pub fn get_source(self, vm: &Vm, view: Pointer) -> Option<(&'context Projection, Pointer)> {
        // SAFETY: a link's projection belongs to a host type, which is kept until after `'context`.
        get_source(vm, view).map(|(projection, container)| (unsafe { &*std::ptr::from_ref(projection) }, container))
    }
}
