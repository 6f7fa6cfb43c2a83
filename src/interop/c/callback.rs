//! Lua functions that C can call.
//!
//! A callback is a thunk in a page that the context owns. It runs its function only on the thread, and during the
//! time, that a script of that context is calling C. At any other time it does nothing and returns zeros.

#![expect(unsafe_code)]

use std::ffi::c_int;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use hashbrown::HashMap;

use super::call::function_type;
use super::convention::{self, Route, THUNK_SIZE, location};
use super::plan::{CallPlan, Transfer, Words, plan_of};
use crate::heap::{Marker, Traced, Value};
use crate::platform::errno::Errno;
use crate::platform::executable::Executable;
use crate::platform::float_environment::{AtomicFloatModes, FloatModes};
use crate::pointer::Pointer;
use crate::runtime::{Call, ErrorKind, Raised, Result, Returned, Vm, builtin};
use crate::types::TypeId;

const PAGE_SIZE: usize = 4096;
const THUNKS_PER_PAGE: usize = PAGE_SIZE / THUNK_SIZE;
/// Passing a new function to C each time round a loop leaks a callback each time, and this makes that an error.
const MOST_CALLBACKS: usize = 1 << 16;

/// What C calls and callbacks share. It is open while a script is calling C.
#[derive(Default)]
pub(super) struct Gate {
    /// The thread that is making the call, by the address of its `errno`. Zero while the gate is closed.
    thread: AtomicUsize,
    vm: AtomicPtr<Vm>,
    /// What C left in `errno` when it last handed over to Lua.
    errno: AtomicI32,
    /// The [`FloatModes`] that C had then.
    float_modes: AtomicFloatModes,
    /// Whether C may change those modes, so that compiled code must make each call through the gate.
    tracks_float_modes: AtomicBool,
    /// A callback has failed, and the C function has yet to return.
    has_failed: AtomicBool,
    /// Nonzero from when a C function throws a C++ exception until that is raised. Compiled code polls it as a word.
    pub has_thrown: AtomicUsize,
}

impl Gate {
    /// Opens the gate, and restores the `errno` and floating-point modes of C.
    ///
    /// # Safety
    /// `vm` owns this gate. It stays valid, and only callbacks use it, until [`Gate::finish_call`].
    #[inline]
    pub unsafe fn start_call(&self, vm: *mut Vm, errno: Errno) {
        self.vm.store(vm, Relaxed);
        self.thread.store(errno.as_ptr().addr(), Relaxed);
        self.float_modes.load().restore();
        errno.set(self.errno.load(Relaxed));
    }

    /// Takes over from C.
    #[inline]
    fn close(&self, errno: Errno) {
        self.thread.store(0, Relaxed);
        self.float_modes.store(FloatModes::take());
        self.errno.store(errno.get(), Relaxed);
    }

    #[cfg(feature = "jit")]
    pub fn saved_errno(&self) -> *mut c_int {
        self.errno.as_ptr()
    }

    /// Makes a C call, during which callbacks may run. Raises the error of the first that fails.
    #[inline]
    pub fn open_during(&self, vm: &mut Vm, call: impl FnOnce()) -> Result<()> {
        let errno = Errno::locate();
        // SAFETY: `vm` is borrowed exclusively until `finish_call`, and a plan holds its own context's gate.
        unsafe { self.start_call(vm, errno) };
        call();
        self.finish_call(vm, errno)
    }

    /// Closes the gate at the end of a C call. Raises the error of a callback, or a C++ exception.
    #[inline]
    pub fn finish_call(&self, vm: &mut Vm, errno: Errno) -> Result<()> {
        self.close(errno);
        if !self.float_modes.load().is_default() {
            track_float_modes(vm);
        }
        if !self.has_failed.load(Relaxed) {
            return self.raise_pending_exception(vm);
        }
        // The error was raised in the callback, where its handler has run. It takes precedence over an exception.
        self.has_thrown.store(0, Relaxed);
        self.has_failed.store(false, Relaxed);
        vm.error = vm.extension::<Callbacks>().failure.take().into();
        Err(Raised)
    }

    /// Raises an error if a C function has thrown a C++ exception that has not been raised yet.
    #[inline]
    pub fn raise_pending_exception(&self, vm: &mut Vm) -> Result<()> {
        if self.has_thrown.load(Relaxed) == 0 {
            return Ok(());
        }
        self.has_thrown.store(0, Relaxed);
        Err(vm.fail("C++ exception"))
    }
}

/// Makes every later C call save and restore the floating-point modes of C.
#[cold]
pub fn track_float_modes(vm: &mut Vm) {
    if !vm.extension::<Callbacks>().gate.tracks_float_modes.swap(true, Relaxed) {
        vm.discard_compiled_code();
    }
}

/// `ffi.errno`: what the last C function left in `errno`. The next one starts with `new`, if that is given.
pub fn swap_errno(vm: &mut Vm, new: Option<c_int>) -> c_int {
    let errno = &vm.extension::<Callbacks>().gate.errno;
    new.map_or(errno.load(Relaxed), |new| errno.swap(new, Relaxed))
}

