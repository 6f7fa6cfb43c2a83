//! The intrinsics of the `bit` library, which computes on 32 bits.

use super::arguments::expect_integer_argument;
use super::declaration::{ANY, Intrinsic};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::Lowering;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::ir::{BinaryOp, Builder};

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::value("bit.tobit", 1..=ANY, |graph, arguments| apply_to_bits(graph, arguments, |_, value| Ok(value))),
    Intrinsic::value("bit.bnot", 1..=ANY, |graph, arguments| {
        apply_to_bits(graph, arguments, |graph, value| Ok(graph.b.not(value)))
    }),
    Intrinsic::value("bit.bswap", 1..=ANY, |graph, arguments| {
        apply_to_bits(graph, arguments, |graph, value| Ok(swap_bytes(&mut graph.b, value)))
    }),
    Intrinsic::value("bit.band", 1..=ANY, |graph, arguments| fold_bits(graph, arguments, BinaryOp::And)),
    Intrinsic::value("bit.bor", 1..=ANY, |graph, arguments| fold_bits(graph, arguments, BinaryOp::Or)),
    Intrinsic::value("bit.bxor", 1..=ANY, |graph, arguments| fold_bits(graph, arguments, BinaryOp::Xor)),
    Intrinsic::value("bit.lshift", 2..=ANY, |graph, arguments| shift_bits(graph, arguments, Builder::shl)),
    Intrinsic::value("bit.rshift", 2..=ANY, |graph, arguments| shift_bits(graph, arguments, shift_right)),
    Intrinsic::value("bit.arshift", 2..=ANY, |graph, arguments| shift_bits(graph, arguments, shift_right_signed)),
    Intrinsic::value("bit.rol", 2..=ANY, |graph, arguments| shift_bits(graph, arguments, rotate::<true>)),
    Intrinsic::value("bit.ror", 2..=ANY, |graph, arguments| shift_bits(graph, arguments, rotate::<false>)),
];

/// Passes the first argument to `emit`, and sign-extends the low 32 bits of its result.
fn apply_to_bits(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    emit: impl FnOnce(&mut GraphBuilder, V) -> Lowering<V>,
) -> Lowering<AbstractValue> {
    let value = expect_integer_argument(graph, arguments, 0)?;
    let bits = emit(graph, value)?;
    let signed = graph.b.sign_extend(bits, 32);
    Ok(graph.b.tag_int(signed).into())
}

/// Combines all arguments with `op`.
fn fold_bits(graph: &mut GraphBuilder, arguments: &[AbstractValue], op: BinaryOp) -> Lowering<AbstractValue> {
    apply_to_bits(graph, arguments, |graph, first| {
        (1..arguments.len()).try_fold(first, |accumulated, index| {
            expect_integer_argument(graph, arguments, index).map(|next| graph.b.binary(op, accumulated, next))
        })
    })
}

/// Passes the first argument and the low five bits of the second to `emit`.
fn shift_bits(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    emit: fn(&mut Builder, V, V) -> V,
) -> Lowering<AbstractValue> {
    apply_to_bits(graph, arguments, |graph, value| {
        let count = expect_integer_argument(graph, arguments, 1)?;
        let count = graph.b.zero_extend(count, 5);
        Ok(emit(&mut graph.b, value, count))
    })
}

fn swap_bytes(b: &mut Builder, value: V) -> V {
    let swapped = b.byte_swap(value);
    b.binary_imm(BinaryOp::Shr, swapped, 32)
}

fn shift_right(b: &mut Builder, value: V, count: V) -> V {
    let unsigned = b.zero_extend(value, 32);
    b.shr(unsigned, count)
}

fn shift_right_signed(b: &mut Builder, value: V, count: V) -> V {
    let signed = b.sign_extend(value, 32);
    b.sar(signed, count)
}

fn rotate<const IS_LEFT: bool>(b: &mut Builder, value: V, count: V) -> V {
    let (unsigned, width) = (b.zero_extend(value, 32), b.int(32));
    let complement = b.sub(width, count);
    let (left_count, right_count) = if IS_LEFT { (count, complement) } else { (complement, count) };
    let (high, low) = (b.shl(unsigned, left_count), b.shr(unsigned, right_count));
    b.or(high, low)
}
