//! Loop predication: replaces a range check on `a * index + b` in a loop by checks of its two ends before the loop.
//!
//! The values between the ends are in range only if the expression does not wrap on the way, which is checked too.
//! Loops that can be left early keep their checks, since their last index is often far beyond their data.

use super::licm::Hoisting;
use crate::ir::{BinaryOp, Block, CompareOp, Exit, HOISTED, Op, Terminator, UnaryOp, Value};

/// How deep an affine expression may be.
const DEPTH: u32 = 8;
/// Slopes and spans below this have a product that cannot wrap.
const SMALL: i64 = 1 << 31;

pub struct Induction {
    index: Value,
    first: Value,
    step: Value,
    end: End,
}

#[derive(Clone, Copy)]
enum End {
    /// The index takes this value last.
    Last(Value),
    /// The loop goes on to `body` while `condition`, which compares the index with `bound`, holds.
    While { condition: Value, bound: Value, inclusive: bool, body: Block },
}

/// How much an expression grows with the index.
#[derive(Clone, Copy)]
enum Slope {
    Constant(i64),
    /// It does not change in the loop, but is known only at run time.
    Invariant,
}

impl Induction {
    /// What each iteration adds to a parameter of the header.
    pub fn stride(h: &Hoisting, param: Value) -> Option<Value> {
        let (left, right) = h.b.as_binary(h.forest.carried(h.b, h.at, param)?, BinaryOp::Add)?;
        (left == param && h.is_invariant(right)).then_some(right)
    }

    pub fn find(h: &Hoisting) -> Option<Self> {
        let the_loop = &h.forest.loops[h.at];
        let leaves = |block: &&Block| {
            let stays = |to: Block| h.forest.contains(h.at, to) || h.b[to].cold;
            !h.b[**block].terminator.edges().iter().all(|edge| stays(edge.block))
        };
        let counter = h.forest.counter(h.b, h.cfg, h.definitions, h.at);
        let (test, index, step, end) = match counter {
            Some(counter) => (counter.test, counter.index, counter.step, End::Last(counter.last)),
            None => h.forest.spine(h.cfg, h.at).find_map(|test| Self::tested_at(h, test))?,
        };
        let position = h.b[the_loop.header].params.iter().position(|&param| param == index)?;
        let first = h.b[h.preheader].terminator.edges()[0].args[position];
        the_loop.blocks.iter().filter(leaves).all(|&block| block == test).then_some(Self { index, first, step, end })
    }

    fn tested_at(h: &Hoisting, test: Block) -> Option<(Block, Value, Value, End)> {
        let Terminator::Branch { condition, ref if_true, ref if_false, .. } = h.b[test].terminator else { return None };
        let Op::Compare { op: op @ (CompareOp::Lt | CompareOp::Le), left, right } = *h.b.op(condition) else {
            return None;
        };
        let (index, bound, rises) = if h.is_invariant(right) { (left, right, true) } else { (right, left, false) };
        let (step, body) = (Self::stride(h, index)?, if_true.block);
        let stride = h.b.as_int(step).filter(|stride| (1..SMALL).contains(&stride.wrapping_abs()))?;
        let is_test =
            h.is_invariant(bound) && !h.forest.contains(h.at, if_false.block) && h.cfg.predecessors(body).len() == 1;
        let end = End::While { condition, bound, inclusive: op == CompareOp::Le, body };
        (is_test && rises == (stride > 0)).then_some((test, index, step, end))
    }

    fn slope(&self, h: &Hoisting, value: Value, depth: u32) -> Option<Slope> {
        if value == self.index || h.is_invariant(value) {
            return Some(Slope::Constant((value == self.index).into()));
        }
        let slope = |operand| self.slope(h, operand, depth.checked_sub(1)?);
        let (op, left, right) = match *h.b.op(value) {
            Op::Binary { op: op @ (BinaryOp::Add | BinaryOp::Sub), left, right } => (op, slope(left)?, slope(right)?),
            Op::Unary { op: UnaryOp::Neg, value } => (BinaryOp::Sub, Slope::Constant(0), slope(value)?),
            Op::Binary { op: op @ (BinaryOp::Mul | BinaryOp::Shl), left, right } => {
                let swaps = op == BinaryOp::Mul && h.is_invariant(left);
                let (varying, factor) = if swaps { (right, left) } else { (left, right) };
                let factor = h.is_invariant(factor).then(|| h.b.as_int(factor))?;
                (op, slope(varying)?, factor.map_or(Slope::Invariant, Slope::Constant))
            }
            _ => return None,
        };
        Some(match (left, right) {
            (Slope::Constant(a), Slope::Constant(b)) => Slope::Constant(op.evaluate(a as u64, b as u64) as i64),
            _ => Slope::Invariant,
        })
    }

