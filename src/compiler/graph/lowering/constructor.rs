//! Table constructors.

use crate::compiler::alias::{self, ELEMENT, VALUE_BYTES};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, continue_at_next, expect_type, finish_with, try_alternatives};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::{create_virtual_object, materialize};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::MaterializedValue;
use crate::heap::table_layout;
use crate::ir::CompareOp;
use crate::nodes::{self, Operand, Run};

pub fn lower_new_table(graph: &mut GraphBuilder, to: nodes::Slot, elements: u32) -> Lowering {
    let (shape, elements) = (graph.node().constructor_shape(), elements as usize);
    require(shape.len() + elements <= table_layout::MAX_INLINE_VALUES)?;
    let nil = graph.b.create_nil();
    let table = create_virtual_object(graph, Form::Table { shape, elements }, vec![nil; 1 + elements + shape.len()]);
    finish_with(graph, to, table)
}

pub fn lower_init_field(graph: &mut GraphBuilder, table: nodes::Slot, field: u16, from: Operand) -> Lowering {
    let (value, slot) = (graph.get_operand(from), usize::from(field));
    if let Some(id) = graph.state.as_virtual(graph.get_slot(table))
        && let Form::Table { elements, .. } = graph.state.get_object(id).form
    {
        graph.state.set_field(id, 1 + elements + slot, value);
        return continue_at_next(graph);
    }
    let constructor = graph.frame().tree.nodes[..graph.frame().index].iter().rev();
    let mut constructor = constructor.filter(|node| matches!(node.op, nodes::Op::NewTable { to, .. } if to == table));
    let name = constructor.next().or_decline()?.constructor_shape().name(slot);
    let (value, table) = (materialize(graph, value), expect_type(graph, graph.get_slot(table), Ty::TABLE)?);
    let fields = graph.b.load_object_word(table, table_layout::FIELDS_OFFSET, alias::FIELDS);
    graph.b.store_value(fields, slot as i32 * VALUE_BYTES, alias::field(name), value);
    graph.b.emit_write_barrier(table, value);
    graph.state.record_side_effect();
    continue_at_next(graph)
}

pub fn lower_init_elements(graph: &mut GraphBuilder, table: nodes::Slot, values: Run, first_index: u32) -> Lowering {
    let (is_last, values, first) = (values.spread, graph.get_run(values).or_decline()?, first_index as usize - 1);
    if let Some(id) = graph.state.as_virtual(graph.get_slot(table))
        && let Form::Table { shape, elements } = graph.state.get_object(id).form
    {
        let (size, nil) = (if is_last { first + values.len() } else { elements }, graph.b.create_nil());
        require(size + shape.len() <= table_layout::MAX_INLINE_VALUES)?;
        let object = graph.state.get_object_mut(id);
        object.form = Form::Table { shape, elements: size };
        object.fields.splice(1 + elements.min(size)..1 + elements, vec![nil; size.saturating_sub(elements)]);
        values.into_iter().enumerate().for_each(|(index, value)| graph.state.set_field(id, 1 + first + index, value));
        return continue_at_next(graph);
    }
    let values: Vec<MaterializedValue> = values.into_iter().map(|value| materialize(graph, value)).collect();
    let table = expect_type(graph, graph.get_slot(table), Ty::TABLE)?;
    let size = graph.b.load_array_size(table);
    // With exactly this size, the length hint is right as well.
    let fits = graph.b.compare_imm(CompareOp::Eq, size, (first + values.len()) as i64);
    try_alternatives(graph, [()], false, |graph, ()| {
        check(graph, fits);
        let array = graph.b.load_object_word(table, table_layout::ARRAY_OFFSET, alias::ARRAY);
        for (index, &value) in values.iter().enumerate() {
            graph.b.store_value(array, (first + index) as i32 * VALUE_BYTES, ELEMENT, value);
            graph.b.emit_write_barrier(table, value);
        }
        graph.state.record_side_effect();
        continue_at_next(graph)
    })
}
