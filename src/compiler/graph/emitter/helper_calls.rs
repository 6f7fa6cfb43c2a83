//! Calls of runtime helpers. The declaration supplies the effects, and the arguments are checked against it.

use super::Emitter;
use super::counts::Cost;
use crate::compiler::graph::value::V;
use crate::compiler::helpers::{Allocation, Helper};
use crate::ir::{ColdCall, CompareOp, Effects, Hint};
use crate::runtime::outcome;

impl Emitter {
    /// Accounts for the helper's allocation, and returns the call's target and arguments.
    fn prepare_call<const N: usize>(&mut self, helper: Helper<N>, arguments: [V; N]) -> (V, Vec<V>) {
        assert_eq!(
            arguments.map(|argument| self.builder.ty(argument)),
            helper.parameters,
            "the types of a helper's arguments"
        );
        self.counts.allocations += usize::from(helper.allocation != Allocation::None);
        if helper.allocation == Allocation::Unbounded {
            self.add_cost(Cost::Unbounded);
        }
        let epoch = helper.reads_containers.then(|| self.load_epoch());
        (self.embed_address(helper.address), arguments.into_iter().chain(epoch).collect())
    }

    pub fn call_helper<const N: usize>(&mut self, helper: Helper<N>, arguments: [V; N]) -> V {
        let (target, arguments) = self.prepare_call(helper, arguments);
        self.builder.call(target, &arguments, helper.result, helper.effects)
    }

    /// Calls a pure `helper` that is safe only where the guard token `proof` is available.
    pub fn call_pure_helper<const N: usize>(&mut self, helper: Helper<N>, arguments: [V; N], proof: V) -> V {
        assert_eq!(helper.effects, Effects::Pure);
        let (target, arguments) = self.prepare_call(helper, arguments);
        self.builder.call_pure(target, &arguments, helper.result, proof)
    }

    /// Calls `helper` in the rare case that `condition` holds.
    pub fn call_helper_if<const N: usize>(&mut self, condition: V, helper: Helper<N>, arguments: [V; N]) {
        const { assert!(N <= ColdCall::MAX_ARGS) };
        let (target, arguments) = self.prepare_call(helper, arguments);
        self.builder.call_if(condition, target, &arguments, helper.effects.writes());
    }

    /// Returns `fast` if `condition` holds, as it nearly always does, and otherwise the result of `helper`.
    pub fn select_or_call_helper<const N: usize>(
        &mut self,
        condition: V,
        fast: V,
        helper: Helper<N>,
        arguments: [V; N],
    ) -> V {
        const { assert!(N <= ColdCall::MAX_ARGS) };
        let (target, arguments) = self.prepare_call(helper, arguments);
        self.builder.value_or_call(condition, fast, target, &arguments, helper.effects.writes())
    }

    /// Goes on unless `ended` is an error, with which the unit then returns.
    pub fn return_on_error(&mut self, ended: V) {
        let (here, fine) = (self.builder.block(), self.builder.create_block());
        let failed = self.error_block.unwrap_or_else(|| {
            let (block, error) = (self.builder.create_block(), self.builder.int(outcome::ERROR as i64));
            self.builder.set_cold(block);
            self.builder.switch_to(block);
            self.builder.ret(error);
            self.builder.switch_to(here);
            block
        });
        self.error_block = Some(failed);
        let is_error = self.builder.compare_imm(CompareOp::Eq, ended, outcome::ERROR as i64);
        self.builder.branch(is_error, failed, fine, Hint::Unlikely);
        self.builder.switch_to(fine);
    }
}
