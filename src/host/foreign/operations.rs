//! The operations on whole Rust values that are instantiated for each type: replacing, copying, moving and measuring.

#![expect(unsafe_code)]

use std::hash::Hasher;
use std::mem::{ManuallyDrop, needs_drop};

use super::Foreign;
use super::import::{Imported, Reading};
use super::layout::{Indirection, Shape, get_mutable, get_reference, locate, short_name};
use crate::host::shield::QuietDrop;
use crate::host::{Error, ErrorKind, Raw, Result, Scope, Value, ValueKind, out_of_memory};
use crate::interop::{self, Cause, Place};
use crate::pointer::{LocateFunction, Located, Origin, Pointer, QueryFunction, RegionId, StoredKey};
use crate::runtime;
use crate::scarcity::{Point, refuses};

/// Inside how many of the host's containers a script may store something that holds more. A recursive type is dropped
/// and cloned by recursion, which at this depth still fits in a host function's stack.
const MAX_STORE_DEPTH: usize = 500;
/// The depth that a store at [`MAX_STORE_DEPTH`] can reach, which also bounds a value that is moved or copied in whole.
const MAX_TOTAL_DEPTH: usize = MAX_STORE_DEPTH + 100;

/// Each function takes the address of a value of the type, or a view of such a value or of its contents.
pub(super) struct Operations {
    pub locate: LocateFunction,
    pub get_variant: QueryFunction,
    pub assign_variant: unsafe extern "C" fn(u64, u64, u64),
    pub assign: fn(&mut Scope, Pointer, Value) -> runtime::Result<()>,
    pub duplicate: fn(&mut Scope, Pointer) -> runtime::Result<Option<Raw>>,
    pub measure: unsafe fn(u64) -> Measure,
    pub convert: Option<unsafe fn(&mut Scope, u64) -> Result<Raw>>,
    pub hash: Option<unsafe fn(u64, &mut KeyEncoder)>,
    pub entries: Option<EntryOperations>,
    pub list: Option<ListOperations>,
}

#[derive(Clone, Copy)]
pub(super) struct EntryOperations {
    /// None if the value has the wrong type, and so is not a key.
    pub convert_key: fn(Value, &mut Scope) -> Result<Option<StoredKey>>,
    /// Takes the view, the key and the value.
    pub store: fn(&mut Scope, Pointer, Value, Value) -> runtime::Result<()>,
}

#[derive(Clone, Copy)]
pub(super) struct ListOperations {
    pub insert: fn(&mut Scope, Pointer, u64, Value) -> runtime::Result<()>,
    pub remove: fn(&mut Scope, Pointer, u64) -> runtime::Result<Raw>,
    pub push_bytes: interop::PushFunction,
    pub make_contiguous: unsafe fn(u64) -> (Located, u64),
}

impl Operations {
    pub fn new<T: Foreign>() -> Operations {
        /// # Safety
        /// `address` holds a readable, aligned `T`.
        unsafe extern "C" fn get_variant<T: Foreign>(address: u64) -> u64 {
            // SAFETY: the caller guarantees the value at `address`.
            unsafe { get_reference::<T>(address) }.get_variant() as u64
        }

        /// # Safety
        /// `address` holds a writable, aligned `T` that needs no drop, and the rest is as for [`Foreign::construct`].
        unsafe extern "C" fn assign_variant<T: Foreign>(address: u64, variant: u64, fields: u64) {
            let mut fields = PackedFields(std::ptr::with_exposed_provenance(fields as usize));
            // SAFETY: the caller guarantees the value at `address`, the variant and its fields.
            unsafe { std::ptr::from_mut(get_mutable::<T>(address)).write(T::construct(variant as usize, &mut fields)) }
        }

        Operations {
            locate: locate::<T>,
            get_variant: get_variant::<T>,
            assign_variant: assign_variant::<T>,
            assign: assign::<T>,
            duplicate: duplicate::<T>,
            // SAFETY: the caller guarantees the value at `address`.
            measure: |address| Measure::of(unsafe { get_reference::<T>(address) }),
            convert: None,
            hash: None,
            entries: None,
            list: None,
        }
    }
}

/// The fields of a variant, without padding between them.
pub struct PackedFields(*const u8);

impl PackedFields {
    /// # Safety
    /// The next bytes are a valid `T`.
    #[inline(always)]
    pub unsafe fn read_next<T>(&mut self) -> T {
        let field = self.0.cast::<T>();
        self.0 = self.0.wrapping_add(size_of::<T>());
        // SAFETY: the caller guarantees the bytes.
        unsafe { field.read_unaligned() }
    }
}

/// Collects the bytes that a value hashes. Equal values give equal bytes, and unequal values may too.
#[derive(Default)]
pub struct KeyEncoder(pub(super) Vec<u8>);

