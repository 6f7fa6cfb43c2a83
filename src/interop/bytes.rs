//! Native data as bytes: `ffi.copy`, `ffi.fill` and `ffi.string`.

#![expect(unsafe_code)]

use super::cast::{as_bytes, referent};
use super::errors::{cannot_convert, checked, refused};
use super::locate::extent_of;
use super::view::resolve;
use crate::heap::{Gc, Heap, OutOfMemory, Str, Value};
use crate::pointer::{Fault, Pointer, Region, Span};
use crate::runtime::{ErrorKind, Raised, Result, Vm};
use crate::types::TypeId;

/// This many bytes take under a millisecond, even where each page must first be mapped.
const SLICE: u64 = 1 << 20;

/// The `size` bytes at `pointer`, which are checked for `need`.
fn span_of(vm: &mut Vm, pointer: Pointer, size: u64, need: u8) -> Result<Span> {
    if need == Region::WRITE && vm.types.is_const(referent(&vm.types, pointer.ty())) {
        return Err(refused(vm, pointer.ty(), Fault::ReadOnly));
    }
    let span = as_bytes(vm, pointer)?.span(size);
    match vm.heap.regions.check(span, need) {
        Err(Fault::OutOfBounds) => Err(too_many_bytes(vm, size, &vm.types.name_of(pointer.ty()), available(vm, span))),
        outcome => checked(vm, pointer.ty(), outcome).map(|()| span),
    }
}

/// All the bytes of a view, or those from a pointer to the end of its region, checked for `need`.
pub fn whole_span(vm: &mut Vm, pointer: Pointer, need: u8) -> Result<Span> {
    let pointer = resolve(vm, pointer, None)?;
    let size = match vm.types.pointee(pointer.ty()) {
        Some(_) => available(vm, pointer.span(0)),
        None => extent_of(vm, pointer),
    };
    span_of(vm, pointer, size, need)
}

/// How many bytes lie between the start of a span and the end of its region.
fn available(vm: &Vm, span: Span) -> u64 {
    let region = &vm.heap.regions[span.region];
    region.len.saturating_sub(span.address.wrapping_sub(region.start))
}

#[cold]
fn too_many_bytes(vm: &mut Vm, size: u64, name: &str, available: u64) -> Raised {
    vm.fail_as(ErrorKind::InvalidIndex, format!("{size} bytes are out of bounds for '{name}' ({available} available)"))
}

/// Copies from native data, or from a string and its terminator. The two may overlap.
pub fn copy_bytes(vm: &mut Vm, to: Pointer, from: Value, size: u64) -> Result<()> {
    let destination = span_of(vm, to, size, Region::WRITE)?;
    match (from.as_native(), from.as_string()) {
        (Some(from), _) => {
            let source = span_of(vm, from, size, Region::READ)?;
            in_slices(vm, to, destination, destination.address > source.address, |heap, offset, part| {
                heap.regions.copy(part, Span { address: source.address + offset, size: part.size, ..source })
            })
        }
        (_, Some(text)) if size > text.len() as u64 + 1 => {
            Err(too_many_bytes(vm, size, "string", text.len() as u64 + 1))
        }
        (_, Some(text)) => in_slices(vm, to, destination, false, |heap, offset, part| {
            let text = &text.as_bytes(&heap.no_gc)[offset as usize..];
            heap.regions.slice_mut(part).map(|bytes| copy_terminated(bytes, text))
        }),
        _ => Err(cannot_convert(vm, from, TypeId::VOID_POINTER)),
    }
}

/// Has `write` fill each slice of a span in `to`, given its offset, and looks for a stop in between.
#[inline]
fn in_slices(
    vm: &mut Vm,
    to: Pointer,
    span: Span,
    last_first: bool,
    mut write: impl FnMut(&mut Heap, u64, Span) -> Result<(), Fault>,
) -> Result<()> {
    let slices = span.size.div_ceil(SLICE);
    (0..slices).try_for_each(|number| {
        vm.check_stop()?;
        let offset = SLICE * if last_first { slices - 1 - number } else { number };
        let part = Span { address: span.address + offset, size: SLICE.min(span.size - offset), ..span };
        let written = write(&mut vm.heap, offset, part);
        checked(vm, to.ty(), written)
    })
}