    /// Emits `value` as it is when the index is `at`.
    fn value_at(&self, h: &mut Hoisting, value: Value, at: Value) -> Value {
        if value == self.index || h.is_invariant(value) {
            return if value == self.index { at } else { value };
        }
        let mut op = h.b.op(value).clone();
        op.map_operands(|operand| self.value_at(h, operand, at));
        h.b.emit(op)
    }

    /// Emits the last index for which the body runs, and whether it never runs.
    fn last(&self, h: &mut Hoisting, conditions: &mut Vec<Value>) -> (Value, Value) {
        let (condition, bound, inclusive) = match self.end {
            End::Last(last) => return (last, h.b.bool(false)),
            End::While { condition, bound, inclusive, .. } => (condition, bound, inclusive),
        };
        let stride = h.b.as_int(self.step).expect("a tested index has a constant step");
        let furthest = h.b.binary_imm(BinaryOp::Sub, bound, if inclusive { 0 } else { stride.signum() });
        let span = h.b.sub(furthest, self.first);
        let excess = h.b.floor_mod(span, self.step);
        let last = h.b.sub(furthest, excess);
        // Neither the span nor the step past the last index may wrap.
        let (zero, beyond) = (h.b.int(0), h.b.add(last, self.step));
        for (low, high) in [(zero, span), (last, beyond)] {
            conditions.push(if stride > 0 { h.b.le(low, high) } else { h.b.le(high, low) });
        }
        let runs = self.value_at(h, condition, self.first);
        (last, h.b.not(runs))
    }

    /// Moves `guard`, which is in `block`, to the preheader if it is a range check.
    pub fn hoist(&self, h: &mut Hoisting, block: Block, guard: Value, exit: Exit) {
        let Op::Guard { condition, .. } = *h.b.op(guard) else { return };
        let Op::Compare { op, left, right } = *h.b.op(condition) else { return };
        let order = match op {
            CompareOp::Lt | CompareOp::Le => CompareOp::Le,
            CompareOp::Below | CompareOp::BelowEq => CompareOp::BelowEq,
            _ => return,
        };
        let (varying, limit) = if h.is_invariant(right) { (left, right) } else { (right, left) };
        let in_body = !matches!(self.end, End::While { body, .. } if !h.cfg.dominates(body, block));
        let usable = in_body && h.is_invariant(limit) && !h.is_invariant(varying);
        let Some(slope) = self.slope(h, varying, DEPTH).filter(|_| usable) else { return };
        let known = match (slope, h.b.as_int(self.step)) {
            (Slope::Constant(slope), _) if slope.unsigned_abs() >= SMALL as u64 => return,
            (Slope::Constant(slope), Some(stride)) => Some((slope, stride)),
            _ if order == CompareOp::BelowEq && varying == left => None,
            _ => return,
        };

        h.b.set_origin(h.b[guard].origin | HOISTED);
        let mut conditions = Vec::new();
        let (last, never_runs) = self.last(h, &mut conditions);
        let [start, finish] = [self.first, last].map(|at| self.value_at(h, varying, at));
        if let Some((slope, stride)) = known {
            let (low, high) = if (slope > 0) == (stride > 0) { (start, finish) } else { (finish, start) };
            conditions.push(h.b.compare(order, low, high));
            conditions.push(if varying == left { h.b.compare(op, high, limit) } else { h.b.compare(op, limit, low) });
            if slope.abs() > 1 {
                let span = if stride > 0 { h.b.sub(last, self.first) } else { h.b.sub(self.first, last) };
                conditions.push(h.b.compare_imm(CompareOp::BelowEq, span, (u64::MAX / slope.unsigned_abs()) as i64));
            }
        } else {
            let (zero, after_first) = (h.b.int(0), h.b.binary_imm(BinaryOp::Add, self.first, 1));
            let second = self.value_at(h, varying, after_first);
            let (upper, lower) = (h.b.max(self.first, last), h.b.min(self.first, last));
            let (slope, span) = (h.b.sub(second, start), h.b.sub(upper, lower));
            for size in [h.b.abs(slope), span] {
                conditions.push(h.b.compare_imm(CompareOp::Below, size, SMALL));
            }
            conditions.extend([h.b.le(zero, limit), h.b.compare(op, start, limit), h.b.compare(op, finish, limit)]);
        }
        let mut token = h.b.always();
        for condition in conditions {
            let condition = h.b.or(condition, never_runs);
            let passed = h.b.guard(condition, exit);
            token = h.b.join(token, passed);
        }
        // With the test at the top, the index is in range only once it has passed.
        let mut tested = token;
        if let End::While { body, .. } = self.end {
            tested = h.b.create(Op::Pin, 0);
            h.b[body].insts.insert(0, tested);
            h.definitions.resize(h.b.value_count(), None);
            h.definitions[tested.index()] = Some(body);
        }
        h.b[guard].op = Op::Join { left: token, right: tested };
    }
}
