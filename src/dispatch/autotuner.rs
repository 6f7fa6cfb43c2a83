//! The autotuner: times a loop's last iterations alternately as SIMD and as scalar code, on its real data.
//!
//! Each sample lasts from the launch to the end of the scalar loop. The minimum of each kind decides, since noise only
//! adds time.

use std::time::{Duration, Instant};

/// The number of samples of each kind. The first of each warms the caches and the branch predictors.
const SAMPLE_COUNT: usize = 5;

/// The maximum length of a sample. This many iterations take much longer than reading the clock.
pub const MAX_SAMPLE_ITERATIONS: i64 = 1024;

#[derive(Default)]
pub struct Autotuner {
    finished_count: usize,
    /// The minimum seconds per iteration of SIMD code, and of scalar code.
    min_seconds: [Option<f64>; 2],
    /// The start time and the iteration count of the sample in progress.
    pending: Option<(Instant, i64)>,
    max_iterations: i64,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum TuningResult {
    Simd,
    /// Scalar code was `speedup` times as fast, on samples of up to `max_iterations`.
    Scalar {
        max_iterations: i64,
        speedup: f64,
    },
}

impl Autotuner {
    pub fn is_next_sample_simd(&self) -> bool {
        self.finished_count.is_multiple_of(2)
    }

    pub fn start_sample(&mut self, start: Instant, iteration_count: i64) {
        self.pending = Some((start, iteration_count));
    }

    /// Ends the sample in progress. After it returns a result, the autotuner is in its initial state.
    pub fn finish_sample(&mut self, now: Instant) -> Option<TuningResult> {
        let (start, iteration_count) = self.pending.take()?;
        self.record_sample(now - start, iteration_count)
    }

    fn record_sample(&mut self, time: Duration, iteration_count: i64) -> Option<TuningResult> {
        let seconds = time.as_secs_f64() / iteration_count as f64;
        let minimum = &mut self.min_seconds[self.finished_count % 2];
        *minimum = Some(minimum.map_or(seconds, |minimum| minimum.min(seconds)));
        self.max_iterations = self.max_iterations.max(iteration_count);
        self.finished_count += 1;
        let finished = (self.finished_count == 2 * SAMPLE_COUNT).then(|| std::mem::take(self))?;
        let (simd, scalar, max_iterations) =
            (finished.min_seconds[0]?, finished.min_seconds[1]?, finished.max_iterations);
        Some(if simd <= scalar {
            TuningResult::Simd
        } else {
            TuningResult::Scalar { max_iterations, speedup: simd / scalar }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect_results(simd: [u64; SAMPLE_COUNT], scalar: [u64; SAMPLE_COUNT]) -> Vec<TuningResult> {
        let mut autotuner = Autotuner::default();
        let results = (0..2 * SAMPLE_COUNT).filter_map(|sample| {
            let seconds = if autotuner.is_next_sample_simd() { simd } else { scalar }[sample / 2];
            autotuner.record_sample(Duration::from_secs(seconds), 100)
        });
        results.collect()
    }

    #[test]
    fn the_best_samples_decide() {
        assert_eq!(collect_results([9000, 100, 8000, 7000, 120], [300; SAMPLE_COUNT]), [TuningResult::Simd]);
        let expected = TuningResult::Scalar { max_iterations: 100, speedup: 1.5 };
        assert_eq!(collect_results([300; SAMPLE_COUNT], [9000, 8000, 200, 7000, 6000]), [expected]);
    }
}
