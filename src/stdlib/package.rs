//! `require` and the `package` library. C modules are looked for, so that the error can say why they do not load.

use std::ffi::OsString;

use super::buffer::Buffer;
use super::environment::{Environment, set_environment};
use super::support::{CallExt, before_zero, fail_quoting, member, os_string, put, put_string, registry_table};
use super::{Grants, load};
use crate::heap::{Gc, Table, Value};
use crate::runtime::{Call, Raised, Result, Returned, Vm, builtin};

/// The key in the registry of `package.preload`.
pub const PRELOAD: &str = "_PRELOAD";

/// Where Lua 5.4 looks, and where Debian's and Fedora's packages put modules.
const DEFAULT_PATH: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;./?.lua;./?/init.lua";
#[cfg(target_arch = "aarch64")]
const DEFAULT_CPATH: &str = "/usr/local/lib/lua/5.4/?.so;/usr/lib/aarch64-linux-gnu/lua/5.4/?.so;\
    /usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so";
#[cfg(not(target_arch = "aarch64"))]
const DEFAULT_CPATH: &str = "/usr/local/lib/lua/5.4/?.so;/usr/lib/x86_64-linux-gnu/lua/5.4/?.so;\
    /usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so";

const NO_C_MODULES: &[u8] = b"C modules are not supported; call C through the 'ffi' module";

pub fn open(vm: &mut Vm, grants: Grants, Environment { globals, loaded, preload }: Environment) -> Result<Gc<Table>> {
    let library = vm.heap.new_table();
    put(vm, library, "loaded", loaded)?;
    put(vm, library, "preload", preload)?;
    put_string(vm, library, "config", "/\n;\n?\n!\n-\n")?;
    let mut searchers = vec![vm.heap.bind(builtin!(search_preload), &[preload.into()]).into()];
    if grants.files {
        put_string(vm, library, "path", configured_path("LUA_PATH", DEFAULT_PATH, grants))?;
        put_string(vm, library, "cpath", configured_path("LUA_CPATH", DEFAULT_CPATH, grants))?;
        put(vm, library, "searchpath", builtin!(searchpath))?;
        put(vm, library, "loadlib", builtin!(loadlib))?;
        let from_files = [builtin!(search_lua), builtin!(search_c::<false>), builtin!(search_c::<true>)];
        searchers
            .extend(from_files.map(|searcher| Value::from(vm.heap.bind(searcher, &[library.into(), globals.into()]))));
    }
    let searchers = vm.heap.new_sequence(&searchers);
    let searchers = vm.allocated(searchers)?;
    put(vm, library, "searchers", searchers)?;
    let require = vm.heap.bind(builtin!(require), &[library.into(), loaded.into()]);
    put(vm, globals, "require", require)?;
    Ok(library)
}

/// Has `require(name)` call `loader`.
pub fn preload(vm: &mut Vm, name: &str, loader: Value) -> Result<()> {
    let loaders = registry_table(vm, PRELOAD)?;
    put(vm, loaders, name, loader)
}

/// The path in an environment variable, where `;;` stands for the default.
fn configured_path(variable: &str, default: &str, grants: Grants) -> Vec<u8> {
    let read = || std::env::var_os(format!("{variable}_5_4")).or_else(|| std::env::var_os(variable));
    let Some(path) = grants.path_variables.then(read).flatten().map(OsString::into_encoded_bytes) else {
        return default.into();
    };
    let Some(mark) = memchr::memmem::find(&path, b";;") else { return path };
    let parts = [&path[..mark], default.as_bytes(), &path[mark + 2..]];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&b';')
}

fn require(call: &mut Call) -> Result<Returned> {
    let name = Value::from(call.string(1)?);
    let loaded = call.upvalue(1);
    let module = call.vm.index(loaded, name)?;
    if module.is_truthy() {
        return Ok(module.into());
    }
    let (loader, origin) = find_loader(call)?;
    let module = call.vm.keeping(&[loaded, origin], |vm| {
        let returned = vm.call(loader, &[name, origin])?;
        if !returned.is_nil() {
            vm.set_index(loaded, name, returned)?;
        }
        match vm.index(loaded, name)? {
            module if module.is_nil() => vm.set_index(loaded, name, Value::TRUE).map(|()| Value::TRUE),
            module => Ok(module),
        }
    })?;
    call.all(&[module, origin])
}

/// Asks each searcher for the module that argument 1 names.
fn find_loader(call: &mut Call) -> Result<(Value, Value)> {
    let (name, name_bytes, package) = (call.string(1)?, call.bytes(1)?, call.upvalue(0));
    let searchers = member(call.vm, package, "searchers")?.as_table();
    let searchers = searchers.ok_or_else(|| call.vm.fail("'package.searchers' must be a table"))?;
    call.vm.keeping(&[searchers.into()], |vm| {
        Buffer::with(vm, |vm, reasons| {
            for searcher in (1..).map(|index| searchers.get_int(index)).take_while(|searcher| !searcher.is_nil()) {
                vm.call_all(searcher, &[name.into()])?;
                vm.results.resize(2, Value::NIL);
                let (found, origin) = (vm.results[0], vm.results[1]);
                if found.as_function().is_some() {
                    return Ok((found, origin));
                }
                if let Some(reason) = vm.coerce_to_string(found) {
                    reasons.push(vm, b"\n\t")?;
                    reasons.push(vm, reason)?;
                }
            }
            Err(fail_quoting(vm, &[b"module '", name_bytes, b"' not found:", reasons.bytes()]))
        })
    })
}

