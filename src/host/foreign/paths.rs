//! Building a Rust type's paths from its layout. One path covers all the containers that a script passes in one step, as
//! in `Option<Box<T>>`.

use std::cell::Cell;

use super::import::refused;
use super::layout::{Field, Indirection, Layout, Shape, TypeRef, Variant};
use crate::host::{Result, Scope};
use crate::interop::{Constructors, Leaf, Path, Paths, VARIANT, VariantFields};
use crate::pointer::{Discriminant, FieldOffset, KeyKind, Projection, RegionId, Step, VariantField};
use crate::types::{Scalar, TypeId};

/// The steps of a path so far.
#[derive(Clone)]
struct PathBuilder {
    container: TypeId,
    steps: Vec<Step>,
    step_types: Vec<TypeId>,
    is_writable: bool,
    key_kind: Option<KeyKind>,
    field_name: &'static str,
}

impl PathBuilder {
    fn add_step(&mut self, step: Step, ty: TypeId) {
        self.steps.push(step);
        self.step_types.push(ty);
    }

    fn add_step_of(&mut self, layout: &Layout, ty: TypeId) {
        self.add_step(layout.create_step.expect("the layout of a container has a step")(), ty);
    }

    /// The projection to a value of type `element`, or to a slice of them.
    fn finish(self, scope: &mut Scope, element: TypeRef, is_slice: bool) -> Result<Projection> {
        let imported = scope.import_part(element)?;
        let target = scope.qualified(if is_slice { imported.slice } else { imported.ty }, !self.is_writable)?;
        let types = &scope.vm.types;
        Ok(Projection {
            container: self.container,
            container_size: types.complete_size(self.container).map_err(refused)?,
            container_align: types.align_of(self.container),
            steps: self.steps.into(),
            step_types: self.step_types.into(),
            target,
            stride: types.complete_size(imported.ty).map_err(refused)?,
            is_plain: imported.is_plain,
            is_writable: self.is_writable,
            key_kind: self.key_kind,
            field_name: self.field_name,
            last_region: Cell::new(RegionId::RAW),
        })
    }

    /// Continues from a value of type `current` to what a script reads there.
    fn complete(mut self, scope: &mut Scope, current: TypeRef) -> Result<Path> {
        let (layout, ty) = (scope.engine().layout(current), scope.import_part(current)?.ty);
        let (mut element, mut is_slice) = (current, false);
        let leaf = match &layout.shape {
            &Shape::Indirect(target, indirection) => {
                self.add_step_of(&layout, ty);
                let is_cell = matches!(scope.engine().layout(target).shape, Shape::Indirect(_, Indirection::Cell));
                self.is_writable &= indirection != Indirection::Shared || is_cell;
                return self.complete(scope, target);
            }
            &Shape::Sequence(inner) => {
                self.add_step_of(&layout, ty);
                (element, is_slice) = (inner, true);
                Leaf::View
            }
            Shape::Text => {
                self.add_step_of(&layout, ty);
                Leaf::Text { is_string: current.id == std::any::TypeId::of::<String>() }
            }
            &Shape::Scalar(kind) => Leaf::Scalar(Scalar::strict(kind)),
            Shape::Converted(_) => Leaf::Converted,
            &Shape::Choice { ref names, is_index } => {
                let discriminant =
                    if is_index { Discriminant::Byte } else { Discriminant::Call(layout.operations.get_variant) };
                let names = names.iter().map(|name| scope.vm.heap.permanent_name(name)).collect();
                Leaf::Name { discriminant, names, is_assignable: is_index }
            }
            Shape::Array(..) | Shape::Struct { .. } | Shape::Enum(_) | Shape::Entries { .. } | Shape::Opaque => {
                Leaf::View
            }
        };
        Ok(Path { projection: self.finish(scope, element, is_slice)?, leaf, field: None })
    }
}

