//! Creation and materialization of virtual objects.

use std::mem::offset_of;

use crate::compiler::alias::{self, ELEMENT, UPVALUE, VALUE_BYTES};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::emitter::Cost;
use crate::compiler::graph::state::VirtualObject;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Closure, Kind, Table, Upvalue, table_layout};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind};
use crate::pointer::Region;

/// Allocations that code may skip before it tells the collector, which is rare enough to cost nothing.
const ELIDED_PER_REPORT: i64 = 1 << 16;
/// Each node, join and frame state visits every live virtual object, so this bound keeps building linear in the nodes.
const MAX_VIRTUAL_OBJECTS: usize = 64;

pub fn create_virtual_object(graph: &mut GraphBuilder, form: Form, fields: Vec<AbstractValue>) -> AbstractValue {
    graph.b.counts.elided += usize::from(form.ty().native.is_none() && !form.is_derived());
    let (id, fields) = (graph.create_id(), fields.into_iter().map(|field| graph.state.resolve(field)).collect());
    graph.state.objects.insert(id, VirtualObject { form, fields });
    AbstractValue::Virtual(id)
}

/// If more than [`MAX_VIRTUAL_OBJECTS`] are live, materializes the oldest until half that many are left.
pub fn limit_virtual_objects(graph: &mut GraphBuilder) {
    if graph.state.objects.len() > MAX_VIRTUAL_OBJECTS {
        while graph.state.objects.len() > MAX_VIRTUAL_OBJECTS / 2
            && let Some(&oldest) = graph.state.objects.keys().next()
        {
            materialize(graph, AbstractValue::Virtual(oldest));
        }
    }
}

/// The value at run time, which allocates it, and all that it holds, if it is virtual.
pub fn materialize(graph: &mut GraphBuilder, value: AbstractValue) -> MaterializedValue {
    let id = match graph.state.resolve(value) {
        AbstractValue::Materialized(materialized) => return materialized,
        AbstractValue::Virtual(id) => id,
    };
    // Everything is allocated before anything is filled, since objects may hold each other.
    let (mut ahead, mut made) = (vec![id], Vec::new());
    while let Some(id) = ahead.pop() {
        let derived = graph.state.objects.get(&id).filter(|object| object.form.is_derived());
        if let Some(source) = derived.and_then(|it| it.fields.iter().find_map(|&field| graph.state.as_virtual(field))) {
            ahead.extend([id, source]);
            continue;
        }
        let Some(object) = graph.state.objects.remove(&id) else { continue };
        ahead.extend(object.fields.iter().filter_map(|&field| graph.state.as_virtual(field)));
        let materialized = allocate_object(graph, id, &object);
        graph.state.escaped.insert(id, materialized);
        made.push((id, object));
    }
    made.iter().for_each(|(id, object)| initialize_object(graph, graph.state.escaped[id], object));
    let proof = graph.b.pin();
    made.iter().for_each(|(id, _)| graph.state.escaped.get_mut(id).expect("it was put there above").proof = proof);
    let escaped = std::mem::take(&mut graph.state.escaped);
    for value in graph.state.iter_values_mut() {
        if let AbstractValue::Virtual(id) = *value
            && let Some(&materialized) = escaped.get(&id)
        {
            *value = materialized.into();
        }
    }
    graph.state.escaped = escaped;
    graph.state.escaped[&id]
}

fn allocate_object(graph: &mut GraphBuilder, id: u32, object: &VirtualObject) -> MaterializedValue {
    graph.b.add_cost(if matches!(object.form, Form::Text) { Cost::Unbounded } else { Cost::SmallAllocation });
    let cell = match &object.form {
        &Form::Table { shape, elements } => {
            let bytes = size_of::<Table>() + (Form::field_capacity(shape, elements) + elements) * VALUE_BYTES as usize;
            graph.b.allocate_cell(Kind::Table, bytes, elements)
        }
        Form::Closure(_) => {
            graph.b.allocate_cell(Kind::Closure, size_of::<Closure>() + 8 * object.fields.len(), object.fields.len())
        }
        Form::Upvalue => graph.b.allocate_cell(Kind::Upvalue, size_of::<Upvalue>(), 0),
        Form::Struct(plan) | Form::Packed(plan) => {
            graph.layout.plans.push(plan.clone());
            let args = [graph.b.vm_pointer, graph.b.embed_address(std::rc::Rc::as_ptr(plan))];
            let region = graph.b.call_helper(helpers::ALLOCATE_STRUCT, args);
            let proof = graph.b.pin();
            let address = graph.b.load_region_word(region, offset_of!(Region, start), proof);
            return graph.b.create_value(address, object.form.ty(), Some(region), proof);
        }
        Form::View { .. } | Form::Element { .. } | Form::Projected(_) | Form::Borrowed(_) | Form::Text => {
            return materialize_derived(graph, id, object);
        }
    };
    let (proof, shape) = (graph.b.pin(), if let Form::Table { shape, .. } = object.form { Some(shape) } else { None });
    MaterializedValue { shape, ..graph.b.tag_payload(cell, object.form.ty(), proof) }
}