impl Hasher for KeyEncoder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(), &self.0)
    }
}

/// The memory that a value's exported parts own, and how deeply their containers nest.
#[derive(Default)]
pub struct Measure {
    pub(super) bytes: usize,
    pub(super) has_shared_pointer: bool,
    max_depth: usize,
    depth: usize,
}

impl Measure {
    pub(super) fn of<T: Foreign>(value: &T) -> Measure {
        let mut measure = Measure::default();
        value.measure(&mut measure);
        measure
    }

    /// Adds an allocation of `bytes`, whose contents `visit` adds. It stops descending past [`MAX_TOTAL_DEPTH`].
    pub(super) fn add_allocation(&mut self, bytes: usize, visit: impl FnOnce(&mut Measure)) {
        (self.bytes, self.depth) = (self.bytes + bytes, self.depth + 1);
        self.max_depth = self.max_depth.max(self.depth);
        if self.depth <= MAX_TOTAL_DEPTH {
            visit(self);
        }
        self.depth -= 1;
    }

    pub(super) fn add_all<'a, T: Foreign>(&mut self, values: impl IntoIterator<Item = &'a T>) {
        if needs_drop::<T>() {
            values.into_iter().for_each(|value| value.measure(self));
        }
    }

    /// Whether the value may be stored in `destination`.
    pub(super) fn fits_depth(&self, scope: &Scope, destination: Pointer) -> bool {
        let mut ancestors = scope.vm.heap.regions.iter_ancestors(destination.region());
        self.max_depth <= 1
            || MAX_TOTAL_DEPTH.checked_sub(self.max_depth).is_some_and(|room| ancestors.nth(room).is_none())
    }
}

/// A value that a region owns, until it is moved out.
#[repr(C)]
struct Owned<T> {
    value: ManuallyDrop<T>,
    is_moved: bool,
}

// SAFETY: a value that is not `Send` is bound to its thread by `Scope::own`.
unsafe impl<T> Send for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_moved {
            // SAFETY: the value is still there, and is not used again.
            drop(QuietDrop::from(unsafe { ManuallyDrop::take(&mut self.value) }));
        }
    }
}

fn create_depth_error() -> Error {
    let message = format_args!("the host's data is nested too deeply (limit is {MAX_STORE_DEPTH})");
    Error::new(ErrorKind::UnsupportedType, message)
}

impl Scope {
    /// Moves `data` into a new region, and returns a view of it. It does not collect.
    ///
    /// Unless `is_send` or the type is known to be `Send`, the value is dropped once no loan is open: anything that is not
    /// `Send` has come from a loan, and the context cannot change threads while one is open.
    #[inline]
    pub(super) fn own<T: Foreign>(&mut self, imported: Imported, data: T, is_send: bool) -> Result<Pointer> {
        let (regions, size) = (&mut self.vm.heap.regions, size_of::<T>() as u64);
        let region = if needs_drop::<T>() {
            let owned_bytes = Measure::of(&data).bytes;
            regions.own(Box::new(Owned { value: ManuallyDrop::new(data), is_moved: false }), size, owned_bytes)
        } else {
            regions.allocate(size, align_of::<T>() as u64, 1, imported.is_plain).inspect(|&region| {
                // SAFETY: the memory is fresh, and has the size and alignment of a `T`.
                unsafe { std::ptr::with_exposed_provenance_mut::<T>(regions[region].start as usize).write(data) }
            })
        };
        let region = region.map_err(|_| out_of_memory())?;
        if !imported.is_plain {
            regions.set_origin(region, Origin::Owned(imported.ty));
        }
        if !is_send && !imported.is_send && regions.has_open_loans() {
            regions.bind_to_thread(region);
        }
        // SAFETY: the region owns a value of the imported type.
        let view = unsafe { Pointer::new(imported.ty, region, regions[region].start) };
        self.vm.heap.check_debt();
        Ok(view)
    }

    /// What a script gets for a value that it now owns. It does not collect.
    pub(super) fn give_to_script<T: Foreign>(&mut self, data: T) -> runtime::Result<Raw> {
        let imported = self.import::<T>().map_err(|error| self.raise(error))?;
        if imported.reading == Reading::Copy {
            let address = std::ptr::from_ref(&data).expose_provenance() as u64;
            // SAFETY: `data` outlives the load, which copies it.
            return Place::from(unsafe { Pointer::new(imported.ty, RegionId::RAW, address) }).load(&mut self.vm);
        }
        let view = self.own(imported, data, false).map_err(|error| self.raise(error))?;
        Place::from(view).load(&mut self.vm)
    }

