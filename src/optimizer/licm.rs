//! Loop-invariant code motion: moves invariant instructions to the preheader, from the innermost loop outwards.
//!
//! Pure operations always move, and loads move once their proof has and nothing in the loop may write them. Guards
//! move only to a preheader that allows speculation. A failure there costs a recompilation without any, so a guard
//! stays where the branches above it look like the program's own way of keeping it true.

use super::available_loads::Writes;
use super::loop_predication::Induction;
use crate::ir::{BinaryOp, Block, Builder, Cfg, CompareOp, Exit, HOISTED, LoopForest, Op, Terminator, Value};

/// How far a branch's condition is searched for the loop's index.
const DEPTH: u32 = 5;

/// What the branches between a loop's header and one of its blocks depend on.
#[derive(Clone, Copy, Default)]
struct Control {
    /// An invariant ordering, such as the test of whether an inner loop runs at all.
    bounds: bool,
    /// Any other invariant.
    invariant: bool,
    index: bool,
}

/// One loop, while its preheader is being filled.
pub struct Hoisting<'a> {
    pub b: &'a mut Builder,
    pub cfg: &'a Cfg,
    pub forest: &'a LoopForest,
    pub at: usize,
    pub preheader: Block,
    /// The block of each value. Values made since are in a preheader.
    pub definitions: &'a mut Vec<Option<Block>>,
}

pub fn run(b: &mut Builder, cfg: &Cfg) -> bool {
    let (forest, mut definitions) = (LoopForest::new(b, cfg), cfg.definitions(b));
    let mut controls = vec![Control::default(); b.block_count()];
    let mut is_preheader = vec![false; b.block_count()];
    for (at, the_loop) in forest.loops.iter().enumerate() {
        if let Some(preheader) = the_loop.preheader {
            is_preheader[preheader.index()] = true;
            Hoisting { b, cfg, forest: &forest, at, preheader, definitions: &mut definitions }.run(&mut controls);
        }
    }
    // The marker of a loop that no longer exists would keep its exit's values alive.
    for &block in cfg.order() {
        let mut insts = std::mem::take(&mut b[block].insts);
        let is_marker = |inst: &Value| matches!(b.op(*inst), Op::LoopEntry { .. });
        let kept = insts.iter().copied().rfind(is_marker).filter(|_| is_preheader[block.index()]);
        insts.retain(|inst| !is_marker(inst) || Some(*inst) == kept);
        b[block].insts = insts;
    }
    !forest.loops.is_empty()
}

