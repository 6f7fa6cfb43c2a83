//! Copies blocks, and renames values in a part of a function.

use hashbrown::HashMap;

use crate::ir::{Block, Cfg, Exit, Function, Op, Terminator, Value};

/// Gives values other names in one part of a function. An exit may be shared with other parts, so it is copied.
#[derive(Default)]
pub struct Renamer {
    pub names: HashMap<Value, Value>,
    copies: HashMap<Exit, Exit>,
}

impl Renamer {
    pub fn value(&self, value: Value) -> Value {
        self.names.get(&value).copied().unwrap_or(value)
    }

    fn exit(&mut self, function: &mut Function, exit: Exit) -> Exit {
        let latest = self.copies.get(&exit).copied().unwrap_or(exit);
        let values = function[exit].values.iter().map(|&value| self.value(value));
        if values.clone().eq(function[latest].values.iter().copied()) {
            return latest;
        }
        let copy = function.create_exit(function[exit].id, values.collect());
        self.copies.insert(exit, copy);
        copy
    }

    fn op(&mut self, function: &mut Function, inst: Value) -> Op {
        let mut op = function.op(inst).clone();
        op.map_operands(|operand| self.value(operand));
        if let Op::Guard { exit, .. } | Op::Poll { exit, .. } | Op::LoopEntry { exit, .. } = &mut op {
            *exit = self.exit(function, *exit);
        }
        op
    }

    fn terminator(&mut self, function: &mut Function, block: Block) -> Terminator {
        let mut terminator = function[block].terminator.clone();
        terminator.map_operands(|operand| self.value(operand));
        if let Terminator::Exit(exit) = &mut terminator {
            *exit = self.exit(function, *exit);
        }
        terminator
    }

    pub fn rename_block(&mut self, function: &mut Function, block: Block) {
        for inst in function[block].insts.clone() {
            function[inst].op = self.op(function, inst);
        }
        function[block].terminator = self.terminator(function, block);
    }

    /// Makes a block like `block`, with the same edges, and renames what `block` defines to what the copy does.
    pub fn copy_block(&mut self, function: &mut Function, block: Block) -> Block {
        let (copy, original) = (function.create_block(), function[block].clone());
        for param in original.params {
            let ty = function.ty(param);
            self.names.insert(param, function.add_param(copy, ty));
        }
        for inst in original.insts {
            let op = self.op(function, inst);
            let new = function.create(op, function[inst].origin);
            function[copy].insts.push(new);
            self.names.insert(inst, new);
        }
        function[copy].terminator = self.terminator(function, block);
        (function[copy].origin, function[copy].cold) = (original.origin, original.cold);
        copy
    }
}

/// Makes regions safe to copy: afterwards no block outside a region names a value defined in it. Such values arrive
/// as parameters of the blocks that lie just below the region in the dominator tree. Each region has one entry, which
/// is not just below another region.
pub fn keep_values_inside(function: &mut Function, cfg: &Cfg, regions: &[&[Block]]) {
    let mut region_of = vec![None; function.block_count()];
    for (index, blocks) in regions.iter().enumerate() {
        blocks.iter().for_each(|block| region_of[block.index()] = Some(index));
    }
    let definitions = cfg.definitions(function);
    let (mut escaping, mut seen) = (vec![Vec::new(); regions.len()], vec![false; function.value_count()]);
    for &block in cfg.order() {
        function.for_each_use(block, |value| {
            if let Some(home) = definitions[value.index()]
                && let Some(region) = region_of[home.index()].filter(|&it| Some(it) != region_of[block.index()])
                && !std::mem::replace(&mut seen[value.index()], true)
            {
                escaping[region].push((value, home));
            }
        });
    }
    let mut passed: Vec<Vec<(Value, Value)>> = vec![Vec::new(); function.block_count()];
    for (region, blocks) in regions.iter().enumerate() {
        let below = blocks.iter().flat_map(|&block| cfg.children(block));
        for &child in below.filter(|child| region_of[child.index()] != Some(region)) {
            for &(value, _) in escaping[region].iter().filter(|(_, home)| cfg.dominates(*home, child)) {
                passed[child.index()].push((value, function.add_param(child, function.ty(value))));
            }
        }
    }
    let mut renamer = Renamer::default();
    for block in cfg.preorder() {
        let own = region_of[block.index()].into_iter().flat_map(|region| &escaping[region]);
        renamer.names.extend(own.map(|&(value, _)| (value, value)).chain(passed[block.index()].iter().copied()));
        for edge in function[block].terminator.edges_mut() {
            edge.args.extend(passed[edge.block.index()].iter().map(|pair| pair.0));
        }
        renamer.rename_block(function, block);
    }
}
