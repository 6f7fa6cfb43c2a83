//! Native stacks. Scripts never run on the host's own, whose size is unknown.
//!
//! A coroutine starts on a small stack cut from a slab, since a mapping each would hit the kernel's limit at about
//! 32,000. Calls check the limit in software and go on in a large segment, which has a guard page for the sake of
//! code that does not check. Past a few thousand small stacks, coroutines [share one](super::shared_stack).

#![expect(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use corosensei::stack::{Stack, StackPointer};

use crate::heap::{MIN_HEADROOM_BYTES, OutOfMemory};
use crate::platform::fork::GlobalMutex;
use crate::platform::pages::can_map;
use crate::platform::stacks::{GUARD_BYTES, discard_stack_pages, map_stack, unmap_stack};
use crate::sanitizer::{self, poison, unpoison};
use crate::scarcity::{Point, refuses};

/// What the runtime's own code may use between two checks of the limit.
pub(super) const RED_ZONE: usize = 128 << 10;
pub(super) const SMALL: usize = 256 << 10;
/// As much as a main thread has. Only the pages that are touched cost memory.
pub(super) const LARGE: usize = 8 << 20;
const SMALL_PER_SLAB: usize = 64;
/// Private stacks of coroutines take at most 1 GB of the process's address space, and an eighth of what is left of it.
const MAX_PRIVATE_SLAB_COUNT: usize = 64;
const ADDRESS_SPACE_DIVISOR: usize = 8;
/// Free stacks that keep their pages: small ones for each context and for the process, and large ones for the process.
const WARM_IN_CONTEXT: usize = 16;
const WARM_SMALL: usize = 1024;
const WARM_LARGE: usize = 4;

/// The addresses of a stack that code may be run on.
#[derive(Clone, Copy)]
pub(super) struct Span {
    low: usize,
    size: usize,
}

impl Span {
    /// # Safety
    /// The `size` bytes at `low` are writable, end on a 16-byte boundary, and hold nothing else while code runs on the
    /// result. That code does not overflow them, unless a guard region lies below.
    #[inline(always)]
    pub(super) unsafe fn new(low: usize, size: usize) -> Span {
        Span { low, size }
    }

    #[inline(always)]
    pub(super) fn get_low_address(self) -> usize {
        self.low
    }
}

// SAFETY: a span is aligned for a call and owned by its user. Small ones have no guard page, so all that runs on them
// checks `Vm::native_limit`, and host code is moved to a large one first.
unsafe impl Stack for Span {
    #[inline]
    fn base(&self) -> StackPointer {
        StackPointer::new(self.low + self.size).expect("a mapping does not end at zero")
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.low).expect("a mapping does not start at zero")
    }
}

struct Pool {
    warm: Vec<usize>,
    cold: Vec<usize>,
    large: Vec<usize>,
    slab_count: usize,
    /// Whether no further slab is mapped for private stacks.
    is_at_capacity: bool,
}

impl Pool {
    /// Whether a coroutine can have a private stack.
    fn has_private_stack(&mut self) -> bool {
        if !self.warm.is_empty() || !self.cold.is_empty() {
            return true;
        }
        let required_bytes = (self.slab_count + 1) * SMALL * SMALL_PER_SLAB * ADDRESS_SPACE_DIVISOR;
        self.is_at_capacity =
            self.is_at_capacity || self.slab_count >= MAX_PRIVATE_SLAB_COUNT || !can_map(required_bytes);
        !self.is_at_capacity
    }
}

static POOL: GlobalMutex<Pool> = GlobalMutex::new(Pool {
    warm: Vec::new(),
    cold: Vec::new(),
    large: Vec::new(),
    slab_count: 0,
    is_at_capacity: false,
});

/// The large stacks that the process has mapped.
static LARGE_MAPPED: AtomicUsize = AtomicUsize::new(0);

/// Large stacks are scarce beyond this many. It is lowered once they take an eighth of the remaining address space.
static MAX_LARGE_COUNT: AtomicUsize = AtomicUsize::new(4096);

