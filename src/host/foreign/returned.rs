//! References that methods return, as views.
//!
//! The reference is searched for among the receiver's fields and containers, so that its view has a path and survives
//! changes as any other does. If no path leads to it, its view is pinned, and lasts until the next change.

#![expect(unsafe_code)]

use std::marker::PhantomData;

use super::import::{Imported, Reading};
use super::layout::{Shape, TypeRef};
use super::reference::Referent;
use crate::host::function::direct::Direct;
use crate::host::{IntoValue, Lender, Raw, Result, Scope, Value, out_of_memory};
use crate::interop::{self, BorrowedView, Leaf, Metadata, Passing, PathKey, Place};
use crate::pointer::{Extent, Fault, Located, Pointer, Region, RegionId};
use crate::runtime;
use crate::runtime::Arguments;
use crate::types::{Content, TypeKind};

/// How many values a search may visit. An accessor's result is found within a few.
const MAX_VISITED_VALUES: usize = 64;

/// A reference to an `R` without its lifetime, which the running method has just returned.
pub struct ReturnedReference<R: ?Sized, const IS_WRITABLE: bool> {
    target: Located,
    is_receiver_exclusive: bool,
    referent: PhantomData<fn(&R)>,
}

/// A [`ReturnedReference`] of any type.
struct Reference {
    element: Imported,
    target: Located,
    is_slice: bool,
    is_writable: bool,
    is_receiver_exclusive: bool,
}

/// A method's result that borrows from its receiver.
pub trait Borrowing {
    type Detached;

    /// # Safety
    /// `self` borrows from the first argument of the running host function, which is `&mut` if `is_receiver_exclusive`.
    /// The function returns the result at once.
    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Detached;
}

impl<R: Referent + ?Sized, const IS_WRITABLE: bool> ReturnedReference<R, IS_WRITABLE> {
    fn new(data: *const R, count: usize, is_receiver_exclusive: bool) -> Self {
        let target = Located { address: data.cast::<u8>().expose_provenance() as u64, count: count as u64 };
        ReturnedReference { target, is_receiver_exclusive, referent: PhantomData }
    }

    fn erase_type(scope: &mut Scope, target: Located, is_receiver_exclusive: bool) -> Result<Reference> {
        let element = scope.import::<R::Element>()?;
        Ok(Reference { element, target, is_slice: R::IS_SLICE, is_writable: IS_WRITABLE, is_receiver_exclusive })
    }
}

impl<R: Referent + ?Sized> Borrowing for &R {
    type Detached = ReturnedReference<R, false>;

    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Detached {
        ReturnedReference::new(self, self.count(), is_receiver_exclusive)
    }
}

impl<R: Referent + ?Sized> Borrowing for &mut R {
    type Detached = ReturnedReference<R, true>;

    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Detached {
        let count = self.count();
        ReturnedReference::new(std::ptr::from_mut(self), count, is_receiver_exclusive)
    }
}

impl Borrowing for &str {
    type Detached = String;

    unsafe fn detach(self, _: bool) -> String {
        self.to_owned()
    }
}

impl<B: Borrowing> Borrowing for Option<B> {
    type Detached = Option<B::Detached>;

    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Detached {
        // SAFETY: the caller's guarantee covers the contents.
        self.map(|contents| unsafe { contents.detach(is_receiver_exclusive) })
    }
}

impl<B: Borrowing, E> Borrowing for std::result::Result<B, E> {
    type Detached = std::result::Result<B::Detached, E>;

    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Detached {
        // SAFETY: the caller's guarantee covers the contents.
        self.map(|contents| unsafe { contents.detach(is_receiver_exclusive) })
    }
}

struct Search<'a> {
    scope: &'a mut Scope,
    metadata: Metadata<'a>,
    target: Extent,
    element: Imported,
    /// The method's other arguments, which may be the indices and keys on the way.
    keys: Arguments<'a>,
    remaining_visits: usize,
}

