//! Conversion and comparison between integers and floats.

use std::cmp::Ordering;

use super::{Arithmetic, Direct, Numeric};

/// Every integer from `-MAX_EXACT_INTEGER` to `MAX_EXACT_INTEGER` is also a float.
const MAX_EXACT_INTEGER: i64 = 1 << f64::MANTISSA_DIGITS;

/// Whether `|float| < 2^63`. That excludes NaN, and the smallest integer.
#[inline(always)]
pub fn fits_integer<M: Arithmetic>(m: &mut M, float: M::Float) -> M::Bool {
    let (magnitude, limit) = (m.abs(float), m.constant(-(i64::MIN as f64)));
    m.less(magnitude, limit)
}

/// The fast path of [`float_to_integer`]. Returns the integer and the condition under which it equals `float`.
#[inline(always)]
pub fn convert_to_integer<M: Arithmetic>(m: &mut M, float: M::Float) -> (M::Int, M::Bool) {
    let (is_integral, fits) = (m.is_integral(float), fits_integer(m, float));
    let is_exact = m.and(is_integral, fits);
    (m.truncate(float), is_exact)
}

/// Returns the integer that equals `float`, if there is one.
#[inline(always)]
pub fn float_to_integer(float: f64) -> Option<i64> {
    let (int, is_exact) = convert_to_integer(&mut Direct, float);
    if is_exact {
        return Some(int);
    }
    std::hint::cold_path();
    (float == i64::MIN as f64).then_some(i64::MIN)
}

/// The precondition of comparing `int` with a float by converting it: `int` is in `-2^53..2^53`.
#[inline(always)]
pub fn is_exact_as_float<M: Arithmetic>(m: &mut M, int: M::Int) -> M::Bool {
    let biased = m.offset(int, MAX_EXACT_INTEGER as u64);
    m.is_below(biased, 2 * MAX_EXACT_INTEGER)
}

/// Compares the mathematical values of `int` and `float`. Returns `None` if `float` is NaN.
#[inline]
fn compare_mixed(int: i64, float: f64) -> Option<Ordering> {
    // Rounding is monotonic, so it can only turn an inequality into a tie. `float` is then integral and within ±2^63.
    Some(match (int as f64).partial_cmp(&float)? {
        Ordering::Equal if !is_exact_as_float(&mut Direct, int) => i128::from(int).cmp(&(float as i128)),
        order => order,
    })
}

/// Returns `None` if `a` or `b` is not a number, and `Some(None)` if one is NaN.
#[inline(always)]
pub fn compare_numbers<N: Numeric>(a: N, b: N) -> Option<Option<Ordering>> {
    Some(match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        (Some(a), None) => compare_mixed(a, b.as_float()?),
        (None, Some(b)) => compare_mixed(b, a.as_float()?).map(Ordering::reverse),
        (None, None) => a.as_float()?.partial_cmp(&b.as_float()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_comparison_is_exact() {
        assert_eq!(compare_mixed((1 << 53) + 1, 2f64.powi(53)), Some(Ordering::Greater));
        assert_eq!(compare_mixed(i64::MAX, 2f64.powi(63)), Some(Ordering::Less));
        assert_eq!(compare_mixed(0, f64::NAN), None);
    }

    #[test]
    fn conversion_accepts_exactly_the_integral_floats_in_range() {
        let limit = 2f64.powi(63);
        let accepted = [-limit, -0.0, -3.0, limit.next_down()].map(float_to_integer);
        assert_eq!(accepted, [i64::MIN, 0, -3, i64::MAX - 1023].map(Some));
        assert_eq!([limit, (-limit).next_down(), -0.5, f64::INFINITY, f64::NAN].map(float_to_integer), [None; 5]);
    }
}
