//! Applies the PTX back end's cost model to a loop's measured CPU time, to decide whether to offload it, and then
//! compares measured times to decide whether it stays on the device.

use std::time::Duration;

use super::OffloadFailure;
use crate::backend::ptx::cost_model::{
    DRIVER_START_SECONDS, LAUNCH_SECONDS, MODULE_LOAD_SECONDS, estimate_batch_seconds,
};

/// A batch that takes less time on the CPU is not considered.
const MIN_BATCH_SECONDS: f64 = 2.0 * LAUNCH_SECONDS;

/// The device is given up after this many batches in a row that were refused or slower. The first on the device
/// also pays for its buffers and for moving managed arrays.
const MAX_UNPROFITABLE_LAUNCHES: u32 = 3;

#[derive(Default)]
pub struct CostModel {
    /// On the CPU, with each earlier run counting half as much as the next.
    seconds: f64,
    iterations: f64,
    /// How many iterations have been timed in all.
    timed: i64,
    /// The part of the CPU's time that the device is expected to save, and the seconds that it would have saved so far.
    gain: f64,
    missed: f64,
    unprofitable_launch_count: u32,
    final_failure: Option<OffloadFailure>,
}

impl CostModel {
    fn estimate_cpu_seconds(&self, count: i64) -> f64 {
        self.seconds * count as f64 / self.iterations.max(1.0)
    }

    /// Whether a batch is worth planning.
    pub fn check_batch_size(&self, count: i64) -> Result<(), OffloadFailure> {
        match &self.final_failure {
            Some(reason) => Err(reason.clone()),
            None if self.estimate_cpu_seconds(count) < MIN_BATCH_SECONDS => Err(OffloadFailure::TooLittleWork),
            None => Ok(()),
        }
    }

    /// The largest iteration count that `check_batch_size` rejects.
    pub fn get_threshold(&self) -> i64 {
        if self.final_failure.is_some() { i64::MAX } else { (MIN_BATCH_SECONDS / self.estimate_cpu_seconds(1)) as i64 }
    }

    /// Whether a batch that moves `bytes` is worth running, with whatever must be started for it.
    pub fn check_profitability(
        &mut self,
        count: i64,
        bytes: u64,
        has_driver: bool,
        has_module: bool,
    ) -> Result<(), OffloadFailure> {
        let cpu_seconds = self.estimate_cpu_seconds(count);
        let saving = cpu_seconds - estimate_batch_seconds(cpu_seconds, bytes);
        self.gain = (saving / cpu_seconds).max(0.0);
        if saving <= 0.0 {
            Err(OffloadFailure::CopiesCostMore)
        } else if has_module
            || self.missed + saving >= if has_driver { MODULE_LOAD_SECONDS } else { DRIVER_START_SECONDS }
        {
            Ok(())
        } else {
            Err(OffloadFailure::TooLittleWork)
        }
    }

    /// Whether a launch of `count` iterations might last long enough to move to the device before it ends.
    pub fn is_worth_slicing(&self, count: i64) -> bool {
        self.timed < count || self.estimate_cpu_seconds(count) >= MODULE_LOAD_SECONDS
    }

    pub fn record_cpu_time(&mut self, iterations: i64, time: Duration) {
        self.seconds = self.seconds / 2.0 + time.as_secs_f64();
        self.iterations = self.iterations / 2.0 + iterations as f64;
        self.timed = self.timed.saturating_add(iterations);
        self.missed += self.gain * time.as_secs_f64();
    }

    pub fn record_device_time(&mut self, iterations: i64, time: Duration) {
        if time.as_secs_f64() < self.estimate_cpu_seconds(iterations) {
            self.unprofitable_launch_count = 0;
        } else {
            self.record_unprofitable_launch(OffloadFailure::Slower);
        }
    }

    /// Counts a batch that the device did not speed up, and returns its reason.
    pub fn record_unprofitable_launch(&mut self, reason: OffloadFailure) -> OffloadFailure {
        self.unprofitable_launch_count =
            self.unprofitable_launch_count.saturating_add((reason != OffloadFailure::Busy).into());
        if self.unprofitable_launch_count >= MAX_UNPROFITABLE_LAUNCHES {
            self.final_failure = Some(reason.clone());
        }
        reason
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(milliseconds: u64) -> CostModel {
        let mut cost_model = CostModel::default();
        cost_model.record_cpu_time(1000, Duration::from_millis(milliseconds));
        cost_model
    }

    #[test]
    fn the_driver_starts_once_enough_has_been_missed() {
        assert_eq!(CostModel::default().check_batch_size(1 << 30), Err(OffloadFailure::TooLittleWork));
        assert_eq!(measured(1000).check_profitability(1000, 1 << 20, false, false), Ok(()));
        let (mut cost_model, mut refusals) = (measured(10), 0);
        while cost_model.check_profitability(1000, 0, false, false).is_err() {
            cost_model.record_cpu_time(1000, Duration::from_millis(10));
            refusals += 1;
        }
        assert_eq!(refusals, 28);
    }

    #[test]
    fn copies_count_against_the_device() {
        assert_eq!(measured(10).check_profitability(1000, 1 << 30, true, true), Err(OffloadFailure::CopiesCostMore));
    }

    #[test]
    fn a_loop_stays_on_the_device_only_while_it_is_faster() {
        let mut cost_model = measured(10);
        for milliseconds in [50, 50, 1, 50, 50, 50] {
            assert_eq!(cost_model.check_batch_size(1000), Ok(()));
            cost_model.record_device_time(1000, Duration::from_millis(milliseconds));
        }
        assert_eq!(cost_model.check_batch_size(1000), Err(OffloadFailure::Slower));
    }
}
