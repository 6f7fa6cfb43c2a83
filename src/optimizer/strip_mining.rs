//! Runs a small counted loop in strips, and polls once for each strip instead of each iteration.
//!
//! This hides the loop's count from other analyses, so it comes after all of them.

use super::cloning::Renamer;
use crate::ir::{BinaryOp, Builder, Cfg, CompareOp, Counter, Edge, Hint, Loop, LoopForest, Op, Terminator};

/// In a loop with more instructions than this, the three of a poll do not show.
const LARGEST_LOOP: usize = 96;
/// Iterations in a strip. Even if each misses the cache throughout, a stop waits only a few milliseconds.
const STRIP: i64 = 1024;

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let (forest, definitions) = (LoopForest::new(b, cfg), cfg.definitions(b));
    let counted = |at| Some((&forest.loops[at], forest.counter(b, cfg, &definitions, at)?));
    for (the_loop, counter) in (0..forest.loops.len()).filter_map(counted).collect::<Vec<_>>() {
        let ops = || the_loop.blocks.iter().flat_map(|&block| &b[block].insts).map(|&inst| b.op(inst));
        // A division is slow, and would be slower without the bounds that the count gives its operands.
        let is_slow =
            |op: &Op| matches!(op, Op::Call(_) | Op::Binary { op: BinaryOp::FloorDiv | BinaryOp::FloorMod, .. });
        if the_loop.latches == [counter.test]
            && !the_loop.blocks[1..].iter().any(|&block| cfg.starts_cycle(block))
            && ops().filter(|op| !matches!(op, Op::Join { .. } | Op::Pin)).count() <= LARGEST_LOOP
            && !ops().any(is_slow)
        {
            strip(b, the_loop, counter);
        }
    }
}

fn strip(b: &mut Builder, the_loop: &Loop, Counter { index, next, last, step, test }: Counter) -> Option<()> {
    let (header, preheader) = (the_loop.header, the_loop.preheader?);
    let stride = b.as_int(step)?;
    let span = stride.checked_mul(STRIP)?;
    let position = b[header].insts.iter().position(|&inst| b.op(inst).has_effect())?;
    matches!(b.op(b[header].insts[position]), Op::Poll { .. }).then_some(())?;
    let Terminator::Branch { if_true: again, if_false: done, .. } = b[test].terminator.clone() else { return None };

    // The outer loop's header is the inner one's, as far as the poll.
    let rest = b[header].insts.split_off(position + 1);
    let mut renamer = Renamer::default();
    let outer = renamer.copy_block(b, header);
    b[header].insts.splice(position.., rest);
    b[preheader].terminator.edges_mut()[0].block = outer;
    b.switch_to(outer);
    b.set_origin(b[test].origin);
    let (first, params) = (renamer.value(index), b[outer].params.clone());
    let left = if stride > 0 { b.sub(last, first) } else { b.sub(first, last) };
    let is_final = b.compare_imm(CompareOp::BelowEq, left, span.wrapping_abs());
    let full = b.binary_imm(BinaryOp::Add, first, span);
    let strip_last = b.select(is_final, last, full);
    b.jump(header, &params);

    let between = b.create_block();
    b.switch_to(test);
    let more = b.loop_more(index, strip_last, step);
    b.branch(more, again.clone(), between, Hint::Likely);
    b.switch_to(between);
    let end = b.add(last, step);
    let more = b.ne(next, end);
    b.branch(more, Edge { block: outer, ..again }, done, Hint::Unknown);
    Some(())
}
