//! The calls of [`Scope`](super::Scope) that exist for bindings to other languages, such as those for C and Python.
//!
//! A Rust host knows its types at compile time and has no collector or interpreter stack of its own, so it needs none of
//! them. The documentation of each `impl` block here starts with "For language bindings".

mod call;
mod collection;
mod member;
mod memory;
mod types;

pub use member::MemberSite;
pub use memory::{Dimension, Keeper, RawData};
pub use types::{Description, Field, NumberKind};
