//! If-conversion: runs both sides of a small branch and selects, and tests a chain of conditions at once.
//!
//! A side can run early if it has only movable instructions. A load in it then has its proof from above the branch,
//! or reads a part of a record whose later part was just read.

use crate::ir::{
    Alias, BinaryOp, Block, Builder, Cfg, Edge, Function, Hint, Op, Place, Terminator, Type, UnaryOp, Value,
};

/// How much extra work is worth a branch that is often mispredicted, which loses about 15 cycles half the time.
const UNPREDICTABLE_BUDGET: u32 = 24;
/// A branch that may well be predictable is converted only where that costs next to nothing.
const BUDGET: u32 = 2;

/// How many blocks above a branch are searched for an access that vouches for a load.
const SEARCH_HEIGHT: usize = 3;

struct Conversion<'a> {
    b: &'a mut Builder,
    cfg: &'a Cfg,
    /// How many edges lead to each block.
    entries: Vec<usize>,
}

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let entries = b.blocks().map(|block| cfg.predecessors(block).len()).collect();
    let (mut conversion, mut changed) = (Conversion { b, cfg, entries }, false);
    for &block in cfg.order().iter().rev() {
        while conversion.convert(block).is_some() {
            changed = true;
        }
    }
    changed
}

/// Roughly the instructions that `op` takes, if it may run early.
fn cost(op: &Op) -> Option<u32> {
    Some(match op {
        Op::Join { .. } => 0,
        Op::Binary { op: BinaryOp::FloorDiv | BinaryOp::FloorMod | BinaryOp::FDiv, .. } => 12,
        Op::Unary { op: UnaryOp::Sqrt, .. } => 16,
        Op::Call(_) | Op::LoopMore { .. } => return None,
        op => op.is_movable().then_some(1)?,
    })
}

/// The cost of choosing between the arguments of two edges to one block.
fn selection_cost(function: &Function, a: &Edge, b: &Edge) -> Option<u32> {
    let cost = |(&a, &b): (&Value, &Value)| match function.ty(a) {
        _ if a == b => Some(0),
        Type::Token => None,
        Type::F64 => Some(3),
        _ => Some(1),
    };
    a.args.iter().zip(&b.args).map(cost).sum()
}