fn initialize_object(graph: &mut GraphBuilder, made: MaterializedValue, object: &VirtualObject) {
    let (cell, fields) =
        (made.payload, object.fields.iter().map(|&field| materialize(graph, field)).collect::<Vec<_>>());
    match &object.form {
        &Form::Table { shape, elements } => {
            let (capacity, first) = (Form::field_capacity(shape, elements), size_of::<Table>() as i64);
            let inline = graph.b.binary_imm(BinaryOp::Add, cell, first);
            let array = graph.b.binary_imm(BinaryOp::Add, cell, first + capacity as i64 * i64::from(VALUE_BYTES));
            let [shape_address, size, capacity, null] =
                [shape.address(), elements, capacity, 0].map(|word| graph.b.int(word as i64));
            graph.b.store_word(cell, table_layout::SHAPE_OFFSET, shape_address, alias::SHAPE);
            graph.b.store_word(cell, table_layout::METATABLE_OFFSET, fields[0].payload, alias::METATABLE);
            graph.b.store_word(cell, table_layout::FIELDS_OFFSET, inline, alias::FIELDS);
            graph.b.store_word(cell, table_layout::ARRAY_OFFSET, array, alias::ARRAY);
            graph.b.store(MemoryKind::U32, cell, table_layout::ARRAY_SIZE_OFFSET as i32, size, alias::ARRAY);
            graph.b.store(MemoryKind::U16, cell, table_layout::FIELD_CAPACITY_OFFSET as i32, capacity, alias::FIELDS);
            graph.b.store(MemoryKind::U16, cell, table_layout::ZERO_SLOTS_OFFSET as i32, null, alias::ARRAY);
            graph.b.store_word(cell, table_layout::HASH_OFFSET, null, alias::ARRAY);
            for (index, &value) in fields[1..].iter().enumerate() {
                match index.checked_sub(elements) {
                    None => graph.b.store_value(array, index as i32 * VALUE_BYTES, ELEMENT, value),
                    Some(slot) => {
                        graph.b.store_value(inline, slot as i32 * VALUE_BYTES, alias::field(shape.name(slot)), value)
                    }
                }
            }
        }
        Form::Closure(proto) => {
            let body = graph.b.int(proto.address() as i64);
            graph.b.store_word(cell, Closure::BODY_OFFSET, body, Alias::Immutable);
            for (index, upvalue) in fields.iter().enumerate() {
                graph.b.store_word(
                    cell,
                    Closure::UPVALUES_OFFSET + 8 * index,
                    upvalue.payload,
                    graph.get_captures_alias(),
                );
            }
        }
        Form::View { .. } | Form::Element { .. } | Form::Projected(_) | Form::Borrowed(_) | Form::Text => {}
        Form::Upvalue => graph.b.store_value(cell, Upvalue::VALUE_OFFSET as i32, UPVALUE, fields[0]),
        Form::Packed(plan) => {
            for (offset, access, bits) in graph.b.split_word(fields[0].payload, plan.size) {
                graph.b.store_native(access, cell, offset, bits, made.proof);
            }
        }
        Form::Struct(plan) => {
            for (&(offset, access), value) in plan.fields().iter().zip(fields) {
                let bits = get_field_bits(graph, value.into());
                graph.b.store_native(access, cell, offset, bits, made.proof);
            }
        }
    }
}

/// What to store for a field of a virtual struct, which holds only what fits.
pub fn get_field_bits(graph: &mut GraphBuilder, field: AbstractValue) -> V {
    let value = materialize(graph, field);
    match value.ty {
        Ty::FLOAT => graph.b.convert_to_float(value),
        ty if ty.is(Ty::BOOL) => {
            let truth = graph.is_truthy(field);
            graph.b.bool_to_int(truth)
        }
        _ => value.payload,
    }
}

