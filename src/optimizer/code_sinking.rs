//! Moves each pure instruction down into the side of a branch that uses it, but never into a loop.

use crate::ir::{Block, Builder, Cfg, LoopForest, Op, Type, Value};

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let forest = LoopForest::new(b, cfg);
    // The lowest block that dominates every use seen so far.
    let mut needed: Vec<Option<Block>> = vec![None; b.value_count()];
    let note = |needed: &mut [Option<Block>], value: Value, block: Block| {
        let lowest = &mut needed[value.index()];
        *lowest = Some(lowest.map_or(block, |other| cfg.common_dominator(other, block)));
    };
    let mut arrivals: Vec<Vec<Value>> = vec![Vec::new(); b.block_count()];
    for &block in cfg.order().iter().rev() {
        let mut insts = std::mem::take(&mut b[block].insts);
        b.for_each_use(block, |value| note(&mut needed, value, block));
        insts.reverse();
        let mut last_exit = None;
        insts.retain(|&inst| {
            let op = b.op(inst);
            let sinks = op.is_pure() && b.ty(inst) != Type::Token && !matches!(op, Op::Load { .. } | Op::Call(_));
            let suits = |&side: &Block| {
                cfg.predecessors(side).len() == 1 && forest.innermost(side).is_none_or(|at| forest.contains(at, block))
            };
            let above = std::iter::successors(needed[inst.index()].filter(|_| sinks), |&below| cfg.dominator(below));
            let home = above.take_while(|&below| below != block).find(suits).unwrap_or(block);
            op.for_each_operand(|operand| note(&mut needed, operand, home));
            if let Some(exit) = op.exit().filter(|&exit| last_exit.replace(exit) != Some(exit)) {
                b[exit].values.iter().for_each(|&value| note(&mut needed, value, block));
            }
            arrivals[home.index()].extend((home != block).then_some(inst));
            home == block
        });
        insts.reverse();
        b[block].insts = insts;
    }
    for (block, arrived) in b.blocks().zip(arrivals) {
        b[block].insts.splice(..0, arrived.into_iter().rev());
    }
}
