//! Global value numbering: emits every instruction again, through the simplifier, unless its result is available.
//!
//! A result is available if a dominating instruction computed it, if a guard or branch above decides it, or if memory
//! is known to hold it. These run as one pass, since each load that goes makes more addresses and guards equal.

use hashbrown::HashMap;

use super::available_loads::{Available, Held, Writes};
use super::facts::{Facts, edge_fact};
use super::rewrite::{Rewrites, needs_anchor};
use crate::ir::{Block, Builder, Cfg, LoopForest, Op, Type, Value};

/// The simplifier's results are numbered and simplified in turn, to this depth.
const DEPTH: u32 = 8;

struct Numbering<'a> {
    b: &'a mut Builder,
    cfg: &'a Cfg,
    rewrites: Rewrites,
    facts: Facts<'a>,
    computed: HashMap<Op, (Value, Block)>,
    memory: Available,
    /// The pins that belong after stores whose values were forwarded.
    anchors: HashMap<Value, Value>,
}

pub fn run(b: &mut Builder, cfg: &Cfg) {
    let forest = LoopForest::new(b, cfg);
    let mut memory_after: Vec<Option<Available>> = vec![None; b.block_count()];
    let (rewrites, facts, computed) =
        (Rewrites::default(), Facts::new(cfg), HashMap::with_capacity(b.value_count() / 4));
    let (memory, anchors) = Default::default();
    let mut numbering = Numbering { b, cfg, rewrites, facts, computed, memory, anchors };
    for block in cfg.preorder() {
        numbering.memory = numbering.memory_before(block, &forest, &memory_after).unwrap_or_default();
        numbering.block(block);
        memory_after[block.index()] = Some(std::mem::take(&mut numbering.memory));
    }
    let Numbering { rewrites, anchors, .. } = numbering;
    rewrites.apply_to_exits(b);
    for &block in cfg.order().iter().filter(|_| !anchors.is_empty()) {
        for inst in b.take_insts(block) {
            b[block].insts.extend([inst].into_iter().chain(anchors.get(&inst).copied()));
        }
    }
}

