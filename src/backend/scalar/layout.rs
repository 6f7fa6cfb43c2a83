//! Which blocks go out of line, and which side of a branch falls through.

use hashbrown::HashMap;

use crate::ir::{Block, Cfg, Counter, Function, Hint, LoopForest, Terminator};

pub struct Layout {
    loops: LoopForest,
    aside: Vec<bool>,
    counters: HashMap<Block, Counter>,
}

impl Layout {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let (loops, definitions) = (LoopForest::new(function, cfg), cfg.definitions(function));
        let counters = (0..loops.loops.len())
            .filter_map(|at| Some((loops.loops[at].header, loops.counter(function, cfg, &definitions, at)?)))
            .filter(|(_, counter)| definitions[counter.next.index()].is_some_and(|at| cfg.dominates(at, counter.test)))
            .collect();
        let mut layout = Self { loops, counters, aside: vec![false; function.block_count()] };
        for &block in &cfg.order()[1..] {
            let mut entries = cfg.predecessors(block).iter().filter(|&&from| !cfg.is_backward(from, block));
            layout.aside[block.index()] = function[block].cold
                || matches!(function[block].terminator, Terminator::Exit(_))
                    && cfg.predecessors(block).len() == 1
                    && function[cfg.predecessors(block)[0]].terminator.edges().len() > 1
                || entries.all(|&from| layout.is_aside(from) || layout.is_rare_edge(function, from, block));
        }
        layout
    }

    /// Leaving a loop is unlikely each time and yet happens in the end, so it does not count.
    pub fn is_rare_edge(&self, function: &Function, from: Block, to: Block) -> bool {
        let unlikely = match &function[from].terminator {
            Terminator::Branch { hint: Hint::Unlikely, if_false: likely, .. }
            | Terminator::Branch { hint: Hint::Likely, if_true: likely, .. } => likely.block != to,
            _ => false,
        };
        unlikely && !self.leaves_loop(from, to)
    }

    fn leaves_loop(&self, from: Block, to: Block) -> bool {
        self.loops.innermost(from).is_some_and(|index| !self.loops.contains(index, to))
    }

    /// The counter of the loop at `header`, if it steps before it is tested.
    pub fn counter(&self, header: Block) -> Option<&Counter> {
        self.counters.get(&header)
    }

    /// Whether the block goes after all the others.
    pub fn is_aside(&self, block: Block) -> bool {
        self.aside[block.index()]
    }

    /// Whether the block is a rare path in a loop, where a plain call would make the rest of the loop spill.
    pub fn is_detour(&self, function: &Function, block: Block) -> bool {
        function[block].cold && self.loops.innermost(block).is_some()
    }

    /// Whether the true side of a branch should come first. Keeping each loop in one piece matters most, since the
    /// register allocator weighs a use by the loops that it seems to lie in.
    pub fn true_side_follows(&self, from: Block, if_true: Block, if_false: Block, hint: Hint) -> bool {
        let distance = |to| (self.leaves_loop(from, to), self.is_aside(to));
        distance(if_true).cmp(&distance(if_false)).then((hint == Hint::Unlikely).cmp(&true)).is_lt()
    }
}
