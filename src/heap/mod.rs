//! Values and the objects they name: strings, shapes, tables, closures and opaque boxes, and their collector.
//!
//! Invariants:
//! - Objects never move, and allocation never collects. It only raises [`Attention::COLLECT`]; the runtime collects
//!   at its next poll. So a [`Gc`] held in a Rust local is valid until its holder runs Lua code or polls.
//! - A reference to an object's contents borrows the heap's [`NoGc`] token, so it cannot be held across a collection.
//! - Every store of a reference into an object goes through a method that takes the [`Heap`] and runs the barrier.
//! - Nothing here knows what a function body or a coroutine is: they are [`Opaque`] boxes that trace themselves.

mod aliased_box;
mod attention;
mod barrier;
mod buffers;
mod closure;
mod collector;
mod finalizers;
mod headroom;
mod limit;
mod marker;
mod names;
mod no_gc;
mod object;
mod pending;
mod shape;
mod space;
mod string;
mod table;
mod text;
mod userdata;
mod value;
mod watch;

use std::sync::Arc;

pub use aliased_box::AliasedBox;
pub use attention::Attention;
pub use closure::{BodyRef, Closure, ClosureBody, Upvalue};
pub use collector::{Mode, Pacing};
pub use headroom::MIN_HEADROOM_BYTES;
pub use marker::Marker;
pub use names::{Event, Names};
pub use no_gc::{ByteSource, NoGc};
pub use object::{Gc, Header, Kind, Object, Opaque, Traced};
pub use shape::{Shape, ShapeRef};
pub use space::Space;
pub use string::Str;
pub use table::{ElementKind, StoreError, Table, layout as table_layout};
pub use userdata::Userdata;
pub use value::{Value, tag};
pub use watch::{Aspect, Dependent};

use crate::pointer::Regions;

/// An allocation was refused, by the memory limit or by the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// One Lua heap.
pub struct Heap {
    pub space: space::Space,
    pub regions: Regions,
    pub names: Names,
    pub no_gc: NoGc,
    /// What the running code should stop for at its next poll.
    pub attention: Arc<Attention>,
    pub pacing: Pacing,
    /// The most bytes that [`Heap::total_bytes`] may reach.
    pub limit: usize,
    /// Whether `limit` is a sandbox's default, rather than one that the host set.
    pub is_limit_default: bool,
    /// The value of [`Heap::total_bytes`] at which a poll calls [`can_map`](crate::platform::pages::can_map).
    next_headroom_check: usize,
    buffers: buffers::Buffers,
    strings: string::Interner,
    shapes: shape::Shapes,
    watches: watch::Watches,
    collector: collector::Collector,
    remembered: barrier::Remembered,
    /// Bytes of objects and their buffers, and of the free cells handed to the allocator.
    bytes: usize,
    /// Bytes that scripts caused and that `collectgarbage "count"` leaves out: code, shapes, stacks.
    external_bytes: usize,
}

impl Heap {
    #[expect(unsafe_code)]
    pub fn new() -> Heap {
        let mut heap = Heap {
            space: space::Space::default(),
            regions: Regions::default(),
            // SAFETY: it is replaced below, and interning the names reads none of them.
            names: unsafe { Names::placeholder() },
            no_gc: NoGc::new(),
            attention: Arc::default(),
            pacing: Pacing::default(),
            limit: usize::MAX,
            is_limit_default: false,
            next_headroom_check: headroom::get_check_interval(0),
            buffers: buffers::Buffers::default(),
            strings: string::Interner::default(),
            shapes: shape::Shapes::default(),
            watches: watch::Watches::default(),
            collector: collector::Collector::default(),
            remembered: barrier::Remembered::default(),
            bytes: 0,
            external_bytes: 0,
        };
        let flags = heap.attention.clone();
        heap.regions.is_cancelled = Box::new(move || flags.is_stopping());
        heap.names = Names::new(&mut heap);
        heap
    }

    /// What `collectgarbage "count"` reports: objects and native memory.
    pub fn object_bytes(&self) -> usize {
        self.bytes - self.space.unused_bytes() + self.regions.bytes()
    }

    /// Everything that counts against the memory limit.
    #[inline]
    pub fn total_bytes(&self) -> usize {
        self.bytes + self.external_bytes + self.regions.bytes()
    }

    /// Counts memory that an [`Opaque`] box owns; its [`Traced::external_bytes`] must include it from now on.
    pub fn add_external(&mut self, bytes: usize) {
        self.external_bytes += bytes;
        self.check_debt();
    }

    pub fn remove_external(&mut self, bytes: usize) {
        self.external_bytes -= bytes;
    }

    fn add_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.check_debt();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.free_everything();
    }
}

#[cfg(test)]
mod tests;