impl Search<'_> {
    /// The region in which the target is a field or some elements, reached from `view`, which is not stale.
    fn visit(&mut self, view: Pointer) -> Option<RegionId> {
        self.remaining_visits = self.remaining_visits.checked_sub(1)?;
        let (types, region) = (&self.scope.vm.types, self.scope.vm.heap.regions[view.region()]);
        let (ty, offset) = (types.unqualified(view.ty()), self.target.start.wrapping_sub(view.address()));
        let size = types.size_of(ty).unwrap_or(region.len);
        if ty == self.element.ty && offset == 0 && self.target.len == size {
            return Some(view.region());
        } else if offset >= size.max(1) && types.content_to_read(ty) == Content::Plain {
            return None;
        }
        match types.kind(ty) {
            TypeKind::Array { element, .. } => {
                let stride = types.size_of(element).filter(|&stride| stride > 0)?;
                let is_run = offset <= size && self.target.len <= size - offset && offset % stride == 0;
                if types.unqualified(element) == self.element.ty && is_run {
                    return Some(view.region());
                }
                let keys = self.keys.iter().filter_map(|key| key.as_int()).map(|key| key as u64);
                let indices = (offset < size).then(|| offset / stride).into_iter().chain(keys);
                indices
                    .filter(|&index| index < size / stride)
                    // SAFETY: `index` is below the array's length.
                    .find_map(|index| self.visit(unsafe { view.at(index * stride, element) }))
            }
            TypeKind::Record(_) => self.visit_fields(view),
            _ => self.visit_contents(view),
        }
    }

    fn visit_fields(&mut self, view: Pointer) -> Option<RegionId> {
        let layout = self.scope.get_rust_type(view.ty())?.layout.clone();
        let Shape::Struct { fields, hidden_fields } = &layout.shape else { return None };
        let hidden_fields = hidden_fields.iter().filter_map(|&(offset, ty)| Some((offset, ty?)));
        fields.iter().map(|field| (field.offset, field.ty)).chain(hidden_fields).find_map(|(offset, ty)| {
            let imported = self.scope.import_ref(ty).ok()?;
            // SAFETY: the layout has a field of this type at `offset`.
            let field = unsafe { view.at(offset as u64, imported.ty) };
            let is_elsewhere = imported.reading == Reading::Copy && field.address() != self.target.start;
            if is_elsewhere { None } else { self.visit(field) }
        })
    }

    fn visit_contents(&mut self, view: Pointer) -> Option<RegionId> {
        let (paths, keys) = (self.metadata.get_paths(&self.scope.vm.types, view.ty())?, self.keys);
        let entries = paths
            .entries
            .iter()
            .flat_map(|path| keys.iter().filter_map(move |key| Some((path, path.convert_key(key)?))));
        let unkeyed = paths.contents.iter().chain(&paths.members).map(|path| (path, PathKey::None));
        unkeyed.chain(entries).filter(|(path, _)| matches!(path.leaf, Leaf::View)).find_map(|(path, key)| {
            // SAFETY: the path is of the view's type, and converted the key.
            let contents = unsafe { path.try_read(&mut self.scope.vm, view, key) }?.as_native()?;
            self.visit(contents)
        })
    }
}

/// The view that a method's first argument is, or points to.
fn get_receiver(scope: &Scope, arguments: Arguments) -> Pointer {
    let receiver = arguments.get(0).and_then(|receiver| receiver.as_native());
    let receiver = receiver.expect("the receiver was borrowed, and so is native data");
    // SAFETY: the receiver was borrowed as this type, which checked its bounds.
    unsafe { receiver.at(0, scope.vm.types.pointee(receiver.ty()).unwrap_or(receiver.ty())) }
}

impl Reference {
    fn create_view(&self, scope: &mut Scope, arguments: Arguments) -> runtime::Result<Raw> {
        let (receiver, element) = (get_receiver(scope, arguments), self.element);
        let ty = if self.is_slice { element.slice } else { element.ty };
        let ty = scope.qualified(ty, !self.is_writable).map_err(|error| scope.raise(error))?;
        let is_copied = element.reading == Reading::Copy && !self.is_slice;
        let region = match is_copied && interop::try_refresh(&mut scope.vm, receiver).is_some() {
            true => RegionId::RAW,
            false => self.create_region(scope, arguments)?,
        };
        // SAFETY: the target is a `ty` inside `region`. With `RAW` it is copied while the reference is valid.
        Place::from(unsafe { Pointer::new(ty, region, self.target.address) }).load(&mut scope.vm)
    }

