//! Running Lua: frames, calls, errors, coroutines, polls, and the language's rules for each operation.
//!
//! Invariants:
//! - Nothing unwinds. A failure is `Err(Raised)`, with the error's value in [`Vm::error`].
//! - [`VmContext::frame`] describes the running frame before anything can raise, collect or call.
//! - The collector runs only in [`Vm::poll`], which any call may reach. A value that must outlive a call is an
//!   argument, is reachable from one, or is kept with [`Vm::keeping`].
//! - Code that a coroutine can yield through holds nothing that needs dropping, since an abandoned stack is not unwound.

mod address;
mod arguments;
mod call;
mod context;
mod coroutine;
mod error;
mod explanation;
mod frame;
mod freeze;
mod function;
mod hook;
mod index_chain;
pub mod link;
mod native;
mod native_ops;
mod native_stack;
mod number;
mod operators;
mod poll;
mod profile;
mod random;
mod sampling;
mod shared_stack;
mod spans;
mod stack;
mod thread;
mod tiering;
mod traceback;

use std::any::Any;
use std::rc::Rc;

use hashbrown::HashMap;

pub use arguments::Arguments;
pub use call::Handler;
pub use context::VmContext;
#[cfg(feature = "jit")]
pub use context::vm_layout;
pub use coroutine::Resumed;
pub use error::{ErrorKind, Raised, Result};
pub use explanation::{
    Deoptimization, Explanation, GenericSite, HotLoop, Location, Printable, Quote, StaysInterpreted, Tier,
};
pub use frame::{Frame, Levels, Site, StackFrame};
pub use function::{Body, Entry, Name, NativeKind, Script, outcome};
pub use hook::{Hook, HookEvent, HookMask, Transfer};
pub use index_chain::{ChainEnd, ChainLink, walk_index_chain};
pub(crate) use native::builtin;
pub use native::native_body;
pub use native::{Call, Permanent, Returned, native_entry};
pub use native_ops::NativeOps;
pub use native_stack::stack_pointer;
#[cfg(feature = "jit")]
pub use native_stack::{are_stacks_scarce, on_guarded_stack};
pub use profile::{FunctionTime, LineTime, Profile, StackTime};
pub use random::Generator;
pub use sampling::{CodeMap, Inlining, LoopKey, Running};
pub use spans::{definition_of, if_traced, is_traced};
pub use thread::{Status, Thread, ThreadRef};
pub use tiering::Compiler;

use crate::heap::{Gc, Heap, Marker, Table, Traced, Value, tag};
use crate::platform::float_environment::FloatModes;
use crate::types::{TypeId, Types};

/// State that a higher layer keeps in a context. What it traces is a root.
trait Extension: Traced + Any {}
impl<T: Traced> Extension for T {}

/// One Lua state. It is boxed and never moves, since suspended coroutines and compiled code point to it.
///
/// Only its [`VmContext`], to which it dereferences, has a fixed layout.
pub struct Vm {
    context: VmContext,
    threads: thread::ThreadToken,
    /// The values of a call that returned several, or of a yield. It is not a root: take them before the next call.
    pub results: Vec<Value>,
    /// The error in flight. It is not a root either.
    pub error: Value,
    pub main_thread: ThreadRef,
    pub globals: Gc<Table>,
    pub registry: Gc<Table>,
    /// How many calls or iterations a site counts between two looks at the poll word and at the compiler.
    pub tick_period: u32,
    /// The host layer's own state, which it needs on paths too hot for [`Vm::extension`].
    host: *mut (),
    pub compiler: Option<Rc<dyn Compiler>>,
    /// A table that stays empty, which compiled code reads in place of a missing metatable.
    pub blank: Gc<Table>,
    /// `next`, and the function that `ipairs` returns, whose control value starts at 0 for a table and at -1 for a native
    /// array. Both are permanent.
    pub next_function: Value,
    pub ipairs_step: Value,
    /// Whether `debug` has changed an upvalue, after which any may be assigned or replaced.
    pub upvalues_change: bool,
    /// Whether any table has been frozen, after which compiled code checks each table that it stores to.
    pub has_frozen_tables: bool,
    /// Whether compiled code relies on some type's having no metatype.
    pub awaits_metatypes: bool,
    /// Whether compiled code has found too many large stacks in use to take one for its C calls.
    pub is_short_of_stacks: bool,
    /// The floating-point modes to restore when the innermost call from the host returns.
    pub host_float_modes: FloatModes,
    /// That of `math.random`, from its first use on.
    pub generator: Option<Generator>,
    pub native_ops: &'static NativeOps,
    /// Whether each call of a script function has a span. It is set before any runs, and none is inlined then.
    pub traces_functions: bool,
    /// Whether scripts may make and follow raw addresses.
    pub native_access: bool,
    /// The metatables of native data, by unqualified type. An entry never changes.
    pub metatypes: HashMap<TypeId, Gc<Table>>,
    /// Where warnings go, such as an error in a finalizer.
    pub warn: fn(&mut Vm, &[u8]),
    /// The traceback of the last error that was raised under [`Handler::Traceback`].
    pub traceback: Option<Vec<u8>>,
    /// The kind of the last error, which stays its kind if the script catches it and raises it again.
    last_error: (Value, ErrorKind),
    /// The metatables that all values of a kind share, by [`Value::kind`].
    shared_metatables: [Option<Gc<Table>>; tag::NATIVE as usize],
    /// Calls from native code and resumed coroutines that are in progress.
    native_depth: u32,
    finalizing: bool,
    /// Whether the yield in progress is a [`Vm::wait`].
    is_waiting: bool,
    /// Whether any thread has recursed deeply since a suspension last released unused stack pages.
    has_deep_stack_pages: bool,
    /// Each thread with a hook holds a clone.
    hook_token: Rc<()>,
    listener: Option<Rc<sampling::Listener>>,
    /// Keyed at random, for [`Vm::disguise_address`].
    address_hasher: std::hash::RandomState,
    /// Scratch space for writing numbers.
    digits: Vec<u8>,
    spare_stacks: native_stack::Spares,
    /// `None` until a coroutine finds no private stack.
    shared_stack: Option<shared_stack::SharedStack>,
    /// Where the free part of the host's own stack starts, for [`Vm::on_host_stack`], or zero.
    host_stack: usize,
    extensions: Vec<(std::any::TypeId, Box<dyn Extension>)>,
    pub heap: Heap,
    pub types: Types,
}

