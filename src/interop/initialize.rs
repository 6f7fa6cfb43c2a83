//! Initializers: how arguments, tables, strings and other native data fill a zeroed struct, union or array.

#![expect(unsafe_code)]

use super::bytes::copy_terminated;
use super::construct::allocate_sized;
use super::errors::{cannot_convert, checked, needs_native_access};
use super::host_type::get_rust_operations;
use super::locate::extent_of;
use super::operations::complex_parts;
use super::view::with_view;
use super::{Place, Rules};
use crate::heap::{Gc, Table, Value};
use crate::pointer::{Pointer, Region};
use crate::runtime::{Arguments, ErrorKind, Raised, Result, Vm};
use crate::types::{ArrayLength, Content, Member, RecordKind, TypeId, TypeKind, Types};

/// Values in order: arguments, or a table's elements up to the first nil.
enum Sequence<'a> {
    Arguments(Arguments<'a>),
    Table { table: Gc<Table>, next: i64 },
}

impl Sequence<'_> {
    /// A table's elements start at 0 if it has one there. None if it has none at 0 or 1.
    fn of_table(table: Gc<Table>) -> Option<Self> {
        (0..=1).find(|&index| !table.get_int(index).is_nil()).map(|next| Sequence::Table { table, next })
    }
}

impl Iterator for Sequence<'_> {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        match self {
            Sequence::Arguments(arguments) => arguments.split_first().map(|(first, rest)| {
                *arguments = rest;
                first
            }),
            Sequence::Table { table, next } => {
                let value = Some(table.get_int(*next)).filter(|value| !value.is_nil())?;
                *next += 1;
                Some(value)
            }
        }
    }
}

/// Fills memory that is fresh and zeroed, so `const` does not hold it back.
pub(super) struct Initializer<'v> {
    vm: &'v mut Vm,
    rules: Rules,
    /// Whether a missing member or element is an error, as in an assignment to a Rust value.
    is_exhaustive: bool,
}

/// Whether a value of type `source` can be copied whole into a `target`.
fn is_copyable(types: &Types, target: TypeId, source: TypeId) -> bool {
    match (types.kind(target), types.kind(source)) {
        (TypeKind::Array { element, .. }, TypeKind::Array { element: other, .. }) => {
            types.size_of(element) == types.size_of(other) && is_copyable(types, element, other)
        }
        _ => types.unqualified(target) == types.unqualified(source),
    }
}

