//! Floor division and modulo.
//!
//! For a positive divisor, `floor(x / d) = (x ^ s) / d ^ s`, where `s` is all ones for a negative `x`. That is an
//! unsigned division of a number below 2^63, which a constant divisor turns into one multiplication. Other divisors
//! are rare and go out of line.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder};

use super::lower::Lowering;
use crate::ir::{BinaryOp, Interval, Ranges, Value};

impl Lowering<'_> {
    pub fn divide(&mut self, op: BinaryOp, left: Value, right: Value) -> clif::Value {
        let ranges = self.ranges.get_or_insert_with(|| Ranges::new(self.function, self.cfg));
        let (dividend, divisor) = (ranges.at(left, self.point), ranges.at(right, self.point));
        let (x, d, remainder) = (self.value(left), self.value(right), op == BinaryOp::FloorMod);
        if divisor.low > 0 {
            return self.divide_by_positive(x, dividend, d, divisor, remainder);
        }
        let (usual, rare, next) = (self.new_block(), self.new_block(), self.new_block());
        let result = self.cursor.func.dfg.append_block_param(next, I64);
        let is_rare = self.cursor.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, d, 0);
        self.cursor.ins().brif(is_rare, rare, &[], usual, &[]);
        self.start(usual, false);
        let value = self.divide_by_positive(x, dividend, d, Interval::new(1, divisor.high.max(1)), remainder);
        self.cursor.ins().jump(next, &[value.into()]);
        self.start(rare, true);
        let value = self.divide_by_negative(x, d, remainder);
        self.cursor.ins().jump(next, &[value.into()]);
        self.start(next, false);
        result
    }

    fn divide_by_positive(
        &mut self,
        x: clif::Value,
        range: Interval,
        d: clif::Value,
        divisor: Interval,
        remainder: bool,
    ) -> clif::Value {
        let sign = (range.low < 0).then(|| self.cursor.ins().sshr_imm_u(x, 63));
        let flip = |this: &mut Self, value| sign.map_or(value, |sign| this.cursor.ins().bxor(value, sign));
        let (size, largest) = (flip(self, x), range.high.max(!range.low) as u64);
        if divisor.low == divisor.high {
            let quotient = self.divide_by_constant(size, largest, divisor.low as u64);
            let quotient = flip(self, quotient);
            return if remainder { self.remainder(x, quotient, divisor.low) } else { quotient };
        }
        // Many processors divide 32-bit numbers much faster.
        let narrow = largest.max(divisor.high as u64) <= u32::MAX.into();
        let [a, b] = [size, d].map(|value| if narrow { self.cursor.ins().ireduce(I32, value) } else { value });
        let result = if remainder { self.cursor.ins().urem(a, b) } else { self.cursor.ins().udiv(a, b) };
        let result = if narrow { self.cursor.ins().uextend(I64, result) } else { result };
        let result = flip(self, result);
        sign.filter(|_| remainder).map_or(result, |sign| {
            let wrap = self.cursor.ins().band(sign, d);
            self.cursor.ins().iadd(result, wrap)
        })
    }

    fn remainder(&mut self, x: clif::Value, quotient: clif::Value, divisor: i64) -> clif::Value {
        let product = self.cursor.ins().imul_imm_s(quotient, divisor);
        self.cursor.ins().isub(x, product)
    }

    /// Multiplies by the reciprocal rounded up. With `n` bits in `x` and `2^log >= divisor`, a reciprocal with
    /// `n + log` fraction bits is exact enough (Granlund and Montgomery, 1994), and it has `n + 1` bits itself.
    fn divide_by_constant(&mut self, x: clif::Value, largest: u64, divisor: u64) -> clif::Value {
        let log = divisor.next_power_of_two().ilog2();
        if divisor.is_power_of_two() {
            return self.cursor.ins().ushr_imm_u(x, i64::from(log));
        }
        let bits = 64 - largest.leading_zeros();
        let fits_word = bits <= 31 && log <= 31;
        let fraction = if fits_word { bits + log } else { (bits + log).max(64) };
        let reciprocal = self.int((1u128 << fraction).div_ceil(divisor.into()) as i64);
        let ins = self.cursor.ins();
        let (product, shift) =
            if fits_word { (ins.imul(x, reciprocal), fraction) } else { (ins.umulhi(x, reciprocal), fraction - 64) };
        if shift == 0 { product } else { self.cursor.ins().ushr_imm_u(product, i64::from(shift)) }
    }

    /// Treats zero as -1. With `e = -d`, the quotient is `-ceil(x / e)`, and the sizes are exact as unsigned numbers.
    fn divide_by_negative(&mut self, x: clif::Value, d: clif::Value, remainder: bool) -> clif::Value {
        let minus_one = self.int(-1);
        let d = self.cursor.ins().smin(d, minus_one);
        let (size, less) = (self.cursor.ins().ineg(d), self.cursor.ins().iadd_imm_s(x, -1));
        let is_positive = self.cursor.ins().icmp_imm_s(IntCC::SignedGreaterThan, x, 0);
        let sign = self.cursor.ins().bmask(I64, is_positive);
        // `x - 1` for a positive `x`, and otherwise `-x`.
        let flipped = self.cursor.ins().bxor(less, sign);
        let dividend = self.cursor.ins().bnot(flipped);
        let quotient = self.cursor.ins().udiv(dividend, size);
        let quotient = self.cursor.ins().bxor(quotient, sign);
        if !remainder {
            return quotient;
        }
        let product = self.cursor.ins().imul(quotient, d);
        self.cursor.ins().isub(x, product)
    }
}
