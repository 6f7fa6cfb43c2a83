//! Reading and writing whatever lies at a typed place: the complete rules, of which plans do the common part.

#![expect(unsafe_code)]

use super::access::{decode, encode};
use super::cast::{nil_if_null, stored_address};
use super::copy::is_same_value;
use super::errors::{cannot_convert, checked, needs_native_access, refused};
use super::initialize::assign_aggregate;
use super::lookup::{bit_field, is_big_endian};
use super::path::PathKey;
use super::protection::check_pointer_store;
use super::view::with_view;
use crate::heap::Value;
use crate::pointer::{Fault, Pointer, Region, RegionId};
use crate::runtime::{ErrorKind, Result, Vm};
use crate::types::{BitRange, Content, Scalar, TypeId, TypeKind};

/// A member, an element or a variable, which lies inside its region. Unlike a value, it may have a scalar type.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub at: Pointer,
    pub bits: Option<BitRange>,
}

impl From<Pointer> for Place {
    fn from(at: Pointer) -> Place {
        Place { at, bits: None }
    }
}

/// How a number is converted when it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    /// As in C for a type that C declared, and strictly for a host's.
    OfType,
    Strict,
}

impl Place {
    pub fn load(self, vm: &mut Vm) -> Result<Value> {
        with_view(vm, self.at, Region::READ, |vm, at| Place { at, ..self }.load_resolved(vm))
    }

    fn load_resolved(self, vm: &mut Vm) -> Result<Value> {
        let (at, ty) = (self.at, self.at.ty());
        if let Some(bits) = self.bits {
            let field = bit_field(&vm.types, ty, bits, 0, bits.byte_span());
            return Ok(field.decode((self.load_span(vm, bits)? >> field.shift) as u64));
        } else if let Some(scalar) = vm.types.scalar_of(ty) {
            let bits = vm.heap.regions.load(at.span(scalar.kind.size()), scalar.swapped);
            return Ok(decode(scalar.kind, checked(vm, ty, bits)?));
        }
        let (vm, metadata) = vm.split_metadata();
        match vm.types.kind(ty) {
            TypeKind::Pointer(_) | TypeKind::Reference(_) => {
                let address = checked(vm, ty, vm.heap.regions.load(at.span(8), false))?;
                if address != 0 && !vm.native_access {
                    return Err(needs_native_access(vm, format_args!("reading a stored '{}'", vm.types.name_of(ty))));
                }
                // SAFETY: the address is null, or the context has native access.
                pointer_value(vm, unsafe { Pointer::new(vm.types.unqualified(ty), RegionId::RAW, address) })
            }
            TypeKind::Function(_) => Ok(at.into()),
            TypeKind::Void | TypeKind::Enum(_) => Err(vm.fail(format!("cannot read a '{}'", vm.types.name_of(ty)))),
            TypeKind::Opaque(_)
                if let Some(path) = metadata.get_paths(&vm.types, ty).and_then(|it| it.contents.as_ref()) =>
            {
                // SAFETY: the path is of this type, and takes no key.
                unsafe { path.load(vm, at, PathKey::None) }.map(Value::from)
            }
            _ => Ok(at.into()),
        }
    }

    pub fn store(self, vm: &mut Vm, value: Value, rules: Rules) -> Result<()> {
        let ty = self.at.ty();
        if vm.types.is_const(ty) {
            return Err(refused(vm, ty, Fault::ReadOnly));
        } else if !vm.types.is_aggregate(ty) {
            return with_view(vm, self.at, Region::WRITE, |vm, at| Place { at, ..self }.store_scalar(vm, value, rules));
        }
        let is_bytes = vm.types.content(ty) == Content::Plain && !matches!(vm.types.kind(ty), TypeKind::Opaque(_));
        let (vm, metadata) = vm.split_metadata();
        let Some(host) = metadata.get_host_type(&vm.types, ty).filter(|_| !is_bytes) else {
            return assign_aggregate(vm, self.at, value, rules);
        };
        let contents = metadata.get_paths(&vm.types, ty).and_then(|paths| paths.contents.as_ref());
        // SAFETY: the path is of this type, and takes no key.
        if contents.map_or(Ok(false), |path| unsafe { path.store_in_place(vm, self.at, PathKey::None, value) })? {
            return Ok(());
        }
        // Assigning a value to itself needs no copy, which its type may not allow.
        if let Some(source) = value.as_native()
            && let Some(current) = self.load(vm)?.as_native()
            && is_same_value(vm, current, source)?
        {
            return with_view(vm, self.at, Region::WRITE, |vm, at| {
                checked(vm, ty, vm.heap.regions.check(at.span(0), Region::WRITE))
            });
        }
        host.behaviour.store(vm, self.at, value)
    }

