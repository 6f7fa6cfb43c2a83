//! The IR's pure operations, in instructions whose results PTX defines for every operand.

use super::Entry;
use super::instruction::Suffix::{B32, B64, F64, Pred, S8, S16, S32, S64, U32, U64};
use super::instruction::{Class, Opcode, Register, Rounding};
use crate::ir::{BinaryOp, CompareOp, MemoryKind, UnaryOp};

/// Has `prmt` take a word's bytes from last to first.
const REVERSED: i64 = 0x0123;

impl Entry {
    pub(super) fn unary(&mut self, op: UnaryOp, value: Register) -> Register {
        let source = &[value.into()];
        match op {
            UnaryOp::Neg => self.compute(Opcode::Neg, S64, source),
            UnaryOp::Not => self.compute(Opcode::Not, value.class.suffix(), source),
            UnaryOp::Abs => self.compute(Opcode::Abs, S64, source),
            UnaryOp::SignExtend8 => self.convert(Rounding::Exact, S64, S8, value),
            UnaryOp::SignExtend16 => self.convert(Rounding::Exact, S64, S16, value),
            UnaryOp::SignExtend32 => self.convert(Rounding::Exact, S64, S32, value),
            UnaryOp::ByteSwap => self.byte_swap(value),
            UnaryOp::FNeg => self.compute(Opcode::Neg, F64, source),
            UnaryOp::FAbs => self.compute(Opcode::Abs, F64, source),
            UnaryOp::Sqrt => self.compute(Opcode::Sqrt, F64, source),
            UnaryOp::Floor => self.convert(Rounding::Floor, F64, F64, value),
            UnaryOp::Ceil => self.convert(Rounding::Ceil, F64, F64, value),
            UnaryOp::RoundToF32 => {
                let single = self.narrow(MemoryKind::F32, value);
                self.widen(single)
            }
            UnaryOp::IntToFloat => self.convert(Rounding::Nearest, F64, S64, value),
            UnaryOp::FloatToInt => self.convert(Rounding::Truncate, S64, F64, value),
            UnaryOp::FloatToBits | UnaryOp::BoolToInt => self.bits(value),
            UnaryOp::BitsToFloat => self.copy(Class::Double, value),
        }
    }

    fn byte_swap(&mut self, value: Register) -> Register {
        let [high, low] = [value, self.apply(Opcode::Shr, U64, value, 32)].map(|half| {
            let word = self.convert(Rounding::Exact, U32, U64, half);
            let swapped = self.compute(Opcode::Permute, B32, &[word.into(), 0.into(), REVERSED.into()]);
            self.convert(Rounding::Exact, U64, U32, swapped)
        });
        let high = self.apply(Opcode::Shl, B64, high, 32);
        self.apply(Opcode::Or, B64, high, low)
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Register, mut right: Register) -> Register {
        let (opcode, suffix) = match op {
            BinaryOp::Add => (Opcode::Add, S64),
            BinaryOp::Sub => (Opcode::Sub, S64),
            BinaryOp::Mul => (Opcode::Mul, S64),
            BinaryOp::FloorDiv => return self.floor_divide(left, right),
            BinaryOp::FloorMod => {
                let quotient = self.floor_divide(left, right);
                right = self.apply(Opcode::Mul, S64, quotient, right);
                (Opcode::Sub, S64)
            }
            BinaryOp::Min => (Opcode::Min, S64),
            BinaryOp::Max => (Opcode::Max, S64),
            BinaryOp::And => (Opcode::And, left.class.suffix()),
            BinaryOp::Or => (Opcode::Or, left.class.suffix()),
            BinaryOp::Xor => (Opcode::Xor, left.class.suffix()),
            BinaryOp::Shl => (Opcode::Shl, B64),
            BinaryOp::Shr => (Opcode::Shr, U64),
            BinaryOp::Sar => (Opcode::Shr, S64),
            BinaryOp::FAdd => (Opcode::FAdd, F64),
            BinaryOp::FSub => (Opcode::FSub, F64),
            BinaryOp::FMul => (Opcode::FMul, F64),
            BinaryOp::FDiv => (Opcode::FDiv, F64),
        };
        if matches!(opcode, Opcode::Shl | Opcode::Shr) {
            // PTX clamps a count where the IR wraps it.
            let count = self.convert(Rounding::Exact, U32, U64, right);
            right = self.apply(Opcode::And, B32, count, 63);
        }
        self.apply(opcode, suffix, left, right)
    }

    /// Divides the magnitudes, so that nothing rests on how a device rounds or overflows a signed quotient.
    fn floor_divide(&mut self, left: Register, right: Register) -> Register {
        let [dividend, divisor] = [left, right].map(|side| self.unary(UnaryOp::Abs, side));
        let quotient = self.apply(Opcode::Div, U64, dividend, divisor);
        let product = self.apply(Opcode::Mul, S64, quotient, divisor);
        let is_exact = self.apply(Opcode::SetEq, S64, product, dividend);
        let (negated, below) = (self.unary(UnaryOp::Neg, quotient), self.unary(UnaryOp::Not, quotient));
        let negative = self.select(is_exact, negated, below);
        let signs = self.apply(Opcode::Xor, B64, left, right);
        let is_negative = self.apply(Opcode::SetLt, S64, signs, 0);
        self.select(is_negative, negative, quotient)
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: Register, right: Register) -> Register {
        let (opcode, suffix) = match op {
            CompareOp::Eq => (Opcode::SetEq, S64),
            CompareOp::Ne => (Opcode::SetNe, S64),
            CompareOp::Lt => (Opcode::SetLt, S64),
            CompareOp::Le => (Opcode::SetLe, S64),
            CompareOp::Below => (Opcode::SetLt, U64),
            CompareOp::BelowEq => (Opcode::SetLe, U64),
            CompareOp::FEq => (Opcode::SetEq, F64),
            CompareOp::FNe => (Opcode::SetUnorderedOrNe, F64),
            CompareOp::FLt => (Opcode::SetLt, F64),
            CompareOp::FLe => (Opcode::SetLe, F64),
        };
        let [left, right] = [left, right].map(|side| if op.is_float() { side } else { self.bits(side) });
        self.apply(opcode, suffix, left, right)
    }

    pub(super) fn select(&mut self, condition: Register, if_true: Register, if_false: Register) -> Register {
        match if_true.class.suffix() {
            Pred => {
                let result = self.copy(Class::Predicate, if_false);
                self.assign(condition.holds(), result, if_true);
                result
            }
            suffix => self.compute(Opcode::Select, suffix, &[if_true.into(), if_false.into(), condition.into()]),
        }
    }
}
