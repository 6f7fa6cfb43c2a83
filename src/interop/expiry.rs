//! The message for a view whose path no longer exists: the path, and the last change that could have removed it.

#![expect(unsafe_code)]

use std::fmt::Write;

use super::host_type::host_type;
use crate::pointer::{Key, KeyKind, Origin, Pointer, Projection, RegionId};
use crate::runtime::Vm;
use crate::types::{TypeId, TypeKind};

/// A longer path is shown by its two ends.
const MAX_PATH_SEGMENTS: usize = 16;
const MAX_KEY_BYTES: usize = 40;

struct PathDescription<'a> {
    vm: &'a Vm,
    segments: Vec<String>,
    /// The types of the values that the path passes through.
    types: Vec<TypeId>,
}

impl PathDescription<'_> {
    /// Appends the members and indices from a value of type `ty` to the `goal` that lies `offset` bytes into it.
    fn descend(&mut self, mut ty: TypeId, mut offset: u64, goal: TypeId) {
        let types = &self.vm.types;
        loop {
            self.types.push(ty);
            if offset == 0 && types.unqualified(ty) == types.unqualified(goal) {
                return;
            } else if let TypeKind::Array { element, .. } = types.kind(ty) {
                let stride = types.size_of(element).unwrap_or(0).max(1);
                self.segments.push(format!("[{}]", offset / stride));
                (ty, offset) = (element, offset % stride);
                continue;
            }
            let mut fields = types.record(ty).into_iter().flat_map(|record| &record.fields);
            let get_size = |ty| types.size_of(ty).unwrap_or(0);
            let Some(field) = fields.find(|it| offset.wrapping_sub(it.member.offset) < get_size(it.member.ty)) else {
                return;
            };
            self.segments.push(format!(".{}", field.name));
            (ty, offset) = (field.member.ty, offset - field.member.offset);
        }
    }

    fn add_projection(&mut self, projection: &Projection, Key(first, second): Key) {
        self.segments.extend(match projection.key_kind {
            Some(KeyKind::Integer) => Some(format!("[{}]", first as i64)),
            Some(KeyKind::Text) => {
                let (start, length) = (std::ptr::with_exposed_provenance(first as usize), second as usize);
                // SAFETY: a region keeps the bytes of its key.
                let bytes = unsafe { std::slice::from_raw_parts(start, length.min(MAX_KEY_BYTES)) };
                Some(format!("[{:?}]", String::from_utf8_lossy(bytes)))
            }
            Some(KeyKind::Value) => Some("[key]".into()),
            None => (!projection.field_name.is_empty()).then(|| format!(".{}", projection.field_name)),
        });
    }
}

/// Call it right after a refresh of `view` has failed with `Fault::Expired`.
pub(super) fn describe_expiry(vm: &Vm, view: Pointer) -> String {
    let regions = &vm.heap.regions;
    let mut message = format!("attempt to use an expired '{}'", vm.types.name_of(view.ty()));
    let get_origin = |id| regions.get_link(id).map(|link| link.origin);
    let (root, failed) = (regions.get_root(view.region()), regions.get_failed_region().unwrap_or(view.region()));
    let root_type = match get_origin(root) {
        Some(Origin::Owned(_)) if failed == root => return message + " (it has been moved, or its loan has ended)",
        Some(Origin::Loan(ty) | Origin::Owned(ty)) if failed != root => ty,
        _ => return message + " (its loan has ended)",
    };
    let mut chain: Vec<RegionId> = [view.region()].into_iter().chain(regions.iter_ancestors(view.region())).collect();
    chain.pop();
    let root_name = vm.types.name_of(root_type).replace("const ", "").replace("struct ", "");
    let mut path = PathDescription { vm, segments: vec![root_name], types: Vec::new() };
    let (mut ty, mut start, mut suspect_count) = (root_type, regions[root].start, 0);
    for &id in chain.iter().rev() {
        let Some(link) = regions.get_link(id) else { continue };
        if let Some(projection) = link.get_projection() {
            path.descend(ty, link.anchor.wrapping_sub(start), projection.container);
            path.add_projection(projection, regions.get_key(id));
            (ty, start) = (projection.target, regions[id].start);
        } else if link.origin != Origin::Window {
            return message + ": a method returned it, and its receiver has been changed or borrowed since";
        }
        suspect_count = if id == failed { path.types.len() } else { suspect_count };
    }
    path.descend(ty, view.address().wrapping_sub(start), vm.types.pointee(view.ty()).unwrap_or(view.ty()));
    if path.segments.len() > MAX_PATH_SEGMENTS {
        let omitted = MAX_PATH_SEGMENTS / 2..path.segments.len() - MAX_PATH_SEGMENTS / 2;
        path.segments.splice(omitted, [" ... ".to_owned()]);
    }
    _ = write!(message, ": {} no longer exists", path.segments.concat());
    let changes = path.types[..suspect_count].iter().filter_map(|&ty| Some(&host_type(&vm.types, ty)?.last_change));
    let is_lent_again = regions[root].is_stale();
    if let Some(cause) = changes.max_by_key(|change| change.epoch.get()).and_then(|change| change.cause.get()) {
        // SAFETY: a cause lives as long as its context.
        let cause = &unsafe { cause.as_ref() }.0;
        _ = write!(
            message,
            " (last changed by {cause}{})",
            if is_lent_again { ", or by the host between loans" } else { "" }
        );
    } else if is_lent_again {
        message.push_str(" (changed by the host between loans)");
    }
    message
}
