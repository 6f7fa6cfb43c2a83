//! Writing a Lua function in Rust.
//!
//! It is a `fn(&mut Call) -> Result<Returned>`, of which `builtin!` makes a value. `stdlib` is full of examples.

#![expect(unsafe_code)]

use std::fmt::Display;

use super::link::FunctionSlot;
use super::{Arguments, Body, Entry, ErrorKind, Handler, NativeKind, Raised, Result, Vm, outcome};
use crate::heap::{Closure, Gc, Heap, Opaque, Str, Table, Value, tag};
use crate::numeral::{self, Number};

/// A call in progress. Its arguments are roots, and are numbered from 1.
pub struct Call<'a> {
    pub vm: &'a mut Vm,
    base: *mut Value,
    count: usize,
}

/// What a native function returns: one value, by `.into()`, or none, or what it left in [`Vm::results`].
#[derive(Clone, Copy)]
pub struct Returned(Value);

impl Returned {
    pub const NONE: Returned = Returned(Value::internal(0));
    /// Everything in [`Vm::results`].
    pub const RESULTS: Returned = Returned(Value::internal(1));

    /// The value, if it was made of one.
    pub fn only(self) -> Value {
        self.0
    }
}

impl<T: Into<Value>> From<T> for Returned {
    #[inline(always)]
    fn from(value: T) -> Returned {
        Returned(value.into())
    }
}

/// A native function's body or closure in a `static`, shared by every context.
pub struct Permanent<T>(T);

// SAFETY: the collector never writes to a permanent object, and `Body::set_entry` is only for script functions.
unsafe impl Sync for Permanent<Opaque<Body>> {}
// SAFETY: the collector never writes to a permanent object, and the closure has no upvalues to replace.
unsafe impl Sync for Permanent<Closure> {}

impl Permanent<Opaque<Body>> {
    /// # Safety
    /// `entry` uses no more of its closure than [`Call`] does.
    pub const unsafe fn new_body(entry: Entry, kind: NativeKind) -> Self {
        // SAFETY: the caller guarantees that `entry` can run any closure.
        Permanent(Opaque::permanent(unsafe { Body::native(entry, kind) }))
    }
}

impl Permanent<Closure> {
    pub const fn new_closure(body: &'static Permanent<Opaque<Body>>) -> Self {
        Permanent(Closure::new_permanent(&body.0))
    }

    pub const fn to_gc(&'static self) -> Gc<Closure> {
        Gc::from_static(&self.0)
    }
}

/// The closure, shared by every context, of a `fn(&mut Call) -> Result<Returned>`. A library function has a name: see
/// [`NativeKind::Library`].
macro_rules! builtin {
    (@ $kind:expr, $function:expr) => {{
        use $crate::heap::{Closure, Opaque, Value};
        use $crate::runtime::{Body, Permanent, Vm, native_entry};
        /// # Safety
        /// As for any `Entry`.
        #[allow(unsafe_code)]
        unsafe extern "C" fn entry(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
            let function = $function;
            // SAFETY: this is an entry, so its caller has laid out a call.
            unsafe { native_entry(vm, base, count, function) }
        }
        const KIND: $crate::runtime::NativeKind = $kind;
        #[allow(unsafe_code)]
        // SAFETY: `entry` only runs `native_entry`.
        static BODY: Permanent<Opaque<Body>> = unsafe { Permanent::new_body(entry, KIND) };
        static CLOSURE: Permanent<Closure> = Permanent::new_closure(&BODY);
        CLOSURE.to_gc()
    }};
    ($name:literal, $function:expr) => { $crate::runtime::builtin!(@ $crate::runtime::NativeKind::Library($name), $function) };
    ($function:expr) => { $crate::runtime::builtin!(@ $crate::runtime::NativeKind::Anonymous, $function) };
}
pub(crate) use builtin;

/// Runs `function` as the body of an [`Entry`].
///
/// # Safety
/// A function has just been called at `base` with `count` arguments.
#[inline(always)]
pub unsafe fn native_entry(
    vm: &mut Vm,
    base: *mut Value,
    count: usize,
    function: impl FnOnce(&mut Call) -> Result<Returned>,
) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        native_body(
            vm,
            base,
            count,
            #[inline(always)]
            |call| {
                call.vm.poll()?;
                function(call)
            },
        )
    }
}

