//! Range analysis of kernels, over the [`Interval`] domain.
//!
//! Back ends run it on the assumed ranges of the arguments, to choose narrow lanes. The dispatcher runs it on the actual
//! arguments, to bound the addresses of a load. A node's interval holds whenever its value affects a result.

use super::{Carried, Expr, Id, Kernel, Statement};
use crate::ir::{Interval, Type};

impl Kernel {
    /// The range of each node, given those of the parameters and of the iteration number. Only integers have one.
    pub fn ranges(&self, parameter: impl Fn(usize) -> Interval, iteration: Interval) -> Vec<Interval> {
        let mut ranges = vec![Interval::FULL; self.nodes.len()];
        self.find_ranges(&self.body, &mut ranges, &parameter, iteration);
        ranges
    }

    fn find_ranges(
        &self,
        body: &[Statement],
        ranges: &mut [Interval],
        parameter: &dyn Fn(usize) -> Interval,
        all: Interval,
    ) {
        for statement in body {
            match statement {
                Statement::Let(id) if self[*id].ty == Type::I64 => {
                    ranges[id.index()] = match self[*id].expr {
                        Expr::Parameter(index) => parameter(index),
                        Expr::Iteration => all,
                        expr => Self::range_of(expr, |operand| ranges[operand.index()]),
                    };
                }
                Statement::Loop(inner) => {
                    for &Carried { id, initial, last, .. } in &inner.carried {
                        if let Some(last) = last {
                            ranges[id.index()] = ranges[initial.index()].union(ranges[last.index()]).without_step();
                        }
                    }
                    self.find_ranges(&inner.body, ranges, parameter, all);
                    for result in &inner.results {
                        ranges[result.id.index()] = ranges[result.value.index()];
                    }
                }
                _ => {}
            }
        }
    }

    fn range_of(expr: Expr, range: impl Fn(Id) -> Interval) -> Interval {
        match expr {
            Expr::Constant(bits) => Interval::exactly(bits as i64),
            Expr::Unary(op, value) => range(value).apply_unary(op),
            Expr::Binary(op, left, right) => range(left).apply_binary(op, range(right)),
            Expr::Select { if_true, if_false, .. } => range(if_true).union(range(if_false)),
            Expr::Load { access, .. } => Interval::of_kind(access.kind),
            Expr::Bounded { value, limit } => {
                let (value, limit) = (range(value), range(limit));
                let allowed = Interval::new(0, limit.high.max(1) - 1);
                if limit.low < 0 || value.is_within(allowed) {
                    return value;
                }
                let low = value.low.clamp(0, allowed.high);
                Interval::new(low, value.high.clamp(low, allowed.high))
            }
            _ => Interval::FULL,
        }
    }
}