impl Numbering<'_> {
    fn memory_before(&self, block: Block, forest: &LoopForest, after: &[Option<Available>]) -> Option<Available> {
        let mut entries = self.cfg.predecessors(block).iter().filter(|&&from| !self.cfg.dominates(block, from));
        let mut memory = after[entries.next()?.index()].clone()?;
        for from in entries {
            memory.intersect(after[from.index()].as_ref()?);
        }
        if let Some(the_loop) = forest.innermost(block).map(|at| &forest.loops[at]).filter(|it| it.header == block) {
            let writes = Writes::of(self.b, the_loop, |address| self.rewrites.resolve(address));
            memory.forget(|place| writes.may_change(place));
        }
        Some(memory)
    }

    fn block(&mut self, block: Block) {
        self.b.switch_to(block);
        let insts = self.b.take_insts(block);
        if let [from] = *self.cfg.predecessors(block)
            && let Some((value, bits)) = edge_fact(self.b, from, block)
        {
            let pin = self.b.pin();
            self.facts.learn(self.b, value, bits, pin, block);
        }
        for inst in insts {
            self.inst(inst, 0);
        }
        let mut terminator = std::mem::take(&mut self.b[block].terminator);
        terminator.map_operands(|operand| self.rewrites.resolve(operand));
        let known = terminator.operand().and_then(|operand| self.facts.decide(self.b, operand, block));
        self.b.set_origin(self.b[block].origin);
        match known.and_then(|(bits, _)| terminator.edge_for(bits)) {
            Some(edge) => self.b.jump(edge.block, &edge.args),
            None => self.b.terminate(terminator),
        }
    }

    /// Puts `inst` at the end of the current block, or replaces it.
    fn inst(&mut self, inst: Value, depth: u32) {
        let origin = self.b[inst].origin;
        self.b.set_origin(origin);
        let op = self.rewrites.translate(self.b, inst);
        let is_guard = matches!(op, Op::Guard { .. });
        let result = match self.at_hand(inst, &op, depth) {
            Some(result) => result,
            None => {
                // An anchored guard is replaced by a join of itself, so it needs a new name.
                let is_anchored = is_guard && self.rewrites.is_anchored(inst);
                let kept = if is_anchored { self.b.create(op.clone(), origin) } else { inst };
                self.keep(kept, op);
                kept
            }
        };
        let result = if is_guard { self.rewrites.guard_token(self.b, inst, result) } else { result };
        self.rewrites.replace(inst, result);
    }

    /// Numbers whatever `emit` appends, and returns its result.
    fn emitting(&mut self, depth: u32, emit: impl FnOnce(&mut Builder) -> Option<Value>) -> Option<Value> {
        let block = self.b.block();
        let length = self.b[block].insts.len();
        let result = emit(self.b)?;
        if depth < DEPTH {
            self.b[block].insts.split_off(length).into_iter().for_each(|new| self.inst(new, depth + 1));
        } else if self.b[block].insts.len() > length {
            self.memory = Available::default();
        }
        Some(self.rewrites.resolve(result))
    }

    fn at_hand(&mut self, inst: Value, op: &Op, depth: u32) -> Option<Value> {
        let block = self.b.block();
        if let Some(simpler) = self.emitting(depth, |b| b.simplify(op)) {
            return Some(simpler);
        }
        if let Some(key) = self.key(op)
            && let Some(&(value, _)) = self.computed.get(&key).filter(|found| self.cfg.dominates(found.1, block))
        {
            return Some(value);
        }
        let decide = |value| self.facts.decide(self.b, value, block);
        match *op {
            Op::Guard { condition, exit } => match decide(condition)? {
                (0, _) => {
                    let condition = self.b.bool(false);
                    Some(self.b.guard(condition, exit))
                }
                (_, token) => Some(token),
            },
            Op::Select { condition, if_true, if_false } => {
                let (holds, token) = decide(condition)?;
                self.rewrites.also_anchor(self.b, inst, token);
                Some(if holds != 0 { if_true } else { if_false })
            }
            Op::NumberToFloat { is_int, payload } => {
                let (bits, _) = decide(is_int)?;
                let is_int = self.b.constant(Type::Bool, bits);
                self.emitting(depth, |b| Some(b.number_to_float(is_int, payload)))
            }
            Op::Load { place, .. } => {
                let held = self.memory.find(&place)?;
                if let Some(store) = held.store.filter(|_| needs_anchor(self.b, held.value)) {
                    let pin = *self.anchors.entry(store).or_insert_with(|| self.b.create(Op::Pin, 0));
                    self.rewrites.anchor(inst, pin);
                }
                self.emitting(depth, |b| Some(held.as_loaded(b, place.kind)))
            }
            Op::Store { place, value } => {
                let held = self.memory.find(&place)?.value;
                let is_same =
                    held == value || decide(held).is_some_and(|(bits, _)| self.b.as_bits(value) == Some(bits));
                is_same.then_some(value)
            }
            Op::Pin => self.b[block].insts.last().copied().filter(|&last| *self.b.op(last) == Op::Pin),
            _ => None,
        }
    }

    /// What a pure instruction shares with all others that have its result.
    fn key(&mut self, op: &Op) -> Option<Op> {
        let mut key = op.is_pure().then(|| op.clone())?;
        match &mut key {
            Op::Load { proof, .. } => *proof = self.b.always(),
            Op::Call(call) => call.proof = self.b.always(),
            Op::Binary { op, left, right } if op.is_commutative() && *left > *right => std::mem::swap(left, right),
            Op::Compare { op, left, right } if op.is_commutative() && *left > *right => std::mem::swap(left, right),
            _ => {}
        }
        Some(key)
    }

    /// Appends `op` as `inst`, and records what it tells.
    fn keep(&mut self, inst: Value, op: Op) {
        let block = self.b.block();
        self.b[block].insts.push(inst);
        match op {
            Op::Guard { condition, .. } => self.facts.learn(self.b, condition, 1, inst, block),
            Op::Load { place, .. } => self.memory.remember(Held { place, value: inst, store: None }),
            Op::Store { place, value } => {
                self.memory.forget(|other| other.may_overlap(&place));
                self.memory.remember(Held { place, value, store: Some(inst) });
            }
            Op::Call(_) | Op::ColdCall(_) => {
                let writes = op.writes();
                self.memory.forget(|place| writes.contains(place.alias));
            }
            _ => {}
        }
        if let Some(key) = self.key(&op) {
            self.computed.insert(key, (inst, block));
        }
        self.b[inst].op = op;
    }
}
