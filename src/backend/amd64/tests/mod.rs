//! Holds the generated code to the kernel evaluator, on seeded random kernels.

#![expect(unsafe_code)]

#[deny(unsafe_code)]
mod outside;

use std::ptr::null_mut;

use super::*;
use crate::backend::cpu::{CpuProgram, Workspace};
use crate::ir::BinaryOp::{FloorDiv, FloorMod};
use crate::ir::kernel::Expr;
use crate::ir::kernel::random::{Case, ITERATIONS, MEMORY_BYTES};

/// A whole number of pages on any system.
const FENCE: usize = 1 << 16;

/// Memory between pages that fault.
struct Fenced(*mut u8);

impl Fenced {
    fn new() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: this maps new pages, and opens the middle of them.
        unsafe {
            let pages = libc::mmap(null_mut(), MEMORY_BYTES + 2 * FENCE, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(pages, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(pages.add(FENCE), MEMORY_BYTES, libc::PROT_READ | libc::PROT_WRITE), 0);
            Self(pages.add(FENCE).cast())
        }
    }

    fn base(&self) -> u64 {
        self.0.expose_provenance() as u64
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these are the open pages, which only `self` names.
        unsafe { std::slice::from_raw_parts_mut(self.0, MEMORY_BYTES) }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this.
        unsafe { libc::munmap(self.0.sub(FENCE).cast(), MEMORY_BYTES + 2 * FENCE) };
    }
}

/// `TRUFA_SEEDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TRUFA_SEEDS").map_or(600, |count| count.parse().unwrap())
}

/// The seed chooses the narrowest lanes and the length of a strip, so that each is tried whatever its cost.
fn compile(case: &Case, seed: u64, isa: Isa) -> Program {
    let ranges = case.kernel.ranges(|index| case.assumed[index], Interval::new(0, ITERATIONS - 1));
    let (narrowest, registers) = [(Width::Word, 1), (Width::Dword, 1), (Width::Dword, 2)][seed as usize % 3];
    let plan = Plan::new(&case.kernel, &ranges, narrowest);
    let draft = lower::lower(&case.kernel, &plan, isa, isa.bytes() / narrowest.bytes() * registers);
    draft.and_then(Draft::finish).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{}", case.kernel))
}

/// Checks what a run of all the iterations left, given that it stopped at `reached`.
fn check(case: &Case, seed: u64, program: &Program, base: u64, reached: i64, state: &[u64], memory: &[u8]) {
    let context = || format!("seed {seed}\n{}\n{}", case.kernel, program.disassemble(&[]));
    let (mut expected, mut words) = (case.memory.clone(), case.state.clone());
    let ran = case.kernel.evaluate(&case.arguments, &mut words, 0..reached, base, &mut expected);
    assert_eq!(ran, reached, "a failure was missed: {}", context());
    assert_eq!(state, words, "{}", context());
    let wrong = memory.iter().zip(&expected).position(|(actual, expected)| actual != expected);
    assert_eq!(wrong, None, "the first wrong byte: {}", context());

    let divides = case.kernel.ids().any(|id| matches!(case.kernel[id].expr, Expr::Binary(FloorDiv | FloorMod, ..)));
    if reached < ITERATIONS && !divides {
        let strip = reached..reached + program.lanes as i64;
        let ran = case.kernel.evaluate(&case.arguments, &mut words, strip.clone(), base, &mut expected);
        assert!(ran < strip.end, "a strip failed for no reason: {}", context());
    }
}

#[test]
fn random_kernels_match_the_evaluator() {
    let (mut memory, mut workspace) = (Fenced::new(), Workspace::default());
    for seed in seeds() {
        let case = Case::new(seed, memory.base());
        // What this processor cannot run is still compiled, which checks that it can be encoded.
        let programs = [Isa::Avx2, Isa::Avx512].map(|isa| compile(&case, seed, isa));
        for program in programs.iter().filter(|program| program.isa.to_cpu() <= Cpu::detect()) {
            memory.bytes().copy_from_slice(&case.memory);
            let mut state = case.state.clone();
            // SAFETY: the processor has the level, and a case keeps a launch's promises within its memory.
            let reached =
                unsafe { program.run(&case.kernel, &case.arguments, &mut state, 0..ITERATIONS, &mut workspace) };
            check(&case, seed, program, memory.base(), reached, &state, memory.bytes());
        }
    }
}
