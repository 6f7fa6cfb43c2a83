//! The intrinsics of the basic library.

use super::arguments::expect_number_argument;
use super::declaration::{ANY, Intrinsic};
use crate::compiler::alias;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_type, finish_with_results, get_result_target};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::load_array_length;
use crate::compiler::graph::inlining::inline_protected_call;
use crate::compiler::graph::lowering::{
    check_lacks, check_not_frozen, check_unwatched, expect_selected_position, is_count_selector, join_strings,
    load_metatable, raw_equal, raw_get, raw_set,
};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::heap::{Event, Value, table_layout};
use crate::ir::{Alias, BinaryOp, CompareOp};
use crate::nodes::{Lengths, Wanted, seen};

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::node("assert", 1..=ANY, lower_assert),
    Intrinsic::value("type", 1..=ANY, |graph, arguments| Ok(emit_type_name(graph, arguments[0]).into())),
    Intrinsic::value("tonumber", 1..=1, |graph, arguments| expect_number_argument(graph, arguments, 0).map(Into::into)),
    Intrinsic::value("tostring", 1..=1, lower_tostring),
    Intrinsic::node("select", 1..=ANY, |graph, arguments| lower_select(graph, arguments[0], &arguments[1..])),
    Intrinsic::node("pcall", 1..=ANY, |graph, arguments| inline_protected_call(graph, 1, arguments)),
    Intrinsic::node("xpcall", 2..=ANY, |graph, arguments| inline_protected_call(graph, 2, arguments)),
    Intrinsic::value("rawget", 2..=2, lower_rawget),
    Intrinsic::value("rawset", 3..=3, lower_rawset),
    Intrinsic::value("rawequal", 2..=2, lower_rawequal),
    Intrinsic::value("rawlen", 1..=ANY, lower_rawlen),
    Intrinsic::value("getmetatable", 1..=ANY, lower_getmetatable),
    Intrinsic::value("setmetatable", 2..=2, |graph, arguments| lower_setmetatable(graph, arguments[0], arguments[1])),
    Intrinsic::node("pairs", 1..=ANY, |graph, arguments| lower_pairs(graph, arguments[0], false)),
    Intrinsic::node("ipairs", 1..=ANY, |graph, arguments| lower_pairs(graph, arguments[0], true)),
    Intrinsic::direct_call("next"),
    Intrinsic::direct_call("ipairs.step"),
];

/// What `type` returns, for the types whose test is one comparison.
const TYPE_NAMES: [(Ty, &str); 6] = [
    (Ty::TABLE, "table"),
    (Ty::STRING, "string"),
    (Ty::NUMBER, "number"),
    (Ty::FUNCTION, "function"),
    (Ty::NIL, "nil"),
    (Ty::BOOL, "boolean"),
];

fn lower_assert(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
    let holds = graph.is_truthy(arguments[0]);
    check(graph, holds);
    finish_with_results(graph, arguments)
}

fn emit_type_name(graph: &mut GraphBuilder, value: AbstractValue) -> MaterializedValue {
    let (ty, proof) = (graph.state.get_type(value), graph.b.always());
    let known = TYPE_NAMES.iter().chain(&[(Ty::NATIVE, "cdata")]).find(|(kinds, _)| ty.is(*kinds));
    let name = match known {
        Some((_, name)) => graph.embed_name(name),
        None => {
            let kinds = 0..=crate::heap::tag::NATIVE;
            let names: Box<[u64]> =
                kinds.map(|tag| graph.vm.heap.permanent_name(Value::get_kind_name(tag)).address() as u64).collect();
            let (table, value) = (graph.b.embed_address(names.as_ptr()), materialize(graph, value));
            graph.layout.words.push(names);
            let kind = graph.b.zero_extend(value.tag, 4);
            let offset = graph.b.binary_imm(BinaryOp::Mul, kind, 8);
            let entry = graph.b.add(table, offset);
            graph.b.load_word(entry, 0, Alias::Immutable, value.proof)
        }
    };
    graph.b.tag_payload(name, Ty::STRING, proof)
}

fn lower_tostring(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let is_string = graph.state.get_type(arguments[0]) == Ty::STRING;
    let value = if is_string { arguments[0] } else { expect_number_argument(graph, arguments, 0)?.into() };
    let metatable = load_metatable(graph, value)?;
    check_lacks(graph, metatable, &[Event::ToString])?;
    Ok(if is_string { value } else { join_strings(graph, &[value]).into() })
}

