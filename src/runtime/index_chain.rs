//! The traversal of an `__index` or `__newindex` chain.
//!
//! [`walk_index_chain`] is generic over the representation of a receiver. The generic path runs it on values, an
//! inline cache runs it to record the shapes to guard, and the JIT compiler runs it on abstract values to emit IR.

use std::ops::ControlFlow;

use crate::heap::{Value, tag};

/// The maximum number of receivers in a chain, as in `lua5.4`.
pub const MAX_CHAIN_LENGTH: usize = 2000;

/// The meaning of a receiver's `__index` or `__newindex` metavalue.
#[derive(Clone, Copy)]
pub enum ChainLink<Receiver> {
    /// There is no metavalue.
    End,
    /// The access calls this function.
    Call(Value),
    /// The access is repeated on this receiver.
    Next(Receiver),
}

impl ChainLink<Value> {
    #[inline(always)]
    pub fn classify(metavalue: Value) -> Self {
        match metavalue.tag() {
            tag::NIL => ChainLink::End,
            tag::FUNCTION => ChainLink::Call(metavalue),
            _ => ChainLink::Next(metavalue),
        }
    }
}

/// How a traversal ended.
pub enum ChainEnd<Receiver, Output> {
    /// A callback returned `Break` with this output.
    Break(Output),
    /// This receiver lacks the key and has no metavalue.
    Absent(Receiver),
    /// `receiver` lacks the key, and its metavalue is `function`.
    Call { function: Value, receiver: Receiver },
    /// The chain has more than `max_length` receivers.
    TooLong,
}

/// Visits `receiver` and each receiver that it delegates to.
///
/// `access` performs the raw access on one receiver, and returns `Continue` if the key is absent. Only then does
/// `get_link` look up that receiver's metavalue. Both get `context`, the receiver, and its zero-based depth.
#[inline(always)]
pub fn walk_index_chain<Context, Receiver: Copy, Output>(
    context: &mut Context,
    mut receiver: Receiver,
    max_length: usize,
    mut access: impl FnMut(&mut Context, Receiver, usize) -> ControlFlow<Output>,
    mut get_link: impl FnMut(&mut Context, Receiver, usize) -> ControlFlow<Output, ChainLink<Receiver>>,
) -> ChainEnd<Receiver, Output> {
    for depth in 0..max_length {
        if let ControlFlow::Break(output) = access(context, receiver, depth) {
            return ChainEnd::Break(output);
        }
        match get_link(context, receiver, depth) {
            ControlFlow::Break(output) => return ChainEnd::Break(output),
            ControlFlow::Continue(ChainLink::End) => return ChainEnd::Absent(receiver),
            ControlFlow::Continue(ChainLink::Call(function)) => return ChainEnd::Call { function, receiver },
            ControlFlow::Continue(ChainLink::Next(next)) => receiver = next,
        }
    }
    ChainEnd::TooLong
}
