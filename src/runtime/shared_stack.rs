//! One native stack for all the coroutines of a context that have none of their own.
//!
//! A private stack takes 256 KB of address space, so the process has only a few thousand. Any further coroutine runs on
//! the shared stack: its frames are copied out when it suspends, and back to the same addresses when it resumes.
//!
//! Invariants:
//! - Whatever switches from a small stack to one that can run Lua calls [`SharedStack::record_extent`] first.
//! - Only a coroutine's own code points into its frames on a small stack. Host code runs on large stacks.

#![expect(unsafe_code)]

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut;

use super::native_stack::{Owned, Span};
use super::stack::SWITCH_FRAMES;
use super::stack_pointer;

/// Zeros at the low end of a snapshot are omitted in blocks of this size.
type Block = [u64; 8];

/// The frames of a coroutine while it is not on the shared stack.
#[derive(Default)]
pub(super) struct StackSnapshot {
    /// The bytes that end at the stack's top. Those from `low_address` up to them were zero.
    bytes: Vec<MaybeUninit<u8>>,
    low_address: usize,
}

impl StackSnapshot {
    pub fn get_allocated_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

pub(super) struct SharedStack {
    stack: Owned,
    /// No frame of the occupant lies below this, while another stack is in use.
    low_address: usize,
    /// Whether it holds the frames of a coroutine that is running or has resumed another.
    pub is_occupied: bool,
}

impl SharedStack {
    pub fn new(stack: Owned) -> SharedStack {
        SharedStack { low_address: stack.get_low_address(), stack, is_occupied: false }
    }

    pub fn get_low_address(&self) -> usize {
        self.stack.get_low_address()
    }

    /// # Safety
    /// Code runs on the result only while this stack exists, and while every other occupant is saved.
    pub unsafe fn get_span(&self) -> Span {
        // SAFETY: the caller guarantees exclusive use of the stack.
        unsafe { self.stack.get_span() }
    }

    fn get_top(&self) -> usize {
        self.stack.get_low_address() + self.stack.get_size()
    }

    /// If the caller runs on this stack, records how much of it is in use, with a margin for the frames of a switch.
    #[inline(never)]
    pub fn record_extent(&mut self) {
        if stack_pointer().wrapping_sub(self.stack.get_low_address()) < self.stack.get_size() {
            // What the switch leaves of these zeros is omitted from the snapshot.
            let mut margin = [0_u8; SWITCH_FRAMES];
            self.low_address = black_box(&mut margin).as_ptr().addr() / size_of::<Block>() * size_of::<Block>();
        }
    }

    /// Copies the occupant's frames to `snapshot`.
    ///
    /// # Safety
    /// The caller runs on another stack.
    pub unsafe fn save(&self, snapshot: &mut StackSnapshot) {
        // SAFETY: the block lies in this stack, which nothing is writing.
        let read_block = |address| unsafe { with_exposed_provenance_mut::<Block>(address).read() };
        // The first block may start below the margin. No frame reaches that far, so its contents do not matter.
        let mut addresses = (self.low_address + size_of::<Block>()..self.get_top()).step_by(size_of::<Block>());
        let is_used = |&address: &usize| read_block(address).into_iter().fold(0, |bits, word| bits | word) != 0;
        let start = addresses.find(is_used).unwrap_or(self.get_top());
        let length = self.get_top() - start;
        if !(length..=4 * length).contains(&snapshot.bytes.capacity()) {
            snapshot.bytes = Vec::with_capacity(length);
        }
        snapshot.bytes.clear();
        // SAFETY: these bytes lie in this stack, which nothing is writing.
        snapshot
            .bytes
            .extend_from_slice(unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut(start), length) });
        snapshot.low_address = self.low_address;
    }

    /// Copies back the frames in `snapshot`.
    ///
    /// # Safety
    /// `snapshot` was saved from this stack, the caller runs on another, and any occupant has been saved.
    pub unsafe fn restore(&mut self, snapshot: &StackSnapshot) {
        let start = self.get_top() - snapshot.bytes.len();
        // SAFETY: `save` read this range of the stack, and the caller guarantees that no frame in it is needed.
        unsafe {
            with_exposed_provenance_mut::<u8>(snapshot.low_address).write_bytes(0, start - snapshot.low_address);
            snapshot.bytes.as_ptr().copy_to_nonoverlapping(with_exposed_provenance_mut(start), snapshot.bytes.len());
        }
        self.low_address = snapshot.low_address;
    }
}

/// Runs `body` so that a backtrace ends at it. The frames of its callers may be swapped out meanwhile, and an unwinder
/// that followed them would read another coroutine's.
pub(super) fn call_as_outermost_frame(mut body: &mut dyn FnMut()) {
    extern "C" fn call_body(body: &mut &mut dyn FnMut()) {
        body();
    }

    /// It has no unwind information, and clears the frame pointer.
    #[unsafe(naked)]
    extern "C" fn call_unlinked(body: &mut &mut dyn FnMut()) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!("push rbp", "xor ebp, ebp", "call {}", "pop rbp", "ret", sym call_body);
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            "stp x29, x30, [sp, #-16]!",
            "mov x29, #0",
            "bl {}",
            "ldp x29, x30, [sp], #16",
            "ret",
            sym call_body,
        );
    }

    call_unlinked(&mut body);
}
