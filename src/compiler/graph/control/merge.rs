//! Joining paths. Values that differ become block parameters. Objects stay virtual if every path has one of the same
//! form in the same places, and are otherwise allocated on the way in.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::paths::{resume, suspend};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::escape::{is_slot_dead, materialize, spill_results};
use crate::compiler::graph::state::{AbstractSlot, AbstractState, Path, PendingResults, VirtualObject};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::ir::{Block, Type};

/// A value at the start of a block, and the parameters that carry its parts.
#[derive(Clone, Copy)]
pub struct Phi {
    pub materialized: MaterializedValue,
    /// The region of native data, where all paths share it.
    pub region: Option<V>,
    has_payload: bool,
    has_detail: bool,
    has_tag: bool,
}

/// Which virtual objects stand for each other: one on each path.
#[derive(Default)]
struct Pairing {
    groups: Vec<Vec<u32>>,
    group_of: HashMap<(usize, u32), usize>,
}

/// Adds parameters to `block`, which is being filled, for a value of type `ty`.
pub fn add_phi(graph: &mut GraphBuilder, block: Block, ty: Ty, region: Option<V>, payload: Option<V>, proof: V) -> Phi {
    let payload = payload.or_else(|| ty.is(Ty::NIL.or(Ty::BOOL)).then(|| graph.b.int(0)));
    let has_payload = payload.is_none();
    let payload = payload.unwrap_or_else(|| match ty {
        Ty::FLOAT => {
            let float = graph.b.add_param(block, Type::F64);
            graph.b.float_to_bits(float)
        }
        _ => graph.b.add_param(block, Type::I64),
    });
    let has_region = ty.native.is_some() && ty.without(Ty::NIL).is(Ty::NATIVE);
    let region = region.filter(|_| has_region);
    let has_detail = ty == Ty::BOOL || (has_region && region.is_none());
    let detail = if has_detail {
        Some(graph.b.add_param(block, if has_region { Type::I64 } else { Type::Bool }))
    } else {
        region
    };
    let derived = graph.b.derive_tag(payload, ty, detail);
    let tag = derived.unwrap_or_else(|| graph.b.add_param(block, Type::I64));
    let materialized = MaterializedValue { tag, payload, ty, proof, detail, shape: None };
    Phi { materialized, region, has_payload, has_detail, has_tag: derived.is_none() }
}

/// Appends what the current block passes for `phi`.
pub fn append_phi_arguments(graph: &mut GraphBuilder, phi: Phi, value: MaterializedValue, args: &mut Vec<V>) {
    if phi.has_payload {
        args.push(if phi.materialized.ty == Ty::FLOAT { graph.b.bits_to_float(value.payload) } else { value.payload });
    }
    if phi.has_detail {
        args.push(if phi.materialized.ty == Ty::BOOL {
            graph.is_truthy(value.into())
        } else {
            graph.b.get_region(value)
        });
    }
    if phi.has_tag {
        args.push(graph.b.get_tag(value));
    }
}

/// The region that all the native values among these are known to be in.
fn find_common_region(values: &[MaterializedValue]) -> Option<V> {
    let mut regions = values.iter().filter(|value| value.ty.may_be(Ty::NATIVE)).map(|value| value.detail);
    let first = regions.next()?;
    first.filter(|_| regions.all(|region| region == first))
}

