//! Reductions. Each lane reduces its own iterations, and the lanes are combined after the last strip.

use super::Lowering;
use crate::backend::amd64::machine::{Base, Reg};
use crate::backend::amd64::mask::Mask;
use crate::backend::amd64::plan::{Plan, Width};
use crate::backend::amd64::vector::{Lanes, Vectors};
use crate::backend::amd64::{MOST_STRIPS, forms};
use crate::ir::kernel::{Id, Kernel, Reduction, Rule};
use crate::ir::{BinaryOp, Interval};

/// Where the workspace holds the lanes of a reduction.
#[derive(Clone, Copy, Debug)]
pub enum LaneState {
    /// One vector of signed partial results, written on return.
    Fold { op: BinaryOp, offset: i32, width: Width },
    /// Rows of one qword for each lane: the iteration that the lane picked, or -1, and then each of the values.
    /// The first two rows are read on entry.
    Pick { offset: i32 },
}

pub fn lay_out(kernel: &Kernel, plan: &Plan, out: &mut Vectors) -> Vec<LaneState> {
    let states = kernel.reductions.iter().map(|reduction| match *reduction {
        Reduction::Fold { op, value } => {
            let limit = i64::from(i32::MAX) / (MOST_STRIPS * out.part_count(Width::Dword)) as i64;
            let is_small = op == BinaryOp::Add && plan.range(value).is_within(Interval::new(-limit, limit));
            let width = if is_small { plan.width(value).max(Width::Dword) } else { Width::Qword };
            LaneState::Fold { op, offset: out.machine.reserve(out.isa.bytes()), width }
        }
        Reduction::Pick { .. } => LaneState::Pick { offset: out.machine.reserve(reduction.words() * out.strip * 8) },
    });
    states.collect()
}

/// A register for each fold, holding its identity.
pub fn initial_sums(states: &[LaneState], out: &mut Vectors) -> Vec<Reg> {
    let sums = states.iter().filter_map(|state| {
        let LaneState::Fold { op, width, .. } = *state else { return None };
        let identity = out.constant(width, Reduction::identity(op)?);
        Some(out.register(identity.parts[0]))
    });
    sums.collect()
}

pub fn save_sums(states: &[LaneState], mut sums: &[Reg], out: &mut Vectors) {
    for state in states {
        if let LaneState::Fold { offset, width, .. } = *state {
            out.save(offset, &Lanes::new(width, [sums[0]]));
            sums = &sums[1..];
        }
    }
}

impl Lowering<'_> {
    /// Takes this strip into each reduction, and returns the folds' new registers.
    pub(super) fn reductions(&mut self, states: &[LaneState], sums: &[Reg]) -> Vec<Reg> {
        let mut next = Vec::new();
        for (reduction, state) in self.kernel.reductions.iter().zip(states) {
            match (reduction, *state) {
                (Reduction::Fold { value, .. }, LaneState::Fold { op, width, .. }) => {
                    next.push(self.fold(op, *value, width, sums[next.len()]));
                }
                (Reduction::Pick { when, rule, values }, LaneState::Pick { offset }) => {
                    self.pick(*when, *rule, values, offset);
                }
                _ => unreachable!("states are laid out from the reductions"),
            }
        }
        next
    }

    fn fold(&mut self, op: BinaryOp, value: Id, width: Width, sum: Reg) -> Reg {
        let in_words = self.plan.width(value) == Width::Word && self.plan.fits_signed(value, Width::Word);
        let terms = if in_words && width == Width::Dword {
            let words = self.lanes(value, Width::Word);
            self.out.with_constant(forms::MULTIPLY_ADD_WORDS, &words, 1)
        } else {
            self.lanes(value, width)
        };
        // The running sum joins last, so that the next strip waits for one instruction only.
        let mut total = Lanes::new(width, [terms.parts[0]]);
        for &term in terms.parts[1..].iter().chain(&[sum.into()]) {
            total = self.out.arithmetic(op, &Lanes::new(width, [term]), &total, true);
        }
        self.out.register(total.parts[0])
    }

    /// A lane seldom finds a new best value, so the rows stay in memory and are written behind a branch.
    fn pick(&mut self, when: Id, rule: Option<Rule>, values: &[Id], offset: i32) {
        let (row_bytes, part_bytes) = (self.out.strip as i32 * 8, self.out.isa.bytes());
        let row = |index: usize| {
            let start = offset + index as i32 * row_bytes;
            (
                start,
                Lanes::new(
                    Width::Qword,
                    (start..start + row_bytes).step_by(part_bytes).map(|at| Base::Workspace.at(at)),
                ),
            )
        };
        let mut wins: Option<Mask> = rule.map(|rule| {
            let (left, right) = rule.order(self.lanes(values[0], Width::Qword), row(1).1);
            self.out.relation(rule.op, &left, &right, true)
        });
        if !self.is_true(when) {
            let wanted = self.mask(when, Width::Qword);
            wins = Some(wins.map_or(wanted.clone(), |wins| self.out.both(&wins, &wanted)));
        }
        let any = wins.as_ref().map(|wins| self.out.any(wins));
        let (scope, done) = (self.out.machine.scope(), self.out.machine.block([]));
        if let Some(any) = any {
            self.out.machine.jump_if(any.opposite(), done, &[]);
        }
        let first = self.out.broadcast(Width::Qword, self.iteration);
        let steps = self.out.table(Width::Qword, |lane| lane as i64);
        let mut news = vec![self.out.add(&first, &steps)];
        news.extend(values.iter().map(|&value| self.lanes(value, Width::Qword)));
        for (index, new) in news.into_iter().enumerate() {
            let (start, old) = row(index);
            let kept = wins.as_ref().map_or(new.clone(), |wins| self.out.select(wins, &new, &old));
            self.out.save(start, &kept);
        }
        self.out.machine.jump(done, &[]);
        self.out.machine.leave(scope);
        self.out.machine.enter(done);
    }
}
