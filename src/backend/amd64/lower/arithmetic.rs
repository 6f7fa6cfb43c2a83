//! The pure operations, in lanes. Each gives the bits that its scalar instruction gives.

use super::{Held, Lowering};
use crate::backend::amd64::forms::{self, Form};
use crate::backend::amd64::machine::Operand;
use crate::backend::amd64::mask::Mask;
use crate::backend::amd64::plan::Width::{self, Dword, Qword, Word};
use crate::backend::amd64::vector::{Lanes, Vectors};
use crate::ir::kernel::{Expr, Id};
use crate::ir::{BinaryOp, CompareOp, Interval, Type, UnaryOp};

/// Doubles near 1.5 * 2^52 are one apart, so adding this moves an integer of up to 52 bits into a mantissa.
const MANTISSA_BIAS: f64 = 6_755_399_441_055_744.0;

/// Integers of this many bits, sign included, divide exactly as doubles.
const DIVIDED_BITS: u32 = 51;

const TWO_TO_32: f64 = 4_294_967_296.0;

/// The immediates of the rounding instructions. Bit 3 keeps them from flagging an inexact result.
const ROUND_DOWN: u8 = 9;
const ROUND_UP: u8 = 10;
const ROUND_TO_ZERO: u8 = 11;

impl Lowering<'_> {
    pub(super) fn compute(&mut self, id: Id) -> Held {
        let width = self.plan.width(id);
        match (self.kernel[id].expr, self.kernel[id].ty) {
            (Expr::Compare(op, left, right), _) => Held::Mask(self.compare(op, left, right, width)),
            (expr, Type::Bool) => Held::Mask(self.logic(expr, width)),
            (Expr::Unary(op, value), _) => Held::Lanes(self.unary(op, value, width)),
            (Expr::Binary(op, left, right), _) => Held::Lanes(self.binary(id, op, left, right)),
            (Expr::Select { condition, if_true, if_false }, _) => {
                Held::Lanes(self.select(condition, if_true, if_false, width))
            }
            (expr, _) => unreachable!("{expr:?} is not arithmetic"),
        }
    }

    fn logic(&mut self, expr: Expr, width: Width) -> Mask {
        let masks: Vec<Mask> = expr.operands().into_iter().map(|operand| self.mask(operand, width)).collect();
        match expr {
            Expr::Binary(BinaryOp::And, ..) => self.out.both(&masks[0], &masks[1]),
            Expr::Binary(BinaryOp::Or, ..) => self.out.either(&masks[0], &masks[1]),
            Expr::Binary(..) => self.out.differ(&masks[0], &masks[1]),
            Expr::Select { .. } => self.out.select_mask(&masks[0], &masks[1], &masks[2]),
            _ => masks[0].not(),
        }
    }

    fn compare(&mut self, op: CompareOp, left: Id, right: Id, width: Width) -> Mask {
        let both = |test: &dyn Fn(Id) -> bool| test(left) && test(right);
        let fits_signed = both(&|id| self.plan.fits_signed(id, width));
        let signed = match op {
            CompareOp::Below | CompareOp::BelowEq => fits_signed && both(&|id| self.plan.range(id).low >= 0),
            _ => fits_signed,
        };
        let (left, right) = (self.lanes(left, width), self.lanes(right, width));
        self.out.relation(op, &left, &right, signed)
    }

    fn select(&mut self, condition: Id, if_true: Id, if_false: Id, width: Width) -> Lanes {
        let (taken, other) = (self.lanes(if_true, width), self.lanes(if_false, width));
        match self.kernel[condition].expr {
            Expr::Compare(CompareOp::FLt, a, b) if (a, b) == (if_true, if_false) => {
                return self.out.binary(forms::FLOAT_MIN, &taken, &other);
            }
            Expr::Compare(CompareOp::FLt, a, b) if (b, a) == (if_true, if_false) => {
                return self.out.binary(forms::FLOAT_MAX, &taken, &other);
            }
            _ => {}
        }
        let mask = self.mask(condition, width);
        match [if_true, if_false].map(|arm| self.kernel.constant(arm)) {
            [_, Some(0)] => self.out.keep(&mask, &taken),
            [Some(0), _] => self.out.keep(&mask.not(), &other),
            _ => self.out.select(&mask, &taken, &other),
        }
    }

    fn unary(&mut self, op: UnaryOp, id: Id, width: Width) -> Lanes {
        match op {
            UnaryOp::IntToFloat => return self.int_to_float(id, self.plan.range(id)),
            UnaryOp::BoolToInt => {
                let (mask, one) = (self.mask(id, width), self.out.constant(width, 1));
                return self.out.keep(&mask, &one);
            }
            _ => {}
        }
        let value = self.lanes(id, width);
        let out = &mut self.out;
        match op {
            UnaryOp::Neg => {
                let zero = out.constant(width, 0);
                out.subtract(&zero, &value)
            }
            UnaryOp::Not => out.with_constant(forms::XOR, &value, -1),
            UnaryOp::Abs if out.isa.has(forms::ABS[width as usize]) => {
                out.unary(forms::ABS[width as usize], &value, None)
            }
            UnaryOp::Abs => {
                let sign = out.sign(&value);
                let flipped = out.commutative(forms::XOR, &value, &sign);
                out.subtract(&flipped, &sign)
            }
            UnaryOp::SignExtend8 | UnaryOp::SignExtend16 | UnaryOp::SignExtend32 => {
                out.extract(&value, 0, op.extended_bits().unwrap_or(64).min(width.bits()), true)
            }
            UnaryOp::ByteSwap => {
                let pattern = out.byte_pattern(|at| Some(at ^ 7));
                out.binary(forms::SHUFFLE_BYTES, &value, &out.repeat(width, pattern))
            }
            UnaryOp::FNeg => out.with_constant(forms::FLOAT_XOR, &value, i64::MIN),
            UnaryOp::FAbs => out.with_constant(forms::FLOAT_AND, &value, i64::MAX),
            UnaryOp::Sqrt => out.unary(forms::FLOAT_SQRT, &value, None),
            UnaryOp::Floor => out.unary(forms::FLOAT_ROUND, &value, Some(ROUND_DOWN)),
            UnaryOp::Ceil => out.unary(forms::FLOAT_ROUND, &value, Some(ROUND_UP)),
            UnaryOp::RoundToF32 => {
                let singles = out.contract(forms::DOUBLE_TO_SINGLE, &value);
                out.expand(forms::SINGLE_TO_DOUBLE, &singles)
            }
            UnaryOp::FloatToInt => out.float_to_int(&value),
            UnaryOp::FloatToBits | UnaryOp::BitsToFloat | UnaryOp::IntToFloat | UnaryOp::BoolToInt => value,
        }
    }

    fn binary(&mut self, id: Id, op: BinaryOp, left: Id, right: Id) -> Lanes {
        let width = self.plan.width(id);
        match op {
            BinaryOp::Mul => return self.multiply(id, left, right),
            BinaryOp::FloorDiv | BinaryOp::FloorMod => return self.divide(op, left, right),
            BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Sar => return self.shift(id, op, left, right),
            _ => {}
        }
        let signed = self.plan.fits_signed(left, width) && self.plan.fits_signed(right, width);
        let (left, right) = (self.lanes(left, width), self.lanes(right, width));
        self.out.arithmetic(op, &left, &right, signed)
    }

    fn multiply(&mut self, id: Id, left: Id, right: Id) -> Lanes {
        let (plan, width) = (self.plan, self.plan.width(id));
        let (a, b) = (self.lanes(left, width), self.lanes(right, width));
        let both = |test: &dyn Fn(Id) -> bool| test(left) && test(right);
        let has_natural_factor = plan.range(left).low >= 0 || plan.range(right).low >= 0;
        let form = match width {
            // Multiplying dwords takes two to four times as long as multiplying words.
            Dword if plan.demand(id) <= 16 => forms::MULTIPLY[Word as usize],
            Dword if both(&|id| plan.fits_unsigned(id, Word)) && plan.fits_unsigned(id, Word) => {
                forms::MULTIPLY[Word as usize]
            }
            Dword if both(&|id| plan.fits_signed(id, Word)) && has_natural_factor => forms::MULTIPLY_ADD_WORDS,
            Qword if both(&|id| plan.fits_signed(id, Dword)) => forms::MULTIPLY_SIGNED_DWORDS,
            Qword if both(&|id| plan.fits_unsigned(id, Dword)) || plan.demand(id) <= 32 => {
                forms::MULTIPLY_UNSIGNED_DWORDS
            }
            _ => forms::MULTIPLY[width as usize],
        };
        let out = &mut self.out;
        if out.isa.has(form) {
            return out.commutative(form, &a, &b);
        }
        let mut product = out.commutative(forms::MULTIPLY_UNSIGNED_DWORDS, &a, &b);
        for (id, wide, other) in [(left, &a, &b), (right, &b, &a)] {
            if !plan.fits_unsigned(id, Dword) {
                let high = out.shift(forms::SHIFT_RIGHT, wide, 32);
                let cross = out.binary(forms::MULTIPLY_UNSIGNED_DWORDS, &high, other);
                let cross = out.shift(forms::SHIFT_LEFT, &cross, 32);
                product = out.add(&product, &cross);
            }
        }
        product
    }

    fn shift(&mut self, id: Id, op: BinaryOp, left: Id, right: Id) -> Lanes {
        let width = self.plan.width(id);
        let value = self.lanes(left, width);
        // In narrow lanes, a negative number's zeros would come in too early.
        let keeps_sign = self.plan.range(left).low < 0 && (op == BinaryOp::Sar || width != Qword);
        if let Some(count) = self.plan.count(right) {
            return match op {
                BinaryOp::Shl => self.out.shift(forms::SHIFT_LEFT, &value, count),
                _ if keeps_sign && self.plan.demand(id) + count > width.bits() => self.out.shift_signed(&value, count),
                _ => self.out.shift(forms::SHIFT_RIGHT, &value, count),
            };
        }
        let mut counts = self.lanes(right, width);
        let out = &mut self.out;
        if !self.plan.range(right).is_within(Interval::new(0, 63)) {
            counts = out.with_constant(forms::AND, &counts, 63);
        }
        let form = match op {
            BinaryOp::Shl => forms::SHIFT_LEFT_BY_LANE,
            _ if keeps_sign => forms::SHIFT_SIGNED_BY_LANE,
            _ => forms::SHIFT_RIGHT_BY_LANE,
        }[width as usize];
        if out.isa.has(form) {
            return out.binary(form, &value, &counts);
        }
        let sign = out.sign(&value);
        let flipped = out.commutative(forms::XOR, &value, &sign);
        let shifted = out.binary(forms::SHIFT_RIGHT_BY_LANE[width as usize], &flipped, &counts);
        out.binary(forms::XOR, &shifted, &sign)
    }

    /// There is no instruction for this, so it goes through doubles, and the strip fails if a number is too large.
    fn divide(&mut self, op: BinaryOp, left: Id, right: Id) -> Lanes {
        let exact = Interval::signed(DIVIDED_BITS);
        let [a, b] = [left, right].map(|id| {
            if self.plan.range(id).is_within(exact) {
                return self.int_to_float(id, self.plan.range(id));
            }
            let value = self.lanes(id, Qword);
            let raised = self.out.with_constant(forms::ADD[Qword as usize], &value, -exact.low);
            let (excess, zero) =
                (self.out.shift(forms::SHIFT_RIGHT, &raised, DIVIDED_BITS), self.out.constant(Qword, 0));
            let too_large = self.out.relation(CompareOp::Ne, &excess, &zero, true);
            let too_large = self.only_active(too_large);
            let fails = self.out.any(&too_large);
            self.fail_if(fails);
            self.int_to_float(id, exact)
        });
        let out = &mut self.out;
        let quotient = out.binary(forms::FLOAT_DIVIDE, &a, &b);
        let mut result = out.unary(forms::FLOAT_ROUND, &quotient, Some(ROUND_DOWN));
        if op == BinaryOp::FloorMod {
            let multiple = out.binary(forms::FLOAT_MULTIPLY, &result, &b);
            result = out.binary(forms::FLOAT_SUBTRACT, &a, &multiple);
        }
        out.small_float_to_int(&result)
    }

    fn int_to_float(&mut self, id: Id, range: Interval) -> Lanes {
        if range.is_within(Interval::signed(32)) && self.plan.is_varying(id) && self.plan.width(id) < Qword {
            let value = self.lanes(id, Dword);
            return self.out.expand(forms::DWORD_TO_DOUBLE, &value);
        }
        let value = self.lanes(id, Qword);
        let out = &mut self.out;
        if out.isa.has(forms::QWORD_TO_DOUBLE) {
            return out.unary(forms::QWORD_TO_DOUBLE, &value, None);
        }
        if range.is_within(Interval::signed(52)) {
            let biased = out.with_constant(forms::ADD[Qword as usize], &value, MANTISSA_BIAS.to_bits() as i64);
            return out.with_float(forms::FLOAT_SUBTRACT, &biased, MANTISSA_BIAS);
        }
        // Each half goes into a mantissa of its own scale. Only the last addition rounds.
        let (low_bias, high_bias) = (2f64.powi(52), 2f64.powi(84) + 2f64.powi(63));
        let low = out.move_bits(&value, 0, 32, 0);
        let low = out.with_float(forms::OR, &low, low_bias);
        let high = out.shift(forms::SHIFT_RIGHT, &value, 32);
        let high = out.with_float(forms::XOR, &high, high_bias);
        let high = out.with_float(forms::FLOAT_SUBTRACT, &high, high_bias + low_bias);
        out.binary(forms::FLOAT_ADD, &high, &low)
    }
}

