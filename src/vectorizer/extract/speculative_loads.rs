//! A loop with an early exit loads speculatively, for iterations that the script never reaches. Those must not fault.
//!
//! Bounds checks ensure that, except in an unbounded region. So such a loop is launched only if each region that it
//! reads is bounded.

use hashbrown::HashSet;

use super::{Body, Prelude};
use crate::ir::{CompareOp, MemoryKind, Op, Place, Value};
use crate::vectorizer::{LocatedFailure, VectorizationFailure};

/// No real region is this long.
pub const UNBOUNDED_LENGTH: i64 = 1 << 60;

/// How far below a guard's condition the region's access byte lies.
const DEPTH: u32 = 3;

/// A load of native memory.
pub struct NativeRead {
    pub token: Value,
    /// Whether the token rests on control having come this far, as it does for an address that is known to be raw.
    pub is_pinned: bool,
    pub origin: u32,
}

impl Body<'_> {
    pub(super) fn require_bounded_regions(&mut self) -> Result<(), LocatedFailure> {
        let mut checked = HashSet::new();
        for NativeRead { token, is_pinned, origin } in std::mem::take(&mut self.native_reads) {
            let accesses = self.access_bytes(token);
            if accesses.is_empty() && is_pinned {
                return Err(VectorizationFailure::UnboundedRead.at(origin));
            }
            for (load, region) in accesses.into_iter().filter(|access| checked.insert(access.0)) {
                let (load, region) = (self.get(load), self.get(region));
                if self.varies(load) {
                    return Err(VectorizationFailure::UnboundedRead.at(origin));
                }
                let (layout, proof) = (self.nest.runtime.region, self.b.always());
                let place = Place::new(MemoryKind::I64, region, layout.length_offset, layout.alias);
                let length = self.b.append(Op::Load { place, proof });
                let has_end = self.b.compare_imm(CompareOp::Below, length, UNBOUNDED_LENGTH);
                self.prelude.extend([Prelude::Load(length), Prelude::IsBounded(has_end)]);
            }
        }
        Ok(())
    }

    /// The loads of regions' access bytes that `token` rests on, each with its region's address.
    fn access_bytes(&self, token: Value) -> Vec<(Value, Value)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(token, DEPTH)]);
        let layout = self.nest.runtime.region;
        while let Some((value, depth)) = pending.pop() {
            match *self.b.op(value) {
                _ if !seen.insert(value) => {}
                Op::Load { place: Place { kind: MemoryKind::U8, address, offset, alias, .. }, .. }
                    if (alias, offset) == (layout.alias, layout.access_offset) =>
                {
                    found.push((value, address));
                }
                ref op @ (Op::Join { .. } | Op::Guard { .. }) => op.for_each_operand(|it| pending.push((it, DEPTH))),
                ref op @ (Op::Compare { .. } | Op::Binary { .. }) if depth > 0 => {
                    op.for_each_operand(|operand| pending.push((operand, depth - 1)));
                }
                _ => {}
            }
        }
        found
    }
}
