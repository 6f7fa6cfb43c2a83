//! Checks of an intrinsic's arguments, narrowed by the call site's type feedback.

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{expect_integral, expect_number};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::nodes::seen;

/// The kinds that the node has seen as its argument `index`.
pub fn get_seen_argument(graph: &GraphBuilder, index: usize) -> Ty {
    let kinds = [
        (seen::INT_ARGUMENT, Ty::INT),
        (seen::FLOAT_ARGUMENT, Ty::FLOAT),
        (seen::OTHER_ARGUMENT, Ty::ANY.without(Ty::NUMBER)),
    ];
    kinds
        .into_iter()
        .filter(|kind| graph.node().has_seen(seen::of_argument(kind.0, index)))
        .fold(Ty::NONE, |all, kind| all.or(kind.1))
}

pub(super) fn expect_number_argument(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    index: usize,
) -> Lowering<MaterializedValue> {
    let (argument, seen) = (*arguments.get(index).or_decline()?, get_seen_argument(graph, index));
    require(seen.is(Ty::NUMBER) || graph.state.get_type(argument).is(Ty::NUMBER))?;
    expect_number(graph, argument, seen)
}

pub(super) fn expect_integer_argument(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    index: usize,
) -> Lowering<V> {
    let number = expect_number_argument(graph, arguments, index)?;
    Ok(expect_integral(graph, number))
}

pub(super) fn expect_float_argument(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    index: usize,
) -> Lowering<V> {
    let number = expect_number_argument(graph, arguments, index)?;
    Ok(graph.b.convert_to_float(number))
}
