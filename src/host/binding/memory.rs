//! Memory that is given by address, type and strides: lent to scripts, or shared from them.
//!
//! A loan's region covers the bytes from its lowest element to the end of its highest. Unless they are one dense row
//! of plain data, the region is not plain, so scripts reach only the elements, each within its own bounds.

#![expect(unsafe_code)]

use std::sync::Arc;

use hashbrown::HashSet;

use crate::host::foreign::refused;
use crate::host::shield::QuietDrop;
use crate::host::{Error, ErrorKind, Raw, Result, Scope, Value, out_of_memory};
use crate::interop;
use crate::pointer::{Extent, Pointer, Region, Share, Span};
use crate::types::{ArrayLength, Content, TypeError, TypeId, TypeKind, Types};

/// One axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many indices it has.
    pub length: usize,
    /// The bytes from each index to the next. It may be negative or zero.
    pub stride: isize,
}

/// Where an array or a struct lies, and what it holds.
#[derive(Clone, Debug)]
pub struct RawData {
    /// The type of one element, from [`Scope::define_type`] or [`Scope::find_type`].
    pub element: Value,
    /// The element whose indices are all 0. It need not be aligned.
    pub start: *mut u8,
    /// The outermost first. With none, the data is one struct, or an array of one number.
    pub dimensions: Vec<Dimension>,
    /// Whether it may be written.
    pub is_writable: bool,
}

/// Keeps the memory that [`Scope::share_raw`] gave where it is, even after its context ends.
pub struct Keeper {
    _root: Value,
    _share: Share,
}

impl RawData {
    /// The lowest address, and the bytes from there to the end of the highest element. None if they do not fit.
    fn bounds(&self, element_size: usize) -> Option<(u64, u64)> {
        let start = self.start.expose_provenance();
        if self.dimensions.iter().any(|dimension| dimension.length == 0) {
            return Some((start as u64, 0));
        }
        let (mut low, mut high) = (start, start.checked_add(element_size)?);
        for &Dimension { length, stride } in &self.dimensions {
            let reach = isize::try_from(length - 1).ok()?.checked_mul(stride)?;
            let edge = if reach < 0 { &mut low } else { &mut high };
            *edge = edge.checked_add_signed(reach)?;
        }
        (low > 0 && high <= isize::MAX as usize).then_some((low as u64, (high - low) as u64))
    }
}

/// The type of a view of the whole. Only the outermost length is left to the region.
fn view_type(types: &mut Types, mut ty: TypeId, dimensions: &[Dimension]) -> Result<TypeId, TypeError> {
    // Strides lead nowhere in an empty array, whose rows must not lie outside its region.
    let is_empty = dimensions.iter().any(|dimension| dimension.length == 0);
    for (axis, &Dimension { length, stride }) in dimensions.iter().enumerate().rev() {
        let count = i64::try_from(length).map_err(|_| TypeError::TooLarge)? as u64;
        let is_dense = types.size_of(ty).is_some_and(|size| size == stride as u64 || length <= 1 || is_empty);
        let length = if axis == 0 { ArrayLength::Counted } else { ArrayLength::Fixed(count) };
        ty = if is_dense { types.array_of(ty, length) } else { types.strided(ty, length, stride as i64) }?;
    }
    Ok(ty)
}

/// Whether the type has an array that C's habits let scripts index to the end of the region.
fn is_open_ended(types: &Types, ty: TypeId, seen: &mut HashSet<TypeId>) -> bool {
    match types.kind(ty) {
        TypeKind::Array { length: ArrayLength::Flexible, .. } => true,
        TypeKind::Array { element, length: ArrayLength::Fixed(0 | 1) } if types.scalar_of(element).is_some() => {
            types.scalar_of(element).is_some_and(|scalar| !scalar.strict)
        }
        TypeKind::Array { element, .. } | TypeKind::Strided { element, .. } => is_open_ended(types, element, seen),
        _ => types.record(ty).is_some_and(|record| {
            seen.insert(ty) && record.fields.iter().any(|field| is_open_ended(types, field.member.ty, seen))
        }),
    }
}

