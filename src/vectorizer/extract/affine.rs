//! Integers that step by a constant from one iteration to the next, and how long a test of one keeps holding.

use super::{Body, Leaf, Limit};
use crate::ir::{BinaryOp, CompareOp, Op, UnaryOp, Value};

/// How many operations an address may be made of.
const MAX_OPERATIONS: usize = 64;

/// Larger steps would make the arithmetic on limits overflow, and no array has them.
pub const MAX_STEP: u64 = 1 << 31;

/// `step * iteration + constant + the sum of terms`, wrapping.
#[derive(Clone, Default, Debug)]
pub struct Affine {
    pub step: i64,
    pub constant: i64,
    /// Values that do not vary, in order, with their factors.
    pub terms: Vec<(Value, i64)>,
}

impl Body<'_> {
    pub(super) fn linear(&mut self, value: Value) -> Option<Affine> {
        let (mut sum, mut pending, mut budget) = (Affine::default(), vec![(value, 1i64)], MAX_OPERATIONS);
        while let Some((value, factor)) = pending.pop() {
            budget = budget.checked_sub(1)?;
            let varies = self.varies(value);
            let constant = |value| self.b.as_int(value);
            match *self.b.op(value) {
                Op::Constant(bits) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as i64)),
                Op::Binary { op: BinaryOp::Add, left, right } if varies || constant(right).is_some() => {
                    pending.extend([(left, factor), (right, factor)]);
                }
                _ if !varies => match sum.terms.iter_mut().find(|term| term.0 == value) {
                    Some(term) => term.1 = term.1.wrapping_add(factor),
                    None => sum.terms.push((value, factor)),
                },
                Op::Binary { op: BinaryOp::Sub, left, right } => {
                    pending.extend([(left, factor), (right, factor.wrapping_neg())]);
                }
                Op::Binary { op: op @ (BinaryOp::Mul | BinaryOp::Shl), left, right } => {
                    pending.push((left, op.evaluate(factor as u64, constant(right)? as u64) as i64));
                }
                Op::Unary { op: UnaryOp::Neg, value } => pending.push((value, factor.wrapping_neg())),
                _ if matches!(self.leaves.get(&value), Some(Leaf::Iteration)) => {
                    sum.step = sum.step.wrapping_add(factor)
                }
                _ => return None,
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        sum.terms.sort();
        (sum.step.unsigned_abs() <= MAX_STEP).then_some(sum)
    }

    /// Its value in the first iteration.
    pub(super) fn start(&mut self, linear: &Affine) -> Value {
        let constant = self.b.int(linear.constant);
        linear.terms.iter().fold(constant, |sum, &(term, factor)| {
            let scaled = self.b.binary_imm(BinaryOp::Mul, term, factor);
            self.b.add(sum, scaled)
        })
    }

    /// If `condition` compares a stepping integer with a fixed one: a number of leading iterations in all of which it
    /// holds. The number may be too low, and negative.
    pub(super) fn iterations_while(&mut self, condition: Value) -> Option<Limit> {
        use CompareOp::*;
        let Op::Compare { op: op @ (Ne | Lt | Le | Below | BelowEq), left, right } = *self.b.op(condition) else {
            return None;
        };
        let is_left = self.varies(left);
        let (stepping, bound) = if is_left { (left, right) } else { (right, left) };
        let linear = self.linear(stepping).filter(|linear| linear.step != 0)?;
        if self.varies(bound) {
            return None;
        }
        let (start, rises) = (self.start(&linear), linear.step > 0);
        let b = &mut *self.b;
        let (zero, most) = (b.int(0), b.int(i64::MAX));
        // Moving away from the bound, it holds until it wraps.
        let end = match op {
            _ if op == Ne || rises == is_left => bound,
            Lt | Le => b.int(if rises { i64::MAX } else { i64::MIN }),
            _ => b.int(if rises { -1 } else { 0 }),
        };
        let mut distance = if rises { b.sub(end, start) } else { b.sub(start, end) };
        if op != Ne {
            // Once the test holds at the start, the distance is an unsigned number.
            let (is_huge, holds) =
                (b.lt(distance, zero), if is_left { b.compare(op, start, bound) } else { b.compare(op, bound, start) });
            distance = b.select(is_huge, most, distance);
            distance = b.select(holds, distance, zero);
        }
        let count = b.binary_imm(BinaryOp::FloorDiv, distance, linear.step.abs());
        let travelled = b.binary_imm(BinaryOp::Mul, count, linear.step);
        let reached = b.add(start, travelled);
        let still_holds = if is_left { b.compare(op, reached, bound) } else { b.compare(op, bound, reached) };
        let one_more = b.bool_to_int(still_holds);
        let further = b.add(count, one_more);
        Some(Limit { count, exact: b.max(count, further), exit: None })
    }
}
