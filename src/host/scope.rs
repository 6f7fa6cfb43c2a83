//! The host's view of a running heap, and the one way in to it.

#![expect(unsafe_code)]

use std::any::Any;
use std::cell::OnceCell;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::Arc;

use super::convert::Budget;
use super::foreign::Imports;
use super::limits::{Deadline, Sleeper};
use super::member::MemberCache;
use super::roots::Roots;
use super::task::Polled;
use super::{Engine, Error, Result};
use crate::heap::{AliasedBox, Attention, Marker, Traced};
use crate::platform::float_environment::FloatModes;
use crate::runtime::{self, Handler, Raised, Vm};

/// Everything that a host can do with a [`Context`](super::Context), which derefs to it.
///
/// Host functions receive it too. It is unsized and not `Send`, so a callback can neither replace the heap that is
/// running it nor hand that to another thread.
///
/// The groups of methods that are headed "For language bindings" serve bindings such as those for C and Python.
///
/// ```compile_fail,E0277
/// let (mut one, mut other) = (trufa::Context::new(), trufa::Context::new());
/// std::mem::swap::<trufa::Scope>(&mut one, &mut other);
/// ```
#[repr(C)]
pub struct Scope {
    pub(super) vm: Vm,
    not_send: PhantomData<*mut ()>,
    not_sized: [()],
}

/// See [`Scope::around_collections`].
pub(super) type Around = dyn Fn(&mut Scope, &mut (dyn FnMut(&mut Scope) -> Result<()> + Send)) -> Result<()>;

/// What the host layer keeps for one context. It outlives the heap, whose closures may hold its roots.
pub(super) struct State {
    pub roots: Roots,
    /// A panic on its way from a host function to the host.
    pub panic: Option<Box<dyn Any + Send>>,
    /// Whether the interrupt that is pending has stopped a call.
    has_stopped: bool,
    pub deadline: Option<Deadline>,
    pub sleeper: OnceCell<Arc<Sleeper>>,
    pub polled: Option<Polled>,
    pub budget: Budget,
    pub members: MemberCache,
    pub imports: Imports,
    /// What scripts have added to the host's containers since the host last had control. It counts against the limit.
    pub growth: usize,
    /// What [`Scope::add_pressure`] has been told since it last collected.
    pub pressure: usize,
    pub around_collections: Option<Rc<Around>>,
    pub engine: Engine,
}

/// Shows the collector the host's roots.
#[derive(Default)]
struct StateRoots(Option<NonNull<State>>);

impl Traced for StateRoots {
    fn trace(&self, marker: &mut Marker) {
        if let Some(state) = self.0 {
            // SAFETY: the state outlives the heap, and no reference to it is held across a poll.
            unsafe { state.as_ref() }.roots.trace(marker);
        }
    }
}

/// A heap together with its host state, which is dropped after the heap that points to it.
pub(super) struct OwnedScope(Box<Vm>, AliasedBox<State>);

// SAFETY: nothing outside points into a heap but roots, which are `Send`, and all that a host puts in one is `Send`.
// No host frame is on a suspended coroutine's stack, since a yield cannot pass through one.
unsafe impl Send for OwnedScope {}

impl OwnedScope {
    pub fn new(engine: Engine) -> OwnedScope {
        let state = State {
            roots: Roots::default(),
            panic: None,
            has_stopped: false,
            deadline: None,
            sleeper: OnceCell::new(),
            polled: None,
            budget: Budget::default(),
            members: MemberCache::default(),
            imports: Imports::default(),
            growth: 0,
            pressure: 0,
            around_collections: None,
            engine,
        };
        let state = AliasedBox::new(Box::new(state));
        // SAFETY: the box is private. Other crates get only the unsized `Scope`, and this crate never moves a `Vm`.
        let mut vm = unsafe { Vm::new(&crate::interop::NATIVE_OPS) };
        // SAFETY: `OwnedScope` drops `state` after `vm`.
        unsafe { vm.set_host_state(state.as_non_null().as_ptr().cast()) };
        vm.extension::<StateRoots>().0 = Some(state.as_non_null());
        OwnedScope(vm, state)
    }

    #[inline(always)]
    pub fn get(&self) -> &Scope {
        Scope::from_shared_vm(&self.0)
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut Scope {
        debug_assert!(self.0.get_host_state() == self.1.as_non_null().as_ptr().cast());
        Scope::from_vm(&mut self.0)
    }
}

impl Scope {
    /// `vm` is a context's, as is every one that can reach this layer's code.
    #[inline(always)]
    pub(super) fn from_vm(vm: &mut Vm) -> &mut Scope {
        // SAFETY: a scope is a `Vm` followed by nothing.
        unsafe { &mut *(ptr::slice_from_raw_parts_mut(ptr::from_mut(vm).cast::<()>(), 0) as *mut Scope) }
    }

    #[inline(always)]
    pub(super) fn from_shared_vm(vm: &Vm) -> &Scope {
        // SAFETY: a scope is a `Vm` followed by nothing.
        unsafe { &*(ptr::slice_from_raw_parts(ptr::from_ref(vm).cast::<()>(), 0) as *const Scope) }
    }

