//! The pool of slots that keep the host's values alive.
//!
//! A slot counts the handles that name it. Only the owning context takes a free slot, and a last handle frees its slot
//! with a plain store from any thread, so neither costs an atomic read-modify-write. A chunk whose slots are still
//! named when its context ends waits among the orphans until they are not.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use super::Raw;
use crate::heap::{AliasedBox, Marker};
use crate::platform::fork::GlobalMutex;

/// A kilobyte, which is all that most contexts need.
const FIRST_SLOTS: usize = 32;

struct Slot {
    handles: AtomicUsize,
    context: u64,
    /// Only the owning context reads or writes it.
    value: Cell<Raw>,
}

impl Slot {
    #[inline]
    fn is_free(&self) -> bool {
        self.handles.load(Ordering::Acquire) == 0
    }
}

/// Slots that handles point into, even while the chunk is moved. It is dropped only once no handle names one.
struct Chunk(AliasedBox<[Slot]>);

// SAFETY: away from its context, only a chunk's atomic counts are read.
unsafe impl Send for Chunk {}

impl Chunk {
    fn new(slots: usize, context: u64) -> Chunk {
        let slot = |_| Slot { handles: AtomicUsize::new(0), context, value: Cell::new(Raw::NIL) };
        Chunk(AliasedBox::new((0..slots).map(slot).collect()))
    }

    fn slots(&self) -> &[Slot] {
        // SAFETY: the slots live until the chunk is dropped.
        unsafe { self.0.as_non_null().as_ref() }
    }

    fn is_in_use(&self) -> bool {
        !self.slots().iter().all(Slot::is_free)
    }
}

struct Orphans {
    chunks: Vec<Chunk>,
    /// Looking only when their number has doubled keeps the cost for each constant.
    next_look: usize,
}

static ORPHANS: GlobalMutex<Orphans> = GlobalMutex::new(Orphans { chunks: Vec::new(), next_look: 0 });

/// Keeps one value alive in one context.
pub(super) struct Root(NonNull<Slot>);

// SAFETY: a handle touches only its slot's atomic count and its context number, which never changes.
unsafe impl Send for Root {}
// SAFETY: as above.
unsafe impl Sync for Root {}

impl Root {
    #[inline(always)]
    fn slot(&self) -> &Slot {
        // SAFETY: a chunk outlives the handles that name it.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn context(&self) -> u64 {
        self.slot().context
    }

    /// Only the thread that is using the context may call this.
    pub fn set_value(&self, value: Raw) {
        self.slot().value.set(value);
    }

    pub fn shares_context_with(&self, other: &Root) -> bool {
        self.slot().context == other.slot().context
    }
}

impl Clone for Root {
    #[inline]
    fn clone(&self) -> Root {
        self.slot().handles.fetch_add(1, Ordering::Relaxed);
        Root(self.0)
    }
}

impl Drop for Root {
    #[inline(always)]
    fn drop(&mut self) {
        let handles = &self.slot().handles;
        // Nothing can clone the only handle while it is being dropped.
        if handles.load(Ordering::Acquire) == 1 {
            handles.store(0, Ordering::Release);
        } else {
            handles.fetch_sub(1, Ordering::Release);
        }
    }
}

pub(super) struct Roots {
    context: u64,
    free: Vec<NonNull<Slot>>,
    chunks: Vec<Chunk>,
}

impl Default for Roots {
    fn default() -> Roots {
        static CONTEXTS: AtomicU64 = AtomicU64::new(0);
        Roots { context: CONTEXTS.fetch_add(1, Ordering::Relaxed), free: Vec::new(), chunks: Vec::new() }
    }
}

impl Roots {
    #[inline(always)]
    pub fn add(&mut self, value: Raw) -> Root {
        let root = Root(self.free.pop().unwrap_or_else(|| self.refill()));
        root.slot().value.set(value);
        root.slot().handles.store(1, Ordering::Relaxed);
        root
    }

    /// A number that no other context has.
    #[inline(always)]
    pub fn context(&self) -> u64 {
        self.context
    }

    #[inline(always)]
    pub fn owns(&self, root: &Root) -> bool {
        root.slot().context == self.context
    }

    /// Gathers the slots that were freed, and doubles the pool if they are under half, so each root costs a constant.
    #[cold]
    #[inline(never)]
    fn refill(&mut self) -> NonNull<Slot> {
        let slots = self.chunks.iter().flat_map(Chunk::slots);
        self.free.extend(slots.filter(|slot| slot.is_free()).map(NonNull::from));
        let total: usize = self.chunks.iter().map(|chunk| chunk.slots().len()).sum();
        if self.free.len() * 2 <= total {
            let chunk = self.chunks.push_mut(Chunk::new(total.max(FIRST_SLOTS), self.context));
            self.free.extend(chunk.slots().iter().map(NonNull::from));
        }
        self.free.pop().expect("half the slots are free")
    }

    pub fn trace(&self, marker: &mut Marker) {
        let slots = self.chunks.iter().flat_map(Chunk::slots);
        slots.filter(|slot| !slot.is_free()).for_each(|slot| marker.value(slot.value.get()));
    }
}

impl Drop for Roots {
    fn drop(&mut self) {
        self.chunks.retain(Chunk::is_in_use);
        if self.chunks.is_empty() {
            return;
        }
        let mut orphans = ORPHANS.lock();
        orphans.chunks.append(&mut self.chunks);
        if orphans.chunks.len() >= orphans.next_look {
            orphans.chunks.retain(Chunk::is_in_use);
            orphans.next_look = orphans.chunks.len() * 2;
        }
    }
}
