//! The abstract domain of strided intervals, with the transfer function of each integer operation.
//!
//! The range analyses of SSA functions and of kernels both use it, and differ only in how they traverse the code.

use super::{BinaryOp, CompareOp, MemoryKind, Type, UnaryOp};

/// The signed integers from `low` to `high`, inclusive, that differ from `low` by a multiple of `step`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
    /// If it is 0, the interval has one value.
    pub step: u64,
}

impl Interval {
    pub const FULL: Self = Self::new(i64::MIN, i64::MAX);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high, step: (low != high) as u64 }
    }

    pub const fn exactly(value: i64) -> Self {
        Self::new(value, value)
    }

    /// The signed integers of `bits` bits.
    pub const fn signed(bits: u32) -> Self {
        Self::new(i64::MIN >> (64 - bits), i64::MAX >> (64 - bits))
    }

    /// The unsigned integers of `bits` bits, which must be fewer than 64.
    pub const fn unsigned(bits: u32) -> Self {
        Self::new(0, i64::MAX >> (63 - bits))
    }

    /// The results of a load of `kind`.
    pub fn of_kind(kind: MemoryKind) -> Self {
        match kind.ty() {
            Type::I64 if !kind.is_signed() => Self::unsigned(kind.size() * 8),
            Type::I64 => Self::signed(kind.size() * 8),
            _ => Self::FULL,
        }
    }

    /// The interval between two exact results, or `FULL` if either wraps.
    fn from_wide_bounds(low: i128, high: i128, step: u64) -> Self {
        match (low.try_into(), high.try_into()) {
            (Ok(low), Ok(high)) => Self { low, high, step },
            _ => Self::FULL,
        }
    }

    /// All integers between the bounds.
    pub fn without_step(self) -> Self {
        Self::new(self.low, self.high)
    }

    /// Compares only the bounds, so it proves inclusion only if `other` has no step above 1.
    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The greatest common divisor of two steps.
    pub fn find_common_step(mut a: u64, mut b: u64) -> u64 {
        // Most steps are 1, and need no division.
        if a == 1 || b == 1 {
            return 1;
        }
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    pub fn union(self, other: Self) -> Self {
        let step = Self::find_common_step(Self::find_common_step(self.step, other.step), self.low.abs_diff(other.low));
        Self { low: self.low.min(other.low), high: self.high.max(other.high), step }
    }

    /// If the bounds are disjoint, the code is unreachable and any result is correct.
    pub fn intersect(self, other: Self) -> Self {
        let shared = Self::new(self.low.max(other.low), self.high.min(other.high));
        if shared.low <= shared.high { shared } else { self }
    }

    /// The smallest interval of the form `0..2^n` or `-2^n..2^n` that holds both.
    fn get_bitwise_hull(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        let mask = i64::MAX >> (high.max(!low).leading_zeros() - 1);
        Self::new(if low < 0 { !mask } else { 0 }, mask)
    }

    /// The results of `operation`, which must be monotonic in each operand while the other is fixed.
    fn apply_to_bounds(self, other: Self, step: u64, operation: impl Fn(i64, i64) -> i128) -> Self {
        let [[a, b], [c, d]] = [self.low, self.high].map(|x| [other.low, other.high].map(|y| operation(x, y)));
        let (low, high) = (a.min(b).min(c).min(d), a.max(b).max(c).max(d));
        Self::from_wide_bounds(low, high, if low == high { 0 } else { step })
    }

    fn multiply(self, other: Self) -> Self {
        let step = match (self.step, other.step) {
            (step, 0) => step.wrapping_mul(other.low.unsigned_abs()),
            (0, step) => step.wrapping_mul(self.low.unsigned_abs()),
            _ => 1,
        };
        self.apply_to_bounds(other, step, |a, b| i128::from(a) * i128::from(b))
    }

    /// The low six bits of a shift count.
    fn to_shift_count(self) -> Self {
        match self {
            Self { step: 0, low, .. } => Self::exactly(low & 63),
            _ if self.is_within(Self::new(0, 63)) => self,
            _ => Self::new(0, 63),
        }
    }

    /// The results of `op`, if it gives an `I64`.
    pub fn apply_unary(self, op: UnaryOp) -> Self {
        match op {
            UnaryOp::Neg => Self::exactly(0).apply_binary(BinaryOp::Sub, self),
            UnaryOp::Not => Self { low: !self.high, high: !self.low, step: self.step },
            UnaryOp::Abs if self.low > i64::MIN => Self::new(self.low.max(-self.high).max(0), self.high.max(-self.low)),
            UnaryOp::BoolToInt => Self::new(0, 1),
            _ => match op.extended_bits().map(Self::signed) {
                Some(extended) if self.is_within(extended) => self,
                extended => extended.unwrap_or(Self::FULL),
            },
        }
    }

    /// The results of `self op other`, other than the unspecified result of a division by zero.
    pub fn apply_binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        if self.step == 0 && other.step == 0 && !(matches!(op, FloorDiv | FloorMod) && other.low == 0) {
            return Self::exactly(op.evaluate(self.low as u64, other.low as u64) as i64);
        }
        let [low, high, other_low, other_high] = [self.low, self.high, other.low, other.high].map(i128::from);
        let (common_step, count) = (|| Self::find_common_step(self.step, other.step), other.to_shift_count());
        match op {
            Add => Self::from_wide_bounds(low + other_low, high + other_high, common_step()),
            Sub => Self::from_wide_bounds(low - other_high, high - other_low, common_step()),
            Mul => self.multiply(other),
            Shl if count.high < 63 => self.multiply(Self::new(1 << count.low, 1 << count.high)),
            Shl => self.apply_to_bounds(count, 1, |a, b| i128::from(a) << b),
            Shr if self.low < 0 && count.low > 0 => Self::unsigned(64 - count.low as u32),
            Shr if self.low < 0 => Self::FULL,
            Shr | Sar => self.apply_to_bounds(count, 1, |a, b| (a >> b).into()),
            FloorDiv if other.low > 0 => self.apply_to_bounds(other, 1, |a, b| a.div_euclid(b).into()),
            FloorDiv => Self::from_wide_bounds(-high.max(-low), high.max(-low), 1),
            FloorMod if other.low > 0 && self.low >= 0 => Self::new(0, self.high.min(other.high - 1)),
            FloorMod => Self::new(other.low.min(-1) + 1, other.high.max(1) - 1),
            Min => Self::new(self.low.min(other.low), self.high.min(other.high)),
            Max => Self::new(self.low.max(other.low), self.high.max(other.high)),
            And if self.low >= 0 && other.low >= 0 => Self::new(0, self.high.min(other.high)),
            And if self.low >= 0 || other.low >= 0 => Self::new(0, if self.low >= 0 { self.high } else { other.high }),
            And | Or | Xor => self.get_bitwise_hull(other),
            FAdd | FSub | FMul | FDiv => Self::FULL,
        }
    }

    /// The result of `self op other`, if it is the same for all values.
    pub fn decide_comparison(self, op: CompareOp, other: Self) -> Option<bool> {
        let is_nonnegative = self.low >= 0 && other.low >= 0;
        let always_holds = |op, a: Self, b: Self| match op {
            CompareOp::Eq => a.high <= b.low && b.high <= a.low,
            CompareOp::Ne => a.high < b.low || b.high < a.low,
            CompareOp::Lt => a.high < b.low,
            CompareOp::Le => a.high <= b.low,
            CompareOp::Below => is_nonnegative && a.high < b.low,
            CompareOp::BelowEq => is_nonnegative && a.high <= b.low,
            _ => false,
        };
        always_holds(op, self, other).then_some(true).or(always_holds(op.opposite()?, other, self).then_some(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGES: [i64; 12] = [i64::MIN, -(1 << 40), -129, -3, -1, 0, 1, 2, 8, 62, 1 << 33, i64::MAX];

    fn holds(range: Interval, value: u64) -> bool {
        let value = value as i64;
        Interval::exactly(value).is_within(range) && value.abs_diff(range.low).checked_rem(range.step).unwrap_or(0) == 0
    }

    /// Each range between two edges, with each edge that lies in it.
    fn samples() -> Vec<(Interval, u64)> {
        let ranges = EDGES.iter().flat_map(|&low| EDGES.map(|high| Interval::new(low, high)));
        let pairs = ranges.flat_map(|range| EDGES.map(|value| (range, value as u64)));
        pairs.filter(|&(range, value)| holds(range, value)).collect()
    }

    #[test]
    fn every_result_lies_in_its_range() {
        let samples = samples();
        for &(left, a) in &samples {
            for &op in
                UnaryOp::ALL.iter().filter(|op| op.signature().is_none_or(|types| types == (Type::I64, Type::I64)))
            {
                assert!(holds(left.apply_unary(op), op.evaluate(Type::I64, a)), "{op:?} {left:?}");
            }
            for &(right, b) in &samples {
                for &op in BinaryOp::ALL.iter().filter(|op| !op.is_float()) {
                    assert!(holds(left.apply_binary(op, right), op.evaluate(a, b)), "{op:?} {left:?} {right:?}");
                }
            }
        }
    }

    #[test]
    fn strided_operands_give_results_in_their_intervals() {
        let create = |low: i64, step: i64| {
            (
                Interval { low, high: low + 2 * step, step: step as u64 },
                [0, 1, 2].map(|index| (low + index * step) as u64),
            )
        };
        let operands: Vec<_> =
            [-70, -4, -1, 0, 3, 61].into_iter().flat_map(|low| [0, 1, 4, 6].map(|step| create(low, step))).collect();
        for (left, left_values) in &operands {
            for (right, right_values) in &operands {
                let union = left.union(*right);
                assert!(left_values.iter().chain(right_values).all(|&value| holds(union, value)), "{left:?} {right:?}");
                for (a, b) in left_values.iter().flat_map(|&a| right_values.map(|b| (a, b))) {
                    for &op in BinaryOp::ALL.iter().filter(|op| !op.is_float()) {
                        assert!(holds(left.apply_binary(op, *right), op.evaluate(a, b)), "{op:?} {left:?} {right:?}");
                    }
                    for op in [
                        CompareOp::Eq,
                        CompareOp::Ne,
                        CompareOp::Lt,
                        CompareOp::Le,
                        CompareOp::Below,
                        CompareOp::BelowEq,
                    ] {
                        assert_ne!(
                            left.decide_comparison(op, *right),
                            Some(!op.evaluate(a, b)),
                            "{op:?} {left:?} {right:?}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn addresses_keep_their_stride() {
        let scaled = Interval::new(0, 9).apply_binary(BinaryOp::Mul, Interval::exactly(56));
        assert_eq!(
            scaled.apply_binary(BinaryOp::Add, Interval::exactly(1000)),
            Interval { low: 1000, high: 1504, step: 56 }
        );
    }
}