    #[inline(always)]
    pub(super) fn state(&mut self) -> &mut State {
        // SAFETY: `OwnedScope` set the pointer, and the state is reached only through its scope.
        unsafe { &mut *self.vm.get_host_state().cast() }
    }

    #[inline(always)]
    pub(super) fn shared_state(&self) -> &State {
        // SAFETY: as above.
        unsafe { &*self.vm.get_host_state().cast() }
    }

    /// The engine that made this context.
    pub fn engine(&self) -> &Engine {
        &self.shared_state().engine
    }

    /// Runs `body` as a protected call, after a poll. What it is given must be rooted, and what it returns is not.
    #[inline(always)]
    pub(super) fn enter<T>(&mut self, body: impl FnOnce(&mut Vm) -> runtime::Result<T>) -> Result<T> {
        self.enter_without_poll(
            #[inline(always)]
            |vm| {
                vm.poll()?;
                body(vm)
            },
        )
    }

    /// As [`Scope::enter`] for a message, which works even while the context is over its memory limit or its deadline,
    /// so that the host can look into it and let things go.
    pub(super) fn send<T>(&mut self, body: impl FnOnce(&mut Vm) -> runtime::Result<T>) -> Result<T> {
        self.catch_up(|scope| scope.enter_without_poll(|vm| vm.protect(Handler::None, Vm::poll).map(drop)))?;
        self.enter_without_poll(body)
    }

    #[inline(always)]
    pub(super) fn enter_without_poll<T>(&mut self, body: impl FnOnce(&mut Vm) -> runtime::Result<T>) -> Result<T> {
        // The result is left here, so that only a flag comes back through the switch of stacks.
        let mut result = None;
        // A closure that is not inlined is copied, and reading what has just been stored in pieces stalls.
        let protected = std::convert::identity(
            #[inline(always)]
            |vm: &mut Vm| {
                let ran = vm.protect(Handler::Traceback, body)?;
                result = Some(ran.map_err(|error| {
                    vm.error = error;
                    Raised
                })?);
                Ok(())
            },
        );
        let outer_modes = std::mem::replace(&mut self.vm.host_float_modes, FloatModes::take());
        _ = if self.vm.native_limit == Vm::IDLE {
            self.state().growth = 0;
            self.vm.on_entry_stack(protected)
        } else {
            // Both ways share one copy of the body, since more would keep what it calls from being inlined.
            let mut protected = Some(protected);
            reenter(&mut self.vm, &mut |vm| protected.take().map_or(Ok(()), |protected| protected(vm)))
        };
        std::mem::replace(&mut self.vm.host_float_modes, outer_modes).restore();
        result.ok_or_else(|| self.caught())
    }

    /// Lets the collector catch up with what the host has allocated. Everything in use must be rooted.
    ///
    /// It waits while a stop does, which is meant for a call and must not fail a conversion.
    #[inline]
    pub(super) fn settle(&mut self) -> Result<()> {
        self.vm.heap.check_debt();
        self.catch_up(|scope| scope.enter(|_| Ok(())))
    }

    /// Runs `poll` if a collection is all that is pending.
    #[inline(always)]
    fn catch_up(&mut self, poll: fn(&mut Scope) -> Result<()>) -> Result<()> {
        if self.vm.heap.attention.pending() == Attention::COLLECT { self.collect_for_host(poll) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn collect_for_host(&mut self, mut poll: fn(&mut Scope) -> Result<()>) -> Result<()> {
        match self.state().around_collections.clone() {
            Some(around) => around(self, &mut poll),
            None => poll(self),
        }
    }

    #[cold]
    #[inline(never)]
    fn caught(&mut self) -> Error {
        let error = self.error_from(self.vm.error);
        let panic = self.state().panic.take();
        let is_stop = panic.is_some() || error.kind() == runtime::ErrorKind::Interrupted;
        self.state().has_stopped |= is_stop && self.vm.heap.attention.pending() & Attention::INTERRUPT != 0;
        self.end_stop();
        match panic {
            Some(panic) => std::panic::resume_unwind(panic),
            None => error,
        }
    }

    /// Takes back an interrupt that has stopped a call, once the host has control.
    #[inline]
    pub(super) fn end_stop(&mut self) {
        if self.vm.is_idle() && std::mem::take(&mut self.state().has_stopped) {
            self.vm.heap.attention.clear(Attention::INTERRUPT);
        }
    }
}

/// Enters from a host function, which is already on one of the context's stacks, or enters a context that is sampled.
#[inline(never)]
fn reenter(vm: &mut Vm, body: &mut dyn FnMut(&mut Vm) -> runtime::Result<()>) -> runtime::Result<()> {
    if !vm.is_idle() {
        return vm.with_native_stack(0, body);
    }
    Scope::from_vm(vm).state().growth = 0;
    vm.on_sampled_entry_stack(body)
}
