//! `owner[key]` with a computed key.

use super::fields::{check_not_frozen, read_raw_field, replace_field, set_virtual_member};
use super::metatable::{check_plain, expect_handler, find_overloads, inline_handler, lacks_events, load_metatable};
use super::raw::{locate_array_element, raw_get, raw_set, replace_entry};
use crate::compiler::alias::{self, ELEMENT};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, continue_at_next, expect_integral, expect_not_nil, expect_number, expect_type, expect_type_or_virtual,
    finish_with, try_alternatives,
};
use crate::compiler::graph::decline::{Declined, Lowering};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::{
    check_entry_key, element_as_member, is_identical, load_array_length, push_element, read_element, read_named,
    read_path, read_virtual_member, write_element, write_member, write_named, write_path,
};
use crate::compiler::graph::type_set::{Ty, get_recorded_type};
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::{Event, ShapeRef, Value, table_layout};
use crate::interop::{ElementPlan, Probe, ReadPlan, WritePlan, element_plan};
use crate::ir::CompareOp;
use crate::nodes::{self, Op, Operand, Overload, seen};
use crate::types::TypeId;

#[derive(Clone, Copy)]
enum IndexCase {
    /// A table's array part.
    Array,
    /// Any raw access to a table.
    Raw,
    Element(ElementPlan),
    /// The index after the last element of a host's `Vec` of this type.
    Append(TypeId),
    /// An entry of a host's map, set or deque of this type.
    Entry(TypeId),
    /// A member of this native type, by name.
    Named(TypeId),
    /// The field in this slot of this shape.
    Field(ShapeRef, usize),
    /// Through `__index` or `__newindex`.
    Handled(Overload),
}

/// The ways in which the node has indexed values like `owner`, and whether those are all.
fn list_index_cases(graph: &mut GraphBuilder, owner: AbstractValue, key: AbstractValue) -> (Vec<IndexCase>, bool) {
    let (node, ty, mut ways) = (graph.node(), graph.state.get_type(owner), Vec::new());
    let may_count = graph.state.get_type(key).may_be(Ty::NUMBER);
    if ty.may_be(Ty::TABLE) {
        let may_be_index =
            if node.has_seen(seen::WHOLE_FLOAT) { may_count } else { graph.state.get_type(key).may_be(Ty::INT) };
        ways.extend((node.has_seen(seen::ARRAY) && may_be_index).then_some(IndexCase::Array));
        let name = graph.as_constant(key).and_then(Value::as_string);
        let is_worth_a_check = |&&(shape, slot): &&(ShapeRef, usize)| match name {
            Some(name) => shape.name(slot) == name,
            None => !node.has_seen(seen::HASHED),
        };
        let fields = graph.get_profile().into_iter().flat_map(|profile| &profile.fields).filter(is_worth_a_check);
        ways.extend(fields.map(|&(shape, slot)| IndexCase::Field(shape, slot)));
        let lacks_field = node.has_seen(seen::FIELD) && (ways.is_empty() || !graph.may_speculate());
        let is_raw = node.has_seen(seen::HASHED | seen::OUTSIDE) || lacks_field;
        ways.extend((is_raw && node.has_seen(seen::TABLE)).then_some(IndexCase::Raw));
    }
    if let Some(plan) = ty.native.and_then(|ty| element_plan(graph.vm, ty)).filter(|_| may_count) {
        ways.push(IndexCase::Element(plan));
    } else if let Some(profile) = graph.get_profile() {
        let plans = profile.elements.entries().iter().filter(|plan| may_count && ty.may_be(Ty::native(plan.ty)));
        ways.extend(plans.map(|&plan| IndexCase::Element(plan)));
    }
    let appends = matches!(node.op, Op::SetIndex { .. }) && node.has_seen(seen::OUTSIDE) && may_count;
    ways.extend(ty.native.filter(|_| appends).map(IndexCase::Append));
    let maps = graph.get_profile().into_iter().flat_map(|profile| &profile.maps);
    ways.extend(maps.filter(|&&map| ty.may_be(Ty::native(map))).map(|&map| IndexCase::Entry(map)));
    let reads = graph.get_profile().into_iter().flat_map(|profile| profile.reads.entries());
    let writes = graph.get_profile().into_iter().flat_map(|profile| profile.writes.entries());
    let read = reads.filter_map(|it| if let ReadPlan::Native(member) = it.plan { Some(member) } else { None });
    let written = writes.filter_map(|it| if let WritePlan::Native(member) = it.plan { Some(member) } else { None });
    let mut named = Vec::new();
    for member in read.chain(written) {
        if ty.may_be(Ty::native(member.ty)) && !named.contains(&member.ty) {
            named.push(member.ty);
        }
    }
    ways.extend(named.into_iter().map(IndexCase::Named));
    let (overloads, is_complete) = find_overloads(graph, [owner, key]);
    ways.extend(overloads.into_iter().map(IndexCase::Handled));
    (ways, is_complete && !node.has_seen(seen::OTHER))
}

