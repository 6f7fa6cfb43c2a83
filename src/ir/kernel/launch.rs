//! The interface between the vectorizer and the dispatcher, neither of which imports the other.
//!
//! The vectorizer produces a [`LoopKernel`]. The dispatcher compiles it and returns a [`LaunchSite`], from which the
//! vectorizer generates the call.

use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{AliasChecks, Kernel};

/// A kernel, with the work that its launcher must do around it.
#[derive(Clone, Default, Debug)]
pub struct LoopKernel {
    pub kernel: Kernel,
    pub alias_checks: AliasChecks,
    /// Their totals follow the kernel's own state.
    pub sums: OrderedSums,
}

/// Floating-point sums, which must not be reassociated. The kernel stores the terms, and the launcher adds them.
///
/// Each sum lists its terms in the order in which an iteration adds them.
#[derive(Clone, Default, Debug)]
pub struct OrderedSums(pub Vec<Vec<Term>>);

/// The kernel stores it as element `iteration` of the array of doubles that is its argument `parameter`.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub parameter: usize,
    pub subtracts: bool,
}

impl OrderedSums {
    /// The maximum number of terms that one iteration adds, over all its sums.
    pub const MAX_TERMS: usize = 8;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count_terms(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }
}

/// The addresses that scalar code needs to launch a kernel, as IR constants.
#[derive(Clone, Copy)]
pub struct LaunchSite {
    /// The first argument of both functions.
    pub receiver: i64,
    /// Takes the maximum iteration count, and returns the number of iterations that ran.
    pub launch: i64,
    /// If present, the loop's counted exits call it while the word at [`Self::IS_SAMPLING`] is not zero.
    pub finish_sample: Option<i64>,
    /// The argument buffer, whose words have the indices below.
    pub buffer: i64,
    /// A byte that records whether the last launch was skipped because a region has no bounds.
    pub unbounded_flag: i64,
}

impl LaunchSite {
    /// There is a launch only if the iteration count exceeds this word.
    pub const THRESHOLD: usize = 0;
    pub const IS_SAMPLING: usize = 1;
    /// The address of the safepoint flags, or zero if the loop does not poll.
    pub const POLL_ADDRESS: usize = 2;
    /// The first argument. The state follows the arguments, and the totals of the ordered sums follow the state.
    pub const ARGUMENTS: usize = 3;

    /// The parameter types are the signatures that the generated calls use. The generated code is valid only while
    /// `receiver`, `buffer` and `unbounded_flag` stay at their addresses.
    pub fn new<Receiver>(
        receiver: &Receiver,
        launch: unsafe extern "C" fn(&Receiver, i64) -> i64,
        finish_sample: Option<extern "C" fn(&Receiver)>,
        buffer: &[AtomicU64],
        unbounded_flag: &AtomicBool,
    ) -> Self {
        Self {
            receiver: std::ptr::from_ref(receiver).expose_provenance() as i64,
            launch: launch as usize as i64,
            finish_sample: finish_sample.map(|function| function as usize as i64),
            buffer: buffer.as_ptr().expose_provenance() as i64,
            unbounded_flag: unbounded_flag.as_ptr().expose_provenance() as i64,
        }
    }
}
