//! Gives a small innermost loop one copy for each way that an unchanging branch or switch in it can go.

use hashbrown::HashMap;

use super::cloning::{Renamer, keep_values_inside};
use crate::ir::{Block, Builder, Cfg, Edge, Function, LoopForest, Op, Terminator};

/// The most instructions in all the copies of a loop, to save it a branch and to save it a switch. A branch that
/// always goes one way costs so little that only a tiny loop notices.
const MOST_COPIED: [usize; 2] = [64, 1200];

struct Plan<'a> {
    preheader: Block,
    blocks: &'a [Block],
    /// The block that ends in the test.
    test: Block,
}

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let (forest, definitions) = (LoopForest::new(b, cfg), cfg.definitions(b));
    let plans: Vec<Plan> = (0..forest.loops.len()).filter_map(|at| plan(b, cfg, &forest, &definitions, at)).collect();
    if !plans.is_empty() {
        keep_values_inside(b, cfg, &plans.iter().map(|plan| plan.blocks).collect::<Vec<_>>());
        plans.iter().for_each(|plan| unswitch(b, plan));
    }
    !plans.is_empty()
}

fn plan<'a>(
    function: &Function,
    cfg: &Cfg,
    forest: &'a LoopForest,
    definitions: &[Option<Block>],
    at: usize,
) -> Option<Plan<'a>> {
    let the_loop = &forest.loops[at];
    let preheader = the_loop.preheader.filter(|_| the_loop.children.is_empty())?;
    let insts = || the_loop.blocks.iter().flat_map(|&block| &function[block].insts).map(|&inst| function.op(inst));
    let size = insts().count() + the_loop.blocks.len();
    let pays = |&block: &Block| {
        let terminator = &function[block].terminator;
        let home = terminator.operand().and_then(|operand| definitions[operand.index()]);
        let is_switch = matches!(terminator, Terminator::Switch { .. });
        home.is_some_and(|home| !forest.contains(at, home))
            && size * terminator.edges().len() <= MOST_COPIED[usize::from(is_switch)]
    };
    let test = forest.spine(cfg, at).filter(pays).last()?;
    (!insts().any(|op| matches!(op, Op::Call(_)))).then_some(Plan { preheader, blocks: &the_loop.blocks, test })
}

fn unswitch(b: &mut Builder, plan: &Plan) {
    let entry = b[plan.preheader].terminator.edges()[0].clone();
    let marker = b
        .loop_entry(plan.preheader)
        .and(b[plan.preheader].insts.iter().rposition(|&inst| matches!(b.op(inst), Op::LoopEntry { .. })));
    let marker = marker.map(|position| b[plan.preheader].insts.remove(position)).map(|marker| b[marker].clone());
    let mut choice = b[plan.test].terminator.clone();
    for (way, edge) in choice.edges_mut().into_iter().enumerate() {
        let mut renamer = Renamer::default();
        let copies: HashMap<Block, Block> =
            plan.blocks.iter().map(|&block| (block, renamer.copy_block(b, block))).collect();
        for &copy in copies.values() {
            for edge in b[copy].terminator.edges_mut() {
                edge.block = copies.get(&edge.block).copied().unwrap_or(edge.block);
            }
        }
        let test = &mut b[copies[&plan.test]];
        let taken = test.terminator.edges()[way].clone();
        test.terminator = Terminator::Jump(taken);
        let preheader = b.create_block();
        let marker = marker.clone().map(|marker| b.create(marker.op, marker.origin));
        b[preheader].insts.extend(marker);
        b[preheader].terminator = Terminator::Jump(Edge::new(copies[&entry.block], &entry.args));
        b[preheader].origin = b[plan.preheader].origin;
        *edge = preheader.into();
    }
    b[plan.preheader].terminator = choice;
}
