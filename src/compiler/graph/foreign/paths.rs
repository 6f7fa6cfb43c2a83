//! Reads and stores through the host's containers: lowers a projection's steps to loads, checks and pure calls.

use super::encode::encode_scalar;
use super::text::{create_text, get_text, overwrite_string};
use super::variant_names::{encode_variant_name, load_variant_name};
use super::variants::assign_variant;
use super::views::{Location, check_aligned, locate_view, record_location};
use crate::compiler::alias::CONTAINER;
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{
    check, expect_integral, expect_number, expect_type_or_virtual, fork, merge_paths, resume, suspend,
};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::compiler::graph::escape::{create_virtual_object, materialize};
use crate::compiler::graph::state::{Partition, Path};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, V};
use crate::compiler::helpers;
use crate::heap::Value;
use crate::interop::{Access, Leaf, PathRef};
use crate::ir::{Alias, BinaryOp, CompareOp, Hint, MemoryKind};
use crate::nodes::{Node, Op};
use crate::pointer::{Discriminant, FieldOffset, KeyKind, Located, Projection, Region, Step, VariantField};
use crate::types::TypeId;

/// How many nodes after the read of an `Option` its use may come, for the two cases to stay apart until then.
const MAX_USE_DISTANCE: usize = 32;
const MAX_NESTED_USE_DISTANCE: usize = 6;

/// Ends the node being lowered with a value. It is called once for each path.
pub type Continuation<'a> = &'a dyn Fn(&mut GraphBuilder, AbstractValue) -> Lowering;

/// Whether compiled code can execute the projection.
pub(super) fn is_compilable(projection: &Projection, need: u8) -> bool {
    projection.key_kind != Some(KeyKind::Value)
        && (need == Region::READ || projection.is_writable)
        && !projection.steps.iter().any(|step| matches!(step, Step::Acquire(_)))
}

/// Applies `projection` to `container`. Where an `Option` or a map holds nothing, the path is added to `absent_paths`;
/// without that list, presence is checked.
pub(super) fn project(
    graph: &mut GraphBuilder,
    container: Location,
    projection: &Projection,
    key: Option<AbstractValue>,
    need: u8,
    absent_paths: Option<&mut Vec<Path>>,
) -> Lowering<Location> {
    apply_steps(graph, container, projection, &projection.steps, key, need, absent_paths)
}

/// As `project`, with only the first steps.
pub(super) fn apply_steps(
    graph: &mut GraphBuilder,
    container: Location,
    projection: &Projection,
    steps: &[Step],
    key: Option<AbstractValue>,
    need: u8,
    mut absent_paths: Option<&mut Vec<Path>>,
) -> Lowering<Location> {
    require(is_compilable(projection, need))?;
    let mut location = Location { count: Some(graph.b.int(1)), ..container };
    let has_calls = |step: &Step| matches!(step, Step::Call { .. } | Step::Entry { .. } | Step::Field(_));
    if projection.steps.is_empty() || projection.steps.iter().any(has_calls) {
        location.proof = check_aligned(graph, location, projection.container_align);
    }
    for step in steps {
        let Location { address, proof, .. } = location;
        // It is zero if the container holds nothing.
        let mut presence = None;
        match *step {
            Step::Pointer => location.address = graph.b.load_word(address, 0, CONTAINER, proof),
            Step::NonNull => presence = Some(graph.b.load_word(address, 0, CONTAINER, proof)),
            Step::Tag { payload_offset } => {
                presence = Some(graph.b.load(MemoryKind::U8, address, 0, CONTAINER, proof));
                location.address = graph.b.binary_imm(BinaryOp::Add, address, payload_offset.into());
            }
            Step::Slice { pointer_offset, length_offset } => {
                location.address = graph.b.load_word(address, pointer_offset as i32, CONTAINER, proof);
                location.count = Some(graph.b.load_word(address, length_offset as i32, CONTAINER, proof));
            }
            Step::Call { locate, .. } => {
                let helper = helpers::declare_locate(locate);
                let (function, zero) = (graph.b.embed_address(helper.address), graph.b.int(0));
                location.count = Some(graph.b.call_pure_helper(helpers::GET_LOCATED_COUNT, [function, address], proof));
                location.address = graph.b.call_pure_helper(helper, [address, zero, zero], proof);
                presence = Some(location.address);
            }
            Step::Entry { locate, .. } => {
                let ([first, second], key_proof) = get_key_words(graph, key.or_decline()?);

                let proof = graph.b.join(proof, key_proof);
                location.address =
                    graph.b.call_pure_helper(helpers::declare_locate(locate), [address, first, second], proof);
                let panicked = Located::PANICKED.address as i64;
                let has_returned = graph.b.compare_imm(CompareOp::Ne, location.address, panicked);
                let returned = check(graph, has_returned);
                (location.proof, presence) = (graph.b.join(proof, returned), Some(location.address));
            }
            Step::Field(ref field) => location = locate_variant_field(graph, location, field)?,
            Step::Acquire(_) => return Err(Declined),
        }
        let Some(presence) = presence else { continue };
        let is_present = graph.b.compare_imm(CompareOp::Ne, presence, 0);
        let present = match absent_paths.as_mut().filter(|_| step.is_optional()) {
            Some(paths) => {
                paths.push(fork(graph, is_present, Hint::Unknown));
                graph.b.pin()
            }
            None => check(graph, is_present),
        };
        location.proof = graph.b.join(location.proof, present);
    }
    Ok(location)
}

