//! `Rc`, `Arc`, `RefCell`, `Mutex` and `RwLock`, each of which reads as its contents.

#![expect(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock, TryLockError, TryLockResult};
use std::time::{Duration, Instant};

use super::Foreign;
use super::layout::{Indirection, Layout, Shape, ThreadSafety, TypeRef, get_reference, locate};
use super::operations::Measure;
use crate::heap::Attention;
use crate::host::{Result, Scope, Value};
use crate::pointer::{Key, Located, Pointer, Step};
use crate::runtime;

/// How long an access waits for a lock. The script's own thread may hold it, and then waiting would never end.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_micros(50);

macro_rules! shared_pointers {
    ($($pointer:ident $thread_safety:ident),*) => {$(
        // SAFETY: its step leads to its contents, which are read-only unless they are a cell.
        unsafe impl<T: Foreign> Foreign for $pointer<T> {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                Layout::new::<Self>(Shape::Indirect(TypeRef::of::<T>(), Indirection::Shared))
                    .with_step(|| Step::Call { locate: locate::<Self>, is_optional: false })
                    .with_thread_safety([ThreadSafety::$thread_safety; 2])
            }

            /// A view of what another such pointer holds gives a clone of that pointer.
            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                match cx.find_view_of::<Self>(&value)? {
                    Some(_) => cx.copy_or_build(value),
                    None => {
                        let (_, contents) = (cx.import::<T>()?, T::build(value, cx)?);
                        cx.check_links(&contents, None).map(|()| $pointer::new(contents))
                    }
                }
            }

            #[inline]
            unsafe fn locate(&self, _: Key) -> Located {
                Located::from_reference(Some(&**self))
            }

            fn duplicate(&self) -> Option<Self> {
                Some(self.clone())
            }

            fn measure(&self, measure: &mut Measure) {
                measure.has_shared_pointer = true;
                if $pointer::strong_count(self) == 1 {
                    measure.add_allocation(size_of::<T>(), |measure| T::measure(self, measure));
                }
            }
        }
    )*};
}

shared_pointers!(Rc No, Arc IfPartsAreBoth);

thread_local! {
    /// The safepoint flags of the context that is in [`Scope::duplicate_value`], or null.
    static DUPLICATING_CONTEXT: Cell<*const Attention> = const { Cell::new(std::ptr::null()) };
}

/// Restores [`DUPLICATING_CONTEXT`] when it is dropped.
struct OuterContext(*const Attention);

impl Drop for OuterContext {
    fn drop(&mut self) {
        DUPLICATING_CONTEXT.set(self.0);
    }
}

impl Scope {
    /// [`Foreign::duplicate`] of the value at `view`. A termination request ends its wait for a lock.
    pub(super) fn duplicate_value<T: Foreign>(&mut self, view: Pointer) -> runtime::Result<Option<T>> {
        let flags = Arc::as_ptr(&self.vm.heap.attention);
        let copy = self.with_value(view, |value: &T| {
            let _outer = OuterContext(DUPLICATING_CONTEXT.replace(flags));
            value.duplicate()
        })?;
        if copy.is_none() {
            self.vm.check_stop()?;
        }
        Ok(copy)
    }
}

fn may_duplicate_wait() -> bool {
    // SAFETY: the pointer is set only during a call that borrows its context.
    unsafe { DUPLICATING_CONTEXT.get().as_ref() }.is_none_or(|flags| !flags.is_stopping())
}

/// Retries while `may_wait` returns `true`, up to [`LOCK_TIMEOUT`]. A poisoned lock is still acquired, since its
/// contents are valid.
fn acquire_lock<G>(may_wait: impl Fn() -> bool, try_lock: impl Fn() -> TryLockResult<G>) -> Option<G> {
    let mut deadline = None;
    loop {
        match try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) if !may_wait() => return None,
            Err(TryLockError::WouldBlock) => {
                let now = Instant::now();
                (now < *deadline.get_or_insert(now + LOCK_TIMEOUT)).then(|| std::thread::sleep(LOCK_RETRY_INTERVAL))?;
            }
        }
    }
}

fn erase_shared<T, G: Deref<Target = T> + 'static>(guard: G) -> (u64, Box<dyn Any>) {
    (std::ptr::from_ref::<T>(&guard).expose_provenance() as u64, Box::new(guard))
}

fn erase_exclusive<T, G: DerefMut<Target = T> + 'static>(mut guard: G) -> (u64, Box<dyn Any>) {
    (std::ptr::from_mut::<T>(&mut guard).expose_provenance() as u64, Box::new(guard))
}

macro_rules! cells {
    ($($cell:ident $sync:ident |$this:ident, $may_wait:ident| $read:expr, $write:expr;)*) => {$(
        // SAFETY: its step leads to its contents, and holds a guard for as long as they are used.
        unsafe impl<T: Foreign> Foreign for $cell<T> {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                let create_step = || Step::Acquire(|address, is_exclusive, $may_wait| {
                    // SAFETY: the caller guarantees the cell at `address` for as long as it keeps the guard.
                    let $this: &'static Self = unsafe { get_reference(address) };
                    if is_exclusive { $write.map(erase_exclusive) } else { $read.map(erase_shared) }
                });
                Layout::new::<Self>(Shape::Indirect(TypeRef::of::<T>(), Indirection::Cell))
                    .with_step(create_step)
                    .with_thread_safety([ThreadSafety::LikeParts, ThreadSafety::$sync])
            }

            fn build(value: Value, cx: &mut Scope) -> Result<Self> {
                T::build(value, cx).map($cell::new)
            }

            fn duplicate(&self) -> Option<Self> {
                let ($this, $may_wait) = (self, may_duplicate_wait);
                T::duplicate(&*$read?).map($cell::new)
            }

            fn measure(&self, measure: &mut Measure) {
                let ($this, $may_wait) = (self, || false);
                measure.add_all($read.as_deref());
            }
        }
    )*};
}

cells! {
    RefCell No |cell, _may_wait| cell.try_borrow().ok(), cell.try_borrow_mut().ok();
    Mutex IfPartsAreBoth |lock, may_wait| acquire_lock(may_wait, || lock.try_lock()), acquire_lock(may_wait, || lock.try_lock());
    RwLock IfPartsAreBoth |lock, may_wait| acquire_lock(may_wait, || lock.try_read()), acquire_lock(may_wait, || lock.try_write());
}
