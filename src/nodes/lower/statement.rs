//! Statements, scopes and loops.

use super::{Input, Jumps, LocalScope, Loop, Lowering};
use crate::heap::{Gc, Str, Value};
use crate::nodes::{Op, Owner, Run, Slot, Target, Wanted, for_slot};
use crate::syntax::{
    Attribute, Block, ExprId, ExprKind, Function, Line, List, Local, LocalId, Stat, StatKind, Variable,
};

/// How deeply the two sides of an assignment are compared to see whether it is a swap.
const MAX_COMPARED_DEPTH: usize = 12;

/// Where an assignment stores, with its table and key already evaluated.
#[derive(Clone, Copy)]
enum Place {
    Variable(Variable),
    Member(Owner, Gc<Str>),
    Index(Slot, Input),
}

impl Lowering<'_> {
    pub(super) fn function_body(&mut self, function: &Function) {
        let first_line =
            self.chunk[function.body.stats].first().map_or(function.body.end_line, |&stat| self.chunk[stat].line);
        self.set_top(self.top);
        self.declare(function.parameters, first_line);
        self.statements(function.body);
        self.close_above(0, false, function.body.end_line);
        self.emit(Op::Return { values: Run { first: self.free(), count: 0, spread: false } }, function.body.end_line);
        self.end_scope(0);
    }

    /// Brings locals whose slots have been written into scope.
    fn declare(&mut self, locals: List<Local>, line: Line) {
        locals.ids().for_each(|local| self.name_local(local));
        locals.ids().for_each(|local| self.start_local(local, line));
    }

    fn name_local(&mut self, local: LocalId) {
        let (name, slot) = (self.chunk[local].name, self.slot_of(local));
        self.in_scope.push(self.locals.len());
        self.locals.push(LocalScope { name, slot, nodes: self.nodes.len()..usize::MAX });
    }

    fn start_local(&mut self, local: LocalId, line: Line) {
        let slot = self.slot_of(local);
        if self.chunk[local].attribute == Attribute::Close {
            self.emit(Op::Open { local: slot }, line);
            self.to_close.push(slot);
        }
        if self.chunk[local].captured {
            self.emit(Op::Capture { local: slot }, line);
        }
    }

    /// Closes the variables from `slot` up, for a path that leaves their scope.
    fn close_above(&mut self, slot: usize, spread: bool, line: Line) {
        for at in (0..self.to_close.len()).rev() {
            let local = self.to_close[at];
            if local.index() >= slot {
                self.emit(Op::Close { local, spread }, line);
            }
        }
    }

    /// Takes the locals from `slot` up out of scope.
    fn end_scope(&mut self, slot: usize) {
        self.to_close.retain(|local| local.index() < slot);
        while let Some(local) = self.in_scope.pop_if(|local| self.locals[*local].slot.index() >= slot) {
            self.locals[local].nodes.end = self.nodes.len();
        }
        self.top = slot;
    }

    fn leave_scope(&mut self, slot: usize, line: Line) {
        self.close_above(slot, false, line);
        self.end_scope(slot);
    }

    fn statements(&mut self, block: Block) {
        for &stat in &self.chunk[block.stats] {
            if self.is_stopping() {
                return;
            }
            self.statement(self.chunk[stat]);
        }
    }

    fn block(&mut self, block: Block) {
        let outer = self.top;
        self.statements(block);
        self.leave_scope(outer, block.end_line);
    }

    fn statement(&mut self, Stat { kind, line }: Stat) {
        let top = self.top;
        match kind {
            StatKind::Call(call) => _ = self.call(call, Wanted::Exactly(0)),
            StatKind::Local { locals, values } => {
                self.push_exactly(values, locals.len(), line);
                self.declare(locals, line);
            }
            StatKind::LocalFunction { local, function } => {
                self.closure(self.free(), function, self.chunk[local].captured, line);
                self.set_top(top + 1);
                self.name_local(local);
            }
            StatKind::Assign { targets, values } => {
                self.assign(targets, values, line);
                self.top = top;
            }
            StatKind::Do(block) => self.block(block),
            StatKind::If { clauses, otherwise } => {
                let mut done = Jumps::new();
                for (at, clause) in self.chunk[clauses].iter().enumerate() {
                    let (first, skip) = (self.nodes.len(), self.branch(clause.condition, false));
                    if self.nodes.len() > first && !matches!(self.nodes[self.nodes.len() - 1].op, Op::Compare { .. }) {
                        self.lines[self.nodes.len() - 1] = clause.then_line;
                    }
                    self.block(clause.body);
                    if at + 1 < clauses.len() || otherwise.is_some() {
                        done.push(self.jump(self.last_line()));
                    }
                    self.land(skip);
                }
                otherwise.into_iter().for_each(|block| self.block(block));
                self.land(done);
            }
            StatKind::While { condition, body } => self.in_loop(top, |this| {
                let header = this.nodes.len();
                let done = this.branch(condition, false);
                this.block(body);
                this.repeat(header, this.last_line());
                this.land(done);
            }),
            StatKind::Repeat { body, condition } => self.in_loop(top, |this| this.repeat_until(body, condition)),
            StatKind::NumericFor { state, variable, start, limit, step, body, loop_line } => {
                let first = self.free();
                self.push(start);
                self.push(limit);
                match step {
                    Some(step) => _ = self.push(step),
                    None => _ = self.push_input(Input::Constant(Value::int(1)), line),
                }
                self.declare(state, line);
                self.in_loop(top, |this| this.numeric_for(first, variable, body, line, loop_line));
                self.end_scope(top);
            }
            StatKind::GenericFor { state, variables, values, body, loop_line, end_line } => {
                let first = self.free();
                self.push_exactly(values, for_slot::VARIABLES, line);
                state.ids().for_each(|local| self.name_local(local));
                self.emit(Op::IterateEnter { state: first }, line);
                self.to_close.push(first.plus(for_slot::CLOSING));
                self.in_loop(self.top, |this| this.generic_for(first, variables, body, loop_line));
                self.leave_scope(top, end_line);
            }
            StatKind::Return { values, is_tail_call } => {
                self.return_values(values, is_tail_call, line);
                self.top = top;
            }
            StatKind::Break => {
                let outer_slots = self.loops.last().expect("the parser checks `break`").outer_slots;
                self.close_above(outer_slots, false, line);
                let jump = self.jump(line);
                self.loops.last_mut().expect("it was there above").breaks.push(jump);
            }
            StatKind::Goto(label) => {
                self.close_above(self.chunk[label].live_slots.into(), false, line);
                if let Some(&Ok(header)) = self.labels.get(&label) {
                    return self.repeat(header, line);
                }
                let jump = self.jump(line);
                if let Err(jumps) = self.labels.entry(label).or_insert(Err(Jumps::new())) {
                    jumps.push(jump);
                }
            }
            StatKind::Label(label) => {
                // A label at the end of a block is outside the scope of that block's locals.
                self.leave_scope(self.top.min(self.chunk[label].live_slots.into()), line);
                if let Some(Err(jumps)) = self.labels.insert(label, Ok(self.nodes.len())) {
                    self.land(jumps);
                }
            }
        }
    }

    fn last_line(&self) -> Line {
        self.lines.last().copied().unwrap_or(1)
    }

    fn in_loop(&mut self, outer_slots: usize, body: impl FnOnce(&mut Self)) {
        self.loops.push(Loop { breaks: Jumps::new(), outer_slots });
        body(self);
        let breaks = self.loops.pop().expect("it was pushed above").breaks;
        self.land(breaks);
    }

    fn repeat_until(&mut self, body: Block, condition: ExprId) {
        let (outer, header) = (self.top, self.nodes.len());
        self.statements(body);
        let done = self.branch(condition, true);
        let line = self.chunk[condition].line;
        self.close_above(outer, false, line);
        self.repeat(header, line);
        self.land(done);
        self.leave_scope(outer, line);
    }

    fn numeric_for(&mut self, state: Slot, variable: LocalId, body: Block, line: Line, loop_line: Line) {
        let (enter, outer) = (self.emit(Op::ForEnter { state, exit: Target(0) }, line), self.top);
        let header = self.nodes.len();
        self.set_top(outer + 1);
        self.name_local(variable);
        self.start_local(variable, line);
        self.statements(body);
        self.leave_scope(outer, body.end_line);
        // With an empty body the step is the loop's header, and every header has the variable in its frame.
        self.set_top(outer + usize::from(self.nodes.len() == header));
        let step = self.emit(Op::ForStep { state, target: Target(0) }, loop_line);
        self.set_top(outer);
        self.aim(step, header);
        self.land(vec![enter]);
    }

    fn generic_for(&mut self, state: Slot, variables: List<Local>, body: Block, line: Line) {
        let (outer, header) = (self.top, self.nodes.len());
        let iterate = self.emit(Op::Iterate { state, count: variables.len() as u8, exit: Target(0) }, line);
        self.set_top(outer + variables.len());
        let test = self.emit(Op::IterateTest { state, exit: Target(0) }, line);
        self.declare(variables, line);
        self.statements(body);
        self.leave_scope(outer, body.end_line);
        self.repeat(header, line);
        self.land(vec![iterate, test]);
    }

    fn return_values(&mut self, values: List<ExprId>, is_tail_call: bool, line: Line) {
        let values = match self.chunk[values] {
            [call] if is_tail_call => {
                let (first, call) = (self.free(), self.call(call, Wanted::All));
                self.nodes[call].site.make_tail_call();
                Run { first, count: 0, spread: true }
            }
            [value] if !self.chunk[value].kind.is_multiple() => {
                Run { first: self.in_slot(value), count: 1, spread: false }
            }
            _ => self.push_all(values),
        };
        self.close_above(0, values.spread, line);
        self.emit(Op::Return { values }, line);
    }

    fn assign(&mut self, targets: List<ExprId>, values: List<ExprId>, line: Line) {
        if let (&[target], &[value]) = (&self.chunk[targets], &self.chunk[values]) {
            if let ExprKind::Index { object, key } = self.chunk[target].kind
                && (self.is_read_late(object) || self.is_read_late(key))
            {
                return self.assign_with_late_reads(object, key, value, line);
            }
            let place = self.place(target, false);
            return match place {
                Place::Variable(Variable::Local(local)) if !self.chunk[local].captured => {
                    self.evaluate_into(value, self.slot_of(local));
                }
                _ => {
                    let value = self.input(value);
                    self.store(place, value, line);
                }
            };
        }
        // A table or key in a variable is copied if one of the stores could change that variable.
        let has_variable =
            self.chunk[targets].iter().any(|&target| matches!(self.chunk[target].kind, ExprKind::Variable(_)));
        let places: Vec<_> = self.chunk[targets].iter().map(|&target| self.place(target, has_variable)).collect();
        let first = self.top;
        self.push_exactly(values, places.len(), line);
        self.emit_snapshots(targets, values, &places, first, line);
        for (at, place) in places.into_iter().enumerate().rev() {
            self.store(place, Input::Slot(Slot::new(first + at)), line);
        }
    }

    /// Protects each value from the stores that come before its own, which are those of the later targets.
    fn emit_snapshots(
        &mut self,
        targets: List<ExprId>,
        values: List<ExprId>,
        places: &[Place],
        first: usize,
        line: Line,
    ) {
        let is_swap = matches!((&self.chunk[targets], &self.chunk[values]), (&[a, b], &[c, d])
            if self.is_same_location(a, d, MAX_COMPARED_DEPTH) && self.is_same_location(b, c, MAX_COMPARED_DEPTH));
        let last_store = places.iter().rposition(|place| !matches!(place, Place::Variable(_))).unwrap_or(0);
        for (index, &place) in places[..last_store].iter().enumerate() {
            let (owner, key) = match place {
                Place::Member(owner, name) => (owner, Input::Constant(name.into())),
                Place::Index(owner, key) => (Owner::Slot(owner), key),
                Place::Variable(_) => continue,
            };
            // An operator's result is a new value.
            let may_be_view = self.chunk[values].get(index).is_none_or(|&value| {
                use ExprKind::*;
                !matches!(
                    self.chunk[value].kind,
                    Constant(_) | Function(_) | Unary { .. } | Arithmetic { .. } | Compare { .. } | Concat(_)
                )
            });
            if may_be_view {
                let snapshot = Op::Snapshot { value: Slot::new(first + index), owner, key: key.operand(), is_swap };
                self.emit_with(snapshot, &[key], line);
            }
        }
    }

    /// Whether two expressions are spelled alike and call no function. It gives up below `depth` levels.
    fn is_same_location(&self, left: ExprId, right: ExprId, depth: usize) -> bool {
        let is_same = |left, right| depth > 0 && self.is_same_location(left, right, depth - 1);
        match (self.chunk[left].kind, self.chunk[right].kind) {
            (ExprKind::Constant(a), ExprKind::Constant(b)) => a == b,
            (ExprKind::Variable(a), ExprKind::Variable(b)) => a == b,
            (ExprKind::Global { env, name }, ExprKind::Global { env: other_env, name: other }) => {
                (env, name) == (other_env, other)
            }
            (ExprKind::Index { object, key }, ExprKind::Index { object: other, key: other_key }) => {
                is_same(object, other) && is_same(key, other_key)
            }
            (ExprKind::Unary { op, operand }, ExprKind::Unary { op: other_op, operand: other }) => {
                op == other_op && is_same(operand, other)
            }
            (ExprKind::Arithmetic { op, left, right }, ExprKind::Arithmetic { op: other_op, left: a, right: b }) => {
                op == other_op && is_same(left, a) && is_same(right, b)
            }
            _ => false,
        }
    }

    /// `object[key] = value`, where evaluating the value may assign the local that holds the object or the key.
    fn assign_with_late_reads(&mut self, object: ExprId, key: ExprId, value: ExprId, line: Line) {
        let early_owner = (!self.is_read_late(object)).then(|| self.in_slot(object));
        let early_key = (!self.is_read_late(key)).then(|| self.input(key));
        let value = self.input(value);
        let owner = early_owner.unwrap_or_else(|| self.in_slot(object));
        let place = match self.as_name(key) {
            Some(name) => Place::Member(Owner::Slot(owner), name),
            None => Place::Index(owner, early_key.unwrap_or_else(|| self.input(key))),
        };
        self.store(place, value, line);
    }

    fn place(&mut self, target: ExprId, copy: bool) -> Place {
        let line = self.chunk[target].line;
        match self.chunk[target].kind {
            ExprKind::Variable(variable) => Place::Variable(variable),
            ExprKind::Global { env, name } => {
                let owner =
                    if copy { Owner::Slot(self.push_variable(env, line)) } else { self.variable_as_owner(env, line) };
                Place::Member(owner, self.member_name(name))
            }
            ExprKind::Index { object, key } => match self.as_name(key) {
                Some(name) if copy => Place::Member(Owner::Slot(self.push(object)), name),
                Some(name) => Place::Member(self.owner(object), name),
                None if copy => Place::Index(self.push(object), Input::Slot(self.push(key))),
                None => Place::Index(self.in_slot(object), self.input(key)),
            },
            _ => unreachable!("the parser checks an assignment's targets"),
        }
    }

    fn store(&mut self, place: Place, value: Input, line: Line) {
        let from = value.operand();
        let op = match place {
            Place::Variable(Variable::Upvalue(index)) => Op::SetUpvalue { index: index.into(), from },
            Place::Variable(Variable::Local(local)) if self.chunk[local].captured => {
                Op::SetCaptured { local: self.slot_of(local), from }
            }
            Place::Variable(Variable::Local(local)) => Op::Move { to: self.slot_of(local), from },
            Place::Member(owner, name) => Op::SetMember { owner, from, name },
            Place::Index(owner, key) => return self.store_index(owner, key, value, line),
        };
        self.emit_with(op, &[value], line);
    }

    pub(super) fn store_index(&mut self, owner: Slot, key: Input, value: Input, line: Line) {
        let top = self.top;
        let (key, value) = self.at_most_one_constant(key, value, line);
        self.emit_with(Op::SetIndex { owner, key: key.operand(), from: value.operand() }, &[key, value], line);
        self.top = top;
    }
}
