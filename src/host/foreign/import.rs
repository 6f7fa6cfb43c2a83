//! Giving a Rust type its place in one context's table of types. It runs no script and never collects.

use std::any::TypeId as RustId;
use std::rc::Rc;

use super::Foreign;
use super::behaviour::RustType;
use super::layout::{Field, Indirection, Layout, Shape, ThreadSafety, TypeRef};
use crate::host::{Engine, Error, ErrorKind, Result, Scope};
use crate::interop::{host_type, set_host_type};
use crate::target::Isa;
use crate::types::{self, ArrayLength, Content, Member, RecordBody, RecordKind, TypeError, TypeId};

/// A Rust type as one context knows it.
#[derive(Clone, Copy)]
pub(in crate::host) struct Imported {
    pub ty: TypeId,
    /// That of a slice of it.
    pub slice: TypeId,
    /// Any bytes make a valid value, and all of a value's bytes are initialized and open to scripts.
    pub is_plain: bool,
    pub reading: Reading,
    /// Whether it is known to implement `Send`, and `Sync`.
    pub is_send: bool,
    pub is_sync: bool,
    /// Whether it can hold an `Rc` or an `Arc` that can hold another of the same type.
    pub has_shared_links: bool,
}

/// What reading a place of some type gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::host) enum Reading {
    /// A view of the place itself.
    View,
    /// A number, a boolean or a string.
    Copy,
    /// What the place holds or points to.
    Contents,
}

#[derive(Default)]
pub(in crate::host) struct Imports {
    by_rust_id: hashbrown::HashMap<RustId, Imported>,
    by_type: hashbrown::HashMap<TypeId, Rc<RustType>>,
    /// The types whose paths have not been built. A path can lead back to its own type, so those come last.
    incomplete: Vec<TypeRef>,
}

/// Whether `is_accepted` holds for the layout of `ty` and of every part that it reaches. `is_accepted` returns none to
/// leave it to the parts, and may change the state that they get.
fn check_reachable<S: Copy + Eq + std::hash::Hash>(
    engine: &Engine,
    ty: TypeRef,
    state: S,
    is_accepted: impl Fn(&Layout, &mut S) -> Option<bool>,
) -> bool {
    let (mut pending, mut seen) = (vec![(ty, state)], hashbrown::HashSet::new());
    while let Some((ty, mut state)) = pending.pop() {
        let layout = engine.layout(ty);
        match seen.insert((ty.id, state)).then(|| is_accepted(&layout, &mut state)) {
            Some(Some(false)) => return false,
            Some(None) => pending.extend(layout.shape.list_parts().into_iter().map(|part| (part, state))),
            _ => {}
        }
    }
    true
}

/// `required` says whether `Send` is asked for, and whether `Sync` is.
fn is_thread_safe(engine: &Engine, ty: TypeRef, required: [bool; 2]) -> bool {
    check_reachable(engine, ty, required, |layout, required| {
        let answers = [0, 1].map(|index| if required[index] { layout.thread_safety[index] } else { ThreadSafety::Yes });
        *required =
            answers.map(|answer| answer != ThreadSafety::Yes || answers.contains(&ThreadSafety::IfPartsAreBoth));
        if answers.contains(&ThreadSafety::No) { Some(false) } else { (*required == [false; 2]).then_some(true) }
    })
}

/// Whether `ty` reaches an `Rc` or an `Arc` whose target reaches that same type.
fn has_shared_links(engine: &Engine, ty: TypeRef) -> bool {
    !check_reachable(engine, ty, (), |pointer, ()| {
        let Shape::Indirect(target, Indirection::Shared) = pointer.shape else { return None };
        let is_same_pointer =
            |it: &Layout| matches!(it.shape, Shape::Indirect(other, Indirection::Shared) if other.id == target.id);
        let is_acyclic = check_reachable(engine, target, (), |it, ()| is_same_pointer(it).then_some(false));
        (!is_acyclic).then_some(false)
    })
}

pub(in crate::host) fn refused(error: TypeError) -> Error {
    Error::new(ErrorKind::UnsupportedType, error)
}

impl Scope {
    #[inline(always)]
    pub(in crate::host) fn import<T: Foreign>(&mut self) -> Result<Imported> {
        self.import_ref(TypeRef::of::<T>())
    }

    #[inline(always)]
    pub(super) fn import_ref(&mut self, ty: TypeRef) -> Result<Imported> {
        let is_complete = self.shared_state().imports.incomplete.is_empty();
        self.imported(ty.id).filter(|_| is_complete).map_or_else(|| self.import_with_parts(ty), Ok)
    }

    #[inline(always)]
    pub(in crate::host) fn imported(&self, id: RustId) -> Option<Imported> {
        self.shared_state().imports.by_rust_id.get(&id).copied()
    }

