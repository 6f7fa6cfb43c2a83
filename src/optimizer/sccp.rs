//! Sparse conditional constant propagation: finds constants, unreachable blocks, and parameters with only one value.
//!
//! It is optimistic: an edge counts only once it is seen to run. So a tag that a loop keeps is found, even where
//! proving it needs the tag itself.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::rewrite::{Rewrites, needs_anchor, retain_params};
use crate::ir::{Block, Builder, Cfg, Edge, Op, Terminator, Value};

/// A round carries a change once around each loop. After this many, loops are taken to change all their parameters.
const OPTIMISTIC_ROUNDS: usize = 12;

struct Propagation<'a> {
    cfg: &'a Cfg,
    /// What each value is known to equal, which may be itself.
    same: Vec<Value>,
    /// Whether control reaches the block's terminator.
    finishes: Vec<bool>,
    runs: Vec<bool>,
}

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let (same, blocks) = ((0..b.value_count()).map(Value::new).collect(), vec![false; b.block_count()]);
    let mut propagation = Propagation { cfg, same, finishes: blocks.clone(), runs: blocks };
    let has_cycles = cfg.order().iter().any(|&block| cfg.starts_cycle(block));
    let settled = (0..OPTIMISTIC_ROUNDS).any(|_| !propagation.round(b, true) || !has_cycles);
    if !settled {
        propagation.round(b, false);
    }
    propagation.rewrite(b);
}

impl Propagation<'_> {
    fn get(&self, value: Value) -> Value {
        self.same.get(value.index()).copied().unwrap_or(value)
    }

    /// The one edge that a block is known to take.
    fn taken<'f>(&self, b: &'f Builder, block: Block) -> Option<&'f Edge> {
        let terminator = &b[block].terminator;
        terminator.edge_for(b.as_bits(self.get(terminator.operand()?))?)
    }

    /// The edges to `block` that may run.
    fn entries<'f>(&self, b: &'f Builder, block: Block) -> SmallVec<&'f Edge, 4> {
        let may_run = |&(from, edge): &(Block, &Edge)| {
            self.finishes[from.index()] && self.taken(b, from).is_none_or(|taken| std::ptr::eq(taken, edge))
        };
        self.cfg.entries(b, block).filter(may_run).map(|(_, edge)| edge).collect()
    }

    /// Returns whether anything changed.
    fn round(&mut self, b: &mut Builder, optimistic: bool) -> bool {
        let mut changed = false;
        for &block in self.cfg.order() {
            let (entries, unknown) = (self.entries(b, block), !optimistic && self.cfg.starts_cycle(block));
            let runs = unknown || !entries.is_empty() || self.cfg.position(block) == 0;
            let params = b[block].params.iter().enumerate().map(|(position, &param)| {
                // A parameter that has varied stays varying, so that the rounds end.
                let varied = unknown || self.runs[block.index()] && self.get(param) == param;
                let args = entries.iter().map(|edge| edge.args[position]).filter(|&arg| arg != param);
                let mut values = args.map(|arg| self.get(arg));
                (param, values.next().filter(|&first| !varied && values.all(|value| value == first)).unwrap_or(param))
            });
            let updates: Vec<_> = params.collect();
            drop(entries);
            for (param, value) in updates {
                changed |= std::mem::replace(&mut self.same[param.index()], value) != value;
            }
            self.runs[block.index()] |= runs;
            let finishes = runs && self.evaluate(b, block, &mut changed);
            changed |= std::mem::replace(&mut self.finishes[block.index()], finishes) != finishes;
        }
        changed
    }

    /// Returns whether the block can get past its guards.
    fn evaluate(&mut self, b: &mut Builder, block: Block, changed: &mut bool) -> bool {
        for position in 0..b[block].insts.len() {
            let inst = b[block].insts[position];
            let (ty, bits) = (b.ty(inst), |value| b.as_bits(self.get(value)));
            let value = match *b.op(inst) {
                Op::Guard { condition, .. } if bits(condition) == Some(0) => return false,
                ref op => op.evaluate(ty, bits).map_or(inst, |bits| b.constant(ty, bits)),
            };
            *changed |= std::mem::replace(&mut self.same[inst.index()], value) != value;
        }
        true
    }

    fn rewrite(&self, b: &mut Builder) {
        for &block in self.cfg.order().iter().filter(|block| self.runs[block.index()]) {
            let fails = |&inst: &Value| matches!(*b.op(inst), Op::Guard { condition, .. } if b.as_bool(self.get(condition)) == Some(false));
            if let Some(position) = b[block].insts.iter().position(fails) {
                let guard = b[block].insts[position];
                let (exit, origin) = (b.op(guard).exit().expect("guards have exits"), b[guard].origin);
                let data = &mut b[block];
                data.insts.truncate(position);
                (data.terminator, data.origin) = (Terminator::Exit(exit), origin);
            } else if let Some(edge) = self.taken(b, block) {
                b[block].terminator = Terminator::Jump(edge.clone());
            }
        }
        let (updated, mut rewrites) = (self.cfg.updated(b), Rewrites::default());
        let cfg = updated.as_ref().unwrap_or(self.cfg);
        for &block in &cfg.order()[1..] {
            self.replace_params(b, cfg, block, &mut rewrites);
        }
        retain_params(b, cfg, |param| rewrites.resolve(param) == param);
        rewrites.apply(b, cfg);
    }

    fn replace_params(&self, b: &mut Builder, cfg: &Cfg, block: Block, rewrites: &mut Rewrites) {
        if b[block].params.is_empty() {
            return;
        }
        let (mut anchored, mut columns, entries) = (Vec::new(), HashMap::new(), self.entries(b, block));
        for (position, &param) in b[block].params.iter().enumerate() {
            let mut value = self.get(param);
            if value == param {
                // Two parameters that receive the same arguments are one.
                let args = entries.iter().map(|edge| Some(self.get(edge.args[position])).filter(|&arg| arg != param));
                value = *columns.entry((b.ty(param), args.collect::<Vec<_>>())).or_insert(param);
            }
            rewrites.replace(param, value);
            anchored.extend((needs_anchor(b, value) && self.get(param) != param).then_some(param));
        }
        drop(entries);
        if !anchored.is_empty() {
            let pin = b.create(Op::Pin, 0);
            match cfg.dominator(block).filter(|_| cfg.starts_cycle(block)) {
                Some(before) => b[before].insts.push(pin),
                None => b[block].insts.insert(0, pin),
            }
            anchored.into_iter().for_each(|param| rewrites.anchor(param, pin));
        }
    }
}
