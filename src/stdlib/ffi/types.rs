//! Declaring types, and asking about them.

use super::data::size_argument;
use super::targets::isa_of;
use crate::heap::Value;
use crate::interop::{self, built};
use crate::runtime::{Call, ErrorKind, Result, Returned, Vm};
use crate::stdlib::support::CallExt;
use crate::target::Isa;
use crate::types::{DeclarationError, PARSER_STACK, Parameter, TypeId, Types};

/// About the most bytes that parsing a byte of declarations takes, and keeps.
const TYPE_BYTES_PER_BYTE: usize = 16;

/// Refuses declarations of this length if the memory limit has no room for what they could become.
fn admit_declarations(vm: &mut Vm, bytes: usize) -> Result<()> {
    vm.allocated(vm.heap.admit(bytes.saturating_mul(TYPE_BYTES_PER_BYTE)))
}

/// Runs a step that may add types, with room to recurse, and counts what it adds against the memory limit.
pub fn adding_types<T>(vm: &mut Vm, step: impl FnOnce(&mut Types) -> T) -> Result<T> {
    vm.with_native_stack(PARSER_STACK, |vm| {
        if vm.types.is_stopping.is_none() {
            let attention = vm.heap.attention.clone();
            vm.types.is_stopping = Some(Box::new(move || attention.is_stopping()));
        }
        vm.types.most_bytes = vm.heap.limit;
        let before = vm.types.bytes();
        let outcome = step(&mut vm.types);
        vm.heap.add_external(vm.types.bytes() - before);
        vm.check_stop().map(|()| outcome)
    })
}

/// Parses `text`, in which `parameters` may stand for names.
fn parsed<T>(
    call: &mut Call,
    text: &[u8],
    parameters: &[Parameter],
    parse: impl FnOnce(&mut Types, &[u8], &[Parameter], Isa) -> Result<T, Box<DeclarationError>>,
) -> Result<T> {
    let names = parameters.iter().map(|parameter| if let Parameter::Name(name) = parameter { name.len() } else { 0 });
    let (bytes, isa) = (text.len() + names.sum::<usize>(), isa_of(call));
    admit_declarations(call.vm, bytes)?;
    adding_types(call.vm, |types| parse(types, text, parameters, isa))?.map_err(|error| {
        if error.is_given_up() { call.vm.given_up() } else { call.vm.fail_as(ErrorKind::Syntax, error) }
    })
}

/// The arguments after the first, which each `$` takes one of.
fn parameters<'a>(call: &mut Call<'a>) -> Result<Vec<Parameter<'a>>> {
    (2..=call.count())
        .map(|n| {
            call.vm.check_stop()?;
            let value = call.arg(n);
            let ty = value.as_ctype().or(value.as_native().map(|native| native.ty()));
            let name = value.as_string().map(|_| call.bytes(n)).transpose()?;
            let name = name.and_then(|name| std::str::from_utf8(name).ok()).filter(|name| !name.is_empty());
            let parameter =
                ty.map(Parameter::Type).or(name.map(Parameter::Name)).or(value.as_whole().map(Parameter::Integer));
            parameter.ok_or_else(|| call.expected(n, "ctype, name or integer"))
        })
        .collect()
}

/// The first argument as a type: a type name, a ctype, or native data of that type.
#[inline]
pub fn type_argument(call: &mut Call) -> Result<TypeId> {
    call.arg(1).as_ctype().map_or_else(|| named_type(call, &[]), Ok)
}

fn named_type(call: &mut Call, parameters: &[Parameter]) -> Result<TypeId> {
    let (value, isa) = (call.arg(1), isa_of(call));
    if value.as_string().is_none() {
        return value
            .as_ctype()
            .or(value.as_native().map(|native| native.ty()))
            .ok_or_else(|| call.expected(1, "C type"));
    }
    let name = call.bytes(1)?;
    match call.vm.types.known_type(name, isa).filter(|_| parameters.is_empty()) {
        Some(known) => Ok(known),
        None => parsed(call, name, parameters, Types::parse_type),
    }
}

pub fn cdef(call: &mut Call) -> Result<Returned> {
    let (source, parameters) = (call.bytes(1)?, parameters(call)?);
    parsed(call, source, &parameters, Types::parse_declarations)?;
    Ok(Returned::NONE)
}

pub fn type_of(call: &mut Call) -> Result<Returned> {
    let parameters = parameters(call)?;
    Ok(Value::ctype(named_type(call, &parameters)?).into())
}

pub fn metatype(call: &mut Call) -> Result<Returned> {
    let (ty, metatable) = (type_argument(call)?, call.table(2)?);
    interop::set_metatype(call.vm, ty, metatable)?;
    Ok(Value::ctype(ty).into())
}

pub fn is_type(call: &mut Call) -> Result<Returned> {
    let (ty, value) = (type_argument(call)?, call.any(2)?);
    Ok(interop::is_instance(&call.vm.types, ty, value).into())
}

/// Nil if the size is unknown.
pub fn size_of(call: &mut Call) -> Result<Returned> {
    let ty = type_argument(call)?;
    let size = match call.arg(1).as_native() {
        _ if !call.vm.types.is_variable(ty) => call.vm.types.size_of(ty),
        Some(instance) => interop::bounded_size(call.vm, instance),
        None if call.arg(2).is_nil() => None,
        None => {
            let size = size_argument(call, 2).map(|count| call.vm.types.size_with_count(ty, count))?;
            Some(built(call.vm, size)?)
        }
    };
    Ok(size.map(|size| size as i64).into())
}

pub fn align_of(call: &mut Call) -> Result<Returned> {
    let ty = type_argument(call)?;
    Ok((call.vm.types.align_of(ty) as i64).into())
}

/// For a bit-field: the offset of the unit that holds it, its first bit there, and its width. The unit is an aligned
/// integer of its type, or starts at its first byte if packing makes it straddle two.
pub fn offset_of(call: &mut Call) -> Result<Returned> {
    let (ty, name) = (type_argument(call)?, call.bytes(2)?);
    let Some(member) = call.vm.types.find_member(ty, name) else { return Ok(Value::NIL.into()) };
    let Some(bits) = member.bits else { return Ok((member.offset as i64).into()) };
    let unit = call.vm.types.size_of(member.ty).unwrap_or(1);
    let skipped = Some(member.offset % unit).filter(|skipped| skipped + bits.byte_span() <= unit).unwrap_or(0);
    call.all(
        &[member.offset - skipped, 8 * skipped + u64::from(bits.first), bits.width.into()]
            .map(|n| Value::int(n as i64)),
    )
}

/// The table of offsets, sizes and padding, as a string.
pub fn layout(call: &mut Call) -> Result<Returned> {
    let ty = type_argument(call)?;
    let report = call.vm.types.layout_report(ty, call.vm.heap.room() / 2).ok_or_else(|| call.vm.out_of_memory())?;
    call.text(report.as_bytes())
}
