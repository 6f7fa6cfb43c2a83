//! Generic `for` loops.

use super::callee::call_value;
use crate::compiler::alias::{self, FLEETING};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, check_identity, continue_at, continue_at_next, expect_type, expect_type_or_virtual, fork, get_jump_target,
    jump_on_type, merge_paths, resume, suspend, try_alternatives,
};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::foreign::{load_array_length, read_element};
use crate::compiler::graph::lowering::{check_plain, read_integer_key};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Event, Value, tag};
use crate::interop::ElementPlan;
use crate::ir::{BinaryOp, CompareOp, Hint};
use crate::nodes::{Op, Slot, for_slot, seen};

#[derive(Clone, Copy)]
enum IterationCase {
    Next,
    Ipairs,
    NativeIpairs(ElementPlan),
    Call,
}

pub fn lower_iterate_enter(graph: &mut GraphBuilder, state: Slot) -> Lowering {
    let part = |graph: &GraphBuilder, part| graph.get_slot(state.plus(part));
    let iterator = graph.as_constant(part(graph, for_slot::ITERATOR));
    let may_be_next = iterator
        .map_or(graph.state.as_virtual(graph.get_slot(state)).is_none(), |known| known.is(graph.vm.next_function));
    let header = graph.frame().tree.nodes[graph.frame().index..]
        .iter()
        .find(|node| matches!(node.op, Op::Iterate { .. }))
        .or_decline()?;
    try_alternatives(graph, [()], true, |graph, ()| {
        expect_type(graph, part(graph, for_slot::CLOSING), Ty::NIL)?;
        // Counting positions is only a faster way: a loop over `next` is right without it.
        if may_be_next && header.has_seen(seen::NEXT) {
            check_identity(graph, part(graph, for_slot::ITERATOR), graph.vm.next_function)?;
            expect_type(graph, part(graph, for_slot::SUBJECT), Ty::TABLE)?;
            expect_type(graph, part(graph, for_slot::CONTROL), Ty::NIL)?;
            let start = graph.b.create_literal(Value::internal(0));
            graph.set_slot(state.plus(for_slot::CONTROL), start);
        }
        continue_at_next(graph)
    })
}

/// Starts an iteration with a key and a value, past the node that would test them.
fn start_iteration_with(
    graph: &mut GraphBuilder,
    state: Slot,
    count: u8,
    control: MaterializedValue,
    key: MaterializedValue,
    value: impl Into<AbstractValue>,
) {
    graph.set_slot(state.plus(for_slot::CONTROL), control);
    graph.set_slots(state.plus(for_slot::VARIABLES), count.into(), &[key.into(), value.into()]);
    continue_at(graph, graph.frame().index + 2);
}

/// Ends the loop unless `more` holds, and goes on where it does.
fn leave_unless(graph: &mut GraphBuilder, more: V) -> V {
    let done = fork(graph, more, Hint::Likely);
    let going = suspend(graph);
    resume(graph, done);
    continue_at(graph, get_jump_target(graph));
    resume(graph, going);
    graph.b.pin()
}

