//! The errors of native data, each naming its culprit.

use std::borrow::Cow;

use super::construct::metatype;
use super::lookup::record_of;
use crate::heap::{Event, Value};
use crate::pointer::{self, Fault};
use crate::runtime::{ErrorKind, Raised, Result, Vm};
use crate::types::{TypeError, TypeId, Types};

/// Comparing names takes the product of their lengths, and no one mistypes a longer one.
const LONGEST_COMPARED_NAME: usize = 64;

/// Raises what a region refused for data of type `ty`.
#[inline]
pub fn checked<T>(vm: &mut Vm, ty: TypeId, outcome: Result<T, Fault>) -> Result<T> {
    outcome.map_err(|fault| refused(vm, ty, fault))
}

#[cold]
pub(super) fn refused(vm: &mut Vm, ty: TypeId, fault: Fault) -> Raised {
    let (kind, message) = describe_fault(&vm.types, ty, fault);
    vm.fail_as(kind, message)
}

pub fn describe_fault(types: &Types, ty: TypeId, fault: Fault) -> (ErrorKind, String) {
    let name = types.name_of(ty);
    match fault {
        Fault::Expired => (ErrorKind::Expired, format!("attempt to use an expired '{name}'")),
        Fault::OutOfMemory => (ErrorKind::Memory, "not enough memory".into()),
        Fault::Borrowed => (ErrorKind::Borrowed, format!("attempt to use a '{name}' that the host has borrowed")),
        Fault::ReadOnly => (ErrorKind::UnsupportedMessage, format!("attempt to write to a read-only '{name}'")),
        Fault::OutOfBounds => (ErrorKind::InvalidIndex, format!("access to '{name}' is out of bounds")),
    }
}

/// Raises what the type table refused.
#[inline]
pub fn built<T>(vm: &mut Vm, outcome: Result<T, TypeError>) -> Result<T> {
    outcome.map_err(|error| vm.fail_as(ErrorKind::UnsupportedType, error))
}

#[inline]
pub(super) fn allocated<T>(vm: &mut Vm, outcome: Result<T, pointer::OutOfMemory>) -> Result<T> {
    vm.heap.check_debt();
    outcome.map_err(|pointer::OutOfMemory| vm.out_of_memory())
}

/// The C type of native data, and Lua's name for the type of anything else.
pub(super) fn type_name(vm: &Vm, value: Value) -> String {
    value.as_native().map_or_else(|| vm.type_name(value), |pointer| vm.types.name_of(pointer.ty()))
}

#[cold]
pub(super) fn cannot_convert(vm: &mut Vm, value: Value, ty: TypeId) -> Raised {
    let target = vm.types.name_of(ty);
    let message = match vm.types.scalar_of(ty) {
        Some(scalar) if value.is_number() && scalar.kind.is_integer() && value.as_whole().is_none() => {
            format!("number {value:?} has no integer representation for '{target}'")
        }
        Some(scalar) if value.is_number() && scalar.kind.is_integer() => {
            format!("{value:?} does not fit in '{target}'")
        }
        _ => format!("cannot convert '{}' to '{target}'", type_name(vm, value)),
    };
    vm.fail_as(ErrorKind::UnsupportedType, message)
}

/// `action` starts the sentence, as in "following a pointer".
#[cold]
pub fn needs_native_access(vm: &mut Vm, action: impl std::fmt::Display) -> Raised {
    vm.fail_as(ErrorKind::UnsupportedMessage, format!("{action} needs native access"))
}

/// `valid` is the range of indices that are in bounds.
#[cold]
pub(super) fn bad_index(vm: &mut Vm, receiver: TypeId, index: i64, valid: std::ops::Range<i128>) -> Raised {
    let name = vm.types.name_of(receiver);
    let bounds = match valid {
        _ if valid.is_empty() => "no elements".to_owned(),
        std::ops::Range { start: 0, end } => format!("length {end}, indices 0 to {}", end - 1),
        std::ops::Range { start, end } => format!("indices {start} to {}", end - 1),
    };
    vm.fail_as(ErrorKind::InvalidIndex, format!("index {index} is out of bounds for '{name}' ({bounds})"))
}

/// For a key that neither the type nor its metatype knows.
#[cold]
pub(super) fn unknown_key(vm: &mut Vm, receiver: TypeId, key: Value) -> Raised {
    let record = record_of(&vm.types, receiver);
    let name = vm.types.name_of(record);
    let Some(requested) = key.as_string().map(|key| key.to_string()) else {
        let what = if key.is_number() { format!("{key:?}") } else { format!("a {}", type_name(vm, key)) };
        let kind =
            if vm.types.element(receiver).is_some() { ErrorKind::InvalidIndex } else { ErrorKind::UnsupportedMessage };
        return vm.fail_as(kind, format!("'{}' cannot be indexed with {what}", vm.types.name_of(receiver)));
    };
    let handler = metatype(vm, receiver).map(|metatable| metatable.handler(&vm.heap.names, Event::Index));
    if vm.types.record(record).is_none() && handler.is_none() {
        return vm.fail_as(
            ErrorKind::UnsupportedMessage,
            format!("'{}' has no members ('{requested}')", vm.types.name_of(receiver)),
        );
    } else if vm.types.size_of(record).is_none() && handler.is_none() {
        return vm
            .fail_as(ErrorKind::UnknownIdentifier, format!("{name} has no member '{requested}' (it is incomplete)"));
    }
    let methods = handler.and_then(Value::as_table).into_iter().flat_map(|table| table.as_ref(&vm.heap).entries());
    let members = vm.types.members(record).into_iter().map(|(name, _)| Cow::from(name));
    let known = members.chain(methods.filter_map(|(key, _)| Some(key.as_string()?.to_string().into())));
    let comparable = known.filter(|known| known.len().max(requested.len()) <= LONGEST_COMPARED_NAME);
    let nearest = comparable.min_by_key(|known| strsim::osa_distance(known, &requested));
    let hint = nearest.map_or(String::new(), |nearest| format!(" (nearest: '{nearest}')"));
    vm.fail_as(ErrorKind::UnknownIdentifier, format!("{name} has no member '{requested}'{hint}"))
}

/// The error for a view of type `ty` whose address is not a multiple of the type's alignment.
pub fn describe_misalignment(types: &Types, ty: TypeId) -> (ErrorKind, String) {
    (ErrorKind::UnsupportedType, format!("this '{}' is not aligned, as in a packed struct", types.name_of(ty)))
}
