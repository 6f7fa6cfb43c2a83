//! Runtime helpers: the functions that compiled code calls for what it does not do inline.
//!
//! [`declarations`] declares each one's signature and effects, and the graph builder can call a helper only through that
//! declaration. A helper neither collects nor raises unless its effects are `Anything`, so the frame need not be
//! written before the others.

mod allocation;
mod bytes;
mod declarations;
mod frames;
mod signature;
mod strings;
mod tables;
pub mod views;

pub use allocation::allocate_struct;
pub use declarations::*;
pub use frames::poll;
pub use signature::{Allocation, Helper};
pub use strings::UNDECIDED;
