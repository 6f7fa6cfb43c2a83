//! Range check elimination: removes the guards and branches that range analysis decides, and the safepoint polls of
//! short innermost loops.

use crate::ir::{Block, Builder, Cfg, Function, LoopForest, Op, Point, Ranges, Terminator, Type, Value};

/// A loop that makes no calls ends within microseconds if it has no more iterations than this, and whatever runs it
/// again has a poll of its own.
const SHORT_LOOP: u64 = 1024;

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let ranges = Ranges::new(b, cfg);
    let mut changed = remove_short_polls(b, cfg, &ranges);
    for &block in cfg.order() {
        for (index, inst) in b[block].insts.clone().into_iter().enumerate() {
            if let Op::Guard { condition, .. } = *b.op(inst)
                && ranges.decide(b, condition, Point { block, index }) == Some(true)
            {
                (b[inst].op, changed) = (Op::Pin, true);
            }
        }
        if let Terminator::Branch { condition, .. } = b[block].terminator
            && let Some(holds) = ranges.decide(b, condition, Point::end(block))
            && let Some(edge) = b[block].terminator.edge_for(holds.into())
        {
            (b[block].terminator, changed) = (Terminator::Jump(edge.clone()), true);
        }
    }
    changed
}

fn remove_short_polls(function: &mut Function, cfg: &Cfg, ranges: &Ranges) -> bool {
    let (forest, definitions) = (LoopForest::new(function, cfg), cfg.definitions(function));
    let mut changed = false;
    for (at, the_loop) in forest.loops.iter().enumerate() {
        let Some(counter) = forest.counter(function, cfg, &definitions, at) else { continue };
        let range = ranges.of(counter.index);
        let is_call = |&inst: &Value| matches!(function.op(inst), Op::Call(_) | Op::ColdCall(_));
        let is_brief = |&block: &Block| {
            (block == the_loop.header || !cfg.starts_cycle(block)) && !function[block].insts.iter().any(is_call)
        };
        if range.high.abs_diff(range.low) < SHORT_LOOP && the_loop.blocks.iter().all(is_brief) {
            for &inst in &the_loop.blocks.iter().flat_map(|&block| function[block].insts.clone()).collect::<Vec<_>>() {
                // Turning it into a pin keeps the points that the ranges name.
                if matches!(function.op(inst), Op::Poll { .. }) {
                    (function[inst].op, function[inst].ty, changed) = (Op::Pin, Type::Token, true);
                }
            }
        }
    }
    changed
}
