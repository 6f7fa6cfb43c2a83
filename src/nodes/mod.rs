//! The self-specializing tree.
//!
//! The tree is threaded. A function's nodes lie in the order of evaluation, children before their parent; each leaves
//! its result in a frame slot and jumps to its successor. So there is nothing to root but slots, and a frame can be
//! resumed at any node, which is all that deoptimization needs.
//!
//! Each node holds a function pointer, and rewrites itself by swapping it. It starts at [`node::respecialize`], which
//! records what it meets, picks the narrowest *case* that covers all that it has recorded, and runs the node's
//! *general* form. A case that does not apply goes there again. Records only grow, so nodes settle.
//! Each case is typed by the [`kind`] of node that it can run, and reaches its frame through [`at::At`].
//!
//! [`general`] runs any one node without rewriting it and returns the next. Compiled code uses it for what it does not
//! specialize. So does [`instrument`], for the frames of a thread that has a debug hook.

mod arithmetic;
mod at;
mod call;
mod compare;
mod data;
mod element;
mod forms;
mod instrument;
mod kind;
mod load;
mod loops;
mod lower;
mod member;
pub mod naming;
mod node;
mod op;
mod print;
mod profile;
mod proto;
mod snapshot;
mod source;
mod table;
mod variable;
mod word;

pub use call::finish_call;
pub use instrument::{fire_return, set_hook};
pub use load::{instantiate, load, strip};
pub use node::{Node, general, run};
pub use op::{Comparison, Op, Operand, Owner, Run, Slot, Target, Wanted, for_slot};
pub use profile::{Bias, Callee, Lengths, Overload, Profile, seen};
pub use proto::{Proto, ProtoRef, Tree, interpret_after_poll};
pub use source::Source;
