//! The graph builder: SSA from a function's tree and its type feedback, for a call or for on-stack replacement (OSR).
//!
//! It interprets the nodes abstractly, in order. Each slot holds an SSA pair with a known set of types, or an object
//! that has not been allocated. Inlined frames are laid out in slots exactly as the interpreter's would be.
//!
//! Each module imports only from those before it:
//!
//! | Module | Owns |
//! |---|---|
//! | [`type_set`], [`value`], [`state`] | abstract values, and the abstract state at one point |
//! | [`emitter`] | IR for the runtime's data structures, and calls of runtime helpers |
//! | [`builder`] | the context that the modules below share: the current state, frames, constants and guards |
//! | [`escape`] | escape analysis: virtual objects and their materialization |
//! | [`control`] | paths, joins, branches and speculative checks |
//! | [`inlining`] | the inlining policy, and inlined frames |
//! | [`foreign`] | native data, the host's containers, and direct calls of C and of the host |
//! | [`lowering`] | Lua's operators, tables and variables |
//! | [`intrinsics`] | library functions that compile to instructions |
//! | [`calls`] | call sites, returns and the generic path |
//! | [`loops`] | loop headers, peeling, unrolling and versioning |
//! | [`walk`], [`entry`] | the order of the nodes, and the start of the graph |
//!
//! Invariants:
//! - A node's guards come before its side effects. A failed guard resumes at the last *checkpoint*, the first node after
//!   the most recent side effect, so the interpreter repeats only pure work.
//! - Before anything that can collect, raise or run Lua, every slot is written to the frame.
//! - A lowering may decline only before its first side effect. See [`decline`].
//! - Constants are weak. The code is invalidated when one dies or when a watchpoint on it fires.

mod builder;
mod calls;
mod control;
mod decline;
mod emitter;
mod entry;
mod escape;
mod foreign;
mod inlining;
mod intrinsics;
mod loops;
mod lowering;
mod state;
mod type_set;
mod value;
mod walk;

pub use builder::{Bailout, InliningDenylist};
pub use entry::{EntryKind, build};
