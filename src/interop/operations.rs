//! Lua's operations on native data and ctypes, complete with metatypes and errors.

#![expect(unsafe_code)]

use super::c::{callback_method, function_for_call};
use super::cast::{address_of, are_compatible, nil_if_null};
use super::construct::{constructor, metatype};
use super::errors::{built, refused, unknown_key};
use super::host_type::host_type;
use super::list::try_append;
use super::locate::dereference;
use super::lookup::record_of;
use super::path::{locate_variant_field, read_variant_member};
use super::plan::displace;
use super::view::refresh_value;
use super::{Place, Rules, array_length, as_count, locate_element, locate_member, offset_plan};
use crate::heap::{Event, Gc, Table, Value};
use crate::pointer::{Fault, Pointer};
use crate::runtime::{ChainLink, ErrorKind, NativeOps, Result, Vm};
use crate::types::{RecordKind, TypeId};

pub static NATIVE_OPS: NativeOps = NativeOps {
    index,
    set_index: |vm, owner, key, value| assign(vm, owner, key, value, Rules::OfType),
    operate,
    call_handler,
    metatable,
    describe,
};

fn type_of(value: Value) -> TypeId {
    value.as_native().map(Pointer::ty).or(value.as_ctype()).expect("the runtime passes native data or a ctype")
}

fn metatable(vm: &Vm, value: Value) -> Option<Gc<Table>> {
    metatype(vm, value.as_native()?.ty())
}

fn handler(vm: &Vm, value: Value, event: Event) -> Value {
    metatype(vm, type_of(value)).map_or(Value::NIL, |metatable| metatable.handler(&vm.heap.names, event))
}

/// Whether only its metatype can answer for a type's length, or for a number as its key.
pub fn is_left_to_metatype(vm: &Vm, ty: TypeId, event: Event) -> bool {
    let record = if event == Event::Len { record_of(&vm.types, ty) } else { ty };
    match host_type(&vm.types, record) {
        Some(_) if event != Event::Len || record != ty || vm.types.array_length(ty).is_some() => false,
        Some(host) => !host.behaviour.has_length(),
        None => vm.types.record(record).is_some_and(|it| it.kind != RecordKind::Complex),
    }
}

fn locate(vm: &mut Vm, owner: Pointer, key: Value) -> Result<Option<Place>> {
    match (key.as_string(), as_count(key)) {
        (Some(name), _) => locate_member(vm, owner, name),
        (_, Some(index)) => locate_element(vm, owner, index),
        _ => Ok(None),
    }
}

fn record_constant(vm: &Vm, owner: Value, key: Value) -> Option<i64> {
    vm.types.record(record_of(&vm.types, type_of(owner)))?.constant(key.as_string()?.as_bytes(&vm.heap))
}

fn index(vm: &mut Vm, owner: Value, key: Value) -> Result<Value> {
    if let Some(pointer) = owner.as_native() {
        if let Some(place) = locate(vm, pointer, key)? {
            return place.load(vm);
        } else if let Some(method) =
            key.as_string().and_then(|name| callback_method(vm, pointer, name.as_bytes(&vm.heap)))
        {
            return Ok(method);
        }
        let (vm, metadata) = vm.split_metadata();
        if let Some(host) = metadata.get_host_type(&vm.types, record_of(&vm.types, pointer.ty())) {
            let view = dereference(vm, pointer)?;
            let member = key.as_string().map_or(Ok(None), |name| read_variant_member(vm, view, name))?;
            if let Some(value) = member.map_or_else(|| host.behaviour.index(vm, view, key), |value| Ok(Some(value)))? {
                return Ok(value);
            }
        }
    }
    if let Some(constant) = record_constant(vm, owner, key) {
        return Ok(constant.into());
    }
    let inherited = match ChainLink::classify(handler(vm, owner, Event::Index)) {
        ChainLink::End => Value::NIL,
        ChainLink::Call(function) => return vm.call(function, &[owner, key]),
        ChainLink::Next(next) => {
            match next.as_table().map(|methods| methods.raw_get(key)).filter(|method| !method.is_nil()) {
                Some(method) => method,
                // A chain can lead back here, and this counts its depth.
                None => vm.keeping(&[key], |vm| vm.without_yield(|vm| vm.index(next, key)))?,
            }
        }
    };
    if inherited.is_nil() { Err(unknown_key(vm, type_of(owner), key)) } else { Ok(inherited) }
}

/// `owner[key] = value`, where the owner is native data or a ctype.
pub fn assign(vm: &mut Vm, owner: Value, key: Value, value: Value, rules: Rules) -> Result<()> {
    if let Some(pointer) = owner.as_native() {
        if key.as_whole().map_or(Ok(false), |index| try_append(vm, pointer, index, value))? {
            return Ok(());
        } else if let Some(place) = locate(vm, pointer, key)? {
            if let Some(name) = key.as_string().filter(|_| vm.types.is_const(place.at.ty())) {
                let record = vm.types.name_of(record_of(&vm.types, pointer.ty()));
                let message = format!("attempt to write to read-only member '{name}' of {record}");
                return Err(vm.fail_as(ErrorKind::UnsupportedMessage, message));
            }
            return place.store(vm, value, rules);
        }
        let record = record_of(&vm.types, pointer.ty());
        let (vm, metadata) = vm.split_metadata();
        if let Some(host) = metadata.get_host_type(&vm.types, record) {
            let view = dereference(vm, pointer)?;
            if vm.types.is_const(record) {
                return Err(refused(vm, record, Fault::ReadOnly));
            } else if let Some(name) = key.as_string()
                && let Some(field) = locate_variant_field(vm, view, name)?
            {
                return field.store(vm, value, Rules::Strict);
            } else if host.behaviour.set_index(vm, view, key, value)? {
                return Ok(());
            }
        }
    }
    if record_constant(vm, owner, key).is_some() {
        return Err(vm.fail_as(ErrorKind::UnsupportedMessage, "attempt to write to a constant"));
    }
    match ChainLink::classify(handler(vm, owner, Event::NewIndex)) {
        ChainLink::End => Err(unknown_key(vm, type_of(owner), key)),
        ChainLink::Call(function) => vm.call(function, &[owner, key, value]).map(drop),
        ChainLink::Next(next) => vm.without_yield(|vm| vm.set_index(next, key, value)),
    }
}