impl Vectors {
    fn with_float(&mut self, form: Form, left: &Lanes, right: f64) -> Lanes {
        self.with_constant(form, left, right.to_bits() as i64)
    }

    /// All ones where an AVX2 qword is negative.
    fn sign(&mut self, value: &Lanes) -> Lanes {
        let zero = self.constant(Qword, 0);
        self.less(value, &zero, true).bits
    }

    /// `signed` says how an ordering reads integer lanes.
    pub fn relation(&mut self, op: CompareOp, left: &Lanes, right: &Lanes, signed: bool) -> Mask {
        let in_memory = matches!(left.parts[0], Operand::Memory(..));
        // The predicates are quiet ones, for the operands in this order and swapped.
        let [predicate, swapped] = match op {
            CompareOp::Eq if in_memory => return self.compare(forms::EQUAL[left.width as usize], right, left, &[]),
            CompareOp::Eq => return self.compare(forms::EQUAL[left.width as usize], left, right, &[]),
            CompareOp::Ne => return self.relation(CompareOp::Eq, left, right, signed).not(),
            CompareOp::Lt | CompareOp::Below => return self.less(left, right, signed),
            CompareOp::Le | CompareOp::BelowEq => return self.less(right, left, signed).not(),
            CompareOp::FEq => [0x00, 0x00],
            CompareOp::FNe => [0x04, 0x04],
            CompareOp::FLt => [0x11, 0x1e],
            CompareOp::FLe => [0x12, 0x1d],
        };
        match in_memory {
            true => self.compare(forms::FLOAT_COMPARE, right, left, &[Operand::Byte(swapped)]),
            false => self.compare(forms::FLOAT_COMPARE, left, right, &[Operand::Byte(predicate)]),
        }
    }

