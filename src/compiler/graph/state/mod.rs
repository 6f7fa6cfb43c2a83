//! The abstract state, as plain data. Nothing here emits IR.

mod abstract_state;
mod frame;

pub use abstract_state::{AbstractSlot, AbstractState, Checkpoint, PendingResults, VirtualObject};
pub use frame::{AbstractFrame, BaseCase, CallKind, Partition, Path, find_loops};
