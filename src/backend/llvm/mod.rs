//! Kernels as LLVM's textual IR with a C header, for machines that this process does not run on.
//!
//! The text needs nothing of Trufa, and Trufa needs nothing of LLVM but an `llc` to run if assembly is wanted.
//!
//! - Each float operation is one instruction without fast-math flags, which LLVM neither fuses nor reorders.
//! - Memory holds the bytes that it would in the script: a kernel's loads and stores are little-endian on any target.
//! - No instruction gives poison or traps, whatever its operands.

mod entry;
mod header;
mod llc;
mod lower;
#[cfg(test)]
mod tests;

use entry::module;
use header::header;
pub use header::identifier;
pub use llc::Llc;

use super::{CostEstimate, KernelBackend, LoopContext, Rejection};
use crate::ir::Type;
use crate::ir::kernel::{Id, Kernel, LoopKernel, Order};
use crate::target::{Machine, Target};

/// How many work-items a group has on a GPU.
const GROUP_SIZE: usize = 256;

pub struct LlvmBackend<'a> {
    pub target: &'a Target,
}

/// The contents of a kernel's `.ll` and `.h` files.
pub struct SourceFiles {
    pub module: String,
    pub header: String,
}

impl KernelBackend for LlvmBackend<'_> {
    type Source = Export;
    type Code = SourceFiles;

    /// The C caller decides when to run a kernel, so every legal one is accepted.
    fn estimate_cost(&self, kernel: &LoopKernel, _: LoopContext) -> Result<CostEstimate, Rejection> {
        if !kernel.sums.is_empty() {
            Err(Rejection::OrderedFloatSum)
        } else if kernel.alias_checks.static_order == Order::Vector && self.target.is_gpu() {
            Err(Rejection::Unsupported("an iteration reads what a later one assigns".into()))
        } else {
            Ok(CostEstimate::default())
        }
    }

    fn compile(&self, export: &Export) -> Result<SourceFiles, Rejection> {
        let has_floats = |kernel: &Kernel| kernel.ids().any(|id| kernel[id].ty == Type::F64);
        if matches!(self.target.machine, Machine::R600(_)) && (has_floats(&export.setup) || has_floats(&export.kernel))
        {
            let message = "it computes with floats, which are doubles in Lua, and LLVM has no doubles for R600";
            return Err(Rejection::Unsupported(message.into()));
        }
        Ok(SourceFiles { module: module(export, self.target), header: header(export, self.target) })
    }
}

/// A loop with all that C needs to call it.
pub struct Export {
    /// The entry point. It and every other name here is an [`identifier`], and no two are the same.
    pub name: String,
    /// The lines that open both files.
    pub about: Vec<String>,
    /// C declarations of the records that the loop works on.
    pub declarations: String,
    pub parameters: Vec<Parameter>,
    /// Runs once, on the parameters. If it fails then no iteration runs.
    pub setup: Kernel,
    /// The nodes of `setup` that hold the number of iterations, and the kernel's arguments.
    pub count: Id,
    pub arguments: Vec<Id>,
    pub kernel: Kernel,
    /// For each word of the kernel's state, the variable that it is, if any. A pick's last word is none.
    pub state: Vec<Option<Parameter>>,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub about: String,
}

/// What a parameter is in C.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Integer,
    Float,
    Bool,
    /// With the alignment that the caller promises.
    Pointer(u64),
}

impl Kind {
    /// What it is in a kernel.
    pub fn ty(self) -> Type {
        match self {
            Kind::Integer | Kind::Pointer(_) => Type::I64,
            Kind::Float => Type::F64,
            Kind::Bool => Type::Bool,
        }
    }
}

impl Export {
    /// The variables that a work-item is told the first values of: those that a pick may leave as they are.
    fn picked(&self) -> impl Iterator<Item = (usize, &Parameter)> {
        let picks = self.kernel.state_layout().map(|(_, words)| words).filter(|words| words.len() > 1);
        picks.flatten().filter_map(|word| Some((word, self.state[word].as_ref()?)))
    }
}
