//! The result of lowering a node, or a part of one.
//!
//! A lowering that does not cover a case *declines*. The node's next alternative is then tried on the same path, and
//! its generic path last. Both repeat the whole node, so declining is correct only before the node's first side effect.
//! [`AbstractState::assert_node_is_repeatable`](super::state::AbstractState::assert_node_is_repeatable) checks that
//! wherever a node is retried.

/// The lowering does not cover this case, and has had no side effect. It may have emitted checks and pure instructions.
#[derive(Clone, Copy, Debug)]
pub struct Declined;

pub type Lowering<T = ()> = Result<T, Declined>;

/// Declines unless `condition` is true.
pub fn require(condition: bool) -> Lowering {
    if condition { Ok(()) } else { Err(Declined) }
}

pub trait OrDecline<T> {
    /// Declines if there is no value.
    fn or_decline(self) -> Lowering<T>;
}

impl<T> OrDecline<T> for Option<T> {
    fn or_decline(self) -> Lowering<T> {
        self.ok_or(Declined)
    }
}
