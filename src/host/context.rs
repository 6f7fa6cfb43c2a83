//! Contexts, and what their scripts are granted.

#![expect(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::default_limit::compute_default_limit;
use super::scope::OwnedScope;
use super::{Engine, Scope};
use crate::stdlib::{self, Grants};

/// One Lua heap, with its globals and libraries. Its methods are those of [`Scope`].
///
/// It may move between threads, and shares nothing that scripts can change with any other context.
///
/// Dropping a sandbox runs no Lua. Dropping a context that was granted files, processes or native access first runs
/// its finalizers, as [`Scope::finalize`] does.
pub struct Context {
    scope: OwnedScope,
    finalizes_on_drop: bool,
}

impl Context {
    /// A sandbox on the default engine: no files, processes, native access or binary chunks, and of `debug`
    /// only `traceback`.
    pub fn new() -> Context {
        Context::builder().build()
    }

    /// Starts a context on the default engine. [`Engine::context`] does so on another.
    pub fn builder() -> ContextBuilder {
        Engine::default().context()
    }
}

impl Default for Context {
    fn default() -> Context {
        Context::new()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.finalizes_on_drop && !std::thread::panicking() {
            // Only a stop gets past a finalizer, and then the rest are not wanted.
            _ = self.finalize();
        }
    }
}

impl Deref for Context {
    type Target = Scope;

    #[inline(always)]
    fn deref(&self) -> &Scope {
        self.scope.get()
    }
}

impl DerefMut for Context {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scope {
        self.scope.get_mut()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Context").field("used_memory", &self.used_memory()).finish_non_exhaustive()
    }
}

/// Chooses what a [`Context`]'s scripts may reach. It starts as a sandbox.
#[derive(Clone, Debug)]
#[must_use]
pub struct ContextBuilder {
    engine: Engine,
    grants: Grants,
    memory_limit: Option<usize>,
    traces_functions: bool,
}

impl ContextBuilder {
    pub(super) fn new(engine: Engine) -> ContextBuilder {
        ContextBuilder { engine, grants: Grants::default(), memory_limit: None, traces_functions: false }
    }

    /// Grants `io`, `dofile`, `loadfile`, `os.remove`, `os.rename`, `os.tmpname`, and modules from `package.path`.
    pub fn allow_files(mut self) -> ContextBuilder {
        self.grants.files = true;
        self
    }

    /// Grants `os.execute`, `os.exit` and `os.getenv`, and together with files `io.popen`.
    pub fn allow_processes(mut self) -> ContextBuilder {
        self.grants.processes = true;
        self
    }

    /// Grants `string.dump`, and loading what it writes.
    pub fn allow_binary_chunks(mut self) -> ContextBuilder {
        self.grants.binary_chunks = true;
        self
    }

    /// Whether `package.path` and `package.cpath` come from `LUA_PATH` and `LUA_CPATH`. By default they do not.
    pub fn path_variables(mut self, are_read: bool) -> ContextBuilder {
        self.grants.path_variables = are_read;
        self
    }

    /// Grants all of the `debug` library, and not only `traceback`.
    ///
    /// # Safety
    /// Scripts can then change the hidden state of running functions and of the libraries, and must be trusted not to.
    pub unsafe fn allow_debug(mut self) -> ContextBuilder {
        self.grants.debug = true;
        self
    }

    /// Grants raw addresses, any cast, and C functions, through `ffi`.
    ///
    /// # Safety
    /// Scripts can then do all that C can, and must be trusted as C is.
    pub unsafe fn allow_native_access(mut self) -> ContextBuilder {
        self.grants.native_access = true;
        self
    }

    /// Grants everything, as the `lua` command does.
    ///
    /// # Safety
    /// See [`ContextBuilder::allow_native_access`].
    pub unsafe fn allow_everything(mut self) -> ContextBuilder {
        self.grants = Grants::ALL;
        self
    }

    /// See [`Scope::set_memory_limit`]. By default it is a quarter of what the process may use, and a context with
    /// native access has none.
    pub fn memory_limit(mut self, bytes: usize) -> ContextBuilder {
        self.memory_limit = Some(bytes);
        self
    }

    /// Whether each call of a Lua function has a `tracing` span. By default none has, since it keeps functions from
    /// being inlined.
    pub fn trace_functions(mut self, are_traced: bool) -> ContextBuilder {
        self.traces_functions = are_traced;
        self
    }

    /// Makes the context.
    ///
    /// # Panics
    /// If the system has no memory for the libraries' tables.
    pub fn build(self) -> Context {
        let ContextBuilder { engine, grants, memory_limit, traces_functions } = self;
        let mut scope = OwnedScope::new(engine.clone());
        let vm = &mut scope.get_mut().vm;
        stdlib::open(vm, grants).and_then(|()| super::gpu::preload(vm)).expect("not enough memory for a context");
        vm.traces_functions = traces_functions;
        engine.configure(vm);
        if memory_limit.is_some() {
            scope.get_mut().set_memory_limit(memory_limit);
        } else if !grants.native_access {
            let heap = &mut scope.get_mut().vm.heap;
            // The default is far above the collector's first threshold, so that needs no update.
            (heap.limit, heap.is_limit_default) = (compute_default_limit(), true);
        }
        Context { scope, finalizes_on_drop: grants.files || grants.processes || grants.native_access }
    }
}
