//! What the libraries share: filling their tables, reading arguments, and reporting the system's failures.

use std::ffi::{CStr, CString, OsStr};
use std::io;

use crate::heap::{Closure, Gc, Table, Value};
use crate::platform::strings::to_os_str;
use crate::runtime::{Call, ErrorKind, Raised, Result, Returned, Vm};

/// `lua5.4` has a million slots, so no function can return this many values.
pub const TOO_MANY_RESULTS: usize = 1_000_000;

/// The key and the builtin for a library's table. `$name` is qualified by the library, as in `"math.floor"`.
macro_rules! library_entry {
    ($name:literal, $function:expr) => {
        (const { $crate::stdlib::support::strip_library($name) }, $crate::runtime::builtin!($name, $function))
    };
}
pub(super) use library_entry;

/// The part of `name` after its last dot.
pub const fn strip_library(name: &str) -> &str {
    let mut start = name.len();
    while start > 0 && name.as_bytes()[start - 1] != b'.' {
        start -= 1;
    }
    name.split_at(start).1
}

/// `table.name = value`, raw.
pub fn put(vm: &mut Vm, table: Gc<Table>, name: &str, value: impl Into<Value>) -> Result<()> {
    vm.check_not_frozen(table)?;
    let name = vm.heap.new_string(name);
    let stored = table.set_name(&mut vm.heap, name, value.into());
    vm.allocated(stored)
}

pub fn put_string(vm: &mut Vm, table: Gc<Table>, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
    let string = vm.heap.new_string(text);
    put(vm, table, name, string)
}

pub fn put_all(vm: &mut Vm, table: Gc<Table>, functions: &[(&str, Gc<Closure>)]) -> Result<()> {
    functions.iter().try_for_each(|&(name, function)| put(vm, table, name, function))
}

/// A table of these functions.
pub fn table_of(vm: &mut Vm, functions: &[(&str, Gc<Closure>)]) -> Result<Gc<Table>> {
    let table = vm.heap.new_shaped_table(vm.heap.empty_shape(), functions.len(), 0);
    let table = vm.allocated(table)?;
    put_all(vm, table, functions)?;
    Ok(table)
}

/// `owner.name`, with metamethods.
pub fn member(vm: &mut Vm, owner: Value, name: &str) -> Result<Value> {
    let name = vm.heap.new_string(name);
    vm.index(owner, name.into())
}

/// The table under `name` in the registry, made on first use.
pub fn registry_table(vm: &mut Vm, name: &str) -> Result<Gc<Table>> {
    let key = vm.heap.new_string(name);
    if let Some(table) = vm.registry.get_name(key).as_table() {
        return Ok(table);
    }
    let table = vm.heap.new_table();
    put(vm, vm.registry, name, table)?;
    Ok(table)
}

/// Raises a message made of parts that need not be UTF-8, at the caller's line.
#[cold]
pub fn fail_quoting(vm: &mut Vm, parts: &[&[u8]]) -> Raised {
    vm.fail_with_bytes(ErrorKind::Runtime, 1, &parts.concat())
}

/// The bytes that C would see.
pub fn before_zero(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

pub fn c_string(bytes: &[u8]) -> CString {
    CString::new(before_zero(bytes)).expect("it has no zero")
}

pub fn os_string(bytes: &[u8]) -> &OsStr {
    to_os_str(before_zero(bytes))
}

/// What `strerror` says.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" (os error").map_or(&*text, |(reason, _)| reason).into()
}

pub trait CallExt<'a> {
    /// Argument `n` as a string's bytes. The frame roots the string, so they may be held across a collection.
    fn bytes(&mut self, n: usize) -> Result<&'a [u8]>;

    /// The same, unless it is nil or absent.
    fn optional_bytes(&mut self, n: usize) -> Result<Option<&'a [u8]>>;

    /// The choice that argument `n` names.
    fn choice<T: Copy>(&mut self, n: usize, default: Option<T>, choices: &[(&str, T)]) -> Result<T>;

    /// Blames argument `n` for `problem` unless `holds`.
    fn require(&mut self, holds: bool, n: usize, problem: &str) -> Result<()>;

    /// Returns one string.
    fn text(&mut self, bytes: &[u8]) -> Result<Returned>;

    /// Returns nil, a message that starts with `subject`, and the error's number.
    fn failure(&mut self, error: &io::Error, subject: Option<&[u8]>) -> Result<Returned>;

    /// Returns `success`, or the failure.
    fn report(&mut self, outcome: io::Result<impl Into<Value>>, subject: Option<&[u8]>) -> Result<Returned>;
}

impl<'a> CallExt<'a> for Call<'a> {
    #[inline(always)]
    #[expect(unsafe_code)]
    fn bytes(&mut self, n: usize) -> Result<&'a [u8]> {
        // SAFETY: the string is in an argument slot, which is a root for the whole call. Only a number there is ever
        // replaced, by `Call::string` or by `debug.setlocal`.
        self.string(n).map(|string| unsafe { string.as_bytes_unchecked() })
    }

    #[inline(always)]
    fn optional_bytes(&mut self, n: usize) -> Result<Option<&'a [u8]>> {
        if self.arg(n).is_nil() { Ok(None) } else { self.bytes(n).map(Some) }
    }

    fn choice<T: Copy>(&mut self, n: usize, default: Option<T>, choices: &[(&str, T)]) -> Result<T> {
        if let Some(default) = default.filter(|_| self.arg(n).is_nil()) {
            return Ok(default);
        }
        let name = self.string(n)?;
        let found =
            choices.iter().find(|choice| choice.0.as_bytes() == name.as_bytes(&self.vm.heap)).map(|choice| choice.1);
        found.ok_or_else(|| self.bad_argument(n, format_args!("invalid option '{name}'")))
    }

    #[inline(always)]
    fn require(&mut self, holds: bool, n: usize, problem: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.bad_argument(n, problem)) }
    }

    #[inline]
    fn text(&mut self, bytes: &[u8]) -> Result<Returned> {
        Ok(super::buffer::string_of(self.vm, bytes)?.into())
    }

    #[cold]
    fn failure(&mut self, error: &io::Error, subject: Option<&[u8]>) -> Result<Returned> {
        let mut message = subject.map_or(Vec::new(), |subject| [before_zero(subject), b": "].concat());
        message.extend(describe(error).bytes());
        let message = self.vm.heap.new_string(message);
        self.all(&[Value::NIL, message.into(), Value::int(error.raw_os_error().unwrap_or(0).into())])
    }

    #[inline]
    fn report(&mut self, outcome: io::Result<impl Into<Value>>, subject: Option<&[u8]>) -> Result<Returned> {
        outcome.map_or_else(|error| self.failure(&error, subject), |success| Ok(success.into().into()))
    }
}