    /// Runs `body` on the `T` that `view` is or is the contents of. `body` runs no script.
    pub(super) fn with_value<T: Foreign, R>(
        &mut self,
        view: Pointer,
        body: impl FnOnce(&T) -> R,
    ) -> runtime::Result<R> {
        let ty = self.import::<T>().map_err(|error| self.raise(error))?.ty;
        let mut body = Some(body);
        let mut result = None;
        interop::with_container(&mut self.vm, view, ty, None, &mut |_, address| {
            // SAFETY: `with_container` gives the address of a readable, aligned value of this type.
            result = body.take().map(|body| body(unsafe { get_reference(address) }));
            Ok(())
        })?;
        Ok(result.expect("`with_container` runs its body unless it fails"))
    }

    /// As [`Scope::with_value`] for writing, which is recorded as a change by `cause`.
    pub(super) fn with_value_mut<T: Foreign, R>(
        &mut self,
        view: Pointer,
        cause: &'static Cause,
        body: impl FnOnce(&mut Scope, &mut T) -> Result<R>,
    ) -> runtime::Result<R> {
        let ty = self.import::<T>().map_err(|error| self.raise(error))?.ty;
        let mut body = Some(body);
        let mut result = None;
        interop::with_container(&mut self.vm, view, ty, Some(cause), &mut |vm, address| {
            // SAFETY: `with_container` gives the address of a writable, aligned value of this type.
            result = body.take().map(|body| body(Scope::from_vm(vm), unsafe { get_mutable(address) }));
            Ok(())
        })?;
        result.expect("`with_container` runs its body unless it fails").map_err(|error| self.raise(error))
    }

    /// The view that `value` is, if that is a `T` or the contents of one.
    pub(super) fn find_view_of<T: Foreign>(&mut self, value: &Value) -> Result<Option<Pointer>> {
        let Some(view) = self.raw(value)?.as_native() else { return Ok(None) };
        let ty = self.import::<T>()?.ty;
        Ok(interop::has_container(&self.vm, view, ty).then_some(view))
    }

    /// A copy of the `T` that `value` is a view of, or else what [`Foreign::build`] makes of it.
    pub(super) fn copy_or_build<T: Foreign>(&mut self, value: Value) -> Result<T> {
        let copy = match self.find_view_of::<T>(&value)? {
            Some(view) => self.enter_without_poll(|vm| Scope::from_vm(vm).duplicate_value::<T>(view))?,
            None => None,
        };
        copy.map_or_else(|| T::build(value, self), Ok)
    }

    /// Refuses a `value` that would link one `Rc` or `Arc` of a recursive type to another, since a script could then build a
    /// cycle, or a chain too long to drop. `destination` is none for the contents of a new such pointer.
    pub(super) fn check_links<T: Foreign>(&self, value: &T, destination: Option<Pointer>) -> Result<()> {
        self.check_measured_links::<T>(|| Measure::of(value).has_shared_pointer, destination)
    }

    fn check_measured_links<T: Foreign>(
        &self,
        has_shared_pointer: impl FnOnce() -> bool,
        destination: Option<Pointer>,
    ) -> Result<()> {
        let may_link = self.imported(std::any::TypeId::of::<T>()).is_some_and(|imported| imported.has_shared_links);
        if may_link && destination.is_none_or(|view| self.is_in_shared_pointer(view)) && has_shared_pointer() {
            let message = format_args!(
                "a script cannot store a '{}' that links shared pointers of a recursive type",
                short_name::<T>()
            );
            return Err(Error::new(ErrorKind::UnsupportedType, message));
        }
        Ok(())
    }

    /// Whether the path to `view` goes through an `Rc` or an `Arc`.
    pub(super) fn is_in_shared_pointer(&self, view: Pointer) -> bool {
        let regions = &self.vm.heap.regions;
        let path = [view.region()].into_iter().chain(regions.iter_ancestors(view.region()));
        let projections = path.filter_map(|region| regions.get_link(region)?.get_projection());
        let mut step_types = projections.flat_map(|it| &it.step_types).filter_map(|&ty| self.get_rust_type(ty));
        step_types.any(|it| matches!(it.layout.shape, Shape::Indirect(_, Indirection::Shared)))
    }

    /// Makes a `T` of `value`, which is to be stored in `destination`.
    pub(super) fn build_for<T: Foreign>(&mut self, destination: Pointer, value: Value) -> runtime::Result<T> {
        let may_hold_more = needs_drop::<T>() && matches!(value.kind(), ValueKind::Table | ValueKind::Native);
        let mut ancestors = self.vm.heap.regions.iter_ancestors(destination.region());
        let is_too_deep = may_hold_more && ancestors.nth(MAX_STORE_DEPTH).is_some();
        drop(ancestors);
        let built = if is_too_deep { Err(create_depth_error()) } else { T::build(value, self) };
        let built = built.and_then(|built| self.check_links(&built, Some(destination)).map(|()| built));
        built.map_err(|error| self.raise(error))
    }

