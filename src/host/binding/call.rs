//! Calls with a number of values that is known only at run time, and the native stack that they run on.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use smallvec::SmallVec;

use crate::host::call::call_for;
use crate::host::{Raw, Result, Scope, Value, Variadic, out_of_memory};
use crate::runtime::{Vm, outcome};

/// Gives `switch` a form of `body` that does not unwind, as nothing can from one stack to another, and then goes on with
/// any panic. None if it did not run.
#[inline(always)]
fn across_stacks<T>(body: impl FnOnce(&mut Scope) -> T, switch: impl FnOnce(&mut dyn FnMut(&mut Vm))) -> Option<T> {
    // Each is written where it is read, since copying what has just been stored in pieces stalls.
    let (mut body, mut result, mut panic) = (Some(body), None, None);
    switch(&mut |vm| {
        let run = || result = body.take().map(|body| body(Scope::from_vm(vm)));
        panic = catch_unwind(AssertUnwindSafe(run)).err();
    });
    panic.map_or(result, |panic| resume_unwind(panic))
}

/// For language bindings: calls, and the native stack.
impl Scope {
    /// As [`Scope::call`] with any number of arguments and results, which go to `take` in order. It allocates no list.
    #[inline]
    pub fn call_with(&mut self, callee: &Value, arguments: &[Value], mut take: impl FnMut(Value)) -> Result<()> {
        let (callee, mut list) = (self.raw(callee)?, SmallVec::<Raw, 8>::new());
        for argument in arguments {
            list.push(self.raw(argument)?);
        }
        self.enter(|vm| call_for::<Variadic>(vm, callee, &list))?;
        match self.vm.results_outcome() {
            (only, outcome::ONE) => take(self.root(only)),
            _ => (0..self.vm.results.len()).for_each(|index| take(self.root(self.vm.results[index]))),
        }
        Ok(())
    }

    /// Runs `body` on a stack of 8 MiB, and leaves the rest of the present one to [`Scope::with_host_stack`]. To an
    /// interrupt, all of `body` is one call. It does not start the profiler's sampling.
    #[inline]
    pub fn with_large_stack<T>(&mut self, body: impl FnOnce(&mut Scope) -> T) -> Result<T> {
        if self.vm.is_idle() {
            self.state().growth = 0;
        }
        let ran = across_stacks(body, |body| {
            _ = self.vm.off_host_stack(body);
            self.end_stop();
        });
        ran.ok_or_else(out_of_memory)
    }

    /// Runs `body` on the stack from which the host called [`Scope::with_large_stack`], as if that had called it. This
    /// is for a host function that runs another language's interpreter, which measures or copies its thread's stack.
    /// Scripts that `body` calls move to a stack of Trufa's again. Outside `with_large_stack` it just runs `body`.
    ///
    /// ```
    /// fn here() -> usize {
    ///     let local = 0_u8;
    ///     std::hint::black_box(&raw const local).addr()
    /// }
    /// let mut cx = trufa::Context::new();
    /// let locate = cx.function(|cx: &mut trufa::Scope| cx.with_host_stack(|_| here()))?;
    /// let there: usize = cx.with_large_stack(|cx| cx.call(&locate, ()))??;
    /// assert!(here() - there < 16 << 10);
    /// # Ok::<(), trufa::Error>(())
    /// ```
    #[inline]
    pub fn with_host_stack<T>(&mut self, body: impl FnOnce(&mut Scope) -> T) -> T {
        across_stacks(body, |body| self.vm.on_host_stack(body)).expect("it always runs")
    }
}