impl Vm {
    /// Resets the floating-point modes after host code that may have changed them. The host gets the change later.
    #[inline(always)]
    pub fn reset_float_modes(&mut self) {
        let modes = FloatModes::take();
        if !modes.is_default() {
            self.host_float_modes = modes;
        }
    }

    /// # Safety
    /// The `Vm` stays in its box until it is dropped: the caller gives `&mut Vm` to no code that swaps or replaces the
    /// `Vm`, its `heap` or its `types`. Suspended coroutines and compiled code hold their addresses.
    #[expect(unsafe_code)]
    pub unsafe fn new(native_ops: &'static NativeOps) -> Box<Vm> {
        let mut heap = Heap::new();
        let (thread, threads) = Thread::create_main(&mut heap);
        let mut vm = Box::new(Vm {
            context: VmContext::new(thread),
            threads,
            host_float_modes: FloatModes::default(),
            host_stack: 0,
            results: Vec::new(),
            error: Value::NIL,
            main_thread: thread,
            globals: heap.new_table(),
            registry: heap.new_table(),
            tick_period: tiering::TICK_PERIOD,
            host: std::ptr::null_mut(),
            compiler: None,
            blank: heap.new_table(),
            next_function: Value::NIL,
            ipairs_step: Value::NIL,
            upvalues_change: false,
            has_frozen_tables: false,
            awaits_metatypes: false,
            generator: None,
            is_short_of_stacks: false,
            native_ops,
            traces_functions: false,
            native_access: false,
            address_hasher: Default::default(),
            metatypes: HashMap::new(),
            warn: |_, _| {},
            traceback: None,
            last_error: (Value::NIL, ErrorKind::Runtime),
            shared_metatables: Default::default(),
            native_depth: 0,
            finalizing: false,
            is_waiting: false,
            has_deep_stack_pages: false,
            hook_token: Rc::new(()),
            listener: None,
            digits: Vec::new(),
            spare_stacks: Default::default(),
            shared_stack: None,
            extensions: Vec::new(),
            heap,
            types: Types::default(),
        });
        vm.globals.mark_as_environment();
        vm.start_slots();
        vm
    }

    #[inline(always)]
    pub fn get_host_state(&self) -> *mut () {
        self.host
    }

    /// # Safety
    /// `state` points to the host layer's state for this context, which outlives the `Vm`.
    #[expect(unsafe_code)]
    pub unsafe fn set_host_state(&mut self, state: *mut ()) {
        self.host = state;
    }

    /// This context's one `T`, made on first use. Finding it takes a short search.
    #[expect(unsafe_code)]
    pub fn extension<T: Traced + Default>(&mut self) -> &mut T {
        let id = std::any::TypeId::of::<T>();
        let index = self.extensions.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            self.extensions.push((id, Box::new(T::default())));
            self.extensions.len() - 1
        });
        // SAFETY: the box that is stored with `T`'s id holds a `T`.
        unsafe { &mut *std::ptr::from_mut(&mut *self.extensions[index].1).cast() }
    }

    /// The heap, and a function that marks everything outside it.
    #[expect(unsafe_code)]
    fn heap_and_roots(&mut self) -> (&mut Heap, impl Fn(&mut Marker)) {
        let Vm {
            heap,
            context: VmContext { frame, thread, .. },
            main_thread,
            globals,
            registry,
            blank,
            shared_metatables,
            metatypes,
            extensions,
            ..
        } = self;
        (heap, |marker: &mut Marker| {
            marker.object(thread.erase());
            marker.object(main_thread.erase());
            thread.trace(marker);
            // SAFETY: `frame` is the running thread's saved frame, and the `Vm` is mutably borrowed.
            unsafe { frame.trace(marker) };
            let tables =
                shared_metatables.iter().flatten().chain(metatypes.values()).chain([&*globals, &*registry, &*blank]);
            tables.for_each(|table| marker.object(table.erase()));
            extensions.iter().for_each(|(_, extension)| extension.trace(marker));
        })
    }
}
