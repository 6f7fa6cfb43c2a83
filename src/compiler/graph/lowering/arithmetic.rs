//! Operators on numbers, on pointers, and through metamethods.

use super::metatable::{expect_binary_handler, find_overloads, inline_handler};
use crate::arithmetic::{Operator, elementary};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, expect_integral, expect_number, expect_type, finish_with, try_alternatives,
};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::foreign::offset_pointer;
use crate::compiler::graph::type_set::{Ty, get_recorded_type};
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::interop::offset_plan;
use crate::ir::{Builder, CompareOp};
use crate::nodes::{self, Operand, Overload, seen};

/// The kinds of number that the node has seen on the left and on the right.
fn get_seen_numbers(graph: &GraphBuilder) -> [Ty; 2] {
    let kinds = |ints, floats| {
        let kind = |flags, ty| if graph.node().has_seen(flags) { ty } else { Ty::NONE };
        kind(ints, Ty::INT).or(kind(floats, Ty::FLOAT))
    };
    [
        kinds(seen::INTS | seen::INT_FLOAT, seen::FLOATS | seen::FLOAT_INT),
        kinds(seen::INTS | seen::FLOAT_INT, seen::FLOATS | seen::INT_FLOAT),
    ]
}

/// Both operands as numbers.
pub(super) fn expect_numbers(
    graph: &mut GraphBuilder,
    left: AbstractValue,
    right: AbstractValue,
) -> Lowering<(MaterializedValue, MaterializedValue)> {
    require(graph.state.get_type(left).may_be(Ty::NUMBER) && graph.state.get_type(right).may_be(Ty::NUMBER))?;
    let [seen_left, seen_right] = get_seen_numbers(graph);
    let first = expect_number(graph, left, seen_left)?;
    Ok((first, if left == right { first } else { expect_number(graph, right, seen_right)? }))
}

pub fn lower_arithmetic(
    graph: &mut GraphBuilder,
    operator: Operator,
    to: nodes::Slot,
    left: Operand,
    right: Operand,
) -> Lowering {
    let (left, right) = (graph.get_operand(left), graph.get_operand(right));
    let are_numbers = graph.state.get_type(left).is(Ty::NUMBER) && graph.state.get_type(right).is(Ty::NUMBER);
    let numeric = (are_numbers || graph.node().has_seen(seen::NUMBERS)).then_some(None);
    let (overloads, is_complete) = find_overloads(graph, [left, right]);
    let choices = numeric.into_iter().chain(overloads.into_iter().map(Some));
    try_alternatives(graph, choices, is_complete, |graph, choice| match choice {
        None => {
            let (left, right) = expect_numbers(graph, left, right)?;
            let result = apply_operator(graph, operator, left, right);
            finish_with(graph, to, result)
        }
        Some(overload) => lower_overloaded_operator(graph, operator, to, [left, right], overload),
    })
}

fn apply_operator(
    graph: &mut GraphBuilder,
    operator: Operator,
    left: MaterializedValue,
    right: MaterializedValue,
) -> MaterializedValue {
    if operator.is_bitwise() {
        let (left, right) = (expect_integral(graph, left), expect_integral(graph, right));
        let result = apply_to_ints(graph, operator, left, right);
        return graph.b.tag_int(result);
    }
    let [left_is_int, right_is_int] = [left, right].map(|number| graph.b.has_type(number, Ty::INT));
    let mut are_ints =
        if operator.is_float_only() { graph.b.bool(false) } else { graph.b.and(left_is_int, right_is_int) };
    if !graph.b.is_constant(are_ints) && !graph.node().has_seen(seen::INTS) && graph.may_speculate() {
        let has_float = graph.b.not(are_ints);
        check(graph, has_float);
        are_ints = graph.b.bool(false);
    }
    let known = graph.b.as_bool(are_ints);
    let int = (known != Some(false)).then(|| {
        if operator.is_integer_division() {
            let (nonzero, has_float) = (graph.b.compare_imm(CompareOp::Ne, right.payload, 0), graph.b.not(are_ints));
            let is_defined = graph.b.or(nonzero, has_float);
            check(graph, is_defined);
        }
        let result = apply_to_ints(graph, operator, left.payload, right.payload);
        graph.b.tag_int(result)
    });
    let float = (known != Some(true)).then(|| {
        let (left, right) = (graph.b.convert_to_float(left), graph.b.convert_to_float(right));
        let result = apply_to_floats(graph, operator, left, right);
        graph.b.tag_float(result)
    });
    match (int, float) {
        (Some(int), Some(float)) => graph.b.select_number(are_ints, int, float),
        _ => int.or(float).expect("one kind is possible"),
    }
}

