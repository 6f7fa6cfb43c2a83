//! Reading and writing through the host's containers: a projection, and how its target becomes a value.

#![expect(unsafe_code)]

use std::ptr::NonNull;
use std::rc::Rc;

use super::errors::{allocated, checked, describe_misalignment, refused};
use super::host_type::get_paths;
use super::view::{try_refresh, with_view};
use super::{Access, Metadata, Place};
use crate::heap::{ByteSource, Gc, Str, Value};
use crate::pointer::{
    Discriminant, Fault, Key, KeyKind, Located, Miss, OutOfMemory, Pointer, Projection, Region, RegionId, StoredKey,
    store_bits,
};
use crate::runtime::{ErrorKind, Raised, Result, Vm};
use crate::types::{Scalar, Types};

/// The member of a data-carrying enum that names its variant.
pub const VARIANT: &str = "variant";

pub struct Path {
    pub projection: Projection,
    pub leaf: Leaf,
    /// For a variant's field: the projection to the field itself, through which it is replaced.
    pub field: Option<Projection>,
}

/// How the target of a projection becomes a value.
pub enum Leaf {
    Scalar(Scalar),
    View,
    /// A string of its bytes. `is_string` if the last step is applied to a `String`.
    Text {
        is_string: bool,
    },
    /// The name of its variant. `is_assignable` if storing the variant's index as a byte replaces the value.
    Name {
        discriminant: Discriminant,
        names: Box<[Gc<Str>]>,
        is_assignable: bool,
    },
    /// `true`, as for a member of a set.
    Present,
    /// Whatever [`RustOperations::convert`](super::RustOperations::convert) gives.
    Converted,
}

/// A handle to a path of a host type, for inline caches and compiled code. Only that type's context may hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathRef(NonNull<Path>);

// SAFETY: it is dereferenced only by the context that it belongs to.
unsafe impl Send for PathRef {}
// SAFETY: as above.
unsafe impl Sync for PathRef {}

impl PathRef {
    pub fn new(path: &Path) -> PathRef {
        PathRef(path.into())
    }

    #[inline(always)]
    pub fn get(self, _types: &Types) -> &Path {
        // SAFETY: paths are owned by the context's type table, which never replaces one.
        unsafe { self.0.as_ref() }
    }

    /// Passes the projection to `read`, whose result cannot borrow from it.
    #[cfg(feature = "jit")]
    pub fn with_projection<T>(self, read: impl FnOnce(&Projection) -> T) -> T {
        // SAFETY: a `PathRef` is held only while its context is alive, as a `Gc` is.
        read(&unsafe { self.0.as_ref() }.projection)
    }
}

/// A key that has the form which its path needs.
#[derive(Clone, Copy)]
pub enum PathKey<'a> {
    None,
    Integer(i64),
    Text(Gc<Str>),
    /// A Rust value of the map's key type.
    Stored(&'a StoredKey),
}

#[inline(always)]
fn get_text_key(bytes: &[u8]) -> Key {
    Key(bytes.as_ptr().expose_provenance() as u64, bytes.len() as u64)
}

impl PathKey<'_> {
    #[inline(always)]
    fn get_words(self) -> Key {
        match self {
            PathKey::None => Key::default(),
            PathKey::Integer(integer) => Key(integer as u64, 0),
            PathKey::Text(string) => string.with_bytes(get_text_key),
            PathKey::Stored(stored) => stored.key,
        }
    }

    /// A copy that a region can keep, unless the key's first word is enough.
    #[inline(always)]
    fn to_stored(self) -> Option<StoredKey> {
        match self {
            PathKey::None | PathKey::Integer(_) => None,
            PathKey::Text(string) => {
                let owner = Rc::new(string.with_bytes(|bytes| Box::<[u8]>::from(bytes)));
                Some(StoredKey { key: get_text_key(&owner), bytes: owner.len(), owner })
            }
            PathKey::Stored(stored) => Some(stored.clone()),
        }
    }
}

/// A view of the target of `projection`. It is stale if `located` is none.
///
/// # Safety
/// `container` has the projection's container type. `located` is the projection's current result for `key`.
#[inline(always)]
unsafe fn create_view(
    vm: &mut Vm,
    projection: &Projection,
    container: Pointer,
    located: Option<Located>,
    key: PathKey,
) -> std::result::Result<Pointer, OutOfMemory> {
    let regions = &mut vm.heap.regions;
    let region = match regions.find_projected(container, projection) {
        Some(region) => region,
        // SAFETY: the caller guarantees the container and the result, and a projection lives as long as its context.
        None => unsafe { regions.create_projected(container, projection, located, key.get_words(), key.to_stored()) }?,
    };
    projection.last_region.set(region);
    // SAFETY: the region covers the projection's target.
    let view = unsafe { Pointer::new(projection.target, region, regions[region].start) };
    vm.heap.check_debt();
    Ok(view)
}