/// For language bindings: memory that has no Rust type.
impl Scope {
    /// Lends memory in place, until [`Scope::end_loan`], or until no view of it is left, or the context ends. `owner`
    /// is dropped then, unless a [`Keeper`] still needs it.
    ///
    /// Scripts index one dimension at a time, from 0. Code is specialized for the strides, and for each length but the
    /// first.
    ///
    /// # Safety
    /// For that long every element is initialized, and may be used as `data` says on the context's thread. No Rust
    /// reference to one is live while the context is in use.
    ///
    /// ```
    /// use trufa::{Context, Dimension, RawData};
    /// let mut cx = Context::new();
    /// let mut numbers = [1.0, 2.0, 3.0, 4.0];
    /// let every_other = RawData {
    ///     element: cx.find_type("double")?,
    ///     start: numbers.as_mut_ptr().cast(),
    ///     dimensions: vec![Dimension { length: 2, stride: 16 }],
    ///     is_writable: true,
    /// };
    /// // SAFETY: the loan ends before `numbers` is used again.
    /// let view = unsafe { cx.lend_raw(&every_other, ()) }?;
    /// cx.set_element(&view, 1, 30.0)?;
    /// cx.end_loan(&view)?;
    /// assert_eq!(numbers, [1.0, 2.0, 30.0, 4.0]);
    /// # Ok::<(), trufa::Error>(())
    /// ```
    pub unsafe fn lend_raw(&mut self, data: &RawData, owner: impl Send + Sync + 'static) -> Result<Value> {
        let (element, size) = (self.type_id(&data.element)?, self.size_of(&data.element)?);
        let only = [Dimension { length: 1, stride: 0 }];
        let is_number = data.dimensions.is_empty() && !self.vm.types.is_aggregate(element);
        let dimensions = if is_number { &only[..] } else { &data.dimensions };
        let ty = self.change_types(|types| view_type(types, element, dimensions).map_err(refused))?;
        let (types, unfit) = (&self.vm.types, |message| Err(Error::new(ErrorKind::UnsupportedType, message)));
        let is_plain = dimensions.len() <= 1 && types.content(ty) == Content::Plain;
        let Some((start, len)) = data.bounds(size) else { return unfit("the data is null, or too large".into()) };
        if types.content(ty) == Content::Managed && is_open_ended(types, ty, &mut HashSet::new()) {
            let name = types.name_of(ty);
            return unfit(format!("'{name}' has hidden bytes, which an array of length 0 or 1 in it could reach"));
        }
        let count = dimensions.first().map_or(1, |outermost| outermost.length as u64);
        let extent = Extent { start, len, count, is_writable: data.is_writable, is_plain };
        // SAFETY: the caller's promise, for the elements, which are all that the type lets scripts reach.
        let region = unsafe { self.vm.heap.regions.lend_shared(extent, Arc::new(QuietDrop::from(owner))) };
        // SAFETY: the region covers every element of the array type `ty`.
        let view = unsafe { Pointer::new(ty, region.map_err(|_| out_of_memory())?, data.start.addr() as u64) };
        // Nothing may fail from here on, since the caller could not end the loan.
        self.vm.heap.check_debt();
        Ok(self.root(view.into()))
    }

    /// Ends a loan of [`Scope::lend_raw`], given the value that it returned. Every view of the memory then fails with
    /// [`ErrorKind::Expired`].
    ///
    /// It runs no script. It fails with [`ErrorKind::Borrowed`] while a host function has a reference into the memory,
    /// and with [`ErrorKind::UnsupportedMessage`] for a value that is no such loan. Ending one twice does nothing.
    pub fn end_loan(&mut self, view: &Value) -> Result<()> {
        let (pointer, regions) = (self.raw(view)?.as_native(), &mut self.vm.heap.regions);
        match pointer {
            Some(pointer) if regions[pointer.region()].is_expired() => Ok(()),
            Some(pointer) if regions.can_recall(pointer.region()) => {
                regions.recall(pointer.region()).map_err(|fault| self.fault(pointer, fault))
            }
            _ => Err(self.unsupported(view, "loan to end")),
        }
    }

    /// Where a native array or struct lies, and a [`Keeper`] of its memory, which outlives the context if need be.
    ///
    /// It fails with [`ErrorKind::UnsupportedMessage`] for a pointer, which has no length, and for what a Rust
    /// reference or container holds.
    pub fn share_raw(&mut self, view: &Value) -> Result<(RawData, Keeper)> {
        let pointer = self.raw(view)?.as_native().filter(|pointer| self.vm.types.is_aggregate(pointer.ty()));
        let pointer = pointer.ok_or_else(|| self.unsupported(view, "memory of a known length"))?;
        let pointer = interop::try_refresh(&mut self.vm, pointer).unwrap_or(pointer);
        let region = self.vm.heap.regions[pointer.region()];
        let readable = self.vm.heap.regions.check(Span { address: region.start, ..pointer.span(0) }, Region::READ);
        readable.map_err(|fault| self.fault(pointer, fault))?;
        let (mut element, mut dimensions) = (pointer.ty(), Vec::new());
        while self.vm.types.array_length(element).is_some() {
            // SAFETY: `element` is the type of `pointer`, or of an inner array at its start. Only its length is read.
            let length = self.send(|vm| interop::array_length(vm, unsafe { pointer.at(0, element) }))?;
            let Some((length, plan)) = length.zip(interop::element_plan(&self.vm, element)) else { break };
            dimensions.push(Dimension { length: length as usize, stride: plan.stride as isize });
            let (TypeKind::Array { element: inner, .. } | TypeKind::Strided { element: inner, .. }) =
                self.vm.types.kind(element)
            else {
                break;
            };
            element = inner;
        }
        let share = self.vm.heap.regions.share(pointer.region());
        let share = share.ok_or_else(|| self.unsupported(view, "memory that can be shared"))?;
        let data = RawData {
            element: self.root(Raw::ctype(element)),
            start: std::ptr::with_exposed_provenance_mut(pointer.address() as usize),
            dimensions,
            is_writable: region.is_writable() && !self.vm.types.is_const(element),
        };
        Ok((data, Keeper { _root: view.clone(), _share: share }))
    }
}