/// Whether a large stack should be taken only where there is no other way. Each is two of the kernel's 65,000 mappings.
#[cfg(feature = "jit")]
pub fn are_stacks_scarce() -> bool {
    LARGE_MAPPED.load(Ordering::Relaxed) > MAX_LARGE_COUNT.load(Ordering::Relaxed)
}

fn pool() -> impl std::ops::DerefMut<Target = Pool> {
    POOL.lock()
}

/// Maps `bytes` above a guard page, unless that leaves no room for allocations that cannot fail.
fn map(bytes: usize) -> Result<usize, OutOfMemory> {
    if !can_map(bytes + MIN_HEADROOM_BYTES) {
        return Err(OutOfMemory);
    }
    map_stack(bytes).map_err(|_| OutOfMemory)
}

/// A stack that goes back to the process's pool when dropped.
pub(super) struct Owned(Span);

impl Owned {
    #[inline(always)]
    pub(super) fn get_low_address(&self) -> usize {
        self.0.low
    }

    #[inline(always)]
    pub(super) fn get_size(&self) -> usize {
        self.0.size
    }

    /// # Safety
    /// Code runs on the result only while `self` lives and holds no other live frames. On a small stack, which has no
    /// guard region, that code checks `Vm::native_limit`.
    #[inline(always)]
    pub(super) unsafe fn get_span(&self) -> Span {
        self.0
    }

    /// Clears the poison of a free stack, and what the frames of an abandoned coroutine left.
    #[inline(always)]
    fn unpoisoned(self) -> Owned {
        unpoison(self.0.low, self.0.size);
        self
    }

    fn small() -> Result<Owned, OutOfMemory> {
        let mut pool = pool();
        let low = match pool.warm.pop().or_else(|| pool.cold.pop()) {
            Some(low) => low,
            None => {
                let slab = map(SMALL * SMALL_PER_SLAB)?;
                pool.slab_count += 1;
                pool.cold.extend((1..SMALL_PER_SLAB).map(|index| slab + index * SMALL));
                slab
            }
        };
        Ok(Owned(Span { low, size: SMALL }))
    }

    /// Gives back the pages that lie well below the stack pointer, if that is in this stack.
    #[cold]
    #[inline(never)]
    pub(super) fn shed_unused_pages(&self) {
        let below = stack_pointer().wrapping_sub(self.0.low);
        if below < self.0.size {
            // SAFETY: frames lie above the stack pointer.
            unsafe { self.shed_lowest(below.saturating_sub(GUARD_BYTES / 4) / GUARD_BYTES * GUARD_BYTES) };
        }
    }

    /// Gives back the pages of the stack's lowest `bytes`.
    ///
    /// # Safety
    /// No frame lies there, and `bytes` is whole pages of this stack.
    pub(super) unsafe fn shed_lowest(&self, bytes: usize) {
        // SAFETY: the caller guarantees that the range is whole pages of this stack, without a frame.
        unsafe { discard_stack_pages(self.0.low, bytes) };
    }

    fn large() -> Result<Owned, OutOfMemory> {
        let pooled = pool().large.pop();
        let map_new = || {
            let low = map(LARGE)?;
            let mapped_count = LARGE_MAPPED.fetch_add(1, Ordering::Relaxed);
            if mapped_count > WARM_LARGE && !can_map(mapped_count * LARGE * ADDRESS_SPACE_DIVISOR) {
                MAX_LARGE_COUNT.fetch_min(mapped_count, Ordering::Relaxed);
            }
            Ok(low)
        };
        Ok(Owned(Span { low: pooled.map_or_else(map_new, Ok)?, size: LARGE }))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let (mut pool, Span { low, size }) = (pool(), self.0);
        poison(low, size);
        match size {
            SMALL if pool.warm.len() < WARM_SMALL => pool.warm.push(low),
            SMALL => {
                // SAFETY: nothing runs on the stack any more.
                unsafe { self.shed_lowest(size) };
                pool.cold.push(low);
            }
            _ if pool.large.len() < WARM_LARGE => pool.large.push(low),
            _ => {
                LARGE_MAPPED.fetch_sub(1, Ordering::Relaxed);
                unpoison(low, size);
                // SAFETY: a large stack is a whole mapping, and nothing runs on it any more.
                unsafe { unmap_stack(low, size) };
            }
        }
    }
}