/// The words of a [`crate::pointer::Key`], for an integer or a string, and the evidence for them.
fn get_key_words(graph: &mut GraphBuilder, key: AbstractValue) -> ([V; 2], V) {
    if graph.state.get_type(key) == Ty::STRING {
        let text = get_text(graph, key);
        return ([text.start, text.length], text.proof);
    }
    let integer = materialize(graph, key);
    ([integer.payload, graph.b.int(0)], integer.proof)
}

fn load_discriminant(graph: &mut GraphBuilder, discriminant: Discriminant, location: Location) -> V {
    match discriminant {
        // Such an enum is stored in place, like a number.
        Discriminant::Byte => graph.b.load(MemoryKind::U8, location.address, 0, Alias::Native, location.proof),
        Discriminant::Call(function) => {
            graph.b.call_pure_helper(helpers::declare_discriminant_query(function), [location.address], location.proof)
        }
    }
}

/// Checks that the enum's variant is one in which the field's offset is known.
fn locate_variant_field(graph: &mut GraphBuilder, location: Location, field: &VariantField) -> Lowering<Location> {
    let discriminant = load_discriminant(graph, field.discriminant, location);
    let (mut has_field, mut offset) = (graph.b.bool(false), None);
    for (variant, known) in field.offsets.iter().enumerate() {
        let FieldOffset::Known(known) = known.get() else { continue };
        let (is_variant, known) =
            (graph.b.compare_imm(CompareOp::Eq, discriminant, variant as i64), graph.b.int(known.into()));
        has_field = graph.b.or(has_field, is_variant);
        offset = Some(offset.map_or(known, |other| graph.b.select(is_variant, known, other)));
    }
    let (address, present) = (graph.b.add(location.address, offset.or_decline()?), check(graph, has_field));
    Ok(Location { address, proof: graph.b.join(location.proof, present), ..location })
}

/// Reads through `path` from the view `container`. `key` has been checked by `check_entry_key`.
pub fn read_path(
    graph: &mut GraphBuilder,
    container: AbstractValue,
    path: PathRef,
    key: Option<AbstractValue>,
    deliver: Continuation,
) -> Lowering {
    let (projection, leaf) = (&graph.get_path(path).projection, &graph.get_path(path).leaf);
    require(is_compilable(projection, Region::READ) && !matches!(leaf, Leaf::Converted))?;
    let start = locate_view(graph, container, projection.container, Region::READ)?;
    let mut absent_paths = Vec::new();
    let expects_nil = graph.node().has_seen(graph.node().get_nil_flag());
    let location = project(graph, start, projection, key, Region::READ, expects_nil.then_some(&mut absent_paths));
    if !absent_paths.is_empty() {
        let (index, present) = (graph.frame().index, suspend(graph));
        merge_paths(graph, absent_paths);
        separate_until_use(graph);
        let nil = graph.b.create_nil();
        deliver(graph, nil).expect("nil is delivered wherever the node has met it");
        resume(graph, present);
        graph.frame_mut().index = index;
        separate_until_use(graph);
    }
    let location = location?;
    let value = match *leaf {
        Leaf::Scalar(scalar) => {
            graph.b.load_native(Access::Scalar(scalar), location.base, location.address, 0, location.proof).into()
        }
        Leaf::View => {
            let view =
                create_virtual_object(graph, Form::Projected(path), [container].into_iter().chain(key).collect());
            record_location(graph, view, location);
            view
        }
        Leaf::Text { .. } => create_text(graph, location),
        Leaf::Name { discriminant, ref names, .. } => {
            let index = load_discriminant(graph, discriminant, location);
            load_variant_name(graph, names, index, location.proof).into()
        }
        Leaf::Present => graph.b.create_literal(Value::TRUE).into(),
        Leaf::Converted => return Err(Declined),
    };
    deliver(graph, value)
}

