//! Calling any value from Rust, protected calls, and to-be-closed variables.

#![expect(unsafe_code)]

use super::link::{self, FunctionSlot};
use super::{Arguments, Raised, Result, Vm, outcome};
use crate::heap::{Attention, Closure, Event, Gc, Value, tag};

/// How deep native functions and coroutines may nest, as in `lua5.4`. Message handlers get a tenth more.
pub(super) const MOST_NATIVE_DEPTH: u32 = 200;
/// How deep protected calls may nest in one thread. `lua5.4` stops near 200; without a limit, runaway recursion that
/// raises again at each level would build messages of quadratic total size.
const MOST_PROTECTED_DEPTH: u32 = 1000;
/// How many `__call` handlers may stand between a value and a function.
const LONGEST_CALL_CHAIN: usize = 20_000;
/// Up to this many extra roots are not worth counting against the memory limit.
const FEW_KEPT: usize = 64;

/// What happens at a raise, while the frames are still there.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Nothing will catch the error, so the coroutine keeps its frames.
    Uncaught,
    None,
    /// The function's result replaces the error. Its owner keeps it alive.
    Function(Value),
    /// [`Vm::traceback`] is set.
    Traceback,
}

impl Vm {
    /// Calls the functions that the one at `base` put in its place, if it `ended` in a tail call.
    ///
    /// # Safety
    /// A function was called at `base`, and has just returned `ended`.
    #[inline(always)]
    pub unsafe fn finish_tail_calls(&mut self, base: *mut Value, mut ended: usize) -> usize {
        while ended == outcome::TAIL {
            // SAFETY: a tail call leaves a function and its arguments in place.
            ended = unsafe { FunctionSlot::get_function(base).get_entry()(self, base, self.context.tail_count) };
        }
        ended
    }

    /// Calls `function` with [`Vm::results`] as its arguments, and returns its first result and its outcome.
    #[inline(always)]
    fn call_on_results(&mut self, link: u64, function: Gc<Closure>) -> Result<(Value, usize)> {
        let arguments = &raw const *self.results;
        // SAFETY: `results` does not change before the function is entered.
        unsafe { self.call_linked(link, function, arguments) }
    }

    /// Calls a debug hook, which interrupts the running frame.
    pub fn call_hook(&mut self, hook: Value, arguments: &[Value]) -> Result<()> {
        self.call_interrupting(link::HOOK, hook, arguments)
    }

    /// Calls the finalizer of `value`, which interrupts the running frame.
    pub(super) fn call_finalizer(&mut self, finalizer: Value, value: Value) -> Result<()> {
        self.call_interrupting(link::FINALIZER, finalizer, &[value])
    }

    fn call_interrupting(&mut self, link: u64, callee: Value, arguments: &[Value]) -> Result<()> {
        self.without_yield(|vm| {
            vm.results.clear();
            vm.results.extend_from_slice(arguments);
            let function = vm.resolve_callee(callee)?;
            vm.call_on_results(link, function).map(drop)
        })
    }

    /// Calls `function` above the running frame, and returns its first result and its outcome.
    ///
    /// # Safety
    /// `link` has the layout of [`link::RECORDED`], and `arguments` is readable until the function is entered.
    #[inline(always)]
    unsafe fn call_linked(
        &mut self,
        link: u64,
        function: Gc<Closure>,
        arguments: *const [Value],
    ) -> Result<(Value, usize)> {
        let run = |vm: &mut Vm, at: *mut Value| {
            let caller = vm.frame;
            // SAFETY: `at` has room for the record, the function and the arguments, and nothing has run since those
            // were given.
            unsafe {
                let base = caller.record(at, link, function);
                (*arguments).iter().enumerate().for_each(|(index, value)| base.add(index).write(Value::load(value)));
                let entry = vm.active_hook().map_or(function.get_entry(), |hook| hook.entry);
                let ended = entry(vm, base, arguments.len());
                let ended = vm.finish_tail_calls(base, ended);
                vm.context.frame = caller;
                if ended == outcome::ERROR { Err(Raised) } else { Ok((Value::load(base.sub(1)), ended)) }
            }
        };
        let (top, needed) = (self.frame.top, link::RECORD_SLOTS + 1 + arguments.len());
        if self.has_room(top, needed) {
            return run(self, top);
        }
        // Read in pieces, or the usual path's result would pass through memory too.
        // SAFETY: a reference to a value holds one.
        self.call_with_room(needed, &run).map(|(first, ended)| (unsafe { Value::load(&first) }, ended))
    }

    #[inline(never)]
    fn call_with_room(&mut self, needed: usize, run: Run) -> Result<(Value, usize)> {
        self.with_native_stack(4096, |vm| {
            let top = vm.frame.top;
            if top.wrapping_add(needed) <= vm.slot_limit {
                return run(vm, top);
            }
            let (first, ended) = vm.on_new_slots(needed, run)?;
            vm.poll_with_results(first, ended == outcome::MANY).map(|()| (first, ended))
        })
    }

