//! Holds the device to the kernel evaluator, on seeded random kernels in ordinary and in kept memory.

#![expect(unsafe_code)]

use std::ops::Range;

use super::driver;
use crate::backend::ptx::simulator::Simulator;
use crate::backend::ptx::tests::assemble;
use crate::backend::{CostEstimate, ptx};
use crate::dispatch::gpu::{Job, Offload, OffloadStatistics, Options, Script};
use crate::heap::Attention;
use crate::ir::kernel::Order;
use crate::ir::kernel::random::{Case, ITERATIONS, MEMORY_BYTES};

struct Block(Range<u64>, Attention);

impl Script for Block {
    fn block_around(&self, address: u64) -> Option<Range<u64>> {
        self.0.contains(&address).then(|| self.0.clone())
    }

    fn attention(&self) -> &Attention {
        &self.1
    }
}

fn check(simulator: &Simulator, seeds: Range<u64>) {
    let options = Options::new(true, driver(simulator));
    let (kept, mut ordinary) =
        (options.driver.allocate_managed(MEMORY_BYTES as u64).unwrap(), vec![0u8; MEMORY_BYTES + 8]);
    for seed in seeds {
        let unaligned = ordinary.as_mut_ptr().expose_provenance() as u64 + seed % 8;
        let base = if seed % 3 == 0 { kept.address() } else { unaligned };
        let pointer = std::ptr::with_exposed_provenance_mut::<u8>(base as usize);
        let (case, first) = (Case::new(seed, base), seed as i64 % 5);
        let (mut expected, mut words, mut state) = (case.memory.clone(), case.state.clone(), case.state.clone());
        let end = case.kernel.evaluate(&case.arguments, &mut words, first..ITERATIONS, base, &mut expected);

        let record = OffloadStatistics::default();
        let offload =
            Offload::new(ptx::Program::new(case.kernel.clone()), CostEstimate::default(), &options, record.clone());
        let job = Job { kernel: &case.kernel, arguments: &case.arguments, order: Order::Any, vectorization_factor: 1 };
        let script = Block(base..base + MEMORY_BYTES as u64, Attention::default());
        let refuse = |_, _: &mut [u64]| panic!("seed {seed}: {:?}\n{}", record.counters(), case.kernel);
        // SAFETY: both blocks are long enough, and a case keeps a launch's promises within its memory.
        let (reached, memory) = unsafe {
            pointer.copy_from(case.memory.as_ptr(), MEMORY_BYTES);
            let reached = offload.run_for(&script, job, first..ITERATIONS, &mut state, refuse);
            (reached, std::slice::from_raw_parts(pointer, MEMORY_BYTES))
        };
        assert_eq!((reached, state), (end, words), "seed {seed}\n{}", case.kernel);
        assert!(memory == expected, "seed {seed}\n{}", case.kernel);
    }
    assert_eq!(simulator.machine().log.faults, [""; 0]);
}

#[test]
fn random_kernels_match_the_evaluator() {
    check(&Simulator::default(), 0..std::env::var("TRUFA_SEEDS").map_or(600, |count| count.parse().unwrap()));
}

#[test]
#[ignore = "it needs ptxas"]
fn ptxas_accepts_random_kernels() {
    let simulator = Simulator::default();
    check(&simulator, 0..120);
    let texts = std::mem::take(&mut simulator.machine().log.texts);
    assert_eq!(texts.len(), 120);
    texts.iter().for_each(|text| assemble(text));
}
