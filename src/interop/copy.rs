//! Copies of what a view names, and exchanging the values of two views.

#![expect(unsafe_code)]

use super::construct::allocate_sized;
use super::errors::checked;
use super::host_type::{Cause, get_paths, get_rust_operations, record_change};
use super::locate::extent_of;
use super::view::{get_container_type, get_source, with_view};
use super::{Leaf, Path};
use crate::heap::{Gc, Str, Value};
use crate::pointer::{Origin, Pointer, Projection, Region, Span, Step};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::types::{Content, TypeId, TypeKind, Types};

/// The type without `const`, on an array's elements too.
fn strip_const(types: &mut Types, ty: TypeId) -> TypeId {
    let TypeKind::Array { element, length } = types.kind(ty) else { return types.unqualified(ty) };
    let element = strip_const(types, element);
    types.array_of(element, length).unwrap_or(ty)
}

/// Whether `view` is of a Rust value, or of the elements of a Rust container.
#[inline]
pub fn is_rust_view(vm: &Vm, view: Pointer) -> bool {
    get_rust_operations(&vm.types, get_container_type(vm, view)).is_some()
}

/// Runs `body` on all the bytes of `view`, which are checked for `need`.
fn with_span<T>(vm: &mut Vm, view: Pointer, need: u8, body: impl FnOnce(&mut Vm, Span) -> Result<T>) -> Result<T> {
    with_view(vm, view, need, |vm, view| {
        let span = view.span(extent_of(vm, view));
        checked(vm, view.ty(), vm.heap.regions.check(span, need))?;
        body(vm, span)
    })
}

fn is_plain_aggregate(vm: &Vm, view: Pointer) -> bool {
    vm.types.is_aggregate(view.ty())
        && vm.types.content_to_read(view.ty()) == Content::Plain
        && (vm.types.size_of(view.ty()).is_some() || !vm.heap.regions[view.region()].is_unbounded())
}

/// A writable copy that the context owns. None if the type is neither plain data nor a Rust type that can be copied.
pub fn copy_view(vm: &mut Vm, view: Pointer) -> Result<Option<Value>> {
    let container_type = get_container_type(vm, view);
    if !is_plain_aggregate(vm, view) || container_type != view.ty() {
        let container_type = strip_const(&mut vm.types, container_type);
        let (vm, metadata) = vm.split_metadata();
        return metadata.get_rust_operations(&vm.types, container_type).map_or(Ok(None), |it| it.duplicate(vm, view));
    }
    let ty = strip_const(&mut vm.types, view.ty());
    with_span(vm, view, Region::READ, |vm, source| {
        let copy = allocate_sized(vm, ty, source.size, vm.heap.regions[source.region].count)?;
        let copied = vm.heap.regions.copy(copy.span(source.size), source);
        checked(vm, ty, copied).map(|()| Some(copy.into()))
    })
}

/// Whether the first step of `projection` selects an entry or a variant's field.
fn is_selection(projection: &Projection) -> bool {
    projection.key_kind.is_some() || !projection.field_name.is_empty()
}

/// What a store to a member or an element does with a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// It keeps the view itself, as a field of the host's `Value` type does.
    Handle,
    /// It copies the data behind the view.
    Data,
    /// A setter decides, or the member's name is not known.
    Unknown,
}

/// How `owner` stores its member `name`, or else its elements or entries.
pub fn get_storage(vm: &Vm, owner_type: TypeId, name: Option<Gc<Str>>) -> Storage {
    let (types, paths) = (&vm.types, get_paths(&vm.types, owner_type));
    let is_named = |other: &str| name.is_some_and(|name| name.as_bytes(&vm.heap) == other.as_bytes());
    let classify = |path: &Path| match path.leaf {
        Leaf::Converted | Leaf::Present => Storage::Handle,
        _ => Storage::Data,
    };
    let field = types.record(owner_type).and_then(|record| record.fields.iter().find(|field| is_named(&field.name)));
    if let Some(ty) = field.map(|field| field.member.ty).or_else(|| types.element(owner_type)) {
        return get_paths(types, ty).and_then(|paths| paths.contents.as_ref()).map_or(Storage::Data, classify);
    }
    let member = paths.and_then(|paths| paths.members.iter().find(|path| is_named(path.projection.field_name)));
    member.or_else(|| paths?.entries.as_ref()).map_or(Storage::Unknown, classify)
}

