//! Code generators. Each reads the IR and knows nothing of Lua.
//!
//! `scalar` compiles functions. `amd64`, `ptx` and `llvm` compile kernels, as implementations of [`KernelBackend`].

mod amd64;
pub mod cpu;
pub mod disassembly;
mod kernel;
pub mod llvm;
pub mod origins;
pub mod ptx;
pub mod scalar;

pub use kernel::{CostEstimate, CostPolicy, KernelBackend, LoopContext, Rejection};

use crate::ir::kernel::LoopKernel;
use crate::target::cpu::Cpu;

/// A back end whose code this process runs.
pub type JitBackend<Code> = Box<dyn KernelBackend<Source = LoopKernel, Code = Code>>;

/// The kernel back ends of one JIT compilation. Each is independent of the other.
pub struct Backends {
    pub cpu: Option<JitBackend<cpu::CpuKernel>>,
    pub gpu: Option<JitBackend<ptx::Program>>,
}

impl Backends {
    pub fn is_empty(&self) -> bool {
        self.cpu.is_none() && self.gpu.is_none()
    }
}

/// The registry of back ends. `cpu` is capped at the level of this processor, and `gpu_policy` is `None` if the GPU is
/// off.
pub fn select_backends(cpu: Cpu, cpu_policy: CostPolicy, gpu_policy: Option<CostPolicy>) -> Backends {
    Backends {
        cpu: match cpu.min(Cpu::detect()) {
            Cpu::Baseline => None,
            Cpu::Avx2 => Some(Box::new(amd64::Amd64Backend::new(amd64::Isa::Avx2, cpu_policy))),
            Cpu::Avx512 => Some(Box::new(amd64::Amd64Backend::new(amd64::Isa::Avx512, cpu_policy))),
        },
        gpu: gpu_policy.map(|policy| Box::new(ptx::PtxBackend::new(policy)) as _),
    }
}