fn search_preload(call: &mut Call) -> Result<Returned> {
    let (name, loaders) = (call.string(1)?, call.upvalue(0));
    let loader = call.vm.index(loaders, name.into())?;
    if loader.is_nil() {
        let reason = [b"no field package.preload['", name.as_bytes(&call.vm.heap), b"']"].concat();
        return call.text(&reason);
    }
    let origin = call.vm.heap.new_string(":preload:");
    call.all(&[loader, origin.into()])
}

fn replace(vm: &mut Vm, text: &[u8], from: &[u8], to: &[u8]) -> Result<Vec<u8>> {
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(text, from).filter(|_| !from.is_empty()) {
        vm.allocated(vm.heap.admit(replaced.len() + to.len()))?;
        replaced.extend_from_slice(&text[copied..at]);
        replaced.extend_from_slice(to);
        copied = at + from.len();
    }
    replaced.extend_from_slice(&text[copied..]);
    Ok(replaced)
}

/// The first readable file that `path` gives for `stem`, or else the list of those tried.
fn find_file(vm: &mut Vm, stem: &[u8], path: &[u8]) -> Result<Result<Vec<u8>, Vec<u8>>> {
    let candidates = replace(vm, before_zero(path), b"?", before_zero(stem))?;
    for file in candidates.split(|&byte| byte == b';') {
        vm.check_stop()?;
        if std::fs::File::open(os_string(file)).is_ok() {
            return Ok(Ok(file.into()));
        }
    }
    Ok(Err([b"no file '", &*replace(vm, &candidates, b";", b"'\n\tno file '")?, b"'"].concat()))
}

/// As [`find_file`], for a module and the path in a field of `package`.
fn find_module(call: &mut Call, name: &[u8], field: &str) -> Result<Result<Vec<u8>, Vec<u8>>> {
    let package = call.upvalue(0);
    let path = member(call.vm, package, field)?;
    let path = call.vm.coerce_to_string(path);
    let path = path.ok_or_else(|| call.vm.fail(format_args!("'package.{field}' must be a string")))?;
    let path = path.as_bytes(&call.vm.heap).to_vec();
    let stem = replace(call.vm, name, b".", b"/")?;
    find_file(call.vm, &stem, &path)
}

fn loading_error(vm: &mut Vm, name: &[u8], file: &[u8], reason: &[u8]) -> Raised {
    fail_quoting(vm, &[b"error loading module '", name, b"' from file '", file, b"':\n\t", reason])
}

fn search_lua(call: &mut Call) -> Result<Returned> {
    let name = call.bytes(1)?;
    let file = match find_module(call, name, "path")? {
        Ok(file) => file,
        Err(tried) => return call.text(&tried),
    };
    let loaded = load::load_file(call.vm, Some(&file), load::ANY_MODE)?;
    let loader = loaded.map_err(|reason| loading_error(call.vm, name, &file, &reason))?;
    let globals = call.upvalue(1);
    set_environment(call.vm, loader, globals);
    let origin = call.vm.heap.new_string(file);
    call.all(&[loader.into(), origin.into()])
}

/// With `BY_ROOT`, `a.b.c` is looked for in the library `a`.
fn search_c<const BY_ROOT: bool>(call: &mut Call) -> Result<Returned> {
    let name = call.bytes(1)?;
    let Some(end) = (if BY_ROOT { memchr::memchr(b'.', name) } else { Some(name.len()) }) else {
        return Ok(Returned::NONE);
    };
    match find_module(call, &name[..end], "cpath")? {
        Ok(file) => Err(loading_error(call.vm, name, &file, NO_C_MODULES)),
        Err(tried) => call.text(&tried),
    }
}

fn searchpath(call: &mut Call) -> Result<Returned> {
    let (name, path) = (call.bytes(1)?, call.bytes(2)?);
    let (from, to) = (call.optional_bytes(3)?.unwrap_or(b"."), call.optional_bytes(4)?.unwrap_or(b"/"));
    let stem = replace(call.vm, name, from, to)?;
    match find_file(call.vm, &stem, path)? {
        Ok(file) => call.text(&file),
        Err(tried) => {
            let tried = call.vm.heap.new_string(tried);
            call.all(&[Value::NIL, tried.into()])
        }
    }
}

fn loadlib(call: &mut Call) -> Result<Returned> {
    call.string(1).and_then(|_| call.string(2))?;
    let [reason, stage] = [NO_C_MODULES, b"absent"].map(|text| call.vm.heap.new_string(text).into());
    call.all(&[Value::NIL, reason, stage])
}
