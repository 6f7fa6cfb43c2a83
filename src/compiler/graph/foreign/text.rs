//! Virtual strings: the bytes of a host's string, which are copied only if the string escapes or a container may change.

use super::paths::apply_steps;
use super::views::{Location, check_aligned, get_count, locate_view, record_change};
use crate::compiler::alias::CONTAINER;
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, check_nonzero, expect_type};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::escape::{create_virtual_object, materialize, materialize_before_change};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::compiler::helpers;
use crate::heap::Str;
use crate::interop::Cause;
use crate::ir::{BinaryOp, CompareOp, MemoryKind};
use crate::pointer::{Projection, Region};

/// A longer string is read by the generic path, which can report that the memory limit was reached.
const MAX_VIRTUAL_LENGTH: i64 = 1 << 16;

/// The bytes of a virtual or a materialized string.
#[derive(Clone, Copy)]
pub struct Text {
    pub start: V,
    pub length: V,
    pub proof: V,
}

pub(super) fn create_text(graph: &mut GraphBuilder, bytes: Location) -> AbstractValue {
    let length = get_count(graph, bytes);
    let is_short = graph.b.compare_imm(CompareOp::BelowEq, length, MAX_VIRTUAL_LENGTH);
    check(graph, is_short);
    let fields = [bytes.address, length].map(|word| graph.b.tag_payload(word, Ty::INT, bytes.proof).into());
    create_virtual_object(graph, Form::Text, fields.into())
}

/// `string` is known to be one.
pub fn get_text(graph: &mut GraphBuilder, string: AbstractValue) -> Text {
    if let Some(id) = graph.state.as_virtual(string) {
        let [start, length] = [0, 1].map(|field| materialize(graph, graph.state.get_object(id).fields[field]));
        return Text { start: start.payload, length: length.payload, proof: start.proof };
    }
    let string = materialize(graph, string);
    let start = graph.b.binary_imm(BinaryOp::Add, string.payload, Str::BYTES_OFFSET as i64);
    Text { start, length: graph.b.load_string_length(string), proof: string.proof }
}

/// Assigns `value` to the `String` that the last step of `projection` is applied to, if that needs no allocation.
pub(super) fn overwrite_string(
    graph: &mut GraphBuilder,
    container: AbstractValue,
    projection: &Projection,
    key: Option<AbstractValue>,
    value: AbstractValue,
) -> Lowering {
    let (value, steps) = (expect_type(graph, value, Ty::STRING)?, projection.steps.split_last().or_decline()?.1);
    materialize_before_change(graph, container);
    let start = locate_view(graph, container, projection.container, Region::WRITE)?;
    let string = apply_steps(graph, start, projection, steps, key, Region::WRITE, None)?;
    let (aligned, text) = (check_aligned(graph, string, align_of::<String>() as u64), get_text(graph, value.into()));
    let (args, proof) = ([string.address, text.start, text.length], graph.b.join(aligned, text.proof));
    let fits = graph.b.call_pure_helper(helpers::CAN_OVERWRITE_STRING, args, proof);
    check_nonzero(graph, fits);
    record_change(graph, start.base, *projection.step_types.last().or_decline()?, Cause::ASSIGNMENT);
    graph.b.call_helper(helpers::OVERWRITE_STRING, args);
    graph.state.record_side_effect();
    Ok(())
}

/// Whether the virtual `string` has the bytes of `constant`, which lives as long as the code. It does not branch.
pub(super) fn compare_text_with_constant(graph: &mut GraphBuilder, string: AbstractValue, constant: &[u8]) -> V {
    let (text, fallback) = (get_text(graph, string), graph.b.embed_address(constant.as_ptr()));
    let mut is_equal = graph.b.compare_imm(CompareOp::Eq, text.length, constant.len() as i64);
    // If the lengths differ, the loads read the constant instead.
    let start = graph.b.select(is_equal, text.start, fallback);
    let Some(width_log) = constant.len().min(8).checked_ilog2() else { return is_equal };
    let kind = [MemoryKind::U8, MemoryKind::U16, MemoryKind::U32, MemoryKind::I64][width_log as usize];
    let width = 1 << width_log;
    // The last word may overlap the one before.
    for offset in (0..constant.len()).step_by(width).map(|offset| offset.min(constant.len() - width)) {
        let expected = constant[offset..offset + width].iter().rfold(0, |word, &byte| word << 8 | i64::from(byte));
        let actual = graph.b.load(kind, start, offset as i32, CONTAINER, text.proof);
        let is_same_word = graph.b.compare_imm(CompareOp::Eq, actual, expected);
        is_equal = graph.b.and(is_equal, is_same_word);
    }
    is_equal
}

/// Whether two strings are equal. Either may be virtual.
pub fn compare_texts(graph: &mut GraphBuilder, left: AbstractValue, right: AbstractValue) -> V {
    let (left, right) = (get_text(graph, left), get_text(graph, right));
    let (args, proof) = ([left.start, left.length, right.start, right.length], graph.b.join(left.proof, right.proof));
    let verdict = graph.b.call_pure_helper(helpers::ARE_BYTES_EQUAL, args, proof);
    graph.b.compare_imm(CompareOp::Ne, verdict, 0)
}
