//! Gives each innermost loop without calls its own copies of the values that enter and leave it.
//!
//! The register allocator spills a value that lives across a call, and then also between its uses in a loop
//! elsewhere. Copies that live only in the loop stay in registers.

use super::cloning::{Renamer, keep_values_inside};
use crate::ir::{Block, Builder, Cfg, Function, Loop, LoopForest, Op, Type, Value};

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let calls = |&block: &Block| !b[block].cold && b[block].insts.iter().any(|&inst| matches!(b.op(inst), Op::Call(_)));
    let forest = LoopForest::new(b, cfg);
    let suits = |it: &Loop| it.children.is_empty() && it.preheader.is_some() && !it.blocks.iter().any(calls);
    let chosen: Vec<usize> = (0..forest.loops.len()).filter(|&at| suits(&forest.loops[at])).collect();
    if chosen.is_empty() || !cfg.order().iter().any(calls) {
        return;
    }
    keep_values_inside(b, cfg, &chosen.iter().map(|&at| &forest.loops[at].blocks[..]).collect::<Vec<_>>());
    let definitions = cfg.definitions(b);
    for at in chosen {
        let is_outside = |value: Value| definitions[value.index()].is_some_and(|home| !forest.contains(at, home));
        copy_on_entry(b, &forest.loops[at], is_outside);
        forest.loops[at].blocks.iter().for_each(|&block| copy_on_leaving(b, block, |to| !forest.contains(at, to)));
    }
}

fn needs_register(function: &Function, value: Value) -> bool {
    matches!(function.ty(value), Type::I64 | Type::F64) && !function.is_constant(value)
}

fn copy_all(b: &mut Builder, values: &mut [Value]) {
    for value in values {
        if needs_register(b, *value) {
            *value = b.append(Op::Copy { value: *value });
        }
    }
}

fn copy_on_entry(b: &mut Builder, the_loop: &Loop, is_outside: impl Fn(Value) -> bool) {
    let mut invariants = Vec::new();
    for &inst in the_loop.blocks.iter().filter(|&&block| !b[block].cold).flat_map(|&block| &b[block].insts) {
        b.op(inst).for_each_operand(|operand| invariants.extend(is_outside(operand).then_some(operand)));
    }
    invariants.sort_unstable();
    invariants.dedup();
    let preheader = the_loop.preheader.expect("only loops with a preheader are chosen");
    let (mut copies, mut entry) = (invariants.clone(), b[preheader].terminator.edges()[0].clone());
    b.switch_to(preheader);
    copy_all(b, &mut copies);
    copy_all(b, &mut entry.args);
    b.jump(entry.block, &entry.args);
    let mut renamer = Renamer::default();
    renamer.names.extend(invariants.into_iter().zip(copies));
    the_loop.blocks.iter().for_each(|&block| renamer.rename_block(b, block));
}

fn copy_on_leaving(b: &mut Builder, block: Block, is_outside: impl Fn(Block) -> bool) {
    let mut terminator = std::mem::take(&mut b[block].terminator);
    for edge in terminator.edges_mut().into_iter().filter(|edge| is_outside(edge.block) && !edge.args.is_empty()) {
        let between = b.create_block();
        b.switch_to(between);
        copy_all(b, &mut edge.args);
        b.jump(edge.block, &edge.args);
        b[between].cold = b[edge.block].cold;
        *edge = between.into();
    }
    b[block].terminator = terminator;
}
