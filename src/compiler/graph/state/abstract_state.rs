//! The abstract state at one point of the graph: slots, pending results and virtual objects.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use crate::compiler::code::Form;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::ir;

#[derive(Clone, Copy)]
pub struct AbstractSlot {
    pub value: AbstractValue,
    /// Whether the frame in memory has it already.
    pub stored: bool,
    /// The call site, if this is the slot of an inlined function.
    pub link: Option<usize>,
}

/// The results that one node leaves for the next.
#[derive(Clone, Default)]
pub enum PendingResults {
    #[default]
    None,
    /// In `Vm::results`, in a number that is not known.
    InContext,
    Known(Vec<AbstractValue>),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Checkpoint(pub ir::Exit);

#[derive(Clone, Default)]
pub struct AbstractState {
    /// The slots of all the frames, from the root's base.
    pub slots: Vec<AbstractSlot>,
    pub objects: BTreeMap<u32, VirtualObject>,
    /// The objects that have since been allocated, for any value that still names one.
    pub escaped: BTreeMap<u32, MaterializedValue>,
    pub pending: PendingResults,
    /// None after an effect, until the next node starts.
    pub checkpoint: Option<Checkpoint>,
    /// A table, a key's tag and payload, and where its value is. It holds until the next effect.
    pub found: Option<([V; 3], V)>,
    /// The address and count at which each projected view was last found. They hold until a container may change.
    pub locations: BTreeMap<u32, [V; 2]>,
    /// Whether the node being lowered has started on this path, and has changed no slot, virtual object or memory.
    pub is_repeatable: bool,
}

impl AbstractState {
    pub fn get_pending_values(&self) -> &[AbstractValue] {
        if let PendingResults::Known(data) = &self.pending { data } else { &[] }
    }

    /// The data in slots and results.
    pub fn roots(&self) -> impl Iterator<Item = AbstractValue> {
        self.slots.iter().map(|slot| slot.value).chain(self.get_pending_values().iter().copied())
    }

    pub fn iter_values_mut(&mut self) -> impl Iterator<Item = &mut AbstractValue> {
        let pending = if let PendingResults::Known(data) = &mut self.pending { data.as_mut_slice() } else { &mut [] };
        let fields = self.objects.values_mut().flat_map(|object| &mut object.fields);
        self.slots.iter_mut().map(|slot| &mut slot.value).chain(pending).chain(fields)
    }
}

/// Its fields are as [`Form`] describes.
#[derive(Clone)]
pub struct VirtualObject {
    pub form: Form,
    pub fields: Vec<AbstractValue>,
}

impl Form {
    pub fn ty(&self) -> Ty {
        match self {
            Form::Table { .. } => Ty::TABLE,
            Form::Closure(_) => Ty::FUNCTION,
            Form::Upvalue => Ty::UPVALUE,
            Form::Struct(plan) | Form::Packed(plan) => Ty::native(plan.ty),
            Form::View { ty, .. } | Form::Element { ty, .. } => Ty::native(*ty),
            Form::Projected(path) => Ty::native(path.with_projection(|projection| projection.target)),
            Form::Borrowed(plan) => Ty::native(plan.ty),
            Form::Text => Ty::STRING,
        }
    }
}

impl AbstractState {
    pub fn get_object(&self, id: u32) -> &VirtualObject {
        &self.objects[&id]
    }

    pub fn get_object_mut(&mut self, id: u32) -> &mut VirtualObject {
        self.is_repeatable = false;
        self.objects.get_mut(&id).expect("the object is still virtual")
    }

    pub fn set_field(&mut self, id: u32, field: usize, value: AbstractValue) {
        self.get_object_mut(id).fields[field] = self.resolve(value);
    }

    /// The value, or what it became if it has been allocated since it was read.
    pub fn resolve(&self, value: AbstractValue) -> AbstractValue {
        match value {
            AbstractValue::Virtual(id) => self.escaped.get(&id).map_or(value, |&materialized| materialized.into()),
            AbstractValue::Materialized(_) => value,
        }
    }

    pub fn as_virtual(&self, value: AbstractValue) -> Option<u32> {
        if let AbstractValue::Virtual(id) = self.resolve(value) { Some(id) } else { None }
    }

    pub fn get_type(&self, value: AbstractValue) -> Ty {
        match self.resolve(value) {
            AbstractValue::Materialized(materialized) => materialized.ty,
            AbstractValue::Virtual(id) => self.get_object(id).form.ty(),
        }
    }

    /// Replaces what is known of a value wherever the state holds it.
    pub fn update_value(&mut self, known: MaterializedValue) {
        for value in self.iter_values_mut() {
            if matches!(value, AbstractValue::Materialized(materialized) if materialized.is(known)) {
                *value = known.into();
            }
        }
    }

    /// Forgets the hints of tables' shapes and the locations of views, where unknown code may have run.
    pub fn forget_shapes(&mut self) {
        self.locations.clear();
        for value in self.iter_values_mut() {
            if let AbstractValue::Materialized(materialized) = value {
                materialized.shape = None;
            }
        }
    }

    pub fn drop_unreachable_objects(&mut self) {
        self.escaped.clear();
        if self.objects.is_empty() {
            return;
        }
        let reached = self.find_reachable_objects(self.roots().collect());
        self.objects.retain(|id, _| reached.contains(id));
        self.locations.retain(|id, _| reached.contains(id));
    }

    /// The virtual objects among `ahead`, and those that they hold.
    pub fn find_reachable_objects(&self, mut ahead: Vec<AbstractValue>) -> HashSet<u32> {
        let mut reached = HashSet::new();
        while let Some(value) = ahead.pop() {
            if let Some(id) = self.as_virtual(value).filter(|&id| reached.insert(id)) {
                ahead.extend(&self.get_object(id).fields);
            }
        }
        reached
    }

    /// Notes that the node has done something that must not be repeated.
    pub fn record_side_effect(&mut self) {
        (self.checkpoint, self.found, self.is_repeatable) = (None, None, false);
    }

    /// Call this before a node is lowered again on a path where a lowering has declined or failed a check.
    ///
    /// # Panics
    /// If that would repeat a side effect. The compilation is then abandoned.
    #[track_caller]
    pub fn assert_node_is_repeatable(&self) {
        assert!(self.is_repeatable, "a lowering declined, or emitted a check, after a side effect");
    }

    pub fn get_checkpoint(&self) -> ir::Exit {
        self.checkpoint.expect("a node's guards come before its effects").0
    }

    pub fn is_virtual_view(&self, value: AbstractValue) -> bool {
        self.as_virtual(value).is_some_and(|id| self.get_object(id).form.is_view())
    }

    pub fn is_virtual_text(&self, value: AbstractValue) -> bool {
        self.as_virtual(value).is_some_and(|id| self.get_object(id).form == Form::Text)
    }
}
