//! Expressions and conditions.

use super::{Inner, Input, Jumps, Lowering};
use crate::arithmetic::Operator;
use crate::heap::{Gc, Str, Value};
use crate::nodes::{Comparison, Op, Operand, Owner, Proto, Run, Slot, Target, Wanted};
use crate::syntax::{Capture, CompareOp, Constant, Expr, ExprId, ExprKind, FunctionId, Line, List, UnaryOp, Variable};

/// The value that the next link of a chain such as `a.b(c) + d` starts from.
#[derive(Clone, Copy)]
enum Left {
    /// The chain's first expression, which is not evaluated yet.
    First(ExprId),
    /// The previous link's result, in the newest temporary.
    Pushed(Slot),
}

impl Lowering<'_> {
    /// Evaluates into a new temporary.
    pub(super) fn push(&mut self, expr: ExprId) -> Slot {
        let to = self.free();
        self.evaluate_into(expr, to);
        self.set_top(self.top + 1);
        to
    }

    pub(super) fn push_input(&mut self, input: Input, line: Line) -> Slot {
        let to = self.free();
        self.emit_with(Op::Move { to, from: input.operand() }, &[input], line);
        self.set_top(self.top + 1);
        to
    }

    pub(super) fn push_variable(&mut self, variable: Variable, line: Line) -> Slot {
        let to = self.free();
        self.read_variable(variable, to, line);
        self.set_top(self.top + 1);
        to
    }

    /// Pushes every value of a list. Those of a call or `...` at its end are left for the next node.
    pub(super) fn push_all(&mut self, list: List<ExprId>) -> Run {
        let (first, list) = (self.free(), &self.chunk[list]);
        let spread = list.last().copied().filter(|&last| self.chunk[last].kind.is_multiple());
        let fixed = &list[..list.len() - usize::from(spread.is_some())];
        fixed.iter().for_each(|&expr| _ = self.push(expr));
        spread.into_iter().for_each(|last| self.multiple(last, Wanted::All));
        Run { first, count: fixed.len() as u16, spread: spread.is_some() }
    }

    /// Pushes `count` values from a list, dropping extra ones and making up missing ones with nil.
    pub(super) fn push_exactly(&mut self, list: List<ExprId>, count: usize, line: Line) {
        let end = self.top + count;
        for (at, &expr) in self.chunk[list].iter().enumerate() {
            if at + 1 == list.len() && self.chunk[expr].kind.is_multiple() {
                self.multiple(expr, Wanted::Exactly(end.saturating_sub(self.top) as u8));
                self.set_top(end);
            } else {
                self.push(expr);
            }
        }
        if self.top < end {
            self.emit(Op::LoadNil { first: self.free(), count: (end - self.top) as u16 }, line);
        }
        self.set_top(end);
    }

    /// Evaluates a call or `...` into the free slots.
    pub(super) fn multiple(&mut self, expr: ExprId, wanted: Wanted) {
        match self.chunk[expr] {
            Expr { kind: ExprKind::Vararg, line } => self.emit(Op::Vararg { to: self.free(), wanted }, line),
            _ => self.call(expr, wanted),
        };
    }

    /// The expression as an operand: a constant, a local where it is, or a new temporary.
    pub(super) fn input(&mut self, expr: ExprId) -> Input {
        match self.chunk[expr].kind {
            ExprKind::Constant(constant) => Input::Constant(self.constant(constant)),
            _ => Input::Slot(self.in_slot(expr)),
        }
    }

    pub(super) fn in_slot(&mut self, expr: ExprId) -> Slot {
        match self.chunk[expr].kind {
            ExprKind::Variable(Variable::Local(local)) if !self.chunk[local].captured => self.slot_of(local),
            ExprKind::Paren(inner) => self.in_slot(inner),
            _ => self.push(expr),
        }
    }

    pub(super) fn owner(&mut self, expr: ExprId) -> Owner {
        match self.chunk[expr] {
            Expr { kind: ExprKind::Variable(variable), line } => self.variable_as_owner(variable, line),
            _ => Owner::Slot(self.in_slot(expr)),
        }
    }

    pub(super) fn variable_as_owner(&mut self, variable: Variable, line: Line) -> Owner {
        match variable {
            Variable::Upvalue(index) => Owner::Upvalue(index.into()),
            Variable::Local(local) if !self.chunk[local].captured => Owner::Slot(self.slot_of(local)),
            Variable::Local(_) => Owner::Slot(self.push_variable(variable, line)),
        }
    }

    /// The key as a member's name, if it is a string constant.
    pub(super) fn as_name(&mut self, key: ExprId) -> Option<Gc<Str>> {
        let ExprKind::Constant(Constant::String(name)) = self.chunk[key].kind else { return None };
        Some(self.member_name(name))
    }

    pub(super) fn at_most_one_constant(&mut self, left: Input, right: Input, line: Line) -> (Input, Input) {
        match (left, right) {
            (Input::Constant(_), Input::Constant(_)) => (Input::Slot(self.push_input(left, line)), right),
            _ => (left, right),
        }
    }

    fn read_variable(&mut self, variable: Variable, to: Slot, line: Line) {
        let op = match variable {
            Variable::Upvalue(index) => Op::GetUpvalue { to, index: index.into() },
            Variable::Local(local) if self.chunk[local].captured => {
                Op::GetCaptured { to, local: self.slot_of(local), assigned: self.chunk[local].assigned }
            }
            Variable::Local(local) => Op::Move { to, from: Operand::Slot(self.slot_of(local)) },
        };
        self.emit(op, line);
    }

    /// Leaves the value in `to`, which is a local or the free slot, and `top` as it was.
    pub(super) fn evaluate_into(&mut self, expr: ExprId, to: Slot) {
        let (Expr { kind, line }, top) = (self.chunk[expr], self.top);
        match kind {
            // These write their slot before they are done, so they must not work in a local that they might read.
            ExprKind::Call { .. }
            | ExprKind::MethodCall { .. }
            | ExprKind::Table(_)
            | ExprKind::And { .. }
            | ExprKind::Or { .. }
                if to != self.free() =>
            {
                let from = Operand::Slot(self.push(expr));
                self.emit(Op::Move { to, from }, self.lines[self.lines.len() - 1]);
            }
            ExprKind::Constant(constant) => {
                let constant = Input::Constant(self.constant(constant));
                self.emit_with(Op::Move { to, from: Operand::Constant }, &[constant], line);
            }
            ExprKind::Vararg => _ = self.emit(Op::Vararg { to, wanted: Wanted::Exactly(1) }, line),
            ExprKind::Variable(variable) => self.read_variable(variable, to, line),
            ExprKind::Global { env, name } => {
                let (owner, name) = (self.variable_as_owner(env, line), self.member_name(name));
                self.emit(Op::GetMember { to, owner, method: false, name }, line);
            }
            ExprKind::Function(function) => self.closure(to, function, false, line),
            ExprKind::Table(fields) => self.table(fields, line),
            ExprKind::Data(index) => _ = self.emit(Op::Data { to, index }, line),
            ExprKind::Unary { op, operand } => {
                let from = self.in_slot(operand);
                let arith =
                    |operator| Op::Arith { operator, to, left: Operand::Slot(from), right: Operand::Slot(from) };
                let op = match op {
                    UnaryOp::Negate => arith(Operator::Neg),
                    UnaryOp::BitNot => arith(Operator::BitNot),
                    UnaryOp::Not => Op::Not { to, from },
                    UnaryOp::Length => Op::Length { to, from },
                };
                self.emit(op, line);
            }
            ExprKind::Concat(operands) => {
                let first = self.free();
                self.chunk[operands].iter().for_each(|&operand| _ = self.push(operand));
                self.emit(Op::Concat { to, first, count: operands.len() as u16 }, line);
            }
            ExprKind::And { .. } | ExprKind::Or { .. } => self.logical(expr),
            ExprKind::Paren(inner) => self.evaluate_into(inner, to),
            _ => {
                let left = self.all_but_last_link(expr);
                self.link(expr, left, to, Wanted::Exactly(1));
            }
        }
        self.top = top;
    }

    /// Evaluates a call, with its results from the free slot up, and returns its node.
    pub(super) fn call(&mut self, call: ExprId, wanted: Wanted) -> usize {
        let (top, to) = (self.top, self.free());
        let left = self.all_but_last_link(call);
        self.link(call, left, to, wanted);
        self.top = top;
        self.nodes.len() - 1
    }

    /// Evaluates the chain that ends in `last`, up to that link. Chains have no limit, so this does not recurse.
    fn all_but_last_link(&mut self, last: ExprId) -> Left {
        let chunk = self.chunk;
        let before = |&expr: &ExprId| match chunk[expr].kind {
            ExprKind::And { .. } | ExprKind::Or { .. } => None,
            kind => kind.first_operand(),
        };
        let mut links: smallvec::SmallVec<ExprId, 8> = std::iter::successors(before(&last), before).collect();
        let (top, to) = (self.top, self.free());
        let mut left = Left::First(links.pop().expect("a link has a first operand"));
        while let Some(link) = links.pop().filter(|_| !self.is_stopping()) {
            self.link(link, left, to, Wanted::Exactly(1));
            self.set_top(top + 1);
            left = Left::Pushed(to);
        }
        left
    }

    /// Whether it is a local that a call can assign. As an operand, such a local is read when its operator runs, after
    /// the other operands, as in `lua5.4`.
    pub(super) fn is_read_late(&self, expr: ExprId) -> bool {
        match self.chunk[expr].kind {
            ExprKind::Variable(Variable::Local(local)) => self.chunk[local].captured && self.chunk[local].assigned,
            ExprKind::Paren(inner) => self.is_read_late(inner),
            _ => false,
        }
    }

    /// The operands of a binary operator.
    fn inputs(&mut self, left: Left, right: ExprId, line: Line) -> (Input, Input) {
        let (left, right) = match left {
            Left::First(expr) if self.is_read_late(expr) => {
                let right = self.input(right);
                (self.input(expr), right)
            }
            Left::First(expr) => (self.input(expr), self.input(right)),
            Left::Pushed(slot) => (Input::Slot(slot), self.input(right)),
        };
        self.at_most_one_constant(left, right, line)
    }

    fn left_owner(&mut self, left: Left) -> Owner {
        match left {
            Left::First(expr) => self.owner(expr),
            Left::Pushed(slot) => Owner::Slot(slot),
        }
    }

    /// Applies one link to `left`. For a call, `to` is the chain's own temporary.
    fn link(&mut self, link: ExprId, left: Left, to: Slot, wanted: Wanted) {
        let Expr { kind, line } = self.chunk[link];
        match kind {
            ExprKind::Index { key, .. } => {
                if let Some(name) = self.as_name(key) {
                    let owner = self.left_owner(left);
                    self.emit(Op::GetMember { to, owner, method: false, name }, line);
                    return;
                }
                let (owner, key) = match left {
                    Left::First(expr) if self.is_read_late(expr) => {
                        let key = self.input(key);
                        (self.in_slot(expr), key)
                    }
                    Left::First(expr) => (self.in_slot(expr), self.input(key)),
                    Left::Pushed(slot) => (slot, self.input(key)),
                };
                self.emit_with(Op::GetIndex { to, owner, key: key.operand() }, &[key], line);
            }
            ExprKind::Call { arguments, .. } => {
                if let Left::First(callee) = left {
                    self.push(callee);
                }
                let arguments = self.push_all(arguments);
                self.emit(Op::Call { callee: to, arguments, wanted }, line);
            }
            ExprKind::MethodCall { method, arguments, .. } => {
                let (owner, name) = (self.left_owner(left), self.as_name(method).expect("a method is a name"));
                self.emit(Op::GetMember { to, owner, method: true, name }, self.chunk[method].line);
                self.set_top(to.index() + 2);
                let rest = self.push_all(arguments);
                let arguments = Run { first: to.plus(1), count: rest.count + 1, spread: rest.spread };
                self.emit(Op::Call { callee: to, arguments, wanted }, line);
            }
            ExprKind::Arithmetic { op, right, .. } => {
                let (left, right) = self.inputs(left, right, line);
                let arith = Op::Arith { operator: op, to, left: left.operand(), right: right.operand() };
                self.emit_with(arith, &[left, right], line);
            }
            ExprKind::Compare { .. } => {
                let top = if let Left::Pushed(slot) = left { slot.index() } else { self.top };
                let fails = self.compare(link, left, false);
                self.top = top;
                self.emit_with(Op::Move { to, from: Operand::Constant }, &[Input::Constant(Value::TRUE)], line);
                self.set_top(top.max(to.index() + 1));
                let done = self.jump(line);
                self.land(vec![fails]);
                self.top = top;
                self.emit_with(Op::Move { to, from: Operand::Constant }, &[Input::Constant(Value::FALSE)], line);
                self.land(vec![done]);
            }
            _ => unreachable!("only these kinds are links"),
        }
    }

    fn compare(&mut self, comparison: ExprId, left: Left, when: bool) -> usize {
        let Expr { kind: ExprKind::Compare { op, right, .. }, line } = self.chunk[comparison] else { unreachable!() };
        let (left, right) = self.inputs(left, right, line);
        let (comparison, when, left, right) = match op {
            CompareOp::Eq | CompareOp::Ne => {
                // A constant has no `__eq`, so the order does not matter.
                let (left, right) = if matches!(left, Input::Constant(_)) { (right, left) } else { (left, right) };
                (Comparison::Equal, when == (op == CompareOp::Eq), left, right)
            }
            CompareOp::Lt => (Comparison::Less, when, left, right),
            CompareOp::Le => (Comparison::LessOrEqual, when, left, right),
            CompareOp::Gt => (Comparison::Less, when, right, left),
            CompareOp::Ge => (Comparison::LessOrEqual, when, right, left),
        };
        let op = Op::Compare { comparison, when, left: left.operand(), right: right.operand(), target: Target(0) };
        self.emit_with(op, &[left, right], line)
    }

    /// The operands of a chain of `and`, or of `or`, but for the last; and the last.
    fn logical_operands(&self, mut expr: ExprId, or: bool) -> (Vec<ExprId>, ExprId) {
        let mut operands = Vec::new();
        while let (ExprKind::Or { left, right }, true) | (ExprKind::And { left, right }, false) =
            (self.chunk[expr].kind, or)
        {
            operands.push(right);
            expr = left;
        }
        operands.push(expr);
        operands.reverse();
        let last = operands.pop().expect("one was pushed");
        (operands, last)
    }

    /// Jumps, to a target that the caller gives later, if the condition's truth is `when`.
    pub(super) fn branch(&mut self, condition: ExprId, when: bool) -> Jumps {
        let (Expr { kind, line }, top) = (self.chunk[condition], self.top);
        let jumps = match kind {
            ExprKind::Constant(constant) => Vec::from_iter((constant.is_truthy() == when).then(|| self.jump(line))),
            ExprKind::Paren(inner) => self.branch(inner, when),
            ExprKind::Unary { op: UnaryOp::Not, operand } => self.branch(operand, !when),
            ExprKind::Compare { .. } => {
                let left = self.all_but_last_link(condition);
                vec![self.compare(condition, left, when)]
            }
            ExprKind::And { .. } | ExprKind::Or { .. } => {
                let decisive = matches!(kind, ExprKind::Or { .. });
                let (operands, last) = self.logical_operands(condition, decisive);
                let mut decided: Jumps =
                    operands.into_iter().flat_map(|operand| self.branch(operand, decisive)).collect();
                let mut jumps = self.branch(last, when);
                if decisive == when {
                    jumps.append(&mut decided)
                } else {
                    self.land(decided)
                }
                jumps
            }
            _ => {
                let value = self.in_slot(condition);
                vec![self.emit(Op::Test { value, when, target: Target(0) }, line)]
            }
        };
        self.top = top;
        jumps
    }

    /// Evaluates `and` or `or` into the free slot.
    fn logical(&mut self, expr: ExprId) {
        let decisive = matches!(self.chunk[expr].kind, ExprKind::Or { .. });
        let (operands, last) = self.logical_operands(expr, decisive);
        let mut done = Jumps::new();
        for operand in operands {
            // In `a and b or c`, the value of `a` is never the result, so it is only tested.
            let (conditions, value) =
                if decisive { self.logical_operands(operand, false) } else { (Vec::new(), operand) };
            let mut next: Jumps = conditions.into_iter().flat_map(|condition| self.branch(condition, false)).collect();
            let Expr { kind, line } = self.chunk[value];
            let slot = if let ExprKind::Compare { .. } = kind {
                next.append(&mut self.branch(value, !decisive));
                self.push_input(Input::Constant(decisive.into()), line)
            } else {
                self.push(value)
            };
            let is_decided = match kind {
                ExprKind::Constant(constant) => constant.is_truthy() == decisive,
                _ => matches!(kind, ExprKind::Compare { .. }),
            };
            let target = Target(0);
            done.push(self.emit(
                if is_decided { Op::Jump { target } } else { Op::Test { value: slot, when: decisive, target } },
                line,
            ));
            self.top -= 1;
            self.land(next);
        }
        self.evaluate_into(last, self.free());
        self.land(done);
    }

    pub(super) fn closure(&mut self, to: Slot, function: FunctionId, captured: bool, line: Line) {
        let captures = self.chunk[function].upvalues.iter().map(|upvalue| match upvalue.source {
            Capture::Local(local) => Owner::Slot(self.slot_of(local)),
            Capture::Upvalue(index) => Owner::Upvalue(index.into()),
            Capture::Loader => unreachable!("only the outermost function has these"),
        });
        let inner =
            Inner { captures: captures.collect(), proto: Proto::create(self.heap, self.source.clone(), function, 0) };
        self.emit(Op::Closure { to, inner: self.inner.len() as u32, captured }, line);
        self.inner.push(inner);
    }
}
