//! Kernels: the body of a loop as a function of its iteration number, for any target.
//!
//! An iteration has two halves. Its [`body`](Kernel::body) only reads and computes, and may *fail*. If it does not
//! fail, its [`stores`](Kernel::stores) and [`reductions`](Kernel::reductions) take effect. So a failed iteration leaves
//! no trace, and scalar code can take over at that iteration. Branches have become predicates: every operation is
//! total and always runs, and only loads, stores and failures carry a `when`.
//!
//! Whoever launches a range of iterations promises that:
//!
//! - no iteration reads or writes a byte that an earlier one writes, or reads one that it writes itself expecting
//!   the new value;
//! - a load is safe whenever its `when` holds and no `Fail` before it in the same iteration has fired;
//! - the bytes between two such loads from the same `address`, in any iterations, may be read too, provided that the
//!   address is linear in the iteration number;
//! - no load from a linear address owes its safety to a `Fail` that tests only constants and loads from stepping
//!   addresses.
//!
//! A back end may fail an iteration for reasons of its own, since scalar code then runs it.

mod build;
mod dependence;
#[cfg(test)]
mod evaluate;
mod launch;
mod print;
#[cfg(test)]
pub mod random;
mod ranges;
mod reduce;

use std::ops::Index;

use smallvec::SmallVec;

use super::{BinaryOp, CompareOp, MemoryKind, Type, UnaryOp};
pub use build::KernelBuilder;
pub use dependence::{AccessGroup, AliasChecks, MemoryAccess, Order};
pub use launch::{LaunchSite, LoopKernel, OrderedSums, Term};
pub use reduce::{Reduction, Rule};

/// Names a node. A node's operands have smaller ids than it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Id(u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The bytes at `address + offset`, which need not be aligned.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Access {
    pub kind: MemoryKind,
    pub address: Id,
    pub offset: i32,
}

/// How a node is computed. The operations mean what they do in scalar IR.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Expr {
    /// Raw bits. A `Bool` is 0 or 1.
    Constant(u64),
    /// An argument of the launch, which is the same in every iteration.
    Parameter(usize),
    /// The iteration's number, counted from 0.
    Iteration,
    Unary(UnaryOp, Id),
    Binary(BinaryOp, Id, Id),
    Compare(CompareOp, Id, Id),
    Select {
        condition: Id,
        if_true: Id,
        if_false: Id,
    },
    /// Reads memory only if `when` holds. Otherwise the result is unspecified.
    Load {
        access: Access,
        when: Id,
    },
    /// `value`, which is below `limit` (unsigned) whenever the result matters. It bounds what a load can reach.
    Bounded {
        value: Id,
        limit: Id,
    },
    /// Defined by a loop's [`Carried`].
    Carried,
    /// Defined by a loop's [`LoopResult`].
    Result,
}

impl Expr {
    pub fn operands(self) -> SmallVec<Id, 3> {
        match self {
            Self::Constant(_) | Self::Parameter(_) | Self::Iteration | Self::Carried | Self::Result => SmallVec::new(),
            Self::Unary(_, a) => [a].into(),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Bounded { value: a, limit: b } => [a, b].into(),
            Self::Select { condition, if_true, if_false } => [condition, if_true, if_false].into(),
            Self::Load { access, when } => [access.address, when].into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub expr: Expr,
    /// `I64`, `F64` or `Bool`.
    pub ty: Type,
    /// That of the scalar instruction that it was made from.
    pub origin: u32,
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// Computes a node. Every node but a loop's own has one such statement, ahead of its uses.
    Let(Id),
    /// The iteration fails if `when` holds.
    Fail {
        when: Id,
    },
    /// The iteration fails if the 64-bit word at this address, which another thread may write, is not zero.
    /// The address is the same in every iteration.
    Poll {
        address: Id,
    },
    Loop(Loop),
}

/// An inner loop. If `enter` holds, its body runs once and then again for as long as `repeat` holds.
#[derive(Clone, Debug)]
pub struct Loop {
    pub enter: Id,
    pub carried: Vec<Carried>,
    pub body: Vec<Statement>,
    pub repeat: Id,
    /// The only way out for the body's nodes.
    pub results: Vec<LoopResult>,
}

/// A node that is `initial` on a loop's first trip, and on each later one what `next` was on the trip before.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub id: Id,
    pub initial: Id,
    pub next: Id,
    /// A node from outside the loop. If there is one, `id` stays between `initial` and it.
    pub last: Option<Id>,
}

/// A node that is what `value` was on the loop's last trip. It is unspecified if the loop was not entered.
#[derive(Clone, Copy, Debug)]
pub struct LoopResult {
    pub id: Id,
    pub value: Id,
}

/// Writes `value` if `when` holds. The stores of one iteration never overlap.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    pub access: Access,
    pub value: Id,
    pub when: Id,
    pub origin: u32,
}

