//! Times scripts beside a baseline, and checks that both give the same results. The benchmarks use it too.

use std::fmt::Debug;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// How long each workload is repeated. It includes the script's warm-up, since only the fastest run counts.
const MEASUREMENT_TIME: Duration = Duration::from_millis(400);

/// A table with one row for each workload, printed as it is measured.
pub struct Comparison {
    baseline_name: &'static str,
    item_count: usize,
    ratios: Vec<f64>,
}

impl Comparison {
    /// Prints the header. Times are divided by `item_count`, the number of items that one run processes.
    pub fn start(item_name: &str, item_count: usize, baseline_name: &'static str) -> Comparison {
        println!("{:24}{:>10}{baseline_name:>10}{:>8}", format!("ns per {item_name}"), "script", "ratio");
        Comparison { baseline_name, item_count, ratios: Vec::new() }
    }

    /// Runs both versions alternately, and prints the fastest time of each. Panics if their results differ.
    pub fn measure_workload<T: PartialEq + Debug>(
        &mut self,
        name: &str,
        mut run_script: impl FnMut() -> trufa::Result<T>,
        mut run_baseline: impl FnMut() -> T,
    ) -> trufa::Result<()> {
        let (mut script_time, mut baseline_time) = (Duration::MAX, Duration::MAX);
        let start = Instant::now();
        while start.elapsed() < MEASUREMENT_TIME {
            let timer = Instant::now();
            let actual = run_script()?;
            script_time = script_time.min(timer.elapsed());
            let timer = Instant::now();
            let expected = black_box(run_baseline());
            baseline_time = baseline_time.min(timer.elapsed());
            assert_eq!(actual, expected, "{name}");
        }
        let [script, baseline] =
            [script_time, baseline_time].map(|time| time.as_secs_f64() * 1e9 / self.item_count as f64);
        println!("{name:24}{script:10.1}{baseline:10.1}{:8.2}", script / baseline);
        self.ratios.push(script / baseline);
        Ok(())
    }

    /// Prints and returns the geometric mean and the maximum of script time over baseline time.
    pub fn print_summary(self) -> (f64, f64) {
        let mean = (self.ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / self.ratios.len() as f64).exp();
        let worst = self.ratios.iter().copied().fold(0.0, f64::max);
        println!("script time over {} time: geometric mean {mean:.2}x, worst {worst:.2}x\n", self.baseline_name);
        (mean, worst)
    }
}
