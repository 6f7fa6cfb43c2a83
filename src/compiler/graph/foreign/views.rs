//! Virtual views into the host's containers.
//!
//! Such a view holds only its path from a real view. Each use resolves that path again, so it stays correct whatever the
//! containers do in between, and the passes remove the loads and checks that repeat. A region is created only if the view
//! escapes.

use std::mem::offset_of;

use super::paths::{is_compilable, project};
use crate::compiler::alias::{CONTAINER, REGION_TABLE};
use crate::compiler::code::Form;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, check_nonzero, expect_type};
use crate::compiler::graph::decline::{Declined, Lowering, OrDecline, require};
use crate::runtime::vm_layout;

use crate::compiler::code::Records;
use crate::compiler::graph::escape::{create_virtual_object, materialize};
use crate::compiler::graph::state::VirtualObject;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::Value;
use crate::interop::{Cause, PathRef, get_rust_operations, host_type, is_qualified};
use crate::ir::{Alias, BinaryOp, CompareOp};
use crate::pointer::{Region, Regions};
use crate::types::{ArrayLength, TypeId};

/// Where a view currently leads. It is valid until a container changes.
#[derive(Clone, Copy)]
pub struct Location {
    pub address: V,
    /// The number of elements or bytes. None if the region of `base` has it.
    pub count: Option<V>,
    pub proof: V,
    /// The materialized view at which the path starts.
    pub base: MaterializedValue,
    /// Whether `base` may stand in for a stale view.
    pub is_refreshed: bool,
}

/// Checks that the pointer's region allows `need`, and returns all the evidence for an access through it.
pub(super) fn check_access(graph: &mut GraphBuilder, pointer: MaterializedValue, need: u8) -> V {
    if graph.b.is_raw(pointer) {
        // Nothing shows that a raw address is good but that the script uses it here.
        return graph.b.pin();
    }
    let is_allowed = graph.b.is_granted(pointer, need);
    let proof = check(graph, is_allowed);
    graph.b.join(pointer.proof, proof)
}

/// Checks that `view` has type `ty`, that its path exists and that it allows `need`.
pub fn locate_view(graph: &mut GraphBuilder, view: AbstractValue, ty: TypeId, need: u8) -> Lowering<Location> {
    let Some(id) = graph.state.as_virtual(view).filter(|_| graph.state.is_virtual_view(view)) else {
        return expect_type(graph, view, Ty::native(ty)).map(|view| locate_real_view(graph, view, ty, need));
    };
    let VirtualObject { form, fields } = graph.state.get_object(id).clone();
    require(form.ty() == Ty::native(ty))?;
    if let Form::Borrowed(plan) = &form {
        require(need == Region::READ || plan.view.is_writable)?;
        let receiver = locate_view(graph, fields[2], graph.state.get_type(fields[2]).native.or_decline()?, need)?;
        let [address, count] = [0, 1].map(|field| materialize(graph, fields[field]));
        let proof = graph.b.join(receiver.proof, address.proof);
        return Ok(Location { address: address.payload, count: Some(count.payload), proof, ..receiver });
    }
    let parent = locate_view(graph, fields[0], graph.state.get_type(fields[0]).native.or_decline()?, need)?;
    match form {
        Form::View { offset, .. } => {
            Ok(Location { address: graph.b.binary_imm(BinaryOp::Add, parent.address, offset as i64), ..parent })
        }
        Form::Element { stride, length, .. } => {
            let index = materialize(graph, fields[1]).payload;
            Ok(locate_index(graph, parent, index, stride, length))
        }
        Form::Projected(path) => {
            let location =
                project(graph, parent, &graph.get_path(path).projection, fields.get(1).copied(), need, None)?;
            record_location(graph, view, location);
            Ok(location)
        }
        _ => Err(Declined),
    }
}

