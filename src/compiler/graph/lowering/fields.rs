//! Raw access to the fields of a table, which its shape lays out.

use super::metatable::{check_lacks, check_plain};
use crate::compiler::alias::{self, SHAPE, VALUE_BYTES};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_not_nil, expect_type};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Aspect, Event, Gc, Header, ShapeRef, Str, table_layout, tag};
use crate::interop::{Probe, function_for_call};
use crate::ir::{CompareOp, MemoryKind};
use crate::nodes::seen;

pub fn check_unwatched(graph: &mut GraphBuilder, object: MaterializedValue) {
    let watched = graph.b.has_flags(object, Header::WATCHED);
    let unwatched = graph.b.not(watched);
    check(graph, unwatched);
}

/// Checks that a store to `table` is allowed. It emits nothing in a context that has frozen no table.
pub fn check_not_frozen(graph: &mut GraphBuilder, table: MaterializedValue) {
    if graph.vm.has_frozen_tables {
        let is_frozen = graph.b.has_flags(table, Header::FROZEN);
        let is_writable = graph.b.not(is_frozen);
        check(graph, is_writable);
    }
}

/// Checks the table's shape, and returns the evidence for its fields.
fn check_shape(graph: &mut GraphBuilder, table: MaterializedValue, shape: ShapeRef) -> V {
    let actual = graph.b.load_object_word(table, table_layout::SHAPE_OFFSET, SHAPE);
    let same = graph.b.compare_imm(CompareOp::Eq, actual, shape.address() as i64);
    let proof = check(graph, same);
    graph.state.update_value(MaterializedValue { shape: Some(shape), ..table });
    graph.b.join(table.proof, proof)
}

/// `rawget(table, name)`. A table that is neither virtual nor constant needs a probe.
pub(super) fn read_raw_field(
    graph: &mut GraphBuilder,
    table: AbstractValue,
    name: Gc<Str>,
    probe: Option<Probe>,
) -> Lowering<AbstractValue> {
    // A long name is in no shape, and has no one address by which it could be watched.
    require(name.is_short())?;
    if let Some(id) = graph.state.as_virtual(table) {
        let Form::Table { shape, elements } = graph.state.get_object(id).form else { return Err(Declined) };
        return Ok(shape
            .slot(name)
            .map(|slot| graph.state.get_object(id).fields[1 + elements + slot])
            .unwrap_or_else(|| graph.b.create_nil()));
    }
    let materialized = materialize(graph, table);
    let (slot, proof) = match graph.as_constant_table(table) {
        Some(known) => {
            let value = known.get_name(name);
            // Other tables in fields, and all numbers, change too often to be worth an assumption.
            let names_module = known.is_environment() || name == graph.vm.heap.names.event(Event::Index);
            let is_settled = matches!(value.tag(), tag::NIL | tag::FUNCTION | tag::CTYPE)
                || value.as_native().is_some_and(|it| function_for_call(&graph.vm.types, it.ty()).is_some())
                || (names_module && value.as_object().is_some());
            if is_settled && graph.assume(known.erase(), Aspect::Field(name)) {
                return Ok(graph.create_constant(value).into());
            }
            // A field keeps its slot for as long as its table lives.
            match known.shape().slot(name) {
                Some(slot) => (Some(slot), materialized.proof),
                None if known.shape().is_open() => return Err(Declined),
                None => (None, check_shape(graph, materialized, known.shape())),
            }
        }
        None => {
            (probe.or_decline()?.slot.map(usize::from), check_shape(graph, materialized, probe.or_decline()?.shape))
        }
    };
    let Some(slot) = slot else { return Ok(graph.b.create_nil()) };
    let fields = graph.b.load_object_word(materialized, table_layout::FIELDS_OFFSET, alias::FIELDS);
    Ok(graph.b.load_value(fields, slot as i32 * VALUE_BYTES, alias::field(name), proof).into())
}

pub(super) fn set_virtual_member(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    name: Gc<Str>,
    value: AbstractValue,
) -> Lowering {
    let id = graph.state.as_virtual(owner).filter(|_| name.is_short()).or_decline()?;
    let Form::Table { shape, elements } = graph.state.get_object(id).form else { return Err(Declined) };
    let slot = shape.slot(name);
    if slot
        .is_none_or(|slot| graph.state.get_type(graph.state.get_object(id).fields[1 + elements + slot]).may_be(Ty::NIL))
    {
        check_lacks(graph, graph.state.get_object(id).fields[0], &[Event::NewIndex])?;
    }
    // The check may have needed the metatable's address, and that may hold the table.
    graph.state.as_virtual(owner).or_decline()?;
    if slot.is_none() {
        let fits = shape.len() + elements < table_layout::MAX_INLINE_VALUES;
        let shape = graph.vm.heap.shape_with(shape, name, false).filter(|_| fits).or_decline()?;
        graph.state.get_object_mut(id).form = Form::Table { shape, elements };
        graph.state.get_object_mut(id).fields.push(value);
    }
    graph.state.set_field(id, 1 + elements + slot.unwrap_or(shape.len()), value);
    Ok(())
}

