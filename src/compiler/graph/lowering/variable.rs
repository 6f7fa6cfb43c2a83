//! Upvalues, captured locals and closures.

use super::fields::check_unwatched;
use super::varargs::lower_vararg;
use crate::compiler::alias::{UNCHANGING, UPVALUE};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{continue_at_next, expect_type, finish_with, try_alternatives};
use crate::compiler::graph::decline::{Declined, Lowering, require};
use crate::compiler::graph::escape::{create_virtual_object, materialize};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::heap::{Aspect, Closure, Space, Upvalue};
use crate::nodes::{self, Op, Owner};

pub fn lower_variable(graph: &mut GraphBuilder, op: Op) -> Lowering {
    match op {
        Op::GetUpvalue { to, index } => {
            let value = read_upvalue(graph, index);
            finish_with(graph, to, value)
        }
        Op::SetUpvalue { index, from } => {
            let (upvalue, value) = (get_upvalue_box(graph, index), graph.get_operand(from));
            write_box(graph, upvalue, value)
        }
        Op::Capture { local } => {
            let upvalue = create_virtual_object(graph, Form::Upvalue, vec![graph.get_slot(local)]);
            finish_with(graph, local, upvalue)
        }
        Op::GetCaptured { to, local, assigned } => {
            let upvalue = get_captured_box(graph, local);
            let value = read_box(graph, upvalue, assigned);
            finish_with(graph, to, value)
        }
        Op::SetCaptured { local, from } => {
            let (upvalue, value) = (get_captured_box(graph, local), graph.get_operand(from));
            write_box(graph, upvalue, value)
        }
        Op::Closure { to, inner, captured } => lower_closure(graph, to, inner as usize, captured),
        Op::Open { local } | Op::Close { local, .. } => try_alternatives(graph, [()], false, |graph, ()| {
            expect_type(graph, graph.get_slot(local), Ty::FALSY)?;
            continue_at_next(graph)
        }),
        Op::Vararg { to, wanted } => lower_vararg(graph, to, wanted),
        _ => Err(Declined),
    }
}

/// The box in a captured local's slot, which needs no check.
fn get_captured_box(graph: &mut GraphBuilder, local: nodes::Slot) -> AbstractValue {
    match graph.get_slot(local) {
        AbstractValue::Materialized(materialized) if materialized.ty != Ty::UPVALUE => {
            MaterializedValue { ty: Ty::UPVALUE, ..materialized }.into()
        }
        known => known,
    }
}

fn get_upvalue_box(graph: &mut GraphBuilder, index: u16) -> AbstractValue {
    let (function, index) = (graph.get_function(), usize::from(index));
    if let Some(id) = graph.state.as_virtual(function) {
        return graph.state.get_object(id).fields[index];
    }
    if let Some(closure) = graph.as_constant(function).and_then(|value| value.as_function())
        && (!graph.vm.upvalues_change || graph.assume(closure.erase(), Aspect::Contents))
    {
        return graph.create_constant(closure.get_upvalue(index).into()).into();
    }
    let closure = materialize(graph, function);
    let upvalue = graph.b.load_object_word(closure, Closure::UPVALUES_OFFSET + 8 * index, graph.get_captures_alias());
    graph.b.tag_payload(upvalue, Ty::UPVALUE, closure.proof).into()
}

fn read_upvalue(graph: &mut GraphBuilder, index: u16) -> AbstractValue {
    let upvalue = get_upvalue_box(graph, index);
    read_box(graph, upvalue, graph.frame().proto.function().upvalues[usize::from(index)].assigned)
}

pub(super) fn get_receiver(graph: &mut GraphBuilder, owner: Owner) -> AbstractValue {
    match owner {
        Owner::Slot(slot) => graph.get_slot(slot),
        Owner::Upvalue(index) => read_upvalue(graph, index),
    }
}

fn read_box(graph: &mut GraphBuilder, upvalue: AbstractValue, assigned: bool) -> AbstractValue {
    if let Some(id) = graph.state.as_virtual(upvalue) {
        return graph.state.get_object(id).fields[0];
    }
    if let Some(known) = graph.as_constant(upvalue).and_then(|value| value.as_upvalue()) {
        // An assigned number or flag is likely to be assigned again.
        let is_settled = !assigned || known.value().is_reference() || known.value().as_ctype().is_some();
        let is_parameter = graph.is_exporting() && known.value().as_native().is_some();
        if is_settled && !is_parameter && graph.assume(known.erase(), Aspect::Contents) {
            return graph.create_constant(known.value()).into();
        }
    }
    let words = if assigned || graph.vm.upvalues_change || graph.is_exporting() { UPVALUE } else { UNCHANGING };
    let upvalue = materialize(graph, upvalue);
    graph.b.load_value(upvalue.payload, Upvalue::VALUE_OFFSET as i32, words, upvalue.proof).into()
}

fn write_box(graph: &mut GraphBuilder, upvalue: AbstractValue, value: AbstractValue) -> Lowering {
    let value = match graph.state.as_virtual(upvalue) {
        Some(id) => {
            graph.state.set_field(id, 0, value);
            return continue_at_next(graph);
        }
        None => materialize(graph, value),
    };
    let upvalue = materialize(graph, upvalue);
    try_alternatives(graph, [()], true, |graph, ()| {
        match graph.as_constant(upvalue).and_then(|value| value.as_object()) {
            Some(known) => graph.vm.heap.give_up_on(known, Aspect::Contents),
            None => check_unwatched(graph, upvalue),
        }
        graph.b.store_value(upvalue.payload, Upvalue::VALUE_OFFSET as i32, UPVALUE, value);
        graph.b.emit_write_barrier(upvalue, value);
        graph.state.record_side_effect();
        continue_at_next(graph)
    })
}

/// Whether a closure with this many upvalues fits a cell.
fn fits_cell(upvalues: usize) -> bool {
    size_of::<Closure>() / 8 + upvalues <= Space::LARGEST_CELL_WORDS
}

fn lower_closure(graph: &mut GraphBuilder, to: nodes::Slot, inner: usize, captured: bool) -> Lowering {
    let inner = &graph.frame().tree.inner[inner];
    require(fits_cell(inner.captures.len()))?;
    inner.proto.closures_made.set(inner.proto.closures_made.get().max(2));
    if captured {
        let nil = graph.b.create_nil();
        let upvalue = create_virtual_object(graph, Form::Upvalue, vec![nil]);
        graph.set_slot(to, upvalue);
    }
    let capture = |&capture: &Owner| match capture {
        Owner::Slot(local) => get_captured_box(graph, local),
        Owner::Upvalue(index) => get_upvalue_box(graph, index),
    };
    let upvalues = inner.captures.iter().map(capture).collect();
    let closure = create_virtual_object(graph, Form::Closure(inner.proto), upvalues);
    if captured {
        graph.state.set_field(graph.state.as_virtual(graph.get_slot(to)).expect("it was just made"), 0, closure);
        return continue_at_next(graph);
    }
    finish_with(graph, to, closure)
}
