//! `receiver.name`: lowers the inline cache handlers that a site has recorded. A polymorphic site switches on the
//! receiver once, and the accesses that follow are compiled for each case.

use super::fields::{add_field, read_raw_field, replace_field, set_virtual_member};
use super::index_chain::{find_class, look_up};
use super::metatable::{inline_handler, load_metatable};
use super::variable::get_receiver;
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, check_identity, check_nonzero, continue_at_next, expect_not_nil, expect_type, expect_type_or_virtual,
    finish_with, try_alternatives,
};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::foreign::{
    call_host, check_entry_key, find_direct_signature, read_member, read_path, write_member, write_path,
};
use crate::compiler::graph::state::Partition;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::compiler::{alias, helpers};
use crate::heap::{Event, Gc, Kind, ShapeRef, Str};
use crate::interop::{HandlerPlan, MemberPlan, ReadPlan, Route, WritePlan, find_member};
use crate::ir::CompareOp;
use crate::nodes::{self, Op, Operand, Owner};

/// How many nodes after a type switch may be compiled for each of its cases.
const MAX_SWITCH_NODES: usize = 40;

/// The nodes up to which the cases of a switch on `owner` are kept apart.
fn find_switch_end(graph: &GraphBuilder, owner: Owner) -> usize {
    let (tree, start) = (graph.frame().tree, graph.frame().index);
    let (mut reach, mut method) = (start, None);
    for (index, node) in tree.nodes.iter().enumerate().skip(start).take(MAX_SWITCH_NODES) {
        match node.op {
            Op::GetMember { owner: other, to, method: is_method, .. } if other == owner => {
                (reach, method) = (index, if is_method { Some(to) } else { method });
            }
            Op::SetMember { owner: other, .. } if other == owner => reach = index,
            Op::Call { callee, .. } if method == Some(callee) => (reach, method) = (index, None),
            Op::Repeat { .. } | Op::ForStep { .. } | Op::Return { .. } => break,
            _ => {}
        }
        if method.is_none() && matches!(owner, Owner::Slot(slot) if node.op.writes().contains(&slot.index())) {
            break;
        }
    }
    reach
}

/// Keeps the current path apart from the other cases of a switch on `owner`.
fn start_partition(graph: &mut GraphBuilder, owner: Owner) {
    if graph.frame().partition.id == 0 {
        graph.frame_mut().partition = Partition { id: graph.create_id(), until: find_switch_end(graph, owner) };
    }
}

/// Those of `plans` that the owner could match, going by its type and by the shape that it last had.
fn filter_handlers<P: Clone>(
    graph: &GraphBuilder,
    owner: AbstractValue,
    plans: Vec<P>,
    guard: impl Fn(&P) -> (Ty, Option<ShapeRef>),
) -> Vec<P> {
    let shape = match graph.state.resolve(owner) {
        AbstractValue::Materialized(materialized) => materialized.shape.filter(|_| graph.may_speculate()),
        AbstractValue::Virtual(id) => {
            if let Form::Table { shape, .. } = graph.state.get_object(id).form {
                Some(shape)
            } else {
                None
            }
        }
    };
    let possible: Vec<P> = plans.into_iter().filter(|plan| graph.state.get_type(owner).may_be(guard(plan).0)).collect();
    let hinted: Vec<P> = possible.iter().filter(|plan| shape.is_some() && guard(plan).1 == shape).cloned().collect();
    if hinted.is_empty() { possible } else { hinted }
}

