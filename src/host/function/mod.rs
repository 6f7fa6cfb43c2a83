//! Rust closures as Lua functions.
//!
//! Each closure type gets an entry of its own, into which its conversions and its body inline.

#![expect(unsafe_code)]

pub(super) mod direct;
pub(super) mod parameter;

use std::any::Any;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

use parameter::Invocation;
pub use parameter::Parameter;

use super::shield::{QuietDrop, run_host};
use super::{Error, IntoValues, Lender, Raw, Result, Scope, Value};
use crate::heap::{BodyRef, ClosureBody, Marker, Opaque, Traced};
use crate::interop::{Cause, DirectSignature, HostCallable};
use crate::runtime::{self, Arguments, Body, Call, NativeKind, Returned, Vm};

/// A closure that scripts can call. See [`Scope::function`].
///
/// `Signature` only keeps the forms apart, and is inferred.
///
/// A closure cannot keep a reference that it is given:
///
/// ```compile_fail,E0521
/// let mut kept: Vec<&str> = Vec::new();
/// trufa::Context::new().function(move |text: &str| kept.push(text));
/// ```
#[diagnostic::on_unimplemented(
    message = "scripts cannot call this closure",
    note = "write out its parameters' types; each must be `FromValue`, `&str` or a reference to a `Foreign` type",
    note = "it must be `Send + 'static`, return `IntoValues`, and be `Fn` if it takes `&mut Scope` first"
)]
pub trait HostFunction<Signature>: Send + 'static {
    /// # Safety
    /// `this` is valid, and is used by nothing but calls of this from one context. The arguments are the running frame's.
    #[doc(hidden)]
    unsafe fn invoke(
        this: *mut Self,
        scope: &mut Scope,
        arguments: Arguments,
        cause: &Cause,
    ) -> runtime::Result<Returned>;

    /// How compiled code calls it without a frame, if it can.
    #[doc(hidden)]
    fn describe(_vm: &Vm) -> Option<DirectSignature> {
        None
    }
}

/// Marks the form that takes a scope first. Hosts cannot name it.
pub struct WithScope<Signature>(PhantomData<Signature>);

/// Gives a script what a host function returned.
#[inline(always)]
pub(super) fn return_values(scope: &mut Scope, results: impl IntoValues<'static>) -> runtime::Result<Returned> {
    let list = results.into_values(&mut Lender::forever(scope));
    let raw = list.and_then(|list| scope.raw_list(&list)).map_err(|error| scope.raise(error))?;
    Ok(match *raw.as_ref() {
        [] => Returned::NONE,
        [only] => only.into(),
        ref all => {
            scope.vm.set_results(all);
            Returned::RESULTS
        }
    })
}

/// Binds each name to its parameter's item.
macro_rules! take_parameters {
    ($invocation:ident; $($index:literal $ty:ident $name:ident)*) => {
        $(let $name = $ty::prepare(&mut $invocation, $index);
        let $name = $invocation.check($index, $name)?;)*
        // SAFETY: the items go to a closure that takes any lifetime and so cannot keep them, and the invocation takes
        // locks if the references could conflict or the closure has the scope.
        $(let $name = unsafe { $ty::claim($name, &mut $invocation, $index) };
        let $name = $invocation.check($index, $name)?;)*
    };
}

