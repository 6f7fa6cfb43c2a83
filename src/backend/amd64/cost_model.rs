//! The SIMD cost model, from a kernel's operation counts.

use super::plan::{Plan, Shape, Width};
use crate::backend::{CostEstimate, CostPolicy, LoopContext, Rejection};
use crate::ir::kernel::{Expr, Kernel, LoopKernel, Statement};
use crate::ir::{BinaryOp, Interval};

/// A gather costs about as much as vectorizing this many operations saves.
const OPERATIONS_PER_GATHER: usize = 3;

/// The same for the ordered addition of one term of a float sum.
const OPERATIONS_PER_TERM: usize = 12;

/// A launch costs about as much as `LAUNCH_ITERATIONS` iterations of a loop with `SMALL_LOOP_OPERATIONS` operations.
const LAUNCH_ITERATIONS: usize = 24;
const SMALL_LOOP_OPERATIONS: usize = 32;

pub fn estimate_cost(kernel: &LoopKernel, context: LoopContext, policy: CostPolicy) -> Result<CostEstimate, Rejection> {
    let OperationCounts { operations, gathers, inner_loads, has_loops, .. } = OperationCounts::new(&kernel.kernel);
    if context.has_vectorized_inner_loop && inner_loads > 0 {
        Err(Rejection::InnerLoopIsBetter)
    } else if kernel.sums.count_terms() * OPERATIONS_PER_TERM > operations {
        Err(Rejection::OrderedFloatSum)
    } else if policy == CostPolicy::Always {
        Ok(CostEstimate::default())
    } else if gathers * OPERATIONS_PER_GATHER > operations {
        Err(Rejection::MostlyGathers)
    } else if has_loops {
        // An inner loop without varying loads cannot be slower, and its trip counts vary too much to compare timings.
        Ok(CostEstimate { min_iterations: 0, needs_measurement: inner_loads > 0 })
    } else {
        let min_iterations = LAUNCH_ITERATIONS * SMALL_LOOP_OPERATIONS / SMALL_LOOP_OPERATIONS.max(operations);
        Ok(CostEstimate { min_iterations: min_iterations as i64, needs_measurement: true })
    }
}

#[derive(Default)]
pub struct OperationCounts {
    /// The pure operations that differ between lanes, and the members that are loaded or stored a record at a time.
    operations: usize,
    /// The loads that read each lane separately.
    gathers: usize,
    /// The loads in inner loops that differ between lanes.
    inner_loads: usize,
    has_loops: bool,
    /// Whether a vector iteration might fail.
    pub may_end_early: bool,
}

impl OperationCounts {
    pub fn new(kernel: &Kernel) -> Self {
        let ranges = kernel.ranges(|_| Interval::FULL, Interval::FULL);
        let mut counts = Self { operations: kernel.stores.len(), ..Self::default() };
        counts.add_statements(kernel, &Plan::new(kernel, &ranges, Width::Dword), &kernel.body, false);
        counts
    }

    fn add_statements(&mut self, kernel: &Kernel, plan: &Plan, body: &[Statement], is_inner: bool) {
        for statement in body {
            match statement {
                Statement::Let(id) if plan.demand(*id) == 0 => {}
                Statement::Let(id) => match kernel[*id].expr {
                    Expr::Load { access, when } if plan.shape(access.address) != Shape::UNIFORM => {
                        let is_gather = plan.is_varying(access.address) || kernel.constant(when) != Some(1);
                        *if is_gather { &mut self.gathers } else { &mut self.operations } += 1;
                        self.inner_loads += usize::from(is_inner);
                    }
                    expr => {
                        self.operations += usize::from(plan.is_varying(*id));
                        self.may_end_early |= matches!(expr, Expr::Binary(BinaryOp::FloorDiv | BinaryOp::FloorMod, ..));
                    }
                },
                Statement::Fail { .. } | Statement::Poll { .. } => self.may_end_early = true,
                Statement::Loop(inner) => {
                    self.has_loops = true;
                    self.add_statements(kernel, plan, &inner.body, true);
                }
            }
        }
    }
}
