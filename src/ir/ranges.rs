//! Interval analysis of SSA functions, over the [`Interval`] domain. It bounds each integer by its operands, by loop
//! counts, and by the dominating guards and branches.
//!
//! The bounds hold for the function as it stands. An instruction that is moved up may leave them.

use smallvec::SmallVec;

use super::BinaryOp::*;
use super::{Block, Cfg, CompareOp, Counter, Function, Interval, LoopForest, Op, Terminator, Type, Value};

/// A loop's parameters start at their entry values and widen each round. After this many rounds they are unknown.
const ROUNDS: usize = 6;
/// A query reads only a value's latest facts, which keeps the analysis linear.
const FACTS_READ: usize = 24;
/// The bounds that a growing range widens to.
const THRESHOLDS: [i64; 4] = [i64::MIN, -1, 0, i64::MAX];

/// Moves each bound of `assumed` that `seen` exceeds to the next threshold.
fn widen_to_thresholds(assumed: Interval, seen: Interval) -> Interval {
    let below = THRESHOLDS.into_iter().rfind(|&bound| bound <= seen.low).filter(|_| seen.low < assumed.low);
    let above = THRESHOLDS.into_iter().find(|&bound| bound >= seen.high).filter(|_| seen.high > assumed.high);
    Interval::new(below.unwrap_or(assumed.low), above.unwrap_or(assumed.high))
}

/// The moment before the instruction at `index` in `block`.
#[derive(Clone, Copy)]
pub struct Point {
    pub block: Block,
    pub index: usize,
}

impl Point {
    pub fn start(block: Block) -> Self {
        Self { block, index: 0 }
    }

    pub fn end(block: Block) -> Self {
        Self { block, index: usize::MAX }
    }
}

pub struct Ranges<'a> {
    cfg: &'a Cfg,
    ranges: Vec<Interval>,
    /// For each value, tighter bounds and the points from which they hold.
    facts: Vec<SmallVec<(Point, Interval), 1>>,
}