/// Native data that is a pointer or an array, with its element type.
fn as_pointer(vm: &Vm, value: Value) -> Option<(Pointer, TypeId)> {
    let pointer = value.as_native()?;
    Some((pointer, vm.types.element(pointer.ty())?))
}

fn operate(vm: &mut Vm, event: Event, a: Value, b: Value) -> Result<Option<Value>> {
    let [a, b] = [a, b].map(|operand| refresh_value(vm, operand));
    match (event, as_pointer(vm, a), as_pointer(vm, b)) {
        (Event::Len, ..) => {
            Ok(a.as_native().map_or(Ok(None), |view| array_length(vm, view))?.map(|len| Value::int(len as i64)))
        }
        (Event::Eq, ..) => Ok(a.raw_equals(b).then_some(Value::TRUE)),
        (Event::Add, Some(base), None) => as_count(b).map_or(Ok(None), |count| advance(vm, base, count)),
        (Event::Add, None, Some(base)) => as_count(a).map_or(Ok(None), |count| advance(vm, base, count)),
        (Event::Sub, Some(base), None) => {
            as_count(b).map_or(Ok(None), |count| advance(vm, base, count.saturating_neg()))
        }
        (Event::Sub, Some((end, element)), Some((start, other))) if are_compatible(&vm.types, element, other) => {
            let stride = vm.types.size_of(element).filter(|&stride| stride > 0);
            Ok(stride.map(|stride| Value::int(end.address().wrapping_sub(start.address()) as i64 / stride as i64)))
        }
        (Event::Lt, Some((left, _)), Some((right, _))) => Ok(Some((left.address() < right.address()).into())),
        (Event::Le, Some((left, _)), Some((right, _))) => Ok(Some((left.address() <= right.address()).into())),
        _ => Ok(None),
    }
}

/// `base + count`. None if the elements have no size.
fn advance(vm: &mut Vm, (base, element): (Pointer, TypeId), count: i64) -> Result<Option<Value>> {
    if let Some(moved) = offset_plan(vm, base.ty()).and_then(|plan| plan.add(base, count)) {
        return Ok(Some(moved.into()));
    }
    let Some(stride) = vm.types.size_of(element) else { return Ok(None) };
    let base = if vm.types.pointee(base.ty()).is_none() {
        address_of(vm, base, element)?
    } else {
        let ty = vm.types.pointer_to(element);
        // SAFETY: `base` already points to an `element`.
        unsafe { base.at(0, built(vm, ty)?) }
    };
    let address = match displace(base.address(), count, stride) {
        Some(address) => address,
        None if vm.heap.regions[base.region()].is_unbounded() => {
            base.address().wrapping_add((count as u64).wrapping_mul(stride))
        }
        None => {
            let message =
                format!("moving a '{}' by {count} elements overflows its address", vm.types.name_of(base.ty()));
            return Err(vm.fail_as(ErrorKind::InvalidIndex, message));
        }
    };
    // SAFETY: `address` is a whole number of elements from `base`, or the region is unbounded.
    Ok(Some(nil_if_null(unsafe { Pointer::new(base.ty(), base.region(), address) })))
}

fn call_handler(vm: &mut Vm, callee: Value) -> Value {
    match callee.as_ctype() {
        Some(ty) => constructor(vm, ty),
        None => function_for_call(&vm.types, type_of(callee)).unwrap_or_else(|| handler(vm, callee, Event::Call)),
    }
}

fn describe(vm: &Vm, value: Value) -> String {
    let name = vm.types.name_of(type_of(value));
    match value.as_native() {
        Some(pointer) => describe_complex(vm, pointer)
            .unwrap_or_else(|| format!("cdata<{name}>: {:#x}", vm.get_visible_address(value))),
        None => format!("ctype<{name}>"),
    }
}

/// The real and imaginary parts of a complex number.
pub(super) fn complex_parts(vm: &Vm, view: Pointer) -> Option<[f64; 2]> {
    let complex = vm.types.record(view.ty()).filter(|record| record.kind == RecordKind::Complex)?;
    let part = |index: usize| {
        let member = complex.fields.get(index)?.member;
        let scalar = vm.types.scalar_of(member.ty)?;
        // SAFETY: `member` belongs to the record that `view` points to.
        let span = unsafe { view.at(member.offset, member.ty) }.span(scalar.kind.size());
        super::access::decode(scalar.kind, vm.heap.regions.load(span, scalar.swapped).ok()?).as_float()
    };
    Some([part(0)?, part(1)?])
}

/// `1+2i`
fn describe_complex(vm: &Vm, view: Pointer) -> Option<String> {
    let mut text = Vec::new();
    for part in complex_parts(vm, view)? {
        if !text.is_empty() && part.is_sign_positive() {
            text.push(b'+');
        }
        crate::numeral::write_float(&mut text, part);
        text.truncate(text.strip_suffix(b".0").map_or(text.len(), <[u8]>::len));
    }
    Some(format!("{}i", String::from_utf8_lossy(&text)))
}
