//! Instruction selection for pure operations, where Cranelift's first choice would be slow or need a library.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32, F64, F64X2, I8, I16, I32, I64, I64X2};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData};

use super::control::float_condition;
use super::lower::Lowering;
use crate::ir::{BinaryOp, CompareOp, Op, Type, UnaryOp, Value};

/// Every float of this size or more is an integer.
const INTEGERS: f64 = (1u64 << 52) as f64;

impl Lowering<'_> {
    fn float_pair(&mut self, value: f64) -> clif::Value {
        let bytes = [value.to_le_bytes(); 2];
        let constant = self.cursor.func.dfg.constants.insert(bytes.as_flattened().into());
        self.cursor.ins().vconst(F64X2, constant)
    }

    /// A constant in a register. Cranelift would build it in an integer register and move it over, but it loads a
    /// vector in one instruction.
    pub fn float(&mut self, value: f64) -> clif::Value {
        if value.to_bits() == 0 {
            return self.cursor.ins().f64const(value);
        }
        let pair = self.float_pair(value);
        self.cursor.ins().extractlane(pair, 0)
    }

    /// An operand that an instruction can read from memory, as Cranelift does with a plain float constant.
    fn second_operand(&mut self, value: Value) -> clif::Value {
        match self.function.as_float(value) {
            Some(constant) => self.cursor.ins().f64const(constant),
            None => self.value(value),
        }
    }

    fn bitcast(&mut self, ty: clif::Type, value: clif::Value) -> clif::Value {
        self.cursor.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// Cranelift has no move. These instructions change nothing, and their result is not tied to their operand.
    pub fn copy(&mut self, value: Value) -> clif::Value {
        let x = self.value(value);
        if self.function.ty(value) == Type::F64 {
            self.cursor.ins().bor(x, x)
        } else {
            self.cursor.ins().imul_imm_s(x, 1)
        }
    }

    pub fn unary(&mut self, op: UnaryOp, operand: Value) -> clif::Value {
        let x = self.value(operand);
        let ins = self.cursor.ins();
        match op {
            UnaryOp::Neg => ins.ineg(x),
            UnaryOp::Not => ins.bnot(x),
            UnaryOp::Abs => ins.iabs(x),
            UnaryOp::SignExtend8 => self.extend(I8, x),
            UnaryOp::SignExtend16 => self.extend(I16, x),
            UnaryOp::SignExtend32 => self.extend(I32, x),
            UnaryOp::ByteSwap => ins.bswap(x),
            UnaryOp::FNeg => {
                let sign = self.float(-0.0);
                self.cursor.ins().bxor(x, sign)
            }
            UnaryOp::FAbs => {
                let magnitude = self.float(f64::from_bits(u64::MAX >> 1));
                self.cursor.ins().band(x, magnitude)
            }
            UnaryOp::Sqrt => ins.sqrt(x),
            UnaryOp::Floor if self.machine.rounds => ins.floor(x),
            UnaryOp::Ceil if self.machine.rounds => ins.ceil(x),
            UnaryOp::Floor | UnaryOp::Ceil => self.round_by_truncating(x, op == UnaryOp::Floor),
            UnaryOp::RoundToF32 => {
                let single = ins.fdemote(F32, x);
                self.cursor.ins().fpromote(F64, single)
            }
            UnaryOp::IntToFloat => ins.fcvt_from_sint(F64, x),
            UnaryOp::FloatToInt => ins.fcvt_to_sint_sat(I64, x),
            UnaryOp::FloatToBits => self.bitcast(I64, x),
            UnaryOp::BitsToFloat => self.bitcast(F64, x),
            UnaryOp::BoolToInt => ins.uextend(I64, x),
        }
    }

    fn extend(&mut self, from: clif::Type, x: clif::Value) -> clif::Value {
        let low = self.cursor.ins().ireduce(from, x);
        self.cursor.ins().sextend(I64, low)
    }

    /// `floor` or `ceil` with SSE2 alone.
    fn round_by_truncating(&mut self, x: clif::Value, down: bool) -> clif::Value {
        let whole = self.cursor.ins().fcvt_to_sint_sat(I64, x);
        let truncated = self.cursor.ins().fcvt_from_sint(F64, whole);
        let overshot =
            self.cursor.ins().fcmp(if down { FloatCC::GreaterThan } else { FloatCC::LessThan }, truncated, x);
        let step = self.cursor.ins().uextend(I64, overshot);
        let whole = if down { self.cursor.ins().isub(whole, step) } else { self.cursor.ins().iadd(whole, step) };
        let rounded = self.cursor.ins().fcvt_from_sint(F64, whole);
        let rounded = self.cursor.ins().fcopysign(rounded, x);
        let (size, limit) = (self.cursor.ins().fabs(x), self.float(INTEGERS));
        let has_fraction = self.cursor.ins().fcmp(FloatCC::LessThan, size, limit);
        self.cursor.ins().select(has_fraction, rounded, x)
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> clif::Value {
        let (x, constant) = (self.value(left), self.function.as_int(right));
        match (op, constant) {
            (BinaryOp::FloorDiv | BinaryOp::FloorMod, _) => return self.divide(op, left, right),
            (BinaryOp::And, Some(0xffff_ffff)) => {
                let low = self.cursor.ins().ireduce(I32, x);
                return self.cursor.ins().uextend(I64, low);
            }
            // One `lea`, and at most a shift, is quicker than a multiplication.
            (BinaryOp::Mul, Some(factor @ 1..)) if matches!(factor >> factor.trailing_zeros(), 3 | 5 | 9) => {
                let shift = i64::from(factor.trailing_zeros());
                let scaled = self.cursor.ins().ishl_imm_u(x, i64::from((factor >> shift).ilog2()));
                let odd = self.cursor.ins().iadd(x, scaled);
                return if shift == 0 { odd } else { self.cursor.ins().ishl_imm_u(odd, shift) };
            }
            _ => {}
        }
        let y = self.second_operand(right);
        let ins = self.cursor.ins();
        match op {
            BinaryOp::Add => ins.iadd(x, y),
            BinaryOp::Sub => ins.isub(x, y),
            BinaryOp::Mul => ins.imul(x, y),
            BinaryOp::Min => ins.smin(x, y),
            BinaryOp::Max => ins.smax(x, y),
            BinaryOp::And => ins.band(x, y),
            BinaryOp::Or => ins.bor(x, y),
            BinaryOp::Xor => ins.bxor(x, y),
            BinaryOp::Shl => ins.ishl(x, y),
            BinaryOp::Shr => ins.ushr(x, y),
            BinaryOp::Sar => ins.sshr(x, y),
            BinaryOp::FAdd => ins.fadd(x, y),
            BinaryOp::FSub => ins.fsub(x, y),
            BinaryOp::FMul => ins.fmul(x, y),
            BinaryOp::FDiv => ins.fdiv(x, y),
            BinaryOp::FloorDiv | BinaryOp::FloorMod => unreachable!("lowered above"),
        }
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> clif::Value {
        if self.function.ty(if_true) != Type::F64 || !cfg!(target_arch = "x86_64") {
            let (a, b, holds) = (self.value(if_true), self.value(if_false), self.test(condition, true));
            return self.cursor.ins().select(holds, a, b);
        }
        // On AMD64 Cranelift selects a float with a branch, unless the choice is a minimum or a maximum.
        match *self.function.op(condition) {
            Op::Compare { op: CompareOp::FLt, left, right }
                if [(left, right), (right, left)].contains(&(if_true, if_false)) =>
            {
                let (a, b) = (self.value(if_true), self.second_operand(if_false));
                let (x, y) = if left == if_true { (a, b) } else { (b, a) };
                let holds = self.cursor.ins().fcmp(FloatCC::LessThan, x, y);
                self.cursor.ins().select(holds, a, b)
            }
            Op::Compare { op, left, right } if let Some(code) = float_condition(op) => {
                let [x, y] = [left, right].map(|value| self.both_lanes(value));
                let mask = self.cursor.ins().fcmp(code, x, y);
                self.blend(mask, if_true, if_false)
            }
            _ => {
                let holds = self.unary(UnaryOp::BoolToInt, condition);
                let mask = self.cursor.ins().ineg(holds);
                let mask = self.cursor.ins().scalar_to_vector(I64X2, mask);
                self.blend(mask, if_true, if_false)
            }
        }
    }

    fn blend(&mut self, mask: clif::Value, if_true: Value, if_false: Value) -> clif::Value {
        let (mask, a, b) = (self.bitcast(F64X2, mask), self.both_lanes(if_true), self.both_lanes(if_false));
        let chosen = self.cursor.ins().bitselect(mask, a, b);
        self.cursor.ins().extractlane(chosen, 0)
    }

    fn both_lanes(&mut self, value: Value) -> clif::Value {
        if let Some(constant) = self.function.as_float(value) {
            return self.float_pair(constant);
        }
        let value = self.value(value);
        self.cursor.ins().splat(F64X2, value)
    }

    pub fn number_to_float(&mut self, is_int: Value, payload: Value) -> clif::Value {
        let payload = self.value(payload);
        let converted = self.cursor.ins().fcvt_from_sint(F64, payload);
        let converted = self.bitcast(I64, converted);
        let is_int = self.test(is_int, true);
        let chosen = self.cursor.ins().select(is_int, converted, payload);
        self.bitcast(F64, chosen)
    }
}
