//! Async calls and async host functions, on any executor.
//!
//! An async call runs its function in a coroutine. A host function whose future is pending suspends that coroutine,
//! and any that scripts have nested in it, without their seeing a yield. Futures live in the heap and are polled on a
//! script's stack, so nothing that needs dropping is ever on a suspended one.
//!
//! The call's loans are open only while it is being polled, so forgetting it leaves nothing dangling.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll, Waker};

use tracing::Level;

use super::call::call_span;
use super::coroutine::close_failed_thread;
use super::function::parameter::kind::Converted;
use super::function::return_values;
use super::shield::{QuietDrop, run_host};
use super::{Context, FromValue, FromValues, IntoValue, IntoValues, Lender, Raw, Result, Scope, Value};
use crate::heap::Attention;
use crate::pointer::PausedLoans;
use crate::runtime::{self, Resumed, Returned, Thread, ThreadRef, Vm, is_traced};
use crate::subscriber::Span;

/// The async call that is being polled.
pub(super) struct Polled {
    thread: ThreadRef,
    waker: Waker,
}

/// A host function's future, without its type.
trait Pending: Send {
    fn poll(self: Pin<&mut Self>, waker: &Waker, scope: &mut Scope) -> Poll<runtime::Result<Returned>>;
}

impl<F: Future<Output: IntoValues<'static>> + Send> Pending for F {
    fn poll(self: Pin<&mut Self>, waker: &Waker, scope: &mut Scope) -> Poll<runtime::Result<Returned>> {
        Future::poll(self, &mut task::Context::from_waker(waker)).map(|results| return_values(scope, results))
    }
}

/// What an async host function returns at once. Scripts never see it.
struct Started(QuietDrop<FutureSlot>);

/// It is empty while the future is polled, and once that has ended.
type FutureSlot = RefCell<Option<Pin<Box<dyn Pending>>>>;

impl IntoValue<'static> for Started {
    fn into_value(self, cx: &mut Lender<'_, 'static>) -> Result<Value> {
        let started = cx.vm.heap.new_userdata(self, None);
        Ok(cx.root(started.into()))
    }
}

/// Suspends the async call until the future in `started` is ready, and returns what that gives.
pub(super) fn finish(vm: &mut Vm, started: Raw) -> runtime::Result<Returned> {
    let holder = started.as_userdata().and_then(|userdata| userdata.get_data_pointer::<Started>());
    // SAFETY: `keeping` roots the userdata for as long as `future` is used.
    let future = &*unsafe { holder.expect("an async function returns its future").as_ref() }.0;
    vm.keeping(&[started], |vm| {
        loop {
            if let Poll::Ready(results) = run_host(vm, |scope| poll_future(scope, future))? {
                return Ok(results);
            }
            vm.wait()?;
        }
    })
}

/// The future is dropped here unless it is still pending, rather than when the collector gets to it.
fn poll_future(scope: &mut Scope, slot: &FutureSlot) -> runtime::Result<Poll<Returned>> {
    let mut future = slot.take().expect("a future is not polled once it has ended");
    scope.vm.check_stop()?;
    let waker = match scope.state().polled.as_ref().map(|polled| (polled.thread, polled.waker.clone())) {
        Some((thread, waker)) if scope.vm.can_wait_in(thread) => waker,
        Some(_) => return Err(scope.vm.fail("attempt to call an async function across a C-call boundary")),
        None => return Err(scope.vm.fail("attempt to call an async function outside an async call")),
    };
    let Poll::Ready(results) = Pending::poll(future.as_mut(), &waker, scope) else {
        slot.replace(Some(future));
        return Ok(Poll::Pending);
    };
    results.map(Poll::Ready)
}

/// A closure that returns a future. See [`Scope::async_function`].
///
/// `Signature` only keeps the forms apart, and is inferred.
pub trait AsyncFunction<Signature> {
    #[doc(hidden)]
    fn into_function(self, scope: &mut Scope) -> Result<Value>;
}

macro_rules! async_functions {
    ($($ty:ident $name:ident)*) => {
        impl<Closure, R, $($ty: FromValue),*> AsyncFunction<fn($($ty),*) -> R> for Closure
        where
            Closure: FnMut($($ty),*) -> R + Send + 'static,
            R: Future<Output: IntoValues<'static>> + Send + 'static,
        {
            fn into_function(mut self, scope: &mut Scope) -> Result<Value> {
                let start = move |$($name: $ty),*| Started(RefCell::new(Some(Box::pin(self($($name),*)) as _)).into());
                // SAFETY: the cause is static.
                let function = unsafe { scope.new_function_that::<_, fn($(($ty, Converted)),*) -> Started, true>(start, crate::interop::Cause::UNNAMED_FUNCTION.into()) };
                scope.adopt(function)
            }
        }
    };
}

async_functions!();
async_functions!(A a);
async_functions!(A a B b);
async_functions!(A a B b C c);
async_functions!(A a B b C c D d);
async_functions!(A a B b C c D d E e);
async_functions!(A a B b C c D d E e F f);

/// Async host functions.
impl Scope {
    /// Makes a Lua function of a closure that takes up to six [`FromValue`]s and returns a future.
    ///
    /// To a script it is an ordinary function, which it may call under `pcall`, in its own coroutines and in
    /// metamethods. It fails unless it runs inside [`Context::call_async`], and where a yield would: under another
    /// host function, or under a library function such as `table.sort`.
    pub fn async_function<F: AsyncFunction<Signature>, Signature>(&mut self, closure: F) -> Result<Value> {
        closure.into_function(self)
    }

