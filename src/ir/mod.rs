//! The compiler's intermediate form: a control-flow graph in SSA with block parameters.
//!
//! It knows nothing of Lua's heap. A Lua value is two integers, a tag and a payload.
//!
//! Three rules let passes move code without knowing what it means:
//!
//! - A pure operation is total. It may run anywhere its operands are available.
//! - A load is safe wherever its address and its `proof` are available. The proof is a token made by the guards
//!   and branches that justify the load. Nothing else holds a load back, not even an address that is a block
//!   parameter, since a parameter may be replaced by its only argument.
//! - Taking an exit is always correct, so a guard may fail more often than it has to, and never less.

mod builder;
mod cfg;
mod fold;
mod function;
mod interval;
pub mod kernel;
mod loops;
mod memory;
mod op;
mod print;
mod ranges;
mod simplify;
#[cfg(test)]
pub mod testing;
mod verify;

pub use builder::Builder;
pub use cfg::Cfg;
pub use function::{Block, Edge, Exit, Function, HOISTED, Hint, Terminator, Type, Value};
pub use interval::Interval;
pub use loops::{Counter, Loop, LoopForest};
pub use memory::{Alias, AliasSet, Effects, MemoryKind, Place};
pub use op::{BinaryOp, Call, ColdCall, CompareOp, Op, UnaryOp};
pub use ranges::{Point, Ranges};
