//! Kernels as PTX, and the devices that run it.
//!
//! One thread runs one iteration, or every so-manyth if the kernel reduces. A kernel goes on computing the host's
//! addresses, and each load moves its address to where the launcher put those bytes, so a pointer that is only data
//! keeps its value. Every float operation names its rounding, which forbids the assembler to fuse it with another.

mod arithmetic;
mod assembler;
pub mod cost_model;
pub mod cuda;
mod device;
mod instruction;
mod interface;
mod lower;
mod memory;
#[cfg(any(test, feature = "gpu-simulator"))]
pub mod simulator;
#[cfg(test)]
pub mod tests;

pub use assembler::{Entry, Module};
pub use device::{Device, Failure, Placement, THREADS_PER_BLOCK};
pub use instruction::Parameter;
pub use interface::{Alignment, Delivery, Interface, Read, Site, Variant};
use lower::lower;

use super::{CostEstimate, CostPolicy, KernelBackend, LoopContext, Rejection};
use crate::ir::kernel::{Kernel, LoopKernel};

pub struct PtxBackend {
    policy: CostPolicy,
}

impl PtxBackend {
    pub fn new(policy: CostPolicy) -> Self {
        Self { policy }
    }
}

impl KernelBackend for PtxBackend {
    type Source = LoopKernel;
    type Code = Program;

    fn estimate_cost(&self, kernel: &LoopKernel, _: LoopContext) -> Result<CostEstimate, Rejection> {
        cost_model::estimate_cost(kernel, self.policy)
    }

    fn compile(&self, source: &LoopKernel) -> Result<Program, Rejection> {
        Ok(Program::new(source.kernel.clone()))
    }
}

/// A kernel for the device. Its PTX depends on the alignment and the placement of the arrays, so a module is generated
/// only when a launch supplies those.
pub struct Program {
    kernel: Kernel,
    interface: Interface,
}

impl Program {
    pub fn new(kernel: Kernel) -> Self {
        Self { interface: Interface::new(&kernel), kernel }
    }

    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    pub fn generate_module(&self, variant: &Variant) -> Module {
        lower(&self.kernel, &self.interface, variant)
    }

    /// The PTX for arrays in host memory.
    pub fn generate_listing(&self) -> String {
        self.generate_module(&self.interface.usual_variant()).to_string()
    }
}