    /// As [`Vm::call_linked`] for any value, through its `__call` if need be.
    #[inline(always)]
    fn call_value(&mut self, callee: Value, arguments: Arguments) -> Result<(Value, usize)> {
        let (function, arguments) = match callee.as_function() {
            Some(function) => (function, arguments.as_ptr()),
            None => {
                self.results = arguments.as_slice(&self.heap).to_vec();
                (self.resolve_callee(callee)?, &raw const *self.results)
            }
        };
        // SAFETY: neither the borrowed arguments nor `results` changes before the function is entered.
        unsafe { self.call_linked(link::RECORDED, function, arguments) }
    }

    /// Follows `__call` from `callee` to a function, putting each called value before the arguments in `results`.
    #[inline]
    pub fn resolve_callee(&mut self, callee: Value) -> Result<Gc<Closure>> {
        callee.as_function().map_or_else(|| self.follow_call_handlers(callee), Ok)
    }

    fn follow_call_handlers(&mut self, mut callee: Value) -> Result<Gc<Closure>> {
        for followed in 1..=LONGEST_CALL_CHAIN {
            let handler = match callee.kind() {
                tag::NATIVE | tag::CTYPE => (self.native_ops.call_handler)(self, callee),
                _ => self.metamethod(callee, Event::Call),
            };
            if handler.is_nil() {
                return Err(self.call_error(callee));
            }
            self.results.push(callee);
            if let Some(function) = handler.as_function() {
                self.results.rotate_right(followed);
                self.results[..followed].reverse();
                return Ok(function);
            }
            callee = handler;
        }
        Err(self.fail("'__call' chain too long"))
    }

    /// Replaces [`Vm::results`]. The values have often just been written a word at a time, and are read likewise.
    #[inline(always)]
    pub fn set_results(&mut self, values: &[Value]) {
        self.results.clear();
        // SAFETY: a reference to a value holds one.
        self.results.extend(values.iter().map(|value| unsafe { Value::load(value) }));
    }

    /// Leaves all the results of a call that did not fail in [`Vm::results`].
    #[inline(always)]
    pub fn spread_results(&mut self, first: Value, ended: usize) {
        if ended != outcome::MANY {
            self.results.clear();
            if ended == outcome::ONE {
                self.results.push(first);
            }
        }
    }

    /// A coroutine can yield through a call that a script's frame makes, as for a metamethod, and not through one that
    /// a native function makes.
    #[inline(always)]
    pub fn call_from_frame(&mut self, callee: Value, arguments: &[Value]) -> Result<(Value, usize)> {
        if self.frame.site.is_null() {
            self.without_yield(
                #[inline(always)]
                |vm| vm.call_value(callee, arguments.into()),
            )
        } else {
            self.call_value(callee, arguments.into())
        }
    }

    /// Calls `callee` and returns its first result.
    #[inline]
    pub fn call(&mut self, callee: Value, arguments: &[Value]) -> Result<Value> {
        Ok(self.call_from_frame(callee, arguments)?.0)
    }

    /// Calls `callee` and leaves all its results in [`Vm::results`].
    pub fn call_all(&mut self, callee: Value, arguments: &[Value]) -> Result<()> {
        let (first, ended) = self.call_from_frame(callee, arguments)?;
        self.spread_results(first, ended);
        Ok(())
    }

    /// As [`Vm::call_all`], but a coroutine can yield through it, and never come back: the caller must hold nothing
    /// that needs dropping.
    pub fn call_yieldable(&mut self, callee: Value, arguments: Arguments) -> Result<()> {
        let (first, ended) = self.call_value(callee, arguments)?;
        self.spread_results(first, ended);
        Ok(())
    }

    /// As [`Vm::call_yieldable`], with [`Vm::results`] as the arguments.
    pub fn call_with_results(&mut self, callee: Value) -> Result<()> {
        let function = self.resolve_callee(callee)?;
        let (first, ended) = self.call_on_results(link::RECORDED, function)?;
        self.spread_results(first, ended);
        Ok(())
    }

