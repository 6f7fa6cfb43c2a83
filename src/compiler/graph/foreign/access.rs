//! Members and elements of native data: lowers their inline cache handlers to checks, loads and stores.

use std::mem::offset_of;

use super::encode::encode_scalar;
use super::paths::{Continuation, read_path, write_path};
use super::structs::{copy_to_virtual_member, read_record, read_virtual_member, write_record, write_virtual_member};
use super::variants::assign_variant;
use super::views::{Location, check_access, create_part_view, get_count, locate_index, locate_view};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_type, expect_type_or_virtual};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::create_virtual_object;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::interop::{Access, Bound, ElementPlan, MemberPlan, OffsetPlan};
use crate::ir::{BinaryOp, CompareOp};
use crate::pointer::Region;
use crate::types::{ArrayLength, TypeId};

/// Compiled pointer arithmetic takes counts under this, and strides under 2^22, so that their product cannot overflow.
const MAX_POINTER_COUNT: i64 = 1 << 40;
const MAX_STRIDE_BYTES: u64 = 1 << 22;

fn get_fixed_length(plan: ElementPlan) -> Option<u64> {
    if let Bound::Fixed(length) = plan.bound { Some(length) } else { None }
}

/// The type of the view through which a member or an element is used, unless it is loaded as it is.
fn get_view_type(access: Access) -> Option<TypeId> {
    match access {
        Access::View(ty) => Some(ty),
        Access::Host(path) => Some(path.with_projection(|projection| projection.container)),
        _ => None,
    }
}

/// Whether compiled code can load and store it.
pub(super) fn is_supported(access: Access, offset: u64) -> bool {
    !matches!(access, Access::Host(_) | Access::Other) && offset < 1 << 30
}

/// Checks that `size` bytes at `address` lie in the pointer's region.
fn check_extent(graph: &mut GraphBuilder, pointer: MaterializedValue, address: V, size: u64, proof: V) -> V {
    if graph.b.is_raw(pointer) {
        return proof;
    }
    let region = graph.b.get_region(pointer);
    let start = graph.b.load_region_word(region, offset_of!(Region, start), pointer.proof);
    let len = graph.b.load_region_word(region, offset_of!(Region, len), pointer.proof);
    // How many places an access can start at; none if the region is too short.
    let (room, size_value, zero) =
        (graph.b.binary_imm(BinaryOp::Sub, len, size as i64 - 1), graph.b.int(size as i64), graph.b.int(0));
    let fits = graph.b.below_eq(size_value, len);
    let (places, offset) = (graph.b.select(fits, room, zero), graph.b.sub(address, start));
    let is_inside = graph.b.below(offset, places);
    let inside = check(graph, is_inside);
    graph.b.join(proof, inside)
}

/// The location of the record whose member `plan` describes.
pub(super) fn locate_record(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    plan: MemberPlan,
    need: u8,
) -> Lowering<Location> {
    let record = locate_view(graph, owner, plan.ty, need)?;
    let proof =
        plan.deref.map_or(record.proof, |size| check_extent(graph, record.base, record.address, size, record.proof));
    Ok(Location { proof, ..record })
}

fn displace_pointer(graph: &mut GraphBuilder, pointer: MaterializedValue, count: V, stride: u64) -> (V, V) {
    let biased = graph.b.binary_imm(BinaryOp::Add, count, MAX_POINTER_COUNT);
    let is_moderate = graph.b.compare_imm(CompareOp::Below, biased, 2 * MAX_POINTER_COUNT);
    let (proof, offset) = (check(graph, is_moderate), graph.b.binary_imm(BinaryOp::Mul, count, stride as i64));
    (graph.b.add(pointer.payload, offset), proof)
}

fn locate_element(
    graph: &mut GraphBuilder,
    array: AbstractValue,
    index: V,
    plan: ElementPlan,
    need: u8,
) -> Lowering<Location> {
    let distances = u64::from(plan.bound == Bound::RegionExtent)..MAX_STRIDE_BYTES;
    require(plan.access != Access::Other && distances.contains(&(plan.stride as i64).unsigned_abs()))?;
    if plan.bound != Bound::RegionExtent {
        let array = locate_view(graph, array, plan.ty, need)?;
        return Ok(locate_index(graph, array, index, plan.stride, get_fixed_length(plan)));
    }
    let base = expect_type(graph, array, Ty::native(plan.ty))?;
    let proof = check_access(graph, base, need);
    let (address, moderate) = displace_pointer(graph, base, index, plan.stride);
    let proof = graph.b.join(proof, moderate);
    let proof = check_extent(graph, base, address, plan.stride, proof);
    Ok(Location { address, count: None, proof, base, is_refreshed: false })
}

/// A view of type `ty` of the element at `index` in `array`, which `locate_element` has found at `element`.
fn create_element_view(
    graph: &mut GraphBuilder,
    array: AbstractValue,
    index: V,
    plan: ElementPlan,
    element: Location,
    ty: TypeId,
) -> AbstractValue {
    if !graph.state.is_virtual_view(array) {
        return create_part_view(graph, array, element, ty, 0);
    }
    let index = graph.b.tag_int(index).into();
    create_virtual_object(
        graph,
        Form::Element { ty, stride: plan.stride, length: get_fixed_length(plan) },
        vec![array, index],
    )
}

