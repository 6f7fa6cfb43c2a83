//! The optimizer: passes over the IR, each close to linear in the size of the function.
//!
//! A pass keeps what a function stores, returns and hands to its exits. The one liberty is that a guard moved out of
//! a loop may fail where it would not have, before the loop and with `HOISTED` in its origin.

mod available_loads;
mod cloning;
mod code_sinking;
mod dce;
mod facts;
mod guard_widening;
mod gvn;
mod if_conversion;
mod jump_threading;
mod latch_merging;
mod licm;
mod live_range_splitting;
mod loop_predication;
mod loop_unswitching;
mod range_check_elimination;
mod representation_selection;
mod rewrite;
mod scalar_promotion;
mod sccp;
mod simplify_cfg;
mod strip_mining;
#[cfg(test)]
mod tests;

use crate::ir::{Builder, Cfg, Function};
use crate::subscriber::enter_span;

/// Passes that expose more work for themselves repeat at most this often, which follows code nested this deep.
const ROUNDS: usize = 6;

struct Optimizer<'a> {
    builder: Builder,
    cfg: Cfg,
    is_cancelled: &'a dyn Fn() -> bool,
}

/// Runs a pass inside a span, and brings the control-flow graph up to date. Debug builds verify the result.
macro_rules! run {
    ($optimizer:expr, $pass:ident) => {{
        if ($optimizer.is_cancelled)() {
            Default::default()
        } else {
            let _span = enter_span(|| tracing::trace_span!(stringify!($pass)));
            let result = $pass::run(&mut $optimizer.builder, &$optimizer.cfg);
            $optimizer.finish_pass(stringify!($pass));
            result
        }
    }};
}

/// `is_cancelled` is polled before each pass. Once it returns `true`, the remaining passes are skipped.
pub fn optimize(function: &mut Function, is_cancelled: &dyn Fn() -> bool) {
    let _span = enter_span(|| tracing::debug_span!("optimize", values = function.value_count()));
    Optimizer::apply(function, is_cancelled, |this| this.run_pipeline(false));
}

/// Keeps each loop in one piece, and keeps its poll, which keeps alive all the variables that it assigns.
pub fn optimize_for_export(function: &mut Function) {
    Optimizer::apply(function, &|| false, |this| this.run_pipeline(true));
}

/// The last step before scalar code is made. Kernels are extracted before it.
pub fn prepare_for_codegen(function: &mut Function) {
    Optimizer::apply(function, &|| false, |this| {
        run!(this, strip_mining);
        run!(this, live_range_splitting);
    });
}

impl<'a> Optimizer<'a> {
    fn apply(function: &mut Function, is_cancelled: &'a dyn Fn() -> bool, passes: fn(&mut Self)) {
        let mut this =
            Self { cfg: Cfg::new(function), builder: Builder::resume(std::mem::take(function)), is_cancelled };
        this.finish_pass("building");
        passes(&mut this);
        *function = this.builder.finish();
    }

    fn finish_pass(&mut self, stage: &str) {
        if let Some(cfg) = self.cfg.updated(&self.builder) {
            self.cfg = cfg;
        }
        if cfg!(debug_assertions)
            && let Err(fault) = self.builder.verify()
        {
            panic!("after {stage}: {fault}\n{}", *self.builder);
        }
    }

    /// Folds the parameters and blocks that a change of edges left behind.
    fn fold_control_flow(&mut self) {
        run!(self, sccp);
        run!(self, simplify_cfg);
    }

    /// Folds all that has become constant, redundant or dead. This is where most of the time goes.
    fn simplify(&mut self) {
        self.fold_control_flow();
        run!(self, gvn);
        run!(self, dce);
        run!(self, simplify_cfg);
    }

    /// Repeats `pass` while it finds work, and returns whether it found any.
    fn repeat(&mut self, pass: fn(&mut Self) -> bool) -> bool {
        (0..ROUNDS).take_while(|_| pass(self).then(|| self.fold_control_flow()).is_some()).count() > 0
    }

    fn run_pipeline(&mut self, is_exported: bool) {
        self.fold_control_flow();
        run!(self, guard_widening);
        run!(self, gvn);
        run!(self, dce);
        run!(self, simplify_cfg);
        let mut changed = self.repeat(|this| run!(this, jump_threading));
        let has_loops = self.cfg.order().iter().any(|&block| self.cfg.starts_cycle(block));
        if has_loops && std::mem::take(&mut changed) {
            self.simplify();
        }
        changed |= run!(self, representation_selection);
        if run!(self, licm) {
            self.simplify();
            changed = !is_exported && run!(self, loop_unswitching);
            if changed {
                self.simplify();
                run!(self, representation_selection);
                run!(self, licm);
            }
            changed |= run!(self, scalar_promotion);
        }
        if !is_exported && run!(self, range_check_elimination) || changed {
            self.simplify();
        }
        if self.repeat(|this| run!(this, if_conversion)) {
            self.simplify();
        }
        run!(self, code_sinking);
        run!(self, latch_merging);
    }
}
