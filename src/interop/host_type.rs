//! What a context knows about a host's type whose bytes are not enough to go on, such as a `String` or a `Vec`.

#![expect(unsafe_code)]

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ptr::NonNull;

use super::{Path, Route};
use crate::heap::{Event, Gc, Str, Value};
use crate::pointer::{Located, Pointer};
use crate::runtime::{Result, Vm};
use crate::types::{TypeId, Types};

/// It lives as long as its context.
pub struct HostType {
    pub behaviour: Box<dyn Behaviour>,
    /// Those of the type and of its `const` variant. Every Rust type has them once its import is complete.
    pub paths: OnceCell<[Paths; 2]>,
    pub last_change: LastChange,
}

impl HostType {
    #[inline(always)]
    pub(super) fn get_paths(&self, is_const: bool) -> Option<&Paths> {
        Some(&self.paths.get()?[usize::from(is_const)])
    }
}

/// The ways into a value of one type.
#[derive(Default)]
pub struct Paths {
    /// What reading a member or an element of this type gives, unless that is a view of the value itself.
    pub contents: Option<Path>,
    /// An enum's `variant` and its variants' fields. Several may share a name.
    pub members: Vec<Path>,
    /// The entries of a map, a set or a deque.
    pub entries: Option<Path>,
    pub constructors: Option<Constructors>,
}

/// How compiled code assigns a variant to an enum or an `Option` that needs no drop.
pub struct Constructors {
    /// Takes the value's address, a variant's index, and the address of its fields, which are packed in order.
    pub assign: unsafe extern "C" fn(u64, u64, u64),
    /// By index. None for a variant that has a field which is hidden, read-only or not plain.
    pub variants: Vec<Option<VariantFields>>,
    /// Whether the variants are `None` and `Some`.
    pub is_option: bool,
}

pub struct VariantFields {
    pub name: Gc<Str>,
    pub fields: Vec<(Gc<Str>, TypeId)>,
}

