//! Runs kernels: runtime alias checks, autotuning, threads and GPU offload.
//!
//! Each vectorized loop has a [`Dispatcher`], which compiled code calls ahead of the scalar loop. It may run any number
//! of leading iterations, including none, so declining a launch is always correct. It reaches the code generators only
//! through [`crate::backend::KernelBackend`], and knows nothing of the SSA form that a kernel came from.

mod alias_checks;
mod autotuner;
mod dispatcher;
pub mod gpu;
mod launch;
mod ordered_sums;
mod statistics;
mod threads;

use std::cell::RefCell;
use std::thread::LocalKey;

pub use dispatcher::Dispatcher;
pub use statistics::{FallbackReason, LaunchStatistics};
pub use threads::Pool;

use crate::backend::{Backends, CostPolicy, select_backends};
use crate::target::cpu::Cpu;

#[derive(Clone, Debug)]
pub struct Options {
    pub cpu: Cpu,
    /// Applies to SIMD code and to threads.
    pub cpu_policy: CostPolicy,
    /// The maximum number of threads for one launch. All but the first come from `pool`.
    pub thread_count: usize,
    pub pool: Pool,
    /// `None` if the GPU is off.
    pub gpu: Option<gpu::Options>,
}

impl Options {
    pub fn select_backends(&self) -> Backends {
        select_backends(self.cpu, self.cpu_policy, self.gpu.as_ref().map(gpu::Options::get_policy))
    }
}

/// Calls `body` with the thread's scratch space, or with a new one if the thread's locals have been destroyed.
#[inline]
fn with_scratch<S: Default, T>(key: &'static LocalKey<RefCell<S>>, mut body: impl FnMut(&mut S) -> T) -> T {
    key.try_with(|scratch| body(&mut scratch.borrow_mut())).unwrap_or_else(|_| body(&mut S::default()))
}