impl Conversion<'_> {
    /// The cost of running the block that `edge` alone leads to before its branch, apart from `free` instructions.
    fn early_cost(&self, edge: &Edge, free: impl Fn(Value) -> bool) -> Option<u32> {
        let data = &self.b[edge.block];
        let is_private = self.entries[edge.block.index()] == 1 && edge.args.is_empty() && !data.cold;
        is_private.then(|| data.insts.iter().filter(|&&inst| !free(inst)).map(|&inst| cost(self.b.op(inst))).sum())?
    }

    /// Whether `place` lies between the start of a native record and a part of it that was accessed on the way to the
    /// current branch, with no call since.
    fn is_vouched_for(&self, place: &Place) -> bool {
        let end = |place: &Place| i64::from(place.offset) + i64::from(place.kind.size());
        let only_entry = |&block: &Block| <[Block; 1]>::try_from(self.cfg.predecessors(block)).ok().map(|[from]| from);
        let above = std::iter::successors(Some(self.b.block()), only_entry).take(SEARCH_HEIGHT);
        let earlier = above.flat_map(|block| self.b[block].insts.iter().rev()).map(|&inst| self.b.op(inst));
        let is_start = matches!(self.b.op(place.address), Op::Param | Op::Load { .. } | Op::Select { .. });
        let vouches = |op: &Op| {
            matches!(op, Op::Load { place: other, .. } | Op::Store { place: other, .. }
                if (other.address, other.alias) == (place.address, Alias::Native) && end(other) >= end(place))
        };
        is_start && place.offset >= 0 && earlier.take_while(|op| !matches!(op, Op::Call(_))).any(vouches)
    }

    /// Whether `inst` is a pin in the side `block` that only holds back loads that are safe before the branch.
    fn is_needless_pin(&self, inst: Value, block: Block) -> bool {
        let is_safe = |op: &Op| match op {
            Op::Load { place, proof } if *proof == inst => self.is_vouched_for(place),
            _ => op.all_operands(|operand| operand != inst),
        };
        let insts = &self.b[block].insts;
        *self.b.op(inst) == Op::Pin
            && insts.len() <= UNPREDICTABLE_BUDGET as usize
            && insts.iter().all(|&user| is_safe(self.b.op(user)))
    }

    /// Where `edge` leads once a block that can run early is passed, with that block and its cost. Only a branch
    /// that is `unpredictable` is the program's own for certain, and not one that checks the record.
    fn arm(&self, edge: &Edge, unpredictable: bool) -> (Edge, Option<Block>, u32) {
        let cost = self.early_cost(edge, |inst| unpredictable && self.is_needless_pin(inst, edge.block));
        match (cost, &self.b[edge.block].terminator) {
            (Some(cost), Terminator::Jump(onward)) if self.entries[onward.block.index()] > 1 => {
                (onward.clone(), Some(edge.block), cost)
            }
            _ => (edge.clone(), None, 0),
        }
    }

    fn absorb(&mut self, from: Block) {
        let (mut insts, block) = (std::mem::take(&mut self.b[from]).insts, self.b.block());
        self.b[block].insts.append(&mut insts);
    }

    /// One edge that does what `if_true` or `if_false` would.
    fn merge(&mut self, condition: Value, if_true: &Edge, if_false: &Edge) -> Edge {
        self.entries[if_true.block.index()] -= 1;
        let args = if_true.args.iter().zip(&if_false.args).map(|(&a, &b)| self.b.select(condition, a, b));
        Edge { block: if_true.block, args: args.collect() }
    }

    fn convert(&mut self, block: Block) -> Option<()> {
        let Terminator::Branch { condition, if_true, if_false, hint } = self.b[block].terminator.clone() else {
            return None;
        };
        self.b.switch_to(block);
        self.b.set_origin(self.b[block].origin);
        self.diamond(condition, &if_true, &if_false, hint).or_else(|| {
            let chain = |this: &mut Self, holds, inner, other| this.chain(condition, holds, inner, other);
            (hint == Hint::Unpredictable).then_some(())?;
            chain(self, true, &if_true, &if_false).or_else(|| chain(self, false, &if_false, &if_true))
        })
    }

    fn diamond(&mut self, condition: Value, if_true: &Edge, if_false: &Edge, hint: Hint) -> Option<()> {
        let [left, right] = [if_true, if_false].map(|edge| self.arm(edge, hint == Hint::Unpredictable));
        (left.0.block == right.0.block).then_some(())?;
        let is_constant = |(a, b): (&Value, &Value)| a == b || self.b.is_constant(*a) && self.b.is_constant(*b);
        let budget = match hint {
            Hint::Unpredictable => UNPREDICTABLE_BUDGET,
            Hint::Unknown => BUDGET,
            _ if left.0.args.iter().zip(&right.0.args).all(is_constant) => BUDGET,
            _ => 0,
        };
        (left.2 + right.2 + selection_cost(self.b, &left.0, &right.0)? <= budget).then_some(())?;
        left.1.into_iter().chain(right.1).for_each(|arm| self.absorb(arm));
        let edge = self.merge(condition, &left.0, &right.0);
        self.b.terminate(Terminator::Jump(edge));
        Some(())
    }

    /// Control goes to `inner` when `first` equals `holds`, and else to `other`. If `inner` tests something more and
    /// may also go to `other`, both tests become one.
    fn chain(&mut self, first: Value, holds: bool, inner: &Edge, other: &Edge) -> Option<()> {
        let cost = self.early_cost(inner, |_| false)?;
        let Terminator::Branch { condition, if_true, if_false, hint } = self.b[inner.block].terminator.clone() else {
            return None;
        };
        let goes_on_if = if_false.block == other.block;
        let (onward, shared, hint) =
            if goes_on_if { (if_true, if_false, hint) } else { (if_false, if_true, hint.negated()) };
        (shared.block == other.block && cost + selection_cost(self.b, &shared, other)? <= UNPREDICTABLE_BUDGET)
            .then_some(())?;
        self.absorb(inner.block);
        let first = if holds { first } else { self.b.not(first) };
        let second = if goes_on_if { condition } else { self.b.not(condition) };
        let (both, shared) = (self.b.and(first, second), self.merge(first, &shared, other));
        self.b.branch(both, onward, shared, if hint == Hint::Unlikely { hint } else { Hint::Unpredictable });
        Some(())
    }
}
