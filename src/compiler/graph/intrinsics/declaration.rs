//! A row of the table of intrinsics.

use std::ops::RangeInclusive;

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::finish_with_results;
use crate::compiler::graph::decline::{Declined, Lowering, require};
use crate::compiler::graph::value::AbstractValue;

/// The upper bound of an argument count that has none.
pub(super) const ANY: usize = usize::MAX;

type Lower<T> = fn(&mut GraphBuilder, &[AbstractValue]) -> Lowering<T>;

enum Implementation {
    /// It returns the call's only result.
    Value(Lower<AbstractValue>),
    /// It finishes the node on each path.
    Node(Lower<()>),
}

/// A library function that the compiler knows.
pub struct Intrinsic {
    /// The name that the standard library gives the builtin, such as `math.floor`.
    pub(super) name: &'static str,
    /// The argument counts that `implementation` accepts.
    arity: RangeInclusive<usize>,
    implementation: Implementation,
}

impl Intrinsic {
    /// An intrinsic with one result, which `lower` returns.
    pub(super) const fn value(name: &'static str, arity: RangeInclusive<usize>, lower: Lower<AbstractValue>) -> Self {
        Self { name, arity, implementation: Implementation::Value(lower) }
    }

    /// An intrinsic for which `lower` delivers the results.
    pub(super) const fn node(name: &'static str, arity: RangeInclusive<usize>, lower: Lower<()>) -> Self {
        Self { name, arity, implementation: Implementation::Node(lower) }
    }

    /// A function that is always called, but directly: its call sites guard on its identity.
    pub(super) const fn direct_call(name: &'static str) -> Self {
        Self::node(name, 0..=ANY, |_, _| Err(Declined))
    }

    /// Finishes the call node being lowered. Declines if the function must be called.
    pub fn lower(&self, graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering {
        require(self.arity.contains(&arguments.len()))?;
        match self.implementation {
            Implementation::Value(lower) => {
                let result = lower(graph, arguments)?;
                finish_with_results(graph, &[result])
            }
            Implementation::Node(lower) => lower(graph, arguments),
        }
    }
}
