//! The `trufa` module, with which a script keeps the values that views name.

#![expect(unsafe_code)]

use super::support::{put, registry_table, table_of};
use crate::heap::{Gc, Table, Value};
use crate::interop::{copy_view, encode_key};
use crate::pointer::Pointer;
use crate::runtime::{Call, Raised, Result, Returned, Vm, builtin};

/// The registry's table of the keys that exist, by their bytes. Its values are weak.
const KEYS: &str = "trufa.keys";

pub fn open(vm: &mut Vm) -> Result<Gc<Table>> {
    let (keys, metatable, mode) = (registry_table(vm, KEYS)?, vm.heap.new_table(), vm.heap.new_string("v"));
    put(vm, metatable, "__mode", mode)?;
    keys.set_metatable(&mut vm.heap, Some(metatable));
    table_of(vm, &[("copy", builtin!(copy_value)), ("key", builtin!(intern_key))])
}

fn refuse_type(call: &mut Call, view: Pointer, problem: &str) -> Raised {
    let name = call.vm.types.name_of(view.ty());
    call.vm.refuse_argument(crate::runtime::ErrorKind::UnsupportedType, 1, format_args!("'{name}' {problem}"))
}

fn copy_argument(call: &mut Call, view: Pointer) -> Result<Value> {
    copy_view(call.vm, view)?.ok_or_else(|| refuse_type(call, view, "cannot be copied"))
}

/// `copy(value)` is a copy that the script owns, if the value is a view. Any other value is returned as it is.
fn copy_value(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    value.as_native().map_or(Ok(value), |view| copy_argument(call, view)).map(Returned::from)
}

/// `key(value)` is a read-only copy that is one object for all equal values, and so can be a table's key.
fn intern_key(call: &mut Call) -> Result<Returned> {
    let value = call.any(1)?;
    let Some(view) = value.as_native() else { return Ok(value.into()) };
    let (bytes, is_hashed) = encode_key(call.vm, view)?
        .ok_or_else(|| refuse_type(call, view, "is neither plain data nor `Hash` and `Eq`"))?;
    let (keys, name) = (registry_table(call.vm, KEYS)?, call.vm.heap.try_string(&bytes));
    let name = call.vm.allocated(name)?.into();
    let existing = keys.raw_get(name);
    if !existing.is_nil() {
        let is_equal = !is_hashed || call.vm.keeping(&[existing], |vm| vm.equals(existing, value))?;
        let problem = "has unequal values whose `Hash` is the same, so it cannot be a key";
        return if is_equal { Ok(existing.into()) } else { Err(refuse_type(call, view, problem)) };
    }
    let copy = copy_argument(call, view)?.as_native().ok_or_else(|| refuse_type(call, view, "cannot be a key"))?;
    let readonly = call.vm.types.const_of(copy.ty());
    // SAFETY: only a `const` qualifier is added to the type.
    let key = unsafe { copy.at(0, crate::interop::built(call.vm, readonly)?) }.into();
    call.vm.heap.regions.make_readonly(copy.region());
    keys.raw_set(&mut call.vm.heap, name, key).map_err(|error| call.vm.refuse(error))?;
    Ok(key.into())
}