/// How an error message names something that changes containers, such as `World:clear()`.
pub struct Cause(pub Cow<'static, str>);

impl Cause {
    pub const ASSIGNMENT: &'static Cause = &Cause(Cow::Borrowed("an assignment"));
    pub const INSERTION: &'static Cause = &Cause(Cow::Borrowed("an insertion"));
    pub const UNNAMED_FUNCTION: &'static Cause = &Cause(Cow::Borrowed("a host function"));
}

/// The last change of any value of a type. Compiled code writes both fields.
#[derive(Default)]
pub struct LastChange {
    pub epoch: Cell<u64>,
    /// It lives as long as the context.
    pub(super) cause: Cell<Option<NonNull<Cause>>>,
}

impl LastChange {
    /// The address to which compiled code stores a cause.
    #[cfg(feature = "jit")]
    pub fn get_cause_address(&self) -> *mut Option<NonNull<Cause>> {
        self.cause.as_ptr()
    }
}

/// The operations that need the host's code. A view that they get may be stale, and is never `const` if it is written.
pub trait Behaviour {
    /// Assigns to a whole member or element of an opaque type, or of a record that is not plain.
    fn store(&self, vm: &mut Vm, view: Pointer, value: Value) -> Result<()>;

    /// Whether [`Behaviour::index`] may have something for this name. If not, sites may cache the metatype's answer.
    fn answers(&self, _vm: &Vm, _name: &[u8]) -> bool {
        false
    }

    /// `view[key]`, for a key that names no data member. None leaves it to the metatype.
    fn index(&self, _vm: &mut Vm, _view: Pointer, _key: Value) -> Result<Option<Value>> {
        Ok(None)
    }

    /// `view[key] = value`, for a key that names no data member. False leaves it to the metatype.
    fn set_index(&self, _vm: &mut Vm, _view: Pointer, _key: Value, _value: Value) -> Result<bool> {
        Ok(false)
    }

    /// The function that [`Behaviour::index`] or [`Behaviour::set_index`], as `event` says, always calls for this name.
    fn route(&self, _vm: &Vm, _view: Pointer, _name: Gc<Str>, _event: Event) -> Option<Route> {
        None
    }

    /// Whether [`Behaviour::length`] may give a length.
    fn has_length(&self) -> bool {
        false
    }

    /// The number of elements, if it has any, at indices from 0.
    fn length(&self, _vm: &mut Vm, _view: Pointer) -> Result<Option<u64>> {
        Ok(None)
    }

    /// None for a type that was described at run time.
    fn as_rust_type(&self) -> Option<&dyn RustOperations> {
        None
    }
}

/// The operations that only a Rust type has. Each view is of a value of the type, or of that value's contents.
pub trait RustOperations {
    /// What a [`Leaf::Converted`](super::Leaf::Converted) reads as. It runs no script.
    ///
    /// # Safety
    /// `address` holds a readable, aligned value of the type.
    unsafe fn convert(&self, vm: &mut Vm, address: u64) -> Result<Value>;

    /// A copy that the context owns. None if the type cannot be copied.
    fn duplicate(&self, vm: &mut Vm, view: Pointer) -> Result<Option<Value>>;

    /// Bytes that are equal for equal values. None if the type is not `Hash`.
    fn encode_key(&self, vm: &mut Vm, view: Pointer) -> Result<Option<Vec<u8>>>;

    /// Whether the value at `address` may be moved to where `destination` is without nesting containers too deeply.
    ///
    /// # Safety
    /// `address` holds a readable, aligned value of the type.
    unsafe fn fits_depth(&self, vm: &mut Vm, address: u64, destination: Pointer) -> Result<bool>;

    /// None unless it is a `Vec` or a `VecDeque`.
    fn as_list(&self) -> Option<&dyn ListOperations>;
}

/// Takes the address of a writable list, and that of the bytes of a number or a plain struct of its element type. Returns
/// zero, with nothing changed, if there is no memory. It neither raises nor collects.
pub type PushFunction = unsafe extern "C" fn(&mut Vm, u64, u64) -> u64;

pub trait ListOperations {
    fn insert(&self, vm: &mut Vm, view: Pointer, index: u64, value: Value) -> Result<()>;

    /// Returns the element, which the context then owns.
    fn remove(&self, vm: &mut Vm, view: Pointer, index: u64) -> Result<Value>;

    #[cfg_attr(not(feature = "jit"), allow(dead_code))]
    fn get_push_function(&self) -> PushFunction;

    /// Moves the elements side by side, and returns them with the size of each.
    ///
    /// # Safety
    /// `address` holds a writable, aligned value of the type.
    unsafe fn make_contiguous(&self, address: u64) -> (Located, u64);
}

pub fn set_host_type(types: &mut Types, ty: TypeId, behaviour: Box<dyn Behaviour>) {
    types.set_extension(
        ty,
        Box::new(HostType { behaviour, paths: OnceCell::new(), last_change: LastChange::default() }),
    );
}

#[inline]
pub fn host_type(types: &Types, ty: TypeId) -> Option<&HostType> {
    types.extension::<HostType>(ty)
}

/// The paths of a Rust type, as `ty` qualifies it.
#[inline]
pub fn get_paths(types: &Types, ty: TypeId) -> Option<&Paths> {
    host_type(types, ty)?.get_paths(types.is_const(ty))
}

#[inline]
pub fn get_rust_operations(types: &Types, ty: TypeId) -> Option<&dyn RustOperations> {
    host_type(types, ty)?.behaviour.as_rust_type()
}

/// Declares that the containers in `view` may change, where that is in a valid region and is or holds values of type `ty`.
///
/// # Safety
/// `cause` lives as long as the context.
#[inline]
pub unsafe fn record_change(vm: &mut Vm, view: Pointer, ty: TypeId, cause: &Cause) {
    vm.heap.regions.record_change(view.region());
    if let Some(HostType { last_change, .. }) = host_type(&vm.types, ty) {
        last_change.epoch.set(vm.heap.regions.epoch);
        last_change.cause.set(Some(cause.into()));
    }
}
