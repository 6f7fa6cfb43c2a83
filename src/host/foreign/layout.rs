//! How a Rust type lies in memory, apart from any context. An engine makes each layout once and shares it.

#![expect(unsafe_code)]

use std::any::TypeId;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Foreign;
use super::methods::{Exports, MethodTable};
use super::operations::Operations;
use crate::host::shield::QuietDrop;
use crate::pointer::{Key, KeyKind, Located, Step};
use crate::types::ScalarKind;

/// A type whose layout is made when it is needed, so that a type may hold a container of itself.
#[derive(Clone, Copy)]
pub struct TypeRef {
    pub(in crate::host) id: TypeId,
    pub(in crate::host) layout: fn() -> Layout,
}

impl TypeRef {
    #[inline(always)]
    pub fn of<T: Foreign>() -> TypeRef {
        TypeRef { id: TypeId::of::<T>(), layout: T::layout }
    }
}

/// An exported field.
pub struct Field {
    pub name: &'static str,
    pub doc: &'static str,
    pub ty: TypeRef,
    /// Unused in a variant, whose fields [`Foreign::locate`] finds.
    pub offset: usize,
    pub is_readonly: bool,
}

pub struct Variant {
    pub name: &'static str,
    pub fields: Vec<Field>,
    pub hides_fields: bool,
}

/// What scripts see of a type.
pub enum Shape {
    Scalar(ScalarKind),
    /// A string of the bytes that the layout's step leads to.
    Text,
    /// A copy that the type converts itself to. It has this type in a definition file.
    Converted(&'static str),
    Array(TypeRef, usize),
    Struct {
        fields: Vec<Field>,
        /// The offset of each hidden field, and its type if that is `Foreign`.
        hidden_fields: Vec<(usize, Option<TypeRef>)>,
    },
    /// An array of the elements that the layout's step leads to.
    Sequence(TypeRef),
    /// Whatever the layout's step leads to.
    Indirect(TypeRef, Indirection),
    /// The name of the variant. `is_index` if the value was verified to be one byte that holds the variant's index.
    Choice {
        names: Vec<&'static str>,
        is_index: bool,
    },
    /// A view of the current variant and its fields.
    Enum(Vec<Variant>),
    /// A view whose entries the layout's step looks up. A set has no value type.
    Entries {
        key: TypeRef,
        key_kind: KeyKind,
        value: Option<TypeRef>,
    },
    /// A view that has no members.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indirection {
    Owned,
    Optional,
    /// An `Rc` or an `Arc`, whose target is read-only unless it is a cell.
    Shared,
    /// A `RefCell` or a lock.
    Cell,
}

/// Whether a type implements `Send`, or `Sync`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadSafety {
    Yes,
    No,
    /// If all its parts implement the same trait.
    LikeParts,
    /// If all its parts implement both traits.
    IfPartsAreBoth,
}

pub struct Layout {
    pub(in crate::host) name: String,
    pub(in crate::host) doc: &'static str,
    pub(in crate::host) shape: Shape,
    /// One for each block of methods.
    pub(in crate::host) exports: Vec<Exports>,
    /// Adds the operators that come from `PartialEq` and `Display`.
    pub(super) export_traits: Option<fn(&mut MethodTable)>,
    /// Adds a `tostring` that uses `Debug`.
    pub(super) export_debug: Option<fn(&mut MethodTable)>,
    pub(super) size: u64,
    pub(super) align: u64,
    pub(super) needs_drop: bool,
    /// For `Send` and for `Sync`.
    pub(super) thread_safety: [ThreadSafety; 2],
    pub(super) create_step: Option<fn() -> Step>,
    pub(super) operations: Operations,
}

impl Layout {
    pub fn new<T: Foreign>(shape: Shape) -> Layout {
        Layout {
            name: short_name::<T>(),
            doc: "",
            shape,
            exports: Vec::new(),
            export_traits: None,
            export_debug: None,
            size: size_of::<T>() as u64,
            align: align_of::<T>() as u64,
            needs_drop: std::mem::needs_drop::<T>(),
            thread_safety: [ThreadSafety::LikeParts; 2],
            create_step: None,
            operations: Operations::new::<T>(),
        }
    }