/// Goes on from the join of `paths`, which have the same slots and the same number of pending results.
pub fn merge_paths(graph: &mut GraphBuilder, mut paths: Vec<Path>) {
    if paths.len() == 1 {
        return resume(graph, paths.remove(0));
    }
    let counts = |path: &Path| (std::mem::discriminant(&path.state.pending), path.state.get_pending_values().len());
    if paths.iter().any(|path| counts(path) != counts(&paths[0])) {
        for_each_path(graph, &mut paths, |graph, _| spill_results(graph));
    }
    let pairing = pair_objects(graph, &mut paths);
    let (block, first) = (graph.b.create_block(), paths[0].state.clone());
    graph.b.switch_to(block);
    let proof = graph.b.pin();
    let ids: Vec<u32> = pairing
        .groups
        .iter()
        .map(|ids| if ids.iter().all(|&id| id == ids[0]) { ids[0] } else { graph.create_id() })
        .collect();

    let mut phis: Vec<(Phi, Vec<MaterializedValue>)> = Vec::new();
    let mut join = |graph: &mut GraphBuilder, data: Vec<AbstractValue>| -> AbstractValue {
        if let AbstractValue::Virtual(id) = data[0] {
            return AbstractValue::Virtual(ids[pairing.group_of[&(0, id)]]);
        }
        let values: Vec<MaterializedValue> = data
            .iter()
            .filter_map(|&abstract_value| {
                if let AbstractValue::Materialized(materialized) = abstract_value { Some(materialized) } else { None }
            })
            .collect();
        let (first, ty) = (values[0], values.iter().fold(Ty::NONE, |ty, value| ty.union(value.ty)));
        let shape = first.shape.filter(|_| values.iter().all(|value| value.shape == first.shape));
        if values.iter().all(|value| value.is(first)) {
            let agreed = values.iter().all(|value| (value.proof, value.detail) == (first.proof, first.detail));
            let (proof, detail) = if agreed { (first.proof, first.detail) } else { (proof, None) };
            return MaterializedValue { ty, proof, detail, shape, ..first }.into();
        }
        let same_values = |(_, passed): &&(Phi, Vec<MaterializedValue>)| {
            passed.iter().zip(&values).all(|(a, b)| a.is(*b) && a.ty == b.ty)
        };
        let known = phis.iter().find(same_values).map(|(phi, _)| phi.materialized);
        let materialized = known.unwrap_or_else(|| {
            let payload = Some(first.payload).filter(|&payload| values.iter().all(|value| value.payload == payload));
            // A region that only some paths computed does not reach the join.
            let reaches =
                |region: &V| graph.b.is_constant(*region) || values.iter().all(|value| value.ty.may_be(Ty::NATIVE));
            let region = find_common_region(&values).filter(reaches);
            let phi = add_phi(graph, block, ty, region, payload, proof);
            phis.push((phi, values));
            phi.materialized
        });
        MaterializedValue { shape, ..materialized }.into()
    };

    let mut roots = (0..first.roots().count()).map(|index| join(graph, get_column(&paths, index))).collect::<Vec<_>>();
    let results = roots.split_off(first.slots.len());
    let stored = |position: usize| paths.iter().all(|path| path.state.slots[position].stored);
    let slots = roots
        .into_iter()
        .enumerate()
        .map(|(at, abstract_value)| AbstractSlot { value: abstract_value, stored: stored(at), ..first.slots[at] })
        .collect();
    let mut objects = BTreeMap::new();
    for (group, &id) in pairing.groups.iter().zip(&ids) {
        let VirtualObject { form, fields } = &first.objects[&group[0]];
        let fields = (0..fields.len()).map(|field| join(graph, get_field_column(&paths, group, field))).collect();
        objects.insert(id, VirtualObject { form: form.clone(), fields });
    }
    let mut escaped = BTreeMap::new();
    for &id in first.escaped.keys() {
        let became: Option<Vec<AbstractValue>> =
            paths.iter().map(|path| path.state.escaped.get(&id).map(|&materialized| materialized.into())).collect();
        if let Some(AbstractValue::Materialized(materialized)) = became.map(|became| join(graph, became)) {
            escaped.insert(id, materialized);
        }
    }
    let pending =
        if let PendingResults::Known(_) = first.pending { PendingResults::Known(results) } else { first.pending };
    let checkpoint = first.checkpoint.filter(|_| paths.iter().all(|path| path.state.checkpoint == first.checkpoint));

    let (partition, found) =
        (paths[0].partition, first.found.filter(|_| paths.iter().all(|it| it.state.found == first.found)));
    let is_repeatable = paths.iter().all(|path| path.state.is_repeatable);
    let mut locations = first.locations;
    locations.retain(|id, known| paths.iter().all(|path| path.state.locations.get(id) == Some(known)));
    for_each_path(graph, &mut paths, |graph, index| {
        let mut args = Vec::new();
        phis.iter().for_each(|(phi, values)| append_phi_arguments(graph, *phi, values[index], &mut args));
        graph.b.jump(block, &args);
    });
    resume(
        graph,
        Path {
            block,
            state: AbstractState { slots, objects, escaped, pending, checkpoint, found, locations, is_repeatable },
            partition,
        },
    );
}

