//! Conditions and terminators.
//!
//! Cranelift orders blocks by a depth-first walk, in which the second target of a `brif` comes out first. So each
//! branch is emitted on the condition for leaving the straight path.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I32};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, JumpTableData};

use super::lower::Lowering;
use crate::ir::{BinaryOp, Block, CompareOp, Counter, Edge, Op, Terminator, Type, UnaryOp, Value};

/// With fewer cases than this, a chain of tests predicts better than one indirect jump.
const TABLE_CASES: usize = 7;
/// A jump table may have this many entries for each case.
const TABLE_SPREAD: u64 = 8;

/// The index after a loop's last.
#[derive(Clone, Copy)]
pub enum LoopEnd {
    Constant(i64),
    Computed(clif::Value),
}

/// An edge that has a block of its own, and whether that goes out of line.
type Pending<'e> = Vec<(clif::Block, &'e Edge, bool)>;

pub fn float_condition(op: CompareOp) -> Option<FloatCC> {
    Some(match op {
        CompareOp::FEq => FloatCC::Equal,
        CompareOp::FNe => FloatCC::NotEqual,
        CompareOp::FLt => FloatCC::LessThan,
        CompareOp::FLe => FloatCC::LessThanOrEqual,
        _ => return None,
    })
}

impl Lowering<'_> {
    /// Whether `value` is a comparison, or the opposite of a condition.
    pub fn is_test(&self, value: Value) -> bool {
        match self.function.op(value) {
            Op::Compare { .. } | Op::LoopMore { .. } => true,
            Op::Unary { op: UnaryOp::Not, .. } => self.function.ty(value) == Type::Bool,
            _ => false,
        }
    }

    /// Whether `condition` equals `wanted`.
    pub fn test(&mut self, mut condition: Value, mut wanted: bool) -> clif::Value {
        while let Some(opposite) = self.function.as_unary(condition, UnaryOp::Not) {
            (condition, wanted) = (opposite, !wanted);
        }
        let (code, left, right) = match *self.function.op(condition) {
            Op::Compare { op, left, right } if let Some(code) = float_condition(op) => {
                let (left, right) = (self.value(left), self.value(right));
                return self.float_test(code, left, right, wanted);
            }
            Op::Compare { op, left, right } => self.integer_test(op, left, right),
            Op::LoopMore { .. }
                if let Some(&(next, end)) = self.loop_ends.get(&self.point.block)
                    && self.point.index == usize::MAX
                    && self.function[self.point.block].terminator.operand() == Some(condition) =>
            {
                let end = match end {
                    LoopEnd::Constant(end) => self.int(end),
                    LoopEnd::Computed(end) => end,
                };
                (IntCC::NotEqual, self.value(next), end)
            }
            Op::LoopMore { index, last, .. } => (IntCC::NotEqual, self.value(index), self.value(last)),
            _ if wanted => return self.value(condition),
            _ => (IntCC::NotEqual, self.value(condition), self.cursor.ins().iconst(I8, 0)),
        };
        self.cursor.ins().icmp(if wanted { code } else { code.complement() }, left, right)
    }

    fn float_test(&mut self, code: FloatCC, left: clif::Value, right: clif::Value, wanted: bool) -> clif::Value {
        // Only Cranelift's AMD64 back end has the comparisons that hold for unordered operands.
        if wanted || cfg!(target_arch = "x86_64") {
            return self.cursor.ins().fcmp(if wanted { code } else { code.complement() }, left, right);
        }
        let holds = self.cursor.ins().fcmp(code, left, right);
        self.cursor.ins().icmp_imm_u(IntCC::Equal, holds, 0)
    }

    fn integer_test(&mut self, op: CompareOp, left: Value, right: Value) -> (IntCC, clif::Value, clif::Value) {
        let code = match op {
            CompareOp::Eq => IntCC::Equal,
            CompareOp::Ne => IntCC::NotEqual,
            CompareOp::Lt => IntCC::SignedLessThan,
            CompareOp::Le => IntCC::SignedLessThanOrEqual,
            CompareOp::Below => IntCC::UnsignedLessThan,
            _ => IntCC::UnsignedLessThanOrEqual,
        };
        // A test of the low byte or low half needs no mask.
        if let Some((whole, mask @ (0xff | 0xffff_ffff))) = self.function.as_binary_imm(left, BinaryOp::And)
            && let Some(constant) = self.function.as_int(right).filter(|constant| constant & !mask == 0)
            && !matches!(op, CompareOp::Lt | CompareOp::Le)
        {
            let (ty, whole) = (if mask == 0xff { I8 } else { I32 }, self.value(whole));
            return (code, self.cursor.ins().ireduce(ty, whole), self.cursor.ins().iconst(ty, constant));
        }
        (code, self.value(left), self.value(right))
    }

    /// Before a counted loop, computes the index after its last. Testing the next index against that lets the old
    /// index die at the increment, which saves a copy and a jump in each iteration.
    fn prepare_loop_end(&mut self, header: Block) {
        if let Some(&Counter { next, last, step, test, .. }) = self.layout.counter(header) {
            let before = self.function.as_binary_imm(last, BinaryOp::Add);
            let cancelled = before.filter(|&(_, less)| Some(less.wrapping_neg()) == self.function.as_int(step));
            let end = match (cancelled, self.function.as_int(last).zip(self.function.as_int(step))) {
                (_, Some((last, step))) => LoopEnd::Constant(last.wrapping_add(step)),
                (Some((end, _)), _) => LoopEnd::Computed(self.value(end)),
                _ => LoopEnd::Computed(self.binary(BinaryOp::Add, last, step)),
            };
            self.loop_ends.insert(test, (next, end));
        }
    }

    fn edge(&mut self, edge: &Edge) -> (clif::Block, Vec<BlockArg>) {
        let args = self.operands(&edge.args).into_iter().map(BlockArg::from).collect();
        (self.blocks[edge.block.index()].expect("reachable blocks are declared"), args)
    }

    pub fn jump(&mut self, edge: &Edge) {
        let (block, args) = self.edge(edge);
        self.cursor.ins().jump(block, &args);
    }

    /// Like `edge`, but leaves constants to a block on the edge, so that the other path does not make them.
    fn side_edge<'e>(&mut self, edge: &'e Edge, pending: &mut Pending<'e>) -> (clif::Block, Vec<BlockArg>) {
        if edge.args.iter().any(|&arg| self.is_made_at_uses(arg)) {
            self.split(edge, false, pending)
        } else {
            self.edge(edge)
        }
    }

    fn split<'e>(&mut self, edge: &'e Edge, rare: bool, pending: &mut Pending<'e>) -> (clif::Block, Vec<BlockArg>) {
        let block = self.new_block();
        pending.push((block, edge, rare || self.layout.is_aside(edge.block)));
        (block, Vec::new())
    }

    pub fn terminator(&mut self, block: Block) {
        let mut pending = Vec::new();
        match self.function[block].terminator {
            Terminator::Unfinished => unreachable!("verified functions are finished"),
            Terminator::Jump(ref edge) => {
                if self.cfg.dominator(edge.block) == Some(block) {
                    self.prepare_loop_end(edge.block);
                }
                self.jump(edge);
            }
            Terminator::Branch { condition, ref if_true, ref if_false, hint } => {
                let true_follows = self.layout.true_side_follows(block, if_true.block, if_false.block, hint);
                let (near, far) = if true_follows { (if_true, if_false) } else { (if_false, if_true) };
                // Cranelift would put the moves for an edge to a merge right here, in the way of the straight path.
                let far = match self.cfg.predecessors(far.block) {
                    [_] => self.side_edge(far, &mut pending),
                    _ => self.split(far, self.layout.is_rare_edge(self.function, block, far.block), &mut pending),
                };
                let near = self.side_edge(near, &mut pending);
                let leaves = self.test(condition, !true_follows);
                self.cursor.ins().brif(leaves, far.0, &far.1, near.0, &near.1);
            }
            Terminator::Switch { value, ref cases, ref default } => self.switch(value, cases, default, &mut pending),
            Terminator::Return(value) => {
                let value = self.value(value);
                self.cursor.ins().return_(&[value]);
            }
            Terminator::Exit(exit) => self.take_exit(exit, self.function[block].origin),
        }
        for (block, edge, rare) in pending {
            self.start(block, rare);
            self.jump(edge);
        }
    }

    fn switch<'e>(&mut self, value: Value, cases: &'e [(i64, Edge)], default: &'e Edge, pending: &mut Pending<'e>) {
        let value = self.value(value);
        let keys = || cases.iter().map(|case| case.0);
        let lowest = keys().min().unwrap_or_default();
        let span = keys().map(|key| key.abs_diff(lowest)).max().unwrap_or_default();
        let dense = cases.len() >= TABLE_CASES && span < cases.len() as u64 * TABLE_SPREAD;
        let otherwise = self.side_edge(default, pending);
        if dense {
            let index = self.cursor.ins().iadd_imm_s(value, lowest.wrapping_neg());
            let beyond = self.int(span as i64 + 1);
            let index = self.cursor.ins().umin(index, beyond);
            let index = self.cursor.ins().ireduce(I32, index);
            let mut targets = vec![otherwise.clone(); span as usize + 2];
            for (key, edge) in cases {
                targets[key.abs_diff(lowest) as usize + 1] = self.side_edge(edge, pending);
            }
            let dfg = &mut self.cursor.func.dfg;
            let calls: Vec<_> = targets.iter().map(|(block, args)| dfg.block_call(*block, args)).collect();
            let table = self.cursor.func.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
            self.cursor.ins().br_table(index, table);
            return;
        }
        for (key, edge) in cases {
            let (taken, next) = (self.side_edge(edge, pending), self.new_block());
            let differs = self.cursor.ins().icmp_imm_s(IntCC::NotEqual, value, *key);
            self.cursor.ins().brif(differs, next, &[], taken.0, &taken.1);
            self.start(next, false);
        }
        self.cursor.ins().jump(otherwise.0, &otherwise.1);
    }
}