macro_rules! host_functions {
    ($($index:literal $ty:ident $kind:ident $name:ident)*) => {
        impl<Closure, R, $($ty, $kind),*> HostFunction<fn($(($ty, $kind)),*) -> R> for Closure
        where
            Closure: FnMut($($ty),*) -> R + for<'a> FnMut($($ty::Item<'a>),*) -> R + Send + 'static,
            $($ty: Parameter<$kind>,)*
            R: IntoValues<'static>,
        {
            fn describe(vm: &Vm) -> Option<DirectSignature> {
                /// # Safety
                /// `body` is this closure's, and each word is as its parameter has described it.
                #[allow(clippy::too_many_arguments)]
                unsafe extern "C" fn call_directly<Closure, R, $($ty: Parameter<$kind>, $kind),*>(
                    body: &HostBody<Closure>,
                    result_address: u64,
                    $($name: u64),*
                ) -> u64
                where
                    Closure: for<'a> FnMut($($ty::Item<'a>),*) -> R,
                    R: IntoValues<'static>,
                {
                    let direct = R::get_direct_results().expect("the result has been described");
                    // SAFETY: the caller guarantees the words and the room. Without a scope the closure is not reentered.
                    let call = || unsafe { (direct.encode)((*body.closure.get())($($ty::decode($name)),*), result_address) };
                    catch_unwind(AssertUnwindSafe(call))
                        .and_then(|result| result.map_err(|error| Box::new(DirectError(error)) as _))
                        .unwrap_or_else(|failure| store_failure(&body.callable, failure))
                }
                let scope = Scope::from_shared_vm(vm);
                let result = (R::get_direct_results()?.describe)(scope)?;
                let entry = call_directly::<Closure, R, $($ty, $kind),*> as *const ();
                Some(DirectSignature { entry, parameters: vec![$($ty::describe(scope)?),*], result })
            }

            #[inline(always)]
            unsafe fn invoke(this: *mut Self, scope: &mut Scope, arguments: Arguments, cause: &Cause) -> runtime::Result<Returned> {
                #[inline(always)]
                #[allow(clippy::too_many_arguments)]
                fn call<R, $($ty),*>(closure: &mut impl FnMut($($ty),*) -> R, $($name: $ty),*) -> R {
                    closure($($name),*)
                }
                let reference_count = 0 $(+ usize::from($ty::BORROWS))*;
                let needs_locks = reference_count > 1 && (false $(|| $ty::WRITES)*);
                let results = {
                    let mut _invocation = Invocation::new(scope, arguments, cause, reference_count, needs_locks);
                    take_parameters!(_invocation; $($index $ty $name)*);
                    // SAFETY: without the scope the closure cannot run a script, so nothing calls it again meanwhile.
                    call(unsafe { &mut *this }, $($name),*)
                };
                return_values(scope, results)
            }
        }

        impl<Closure, R, $($ty, $kind),*> HostFunction<WithScope<fn($(($ty, $kind)),*) -> R>> for Closure
        where
            Closure: Fn(&mut Scope, $($ty),*) -> R + for<'a> Fn(&mut Scope, $($ty::Item<'a>),*) -> R + Send + 'static,
            $($ty: Parameter<$kind>,)*
            R: IntoValues<'static>,
        {
            #[inline(always)]
            unsafe fn invoke(this: *mut Self, scope: &mut Scope, arguments: Arguments, cause: &Cause) -> runtime::Result<Returned> {
                #[inline(always)]
                #[allow(clippy::too_many_arguments)]
                fn call<R, $($ty),*>(
                    closure: &impl Fn(&mut Scope, $($ty),*) -> R,
                    scope: &mut Scope,
                    $($name: $ty),*
                ) -> R {
                    closure(scope, $($name),*)
                }
                let reference_count = 0 $(+ usize::from($ty::BORROWS))*;
                let results = {
                    #[allow(unused_mut)]
                    let mut invocation = Invocation::new(scope, arguments, cause, reference_count, reference_count > 0);
                    take_parameters!(invocation; $($index $ty $name)*);
                    // SAFETY: this form only ever shares the closure.
                    call(unsafe { &*this }, invocation.scope, $($name),*)
                };
                scope.vm.reset_float_modes();
                return_values(scope, results)
            }
        }
    };
}

host_functions!();
host_functions!(0 A KA a);
host_functions!(0 A KA a 1 B KB b);
host_functions!(0 A KA a 1 B KB b 2 C KC c);
host_functions!(0 A KA a 1 B KB b 2 C KC c 3 D KD d);
host_functions!(0 A KA a 1 B KB b 2 C KC c 3 D KD d 4 E KE e);
host_functions!(0 A KA a 1 B KB b 2 C KC c 3 D KD d 4 E KE e 5 F KF f);
host_functions!(0 A KA a 1 B KB b 2 C KC c 3 D KD d 4 E KE e 5 F KF f 6 G KG g);
host_functions!(0 A KA a 1 B KB b 2 C KC c 3 D KD d 4 E KE e 5 F KF f 6 G KG g 7 H KH h);

/// A function body that holds the host's closure. The box gives that any alignment.
#[repr(C)]
struct HostBody<F> {
    callable: HostCallable,
    closure: QuietDrop<Box<UnsafeCell<F>>>,
}

// SAFETY: it is `repr(C)`, and starts with a `HostCallable`, which starts with a `Body`.
unsafe impl<F> ClosureBody for HostBody<F> {}

/// The `Err` of a direct call, which no panic's payload can be mistaken for.
struct DirectError(Error);

/// Keeps the failure of a direct call for [`report_failure`]. Compiled code then leaves without using the result.
#[cold]
fn store_failure(callable: &HostCallable, failure: Box<dyn Any + Send>) -> u64 {
    callable.failure.set(Some(Box::new(failure)));
    0
}

/// Raises the error, or resumes the panic, as the call would have if it had not been direct.
#[cold]
fn report_failure(vm: &mut Vm, failure: Box<dyn Any + Send>) -> runtime::Result<Returned> {
    run_host(vm, |scope| match failure.downcast::<DirectError>() {
        Ok(error) => Err(scope.raise(error.0)),
        Err(panic) => resume_unwind(panic),
    })
}

impl<F: 'static> Traced for HostBody<F> {
    fn trace(&self, _: &mut Marker) {}

    fn external_bytes(&self) -> usize {
        size_of::<F>()
    }
}

