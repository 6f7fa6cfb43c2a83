//! Comparisons.

use super::arithmetic::expect_numbers;
use super::metatable::{check_lacks, expect_binary_handler, find_overloads, inline_handler, load_metatable};
use crate::arithmetic::is_exact_as_float;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, continue_at, expect_type, expect_type_or_virtual, fork, get_integer_comparison, get_jump_target, jump_if,
    jump_on_type, resume, try_alternatives,
};
use crate::compiler::graph::decline::{Lowering, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::{compare_texts, find_direct_signature, is_identical, locate_view};
use crate::compiler::graph::inlining::find_inlinable;
use crate::compiler::graph::type_set::{Ty, get_recorded_type};
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Event, Value, tag};
use crate::ir::{Builder, CompareOp, Hint};
use crate::nodes::{Comparison, Operand, Overload, seen};
use crate::pointer::Region;

#[derive(Clone, Copy)]
enum ComparisonCase {
    Numbers,
    Strings,
    /// Equality of any values that have no `__eq`.
    Raw,
    Recorded(Overload),
}

pub fn lower_compare(
    graph: &mut GraphBuilder,
    comparison: Comparison,
    when: bool,
    left: Operand,
    right: Operand,
) -> Lowering {
    let (left, right) = (graph.get_operand(left), graph.get_operand(right));
    let types = [left, right].map(|operand| graph.state.get_type(operand));
    let are_numbers = types.iter().all(|ty| ty.is(Ty::NUMBER));
    if comparison == Comparison::Equal && !are_numbers {
        for (operand, other) in [(left, right), (right, left)] {
            match graph.as_constant(other).filter(|constant| constant.equals_by_bits()) {
                Some(constant) if constant.tag() != tag::STRING => {
                    return jump_on_type(graph, operand, Ty::of(constant.tag()), when);
                }
                Some(constant) => {
                    let same = is_identical(graph, operand, constant);
                    return jump_if(graph, same, when, |_, _, _| {});
                }
                None => {}
            }
        }
    }
    let has_text = graph.state.is_virtual_text(left) || graph.state.is_virtual_text(right);
    let node = graph.node();
    let (overloads, is_complete) = find_overloads(graph, [left, right]);
    let is_raw = comparison == Comparison::Equal
        && (node.has_seen(seen::STRINGS | seen::TABLES | seen::IDENTITIES) || !types[0].may_be(types[1]));
    let ways = [
        (are_numbers || node.has_seen(seen::NUMBERS)).then_some(ComparisonCase::Numbers),
        ((comparison != Comparison::Equal || has_text) && node.has_seen(seen::STRINGS))
            .then_some(ComparisonCase::Strings),
    ];
    let ways = ways
        .into_iter()
        .flatten()
        .chain(overloads.into_iter().map(ComparisonCase::Recorded))
        .chain(is_raw.then_some(ComparisonCase::Raw));
    try_alternatives(graph, ways, is_complete, |graph, way| {
        let holds = match way {
            ComparisonCase::Numbers => {
                let (left, right) = expect_numbers(graph, left, right)?;
                compare_numbers(graph, comparison, left, right)
            }
            ComparisonCase::Strings if comparison == Comparison::Equal => {
                let (left, right) = (
                    expect_type_or_virtual(graph, left, Ty::STRING)?,
                    expect_type_or_virtual(graph, right, Ty::STRING)?,
                );
                compare_texts(graph, left, right)
            }
            ComparisonCase::Strings => {
                let (left, right) = (expect_type(graph, left, Ty::STRING)?, expect_type(graph, right, Ty::STRING)?);
                let order = compare_strings(graph, left, right);
                graph.b.compare_imm(get_integer_comparison(comparison), order, 0)
            }
            ComparisonCase::Raw => raw_equal(graph, left, right, true)?,
            ComparisonCase::Recorded(overload) => {
                return compare_recorded(graph, comparison, when, [left, right], overload);
            }
        };
        jump_if(graph, holds, when, |_, _, _| {})
    })
}

fn compare_strings(graph: &mut GraphBuilder, left: MaterializedValue, right: MaterializedValue) -> V {
    let proof = graph.b.join(left.proof, right.proof);
    let order = graph.b.call_pure_helper(helpers::COMPARE_STRINGS, [left.payload, right.payload], proof);
    check_decided(graph, order);
    order
}

fn check_decided(graph: &mut GraphBuilder, verdict: V) {
    let is_decided = graph.b.compare_imm(CompareOp::Ne, verdict, helpers::UNDECIDED as i64);
    check(graph, is_decided);
}

pub fn compare_numbers(
    graph: &mut GraphBuilder,
    comparison: Comparison,
    left: MaterializedValue,
    right: MaterializedValue,
) -> V {
    if (left.ty, right.ty) == (Ty::INT, Ty::INT) {
        return graph.b.compare(get_integer_comparison(comparison), left.payload, right.payload);
    }
    for number in [left, right].into_iter().filter(|number| number.ty != Ty::FLOAT) {
        let is_small = is_exact_as_float::<Builder>(&mut graph.b, number.payload);
        let is_float = graph.b.has_type(number, Ty::FLOAT);
        let is_exact = graph.b.or(is_float, is_small);
        check(graph, is_exact);
    }
    let (left, right) = (graph.b.convert_to_float(left), graph.b.convert_to_float(right));
    graph.b.compare([CompareOp::FEq, CompareOp::FLt, CompareOp::FLe][comparison as usize], left, right)
}

