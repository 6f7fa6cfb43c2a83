//! The `..` operator, and calls of the helpers that create strings.

use super::metatable::{expect_binary_handler, find_overloads, inline_handler};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, finish_with, try_alternatives};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::store_values;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::Event;
use crate::ir::CompareOp;
use crate::nodes::{self, seen};

/// `..` of strings and numbers.
pub fn lower_concat(graph: &mut GraphBuilder, to: nodes::Slot, first: nodes::Slot, count: u16) -> Lowering {
    let operands = graph.get_run(nodes::Run { first, count, spread: false }).or_decline()?;
    if let [left, right] = operands[..]
        && !graph.node().has_seen(seen::STRINGS)
    {
        let (overloads, is_complete) = find_overloads(graph, [left, right]);
        return try_alternatives(graph, overloads, is_complete, |graph, overload| {
            let handler = expect_binary_handler(graph, [left, right], overload, Event::Concat)?;
            inline_handler(graph, handler, &operands)
        });
    }
    let are_text = operands.iter().all(|&operand| graph.state.get_type(operand).may_be(Ty::STRING.or(Ty::NUMBER)));
    require(are_text && graph.may_speculate() && !graph.node().has_seen(seen::OTHER))?;
    let joined = join_strings(graph, &operands);
    finish_with(graph, to, joined)
}

pub fn join_strings(graph: &mut GraphBuilder, operands: &[AbstractValue]) -> MaterializedValue {
    let args = [graph.b.vm_pointer, store_values(graph, operands), graph.b.int(operands.len() as i64)];
    call_string_helper(graph, helpers::JOIN, args)
}

/// Calls a helper that makes a string, and checks that it has.
pub fn call_string_helper<const N: usize>(
    graph: &mut GraphBuilder,
    helper: helpers::Helper<N>,
    args: [V; N],
) -> MaterializedValue {
    let made = graph.b.call_helper(helper, args);
    let is_made = graph.b.compare_imm(CompareOp::Ne, made, 0);
    let proof = check(graph, is_made);
    graph.b.tag_payload(made, Ty::STRING, proof)
}
