//! The file operations that `std::fs` lacks.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::native_access::NativeAccess;

/// Creates an empty file with a unique name in `/tmp`, and returns its path.
pub fn create_temporary_file() -> io::Result<Vec<u8>> {
    let mut path = CString::from(c"/tmp/lua_XXXXXX").into_bytes_with_nul();
    // SAFETY: the template is a writable C string.
    let descriptor = unsafe { libc::mkstemp(path.as_mut_ptr().cast()) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: nothing else owns `descriptor`.
    unsafe { libc::close(descriptor) };
    path.pop();
    Ok(path)
}

/// Removes a file or an empty directory.
pub fn remove_path(path: &CStr) -> io::Result<()> {
    // SAFETY: `path` is a C string.
    if unsafe { libc::remove(path.as_ptr()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Opens a file in a world-writable directory for appending. It follows no symbolic link, and creates the file with
/// permissions for its owner only.
pub fn open_private_log(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// Whether `error` means that the process has reached its limit on open file descriptors.
pub fn is_descriptor_limit(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EMFILE)
}

/// The contents of a file, mapped read-only.
pub struct MappedFile(memmap2::Mmap);

impl MappedFile {
    pub fn open(path: &Path, _: NativeAccess) -> io::Result<MappedFile> {
        // SAFETY: the creator of the `NativeAccess` guarantees that the file does not change.
        unsafe { memmap2::Mmap::map(&File::open(path)?) }.map(MappedFile)
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