/// The index of a node soon after the one being lowered that tests its result or, if `includes_stores`, stores it.
pub(super) fn find_use_of_result(graph: &GraphBuilder, includes_stores: bool) -> Option<usize> {
    let (tree, start, result) = (graph.frame().tree, graph.frame().index, graph.node().op.writes());
    // Each separation doubles the paths, so one that starts inside another must be short, and must end with it.
    let last = match graph.frame().partition {
        Partition { id: 0, .. } => start + MAX_USE_DISTANCE,
        Partition { until, .. } => until.min(start + MAX_NESTED_USE_DISTANCE),
    };
    let later = tree.nodes.iter().enumerate().take(last + 1).skip(start + 1);
    let is_overwritten = |node: &Node| node.op.writes().contains(&result.start);
    for (index, node) in later {
        let is_use = match node.op {
            Op::Test { .. } | Op::Compare { .. } => true,
            Op::SetMember { .. } | Op::SetIndex { .. } => includes_stores,
            _ => false,
        };
        if is_use && node.op.reads().any(|slot| result.contains(&slot)) {
            return Some(index);
        } else if is_overwritten(node) {
            break;
        }
    }
    None
}

/// Keeps the current path apart from the others up to the test or the store of the node's result, if one follows.
pub(super) fn separate_until_use(graph: &mut GraphBuilder) {
    if let Some(until) = find_use_of_result(graph, true) {
        graph.frame_mut().partition = Partition { id: graph.create_id(), until };
    }
}

/// Stores `value` through `path`: in place if the target exists, and otherwise by replacing an `Option`.
pub fn write_path(
    graph: &mut GraphBuilder,
    container: AbstractValue,
    path: PathRef,
    key: Option<AbstractValue>,
    value: AbstractValue,
) -> Lowering {
    let (path, ty) = (graph.get_path(path), graph.get_path(path).projection.container);
    let constructors = graph.metadata.get_paths(&graph.vm.types, ty).and_then(|paths| paths.constructors.as_ref());
    let option = constructors.filter(|constructors| constructors.is_option);
    if matches!(path.leaf, Leaf::Text { is_string: true }) {
        return overwrite_string(graph, container, &path.projection, key, value);
    } else if !path.is_written_in_place() || graph.state.get_type(value) == Ty::NIL {
        return assign_variant(graph, container, ty, option.or_decline()?, value);
    }
    require(is_compilable(&path.projection, Region::WRITE))?;
    let (scalar, bits) = match path.leaf {
        Leaf::Scalar(scalar) => (Some(scalar), encode_scalar(graph, Access::Scalar(scalar), value)?),
        Leaf::Name { ref names, .. } => (None, encode_variant_name(graph, names, value)?),
        _ => return Err(Declined),
    };
    let start = locate_view(graph, container, ty, Region::WRITE)?;
    let (option, mut absent_paths) = (option.filter(|it| it.variants[1].is_some()), Vec::new());
    let location = project(graph, start, &path.projection, key, Region::WRITE, option.map(|_| &mut absent_paths))?;
    match scalar {
        Some(scalar) => graph.b.store_native(Access::Scalar(scalar), location.address, 0, bits, location.proof),
        None => graph.b.store(MemoryKind::U8, location.address, 0, bits, Alias::Native),
    }
    graph.state.record_side_effect();
    if let Some(option) = option.filter(|_| !absent_paths.is_empty()) {
        let present = suspend(graph);
        merge_paths(graph, absent_paths);
        assign_variant(graph, container, ty, option, value).expect("the value has been encoded for this type");
        let assigned = suspend(graph);
        merge_paths(graph, vec![present, assigned]);
    }
    Ok(())
}

/// Checks that `map` has type `ty` and that `key` is of its kind. Returns the path to the entry, the map and the key.
pub fn check_entry_key(
    graph: &mut GraphBuilder,
    map: AbstractValue,
    ty: TypeId,
    key: AbstractValue,
) -> Lowering<(PathRef, AbstractValue, AbstractValue)> {
    let path = graph.metadata.get_paths(&graph.vm.types, ty).or_decline()?.entries.as_ref().or_decline()?;
    let key = match path.projection.key_kind.or_decline()? {
        KeyKind::Integer => {
            let number = expect_number(graph, key, Ty::INT)?;
            let integer = expect_integral(graph, number);
            graph.b.tag_int(integer).into()
        }
        KeyKind::Text => expect_type_or_virtual(graph, key, Ty::STRING)?,
        KeyKind::Value => return Err(Declined),
    };
    Ok((PathRef::new(path), expect_type_or_virtual(graph, map, Ty::native(ty))?, key))
}