/// As [`native_entry`], without the poll.
///
/// # Safety
/// As for [`native_entry`].
#[inline(always)]
pub unsafe fn native_body(
    vm: &mut Vm,
    base: *mut Value,
    count: usize,
    function: impl FnOnce(&mut Call) -> Result<Returned>,
) -> usize {
    // SAFETY: the caller guarantees that the function has just been called at `base` with `count` arguments.
    unsafe { vm.save_native_frame(base, count) };
    let Ok(Returned(value)) = function(&mut Call { vm, base, count }) else {
        return outcome::ERROR;
    };
    let (first, ended) = match (value.tag(), value.payload()) {
        (tag::INTERNAL, 0) => (Value::NIL, outcome::NONE),
        (tag::INTERNAL, _) => vm.results_outcome(),
        _ => (value, outcome::ONE),
    };
    // SAFETY: the function's slot lies before its base.
    unsafe { base.sub(1).write(first) };
    ended
}

impl Vm {
    /// Raises a problem with argument `n` of the running native function.
    #[cold]
    pub fn refuse_argument(&mut self, kind: ErrorKind, n: usize, problem: impl Display) -> Raised {
        let frame = self.level(0);
        let name = frame.and_then(|frame| frame.name());
        let n = n - usize::from(name.as_ref().is_some_and(|name| name.role == "method"));
        let name = name.map(|name| name.text.into_owned()).or_else(|| self.global_name(frame?.function));
        let name = name.as_deref().unwrap_or("?");
        match n {
            0 => self.fail_as(kind, format!("calling '{name}' on bad self ({problem})")),
            _ => self.fail_as(kind, format!("bad argument #{n} to '{name}' ({problem})")),
        }
    }

    /// Returns `true`, and then [`Vm::results`].
    #[inline(always)]
    pub fn after_true(&mut self) -> Returned {
        // There are seldom more than two, and moving them one by one beats a call to `memmove`.
        let last = self.results.iter_mut().fold(Value::TRUE, |carried, slot| std::mem::replace(slot, carried));
        self.results.push(last);
        Returned::RESULTS
    }

    /// What `pcall` returns for `body`, which leaves its results in [`Vm::results`].
    #[inline(always)]
    pub fn protected_results(
        &mut self,
        handler: Handler,
        body: impl FnOnce(&mut Vm) -> Result<()>,
    ) -> Result<Returned> {
        let Err(error) = self.protect(handler, body)? else { return Ok(self.after_true()) };
        self.results.clear();
        self.results.extend([Value::FALSE, error]);
        Ok(Returned::RESULTS)
    }

    /// The first of [`Vm::results`], and the outcome of returning them all.
    #[inline(always)]
    pub fn results_outcome(&self) -> (Value, usize) {
        // SAFETY: a reference to a value holds one.
        let first = self.results.first().map_or(Value::NIL, |first| unsafe { Value::load(first) });
        (first, self.results.len().min(outcome::MANY))
    }
}

impl Heap {
    /// A new closure with the body of `builtin`, which reads these values with [`Call::upvalue`].
    ///
    /// Panics if `builtin` is a script function, whose nodes index its upvalues unchecked.
    pub fn bind(&mut self, builtin: Gc<Closure>, upvalues: &[Value]) -> Gc<Closure> {
        assert!(!builtin.is_script(), "`builtin` is a script function");
        self.new_function(builtin.get_body(), upvalues.len(), |heap, index| heap.new_upvalue(upvalues[index]))
    }
}

impl Value {
    /// Whether `..` takes it as it is.
    #[inline(always)]
    pub fn is_text(self) -> bool {
        self.tag() == tag::STRING || self.is_number()
    }

    /// The number that this is, or that this string spells.
    #[inline]
    pub fn coerce_to_number(self) -> Option<Value> {
        if self.is_number() {
            return Some(self);
        }
        self.as_string()?.with_bytes(numeral::parse).map(Value::from)
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Value {
        match number {
            Number::Int(int) => Value::int(int),
            Number::Float(float) => Value::float(float),
        }
    }
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    /// All the arguments. They stay where they are until the function returns.
    #[inline(always)]
    pub fn args(&self) -> Arguments<'a> {
        // SAFETY: the arguments are initialized, slots never move, and every write to one goes through `self.vm`.
        unsafe { Arguments::from_raw_parts(self.base, self.count) }
    }

    /// The arguments as a slice, together with the heap, which cannot write to a slot.
    #[inline(always)]
    pub fn split_args(&mut self) -> (&[Value], &mut Heap) {
        // SAFETY: the arguments are initialized, and nothing else has `self.vm` while `self` is borrowed.
        (unsafe { &*self.args().as_ptr() }, &mut self.vm.heap)
    }

