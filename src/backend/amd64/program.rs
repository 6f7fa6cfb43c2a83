//! A kernel as executable code, and the one place that calls it.

#![expect(unsafe_code)]

use std::ops::Range;

use super::encode::Image;
use super::lower::{END_ITERATION, LaneState, NEXT_ITERATION};
use super::plan::Width;
use super::{Draft, Error, Isa, MOST_STRIPS};
use crate::backend::cpu::{CpuProgram, Precondition, Variant, Workspace};
use crate::backend::origins::Origins;
use crate::ir::kernel::Kernel;
use crate::platform::executable::Executable;

pub struct Program {
    pub(super) image: Image,
    pub(super) isa: Isa,
    pub(super) lanes: usize,
    states: Vec<LaneState>,
    can_fail: bool,
    code: Executable,
}

impl Program {
    pub(super) fn new(image: Image, Draft { isa, lanes, states, can_fail, .. }: Draft) -> Result<Self, Error> {
        let code = Executable::new(&image.bytes).map_err(|error| Error(format!("no executable memory: {error}")))?;
        Ok(Self { image, isa, lanes, states, can_fail, code })
    }

    pub fn into_variant(self, precondition: Option<Precondition>) -> Variant {
        Variant {
            precondition,
            vectorization_factor: self.lanes as i64,
            max_run_length: (MOST_STRIPS * self.lanes) as i64,
            can_fail: self.can_fail,
            program: Box::new(self),
        }
    }

    pub(super) fn prepare(&self, kernel: &Kernel, state: &[u64], iterations: Range<i64>, words: &mut [u64]) {
        words[NEXT_ITERATION as usize / 8] = iterations.start as u64;
        words[END_ITERATION as usize / 8] = iterations.end as u64;
        for ((_, own), lanes) in kernel.state_layout().zip(&self.states) {
            if let LaneState::Pick { offset } = *lanes {
                let (picked, best) = words[offset as usize / 8..][..2 * self.lanes].split_at_mut(self.lanes);
                picked.fill(u64::MAX);
                best.fill(state[own.start]);
            }
        }
    }

    pub(super) fn collect(&self, kernel: &Kernel, state: &mut [u64], words: &[u64]) -> i64 {
        for ((reduction, own), lanes) in kernel.state_layout().zip(&self.states) {
            let state = &mut state[own];
            match *lanes {
                LaneState::Fold { offset, width, .. } => {
                    for &word in &words[offset as usize / 8..][..self.isa.bytes() / 8] {
                        let halves = (word as i32 as i64 + (word as i64 >> 32)) as u64;
                        reduction.take(state, &[if width == Width::Qword { word } else { halves }]);
                    }
                }
                LaneState::Pick { offset } => {
                    // The winner is its own lane's winner, so offering those in order finds it, ties included.
                    let rows = &words[offset as usize / 8..];
                    let mut order: Vec<usize> = (0..self.lanes).filter(|&lane| rows[lane] != u64::MAX).collect();
                    order.sort_unstable_by_key(|&lane| rows[lane]);
                    let mut offered = Vec::new();
                    for lane in order {
                        offered.clear();
                        offered.extend((1..state.len()).map(|row| rows[row * self.lanes + lane]));
                        reduction.take(state, &offered);
                    }
                }
            }
        }
        words[NEXT_ITERATION as usize / 8] as i64
    }
}

impl CpuProgram for Program {
    unsafe fn run(
        &self,
        kernel: &Kernel,
        arguments: &[u64],
        state: &mut [u64],
        iterations: Range<i64>,
        workspace: &mut Workspace,
    ) -> i64 {
        let words = workspace.words(self.image.workspace);
        self.prepare(kernel, state, iterations, words);
        // SAFETY: the entry lies in the image, the workspace has the size and the alignment that the code needs, and
        // the caller guarantees all other memory that the code accesses.
        unsafe { call(self.code.as_ptr().add(self.image.entry), words.as_mut_ptr(), arguments.as_ptr()) };
        self.collect(kernel, state, words)
    }

    fn code(&self) -> &[u8] {
        &self.code.bytes()[self.image.entry..]
    }

    fn origins(&self) -> Origins {
        self.image.origins()
    }

    fn disassemble(&self, lines: &[String]) -> String {
        self.image.listing(lines)
    }
}

/// # Safety
/// `entry` must be the entry of an image, with all that [`CpuProgram::run`] asks for.
#[cfg(target_arch = "x86_64")]
unsafe fn call(entry: *const u8, workspace: *mut u64, arguments: *const u64) {
    // SAFETY: images are generated with this signature.
    unsafe { std::mem::transmute::<*const u8, extern "sysv64" fn(*mut u64, *const u64)>(entry)(workspace, arguments) }
}

/// # Safety
/// No other processor has a level above the baseline, so this is never called.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn call(_: *const u8, _: *mut u64, _: *const u64) {
    unreachable!("AMD64 code cannot run here")
}
