//! A kernel as SIMD code for this processor, independent of the instruction set.

#![expect(unsafe_code)]

use std::ops::Range;

use super::origins::Origins;
use crate::ir::Interval;
use crate::ir::kernel::Kernel;
use crate::target::cpu::Cpu;

/// The alignment of a [`Workspace`] in bytes, which suffices for any vector.
pub(super) const WORKSPACE_ALIGNMENT: usize = 64;

/// Memory for one run at a time: broadcast arguments, spills and the lanes of reductions.
#[derive(Default)]
pub struct Workspace(Vec<u64>);

impl Workspace {
    /// At least `bytes` bytes, aligned for any vector.
    pub(super) fn words(&mut self, bytes: usize) -> &mut [u64] {
        let needed = (bytes + WORKSPACE_ALIGNMENT).div_ceil(8);
        if self.0.len() < needed {
            self.0.resize(needed, 0);
        }
        let skipped = self.0.as_ptr().addr().wrapping_neg() % WORKSPACE_ALIGNMENT / 8;
        &mut self.0[skipped..]
    }
}

pub struct CpuKernel {
    pub instruction_set: Cpu,
    /// The most specialized is first. The last has no precondition.
    pub variants: Vec<Variant>,
    /// Whether a vector iteration of some variant might fail.
    pub may_end_early: bool,
}

/// One version of a multiversioned kernel. What a launch reads is plain data, so it makes one indirect call.
pub struct Variant {
    pub precondition: Option<Precondition>,
    /// The number of iterations in a vector iteration, a power of two.
    pub vectorization_factor: i64,
    /// The maximum number of iterations for one [`CpuProgram::run`], a multiple of the vectorization factor.
    pub max_run_length: i64,
    /// Whether a run can end before its last iteration.
    pub can_fail: bool,
    pub program: Box<dyn CpuProgram>,
}

/// The value ranges that a variant is specialized for.
pub struct Precondition {
    pub max_iterations: i64,
    /// The indices of the parameters whose arguments must be in `range`.
    pub parameters: Vec<usize>,
    pub range: Interval,
}

/// Executable code.
pub trait CpuProgram: Send + Sync {
    /// Runs `iterations` of `kernel`, and accumulates their reductions into `state`. Returns the first iteration that
    /// did not run, which is the start of a vector iteration that failed, or the end.
    ///
    /// # Safety
    /// This program must have been compiled from `kernel`, for an instruction set that the processor has. `arguments`
    /// and `iterations` must satisfy its variant's precondition and the launch contract in [`crate::ir::kernel`]. The
    /// length of `iterations` must be a positive multiple of the vectorization factor, up to the maximum run length.
    unsafe fn run(
        &self,
        kernel: &Kernel,
        arguments: &[u64],
        state: &mut [u64],
        iterations: Range<i64>,
        workspace: &mut Workspace,
    ) -> i64;

    /// The instructions, at the address where they run.
    fn code(&self) -> &[u8];

    /// The origins, by offsets into [`Self::code`].
    fn origins(&self) -> Origins;

    /// `lines` has a comment for each origin.
    fn disassemble(&self, lines: &[String]) -> String;
}

impl Variant {
    #[inline]
    pub fn accepts(&self, arguments: &[u64], iteration_count: i64) -> bool {
        self.precondition.as_ref().is_none_or(|Precondition { max_iterations, parameters, range }| {
            let is_in_range = |&index: &usize| Interval::exactly(arguments[index] as i64).is_within(*range);
            iteration_count <= *max_iterations && parameters.iter().all(is_in_range)
        })
    }

    /// Rounds `iteration_count` down to whole vector iterations.
    pub fn round_down(&self, iteration_count: i64) -> i64 {
        iteration_count & -self.vectorization_factor
    }
}

impl CpuKernel {
    /// Each variant's code under a heading. `lines` has a comment for each origin.
    pub fn disassemble(&self, lines: &[String]) -> String {
        let disassemble = |Variant { precondition, vectorization_factor, program, .. }: &Variant| {
            let limits = match precondition {
                None => String::new(),
                Some(Precondition { max_iterations, parameters, .. }) if parameters.is_empty() => {
                    format!(", for up to {max_iterations} iterations")
                }
                Some(Precondition { parameters, range, .. }) => {
                    let names: Vec<String> = parameters.iter().map(|index| format!("p{index}")).collect();
                    format!(", for {} from {} to {}", names.join(" and "), range.low, range.high)
                }
            };
            format!(
                "; {vectorization_factor} lanes of {}{limits}\n{}",
                self.instruction_set,
                program.disassemble(lines)
            )
        };
        self.variants.iter().map(disassemble).collect()
    }
}
