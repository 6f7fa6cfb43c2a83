//! The dynamic loader. No library is ever unloaded, since any pointer may lead into it.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::path::PathBuf;
use std::ptr::{self, NonNull};

use super::native_access::NativeAccess;

/// An open handle of the loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibraryHandle(usize);

impl LibraryHandle {
    /// The program and the libraries whose symbols are global.
    pub fn get_program() -> LibraryHandle {
        LibraryHandle(libc::RTLD_DEFAULT.expose_provenance())
    }

    /// Loads `file`, which runs its initializers. `is_global` adds its symbols to the program's.
    ///
    /// # Errors
    /// The loader's message.
    pub fn open(file: &CStr, is_global: bool, _: NativeAccess) -> Result<LibraryHandle, String> {
        let scope = if is_global { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };
        // SAFETY: `file` is a C string, and the creator of the `NativeAccess` guarantees that its initializers are sound.
        let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | scope) };
        if handle.is_null() { Err(take_last_error()) } else { Ok(LibraryHandle(handle.expose_provenance())) }
    }

    /// Loads the C math library, which the program may have been linked without.
    pub fn open_math_library() -> Option<LibraryHandle> {
        // SAFETY: this library is part of the system's C library.
        LibraryHandle::open(c"libm.so.6", false, unsafe { NativeAccess::new() }).ok()
    }

    fn as_ptr(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }

    /// Returns the address of a function or variable.
    pub fn find_symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is open, and `name` is a C string.
        NonNull::new(unsafe { libc::dlsym(self.as_ptr(), name.as_ptr()) })
    }

    /// Returns the path of the file that the loader found. The program's handle has none.
    #[cfg(target_os = "linux")]
    pub fn get_path(self) -> Option<PathBuf> {
        /// The start of `struct link_map` in `<link.h>`.
        #[repr(C)]
        struct LinkMap {
            _base: usize,
            name: *const libc::c_char,
        }
        // glibc and musl both have these, but the `libc` crate declares them only for glibc.
        const RTLD_DI_LINKMAP: libc::c_int = 2;
        unsafe extern "C" {
            fn dlinfo(handle: *mut c_void, request: libc::c_int, result: *mut c_void) -> libc::c_int;
        }
        if self == LibraryHandle::get_program() {
            return None;
        }
        let mut map = ptr::null::<LinkMap>();
        // SAFETY: the handle is open, this request writes one pointer, and the map lives as long as the library.
        let name = unsafe {
            let is_found = dlinfo(self.as_ptr(), RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            CStr::from_ptr(map.as_ref().filter(|_| is_found)?.name)
        };
        Some(super::strings::to_os_str(name.to_bytes()).into())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn get_path(self) -> Option<PathBuf> {
        None
    }
}

/// Returns and clears the loader's last error on this thread.
fn take_last_error() -> String {
    // SAFETY: the result is null or a C string, which is copied before the next call of the loader.
    let message = unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    message.map_or("unknown error".into(), |message| message.to_string_lossy().into())
}

/// A program or library that was loaded when it was looked up, by anyone.
#[derive(PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "C++ exceptions are caught only on AMD64"))]
pub struct LoadedObject {
    base_address: usize,
    pub path: CString,
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "C++ exceptions are caught only on AMD64"))]
impl LoadedObject {
    /// Returns the object that contains `address`, if there is one.
    pub fn find_containing(address: usize) -> Option<LoadedObject> {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` accepts any address, and fills `info` when it returns a nonzero value. Code that unloads a
        // library must guarantee that nothing uses it meanwhile, so the path is still a C string.
        unsafe {
            let is_found = libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0;
            let info = is_found.then(|| info.assume_init()).filter(|info| !info.dli_fname.is_null())?;
            Some(LoadedObject { base_address: info.dli_fbase.addr(), path: CStr::from_ptr(info.dli_fname).into() })
        }
    }

    /// Returns the address of `name` if this object itself exports it, rather than one of its dependencies.
    pub fn find_own_symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: both names are C strings. `RTLD_NOLOAD` runs no initializer, and `dlclose` releases only the
        // reference that `dlopen` added.
        let symbol = unsafe {
            let handle = NonNull::new(libc::dlopen(self.path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
            let symbol = libc::dlsym(handle, name.as_ptr());
            libc::dlclose(handle);
            NonNull::new(symbol)?
        };
        (LoadedObject::find_containing(symbol.addr().get())? == *self).then_some(symbol)
    }
}
