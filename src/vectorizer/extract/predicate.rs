//! `Bool` values together with their BDDs, so that each predicate is computed once, in its first form.

use hashbrown::HashMap;

use super::Body;
use super::bdd::{Bdd, Predicate};
use crate::ir::{BinaryOp, CompareOp, Op, UnaryOp, Value};

#[derive(Default)]
pub struct Predicates {
    pub bdd: Bdd,
    /// The value of each variable.
    pub variables: Vec<Value>,
    /// A value for each predicate that has one in the open loops.
    pub values: HashMap<Predicate, Value>,
    comparisons: HashMap<(CompareOp, Value, Value), Predicate>,
    known: HashMap<Value, Predicate>,
}

impl Predicates {
    fn fresh(&mut self, value: Value) -> Predicate {
        self.variables.push(value);
        self.bdd.variable(self.variables.len() - 1)
    }

    /// Whether this comparison, or its opposite, has been met.
    pub fn has_compared(&self, op: CompareOp, left: Value, right: Value) -> bool {
        self.comparisons.contains_key(&(op, left, right))
    }
}

impl Body<'_> {
    pub(super) fn predicate(&mut self, value: Value) -> Predicate {
        if let Some(&known) = self.predicates.known.get(&value) {
            return known;
        }
        let (yes, no) = (Predicate::TRUE, Predicate::FALSE);
        // What is the same in every iteration is a parameter, whatever it is made of, except for a negation.
        let is_open = self.varies(value);
        let [condition, if_true, if_false] = match *self.b.op(value) {
            Op::Constant(bits) => [if bits != 0 { yes } else { no }, yes, no],
            Op::Unary { op: UnaryOp::Not, value } => [self.predicate(value), no, yes],
            Op::Binary { op, left, right } if is_open => {
                let (left, right) = (self.predicate(left), self.predicate(right));
                match op {
                    BinaryOp::And => [left, right, no],
                    BinaryOp::Or => [left, yes, right],
                    _ => [left, self.predicates.bdd.not(right), right],
                }
            }
            Op::Select { condition, if_true, if_false } if is_open => {
                [condition, if_true, if_false].map(|operand| self.predicate(operand))
            }
            Op::Compare { op, left, right } => [self.comparison(value, op, left, right), yes, no],
            _ => [self.predicates.fresh(value), yes, no],
        };
        let predicate = self.predicates.bdd.choose(condition, if_true, if_false);
        self.predicates.known.insert(value, predicate);
        self.predicates.values.entry(predicate).or_insert(value);
        predicate
    }

    fn comparison(&mut self, value: Value, op: CompareOp, left: Value, right: Value) -> Predicate {
        let predicates = &mut self.predicates;
        if let Some(&known) = predicates.comparisons.get(&(op, left, right)) {
            return known;
        }
        let holds = predicates.fresh(value);
        predicates.comparisons.insert((op, left, right), holds);
        if let Some(opposite) = op.opposite() {
            predicates.comparisons.insert((opposite, right, left), predicates.bdd.not(holds));
        }
        holds
    }

    /// The value of `predicate`, which is made by `make` if it has none.
    fn named(&mut self, predicate: Predicate, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if predicate == Predicate::TRUE || predicate == Predicate::FALSE {
            return self.b.bool(predicate == Predicate::TRUE);
        } else if let Some(&value) = self.predicates.values.get(&predicate) {
            return value;
        }
        let opposite = self.predicates.bdd.not(predicate);
        let value = match self.predicates.values.get(&opposite) {
            Some(&opposite) => self.b.not(opposite),
            None => make(self),
        };
        self.predicates.known.insert(value, predicate);
        self.predicates.values.insert(predicate, value);
        value
    }

    pub(super) fn not(&mut self, value: Value) -> Value {
        let predicate = self.predicate(value);
        let opposite = self.predicates.bdd.not(predicate);
        self.named(opposite, |body| body.b.not(value))
    }

    pub(super) fn and(&mut self, left: Value, right: Value) -> Value {
        let (a, b) = (self.predicate(left), self.predicate(right));
        let both = self.predicates.bdd.and(a, b);
        self.named(both, |body| body.b.and(left, right))
    }

    pub(super) fn or(&mut self, left: Value, right: Value) -> Value {
        let (a, b) = (self.predicate(left), self.predicate(right));
        let either = self.predicates.bdd.or(a, b);
        self.named(either, |body| body.b.or(left, right))
    }

    /// A choice inside a choice that shares a value with it becomes one choice. That saves a blend, and shows when a
    /// value does not depend on a condition after all.
    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        for (nested, other, is_true_side) in [(if_true, if_false, true), (if_false, if_true, false)] {
            if let Op::Select { condition: inner, if_true: first, if_false: second } = *self.b.op(nested)
                && (first == other || second == other)
                && self.varies(nested)
            {
                let reached = if is_true_side { condition } else { self.not(condition) };
                let (taken, value) = if second == other { (inner, first) } else { (self.not(inner), second) };
                let taken = self.and(reached, taken);
                return self.select(taken, value, other);
            }
        }
        self.b.select(condition, if_true, if_false)
    }

    pub(super) fn implies(&mut self, premise: Value, conclusion: Value) -> bool {
        let (premise, conclusion) = (self.predicate(premise), self.predicate(conclusion));
        self.predicates.bdd.implies(premise, conclusion)
    }

    pub(super) fn is_certain(&self, when: Value) -> bool {
        self.b.as_bool(when) == Some(true)
    }

    /// A value for a predicate that was found by taking others apart.
    pub(super) fn value_of(&mut self, predicate: Predicate) -> Value {
        let top = self.predicates.bdd.decision(predicate);
        self.named(predicate, |body| {
            let top = top.expect("constants have values");
            let (if_true, if_false) = (body.value_of(top.if_true), body.value_of(top.if_false));
            body.b.select(body.predicates.variables[top.variable], if_true, if_false)
        })
    }
}