    /// Runs the coroutine of an async call, with `arguments`, until it ends or is suspended.
    fn resume_call(&mut self, thread: ThreadRef, arguments: &[Raw], waker: &Waker) -> Result<Progress> {
        // A waker is the host's code, which may panic, so it is cloned and dropped out here.
        self.wake_at_stop(None);
        self.state().polled = Some(Polled { thread, waker: waker.clone() });
        let polling = Polling(self);
        // A stop is seen inside, so that what is suspended unwinds.
        polling.0.enter_without_poll(|vm| {
            vm.results.clear();
            vm.results.extend_from_slice(arguments);
            match vm.resume_task(thread)? {
                (Resumed::Returned, _) => Ok(Progress::Returned),
                (Resumed::Yielded, true) => Ok(Progress::Waiting),
                (Resumed::Yielded, false) => Ok(Progress::Yielded),
                (Resumed::Failed(error), _) => Err(close_failed_thread(vm, thread, error)),
            }
        })
    }
}

struct Polling<'a>(&'a mut Scope);

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        self.0.state().polled = None;
    }
}

#[derive(Clone, Copy)]
enum Progress {
    Returned,
    /// For a host function's future.
    Waiting,
    /// By the script's own choice, which gives other tasks a turn.
    Yielded,
}

enum Stage<A> {
    Unstarted(Value, A),
    /// It holds the coroutine.
    Suspended(Value, PausedLoans, Progress),
    Ended,
}

struct AsyncCall<'cx, 'loan, A> {
    cx: &'cx mut Context,
    stage: Stage<A>,
    /// It opens at the first poll, and is entered for each.
    span: Span,
    loan: PhantomData<&'loan ()>,
}

impl<'loan, A: IntoValues<'loan>> AsyncCall<'_, 'loan, A> {
    fn poll<R: FromValues>(&mut self, waker: &Waker) -> Result<Poll<R>> {
        if let Stage::Unstarted(callee, _) = &self.stage
            && is_traced(Level::INFO)
        {
            let callee = self.cx.raw(callee)?;
            self.span = Span::new(|| call_span(&self.cx.vm, callee));
        }
        let _entered = self.span.enter_scope();
        let mut lender = Lender::until_dropped(self.cx);
        let (coroutine, progress) = match std::mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Unstarted(callee, arguments) => {
                let list = arguments.into_values(&mut lender)?;
                let (function, arguments) = (lender.raw(&callee)?, lender.raw_list(&list)?);
                let thread = lender.enter(|vm| Ok(Thread::create(&mut vm.heap, function)))?;
                (lender.root(thread.into()), lender.resume_call(thread, arguments.as_ref(), waker)?)
            }
            Stage::Suspended(coroutine, loans, progress) => {
                // SAFETY: this has held the context since it paused them, and it lives no longer than `'loan`.
                unsafe { lender.reopen(loans) };
                let thread = lender.raw(&coroutine)?.as_thread().expect("it was made as one");
                if let Progress::Yielded = progress {
                    lender.enter(|_| Ok(()))?;
                }
                (coroutine, lender.resume_call(thread, &[], waker)?)
            }
            Stage::Ended => panic!("an async call was polled after it ended"),
        };
        match progress {
            Progress::Returned => {
                let first = lender.vm.results_outcome().0;
                return lender.take_results(first).map(Poll::Ready);
            }
            Progress::Waiting => lender.wake_at_stop(Some(waker)),
            Progress::Yielded => waker.wake_by_ref(),
        }
        self.stage = Stage::Suspended(coroutine, lender.pause(), progress);
        Ok(Poll::Pending)
    }
}

/// Unwinds a call that is waiting as a stop does, so that its future is dropped now and no Lua runs.
impl<A> Drop for AsyncCall<'_, '_, A> {
    fn drop(&mut self) {
        if let Stage::Suspended(coroutine, _, Progress::Waiting) = &self.stage
            && let Some(thread) = self.cx.raw(coroutine).ok().and_then(Raw::as_thread)
            && !std::thread::panicking()
        {
            self.cx.vm.heap.attention.request(Attention::INTERRUPT);
            let _entered = self.span.enter_scope();
            _ = self.cx.resume_call(thread, &[], Waker::noop());
        }
    }
}

impl Context {
    /// As [`Scope::call`], for a function that may call those of [`Scope::async_function`].
    ///
    /// The future works on any executor, and is `Send` if the arguments are. Dropping it abandons the script, as a stop
    /// does. A deadline or an interrupt ends it even while it waits. If the function itself
    /// yields, other tasks get a turn.
    ///
    /// ```
    /// # pollster::block_on(async {
    /// let mut cx = trufa::Context::new();
    /// let fetch = cx.async_function(|key: String| async move { key.len() })?;
    /// let rule = cx.load("rule.lua", "local fetch = ... return fetch('four') + 1")?;
    /// assert_eq!(cx.call_async::<i64>(&rule, fetch).await?, 5);
    /// # Ok::<(), trufa::Error>(()) }).unwrap()
    /// ```
    pub fn call_async<'loan, R: FromValues>(
        &mut self,
        callee: &Value,
        arguments: impl IntoValues<'loan>,
    ) -> impl Future<Output = Result<R>> {
        let stage = Stage::Unstarted(callee.clone(), arguments);
        let mut call = AsyncCall { cx: self, stage, span: Span::default(), loan: PhantomData };
        poll_fn(move |task| match call.poll(task.waker()) {
            Ok(polled) => polled.map(Ok),
            Err(error) => Poll::Ready(Err(error)),
        })
    }

    /// As [`Scope::eval`], by [`Context::call_async`].
    pub async fn eval_async<R: FromValues>(&mut self, name: &str, source: impl AsRef<[u8]>) -> Result<R> {
        let function = self.load(name, source)?;
        self.call_async(&function, ()).await
    }
}
