//! Lua's standard libraries, and LuaJIT's `ffi` and `bit`.
//!
//! Functions are shared by every context, so opening a library only fills a table. What the host has not granted is
//! absent rather than refused. A function whose work a script can make large looks for a stop as it goes, and builds
//! its result in a [`buffer::Buffer`], which the memory limit sees.

mod base;
mod bit;
mod buffer;
mod collector;
mod coroutine;
mod debug;
mod environment;
mod ffi;
mod io;
mod load;
mod math;
mod os;
mod package;
mod spans;
mod string;
mod support;
mod table;
mod trufa;
mod utf8;

pub use environment::{add_host_searcher, create_environment, set_environment};
pub use ffi::{adding_types, type_argument};
pub use load::{ANY_MODE, load_file};
pub use package::preload;
pub use support::table_of;

use crate::heap::{Gc, Marker, Str, Table, Traced, tag};
use crate::runtime::{Call, Result, Vm, builtin};
use environment::Environment;
use support::{member, put, registry_table};

/// What scripts may reach beyond their own heap. The default is nothing.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct Grants {
    /// `io`, `dofile`, `loadfile`, modules from `package.path`, and `os.remove`, `rename` and `tmpname`.
    pub files: bool,
    /// `os.execute`, `os.exit`, `os.getenv`, and with `files` also `io.popen`.
    pub processes: bool,
    /// Raw addresses and C functions.
    pub native_access: bool,
    /// `string.dump`, and loading what it writes.
    pub binary_chunks: bool,
    /// All of `debug`, and not only `traceback`.
    pub debug: bool,
    /// Whether `LUA_PATH` and `LUA_CPATH` are read.
    pub path_variables: bool,
}

impl Grants {
    pub const ALL: Grants = Grants {
        files: true,
        processes: true,
        native_access: true,
        binary_chunks: true,
        debug: true,
        path_variables: true,
    };
}

/// Takes one line, with its line feed. It may raise.
pub type Printer = std::rc::Rc<dyn Fn(&mut Vm, &[u8]) -> Result<()>>;

pub type LastAction = Box<dyn FnOnce(&mut Vm)>;

/// What the libraries keep for each context.
#[derive(Default)]
pub struct State {
    /// Where `print` goes instead of the standard output.
    pub printer: Option<Printer>,
    /// Runs when `os.exit` is about to end the process.
    pub before_exit: Option<LastAction>,
    /// Whether warnings are written to the standard error.
    pub warnings: bool,
    grants: Grants,
    scratch: Vec<u8>,
    /// What `type` returns, by kind. These strings are permanent.
    type_names: [Option<Gc<Str>>; tag::NATIVE as usize + 1],
    files: io::Defaults,
    hook_functions: Option<Gc<Table>>,
}

impl State {
    #[inline]
    pub fn of(vm: &mut Vm) -> &mut State {
        vm.extension()
    }
}

impl Traced for State {
    fn trace(&self, marker: &mut Marker) {
        self.files.trace(marker);
        marker.value(self.hook_functions.into());
    }
}

/// Fills a new context's globals. Only a lack of memory fails.
pub fn open(vm: &mut Vm, grants: Grants) -> Result<()> {
    State::of(vm).grants = grants;
    vm.native_access = grants.native_access;
    let (loaded, loaders) = (registry_table(vm, Vm::LOADED)?, registry_table(vm, package::PRELOAD)?);
    let string_metatable = open_libraries(vm, Environment { globals: vm.globals, loaded, preload: loaders })?;
    let any_string = vm.heap.names.out_of_memory;
    vm.set_metatable(any_string.into(), Some(string_metatable));
    preload(vm, "ffi", builtin!(|call: &mut Call| Ok(ffi::open(call.vm)?.into())).into())?;
    preload(vm, "tracing", builtin!(|call: &mut Call| Ok(spans::open(call.vm)?.into())).into())?;
    preload(vm, "trufa", builtin!(|call: &mut Call| Ok(trufa::open(call.vm)?.into())).into())?;
    preload(vm, "bit", builtin!(|call: &mut Call| Ok(bit::open(call.vm)?.into())).into())
}

/// Puts a new copy of each granted library in `environment`. Returns a metatable for strings that indexes its `string`.
fn open_libraries(vm: &mut Vm, environment: Environment) -> Result<Gc<Table>> {
    type Opener = fn(&mut Vm, Grants) -> Result<Gc<Table>>;
    let (grants, Environment { globals, loaded, .. }) = (State::of(vm).grants, environment);
    let libraries: [(&str, bool, Opener); _] = [
        ("coroutine", true, coroutine::open),
        ("table", true, table::open),
        ("io", grants.files, io::open),
        ("os", true, os::open),
        ("string", true, string::open),
        ("math", true, math::open),
        ("utf8", true, utf8::open),
        ("debug", true, debug::open),
    ];
    let register_library = |vm: &mut Vm, name: &str, library: Gc<Table>| {
        put(vm, globals, name, library).and_then(|()| put(vm, loaded, name, library))
    };
    base::open(vm, grants, globals)?;
    register_library(vm, "_G", globals)?;
    let package = package::open(vm, grants, environment)?;
    register_library(vm, "package", package)?;
    for (name, _, open) in libraries.into_iter().filter(|library| library.1) {
        let library = open(vm, grants)?;
        register_library(vm, name, library)?;
    }
    let string_library = member(vm, globals.into(), "string")?;
    string::create_metatable(vm, string_library)
}
