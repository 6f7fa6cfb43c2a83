//! `pairs` over the host's structs, enums and maps.

#![expect(unsafe_code)]

use super::PathKey;
use crate::heap::Value;
use crate::pointer::Pointer;
use crate::runtime::{Call, Result, Returned, Vm, builtin};

/// An iterator over the entries of its first argument that have the keys in the sequence `keys`. It skips nil values.
pub fn create_key_iterator(vm: &mut Vm, keys: Value) -> Value {
    vm.heap.bind(builtin!(get_next_entry), &[keys, Value::int(0)]).into()
}

fn get_next_entry(call: &mut Call) -> Result<Returned> {
    loop {
        let index = call.upvalue(1).as_int().unwrap_or_default() + 1;
        call.set_upvalue(1, index.into());
        let key = call.vm.index(call.upvalue(0), index.into())?;
        if key.is_nil() {
            return Ok(key.into());
        }
        let value = call.vm.index(call.arg(1), key)?;
        if !value.is_nil() {
            return call.all(&[key, value]);
        }
    }
}

/// An iterator over the data members of a Rust struct, or of an enum's current variant. None for any other view.
pub fn iterate_members(vm: &mut Vm, view: Pointer) -> Result<Option<Value>> {
    let (vm, metadata) = vm.split_metadata();
    let Some(paths) = metadata.get_paths(&vm.types, view.ty()) else { return Ok(None) };
    let mut names: Vec<String> = match vm.types.record(view.ty()) {
        Some(record) => record.fields.iter().map(|field| field.name.to_string()).collect(),
        None if paths.members.is_empty() => return Ok(None),
        None => Vec::new(),
    };
    for path in &paths.members {
        // SAFETY: the path is of the view's type, and takes no key.
        if unsafe { path.load(vm, view, PathKey::None) }?.is_some() {
            names.push(path.projection.field_name.into());
        }
    }
    let names: Vec<Value> = names.iter().map(|name| vm.heap.new_string(name).into()).collect();
    let keys = vm.heap.new_sequence(&names);
    let keys = vm.allocated(keys)?;
    Ok(Some(create_key_iterator(vm, keys.into())))
}
