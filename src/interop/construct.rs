//! Making native data, and the metatypes and finalizers that go with it.

#![expect(unsafe_code)]

use std::rc::Rc;

use hashbrown::HashMap;

use super::access::decode;
use super::cast::convert_pointer;
use super::errors::{allocated, built, cannot_convert};
use super::initialize::Initializer;
use super::lookup::{access_to_member, record_of};
use super::place::scalar_bits;
use super::plan::Part;
use super::{Access, ConstructPlan, Rules, as_count};
use crate::heap::{Event, Gc, Marker, Table, Traced, Value};
use crate::pointer::{Pointer, RegionId};
use crate::runtime::{Arguments, Call, ErrorKind, Result, Returned, Vm, builtin};
use crate::types::{ArrayLength, Content, Member, RecordKind, TypeId, TypeKind, Types};

/// Larger records are not worth keeping virtual, and go through the check of the memory limit.
const MAX_PLANNED_BYTES: u64 = 1 << 10;
const MOST_ELEMENTS: u64 = ConstructPlan::MOST_FIELDS as u64;

/// The metatable of a record or opaque type, which pointers to it share.
#[inline]
pub fn metatype(vm: &Vm, ty: TypeId) -> Option<Gc<Table>> {
    own_metatype(vm, record_of(&vm.types, ty))
}

/// The metatable that has a say in making a `ty`. A pointer has none.
pub fn own_metatype(vm: &Vm, ty: TypeId) -> Option<Gc<Table>> {
    vm.metatypes.get(&vm.types.unqualified(ty)).copied()
}

fn handler(vm: &Vm, ty: TypeId, event: Event) -> Value {
    own_metatype(vm, ty).map_or(Value::NIL, |metatable| metatable.handler(&vm.heap.names, event))
}

/// Gives a type its metatable, for good.
pub fn set_metatype(vm: &mut Vm, ty: TypeId, metatable: Gc<Table>) -> Result<()> {
    let ty = vm.types.unqualified(ty);
    if !matches!(vm.types.kind(ty), TypeKind::Record(_) | TypeKind::Opaque(_)) {
        let message = format!("only a struct or union can have a metatype, not '{}'", vm.types.name_of(ty));
        return Err(vm.fail_as(ErrorKind::UnsupportedType, message));
    } else if vm.metatypes.try_insert(ty, metatable).is_err() {
        return Err(vm.fail("cannot change a protected metatable"));
    }
    let was_planned = vm.extension::<ConstructPlans>().0.remove(&ty).is_some();
    if was_planned || std::mem::take(&mut vm.awaits_metatypes) {
        vm.discard_compiled_code();
    }
    Ok(())
}

/// `ffi.gc`: has `finalizer` called once the pointer's region is unreachable, or cancels that if it is nil.
pub fn set_finalizer(vm: &mut Vm, pointer: Pointer, finalizer: Value) -> Result<Pointer> {
    let region = match pointer.region() {
        RegionId::RAW => vm.heap.regions.stand_in(pointer.address()),
        region => Ok(region),
    };
    // SAFETY: the region is that of `pointer`, or an unbounded one that replaces `RAW`.
    let pointer = unsafe { Pointer::new(pointer.ty(), allocated(vm, region)?, pointer.address()) };
    vm.heap.set_region_finalizer(pointer, finalizer);
    Ok(pointer)
}

/// A zeroed instance of a struct, union or array that has a fixed size. No initializer or finalizer is involved.
pub fn allocate(vm: &mut Vm, ty: TypeId) -> Result<Pointer> {
    let size = built(vm, vm.types.complete_size(ty))?;
    allocate_sized(vm, ty, size, 1)
}

