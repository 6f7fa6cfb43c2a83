//! Speculative checks. A failed one goes to the node's next alternative, or deoptimizes if there is none.

use super::merge::merge_paths;
use super::paths::{fork, suspend};
use crate::arithmetic;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::state::Path;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::Value;
use crate::ir::{Builder, CompareOp, Hint};

/// Goes on only where `condition` holds, and returns the evidence that it does.
pub fn check(graph: &mut GraphBuilder, condition: V) -> V {
    if graph.failed_checks.is_none() || graph.b.as_bool(condition) == Some(true) {
        return graph.guard(condition);
    }
    let miss = fork(graph, condition, Hint::Unknown);
    graph.failed_checks.as_mut().expect("it was there above").push(miss);
    graph.b.pin()
}

/// Goes on only where a helper has not declined, by giving zero or null.
pub fn check_nonzero(graph: &mut GraphBuilder, given: V) -> V {
    let is_given = graph.b.compare_imm(CompareOp::Ne, given, 0);
    check(graph, is_given)
}

/// Lowers each of `choices` in turn. A path on which one fails a check, or declines, goes on to the next. After the last,
/// a failed check deoptimizes if the choices are `exhaustive`. Declines on the paths that remain.
pub fn try_alternatives<T>(
    graph: &mut GraphBuilder,
    choices: impl IntoIterator<Item = T>,
    exhaustive: bool,
    mut lower: impl FnMut(&mut GraphBuilder, T) -> Lowering,
) -> Lowering {
    graph.state.assert_node_is_repeatable();
    let exhaustive = exhaustive && graph.may_speculate();
    let (index, partition, outer) = (graph.frame().index, graph.frame().partition, graph.failed_checks.take());
    let mut choices = choices.into_iter().peekable();
    let mut result = Err(Declined);
    while let Some(choice) = choices.next() {
        graph.failed_checks = (choices.peek().is_some() || !exhaustive).then(Vec::new);
        let has_declined = lower(graph, choice).is_err();
        (graph.frame_mut().index, graph.frame_mut().partition) = (index, partition);
        let mut remaining = graph.failed_checks.take().unwrap_or_default();
        remaining.extend(has_declined.then(|| suspend(graph)));
        if remaining.is_empty() {
            result = Ok(());
            break;
        }
        merge_paths(graph, remaining.into_iter().map(|path| Path { partition, ..path }).collect());
        graph.state.assert_node_is_repeatable();
        graph.ensure_checkpoint();
    }
    graph.failed_checks = outer;
    result
}

/// Checks that the value is of type `wanted`. Declines if it cannot be.
pub fn expect_type(
    graph: &mut GraphBuilder,
    value: impl Into<AbstractValue>,
    wanted: Ty,
) -> Lowering<MaterializedValue> {
    let value = value.into();
    if !graph.state.get_type(value).may_be(wanted) {
        return Err(Declined);
    }
    let materialized = materialize(graph, value);
    let holds = graph.b.has_type(materialized, wanted);
    let proof = check(graph, holds);
    Ok(graph.narrow(materialized, wanted, proof))
}

/// As `expect_type`, but an object stays virtual.
pub fn expect_type_or_virtual(graph: &mut GraphBuilder, value: AbstractValue, wanted: Ty) -> Lowering<AbstractValue> {
    if graph.state.get_type(value).is(wanted) {
        Ok(graph.state.resolve(value))
    } else {
        expect_type(graph, value, wanted).map(AbstractValue::from)
    }
}

pub fn expect_not_nil(graph: &mut GraphBuilder, value: AbstractValue) -> Lowering<AbstractValue> {
    let AbstractValue::Materialized(materialized) = graph.state.resolve(value) else { return Ok(value) };
    let is_nil = (materialized.ty != Ty::NIL).then(|| graph.b.has_type(materialized, Ty::NIL)).or_decline()?;
    let is_there = graph.b.not(is_nil);
    let proof = check(graph, is_there);
    Ok(graph.narrow(materialized, materialized.ty.without(Ty::NIL), proof).into())
}

/// Checks that the value is `constant`, which is not native data.
pub fn check_identity(graph: &mut GraphBuilder, value: AbstractValue, constant: Value) -> Lowering<MaterializedValue> {
    require(graph.state.as_virtual(value).is_none())?;
    let materialized = expect_type(graph, value, Ty::of(constant.tag()))?;
    let known = graph.create_constant(constant);
    let same = graph.b.eq(materialized.payload, known.payload);
    check(graph, same);
    for held in graph.state.iter_values_mut() {
        if matches!(held, AbstractValue::Materialized(other) if other.is(materialized)) {
            *held = known.into();
        }
    }
    Ok(known)
}

/// Checks that the value is a number, and of the kind that was seen if it could be either.
pub fn expect_number(graph: &mut GraphBuilder, value: AbstractValue, seen: Ty) -> Lowering<MaterializedValue> {
    let is_narrower = graph.state.get_type(value).may_be(seen) && graph.may_speculate();
    expect_type(graph, value, if is_narrower { seen } else { Ty::NUMBER })
}

/// A number as an integer, checking that it has an integer's value.
pub fn expect_integral(graph: &mut GraphBuilder, number: MaterializedValue) -> V {
    if number.ty == Ty::INT {
        return number.payload;
    }
    let (is_int, float) = (graph.b.has_type(number, Ty::INT), graph.b.bits_to_float(number.payload));
    let (converted, is_exact) = arithmetic::convert_to_integer::<Builder>(&mut graph.b, float);
    let holds = graph.b.or(is_int, is_exact);
    check(graph, holds);
    graph.b.select(is_int, number.payload, converted)
}