/// The key of an element of a table's array part.
fn expect_array_index(graph: &mut GraphBuilder, key: AbstractValue) -> Lowering<V> {
    let number = expect_type(graph, key, if graph.node().has_seen(seen::WHOLE_FLOAT) { Ty::NUMBER } else { Ty::INT })?;
    Ok(expect_integral(graph, number))
}

/// Checks that `key` is the name of a field. The key stays as it is, so that the paths of a switch can join.
fn check_field_name(graph: &mut GraphBuilder, key: AbstractValue, shape: ShapeRef, slot: usize) {
    let is_it = is_identical(graph, key, shape.name(slot).into());
    check(graph, is_it);
}

/// Checks that the key is for the owner's handler of `event`. Returns that, and both operands.
fn expect_key_handler(
    graph: &mut GraphBuilder,
    operands: [AbstractValue; 2],
    overload: Overload,
    event: Event,
) -> Lowering<(Value, [AbstractValue; 2])> {
    let types = overload.type_tags.map(get_recorded_type);
    let (owner, key) =
        (expect_type_or_virtual(graph, operands[0], types[0])?, expect_type_or_virtual(graph, operands[1], types[1])?);
    let handler = expect_handler(graph, owner, overload.type_tags[0], overload.metatables[0], event)?;
    if types[0] != Ty::TABLE {
        return Ok((handler, [owner, key]));
    }
    let table = materialize(graph, owner);
    // A proxy has no keys of its own, and then nothing need be looked up.
    if types[1] == Ty::NUMBER && !graph.node().has_seen(seen::ARRAY | seen::HASHED) && graph.may_speculate() {
        let (hash, size) =
            (graph.b.load_object_word(table, table_layout::HASH_OFFSET, alias::ARRAY), graph.b.load_array_size(table));
        let parts = [size, graph.b.load_zero_slots(table)].into_iter().fold(hash, |any, part| graph.b.or(any, part));
        let has_no_numbers = graph.b.compare_imm(CompareOp::Eq, parts, 0);
        check(graph, has_no_numbers);
    } else {
        let key = materialize(graph, key);
        let own = raw_get(graph, table, key);
        expect_type(graph, own, Ty::NIL)?;
    }
    Ok((handler, [table.into(), graph.state.resolve(key)]))
}

/// The field of a virtual table that holds a constant index.
fn find_virtual_element(graph: &mut GraphBuilder, owner: AbstractValue, key: AbstractValue) -> Option<(u32, usize)> {
    let (id, index) = (graph.state.as_virtual(owner)?, graph.as_constant(key)?.as_int()?);
    let Form::Table { elements, .. } = graph.state.get_object(id).form else { return None };
    let is_plain = graph.state.get_type(graph.state.get_object(id).fields[0]) == Ty::NIL;
    ((1..=elements as i64).contains(&index) && is_plain).then_some((id, index as usize))
}

/// Checks that a table's raw `value` is also what indexing gives.
fn check_not_inherited(
    graph: &mut GraphBuilder,
    table: MaterializedValue,
    value: MaterializedValue,
    may_be_nil: bool,
) -> Lowering<MaterializedValue> {
    if may_be_nil || !graph.node().has_seen(seen::METATABLE) {
        if !graph.node().has_seen(seen::METATABLE) && graph.may_speculate() {
            return check_plain(graph, table.into(), Event::Index).map(|()| value);
        }
        let metatable = load_metatable(graph, table.into())?;
        let (metatable, is_nil) = (materialize(graph, metatable), graph.b.has_type(value, Ty::NIL));
        let (lacks, is_there) = (lacks_events(graph, metatable, &[Event::Index]), graph.b.not(is_nil));
        let is_final = graph.b.or(is_there, lacks);
        check(graph, is_final);
        return Ok(value);
    }
    expect_not_nil(graph, value.into()).map(|value| materialize(graph, value))
}