pub(super) fn allocate_sized(vm: &mut Vm, ty: TypeId, size: u64, count: u64) -> Result<Pointer> {
    let (content, align) = (vm.types.content(ty), vm.types.align_of(ty));
    if content == Content::Managed {
        return Err(
            vm.fail_as(ErrorKind::UnsupportedMessage, format!("only the host can make a '{}'", vm.types.name_of(ty)))
        );
    }
    vm.allocated(vm.heap.admit(size.saturating_add(align) as usize))?;
    let region = vm.heap.regions.allocate(size, align, count, content == Content::Plain);
    let region = allocated(vm, region)?;
    // SAFETY: the region is a zeroed instance of `ty`, which is not a managed type.
    Ok(unsafe { Pointer::new(ty, region, vm.heap.regions[region].start) })
}

/// The plans of the types that have been made, under their unqualified types, which lose them on getting a metatype.
#[derive(Default)]
struct ConstructPlans(HashMap<TypeId, Variants>);

/// The plans of one type as it has been qualified and aligned.
type Variants = smallvec::SmallVec<(TypeId, Option<Rc<ConstructPlan>>), 1>;

impl Traced for ConstructPlans {
    fn trace(&self, _: &mut Marker) {}
}

/// The plan for `ffi.new(ty, ...)`, if `ty` is a struct or an array of a few scalars, without `__gc`.
///
/// If the type later gets a metatype, compiled code is discarded; anything else that keeps the plan must ask again.
pub fn construct_plan(vm: &mut Vm, ty: TypeId) -> Option<Rc<ConstructPlan>> {
    // An incomplete record may be completed later.
    vm.types.size_of(ty).filter(|&size| size <= MAX_PLANNED_BYTES && vm.types.is_aggregate(ty))?;
    let base = vm.types.unqualified(ty);
    let variants = vm.extension::<ConstructPlans>().0.get(&base);
    if let Some((_, known)) = variants.and_then(|variants| variants.iter().find(|variant| variant.0 == ty)) {
        return known.clone();
    }
    let plan = make_plan(vm, ty).map(Rc::new);
    vm.extension::<ConstructPlans>().0.entry(base).or_default().push((ty, plan.clone()));
    plan
}

/// The members of a struct or the elements of an array, each with whether it is anonymous.
fn members_of(types: &Types, ty: TypeId) -> Option<Vec<(Member, bool)>> {
    if let TypeKind::Array { element, length: ArrayLength::Fixed(count @ 1..=MOST_ELEMENTS) } = types.kind(ty) {
        let stride = types.size_of(element)?;
        return Some((0..count).map(|at| (Member { ty: element, offset: at * stride, bits: None }, false)).collect());
    }
    let record = types.record(ty).filter(|record| record.kind != RecordKind::Union && !record.is_variable)?;
    let fields = Some(&record.fields).filter(|fields| (1..=ConstructPlan::MOST_FIELDS).contains(&fields.len()))?;
    Some(fields.iter().map(|field| (field.member, field.name.is_empty())).collect())
}

/// Appends the scalars of a `ty` that lies at `start`.
fn list_fields(vm: &Vm, ty: TypeId, start: u64, fields: &mut Vec<(u64, Access)>) -> Option<()> {
    let size = vm.types.size_of(ty)?;
    members_of(&vm.types, ty)?.into_iter().try_for_each(|(member, _)| match access_to_member(vm, member, size) {
        (offset, Access::View(inner)) => list_fields(vm, inner, start + offset, fields),
        (_, Access::Host(_) | Access::Other) => None,
        (offset, access) => (fields.len() < ConstructPlan::MOST_FIELDS).then(|| fields.push((start + offset, access))),
    })
}

fn make_plan(vm: &Vm, ty: TypeId) -> Option<ConstructPlan> {
    let (size, align, content) = (vm.types.size_of(ty)?, vm.types.align_of(ty), vm.types.content(ty));
    let is_plannable = content != Content::Managed && align <= MAX_PLANNED_BYTES && !vm.types.has_volatile_part(ty);
    if !handler(vm, ty, Event::Gc).is_nil() || !is_plannable {
        return None;
    }
    let (members, mut fields) = (members_of(&vm.types, ty)?, Vec::new());
    list_fields(vm, ty, 0, &mut fields)?;
    let part = |&(Member { ty, offset, .. }, _): &(Member, bool)| Part {
        offset,
        aggregate: vm.types.is_aggregate(ty).then(|| vm.types.unqualified(ty)),
    };
    // An anonymous member takes an argument for each of its own.
    let parts = members.iter().take_while(|member| !member.1).map(part).collect();
    let repeats = vm.types.record(ty).is_none() && members.len() > 1;
    Some(ConstructPlan { ty, size, align, is_plain: content == Content::Plain, fields, parts, repeats })
}

