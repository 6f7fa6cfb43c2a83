//! Shared libraries as scripts name them: by a short name, a path or a linker script.

use std::ffi::CString;
use std::path::PathBuf;

use crate::platform::library::LibraryHandle;
use crate::platform::native_access::NativeAccess;

/// A linker script is a few lines. Anything longer is some other kind of file.
const LONGEST_LINKER_SCRIPT: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Library(LibraryHandle);

/// `z` stands for `libz.so`. A name with a slash is a path.
fn file_name(name: &str) -> String {
    if name.contains('/') {
        return name.to_owned();
    }
    let prefix = if name.starts_with("lib") { "" } else { "lib" };
    format!("{prefix}{name}{}", if name.contains('.') { "" } else { std::env::consts::DLL_SUFFIX })
}

/// The first library that a linker script names, if the loader's error is about one. `libm.so` often is.
fn library_behind_script(error: &str) -> Option<String> {
    let (path, _) = error.split_once(": ").filter(|(path, _)| path.contains('/'))?;
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LONGEST_LINKER_SCRIPT)?;
    let script = std::fs::read_to_string(path).ok()?;
    let command = script.lines().find(|line| line.starts_with("GROUP") || line.starts_with("INPUT"))?;
    command.split(['(', ')', ' ']).filter(|word| !word.is_empty()).nth(1).map(str::to_owned)
}

impl Library {
    /// The program and the libraries whose symbols are global.
    pub fn program() -> Library {
        Library(LibraryHandle::get_program())
    }

    /// Loads a library, which runs its initializers. `is_global` adds its symbols to the program's.
    pub fn load(name: &str, is_global: bool, access: NativeAccess) -> Result<Library, String> {
        let load_file = |file: String| {
            let file = CString::new(file).map_err(|_| "the name contains a zero".to_owned())?;
            LibraryHandle::open(&file, is_global, access).map(Library)
        };
        load_file(file_name(name)).or_else(|error| library_behind_script(&error).map_or(Err(error), load_file))
    }

    /// The address of a function or variable.
    pub fn symbol(self, name: &str) -> Option<u64> {
        let name = CString::new(name).ok()?;
        let address = match self.0.find_symbol(&name) {
            // Scripts expect the program to have the C math library.
            None if self.0 == LibraryHandle::get_program() => LibraryHandle::open_math_library()?.find_symbol(&name),
            address => address,
        };
        Some(address?.as_ptr().expose_provenance() as u64)
    }

    /// The file that the loader found.
    pub fn path(self) -> Option<PathBuf> {
        self.0.get_path()
    }
}
