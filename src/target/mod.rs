//! Instruction sets, their C data layouts, and the kinds of value that machine code works on.

pub mod cpu;
#[cfg(feature = "jit")]
pub mod kind;

mod data_layout;
mod export;
mod isa;

pub use data_layout::ByteOrder;
pub use export::{Machine, Target, UnknownTarget};
pub use isa::{BranchOrigin, Category, Isa};
