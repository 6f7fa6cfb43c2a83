//! The part of a [`Vm`] that compiled code and its runtime helpers access.
//!
//! Invariants:
//! - Compiled code gets the address of the [`Vm`], and uses no offset into it but those in [`vm_layout`].
//! - `Vm` dereferences to its [`VmContext`] for reading only. Outside the runtime, every store is an `unsafe` method.

#![expect(unsafe_code)]

use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicUsize;

use super::{Frame, Site, ThreadRef, Vm};
use crate::heap::Value;

/// The registers of the running thread, in one cache line.
#[repr(C, align(64))]
pub struct VmContext {
    /// The running frame. It is saved before anything that can raise, collect or call.
    pub frame: Frame,
    /// The end of the running segment of slots.
    pub slot_limit: *mut Value,
    /// The stack pointer below which a call must move to a new native segment.
    pub native_limit: usize,
    /// How many samples wait for a sample point. A signal handler writes it.
    pub waiting_samples: AtomicUsize,
    /// How many arguments a pending tail call has.
    pub tail_count: usize,
    pub thread: ThreadRef,
}

const _: () = assert!(size_of::<VmContext>() == 64);

/// Byte offsets from the address of a [`Vm`].
#[cfg(feature = "jit")]
pub mod vm_layout {
    use std::mem::offset_of;

    use super::Vm;

    pub const SLOT_LIMIT_OFFSET: usize = offset_of!(Vm, context.slot_limit);
    pub const NATIVE_LIMIT_OFFSET: usize = offset_of!(Vm, context.native_limit);
    pub const TAIL_COUNT_OFFSET: usize = offset_of!(Vm, context.tail_count);
    pub const THREAD_OFFSET: usize = offset_of!(Vm, context.thread);
    /// The allocator, whose free lists compiled code pops. The heap defines their offsets within it.
    pub const SPACE_OFFSET: usize = offset_of!(Vm, heap.space);
    /// The region table's owner, whose fields compiled code reads to check native accesses.
    pub const REGIONS_OFFSET: usize = offset_of!(Vm, heap.regions);
}

impl VmContext {
    pub(super) fn new(thread: ThreadRef) -> VmContext {
        VmContext {
            frame: Frame::NONE,
            slot_limit: ptr::null_mut(),
            native_limit: Vm::IDLE,
            waiting_samples: AtomicUsize::new(0),
            tail_count: 0,
            thread,
        }
    }
}

impl Deref for Vm {
    type Target = VmContext;

    #[inline(always)]
    fn deref(&self) -> &VmContext {
        &self.context
    }
}

impl Vm {
    /// # Safety
    /// `frame` describes the newest frame of the running thread.
    #[inline(always)]
    pub unsafe fn set_frame(&mut self, frame: Frame) {
        self.context.frame = frame;
    }

    /// Saves the state of a frame that is not at a node: a native function's, or a script function's on entry.
    ///
    /// # Safety
    /// The newest frame of the running thread is at `base`, and its first `slot_count` slots hold values.
    #[inline(always)]
    pub unsafe fn save_native_frame(&mut self, base: *mut Value, slot_count: usize) {
        self.context.frame = Frame { base, site: ptr::null(), top: base.wrapping_add(slot_count) };
    }

    /// Saves the state of a script function's frame.
    ///
    /// # Safety
    /// The newest frame of the running thread is at `base`, and is about to run `site`.
    #[inline(always)]
    pub unsafe fn stop_at(&mut self, base: *mut Value, site: *const Site) {
        // SAFETY: the site's slots lie in the frame.
        self.context.frame = Frame { base, site, top: unsafe { base.add((*site).top.into()) } };
    }

    /// # Safety
    /// The caller is about to return [`outcome::TAIL`](super::outcome::TAIL) with `count` arguments in its frame, or to
    /// call an entry that expects `count` here.
    #[inline(always)]
    pub unsafe fn set_tail_count(&mut self, count: usize) {
        self.context.tail_count = count;
    }
}
