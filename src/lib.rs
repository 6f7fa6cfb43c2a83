//! Trufa is an embeddable Lua 5.4 runtime whose scripts work in place on the host's own structs.
//!
#![doc = include_str!("../docs/embedding.md")]
#![warn(missing_docs)]
#![cfg_attr(not(feature = "jit"), allow(dead_code, unused_imports, reason = "the lower layers serve the compiler too"))]

mod arithmetic;
#[cfg(feature = "jit")]
mod backend;
#[cfg(feature = "jit")]
mod compiler;
#[cfg(feature = "jit")]
mod dispatch;
mod heap;
mod host;
mod interop;
#[cfg(feature = "jit")]
mod ir;
mod nodes;
mod numeral;
#[cfg(feature = "jit")]
mod optimizer;
mod platform;
mod pointer;
mod runtime;
mod sanitizer;
mod scarcity;
mod stdlib;
mod subscriber;
mod syntax;
mod target;
mod types;
mod unicode;
#[cfg(feature = "jit")]
mod vectorizer;

// The derived code names the crate.
#[cfg(test)]
extern crate self as trufa;

pub use host::*;
#[doc(hidden)]
pub use platform::fork::{GlobalMutex, PerProcess};
#[doc(hidden)]
pub use platform::threads::spawn_background;
pub use trufa_derive::{Foreign, methods};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/host-types.md")]
struct HostTypesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/mods.md")]
struct ModsPage;
