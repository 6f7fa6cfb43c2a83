//! Loading and calling scripts.

use smallvec::SmallVec;
use tracing::{Level, Span};

use super::{FromValue, FromValues, IntoValue, IntoValues, Lender, MemberName, Raw, Result, Scope, Value};
use crate::heap::{Event, tag};
use crate::runtime::{self, ErrorKind, Vm, definition_of, is_traced};

/// Calls `callee`, and returns its first result. If `R` wants more, all of them are in [`Vm::results`].
#[inline(always)]
pub(super) fn call_for<R: FromValues>(vm: &mut Vm, callee: Raw, arguments: &[Raw]) -> runtime::Result<Raw> {
    if is_traced(Level::INFO) {
        return call_in_span(vm, callee, arguments);
    }
    if R::WANTED <= 1 {
        Ok(vm.call_from_frame(callee, arguments)?.0)
    } else {
        vm.call_all(callee, arguments).map(|()| Raw::NIL)
    }
}

#[cold]
#[inline(never)]
fn call_in_span(vm: &mut Vm, callee: Raw, arguments: &[Raw]) -> runtime::Result<Raw> {
    vm.in_span(|vm| call_span(vm, callee), |vm| vm.call_all(callee, arguments))?;
    Ok(vm.results_outcome().0)
}

/// The span of a call from the host.
pub(super) fn call_span(vm: &Vm, callee: Raw) -> Span {
    if !is_traced(Level::INFO) {
        return Span::none();
    }
    let (function, file, line) = definition_of(callee.as_function(), &vm.heap);
    tracing::info_span!(target: "trufa", "call", function, file, line)
}

/// Running scripts.
///
/// Each of these fails with the script's error and a traceback. A panic in a host function stops the script, and
/// goes on from here.
impl Scope {
    /// Compiles Lua source to a function, without running it. Messages refer to it as `name`.
    ///
    /// A name that starts with `=` or `@` means what it does to Lua's `load`; any other is taken for a file's.
    pub fn load(&mut self, name: &str, source: impl AsRef<[u8]>) -> Result<Value> {
        let name = if name.starts_with(['=', '@']) { name.to_owned() } else { format!("@{name}") };
        let source = source.as_ref();
        let function = self.enter(|vm| crate::nodes::load(vm, source, name.as_bytes()))?;
        Ok(self.root(function.into()))
    }

    /// Runs Lua source and returns its results. Messages refer to it as `name`.
    ///
    /// ```
    /// let mut cx = trufa::Context::new();
    /// let (sum, word): (i64, String) = cx.eval("demo.lua", "return 1 + 2, ('three'):upper()")?;
    /// assert_eq!((sum, word.as_str()), (3, "THREE"));
    /// # Ok::<(), trufa::Error>(())
    /// ```
    pub fn eval<R: FromValues>(&mut self, name: &str, source: impl AsRef<[u8]>) -> Result<R> {
        let function = self.load(name, source)?;
        self.call(&function, ())
    }

    /// Calls a function, or anything that has a `__call`. References among the arguments are lent until it returns.
    #[inline]
    pub fn call<'loan, R: FromValues>(&mut self, callee: &Value, arguments: impl IntoValues<'loan>) -> Result<R> {
        let mut lender = Lender::until_dropped(self);
        let list = arguments.into_values(&mut lender)?;
        let (callee, arguments) = (lender.raw(callee)?, lender.raw_list(&list)?);
        let first = lender.enter(
            #[inline(always)]
            |vm| call_for::<R>(vm, callee, arguments.as_ref()),
        )?;
        lender.take_results(first)
    }

    /// `owner:name(arguments...)`. It fails with [`ErrorKind::UnknownIdentifier`] if there is no such member.
    pub fn invoke_member<'loan, R: FromValues>(
        &mut self,
        owner: &Value,
        name: impl MemberName,
        arguments: impl IntoValues<'loan>,
    ) -> Result<R> {
        let mut lender = Lender::until_dropped(self);
        let list = arguments.into_values(&mut lender)?;
        let mut arguments: SmallVec<Raw, 8> = SmallVec::new();
        arguments.push(lender.raw(owner)?);
        arguments.extend(lender.raw_list(&list)?.as_ref());
        let name = name.name();
        let first = lender.enter(|vm| {
            let key = Scope::from_vm(vm).intern(name);
            let method = vm.index(arguments[0], key.into())?;
            if method.is_nil() {
                let message = format_args!("attempt to call a nil value (method '{}')", name.text);
                return Err(vm.fail_as(ErrorKind::UnknownIdentifier, message));
            }
            call_for::<R>(vm, method, &arguments)
        })?;
        lender.take_results(first)
    }

    /// Makes an instance of a class: calls a ctype or anything else that can be called, and otherwise its `new`.
    pub fn instantiate<'loan, R: FromValue>(&mut self, class: &Value, arguments: impl IntoValues<'loan>) -> Result<R> {
        if self.is_callable(class) {
            return self.call(class, arguments);
        }
        let constructor: Value = self.get_member(class, "new")?;
        self.call(&constructor, arguments)
    }

    /// Whether [`Scope::call`] can call it.
    pub fn is_callable(&self, value: &Value) -> bool {
        self.raw(value).is_ok_and(|raw| {
            matches!(raw.tag(), tag::FUNCTION | tag::CTYPE) || !self.vm.metamethod(raw, Event::Call).is_nil()
        })
    }

    /// Converts what [`call_for`] gave.
    #[inline(always)]
    pub(super) fn take_results<R: FromValues>(&mut self, first: Raw) -> Result<R> {
        match R::WANTED {
            0 => R::from_values(std::iter::empty(), self),
            1 if Value::is_scalar(first) => R::from_values(std::iter::once(Value::scalar(first)), self),
            1 => R::from_values(std::iter::once(self.root(first)), self),
            wanted => {
                let count = self.vm.results.len().min(wanted);
                let values: SmallVec<Value, 4> = (0..count).map(|index| self.root(self.vm.results[index])).collect();
                R::from_values(values.into_iter(), self)
            }
        }
    }

    /// The table of globals.
    pub fn globals(&mut self) -> Value {
        self.root(self.vm.globals.into())
    }

    /// [`Scope::get_member`] on the globals.
    pub fn get_global<T: FromValue>(&mut self, name: impl MemberName) -> Result<T> {
        let globals = self.globals();
        self.get_member(&globals, name)
    }

    /// [`Scope::set_member`] on the globals.
    pub fn set_global(&mut self, name: impl MemberName, value: impl IntoValue<'static>) -> Result<()> {
        let globals = self.globals();
        self.set_member(&globals, name, value)
    }
}
