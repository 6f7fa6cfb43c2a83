//! The intrinsics of the `string` library.

use super::arguments::expect_integer_argument;
use super::declaration::{ANY, Intrinsic};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, expect_type, expect_type_or_virtual, finish_with_results, get_result_target,
};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::foreign::get_text;
use crate::compiler::graph::lowering::call_string_helper;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::compiler::{alias, helpers};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind};
use crate::nodes::{Lengths, Wanted};

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::node("string.byte", 1..=3, lower_byte),
    Intrinsic::value("string.char", 1..=1, lower_char),
    Intrinsic::value("string.len", 1..=ANY, lower_len),
    Intrinsic::value("string.sub", 2..=3, |graph, arguments| lower_sub(graph, arguments).map(Into::into)),
];

fn lower_char(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let (byte, end) = (expect_integer_argument(graph, arguments, 0)?, graph.b.int(256));
    let is_byte = graph.b.below(byte, end);
    check(graph, is_byte);
    Ok(call_string_helper(graph, helpers::CHARACTER, [graph.b.vm_pointer, byte]).into())
}

fn lower_len(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let string = expect_type_or_virtual(graph, arguments[0], Ty::STRING)?;
    let length = get_text(graph, string).length;
    Ok(graph.b.tag_int(length).into())
}

fn lower_byte(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
    let string = expect_type_or_virtual(graph, arguments[0], Ty::STRING)?;
    let alias = if graph.state.is_virtual_text(string) { alias::CONTAINER } else { Alias::Immutable };
    let string = get_text(graph, string);
    let first = if arguments.len() > 1 { expect_integer_argument(graph, arguments, 1)? } else { graph.b.int(1) };
    let last = if arguments.len() > 2 { expect_integer_argument(graph, arguments, 2)? } else { first };
    let span = graph.b.sub(last, first);
    let count = match (graph.b.as_int(span), get_result_target(graph).1) {
        (Some(span), _) => span.checked_add(1).or_decline()?,
        (None, Wanted::Exactly(count)) => count.into(),
        (None, Wanted::All) => return Err(Declined),
    };
    require((1..=Lengths::LONGEST as i64).contains(&count))?;
    let (is_enough, length) = (graph.b.compare_imm(CompareOp::Eq, span, count - 1), string.length);
    check(graph, is_enough);
    let is_from_end = [first, last].iter().all(|&bound| graph.b.as_int(bound).is_some_and(|bound| bound < 0));
    let start = if is_from_end { graph.b.add(length, first) } else { graph.b.binary_imm(BinaryOp::Sub, first, 1) };
    let bytes = (0..count).map(|offset| {
        let position = graph.b.binary_imm(BinaryOp::Add, start, offset);
        let is_inside = graph.b.below(position, length);
        let inside = check(graph, is_inside);
        let (address, proof) = (graph.b.add(string.start, position), graph.b.join(inside, string.proof));
        let byte = graph.b.load(MemoryKind::U8, address, 0, alias, proof);
        graph.b.tag_int(byte).into()
    });
    let bytes: Vec<AbstractValue> = bytes.collect();
    finish_with_results(graph, &bytes)
}

fn lower_sub(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<MaterializedValue> {
    let (string, first) =
        (expect_type(graph, arguments[0], Ty::STRING)?, expect_integer_argument(graph, arguments, 1)?);
    let last = if arguments.len() > 2 { expect_integer_argument(graph, arguments, 2)? } else { graph.b.int(-1) };
    Ok(call_string_helper(graph, helpers::SUBSTRING, [graph.b.vm_pointer, string.payload, first, last]))
}
