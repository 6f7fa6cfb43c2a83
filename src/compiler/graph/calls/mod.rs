//! Lowering of calls, generic `for` loops and returns, and the generic path of any node.

mod callee;
mod generic;
mod iterate;
mod outgoing;
mod returns;

pub use callee::{is_worth_knowing, lower_call};
pub use generic::{emit_generic_path, has_generic_path};
pub use iterate::{lower_iterate, lower_iterate_enter, lower_iterate_test};
pub use returns::lower_return;
