//! Why no kernel can be extracted from a loop, in terms of the IR.

use crate::ir::HOISTED;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum VectorizationFailure {
    Allocates,
    /// The loop calls a function, or accesses volatile memory.
    OpaqueCall,
    /// The trip count is not known on entry.
    NotCounted,
    /// The loop has several entries. The graph builder makes no such loop, even from gotos.
    IrregularFlow,
    TooLarge,
    /// A recurrence is neither an induction nor a reduction.
    Recurrence,
    /// A later iteration accesses an element that an earlier one writes.
    CarriedDependence,
    /// Every iteration stores to the same address.
    SharedStore,
    /// A store's address is not affine in the iteration number.
    ScatteredStore,
    StoreInInnerLoop,
    /// Two accesses in one iteration share only some of their bytes.
    PartialOverlap,
    /// A speculative load through a raw pointer could fault beyond an early exit.
    UnboundedRead,
}

/// A failure, with the origin of the instruction that causes it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct LocatedFailure {
    pub reason: VectorizationFailure,
    pub origin: u32,
}

impl VectorizationFailure {
    pub(super) fn at(self, origin: u32) -> LocatedFailure {
        LocatedFailure { reason: self, origin: origin & !HOISTED }
    }
}