pub fn lower_get_member(
    graph: &mut GraphBuilder,
    to: nodes::Slot,
    place: Owner,
    method: bool,
    name: Gc<Str>,
) -> Lowering {
    let (owner, reads) = (get_receiver(graph, place), &graph.get_profile().or_decline()?.reads);
    let plans =
        filter_handlers(graph, owner, reads.entries().iter().map(|entry| entry.plan.clone()).collect(), |plan| {
            match plan {
                ReadPlan::Table { own, .. } => (Ty::TABLE, Some(own.shape)),
                &ReadPlan::Native(MemberPlan { ty, .. }) | &ReadPlan::Entry(ty) => (Ty::native(ty), None),
                ReadPlan::Method { type_tag, .. } => (Ty::of_type_tag(*type_tag), None),
            }
        });
    let is_known = graph.state.as_virtual(owner).is_some() || graph.as_constant(owner).is_some();
    let mut plans: Vec<_> = plans.into_iter().map(Some).collect();
    if let Some(member) =
        graph.state.get_type(owner).native.and_then(|ty| find_member(graph.vm, ty, graph.get_bytes(name)))
    {
        plans = vec![Some(ReadPlan::Native(member))];
    } else if is_known && graph.state.get_type(owner) == Ty::TABLE {
        // A plan that ends in the table itself would only repeat the checks that have just failed.
        if graph.as_constant_table(owner).is_some_and(|table| table.shape().slot(name).is_some()) {
            plans.retain(|plan| !matches!(plan, Some(ReadPlan::Table { hops, .. }) if hops.is_empty()));
        }
        plans.insert(0, None);
    }
    let is_switch = plans.len() > 1 && !is_known;
    let deliver = move |graph: &mut GraphBuilder, member: AbstractValue| {
        if method {
            // What the checks have shown is in the owner's slot.
            let owner = if let Owner::Slot(slot) = place { graph.get_slot(slot) } else { owner };
            graph.set_slot(to.plus(1), owner);
        }
        if is_switch {
            start_partition(graph, place);
        }
        finish_with(graph, to, member)
    };
    let (is_complete, has_handlers) = (reads.is_complete(), has_handlers(graph));
    let lowered = try_alternatives(graph, plans, is_complete && !has_handlers, |graph, plan| match plan {
        None => look_up(graph, owner, name, None, &[], &deliver),
        Some(ReadPlan::Table { own, hops }) => {
            let table = if is_known { owner } else { expect_type(graph, owner, Ty::TABLE)?.into() };
            look_up(graph, table, name, Some(own), &hops, &deliver)
        }
        Some(ReadPlan::Native(member)) => read_member(graph, owner, member, &deliver),
        Some(ReadPlan::Entry(ty)) => {
            let key = graph.b.create_literal(name.into()).into();
            let (path, map, key) = check_entry_key(graph, owner, ty, key)?;
            read_path(graph, map, path, Some(key), &deliver)
        }
        Some(ReadPlan::Method { type_tag, hops }) => {
            let owner = if is_known { owner } else { expect_type(graph, owner, Ty::of_type_tag(type_tag))?.into() };
            let metatable = load_metatable(graph, owner)?;
            let class = find_class(graph, metatable, hops.first())?.or_decline()?;
            // Native data has no nil members.
            let deliver = |graph: &mut GraphBuilder, member| {
                expect_not_nil(graph, member).and_then(|member| deliver(graph, member))
            };
            look_up(graph, class, name, hops.first().map(|hop| hop.member), hops.get(1..).or_decline()?, &deliver)
        }
    });
    // A method's owner would be overwritten by the handler's frame.
    let lowered = lowered.or_else(|_| {
        require(has_handlers && !method)?;
        call_handlers(graph, owner, name, None)
    });
    lowered.or_else(|_| {
        // A table that no plan covers is looked up without leaving compiled code.
        try_alternatives(graph, (!is_complete).then_some(()), false, |graph, ()| {
            let (table, name) = (expect_type(graph, owner, Ty::TABLE)?, graph.b.int(name.address() as i64));
            let args = [graph.b.vm_pointer, table.payload, name];
            let found = graph.b.call_helper(helpers::FIND_INHERITED, args);
            let is_found = graph.b.compare_imm(CompareOp::Ne, found, 0);
            let proof = check(graph, is_found);
            let member = graph.b.load_value(found, 0, alias::FLEETING, proof);
            deliver(graph, member.into())
        })
    })
}

