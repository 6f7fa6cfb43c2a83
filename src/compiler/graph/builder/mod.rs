//! [`GraphBuilder`], the context that every other part of the graph builder works on.
//!
//! Its methods neither allocate a virtual object nor create a block.

mod constants;
mod context;
mod frame_state;
mod slots;

pub use context::{Bailout, GraphBuilder, InliningDenylist, SpeculationLevel, VariantName};
