//! The machine operations that the rules are written in, and their direct evaluation.

use super::floor_div_mod;

/// Primitive operations on an implementation's own representation of numbers.
///
/// Each float operation rounds once, to nearest. Integer operations wrap. No operation traps: outside its documented
/// domain it returns an unspecified value, so a rule may run it before its precondition has been checked.
pub trait Arithmetic {
    type Float: Copy;
    type Int: Copy;
    type Bool: Copy;

    fn constant(&mut self, value: f64) -> Self::Float;
    fn add(&mut self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn sub(&mut self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn mul(&mut self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn div(&mut self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn neg(&mut self, a: Self::Float) -> Self::Float;
    fn abs(&mut self, a: Self::Float) -> Self::Float;
    fn floor(&mut self, a: Self::Float) -> Self::Float;
    fn ceil(&mut self, a: Self::Float) -> Self::Float;
    /// [`Arithmetic::floor`] for `0 <= a <= 2^52`, which needs no rounding instruction.
    fn floor_in_range(&mut self, a: Self::Float) -> Self::Float;
    fn less(&mut self, a: Self::Float, b: Self::Float) -> Self::Bool;
    fn less_or_equal(&mut self, a: Self::Float, b: Self::Float) -> Self::Bool;
    fn equal(&mut self, a: Self::Float, b: Self::Float) -> Self::Bool;
    /// Whether `a` has no fraction, for `|a| < 2^63`.
    fn is_integral(&mut self, a: Self::Float) -> Self::Bool;
    fn select(&mut self, condition: Self::Bool, if_true: Self::Float, if_false: Self::Float) -> Self::Float;

    /// Rounds towards zero, for `|a| < 2^63`.
    fn truncate(&mut self, a: Self::Float) -> Self::Int;
    fn bits_of(&mut self, a: Self::Float) -> Self::Int;
    fn float_of(&mut self, bits: Self::Int) -> Self::Float;

    fn int_constant(&mut self, value: i64) -> Self::Int;
    fn int_add(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn int_sub(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn int_mul(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn int_neg(&mut self, a: Self::Int) -> Self::Int;
    fn int_abs(&mut self, a: Self::Int) -> Self::Int;
    /// The quotient of [`floor_div_mod`], for `b != 0`.
    fn floor_div(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// The remainder of [`floor_div_mod`], for `b != 0`.
    fn floor_mod(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// Unsigned division, for `b != 0`. Only [`Direct`] supports operands of 2^63 and above.
    fn unsigned_div(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn bit_and(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn bit_or(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn bit_xor(&mut self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn bit_not(&mut self, a: Self::Int) -> Self::Int;
    /// Shifts left by `count` modulo 64.
    fn shl(&mut self, a: Self::Int, count: Self::Int) -> Self::Int;
    /// Logical shift right by `count` modulo 64.
    fn shr(&mut self, a: Self::Int, count: Self::Int) -> Self::Int;
    fn int_equal(&mut self, a: Self::Int, b: Self::Int) -> Self::Bool;
    fn int_less(&mut self, a: Self::Int, b: Self::Int) -> Self::Bool;
    fn unsigned_less(&mut self, a: Self::Int, b: Self::Int) -> Self::Bool;
    fn select_int(&mut self, condition: Self::Bool, if_true: Self::Int, if_false: Self::Int) -> Self::Int;

    fn and(&mut self, a: Self::Bool, b: Self::Bool) -> Self::Bool;
    fn select_bool(&mut self, condition: Self::Bool, if_true: Self::Bool, if_false: Self::Bool) -> Self::Bool;

    /// Returns the value of `a` if it is known now: always for [`Direct`], and for a constant in the IR.
    fn get_known_int(&self, a: Self::Int) -> Option<i64>;
    /// As [`Arithmetic::get_known_int`], for a condition.
    fn get_known_bool(&self, a: Self::Bool) -> Option<bool>;

    #[inline(always)]
    fn offset(&mut self, a: Self::Int, addend: u64) -> Self::Int {
        let addend = self.int_constant(addend as i64);
        self.int_add(a, addend)
    }

    #[inline(always)]
    fn mask(&mut self, a: Self::Int, mask: u64) -> Self::Int {
        let mask = self.int_constant(mask as i64);
        self.bit_and(a, mask)
    }

    #[inline(always)]
    fn shift_left(&mut self, a: Self::Int, count: u32) -> Self::Int {
        let count = self.int_constant(count.into());
        self.shl(a, count)
    }

    #[inline(always)]
    fn shift_right(&mut self, a: Self::Int, count: u32) -> Self::Int {
        let count = self.int_constant(count.into());
        self.shr(a, count)
    }

    #[inline(always)]
    fn is_zero(&mut self, a: Self::Int) -> Self::Bool {
        let zero = self.int_constant(0);
        self.int_equal(a, zero)
    }

    /// Whether `a` is in `0..bound`.
    #[inline(always)]
    fn is_below(&mut self, a: Self::Int, bound: i64) -> Self::Bool {
        let bound = self.int_constant(bound);
        self.unsigned_less(a, bound)
    }
}

/// Evaluates each operation at once, on `f64`, `i64` and `bool`.
pub struct Direct;

macro_rules! direct {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)]
        fn $name(&mut self, $($argument: $ty),*) -> $result {
            $body
        })*
    };
}

impl Arithmetic for Direct {
    type Float = f64;
    type Int = i64;
    type Bool = bool;

    direct! {
        constant(value: f64) -> f64 = value;
        add(a: f64, b: f64) -> f64 = a + b;
        sub(a: f64, b: f64) -> f64 = a - b;
        mul(a: f64, b: f64) -> f64 = a * b;
        div(a: f64, b: f64) -> f64 = a / b;
        neg(a: f64) -> f64 = -a;
        abs(a: f64) -> f64 = a.abs();
        floor(a: f64) -> f64 = a.floor();
        ceil(a: f64) -> f64 = a.ceil();
        floor_in_range(a: f64) -> f64 = a as i64 as f64;
        less(a: f64, b: f64) -> bool = a < b;
        less_or_equal(a: f64, b: f64) -> bool = a <= b;
        equal(a: f64, b: f64) -> bool = a == b;
        is_integral(a: f64) -> bool = a as i64 as f64 == a;
        select(condition: bool, if_true: f64, if_false: f64) -> f64 = if condition { if_true } else { if_false };
        truncate(a: f64) -> i64 = a as i64;
        bits_of(a: f64) -> i64 = a.to_bits() as i64;
        float_of(bits: i64) -> f64 = f64::from_bits(bits as u64);
        int_constant(value: i64) -> i64 = value;
        int_add(a: i64, b: i64) -> i64 = a.wrapping_add(b);
        int_sub(a: i64, b: i64) -> i64 = a.wrapping_sub(b);
        int_mul(a: i64, b: i64) -> i64 = a.wrapping_mul(b);
        int_neg(a: i64) -> i64 = a.wrapping_neg();
        int_abs(a: i64) -> i64 = a.wrapping_abs();
        floor_div(a: i64, b: i64) -> i64 = floor_div_mod(a, b).map_or(0, |(quotient, _)| quotient);
        floor_mod(a: i64, b: i64) -> i64 = floor_div_mod(a, b).map_or(0, |(_, remainder)| remainder);
        unsigned_div(a: i64, b: i64) -> i64 = (a as u64).checked_div(b as u64).unwrap_or(0) as i64;
        bit_and(a: i64, b: i64) -> i64 = a & b;
        bit_or(a: i64, b: i64) -> i64 = a | b;
        bit_xor(a: i64, b: i64) -> i64 = a ^ b;
        bit_not(a: i64) -> i64 = !a;
        shl(a: i64, count: i64) -> i64 = a.wrapping_shl(count as u32);
        shr(a: i64, count: i64) -> i64 = (a as u64).wrapping_shr(count as u32) as i64;
        int_equal(a: i64, b: i64) -> bool = a == b;
        int_less(a: i64, b: i64) -> bool = a < b;
        unsigned_less(a: i64, b: i64) -> bool = (a as u64) < b as u64;
        select_int(condition: bool, if_true: i64, if_false: i64) -> i64 = if condition { if_true } else { if_false };
        and(a: bool, b: bool) -> bool = a && b;
        select_bool(condition: bool, if_true: bool, if_false: bool) -> bool =
            if condition { if_true } else { if_false };
    }

    #[inline(always)]
    fn get_known_int(&self, a: i64) -> Option<i64> {
        Some(a)
    }

    #[inline(always)]
    fn get_known_bool(&self, a: bool) -> Option<bool> {
        Some(a)
    }
}
