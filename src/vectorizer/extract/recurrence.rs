//! Classifies a loop's recurrences: inductions, which are functions of the iteration number, and reductions. Any other
//! recurrence prevents vectorization.

use hashbrown::{HashMap, HashSet};

use super::bdd::Predicate;
use super::{Body, Leaf, Prelude, Resume};
use crate::ir::kernel::{OrderedSums, Reduction as KernelReduction, Rule};
use crate::ir::{BinaryOp, CompareOp, Op, Type, Value};
use crate::vectorizer::{LocatedFailure, VectorizationFailure};

/// A parameter of the header that is not an induction.
#[derive(Clone, Copy)]
pub struct Recurrence {
    pub position: usize,
    /// Its leaf, and what the back edge passes.
    pub value: Value,
    pub next: Value,
}

pub enum Reduction {
    Fold {
        op: BinaryOp,
        carry: Recurrence,
    },
    /// Each carry's `next` is the value that replaces it.
    Pick {
        when: Value,
        rule: Option<Rule>,
        carries: Vec<Recurrence>,
    },
    /// A float that each iteration adds these to, in order.
    Sum {
        carry: Recurrence,
        terms: Terms,
    },
}

/// Each with whether it is subtracted.
type Terms = Vec<(Value, bool)>;

/// When a carry is replaced, and by what if ever.
type Choice = (Predicate, Option<Value>);