pub fn lower_set_member(graph: &mut GraphBuilder, place: Owner, from: Operand, name: Gc<Str>) -> Lowering {
    let (owner, value, writes) =
        (get_receiver(graph, place), graph.get_operand(from), &graph.get_profile().or_decline()?.writes);
    if set_virtual_member(graph, owner, name, value).is_ok() {
        return continue_at_next(graph);
    }
    let mut plans =
        filter_handlers(graph, owner, writes.entries().iter().map(|entry| entry.plan).collect(), |plan| match *plan {
            WritePlan::Replace { shape, .. } | WritePlan::Add { shape, .. } => (Ty::TABLE, Some(shape)),
            WritePlan::Native(MemberPlan { ty, .. }) | WritePlan::Entry(ty) => (Ty::native(ty), None),
        });
    if let Some(member) =
        graph.state.get_type(owner).native.and_then(|ty| find_member(graph.vm, ty, graph.get_bytes(name)))
    {
        plans = vec![WritePlan::Native(member)];
    } else if let Some((shape, slot)) =
        graph.as_constant_table(owner).and_then(|table| Some((table.shape(), table.shape().slot(name)?)))
    {
        plans = vec![WritePlan::Replace { shape, slot: slot as u16 }];
    }
    let is_switch = plans.len() > 1;
    let has_handlers = has_handlers(graph);
    let lowered = try_alternatives(graph, plans, writes.is_complete() && !has_handlers, |graph, plan| {
        match plan {
            WritePlan::Native(member) => write_member(graph, owner, member, value)?,
            WritePlan::Entry(ty) => {
                let key = graph.b.create_literal(name.into()).into();
                let (path, map, key) = check_entry_key(graph, owner, ty, key)?;
                write_path(graph, map, path, Some(key), value)?
            }
            WritePlan::Replace { shape, slot } => replace_field(graph, owner, shape, slot.into(), value)?,
            WritePlan::Add { shape, successor } => add_field(graph, owner, shape, successor, value)?,
        }
        if is_switch {
            start_partition(graph, place);
        }
        continue_at_next(graph)
    });
    let lowered = lowered.or_else(|_| {
        require(has_handlers)?;
        call_handlers(graph, owner, name, Some(value))
    });
    lowered.or_else(|_| {
        // A table that no plan covers is assigned without leaving compiled code.
        try_alternatives(graph, (!writes.is_complete()).then_some(()), false, |graph, ()| {
            let (table, value) = (expect_type(graph, owner, Ty::TABLE)?, materialize(graph, value));
            let (helper, name) = (helpers::declare_replace_member(name), graph.b.int(name.address() as i64));
            let args = [graph.b.vm_pointer, table.payload, name, graph.b.get_tag(value), value.payload];
            let stored = graph.b.call_helper(helper, args);
            check_nonzero(graph, stored);
            graph.state.record_side_effect();
            continue_at_next(graph)
        })
    })
}

fn has_handlers(graph: &GraphBuilder) -> bool {
    graph.get_profile().is_some_and(|profile| !profile.handlers.entries().is_empty())
}

/// Tries the node's handlers. `value` is what a store assigns. Declines on the paths that none covers.
fn call_handlers(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    name: Gc<Str>,
    value: Option<AbstractValue>,
) -> Lowering {
    let profile = graph.get_profile().or_decline()?;
    let is_complete = profile.handlers.is_complete() && profile.reads.is_complete() && profile.writes.is_complete();
    try_alternatives(graph, profile.handlers.entries().to_vec(), is_complete, |graph, plan| {
        call_handler(graph, plan, owner, name, value)
    })
}

fn call_handler(
    graph: &mut GraphBuilder,
    plan: HandlerPlan,
    owner: AbstractValue,
    name: Gc<Str>,
    value: Option<AbstractValue>,
) -> Lowering {
    let ty = Ty::of_type_tag(plan.type_tag);
    let (handler, sample) = match plan.route {
        Route::Metatable { handler, sample } => (handler, graph.recall(sample, Kind::Closure).or_decline()?),
        Route::Host { function, takes_name } => {
            find_direct_signature(graph, function.into()).or_decline()?;
            let (owner, name) = (
                expect_type_or_virtual(graph, owner, ty)?,
                takes_name.then(|| graph.b.create_literal(name.into()).into()),
            );
            let arguments: Vec<AbstractValue> = [owner].into_iter().chain(name).chain(value).collect();
            return call_host(graph, function.into(), &arguments);
        }
    };
    let owner = if graph.state.get_type(owner) == ty { owner } else { expect_type(graph, owner, ty)?.into() };
    if plan.own.is_some() {
        let own = read_raw_field(graph, owner, name, plan.own)?;
        expect_type(graph, own, Ty::NIL)?;
    }
    let mut metatable = load_metatable(graph, owner)?;
    if graph.state.get_type(metatable) != Ty::TABLE {
        metatable = expect_type(graph, metatable, Ty::TABLE)?.into();
    }
    let event = graph.vm.heap.names.event(if value.is_some() { Event::NewIndex } else { Event::Index });
    let function = read_raw_field(graph, metatable, event, Some(handler))?;
    check_identity(graph, function, sample)?;
    let arguments: Vec<AbstractValue> =
        [owner, graph.b.create_literal(name.into()).into()].into_iter().chain(value).collect();
    inline_handler(graph, sample, &arguments)
}