/// The key of a native element.
fn expect_native_index(graph: &mut GraphBuilder, key: AbstractValue) -> Lowering<V> {
    let seen = if graph.node().has_seen(seen::HASHED) { Ty::NUMBER } else { Ty::INT };
    let number = expect_number(graph, key, seen)?;
    Ok(expect_integral(graph, number))
}

/// Whether the element that the node being lowered leaves in `to` is first used as an array in turn.
fn is_row(graph: &GraphBuilder, to: nodes::Slot) -> bool {
    /// A row is indexed within the statement that reads it, or soon after.
    const REACH: usize = 64;
    let later = graph.frame().tree.nodes[graph.frame().index + 1..].iter().take(REACH);
    let user = later.into_iter().find(|node| node.op.reads().chain(node.op.writes()).any(|slot| slot == to.index()));
    let is_indexed = user.is_some_and(|user| {
        matches!(user.op, Op::GetIndex { owner, .. } | Op::SetIndex { owner, .. } if owner == to)
            && user.has_seen(seen::ARRAY)
            && !user.has_seen(seen::ELEMENT | seen::NAMED | seen::OTHER)
    });
    is_indexed && graph.may_speculate() && !graph.node().has_seen(seen::HOLE)
}

pub fn lower_get_index(graph: &mut GraphBuilder, to: nodes::Slot, owner: nodes::Slot, key: Operand) -> Lowering {
    let (owner, key) = (graph.get_slot(owner), graph.get_operand(key));
    if let Some((id, field)) = find_virtual_element(graph, owner, key) {
        return finish_with(graph, to, graph.state.get_object(id).fields[field]);
    }
    if let Some(value) = element_as_member(graph, owner, key).and_then(|it| read_virtual_member(graph, owner, it)) {
        return finish_with(graph, to, value);
    }
    let (ways, is_complete) = list_index_cases(graph, owner, key);
    try_alternatives(graph, ways, is_complete, |graph, way| {
        let value = match way {
            IndexCase::Array => {
                let (table, index) = (expect_type(graph, owner, Ty::TABLE)?, expect_array_index(graph, key)?);
                let (address, proof) = locate_array_element(graph, table, index);
                if is_row(graph, to) {
                    graph.b.counts.rows += 1;
                    let row = graph.b.load_value(address, 0, alias::ROW, proof);
                    expect_type(graph, row, Ty::TABLE)?
                } else {
                    let value = graph.b.load_value(address, 0, ELEMENT, proof);
                    check_not_inherited(graph, table, value, graph.node().has_seen(seen::HOLE))?
                }
            }
            IndexCase::Raw => {
                let (table, key) = (expect_type(graph, owner, Ty::TABLE)?, materialize(graph, key));
                let value = raw_get(graph, table, key);
                check_not_inherited(graph, table, value, true)?
            }
            IndexCase::Element(plan) => {
                let (array, index) =
                    (expect_type_or_virtual(graph, owner, Ty::native(plan.ty))?, expect_native_index(graph, key)?);
                return read_element(graph, array, index, plan, &|graph, value| finish_with(graph, to, value));
            }
            IndexCase::Entry(ty) => {
                let (path, map, key) = check_entry_key(graph, owner, ty, key)?;
                return read_path(graph, map, path, Some(key), &|graph, value| finish_with(graph, to, value));
            }
            IndexCase::Append(_) => return Err(Declined),
            IndexCase::Named(ty) => return read_named(graph, owner, ty, key, to),
            IndexCase::Field(shape, slot) => {
                check_field_name(graph, key, shape, slot);
                let (table, probe) =
                    (expect_type_or_virtual(graph, owner, Ty::TABLE)?, Probe { shape, slot: Some(slot as u16) });
                let value = read_raw_field(graph, table, shape.name(slot), Some(probe))?;
                if !graph.node().has_seen(seen::HOLE) {
                    let value = expect_not_nil(graph, value)?;
                    return finish_with(graph, to, value);
                }
                let (table, value) = (materialize(graph, table), materialize(graph, value));
                check_not_inherited(graph, table, value, true)?
            }
            IndexCase::Handled(overload) => {
                let (handler, operands) = expect_key_handler(graph, [owner, key], overload, Event::Index)?;
                if handler.as_table().is_none() {
                    return inline_handler(graph, handler, &operands);
                }
                let (class, key) = (graph.create_constant(handler), materialize(graph, operands[1]));
                let value = raw_get(graph, class, key);
                // Native data has no nil members.
                match graph.state.get_type(operands[0]) {
                    Ty::TABLE => check_not_inherited(graph, class, value, true)?,
                    _ => expect_not_nil(graph, value.into()).map(|value| materialize(graph, value))?,
                }
            }
        };
        finish_with(graph, to, value)
    })
}