/// A view that a change or the end of a loan has made stale fails its check. Code that has met one resolves it instead.
fn locate_real_view(graph: &mut GraphBuilder, mut base: MaterializedValue, ty: TypeId, need: u8) -> Location {
    let may_be_stale = is_rust_type(graph, graph.vm.types.element(ty).unwrap_or(ty));
    let frame = graph.frame();
    let scope = frame.loops.iter().find(|it| it.contains(frame.index)).map_or(0, |outermost| outermost.end as u32);
    let is_refreshed = may_be_stale && Records::of(&frame.proto).stale_scopes.borrow().contains(&scope);
    let proof = if is_refreshed {
        base = refresh_view(graph, base);
        check_access(graph, base, need)
    } else if may_be_stale {
        let node_origin = graph.b.origin();
        graph.record_origin();
        graph.layout.origins.last_mut().expect("it was just noted").view_scope = Some(scope);
        let is_granted = graph.b.is_granted(base, need);
        // A failure must not go to the node's next alternative, which would hide it.
        let granted = graph.guard(is_granted);
        graph.b.set_origin(node_origin);
        graph.b.join(base.proof, granted)
    } else {
        check_access(graph, base, need)
    };
    Location { address: base.payload, count: None, proof, base, is_refreshed }
}

/// Whether `ty` came from Rust. A number did if it is strict.
fn is_rust_type(graph: &GraphBuilder, ty: TypeId) -> bool {
    get_rust_operations(&graph.vm.types, ty).is_some() || graph.vm.types.scalar_of(ty).is_some_and(|it| it.strict)
}

/// The same view in a region that is not stale, if its path exists.
fn refresh_view(graph: &mut GraphBuilder, view: MaterializedValue) -> MaterializedValue {
    let (is_valid, old) = (graph.b.is_granted(view, Region::READ), graph.b.get_region(view));
    let args = [graph.b.vm_pointer, graph.b.get_tag(view), view.payload];
    let new = graph.b.select_or_call_helper(is_valid, old, helpers::REFRESH_REGION, args);
    let [old_start, new_start] =
        [old, new].map(|region| graph.b.load_region_word(region, offset_of!(Region, start), view.proof));
    let distance = graph.b.sub(new_start, old_start);
    let address = graph.b.add(view.payload, distance);
    graph.b.create_value(address, view.ty, Some(new), view.proof)
}

/// On entry to a loop: the virtual form of `view`, if `sample` names the elements of one of the host's containers. The
/// loop is then compiled as if it had read them itself, so they cannot be stale.
pub fn recover_path(graph: &mut GraphBuilder, view: MaterializedValue, sample: Value) -> Option<AbstractValue> {
    let sample = sample.as_native().filter(|it| graph.vm.types.array_length(it.ty()) == Some(ArrayLength::Counted))?;
    let (projection, _) =
        graph.metadata.get_source(graph.vm, sample).filter(|source| is_compilable(source.0, Region::READ))?;
    let paths = graph.metadata.get_paths(&graph.vm.types, projection.container)?;
    let path = paths.contents.iter().chain(&paths.members).find(|path| std::ptr::eq(&path.projection, projection))?;
    let (tag, expected) = (graph.b.get_tag(view), graph.b.embed_address(projection));
    let region = graph.b.call_helper(helpers::FIND_CONTAINER_REGION, [graph.b.vm_pointer, expected, tag, view.payload]);
    let proof = check_nonzero(graph, region);
    let address = graph.b.call_helper(helpers::FIND_CONTAINER_ADDRESS, [graph.b.vm_pointer, tag, view.payload]);
    let container = graph.b.create_value(address, Ty::native(projection.container), Some(region), proof);
    Some(create_virtual_object(graph, Form::Projected(PathRef::new(path)), vec![container.into()]))
}

/// Notes where the projected `view` leads, so that it need not be resolved again if it escapes.
pub(super) fn record_location(graph: &mut GraphBuilder, view: AbstractValue, location: Location) {
    let (id, count) = (graph.state.as_virtual(view).filter(|_| !location.is_refreshed), get_count(graph, location));
    graph.state.locations.extend(id.map(|id| (id, [location.address, count])));
}