/// `None` if the container is stale or locked, and so needs the complete operation.
///
/// # Safety
/// `container` has the projection's container type, and `key` is for that projection.
#[inline(always)]
unsafe fn try_apply(
    vm: &Vm,
    projection: &Projection,
    container: Pointer,
    key: PathKey,
    need: u8,
) -> Option<std::result::Result<Located, Miss>> {
    let regions = &vm.heap.regions;
    // SAFETY: the caller guarantees the types, and a view lies inside its region, which is accessible.
    (regions[container.region()].access & need != 0)
        .then(|| unsafe { regions.apply(projection, projection.steps.len(), container, key.get_words(), None) })
}

impl Path {
    /// The key that a script's value stands for. None if it has the wrong type, or the host must convert it.
    #[inline]
    pub fn convert_key(&self, key: Value) -> Option<PathKey<'static>> {
        match self.projection.key_kind {
            None => Some(PathKey::None),
            Some(KeyKind::Integer) => key.as_whole().map(PathKey::Integer),
            Some(KeyKind::Text) => key.as_string().map(PathKey::Text),
            Some(KeyKind::Value) => None,
        }
    }

    /// None if the target must be converted by the host, or there is no memory.
    ///
    /// # Safety
    /// `located` is the current result of the projection for `container` and `key`.
    #[inline(always)]
    unsafe fn read_leaf(&self, vm: &mut Vm, container: Pointer, key: PathKey, located: Located) -> Option<Value> {
        // SAFETY: the caller guarantees that `located` holds the target, which the leaf describes.
        unsafe {
            match &self.leaf {
                &Leaf::Scalar(scalar) => Access::Scalar(scalar).read(RegionId::RAW, located.address),
                Leaf::View => create_view(vm, &self.projection, container, Some(located), key).ok().map(Value::from),
                Leaf::Text { .. } => {
                    let start = std::ptr::with_exposed_provenance(located.address as usize);
                    vm.heap.try_string(std::slice::from_raw_parts(start, located.count as usize)).ok().map(Value::from)
                }
                Leaf::Name { discriminant, names, .. } => Some(names[discriminant.read(located.address)].into()),
                Leaf::Present => Some(Value::TRUE),
                Leaf::Converted => None,
            }
        }
    }

    /// Reads through the path without raising or collecting. None leaves it to [`Path::load`].
    ///
    /// # Safety
    /// `container` has the projection's container type, and `key` is for this path.
    #[inline(always)]
    pub unsafe fn try_read(&self, vm: &mut Vm, container: Pointer, key: PathKey) -> Option<Value> {
        // SAFETY: the caller guarantees the container and the key.
        match unsafe { try_apply(vm, &self.projection, container, key, Region::READ) }? {
            // SAFETY: the projection has just been applied.
            Ok(located) => unsafe { self.read_leaf(vm, container, key, located) },
            Err(miss) => (miss == Miss::Nil).then_some(Value::NIL),
        }
    }

    /// Overwrites a number, a boolean or a fieldless enum that is there already, if `value` converts. It changes no container.
    ///
    /// # Safety
    /// As for [`Path::try_read`].
    #[inline]
    pub unsafe fn try_write(&self, vm: &Vm, container: Pointer, key: PathKey, value: Value) -> bool {
        // SAFETY: the caller guarantees the container and the key, and the projection's result is written at once.
        self.is_written_in_place()
            && unsafe {
                matches!(try_apply(vm, &self.projection, container, key, Region::WRITE),
                    Some(Ok(located)) if self.write_leaf(located.address, value))
            }
    }

    pub fn is_written_in_place(&self) -> bool {
        self.projection.is_writable && matches!(self.leaf, Leaf::Scalar(_) | Leaf::Name { is_assignable: true, .. })
    }

    /// # Safety
    /// `address` holds the target, which may be written in place.
    #[inline(always)]
    unsafe fn write_leaf(&self, address: u64, value: Value) -> bool {
        match &self.leaf {
            // SAFETY: the caller guarantees the target.
            &Leaf::Scalar(scalar) => unsafe { Access::Scalar(scalar).write(address, value) },
            Leaf::Name { names, .. } => {
                let index = names.iter().position(|&name| value.is(name.into()));
                // SAFETY: the caller guarantees the target, whose one byte is the index of its variant.
                index.map(|index| unsafe { store_bits(address, 1, false, index as u64) }).is_some()
            }
            _ => false,
        }
    }

    /// The complete form of [`Path::try_read`]. None if the variant lacks the field or the index is out of bounds.
    ///
    /// # Safety
    /// As for [`Path::try_read`].
    pub unsafe fn load(&self, vm: &mut Vm, container: Pointer, key: PathKey) -> Result<Option<Value>> {
        with_view(vm, container, Region::READ, |vm, container| {
            // SAFETY: the caller guarantees the container and the key.
            let located = match unsafe { apply(vm, &self.projection, container, key, Region::READ) }? {
                Ok(located) => located,
                Err(miss) => return Ok((miss == Miss::Nil).then_some(Value::NIL)),
            };
            let (vm, metadata) = vm.split_metadata();
            let operations = metadata.get_rust_operations(&vm.types, self.projection.target);
            // SAFETY: the projection has just been applied.
            unsafe {
                match operations.filter(|_| matches!(self.leaf, Leaf::Converted)) {
                    Some(operations) => operations.convert(vm, located.address).map(Some),
                    None => self.read_leaf(vm, container, key, located).map(Some).ok_or_else(|| vm.out_of_memory()),
                }
            }
        })
    }

    /// The complete form of [`Path::try_write`]. False if the store must replace the container instead.
    ///
    /// # Safety
    /// As for [`Path::try_read`].
    pub unsafe fn store_in_place(&self, vm: &mut Vm, container: Pointer, key: PathKey, value: Value) -> Result<bool> {
        if !self.is_written_in_place() || value.is_nil() {
            return Ok(false);
        }
        with_view(vm, container, Region::WRITE, |vm, container| {
            // SAFETY: the caller guarantees the container and the key, and the projection's result is written at once.
            unsafe {
                let located = apply(vm, &self.projection, container, key, Region::WRITE)?;
                Ok(located.is_ok_and(|located| self.write_leaf(located.address, value)))
            }
        })
    }

    /// A view of the target, whether or not the path exists now. It neither raises nor collects. It is linked from the region
    /// of `container` even if that is stale, and so keeps that region alive.
    ///
    /// # Safety
    /// As for [`Path::try_read`].
    pub unsafe fn create_view(
        &self,
        vm: &mut Vm,
        container: Pointer,
        key: PathKey,
    ) -> std::result::Result<Pointer, OutOfMemory> {
        // SAFETY: the caller guarantees the container and the key.
        unsafe {
            let located = try_apply(vm, &self.projection, container, key, Region::READ).and_then(|result| result.ok());
            create_view(vm, &self.projection, container, located, key)
        }
    }
}