/// Equality by identity. It checks that the values are of kinds for which that is enough.
pub fn raw_equal(
    graph: &mut GraphBuilder,
    left: AbstractValue,
    right: AbstractValue,
    has_metamethods: bool,
) -> Lowering<V> {
    let common = graph.state.get_type(left).intersection(graph.state.get_type(right));
    let both_may_be =
        |graph: &GraphBuilder, ty| graph.state.get_type(left).may_be(ty) && graph.state.get_type(right).may_be(ty);
    if common == Ty::NONE && !both_may_be(graph, Ty::NUMBER) && !both_may_be(graph, Ty::NATIVE) {
        return Ok(graph.b.bool(false));
    }
    let (mut left, mut right) = (materialize(graph, left), materialize(graph, right));
    let only =
        graph.node().seen.get() & (seen::NUMBERS | seen::STRINGS | seen::TABLES | seen::NATIVES | seen::IDENTITIES);
    let (same_tag, same_payload) = {
        let (a, b) = (graph.b.get_tag(left), graph.b.get_tag(right));
        (graph.b.eq(a, b), graph.b.eq(left.payload, right.payload))
    };
    if only == seen::TABLES && has_metamethods && graph.may_speculate() {
        (left, right) = (expect_type(graph, left, Ty::TABLE)?, expect_type(graph, right, Ty::TABLE)?);
        for table in [left, right] {
            let metatable = load_metatable(graph, table.into())?;
            check_lacks(graph, metatable, &[Event::Eq])?;
        }
        return Ok(same_payload);
    }
    // Values of different kinds, and identical ones other than floats, need no closer look.
    let [left_is_number, right_is_number] = [left, right].map(|value| graph.b.has_type(value, Ty::NUMBER));
    let [left_is_native, right_is_native] = [left, right].map(|value| graph.b.has_type(value, Ty::NATIVE));
    let (are_numbers, are_native) =
        (graph.b.and(left_is_number, right_is_number), graph.b.and(left_is_native, right_is_native));
    let (differ, identical) = (graph.b.not(same_payload), graph.b.and(same_tag, same_payload));
    let alike = graph.b.and(same_tag, differ);
    let special = graph.b.or(are_numbers, are_native);
    let needs_look = graph.b.or(special, alike);
    let (is_plain, plain) = (graph.b.not(needs_look), graph.b.bool_to_int(identical));
    let args = [graph.b.get_tag(left), left.payload, graph.b.get_tag(right), right.payload];

    let verdict = if only & (seen::STRINGS | seen::TABLES) == 0 {
        graph.b.select_or_call_helper(is_plain, plain, helpers::RAW_EQUAL, args)
    } else {
        graph.b.call_helper(helpers::RAW_EQUAL, args)
    };
    if has_metamethods || common.may_be(Ty::STRING) {
        check_decided(graph, verdict);
    }
    Ok(graph.b.compare_imm(CompareOp::Eq, verdict, 1))
}

/// Checks that `operand` has type `ty`, and returns its payload. For a view that is its current address.
fn get_address(graph: &mut GraphBuilder, operand: AbstractValue, ty: Ty) -> Lowering<V> {
    match ty.native.filter(|&native| graph.vm.types.pointee(native).is_none()) {
        Some(native) => Ok(locate_view(graph, operand, native, Region::READ)?.address),
        None => Ok(expect_type(graph, operand, ty)?.payload),
    }
}

/// Calls the handler. Pointers are ordered by address, and native data without a handler is equal by address.
fn compare_recorded(
    graph: &mut GraphBuilder,
    comparison: Comparison,
    when: bool,
    operands: [AbstractValue; 2],
    overload: Overload,
) -> Lowering {
    let (types, is_equality) = (overload.type_tags.map(get_recorded_type), comparison == Comparison::Equal);
    let are_pointers = types.iter().all(|ty| ty.native.is_some_and(|ty| graph.vm.types.element(ty).is_some()));
    let event = [Event::Eq, Event::Lt, Event::Le][comparison as usize];
    let handler = if are_pointers && !is_equality {
        Value::NIL
    } else {
        expect_binary_handler(graph, operands, overload, event)?
    };
    if handler.is_nil() {
        require(are_pointers || (is_equality && types.iter().all(|ty| ty.native.is_some())))?;
        let (left, right) = (get_address(graph, operands[0], types[0])?, get_address(graph, operands[1], types[1])?);
        let order = [CompareOp::Eq, CompareOp::Below, CompareOp::BelowEq][comparison as usize];
        let holds = graph.b.compare(order, left, right);
        return jump_if(graph, holds, when, |_, _, _| {});
    }
    require(find_inlinable(graph, handler, &operands).is_some() || find_direct_signature(graph, handler).is_some())?;
    let operands =
        [expect_type_or_virtual(graph, operands[0], types[0])?, expect_type_or_virtual(graph, operands[1], types[1])?];
    // A view may be at the address of something else, but an object that has not been allocated is not.
    let is_unallocated = |operand| graph.state.as_virtual(operand).is_some() && !graph.state.is_virtual_view(operand);
    let has_view = operands.iter().any(|&operand| graph.state.is_virtual_view(operand));
    let is_same = if !is_equality {
        graph.b.bool(false)
    } else if operands.into_iter().any(is_unallocated) && !has_view {
        graph.b.bool(operands[0] == operands[1])
    } else {
        let (left, right) = (get_address(graph, operands[0], types[0])?, get_address(graph, operands[1], types[1])?);
        graph.b.eq(left, right)
    };
    // A value is equal to itself, whatever its handler would say.
    if graph.b.as_bool(is_same) != Some(false) {
        let distinct = fork(graph, is_same, Hint::Unlikely);
        continue_at(graph, if when { get_jump_target(graph) } else { graph.frame().index + 1 });
        resume(graph, distinct);
    }
    inline_handler(graph, handler, &operands)
}