pub fn lower_iterate(graph: &mut GraphBuilder, state: Slot, count: u8) -> Lowering {
    let node = graph.node();
    let [iterator, subject, control] =
        [for_slot::ITERATOR, for_slot::SUBJECT, for_slot::CONTROL].map(|part| graph.get_slot(state.plus(part)));
    let arrays = graph
        .get_profile()
        .into_iter()
        .flat_map(|profile| profile.elements.entries())
        .map(|&plan| IterationCase::NativeIpairs(plan));
    let mut ways: Vec<_> = [(seen::NEXT, IterationCase::Next), (seen::IPAIRS, IterationCase::Ipairs)]
        .into_iter()
        .filter_map(|(flag, way)| node.has_seen(flag).then_some(way))
        .chain(arrays)
        .collect();
    ways.extend((node.has_seen(seen::UNPLANNED) || !graph.may_speculate()).then_some(IterationCase::Call));
    try_alternatives(graph, ways, true, |graph, way| match way {
        IterationCase::Next => {
            let (position, table) =
                (expect_type(graph, control, Ty::of(tag::INTERNAL))?, expect_type(graph, subject, Ty::TABLE)?);
            iterate_next(graph, state, count, table, position.payload)
        }
        IterationCase::Ipairs => {
            check_identity(graph, iterator, graph.vm.ipairs_step)?;
            let (table, last) = (expect_type(graph, subject, Ty::TABLE)?, expect_type(graph, control, Ty::INT)?);
            check_plain(graph, table.into(), Event::Index)?;
            let index = graph.b.binary_imm(BinaryOp::Add, last.payload, 1);
            read_integer_key(graph, table, index, |graph, value| {
                if value.ty == Ty::NIL {
                    return continue_at(graph, get_jump_target(graph));
                }
                let is_nil = graph.b.has_type(value, Ty::NIL);
                let more = graph.b.not(is_nil);
                let (proof, key) = (leave_unless(graph, more), graph.b.tag_int(index));
                let value = graph.narrow(value, value.ty.without(Ty::NIL), proof);
                start_iteration_with(graph, state, count, key, key, value);
            });
            Ok(())
        }
        IterationCase::NativeIpairs(plan) => {
            check_identity(graph, iterator, graph.vm.ipairs_step)?;
            let (length, last) = (load_array_length(graph, subject, plan.ty)?, expect_type(graph, control, Ty::INT)?);
            let (array, index) = (
                expect_type_or_virtual(graph, subject, Ty::native(plan.ty))?,
                graph.b.binary_imm(BinaryOp::Add, last.payload, 1),
            );
            let more = graph.b.lt(index, length);
            leave_unless(graph, more);
            let key = graph.b.tag_int(index);
            read_element(graph, array, index, plan, &|graph, value| {
                start_iteration_with(graph, state, count, key, key, value);
                Ok(())
            })
        }
        IterationCase::Call => {
            let is_position = match graph.state.resolve(control) {
                AbstractValue::Materialized(control) => graph.b.has_type(control, Ty::of(tag::INTERNAL)),
                AbstractValue::Virtual(_) => graph.b.bool(false),
            };
            let is_value = graph.b.not(is_position);
            check(graph, is_value);
            call_value(graph, state.plus(for_slot::VARIABLES), iterator, &[subject, control])
        }
    })
}

fn iterate_next(graph: &mut GraphBuilder, state: Slot, count: u8, table: MaterializedValue, position: V) -> Lowering {
    let size = graph.b.load_array_size(table);
    let in_array = graph.b.below(position, size);
    let mut elsewhere = vec![fork(graph, in_array, Hint::Unknown)];
    let (address, proof) = (graph.b.get_element_address(table, position), graph.b.pin());
    let value = graph.b.load_value(address, 0, alias::ELEMENT, proof);
    let is_nil = graph.b.has_type(value, Ty::NIL);
    let (is_there, next) = (graph.b.not(is_nil), graph.b.binary_imm(BinaryOp::Add, position, 1));
    elsewhere.push(fork(graph, is_there, Hint::Likely));
    let (control, key) = (graph.b.tag_payload(next, Ty::of(tag::INTERNAL), proof), graph.b.tag_int(next));
    start_iteration_with(
        graph,
        state,
        count,
        control,
        key,
        MaterializedValue { ty: Ty::ANY.without(Ty::NIL), ..value },
    );
    merge_paths(graph, elsewhere);

    let found = graph.b.embed_address(graph.unit.scratch[2..].as_ptr());

    let next = graph.b.call_helper(helpers::NEXT_ENTRY, [table.payload, position, found]);
    let more = graph.b.compare_imm(CompareOp::Ne, next, 0);
    let proof = leave_unless(graph, more);
    let [key, value] = [0, alias::VALUE_BYTES].map(|offset| {
        let loaded = graph.b.load_value(found, offset, FLEETING, proof);
        MaterializedValue { ty: Ty::ANY.without(Ty::NIL), ..loaded }
    });
    let control = graph.b.tag_payload(next, Ty::of(tag::INTERNAL), proof);
    start_iteration_with(graph, state, count, control, key, value);
    Ok(())
}

pub fn lower_iterate_test(graph: &mut GraphBuilder, state: Slot) -> Lowering {
    let first = graph.get_slot(state.plus(for_slot::VARIABLES));
    graph.set_slot(state.plus(for_slot::CONTROL), first);
    jump_on_type(graph, first, Ty::NIL, true)
}
