//! Inlining: the policy, and the frames of inlined calls.

mod base_case;
mod inline;
mod policy;
mod protected;

pub use base_case::split_off_base_case;
pub use inline::inline_call;
pub use policy::{find_base_case, find_inlinable, find_proto, is_near_base_case, should_inline};
pub use protected::check_body;
pub use protected::inline_protected_call;