/// What a thunk passes to [`receive`].
struct ThunkContext {
    gate: *const Gate,
    index: usize,
    /// The size of a result that is returned in memory, or else zero. Any thread may read it, unlike the plan.
    result_size: AtomicUsize,
    /// The location of that memory's address.
    result_location: AtomicUsize,
}

struct Page {
    code: Executable,
    /// The thunks hold the addresses of these.
    contexts: Vec<ThunkContext>,
}

#[derive(Clone)]
struct Target {
    /// Nil once it is freed.
    function: Value,
    plan: Rc<CallPlan>,
}

/// A context's callbacks.
#[derive(Default)]
pub(super) struct Callbacks {
    pub gate: Rc<Gate>,
    pages: Vec<Page>,
    targets: Vec<Target>,
    free: Vec<usize>,
    by_address: HashMap<u64, usize>,
    /// The callbacks that were made by passing a function, by the function's address and the type.
    implicit: HashMap<(u64, TypeId), u64>,
    /// The error of a callback, until the C function returns.
    failure: Option<Value>,
}

impl Traced for Callbacks {
    fn trace(&self, marker: &mut Marker) {
        self.targets.iter().for_each(|target| marker.value(target.function));
        marker.value(self.failure.into());
    }
}

impl Callbacks {
    pub fn has_any(&self) -> bool {
        !self.targets.is_empty()
    }

    /// Whether compiled code must open the gate for a C call.
    pub fn needs_gate(&self) -> bool {
        self.has_any() || self.gate.tracks_float_modes.load(Relaxed)
    }

    fn add_page(&mut self) -> Option<()> {
        let first = self.pages.len() * THUNKS_PER_PAGE;
        let contexts: Vec<_> = (first..first + THUNKS_PER_PAGE)
            .map(|index| ThunkContext { gate: &*self.gate, index, result_size: 0.into(), result_location: 0.into() })
            .collect();
        let thunks = contexts.iter().flat_map(|context| convention::thunk(receive, ptr::from_ref(context).cast()));
        let code = Executable::new(&thunks.collect::<Vec<u8>>()).ok()?;
        self.pages.push(Page { code, contexts });
        Some(())
    }

    /// Returns the address of a thunk that calls `target`.
    fn add(&mut self, target: Target) -> Option<u64> {
        let index = self.free.pop().unwrap_or(self.targets.len());
        if index == MOST_CALLBACKS {
            return None;
        } else if index == self.pages.len() * THUNKS_PER_PAGE {
            self.add_page()?;
        }
        let (result_size, result_location) = match &target.plan.result {
            Some(Transfer { route: Route::Address(location), passing, .. }) => (passing.size as usize, *location),
            _ => (0, 0),
        };
        let context = &self.pages[index / THUNKS_PER_PAGE].contexts[index % THUNKS_PER_PAGE];
        context.result_size.store(result_size, Relaxed);
        context.result_location.store(result_location, Relaxed);
        match self.targets.get_mut(index) {
            Some(unused) => *unused = target,
            None => self.targets.push(target),
        }
        let code = &self.pages[index / THUNKS_PER_PAGE].code.bytes()[index % THUNKS_PER_PAGE * THUNK_SIZE..];
        let address = code.as_ptr().expose_provenance() as u64;
        self.by_address.insert(address, index);
        Some(address)
    }
}

/// The address of a C function of type `ty` that calls `function`. It lasts until it is freed.
pub fn new_callback(vm: &mut Vm, function: Value, ty: TypeId) -> Result<u64> {
    let plan = plan_of(vm, ty)?;
    if plan.is_variadic {
        return Err(vm.fail_as(ErrorKind::UnsupportedType, "a callback cannot be variadic"));
    }
    if !vm.extension::<Callbacks>().has_any() {
        // It calls C without opening the gate.
        vm.discard_compiled_code();
    }
    let address = vm.extension::<Callbacks>().add(Target { function, plan });
    address.ok_or_else(|| vm.fail(format!("too many callbacks (limit is {MOST_CALLBACKS})")))
}

/// The callback for passing or assigning `function` as a pointer. Doing that again gives the same one.
pub fn implicit_callback(vm: &mut Vm, function: Value, ty: TypeId) -> Result<u64> {
    let state = vm.extension::<Callbacks>();
    let known = state.implicit.get(&(function.payload(), ty)).copied();
    let target = known.and_then(|address| state.by_address.get(&address)).map(|&index| &state.targets[index]);
    if let Some(address) =
        known.filter(|_| target.is_some_and(|target| target.function.is(function) && target.plan.ty == ty))
    {
        return Ok(address);
    }
    let address = new_callback(vm, function, ty)?;
    vm.extension::<Callbacks>().implicit.insert((function.payload(), ty), address);
    Ok(address)
}