#[inline]
fn construct_by_plan(vm: &mut Vm, ty: TypeId, arguments: Arguments) -> Option<Value> {
    let instance = construct_plan(vm, ty)?.run(&mut vm.heap.regions, arguments.as_slice(&vm.heap.no_gc))?;
    vm.heap.check_debt();
    Some(instance.into())
}

/// `ffi.new(ty, arguments...)`. A scalar is a plain number, and a null pointer is nil.
pub fn construct(vm: &mut Vm, ty: TypeId, arguments: Arguments) -> Result<Value> {
    if let Some(instance) = construct_by_plan(vm, ty, arguments) {
        return Ok(instance);
    } else if !vm.types.is_aggregate(ty) {
        return construct_scalar(vm, ty, arguments);
    }
    let (view, initializers) = match arguments.split_first() {
        _ if !vm.types.is_variable(ty) => (allocate(vm, ty)?, arguments),
        Some((length, initializers)) if length.is_number() => {
            let count = element_count(vm, length)?;
            let size = built(vm, vm.types.size_with_count(ty, count))?;
            (allocate_sized(vm, ty, size, count)?, initializers)
        }
        _ => return Err(vm.fail_as(ErrorKind::Arity, format!("length expected for '{}'", vm.types.name_of(ty)))),
    };
    if !initializers.is_empty() {
        Initializer::new(vm, Rules::OfType).with_arguments(view, initializers)?;
    }
    Ok(with_finalizer(vm, view).into())
}

/// Gives a new instance the `__gc` of its metatype, if there is one.
pub(super) fn with_finalizer(vm: &mut Vm, instance: Pointer) -> Pointer {
    let finalizer = handler(vm, instance.ty(), Event::Gc);
    if !finalizer.is_nil() {
        vm.heap.set_region_finalizer(instance, finalizer);
    }
    instance
}

/// A length may have a fraction, which is dropped, since `n / 2` is a float.
fn element_count(vm: &mut Vm, length: Value) -> Result<u64> {
    let count = as_count(length).and_then(|count| u64::try_from(count).ok());
    count.ok_or_else(|| vm.fail_as(ErrorKind::UnsupportedType, format!("invalid array length {length:?}")))
}

fn construct_scalar(vm: &mut Vm, ty: TypeId, arguments: Arguments) -> Result<Value> {
    built(vm, vm.types.complete_size(ty))?;
    match (vm.types.scalar_of(ty), arguments.as_slice(&vm.heap)) {
        (Some(scalar), []) => Ok(decode(scalar.kind, 0)),
        (Some(scalar), &[value]) => Ok(decode(scalar.kind, scalar_bits(vm, ty, scalar, value, Rules::OfType)?)),
        (None, []) => Ok(Value::NIL),
        (None, &[value]) if value.is_number() => Err(cannot_convert(vm, value, ty)),
        (None, &[value]) => convert_pointer(vm, value, ty),
        _ => Err(vm.fail_as(ErrorKind::Arity, format!("too many initializers for '{}'", vm.types.name_of(ty)))),
    }
}

/// The function that stands for calling a ctype: its metatype's `__new`, or else `ffi.new`.
pub(super) fn constructor(vm: &Vm, ty: TypeId) -> Value {
    let custom = handler(vm, ty, Event::New);
    if custom.is_nil() { builtin!("ffi.new", call_ctype).into() } else { custom }
}

fn call_ctype(call: &mut Call) -> Result<Returned> {
    let Some(ty) = call.arg(1).as_ctype() else { return Err(call.expected(1, "ctype")) };
    construct(call.vm, ty, call.args().skip(1)).map(Returned::from)
}
