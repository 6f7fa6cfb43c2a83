//! The copy of a struct that a multiple assignment could overwrite before it is read.

use super::variable::get_receiver;
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, continue_at_next, finish_with, try_alternatives};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::create_virtual_object;
use crate::compiler::graph::foreign::copy_fields;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::heap::Value;
use crate::interop::{Storage, construct_plan, get_rust_operations, get_storage};
use crate::nodes::{Operand, Owner, Slot, seen};

/// Lowers an [`Op::Snapshot`](crate::nodes::Op::Snapshot) that copies a plain struct, or that has nothing to do.
pub fn lower_snapshot(graph: &mut GraphBuilder, slot: Slot, owner: Owner, key: Operand) -> Lowering {
    let key = graph.get_operand(key);
    let name = graph.as_constant(key).and_then(Value::as_string);
    let (value, owner) = (graph.get_slot(slot), get_receiver(graph, owner));
    let record = graph.state.get_type(value).native.filter(|&ty| graph.vm.types.record(ty).is_some());
    if record.is_some_and(|ty| get_rust_operations(&graph.vm.types, ty).is_none()) {
        return continue_at_next(graph);
    }
    let stores_data = |ty| get_storage(graph.vm, ty, name) == Storage::Data;
    let are_native = graph.state.get_type(value).is(Ty::NATIVE) && graph.state.get_type(owner).is(Ty::NATIVE);
    if let Some(ty) = record.filter(|_| are_native && graph.state.get_type(owner).native.is_some_and(stores_data)) {
        return try_alternatives(graph, [()], true, |graph, ()| {
            let plan =
                construct_plan(graph.vm, graph.vm.types.unqualified(ty)).filter(|plan| plan.is_plain).or_decline()?;
            let fields = copy_fields(graph, &plan, 0, ty, value)?.1;
            let copy = create_virtual_object(graph, Form::Struct(plan), fields);
            finish_with(graph, slot, copy)
        });
    }
    try_alternatives(graph, [()], !graph.node().has_seen(seen::OTHER), |graph, ()| {
        let [is_view, is_native_owner] =
            [value, owner].map(|abstract_value| match graph.state.resolve(abstract_value) {
                AbstractValue::Materialized(materialized) => graph.b.has_type(materialized, Ty::NATIVE),
                AbstractValue::Virtual(_) => {
                    let is_native = graph.state.get_type(abstract_value).may_be(Ty::NATIVE);
                    graph.b.bool(is_native)
                }
            });
        let needs_copy = graph.b.and(is_view, is_native_owner);
        require(graph.b.as_bool(needs_copy) != Some(true))?;
        let is_skipped = graph.b.not(needs_copy);
        check(graph, is_skipped);
        continue_at_next(graph)
    })
}