impl Scope {
    /// The paths of the type `rust`, or of its `const` variant.
    pub(super) fn create_paths(&mut self, rust: TypeRef, is_const: bool) -> Result<Paths> {
        let (layout, ty) = (self.engine().layout(rust), self.import_part(rust)?.ty);
        let (container, steps, step_types) = (self.qualified(ty, is_const)?, Vec::new(), Vec::new());
        let mut start =
            PathBuilder { container, steps, step_types, is_writable: !is_const, key_kind: None, field_name: "" };
        let mut paths = Paths::default();
        match &layout.shape {
            Shape::Scalar(_) | Shape::Array(..) | Shape::Struct { .. } | Shape::Opaque => {}
            Shape::Enum(variants) => paths.members = self.create_member_paths(start, rust, &layout, variants)?,
            &Shape::Entries { key, key_kind, value } => {
                start.key_kind = Some(key_kind);
                start.add_step_of(&layout, ty);
                paths.entries = Some(match value {
                    Some(value) => start.complete(self, value)?,
                    None => Path { projection: start.finish(self, key, false)?, leaf: Leaf::Present, field: None },
                });
            }
            _ => paths.contents = Some(start.complete(self, rust)?),
        }
        if !is_const && !layout.needs_drop {
            paths.constructors = self.create_constructors(&layout)?;
        }
        Ok(paths)
    }

    fn create_member_paths(
        &mut self,
        start: PathBuilder,
        rust: TypeRef,
        layout: &Layout,
        variants: &[Variant],
    ) -> Result<Vec<Path>> {
        let (discriminant, ty) = (Discriminant::Call(layout.operations.get_variant), self.import_part(rust)?.ty);
        let names = variants.iter().map(|variant| self.vm.heap.permanent_name(variant.name)).collect();
        let projection = PathBuilder { field_name: VARIANT, ..start.clone() }.finish(self, rust, false)?;
        let leaf = Leaf::Name { discriminant, names, is_assignable: false };
        let mut paths = vec![Path { projection, leaf, field: None }];
        let get_identity = |field: &Field| (field.name, field.ty.id, field.is_readonly);
        let mut seen = hashbrown::HashSet::new();
        for field in
            variants.iter().flat_map(|variant| &variant.fields).filter(|field| seen.insert(get_identity(field)))
        {
            let get_offset = |variant: &Variant| {
                let index = variant.fields.iter().position(|other| get_identity(other) == get_identity(field));
                Cell::new(index.map_or(FieldOffset::Missing, |index| FieldOffset::Unknown(index as u32)))
            };
            let (locate, offsets) = (layout.operations.locate, variants.iter().map(get_offset).collect());
            let is_writable = start.is_writable && !field.is_readonly;
            let mut builder = PathBuilder { field_name: field.name, is_writable, ..start.clone() };
            builder.add_step(Step::Field(VariantField { discriminant, locate, offsets }), ty);
            let projection = builder.clone().finish(self, field.ty, false)?;
            paths.push(Path { field: Some(projection), ..builder.complete(self, field.ty)? });
        }
        Ok(paths)
    }

    fn create_constructors(&mut self, layout: &Layout) -> Result<Option<Constructors>> {
        let mut create_variant = |name: &str, fields: &[(&str, TypeRef)], is_open: bool| -> Result<_> {
            let mut typed_fields = Vec::new();
            for &(name, ty) in fields {
                let imported = self.import_part(ty)?;
                let is_bytes = imported.is_plain || self.vm.types.scalar_of(imported.ty).is_some();
                typed_fields.extend(is_bytes.then(|| (self.vm.heap.permanent_name(name), imported.ty)));
            }
            let (name, is_complete) = (self.vm.heap.permanent_name(name), typed_fields.len() == fields.len());
            Ok((is_open && is_complete).then_some(VariantFields { name, fields: typed_fields }))
        };
        let variants = match layout.shape {
            Shape::Indirect(target, Indirection::Optional) => {
                vec![create_variant("None", &[], true)?, create_variant("Some", &[("_0", target)], true)?]
            }
            Shape::Enum(ref variants) => {
                let create = |variant: &Variant| {
                    let fields: Vec<_> = variant.fields.iter().map(|field| (field.name, field.ty)).collect();
                    let is_open = !variant.hides_fields && variant.fields.iter().all(|field| !field.is_readonly);
                    create_variant(variant.name, &fields, is_open)
                };
                variants.iter().map(create).collect::<Result<_>>()?
            }
            _ => return Ok(None),
        };
        let is_option = matches!(layout.shape, Shape::Indirect(..));
        Ok(Some(Constructors { assign: layout.operations.assign_variant, variants, is_option }))
    }
}