/// Applies a projection to a container that is not stale, and raises unless the result is a target, [`Miss::Nil`] or
/// [`Miss::Invalid`].
///
/// # Safety
/// `container` has the projection's container type, and `key` is for that projection.
unsafe fn apply(
    vm: &mut Vm,
    projection: &Projection,
    container: Pointer,
    key: PathKey,
    need: u8,
) -> Result<std::result::Result<Located, Miss>> {
    let (regions, span) = (&vm.heap.regions, container.span(projection.container_size));
    let access = if need == Region::READ { regions.check_traversal(span) } else { regions.check(span, need) };
    checked(vm, container.ty(), access)?;
    if !container.address().is_multiple_of(projection.container_align) {
        return Err(raise_misaligned(vm, container));
    }
    let step_count = projection.steps.len();
    // SAFETY: the caller guarantees the types, and the access was checked above.
    match unsafe { vm.heap.regions.apply(projection, step_count, container, key.get_words(), Some(need)) } {
        Err(Miss::Borrowed) => Err(refused(vm, container.ty(), Fault::Borrowed)),
        Err(Miss::Panicked) => {
            Err(vm.fail(format!("looking up a key in '{}' panicked", vm.types.name_of(container.ty()))))
        }
        outcome => Ok(outcome),
    }
}

#[cold]
pub(super) fn raise_misaligned(vm: &mut Vm, view: Pointer) -> Raised {
    let (kind, message) = describe_misalignment(&vm.types, view.ty());
    vm.fail_as(kind, message)
}

/// The paths of the enum `view` that have this name.
fn find_member_paths<'context>(
    vm: &Vm,
    metadata: Metadata<'context>,
    view: Pointer,
    name: impl ByteSource,
) -> Vec<&'context Path> {
    let members = metadata.get_paths(&vm.types, view.ty()).into_iter().flat_map(|paths| &paths.members);
    members.filter(|path| path.projection.field_name.as_bytes() == name.borrow_bytes(&vm.heap)).collect()
}

