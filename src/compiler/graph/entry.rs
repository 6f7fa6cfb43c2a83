//! The start of a graph: a function's prologue, or the guards of on-stack replacement (OSR).

use std::rc::Rc;

use super::walk::walk_nodes;
use crate::compiler::alias::{self, SLOT, VALUE_BYTES};
use crate::compiler::code::{CompiledCode, Layout, Receiver, Records};
use crate::compiler::graph::builder::{Bailout, GraphBuilder, InliningDenylist};
use crate::compiler::graph::control::{check_identity, continue_at, expect_type};
use crate::compiler::graph::escape::count_elided_allocation;
use crate::compiler::graph::foreign::recover_path;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::MaterializedValue;
use crate::compiler::helpers;
use crate::compiler::options::Options;
use crate::heap::{Closure, Dependent, Gc, Value, tag};
use crate::ir::{self, Alias, BinaryOp, Block, CompareOp, Hint};
use crate::nodes::{Op, Proto, ProtoRef, for_slot};
use crate::runtime::{Vm, vm_layout};

/// Where a unit starts.
#[derive(Clone, Copy)]
pub enum EntryKind<'a> {
    Call,
    /// At this node, with slots like these.
    Loop {
        header: usize,
        slots: &'a [Value],
    },
}

pub fn build(
    vm: &mut Vm,
    options: &Options,
    unit: &Rc<CompiledCode>,
    function: Gc<Closure>,
    start: EntryKind,
    denylist: &mut InliningDenylist,
) -> Result<(ir::Function, Layout), Bailout> {
    let mut graph = GraphBuilder::new(vm, options, unit, denylist, walk_nodes);
    build_root(&mut graph, function, start);
    Records::of(&unit.proto).spend(graph.get_size());
    graph.layout.origins.shrink_to_fit();
    match graph.bailout {
        Some(reason) => Err(reason),
        None if !graph.unit.is_valid() => Err(Bailout::Restart),
        None => Ok((graph.b.finish(), graph.layout)),
    }
}

fn build_root(graph: &mut GraphBuilder, function: Gc<Closure>, start: EntryKind) {
    let proto = Proto::of(function).expect("only script functions tick");
    let first = if let EntryKind::Loop { header, .. } = start { header } else { 0 };
    graph.push_frame(proto, 0, first);
    if matches!(start, EntryKind::Loop { .. }) && Records::of(&proto).confines_loops() {
        let ends = graph.frame().loops.iter().filter(|it| it.header == first).map(|it| it.end);
        graph.root_node_range = ends.max().map(|end| first..=end);
    }
    let body = graph.b.create_block();
    graph.b.switch_to(body);
    start_root(graph, function, start);
    graph.is_entering = false;
    continue_at(graph, first);
    graph.walk(usize::MAX);

    graph.b.switch_to(ir::Function::ENTRY);
    graph.b.set_origin(0);
    if graph.layout.native_stack > 0 {
        ensure_native_stack(graph);
    }
    match start {
        EntryKind::Call => emit_prologue(graph, proto, body),
        EntryKind::Loop { .. } => graph.b.jump(body, &[]),
    }
}

/// Loads the slots, and guards on what the running frame suggests.
fn start_root(graph: &mut GraphBuilder, function: Gc<Closure>, start: EntryKind) {
    graph.record_origin();
    let proof = graph.b.pin();
    let payload = graph.b.load_word(graph.b.base, -8, alias::FRAME, proof);
    graph.root_function = graph.b.tag_payload(payload, Ty::FUNCTION, proof);
    let top = usize::from(graph.node().site.top);
    graph.reload_slots(0..top);
    graph.ensure_checkpoint();
    if graph.frame().proto.closures_made.get() == 1 && graph.may_speculate() {
        let known = graph.create_constant(function.into());
        let same = graph.b.eq(payload, known.payload);
        graph.guard(same);
        graph.root_function = known;
    }
    match (start, Records::of(&graph.frame().proto).receiver.get()) {
        _ if !graph.may_speculate() => {}
        (EntryKind::Loop { slots, .. }, _) => guard_slot_types(graph, slots),
        // The methods of an object that is the only one of its kind are constants.
        (EntryKind::Call, Receiver::One(table)) => {
            let receiver = graph.get_slot(crate::nodes::Slot::new(0));
            if let Some(table) = graph.recall(table, crate::heap::Kind::Table) {
                _ = check_identity(graph, receiver, table);
            }
        }
        (EntryKind::Call, _) => {}
    }
}

/// On entry to a loop: guards that the slots it uses have the types that they have in the running frame.
fn guard_slot_types(graph: &mut GraphBuilder, slots: &[Value]) {
    let Some(outermost) = graph.frame().loops.iter().find(|found| found.contains(graph.frame().index)).copied() else {
        return;
    };
    let mut used = vec![false; slots.len()];
    for node in &graph.frame().tree.nodes[outermost.header..=outermost.end] {
        node.op.reads().filter(|&slot| slot < slots.len()).for_each(|slot| used[slot] = true);
    }
    for (position, &value) in slots.iter().enumerate().filter(|&(position, _)| used[position]) {
        if value.is_number() || value.is_reference() {
            let materialized =
                expect_type(graph, graph.state.slots[position].value, Ty::of_type_tag(value.tag() as u32));
            if let Some(view) = materialized.ok().and_then(|materialized| recover_path(graph, materialized, value)) {
                graph.set_slot_at(position, view);
            }
        }
    }
    guard_loop_state(graph, slots);
}

