//! Rust references to and from native data: loans to scripts, and borrows of what scripts hold.

#![expect(unsafe_code)]

use std::any::TypeId as RustId;
use std::borrow::Cow;
use std::ptr;

use super::Foreign;
use super::import::{Imported, Reading};
use super::layout::short_name;
use crate::host::function::parameter::{Invocation, kind};
use crate::host::{Error, ErrorKind, IntoValue, Lender, Parameter, Raw, Result, Scope, Value};
use crate::interop::{self, Cause, Passing, Place};
use crate::pointer::{Acquisition, Extent, Fault, Located, Origin, Pointer, Region, Span};
use crate::types::{ArrayLength, Content, Scalar, TypeId, TypeKind};

/// What can be lent or borrowed: a [`Foreign`] type, or a slice of one.
pub trait Referent: sealed::Referent {}

impl<T: sealed::Referent + ?Sized> Referent for T {}

mod sealed {
    pub trait Referent: 'static {
        type Element: super::Foreign;
        type Loan<'a>;
        const IS_SLICE: bool;

        fn count(&self) -> usize;
        fn at(address: *mut Self::Element, count: usize) -> *mut Self;
    }
}

impl<T: Foreign> sealed::Referent for T {
    type Element = T;
    type Loan<'a> = T::Loan<'a>;
    const IS_SLICE: bool = false;

    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn at(address: *mut T, _: usize) -> *mut T {
        address
    }
}

impl<T: Foreign> sealed::Referent for [T] {
    type Element = T;
    type Loan<'a> = &'a ();
    const IS_SLICE: bool = true;

    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn at(address: *mut T, count: usize) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(address, count)
    }
}

/// # Safety
/// `data` has `count` elements, and may be used as `is_writable` says for `'loan`.
#[inline(always)]
unsafe fn lend<R: Referent + ?Sized>(
    cx: &mut Lender,
    data: *const R,
    count: usize,
    is_writable: bool,
) -> Result<Value> {
    let imported = cx.import::<R::Element>()?;
    // A loan that ends keeps the context on its thread, as does an async call whose arguments are not `Send`.
    // A script can copy what a shared reference leads to, so that must be `Send` too.
    if cx.is_forever() && !(imported.is_send && (is_writable || imported.is_sync)) {
        return Err(refuse_thread_bound::<R>());
    }
    let (start, count) = (data.cast::<u8>().expose_provenance() as u64, count as u64);
    let len = count * size_of::<R::Element>() as u64;
    // SAFETY: the caller's promise.
    let region = unsafe { cx.open(Extent { start, len, count, is_writable, is_plain: imported.is_plain }) }?;
    // SAFETY: the region covers the referent, whose type is the imported one.
    let view = unsafe { Pointer::new(if R::IS_SLICE { imported.slice } else { imported.ty }, region, start) };
    cx.vm.heap.regions.set_origin(region, Origin::Loan(view.ty()));
    if R::IS_SLICE { Ok(cx.root(view.into())) } else { cx.read_place(imported, view) }
}

#[cold]
fn refuse_thread_bound<R: ?Sized>() -> Error {
    let name = short_name::<R>();
    let message = format_args!("'{name}' is not known to be thread-safe, so it can be lent for a call but not stored");
    Error::new(ErrorKind::UnsupportedType, message)
}

impl<'loan, 'data, R: Referent + ?Sized> IntoValue<'loan> for &'data R
where
    R::Loan<'data>: 'loan,
{
    #[inline(always)]
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        if RustId::of::<R>() == RustId::of::<Value>() {
            // SAFETY: `R` is `Value`.
            let raw = cx.raw(unsafe { &*ptr::from_ref(self).cast::<Value>() })?;
            // A new root is cheaper than a clone's atomic count.
            return Ok(cx.root(raw));
        }
        // SAFETY: it is shared for that long, and scripts only read it.
        unsafe { lend(cx, self, self.count(), false) }
    }
}

