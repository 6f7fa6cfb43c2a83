//! Small structs and arrays as wholes: making them, keeping them virtual, and copying them.
//!
//! A virtual one is the list of its scalars, however deeply they are nested. A view of a part of it is virtual too.

use std::ops::Range;
use std::rc::Rc;

use super::access::is_supported;
use super::encode::encode_scalar;
use super::packed::{extract_scalar, find_packed, insert_scalar};
use super::variants::encode_table;
use super::views::{get_qualified_type, locate_view};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::check;
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::emitter::{Piece, iter_chunks};
use crate::compiler::graph::escape::{create_virtual_object, get_field_bits};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::interop::{Access, ConstructPlan, MemberPlan, construct_plan, element_plan};
use crate::pointer::Region;
use crate::types::{ArrayLength, Scalar, ScalarKind, TypeId};

/// A larger record is copied by the generic path, which costs less than its code would.
const MAX_COPY_BYTES: u32 = 128;

/// Where some native data lies in a virtual struct.
struct StructPart {
    id: u32,
    plan: Rc<ConstructPlan>,
    offset: u64,
}

impl StructPart {
    /// The field that lies `offset` bytes on.
    fn field(&self, offset: u64, access: Access) -> Option<usize> {
        self.plan.fields().iter().position(|&field| field == (self.offset + offset, access))
    }
}

/// The fields that make up these bytes, if copying their values copies every bit.
fn find_whole_fields(plan: &ConstructPlan, start: u64, size: u64) -> Option<Range<usize>> {
    // A Rust struct's fields need not be in the order of their offsets.
    let is_inside = |field: &(u64, Access)| (start..start + size).contains(&field.0);
    let (first, end) = (plan.fields().iter().position(is_inside)?, plan.fields().iter().rposition(is_inside)? + 1);
    let sizes = plan.fields()[first..end].iter().map(|field| match field.1 {
        Access::Scalar(scalar) if scalar.kind != ScalarKind::Bool && is_inside(field) => Some(scalar.kind.size()),
        _ => None,
    });
    (sizes.sum::<Option<u64>>()? == size).then_some(first..end)
}

/// Where the value lies, if it is of type `ty` and in a virtual struct.
fn find_in_virtual_struct(graph: &GraphBuilder, value: AbstractValue, ty: TypeId) -> Option<StructPart> {
    let own = graph.state.as_virtual(value).filter(|_| graph.state.get_type(value) == Ty::native(ty))?;
    let (id, offset) = match graph.state.get_object(own).form {
        Form::View { offset, .. } => (graph.state.as_virtual(graph.state.get_object(own).fields[0])?, offset),
        _ => (own, 0),
    };
    let Form::Struct(plan) = &graph.state.get_object(id).form else { return None };
    Some(StructPart { id, plan: plan.clone(), offset })
}

/// An element of a virtual array at a constant index, as if it were a member.
pub fn element_as_member(graph: &mut GraphBuilder, owner: AbstractValue, key: AbstractValue) -> Option<MemberPlan> {
    let ty = graph.state.as_virtual(owner).and(graph.state.get_type(owner).native)?;
    let (index, plan) = (u64::try_from(graph.as_constant(key)?.as_int()?).ok()?, element_plan(graph.vm, ty)?);
    matches!(graph.vm.types.array_length(ty)?, ArrayLength::Fixed(count) if index < count).then_some(())?;
    let (offset, access, writable, copy_size) = (index * plan.stride, plan.access, plan.writable, plan.copy_size);
    Some(MemberPlan { ty, deref: None, offset, access, writable, copy_size })
}

pub fn read_virtual_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    member: MemberPlan,
) -> Option<AbstractValue> {
    if let Some((_, word)) = find_packed(graph, owner, member.ty) {
        return extract_scalar(graph, word, member.offset, member.access);
    }
    let place = find_in_virtual_struct(graph, owner, member.ty)?;
    let Access::View(ty) = member.access else {
        return Some(graph.state.get_object(place.id).fields[place.field(member.offset, member.access)?]);
    };
    Some(create_virtual_object(
        graph,
        Form::View { ty, offset: place.offset + member.offset },
        vec![AbstractValue::Virtual(place.id)],
    ))
}

/// Stores `bits` in a scalar member.
pub(super) fn write_virtual_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    member: MemberPlan,
    bits: V,
) -> Lowering {
    if let Some((id, word)) = find_packed(graph, owner, member.ty) {
        return insert_scalar(graph, id, word, (member.offset, member.access, bits));
    }
    let place = find_in_virtual_struct(graph, owner, member.ty).or_decline()?;
    let (field, kept) =
        (place.field(member.offset, member.access).or_decline()?, graph.b.decode_stored_value(member.access, bits));
    graph.state.set_field(place.id, field, kept.into());
    Ok(())
}

/// Copies `value` to a member that is a struct or an array.
pub(super) fn copy_to_virtual_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    member: MemberPlan,
    value: AbstractValue,
) -> Lowering {
    let (StructPart { id, plan, offset }, Access::View(ty)) =
        (find_in_virtual_struct(graph, owner, member.ty).or_decline()?, member.access)
    else {
        return Err(Declined);
    };
    let (first, values) = copy_fields(graph, &plan, offset + member.offset, ty, value)?;
    // The value may have been a part of the same struct that had to be allocated.
    graph.state.as_virtual(AbstractValue::Virtual(id)).or_decline()?;
    (first..).zip(values).for_each(|(field, value)| graph.state.set_field(id, field, value));
    Ok(())
}

