//! A CPU kernel bound to arguments that have been checked.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::with_scratch;
use crate::backend::cpu::{Variant, Workspace};
use crate::ir::kernel::Kernel;

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    variant: &'a Variant,
    arguments: &'a [u64],
    safepoint_flags: Option<&'a AtomicU64>,
}

impl<'a> Launch<'a> {
    /// # Safety
    /// `variant` must have been compiled from `kernel` for this processor, and must accept `arguments`.
    pub unsafe fn new(
        kernel: &'a Kernel,
        variant: &'a Variant,
        arguments: &'a [u64],
        safepoint_flags: Option<&'a AtomicU64>,
    ) -> Self {
        Self { kernel, variant, arguments, safepoint_flags }
    }

    pub fn kernel(&self) -> &'a Kernel {
        self.kernel
    }

    pub fn variant(&self) -> &'a Variant {
        self.variant
    }

    pub fn arguments(&self) -> &'a [u64] {
        self.arguments
    }

    pub fn is_safepoint_requested(&self) -> bool {
        self.safepoint_flags.is_some_and(|flags| flags.load(Relaxed) != 0)
    }

    /// Runs `iterations` on this thread, and returns the first that did not run.
    ///
    /// # Safety
    /// `iterations` must be whole vector iterations, within the count that the variant accepted and that the launch
    /// contract in [`crate::ir::kernel`] holds for. Calls must keep the order that the alias checks require, and
    /// concurrent calls must have disjoint `iterations`.
    pub unsafe fn run(&self, iterations: Range<i64>, state: &mut [u64]) -> i64 {
        with_scratch(&WORKSPACE, |workspace| {
            let mut next = iterations.start;
            while next < iterations.end {
                let end = iterations.end.min(next.saturating_add(self.variant.max_run_length));
                // SAFETY: the caller of `new` guarantees the program and the arguments, and this function's caller the
                // iterations. `next..end` is not empty, and is within the maximum run length.
                next = unsafe { self.variant.program.run(self.kernel, self.arguments, state, next..end, workspace) };
                if next < end || self.is_safepoint_requested() {
                    break;
                }
            }
            next
        })
    }
}
