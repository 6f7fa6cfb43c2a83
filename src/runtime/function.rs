//! What a closure runs, and the convention for calling it.
//!
//! The caller puts the function in a slot and the arguments after it, and overwrites the function's tag with a
//! [`link`](super::link) to its own frame. The callee's frame starts at the first argument.

#![expect(unsafe_code)]

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::RangeInclusive;

use super::{Site, Vm};
use crate::heap::{Closure, ClosureBody, Gc, Marker, NoGc, Opaque, Traced, Value};

/// Runs a function whose `count` arguments start at `base`, and returns an [`outcome`].
pub type Entry = unsafe extern "C" fn(vm: &mut Vm, base: *mut Value, count: usize) -> usize;

/// How a call ended. Up to [`MANY`](outcome::MANY), its first result, or nil, is in the function's slot.
pub mod outcome {
    pub const NONE: usize = 0;
    pub const ONE: usize = 1;
    /// Two or more results, all of them in `Vm::results`.
    pub const MANY: usize = 2;
    pub const ERROR: usize = 3;
    /// The function put another in its place, with `vm.tail_count` arguments. The caller calls that.
    pub const TAIL: usize = 4;
    /// A word above this is not an outcome but the address of a node to go on at.
    pub const LAST: usize = TAIL;
}

/// The start of every function body.
#[repr(C)]
pub struct Body {
    /// The interpreter's entry, or compiled code's.
    entry: Cell<Entry>,
    kind: BodyKind,
}

/// How the interpreter and the compiler recognize a native function.
#[derive(Clone, Copy)]
pub enum NativeKind {
    Anonymous,
    /// It behaves exactly as Lua's, or LuaJIT's, function of this name, such as `math.floor`.
    Library(&'static str),
    /// A host's closure, whose body starts with an `interop::HostCallable`.
    Host,
}

#[derive(Clone, Copy)]
enum BodyKind {
    Native(NativeKind),
    /// Finds the script function that this body is the start of.
    Script(unsafe fn(&Body) -> &dyn Script),
}

impl Body {
    pub const ENTRY_OFFSET: usize = Opaque::<Body>::VALUE_OFFSET + std::mem::offset_of!(Body, entry);

    /// # Safety
    /// `entry` can run every closure that is created with this body.
    pub const unsafe fn native(entry: Entry, kind: NativeKind) -> Body {
        Body { entry: Cell::new(entry), kind: BodyKind::Native(kind) }
    }

    /// # Safety
    /// The body is to be the first field of a `nodes::Proto`, which `entry` can run and `find_script` returns.
    pub unsafe fn script(entry: Entry, find_script: unsafe fn(&Body) -> &dyn Script) -> Body {
        Body { entry: Cell::new(entry), kind: BodyKind::Script(find_script) }
    }

    #[inline(always)]
    pub fn get_entry(&self) -> Entry {
        self.entry.get()
    }

    /// # Safety
    /// This is a script function's body, and `entry` can run that function.
    #[inline(always)]
    pub unsafe fn set_entry(&self, entry: Entry) {
        self.entry.set(entry);
    }

    pub(super) fn get_script(&self) -> Option<&dyn Script> {
        match self.kind {
            // SAFETY: `Body::script` requires that `find_script` accepts this body.
            BodyKind::Script(find_script) => Some(unsafe { find_script(self) }),
            BodyKind::Native(_) => None,
        }
    }
}

// SAFETY: it is the `Body` itself.
unsafe impl ClosureBody for Body {}

impl Traced for Body {
    fn trace(&self, _: &mut Marker) {}
}

/// How an error or a traceback refers to a value: `local 'x'`, `method 'move'`.
pub struct Name<'a> {
    pub role: &'static str,
    pub text: Cow<'a, str>,
}

/// What the runtime needs to know of a function written in Lua.
pub trait Script {
    /// The chunk's name as messages show it.
    fn chunk(&self) -> &str;
    /// What its definition calls it.
    fn name(&self) -> &str;
    /// Zero for a main chunk.
    fn first_line(&self) -> u32;
    /// Tells it from every other function that the process has loaded.
    fn serial(&self) -> (u64, u32);
    /// Where the site comes in the order of evaluation.
    fn position(&self, site: &Site) -> usize;
    /// The positions in each loop and the line on which it starts, in the order of their ends.
    fn loops(&self) -> Vec<(RangeInclusive<usize>, u32)>;
    /// The text of a line of its chunk.
    fn quote(&self, line: u32) -> String;
    /// None if the function was stripped.
    fn line(&self, site: &Site) -> Option<u32>;
    /// The name of whichever operand of `site` holds `value`.
    fn operand_name(&self, site: &Site, slots: &[Value], value: Value) -> Option<Name<'_>>;
    /// The name of the function that `site` calls.
    fn callee_name(&self, site: &Site) -> Option<Name<'_>>;
}

impl Gc<Closure> {
    /// # Safety
    /// The closure is not collected during `'a`.
    #[inline(always)]
    pub(super) unsafe fn get_body_unchecked<'a>(self) -> &'a Body {
        // SAFETY: a closure keeps its body alive, a box whose contents are `repr(C)` and start with a `Body`.
        unsafe { self.body.cast::<Opaque<Body>>().as_ref_unchecked() }
    }

    #[inline(always)]
    fn borrow_body(&self) -> &Body {
        // SAFETY: a `Gc` is only held while its object is alive, and the reference does not outlive `self`.
        unsafe { self.get_body_unchecked() }
    }

    /// Returns the code that a call of the function runs now.
    #[inline(always)]
    pub fn get_entry(self) -> Entry {
        self.borrow_body().get_entry()
    }

    #[inline(always)]
    pub fn is_script(self) -> bool {
        matches!(self.borrow_body().kind, BodyKind::Script(_))
    }

    pub fn script(self, _no_gc: &impl AsRef<NoGc>) -> Option<&dyn Script> {
        // SAFETY: the closure is alive now, and no collection runs while `no_gc` is borrowed.
        unsafe { self.get_body_unchecked() }.get_script()
    }

    #[inline]
    pub fn is_host_function(self) -> bool {
        matches!(self.borrow_body().kind, BodyKind::Native(NativeKind::Host))
    }

    /// The name of a [`NativeKind::Library`] function.
    pub fn get_builtin_name(self) -> Option<&'static str> {
        if let BodyKind::Native(NativeKind::Library(name)) = self.borrow_body().kind { Some(name) } else { None }
    }
}
