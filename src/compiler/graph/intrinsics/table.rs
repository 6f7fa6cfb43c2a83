//! The intrinsics of the `table` library.

use super::declaration::{ANY, Intrinsic};
use crate::compiler::alias::{ELEMENT, VALUE_BYTES};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_type, finish_with_results, fork, resume};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::{create_virtual_object, materialize};
use crate::compiler::graph::foreign::push_element;
use crate::compiler::graph::lowering::{
    check_lacks, check_not_frozen, expect_virtual_elements, for_each_length, get_virtual_array, load_metatable,
    locate_array_element, raw_set,
};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::heap::{Event, Value, table_layout};
use crate::ir::{BinaryOp, CompareOp, Hint};

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::node("table.insert", 2..=2, lower_insert),
    Intrinsic::value("table.remove", 1..=1, |graph, arguments| remove_last(graph, arguments[0]).map(Into::into)),
    Intrinsic::node("table.pack", 0..=ANY, lower_pack),
    Intrinsic::node("table.unpack", 1..=ANY, |graph, arguments| lower_unpack(graph, arguments[0], &arguments[1..])),
];

fn lower_insert(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
    if !graph.state.is_virtual_view(arguments[0]) {
        return append_to_table(graph, arguments[0], arguments[1]);
    }
    push_element(graph, arguments[0], arguments[1])?;
    finish_with_results(graph, &[])
}

/// `table.insert(table, value)`
fn append_to_table(graph: &mut GraphBuilder, table: AbstractValue, value: AbstractValue) -> Lowering {
    let table = expect_type(graph, table, Ty::TABLE)?;
    let metatable = load_metatable(graph, table.into())?;
    check_lacks(graph, metatable, &[Event::Len, Event::NewIndex])?;
    check_not_frozen(graph, table);
    let (value, length, size) =
        (materialize(graph, value), graph.b.load_table_length(table), graph.b.load_array_size(table));
    let has_room = graph.b.below(length, size);
    let full = fork(graph, has_room, Hint::Likely);
    let address = graph.b.get_element_address(table, length);
    graph.b.store_value(address, 0, ELEMENT, value);
    graph.b.emit_write_barrier(table, value);
    graph.state.record_side_effect();
    _ = finish_with_results(graph, &[]);
    resume(graph, full);
    let index = graph.b.binary_imm(BinaryOp::Add, length, 1);
    let index = graph.b.tag_int(index);
    raw_set(graph, table, index.into(), value.into(), false);
    graph.state.record_side_effect();
    finish_with_results(graph, &[])
}

/// `table.remove(table)`, where the last element is in the array part.
fn remove_last(graph: &mut GraphBuilder, table: AbstractValue) -> Lowering<MaterializedValue> {
    let table = expect_type(graph, table, Ty::TABLE)?;
    let metatable = load_metatable(graph, table.into())?;
    check_lacks(graph, metatable, &[Event::Len])?;
    check_not_frozen(graph, table);
    let length = graph.b.load_table_length(table);
    let (address, proof) = locate_array_element(graph, table, length);
    let (last, nil) = (graph.b.load_value(address, 0, ELEMENT, proof), graph.b.create_literal(Value::NIL));
    graph.b.store_value(address, 0, ELEMENT, nil);
    graph.state.record_side_effect();
    Ok(last)
}

fn lower_pack(graph: &mut GraphBuilder, values: &[AbstractValue]) -> Lowering {
    let name = graph.vm.heap.permanent_name("n");
    let shape = graph.vm.heap.shape_of([name]);
    require(shape.len() == 1 && values.len() < table_layout::MAX_INLINE_VALUES)?;
    let (nil, count) = (graph.b.create_nil(), graph.b.create_literal(Value::int(values.len() as i64)).into());
    let table = create_virtual_object(
        graph,
        Form::Table { shape, elements: values.len() },
        [&[nil], values, &[count]].concat(),
    );
    finish_with_results(graph, &[table])
}

fn lower_unpack(graph: &mut GraphBuilder, list: AbstractValue, bounds: &[AbstractValue]) -> Lowering {
    if let Some(values) = get_virtual_range(graph, list, bounds) {
        return finish_with_results(graph, &values);
    }
    let lengths = graph.get_profile().or_decline()?.lengths;
    lengths.all().or_decline()?;
    let table = expect_type(graph, list, Ty::TABLE)?;
    let metatable = load_metatable(graph, table.into())?;
    check_lacks(graph, metatable, &[Event::Index, Event::Len])?;
    let mut bound = |at| bounds.get(at).map(|&bound| expect_type(graph, bound, Ty::INT).map(|int| int.payload));
    let (first, last) = (bound(0), bound(1));
    let first = first.unwrap_or_else(|| Ok(graph.b.int(1)))?;
    let last = last.unwrap_or_else(|| Ok(graph.b.load_table_length(table)))?;
    for_each_length(graph, lengths, |graph, length| {
        let Some(span) = length.checked_sub(1) else {
            let is_empty = graph.b.lt(last, first);
            check(graph, is_empty);
            return finish_with_results(graph, &[]);
        };
        let distance = graph.b.sub(last, first);
        let is_it = graph.b.compare_imm(CompareOp::Eq, distance, span as i64);
        let has_length = check(graph, is_it);
        let [(address, starts), (_, ends)] = [first, last].map(|index| locate_array_element(graph, table, index));
        let proof = [starts, ends].into_iter().fold(has_length, |all, proof| graph.b.join(all, proof));
        let values = (0..length as i32).map(|at| graph.b.load_value(address, at * VALUE_BYTES, ELEMENT, proof));
        let values: Vec<AbstractValue> = values.map(AbstractValue::from).collect();
        finish_with_results(graph, &values)
    })
}

/// The elements of a virtual table between constant bounds.
fn get_virtual_range(
    graph: &mut GraphBuilder,
    list: AbstractValue,
    bounds: &[AbstractValue],
) -> Option<Vec<AbstractValue>> {
    let mut bound = |at| bounds.get(at).map(|&it| usize::try_from(graph.as_constant(it)?.as_int()?).ok());
    let (first, last) = (bound(0).unwrap_or(Some(1))?.checked_sub(1)?, bound(1));
    Some(match last {
        Some(last) => get_virtual_array(graph, list)?.get(first..last?)?.to_vec(),
        None => expect_virtual_elements(graph, list)?.get(first..)?.to_vec(),
    })
}
