//! Lua's rules for numbers, each defined once for the parser's constant folder, the interpreter and the JIT compiler.
//!
//! A rule is a function that is generic over [`Arithmetic`]. Instantiated with [`Direct`] it computes a result, and
//! instantiated with the IR builder it emits the instructions that compute it. A rule with a fast path also returns the
//! path's precondition: the compiler guards on it, and the interpreter branches to the general case beside the rule.
//!
//! This module depends on no other part of the crate. It accesses a tagged number through [`Numeric`].

mod conversion;
pub mod elementary;
mod float_functions;
mod for_loop;
mod operator;
mod primitives;

pub use conversion::{compare_numbers, convert_to_integer, fits_integer, float_to_integer, is_exact_as_float};
pub use float_functions::OfFloat;
pub use for_loop::{IntegerLoop, float_loop_continues, get_last_index, round_limit};
pub use operator::{Operator, angle, float_remainder, floor_div_mod, power};
pub use primitives::{Arithmetic, Direct};

/// A dynamically typed value that may be a number.
pub trait Numeric: Copy {
    fn from_int(int: i64) -> Self;
    fn from_float(float: f64) -> Self;
    fn as_int(self) -> Option<i64>;
    fn as_float(self) -> Option<f64>;

    /// Returns either kind of number as a float.
    #[inline(always)]
    fn to_float(self) -> Option<f64> {
        self.as_float().or_else(|| self.as_int().map(|int| int as f64))
    }

    /// Returns an integer, or the integer that equals a float.
    #[inline(always)]
    fn to_integer(self) -> Option<i64> {
        self.as_int().or_else(|| float_to_integer(self.as_float()?))
    }
}

#[cfg(test)]
impl Numeric for crate::numeral::Number {
    fn from_int(int: i64) -> Self {
        Self::Int(int)
    }

    fn from_float(float: f64) -> Self {
        Self::Float(float)
    }

    fn as_int(self) -> Option<i64> {
        if let Self::Int(int) = self { Some(int) } else { None }
    }

    fn as_float(self) -> Option<f64> {
        if let Self::Float(float) = self { Some(float) } else { None }
    }
}
