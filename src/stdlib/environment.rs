//! Environments: tables of globals, each with its own copy of every library table.
//!
//! Invariant: the libraries give a script no path from one environment to a mutable table of another. Metatables that
//! the whole context shares, which are those of strings and of files, are therefore hidden from `getmetatable`.

use super::support::{member, put, registry_table};
use super::{base, open_libraries, package};
use crate::heap::{Closure, Gc, Table, Value, tag};
use crate::runtime::{Call, Result, Returned, Vm, builtin};

/// The key in the registry of the list of the host's searchers.
const HOST_SEARCHERS: &str = "_HOST_SEARCHERS";

/// The tables through which a chunk finds libraries and modules.
#[derive(Clone, Copy)]
pub struct Environment {
    pub globals: Gc<Table>,
    /// `package.loaded`
    pub loaded: Gc<Table>,
    /// `package.preload`
    pub preload: Gc<Table>,
}

/// Returns new globals with the libraries that the context was granted. It runs no Lua, and so does not collect.
pub fn create_environment(vm: &mut Vm) -> Result<Gc<Table>> {
    let [globals, loaded, preload, preload_metatable] = [(); _].map(|()| vm.heap.new_table());
    let host_loaders = registry_table(vm, package::PRELOAD)?;
    put(vm, preload_metatable, "__index", host_loaders)?;
    put(vm, preload_metatable, "__metatable", false)?;
    preload.set_metatable(&mut vm.heap, Some(preload_metatable));

    let string_metatable = open_libraries(vm, Environment { globals, loaded, preload })?;
    let getmetatable = vm.heap.bind(builtin!("getmetatable", getmetatable), &[string_metatable.into()]);
    put(vm, globals, "getmetatable", getmetatable)?;

    let package = member(vm, globals.into(), "package")?;
    let searchers = member(vm, package, "searchers")?.as_table().expect("package.searchers was just created");
    let searcher = vm.heap.bind(builtin!(search_host_sources), &[globals.into()]);
    append(vm, searchers, searcher.into())?;
    Ok(globals)
}

/// Sets the `_ENV` of a chunk that has just been loaded.
pub fn set_environment(vm: &mut Vm, chunk: Gc<Closure>, environment: Value) {
    if let Some(upvalue) = chunk.iter_upvalues().next() {
        upvalue.set(&mut vm.heap, environment);
    }
    if let Some(table) = environment.as_table() {
        table.mark_as_environment();
    }
}

/// Has every environment's `require` call `searcher`, which returns a newly loaded chunk or the reason that it cannot.
pub fn add_host_searcher(vm: &mut Vm, searcher: Value) -> Result<()> {
    let searchers = registry_table(vm, HOST_SEARCHERS)?;
    append(vm, searchers, searcher)
}

fn append(vm: &mut Vm, list: Gc<Table>, value: Value) -> Result<()> {
    let stored = list.set_int(&mut vm.heap, list.len() + 1, value);
    vm.allocated(stored)
}

/// Loads the module that argument 1 names into the globals in upvalue 0.
fn search_host_sources(call: &mut Call) -> Result<Returned> {
    let (name, searchers) = (call.string(1)?, registry_table(call.vm, HOST_SEARCHERS)?);
    let mut result = Value::NIL;
    for index in 1..=searchers.len() {
        result = call.vm.call(searchers.get_int(index), &[name.into()])?;
        if let Some(chunk) = result.as_function() {
            let globals = call.upvalue(0);
            set_environment(call.vm, chunk, globals);
            break;
        }
    }
    Ok(result.into())
}

/// Upvalue 0 is the environment's copy of the metatable of strings. That of a userdata reads as protected.
fn getmetatable(call: &mut Call) -> Result<Returned> {
    match call.any(1)?.kind() {
        tag::STRING => Ok(call.upvalue(0).into()),
        tag::USERDATA => Ok(false.into()),
        _ => base::getmetatable(call),
    }
}