pub(super) fn get_count(graph: &mut GraphBuilder, array: Location) -> V {
    array.count.unwrap_or_else(|| {
        let region = graph.b.get_region(array.base);
        graph.b.load_region_word(region, offset_of!(Region, count), array.base.proof)
    })
}

/// Checks `index` against `length`, or against the array's current count if that is none.
pub(super) fn locate_index(
    graph: &mut GraphBuilder,
    array: Location,
    index: V,
    stride: u64,
    length: Option<u64>,
) -> Location {
    let count = match length {
        Some(length) => graph.b.int(length as i64),
        None => get_count(graph, array),
    };
    let (is_inside, offset) = (graph.b.below(index, count), graph.b.binary_imm(BinaryOp::Mul, index, stride as i64));
    let inside = check(graph, is_inside);
    Location { address: graph.b.add(array.address, offset), proof: graph.b.join(array.proof, inside), ..array }
}

/// A view of type `ty` at `offset` in `owner`, which is at `location`.
pub(super) fn create_part_view(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    location: Location,
    ty: TypeId,
    offset: u64,
) -> AbstractValue {
    match graph.state.as_virtual(owner).map(|id| graph.state.get_object(id).clone()) {
        Some(VirtualObject { form: Form::View { offset: outer, .. }, fields }) => {
            create_virtual_object(graph, Form::View { ty, offset: outer + offset }, fields)
        }
        Some(_) => create_virtual_object(graph, Form::View { ty, offset }, vec![owner]),
        None => {
            let address = graph.b.binary_imm(BinaryOp::Add, location.address, offset as i64);
            let region = graph.b.get_region(location.base);
            graph.b.create_value(address, Ty::native(ty), Some(region), location.proof).into()
        }
    }
}

/// As [`crate::interop::record_change`], for a value of type `ty` that was reached from `base`. The change follows it,
/// and must write [`CONTAINER`]. `materialize_before_change` comes before `base` is located.
pub(super) fn record_change(graph: &mut GraphBuilder, base: MaterializedValue, ty: TypeId, cause: *const Cause) {
    graph.state.locations.clear();
    let (epoch, region) = (graph.b.load_epoch(), graph.b.get_region(base));
    let epoch = graph.b.binary_imm(BinaryOp::Add, epoch, 1);
    graph.b.store_word(graph.b.vm_pointer, vm_layout::REGIONS_OFFSET + offset_of!(Regions, epoch), epoch, CONTAINER);
    if let Some(last_change) = host_type(&graph.vm.types, ty).map(|host_type| &host_type.last_change) {
        let (last_epoch, last_cause) = (last_change.epoch.as_ptr(), last_change.get_cause_address());
        for (address, word) in [
            (graph.b.embed_address(last_epoch), epoch),
            (graph.b.embed_address(last_cause), graph.b.embed_address(cause)),
        ] {
            graph.b.store_word(address, 0, word, Alias::Volatile);
        }
    }
    let settled = graph.b.load_context(vm_layout::REGIONS_OFFSET + offset_of!(Regions, settled_region), REGION_TABLE);
    let is_unsettled = graph.b.ne(settled, region);
    graph.b.call_helper_if(is_unsettled, helpers::SETTLE_REGIONS, [graph.b.vm_pointer, region]);
}

/// Checks that the host's code may be given a reference to `location`.
pub(super) fn check_aligned(graph: &mut GraphBuilder, location: Location, alignment: u64) -> V {
    let misalignment = graph.b.binary_imm(BinaryOp::And, location.address, alignment as i64 - 1);
    let is_aligned = graph.b.compare_imm(CompareOp::Eq, misalignment, 0);
    let aligned = check(graph, is_aligned);
    graph.b.join(location.proof, aligned)
}

/// The type of `value` if that is known to be the read-only variant of `ty`, and otherwise `ty`.
pub(super) fn get_qualified_type(graph: &GraphBuilder, ty: TypeId, value: AbstractValue) -> TypeId {
    graph.state.get_type(value).native.filter(|&held| is_qualified(&graph.vm.types, held, ty)).unwrap_or(ty)
}
