//! What a kernel has done on the device, and why not more.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::backend::ptx::Failure;
use crate::runtime::Location;
use crate::subscriber::{Entered, enter_span};

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum OffloadFailure {
    Device(Failure),
    TooLittleWork,
    CopiesCostMore,
    Starting,
    /// Another context has the device.
    Busy,
    /// No block of memory is known to hold all that a load may read.
    UnknownExtent,
    FailedGuard,
    Slower,
    /// The runtime alias checks failed, in a loop that has no CPU kernel to report that.
    ArraysOverlap,
    /// The device failed while it was writing to managed memory.
    Lost(Failure),
}

impl OffloadFailure {
    /// Whether a later part of the same launch might go to the device.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::TooLittleWork | Self::CopiesCostMore | Self::Starting)
    }
}

impl From<Failure> for OffloadFailure {
    fn from(failure: Failure) -> Self {
        Self::Device(failure)
    }
}

impl fmt::Display for OffloadFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Device(failure) => return failure.fmt(f),
            Self::TooLittleWork => "it takes too little time to pay for the GPU",
            Self::CopiesCostMore => "moving its data would take longer than running it",
            Self::Starting => "the driver was still starting",
            Self::Busy => "another context was using the device",
            Self::UnknownExtent => "it reads memory whose extent is not known",
            Self::FailedGuard => "a guard failed or the loop ended early, and the CPU took over there",
            Self::Slower => "CPU code measured faster",
            Self::ArraysOverlap => "the runtime alias checks failed",
            Self::Lost(failure) => {
                return write!(f, "{failure} while writing managed memory, so the script was stopped");
            }
        })
    }
}

#[derive(Clone, Default, Debug)]
pub struct Counters {
    pub iterations: u64,
    pub batches: u64,
    /// From the start of each launch until the host saw it end.
    pub in_kernels: Duration,
    pub uploaded: u64,
    pub downloaded: u64,
    /// The latest reason for iterations to run on the CPU.
    pub failure: Option<OffloadFailure>,
}

/// Clones share the counters, so that those can outlive the kernel's code.
#[derive(Clone, Default, Debug)]
pub struct OffloadStatistics(Arc<(Mutex<Counters>, OnceLock<Location>)>);

impl OffloadStatistics {
    pub(super) fn counters(&self) -> MutexGuard<'_, Counters> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_location(&self, location: Location) {
        _ = self.0.1.set(location);
    }

    /// The fields `file` and `line` of a span about the kernel.
    pub(super) fn location(&self) -> (Option<&str>, Option<u32>) {
        self.0.1.get().map(|it| (it.file.as_str(), it.line)).unzip()
    }

    pub(super) fn enter_copy_span(&self, direction: &str, bytes: u64) -> Entered {
        let (file, line) = self.location();
        enter_span(|| tracing::debug_span!(target: "trufa", "gpu_copy", file, line, direction, bytes))
    }

    pub(super) fn record_failure(&self, reason: OffloadFailure) {
        self.counters().failure = Some(reason);
    }
}

impl Counters {
    /// The totals of several kernels of one loop, with the most informative failure.
    pub fn sum<'a>(kernels: impl Iterator<Item = &'a OffloadStatistics>) -> Self {
        let mut sum = Self::default();
        for counters in kernels.map(OffloadStatistics::counters) {
            sum.iterations += counters.iterations;
            sum.batches += counters.batches;
            sum.in_kernels += counters.in_kernels;
            sum.uploaded += counters.uploaded;
            sum.downloaded += counters.downloaded;
            // A kernel that was never launched has only the failure that all start with.
            if sum.failure.is_none() || counters.failure != Some(OffloadFailure::TooLittleWork) {
                sum.failure = counters.failure.clone().or(sum.failure);
            }
        }
        sum
    }

    /// The batches, and any lasting reason that some iterations were not offloaded.
    pub fn describe_batches(&self) -> String {
        let Self { batches, in_kernels, uploaded, downloaded, failure, .. } = self;
        let milliseconds = in_kernels.as_secs_f64() * 1e3;
        let failure = failure.as_ref().filter(|failure| !failure.is_transient());
        let suffix = failure.map_or(String::new(), |failure| format!("; not always: {failure}"));
        format!("({batches} batches, {milliseconds:.3} ms in kernels, {uploaded} bytes up, {downloaded} down){suffix}")
    }

    /// A suffix for the note on what the CPU did. It is empty if the GPU is off.
    pub fn describe_offload(&self) -> String {
        match (self.iterations, &self.failure) {
            (0, None) => String::new(),
            (0, Some(failure)) => format!("; not on the GPU: {failure}"),
            (iterations, _) => format!("; {iterations} of them on the GPU instead {}", self.describe_batches()),
        }
    }
}