/// What to store in place of `view` after other stores, which may change its value. The containers around the value are
/// copied too, so that an `Rc` or an `Arc` stays shared.
///
/// If the store must copy the value and cannot, it raises now, before another store has destroyed the value.
pub fn copy_for_store(vm: &mut Vm, view: Pointer, storage: Storage) -> Result<Value> {
    let (vm, metadata) = vm.split_metadata();
    let outermost = get_source(vm, view).and_then(|(it, _)| it.step_types.get(usize::from(is_selection(it))));
    let copy = match outermost.and_then(|&ty| metadata.get_rust_operations(&vm.types, ty)) {
        Some(operations) => operations.duplicate(vm, view)?,
        None => copy_view(vm, view)?,
    };
    let is_movable = vm.heap.regions.get_link(view.region()).is_some_and(|it| matches!(it.origin, Origin::Owned(_)));
    if copy.is_none() && storage == Storage::Data && !is_movable {
        let message = format!("'{}' cannot be copied, which this assignment requires", vm.types.name_of(view.ty()));
        return Err(vm.fail_as(ErrorKind::UnsupportedType, message));
    }
    Ok(copy.unwrap_or(view.into()))
}

/// Bytes that are equal for equal values of one type, and whether they are the input to its `Hash`, which unequal values
/// may share. None unless the type is plain data, or `Hash` in Rust.
pub fn encode_key(vm: &mut Vm, view: Pointer) -> Result<Option<(Vec<u8>, bool)>> {
    let ty = strip_const(&mut vm.types, view.ty());
    let (vm, metadata) = vm.split_metadata();
    let hashed = metadata.get_rust_operations(&vm.types, ty).map_or(Ok(None), |it| it.encode_key(vm, view))?;
    let is_hashed = hashed.is_some();
    let encoded = match hashed {
        None if is_plain_aggregate(vm, view) => with_span(vm, view, Region::READ, |vm, span| {
            let bytes = vm.heap.regions.slice(span).map(<[u8]>::to_vec);
            checked(vm, ty, bytes).map(Some)
        })?,
        encoded => encoded,
    };
    Ok(encoded.map(|bytes| ([&ty.0.to_le_bytes(), &bytes[..]].concat(), is_hashed)))
}

/// Whether both views name one Rust value now.
pub(super) fn is_same_value(vm: &mut Vm, first: Pointer, second: Pointer) -> Result<bool> {
    if first.ty() != second.ty() {
        return Ok(false);
    }
    with_view(vm, first, Region::READ, |vm, first| {
        with_view(vm, second, Region::READ, |vm, second| {
            Ok(first.address() == second.address() && extent_of(vm, first) == extent_of(vm, second))
        })
    })
}

/// Exchanges the members or elements that two views were read from, by moving them. Returns false, with nothing changed,
/// unless they are Rust values of one type and neither may own the other.
pub fn swap_views(vm: &mut Vm, first: Pointer, second: Pointer) -> Result<bool> {
    let sources = [first, second].map(|view| get_source(vm, view));
    if let [Some(first), Some(second)] = sources.map(|source| source.filter(|(it, _)| !is_selection(it)))
        && first.1.ty() == second.1.ty()
    {
        return swap_values(vm, first.1, second.1);
    }
    // The contents of a cell may have other owners, which must not see the exchange.
    let mut steps = sources.iter().flatten().flat_map(|(projection, _)| &projection.steps);
    if steps.any(|step| matches!(step, Step::Acquire(_))) { Ok(false) } else { swap_values(vm, first, second) }
}

fn swap_values(vm: &mut Vm, first: Pointer, second: Pointer) -> Result<bool> {
    let ty = first.ty();
    let is_writable = |vm: &Vm, view: Pointer| {
        let region = &vm.heap.regions[view.region()];
        region.is_writable() || region.is_stale()
    };
    let is_swappable = second.ty() == ty && !vm.types.is_const(ty) && is_writable(vm, first) && is_writable(vm, second);
    let (vm, metadata) = vm.split_metadata();
    let Some(operations) = metadata.get_rust_operations(&vm.types, ty).filter(|_| is_swappable) else {
        return Ok(false);
    };
    with_span(vm, first, Region::WRITE, |vm, first| {
        with_span(vm, second, Region::WRITE, |vm, second| {
            // SAFETY: the spans are those of the two views of type `ty`.
            let [first_view, second_view] =
                [first, second].map(|span| unsafe { Pointer::new(ty, span.region, span.address) });
            let is_aligned = (first.address | second.address).is_multiple_of(vm.types.align_of(ty));
            if !is_aligned || !vm.heap.regions.are_independent(first, second) {
                return Ok(false);
            }
            // SAFETY: both spans hold aligned, writable values of this type, and neither overlaps or owns the other.
            unsafe {
                let keeps_depth = first.region == second.region
                    || (operations.fits_depth(vm, first.address, second_view)?
                        && operations.fits_depth(vm, second.address, first_view)?);
                if keeps_depth {
                    if vm.types.content(ty) != Content::Plain {
                        record_change(vm, first_view, ty, Cause::ASSIGNMENT);
                        record_change(vm, second_view, ty, Cause::ASSIGNMENT);
                    }
                    let [a, b] = [first, second].map(|span| {
                        std::ptr::with_exposed_provenance_mut::<std::mem::MaybeUninit<u8>>(span.address as usize)
                    });
                    std::ptr::swap_nonoverlapping(a, b, first.size as usize);
                }
                Ok(keeps_depth)
            }
        })
    })
}