impl Hoisting<'_> {
    pub fn is_invariant(&self, value: Value) -> bool {
        self.definitions.get(value.index()).copied().flatten().is_none_or(|block| !self.forest.contains(self.at, block))
    }

    fn run(&mut self, controls: &mut [Control]) {
        let the_loop = &self.forest.loops[self.at];
        let entry = self.b.loop_entry(self.preheader);
        let exit = entry.filter(|entry| entry.1).map(|entry| entry.0);
        let writes = Writes::of(self.b, the_loop, |address| address);
        let mut spine: Vec<Block> = self.forest.spine(self.cfg, self.at).collect();
        let mut range_checks = Vec::new();
        self.b.switch_to(self.preheader);
        for &block in &the_loop.blocks {
            let always_runs = spine.pop_if(|next| *next == block).is_some();
            let control = if always_runs { Control::default() } else { self.control(block, controls) };
            controls[block.index()] = control;
            if self.b[block].cold && !always_runs {
                continue;
            }
            let mut insts = std::mem::take(&mut self.b[block].insts);
            insts.retain(|&inst| {
                let moves = self.try_move(inst, &writes, exit, control);
                let is_free = !(control.bounds || control.invariant || control.index);
                if !moves && is_free && matches!(self.b.op(inst), Op::Guard { .. }) {
                    range_checks.push((block, inst));
                }
                !moves
            });
            self.b[block].insts = insts;
        }
        self.note_definitions(self.preheader);
        if let Some(exit) = exit
            && let Some(induction) = Induction::find(self)
        {
            range_checks.into_iter().for_each(|(block, guard)| induction.hoist(self, block, guard, exit));
            self.note_definitions(self.preheader);
        }
        if entry.is_some() {
            let function = &mut **self.b;
            let marker = function[self.preheader]
                .insts
                .iter()
                .rposition(|&inst| matches!(function.op(inst), Op::LoopEntry { .. }));
            function[self.preheader].insts[marker.expect("the preheader has a marker")..].rotate_left(1);
        }
    }

    pub fn note_definitions(&mut self, block: Block) {
        self.definitions.resize(self.b.value_count(), None);
        self.b[block].insts.iter().for_each(|inst| self.definitions[inst.index()] = Some(block));
    }

    fn try_move(&mut self, inst: Value, writes: &Writes, exit: Option<Exit>, control: Control) -> bool {
        let op = self.b.op(inst);
        if !op.all_operands(|operand| self.is_invariant(operand)) {
            self.regroup_sum(inst);
            return false;
        }
        match (op, exit) {
            (&Op::Guard { condition, .. }, Some(exit)) => {
                let is_identity = matches!(self.b.op(condition), Op::Compare { op: CompareOp::Eq | CompareOp::Ne, .. });
                if control.invariant || control.bounds && !is_identity || self.b.is_constant(condition) {
                    return false;
                }
                self.b[inst].op = Op::Guard { condition, exit };
                self.b[inst].origin |= HOISTED;
            }
            (Op::Load { place, .. }, _) if writes.may_change(place) => return false,
            _ if op.is_movable() => {}
            _ => return false,
        }
        self.b[self.preheader].insts.push(inst);
        self.definitions[inst.index()] = Some(self.preheader);
        true
    }

    /// Turns `(a + x) + b` into `(a + b) + x`, where only `x` changes in the loop.
    fn regroup_sum(&mut self, inst: Value) -> Option<()> {
        let split = |sum| {
            let (left, right) = self.b.as_binary(sum, BinaryOp::Add)?;
            let is_fixed = |value| self.is_invariant(value) && !self.b.is_constant(value);
            [(left, right), (right, left)].into_iter().find(|&(fixed, _)| is_fixed(fixed))
        };
        let (outer, rest) = split(inst)?;
        let (inner, varying) = split(rest)?;
        self.b.set_origin(self.b[inst].origin);
        let fixed = self.b.add(inner, outer);
        self.b[inst].op = Op::Binary { op: BinaryOp::Add, left: fixed, right: varying };
        Some(())
    }

    /// The control of a block that some iterations skip. A merge of all the ways from its dominator runs as often
    /// as that does, but is not told apart from a merge of some of them.
    fn control(&self, block: Block, controls: &[Control]) -> Control {
        let Some(above) = self.cfg.dominator(block) else { return Control::default() };
        let mut control = controls[above.index()];
        match self.b[above].terminator {
            Terminator::Branch { condition: value, .. } | Terminator::Switch { value, .. } => {
                let is_ordering = matches!(self.b.op(value), Op::Compare { op: CompareOp::Lt | CompareOp::Le, .. });
                match (self.is_invariant(value), is_ordering) {
                    (true, true) => control.bounds = true,
                    (true, false) => control.invariant = true,
                    (false, _) => control.index |= self.follows_index(value, DEPTH),
                }
            }
            _ => {}
        }
        control
    }

    /// Whether `value` is computed from an integer that the loop steps, without going through memory.
    fn follows_index(&self, value: Value, depth: u32) -> bool {
        match self.b.op(value) {
            _ if self.is_invariant(value) => false,
            Op::Param => Induction::stride(self, value).is_some(),
            Op::Load { .. } | Op::Call(_) | Op::ColdCall(_) => false,
            op => depth > 0 && !op.all_operands(|operand| !self.follows_index(operand, depth - 1)),
        }
    }
}
