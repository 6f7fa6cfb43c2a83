//! Compiles a kernel to AVX2 or AVX-512 code that runs one iteration in each lane.
//!
//! `plan` decides how each node is held, `lower` turns the kernel into `machine` instructions by way of `vector` and
//! `mask`, which hide most of what differs between the two instruction sets, and `allocate` and `encode` make bytes.

mod allocate;
mod cost_model;
mod encode;
mod forms;
mod lower;
mod machine;
mod mask;
mod plan;
mod program;
mod schedule;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod variants;
mod vector;

use std::fmt;

use iced_x86::Code;

use super::cpu::{CpuKernel, WORKSPACE_ALIGNMENT};
use super::{CostEstimate, CostPolicy, KernelBackend, LoopContext, Rejection};
use crate::ir::Interval;
use crate::ir::kernel::{Kernel, LoopKernel};
use crate::target::cpu::Cpu;
use crate::target::kind::Kind;
use cost_model::OperationCounts;
use encode::Image;
use lower::LaneState;
use machine::Machine;
use plan::{Plan, Width};
use program::Program;

/// The bytes of the widest vector.
const WIDEST: usize = 64;
const _: () = assert!(WIDEST <= WORKSPACE_ALIGNMENT);

/// Most shuffles stay within blocks of this many bytes.
const BLOCK: usize = 16;

/// A run is at most this many strips. That lets sums of small numbers stay in dwords, and keeps a run well under the
/// time in which a stop must be noticed.
const MOST_STRIPS: usize = 4096;

/// Why a kernel could not be compiled.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Isa {
    Avx2,
    Avx512,
}

impl Isa {
    fn to_cpu(self) -> Cpu {
        if self == Isa::Avx2 { Cpu::Avx2 } else { Cpu::Avx512 }
    }

    fn bytes(self) -> usize {
        32 << self as usize
    }

    fn vector_registers(self) -> usize {
        16 << self as usize
    }

    fn vector(self, element: Kind) -> Kind {
        element.vector(self.bytes()).unwrap_or(element)
    }

    fn pick(self, form: forms::Form) -> Code {
        form[self as usize]
    }

    fn has(self, form: forms::Form) -> bool {
        self.pick(form) != Code::INVALID
    }
}

pub struct Amd64Backend {
    isa: Isa,
    policy: CostPolicy,
}

impl Amd64Backend {
    pub fn new(isa: Isa, policy: CostPolicy) -> Self {
        Self { isa, policy }
    }
}

impl KernelBackend for Amd64Backend {
    type Source = LoopKernel;
    type Code = CpuKernel;

    fn estimate_cost(&self, kernel: &LoopKernel, context: LoopContext) -> Result<CostEstimate, Rejection> {
        cost_model::estimate_cost(kernel, context, self.policy)
    }

    fn compile(&self, LoopKernel { kernel, .. }: &LoopKernel) -> Result<CpuKernel, Rejection> {
        Ok(CpuKernel {
            instruction_set: self.isa.to_cpu(),
            variants: variants::compile_variants(kernel, self.isa).map_err(|error| Rejection::Unsupported(error.0))?,
            may_end_early: OperationCounts::new(kernel).may_end_early,
        })
    }
}

/// A kernel as instructions, ahead of the costly step of giving them registers.
pub struct Draft {
    machine: Machine,
    isa: Isa,
    lanes: usize,
    states: Vec<LaneState>,
    can_fail: bool,
}

impl Draft {
    /// The cheapest code for `kernel` whenever its nodes lie in `ranges`.
    pub fn new(kernel: &Kernel, ranges: &[Interval], isa: Isa) -> Result<Self, Error> {
        // A strip fills a register with dwords at least, so doubles take two, whose latencies overlap.
        let lower = |plan: &Plan, width: Width| lower::lower(kernel, plan, isa, isa.bytes() / width.bytes());
        let in_dwords = lower(&Plan::new(kernel, ranges, Width::Dword), Width::Dword)?;
        let narrow = Plan::new(kernel, ranges, Width::Word);
        if !narrow.uses(Width::Word) || kernel.loops().next().is_some() {
            return Ok(in_dwords);
        }
        let in_words = lower(&narrow, Width::Word)?;
        Ok(if in_words.is_cheaper_than(&in_dwords) { in_words } else { in_dwords })
    }

    /// A rough count of the micro-operations in an iteration.
    fn cost(&self) -> f64 {
        let slow = [Width::Dword, Width::Qword].map(|width| self.isa.pick(forms::MULTIPLY[width as usize]));
        let insts = self.machine.blocks[1..].iter().flat_map(|block| &block.insts);
        let weights = insts.map(|inst| match inst.result.map(|result| result.kind.size()) {
            _ if slow.contains(&inst.action.operation.code) => 8,
            Some(size) if size > BLOCK => 2,
            _ => 1,
        });
        f64::from(weights.sum::<u32>()) / self.lanes as f64
    }

    /// Whether it is worth preferring to `other`, whose strips may be shorter or whose ranges may be wider.
    pub fn is_cheaper_than(&self, other: &Self) -> bool {
        /// Smaller differences are within the error of the count.
        const MARGIN: f64 = 0.92;
        self.cost() < other.cost() * MARGIN
    }

    pub fn finish(mut self) -> Result<Program, Error> {
        schedule::schedule(&mut self.machine, self.isa);
        Program::new(Image::new(&self.machine, self.isa)?, self)
    }
}