/// On entry from the interpreter: makes the enclosing loops' steps constants, and their variables their indices.
fn guard_loop_state(graph: &mut GraphBuilder, slots: &[Value]) {
    let start = graph.frame().index;
    for found in graph.frame().loops.clone().into_iter().filter(|found| found.contains(start)) {
        let Op::ForStep { state, .. } = graph.frame().tree.nodes[found.edge].op else { continue };
        let [index, step, variable] =
            [for_slot::INDEX, for_slot::STEP, for_slot::VARIABLE].map(|part| state.plus(part));
        // A step is a constant if the node before the loop loads one.
        let loads_step = found.header.checked_sub(2).map(|before| &graph.frame().tree.nodes[before]);
        if loads_step.is_some_and(|node| node.constant.is(slots[step.index()])) {
            _ = check_identity(graph, graph.get_slot(step), slots[step.index()]);
        }
        let is_twin = slots.get(variable.index()).is_some_and(|variable| variable.is(slots[index.index()]));
        if is_twin && found.header == start && slots[index.index()].tag() == tag::INT {
            let [Ok(own), Ok(counter)] =
                [variable, index].map(|slot| expect_type(graph, graph.get_slot(slot), Ty::INT))
            else {
                continue;
            };
            let same = graph.b.eq(own.payload, counter.payload);
            graph.guard(same);
            let position = graph.get_position(variable);
            graph.state.slots[position].value = graph.get_slot(index);
        }
    }
}

/// Checks for room and for a request to poll, and makes up missing arguments.
fn emit_prologue(graph: &mut GraphBuilder, proto: ProtoRef, body: Block) {
    let [vm, base, count] = graph.b.entry_params();
    let (slow, pad) = (graph.b.create_block(), graph.b.create_block());
    let (end, limit) = (
        graph.b.get_slot_address(graph.layout.slots),
        graph.b.load_context(vm_layout::SLOT_LIMIT_OFFSET, alias::CONTEXT),
    );
    let mut conditions = vec![graph.b.below_eq(end, limit)];
    if graph.b.counts.calls + graph.b.counts.allocations > 0
        || proto.tree().is_some_and(|tree| tree.nodes.iter().any(|node| node.site.is_tail_call()))
    {
        let (stack, floor) =
            (graph.b.stack_pointer(), graph.b.load_context(vm_layout::NATIVE_LIMIT_OFFSET, alias::CONTEXT));
        let (attention, proof) =
            (graph.b.embed_address(std::sync::Arc::as_ptr(&graph.vm.heap.attention)), graph.b.always());
        let pending = graph.b.load_word(attention, 0, Alias::Volatile, proof);
        conditions.extend([graph.b.below(floor, stack), graph.b.compare_imm(CompareOp::Eq, pending, 0)]);
    }
    for condition in conditions {
        let next = graph.b.create_block();
        graph.b.branch(condition, next, slow, Hint::Likely);
        graph.b.switch_to(next);
    }
    // A caller may be calling it until something is collected.
    if graph.b.counts.elided > 0 && graph.b.counts.allocations == 0 {
        count_elided_allocation(graph);
    }
    let parameters = graph.b.int(proto.parameters as i64);
    let has_all = graph.b.below_eq(parameters, count);
    graph.b.branch(has_all, body, pad, Hint::Likely);

    graph.b.switch_to(pad);
    let (zero, proof) = (graph.b.int(tag::NIL as i64), graph.b.pin());
    for index in 0..proto.parameters {
        let (offset, position) = (index as i32 * VALUE_BYTES, graph.b.int(index as i64));
        let (given, is_given) = (graph.b.load_value(base, offset, SLOT, proof), graph.b.below(position, count));
        let [tag, payload] = [given.tag, given.payload].map(|word| graph.b.select(is_given, word, zero));
        graph.b.store_value(base, offset, SLOT, MaterializedValue::new(tag, payload, Ty::ANY, proof));
    }
    graph.b.jump(body, &[]);

    graph.b.set_cold(slow);
    graph.b.switch_to(slow);
    let slots = graph.b.int(graph.layout.slots as i64);
    let ended = graph.b.call_helper(helpers::ENTER_SLOWLY, [vm, base, count, slots]);
    graph.b.ret(ended);
}

/// At the unit's entry: goes on only with the native stack that it needs, and otherwise runs it on a new one.
fn ensure_native_stack(graph: &mut GraphBuilder) {
    let [vm, base, count] = graph.b.entry_params();
    let (stack, floor) =
        (graph.b.stack_pointer(), graph.b.load_context(vm_layout::NATIVE_LIMIT_OFFSET, alias::CONTEXT));
    let lowest = graph.b.binary_imm(BinaryOp::Sub, stack, graph.layout.native_stack as i64);
    let (has_room, slow, next) = (graph.b.lt(floor, lowest), graph.b.create_block(), graph.b.create_block());
    graph.b.branch(has_room, next, slow, Hint::Likely);
    graph.b.set_cold(slow);
    graph.b.switch_to(slow);
    let args = [vm, base, count, graph.b.embed_address(std::rc::Rc::as_ptr(&graph.unit))];
    let ended = graph.b.call_helper(helpers::ENTER_ON_NEW_STACK, args);
    graph.b.ret(ended);
    graph.b.switch_to(next);
}
