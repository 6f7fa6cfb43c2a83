//! The interface of a kernel back end: a cost model and a code generator.

use crate::ir::kernel::LoopKernel;

pub trait KernelBackend {
    /// A kernel, with whatever else its calling convention needs.
    type Source;
    type Code;

    /// The cost model. It rejects a kernel that is illegal or unprofitable on this target, without compiling it.
    fn estimate_cost(&self, kernel: &LoopKernel, context: LoopContext) -> Result<CostEstimate, Rejection>;

    /// Generates code for a kernel that the cost model accepted.
    fn compile(&self, source: &Self::Source) -> Result<Self::Code, Rejection>;
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CostPolicy {
    /// A kernel runs only where it is estimated or measured to be faster.
    IfProfitable,
    /// A kernel runs even where it is slower, so that the choice does not depend on a clock.
    Always,
}

/// What a cost model knows about a kernel's loop besides the kernel.
#[derive(Clone, Copy, Default)]
pub struct LoopContext {
    /// An inner loop has a CPU kernel without ordered sums, which a kernel for this loop would bypass.
    pub has_vectorized_inner_loop: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct CostEstimate {
    /// The smallest trip count that amortizes a launch.
    pub min_iterations: i64,
    /// Whether the kernel may be slower than the code that it replaces, so that both must be timed.
    pub needs_measurement: bool,
}

/// Why a back end generates no code for a kernel.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Rejection {
    /// The processor, or the level that was requested, has no SIMD back end.
    NoSimd,
    InnerLoopIsBetter,
    /// The ordered additions take longer than the kernel saves, or the target cannot do them.
    OrderedFloatSum,
    MostlyGathers,
    /// It holds the back end's message.
    Unsupported(String),
}
