//! The JIT compiler: from type feedback to machine code, and back by deoptimization.
//!
//! The script's thread builds a graph from the tree ([`graph`]). A compiler thread optimizes it and generates code
//! ([`job`]). The script picks the result up at a later tick, so it never waits, and no other thread touches its heap.
//!
//! No import cycle spans two of these modules.

mod alias;
mod code;
mod deoptimization;
mod diagnosis;
mod emit;
mod export;
mod graph;
mod helpers;
mod ir_arithmetic;
mod job;
mod kernels;
mod options;
mod report;
mod runtime_model;
mod symbols;
mod tiering;
mod worker;

pub use emit::EmitStatus;
pub use options::{Dump, ExportOptions, Options};
pub use tiering::install;
