//! Raw access to the array and the hash part of a table.

use super::fields::check_not_frozen;
use crate::compiler::alias::{self, ELEMENT, FLEETING, VALUE_BYTES};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, check_nonzero, continue_at_next, expect_not_nil, fork, resume};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Header, table_layout};
use crate::ir::{BinaryOp, CompareOp, Hint};
use crate::nodes::{Op, seen};

/// Checks that `index` is in the table's array part, and returns the element's address and the evidence.
pub fn locate_array_element(graph: &mut GraphBuilder, table: MaterializedValue, index: V) -> (V, V) {
    let (position, size) = (graph.b.binary_imm(BinaryOp::Sub, index, 1), graph.b.load_array_size(table));
    let is_indexing = matches!(graph.node().op, Op::GetIndex { .. } | Op::SetIndex { .. });
    let before =
        if is_indexing && graph.node().has_seen(seen::ZERO) { graph.b.load_zero_slots(table) } else { graph.b.int(0) };
    let (in_run, length) = (graph.b.add(position, before), graph.b.add(size, before));
    let is_inside = graph.b.below(in_run, length);
    let proof = check(graph, is_inside);
    (graph.b.get_element_address(table, position), graph.b.join(proof, table.proof))
}

/// The address of a table's value or of a nil, given the table and the key's two words.
fn find_raw(graph: &mut GraphBuilder, args: [V; 3], key: Ty) -> V {
    let found = graph.b.call_helper(helpers::FIND_RAW, args);
    if key.may_be(Ty::STRING) {
        check_nonzero(graph, found);
    }
    found
}

/// `rawget`.
pub fn raw_get(graph: &mut GraphBuilder, table: MaterializedValue, key: MaterializedValue) -> MaterializedValue {
    let args = [table.payload, graph.b.get_tag(key), key.payload];
    let found = find_raw(graph, args, key.ty);
    graph.state.found = Some((args, found));
    let proof = graph.b.pin();
    graph.b.load_value(found, 0, FLEETING, proof)
}

/// Overwrites an entry of the hash part if the key has one, and goes on where it has not.
pub(super) fn replace_entry(
    graph: &mut GraphBuilder,
    table: MaterializedValue,
    key: MaterializedValue,
    value: MaterializedValue,
) {
    check_not_frozen(graph, table);
    let args = [table.payload, graph.b.get_tag(key), key.payload];
    let found = graph.state.found.filter(|found| found.0 == args).map(|found| found.1);
    let found = found.unwrap_or_else(|| find_raw(graph, args, key.ty));
    let proof = graph.b.pin();
    let old = graph.b.load_value(found, 0, FLEETING, proof);
    // Only a name can be a field, or be watched; and for any other key the table's own header stands in.
    let is_string = graph.b.has_type(key, Ty::STRING);
    let object = MaterializedValue { payload: graph.b.select(is_string, key.payload, table.payload), proof, ..table };
    let (is_name, is_nil) = (graph.b.has_flags(object, Header::NAME), graph.b.has_type(old, Ty::NIL));
    let (array, size) =
        (graph.b.load_object_word(table, table_layout::ARRAY_OFFSET, alias::ARRAY), graph.b.load_array_size(table));
    let zero = graph.b.binary_imm(BinaryOp::Sub, array, VALUE_BYTES.into());
    let (offset, bytes) = (graph.b.sub(found, zero), graph.b.binary_imm(BinaryOp::Mul, size, VALUE_BYTES.into()));
    let is_element = graph.b.below_eq(offset, bytes);
    let is_elsewhere = [is_name, is_element].into_iter().fold(is_nil, |any, it| graph.b.or(any, it));
    let is_entry = graph.b.not(is_elsewhere);
    let other = fork(graph, is_entry, Hint::Unknown);
    graph.b.store_value(found, 0, FLEETING, value);
    graph.b.emit_write_barrier(table, value);
    graph.state.record_side_effect();
    _ = continue_at_next(graph);
    resume(graph, other);
}

/// A store that raises nothing, breaks no assumption, and needs no metamethod or is `forced` past any. It checks
/// that this is one.
pub fn raw_set(
    graph: &mut GraphBuilder,
    table: MaterializedValue,
    key: AbstractValue,
    value: AbstractValue,
    forced: bool,
) {
    let (key, value) = (materialize(graph, key), materialize(graph, value));
    let args =
        [graph.b.vm_pointer, table.payload, graph.b.get_tag(key), key.payload, graph.b.get_tag(value), value.payload];
    let stored = graph.b.call_helper(if forced { helpers::STORE_RAW_FORCED } else { helpers::STORE_RAW }, args);
    check_nonzero(graph, stored);
}

/// `rawget` with an integer, inline where it is in the array part.
pub fn read_integer_key(
    graph: &mut GraphBuilder,
    table: MaterializedValue,
    index: V,
    mut then: impl FnMut(&mut GraphBuilder, MaterializedValue),
) {
    let (position, size) = (graph.b.binary_imm(BinaryOp::Sub, index, 1), graph.b.load_array_size(table));
    let is_inside = graph.b.below(position, size);
    let outside = fork(graph, is_inside, Hint::Likely);
    let (address, proof) = (graph.b.get_element_address(table, position), graph.b.pin());
    let value = graph.b.load_value(address, 0, ELEMENT, proof);
    then(graph, value);
    resume(graph, outside);
    let hash = graph.b.load_object_word(table, table_layout::HASH_OFFSET, alias::ARRAY);
    let value = if graph.may_speculate() {
        let has_none = graph.b.compare_imm(CompareOp::Eq, hash, 0);
        graph.guard(has_none);
        let is_not_zero = graph.b.compare_imm(CompareOp::Ne, index, 0);
        graph.guard(is_not_zero);
        graph.b.create_literal(crate::heap::Value::NIL)
    } else {
        let key = graph.b.tag_int(index);
        raw_get(graph, table, key)
    };
    then(graph, value);
}

/// The array part of a virtual table without a metatable.
pub fn get_virtual_array(graph: &GraphBuilder, list: AbstractValue) -> Option<Vec<AbstractValue>> {
    let object = graph.state.get_object(graph.state.as_virtual(list)?);
    let Form::Table { elements, .. } = object.form else { return None };
    (graph.state.get_type(object.fields[0]) == Ty::NIL).then(|| object.fields[1..=elements].to_vec())
}

/// The same, after a check that none is nil, so that the table has just one border.
pub fn expect_virtual_elements(graph: &mut GraphBuilder, list: AbstractValue) -> Option<Vec<AbstractValue>> {
    let elements = get_virtual_array(graph, list).filter(|_| graph.may_speculate())?;
    elements.iter().all(|&element| graph.state.get_type(element) != Ty::NIL).then_some(())?;
    elements.into_iter().map(|element| expect_not_nil(graph, element).ok()).collect()
}