/// `pairs(subject)`, or `ipairs(subject)` if `is_ipairs`.
fn lower_pairs(graph: &mut GraphBuilder, subject: AbstractValue, is_ipairs: bool) -> Lowering {
    let native = graph.state.get_type(subject).native.filter(|_| is_ipairs);
    let (iterator, start) = match (native, is_ipairs) {
        (Some(ty), _) => load_array_length(graph, subject, ty).map(|_| (graph.vm.ipairs_step, Value::int(-1)))?,
        _ if graph.node().has_seen(seen::NATIVE_ARGUMENT) => return Err(Declined),
        (None, true) => expect_type(graph, subject, Ty::TABLE).map(|_| (graph.vm.ipairs_step, Value::int(0)))?,
        (None, false) => {
            let table = expect_type(graph, subject, Ty::TABLE)?;
            let metatable = load_metatable(graph, table.into())?;
            check_lacks(graph, metatable, &[Event::Pairs])?;
            (graph.vm.next_function, Value::NIL)
        }
    };
    let [iterator, start] = [iterator, start].map(|value| graph.b.create_literal(value).into());
    // What the checks have shown is in the argument's slot.
    let subject =
        graph.state.slots.get(graph.get_position(get_result_target(graph).0) + 1).map_or(subject, |slot| slot.value);
    finish_with_results(graph, &[iterator, subject, start])
}

fn lower_getmetatable(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let first = arguments[0];
    let table =
        if graph.state.as_virtual(first).is_some() { first } else { expect_type(graph, first, Ty::TABLE)?.into() };
    let metatable = load_metatable(graph, table)?;
    require(graph.state.get_type(table) == Ty::TABLE)?;
    check_lacks(graph, metatable, &[Event::Metatable])?;
    Ok(metatable)
}

fn lower_setmetatable(
    graph: &mut GraphBuilder,
    table: AbstractValue,
    mut metatable: AbstractValue,
) -> Lowering<AbstractValue> {
    if !graph.state.get_type(metatable).is(Ty::NIL) && graph.state.as_virtual(metatable).is_none() {
        metatable = expect_type(graph, metatable, Ty::TABLE)?.into();
    }
    require(graph.state.get_type(metatable).is(Ty::TABLE.or(Ty::NIL)))?;
    // A weak table must be where the collector sees it.
    check_lacks(graph, metatable, &[Event::Gc, Event::Mode])?;
    let table =
        if graph.state.as_virtual(table).is_some() { table } else { expect_type(graph, table, Ty::TABLE)?.into() };
    let old = load_metatable(graph, table)?;
    require(graph.state.get_type(table) == Ty::TABLE)?;
    check_lacks(graph, old, &[Event::Metatable])?;
    if let Some(id) = graph.state.as_virtual(table) {
        graph.state.set_field(id, 0, metatable);
        return Ok(table);
    }
    let (table, metatable) = (materialize(graph, table), materialize(graph, metatable));
    check_unwatched(graph, table);
    check_not_frozen(graph, table);
    graph.b.store_word(table.payload, table_layout::METATABLE_OFFSET, metatable.payload, alias::METATABLE);
    graph.b.emit_write_barrier(table, metatable);
    graph.state.record_side_effect();
    Ok(table.into())
}

fn lower_rawget(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let (table, key) = (expect_type(graph, arguments[0], Ty::TABLE)?, materialize(graph, arguments[1]));
    Ok(raw_get(graph, table, key).into())
}

fn lower_rawset(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let table = expect_type(graph, arguments[0], Ty::TABLE)?;
    raw_set(graph, table, arguments[1], arguments[2], true);
    graph.state.record_side_effect();
    Ok(table.into())
}

fn lower_rawequal(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let is_equal = raw_equal(graph, arguments[0], arguments[1], false)?;
    Ok(graph.b.tag_bool(is_equal).into())
}

fn lower_rawlen(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let table = expect_type(graph, arguments[0], Ty::TABLE)?;
    let length = graph.b.load_table_length(table);
    Ok(graph.b.tag_int(length).into())
}

fn lower_select(graph: &mut GraphBuilder, selector: AbstractValue, rest: &[AbstractValue]) -> Lowering {
    if is_count_selector(graph, selector) {
        let count = graph.b.create_literal(Value::int(rest.len() as i64));
        return finish_with_results(graph, &[count.into()]);
    }
    if let Some(index) = graph.as_constant(selector) {
        let index = index.as_int().or_decline()?;
        let skipped = if index < 0 { rest.len() as i64 + index } else { index - 1 };
        return finish_with_results(graph, rest.get(usize::try_from(skipped).ok().or_decline()?..).unwrap_or_default());
    }
    require(get_result_target(graph).1 == Wanted::Exactly(1) && rest.len() <= Lengths::LONGEST)?;
    let position = expect_selected_position(graph, selector)?;
    let mut chosen = graph.b.create_literal(Value::NIL);
    for (at, &value) in rest.iter().enumerate() {
        let (value, is_it) = (materialize(graph, value), graph.b.compare_imm(CompareOp::Eq, position, at as i64));
        let tag = graph.b.get_tag(value);
        chosen.tag = graph.b.select(is_it, tag, chosen.tag);
        chosen.payload = graph.b.select(is_it, value.payload, chosen.payload);
    }
    let proof = graph.b.pin();
    finish_with_results(graph, &[MaterializedValue::new(chosen.tag, chosen.payload, Ty::ANY, proof).into()])
}