pub fn offset_pointer(
    graph: &mut GraphBuilder,
    pointer: MaterializedValue,
    count: V,
    plan: OffsetPlan,
) -> MaterializedValue {
    let is_moderate = graph.b.bool(plan.stride < MAX_STRIDE_BYTES);
    check(graph, is_moderate);
    let (address, _) = displace_pointer(graph, pointer, count, plan.stride);
    // With both addresses positive, the sum has neither wrapped nor come to null.
    let zero = graph.b.int(0);
    for address in [pointer.payload, address] {
        let is_positive = graph.b.lt(zero, address);
        check(graph, is_positive);
    }
    let region = graph.b.get_region(pointer);
    graph.b.create_value(address, Ty::native(plan.result), Some(region), pointer.proof)
}

/// Ends the node with what `view` reads as. `access` is [`Access::View`] or [`Access::Host`].
fn read_view(graph: &mut GraphBuilder, view: AbstractValue, access: Access, deliver: Continuation) -> Lowering {
    if let Access::Host(path) = access { read_path(graph, view, path, None, deliver) } else { deliver(graph, view) }
}

/// Assigns to one of the host's containers or enums.
fn write_view(graph: &mut GraphBuilder, view: AbstractValue, access: Access, value: AbstractValue) -> Lowering {
    if let Access::Host(path) = access {
        return write_path(graph, view, path, None, value);
    }
    let ty = get_view_type(access).or_decline()?;
    assign_variant(
        graph,
        view,
        ty,
        graph.metadata.get_paths(&graph.vm.types, ty).or_decline()?.constructors.as_ref().or_decline()?,
        value,
    )
}

/// A view of type `ty` of the member that `plan` describes. For a variant's field, it is the enum itself.
fn create_member_view(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    plan: MemberPlan,
    ty: TypeId,
) -> Lowering<AbstractValue> {
    if ty == plan.ty {
        return expect_type_or_virtual(graph, owner, Ty::native(ty));
    }
    let record = locate_record(graph, owner, plan, Region::READ)?;
    Ok(create_part_view(graph, owner, record, ty, plan.offset))
}

pub fn read_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    plan: MemberPlan,
    deliver: Continuation,
) -> Lowering {
    if let Some(value) = read_virtual_member(graph, owner, plan) {
        return deliver(graph, value);
    } else if let Some(ty) = get_view_type(plan.access) {
        let view = create_member_view(graph, owner, plan, ty)?;
        return read_view(graph, view, plan.access, deliver);
    }
    require(is_supported(plan.access, plan.offset))?;
    let record = locate_record(graph, owner, plan, Region::READ)?;
    let value = graph.b.load_native(plan.access, record.base, record.address, plan.offset, record.proof);
    deliver(graph, value.into())
}

pub fn write_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    plan: MemberPlan,
    value: AbstractValue,
) -> Lowering {
    require(plan.writable && graph.state.get_type(owner).may_be(Ty::native(plan.ty)))?;
    if let Some(ty) = get_view_type(plan.access).filter(|_| plan.copy_size == 0) {
        let view = create_member_view(graph, owner, plan, ty)?;
        return write_view(graph, view, plan.access, value);
    }
    require(is_supported(plan.access, plan.offset))?;
    if plan.copy_size > 0 {
        if copy_to_virtual_member(graph, owner, plan, value).is_ok() {
            return Ok(());
        }
        let parts = read_record(graph, plan.access, plan.copy_size, value)?;
        let record = locate_record(graph, owner, plan, Region::WRITE)?;
        write_record(graph, record.address, plan.offset, &parts, record.proof);
        return Ok(());
    }
    let bits = encode_scalar(graph, plan.access, value)?;
    if write_virtual_member(graph, owner, plan, bits).is_ok() {
        return Ok(());
    }
    let record = locate_record(graph, owner, plan, Region::WRITE)?;
    graph.b.store_native(plan.access, record.address, plan.offset, bits, record.proof);
    graph.state.record_side_effect();
    Ok(())
}

pub fn read_element(
    graph: &mut GraphBuilder,
    array: AbstractValue,
    index: V,
    plan: ElementPlan,
    deliver: Continuation,
) -> Lowering {
    let element = locate_element(graph, array, index, plan, Region::READ)?;
    if let Some(ty) = get_view_type(plan.access) {
        let view = create_element_view(graph, array, index, plan, element, ty);
        return read_view(graph, view, plan.access, deliver);
    }
    let value = graph.b.load_native(plan.access, element.base, element.address, 0, element.proof);
    deliver(graph, value.into())
}

pub fn write_element(
    graph: &mut GraphBuilder,
    array: AbstractValue,
    index: V,
    plan: ElementPlan,
    value: AbstractValue,
) -> Lowering {
    require(plan.writable)?;
    if plan.copy_size > 0 {
        let parts = read_record(graph, plan.access, plan.copy_size, value)?;
        let element = locate_element(graph, array, index, plan, Region::WRITE)?;
        write_record(graph, element.address, 0, &parts, element.proof);
        return Ok(());
    } else if let Some(ty) = get_view_type(plan.access) {
        let element = locate_element(graph, array, index, plan, Region::WRITE)?;
        let view = create_element_view(graph, array, index, plan, element, ty);
        return write_view(graph, view, plan.access, value);
    }
    let bits = encode_scalar(graph, plan.access, value)?;
    let element = locate_element(graph, array, index, plan, Region::WRITE)?;
    graph.b.store_native(plan.access, element.address, 0, bits, element.proof);
    Ok(())
}

/// The length of a native array whose loan is live.
pub fn load_array_length(graph: &mut GraphBuilder, owner: AbstractValue, ty: TypeId) -> Lowering<V> {
    let length = graph.vm.types.array_length(ty).filter(|&length| length != ArrayLength::Flexible).or_decline()?;
    let array = locate_view(graph, owner, ty, Region::READ)?;
    Ok(match length {
        ArrayLength::Fixed(count) => graph.b.int(count as i64),
        _ => get_count(graph, array),
    })
}