impl<'loan, 'data: 'loan, R: Referent + ?Sized> IntoValue<'loan> for &'data mut R {
    #[inline(always)]
    fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
        let count = self.count();
        // SAFETY: it is exclusive for that long.
        unsafe { lend(cx, ptr::from_mut(self), count, true) }
    }
}

const HOST_BORROW: &Cause = &Cause(Cow::Borrowed("the host"));

impl Scope {
    /// What a script gets for a place of the imported type.
    #[inline(always)]
    pub(super) fn read_place(&mut self, imported: Imported, place: Pointer) -> Result<Value> {
        let view = self.root(place.into());
        if imported.reading == Reading::View { Ok(view) } else { self.load_rooted(place, view) }
    }

    #[inline(never)]
    fn load_rooted(&mut self, place: Pointer, _root: Value) -> Result<Value> {
        let loaded = self.enter(|vm| Place::from(place).load(vm))?;
        Ok(self.root(loaded))
    }

    /// Whether a place of type `ty` holds a `T`. A number that C declared counts, since it has the same bytes.
    #[inline(always)]
    fn holds<T: Foreign>(&self, ty: TypeId) -> bool {
        let types = &self.vm.types;
        match T::NUMBER {
            Some(kind) => {
                matches!(types.kind(ty), TypeKind::Scalar(Scalar { kind: found, swapped: false, .. }) if found == kind)
            }
            None => self
                .imported(RustId::of::<T>())
                .is_some_and(|known| known.ty == ty || interop::is_qualified(types, ty, known.ty)),
        }
    }

    /// The view that `value` is, if its type is `R`, and the type of its elements. It may be stale.
    #[inline(always)]
    fn find<R: Referent + ?Sized>(&self, value: Raw, need: u8) -> Result<(Pointer, TypeId)> {
        let (types, Some(view)) = (&self.vm.types, value.as_native()) else { return Err(self.not_a::<R>(value)) };
        let element = match types.kind(view.ty()) {
            TypeKind::Array { element, length: ArrayLength::Fixed(_) | ArrayLength::Counted } if R::IS_SLICE => element,
            _ if R::IS_SLICE => return Err(self.not_a::<R>(value)),
            TypeKind::Pointer(target) => target,
            _ => view.ty(),
        };
        if !self.holds::<R::Element>(element) {
            Err(self.not_a::<R>(value))
        } else if !view.address().is_multiple_of(align_of::<R::Element>() as u64) {
            Err(self.misaligned(view))
        } else if need == Region::WRITE && types.is_const(element) {
            Err(self.fault(view, Fault::ReadOnly))
        } else {
            Ok((view, element))
        }
    }

    /// How many elements an `R` at `view` has. None if its region has the count.
    #[inline(always)]
    fn get_fixed_count<R: Referent + ?Sized>(&self, view: Pointer) -> Option<u64> {
        match R::IS_SLICE.then(|| self.vm.types.array_length(view.ty())) {
            Some(Some(ArrayLength::Fixed(count))) => Some(count),
            Some(_) => None,
            None => Some(1),
        }
    }

    /// Resolves and checks the `R` that `value` is a view of, and records that the host gets a reference to it.
    ///
    /// # Safety
    /// `cause` lives as long as the context.
    #[inline(always)]
    unsafe fn acquire<R: Referent + ?Sized>(
        &mut self,
        value: Raw,
        need: u8,
        acquisition: Acquisition,
        cause: &Cause,
    ) -> Result<(*mut R, Span)> {
        let (view, element) = self.find::<R>(value, need)?;
        let view = interop::refresh(&mut self.vm, view, acquisition).map_err(|fault| self.refuse_view(view, fault))?;
        let regions = &self.vm.heap.regions;
        let count = self.get_fixed_count::<R>(view).unwrap_or(regions[view.region()].count);
        let span = view.span(count * size_of::<R::Element>() as u64);
        regions.check(span, need).map_err(|fault| self.fault(view, fault))?;
        let address = ptr::with_exposed_provenance_mut::<R::Element>(view.address() as usize);
        if !address.is_aligned() {
            return Err(self.misaligned(view));
        } else if self.vm.types.content_to_read(element) == Content::Plain {
            // Plain data has no container that could change.
        } else if need == Region::WRITE {
            // SAFETY: the caller guarantees the cause.
            unsafe { interop::record_change(&mut self.vm, view, element, cause) };
        } else {
            self.vm.heap.regions.record_shared_borrow(view.region());
        }
        Ok((R::at(address, count as usize), span))
    }

