//! Inlines only the way out of a recursion. Half the calls of a branching one, or more, do nothing but end it.

use super::inline::inline_call_as;
use super::policy::{MAX_BASE_CASE_NODES, find_base_case};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{fork, get_integer_comparison, resume};
use crate::compiler::graph::state::{BaseCase, CallKind, Partition};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::heap::Value;
use crate::ir::Hint;
use crate::nodes::{self, Comparison, Op, Operand, ProtoRef};

/// Inlines the call where its arguments lead to the base case. The current path goes on with the others.
pub fn split_off_base_case(
    graph: &mut GraphBuilder,
    callee: nodes::Slot,
    proto: ProtoRef,
    function: AbstractValue,
    arguments: &[AbstractValue],
) {
    let Some(case) = find_base_case(graph, proto) else { return };
    let Some(is_base) = emit_base_case_test(graph, case, proto, arguments) else { return };
    let (index, other) = (graph.frame().index, fork(graph, is_base, Hint::Unknown));
    // The rest of a short loop is read for this path alone, which has called nothing and so knows far more.
    let edge = graph.frame().active.last().map(|&id| graph.frame().loops[id].edge);
    if let Some(until) = edge.filter(|&edge| edge <= index + MAX_BASE_CASE_NODES && graph.frame().partition.id == 0) {
        graph.frame_mut().partition = Partition { id: graph.create_id(), until };
    }
    inline_call_as(graph, CallKind::ToBaseCase(case), graph.get_position(callee), proto, function, arguments)
        .expect("it has run");
    resume(graph, other);
    graph.frame_mut().index = index;
    graph.record_origin();
}

/// A condition under which the test is sure to take the base case's side.
fn emit_base_case_test(
    graph: &mut GraphBuilder,
    case: BaseCase,
    proto: ProtoRef,
    arguments: &[AbstractValue],
) -> Option<V> {
    let node = &proto.tree()?.nodes[case.test];
    let mut abstract_value = |operand| match operand {
        Operand::Slot(slot) => {
            arguments.get(slot.index()).copied().unwrap_or_else(|| graph.b.create_literal(Value::NIL).into())
        }
        Operand::Constant => graph.b.create_literal(node.constant).into(),
    };
    let (applies, holds, when) = match node.op {
        Op::Test { value, when, .. } => {
            let value = abstract_value(Operand::Slot(value));
            (graph.b.bool(true), graph.is_truthy(value), when)
        }
        Op::Compare { comparison, when, left, right, .. } => {
            let [AbstractValue::Materialized(left), AbstractValue::Materialized(right)] =
                [abstract_value(left), abstract_value(right)].map(|it| graph.state.resolve(it))
            else {
                return None;
            };
            if comparison == Comparison::Equal && right.ty == Ty::NIL {
                (graph.b.bool(true), graph.b.has_type(left, Ty::NIL), when)
            } else {
                let [first, second] = [left, right].map(|operand| graph.b.has_type(operand, Ty::INT));
                let holds = graph.b.compare(get_integer_comparison(comparison), left.payload, right.payload);
                (graph.b.and(first, second), holds, when)
            }
        }
        _ => unreachable!("a base case starts with one of these"),
    };
    let is_wanted = when != (case.side == case.test + 1);
    let holds = if is_wanted { holds } else { graph.b.not(holds) };
    Some(graph.b.and(applies, holds)).filter(|&is_base| graph.b.as_bool(is_base) != Some(false))
}