    pub(super) fn get_rust_type(&self, ty: TypeId) -> Option<Rc<RustType>> {
        self.shared_state().imports.by_type.get(&self.vm.types.unqualified(ty)).cloned()
    }

    /// Imports a type and every type that scripts can reach from it.
    #[cold]
    #[inline(never)]
    fn import_with_parts(&mut self, rust: TypeRef) -> Result<Imported> {
        let imported = self.import_part(rust)?;
        while let Some(&incomplete) = self.state().imports.incomplete.first() {
            let paths = [self.create_paths(incomplete, false)?, self.create_paths(incomplete, true)?];
            let ty = self.import_part(incomplete)?.ty;
            if let Some(host) = host_type(&self.vm.types, ty) {
                _ = host.paths.set(paths);
            }
            self.state().imports.incomplete.swap_remove(0);
        }
        Ok(imported)
    }

    /// Imports a type and those that lie inside its bytes, without their paths.
    pub(super) fn import_part(&mut self, rust: TypeRef) -> Result<Imported> {
        if let Some(imported) = self.imported(rust.id) {
            return Ok(imported);
        }
        let layout = self.engine().layout(rust);
        let ty = match &layout.shape {
            Shape::Scalar(kind) => self.vm.types.strict_scalar(*kind),
            Shape::Array(element, count) => {
                let element = self.import_part(*element)?.ty;
                self.vm.types.array_of(element, ArrayLength::Fixed(*count as u64))
            }
            shape @ Shape::Struct { fields, .. } => Ok(self.import_struct(&layout, fields, shape.hides_fields())?),
            _ => self.vm.types.opaque(&layout.name, layout.size, layout.align, Content::Managed, Isa::HOST),
        };
        let ty = ty.map_err(refused)?;
        let reading = match layout.shape {
            Shape::Scalar(_) | Shape::Converted(_) | Shape::Text | Shape::Choice { .. } => Reading::Copy,
            Shape::Sequence(_) | Shape::Indirect(..) => Reading::Contents,
            _ => Reading::View,
        };
        let slice = self.vm.types.array_of(ty, ArrayLength::Counted).map_err(refused)?;
        let [is_send, is_sync] =
            [[true, false], [false, true]].map(|required| is_thread_safe(self.engine(), rust, required));
        let is_plain = self.vm.types.content(ty) == Content::Plain;
        let has_shared_links = has_shared_links(self.engine(), rust);
        let imported = Imported { ty, slice, is_plain, reading, is_send, is_sync, has_shared_links };
        if !matches!(layout.shape, Shape::Scalar(_)) {
            let rust_type = Rc::new(RustType { ty, layout: layout.clone(), handlers: Default::default() });
            // `Debug` would show scripts the fields that are hidden from them.
            let is_open =
                || check_reachable(self.engine(), rust, (), |it, ()| it.shape.hides_fields().then_some(false));
            // It would also never return from a cycle.
            let debug = layout.export_debug.filter(|_| !has_shared_links && is_open());
            let traits = debug.into_iter().chain(layout.export_traits);
            let exports: Vec<_> =
                traits.filter(|_| reading == Reading::View).chain(layout.exports.iter().map(|it| it.export)).collect();
            self.install_methods(&rust_type, &exports)?;
            set_host_type(&mut self.vm.types, ty, Box::new(rust_type.clone()));
            self.state().imports.by_type.insert(ty, rust_type);
            self.state().imports.incomplete.push(rust);
        }
        self.state().imports.by_rust_id.insert(rust.id, imported);
        Ok(imported)
    }

    /// A field's type, which is `const` if scripts may not write it.
    pub(super) fn qualified(&mut self, ty: TypeId, is_readonly: bool) -> Result<TypeId> {
        if is_readonly { self.vm.types.const_of(ty).map_err(refused) } else { Ok(ty) }
    }

    fn import_struct(&mut self, layout: &Layout, declared: &[Field], hides_fields: bool) -> Result<TypeId> {
        let (mut fields, mut covered) = (Vec::new(), 0);
        for field in declared {
            let ty = self.import_part(field.ty)?.ty;
            covered += self.vm.types.complete_size(ty).map_err(refused)?;
            let member = Member { ty: self.qualified(ty, field.is_readonly)?, offset: field.offset as u64, bits: None };
            fields.push(types::Field { name: field.name.into(), member });
        }
        let is_guarded = hides_fields || layout.needs_drop || declared.iter().any(|field| field.is_readonly);
        let content = if is_guarded || covered < layout.size { Content::Managed } else { Content::Plain };
        let types = &mut self.vm.types;
        let ty = types.declare_record(RecordKind::Struct, &layout.name, Isa::HOST).map_err(refused)?;
        types
            .define_record(
                ty,
                RecordBody { fields, size: layout.size, align: layout.align, member_align: layout.align, content },
            )
            .map_err(refused)?;
        Ok(ty)
    }
}