    #[cold]
    pub(in crate::host) fn fault(&self, view: Pointer, fault: Fault) -> Error {
        let (kind, message) = interop::describe_fault(&self.vm.types, view.ty(), fault);
        Error::new(kind, message)
    }

    /// The error for a view that could not be refreshed.
    #[cold]
    fn refuse_view(&self, view: Pointer, fault: Fault) -> Error {
        let (kind, message) = interop::describe_refusal(&self.vm, view, fault);
        Error::new(kind, message)
    }

    #[cold]
    fn misaligned(&self, view: Pointer) -> Error {
        let (kind, message) = interop::describe_misalignment(&self.vm.types, view.ty());
        Error::new(kind, message)
    }

    #[cold]
    fn not_a<R: ?Sized>(&self, value: Raw) -> Error {
        let got = value.as_native().map_or_else(|| value.type_name().into(), |view| self.vm.types.name_of(view.ty()));
        Error::new(ErrorKind::UnsupportedType, format_args!("{} expected, got {got}", short_name::<R>()))
    }

    /// A reference to the `T`, or the slice of `T`s, that a value is a view of.
    ///
    /// It fails with [`ErrorKind::UnsupportedType`] for a value of any other type, [`ErrorKind::Expired`] after its
    /// loan, and [`ErrorKind::Borrowed`] while a host function holds a conflicting reference. What lies in a `RefCell` or
    /// a lock is `Borrowed` too, since nothing would release that: take it as a host function's parameter, or copy it with
    /// [`Scope::convert`].
    #[inline]
    pub fn borrow<R: Referent + ?Sized>(&self, value: &Value) -> Result<&R> {
        let ((view, element), regions) = (self.find::<R>(self.raw(value)?, Region::READ)?, &self.vm.heap.regions);
        let fixed_count = self.get_fixed_count::<R>(view);
        let size = fixed_count.map(|count| count * size_of::<R::Element>() as u64);
        let region = &regions[view.region()];
        let located = match regions.check(view.span(size.unwrap_or(region.len)), Region::READ) {
            Ok(()) => Located { address: view.address(), count: region.count },
            Err(_) => regions.resolve(view, size, Region::READ).map_err(|fault| self.fault(view, fault))?,
        };
        let address = ptr::with_exposed_provenance_mut::<R::Element>(located.address as usize);
        if !address.is_aligned() {
            return Err(self.misaligned(view));
        } else if regions.exclusive_pin_count != 0 {
            let is_plain = self.vm.types.content_to_read(element) == Content::Plain;
            regions.revoke_exclusive_pins(view.region(), is_plain).map_err(|fault| self.fault(view, fault))?;
        }
        // SAFETY: it is an aligned, live `R`, and nothing can write, end or collect it while the scope is shared.
        Ok(unsafe { &*R::at(address, fixed_count.unwrap_or(located.count) as usize) })
    }

    /// As [`Scope::borrow`], for writing.
    #[inline]
    pub fn borrow_mut<R: Referent + ?Sized>(&mut self, value: &Value) -> Result<&mut R> {
        // SAFETY: the cause is static. The result is an aligned, live `R`, and nothing else can reach it while the scope
        // is held exclusively.
        unsafe { self.acquire::<R>(self.raw(value)?, Region::WRITE, None, HOST_BORROW).map(|(data, _)| &mut *data) }
    }
}

