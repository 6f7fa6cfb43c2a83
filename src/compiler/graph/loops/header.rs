//! A loop header's phis, and the test of whether the back edges match the state that it assumes.

use hashbrown::HashMap;

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::Phi;
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::state::AbstractState;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue};
use crate::ir::Block;

/// Where a value is at a loop's header.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum HeaderLocation {
    Slot(usize),
    Field(u32, usize),
}

/// What earlier attempts have shown.
#[derive(Default)]
pub(super) struct HeaderAssumptions {
    /// The places that change, with their types and whether a pointer there changes region.
    pub varying: HashMap<HeaderLocation, (Ty, bool)>,
    /// Whether the body calls, so that unchanging slots are better written once, before it.
    pub flush: bool,
    /// Whether a `for` loop's variable can differ from its index at the header.
    pub split_variable: bool,
}

pub(super) struct LoopHeader {
    pub block: Block,
    pub state: AbstractState,
    pub phis: Vec<(HeaderLocation, Phi)>,
    /// The slots of a `for` loop's index and variable, if they share a parameter.
    pub twins: Option<(usize, usize)>,
}

/// Why a back edge does not fit the header.
pub(super) enum Mismatch {
    Value(HeaderLocation, MaterializedValue),
    /// The header's object must be allocated before the loop.
    Object(u32),
    Twins,
}

pub(super) fn get_value_at(state: &AbstractState, place: HeaderLocation) -> AbstractValue {
    match place {
        HeaderLocation::Slot(position) => state.slots[position].value,
        HeaderLocation::Field(id, field) => state.objects[&id].fields[field],
    }
}

/// Whether the current state, at the back edge, knows something that a merge with `entry` would lose.
pub(super) fn improves_on(graph: &mut GraphBuilder, header: &LoopHeader, entry: &AbstractState) -> bool {
    header.phis.iter().any(|&(place, _)| {
        let (HeaderLocation::Slot(position), AbstractValue::Materialized(first)) = (place, get_value_at(entry, place))
        else {
            return false;
        };
        let AbstractValue::Materialized(later) = graph.state.slots[position].value else { return true };
        let settles_region = later.ty.native.is_some()
            && later.detail != first.detail
            && later.detail.is_some_and(|r| graph.b.is_constant(r));
        // One boolean or nil for another gains nothing.
        (!first.ty.is(later.ty) && !later.ty.is(Ty::NIL.or(Ty::BOOL))) || settles_region
    })
}

/// Matches the current state, at the back edge, against the header's. Returns what arrives at each parameter.
pub(super) fn match_back_edge(
    graph: &mut GraphBuilder,
    header: &LoopHeader,
) -> (HashMap<HeaderLocation, MaterializedValue>, Vec<Mismatch>) {
    'again: loop {
        let (mut arriving, mut mismatches, mut paired) = (HashMap::new(), Vec::new(), HashMap::<u32, u32>::new());
        let phis: HashMap<HeaderLocation, Phi> = header.phis.iter().copied().collect();
        let mut pairs: Vec<_> =
            graph.state.slots.iter().enumerate().map(|(at, slot)| (HeaderLocation::Slot(at), slot.value)).collect();
        if let Some((index, variable)) = header.twins {
            pairs.remove(variable);
            mismatches.extend(
                (graph.state.slots[index].value != graph.state.slots[variable].value).then_some(Mismatch::Twins),
            );
        }
        while let Some((place, value)) = pairs.pop() {
            match (get_value_at(&header.state, place), value) {
                (AbstractValue::Materialized(_), AbstractValue::Virtual(_)) => {
                    materialize(graph, value);
                    continue 'again;
                }
                (AbstractValue::Materialized(expected), AbstractValue::Materialized(materialized)) => {
                    let stays_in_region = |phi: &Phi| {
                        phi.region.is_none() || !materialized.ty.may_be(Ty::NATIVE) || materialized.detail == phi.region
                    };
                    let fits = phis.get(&place).map_or(materialized.is(expected), |phi| {
                        materialized.ty.is(phi.materialized.ty) && stays_in_region(phi)
                    });
                    mismatches.extend((!fits).then_some(Mismatch::Value(place, materialized)));
                    arriving.insert(place, materialized);
                }
                (AbstractValue::Virtual(id), AbstractValue::Virtual(later)) if paired.get(&id) == Some(&later) => {}
                (AbstractValue::Virtual(id), AbstractValue::Virtual(later))
                    if !paired.contains_key(&id)
                        && paired.values().all(|&other| other != later)
                        && header.state.objects[&id].form == graph.state.get_object(later).form =>
                {
                    paired.insert(id, later);
                    pairs.extend(
                        graph
                            .state
                            .get_object(later)
                            .fields
                            .iter()
                            .enumerate()
                            .map(|(at, &field)| (HeaderLocation::Field(id, at), field)),
                    );
                }
                (AbstractValue::Virtual(id), _) => mismatches.push(Mismatch::Object(id)),
            }
        }
        return (arriving, mismatches);
    }
}

/// The current state is the one on entry.
pub(super) fn widen_assumptions(
    graph: &mut GraphBuilder,
    assumptions: &mut HeaderAssumptions,
    header: &LoopHeader,
    mismatch: Mismatch,
) {
    match mismatch {
        Mismatch::Twins => assumptions.split_variable = true,
        Mismatch::Object(id) => _ = materialize(graph, AbstractValue::Virtual(id)),
        Mismatch::Value(place, materialized) => {
            let AbstractValue::Materialized(expected) = get_value_at(&header.state, place) else {
                unreachable!("it was materialized when it did not fit")
            };
            let (ty, moves) = assumptions.varying.entry(place).or_insert((Ty::NONE, false));
            *moves |= materialized.ty.may_be(Ty::NATIVE) && materialized.detail != expected.detail;
            *ty = ty.union(expected.ty).union(materialized.ty);
            // Widening one kind at a time could take many attempts.
            if !(ty.is(Ty::NUMBER) || ty.is(Ty::NIL.or(Ty::BOOL)) || ty.type_tag().is_some() || ty.is_nullable()) {
                *ty = Ty::ANY;
            }
        }
    }
}
