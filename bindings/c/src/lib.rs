//! Trufa's C API: handles and status codes over the Rust API, with no rules of its own.
//!
//! The doc comments of public items become `include/trufa.h`, so they speak C.
//!
//! Invariants:
//! - No panic leaves a function.
//! - A handle is checked before it is followed, so one that is null, stale or another context's is an error.
//! - At most one `&mut Scope` to a context is in use: it is taken for each call, and put back for each callback.

#![allow(clippy::missing_safety_doc, reason = "the contract is C's, and the header's opening states it")]

mod arguments;
mod calls;
mod context;
mod data;
mod messages;
mod mods;
mod registry;
mod status;
mod trace;
mod value;
