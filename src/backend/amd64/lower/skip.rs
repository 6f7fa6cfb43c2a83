//! Jumps over the work of a branch that no lane takes.
//!
//! A kernel has no branches left, so they are found again: a node belongs to one if all its uses end in choices and
//! stores that discard it unless one condition holds. Such nodes are held back until something else needs one.

use super::inner_loop::unflatten;
use super::{Held, Lowering};
use crate::backend::amd64::plan::Plan;
use crate::ir::kernel::{Expr, Id, Kernel};

/// Fewer operations than this take less time than a mispredicted jump.
const FEWEST_SKIPPED: usize = 20;

/// A condition, and the value of it under which a node matters.
pub type Branch = (Id, bool);

/// For each node, the branch that it belongs to.
pub fn branches(kernel: &Kernel, plan: &Plan) -> Vec<Option<Branch>> {
    // The outer `None` is a node with no use so far.
    let mut found: Vec<Option<Option<Branch>>> = vec![None; kernel.ids().len()];
    let note = |found: &mut [Option<Option<Branch>>], id: Id, branch: Option<Branch>| {
        let known = &mut found[id.index()];
        *known = Some(branch.filter(|_| known.is_none_or(|known| known == branch)));
    };
    kernel.roots().into_iter().for_each(|root| note(&mut found, root, None));
    for store in &kernel.stores {
        note(&mut found, store.value, kernel.constant(store.when).is_none().then_some((store.when, true)));
    }
    for id in kernel.ids().rev() {
        let expr = kernel[id].expr;
        if found[id.index()].is_some() && (matches!(expr, Expr::Load { .. }) || !plan.is_varying(id)) {
            note(&mut found, id, None);
        }
        match (found[id.index()], expr) {
            (None, _) => {}
            (Some(None), Expr::Select { condition, if_true, if_false }) => {
                note(&mut found, condition, None);
                note(&mut found, if_true, Some((condition, true)));
                note(&mut found, if_false, Some((condition, false)));
            }
            (Some(branch), _) => expr.operands().into_iter().for_each(|operand| note(&mut found, operand, branch)),
        }
    }
    found.into_iter().map(Option::flatten).collect()
}

impl Lowering<'_> {
    /// Defines a node now, or with the rest of its branch.
    pub(super) fn define_or_hold(&mut self, id: Id) {
        if self.branches[id.index()].is_some() {
            return self.waiting.push(id);
        }
        for operand in self.kernel[id].expr.operands() {
            if let Some(branch) = self.branches[self.plan.source(operand).index()] {
                self.define_branch(branch);
            }
        }
        self.define(id);
    }

    pub(super) fn define_waiting(&mut self) {
        while let Some(branch) = self.waiting.first().and_then(|id| self.branches[id.index()]) {
            self.define_branch(branch);
        }
    }

    fn define_branch(&mut self, branch @ (condition, sense): Branch) {
        let ids: Vec<Id> = self.waiting.extract_if(.., |id| self.branches[id.index()] == Some(branch)).collect();
        if ids.len() < FEWEST_SKIPPED || !self.held.contains_key(&condition) {
            return ids.into_iter().for_each(|id| self.define(id));
        }
        let is_taken = if self.plan.is_varying(condition) {
            let mask = self.mask(condition, self.plan.width(condition));
            let mask = self.only_active(if sense { mask } else { mask.not() });
            self.out.any(&mask)
        } else {
            let holds = self.condition(condition);
            if sense { holds } else { holds.opposite() }
        };
        let blanks: Vec<Held> = ids.iter().map(|&id| self.blank(id)).collect();
        let skipped = self.flatten(&blanks);
        let (after, scope) = (self.out.machine.block(skipped.iter().map(|reg| reg.kind)), self.out.machine.scope());
        self.out.machine.jump_if(is_taken.opposite(), after, &skipped);
        ids.iter().for_each(|&id| self.define(id));
        let values: Vec<Held> = ids.iter().map(|&id| self.held_like(id, id)).collect();
        let computed = self.flatten(&values);
        self.out.machine.jump(after, &computed);
        self.out.machine.leave(scope);
        let merged = unflatten(&blanks, self.out.machine.enter(after));
        self.held.extend(ids.into_iter().zip(merged));
    }
}