#[inline(always)]
fn claim<R: Referent + ?Sized>(invocation: &mut Invocation, index: usize, need: u8) -> Result<*mut R> {
    let (argument, cause) = (invocation.argument(index), invocation.cause);
    // SAFETY: the cause of a host function lives as long as its context.
    let (data, span) = unsafe { invocation.scope.acquire::<R>(argument, need, Some(need), cause) }?;
    if let Some(locks) = &mut invocation.locks {
        locks.push(invocation.scope.vm.heap.regions.lock(span, need == Region::WRITE));
    }
    Ok(data)
}

fn describe_reference<R: Referent + ?Sized>(scope: &Scope, is_exclusive: bool) -> Option<Passing> {
    let imported = scope.imported(RustId::of::<R::Element>()).filter(|imported| imported.reading == Reading::View)?;
    (!R::IS_SLICE).then_some(Passing::Reference { ty: imported.ty, is_exclusive })
}

#[inline(always)]
fn decode_reference<R: Referent + ?Sized>(word: u64) -> *mut R {
    R::at(ptr::with_exposed_provenance_mut(word as usize), 1)
}

/// An operand of `==`, which is none if it has another type.
pub struct Operand<'a, T>(pub Option<&'a T>);

impl<T: Foreign> Parameter<kind::Shared> for Operand<'_, T> {
    type Item<'a> = Operand<'a, T>;
    type Prepared = ();
    const BORROWS: bool = true;

    fn prepare(_: &mut Invocation, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn claim<'a>((): (), invocation: &mut Invocation, index: usize) -> Result<Self::Item<'a>> {
        if invocation.scope.find::<T>(invocation.argument(index), Region::READ).is_err() {
            return Ok(Operand(None));
        }
        // SAFETY: the caller's guarantee is the same.
        unsafe { <&T as Parameter<kind::Shared>>::claim((), invocation, index) }.map(|operand| Operand(Some(operand)))
    }

    fn describe(scope: &Scope) -> Option<Passing> {
        describe_reference::<T>(scope, false)
    }

    #[inline(always)]
    unsafe fn decode<'a>(word: u64) -> Self::Item<'a> {
        // SAFETY: the caller guarantees a readable, aligned `T` at this address.
        Operand(Some(unsafe { &*decode_reference(word) }))
    }
}

impl<R: Referent + ?Sized> Parameter<kind::Shared> for &R {
    type Item<'a> = &'a R;
    type Prepared = ();
    const BORROWS: bool = true;

    #[inline(always)]
    fn prepare(_: &mut Invocation, _: usize) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    unsafe fn claim<'a>((): (), invocation: &mut Invocation, index: usize) -> Result<Self::Item<'a>> {
        // SAFETY: it is an aligned, live `R` that an argument keeps alive. By the caller's promise nothing writes it.
        claim::<R>(invocation, index, Region::READ).map(|data| unsafe { &*data })
    }

    fn describe(scope: &Scope) -> Option<Passing> {
        describe_reference::<R>(scope, false)
    }

    #[inline(always)]
    unsafe fn decode<'a>(word: u64) -> Self::Item<'a> {
        // SAFETY: the caller guarantees a readable, aligned `R` at this address.
        unsafe { &*decode_reference(word) }
    }
}

impl<R: Referent + ?Sized> Parameter<kind::Exclusive> for &mut R {
    type Item<'a> = &'a mut R;
    type Prepared = ();
    const BORROWS: bool = true;
    const WRITES: bool = true;

    #[inline(always)]
    fn prepare(_: &mut Invocation, _: usize) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    unsafe fn claim<'a>((): (), invocation: &mut Invocation, index: usize) -> Result<Self::Item<'a>> {
        // SAFETY: it is an aligned, live `R` that an argument keeps alive. By the caller's promise nothing else uses it.
        claim::<R>(invocation, index, Region::WRITE).map(|data| unsafe { &mut *data })
    }

    fn describe(scope: &Scope) -> Option<Passing> {
        describe_reference::<R>(scope, true)
    }

    #[inline(always)]
    unsafe fn decode<'a>(word: u64) -> Self::Item<'a> {
        // SAFETY: the caller guarantees a writable, aligned `R` at this address, which nothing else uses.
        unsafe { &mut *decode_reference(word) }
    }
}
