//! Storing whole values in the host's enums, `Option`s, plain structs and lists, from tables that are never allocated.

use super::encode::encode_scalar;
use super::paths::apply_steps;
use super::structs::read_record;
use super::views::{check_aligned, locate_view, record_change};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::check_nonzero;
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::emitter::Piece;
use crate::compiler::graph::escape::materialize_before_change;
use crate::compiler::graph::state::VirtualObject;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::compiler::helpers;
use crate::heap::{Gc, Str};
use crate::interop::{Access, Bound, Cause, Constructors, VARIANT, element_plan, find_member, get_rust_operations};
use crate::pointer::Region;
use crate::types::TypeId;

/// The names and values of a virtual table that has neither elements nor a metatable.
fn get_table_fields(graph: &GraphBuilder, table: AbstractValue) -> Option<Vec<(Gc<Str>, AbstractValue)>> {
    let VirtualObject { form: Form::Table { shape, elements: 0 }, fields } =
        graph.state.get_object(graph.state.as_virtual(table)?)
    else {
        return None;
    };
    let named = fields[1..].iter().enumerate().map(|(slot, &value)| (shape.name(slot), value));
    (graph.state.get_type(fields[0]) == Ty::NIL).then(|| named.collect())
}

/// The pieces of a plain Rust struct of type `ty`, if `table` is virtual and has exactly its fields.
pub(super) fn encode_table(graph: &mut GraphBuilder, ty: TypeId, table: AbstractValue) -> Lowering<Vec<Piece>> {
    let fields = get_table_fields(graph, table).or_decline()?;
    get_rust_operations(&graph.vm.types, ty).or_decline()?;
    require(graph.vm.types.record(ty).or_decline()?.fields.len() == fields.len())?;
    let mut pieces = Vec::new();
    for (name, value) in fields {
        let member = find_member(graph.vm, ty, graph.get_bytes(name)).filter(|member| member.writable).or_decline()?;
        pieces.extend(encode_at(graph, member.offset, member.access, value)?);
    }
    Ok(pieces)
}

/// The pieces that store `value` at `offset`, in a scalar or a plain aggregate.
fn encode_at(graph: &mut GraphBuilder, offset: u64, access: Access, value: AbstractValue) -> Lowering<Vec<Piece>> {
    let Access::View(ty) = access else { return Ok(vec![(offset, access, encode_scalar(graph, access, value)?)]) };
    let pieces =
        read_record(graph, access, u32::try_from(graph.vm.types.size_of(ty).or_decline()?).ok().or_decline()?, value)?;
    Ok(pieces.into_iter().map(|(inner, access, bits)| (offset + inner, access, bits)).collect())
}

/// The index of the variant that `value` stands for, and the value of each of its fields.
fn select_variant(
    graph: &mut GraphBuilder,
    constructors: &Constructors,
    value: AbstractValue,
) -> Option<(usize, Vec<AbstractValue>)> {
    if constructors.is_option {
        return Some(if graph.state.get_type(value) == Ty::NIL { (0, Vec::new()) } else { (1, vec![value]) });
    }
    let variant_key = graph.vm.heap.permanent_name(VARIANT);
    let given = get_table_fields(graph, value).unwrap_or_else(|| vec![(variant_key, value)]);
    let find_field = |name| given.iter().find(|field| field.0 == name).map(|field| field.1);
    let name = graph.as_constant(find_field(variant_key)?)?.as_string()?;
    let mut variants = constructors.variants.iter().enumerate();
    let (index, variant) = variants.find_map(|(index, it)| Some((index, it.as_ref().filter(|it| it.name == name)?)))?;
    let values: Vec<AbstractValue> = variant.fields.iter().map(|field| find_field(field.0)).collect::<Option<_>>()?;
    (values.len() + 1 == given.len()).then_some((index, values))
}

/// Replaces the enum or `Option` that the view `target` of type `ty` names.
pub(super) fn assign_variant(
    graph: &mut GraphBuilder,
    target: AbstractValue,
    ty: TypeId,
    constructors: &Constructors,
    value: AbstractValue,
) -> Lowering {
    let (index, values) = select_variant(graph, constructors, value).or_decline()?;
    let (mut pieces, mut size) = (Vec::new(), 0);
    for (&(_, field_type), value) in constructors.variants[index].as_ref().or_decline()?.fields.iter().zip(values) {
        let access = graph.vm.types.scalar_of(field_type).map_or(Access::View(field_type), Access::Scalar);
        pieces.extend(encode_at(graph, size, access, value)?);
        size += graph.vm.types.size_of(field_type).or_decline()?;
    }
    materialize_before_change(graph, target);
    let location = locate_view(graph, target, ty, Region::WRITE)?;
    check_aligned(graph, location, graph.vm.types.align_of(ty));
    let fields = graph.store_in_buffer(&pieces, size);
    record_change(graph, location.base, ty, Cause::ASSIGNMENT);
    let args = [location.address, graph.b.int(index as i64), fields];
    graph.b.call_helper(helpers::declare_variant_assignment(constructors), args);
    graph.state.record_side_effect();
    Ok(())
}

/// Appends a number or a plain struct to the `Vec` whose elements the virtual `view` names.
pub fn push_element(graph: &mut GraphBuilder, view: AbstractValue, value: AbstractValue) -> Lowering {
    let VirtualObject { form: Form::Projected(path), fields } =
        graph.state.get_object(graph.state.as_virtual(view).or_decline()?).clone()
    else {
        return Err(Declined);
    };
    let projection = &graph.get_path(path).projection;
    let (list_type, steps) =
        (*projection.step_types.last().or_decline()?, projection.steps.split_last().or_decline()?.1);
    let plan = element_plan(graph.vm, projection.target)
        .filter(|plan| plan.writable && plan.bound == Bound::RegionCount)
        .or_decline()?;
    let push =
        get_rust_operations(&graph.vm.types, list_type).or_decline()?.as_list().or_decline()?.get_push_function();
    require(plan.copy_size > 0 || matches!(plan.access, Access::Scalar(_)))?;
    let pieces = encode_at(graph, 0, plan.access, value)?;
    materialize_before_change(graph, view);
    let container = locate_view(graph, fields[0], projection.container, Region::WRITE)?;
    let list = apply_steps(graph, container, projection, steps, fields.get(1).copied(), Region::WRITE, None)?;
    check_aligned(graph, list, graph.vm.types.align_of(list_type));
    let element = graph.store_in_buffer(&pieces, plan.stride);
    record_change(graph, list.base, projection.container, Cause::INSERTION);
    let is_pushed = graph.b.call_helper(helpers::declare_push(push), [graph.b.vm_pointer, list.address, element]);
    check_nonzero(graph, is_pushed);
    graph.state.record_side_effect();
    Ok(())
}
