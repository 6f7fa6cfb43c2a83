//! Abstract values: what the builder knows of a Lua value.

use crate::compiler::graph::type_set::Ty;
use crate::heap::ShapeRef;
use crate::ir;

/// An SSA value.
pub type V = ir::Value;

/// A value that exists at run time.
#[derive(Clone, Copy, PartialEq)]
pub struct MaterializedValue {
    /// As first computed. [`Emitter::get_tag`] knows better once the type has been narrowed.
    pub tag: V,
    pub payload: V,
    pub ty: Ty,
    /// The evidence for `ty`, on which loads through the payload depend.
    pub proof: V,
    /// The region of native data of one type, or the truth of a boolean, where it is at hand.
    pub detail: Option<V>,
    /// The shape that a table had when it was last checked. It is a hint, and is still guarded.
    pub shape: Option<ShapeRef>,
}

impl MaterializedValue {
    pub fn new(tag: V, payload: V, ty: Ty, proof: V) -> MaterializedValue {
        MaterializedValue { tag, payload, ty, proof, detail: None, shape: None }
    }

    /// Whether both are the same run-time value, whatever is known of each.
    pub fn is(self, other: MaterializedValue) -> bool {
        self.tag == other.tag && self.payload == other.payload
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum AbstractValue {
    Materialized(MaterializedValue),
    /// An object that has not been allocated, by its key in the state.
    Virtual(u32),
}

impl From<MaterializedValue> for AbstractValue {
    fn from(materialized: MaterializedValue) -> AbstractValue {
        AbstractValue::Materialized(materialized)
    }
}
