//! What `interop` asks of a Rust type: its getters and operators, and the operations that run the host's code.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::layout::Layout;
use super::methods::{Handlers, slot};
use super::operations::{self, KeyEncoder};
use crate::heap::{Event, Gc, Str};
use crate::host::shield::run_host;
use crate::host::{ErrorKind, Raw, Scope};
use crate::interop::{self, Behaviour, ListOperations, PathKey, Route, RustOperations, get_paths};
use crate::pointer::{KeyKind, Located, Pointer};
use crate::runtime::{self, Vm};
use crate::types::TypeId;

pub(in crate::host) struct RustType {
    pub(super) ty: TypeId,
    pub(super) layout: Arc<Layout>,
    pub(super) handlers: RefCell<Handlers>,
}

/// Runs the host's code for an operation on `operands`, which stay alive. No panic leaves a guard held.
fn run_operation<T>(
    vm: &mut Vm,
    operands: &[Raw],
    body: impl FnOnce(&mut Scope) -> runtime::Result<T>,
) -> runtime::Result<T> {
    let guard_count = vm.heap.regions.get_guard_count();
    let result = vm.keeping(operands, |vm| vm.without_yield(|vm| run_host(vm, body)));
    vm.heap.regions.release_guards(guard_count);
    result
}

/// The setter for `key`, or else the handler of any key that has no getter; and whether that takes the key.
fn writer(vm: &Vm, view: Pointer, key: Raw) -> Option<(Raw, bool)> {
    let any = || slot::get(vm, view, slot::NEW_INDEX).filter(|_| slot::named(vm, view, slot::GETTERS, key).is_none());
    slot::named(vm, view, slot::SETTERS, key).map(|setter| (setter, false)).or_else(|| Some((any()?, true)))
}

impl RustType {
    /// The getter for `key`, or the handler of any key.
    fn reader(&self, vm: &Vm, view: Pointer, key: Raw) -> Option<Raw> {
        key.as_string().is_none_or(|name| self.handlers.borrow().answers(name.as_bytes(&vm.heap))).then_some(())?;
        slot::named(vm, view, slot::GETTERS, key).or_else(|| slot::get(vm, view, slot::INDEX))
    }

    fn has_variant_member(&self, vm: &Vm, name: &[u8]) -> bool {
        let mut members = get_paths(&vm.types, self.ty).into_iter().flat_map(|paths| &paths.members);
        members.any(|path| path.projection.field_name.as_bytes() == name)
    }

    /// `view[key]` of a map, a set or a deque. None for any other type, and for a deque's key that is not an integer.
    fn read_entry(&self, vm: &mut Vm, view: Pointer, key: Raw) -> runtime::Result<Option<Raw>> {
        let (vm, metadata) = vm.split_metadata();
        let path = metadata.get_paths(&vm.types, view.ty()).and_then(|paths| paths.entries.as_ref());
        let Some((path, entries)) = path.zip(self.layout.operations.entries) else { return Ok(None) };
        let stored_key = match path.projection.key_kind {
            Some(KeyKind::Value) => run_operation(vm, &[view.into()], |scope| {
                let key = scope.root(key);
                (entries.convert_key)(key, scope).map_err(|error| scope.raise(error))
            })?,
            _ => None,
        };
        let Some(path_key) = stored_key.as_ref().map(PathKey::Stored).or_else(|| path.convert_key(key)) else {
            return Ok(self.layout.operations.list.is_none().then_some(Raw::NIL));
        };
        // SAFETY: the path is of the view's type, and the key was converted for it.
        match unsafe { path.load(vm, view, path_key) }? {
            Some(value) => Ok(Some(value)),
            None => {
                let length = interop::array_length(vm, view)?.unwrap_or(0);
                Err(interop::raise_bad_index(vm, view, key.as_whole().unwrap_or(0), length))
            }
        }
    }

    /// `view[key] = value` of a map, a set or a deque. Returns false for any other type.
    fn write_entry(&self, vm: &mut Vm, view: Pointer, key: Raw, value: Raw) -> runtime::Result<bool> {
        let (vm, metadata) = vm.split_metadata();
        let path = metadata.get_paths(&vm.types, view.ty()).and_then(|paths| paths.entries.as_ref());
        let Some((path, entries)) = path.zip(self.layout.operations.entries) else { return Ok(false) };
        // SAFETY: the path is of the view's type, and converted the key.
        if path.convert_key(key).map_or(Ok(false), |key| unsafe { path.store_in_place(vm, view, key, value) })? {
            return Ok(true);
        }
        run_operation(vm, &[view.into()], |scope| {
            let (key, value) = (scope.root(key), scope.root(value));
            (entries.store)(scope, view, key, value).map(|()| true)
        })
    }

    fn get_list_operations(&self) -> operations::ListOperations {
        self.layout.operations.list.expect("`as_list` gives only a type that has them")
    }
}

impl Behaviour for Rc<RustType> {
    fn store(&self, vm: &mut Vm, view: Pointer, value: Raw) -> runtime::Result<()> {
        run_operation(vm, &[view.into()], |scope| {
            let value = scope.root(value);
            (self.layout.operations.assign)(scope, view, value)
        })
    }

