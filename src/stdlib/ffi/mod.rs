//! The `ffi` module: LuaJIT's, with bounds, other targets and debug info. `docs/ffi.md` is its manual.
//!
//! Every function is there in a sandbox too. Those that need native access check for it when they are called.

mod data;
mod libraries;
mod targets;
mod types;

pub use types::{adding_types, type_argument};

use super::support::{CallExt, put, put_all, put_string, table_of};
use crate::heap::{Gc, Table};
use crate::interop;
use crate::runtime::{Call, Result, Returned, Vm};
use crate::stdlib::support::library_entry;
use crate::target::{ByteOrder, Isa};

pub fn open(vm: &mut Vm) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("ffi.new", data::new),
        library_entry!("ffi.gc", data::gc),
        library_entry!("ffi.copy", data::copy),
        library_entry!("ffi.fill", data::fill),
        library_entry!("ffi.string", data::string),
        library_entry!("ffi.load", libraries::load),
        library_entry!("ffi.import", libraries::import),
        library_entry!("ffi.errno", errno),
        library_entry!("ffi.abi", abi),
        library_entry!("ffi.target", targets::target),
    ];
    let module = table_of(vm, &functions)?;
    put_all(vm, module, &targets::functions_of_every_target())?;
    let program = libraries::namespace(vm, Some(interop::Library::program()), Isa::HOST)?;
    put(vm, module, "C", program)?;
    put_string(vm, module, "os", os_name())?;
    put_string(vm, module, "arch", if Isa::HOST == Isa::Amd64 { "x64" } else { "arm64" })?;
    Ok(module)
}

fn os_name() -> &'static str {
    match std::env::consts::OS {
        "linux" | "android" => "Linux",
        "macos" | "ios" => "OSX",
        "freebsd" | "netbsd" | "openbsd" => "BSD",
        _ => "POSIX",
    }
}

fn abi(call: &mut Call) -> Result<Returned> {
    let layout = Isa::HOST.data_layout();
    let holds = match call.bytes(1)? {
        b"32bit" => layout.word_size == 4,
        b"64bit" => layout.word_size == 8,
        b"le" => layout.byte_order == ByteOrder::Little,
        b"be" => layout.byte_order == ByteOrder::Big,
        b"fpu" | b"hardfp" => true,
        _ => false,
    };
    Ok(holds.into())
}

fn errno(call: &mut Call) -> Result<Returned> {
    let new = if call.arg(1).is_nil() { None } else { Some(call.int(1)? as i32) };
    Ok(i64::from(interop::swap_errno(call.vm, new)).into())
}
