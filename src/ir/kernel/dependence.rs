//! Memory dependences between iterations, at byte granularity.
//!
//! The vectorizer resolves those within one array at compile time. Those that depend on the arrays' addresses are
//! described by [`AliasChecks`], which the dispatcher evaluates at each launch.

use super::Access;

/// The weakest ordering of iterations that preserves their dependences. A greater value permits more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub enum Order {
    /// One iteration at a time.
    Scalar,
    /// Vector iterations in sequence: an iteration may read what a later one overwrites.
    Vector,
    #[default]
    Any,
}

/// The bytes that each iteration reads or writes, relative to the address of its record.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct MemoryAccess {
    pub offset: i64,
    pub size: i64,
    pub writes: bool,
    /// The number of stores that precede it in an iteration.
    pub position: usize,
}

impl MemoryAccess {
    /// The order that this store imposes on `other`, whose records are `distance` bytes higher and have the same
    /// `stride`.
    pub fn get_order(self, other: Self, distance: i64, stride: i64) -> Order {
        let ahead = distance.wrapping_add(other.offset - self.offset);
        // Reflecting the addresses reduces a negative stride to a positive one.
        let ahead = if stride < 0 { (self.size - other.size).wrapping_sub(ahead) } else { ahead };
        let (stride, follows_store) = (stride.abs(), other.position > self.position);
        let phase = ahead.rem_euclid(stride);
        if phase >= self.size && phase + other.size <= stride {
            Order::Any
        } else if other.writes || ahead < if follows_store { self.size } else { self.size - stride } {
            Order::Scalar
        } else if ahead <= stride - other.size {
            Order::Any
        } else {
            Order::Vector
        }
    }
}

/// The accesses to the records at `arguments[parameter] + iteration * stride`.
#[derive(Clone, Debug)]
pub struct AccessGroup {
    pub parameter: usize,
    pub stride: i64,
    pub accesses: Vec<MemoryAccess>,
    /// The offset of the first byte that is accessed, and the size up to the last.
    pub offset: i64,
    pub size: i64,
}

impl AccessGroup {
    pub fn new(parameter: usize, stride: i64, accesses: Vec<MemoryAccess>) -> Self {
        let offset = accesses.iter().map(|access| access.offset).min().unwrap_or(0);
        let end = accesses.iter().map(|access| access.offset + access.size).max().unwrap_or(1);
        Self { parameter, stride, accesses, offset, size: end - offset }
    }
}

/// The runtime alias checks of a kernel.
#[derive(Clone, Default, Debug)]
pub struct AliasChecks {
    /// The order that compile-time dependences permit.
    pub static_order: Order,
    pub groups: Vec<AccessGroup>,
    /// The indices of a group with stores, and of another group that may alias it.
    pub pairs: Vec<(usize, usize)>,
    /// The index of a group with stores, and a gather that may alias it.
    pub gathers: Vec<(usize, Access)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer from trying every pair of iterations.
    fn get_order_by_enumeration(store: MemoryAccess, other: MemoryAccess, distance: i64, stride: i64) -> Order {
        let meets = |later: i64| {
            let start = distance + other.offset + later * stride;
            start < store.offset + store.size && store.offset < start + other.size
        };
        let (earlier, same, later) = ((-40..0).any(meets), meets(0), (1..40).any(meets));
        if later || other.writes && (earlier || same) || same && other.position > store.position {
            Order::Scalar
        } else if earlier {
            Order::Vector
        } else {
            Order::Any
        }
    }

    #[test]
    fn order_matches_trying_every_pair_of_iterations() {
        for (stride, size, other_size) in [(4, 4, 4), (8, 4, 2), (-8, 4, 2), (13, 1, 8), (-13, 8, 1), (2, 2, 8)] {
            for (writes, position) in [(false, 0), (false, 1), (true, 1)] {
                let store = MemoryAccess { offset: 1, size, writes: true, position: 0 };
                let other = MemoryAccess { offset: 3, size: other_size, writes, position };
                for distance in -30..30 {
                    let expected = get_order_by_enumeration(store, other, distance, stride);
                    assert_eq!(store.get_order(other, distance, stride), expected, "{stride} {other:?} {distance}");
                }
            }
        }
    }
}