impl<'v> Initializer<'v> {
    pub fn new(vm: &'v mut Vm, rules: Rules) -> Initializer<'v> {
        Initializer { vm, rules, is_exhaustive: false }
    }

    /// Raises if the initializer must be exhaustive. `part` names the member or element that it lacks.
    fn allow_missing(&mut self, view: Pointer, part: impl FnOnce(&Vm) -> String) -> Result<()> {
        if !self.is_exhaustive {
            return Ok(());
        }
        let message = format!("missing {} in the value for '{}'", part(self.vm), self.vm.types.name_of(view.ty()));
        Err(self.vm.fail_as(ErrorKind::UnsupportedType, message))
    }

    fn allow_missing_field(&mut self, view: Pointer, index: usize) -> Result<()> {
        self.allow_missing(view, |vm| {
            format!("member '{}'", vm.types.record(view.ty()).map_or("", |record| &record.fields[index].name))
        })
    }

    /// Fills an aggregate from the arguments of `ffi.new`.
    pub fn with_arguments(&mut self, view: Pointer, arguments: Arguments) -> Result<()> {
        if let &[only] = arguments.as_slice(&self.vm.heap)
            && self.fill_whole(view, only)?
        {
            return Ok(());
        }
        let mut values = Sequence::Arguments(arguments);
        match self.vm.types.kind(view.ty()) {
            TypeKind::Array { .. } => self.fill_array(view, &mut values, true)?,
            _ => self.fill_record(view, &mut values)?,
        }
        if values.next().is_some() { Err(self.too_many(view)) } else { Ok(()) }
    }

    #[cold]
    fn too_many(&mut self, view: Pointer) -> Raised {
        self.vm.fail_as(ErrorKind::Arity, format!("too many initializers for '{}'", self.vm.types.name_of(view.ty())))
    }

    pub fn fill(&mut self, place: Place, value: Value) -> Result<()> {
        let ty = place.at.ty();
        if !self.vm.types.is_aggregate(ty) {
            return place.store_scalar(self.vm, value, self.rules);
        } else if self.fill_whole(place.at, value)? {
            return Ok(());
        }
        match self.vm.types.record(ty) {
            Some(complex) if complex.kind == RecordKind::Complex && value.is_number() => {
                self.fill_record(place.at, &mut Sequence::Arguments([value][..].into()))
            }
            _ => Err(cannot_convert(self.vm, value, ty)),
        }
    }

    /// Fills an aggregate from one value that stands for all of it. False if the value does not.
    fn fill_whole(&mut self, view: Pointer, value: Value) -> Result<bool> {
        self.vm.check_stop()?;
        let (vm, ty) = (&mut *self.vm, view.ty());
        let element = vm.types.element(ty);
        if copy_whole(vm, view, value)? {
            return Ok(true);
        } else if vm.types.record(ty).is_some_and(|record| record.kind == RecordKind::Complex)
            && let Some(parts) = value.as_native().and_then(|other| complex_parts(vm, other))
        {
            self.fill_record(view, &mut Sequence::Arguments(parts.map(Value::float)[..].into()))?;
        } else if let Some(string) =
            value.as_string().filter(|_| element.is_some_and(|element| is_byte(&vm.types, element)))
        {
            let span = view.span(extent_of(vm, view));
            let copied =
                vm.heap.regions.slice_mut(span).map(|bytes| copy_terminated(bytes, string.as_bytes(&vm.heap.no_gc)));
            checked(vm, ty, copied)?;
        } else if let Some(table) = value.as_table().filter(|_| !matches!(vm.types.kind(ty), TypeKind::Opaque(_))) {
            match (Sequence::of_table(table), element) {
                (Some(mut values), Some(_)) => {
                    let repeats = vm.types.size_of(ty).is_some();
                    self.fill_array(view, &mut values, repeats)?;
                    if values.next().is_some() {
                        return Err(self.too_many(view));
                    }
                }
                (Some(mut values), None) => self.fill_record(view, &mut values)?,
                (None, Some(_)) => self.fill_array(view, &mut Sequence::Arguments([][..].into()), false)?,
                (None, None) => _ = self.fill_by_name(view, table)?,
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Takes as many values as there are elements. If there is only one and it `repeats`, every element gets it.
    fn fill_array(&mut self, view: Pointer, values: &mut Sequence, repeats: bool) -> Result<()> {
        let types = &self.vm.types;
        let TypeKind::Array { element, length } = types.kind(view.ty()) else {
            unreachable!("the caller saw an array")
        };
        let stride = types.size_of(element).expect("elements have a size");
        let count = match length {
            ArrayLength::Fixed(count) => count,
            ArrayLength::Counted => self.vm.heap.regions[view.region()].count,
            ArrayLength::Flexible => extent_of(self.vm, view).checked_div(stride).unwrap_or(0),
        };
        let mut filled = 0;
        for (index, value) in (0..count).zip(values) {
            // SAFETY: `index` is below the array's length.
            self.fill(unsafe { view.at(index * stride, element) }.into(), value)?;
            filled += 1;
        }
        if filled < count {
            self.allow_missing(view, |_| format!("element {}", filled + 1))?;
        }
        if filled == 1 && repeats {
            let bytes = self.vm.heap.regions.slice_mut(view.span(count * stride));
            let repeated = bytes.map(|bytes| repeat_start(bytes, stride as usize));
            checked(self.vm, view.ty(), repeated)?;
        }
        Ok(())
    }

    /// The field at `index`, and whether it is an anonymous record.
    fn field(&self, record: TypeId, index: usize) -> Option<(Member, bool)> {
        self.vm.types.record(record)?.fields.get(index).map(|field| (field.member, field.name.is_empty()))
    }

    fn is_union(&self, ty: TypeId) -> bool {
        self.vm.types.record(ty).is_some_and(|record| record.kind == RecordKind::Union)
    }

    /// Takes a value for each member in order, or for a union's first.
    fn fill_record(&mut self, view: Pointer, values: &mut Sequence) -> Result<()> {
        for index in 0..if self.is_union(view.ty()) { 1 } else { usize::MAX } {
            let Some((member, is_anonymous)) = self.field(view.ty(), index) else { break };
            // SAFETY: `member` belongs to the record that `view` points to.
            let at = unsafe { view.at(member.offset, member.ty) };
            if is_anonymous {
                self.fill_record(at, values)?;
            } else if let Some(value) = values.next() {
                self.fill(Place { at, bits: member.bits }, value)?;
            } else {
                return self.allow_missing_field(view, index);
            }
        }
        Ok(())
    }

    /// Fills the members that the table names, or a union's first such. Returns whether there was one.
    fn fill_by_name(&mut self, view: Pointer, table: Gc<Table>) -> Result<bool> {
        let mut found = false;
        for index in 0.. {
            let Some((member, is_anonymous)) = self.field(view.ty(), index) else { break };
            // SAFETY: `member` belongs to the record that `view` points to.
            let at = unsafe { view.at(member.offset, member.ty) };
            if is_anonymous {
                found |= self.fill_by_name(at, table)?;
            } else {
                let name = &self.vm.types.record(view.ty()).expect("it has fields").fields[index].name;
                let value = table.get_name(self.vm.heap.new_string(name.as_bytes()));
                if value.is_nil() {
                    self.allow_missing_field(view, index)?;
                } else {
                    self.fill(Place { at, bits: member.bits }, value)?;
                    found = true;
                }
            }
            if found && self.is_union(view.ty()) {
                break;
            }
        }
        Ok(found)
    }
}

fn is_byte(types: &Types, ty: TypeId) -> bool {
    matches!(types.kind(ty), TypeKind::Scalar(scalar) if scalar.kind.size() == 1 && scalar.kind.is_integer())
}

/// Repeats the first `len` bytes over the rest. Zeros are there already, and leaving them keeps pages untouched.
fn repeat_start(bytes: &mut [u8], mut len: usize) {
    if bytes[..len].iter().all(|&byte| byte == 0) {
        return;
    }
    while len < bytes.len() {
        let more = len.min(bytes.len() - len);
        bytes.copy_within(..more, len);
        len += more;
    }
}

/// Copies `value` over `view` if it is native data of the same type and size. Returns whether it is.
fn copy_whole(vm: &mut Vm, view: Pointer, value: Value) -> Result<bool> {
    let Some(source) = value.as_native().filter(|source| is_copyable(&vm.types, view.ty(), source.ty())) else {
        return Ok(false);
    };
    if vm.types.content_to_read(view.ty()) != Content::Plain && !vm.native_access {
        return Err(needs_native_access(
            vm,
            format_args!("copying a '{}', which is not plain data,", vm.types.name_of(view.ty())),
        ));
    }
    let size = extent_of(vm, view);
    with_view(vm, source, Region::READ, |vm, source| {
        if size != extent_of(vm, source) {
            return Ok(false);
        }
        let copied = vm.heap.regions.copy(view.span(size), source.span(size));
        checked(vm, view.ty(), copied).map(|()| true)
    })
}

/// `place = value` for a struct, union or array. If it fails, the place is unchanged.
pub(super) fn assign_aggregate(vm: &mut Vm, view: Pointer, value: Value, rules: Rules) -> Result<()> {
    let (ty, size) = (view.ty(), extent_of(vm, view));
    let has_size = vm.types.size_of(ty).is_some() && !vm.types.is_variable(ty);
    if vm.types.content(ty) > Content::Guarded || (!has_size && vm.heap.regions[view.region()].is_unbounded()) {
        let message = format!("a '{}' cannot be assigned whole; assign to its members", vm.types.name_of(ty));
        return Err(vm.fail_as(ErrorKind::UnsupportedType, message));
    }
    if vm.types.content(ty) == Content::Guarded {
        super::protection::check_pointer_store(vm, ty, rules)?;
    }
    with_view(vm, view, Region::WRITE, |vm, view| {
        checked(vm, ty, vm.heap.regions.check(view.span(size), Region::WRITE))?;
        let assigned = if copy_whole(vm, view, value)? {
            Ok(())
        } else if let Some(string) =
            value.as_string().filter(|_| vm.types.element(ty).is_some_and(|element| is_byte(&vm.types, element)))
        {
            vm.heap
                .regions
                .slice_mut(view.span(size))
                .map(|bytes| copy_terminated(bytes, string.as_bytes(&vm.heap.no_gc)))
        } else {
            // The value may hold views of the place itself, so it is built elsewhere first.
            let scratch = allocate_sized(vm, ty, size, vm.heap.regions[view.region()].count)?;
            let is_exhaustive = get_rust_operations(&vm.types, ty).is_some();
            Initializer { vm, rules, is_exhaustive }.fill(scratch.into(), value)?;
            let view = super::view::resolve(vm, view, Some(Region::WRITE))?;
            vm.heap.regions.copy(view.span(size), scratch.span(size))
        };
        checked(vm, ty, assigned)
    })
}
