//! Implements [`Arithmetic`] for the IR builder, so that each rule in [`crate::arithmetic`] emits itself as IR.

use crate::arithmetic::Arithmetic;
use crate::ir::{Builder, Function, Value};

macro_rules! forward {
    ($($name:ident($($operand:ident),*) = $method:ident;)*) => {
        $(fn $name(&mut self, $($operand: Value),*) -> Value {
            Builder::$method(self, $($operand),*)
        })*
    };
}

impl Arithmetic for Builder {
    type Float = Value;
    type Int = Value;
    type Bool = Value;

    forward! {
        add(a, b) = fadd;
        sub(a, b) = fsub;
        mul(a, b) = fmul;
        div(a, b) = fdiv;
        neg(a) = fneg;
        abs(a) = fabs;
        floor(a) = floor;
        ceil(a) = ceil;
        floor_in_range(a) = floor;
        less(a, b) = flt;
        less_or_equal(a, b) = fle;
        equal(a, b) = feq;
        select(condition, if_true, if_false) = select;
        truncate(a) = float_to_int;
        bits_of(a) = float_to_bits;
        float_of(bits) = bits_to_float;
        int_add(a, b) = add;
        int_sub(a, b) = sub;
        int_mul(a, b) = mul;
        int_neg(a) = neg;
        int_abs(a) = abs;
        floor_div(a, b) = floor_div;
        floor_mod(a, b) = floor_mod;
        unsigned_div(a, b) = floor_div;
        bit_and(a, b) = and;
        bit_or(a, b) = or;
        bit_xor(a, b) = xor;
        bit_not(a) = not;
        shl(a, count) = shl;
        shr(a, count) = shr;
        int_equal(a, b) = eq;
        int_less(a, b) = lt;
        unsigned_less(a, b) = below;
        select_int(condition, if_true, if_false) = select;
        and(a, b) = and;
        select_bool(condition, if_true, if_false) = select;
    }

    fn constant(&mut self, value: f64) -> Value {
        self.float(value)
    }

    fn int_constant(&mut self, value: i64) -> Value {
        self.int(value)
    }

    fn is_integral(&mut self, a: Value) -> Value {
        let floor = Builder::floor(self, a);
        self.feq(floor, a)
    }

    fn get_known_int(&self, a: Value) -> Option<i64> {
        Function::as_int(self, a)
    }

    fn get_known_bool(&self, a: Value) -> Option<bool> {
        Function::as_bool(self, a)
    }
}
