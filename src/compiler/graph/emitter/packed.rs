//! Plain structs as scalar pieces and as one word.

use super::Emitter;
use crate::compiler::graph::value::V;
use crate::interop::Access;
use crate::ir::BinaryOp;
use crate::types::{Scalar, ScalarKind};

/// A part of a record that is to be stored: its offset, how it is stored, and its bits.
pub type Piece = (u64, Access, V);

pub const WORD_SIZE: u64 = 8;

/// The offsets and types of the fewest unsigned integers that cover `size` bytes.
pub fn iter_chunks(size: u64) -> impl Iterator<Item = (u64, Scalar)> {
    let find_chunk = move |offset: u64| {
        let kind = ScalarKind::integer(1 << (size - offset).min(WORD_SIZE).checked_ilog2()?, false)?;
        Some((offset, Scalar { kind, strict: false, swapped: false }))
    };
    std::iter::successors(find_chunk(0), move |(offset, scalar)| find_chunk(offset + scalar.kind.size()))
}

impl Emitter {
    /// The first `size` bytes of `word`.
    pub fn split_word(&mut self, word: V, size: u64) -> Vec<Piece> {
        let shift = |(offset, scalar): (u64, Scalar)| {
            (offset, Access::Scalar(scalar), self.builder.binary_imm(BinaryOp::Shr, word, 8 * offset as i64))
        };
        iter_chunks(size).map(shift).collect()
    }
}