    /// The new element or entry of `destination` that `value` stands for, whose memory is counted. A view of a `T` is
    /// copied. If that is impossible and the context owns the `T`, it is moved, and its views expire.
    pub(super) fn take_for<T: Foreign>(&mut self, destination: Pointer, value: Value) -> runtime::Result<T> {
        let admit = |scope: &mut Scope, measure: Measure| {
            let fits = if measure.fits_depth(scope, destination) { Ok(()) } else { Err(create_depth_error()) };
            fits.and_then(|()| scope.count_growth(size_of::<T>() + measure.bytes, 0))
                .map_err(|error| scope.raise(error))
        };
        if let Some(view) = self.find_view_of::<T>(&value).map_err(|error| self.raise(error))? {
            let measure = self.with_value(view, Measure::of::<T>)?;
            self.check_measured_links::<T>(|| measure.has_shared_pointer, Some(destination))
                .map_err(|error| self.raise(error))?;
            admit(self, measure)?;
            if let Some(taken) = self.duplicate_value::<T>(view)?.or_else(|| self.move_out(view, destination)) {
                return Ok(taken);
            }
        }
        let built = self.build_for(destination, value)?;
        admit(self, Measure::of(&built)).map(|()| built)
    }

    /// Whether `value` is a view of data that the context owns, and `destination` is in another root.
    pub(super) fn may_move_out(&self, value: &Value, destination: Pointer) -> bool {
        let regions = &self.vm.heap.regions;
        let root = self.raw(value).ok().and_then(Raw::as_native).map(|view| regions.get_root(view.region()));
        let link =
            root.filter(|&root| root != regions.get_root(destination.region())).and_then(|it| regions.get_link(it));
        link.is_some_and(|link| matches!(link.origin, Origin::Owned(_)))
    }

    /// Takes the `T` behind `view` out of the context, if that owns it and `destination` is not inside it.
    fn move_out<T: Foreign>(&mut self, view: Pointer, destination: Pointer) -> Option<T> {
        let ty = self.import::<T>().ok()?.ty;
        let whole = if view.ty() == ty { view } else { interop::get_source(&self.vm, view)?.1 };
        let (regions, root) = (&mut self.vm.heap.regions, whole.region());
        let is_owned = whole.ty() == ty && regions.get_link(root)?.origin == Origin::Owned(ty);
        (is_owned && regions.can_discard(root) && regions.get_root(destination.region()) != root).then_some(())?;
        // SAFETY: `own` put a `T` at the start of this region, in an `Owned<T>` if it needs a drop. Nothing refers to it.
        let value = unsafe {
            if needs_drop::<T>() {
                get_mutable::<Owned<T>>(whole.address()).is_moved = true;
            }
            std::ptr::read(get_reference::<T>(whole.address()))
        };
        regions.discard(root);
        Some(value)
    }

    /// Counts memory that a script has added to the host's containers in this call, or taken from them.
    pub(super) fn count_growth(&mut self, added: usize, removed: usize) -> Result<()> {
        let growth = self.state().growth.saturating_add(added).saturating_sub(removed);
        if added > removed && (growth.saturating_add(self.used_memory()) > self.vm.heap.limit || refuses(Point::Limit))
        {
            return Err(out_of_memory());
        }
        self.state().growth = growth;
        Ok(())
    }

    /// Stores `new` in `slot` and returns the old value, unless that would exceed the memory limit.
    pub(super) fn replace_value<T: Foreign>(&mut self, slot: &mut T, new: T) -> Result<T> {
        if needs_drop::<T>() && self.vm.heap.is_limited() {
            self.count_growth(Measure::of(&new).bytes, Measure::of(slot).bytes)?;
        }
        Ok(std::mem::replace(slot, new))
    }
}

/// Replaces a whole `T`. If that fails, the old one stays.
fn assign<T: Foreign>(scope: &mut Scope, view: Pointer, value: Value) -> runtime::Result<()> {
    // Building may run a script, so the view is resolved only after it. The old value is dropped after any guard.
    let new: T = scope.build_for(view, value)?;
    scope.with_value_mut(view, Cause::ASSIGNMENT, |scope, slot| scope.replace_value(slot, new)).map(drop)
}

fn duplicate<T: Foreign>(scope: &mut Scope, view: Pointer) -> runtime::Result<Option<Raw>> {
    scope.duplicate_value::<T>(view)?.map(|copy| scope.give_to_script(copy)).transpose()
}