pub fn lower_set_index(graph: &mut GraphBuilder, owner: nodes::Slot, key: Operand, from: Operand) -> Lowering {
    let (owner, key, value) = (graph.get_slot(owner), graph.get_operand(key), graph.get_operand(from));
    if let Some((id, field)) = find_virtual_element(graph, owner, key) {
        graph.state.set_field(id, field, value);
        return continue_at_next(graph);
    }
    if let Some(member) = element_as_member(graph, owner, key) {
        return try_alternatives(graph, [()], true, |graph, ()| {
            write_member(graph, owner, member, value).and_then(|()| continue_at_next(graph))
        });
    }
    let (ways, is_complete) = list_index_cases(graph, owner, key);
    try_alternatives(graph, ways, is_complete, |graph, way| {
        match way {
            IndexCase::Array => {
                let (table, index) = (expect_type(graph, owner, Ty::TABLE)?, expect_array_index(graph, key)?);
                let (address, proof) = locate_array_element(graph, table, index);
                check_not_frozen(graph, table);
                let replaces_number = graph.b.counts.rows > 0
                    && graph.state.get_type(value).is(Ty::NUMBER)
                    && !graph.node().has_seen(seen::HOLE)
                    && graph.may_speculate();
                if replaces_number {
                    let old = graph.b.load_value(address, 0, ELEMENT, proof);
                    expect_type(graph, old, Ty::NUMBER)?;
                } else if graph.node().has_seen(seen::HOLE) || !graph.node().has_seen(seen::METATABLE) {
                    check_plain(graph, table.into(), Event::NewIndex)?;
                } else {
                    let old = graph.b.load_value(address, 0, ELEMENT, proof);
                    expect_not_nil(graph, old.into())?;
                }
                let value = materialize(graph, value);
                graph.b.store_value(address, 0, if replaces_number { alias::NUMBER } else { ELEMENT }, value);
                graph.b.emit_write_barrier(table, value);
            }
            IndexCase::Raw => {
                let table = expect_type(graph, owner, Ty::TABLE)?;
                let (key, value) = (materialize(graph, key), materialize(graph, value));
                if !graph.node().has_seen(seen::OUTSIDE) {
                    replace_entry(graph, table, key, value);
                }
                raw_set(graph, table, key.into(), value.into(), false);
            }
            IndexCase::Element(plan) => {
                let (array, index) =
                    (expect_type_or_virtual(graph, owner, Ty::native(plan.ty))?, expect_native_index(graph, key)?);
                write_element(graph, array, index, plan, value)?;
            }
            IndexCase::Entry(ty) => {
                let (path, map, key) = check_entry_key(graph, owner, ty, key)?;
                write_path(graph, map, path, Some(key), value)?;
            }
            IndexCase::Append(ty) => {
                let (length, index) = (load_array_length(graph, owner, ty)?, expect_native_index(graph, key)?);
                let is_after_last = graph.b.eq(index, length);
                check(graph, is_after_last);
                push_element(graph, owner, value)?;
            }
            IndexCase::Named(ty) => return write_named(graph, owner, ty, key, value),
            IndexCase::Field(shape, slot) => {
                check_field_name(graph, key, shape, slot);
                let name = shape.name(slot);
                // Where a computed name is added is for the table to decide.
                let has_it = |id| matches!(graph.state.get_object(id).form, Form::Table { shape, .. } if shape.slot(name).is_some());
                if graph.state.as_virtual(owner).is_some_and(has_it)
                    && set_virtual_member(graph, owner, name, value).is_ok()
                {
                    return continue_at_next(graph);
                }
                replace_field(graph, owner, shape, slot, value)?;
            }
            IndexCase::Handled(overload) => {
                let (handler, [owner, key]) = expect_key_handler(graph, [owner, key], overload, Event::NewIndex)?;
                return inline_handler(graph, handler, &[owner, key, value]);
            }
        }
        graph.state.record_side_effect();
        continue_at_next(graph)
    })
}
