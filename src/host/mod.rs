//! The Rust API: engines, contexts, values, conversions and the host's own types.
//!
//! Invariants:
//! - No safe host and no script can together cause undefined behaviour.
//! - Scripts run only inside `Scope::enter`, on a stack of ours. Host code runs for a script only inside
//!   `shield::run_host`, which no panic and no yield crosses.
//! - A [`Value`] is a root, and is checked against the context before it is followed. A `Raw` is neither, and is held
//!   only while no poll can run or while something else keeps it alive.

mod call;
mod context;
mod convert;
mod coroutine;
mod default_limit;
mod definitions;
mod engine;
mod environment;
mod error;
#[cfg(feature = "flame-graph")]
mod flame_graph;
mod foreign;
mod function;
mod gpu;
mod limits;
mod loan;
mod member;
mod messages;
mod modules;
mod profiling;
mod roots;
#[cfg(test)]
mod scarcity_tests;
mod scope;
mod shield;
mod task;
mod value;

// It is declared last, so that its `impl Scope` blocks are listed last in the API docs.
mod binding;

pub use binding::{Description, Dimension, Field, Keeper, MemberSite, NumberKind, RawData};
pub use context::{Context, ContextBuilder};
#[cfg(feature = "serde")]
pub use convert::Serde;
pub use convert::{Bytes, FromValue, FromValues, IntoValue, IntoValues, Variadic};
pub use coroutine::Resumed;
pub use definitions::Definitions;
pub use engine::{Emit, Engine, EngineBuilder, Stress};
pub use error::{Error, Result};
#[doc(hidden)]
pub use foreign::derived as __derived;
pub use foreign::{Class, Foreign, MapKey, MethodTable, Methods, Referent};
pub use function::{HostFunction, Parameter};
pub use gpu::Gpu;
pub use limits::Interrupter;
pub use loan::Lender;
pub use member::{Member, MemberName};
pub use scope::Scope;
pub use task::AsyncFunction;
pub use value::{Value, ValueKind};

use crate::heap::Value as Raw;
pub use crate::runtime::Status as CoroutineStatus;
pub use crate::runtime::{Deoptimization, ErrorKind, Explanation, GenericSite, HotLoop, Location, Tier};
pub use crate::runtime::{FunctionTime, LineTime, Profile, Quote, StackTime};
pub use crate::target::cpu::Cpu;
pub use crate::target::{Target, UnknownTarget};

#[cold]
fn out_of_memory() -> Error {
    Error::new(ErrorKind::Memory, "not enough memory")
}
