//! A kernel's launch statistics. They outlive its code, so that a run can be explained afterwards.
//!
//! Only the thread that runs the script writes them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Mutex, OnceLock};

use super::gpu::OffloadStatistics;
use crate::runtime::Location;
use crate::subscriber::{Entered, enter_span};
use crate::target::cpu::Cpu;

/// Why a loop that has a kernel runs as scalar code.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum FallbackReason {
    /// The runtime alias checks fail.
    ArraysOverlap,
    /// The kernel usually fails within its first iterations.
    EndsEarly,
    /// The trip count is below the threshold, or the prelude fails.
    TooShort,
    /// The kernel would load speculatively from an unbounded region.
    UnboundedRead,
    /// The autotuner measured scalar code to be `speedup` times as fast.
    ScalarIsFaster { speedup: f64 },
}

#[derive(Default, Debug)]
pub struct LaunchStatistics {
    /// `None` if the loop has no CPU kernel.
    pub instruction_set: Option<Cpu>,
    pub gpu: OffloadStatistics,
    location: OnceLock<Location>,
    iteration_count: AtomicU64,
    threaded_iteration_count: AtomicU64,
    vectorization_factor: AtomicI64,
    is_disabled: AtomicBool,
    /// Compiled code writes whether it skipped the last launch because a region has no bounds.
    pub(super) unbounded_flag: AtomicBool,
    fallback_reason: Mutex<Option<FallbackReason>>,
}

impl LaunchStatistics {
    pub(super) fn new(instruction_set: Option<Cpu>) -> Self {
        Self { instruction_set, ..Self::default() }
    }

    /// Sets the source location for spans.
    pub fn set_location(&self, location: Location) {
        self.gpu.set_location(location.clone());
        _ = self.location.set(location);
    }

    #[cold]
    pub(super) fn enter_launch_span(&self, iterations: i64, lanes: usize) -> Entered {
        let (file, line) = self.location.get().map(|it| (it.file.as_str(), it.line)).unzip();
        enter_span(|| tracing::debug_span!(target: "trufa", "kernel", file, line, iterations, lanes))
    }

    /// The number of iterations that the kernel ran, on any device.
    pub fn get_iteration_count(&self) -> u64 {
        self.iteration_count.load(Relaxed)
    }

    /// The number of those that were divided between threads.
    pub fn get_threaded_iteration_count(&self) -> u64 {
        self.threaded_iteration_count.load(Relaxed)
    }

    /// The vectorization factor of the variant that ran last.
    pub fn get_vectorization_factor(&self) -> i64 {
        self.vectorization_factor.load(Relaxed)
    }

    /// Why the kernel has not run, or is no longer launched.
    pub fn get_fallback_reason(&self) -> Option<FallbackReason> {
        if self.unbounded_flag.load(Relaxed) {
            return Some(FallbackReason::UnboundedRead);
        }
        let reason = self.fallback_reason.lock().ok()?;
        (self.is_disabled.load(Relaxed) || self.get_iteration_count() == 0)
            .then(|| reason.unwrap_or(FallbackReason::TooShort))
    }

    /// Whether the loop has been entered with enough iterations for a launch.
    pub fn was_attempted(&self) -> bool {
        self.get_iteration_count() > 0
            || self.unbounded_flag.load(Relaxed)
            || self.fallback_reason.lock().is_ok_and(|reason| reason.is_some())
    }

    pub(super) fn record_launch(&self, iteration_count: i64, vectorization_factor: i64) {
        self.iteration_count.store(self.get_iteration_count() + iteration_count as u64, Relaxed);
        self.vectorization_factor.store(vectorization_factor, Relaxed);
    }

    pub(super) fn record_threaded_iterations(&self, iteration_count: i64) {
        self.threaded_iteration_count.store(self.get_threaded_iteration_count() + iteration_count as u64, Relaxed);
    }

    pub(super) fn record_fallback(&self, reason: FallbackReason) {
        if let Ok(mut latest) = self.fallback_reason.lock() {
            *latest = Some(reason);
        }
    }

    pub(super) fn set_disabled(&self, is_disabled: bool) {
        self.is_disabled.store(is_disabled, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tuning result depends on a clock, so no script can test this.
    #[test]
    fn a_kernel_that_the_autotuner_disabled_reports_that_although_it_ran() {
        let statistics = LaunchStatistics::new(Some(Cpu::Avx2));
        assert!(!statistics.was_attempted());
        statistics.record_launch(4096, 8);
        assert_eq!(statistics.get_fallback_reason(), None);
        let reason = FallbackReason::ScalarIsFaster { speedup: 1.3 };
        statistics.set_disabled(true);
        statistics.record_fallback(reason);
        assert_eq!(statistics.get_fallback_reason(), Some(reason));
    }
}
