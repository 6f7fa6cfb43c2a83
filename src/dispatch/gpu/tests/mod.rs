//! The launch path, with the simulator behind it, or a real device if `TRUFA_TEST_GPU` is set.

mod kernels;
mod scripts;
mod spans;
mod without_simd;

use super::Driver;
use crate::backend::ptx::simulator::Simulator;
use crate::backend::ptx::tests::open;

fn driver(simulator: &Simulator) -> Driver {
    let simulator = simulator.clone();
    Driver::new(move || open(&simulator))
}

/// For tests that look inside the device, or break it.
fn simulated(simulator: &Simulator) -> Driver {
    let simulator = simulator.clone();
    Driver::new(move || Ok(Box::new(simulator.clone())))
}
