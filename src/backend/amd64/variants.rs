//! Compiles a kernel once for any arguments, and again for small ones if that lets it use narrower lanes.

use super::{Draft, Error, Isa};
use crate::backend::cpu::{Precondition, Variant};
use crate::ir::kernel::{Expr, Id, Kernel, Statement};
use crate::ir::{BinaryOp, Interval, Type};

/// What integer arguments are tried with, widest first: sums of them fit dwords, they fit words, and their products
/// with bytes do.
const SIZES: [Interval; 3] = [Interval::signed(30), Interval::signed(15), Interval::new(0, 256)];

/// A variant for small arguments also takes the iteration's number to be small.
const MAX_SPECIALIZED_ITERATIONS: i64 = 1 << 29;

/// Each argument that is tried costs one more lowering.
const MAX_SPECIALIZED_PARAMETERS: usize = 12;

/// The variants, with the most particular first. The last accepts anything.
pub fn compile_variants(kernel: &Kernel, isa: Isa) -> Result<Vec<Variant>, Error> {
    let draft = |small: &[usize], size: Interval| {
        let iterations = Interval::new(0, if size == Interval::FULL { i64::MAX } else { MAX_SPECIALIZED_ITERATIONS });
        let ranges = kernel.ranges(|index| if small.contains(&index) { size } else { Interval::FULL }, iterations);
        Draft::new(kernel, &ranges, isa)
    };
    let mut drafts = vec![(draft(&[], Interval::FULL)?, Vec::new(), Interval::FULL)];
    let numbers = numbers(kernel);
    if draft(&numbers, SIZES[2])?.is_cheaper_than(&drafts[0].0) {
        for size in SIZES {
            let mut best = draft(&numbers, size)?;
            if drafts.iter().all(|wider| best.is_cheaper_than(&wider.0)) {
                let mut small = numbers.clone();
                for number in &numbers {
                    let fewer: Vec<usize> = small.iter().copied().filter(|other| other != number).collect();
                    let without = draft(&fewer, size)?;
                    if !best.is_cheaper_than(&without) && drafts.iter().all(|wider| without.is_cheaper_than(&wider.0)) {
                        (best, small) = (without, fewer);
                    }
                }
                drafts.push((best, small, size));
            }
        }
    }
    let variants = drafts.into_iter().rev().map(|(draft, parameters, range)| {
        let precondition = Precondition { max_iterations: MAX_SPECIALIZED_ITERATIONS, parameters, range };
        Ok(draft.finish()?.into_variant((range != Interval::FULL).then_some(precondition)))
    });
    variants.collect()
}

/// The integer parameters that the kernel computes with, other than addresses.
fn numbers(kernel: &Kernel) -> Vec<usize> {
    let mut addresses: Vec<Id> = kernel.stores.iter().map(|store| store.access.address).collect();
    let mut is_number = vec![false; kernel.ids().len()];
    for statement in kernel.statements() {
        match *statement {
            Statement::Let(id) => {
                kernel[id].expr.operands().iter().for_each(|operand| is_number[operand.index()] = true);
                if let Expr::Load { access, .. } = kernel[id].expr {
                    addresses.push(access.address);
                }
            }
            Statement::Poll { address } => addresses.push(address),
            _ => {}
        }
    }
    let mut is_address = vec![false; is_number.len()];
    while let Some(address) = addresses.pop() {
        if !std::mem::replace(&mut is_address[address.index()], true)
            && let Expr::Binary(BinaryOp::Add, left, right) = kernel[address].expr
        {
            addresses.extend([left, right]);
        }
    }
    let numbers = kernel.ids().filter_map(|id| match kernel[id].expr {
        Expr::Parameter(index) if kernel[id].ty == Type::I64 => {
            (is_number[id.index()] && !is_address[id.index()]).then_some(index)
        }
        _ => None,
    });
    numbers.take(MAX_SPECIALIZED_PARAMETERS).collect()
}