impl<'a> Ranges<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg) -> Self {
        let exact = |index| function.as_int(Value::new(index)).map_or(Interval::FULL, Interval::exactly);
        let ranges = (0..function.value_count()).map(exact).collect();
        let mut this = Self { cfg, ranges, facts: vec![SmallVec::new(); function.value_count()] };
        let (mut counters, definitions) = (vec![None; function.value_count()], cfg.definitions(function));
        let forest = LoopForest::new(function, cfg);
        for counter in (0..forest.loops.len()).filter_map(|at| forest.counter(function, cfg, &definitions, at)) {
            counters[counter.index.index()] = Some(counter);
        }
        let mut carried = vec![None; function.value_count()];
        for round in 0..=ROUNDS {
            this.facts.iter_mut().for_each(SmallVec::clear);
            for &block in cfg.order() {
                this.enter(function, block, &counters, &carried);
                this.walk(function, block);
            }
            if !this.widen(function, &counters, &mut carried, round + 1 == ROUNDS) {
                break;
            }
        }
        this
    }

    /// The bounds of `value` wherever it is used.
    pub fn of(&self, value: Value) -> Interval {
        self.ranges.get(value.index()).copied().unwrap_or(Interval::FULL)
    }

    /// The bounds of `value` at `point`.
    pub fn at(&self, value: Value, point: Point) -> Interval {
        let facts = self.facts.get(value.index()).map_or(&[][..], |facts| facts);
        let reached = facts.partition_point(|fact| self.cfg.position(fact.0.block) <= self.cfg.position(point.block));
        let holds = |from: Point| {
            if from.block == point.block {
                from.index <= point.index
            } else {
                self.cfg.dominates(from.block, point.block)
            }
        };
        let known = facts[..reached].iter().rev().take(FACTS_READ).filter(|fact| holds(fact.0));
        known.fold(self.of(value), |range, fact| range.intersect(fact.1))
    }

    /// The value of `condition` at `point`, if bounds settle it.
    pub fn decide(&self, function: &Function, condition: Value, point: Point) -> Option<bool> {
        let Op::Compare { op, left, right } = *function.op(condition) else { return None };
        self.at(left, point).decide_comparison(op, self.at(right, point))
    }

    /// Visits each argument that `from` passes to `to`, with its parameter and bounds.
    fn arguments(&self, function: &Function, from: Block, to: Block, mut visit: impl FnMut(usize, Interval)) {
        for edge in function[from].terminator.edges().into_iter().filter(|edge| edge.block == to) {
            let taken = match function[from].terminator {
                Terminator::Branch { condition, ref if_true, .. } => Some((condition, std::ptr::eq(edge, if_true))),
                _ => None,
            };
            let point = Point::end(from);
            let implied = taken.and_then(|(condition, holds)| self.implied(function, condition, holds, point));
            for (position, &arg) in edge.args.iter().enumerate() {
                let facts = implied.iter().flatten().filter(|fact| fact.0 == arg);
                visit(position, facts.fold(self.at(arg, point), |range, fact| range.intersect(fact.1)));
            }
        }
    }

    fn enter(&mut self, function: &Function, block: Block, counters: &[Option<Counter>], carried: &[Option<Interval>]) {
        let (params, predecessors) = (&function[block].params, self.cfg.predecessors(block));
        let mut seen: Vec<Option<Interval>> = params.iter().map(|param| carried[param.index()]).collect();
        for &from in predecessors.iter().filter(|&&from| !self.cfg.is_backward(from, block)) {
            self.arguments(function, from, block, |position, range| {
                seen[position] = Some(seen[position].map_or(range, |seen| seen.union(range)));
            });
        }
        for (param, first) in params.iter().zip(seen) {
            // The fixed-point test compares only bounds, so a parameter must have no step.
            let first = first.map_or(Interval::FULL, Interval::without_step);
            self.ranges[param.index()] = counters[param.index()].map_or(first, |Counter { last, step, .. }| {
                let last = self.at(last, Point::start(block));
                match function.as_int(step) {
                    Some(1..) => Interval::new(first.low, last.high.max(first.high)),
                    Some(..=-1) => Interval::new(last.low.min(first.low), first.high),
                    _ => first.union(last).without_step(),
                }
            });
        }
        if let [from] = *predecessors
            && let Terminator::Branch { condition, ref if_true, .. } = function[from].terminator
        {
            self.assume(function, condition, if_true.block == block, Point::start(block));
        }
    }

    fn walk(&mut self, function: &Function, block: Block) {
        for (index, &inst) in function[block].insts.iter().enumerate() {
            match *function.op(inst) {
                Op::Guard { condition, .. } => {
                    self.assume(function, condition, true, Point { block, index: index + 1 })
                }
                ref op if function.ty(inst) == Type::I64 => {
                    self.ranges[inst.index()] = self.result(op, Point { block, index });
                }
                _ => {}
            }
        }
    }

    fn result(&self, op: &Op, point: Point) -> Interval {
        match *op {
            Op::Copy { value } => self.at(value, point),
            Op::Binary { op, left, right } => {
                let (left, right) = (self.at(left, point), self.at(right, point));
                let may_divide_by_zero = matches!(op, FloorDiv | FloorMod) && Interval::exactly(0).is_within(right);
                if may_divide_by_zero { Interval::FULL } else { left.apply_binary(op, right) }
            }
            Op::Select { if_true, if_false, .. } => self.at(if_true, point).union(self.at(if_false, point)),
            Op::Load { place, .. } => Interval::of_kind(place.kind),
            Op::Unary { op, value } => self.at(value, point).apply_unary(op),
            _ => Interval::FULL,
        }
    }

    /// The bounds of a comparison's operands, given its result.
    fn implied(&self, function: &Function, condition: Value, holds: bool, at: Point) -> Option<[(Value, Interval); 2]> {
        let Op::Compare { op, left, right } = *function.op(condition) else { return None };
        let (op, left, right) = if holds { (op, left, right) } else { (op.opposite()?, right, left) };
        let (a, b) = (self.at(left, at), self.at(right, at));
        let gap = i64::from(matches!(op, CompareOp::Lt | CompareOp::Below));
        let (lower, upper) = match op {
            CompareOp::Eq => (b, a),
            CompareOp::Ne if b.low == b.high && a.low == b.low => (Interval::new(a.low.saturating_add(1), a.high), b),
            CompareOp::Ne if b.low == b.high && a.high == b.low => (Interval::new(a.low, a.high.saturating_sub(1)), b),
            CompareOp::Lt | CompareOp::Le => (
                Interval::new(i64::MIN, b.high.saturating_sub(gap)),
                Interval::new(a.low.saturating_add(gap), i64::MAX),
            ),
            CompareOp::Below | CompareOp::BelowEq if b.low >= 0 => {
                (Interval::new(0, b.high - gap), Interval::new(a.low.max(0).saturating_add(gap), i64::MAX))
            }
            _ => return None,
        };
        Some([(left, lower), (right, upper)])
    }

    fn assume(&mut self, function: &Function, condition: Value, holds: bool, from: Point) {
        for (value, range) in self.implied(function, condition, holds, from).into_iter().flatten() {
            let range = self.at(value, from).intersect(range);
            // A bound on `x + c` is one on `x`, unless taking `c` away again wraps.
            let inner =
                function.as_binary_imm(value, Add).map(|(x, c)| (x, range.apply_binary(Sub, Interval::exactly(c))));
            for (value, range) in [(value, range)].into_iter().chain(inner) {
                if !self.of(value).is_within(range) {
                    self.facts[value.index()].push((from, range));
                }
            }
        }
    }

    /// Makes room for what the edges around cycles carry. Returns whether anything had to grow.
    fn widen(
        &self,
        function: &Function,
        counters: &[Option<Counter>],
        carried: &mut [Option<Interval>],
        give_up: bool,
    ) -> bool {
        let mut grew = false;
        for &block in self.cfg.order() {
            let predecessors = self.cfg.predecessors(block).iter();
            for &from in predecessors.filter(|&&from| self.cfg.is_backward(from, block)) {
                self.arguments(function, from, block, |position, seen| {
                    let param = function[block].params[position];
                    let fits = seen.is_within(self.of(param));
                    if function.ty(param) == Type::I64 && counters[param.index()].is_none() && (give_up || !fits) {
                        let assumed = carried[param.index()].map_or(self.of(param), |wide| wide.union(self.of(param)));
                        // The first step is exact, which settles a remainder or a mask at its true bounds.
                        let wider = if carried[param.index()].is_none() {
                            assumed.union(seen)
                        } else {
                            widen_to_thresholds(assumed, seen)
                        };
                        carried[param.index()] = Some(if give_up { Interval::FULL } else { wider });
                        grew |= !fits;
                    }
                });
            }
        }
        grew
    }
}
