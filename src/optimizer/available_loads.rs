//! What memory is known to hold at a point, and what a loop may write.

use crate::ir::{Alias, AliasSet, Builder, Function, Loop, MemoryKind, Op, Place, Type, Value};

/// How many places are remembered at once. More values than this would not stay in registers anyway.
const PLACES_TRACKED: usize = 64;
/// A loop with more stores than this is taken to write the whole of their aliases.
const STORES_TRACKED: usize = 64;

/// Whether a value in one place can be turned into what a load of the other gives.
pub fn holds_same(a: &Place, b: &Place) -> bool {
    a.is_same_memory(b) && (a.kind == MemoryKind::F32) == (b.kind == MemoryKind::F32)
}

/// Everything that a loop may write.
#[derive(Default)]
pub struct Writes {
    whole: AliasSet,
    places: Vec<Place>,
}

impl Writes {
    /// `rename` gives the current name of an address.
    pub fn of(function: &Function, the_loop: &Loop, rename: impl Fn(Value) -> Value) -> Self {
        let mut writes = Self::default();
        for &inst in the_loop.blocks.iter().flat_map(|&block| &function[block].insts) {
            match *function.op(inst) {
                Op::Store { place, .. } if writes.places.len() < STORES_TRACKED => {
                    writes.places.push(Place { address: rename(place.address), ..place });
                }
                ref op => writes.whole = writes.whole.union(op.writes()),
            }
        }
        writes
    }

    /// Whether the loop writes the bytes of `place` only by storing to exactly that place.
    pub fn only_replaces(&self, place: &Place) -> bool {
        let is_exact = |written: &Place| !written.may_overlap(place) || holds_same(written, place);
        !self.whole.contains(place.alias) && self.places.iter().all(is_exact)
    }

    /// `place` has an address that does not change in the loop.
    pub fn may_change(&self, place: &Place) -> bool {
        self.whole.contains(place.alias) || self.places.iter().any(|written| written.may_overlap(place))
    }
}

/// `place` holds the low bytes of `value`, or for `F32` its rounding.
#[derive(Clone, Copy, PartialEq)]
pub struct Held {
    pub place: Place,
    pub value: Value,
    /// The store that put it there, unless it was loaded.
    pub store: Option<Value>,
}

impl Held {
    /// Emits what a load of `kind` would give.
    pub fn as_loaded(&self, b: &mut Builder, kind: MemoryKind) -> Value {
        match (b.ty(self.value), kind.ty()) {
            (Type::I64, Type::F64) => b.bits_to_float(self.value),
            (Type::F64, Type::I64) => b.float_to_bits(self.value),
            _ => b.narrow(kind, self.value),
        }
    }
}

#[derive(Clone, Default)]
pub struct Available(Vec<Held>);

impl Available {
    pub fn find(&self, place: &Place) -> Option<Held> {
        let is_current = |held: &Held| held.store.is_some() || [0, place.part].contains(&held.place.part);
        self.0.iter().rev().find(|held| holds_same(&held.place, place) && is_current(held)).copied()
    }

    pub fn remember(&mut self, held: Held) {
        if matches!(held.place.alias, Alias::Native | Alias::Class(_)) {
            if self.0.len() == PLACES_TRACKED {
                self.0.drain(..PLACES_TRACKED / 4);
            }
            self.0.push(held);
        }
    }

    pub fn forget(&mut self, is_changed: impl Fn(&Place) -> bool) {
        self.0.retain(|held| !is_changed(&held.place));
    }

    /// Keeps what `other` also knows. Both lists have what they share in the same order.
    pub fn intersect(&mut self, other: &Self) {
        let mut rest = &other.0[..];
        self.0.retain(|held| rest.iter().position(|same| same == held).map(|at| rest = &rest[at + 1..]).is_some());
    }
}
