//! What the guards and branches above a block have established.
//!
//! Blocks are visited in the dominator tree's preorder, so a fact from a block that no longer dominates can be
//! overwritten.

use hashbrown::HashMap;

use crate::ir::{BinaryOp, Block, Cfg, CompareOp, Function, Op, Terminator, Type, UnaryOp, Value};

/// How far facts are taken apart through `and` and `or`.
const DEPTH: u32 = 3;

/// A condition in a form that it shares with its opposite, or a value that may be a known constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Value(Value),
    Compare(CompareOp, Value, Value),
}

#[derive(Clone, Copy)]
struct Fact {
    bits: u64,
    token: Value,
    block: Block,
}

pub struct Facts<'a> {
    cfg: &'a Cfg,
    known: HashMap<Subject, Fact>,
}

/// The subject of `condition`, and whether the condition is its opposite.
fn subject(function: &Function, condition: Value) -> (Subject, bool) {
    use CompareOp::*;
    let (condition, negated) =
        function.as_unary(condition, UnaryOp::Not).map_or((condition, false), |inner| (inner, true));
    let Op::Compare { op, left, right } = *function.op(condition) else { return (Subject::Value(condition), negated) };
    let (op, left, right, negated) = match op.opposite() {
        Some(opposite) if matches!(op, Ne | Le | BelowEq | FNe) => (opposite, right, left, !negated),
        _ => (op, left, right, negated),
    };
    let ordered = if op.is_commutative() { (left.min(right), left.max(right)) } else { (left, right) };
    (Subject::Compare(op, ordered.0, ordered.1), negated)
}

/// The operand of the terminator of `from`, and the bits that it has if control goes on to `to`.
pub fn edge_fact(function: &Function, from: Block, to: Block) -> Option<(Value, u64)> {
    let terminator = &function[from].terminator;
    let is_only_edge = || terminator.edges().iter().filter(|edge| edge.block == to).count() == 1;
    let fact = match terminator {
        Terminator::Branch { condition, if_true, .. } => (*condition, u64::from(if_true.block == to)),
        Terminator::Switch { value, cases, .. } => (*value, cases.iter().find(|case| case.1.block == to)?.0 as u64),
        _ => return None,
    };
    is_only_edge().then_some(fact)
}

/// The integer that is known to be a constant when `condition` has the value `holds`, and that constant.
pub fn equality(function: &Function, condition: Value, holds: bool) -> Option<(Value, u64)> {
    match *function.op(condition) {
        Op::Compare { op, left, right } if op == if holds { CompareOp::Eq } else { CompareOp::Ne } => {
            Some((left, function.as_bits(right)?))
        }
        _ => None,
    }
}

impl<'a> Facts<'a> {
    pub fn new(cfg: &'a Cfg) -> Self {
        Self { cfg, known: HashMap::new() }
    }

    fn get(&self, subject: Subject, block: Block) -> Option<Fact> {
        self.known.get(&subject).copied().filter(|fact| self.cfg.dominates(fact.block, block))
    }

    fn insert(&mut self, subject: Subject, fact: Fact) {
        if self.get(subject, fact.block).is_none() {
            self.known.insert(subject, fact);
        }
    }

    /// Records that from `token` on, in `block` and below it, `value` has these bits.
    pub fn learn(&mut self, function: &Function, value: Value, bits: u64, token: Value, block: Block) {
        let fact = Fact { bits, token, block };
        match function.ty(value) {
            Type::Bool => self.learn_condition(function, value, fact, DEPTH),
            _ => self.insert(Subject::Value(value), fact),
        }
    }

    fn learn_condition(&mut self, function: &Function, condition: Value, fact: Fact, depth: u32) {
        let (subject, negated) = subject(function, condition);
        let fact_of_subject = Fact { bits: fact.bits ^ u64::from(negated), ..fact };
        self.insert(subject, fact_of_subject);
        if let Some((value, bits)) = equality(function, condition, fact.bits != 0) {
            self.insert(Subject::Value(value), Fact { bits, ..fact });
        }
        let splits = if fact_of_subject.bits != 0 { BinaryOp::And } else { BinaryOp::Or };
        if let Subject::Value(value) = subject
            && let Some((left, right)) = function.as_binary(value, splits).filter(|_| depth > 0)
        {
            [left, right].into_iter().for_each(|part| self.learn_condition(function, part, fact_of_subject, depth - 1));
        }
    }

    /// The bits that `value` has in `block`, with the token that proves it.
    pub fn decide(&self, function: &Function, value: Value, block: Block) -> Option<(u64, Value)> {
        if function.ty(value) != Type::Bool {
            return self.get(Subject::Value(value), block).map(|fact| (fact.bits, fact.token));
        }
        let (subject, negated) = subject(function, value);
        let (holds, token) = match (self.get(subject, block), subject) {
            (Some(fact), _) => (fact.bits != 0, fact.token),
            (None, Subject::Compare(op, left, right)) if !op.is_float() => {
                let (unknown, constant) = if function.is_constant(left) { (right, left) } else { (left, right) };
                let (constant, fact) = (function.as_bits(constant)?, self.get(Subject::Value(unknown), block)?);
                let (left, right) = if unknown == left { (fact.bits, constant) } else { (constant, fact.bits) };
                (op.evaluate(left, right), fact.token)
            }
            _ => return None,
        };
        Some(((holds != negated).into(), token))
    }
}
