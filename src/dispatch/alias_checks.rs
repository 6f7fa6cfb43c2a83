//! Runtime alias checks: the order that a launch's iterations need, given the addresses of its arrays.

use crate::ir::Interval;
use crate::ir::kernel::{Access, AccessGroup, LoopKernel, MemoryAccess, Order};

/// The byte ranges of length `size` that start at each address in `starts`.
#[derive(Clone, Copy)]
struct Footprint {
    starts: Interval,
    size: i64,
}

impl Footprint {
    fn new(addresses: Interval, offset: i64, size: i64) -> Self {
        let (low, high) = (addresses.low.checked_add(offset), addresses.high.checked_add(offset));
        Self { starts: low.zip(high).map_or(Interval::FULL, |(low, high)| Interval { low, high, ..addresses }), size }
    }

    fn of_access(addresses: Interval, access: &MemoryAccess) -> Self {
        Self::new(addresses, access.offset, access.size)
    }

    /// Whether one ends before the other starts.
    fn has_disjoint_bounds(self, other: Self) -> bool {
        let ends_before = |a: Self, b: Self| a.starts.high.saturating_add(a.size) <= b.starts.low;
        ends_before(self, other) || ends_before(other, self)
    }

    /// It also recognizes footprints that interleave.
    fn is_disjoint(self, other: Self) -> bool {
        let period = i128::from(Interval::find_common_step(self.starts.step, other.starts.step).max(1));
        let phase = (i128::from(other.starts.low) - i128::from(self.starts.low)).rem_euclid(period);
        self.has_disjoint_bounds(other) || phase >= self.size.into() && phase + i128::from(other.size) <= period
    }
}

/// The addresses of the group's records in the first `count` iterations.
fn get_addresses(group: &AccessGroup, arguments: &[u64], count: i64) -> Interval {
    let first = arguments[group.parameter] as i64;
    let last = group.stride.checked_mul(count - 1).and_then(|distance| first.checked_add(distance));
    let step = group.stride.unsigned_abs();
    last.map_or(Interval::FULL, |last| Interval { low: first.min(last), high: first.max(last), step })
}

fn iter_stores(group: &AccessGroup) -> impl Iterator<Item = &MemoryAccess> {
    group.accesses.iter().filter(|access| access.writes)
}

/// The order that the stores of `writer` impose on the accesses of `other`.
fn check_pair(writer: &AccessGroup, other: &AccessGroup, arguments: &[u64], count: i64) -> Order {
    let (written, accessed) = (get_addresses(writer, arguments, count), get_addresses(other, arguments, count));
    let bounds = |group: &AccessGroup, addresses| Footprint::new(addresses, group.offset, group.size);
    if bounds(writer, written).has_disjoint_bounds(bounds(other, accessed)) {
        return Order::Any;
    }
    let distance = arguments[other.parameter].wrapping_sub(arguments[writer.parameter]) as i64;
    let pairs = iter_stores(writer).flat_map(|store| other.accesses.iter().map(move |access| (store, access)));
    let orders = pairs.map(|(store, access)| {
        if Footprint::of_access(written, store).is_disjoint(Footprint::of_access(accessed, access)) {
            Order::Any
        } else if writer.stride == other.stride {
            store.get_order(*access, distance, writer.stride)
        } else {
            Order::Scalar
        }
    });
    orders.min().unwrap_or(Order::Any)
}

/// The order that the first `count` iterations need with these `arguments`.
pub fn check_aliases(LoopKernel { kernel, alias_checks, .. }: &LoopKernel, arguments: &[u64], count: i64) -> Order {
    let (mut order, groups) = (alias_checks.static_order, &alias_checks.groups);
    for &(writer, other) in &alias_checks.pairs {
        order = order.min(check_pair(&groups[writer], &groups[other], arguments, count));
    }
    if alias_checks.gathers.is_empty() {
        return order;
    }
    let ranges = kernel.ranges(|index| Interval::exactly(arguments[index] as i64), Interval::new(0, count - 1));
    let is_independent = |&(writer, access): &(usize, Access)| {
        let read = Footprint::new(ranges[access.address.index()], access.offset.into(), access.kind.size().into());
        let written = get_addresses(&groups[writer], arguments, count);
        iter_stores(&groups[writer]).all(|store| Footprint::of_access(written, store).is_disjoint(read))
    };
    if alias_checks.gathers.iter().all(is_independent) { order } else { Order::Scalar }
}
