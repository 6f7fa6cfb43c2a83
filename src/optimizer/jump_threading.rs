//! Jump threading: where the way into a block decides its branch, that way gets its own copy of the block.
//!
//! This removes the second test in `a and b or c` and after an inlined return, and merges repeated switches on one
//! type. Loop headers and preheaders are never copied, so loops keep their form.

use super::cloning::{Renamer, keep_values_inside};
use super::facts::{edge_fact, equality};
use crate::ir::{Block, Builder, Cfg, Function, Op, Terminator, Value};

/// The most instructions that are copied to save a branch, and to save a switch, which is harder to predict.
const MOST_COPIED: [usize; 2] = [16, 48];
/// How many dominators of a predecessor are searched for a test that it passed.
const SEARCH_HEIGHT: usize = 8;
/// How deep the tested expression is evaluated.
const DEPTH: u32 = 4;

/// For each way out of a block, the predecessors that are known to take it, and bits of the operand that choose it.
type Routes = Vec<(u64, Vec<Block>)>;

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let mut chosen = vec![false; b.block_count()];
    let mut threaded = Vec::new();
    for &block in &cfg.order()[1..] {
        // A block next to a chosen one waits for the next round, when its predecessors have settled.
        let mut neighbours = cfg.predecessors(block).iter().copied().chain(cfg.dominator(block));
        if !neighbours.any(|other| chosen[other.index()])
            && let Some(routes) = find_routes(b, cfg, block)
        {
            chosen[block.index()] = true;
            threaded.push((block, routes));
        }
    }
    if threaded.is_empty() {
        return false;
    }
    keep_values_inside(b, cfg, &threaded.iter().map(|(block, _)| std::slice::from_ref(block)).collect::<Vec<_>>());
    for (block, routes) in threaded {
        for (bits, sources) in routes {
            let copy = copy_block(b, block, bits);
            for from in sources {
                let edges = b[from].terminator.edges_mut().into_iter();
                edges.filter(|edge| edge.block == block).for_each(|edge| edge.block = copy);
            }
        }
    }
    true
}

fn find_routes(function: &Function, cfg: &Cfg, block: Block) -> Option<Routes> {
    let (data, predecessors) = (&function[block], cfg.predecessors(block));
    let operand = data.terminator.operand().filter(|_| predecessors.len() > 1 && !cfg.starts_cycle(block))?;
    let size = data.insts.iter().filter(|&&inst| !matches!(function.op(inst), Op::Pin | Op::Join { .. })).count();
    let ends_loop = matches!(function.op(operand), Op::LoopMore { .. });
    if ends_loop || size > MOST_COPIED[usize::from(matches!(data.terminator, Terminator::Switch { .. }))] {
        return None;
    }
    let mut routes = Routes::new();
    for (from, edge) in cfg.entries(function, block) {
        if function[from].terminator.edges().iter().filter(|edge| edge.block == block).count() > 1 {
            continue;
        }
        let known = known_on_edge(function, cfg, from, block);
        let outside =
            |value: Value| function.as_bits(value).or(known.iter().find(|fact| fact.0 == value).map(|fact| fact.1));
        let leaf = |value: Value| match data.params.iter().position(|&param| param == value) {
            Some(position) => outside(edge.args[position]),
            None => outside(value),
        };
        let Some(bits) = evaluate(function, operand, &leaf, DEPTH) else { continue };
        let taken = data.terminator.edge_for(bits)?;
        match routes.iter_mut().find(|route| data.terminator.edge_for(route.0) == Some(taken)) {
            Some(route) => route.1.push(from),
            None => routes.push((bits, vec![from])),
        }
    }
    (!routes.is_empty()).then_some(routes)
}

/// The values whose bits follow from the tests between the dominator of `to` and the edge from `from`.
fn known_on_edge(function: &Function, cfg: &Cfg, from: Block, to: Block) -> Vec<(Value, u64)> {
    let above = std::iter::successors(Some(from), |&block| cfg.dominator(block));
    let entered = above.take_while(|&block| Some(block) != cfg.dominator(to)).take(SEARCH_HEIGHT);
    let edges =
        entered.filter(|&block| cfg.predecessors(block).len() == 1).map(|block| (cfg.predecessors(block)[0], block));
    let facts = edges.chain([(from, to)]).filter_map(|(from, to)| edge_fact(function, from, to));
    let with_equality =
        |(value, bits): (Value, u64)| [(value, bits)].into_iter().chain(equality(function, value, bits != 0));
    facts.flat_map(with_equality).collect()
}

fn evaluate(function: &Function, value: Value, leaf: &dyn Fn(Value) -> Option<u64>, depth: u32) -> Option<u64> {
    let depth = depth.checked_sub(1);
    leaf(value).or_else(|| {
        function.op(value).evaluate(function.ty(value), |operand| evaluate(function, operand, leaf, depth?))
    })
}

/// A copy of `block` that jumps where it would if its operand had these bits.
fn copy_block(b: &mut Builder, block: Block, bits: u64) -> Block {
    let copy = Renamer::default().copy_block(b, block);
    let edge = b[copy].terminator.edge_for(bits).expect("routes end in a branch or a switch").clone();
    b[copy].terminator = Terminator::Jump(edge);
    copy
}
