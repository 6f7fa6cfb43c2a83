//! What is known of a value's metatable, and of the handlers in it.

use super::fields::read_raw_field;
use crate::compiler::alias::{self, SHAPE};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, check_identity, expect_type, expect_type_or_virtual};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::call_host;
use crate::compiler::graph::inlining::{find_inlinable, inline_call};
use crate::compiler::graph::type_set::{Ty, get_recorded_type};
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::{Aspect, Event, Kind, Shape, Value, table_layout};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind};
use crate::nodes::{Overload, seen};

/// Whether a metatable, which may be nil, certainly has none of `events`.
pub(super) fn lacks_events(graph: &mut GraphBuilder, metatable: MaterializedValue, events: &[Event]) -> V {
    let is_nil = graph.b.has_type(metatable, Ty::NIL);
    if graph.b.as_bool(is_nil) == Some(true) {
        return is_nil;
    }
    // In place of nil it reads a table that has no keys, so that there is no branch.
    let empty = graph.b.int(graph.vm.blank.address() as i64);
    let table = graph.b.select(is_nil, empty, metatable.payload);
    let shape = graph.b.load_word(table, table_layout::SHAPE_OFFSET as i32, SHAPE, metatable.proof);
    let held = graph.b.load(MemoryKind::U32, shape, Shape::EVENTS_OFFSET as i32, Alias::Immutable, metatable.proof);
    let wanted = graph.b.binary_imm(BinaryOp::And, held, events.iter().map(|&event| 1 << event as u32).sum());
    graph.b.compare_imm(CompareOp::Eq, wanted, 0)
}

/// The metatable, or nil, of a value whose type is known.
pub fn load_metatable(graph: &mut GraphBuilder, owner: AbstractValue) -> Lowering<AbstractValue> {
    let ty = graph.state.get_type(owner);
    if let Some(native) = ty.native.filter(|_| ty.is(Ty::NATIVE)) {
        graph.vm.awaits_metatypes = true;
        let metatype = crate::interop::metatype(graph.vm, native).into();
        return Ok(graph.b.create_literal(metatype).into());
    }
    if ty.is(Ty::NUMBER) || ty == Ty::STRING {
        let sample = if ty == Ty::STRING { graph.vm.heap.names.out_of_memory.into() } else { Value::int(0) };
        return Ok(graph.create_constant(graph.vm.metatable(sample).into()).into());
    }
    require(ty == Ty::TABLE)?;
    if let Some(id) = graph.state.as_virtual(owner) {
        return Ok(graph.state.get_object(id).fields[0]);
    }
    if let Some(table) = graph.as_constant_table(owner).filter(|table| graph.assume(table.erase(), Aspect::Metatable)) {
        return Ok(graph.create_constant(table.metatable().into()).into());
    }
    let table = materialize(graph, owner);
    let metatable = graph.b.load_object_word(table, table_layout::METATABLE_OFFSET, alias::METATABLE);
    Ok(graph.b.tag_payload(metatable, Ty::TABLE.or(Ty::NIL), table.proof).into())
}

/// The handler, which may be nil, in a metatable that is a constant or nil.
pub fn find_constant_handler(graph: &mut GraphBuilder, metatable: AbstractValue, event: Event) -> Lowering<Value> {
    if graph.state.get_type(metatable) == Ty::NIL {
        return Ok(Value::NIL);
    }
    let handler = read_raw_field(graph, metatable, graph.vm.heap.names.event(event), None)?;
    graph.as_constant(handler).or_decline()
}

/// Checks that a metatable, which may be nil, has none of `events`.
pub fn check_lacks(graph: &mut GraphBuilder, metatable: AbstractValue, events: &[Event]) -> Lowering {
    if graph.as_constant(metatable).is_some() || graph.state.as_virtual(metatable).is_some() {
        let handlers: Vec<_> = events.iter().map(|&event| find_constant_handler(graph, metatable, event)).collect();
        if handlers.iter().all(Result::is_ok) {
            return require(handlers.iter().flatten().all(|handler| handler.is_nil()));
        }
    }
    let metatable = materialize(graph, metatable);
    let lacks = lacks_events(graph, metatable, events);
    check(graph, lacks);
    Ok(())
}

/// Checks that the table has no handler for `event`: at the least cost, if the node has never met a metatable.
pub fn check_plain(graph: &mut GraphBuilder, table: AbstractValue, event: Event) -> Lowering {
    let metatable = load_metatable(graph, table)?;
    if !graph.node().has_seen(seen::METATABLE)
        && graph.may_speculate()
        && graph.state.get_type(metatable).may_be(Ty::NIL)
    {
        return expect_type(graph, metatable, Ty::NIL).map(drop);
    }
    check_lacks(graph, metatable, &[event])
}

/// The recorded operands that these could be, and whether the record is complete.
pub fn find_overloads(graph: &GraphBuilder, operands: [AbstractValue; 2]) -> (Vec<Overload>, bool) {
    let Some(recorded) = graph.get_profile().map(|profile| &profile.overloads) else { return (Vec::new(), true) };
    let fits = |overload: &&Overload| {
        (0..2).all(|side| graph.state.get_type(operands[side]).may_be(get_recorded_type(overload.type_tags[side])))
    };
    (recorded.entries().iter().filter(fits).copied().collect(), recorded.is_complete())
}

/// Checks that an operand is as recorded, and returns its handler for `event`, which may be nil.
pub fn expect_handler(
    graph: &mut GraphBuilder,
    operand: AbstractValue,
    type_tag: u32,
    metatable: usize,
    event: Event,
) -> Lowering<Value> {
    let ty = get_recorded_type(type_tag);
    let operand = expect_type_or_virtual(graph, operand, ty)?;
    let mut held = load_metatable(graph, operand)?;
    if graph.as_constant(held).is_none() {
        let recorded = graph.recall(metatable, Kind::Table).unwrap_or(Value::NIL);
        held = check_identity(graph, held, recorded)?.into();
    }
    find_constant_handler(graph, held, event)
}

/// The handler of the first operand that has one.
pub(super) fn expect_binary_handler(
    graph: &mut GraphBuilder,
    operands: [AbstractValue; 2],
    overload: Overload,
    event: Event,
) -> Lowering<Value> {
    // With a string or a number first, it depends on the second whether any handler is asked.
    if get_recorded_type(overload.type_tags[0]).is(Ty::STRING.or(Ty::NUMBER)) {
        expect_type_or_virtual(graph, operands[1], get_recorded_type(overload.type_tags[1]))?;
    }
    let first = expect_handler(graph, operands[0], overload.type_tags[0], overload.metatables[0], event)?;
    if first.is_nil() {
        expect_handler(graph, operands[1], overload.type_tags[1], overload.metatables[1], event)
    } else {
        Ok(first)
    }
}

/// Inlines a metamethod of the node being lowered, or calls it directly if it is the host's.
pub(super) fn inline_handler(graph: &mut GraphBuilder, handler: Value, arguments: &[AbstractValue]) -> Lowering {
    let Some(proto) = find_inlinable(graph, handler, arguments) else { return call_host(graph, handler, arguments) };
    let handler = graph.create_constant(handler);
    inline_call(graph, graph.frame().base + graph.node().site.callee(), proto, handler.into(), arguments)
}
