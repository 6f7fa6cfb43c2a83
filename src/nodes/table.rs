//! Table constructors.

use super::at::At;
use super::kind::{self, CONSTANT, IN_SLOT, Kind};
use super::node::{Exec, Flow, case, settled};
use super::op::SlotOffset;
use super::{Op, Operand};
use crate::heap::{Gc, OutOfMemory, Table};
use crate::runtime::Result;
use crate::syntax::DataReader;

pub(super) fn specialize(at: &mut At) -> Exec {
    match at.node().op {
        Op::NewTable { .. } => settled!(new_small),
        Op::InitField { from: Operand::Slot(_), .. } => case!(init_field::<IN_SLOT>),
        Op::InitField { .. } => case!(init_field::<CONSTANT>),
        _ => Exec::GENERAL,
    }
}

#[inline(always)]
fn new(at: &mut At<kind::NewTable>) -> Result<Flow, OutOfMemory> {
    let kind::NewTable { to, elements } = at.operands();
    let shape = at.node().constructor_shape();
    let table = at.vm.heap.new_constructor_table(shape, elements as usize)?;
    Ok(at.give(to, table.into()))
}

#[inline(always)]
fn new_small(at: &mut At<kind::NewTable>) -> Option<Flow> {
    new(at).ok()
}

pub(super) fn new_general(at: &mut At<kind::NewTable>) -> Result<Flow> {
    new(at).map_err(|error| at.stop().refuse(error))
}

pub(super) fn data(at: &mut At<kind::Data>) -> Result<Flow> {
    let kind::Data { to, index } = at.operands();
    let tree = at.get_tree();
    at.stop().poll()?;
    let table = super::data::build(at.stop(), DataReader::new(&tree.source.chunk, index))?;
    Ok(at.give(to, table))
}

/// The table under construction. Only `debug.setlocal` could have replaced it, and it refuses temporaries.
#[inline(always)]
fn under_construction(at: &At<impl Kind>, table: SlotOffset) -> Gc<Table> {
    at.get(table).as_table().expect("a constructor's slot holds its table")
}

#[inline(always)]
pub(super) fn init_field<const FROM: u8>(at: &mut At<kind::InitField<FROM>>) -> Flow {
    let kind::InitField { table, field, from } = at.operands();
    let value = at.operand(from);
    under_construction(at, table).set_field(&mut at.vm.heap, field.into(), value);
    at.next()
}

pub(super) fn init_elements(at: &mut At<kind::InitElements>) -> Result<Flow> {
    let kind::InitElements { table, values, first_index } = at.operands();
    let (table, first) = (under_construction(at, table), first_index as usize);
    at.stop();
    let (fixed, results, heap) = at.split_slots(values.first, values.count);
    let spread = if values.spread { results.as_slice() } else { &[] };
    let last = first - 1 + fixed.len() + spread.len();
    let stored = table.reserve_array(heap, last).and_then(|()| {
        if values.spread {
            table.drop_spare_element(heap, last)?;
        }
        table.set_range(heap, first, fixed)?;
        table.set_range(heap, first + fixed.len(), spread)
    });
    at.vm.allocated(stored)?;
    // The table may be of any size, so the next tick could be too late.
    at.vm.poll()?;
    Ok(at.next())
}
