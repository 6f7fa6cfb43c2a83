//! The paths back to the interpreter, which are all out of line.
//!
//! A guard's stub records its origin, the exit's block stores its id and values, and one tail calls the handler.
//! Cheap values that only exits need are computed there, and so cost the hot path nothing.

use std::collections::BTreeSet;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlot, StackSlotData, StackSlotKind};

use super::lower::Lowering;
use super::machine::{self, WORD};
use crate::ir::{BinaryOp, Cfg, Exit, Function, Op, Type, UnaryOp, Value};

/// An exit recomputes a value of up to this many instructions. More would be repeated in too many exits.
const MOST_RECOMPUTED: u8 = 8;

/// The words of the record that the tail reads.
const VM: usize = 0;
const BASE: usize = 1;
const ID: usize = 2;
const ORIGIN: usize = 3;

pub struct Exits {
    record: StackSlot,
    /// The size of each value that is left to exits, and zero for the others.
    deferred: Vec<u8>,
    /// How many places take each exit.
    users: Vec<u32>,
    most_values: usize,
    stubs: Vec<(clif::Block, Exit, u32)>,
}

fn is_cheap(op: &Op) -> bool {
    match op {
        Op::Binary { op, .. } => !matches!(op, BinaryOp::FloorDiv | BinaryOp::FloorMod),
        Op::Unary { .. } | Op::Compare { .. } | Op::Select { .. } | Op::NumberToFloat { .. } => true,
        _ => false,
    }
}

impl Exits {
    pub fn new(function: &Function, cfg: &Cfg, output: &mut clif::Function) -> Self {
        let size = (ORIGIN as u32 + 1) * WORD as u32;
        let record = output.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3));
        let (mut deferred, mut users) = (vec![0u8; function.value_count()], vec![0; function.exit_count()]);
        let blocks = || cfg.order().iter().map(|&block| &function[block]);
        let mut needed = Vec::new();
        let keep = |needed: &mut Vec<Value>, deferred: &mut [u8]| {
            while let Some(value) = needed.pop() {
                if std::mem::take(&mut deferred[value.index()]) != 0 {
                    function.op(value).for_each_operand(|operand| needed.push(operand));
                }
            }
        };
        for block in blocks() {
            for &inst in &block.insts {
                match function.op(inst) {
                    op if is_cheap(op) => deferred[inst.index()] = 1,
                    Op::LoopEntry { .. } => {}
                    op => {
                        op.for_each_operand(|operand| needed.push(operand));
                        op.exit().into_iter().for_each(|exit| users[exit.index()] += 1);
                    }
                }
            }
            block.terminator.for_each_operand(|operand| needed.push(operand));
            block.terminator.exit().into_iter().for_each(|exit| users[exit.index()] += 1);
        }
        keep(&mut needed, &mut deferred);
        for &inst in blocks().flat_map(|block| &block.insts) {
            if deferred[inst.index()] != 0 {
                let mut size = 1;
                function.op(inst).for_each_operand(|operand| size += deferred[operand.index()]);
                deferred[inst.index()] = size;
                needed.extend((size > MOST_RECOMPUTED).then_some(inst));
                keep(&mut needed, &mut deferred);
            }
        }
        let used = function.exits().filter(|exit| users[exit.index()] > 0);
        let most_values = used.map(|exit| function[exit].values.len()).max().unwrap_or(0);
        Self { record, deferred, users, most_values, stubs: Vec::new() }
    }

    pub fn most_values(&self) -> usize {
        self.most_values
    }

    pub fn used_ids(&self, function: &Function) -> Vec<u32> {
        let used = function.exits().filter(|exit| self.users[exit.index()] > 0);
        Vec::from_iter(BTreeSet::from_iter(used.map(|exit| function[exit].id)))
    }

    pub fn is_left_to_exits(&self, value: Value) -> bool {
        self.deferred[value.index()] != 0
    }
}

impl Lowering<'_> {
    /// Keeps `vm` and `base` for the tail, so that the exits do not hold them in registers.
    pub fn save_frame(&mut self) {
        if self.exits.users.iter().any(|&users| users > 0) || self.options.sample_points.is_some() {
            for position in [VM, BASE] {
                let param = self.value(self.function[Function::ENTRY].params[position]);
                self.store_word(param, self.exits.record, position);
            }
        }
    }

    /// `vm` and `base`.
    pub fn saved_frame(&mut self) -> [clif::Value; 2] {
        [VM, BASE].map(|position| self.load_word(self.exits.record, position))
    }

    /// Computes a value that was left to the exits, or to its uses.
    pub fn recompute(&mut self, value: Value) -> clif::Value {
        debug_assert!(
            self.exits.is_left_to_exits(value) || self.is_made_at_uses(value),
            "{value:?} is used before it is lowered"
        );
        self.inst(value).expect("cheap instructions have a result")
    }

    fn stub(&mut self, exit: Exit, origin: u32) -> clif::Block {
        let stub = self.new_block();
        self.exits.stubs.push((stub, exit, origin));
        stub
    }

    pub fn exit_if(&mut self, condition: clif::Value, exit: Exit, origin: u32) {
        let (stub, next) = (self.stub(exit, origin), self.new_block());
        self.cursor.ins().brif(condition, stub, &[], next, &[]);
        self.start(next, false);
    }

    pub fn take_exit(&mut self, exit: Exit, origin: u32) {
        let stub = self.stub(exit, origin);
        self.cursor.ins().jump(stub, &[]);
    }

    pub fn finish_exits(&mut self) {
        if self.exits.stubs.is_empty() {
            return;
        }
        let tail = self.new_block();
        let mut shared = vec![None; self.function.exit_count()];
        for (stub, exit, origin) in std::mem::take(&mut self.exits.stubs) {
            self.start(stub, true);
            self.locate(origin);
            self.record(ORIGIN, origin);
            if self.exits.users[exit.index()] > 1 {
                let is_first = shared[exit.index()].is_none();
                let block = *shared[exit.index()].get_or_insert_with(|| self.new_block());
                self.cursor.ins().jump(block, &[]);
                if !is_first {
                    continue;
                }
                self.start(block, true);
            }
            self.store_values(exit);
            self.cursor.ins().jump(tail, &[]);
        }
        self.start(tail, true);
        let [vm, base, id, origin] = [VM, BASE, ID, ORIGIN].map(|position| self.load_word(self.exits.record, position));
        let (context, handler) = (self.int(self.options.exit_context as i64), self.int(self.options.on_exit as i64));
        let values = self.cursor.ins().stack_addr(I64, self.scratch, 0);
        let signature = machine::signature([I64; 6], Some(I64));
        let result = self.call_with(signature, handler, &[vm, base, context, id, origin, values]);
        self.cursor.ins().return_(result.as_slice());
    }

    fn record(&mut self, position: usize, word: u32) {
        let word = self.int(word.into());
        self.store_word(word, self.exits.record, position);
    }

    fn store_values(&mut self, exit: Exit) {
        let function = self.function;
        self.record(ID, function[exit].id);
        for (position, &value) in function[exit].values.iter().enumerate() {
            let value = function.as_unary(value, UnaryOp::FloatToBits).unwrap_or(value);
            let word = match function.as_bits(value) {
                Some(bits) => self.int(bits as i64),
                None if function.ty(value) == Type::Bool => self.unary(UnaryOp::BoolToInt, value),
                None => self.value(value),
            };
            self.store_word(word, self.scratch, position);
        }
    }
}