#[derive(Clone, Default, Debug)]
pub struct Kernel {
    /// The types of the arguments. Each is passed as 64 raw bits.
    pub parameters: Vec<Type>,
    nodes: Vec<Node>,
    pub body: Vec<Statement>,
    /// Their addresses are [`linear`](Kernel::linear).
    pub stores: Vec<Store>,
    pub reductions: Vec<Reduction>,
    /// That of the loop.
    pub origin: u32,
}

impl Index<Id> for Kernel {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Kernel {
    /// Every node, operands first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + ExactSizeIterator + use<> {
        (0..self.nodes.len() as u32).map(Id)
    }

    pub fn constant(&self, id: Id) -> Option<u64> {
        match self[id].expr {
            Expr::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// The parameter and the stride, if `address` is `parameter + iteration * stride`.
    pub fn linear(&self, address: Id) -> Option<(usize, i64)> {
        let (base, stride) = match self[address].expr {
            Expr::Binary(BinaryOp::Add, base, scaled) => match self[scaled].expr {
                Expr::Iteration => (base, 1),
                Expr::Binary(BinaryOp::Mul, index, stride) if self[index].expr == Expr::Iteration => {
                    (base, self.constant(stride)? as i64)
                }
                _ => return None,
            },
            _ => (address, 0),
        };
        match self[base].expr {
            Expr::Parameter(index) => Some((index, stride)),
            _ => None,
        }
    }

    /// Every statement, in order, with each loop ahead of its body.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let mut pending: Vec<&Statement> = self.body.iter().rev().collect();
        std::iter::from_fn(move || {
            let statement = pending.pop()?;
            if let Statement::Loop(inner) = statement {
                pending.extend(inner.body.iter().rev());
            }
            Some(statement)
        })
    }

    /// Every inner loop, outer ones first.
    pub fn loops(&self) -> impl Iterator<Item = &Loop> {
        self.statements().filter_map(|statement| match statement {
            Statement::Loop(inner) => Some(inner),
            _ => None,
        })
    }

    /// The nodes that statements, reductions and stores use, apart from the values that are stored.
    pub fn roots(&self) -> Vec<Id> {
        let mut roots: Vec<Id> = self.stores.iter().flat_map(|store| [store.when, store.access.address]).collect();
        for statement in self.statements() {
            match statement {
                Statement::Let(_) => {}
                Statement::Fail { when: id } | Statement::Poll { address: id } => roots.push(*id),
                Statement::Loop(inner) => {
                    roots.extend([inner.enter, inner.repeat]);
                    roots.extend(inner.carried.iter().flat_map(|carried| [carried.initial, carried.next]));
                    roots.extend(inner.results.iter().map(|result| result.value));
                }
            }
        }
        for reduction in &self.reductions {
            match reduction {
                Reduction::Fold { value, .. } => roots.push(*value),
                Reduction::Pick { when, values, .. } => roots.extend(values.iter().chain([when])),
            }
        }
        roots
    }

    /// Whether some `Fail` tests what differs between iterations. The others, such as the bounds of an inner loop that
    /// is the same in all, say nothing of any one iteration's addresses.
    pub fn fails_by_iteration(&self) -> bool {
        let mut varies: Vec<bool> = self.ids().map(|id| self[id].expr == Expr::Iteration).collect();
        let mut sources: Vec<_> = self.ids().map(|id| self[id].expr.operands()).collect();
        for inner in self.loops() {
            inner
                .carried
                .iter()
                .for_each(|carried| sources[carried.id.index()] = [carried.initial, carried.next].into());
            inner
                .results
                .iter()
                .for_each(|result| sources[result.id.index()] = [result.value, inner.enter, inner.repeat].into());
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (index, sources) in sources.iter().enumerate() {
                if !varies[index] && sources.iter().any(|source| varies[source.index()]) {
                    (varies[index], has_changed) = (true, true);
                }
            }
        }
        self.statements().any(|statement| matches!(statement, Statement::Fail { when } if varies[when.index()]))
    }
}