/// Moves the collector on, as the allocations that were optimized away would have.
pub fn count_elided_allocation(graph: &mut GraphBuilder) {
    let (counter, proof): (V, V) = (graph.b.embed_address(graph.unit.scratch.as_ptr()), graph.b.always());
    let count = graph.b.load_word(counter, 8, Alias::Volatile, proof);
    let count = graph.b.binary_imm(BinaryOp::Add, count, 1);
    graph.b.store_word(counter, 8, count, Alias::Volatile);
    let phase = graph.b.binary_imm(BinaryOp::And, count, ELIDED_PER_REPORT - 1);
    let is_due = graph.b.compare_imm(CompareOp::Eq, phase, 0);
    let bytes = graph.b.int(ELIDED_PER_REPORT * size_of::<Table>() as i64);
    graph.b.call_helper_if(is_due, helpers::ADD_DEBT, [graph.b.vm_pointer, bytes]);
}

/// Creates the view or string that `object` stands for. Its fields are materialized.
fn materialize_derived(graph: &mut GraphBuilder, id: u32, object: &VirtualObject) -> MaterializedValue {
    let (parent, ty) = (materialize(graph, object.fields[0]), object.form.ty());
    let second = object.fields.get(1).copied().unwrap_or_else(|| graph.b.create_nil());
    let second = materialize(graph, second);
    match object.form {
        Form::View { offset, .. } => {
            let address = graph.b.binary_imm(BinaryOp::Add, parent.payload, offset as i64);
            let region = graph.b.get_region(parent);
            graph.b.create_value(address, ty, Some(region), parent.proof)
        }
        Form::Element { stride, length, .. } => {
            let offset = graph.b.binary_imm(BinaryOp::Mul, second.payload, stride as i64);
            let (address, mut region) = (graph.b.add(parent.payload, offset), graph.b.get_region(parent));
            if length.is_none() {
                let count = graph.b.load_region_word(region, offset_of!(Region, count), parent.proof);
                let is_inside = graph.b.below(second.payload, count);

                let args = [graph.b.vm_pointer, region, address, graph.b.int(stride as i64)];
                region = graph.b.select_or_call_helper(is_inside, region, helpers::CREATE_ELEMENT_REGION, args);
            }
            graph.b.create_value(address, ty, Some(region), parent.proof)
        }
        Form::Projected(path)
            if let Some([address, count]) = graph.state.locations.remove(&id).filter(|_| object.fields.len() == 1) =>
        {
            let (projection, region) =
                (graph.b.embed_address(&graph.get_path(path).projection), graph.b.get_region(parent));
            let args = [graph.b.vm_pointer, projection, region, parent.payload, address, count];
            let region = graph.b.call_helper(helpers::CREATE_LOCATED_REGION, args);
            let proof = graph.b.pin();
            graph.b.create_value(address, ty, Some(region), proof)
        }
        Form::Projected(path) => {
            let (path, region, key_tag) =
                (graph.b.embed_address(graph.get_path(path)), graph.b.get_region(parent), graph.b.get_tag(second));
            let args = [graph.b.vm_pointer, path, region, parent.payload, key_tag, second.payload];
            let region = graph.b.call_helper(helpers::CREATE_PROJECTED_REGION, args);
            let proof = graph.b.pin();
            let address = graph.b.load_region_word(region, offset_of!(Region, start), proof);
            graph.b.create_value(address, ty, Some(region), proof)
        }
        Form::Borrowed(ref plan) => {
            graph.layout.borrowed_plans.push(plan.clone());
            let (plan, fields) =
                (graph.b.embed_address(std::rc::Rc::as_ptr(plan)), store_values(graph, &object.fields));
            let args = [graph.b.vm_pointer, plan, fields, graph.b.int(object.fields.len() as i64)];
            let region = graph.b.call_helper(helpers::CREATE_BORROWED_REGION, args);
            let proof = graph.b.pin();
            graph.b.create_value(parent.payload, ty, Some(region), proof)
        }
        _ => materialize_text(graph, parent.payload, second.payload),
    }
}

fn materialize_text(graph: &mut GraphBuilder, start: V, length: V) -> MaterializedValue {
    let string = graph.b.call_helper(helpers::CREATE_STRING, [graph.b.vm_pointer, start, length]);
    let proof = graph.b.pin();
    graph.b.tag_payload(string, Ty::STRING, proof)
}

/// The address of a new buffer to which the code stores `operands`.
pub fn store_values(graph: &mut GraphBuilder, operands: &[AbstractValue]) -> V {
    let values = graph.allocate_buffer(2 * operands.len());
    for (index, &operand) in operands.iter().enumerate() {
        let operand = materialize(graph, operand);
        graph.b.store_value(values, index as i32 * alias::VALUE_BYTES, alias::FLEETING, operand);
    }
    values
}
