//! Files and pipes, on C's buffered streams.
//!
//! Sharing C's `stdout` keeps a script's output in order with that of the C functions it calls, and leaves nothing
//! unwritten when the process exits. A [`Stream`] holds a `FILE` that stays open until it is closed or dropped.

#![expect(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::io::{Error, Result, SeekFrom};
use std::ptr::{self, NonNull};

use libc::FILE;

use super::process::ExitStatus;

unsafe extern "C" {
    #[cfg_attr(target_vendor = "apple", link_name = "__stdinp")]
    static stdin: *mut FILE;
    #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
    static stdout: *mut FILE;
    #[cfg_attr(target_vendor = "apple", link_name = "__stderrp")]
    static stderr: *mut FILE;
    fn getc(file: *mut FILE) -> c_int;
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    File,
    Pipe,
    /// One of the process's three, which are never closed.
    Standard,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Buffering {
    None,
    Full,
    Line,
}

/// The default `size` for [`Stream::set_buffering`].
pub const DEFAULT_BUFFER_BYTES: u32 = libc::BUFSIZ;

pub struct Stream {
    file: NonNull<FILE>,
    kind: Kind,
    /// The buffer that `getline` grows, and its size.
    line: (*mut c_char, usize),
}

fn check(succeeded: bool) -> Result<()> {
    if succeeded { Ok(()) } else { Err(Error::last_os_error()) }
}

impl Stream {
    fn adopt(file: *mut FILE, kind: Kind) -> Result<Stream> {
        Ok(Stream { file: NonNull::new(file).ok_or_else(Error::last_os_error)?, kind, line: (ptr::null_mut(), 0) })
    }

    fn standard(file: *mut FILE) -> Stream {
        Stream::adopt(file, Kind::Standard).expect("C has its standard streams")
    }

    pub fn stdin() -> Stream {
        // SAFETY: C sets it before `main`.
        Stream::standard(unsafe { stdin })
    }

    pub fn stdout() -> Stream {
        // SAFETY: C sets it before `main`.
        Stream::standard(unsafe { stdout })
    }

    pub fn stderr() -> Stream {
        // SAFETY: C sets it before `main`.
        Stream::standard(unsafe { stderr })
    }

    pub fn open(path: &CStr, mode: &CStr) -> Result<Stream> {
        // SAFETY: both are C strings.
        Stream::adopt(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr()) }, Kind::File)
    }

    /// A file that is removed when it is closed.
    pub fn temporary() -> Result<Stream> {
        // SAFETY: it has no preconditions.
        Stream::adopt(unsafe { libc::tmpfile() }, Kind::File)
    }

    /// The input or output of a shell command. What was written before comes out before the command's output.
    pub fn command(command: &CStr, mode: &CStr) -> Result<Stream> {
        // SAFETY: null means every stream, and both arguments are C strings.
        let pipe = unsafe {
            libc::fflush(ptr::null_mut());
            libc::popen(command.as_ptr(), mode.as_ptr())
        };
        Stream::adopt(pipe, Kind::Pipe)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn address(&self) -> usize {
        self.file.as_ptr() as usize
    }

    /// Returns the exit status of a pipe's command.
    pub fn close(self) -> Result<Option<ExitStatus>> {
        // SAFETY: the stream is not dropped, so this is its last use.
        unsafe { std::mem::ManuallyDrop::new(self).release() }
    }

    /// # Safety
    /// The stream is not used again.
    unsafe fn release(&mut self) -> Result<Option<ExitStatus>> {
        // SAFETY: the buffer is null or `getline`'s, and the file is open and of this kind.
        unsafe {
            libc::free(self.line.0.cast());
            match self.kind {
                Kind::File => check(libc::fclose(self.file.as_ptr()) == 0).map(|()| None),
                Kind::Pipe => ExitStatus::from_wait_status(libc::pclose(self.file.as_ptr())).map(Some),
                Kind::Standard => Ok(None),
            }
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // SAFETY: the file is open, and the bytes are readable.
        let written = unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.file.as_ptr()) };
        check(written == bytes.len()).inspect_err(|_| self.forget_failure())
    }

    pub fn flush(&mut self) -> Result<()> {
        // SAFETY: the file is open.
        check(unsafe { libc::fflush(self.file.as_ptr()) } == 0).inspect_err(|_| self.forget_failure())
    }

    /// C remembers a failure or the end of the file, and would refuse later reads for it.
    #[cold]
    fn forget_failure(&mut self) {
        // SAFETY: the file is open.
        unsafe { libc::clearerr(self.file.as_ptr()) }
    }

    /// Returns the new position.
    pub fn seek(&mut self, to: SeekFrom) -> Result<i64> {
        let (offset, whence) = match to {
            SeekFrom::Start(offset) => (offset as i64, libc::SEEK_SET),
            SeekFrom::Current(offset) => (offset, libc::SEEK_CUR),
            SeekFrom::End(offset) => (offset, libc::SEEK_END),
        };
        // SAFETY: the file is open.
        unsafe {
            check(libc::fseeko(self.file.as_ptr(), offset, whence) == 0)?;
            Ok(libc::ftello(self.file.as_ptr()))
        }
    }

    pub fn set_buffering(&mut self, buffering: Buffering, size: usize) -> Result<()> {
        let mode = match buffering {
            Buffering::None => libc::_IONBF,
            Buffering::Full => libc::_IOFBF,
            Buffering::Line => libc::_IOLBF,
        };
        // SAFETY: the file is open, and with null C allocates the buffer itself.
        check(unsafe { libc::setvbuf(self.file.as_ptr(), ptr::null_mut(), mode, size) } == 0)
    }

    /// After a read came up short: tells a failure from the end of the file.
    #[cold]
    fn check_short_read(&mut self) -> Result<()> {
        // SAFETY: the file is open.
        let outcome = check(unsafe { libc::ferror(self.file.as_ptr()) } == 0);
        self.forget_failure();
        outcome
    }

    pub fn read_byte(&mut self) -> Result<Option<u8>> {
        // SAFETY: the file is open.
        match u8::try_from(unsafe { getc(self.file.as_ptr()) }) {
            Ok(byte) => Ok(Some(byte)),
            Err(_) => self.check_short_read().map(|()| None),
        }
    }

    /// Puts back the byte just read.
    pub fn unread(&mut self, byte: u8) {
        // SAFETY: the file is open.
        unsafe { libc::ungetc(byte.into(), self.file.as_ptr()) };
    }

    /// The next line with its line feed, if it has one. It is empty only at the end of the file.
    pub fn read_line(&mut self) -> Result<&[u8]> {
        // SAFETY: the file is open, and the buffer and its size are as the last call left them.
        let length = unsafe { libc::getline(&mut self.line.0, &mut self.line.1, self.file.as_ptr()) };
        match usize::try_from(length) {
            // SAFETY: `getline` wrote that many bytes there.
            Ok(length) => Ok(unsafe { std::slice::from_raw_parts(self.line.0.cast(), length) }),
            Err(_) => self.check_short_read().map(|()| &[][..]),
        }
    }

    /// Appends up to `count` bytes, and says whether there were that many.
    pub fn read(&mut self, out: &mut Vec<u8>, count: usize) -> Result<bool> {
        out.try_reserve(count)?;
        // SAFETY: the file is open, there is room for `count` bytes, and `fread` initializes as many as it returns.
        let found = unsafe {
            let found = libc::fread(out.spare_capacity_mut().as_mut_ptr().cast(), 1, count, self.file.as_ptr());
            out.set_len(out.len() + found);
            found
        };
        if found < count {
            self.check_short_read()?;
        }
        Ok(found == count)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is the last use. No one is left to hear of a failure.
        let _ = unsafe { self.release() };
    }
}