/// Copies as much of `text`, and then a zero, as fits.
pub(super) fn copy_terminated(bytes: &mut [u8], text: &[u8]) {
    let len = text.len().min(bytes.len());
    bytes[..len].copy_from_slice(&text[..len]);
    if let Some(terminator) = bytes.get_mut(len) {
        *terminator = 0;
    }
}

pub fn fill_bytes(vm: &mut Vm, to: Pointer, size: u64, byte: u8) -> Result<()> {
    let span = span_of(vm, to, size, Region::WRITE)?;
    in_slices(vm, to, span, false, |heap, _, part| heap.regions.slice_mut(part).map(|bytes| bytes.fill(byte)))
}

/// A string of `size` bytes, or else of those before the first zero or the end of the region.
pub fn read_bytes(vm: &mut Vm, from: Pointer, size: Option<u64>) -> Result<Gc<Str>> {
    let span = span_of(vm, from, size.unwrap_or(0), Region::READ)?;
    let string = string_at(vm, span, size.is_none());
    let string = checked(vm, from.ty(), string)?;
    vm.allocated(string)
}

/// The bytes of `span`, or if they are `terminated` those from its start to a zero or the end of its region.
#[inline]
fn string_at(vm: &mut Vm, span: Span, terminated: bool) -> Result<Result<Gc<Str>, OutOfMemory>, Fault> {
    let regions = &vm.heap.regions;
    let bytes =
        if terminated { regions.until_zero(Span { size: available(vm, span), ..span }) } else { regions.slice(span) };
    // SAFETY: making a string neither collects nor runs code, so the bytes stay as they are.
    let bytes = unsafe { &*std::ptr::from_ref(bytes?) };
    Ok(vm.heap.try_string(bytes))
}

/// The usual cases of the above, for compiled code. Each raises nothing, and has done nothing if it gives none.
#[cfg(feature = "jit")]
pub mod quick {
    use super::*;

    #[inline(always)]
    fn span(vm: &Vm, pointer: Pointer, size: u64, need: u8) -> Option<Span> {
        let is_bytes = vm.native_access || vm.heap.regions[pointer.region()].is_plain();
        let is_allowed = need == Region::READ || !vm.types.is_const(referent(&vm.types, pointer.ty()));
        (is_bytes && is_allowed && size <= SLICE).then(|| pointer.span(size))
    }

    #[inline]
    pub fn copy(vm: &mut Vm, to: Pointer, from: Value, size: u64) -> Option<()> {
        let to = span(vm, to, size, Region::WRITE)?;
        if let Some(text) = from.as_string().filter(|text| size <= text.len() as u64 + 1) {
            return vm
                .heap
                .regions
                .slice_mut(to)
                .map(|bytes| copy_terminated(bytes, text.as_bytes(&vm.heap.no_gc)))
                .ok();
        }
        let from = span(vm, from.as_native()?, size, Region::READ)?;
        vm.heap.regions.copy(to, from).ok()
    }

    #[inline]
    pub fn fill(vm: &mut Vm, to: Pointer, size: u64, byte: u8) -> Option<()> {
        let to = span(vm, to, size, Region::WRITE)?;
        vm.heap.regions.slice_mut(to).map(|bytes| bytes.fill(byte)).ok()
    }

    #[inline]
    pub fn read(vm: &mut Vm, from: Pointer, size: Option<u64>) -> Option<Gc<Str>> {
        let from = span(vm, from, size.unwrap_or(0), Region::READ)?;
        string_at(vm, from, size.is_none()).ok()?.ok()
    }
}