pub(super) fn replace_field(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    shape: ShapeRef,
    slot: usize,
    value: AbstractValue,
) -> Lowering {
    let (table, name) = (expect_type(graph, owner, Ty::TABLE)?, shape.name(slot));
    check_not_frozen(graph, table);
    let known = graph.as_constant_table(table.into()).filter(|known| known.shape().slot(name) == Some(slot));
    let proof = if known.is_some() { table.proof } else { check_shape(graph, table, shape) };
    let (fields, offset) =
        (graph.b.load_object_word(table, table_layout::FIELDS_OFFSET, alias::FIELDS), slot as i32 * VALUE_BYTES);
    let old = graph.b.load_value(fields, offset, alias::field(name), proof);
    let was_nil = graph.node().has_seen(seen::NIL);
    // Nothing assumes a number, so replacing one needs no look at who is watching.
    if graph.state.get_type(value).is(Ty::NUMBER) && !was_nil && graph.may_speculate() {
        expect_type(graph, old, Ty::NUMBER)?;
    } else {
        if was_nil {
            check_plain(graph, table.into(), Event::NewIndex)?;
        } else {
            expect_not_nil(graph, old.into())?;
        }
        match known {
            Some(known) => graph.vm.heap.give_up_on(known.erase(), Aspect::Field(name)),
            None => check_unassumed(graph, table, shape, name),
        }
    }
    let value = materialize(graph, value);
    graph.b.store_value(fields, offset, alias::field(name), value);
    graph.b.emit_write_barrier(table, value);
    graph.state.record_side_effect();
    Ok(())
}

/// Checks that no code assumes the field. Most tables have nothing assumed of them at all.
fn check_unassumed(graph: &mut GraphBuilder, table: MaterializedValue, shape: ShapeRef, name: Gc<Str>) {
    if !graph.vm.heap.has_watched(shape) {
        return check_unwatched(graph, table);
    }
    let watched = graph.b.has_flags(table, crate::heap::Header::WATCHED);
    let (unwatched, no) = (graph.b.not(watched), graph.b.int(0));
    let args = [graph.b.vm_pointer, table.payload, graph.b.int(name.address() as i64)];
    let is_assumed = graph.b.select_or_call_helper(unwatched, no, helpers::IS_FIELD_ASSUMED, args);
    let is_free = graph.b.eq(is_assumed, no);
    check(graph, is_free);
}

pub(super) fn add_field(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    shape: ShapeRef,
    successor: ShapeRef,
    value: AbstractValue,
) -> Lowering {
    let (table, slot) = (expect_type(graph, owner, Ty::TABLE)?, shape.len());
    check_shape(graph, table, shape);
    check_not_frozen(graph, table);
    check_plain(graph, table.into(), Event::NewIndex)?;
    check_unassumed(graph, table, shape, successor.name(slot));
    let capacity = graph.b.load(
        MemoryKind::U16,
        table.payload,
        table_layout::FIELD_CAPACITY_OFFSET as i32,
        alias::FIELDS,
        table.proof,
    );
    let is_full = graph.b.compare_imm(CompareOp::Le, capacity, slot as i64);
    let new_shape = graph.b.int(successor.address() as i64);
    graph.b.call_helper_if(is_full, helpers::GROW_FIELDS, [graph.b.vm_pointer, table.payload, new_shape]);
    let (value, fields) =
        (materialize(graph, value), graph.b.load_object_word(table, table_layout::FIELDS_OFFSET, alias::FIELDS));
    graph.b.store_value(fields, slot as i32 * VALUE_BYTES, alias::field(successor.name(slot)), value);
    graph.b.store_word(table.payload, table_layout::SHAPE_OFFSET, new_shape, alias::SHAPE);
    graph.state.update_value(MaterializedValue { shape: Some(successor), ..table });
    graph.b.emit_write_barrier(table, value);
    graph.state.record_side_effect();
    Ok(())
}
