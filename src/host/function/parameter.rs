//! A host function's parameters: values that are converted, and references into the caller's arguments.
//!
//! Every conversion, which may run Lua, comes before any reference is claimed. A reference is then only checked if
//! nothing could conflict with it, and is otherwise locked until the function has returned.

#![expect(unsafe_code)]

use smallvec::SmallVec;

use crate::heap::{Gc, Str};
use crate::host::{Error, ErrorKind, FromValue, Raw, Result, Scope, Variadic};
use crate::interop::{Cause, Passing};
use crate::pointer::Lock;
use crate::runtime::{Arguments, Raised};

/// One call of a host function. Hosts cannot name this type.
pub struct Invocation<'a> {
    pub(in crate::host) scope: &'a mut Scope,
    /// They are roots, and stay where they are.
    arguments: Arguments<'a>,
    /// How messages name the function.
    pub(in crate::host) cause: &'a Cause,
    /// How many guards were held before the call. None if no parameter is a reference.
    guard_count: Option<usize>,
    /// None if references need no locks.
    pub(in crate::host) locks: Option<SmallVec<Lock, 2>>,
}

impl<'a> Invocation<'a> {
    #[inline(always)]
    pub(super) fn new(
        scope: &'a mut Scope,
        arguments: Arguments<'a>,
        cause: &'a Cause,
        reference_count: usize,
        needs_locks: bool,
    ) -> Invocation<'a> {
        let regions = &scope.vm.heap.regions;
        // A shared reference to a receiver conflicts with one to what it returned exclusively.
        let needs_locks = needs_locks || (reference_count > 1 && regions.exclusive_pin_count != 0);
        let guard_count = (reference_count > 0).then(|| regions.get_guard_count());
        Invocation { scope, arguments, cause, guard_count, locks: needs_locks.then(SmallVec::new) }
    }

    #[inline(always)]
    pub(in crate::host) fn argument(&self, index: usize) -> Raw {
        self.arguments.get(index).unwrap_or(Raw::NIL)
    }

    /// Raises a parameter's failure as a bad argument.
    #[inline(always)]
    pub(super) fn check<T>(&mut self, index: usize, result: Result<T>) -> Result<T, Raised> {
        result.map_err(|error| refuse(self.scope, index, self.arguments.len(), error))
    }
}

#[cold]
#[inline(never)]
fn refuse(scope: &mut Scope, index: usize, count: usize, error: Error) -> Raised {
    if !error.is_plain() {
        return scope.raise(error);
    }
    match error.message() {
        message if index < count => scope.vm.refuse_argument(error.kind(), index + 1, message),
        message => scope.vm.refuse_argument(ErrorKind::Arity, index + 1, message.replace("got nil", "got no value")),
    }
}

impl Drop for Invocation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        while let Some(lock) = self.locks.as_mut().and_then(SmallVec::pop) {
            self.scope.vm.heap.regions.unlock(lock);
        }
        if let Some(count) = self.guard_count {
            self.scope.vm.heap.regions.release_guards(count);
        }
    }
}

/// What a host function may take: any [`FromValue`]; `&str`; `&T`, `&mut T`, `&[T]` or `&mut [T]` of a `Foreign` type,
/// which reach the script's argument in place; and last, a [`Variadic`].
///
/// `Kind` only keeps those apart, and is inferred.
pub trait Parameter<Kind> {
    #[doc(hidden)]
    type Item<'a>;
    #[doc(hidden)]
    type Prepared;
    /// Whether it refers to native data.
    #[doc(hidden)]
    const BORROWS: bool = false;
    /// Whether that reference is exclusive.
    #[doc(hidden)]
    const WRITES: bool = false;

    #[doc(hidden)]
    fn prepare(invocation: &mut Invocation, index: usize) -> Result<Self::Prepared>;

    /// # Safety
    /// The item is used no longer than the invocation lasts. Unless that takes locks, no conflicting reference is claimed
    /// from it and its scope is not used meanwhile.
    #[doc(hidden)]
    unsafe fn claim<'a>(prepared: Self::Prepared, invocation: &mut Invocation, index: usize) -> Result<Self::Item<'a>>;

    /// How compiled code passes it in a direct call, if it can.
    #[doc(hidden)]
    fn describe(_scope: &Scope) -> Option<Passing> {
        None
    }

    /// # Safety
    /// `word` is as [`Parameter::describe`] has said, and the item is used no longer than the call lasts.
    #[doc(hidden)]
    unsafe fn decode<'a>(_word: u64) -> Self::Item<'a> {
        unreachable!("the parameter has no direct form")
    }
}

/// The kinds of [`Parameter`]. Hosts cannot name them.
pub mod kind {
    pub struct Converted;
    pub struct Rest;
    pub struct Text;
    pub struct Shared;
    pub struct Exclusive;
}

impl<T: FromValue> Parameter<kind::Converted> for T {
    type Item<'a> = T;
    type Prepared = T;

    #[inline(always)]
    fn prepare(invocation: &mut Invocation, index: usize) -> Result<T> {
        invocation.scope.convert_raw(invocation.argument(index))
    }

    #[inline(always)]
    unsafe fn claim<'a>(prepared: T, _: &mut Invocation, _: usize) -> Result<Self::Item<'a>> {
        Ok(prepared)
    }

    fn describe(scope: &Scope) -> Option<Passing> {
        (T::get_direct_parameter()?.describe)(scope)
    }

    #[inline(always)]
    unsafe fn decode<'a>(word: u64) -> Self::Item<'a> {
        // SAFETY: the caller guarantees the word.
        unsafe { (T::get_direct_parameter().expect("the parameter has been described").decode)(word) }
    }
}

impl<T: FromValue> Parameter<kind::Rest> for Variadic<T> {
    type Item<'a> = Variadic<T>;
    type Prepared = Variadic<T>;

    fn prepare(invocation: &mut Invocation, first: usize) -> Result<Variadic<T>> {
        let rest = invocation.arguments.iter().skip(first);
        invocation.scope.converting(|cx| rest.map(|argument| cx.convert_raw(argument)).collect()).map(Variadic)
    }

    unsafe fn claim<'a>(prepared: Variadic<T>, _: &mut Invocation, _: usize) -> Result<Self::Item<'a>> {
        Ok(prepared)
    }
}

impl Parameter<kind::Text> for &str {
    type Item<'a> = &'a str;
    type Prepared = ();

    #[inline(always)]
    fn prepare(_: &mut Invocation, _: usize) -> Result<()> {
        Ok(())
    }

    #[inline]
    unsafe fn claim<'a>((): (), invocation: &mut Invocation, index: usize) -> Result<Self::Item<'a>> {
        let string = invocation.scope.root(invocation.argument(index));
        // SAFETY: strings neither move nor change, and an argument lives until the function returns.
        Ok(unsafe { &*std::ptr::from_ref(invocation.scope.str(&string)?) })
    }

    fn describe(_: &Scope) -> Option<Passing> {
        Some(Passing::Text)
    }

    #[inline(always)]
    unsafe fn decode<'a>(word: u64) -> Self::Item<'a> {
        // SAFETY: the caller guarantees a live string at this address, and that it is UTF-8.
        unsafe { str::from_utf8_unchecked(Gc::<Str>::from_address(word as usize).as_bytes_unchecked()) }
    }
}