    /// Stores a number, a boolean or an address, even in a `const` place, as initializing does.
    pub(super) fn store_scalar(self, vm: &mut Vm, value: Value, rules: Rules) -> Result<()> {
        let (at, ty) = (self.at, self.at.ty());
        if let Some(bits) = self.bits {
            return self.store_bit_field(vm, bits, value, rules);
        }
        let (size, swapped, bits) = match vm.types.scalar_of(ty) {
            Some(scalar) => (scalar.kind.size(), scalar.swapped, scalar_bits(vm, ty, scalar, value, rules)?),
            None if matches!(vm.types.kind(ty), TypeKind::Pointer(_) | TypeKind::Reference(_)) => {
                let address = stored_address(vm, value, ty)?;
                if !vm.native_access && (address != 0 || vm.heap.regions.load(at.span(8), false) != Ok(0)) {
                    check_pointer_store(vm, ty, rules)?;
                }
                (8, false, address)
            }
            None => return Err(cannot_convert(vm, value, ty)),
        };
        let stored = vm.heap.regions.store(at.span(size), swapped, bits);
        checked(vm, ty, stored)
    }

    /// The bytes that hold a bit-field, as one number. There may be nine.
    fn load_span(self, vm: &mut Vm, bits: BitRange) -> Result<u128> {
        let is_big = is_big_endian(vm.types.isa(self.at.ty()));
        let join = |sum: u128, &byte: &u8| sum << 8 | u128::from(byte);
        let bytes = vm.heap.regions.slice(self.at.span(bits.byte_span()));
        let number = bytes.map(|bytes| if is_big { bytes.iter().fold(0, join) } else { bytes.iter().rfold(0, join) });
        checked(vm, self.at.ty(), number)
    }

    fn store_bit_field(self, vm: &mut Vm, bits: BitRange, value: Value, rules: Rules) -> Result<()> {
        let (ty, span) = (self.at.ty(), self.at.span(bits.byte_span()));
        checked(vm, ty, vm.heap.regions.check(span, Region::WRITE))?;
        let mut field = bit_field(&vm.types, ty, bits, 0, span.size);
        field.container.strict |= rules == Rules::Strict;
        let number = enumerator(vm, ty, value)?;
        let Some(new) = field.encode(number) else {
            return Err(match number.as_whole().filter(|_| !field.is_bool) {
                Some(integer) => {
                    vm.fail_as(ErrorKind::UnsupportedType, format!("{integer} does not fit in {} bits", bits.width))
                }
                None => cannot_convert(vm, value, ty),
            });
        };
        let others = self.load_span(vm, bits)? & !(u128::from(field.mask()) << field.shift);
        let is_big = is_big_endian(vm.types.isa(ty));
        let stored = vm.heap.regions.slice_mut(span).map(|bytes| {
            bytes.copy_from_slice(&(others | u128::from(new) << field.shift).to_le_bytes()[..bytes.len()]);
            if is_big {
                bytes.reverse();
            }
        });
        checked(vm, ty, stored)
    }
}

/// The value of a pointer or reference that holds this address. A reference stands for what it refers to.
pub(super) fn pointer_value(vm: &mut Vm, pointer: Pointer) -> Result<Value> {
    match vm.types.kind(pointer.ty()) {
        TypeKind::Reference(target) if pointer.address() != 0 => {
            // SAFETY: `view` is used only after its bounds are checked below.
            let view = unsafe { pointer.at(0, target) };
            match vm.types.size_of(target) {
                Some(size) if vm.heap.regions[view.region()].contains(view.address(), size) => {
                    Place::from(view).load(vm)
                }
                None if vm.heap.regions[view.region()].is_unbounded() && !vm.types.is_variable(target) => {
                    Place::from(view).load(vm)
                }
                _ => Err(refused(vm, target, Fault::OutOfBounds)),
            }
        }
        _ => Ok(nil_if_null(pointer)),
    }
}

/// The bits that stand for `value` in a type that is stored as `scalar`.
pub(super) fn scalar_bits(vm: &mut Vm, ty: TypeId, scalar: Scalar, value: Value, rules: Rules) -> Result<u64> {
    let scalar = Scalar { strict: scalar.strict || rules == Rules::Strict, ..scalar };
    encode(scalar, enumerator(vm, ty, value)?).ok_or_else(|| cannot_convert(vm, value, ty))
}

/// The constant that a string names, if `ty` is an enumeration. Any other value stays as it is.
#[inline]
fn enumerator(vm: &mut Vm, ty: TypeId, value: Value) -> Result<Value> {
    let (Some(name), Some(enumeration)) = (value.as_string(), vm.types.enumeration(ty)) else { return Ok(value) };
    match enumeration.constants.get(name.as_bytes(&vm.heap)) {
        Some(constant) => Ok(constant.into()),
        None => {
            Err(vm.fail_as(ErrorKind::UnsupportedType, format!("{} has no constant '{name}'", vm.types.name_of(ty))))
        }
    }
}
