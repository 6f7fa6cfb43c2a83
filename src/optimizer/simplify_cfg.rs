//! Removes blocks that do nothing, and joins each block to a predecessor that only jumps to it.
//!
//! Blocks with parameters are joined only after SCCP has replaced those.

use crate::ir::{Block, Builder, Cfg, Edge, Function, Terminator};

pub fn run(b: &mut Builder, cfg: &Cfg) {
    skip_empty_blocks(b, cfg);
    let updated = cfg.updated(b);
    let cfg = updated.as_ref().unwrap_or(cfg);
    for &block in cfg.order() {
        while let Terminator::Jump(Edge { block: next, ref args }) = b[block].terminator
            && args.is_empty()
            && cfg.predecessors(next).len() == 1
        {
            let (mut joined, data) = (std::mem::take(&mut b[next]), &mut b[block]);
            data.insts.append(&mut joined.insts);
            (data.terminator, data.origin) = (joined.terminator, joined.origin);
            data.cold |= joined.cold && block != Function::ENTRY;
        }
    }
}

fn skip_empty_blocks(b: &mut Builder, cfg: &Cfg) {
    let target = |b: &Builder, block: Block| match &b[block].terminator {
        // A cold block marks its edge as cold, and a loop keeps its preheader.
        Terminator::Jump(edge) if b[block].insts.is_empty() && b[block].params.is_empty() && !b[block].cold => {
            let enters_loop = cfg.starts_cycle(edge.block) && !cfg.is_backward(block, edge.block);
            (!enters_loop && !cfg.starts_cycle(block)).then(|| edge.clone())
        }
        _ => None,
    };
    for &block in cfg.order().iter().rev() {
        if b[block].terminator.edges().iter().any(|edge| target(b, edge.block).is_some()) {
            let mut terminator = b[block].terminator.clone();
            for edge in terminator.edges_mut() {
                if let Some(onward) = target(b, edge.block) {
                    *edge = onward;
                }
            }
            b.switch_to(block);
            b.set_origin(b[block].origin);
            b.terminate(terminator);
        }
    }
}