fn apply_to_ints(graph: &mut GraphBuilder, operator: Operator, a: V, b: V) -> V {
    if !graph.b.is_constant(b)
        && graph.may_speculate()
        && let Some((shifted, is_in_range)) = operator.apply_short_shift::<Builder>(&mut graph.b, a, b)
    {
        check(graph, is_in_range);
        return shifted;
    }
    operator.apply_to_ints::<Builder>(&mut graph.b, a, b).expect("`operator` has an integer result")
}

pub fn apply_to_floats(graph: &mut GraphBuilder, operator: Operator, a: V, b: V) -> V {
    let Some(function) = operator.get_float_function() else {
        return operator.apply_to_floats::<Builder>(&mut graph.b, a, b).expect("`operator` is not bitwise");
    };
    match operator {
        Operator::Pow if graph.b.as_float(b) == Some(2.0) => graph.b.fmul(a, a),
        Operator::Mod if graph.b.as_float(b).is_some_and(elementary::is_power_of_two) => {
            elementary::power_modulo_of::<Builder>(&mut graph.b, a, b)
        }
        Operator::Mod if graph.may_speculate() && graph.b.as_float(b).is_none_or(|b| b > 0.0) => {
            let (result, applies) = elementary::near_modulo_of::<Builder>(&mut graph.b, a, b);
            applies.into_iter().for_each(|holds| _ = check(graph, holds));
            result
        }
        _ => match graph.b.as_float(a).zip(graph.b.as_float(b)) {
            Some((a, b)) => graph.b.float(function(a, b)),
            None => graph.b.call_helper(helpers::declare_float_operator(function), [a, b]),
        },
    }
}

fn lower_overloaded_operator(
    graph: &mut GraphBuilder,
    operator: Operator,
    to: nodes::Slot,
    operands: [AbstractValue; 2],
    overload: Overload,
) -> Lowering {
    let types = overload.type_tags.map(get_recorded_type);
    if types.iter().filter_map(|ty| ty.native).any(|ty| graph.vm.types.element(ty).is_some()) {
        let plan = offset_plan(graph.vm, types[0].native.or_decline()?)
            .filter(|_| matches!(operator, Operator::Add | Operator::Sub))
            .or_decline()?;
        if let Some(other) = types[1].native.filter(|_| operator == Operator::Sub) {
            require(graph.vm.types.element(other) == graph.vm.types.element(plan.ty) && plan.stride > 0)?;
            let (end, start) = (expect_type(graph, operands[0], types[0])?, expect_type(graph, operands[1], types[1])?);
            let (bytes, stride) = (graph.b.sub(end.payload, start.payload), graph.b.int(plan.stride as i64));
            let rest = graph.b.floor_mod(bytes, stride);
            let is_whole = graph.b.compare_imm(CompareOp::Eq, rest, 0);
            check(graph, is_whole);
            let count = graph.b.floor_div(bytes, stride);
            let count = graph.b.tag_int(count);
            return finish_with(graph, to, count);
        }
        require(graph.state.get_type(operands[1]).may_be(Ty::INT))?;
        let (pointer, count) =
            (expect_type(graph, operands[0], types[0])?, expect_type(graph, operands[1], Ty::INT)?.payload);
        let count = if operator == Operator::Sub { graph.b.neg(count) } else { count };
        let moved = offset_pointer(graph, pointer, count, plan);
        return finish_with(graph, to, moved);
    }
    let handler = expect_binary_handler(graph, operands, overload, operator.event())?;
    inline_handler(graph, handler, &operands)
}
