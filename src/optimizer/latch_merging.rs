//! Steps a loop's index before its test instead of after, so that the test's branch is also the jump back.

use crate::ir::{BinaryOp, Builder, Cfg, Edge, Op, Terminator};

pub fn run(b: &mut Builder, cfg: &Cfg) {
    for &latch in cfg.order() {
        if let ([test], [step], Terminator::Jump(back)) =
            (cfg.predecessors(latch), &b[latch].insts[..], &b[latch].terminator)
            && cfg.is_backward(latch, back.block)
            && b[latch].params.is_empty()
            && matches!(b.op(*step), Op::Binary { op: BinaryOp::Add, .. })
            && b[*test].terminator.operand().is_some_and(|more| matches!(b.op(more), Op::LoopMore { .. }))
        {
            let (step, back): (_, Edge) = (*step, back.clone());
            b[*test].insts.push(step);
            b[*test]
                .terminator
                .edges_mut()
                .into_iter()
                .filter(|edge| edge.block == latch)
                .for_each(|edge| *edge = back.clone());
        }
    }
}