    /// Runs `body` one level deeper in native code, where a yield is an error.
    #[inline(always)]
    pub fn without_yield<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        self.native_depth += 1;
        self.thread.forbid_yield();
        let result = match self.native_depth {
            MOST_NATIVE_DEPTH => Err(self.fail("C stack overflow")),
            depth if depth > MOST_NATIVE_DEPTH + MOST_NATIVE_DEPTH / 10 => Err(self.handler_failed()),
            _ => body(self),
        };
        self.thread.allow_yield();
        self.native_depth -= 1;
        result
    }

    /// Keeps `values` alive while `body` runs.
    #[inline]
    pub fn keeping<T>(&mut self, values: &[Value], body: impl FnOnce(&mut Vm) -> T) -> T {
        let height = self.kept().len();
        self.kept().extend_from_slice(values);
        let result = body(self);
        self.kept().truncate(height);
        result
    }

    /// Keeps [`Vm::results`] alive and as they are while `body` runs.
    pub fn keeping_results<T>(&mut self, body: impl FnOnce(&mut Vm) -> T) -> T {
        let (height, count) = (self.kept().len(), self.results.len());
        self.context.thread.get_state_mut(&mut self.threads).kept.append(&mut self.results);
        if count > FEW_KEPT {
            self.count_kept();
        }
        let result = body(self);
        self.results.clear();
        self.results.extend(self.context.thread.get_state_mut(&mut self.threads).kept.drain(height..).take(count));
        if count > FEW_KEPT {
            self.count_kept();
        }
        result
    }

    /// Leaves `count` values in [`Vm::results`]. `make` gets each position, and may run Lua.
    pub fn gather_results(
        &mut self,
        count: usize,
        mut make: impl FnMut(&mut Vm, usize) -> Result<Value>,
    ) -> Result<()> {
        self.allocated(self.heap.admit(count * size_of::<Value>()))?;
        let height = self.kept().len();
        self.kept().resize(height + count, Value::NIL);
        self.count_kept();
        let made = (0..count).try_for_each(|at| make(self, at).map(|value| self.kept()[height + at] = value));
        self.results.clear();
        self.results.extend(self.context.thread.get_state_mut(&mut self.threads).kept.drain(height..).take(count));
        self.count_kept();
        made
    }

    /// Counts the extra roots against the memory limit. Call it after adding or removing many.
    pub(super) fn count_kept(&mut self) {
        let state = self.context.thread.get_state_mut(&mut self.threads);
        state.kept.shrink_to((2 * state.kept.len()).max(4 * FEW_KEPT));
        let bytes = state.kept.len().saturating_sub(FEW_KEPT) * size_of::<Value>();
        self.heap.remove_external(std::mem::replace(&mut state.kept_bytes, bytes));
        self.heap.add_external(bytes);
    }

    /// The running thread's stack of extra roots.
    #[inline]
    fn kept(&mut self) -> &mut Vec<Value> {
        &mut self.state_mut().kept
    }

    /// Runs `body`, and if it fails closes its variables and returns the error. Only a stop gets past.
    #[inline(always)]
    pub fn protect<T>(
        &mut self,
        handler: Handler,
        body: impl FnOnce(&mut Vm) -> Result<T>,
    ) -> Result<Result<T, Value>> {
        let frame = self.frame.load();
        let state = self.state_mut();
        let (open, kept) = (state.to_close.len(), state.kept.len());
        let outer = std::mem::replace(&mut state.handler, handler);
        state.protected_depth += 1;
        let result = match state.protected_depth {
            MOST_PROTECTED_DEPTH => Err(self.fail("C stack overflow")),
            _ => body(self),
        };
        self.state_mut().protected_depth -= 1;
        let result = result.map(Ok).or_else(|Raised| {
            self.context.frame = frame;
            self.kept().truncate(kept);
            self.close_down_to(open, Some(self.error)).map(|error| Err(error.into()))
        });
        self.state_mut().handler = outer;
        result
    }

    /// Closes variables until `open` are left, and returns the last error. A stop drops them unclosed.
    pub(super) fn close_down_to(&mut self, open: usize, mut error: Option<Value>) -> Result<Option<Value>> {
        let (frame, kept) = (self.frame, self.kept().len());
        while self.state().to_close.len() > open && self.heap.attention.pending() & Attention::LASTING == 0 {
            let reason = error.into();
            if self.keeping(&[reason], |vm| vm.close_last(reason)).is_err() {
                self.context.frame = frame;
                self.kept().truncate(kept);
                error = Some(self.error);
            }
        }
        self.state_mut().to_close.truncate(open);
        self.check_stop()?;
        Ok(error)
    }

    /// Has `value`, which is neither nil nor false, closed when its variable goes out of scope. Returns whether it can be.
    pub fn open_variable(&mut self, value: Value) -> bool {
        let closable = !self.metamethod(value, Event::Close).is_nil();
        if closable {
            self.state_mut().to_close.push(value);
        }
        closable
    }

    /// Calls the `__close` of the newest open variable.
    pub fn close_last(&mut self, error: Value) -> Result<()> {
        let Some(value) = self.state_mut().to_close.pop() else { return Ok(()) };
        let handler = self.metamethod(value, Event::Close);
        if handler.is_nil() {
            return Err(self.fail("attempt to call a nil value (metamethod 'close')"));
        }
        self.call_value(handler, [value, error][..].into()).map(drop)
    }
}

type Run<'a> = &'a dyn Fn(&mut Vm, *mut Value) -> Result<(Value, usize)>;
