//! The bounds of a numeric `for` loop.
//!
//! An integer loop computes its last index on entry and ends when the index equals it, so the index never wraps.

use super::{Arithmetic, Direct, Numeric};

/// Rounds the float limit of an integer loop towards the indices that the loop visits.
#[inline(always)]
pub fn round_limit<M: Arithmetic>(m: &mut M, limit: M::Float, is_ascending: M::Bool) -> M::Float {
    match m.get_known_bool(is_ascending) {
        Some(true) => m.floor(limit),
        Some(false) => m.ceil(limit),
        None => {
            let (down, up) = (m.floor(limit), m.ceil(limit));
            m.select(is_ascending, down, up)
        }
    }
}

/// The iteration space of `for i = first, limit, step` over integers.
pub struct IntegerLoop<M: Arithmetic> {
    first: M::Int,
    limit: M::Int,
    step: M::Int,
    /// The unsigned distance from `first` to `limit`, unless the loop is empty.
    span: M::Int,
    /// The unsigned magnitude of `step`.
    stride: M::Int,
    /// Whether the trip count is zero.
    pub is_empty: M::Bool,
}

impl<M: Arithmetic> IntegerLoop<M> {
    /// `step` is not zero, and `is_ascending` is `step > 0`.
    #[inline(always)]
    pub fn new(m: &mut M, first: M::Int, limit: M::Int, step: M::Int, is_ascending: M::Bool) -> Self {
        let (low, high) = (m.select_int(is_ascending, first, limit), m.select_int(is_ascending, limit, first));
        let (span, stride) = (m.int_sub(high, low), m.int_abs(step));
        Self { first, limit, step, span, stride, is_empty: m.int_less(high, low) }
    }

    /// Returns the dividend and divisor that [`IntegerLoop::compute_last_index`] passes to
    /// [`Arithmetic::unsigned_div`], or `None` if the step is known to be ±1 and it does not divide.
    #[inline(always)]
    pub fn get_division(&self, m: &M) -> Option<(M::Int, M::Int)> {
        (m.get_known_int(self.stride) != Some(1)).then_some((self.span, self.stride))
    }

    /// The index of the last iteration, if the loop is not empty.
    #[inline(always)]
    pub fn compute_last_index(&self, m: &mut M) -> M::Int {
        let Some((span, stride)) = self.get_division(m) else { return self.limit };
        let step_count = m.unsigned_div(span, stride);
        let distance = m.int_mul(step_count, self.step);
        m.int_add(self.first, distance)
    }
}

/// Returns the last index of an integer loop with any numeric `limit`, or `None` if it is empty. `step` is not zero.
#[inline(always)]
pub fn get_last_index(first: i64, limit: impl Numeric, step: i64) -> Option<i64> {
    let is_ascending = step > 0;
    let limit = limit.as_int().or_else(|| {
        // As in `lua5.4`, a NaN is below every integer.
        let float = limit.as_float()?.max(f64::NEG_INFINITY);
        let excludes_all = if is_ascending { float < i64::MIN as f64 } else { float >= i64::MAX as f64 };
        // The cast saturates.
        (!excludes_all).then(|| round_limit(&mut Direct, float, is_ascending) as i64)
    })?;
    let bounds = IntegerLoop::new(&mut Direct, first, limit, step, is_ascending);
    (!bounds.is_empty).then(|| bounds.compute_last_index(&mut Direct))
}

/// Whether a float loop runs its body with `index`.
#[inline(always)]
pub fn float_loop_continues<M: Arithmetic>(m: &mut M, index: M::Float, limit: M::Float, step: M::Float) -> M::Bool {
    let zero = m.constant(0.0);
    let (is_ascending, is_below, is_above) =
        (m.less(zero, step), m.less_or_equal(index, limit), m.less_or_equal(limit, index));
    m.select_bool(is_ascending, is_below, is_above)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeral::Number::{Float, Int};

    #[test]
    fn a_loop_ends_without_wrapping() {
        assert_eq!(get_last_index(1, Int(10), 4), Some(9));
        assert_eq!(get_last_index(i64::MIN, Float(1e300), i64::MAX), Some(i64::MAX - 1));
        assert_eq!(get_last_index(i64::MIN, Float(-1e300), 1), None);
        assert_eq!(get_last_index(5, Float(0.5), -2), Some(1));
        assert_eq!(get_last_index(i64::MAX, Int(i64::MIN), i64::MIN), Some(-1));
    }
}
