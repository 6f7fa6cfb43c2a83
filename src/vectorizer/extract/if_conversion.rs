//! If-conversion: walks a loop's blocks in order and turns control flow into predicates.
//!
//! A way out of the loop is not a path in the kernel. It limits the number of iterations, or else it is a failure,
//! and either way what follows may take it as not taken. A predicate is relative to a trip of the loop that it is in.

use super::memory::Proof;
use super::{Body, Leaf, Prelude, Scope, Step};
use crate::ir::{BinaryOp, Block, CompareOp, Edge, Op, Terminator, Type, Value};
use crate::vectorizer::{LocatedFailure, VectorizationFailure};

/// Control on its way to a block.
#[derive(Clone)]
pub struct Flow {
    to: Block,
    when: Value,
    pub args: Vec<Value>,
}

impl Body<'_> {
    /// The kernel's form of one of the function's values.
    pub(super) fn get(&mut self, original: Value) -> Value {
        let Some(&(value, scope)) = self.map.get(&original) else { return original };
        self.export(value, scope)
    }

    /// Brings a value out of the loops that have ended since it was made.
    fn export(&mut self, mut value: Value, mut scope: usize) -> Value {
        while self.scopes[scope].is_closed && self.varies(value) {
            value = match self.scopes[scope].results.iter().find(|result| result.1 == value) {
                Some(result) => result.0,
                None => {
                    let result = self.leaf(self.b.ty(value), Leaf::Result { value });
                    self.scopes[scope].results.push((result, value));
                    result
                }
            };
            scope = self.scopes[scope].parent;
        }
        value
    }

    pub(super) fn bind(&mut self, original: Value, value: Value) {
        if self.b.ty(original) == Type::Token {
            return;
        }
        self.map.insert(original, (value, self.scope));
        self.scopes[self.scope].steps.push(Step::Value(value));
    }

    /// Flattens one trip of a loop whose header's parameters are bound. Returns its back edge and its exits.
    pub(super) fn trip(&mut self, at: usize) -> Result<(Flow, Vec<Flow>), LocatedFailure> {
        let forest = &self.nest.forest;
        let (header, mut flows) = (forest.loops[at].header, Vec::new());
        let irregular = VectorizationFailure::IrregularFlow.at(self.b[header].origin);
        for &block in &forest.loops[at].blocks {
            let inner = forest.innermost(block).filter(|&inner| inner != at);
            if inner.is_some_and(|inner| forest.loops[inner].header != block || forest.loops[inner].parent != Some(at))
            {
                continue;
            }
            let entry = match block == header {
                true => Flow { to: block, when: self.b.bool(true), args: Vec::new() },
                false => self.merge(&mut flows, block).ok_or(irregular)?,
            };
            match inner {
                Some(inner) => flows.extend(self.inner_loop(inner, entry)?),
                None => self.block(entry, &mut flows)?,
            }
        }
        let back = self.merge(&mut flows, header).ok_or(irregular)?;
        if flows.iter().any(|flow| forest.contains(at, flow.to)) { Err(irregular) } else { Ok((back, flows)) }
    }

    /// Takes the flows to `block` out of `flows`, as one.
    fn merge(&mut self, flows: &mut Vec<Flow>, block: Block) -> Option<Flow> {
        let arriving: Vec<Flow> = flows.extract_if(.., |flow| flow.to == block).collect();
        let when = arriving.iter().map(|flow| flow.when).reduce(|left, right| self.or(left, right))?;
        let args = (0..arriving[0].args.len()).map(|position| {
            let count = |value: Value| arriving.iter().filter(|flow| flow.args[position] == value).count();
            let mut values: Vec<Value> = arriving.iter().map(|flow| flow.args[position]).collect();
            // The value that arrives in the most ways needs no predicate of its own.
            values.sort_by_key(|&value| (std::cmp::Reverse(count(value)), value));
            values.dedup();
            values[1..].iter().fold(values[0], |otherwise, &value| {
                let ways = arriving.iter().filter(|flow| flow.args[position] == value).map(|flow| flow.when);
                let when = ways.reduce(|left, right| self.or(left, right)).unwrap_or(when);
                self.select(when, value, otherwise)
            })
        });
        Some(Flow { to: block, when, args: args.collect() })
    }

    fn block(&mut self, Flow { to: block, when, args }: Flow, flows: &mut Vec<Flow>) -> Result<(), LocatedFailure> {
        let data = self.b[block].clone();
        data.params.iter().zip(args).for_each(|(&param, arg)| self.bind(param, arg));
        for inst in data.insts {
            let origin = self.b[inst].origin;
            self.b.set_origin(origin);
            self.instruction(inst, when).map_err(|reason| reason.at(origin))?;
        }
        self.b.set_origin(data.origin);
        let ways = self.ways(&data.terminator);
        let (staying, leaving): (Vec<_>, Vec<_>) =
            ways.into_iter().partition(|way| self.nest.forest.contains(self.at, way.1.block));
        for (taken, _) in leaving {
            let (stays, limits) = (self.not(taken), self.limits.len());
            self.require(stays, when);
            self.limits[limits..].iter_mut().for_each(|limit| limit.exit = Some(block));
        }
        let mut rest = when;
        for (index, &(taken, edge)) in staying.iter().enumerate() {
            let when = if index + 1 == staying.len() { rest } else { self.and(when, taken) };
            let untaken = self.not(taken);
            rest = self.and(rest, untaken);
            let args = edge.args.iter().map(|&arg| if self.b.ty(arg) == Type::Token { when } else { self.get(arg) });
            flows.push(Flow { to: edge.block, when, args: args.collect() });
        }
        Ok(())
    }

    /// Each edge, with the condition under which it is taken.
    fn ways<'t>(&mut self, terminator: &'t Terminator) -> Vec<(Value, &'t Edge)> {
        let operand = terminator.operand().map(|operand| self.get(operand));
        let mut conditions: Vec<Value> = match (terminator, operand) {
            (Terminator::Switch { cases, .. }, Some(value)) => {
                cases.iter().map(|case| self.b.compare_imm(CompareOp::Eq, value, case.0)).collect()
            }
            (_, operand) => operand.into_iter().collect(),
        };
        let never = self.b.bool(false);
        let any = conditions.iter().fold(never, |any, &condition| self.or(any, condition));
        conditions.push(self.not(any));
        conditions.into_iter().zip(terminator.edges()).collect()
    }

    fn instruction(&mut self, inst: Value, when: Value) -> Result<(), VectorizationFailure> {
        let mut op = self.b.op(inst).clone();
        op.map_operands(|operand| self.get(operand));
        let value = match op {
            Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } | Op::NumberToFloat { .. } => self.b.emit(op),
            Op::Select { condition, if_true, if_false } if self.b.ty(inst) != Type::Token => {
                self.select(condition, if_true, if_false)
            }
            Op::LoopMore { index, last, .. } => self.b.ne(index, last),
            Op::Load { place, proof } => self.load(place, proof, when)?,
            Op::Store { place, value } => return self.store(place, value, when),
            Op::Guard { condition, .. } => {
                let proof = self.require(condition, when);
                self.proofs.insert(inst, proof);
                return Ok(());
            }
            Op::Join { left, right } => {
                let proof = self.join(left, right, when);
                self.proofs.insert(inst, proof);
                return Ok(());
            }
            Op::Poll { address, offset, .. } if !self.varies(address) => {
                let address = self.b.binary_imm(BinaryOp::Add, address, offset.into());
                self.poll = Some(address);
                if self.scope != 0 {
                    self.scopes[self.scope].steps.push(Step::Poll(address));
                }
                return Ok(());
            }
            Op::ColdCall(call) => {
                let is_skipped = self.not(call.condition);
                self.require(is_skipped, when);
                let Some(otherwise) = call.otherwise else { return Ok(()) };
                otherwise
            }
            Op::Call(_) | Op::StackPointer | Op::Poll { .. } => return Err(VectorizationFailure::OpaqueCall),
            _ if self.b.ty(inst) == Type::Token => {
                self.proofs.insert(inst, self.pinned(when));
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.bind(inst, value);
        Ok(())
    }

    /// Sees to it that the kernel runs no iteration in which `when` holds and `condition` does not.
    fn require(&mut self, condition: Value, when: Value) -> Proof {
        let always = self.scope == 0 && self.is_certain(when);
        if always && !self.varies(condition) {
            self.prelude.push(Prelude::Check(condition));
            return Proof::at_launch(when);
        }
        if let Some((left, right)) = self.b.as_binary(condition, BinaryOp::And).filter(|_| always) {
            let (left, right) = (self.require(left, when), self.require(right, when));
            return self.both(left, right);
        }
        if let Op::Compare { op: CompareOp::Below, left, right } = *self.b.op(condition) {
            self.scopes[self.scope].bounds.push((left, right, when));
        }
        if always && let Some(limit) = self.iterations_while(condition) {
            self.limits.push(limit);
        } else {
            let violated = self.not(condition);
            let fails = self.and(when, violated);
            if self.b.as_bool(fails) != Some(false) {
                self.scopes[self.scope].steps.push(Step::Fail(fails));
            }
        }
        self.checked(when)
    }

    /// Returns the flows out of the loop, in terms of the loop around it.
    fn inner_loop(&mut self, at: usize, entry: Flow) -> Result<Vec<Flow>, LocatedFailure> {
        let (outer, scope, named) = (self.scope, self.scopes.len(), self.predicates.values.clone());
        let params = self.b[entry.to].params.clone();
        let lasts: Vec<Option<Value>> = params.iter().map(|&param| self.last_value(at, param)).collect();
        self.scopes.push(Scope::new(outer, entry.when));
        self.scope = scope;
        let mut carried = Vec::new();
        for (position, (&param, &initial)) in params.iter().zip(&entry.args).enumerate() {
            if self.b.ty(param) != Type::Token {
                let value =
                    self.leaf(self.b.ty(param), Leaf::Carried { initial, next: initial, last: lasts[position] });
                self.map.insert(param, (value, scope));
                carried.push((position, value));
            }
        }

        let (back, mut flows) = self.trip(at)?;
        for (position, value) in &carried {
            if let Some(Leaf::Carried { next, .. }) = self.leaves.get_mut(value) {
                *next = back.args[*position];
            }
        }
        let mut exits = Vec::new();
        while let Some(to) = flows.first().map(|flow| flow.to) {
            exits.extend(self.merge(&mut flows, to));
        }
        let closed = &mut self.scopes[scope];
        (closed.carried, closed.repeat, closed.is_closed) = (carried.iter().map(|it| it.1).collect(), back.when, true);
        (self.scope, self.predicates.values) = (outer, named);
        self.scopes[outer].steps.push(Step::Loop(scope));

        // A lane that enters leaves by exactly one exit, so the last needs no test.
        let (mut rest, count) = (entry.when, exits.len());
        for (index, exit) in exits.iter_mut().enumerate() {
            exit.args = exit.args.iter().map(|&arg| self.export(arg, scope)).collect();
            let taken = self.export(exit.when, scope);
            exit.when = if index + 1 == count { rest } else { self.and(rest, taken) };
            let untaken = self.not(taken);
            rest = self.and(rest, untaken);
        }
        Ok(exits)
    }

    /// How far an inner loop's index goes, if `param` is its index.
    fn last_value(&mut self, at: usize, param: Value) -> Option<Value> {
        let nest = self.nest;
        if let Some(counter) = nest.forest.counter(self.b, &nest.cfg, &nest.definitions, at) {
            return (counter.index == param).then(|| self.get(counter.last));
        }
        let next = nest.forest.carried(self.b, at, param)?;
        (self.b.as_binary_imm(next, BinaryOp::Add)? == (param, 1)).then_some(())?;
        let bound = nest.forest.spine(&nest.cfg, at).find_map(|block| {
            let Terminator::Branch { condition, ref if_false, .. } = self.b[block].terminator else { return None };
            let Op::Compare { op: CompareOp::Lt | CompareOp::Le, left, right } = *self.b.op(condition) else {
                return None;
            };
            (left == param && nest.is_outside(at, right) && !nest.forest.contains(at, if_false.block)).then_some(right)
        })?;
        let bound = self.get(bound);
        let beyond = self.b.binary_imm(BinaryOp::Add, bound, 1);
        Some(self.b.max(bound, beyond))
    }
}