impl Body<'_> {
    /// Binds the header's parameters. Returns how each resumes, with `Same` for the carries, which are also returned.
    pub(super) fn bind_header(&mut self, initial: &[Value]) -> (Vec<Resume>, Vec<Recurrence>) {
        let (nest, at) = (self.nest, self.at);
        let iteration = self.leaf(Type::I64, Leaf::Iteration);
        let mut resumes = vec![Resume::Same; initial.len()];
        let mut carries = Vec::new();
        for (position, param) in self.b[nest.forest.loops[at].header].params.clone().into_iter().enumerate() {
            let (first, ty) = (initial[position], self.b.ty(param));
            let next = nest.forest.carried(self.b, at, param);
            let step = next.and_then(|next| self.b.as_binary(next, BinaryOp::Add)).and_then(|(left, right)| {
                [(left, right), (right, left)]
                    .into_iter()
                    .find(|&(own, step)| own == param && nest.is_outside(at, step))
            });
            let settled = next.filter(|_| !nest.is_exported).filter(|&next| {
                ty == Type::I64 && nest.is_outside(at, next) && !(self.b.is_constant(next) && self.b.is_constant(first))
            });
            let value = if ty == Type::Token || next == Some(param) || next == Some(first) {
                first
            } else if let Some((_, step)) = step {
                resumes[position] = Resume::Step(step);
                let travelled = self.b.mul(iteration, step);
                self.b.add(first, travelled)
            } else if let Some(next) = settled {
                // Such as the type of a sum, which is the same from the second iteration on.
                let is_settled = self.b.eq(first, next);
                self.prelude.push(Prelude::Check(is_settled));
                next
            } else {
                let value = self.leaf(ty, Leaf::Recurrence);
                carries.push(Recurrence { position, value, next: value });
                value
            };
            self.bind(param, value);
        }
        (resumes, carries)
    }

    pub(super) fn reductions(&mut self, carries: &[Recurrence]) -> Result<Vec<Reduction>, LocatedFailure> {
        let effects = self.effects();
        let mut users: HashMap<Value, Vec<Value>> = HashMap::new();
        for user in self.reachable(effects.iter().copied().chain(carries.iter().map(|carry| carry.next))) {
            self.inputs(user).into_iter().for_each(|input| users.entry(input).or_default().push(user));
        }
        let (mut reductions, mut picks) = (Vec::new(), Vec::<(Predicate, Vec<Recurrence>)>::new());
        let mut term_count = 0;
        for &carry in carries.iter().filter(|carry| carry.next != carry.value) {
            let (mut affected, mut pending) = (HashSet::new(), vec![carry.value]);
            while let Some(value) = pending.pop() {
                if affected.insert(value) {
                    pending.extend(users.get(&value).into_iter().flatten());
                }
            }
            let others = carries.iter().filter(|other| other.position != carry.position).map(|other| &other.next);
            let is_private = !effects.iter().chain(others).any(|value| affected.contains(value));
            let fold = self.fold(carry, &affected).filter(|_| is_private);
            let choice = match self.b.ty(carry.value) {
                Type::Bool => self.flag(carry),
                _ => self.choice(carry.next, carry.value, &affected, &mut HashMap::new()),
            };
            match (choice, fold) {
                (Some((taken, next)), _) => {
                    let carry = Recurrence { next: next.unwrap_or(carry.value), ..carry };
                    match picks.iter_mut().find(|pick| pick.0 == taken) {
                        Some(pick) => pick.1.push(carry),
                        None => picks.push((taken, vec![carry])),
                    }
                }
                (None, Some(op)) => reductions.push(Reduction::Fold { op, carry }),
                (None, None) => {
                    let terms = self.terms(carry.next, carry.value, &affected, &mut HashMap::new());
                    let terms = terms.filter(|terms| is_private && term_count + terms.len() <= OrderedSums::MAX_TERMS);
                    let terms = terms.ok_or_else(|| self.refuse(carry, &affected))?;
                    term_count += terms.len();
                    reductions.push(Reduction::Sum { carry, terms });
                }
            }
        }
        reductions.extend(picks.into_iter().map(|(taken, carries)| self.pick(taken, carries)));
        Ok(reductions)
    }

    fn refuse(&self, carry: Recurrence, affected: &HashSet<Value>) -> LocatedFailure {
        let mut computed: Vec<Value> = affected.iter().copied().filter(|it| !self.leaves.contains_key(it)).collect();
        computed.sort();
        VectorizationFailure::Recurrence.at(self.b[computed.first().copied().unwrap_or(carry.value)].origin)
    }

    /// The operation, if all that ever happens to the carry is that other values are folded into it by one.
    fn fold(&self, carry: Recurrence, affected: &HashSet<Value>) -> Option<BinaryOp> {
        let has = |value: Value| affected.contains(&value);
        let mut found = None;
        for &value in affected {
            let is_linear = match (self.leaves.get(&value), self.b.op(value)) {
                (Some(Leaf::Recurrence | Leaf::Result { .. }), _) => true,
                (Some(&Leaf::Carried { initial, next, last }), _) => has(initial) && has(next) && last.is_none(),
                (None, &Op::Select { condition, if_true, if_false }) => {
                    !has(condition) && has(if_true) && has(if_false)
                }
                (None, &Op::Binary { op, left, right }) => {
                    let folded = if op == BinaryOp::Sub && has(left) { BinaryOp::Add } else { op };
                    has(left) != has(right) && *found.get_or_insert(folded) == folded
                }
                _ => false,
            };
            (is_linear && self.b.ty(value) == Type::I64).then_some(())?;
        }
        found.filter(|&op| has(carry.next) && KernelReduction::identity(op).is_some())
    }

    /// Reads `value` as `carry` with terms that do not depend on it added one after another.
    fn terms(
        &mut self,
        value: Value,
        carry: Value,
        affected: &HashSet<Value>,
        known: &mut HashMap<Value, Terms>,
    ) -> Option<Terms> {
        if value == carry {
            return Some(Terms::new());
        } else if let Some(terms) = known.get(&value) {
            return Some(terms.clone());
        }
        affected.contains(&value).then_some(())?;
        let terms = match *self.b.op(value) {
            Op::Binary { op: op @ (BinaryOp::FAdd | BinaryOp::FSub), left, right } => {
                let is_swapped = op == BinaryOp::FAdd && affected.contains(&right);
                let (before, term) = if is_swapped { (right, left) } else { (left, right) };
                let mut terms = self.terms(before, carry, affected, known).filter(|_| !affected.contains(&term))?;
                terms.push((term, op == BinaryOp::FSub));
                terms
            }
            Op::Select { condition, if_true, if_false } if !affected.contains(&condition) => {
                let mut terms = self.terms(if_true, carry, affected, known)?;
                let others = self.terms(if_false, carry, affected, known)?;
                let (shared, taken) = (terms.iter().zip(&others).take_while(|(a, b)| a == b).count(), terms.len());
                terms.extend(&others[shared..]);
                for (index, (term, subtracts)) in terms.iter_mut().enumerate().skip(shared) {
                    // Adding a positive zero would change a negative one.
                    let zero = self.b.float(if *subtracts { 0.0 } else { -0.0 });
                    let (if_true, if_false) = if index < taken { (*term, zero) } else { (zero, *term) };
                    *term = self.b.select(condition, if_true, if_false);
                }
                terms
            }
            _ => return None,
        };
        known.insert(value, terms.clone());
        Some(terms).filter(|terms| terms.len() <= OrderedSums::MAX_TERMS)
    }

    /// Reads `value` as either `carry` or something that does not depend on it.
    fn choice(
        &mut self,
        value: Value,
        carry: Value,
        affected: &HashSet<Value>,
        known: &mut HashMap<Value, Choice>,
    ) -> Option<Choice> {
        if value == carry {
            return Some((Predicate::FALSE, None));
        } else if !affected.contains(&value) {
            return Some((Predicate::TRUE, Some(value)));
        } else if let Some(&choice) = known.get(&value) {
            return Some(choice);
        }
        let choice = match *self.b.op(value) {
            Op::Select { condition, if_true, if_false } => {
                let (first, second) =
                    (self.choice(if_true, carry, affected, known)?, self.choice(if_false, carry, affected, known)?);
                let tested = self.predicate(condition);
                let replacement = match (first.1, second.1) {
                    (Some(first), Some(second)) => Some(self.b.select(condition, first, second)),
                    (first, second) => first.or(second),
                };
                (self.predicates.bdd.choose(tested, first.0, second.0), replacement)
            }
            Op::Binary { op: op @ (BinaryOp::Min | BinaryOp::Max), left, right } if left == carry || right == carry => {
                let candidate = Some(if left == carry { right } else { left }).filter(|it| !affected.contains(it))?;
                let (low, high) = if op == BinaryOp::Min { (candidate, carry) } else { (carry, candidate) };
                // Ties do not matter to the value, but they do to whatever is assigned along with it.
                let op =
                    if self.predicates.has_compared(CompareOp::Le, low, high) { CompareOp::Le } else { CompareOp::Lt };
                let wins = self.b.compare(op, low, high);
                (self.predicate(wins), Some(candidate))
            }
            _ => return None,
        };
        known.insert(value, choice);
        Some(choice)
    }

    /// Reads a `Bool` that is set, cleared or left alone.
    fn flag(&mut self, carry: Recurrence) -> Option<Choice> {
        let (own, next) = (self.predicate(carry.value), self.predicate(carry.next));
        let bdd = &mut self.predicates.bdd;
        let [if_set, if_clear] = bdd.cases(next, bdd.decision(own)?.variable);
        bdd.implies(if_clear, if_set).then_some(())?;
        let taken = bdd.choose(if_set, if_clear, Predicate::TRUE);
        Some((taken, Some(self.value_of(if_clear))))
    }

    /// Looks in `taken` for a comparison between one of the carries and its replacement.
    fn pick(&mut self, taken: Predicate, mut carries: Vec<Recurrence>) -> Reduction {
        for (variable, test) in self.predicates.variables.clone().into_iter().enumerate() {
            use CompareOp::*;
            let Op::Compare { op: op @ (Lt | Le | FLt | FLe), left, right } = *self.b.op(test) else { continue };
            let compares = |carry: &Recurrence| [(left, right), (right, left)].contains(&(carry.next, carry.value));
            let Some(key) = carries.iter().position(compares) else { continue };
            let is_minimum = left == carries[key].next;
            let (rule, when) = match (self.predicates.bdd.cases(taken, variable), op.opposite()) {
                ([when, Predicate::FALSE], _) => (Rule { op, is_minimum }, when),
                ([Predicate::FALSE, when], Some(op)) => (Rule { op, is_minimum: !is_minimum }, when),
                _ => continue,
            };
            carries.swap(0, key);
            return Reduction::Pick { when: self.value_of(when), rule: Some(rule), carries };
        }
        Reduction::Pick { when: self.value_of(taken), rule: None, carries }
    }
}