    fn create_region(&self, scope: &mut Scope, arguments: Arguments) -> runtime::Result<RegionId> {
        let (receiver, keys, element) = (get_receiver(scope, arguments), arguments.skip(1), self.element);
        let (Located { address: start, count }, is_writable) = (self.target, self.is_writable);
        let len = count * scope.vm.types.size_of(element.ty).unwrap_or(0);
        let target = Extent { start, len, count, is_writable, is_plain: element.is_plain };
        // Behind a `RefCell` or a lock, the reference is valid only if it is found again under a new guard.
        let is_guarded = interop::try_refresh(&mut scope.vm, receiver).is_none();
        let need = if is_writable { Region::WRITE } else { Region::READ };
        let region = interop::with_view(&mut scope.vm, receiver, need, |vm, receiver| {
            let (vm, metadata) = vm.split_metadata();
            let scope = Scope::from_vm(vm);
            let found =
                Search { scope, metadata, target, element, keys, remaining_visits: MAX_VISITED_VALUES }.visit(receiver);
            let anchor = receiver.span(scope.vm.types.size_of(receiver.ty()).unwrap_or(0));
            let regions = &mut scope.vm.heap.regions;
            let region = match found.filter(|&region| regions[region].is_writable() || !is_writable) {
                // The window keeps scripts from the rest of a hidden container.
                Some(region) => regions.create_window(region, target),
                None if is_guarded => return Err(scope.raise(scope.fault(receiver, Fault::Borrowed))),
                // SAFETY: `Borrowing::detach` guarantees that the target has just been borrowed from the receiver.
                None => unsafe { regions.create_pinned(anchor, target, self.is_receiver_exclusive) },
            };
            region.map_err(|_| scope.raise(out_of_memory()))
        })?;
        scope.vm.heap.check_debt();
        Ok(region)
    }
}

impl<R: Referent + ?Sized, const IS_WRITABLE: bool> IntoValue<'static> for ReturnedReference<R, IS_WRITABLE> {
    fn into_value(self, cx: &mut Lender<'_, 'static>) -> Result<Value> {
        let (reference, frame) = (Self::erase_type(cx, self.target, self.is_receiver_exclusive)?, cx.vm.frame);
        // SAFETY: `Borrowing::detach` guarantees that the running frame is the host function's, whose slots are its arguments.
        let arguments = unsafe { Arguments::from_raw_parts(frame.base, frame.top.offset_from_unsigned(frame.base)) };
        let view = cx.enter_without_poll(|vm| reference.create_view(Scope::from_vm(vm), arguments))?;
        Ok(cx.root(view))
    }

    #[inline(always)]
    fn get_direct_result() -> Option<Direct<Self>> {
        let describe = |scope: &Scope| {
            let element = scope.imported(TypeRef::of::<R::Element>().id)?;
            let view = BorrowedView {
                ty: if R::IS_SLICE { element.slice } else { element.ty },
                is_writable: IS_WRITABLE,
                create_region: |vm, arguments, target, is_receiver_exclusive| {
                    let scope = Scope::from_vm(vm);
                    Self::erase_type(scope, target, is_receiver_exclusive)
                        .ok()?
                        .create_region(scope, arguments.into())
                        .ok()
                },
            };
            Some(Passing::Borrowed { view, is_optional: false })
        };
        Some(Direct::<Self> {
            describe,
            decode: |_| unreachable!("a returned reference is never a parameter"),
            encode: |reference, address| {
                // SAFETY: the caller guarantees room for a word at `address`.
                unsafe { std::ptr::with_exposed_provenance_mut::<u64>(address as usize).write(reference.target.count) };
                Ok(reference.target.address)
            },
        })
    }
}