    /// Adds what the type's declaration says of it.
    pub fn declared(self, name: Option<&str>, doc: &'static str, exports: Vec<Exports>) -> Layout {
        Layout { name: name.map_or(self.name, String::from), doc, exports, ..self }
    }

    pub fn with_traits(
        self,
        export_traits: fn(&mut MethodTable),
        export_debug: Option<fn(&mut MethodTable)>,
    ) -> Layout {
        Layout { export_traits: Some(export_traits), export_debug, ..self }
    }

    pub fn with_thread_safety(self, thread_safety: [ThreadSafety; 2]) -> Layout {
        Layout { thread_safety, ..self }
    }

    pub(super) fn with_step(self, create_step: fn() -> Step) -> Layout {
        Layout { create_step: Some(create_step), ..self }
    }
}

impl Shape {
    /// The types of the values that scripts reach in one step.
    pub(super) fn list_parts(&self) -> Vec<TypeRef> {
        match self {
            Shape::Scalar(_) | Shape::Text | Shape::Converted(_) | Shape::Choice { .. } | Shape::Opaque => Vec::new(),
            &(Shape::Array(part, _) | Shape::Sequence(part) | Shape::Indirect(part, _)) => vec![part],
            Shape::Struct { fields, .. } => fields.iter().map(|field| field.ty).collect(),
            Shape::Enum(variants) => {
                variants.iter().flat_map(|variant| &variant.fields).map(|field| field.ty).collect()
            }
            &Shape::Entries { key, value, .. } => [key].into_iter().chain(value).collect(),
        }
    }

    /// Whether the value itself has bytes that scripts must not see.
    pub(super) fn hides_fields(&self) -> bool {
        match self {
            Shape::Struct { hidden_fields, .. } => !hidden_fields.is_empty(),
            Shape::Enum(variants) => variants.iter().any(|variant| variant.hides_fields),
            shape => matches!(shape, Shape::Opaque),
        }
    }
}

/// A reference to the `T` at `address`.
///
/// # Safety
/// `address` holds a readable, aligned `T` for as long as the result is used.
#[inline(always)]
pub(super) unsafe fn get_reference<'a, T>(address: u64) -> &'a T {
    // SAFETY: the caller guarantees the value at `address`.
    unsafe { &*std::ptr::with_exposed_provenance(address as usize) }
}

/// As [`get_reference`], exclusively.
///
/// # Safety
/// `address` holds a writable, aligned `T`, which nothing else uses for as long as the result is used.
#[inline(always)]
pub(super) unsafe fn get_mutable<'a, T>(address: u64) -> &'a mut T {
    // SAFETY: the caller guarantees the value at `address`.
    unsafe { &mut *std::ptr::with_exposed_provenance_mut(address as usize) }
}

/// [`Foreign::locate`] as a [`LocateFunction`](crate::pointer::LocateFunction).
///
/// # Safety
/// `address` holds a readable, aligned `T`, and the key has the form that `T` takes.
pub(super) unsafe extern "C" fn locate<T: Foreign>(address: u64, first: u64, second: u64) -> Located {
    // SAFETY: the caller guarantees the value and the key.
    let located = catch_unwind(AssertUnwindSafe(|| unsafe { get_reference::<T>(address).locate(Key(first, second)) }));
    located.map_err(QuietDrop::from).unwrap_or(Located::PANICKED)
}

/// A type's name without its paths: `Vec<Particle>`.
pub(super) fn short_name<T: ?Sized>() -> String {
    shorten_type_name(std::any::type_name::<T>())
}

fn shorten_type_name(name: &str) -> String {
    let pieces = name.split_inclusive(['<', '>', '[', ']', '(', ')', ',', ';', '&', ' ']);
    pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
}
