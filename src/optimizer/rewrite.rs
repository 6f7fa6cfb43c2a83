//! Replaces values throughout a function without setting any load free.
//!
//! A tag that arrives through a parameter or through memory may turn out to be a constant, and then its guard folds
//! away. But the tag was only that constant beside its payload from the point where it arrived. So such a replacement
//! has an *anchor*, a token for that point, and every guard and load that depended on the old value takes the anchor
//! into its proof.

use crate::ir::{BinaryOp, Builder, Cfg, Function, Op, Type, Value};

#[derive(Clone, Copy, Default)]
struct Entry {
    replacement: Option<Value>,
    anchor: Option<Value>,
}

#[derive(Default)]
pub struct Rewrites {
    entries: Vec<Entry>,
    has_anchors: bool,
}

/// Whether a guard on `value` might fold, or come to test something else.
pub fn needs_anchor(function: &Function, value: Value) -> bool {
    match function.ty(value) {
        Type::I64 => matches!(
            function.op(value),
            Op::Constant(_)
                | Op::Select { .. }
                | Op::Unary { .. }
                | Op::Binary { op: BinaryOp::Or | BinaryOp::Shl, .. }
        ),
        ty => ty == Type::Bool,
    }
}

impl Rewrites {
    fn get(&self, value: Value) -> Entry {
        self.entries.get(value.index()).copied().unwrap_or_default()
    }

    fn entry(&mut self, value: Value) -> &mut Entry {
        if self.entries.len() <= value.index() {
            self.entries.resize(2 * value.index() + 1, Entry::default());
        }
        &mut self.entries[value.index()]
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        if old != new {
            self.entry(old).replacement = Some(new);
        }
    }

    pub fn anchor(&mut self, old: Value, token: Value) {
        (self.entry(old).anchor, self.has_anchors) = (Some(token), true);
    }

    pub fn is_anchored(&self, old: Value) -> bool {
        self.get(old).anchor.is_some()
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(new) = self.get(value).replacement {
            value = new;
        }
        value
    }

    /// The op of `inst` on the new values. Its operands' anchors go into its proof if it has one, and otherwise pass
    /// to `inst`. Tokens are joined at the end of the current block.
    pub fn translate(&mut self, b: &mut Builder, inst: Value) -> Op {
        let mut op = b.op(inst).clone();
        let mut anchor = None;
        let carries = self.has_anchors && (op.is_movable() || matches!(op, Op::Guard { .. }));
        op.map_operands(|operand| {
            if let Some(token) = self.get(operand).anchor.filter(|_| carries && b.ty(operand) != Type::Token) {
                anchor = Some(anchor.map_or(token, |other| b.join(other, token)));
            }
            self.resolve(operand)
        });
        match (anchor, &mut op) {
            (None, _) => {}
            (Some(anchor), Op::Load { proof, .. }) => *proof = b.join(*proof, anchor),
            (Some(anchor), Op::Call(call)) => call.proof = b.join(call.proof, anchor),
            (Some(anchor), _) => self.also_anchor(b, inst, anchor),
        }
        op
    }

    pub fn also_anchor(&mut self, b: &mut Builder, old: Value, token: Value) {
        let token = self.get(old).anchor.map_or(token, |other| b.join(other, token));
        self.anchor(old, token);
    }

    /// The full token of the old `guard`, given the `token` that now stands for its condition.
    pub fn guard_token(&self, b: &mut Builder, guard: Value, token: Value) -> Value {
        self.get(guard).anchor.map_or(token, |anchor| b.join(token, anchor))
    }

    /// Updates the values of every exit.
    pub fn apply_to_exits(&self, function: &mut Function) {
        for exit in function.exits() {
            function[exit].values.iter_mut().for_each(|value| *value = self.resolve(*value));
        }
    }

    /// Drops the replaced instructions and updates every use.
    pub fn apply(mut self, b: &mut Builder, cfg: &Cfg) {
        if self.is_empty() {
            return;
        }
        for &block in cfg.order() {
            b.switch_to(block);
            for inst in b.take_insts(block) {
                if self.get(inst).replacement.is_some() {
                    continue;
                }
                b[inst].op = self.translate(b, inst);
                if matches!(b.op(inst), Op::Guard { .. }) && self.is_anchored(inst) {
                    let copy = b[inst].clone();
                    b.set_origin(copy.origin);
                    let guard = b.append(copy.op);
                    let token = self.guard_token(b, inst, guard);
                    self.replace(inst, token);
                } else {
                    b[block].insts.push(inst);
                }
            }
            b[block].terminator.map_operands(|operand| self.resolve(operand));
        }
        self.apply_to_exits(b);
    }
}

/// Removes the parameters that fail `keep`, and their arguments.
pub fn retain_params(function: &mut Function, cfg: &Cfg, keep: impl Fn(Value) -> bool) {
    if cfg.order()[1..].iter().all(|&block| function[block].params.iter().all(|&param| keep(param))) {
        return;
    }
    for &block in cfg.order() {
        let mut terminator = std::mem::take(&mut function[block].terminator);
        for edge in terminator.edges_mut() {
            let mut params = function[edge.block].params.iter();
            edge.args.retain(|_| params.next().is_some_and(|&param| keep(param)));
        }
        function[block].terminator = terminator;
    }
    cfg.order()[1..].iter().for_each(|&block| function[block].params.retain(|&param| keep(param)));
}
