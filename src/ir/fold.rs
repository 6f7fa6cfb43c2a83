//! What each pure operation computes, on raw bits. Constant folding and the tests of every back end share it.

use super::{BinaryOp, CompareOp, Op, Type, UnaryOp, Value};
use crate::arithmetic::floor_div_mod;

impl UnaryOp {
    /// `ty` is the type of the result.
    pub fn evaluate(self, ty: Type, bits: u64) -> u64 {
        let (int, float) = (bits as i64, f64::from_bits(bits));
        match self {
            Self::Neg => bits.wrapping_neg(),
            Self::Not if ty == Type::Bool => bits ^ 1,
            Self::Not => !bits,
            Self::Abs => int.unsigned_abs(),
            Self::SignExtend8 => bits as i8 as u64,
            Self::SignExtend16 => bits as i16 as u64,
            Self::SignExtend32 => bits as i32 as u64,
            Self::ByteSwap => bits.swap_bytes(),
            Self::FNeg => (-float).to_bits(),
            Self::FAbs => float.abs().to_bits(),
            Self::Sqrt => float.sqrt().to_bits(),
            Self::Floor => float.floor().to_bits(),
            Self::Ceil => float.ceil().to_bits(),
            Self::RoundToF32 => f64::from(float as f32).to_bits(),
            Self::IntToFloat => (int as f64).to_bits(),
            Self::FloatToInt => float as i64 as u64,
            Self::FloatToBits | Self::BitsToFloat | Self::BoolToInt => bits,
        }
    }
}

impl BinaryOp {
    pub fn evaluate(self, left: u64, right: u64) -> u64 {
        let (a, b) = (left as i64, right as i64);
        let (x, y) = (f64::from_bits(left), f64::from_bits(right));
        match self {
            Self::Add => left.wrapping_add(right),
            Self::Sub => left.wrapping_sub(right),
            Self::Mul => left.wrapping_mul(right),
            Self::FloorDiv => floor_div_mod(a, b).map_or(0, |(quotient, _)| quotient as u64),
            Self::FloorMod => floor_div_mod(a, b).map_or(0, |(_, remainder)| remainder as u64),
            Self::Min => a.min(b) as u64,
            Self::Max => a.max(b) as u64,
            Self::And => left & right,
            Self::Or => left | right,
            Self::Xor => left ^ right,
            Self::Shl => left << (right & 63),
            Self::Shr => left >> (right & 63),
            Self::Sar => (a >> (right & 63)) as u64,
            Self::FAdd => (x + y).to_bits(),
            Self::FSub => (x - y).to_bits(),
            Self::FMul => (x * y).to_bits(),
            Self::FDiv => (x / y).to_bits(),
        }
    }
}

impl CompareOp {
    pub fn evaluate(self, left: u64, right: u64) -> bool {
        let (x, y) = (f64::from_bits(left), f64::from_bits(right));
        match self {
            Self::Eq => left == right,
            Self::Ne => left != right,
            Self::Lt => (left as i64) < right as i64,
            Self::Le => left as i64 <= right as i64,
            Self::Below => left < right,
            Self::BelowEq => left <= right,
            Self::FEq => x == y,
            Self::FNe => x != y,
            Self::FLt => x < y,
            Self::FLe => x <= y,
        }
    }
}

impl Op {
    /// The result, of type `ty`, if this is arithmetic and `bits` knows the operands that it needs.
    pub fn evaluate(&self, ty: Type, bits: impl Fn(Value) -> Option<u64>) -> Option<u64> {
        Some(match *self {
            Self::Constant(bits) => bits,
            Self::Copy { value } => bits(value)?,
            Self::Unary { op, value } => op.evaluate(ty, bits(value)?),
            Self::Binary { op, left, right } => op.evaluate(bits(left)?, bits(right)?),
            Self::Compare { op, left, right } => op.evaluate(bits(left)?, bits(right)?).into(),
            Self::Select { condition, if_true, if_false } => {
                bits(if bits(condition)? != 0 { if_true } else { if_false })?
            }
            Self::NumberToFloat { is_int, payload } => {
                let op = if bits(is_int)? != 0 { UnaryOp::IntToFloat } else { UnaryOp::BitsToFloat };
                op.evaluate(ty, bits(payload)?)
            }
            Self::LoopMore { index, last, .. } => (bits(index)? != bits(last)?).into(),
            _ => return None,
        })
    }
}
