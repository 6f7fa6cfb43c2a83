//! Joins the vectorizer to the dispatcher: offers each loop's kernel to the back ends, and inserts the launches of
//! those that were accepted. It imports nothing else of the compiler.

mod remark;

use std::sync::Arc;

pub use remark::Remark;

use crate::backend::{Backends, LoopContext, Rejection};
use crate::dispatch::{self, Dispatcher};
use crate::ir::kernel::LaunchSite;
use crate::ir::{Function, HOISTED};
use crate::subscriber::enter_span;
use crate::vectorizer::{Extraction, RuntimeModel, Vectorizer};

/// A loop has a dispatcher, a remark, or both if its kernel runs only on the GPU.
pub struct LoopOutcome {
    /// The origin of the loop.
    pub origin: u32,
    /// The function's code points to it, so it must live as long as that.
    pub dispatcher: Option<Arc<Dispatcher>>,
    /// Why the loop has no CPU kernel, with the origin of the instruction that is the cause.
    pub remark: Option<(Remark, u32)>,
    /// That of the nearest enclosing loop with a CPU kernel, or else of the nearest with any.
    pub enclosing_dispatcher: Option<Arc<Dispatcher>>,
}

/// Runs after the optimizer. Inner loops come first in the result.
pub fn vectorize(function: &mut Function, runtime: RuntimeModel, options: &dispatch::Options) -> Vec<LoopOutcome> {
    let _span = enter_span(|| tracing::debug_span!("vectorize"));
    let (mut vectorizer, backends) = (Vectorizer::new(std::mem::take(function), runtime), options.select_backends());
    let parents: Vec<Option<usize>> = vectorizer.nest().forest.loops.iter().map(|it| it.parent).collect();
    let mut contexts = vec![LoopContext::default(); parents.len()];
    let (mut outcomes, mut launches) = (Vec::new(), Vec::new());
    for (index, &parent) in parents.iter().enumerate() {
        let (outcome, launch) = compile_loop(&mut vectorizer, index, contexts[index], &backends, options);
        if let Some(parent) = parent {
            let has_sums = launch.as_ref().is_some_and(|(extraction, _)| !extraction.loop_kernel.sums.is_empty());
            contexts[parent].has_vectorized_inner_loop |=
                contexts[index].has_vectorized_inner_loop || outcome.remark.is_none() && !has_sums;
        }
        outcomes.push(outcome);
        launches.extend(launch);
    }
    for (index, parent) in parents.iter().enumerate().rev() {
        let Some(parent) = parent.map(|parent| &outcomes[parent]) else { continue };
        let candidates = [&parent.dispatcher, &parent.enclosing_dispatcher].into_iter().flatten();
        outcomes[index].enclosing_dispatcher = candidates.min_by_key(|it| it.cpu_kernel().is_err()).cloned();
    }
    *function = vectorizer.insert_launches(&launches);
    outcomes
}

fn compile_loop(
    vectorizer: &mut Vectorizer,
    loop_index: usize,
    context: LoopContext,
    backends: &Backends,
    options: &dispatch::Options,
) -> (LoopOutcome, Option<(Extraction, LaunchSite)>) {
    let origin = vectorizer.get_loop_origin(loop_index);
    let create_outcome = |dispatcher, remark: Option<(Remark, u32)>| {
        let remark = remark.map(|(remark, cause)| (remark, cause & !HOISTED));
        LoopOutcome { origin, dispatcher, remark, enclosing_dispatcher: None }
    };
    if backends.is_empty() {
        return (create_outcome(None, Some((Remark::Backend(Rejection::NoSimd), origin))), None);
    }
    let extraction = match vectorizer.extract_kernel(loop_index) {
        Ok(extraction) => extraction,
        Err(failure) => {
            return (create_outcome(None, Some((Remark::Vectorizer(failure.reason), failure.origin))), None);
        }
    };
    let locate = |rejection: &Rejection| {
        let cause = if *rejection == Rejection::OrderedFloatSum { extraction.sum_origin } else { origin };
        (Remark::Backend(rejection.clone()), cause)
    };
    match Dispatcher::compile(&extraction.loop_kernel, context, backends, options).map(Arc::new) {
        Ok(dispatcher) => {
            let (remark, site) = (dispatcher.cpu_kernel().err().map(locate), dispatcher.get_launch_site());
            (create_outcome(Some(dispatcher), remark), Some((extraction, site)))
        }
        Err(rejection) => (create_outcome(None, Some(locate(&rejection))), None),
    }
}