    /// The operations that need no ranges, apart from how `Min` and `Max` read the lanes.
    pub fn arithmetic(&mut self, op: BinaryOp, left: &Lanes, right: &Lanes, signed: bool) -> Lanes {
        let width = left.width as usize;
        let form = match op {
            BinaryOp::Add => forms::ADD[width],
            BinaryOp::Sub => forms::SUBTRACT[width],
            BinaryOp::And => forms::AND,
            BinaryOp::Or => forms::OR,
            BinaryOp::Xor => forms::XOR,
            BinaryOp::Min => (if signed { forms::MIN } else { forms::MIN_UNSIGNED })[width],
            BinaryOp::Max => (if signed { forms::MAX } else { forms::MAX_UNSIGNED })[width],
            BinaryOp::FAdd => forms::FLOAT_ADD,
            BinaryOp::FSub => forms::FLOAT_SUBTRACT,
            BinaryOp::FMul => forms::FLOAT_MULTIPLY,
            BinaryOp::FDiv => forms::FLOAT_DIVIDE,
            _ => unreachable!("{op:?} has a lowering of its own"),
        };
        if !self.isa.has(form) {
            let less = self.less(left, right, signed);
            self.select(&if op == BinaryOp::Min { less } else { less.not() }, left, right)
        } else if op.is_commutative() {
            self.commutative(form, left, right)
        } else {
            self.binary(form, left, right)
        }
    }

