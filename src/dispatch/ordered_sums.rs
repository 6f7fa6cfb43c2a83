//! Ordered floating-point sums. The kernel computes the terms, a batch at a time, and this module adds them in order.

use std::cell::RefCell;
use std::ops::Range;

use super::with_scratch;
use crate::ir::kernel::{OrderedSums, Term};

/// The terms of this many iterations stay in the L1 cache. It is a multiple of every vectorization factor.
const BATCH_LENGTH: usize = 256;

thread_local! {
    static TERMS: RefCell<Vec<[f64; BATCH_LENGTH]>> = RefCell::default();
}

/// Calls `run_kernel` on `iterations`, with a buffer for each term in `arguments`, and adds the terms to `totals`. Both
/// return the first iteration that did not run.
///
/// The first `repeated_count` iterations have been added before. If there are any, `iterations` is one vector iteration.
pub fn run_with_sums(
    sums: &OrderedSums,
    arguments: &mut [u64],
    totals: &mut [u64],
    iterations: Range<i64>,
    repeated_count: usize,
    mut run_kernel: impl FnMut(&[u64], Range<i64>) -> i64,
) -> i64 {
    if sums.is_empty() {
        return run_kernel(arguments, iterations);
    }
    with_scratch(&TERMS, |columns| {
        columns.resize_with(OrderedSums::MAX_TERMS, || [0.0; BATCH_LENGTH]);
        for start in iterations.clone().step_by(BATCH_LENGTH) {
            for (term, column) in sums.0.iter().flatten().zip(&mut *columns) {
                let first = column.as_mut_ptr().expose_provenance() as u64;
                arguments[term.parameter] = first.wrapping_sub((start as u64).wrapping_mul(8));
            }
            let end = iterations.end.min(start.saturating_add(BATCH_LENGTH as i64));
            let reached = run_kernel(arguments, start..end);
            let row_count = (reached - start) as usize;
            add_terms(sums, columns, repeated_count.min(row_count)..row_count, totals);
            if reached < end {
                return reached;
            }
        }
        iterations.end
    })
}

fn add_terms(sums: &OrderedSums, mut columns: &[[f64; BATCH_LENGTH]], rows: Range<usize>, totals: &mut [u64]) {
    for (terms, total) in sums.0.iter().zip(totals) {
        let add = |sum: f64, term: &Term, value: f64| if term.subtracts { sum - value } else { sum + value };
        let sum = match &terms[..] {
            [Term { subtracts: false, .. }] => {
                columns[0][rows.clone()].iter().fold(f64::from_bits(*total), |a, b| a + b)
            }
            _ => rows.clone().fold(f64::from_bits(*total), |sum, row| {
                terms.iter().zip(columns).fold(sum, |sum, (term, column)| add(sum, term, column[row]))
            }),
        };
        (*total, columns) = (sum.to_bits(), &columns[terms.len()..]);
    }
}