/// Goes on with each path in turn, and leaves it waiting again.
fn for_each_path(graph: &mut GraphBuilder, paths: &mut Vec<Path>, mut extend: impl FnMut(&mut GraphBuilder, usize)) {
    for (index, path) in std::mem::take(paths).into_iter().enumerate() {
        resume(graph, path);
        extend(graph, index);
        paths.push(suspend(graph));
    }
}

/// Allocates objects until those that are left can be paired.
fn pair_objects(graph: &mut GraphBuilder, paths: &mut Vec<Path>) -> Pairing {
    loop {
        let (slot, clash) = match find_pairing(paths) {
            Ok(pairing) => return pairing,
            Err(clash) => clash,
        };
        let dead = slot.filter(|&position| is_slot_dead(graph, position));
        for_each_path(graph, paths, |graph, index| match (clash[index], dead) {
            // Nothing can tell that a struct which is never read again was not allocated.
            (AbstractValue::Virtual(id), Some(position))
                if graph.state.get_object(id).form.ty().is(Ty::NATIVE.or(Ty::STRING)) =>
            {
                let nil = graph.b.create_nil();
                graph.set_slot_at(position, nil);
            }
            (value, _) => _ = materialize(graph, value),
        });
    }
}

fn get_column(paths: &[Path], index: usize) -> Vec<AbstractValue> {
    let at = |state: &AbstractState| {
        state.slots.get(index).map_or_else(|| state.get_pending_values()[index - state.slots.len()], |slot| slot.value)
    };
    paths.iter().map(|path| at(&path.state)).collect()
}

fn get_field_column(paths: &[Path], group: &[u32], field: usize) -> Vec<AbstractValue> {
    paths.iter().zip(group).map(|(path, id)| path.state.objects[id].fields[field]).collect()
}

/// Pairs the paths' objects, or returns data that cannot be joined, with their slot if they are in one.
fn find_pairing(paths: &[Path]) -> Result<Pairing, (Option<usize>, Vec<AbstractValue>)> {
    let mut pairing = Pairing::default();
    if paths.iter().all(|path| path.state.objects.is_empty()) {
        return Ok(pairing);
    }
    let slots = paths[0].state.slots.len();
    let mut columns: Vec<_> =
        (0..paths[0].state.roots().count()).map(|at| ((at < slots).then_some(at), get_column(paths, at))).collect();
    while let Some((slot, data)) = columns.pop() {
        let ids: Vec<u32> = data
            .iter()
            .filter_map(|&value| if let AbstractValue::Virtual(id) = value { Some(id) } else { None })
            .collect();
        if ids.is_empty() || pairing.groups.contains(&ids) {
            continue;
        }
        let object = |path: usize| &paths[path].state.objects[&ids[path]];
        let matches =
            |path: usize| object(path).form == object(0).form && !pairing.group_of.contains_key(&(path, ids[path]));
        if ids.len() < paths.len() || !(0..paths.len()).all(matches) {
            return Err((slot, data));
        }
        columns.extend((0..object(0).fields.len()).map(|field| (None, get_field_column(paths, &ids, field))));
        pairing.group_of.extend(ids.iter().enumerate().map(|(path, &id)| ((path, id), pairing.groups.len())));
        pairing.groups.push(ids);
    }
    Ok(pairing)
}