    /// For whole numbers of up to 52 bits.
    fn small_float_to_int(&mut self, value: &Lanes) -> Lanes {
        if self.isa.has(forms::DOUBLE_TO_QWORD) {
            return self.unary(forms::DOUBLE_TO_QWORD, value, None);
        }
        let biased = self.with_float(forms::FLOAT_ADD, value, MANTISSA_BIAS);
        self.with_float(forms::SUBTRACT[Qword as usize], &biased, MANTISSA_BIAS)
    }

    fn float_to_int(&mut self, value: &Lanes) -> Lanes {
        if self.isa.has(forms::DOUBLE_TO_QWORD) {
            return self.unary(forms::DOUBLE_TO_QWORD, value, None);
        }
        let whole = self.unary(forms::FLOAT_ROUND, value, Some(ROUND_TO_ZERO));
        let high = self.with_float(forms::FLOAT_MULTIPLY, &whole, TWO_TO_32.recip());
        let high = self.unary(forms::FLOAT_ROUND, &high, Some(ROUND_DOWN));
        let taken = self.with_float(forms::FLOAT_MULTIPLY, &high, TWO_TO_32);
        let low = self.binary(forms::FLOAT_SUBTRACT, &whole, &taken);
        let low = self.small_float_to_int(&low);
        let high = self.with_float(forms::FLOAT_ADD, &high, MANTISSA_BIAS);
        let high = self.shift(forms::SHIFT_LEFT, &high, 32);
        self.add(&high, &low)
    }
}
