//! The offload cost model. Its estimates only choose what is tried: a loop that stays on the device has been timed on
//! both sides.

use crate::backend::{CostEstimate, CostPolicy, Rejection};
use crate::ir::kernel::LoopKernel;

/// The time that a batch spends in driver calls, whatever its size.
pub const LAUNCH_SECONDS: f64 = 100e-6;

/// The time to initialize the driver, and to assemble a module.
pub const DRIVER_START_SECONDS: f64 = 0.25;
pub const MODULE_LOAD_SECONDS: f64 = 0.02;

/// The bandwidth of copies from pageable memory, including the host's share of the work.
const BYTES_PER_SECOND: f64 = 6e9;

/// A conservative guess at the device's speedup over the CPU.
const SPEEDUP: f64 = 8.0;

/// The CPU runs this many operations of a kernel without inner loops in less time than a launch takes.
const MIN_OPERATIONS: i64 = 1 << 20;

pub(super) fn estimate_cost(kernel: &LoopKernel, policy: CostPolicy) -> Result<CostEstimate, Rejection> {
    let LoopKernel { kernel, sums, .. } = kernel;
    if !sums.is_empty() {
        return Err(Rejection::OrderedFloatSum);
    } else if policy == CostPolicy::Always {
        return Ok(CostEstimate::default());
    }
    let has_loops = kernel.loops().next().is_some();
    let min_iterations = if has_loops { 0 } else { MIN_OPERATIONS / kernel.ids().len().max(1) as i64 };
    Ok(CostEstimate { min_iterations, needs_measurement: true })
}

/// The time for a batch that takes `cpu_seconds` on the CPU and copies `byte_count` bytes, in both directions together.
pub fn estimate_batch_seconds(cpu_seconds: f64, byte_count: u64) -> f64 {
    LAUNCH_SECONDS + byte_count as f64 / BYTES_PER_SECOND + cpu_seconds / SPEEDUP
}
