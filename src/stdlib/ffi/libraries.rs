//! `ffi.C`, `ffi.load` and `ffi.import`.
//!
//! A namespace is a table that fills itself. A constant or function becomes a field at its first use, so later uses
//! cost what any field does. A variable never does, so each use reaches C's memory.

#![expect(unsafe_code)]

use std::path::{Path, PathBuf};

use super::targets::{isa_of, isa_value};
use super::types::adding_types;
use crate::heap::{Gc, Table, Value};
use crate::interop::{Library, Place, Rules, built, needs_native_access};
use crate::platform::float_environment::MODE_SETTERS;
use crate::platform::native_access::NativeAccess;
use crate::pointer::{Pointer, RegionId};
use crate::runtime::{Call, ErrorKind, Result, Returned, Vm, builtin};
use crate::stdlib::support::{CallExt, table_of};
use crate::target::Isa;
use crate::types::{Declared, TypeId};

/// The names of `isa`, with the symbols of `library` if there is one.
pub fn namespace(vm: &mut Vm, library: Option<Library>, isa: Isa) -> Result<Gc<Table>> {
    let upvalues = [isa_value(isa), library.map(|library| vm.heap.new_userdata(library, None)).into()];
    let handlers = [("__index", builtin!(get)), ("__newindex", builtin!(set))];
    let handlers = handlers.map(|(name, handler)| (name, vm.heap.bind(handler, &upvalues)));
    let (metatable, table) = (table_of(vm, &handlers)?, vm.heap.new_table());
    table.set_metatable(&mut vm.heap, Some(metatable));
    Ok(table)
}

fn declaration(call: &mut Call) -> Result<Declared> {
    let (name, isa) = (String::from_utf8_lossy(call.bytes(2)?), isa_of(call));
    let found = adding_types(call.vm, |types| types.resolve(&name, isa))?;
    match built(call.vm, found)? {
        Some(Declared::Type(_)) | None => {
            Err(call.vm.fail_as(ErrorKind::UnknownIdentifier, format!("missing declaration for symbol '{name}'")))
        }
        Some(declared) => Ok(declared),
    }
}

fn symbol(call: &mut Call, ty: TypeId) -> Result<Place> {
    let name = String::from_utf8_lossy(call.bytes(2)?);
    if !call.vm.native_access {
        return Err(needs_native_access(call.vm, format_args!("the symbol '{name}'")));
    }
    let library = call.upvalue(1).as_userdata().and_then(|userdata| userdata.data::<Library>(&call.vm.heap).copied());
    let address = library.and_then(|library| library.symbol(call.vm.types.link_name(&name)));
    if MODE_SETTERS.contains(&call.vm.types.link_name(&name)) {
        crate::interop::track_float_modes(call.vm);
    }
    match address.filter(|_| !call.vm.types.is_variable(ty)) {
        // SAFETY: the context has native access.
        Some(address) => Ok(unsafe { Pointer::new(ty, RegionId::RAW, address) }.into()),
        None => Err(call.vm.fail_as(ErrorKind::UnknownIdentifier, format!("cannot resolve symbol '{name}'"))),
    }
}

fn get(call: &mut Call) -> Result<Returned> {
    let value = match declaration(call)? {
        Declared::Constant(value, _) => Value::int(value),
        Declared::Symbol(ty) if call.vm.types.signature(ty).is_some() => symbol(call, ty)?.at.into(),
        Declared::Symbol(ty) | Declared::Type(ty) => return symbol(call, ty)?.load(call.vm).map(Returned::from),
    };
    let (table, name) = (call.table(1)?, call.string(2)?);
    // The table only caches the value.
    let stored = if table.is_frozen() { Ok(()) } else { table.set_name(&mut call.vm.heap, name, value) };
    call.vm.allocated(stored).map(|()| value.into())
}

fn set(call: &mut Call) -> Result<Returned> {
    match declaration(call)? {
        Declared::Symbol(ty) if call.vm.types.signature(ty).is_none() => {
            let value = call.arg(3);
            symbol(call, ty)?.store(call.vm, value, Rules::OfType).map(|()| Returned::NONE)
        }
        _ => Err(call.vm.fail_as(ErrorKind::UnsupportedMessage, "attempt to write to a constant")),
    }
}

/// The capability to load libraries and map files. Raises an error that names `action` if the context lacks it.
fn require_native_access(vm: &mut Vm, action: &str) -> Result<NativeAccess> {
    if !vm.native_access {
        return Err(needs_native_access(vm, action));
    }
    // SAFETY: a host grants native access only by an `unsafe` call, in which it vouches for what its scripts load.
    Ok(unsafe { NativeAccess::new() })
}

fn open_library(call: &mut Call, is_global: bool) -> Result<Library> {
    let name = String::from_utf8_lossy(call.bytes(1)?);
    let library = Library::load(&name, is_global, require_native_access(call.vm, "loading a library")?);
    // The initializer of a library that was built with `-ffast-math` may set flush-to-zero.
    call.vm.reset_float_modes();
    library.map_err(|error| call.vm.fail(format!("cannot load library '{name}': {error}")))
}

pub fn load(call: &mut Call) -> Result<Returned> {
    let library = open_library(call, call.arg(2).is_truthy())?;
    namespace(call.vm, Some(library), Isa::HOST).map(Returned::from)
}

fn attach(call: &mut Call, path: &Path, library_path: Option<&Path>, isa: Isa) -> Result<()> {
    let access = require_native_access(call.vm, "reading debug info")?;
    let attached = adding_types(call.vm, |types| types.load_debug_info(path, library_path, isa, access))?;
    built(call.vm, attached)
}

/// `ffi.import(library [, debug_file])`
pub fn import(call: &mut Call) -> Result<Returned> {
    let library = open_library(call, false)?;
    let path = match library.path().filter(|_| call.arg(2).is_nil()) {
        Some(path) => path,
        None => PathBuf::from(&*String::from_utf8_lossy(call.bytes(2)?)),
    };
    let library_path = library.path().filter(|library_path| *library_path != path);
    attach(call, &path, library_path.as_deref(), Isa::HOST)?;
    namespace(call.vm, Some(library), Isa::HOST).map(Returned::from)
}

/// `target.import(file)`, which reads a file's types and constants and loads nothing.
pub fn import_types(call: &mut Call) -> Result<Returned> {
    let (path, isa) = (String::from_utf8_lossy(call.bytes(1)?), isa_of(call));
    attach(call, Path::new(&*path), None, isa)?;
    namespace(call.vm, None, isa).map(Returned::from)
}