/// # Safety
/// It is an [`Entry`](runtime::Entry) of a `HostBody<F>`.
unsafe extern "C" fn entry<F: HostFunction<S>, S, const IS_ASYNC: bool>(
    vm: &mut Vm,
    base: *mut Raw,
    count: usize,
) -> usize {
    let function = |call: &mut Call| {
        // SAFETY: the caller's promise; and the running function keeps its body alive.
        let body = unsafe { call.function().body.cast::<Opaque<HostBody<F>>>() };
        let (closure, cause, arguments) = (body.closure.get(), body.callable.get_cause(), call.args());
        // A poll could run a finalizer that calls this function, or raise, so a stored failure comes first.
        if let Some(failure) = body.callable.failure.take() {
            return report_failure(call.vm, *failure);
        }
        call.vm.poll()?;
        // SAFETY: only the function's entries use the closure, and the cause lives as long as the context.
        let returned = run_host(call.vm, |scope| unsafe { F::invoke(closure, scope, arguments, cause.as_ref()) })?;
        if IS_ASYNC { super::task::finish(call.vm, returned.only()) } else { Ok(returned) }
    };
    // SAFETY: the caller's promise.
    unsafe { runtime::native_body(vm, base, count, function) }
}

/// Host functions.
impl Scope {
    /// Makes a Lua function of a closure.
    ///
    /// It takes up to eight [`Parameter`]s, whose types must be written out. Before them it may take `&mut Scope`, and
    /// must then be `Fn`, since a script that it runs could call it again; otherwise it may be `FnMut`. It returns any
    /// [`IntoValues`], and an `Err` is raised in the script.
    ///
    /// An argument that does not convert fails with that conversion's kind, and a missing one with
    /// [`ErrorKind::Arity`](super::ErrorKind::Arity). Extra arguments are ignored.
    ///
    /// A [`Value`] that the closure captures stays alive as long as the closure does. If that value can reach the
    /// function, both last until the context ends; [`Scope::bind`] avoids that.
    ///
    /// ```
    /// use trufa::{Context, Scope, Value};
    /// let mut cx = Context::new();
    /// let twice = cx.function(|cx: &mut Scope, f: Value, x: f64| {
    ///     let once: f64 = cx.call(&f, x)?;
    ///     cx.call::<f64>(&f, once)
    /// })?;
    /// cx.set_global("twice", twice)?;
    /// assert_eq!(cx.eval::<f64>("twice.lua", "return twice(math.sqrt, 81)")?, 3.0);
    /// # Ok::<(), trufa::Error>(())
    /// ```
    pub fn function<F: HostFunction<Signature>, Signature>(&mut self, closure: F) -> Result<Value> {
        let function = self.new_function(closure);
        self.adopt(function)
    }

    pub(super) fn new_function<F: HostFunction<Signature>, Signature>(&mut self, closure: F) -> Raw {
        // SAFETY: the cause is static.
        unsafe { self.new_function_that::<F, Signature, false>(closure, Cause::UNNAMED_FUNCTION.into()) }
    }

    /// # Safety
    /// `cause` lives as long as the context.
    pub(super) unsafe fn new_function_that<F: HostFunction<S>, S, const IS_ASYNC: bool>(
        &mut self,
        closure: F,
        cause: NonNull<Cause>,
    ) -> Raw {
        // SAFETY: the body becomes the start of a `HostBody<F>`, which is what this entry expects.
        let body = unsafe { Body::native(entry::<F, S, IS_ASYNC>, NativeKind::Host) };
        // SAFETY: the caller guarantees the lifetime of `cause`.
        let callable = unsafe { HostCallable::new(body, F::describe, cause) };
        let (heap, closure) = (&mut self.vm.heap, Box::new(UnsafeCell::new(closure)).into());
        let body = heap.new_opaque(HostBody { callable, closure });
        heap.new_function(BodyRef::new(body), 0, |heap, _| heap.new_upvalue(Raw::NIL)).into()
    }

    /// A function that calls `function` with `leading` before its own arguments.
    ///
    /// The collector sees those values, as it does not see what a closure captures, so a cycle through them is freed.
    pub fn bind(&mut self, function: &Value, leading: impl IntoValues<'static>) -> Result<Value> {
        let list = leading.into_values(&mut Lender::forever(self))?;
        let bound = [&[self.raw(function)?], self.raw_list(&list)?.as_ref()].concat();
        let function = self.vm.heap.bind(runtime::builtin!(call_bound), &bound);
        self.adopt(function)
    }
}

fn call_bound(call: &mut Call) -> runtime::Result<Returned> {
    let leading = call.function().iter_upvalues().skip(1).map(|upvalue| upvalue.value());
    let arguments = call.args();
    call.vm.results.clear();
    call.vm.results.extend(leading.chain(arguments.iter()));
    call.vm.call_with_results(call.upvalue(0)).map(|()| Returned::RESULTS)
}
