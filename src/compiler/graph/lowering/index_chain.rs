//! Lookup of a name along an `__index` chain of tables.

use std::ops::ControlFlow;

use super::fields::read_raw_field;
use super::metatable::{check_lacks, check_plain, load_metatable};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check_identity, expect_not_nil, expect_type, fork, resume, suspend};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::AbstractValue;
use crate::heap::{Event, Gc, Kind, Str};
use crate::interop::{Hop, Probe};
use crate::ir::Hint;
use crate::nodes::seen;
use crate::runtime::{ChainEnd, ChainLink, walk_index_chain};

/// How many classes up a lookup in known tables goes.
const MAX_CHAIN_LENGTH: usize = 8;

/// The table in a metatable's `__index`; none inside if there is no `__index`.
pub(super) fn find_class(
    graph: &mut GraphBuilder,
    mut metatable: AbstractValue,
    hop: Option<&Hop>,
) -> Lowering<Option<AbstractValue>> {
    if graph.state.get_type(metatable) == Ty::NIL {
        return Ok(None);
    }
    if graph.state.as_virtual(metatable).is_none() && graph.as_constant(metatable).is_none() {
        if hop.is_none() {
            return check_lacks(graph, metatable, &[Event::Index]).map(|()| None);
        }
        metatable = expect_type(graph, metatable, Ty::TABLE)?.into();
    }
    let class = read_raw_field(graph, metatable, graph.vm.heap.names.event(Event::Index), hop.map(|hop| hop.index))?;
    match graph.as_constant(class) {
        Some(known) if known.is_nil() => Ok(None),
        Some(known) => known.as_table().map(|_| Some(class)).or_decline(),
        None if graph.state.as_virtual(class).is_some() => {
            (graph.state.get_type(class) == Ty::TABLE).then_some(Some(class)).or_decline()
        }
        None => {
            let recorded = hop.and_then(|hop| graph.recall(hop.class, Kind::Table)).or_decline()?;
            Ok(Some(check_identity(graph, class, recorded)?.into()))
        }
    }
}

/// Follows `__index` from `table`, and delivers what is found on each path. `probe` is the inline cache's entry for
/// `table`, and `hops` has those for the rest of the chain.
pub(super) fn look_up(
    graph: &mut GraphBuilder,
    table: AbstractValue,
    name: Gc<Str>,
    probe: Option<Probe>,
    hops: &[Hop],
    deliver: &dyn Fn(&mut GraphBuilder, AbstractValue) -> Lowering,
) -> Lowering {
    let read_field = |graph: &mut GraphBuilder, table, depth: usize| {
        let probe = depth.checked_sub(1).map_or(probe, |previous| hops.get(previous).map(|hop| hop.member));
        match deliver_own_field(graph, table, name, probe, depth, depth < hops.len(), deliver) {
            Ok(flow) => flow.map_break(Ok),
            Err(declined) => ControlFlow::Break(Err(declined)),
        }
    };
    let follow_link = |graph: &mut GraphBuilder, table, depth: usize| match load_metatable(graph, table)
        .and_then(|metatable| find_class(graph, metatable, hops.get(depth)))
    {
        Ok(class) => ControlFlow::Continue(class.map_or(ChainLink::End, ChainLink::Next)),
        Err(declined) => ControlFlow::Break(Err(declined)),
    };
    match walk_index_chain(graph, table, MAX_CHAIN_LENGTH, read_field, follow_link) {
        ChainEnd::Break(result) => result,
        ChainEnd::Absent(_) => {
            let nil = graph.b.create_nil();
            deliver(graph, nil)
        }
        ChainEnd::Call { .. } | ChainEnd::TooLong => Err(Declined),
    }
}

/// Delivers the field `name` of the table at `depth` in an `__index` chain, on the paths where that ends the lookup.
/// Returns `Continue` if the current path is one where the field is nil.
fn deliver_own_field(
    graph: &mut GraphBuilder,
    table: AbstractValue,
    name: Gc<Str>,
    probe: Option<Probe>,
    depth: usize,
    has_next_hop: bool,
    deliver: &dyn Fn(&mut GraphBuilder, AbstractValue) -> Lowering,
) -> Lowering<ControlFlow<()>> {
    let value = read_raw_field(graph, table, name, probe)?;
    let ty = graph.state.get_type(value);
    if !ty.may_be(Ty::NIL) {
        return deliver(graph, value).map(ControlFlow::Break);
    }
    if ty != Ty::NIL && !has_next_hop {
        let expects_nil = depth == 0 && graph.node().has_seen(seen::NIL);
        if !expects_nil {
            let value = expect_not_nil(graph, value)?;
            return deliver(graph, value).map(ControlFlow::Break);
        }
        if !graph.node().has_seen(seen::METATABLE) {
            check_plain(graph, table, Event::Index)?;
            return deliver(graph, value).map(ControlFlow::Break);
        }
    }
    if let AbstractValue::Materialized(materialized) = value
        && ty != Ty::NIL
    {
        let (index, is_nil) = (graph.frame().index, graph.b.has_type(materialized, Ty::NIL));
        let found = fork(graph, is_nil, Hint::Unknown);
        let missing = suspend(graph);
        resume(graph, found);
        let proof = graph.b.pin();
        let materialized = graph.narrow(materialized, ty.without(Ty::NIL), proof);
        deliver(graph, materialized.into()).expect("a value that is not nil is always delivered");
        resume(graph, missing);
        graph.frame_mut().index = index;
    }
    Ok(ControlFlow::Continue(()))
}
