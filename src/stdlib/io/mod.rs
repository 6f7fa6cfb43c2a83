//! The `io` library: opening files, and the default input and output.

mod file;
mod read;

use std::io;

pub use crate::platform::stream::Stream;

use super::support::{CallExt, c_string, describe, fail_quoting, put, table_of};
use super::{Grants, State};
use crate::heap::{Gc, Marker, Table, Value};
use crate::platform::files::is_descriptor_limit;
use crate::platform::process::ExitStatus;
use crate::runtime::{Call, Result, Returned, Vm, builtin};
use crate::stdlib::support::library_entry;
use file::File;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Input,
    Output,
}

/// The metatable of files, the standard files, and the default file of each direction. All environments share them.
#[derive(Default)]
pub struct Defaults {
    metatable: Option<Gc<Table>>,
    standard: [Option<File>; 3],
    files: [Option<File>; 2],
}

impl Defaults {
    pub fn trace(&self, marker: &mut Marker) {
        marker.value(self.metatable.into());
        self.standard.iter().chain(&self.files).for_each(|&file| marker.value(file.into()));
    }
}

pub fn open(vm: &mut Vm, grants: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("io.close", close),
        library_entry!("io.flush", |call: &mut Call| default(call.vm, Direction::Output)?.flush(call)),
        library_entry!("io.input", |call: &mut Call| select(call, Direction::Input)),
        library_entry!("io.lines", lines),
        library_entry!("io.open", open_file),
        library_entry!("io.output", |call: &mut Call| select(call, Direction::Output)),
        library_entry!("io.read", |call: &mut Call| default(call.vm, Direction::Input)?.read(call, 1)),
        library_entry!("io.tmpfile", |call: &mut Call| opened(call, Stream::temporary, None)),
        library_entry!("io.type", type_of),
        library_entry!("io.write", |call: &mut Call| default(call.vm, Direction::Output)?.write(call, 1)),
    ];
    let library = table_of(vm, &functions)?;
    if grants.processes {
        put(vm, library, "popen", builtin!("io.popen", popen))?;
    }
    if State::of(vm).files.metatable.is_none() {
        State::of(vm).files.metatable = Some(file::metatable(vm)?);
        let standard = [Stream::stdin(), Stream::stdout(), Stream::stderr()].map(|stream| Some(File::new(vm, stream)));
        let defaults = &mut State::of(vm).files;
        (defaults.standard, defaults.files) = (standard, [standard[0], standard[1]]);
    }
    let standard = State::of(vm).files.standard;
    ["stdin", "stdout", "stderr"]
        .into_iter()
        .zip(standard)
        .try_for_each(|(name, file)| put(vm, library, name, file))?;
    Ok(library)
}

/// Returns how a command ended, as `os.execute` does.
pub fn report_ending(call: &mut Call, ending: io::Result<ExitStatus>) -> Result<Returned> {
    let (ending, how, number) = match ending {
        Ok(ending @ ExitStatus::Exit(status)) => (ending, "exit", status),
        Ok(ending @ ExitStatus::Signal(signal)) => (ending, "signal", signal),
        Err(error) => return call.failure(&error, None),
    };
    let how = call.vm.heap.new_string(how);
    call.all(&[ending.is_success().then_some(true).into(), how.into(), Value::int(number.into())])
}

/// Opens a file. If the process has no descriptors left, it first collects those that scripts dropped.
fn acquire(vm: &mut Vm, open: impl Fn() -> io::Result<Stream>) -> Result<io::Result<File>> {
    let mut stream = open();
    if stream.as_ref().is_err_and(is_descriptor_limit) && !vm.is_finalizing() {
        vm.collect_all()?;
        stream = open();
    }
    Ok(stream.map(|stream| File::new(vm, stream)))
}

fn opened(call: &mut Call, open: impl Fn() -> io::Result<Stream>, subject: Option<&[u8]>) -> Result<Returned> {
    let file = acquire(call.vm, open)?;
    call.report(file, subject)
}

/// Opens the file that argument 1 names, or raises.
fn open_named(call: &mut Call, direction: Direction) -> Result<File> {
    let (path, mode) = (c_string(call.bytes(1)?), if direction == Direction::Input { c"r" } else { c"w" });
    acquire(call.vm, || Stream::open(&path, mode))?.map_err(|error| {
        fail_quoting(call.vm, &[b"cannot open file '", path.to_bytes(), b"' (", describe(&error).as_bytes(), b")"])
    })
}

fn open_file(call: &mut Call) -> Result<Returned> {
    let (path, mode) = (call.bytes(1)?, call.optional_bytes(2)?.unwrap_or(b"r"));
    let is_valid = match mode {
        [b'r' | b'w' | b'a', b'+', rest @ ..] | [b'r' | b'w' | b'a', rest @ ..] => {
            rest.iter().all(|&byte| byte == b'b')
        }
        _ => false,
    };
    call.require(is_valid, 2, "invalid mode")?;
    opened(call, || Stream::open(&c_string(path), &c_string(mode)), Some(path))
}

fn popen(call: &mut Call) -> Result<Returned> {
    let (command, mode) = (call.bytes(1)?, call.optional_bytes(2)?.unwrap_or(b"r"));
    call.require(matches!(mode, b"r" | b"w"), 2, "invalid mode")?;
    opened(call, || Stream::command(&c_string(command), &c_string(mode)), Some(command))
}

fn current(vm: &mut Vm, direction: Direction) -> File {
    State::of(vm).files.files[direction as usize].expect("the library has been opened")
}

/// The default file, which must be open.
#[inline]
fn default(vm: &mut Vm, direction: Direction) -> Result<File> {
    let name = if direction == Direction::Input { "input" } else { "output" };
    Some(current(vm, direction))
        .filter(File::is_open)
        .ok_or_else(|| vm.fail(format_args!("default {name} file is closed")))
}

/// `io.input` and `io.output`.
fn select(call: &mut Call, direction: Direction) -> Result<Returned> {
    let file = match call.arg(1) {
        value if value.is_nil() => current(call.vm, direction),
        value if value.as_string().is_some() || value.is_number() => open_named(call, direction)?,
        _ => File::open_argument(call)?,
    };
    State::of(call.vm).files.files[direction as usize] = Some(file);
    Ok(file.into())
}

fn close(call: &mut Call) -> Result<Returned> {
    let file = if call.count() == 0 { current(call.vm, Direction::Output) } else { File::argument(call)? };
    file.close(call)
}

fn lines(call: &mut Call) -> Result<Returned> {
    if call.arg(1).is_nil() {
        let file = current(call.vm, Direction::Input).check_open(call.vm)?;
        return Ok(read::line_iterator(call, file, false)?.into());
    }
    let file = open_named(call, Direction::Input)?;
    let iterator = read::line_iterator(call, file, true)?;
    call.all(&[iterator, Value::NIL, Value::NIL, file.into()])
}

fn type_of(call: &mut Call) -> Result<Returned> {
    match File::of(call.any(1)?) {
        Some(file) => call.text(if file.is_open() { b"file" } else { b"closed file" }),
        None => Ok(Value::NIL.into()),
    }
}