/// The path to the member `name` of the enum `view`, if its current variant has that and can be read now.
pub fn find_variant_member(vm: &mut Vm, view: Pointer, name: impl ByteSource) -> Option<PathRef> {
    get_paths(&vm.types, view.ty())?.members.first()?;
    let view = try_refresh(vm, view)?;
    let (vm, metadata) = vm.split_metadata();
    let is_present = |path: &&Path| {
        // SAFETY: the paths are those of the view's type, and take no key.
        unsafe { try_apply(vm, &path.projection, view, PathKey::None, Region::READ) }
            .is_some_and(|result| result != Err(Miss::Invalid))
    };
    find_member_paths(vm, metadata, view, name).into_iter().find(is_present).map(PathRef::new)
}

#[cold]
fn raise_missing_field(vm: &mut Vm, view: Pointer, name: impl ByteSource) -> Raised {
    let variant = match read_variant_member(vm, view, VARIANT.as_bytes()) {
        Ok(variant) => variant.and_then(Value::as_string).map(|name| name.to_string()).unwrap_or_default(),
        Err(raised) => return raised,
    };
    let (ty, name) =
        (vm.types.name_of(vm.types.unqualified(view.ty())), String::from_utf8_lossy(name.borrow_bytes(&vm.heap)));
    let message = format!("{ty}::{variant} has no member '{name}'");
    vm.fail_as(ErrorKind::UnknownIdentifier, message)
}

/// `view.name`. None unless the view is of an enum, and some variant has that member.
pub(super) fn read_variant_member(vm: &mut Vm, view: Pointer, name: impl ByteSource) -> Result<Option<Value>> {
    let (vm, metadata) = vm.split_metadata();
    let paths = find_member_paths(vm, metadata, view, name);
    for path in &paths {
        // SAFETY: the path is of the view's type, and takes no key.
        if let Some(value) = unsafe { path.load(vm, view, PathKey::None) }? {
            return Ok(Some(value));
        }
    }
    if paths.is_empty() { Ok(None) } else { Err(raise_missing_field(vm, view, name)) }
}

/// The field `name` of the current variant. None unless the view is of an enum, and some variant has that member.
pub(super) fn locate_variant_field(vm: &mut Vm, view: Pointer, name: impl ByteSource) -> Result<Option<Place>> {
    let (vm, metadata) = vm.split_metadata();
    let paths = find_member_paths(vm, metadata, view, name);
    for path in &paths {
        let Some(field) = &path.field else {
            let message =
                format!("attempt to write to read-only member '{VARIANT}' of {}", vm.types.name_of(view.ty()));
            return Err(vm.fail_as(ErrorKind::UnsupportedMessage, message));
        };
        // SAFETY: the projection is of the view's type and takes no key, and its result is used at once.
        let found = with_view(vm, view, Region::READ, |vm, view| unsafe {
            let Ok(located) = apply(vm, field, view, PathKey::None, Region::READ)? else { return Ok(None) };
            let place = create_view(vm, field, view, Some(located), PathKey::None);
            allocated(vm, place).map(Some)
        })?;
        if let Some(place) = found {
            return Ok(Some(place.into()));
        }
    }
    if paths.is_empty() { Ok(None) } else { Err(raise_missing_field(vm, view, name)) }
}

/// `view[key]` of a map, a set or a deque, without raising or collecting.
#[inline]
pub fn try_read_entry(vm: &mut Vm, view: Pointer, key: Value) -> Option<Value> {
    let (vm, metadata) = vm.split_metadata();
    let path = metadata.get_paths(&vm.types, view.ty())?.entries.as_ref()?;
    let (view, key) = (try_refresh(vm, view)?, path.convert_key(key)?);
    // SAFETY: the path is of the view's type, and converted the key.
    unsafe { path.try_read(vm, view, key) }
}

/// `view[key] = value`, where that is a store in place to an entry which exists.
#[inline]
pub fn try_write_entry(vm: &mut Vm, view: Pointer, key: Value, value: Value) -> Option<()> {
    let (vm, metadata) = vm.split_metadata();
    let path = metadata.get_paths(&vm.types, view.ty())?.entries.as_ref()?;
    let (view, key) = (try_refresh(vm, view)?, path.convert_key(key)?);
    // SAFETY: the path is of the view's type, and converted the key.
    unsafe { path.try_write(vm, view, key, value) }.then_some(())
}