    fn answers(&self, vm: &Vm, name: &[u8]) -> bool {
        self.layout.operations.entries.is_some()
            || self.has_variant_member(vm, name)
            || self.handlers.borrow().answers(name)
    }

    fn index(&self, vm: &mut Vm, view: Pointer, key: Raw) -> runtime::Result<Option<Raw>> {
        match self.read_entry(vm, view, key)? {
            Some(value) => Ok(Some(value)),
            None => self.reader(vm, view, key).map(|handler| vm.call(handler, &[view.into(), key])).transpose(),
        }
    }

    fn route(&self, vm: &Vm, view: Pointer, name: Gc<Str>, event: Event) -> Option<Route> {
        if self.has_variant_member(vm, name.as_bytes(&vm.heap)) {
            return None;
        }
        let (function, takes_name) = match event {
            Event::Index => (self.reader(vm, view, name.into())?, true),
            _ => writer(vm, view, name.into())?,
        };
        Some(Route::Host { function: function.as_function()?, takes_name })
    }

    fn has_length(&self) -> bool {
        self.handlers.borrow().has_count
    }

    fn length(&self, vm: &mut Vm, view: Pointer) -> runtime::Result<Option<u64>> {
        let Some(count) = slot::get(vm, view, slot::COUNT) else { return Ok(None) };
        Ok(vm.without_yield(|vm| vm.call(count, &[view.into()]))?.as_int().and_then(|count| count.try_into().ok()))
    }

    fn set_index(&self, vm: &mut Vm, view: Pointer, key: Raw, value: Raw) -> runtime::Result<bool> {
        match writer(vm, view, key) {
            Some((setter, false)) => vm.call(setter, &[view.into(), value]).map(|_| true),
            Some((handler, true)) => vm.call(handler, &[view.into(), key, value]).map(|_| true),
            None if let Some(name) =
                key.as_string().filter(|_| slot::named(vm, view, slot::GETTERS, key).is_some()) =>
            {
                let message = format!("attempt to write to read-only member '{name}' of {}", self.layout.name);
                Err(vm.fail_as(ErrorKind::UnsupportedMessage, message))
            }
            None => self.write_entry(vm, view, key, value),
        }
    }

    fn as_rust_type(&self) -> Option<&dyn RustOperations> {
        Some(&**self)
    }
}

impl RustOperations for RustType {
    unsafe fn convert(&self, vm: &mut Vm, address: u64) -> runtime::Result<Raw> {
        let (convert, scope) = (self.layout.operations.convert.expect("its shape is `Converted`"), Scope::from_vm(vm));
        // SAFETY: the caller guarantees the value at `address`.
        unsafe { convert(scope, address) }.map_err(|error| scope.raise(error))
    }

    fn duplicate(&self, vm: &mut Vm, view: Pointer) -> runtime::Result<Option<Raw>> {
        run_operation(vm, &[], |scope| (self.layout.operations.duplicate)(scope, view))
    }

    fn encode_key(&self, vm: &mut Vm, view: Pointer) -> runtime::Result<Option<Vec<u8>>> {
        let Some(hash) = self.layout.operations.hash else { return Ok(None) };
        let mut encoder = KeyEncoder::default();
        run_operation(vm, &[], |scope| {
            interop::with_container(&mut scope.vm, view, self.ty, None, &mut |_, address| {
                // SAFETY: `with_container` gives the address of a readable, aligned value of this type.
                unsafe { hash(address, &mut encoder) };
                Ok(())
            })
        })?;
        Ok(Some(encoder.0))
    }

    unsafe fn fits_depth(&self, vm: &mut Vm, address: u64, destination: Pointer) -> runtime::Result<bool> {
        run_host(vm, |scope| {
            // SAFETY: the caller guarantees the value at `address`.
            let measure = unsafe { (self.layout.operations.measure)(address) };
            let may_link = measure.has_shared_pointer && scope.is_in_shared_pointer(destination);
            Ok(!may_link && measure.fits_depth(scope, destination))
        })
    }

    fn as_list(&self) -> Option<&dyn ListOperations> {
        self.layout.operations.list.map(|_| self as _)
    }
}

impl ListOperations for RustType {
    fn insert(&self, vm: &mut Vm, view: Pointer, index: u64, value: Raw) -> runtime::Result<()> {
        run_operation(vm, &[view.into()], |scope| {
            let value = scope.root(value);
            (self.get_list_operations().insert)(scope, view, index, value)
        })
    }

    fn remove(&self, vm: &mut Vm, view: Pointer, index: u64) -> runtime::Result<Raw> {
        run_operation(vm, &[], |scope| (self.get_list_operations().remove)(scope, view, index))
    }

    fn get_push_function(&self) -> interop::PushFunction {
        self.get_list_operations().push_bytes
    }

    unsafe fn make_contiguous(&self, address: u64) -> (Located, u64) {
        // SAFETY: the caller guarantees the value at `address`.
        unsafe { (self.get_list_operations().make_contiguous)(address) }
    }
}
