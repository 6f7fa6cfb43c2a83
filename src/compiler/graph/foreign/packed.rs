//! Plain structs that fit in a word, which is how direct calls pass them.
//!
//! A result stays in that word until a member is needed, so a chain of operators converts nothing.

use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::decline::{Declined, Lowering};
use crate::compiler::graph::emitter::{Piece, WORD_SIZE};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::interop::Access;
use crate::ir::{Alias, BinaryOp, MemoryKind};
use crate::types::{Scalar, ScalarKind, TypeId};

/// The key and the word of `value`, if it is a packed struct of type `ty`.
pub(super) fn find_packed(graph: &mut GraphBuilder, value: AbstractValue, ty: TypeId) -> Option<(u32, V)> {
    let id = graph.state.as_virtual(value)?;
    matches!(&graph.state.get_object(id).form, Form::Packed(plan) if plan.ty == ty).then_some(())?;
    Some((id, materialize(graph, graph.state.get_object(id).fields[0]).payload))
}

/// The value of the scalar at `offset` in the bytes of `word`.
pub(super) fn extract_scalar(graph: &mut GraphBuilder, word: V, offset: u64, access: Access) -> Option<AbstractValue> {
    let Access::Scalar(scalar) = access else { return None };
    let bits = match scalar.kind {
        // Memory converts it faster than arithmetic on the bits does.
        ScalarKind::F32 => {
            let pieces = graph.b.split_word(word, WORD_SIZE);
            let (buffer, proof) = (graph.store_in_buffer(&pieces, WORD_SIZE), graph.b.always());
            graph.b.load_scalar(scalar, buffer, offset, proof)
        }
        ScalarKind::F64 => graph.b.bits_to_float(word),
        _ => graph.b.binary_imm(BinaryOp::Shr, word, 8 * offset as i64),
    };
    Some(graph.b.decode_stored_value(access, bits).into())
}

/// Stores a scalar in the packed struct `id`, whose bytes are `word`.
pub(super) fn insert_scalar(graph: &mut GraphBuilder, id: u32, word: V, piece: Piece) -> Lowering {
    let (offset, Access::Scalar(scalar), _) = piece else { return Err(Declined) };
    let mask = (u64::MAX >> (64 - 8 * scalar.kind.size())) << (8 * offset);
    let (others, own) = (graph.b.binary_imm(BinaryOp::And, word, !mask as i64), pack_pieces(graph, &[piece]));
    let word = graph.b.or(others, own);
    let word = graph.b.tag_int(word);
    graph.state.set_field(id, 0, word.into());
    Ok(())
}

/// The word that has these bytes, and zero elsewhere.
pub(super) fn pack_pieces(graph: &mut GraphBuilder, pieces: &[Piece]) -> V {
    let (mut word, proof) = (graph.b.int(0), graph.b.always());
    for &(offset, access, value) in pieces {
        let Access::Scalar(Scalar { kind, .. }) = access else { unreachable!("a plain Rust struct has only scalars") };
        let bits = match kind {
            ScalarKind::F32 => {
                let buffer = graph.store_in_buffer(&[(0, access, value)], WORD_SIZE);
                graph.b.load(MemoryKind::U32, buffer, 0, Alias::Native, proof)
            }
            ScalarKind::F64 => graph.b.float_to_bits(value),
            _ if kind.size() < WORD_SIZE => graph.b.zero_extend(value, 8 * kind.size() as u32),
            _ => value,
        };
        let shifted = graph.b.binary_imm(BinaryOp::Shl, bits, 8 * offset as i64);
        word = graph.b.or(word, shifted);
    }
    word
}