/// What a copy of `value`, of type `ty`, to `start` gives the fields of `plan` there; and the first of those fields.
pub fn copy_fields(
    graph: &mut GraphBuilder,
    plan: &ConstructPlan,
    start: u64,
    ty: TypeId,
    value: AbstractValue,
) -> Lowering<(usize, Vec<AbstractValue>)> {
    let fields = find_whole_fields(plan, start, graph.vm.types.size_of(ty).or_decline()?).or_decline()?;
    let accesses = plan.fields()[fields.clone()].iter().map(|&(offset, access)| (offset - start, access));
    if let Some((_, word)) = find_packed(graph, value, ty) {
        let extracted = accesses.map(|(offset, access)| extract_scalar(graph, word, offset, access));
        return Ok((fields.start, extracted.collect::<Option<_>>().or_decline()?));
    } else if let Some(source) = find_in_virtual_struct(graph, value, ty) {
        let held = accesses
            .map(|(offset, access)| Some(graph.state.get_object(source.id).fields[source.field(offset, access)?]));
        return Ok((fields.start, held.collect::<Option<_>>().or_decline()?));
    }
    let source = locate_view(graph, value, ty, Region::READ)?;
    let loaded = accesses.map(|(offset, access)| {
        let value = graph.b.load_native(access, source.base, source.address, offset, source.proof);
        // Widening a float and narrowing it again can change the bits of a NaN.
        if matches!(access, Access::Scalar(Scalar { kind: ScalarKind::F32, .. })) {
            let float = graph.b.convert_to_float(value);
            let is_number = graph.b.feq(float, float);
            check(graph, is_number);
        }
        value.into()
    });
    Ok((fields.start, loaded.collect()))
}

/// All of a record that is to be copied, as pieces at their offsets. They are read before any is written, since the
/// two records may overlap.
pub(super) fn read_record(
    graph: &mut GraphBuilder,
    access: Access,
    size: u32,
    value: AbstractValue,
) -> Lowering<Vec<Piece>> {
    let Access::View(ty) = access else { return Err(Declined) };
    if graph.state.get_type(value) == Ty::TABLE {
        return encode_table(graph, ty, value);
    }
    let ty = get_qualified_type(graph, ty, value);
    require(size <= MAX_COPY_BYTES && graph.state.get_type(value).may_be(Ty::native(ty)))?;
    if let Some((_, word)) = find_packed(graph, value, ty) {
        return Ok(graph.b.split_word(word, size.into()));
    } else if let Some(source) = find_in_virtual_struct(graph, value, ty)
        && let Some(fields) = find_whole_fields(&source.plan, source.offset, size.into())
    {
        let piece = |field: usize| {
            let (offset, access) = source.plan.fields()[field];
            (offset - source.offset, access, get_field_bits(graph, graph.state.get_object(source.id).fields[field]))
        };
        return Ok(fields.map(piece).collect());
    }
    let source = locate_view(graph, value, ty, Region::READ)?;
    let load = |(offset, scalar)| {
        (offset, Access::Scalar(scalar), graph.b.load_scalar(scalar, source.address, offset, source.proof))
    };
    Ok(iter_chunks(size.into()).map(load).collect())
}

pub(super) fn write_record(graph: &mut GraphBuilder, address: V, offset: u64, parts: &[Piece], proof: V) {
    parts.iter().for_each(|&(inner, access, bits)| graph.b.store_native(access, address, offset + inner, bits, proof));
    graph.state.record_side_effect();
}

/// `ty(arguments...)`, as a virtual struct. `seen` is what the first argument has been.
pub fn construct_struct(
    graph: &mut GraphBuilder,
    ty: TypeId,
    arguments: &[AbstractValue],
    seen: Ty,
) -> Lowering<AbstractValue> {
    let plan = construct_plan(graph.vm, ty).or_decline()?;
    require(plan.fields().iter().all(|&(offset, access)| is_supported(access, offset)))?;
    // One argument alone may be the whole value, to be copied.
    if let &[only] = arguments {
        let held = graph.state.get_type(only);
        let takes_flag = matches!(plan.fields()[0].1, Access::Scalar(Scalar { kind: ScalarKind::Bool, .. }));
        let is_number = held.is(Ty::NUMBER) || (held.may_be(Ty::NUMBER) && seen.may_be(Ty::NUMBER));
        if held == Ty::native(ty) || (held.may_be(Ty::native(ty)) && !is_number && !takes_flag) {
            require(plan.is_plain)?;
            let fields = copy_fields(graph, &plan, 0, ty, only)?.1;
            return Ok(create_virtual_object(graph, Form::Struct(plan), fields));
        }
        let is_field = plan.parts_for(1).or_decline()?[0].aggregate.is_none();
        require(is_field && !matches!(plan.fields()[0].1, Access::Pointer { .. }))?;
    }
    let mut fields = Vec::new();
    for (part, &argument) in plan.parts_for(arguments.len()).or_decline()?.iter().zip(arguments) {
        match part.aggregate {
            Some(ty) => {
                require(plan.is_plain)?;
                fields.extend(copy_fields(graph, &plan, part.offset, ty, argument)?.1);
            }
            None => {
                let access = plan.fields()[fields.len()].1;
                fields.push(
                    encode_scalar(graph, access, argument)
                        .map(|bits| graph.b.decode_stored_value(access, bits))?
                        .into(),
                );
            }
        }
    }
    for &(_, access) in &plan.fields()[fields.len()..] {
        let is_float = matches!(access, Access::Scalar(scalar) if scalar.kind.is_float());
        let zero = if is_float { graph.b.float(0.0) } else { graph.b.int(0) };
        fields.push(graph.b.decode_stored_value(access, zero).into());
    }
    Ok(create_virtual_object(graph, Form::Struct(plan), fields))
}
