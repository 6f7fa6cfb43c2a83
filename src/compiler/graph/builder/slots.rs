//! Reads and writes of the abstract slots, and what is known of the values in them.

use std::ops::Range;

use super::context::GraphBuilder;
use crate::compiler::alias::{SLOT, VALUE_BYTES};
use crate::compiler::code::variables::TypeCheck;
use crate::compiler::graph::state::{AbstractSlot, PendingResults};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::nodes::{self, Operand, Run};

impl<'a> GraphBuilder<'a> {
    /// Where a slot of the frame being lowered is among all the slots.
    pub fn get_position(&self, slot: nodes::Slot) -> usize {
        self.frame().base + slot.index()
    }

    pub fn get_slot(&self, slot: nodes::Slot) -> AbstractValue {
        self.state.slots[self.get_position(slot)].value
    }

    pub fn get_operand(&mut self, operand: Operand) -> AbstractValue {
        match operand {
            Operand::Slot(slot) => self.get_slot(slot),
            Operand::Constant => self.b.create_literal(self.node().constant).into(),
        }
    }

    /// All the values of a run, unless their number is not known.
    pub fn get_run(&self, run: Run) -> Option<Vec<AbstractValue>> {
        let spread = match &self.state.pending {
            PendingResults::Known(data) if run.spread => data.as_slice(),
            _ if run.spread => return None,
            _ => &[],
        };
        Some(
            (0..run.count.into())
                .map(|index| self.get_slot(run.first.plus(index)))
                .chain(spread.iter().copied())
                .collect(),
        )
    }

    pub fn set_slot(&mut self, slot: nodes::Slot, value: impl Into<AbstractValue>) {
        self.state.is_repeatable = false;
        self.set_slot_at(self.get_position(slot), value.into());
    }

    pub fn set_slot_at(&mut self, position: usize, value: AbstractValue) {
        let slot = AbstractSlot { value: self.state.resolve(value), stored: false, link: None };
        if position >= self.state.slots.len() {
            let unused = AbstractSlot { value: self.b.create_nil(), ..slot };
            self.state.slots.resize(position + 1, unused);
            self.layout.slots = self.layout.slots.max(position + 1);
        }
        let held = self.state.slots[position];
        if held.link.is_some() || held.value != slot.value {
            self.state.slots[position] = slot;
        }
    }

    /// Fills `count` slots from `data`, and with nil where those run out.
    pub fn set_slots(&mut self, first: nodes::Slot, count: usize, data: &[AbstractValue]) {
        let nil = self.b.create_nil();
        (0..count).for_each(|index| self.set_slot(first.plus(index), data.get(index).copied().unwrap_or(nil)));
    }

    /// Takes these slots from the frame in memory.
    pub fn reload_slots(&mut self, positions: Range<usize>) {
        let proof = self.b.pin();
        for position in positions {
            let value = self.b.load_value(self.b.base, position as i32 * VALUE_BYTES, SLOT, proof);
            self.set_slot_at(position, value.into());
            self.state.slots[position].stored = true;
        }
    }

    /// The running closure.
    pub fn get_function(&self) -> AbstractValue {
        self.frame().base.checked_sub(1).map_or(self.root_function.into(), |position| self.state.slots[position].value)
    }

    /// Puts a function and its arguments in the slots from `position`, linked to the node being lowered.
    pub fn push_call_slots(&mut self, position: usize, function: AbstractValue, arguments: &[AbstractValue]) {
        self.state.is_repeatable = false;
        self.set_slot_at(position, function);
        let link = Some(std::ptr::from_ref(self.node()) as usize);
        self.state.slots[position] = AbstractSlot { stored: false, link, ..self.state.slots[position] };
        arguments.iter().enumerate().for_each(|(index, &argument)| self.set_slot_at(position + 1 + index, argument));
    }

    /// Records, in every slot that holds the value, that `proof` shows it to be of type `ty`.
    pub fn narrow(&mut self, materialized: MaterializedValue, ty: Ty, proof: V) -> MaterializedValue {
        let ty = materialized.ty.intersection(ty);
        if ty == materialized.ty || ty == Ty::NONE {
            return materialized;
        }
        let mut narrowed = MaterializedValue { ty, proof: self.b.join(materialized.proof, proof), ..materialized };
        narrowed.detail = ty.native.map(|_| self.b.get_region(materialized));
        self.record_sort(narrowed);
        self.state.update_value(narrowed);
        narrowed
    }

    fn record_sort(&mut self, value: MaterializedValue) {
        if self.is_exporting() && !value.ty.is(Ty::NIL.or(Ty::BOOL)) {
            let check =
                value.ty.to_sort().map(TypeCheck::Exact).or((value.ty == Ty::NUMBER).then_some(TypeCheck::Number));
            self.layout.names.checked.entry(value.payload).or_default().extend(check);
        }
    }

    pub fn is_truthy(&mut self, value: AbstractValue) -> V {
        let AbstractValue::Materialized(materialized) = self.state.resolve(value) else { return self.b.bool(true) };
        let falsy = self.b.has_type(materialized, Ty::FALSY);
        self.b.not(falsy)
    }
}
