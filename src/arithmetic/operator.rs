//! The arithmetic and bitwise operators.

use super::{Arithmetic, Direct, Numeric, elementary};

/// An operator on numbers. The unary ones ignore their second operand.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Mod,
    Pow,
    FloorDiv,
    Neg,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    BitNot,
}

impl Operator {
    #[inline(always)]
    pub const fn is_bitwise(self) -> bool {
        self as u8 >= Operator::BitAnd as u8
    }

    /// Whether integers give a float too.
    #[inline(always)]
    pub const fn is_float_only(self) -> bool {
        matches!(self, Operator::Div | Operator::Pow)
    }

    /// Whether an integer right operand of zero is an error.
    #[inline(always)]
    pub const fn is_integer_division(self) -> bool {
        matches!(self, Operator::Mod | Operator::FloorDiv)
    }

    /// Returns `None` if [`Operator::is_float_only`]. If [`Operator::is_integer_division`], `b` must not be zero.
    #[inline(always)]
    pub fn apply_to_ints<M: Arithmetic>(self, m: &mut M, a: M::Int, b: M::Int) -> Option<M::Int> {
        Some(match self {
            Operator::Add => m.int_add(a, b),
            Operator::Sub => m.int_sub(a, b),
            Operator::Mul => m.int_mul(a, b),
            Operator::Mod => m.floor_mod(a, b),
            Operator::FloorDiv => m.floor_div(a, b),
            Operator::Neg => m.int_neg(a),
            Operator::BitAnd => m.bit_and(a, b),
            Operator::BitOr => m.bit_or(a, b),
            Operator::BitXor => m.bit_xor(a, b),
            Operator::Shl => shift(m, true, a, b),
            Operator::Shr => shift(m, false, a, b),
            Operator::BitNot => m.bit_not(a),
            Operator::Div | Operator::Pow => return None,
        })
    }

    /// The fast path of a shift: returns the result and its precondition, or `None` for any other operator.
    pub fn apply_short_shift<M: Arithmetic>(
        self,
        m: &mut M,
        value: M::Int,
        count: M::Int,
    ) -> Option<(M::Int, M::Bool)> {
        matches!(self, Operator::Shl | Operator::Shr).then(|| shift_in_range(m, self == Operator::Shl, value, count))
    }

    /// Returns `None` for a bitwise operator, and for one that [`Operator::get_float_function`] implements.
    #[inline(always)]
    pub fn apply_to_floats<M: Arithmetic>(self, m: &mut M, a: M::Float, b: M::Float) -> Option<M::Float> {
        Some(match self {
            Operator::Add => m.add(a, b),
            Operator::Sub => m.sub(a, b),
            Operator::Mul => m.mul(a, b),
            Operator::Div => m.div(a, b),
            Operator::FloorDiv => {
                let quotient = m.div(a, b);
                m.floor(quotient)
            }
            Operator::Neg => m.neg(a),
            _ => return None,
        })
    }

    /// Returns the function that every tier calls for a float operator that cannot be expanded inline.
    #[inline(always)]
    pub fn get_float_function(self) -> Option<extern "C" fn(f64, f64) -> f64> {
        match self {
            Operator::Mod => Some(float_mod),
            Operator::Pow => Some(power),
            _ => None,
        }
    }

    /// Returns `None` for an integer division by zero, or if an operand is not a number that the operator accepts.
    #[inline(always)]
    pub fn on_numbers<N: Numeric>(self, a: N, b: N) -> Option<N> {
        if self.is_bitwise() {
            return self.apply_to_ints(&mut Direct, a.to_integer()?, b.to_integer()?).map(N::from_int);
        }
        match (a.as_int(), b.as_int()) {
            (Some(_), Some(0)) if self.is_integer_division() => None,
            (Some(a), Some(b)) if !self.is_float_only() => self.apply_to_ints(&mut Direct, a, b).map(N::from_int),
            _ => {
                let (a, b) = (a.to_float()?, b.to_float()?);
                match self.get_float_function() {
                    Some(function) => Some(N::from_float(function(a, b))),
                    None => self.apply_to_floats(&mut Direct, a, b).map(N::from_float),
                }
            }
        }
    }
}

/// Returns the machine shift of `value`, and whether `count` is in `0..64`, where that equals Lua's shift.
#[inline(always)]
fn shift_in_range<M: Arithmetic>(m: &mut M, is_left: bool, value: M::Int, count: M::Int) -> (M::Int, M::Bool) {
    let shifted = if is_left { m.shl(value, count) } else { m.shr(value, count) };
    (shifted, m.is_below(count, 64))
}

/// A logical shift. A negative `count` reverses the direction, and a magnitude of 64 or more gives zero.
#[inline(always)]
fn shift<M: Arithmetic>(m: &mut M, is_left: bool, value: M::Int, count: M::Int) -> M::Int {
    let (forward, is_forward) = shift_in_range(m, is_left, value, count);
    if m.get_known_bool(is_forward) == Some(true) {
        return forward;
    }
    std::hint::cold_path();
    let (negated_count, zero) = (m.int_neg(count), m.int_constant(0));
    let (backward, is_backward) = shift_in_range(m, !is_left, value, negated_count);
    let otherwise = m.select_int(is_backward, backward, zero);
    m.select_int(is_forward, forward, otherwise)
}

/// The quotient rounded down, and the remainder with the divisor's sign.
#[inline(always)]
pub fn floor_div_mod(a: i64, b: i64) -> Option<(i64, i64)> {
    if b == 0 {
        return None;
    }
    let (quotient, remainder) = (a.wrapping_div(b), a.wrapping_rem(b));
    Some(if remainder != 0 && (remainder ^ b) < 0 { (quotient - 1, remainder + b) } else { (quotient, remainder) })
}

extern "C" fn float_mod(a: f64, b: f64) -> f64 {
    if let Some(result) = elementary::near_modulo(a, b) {
        return result;
    }
    let remainder = a % b;
    if remainder != 0.0 && !remainder.is_nan() && (remainder < 0.0) != (b < 0.0) { remainder + b } else { remainder }
}

/// `math.fmod` of floats, which has the dividend's sign.
pub extern "C" fn float_remainder(a: f64, b: f64) -> f64 {
    elementary::near_modulo(a.abs(), b.abs()).map_or_else(|| a % b, |remainder| remainder.copysign(a))
}

/// `math.atan(rise, run)`
pub extern "C" fn angle(rise: f64, run: f64) -> f64 {
    rise.atan2(run)
}

pub extern "C" fn power(a: f64, b: f64) -> f64 {
    if b == 2.0 { a * a } else { a.powf(b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn division_rounds_down_and_wraps() {
        assert_eq!(floor_div_mod(-7, 2), Some((-4, 1)));
        assert_eq!(floor_div_mod(7, -2), Some((-4, -1)));
        assert_eq!(floor_div_mod(i64::MIN, -1), Some((i64::MIN, 0)));
        assert_eq!(float_mod(-1.0, f64::INFINITY), f64::INFINITY);
    }

    #[test]
    fn shifts_reverse_for_negative_counts_and_saturate_to_zero() {
        let shift_by = |operator: Operator, count| operator.apply_to_ints(&mut Direct, -1, count).unwrap();
        let counts = [1, -1, 63, -63, 64, -64, i64::MIN];
        assert_eq!(counts.map(|count| shift_by(Operator::Shl, count)), [-2, i64::MAX, i64::MIN, 1, 0, 0, 0]);
        assert_eq!(counts.map(|count| shift_by(Operator::Shr, count)), [i64::MAX, -2, 1, i64::MIN, 0, 0, 0]);
    }
}