    /// Returns the arguments after the first `skip_count`. Panics if there are fewer than `skip_count`.
    #[inline(always)]
    pub fn return_args(&mut self, skip_count: usize) -> Result<Returned> {
        // SAFETY: the arguments are initialized, and `all` writes only to `Vm::results`.
        self.all(unsafe { &*self.args().skip(skip_count).as_ptr() })
    }

    /// Argument `n`, or nil if there is none.
    #[inline(always)]
    pub fn arg(&self, n: usize) -> Value {
        self.args().get(n.wrapping_sub(1)).unwrap_or(Value::NIL)
    }

    /// The running closure.
    #[inline(always)]
    pub fn function(&self) -> Gc<Closure> {
        // SAFETY: the function's slot holds its address until it returns.
        unsafe { FunctionSlot::get_function(self.base) }
    }

    /// What [`Heap::bind`] was given, from 0.
    #[inline]
    pub fn upvalue(&self, index: usize) -> Value {
        self.function().get_upvalue(index).value()
    }

    pub fn set_upvalue(&mut self, index: usize, value: Value) {
        self.function().get_upvalue(index).set(&mut self.vm.heap, value);
    }

    /// Returns these values.
    #[inline(always)]
    pub fn all(&mut self, values: &[Value]) -> Result<Returned> {
        self.vm.set_results(values);
        Ok(Returned::RESULTS)
    }

    /// "bad argument #1 to 'rep' (`problem`)"
    #[cold]
    pub fn bad_argument(&mut self, n: usize, problem: impl Display) -> Raised {
        self.vm.refuse_argument(ErrorKind::UnsupportedType, n, problem)
    }

    /// "bad argument #1 to 'rep' (string expected, got nil)"
    #[cold]
    pub fn expected(&mut self, n: usize, wanted: &str) -> Raised {
        let got = match self.arg(n) {
            _ if n > self.count => "no value".into(),
            value if value.tag() == tag::LIGHT => "light userdata".into(),
            value => self.vm.type_name(value),
        };
        self.bad_argument(n, format_args!("{wanted} expected, got {got}"))
    }

    /// Argument `n`, which may be nil but must be there.
    #[inline(always)]
    pub fn any(&mut self, n: usize) -> Result<Value> {
        if n <= self.count { Ok(self.arg(n)) } else { Err(self.bad_argument(n, "value expected")) }
    }

    /// Argument `n` as an integer or a float; a string that spells one will do.
    #[inline(always)]
    pub fn numeric(&mut self, n: usize) -> Result<Value> {
        if self.arg(n).is_number() { Ok(self.arg(n)) } else { self.converted_number(n) }
    }

    fn converted_number(&mut self, n: usize) -> Result<Value> {
        // There may be very many arguments, each a very long string.
        self.vm.check_stop()?;
        self.arg(n).coerce_to_number().ok_or_else(|| self.expected(n, "number"))
    }

    #[inline(always)]
    pub fn number(&mut self, n: usize) -> Result<f64> {
        Ok(self.numeric(n)?.as_number().unwrap_or_default())
    }

    #[inline(always)]
    pub fn int(&mut self, n: usize) -> Result<i64> {
        self.arg(n).as_int().map_or_else(|| self.converted_int(n), Ok)
    }

    fn converted_int(&mut self, n: usize) -> Result<i64> {
        self.numeric(n)?.as_whole().ok_or_else(|| self.bad_argument(n, "number has no integer representation"))
    }

    /// Argument `n` as an integer, or `default` if it is nil or absent.
    #[inline(always)]
    pub fn int_or(&mut self, n: usize, default: i64) -> Result<i64> {
        if self.arg(n).is_nil() { Ok(default) } else { self.int(n) }
    }

    /// Argument `n` as a string. A number is converted, and replaced so that the string is a root.
    #[inline(always)]
    pub fn string(&mut self, n: usize) -> Result<Gc<Str>> {
        self.arg(n).as_string().map_or_else(|| self.converted_string(n), Ok)
    }

    fn converted_string(&mut self, n: usize) -> Result<Gc<Str>> {
        let string = self.vm.coerce_to_string(self.arg(n)).ok_or_else(|| self.expected(n, "string"))?;
        // SAFETY: the argument is a number, so it is there.
        unsafe { self.base.add(n - 1).write(string.into()) };
        Ok(string)
    }

    #[inline(always)]
    pub fn table(&mut self, n: usize) -> Result<Gc<Table>> {
        self.arg(n).as_table().ok_or_else(|| self.expected(n, "table"))
    }
}