/// `callback.free` or `callback.set`.
pub fn callback_method(vm: &Vm, receiver: Pointer, name: &[u8]) -> Option<Value> {
    function_type(&vm.types, receiver.ty())?;
    match name {
        b"free" => Some(builtin!(free).into()),
        b"set" => Some(builtin!(set).into()),
        _ => None,
    }
}

fn index_of_callback(call: &mut Call) -> Result<usize> {
    let address = call.arg(1).as_native().map_or(0, Pointer::address);
    let index = call.vm.extension::<Callbacks>().by_address.get(&address).copied();
    index.ok_or_else(|| call.bad_argument(1, "not a callback"))
}

fn free(call: &mut Call) -> Result<Returned> {
    let (index, address) = (index_of_callback(call)?, call.arg(1).payload());
    let state = call.vm.extension::<Callbacks>();
    state.by_address.remove(&address);
    state.targets[index].function = Value::NIL;
    state.free.push(index);
    Ok(Returned::NONE)
}

fn set(call: &mut Call) -> Result<Returned> {
    let (index, function) = (index_of_callback(call)?, call.arg(2));
    function.as_function().ok_or_else(|| call.expected(2, "function"))?;
    call.vm.extension::<Callbacks>().targets[index].function = function;
    Ok(Returned::NONE)
}

/// Where every thunk leads.
///
/// # Safety
/// `context` is the thunk's own, and `words` are the saved arguments of its call.
unsafe extern "C" fn receive(context: *const (), words: *mut u64) {
    // SAFETY: the thunk passed its own context, which lives as long as the thunk and the gate do.
    let (context, gate) = unsafe { (&*context.cast::<ThunkContext>(), &*(*context.cast::<ThunkContext>()).gate) };
    let (errno, mut results) = (Errno::locate(), [0; location::NOWHERE + 1]);
    if gate.thread.load(Relaxed) == errno.as_ptr().addr() {
        gate.close(errno);
        let vm = gate.vm.load(Relaxed);
        // SAFETY: this thread opened the gate, so it lent the context to the C call, and closing the gate takes the
        // loan. C called the thunk with the arguments of its type.
        unsafe {
            run(&mut *vm, gate, context.index, words, &mut results);
            gate.start_call(vm, errno);
        }
    } else if let size @ 1.. = context.result_size.load(Relaxed) {
        // SAFETY: the callback's type returns `size` bytes in memory, whose address C passed at this location.
        unsafe {
            results[0] = words.add(context.result_location.load(Relaxed)).read();
            ptr::with_exposed_provenance_mut::<u8>(results[0] as usize).write_bytes(0, size);
        }
    }
    // SAFETY: the words start with those of the registers.
    unsafe { words.copy_from(results.as_ptr(), results.len()) };
}

/// # Safety
/// `words` holds the arguments of the callback at `index`.
unsafe fn run(vm: &mut Vm, gate: &Gate, index: usize, words: *mut u64, results: &mut [u64]) {
    let Target { function, plan } = vm.extension::<Callbacks>().targets[index].clone();
    // SAFETY: the caller's promise. The word that means nothing may be uninitialized, so it is not read.
    let word = |index: usize| if index == location::NOWHERE { 0 } else { unsafe { words.add(index).read() } };
    let mut returned = Words::new();
    if !gate.has_failed.load(Relaxed) {
        // SAFETY: C passed an address only for a value that lies there.
        let eightbyte =
            |parameter: &Transfer, index| unsafe { parameter.route.get(word, index, parameter.passing.size) };
        let outcome = call_target(vm, function, &plan, eightbyte);
        if outcome.map(|words| returned = words).is_err() {
            vm.extension::<Callbacks>().failure = Some(vm.error);
            gate.has_failed.store(true, Relaxed);
        }
    }
    let Some(result) = &plan.result else { return };
    returned.resize(result.passing.word_count(), 0);
    if let Route::Address(location) = result.route {
        results[0] = word(location);
        let destination = ptr::with_exposed_provenance_mut::<u8>(results[0] as usize);
        // SAFETY: C passed room for the result, which the words hold.
        unsafe { destination.copy_from(returned.as_ptr().cast(), result.passing.size as usize) };
    } else {
        returned.into_iter().enumerate().for_each(|(index, word)| result.route.put(results, index, word));
    }
}

fn call_target(
    vm: &mut Vm,
    function: Value,
    plan: &CallPlan,
    eightbyte: impl Fn(&Transfer, usize) -> u64,
) -> Result<Words> {
    if function.is_nil() {
        return Err(vm.fail("C called a callback that has been freed"));
    }
    // The C function may call back any number of times, and a compiled function may have no poll of its own.
    vm.poll_with_results(function, false)?;
    let values = plan.parameters.iter().map(|parameter| parameter.receive(vm, |index| eightbyte(parameter, index)));
    let values: smallvec::SmallVec<Value, 8> = values.collect::<Result<_>>()?;
    let value = vm.without_yield(|vm| vm.call(function, &values))?;
    let mut words = Words::new();
    if let Some(result) = &plan.result {
        result.send(vm, value, |_, word| words.push(word))?;
    }
    Ok(words)
}
