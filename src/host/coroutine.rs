//! Coroutines that the host creates, resumes and closes.

use super::{CoroutineStatus, Error, FromValues, IntoValues, Lender, Raw, Result, Scope, Value};
use crate::runtime::{self, Raised, Thread, ThreadRef, Vm};

/// How [`Scope::resume_coroutine`] ended, with the values that the coroutine passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed<Y, R = Y> {
    /// It called `coroutine.yield`, and can be resumed again.
    Yielded(Y),
    /// Its function returned, so it is dead.
    Returned(R),
}

/// Coroutines. They are the same values that the `coroutine` library works on.
impl Scope {
    /// Creates a suspended coroutine, whose first resume calls `function`. That may be anything with a `__call`.
    pub fn create_coroutine(&mut self, function: &Value) -> Result<Value> {
        let callee = self.raw(function)?;
        if !self.is_callable(function) {
            return Err(Error::expected("function", function));
        }
        let thread = self.enter(|vm| Ok(Thread::create(&mut vm.heap, callee)))?;
        Ok(self.root(thread.into()))
    }

    /// Runs `coroutine` until it yields a `Y` or returns an `R`. `arguments` go to its function the first time, and are
    /// the results of `coroutine.yield` after that. References among them are lent until this returns.
    ///
    /// Limits and panics apply as in [`Scope::call`]. An error in the coroutine closes it, and has its own traceback.
    /// Resuming one that is not suspended fails with [`ErrorKind::Runtime`](super::ErrorKind::Runtime).
    ///
    /// ```
    /// use trufa::Resumed;
    ///
    /// let mut cx = trufa::Context::new();
    /// let function = cx.load("double.lua", "return 'got ' .. coroutine.yield(2 * ...)")?;
    /// let coroutine = cx.create_coroutine(&function)?;
    /// assert_eq!(cx.resume_coroutine::<i64, String>(&coroutine, 21)?, Resumed::Yielded(42));
    /// assert_eq!(cx.resume_coroutine::<i64, String>(&coroutine, "it")?, Resumed::Returned("got it".into()));
    /// # Ok::<(), trufa::Error>(())
    /// ```
    pub fn resume_coroutine<'loan, Y: FromValues, R: FromValues>(
        &mut self,
        coroutine: &Value,
        arguments: impl IntoValues<'loan>,
    ) -> Result<Resumed<Y, R>> {
        let thread = self.get_thread(coroutine)?;
        let mut lender = Lender::until_dropped(self);
        let list = arguments.into_values(&mut lender)?;
        let arguments = lender.raw_list(&list)?;
        lender.resume_thread(thread, arguments.as_ref())?;
        let first = lender.vm.results_outcome().0;
        match thread.status() {
            CoroutineStatus::Dead => lender.take_results(first).map(Resumed::Returned),
            _ => lender.take_results(first).map(Resumed::Yielded),
        }
    }

    /// As `coroutine.close`: runs the pending `__close` handlers of a suspended or dead coroutine, which is then dead.
    ///
    /// It fails with the error of a handler, or with the one that ended the coroutine while a script was resuming it.
    /// A coroutine that is only dropped runs no handlers.
    pub fn close_coroutine(&mut self, coroutine: &Value) -> Result<()> {
        let thread = self.get_thread(coroutine)?;
        self.enter(|vm| vm.close_coroutine(thread)?.map_or(Ok(()), |error| Err(vm.raise(error))))
    }

    /// As `coroutine.status`.
    pub fn get_coroutine_status(&self, coroutine: &Value) -> Result<CoroutineStatus> {
        Ok(self.get_thread(coroutine)?.status())
    }

    fn get_thread(&self, coroutine: &Value) -> Result<ThreadRef> {
        self.raw(coroutine)?.as_thread().ok_or_else(|| Error::expected("coroutine", coroutine))
    }

    /// Leaves the values that `thread` yields or returns in [`Vm::results`].
    fn resume_thread(&mut self, thread: ThreadRef, arguments: &[Raw]) -> Result<()> {
        // The host's frames are on the resumer's stack, so an async function must not suspend the resumer.
        self.enter(|vm| {
            vm.without_yield(|vm| {
                let was_suspended = thread.status() == CoroutineStatus::Suspended;
                vm.set_results(arguments);
                let resumed = vm.resume(thread);
                let has_ended = was_suspended && thread.status() == CoroutineStatus::Dead;
                match resumed {
                    Ok(runtime::Resumed::Yielded | runtime::Resumed::Returned) => Ok(()),
                    Ok(runtime::Resumed::Failed(error)) if has_ended => Err(close_failed_thread(vm, thread, error)),
                    Ok(runtime::Resumed::Failed(refusal)) => Err(vm.raise(refusal)),
                    // The termination request is still pending, so closing runs no handler, now or later.
                    Err(Raised) if has_ended => Err(close_failed_thread(vm, thread, vm.error)),
                    Err(Raised) => Err(Raised),
                }
            })
        })
    }
}

/// Closes the variables of a thread that failed with `error`, and raises its last error with the thread's traceback.
pub(super) fn close_failed_thread(vm: &mut Vm, thread: ThreadRef, error: Raw) -> Raised {
    let traceback = vm.format_traceback(thread, 0);
    if thread.status() != CoroutineStatus::Dead {
        (vm.error, vm.traceback) = (error, None);
    } else if let Ok(last) = vm.close_thread(thread) {
        (vm.error, vm.traceback) = (last.unwrap_or(error), Some(traceback));
    }
    Raised
}