thread_local! {
    /// The stack that this thread's calls from the host start on, unless one is using it. An idle context holds none.
    static ENTRY: Cell<Option<Owned>> = const { Cell::new(None) };
    /// The stack for [`on_guarded_stack`], unless that is using it.
    static ASIDE: Cell<Option<Owned>> = const { Cell::new(None) };
}

/// Runs code that checks no limit, such as a subscriber or a driver, on a large stack. It must not run Lua.
#[inline(never)]
pub fn on_guarded_stack<T>(body: impl FnOnce() -> T) -> T {
    let stack = ASIDE.try_with(Cell::take).ok().flatten().map_or_else(|| Owned::large().map(Owned::unpoisoned), Ok);
    let stack = stack.unwrap_or_else(|OutOfMemory| handle_alloc_error(Layout::new::<[u8; LARGE]>()));
    // Nothing can unwind from one stack to another.
    let result = corosensei::on_stack(stack.0, || catch_unwind(AssertUnwindSafe(body)));
    _ = ASIDE.try_with(|aside| aside.set(Some(stack)));
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

impl Owned {
    #[inline(always)]
    pub(super) fn take_entry() -> Result<Owned, OutOfMemory> {
        if refuses(Point::Stack) {
            return Err(OutOfMemory);
        }
        ENTRY.try_with(Cell::take).ok().flatten().map_or_else(|| Owned::large().map(Owned::unpoisoned), Ok)
    }

    #[inline(always)]
    pub(super) fn give_entry(self) {
        // A thread that is ending gives it to the process instead.
        _ = ENTRY.try_with(|entry| entry.set(Some(self)));
    }
}

/// A context's own free stacks, which need no lock.
#[derive(Default)]
pub(super) struct Spares {
    small: Vec<Owned>,
    large: Vec<Owned>,
}

impl Spares {
    /// Whether a new coroutine gets a small stack of its own. AddressSanitizer cannot follow frames that are copied.
    #[inline]
    pub(super) fn has_private_stack(&self) -> bool {
        sanitizer::IS_ON || !self.small.is_empty() || pool().has_private_stack()
    }

    #[inline]
    pub(super) fn take(&mut self, size: usize) -> Result<Owned, OutOfMemory> {
        if refuses(Point::Stack) {
            Err(OutOfMemory)
        } else if size == SMALL {
            self.small.pop().map_or_else(Owned::small, Ok).map(Owned::unpoisoned)
        } else {
            self.large.pop().map_or_else(Owned::large, Ok).map(Owned::unpoisoned)
        }
    }

    #[inline]
    pub(super) fn give(&mut self, stack: Owned) {
        let (spares, most) =
            if stack.0.size == SMALL { (&mut self.small, WARM_IN_CONTEXT) } else { (&mut self.large, 2) };
        if spares.len() < most {
            poison(stack.0.low, stack.0.size);
            spares.push(stack);
        }
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer: usize;
    // SAFETY: this only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

#[test]
#[cfg(trufa_asan)]
fn a_free_stack_is_poisoned() {
    use crate::sanitizer::is_poisoned;
    let mut spares = Spares::default();
    for size in [SMALL, LARGE] {
        let stack = spares.take(size).unwrap();
        let top = stack.0.low + size - 1;
        spares.give(stack);
        assert!(is_poisoned(top));
        let stack = spares.take(size).unwrap();
        assert!(stack.0.low + size - 1 == top && !is_poisoned(top));
    }
}
