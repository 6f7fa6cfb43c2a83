//! Chunks in and out: `load`, `loadfile`, `dofile` and `string.dump`.
//!
//! The first three have the globals that they load chunks into as upvalue 0.

mod dump;

use super::State;
use super::buffer::Buffer;
use super::environment::set_environment;
use super::io::Stream;
use super::support::{CallExt, before_zero, c_string, describe};
use crate::heap::{Closure, Gc, Value};
use crate::nodes::{self, Proto};
use crate::runtime::{Call, ErrorKind, Handler, Raised, Result, Returned, Vm};

/// The mode that accepts both text and binary chunks.
pub const ANY_MODE: &[u8] = b"bt";

/// Files are read this many bytes at a time.
const PIECE: usize = 64 << 10;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Raises a message without a position.
#[cold]
fn refuse(vm: &mut Vm, kind: ErrorKind, parts: &[&[u8]]) -> Raised {
    let message = vm.heap.new_string(parts.concat());
    vm.raise_as(kind, message.into())
}

/// Makes a function of a chunk, or raises.
fn compile(vm: &mut Vm, source: &[u8], name: &[u8], mode: &[u8]) -> Result<Gc<Closure>> {
    let (is_binary, name) = (dump::is_binary(source), before_zero(name));
    let mode = if is_binary && !State::of(vm).grants.binary_chunks { b"t" } else { mode };
    let kind: &[u8] = if is_binary { b"binary" } else { b"text" };
    if !mode.contains(&kind[0]) {
        return Err(refuse(vm, ErrorKind::Syntax, &[b"attempt to load a ", kind, b" chunk (mode is '", mode, b"')"]));
    }
    if !is_binary {
        return nodes::load(vm, source, name);
    }
    let dump = dump::read(source).map_err(|problem| {
        let name = match name {
            [b'@' | b'=', rest @ ..] => rest,
            _ if dump::is_binary(name) => b"binary string",
            _ => name,
        };
        refuse(vm, ErrorKind::Syntax, &[name, b": bad binary format (", problem.as_bytes(), b")"])
    })?;
    Ok(nodes::instantiate(vm, dump.chunk, dump.name.unwrap_or(b"=?"), dump.name.is_none()))
}

/// Compiles a file, or the standard input, or raises.
fn compile_file(vm: &mut Vm, path: Option<&[u8]>, mode: &[u8]) -> Result<Gc<Closure>> {
    let name = path.map_or(b"=stdin".into(), |path| [b"@", before_zero(path)].concat());
    let fail = |vm: &mut Vm, action: &[u8], error| {
        refuse(vm, ErrorKind::Runtime, &[b"cannot ", action, &name[1..], b": ", describe(&error).as_bytes()])
    };
    let stream = path.map_or_else(|| Ok(Stream::stdin()), |path| Stream::open(&c_string(path), c"r"));
    let mut stream = stream.map_err(|error| fail(vm, b"open ", error))?;
    Buffer::with(vm, |vm, text| {
        while stream.read(text.room(vm, PIECE)?, PIECE).map_err(|error| fail(vm, b"read ", error))? {}
        compile(vm, without_preamble(text.bytes()), &name, mode)
    })
}

/// Drops a byte order mark, and a first line that starts with `#`. Text keeps that line's break, and so its numbering.
fn without_preamble(file: &[u8]) -> &[u8] {
    let text = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    match text.starts_with(b"#").then(|| memchr::memchr(b'\n', text)) {
        None => text,
        Some(None) => &[],
        Some(Some(end)) => &text[end + usize::from(dump::is_binary(&text[end + 1..]))..],
    }
}

/// Compiles a file, or the standard input, or else says why not.
pub fn load_file(vm: &mut Vm, path: Option<&[u8]>, mode: &[u8]) -> Result<Result<Gc<Closure>, Vec<u8>>> {
    let loaded = vm.protect(Handler::None, |vm| compile_file(vm, path, mode))?;
    Ok(loaded.map_err(|error| error.as_string().map_or(Vec::new(), |message| message.as_bytes(&vm.heap).into())))
}

/// Returns the function that `make` gives, with argument `env` or the globals as its `_ENV`; or nil and the error.
fn deliver(call: &mut Call, env: usize, make: impl FnOnce(&mut Vm) -> Result<Gc<Closure>>) -> Result<Returned> {
    let function = match call.vm.protect(Handler::None, make)? {
        Ok(function) => function,
        Err(error) => return call.all(&[Value::NIL, error]),
    };
    let environment = call.args().get(env - 1).unwrap_or_else(|| call.upvalue(0));
    set_environment(call.vm, function, environment);
    Ok(function.into())
}

pub fn load(call: &mut Call) -> Result<Returned> {
    let (mode, name) = (call.optional_bytes(3)?.unwrap_or(ANY_MODE), call.optional_bytes(2)?);
    if call.arg(1).as_string().is_some() || call.arg(1).is_number() {
        let source = call.bytes(1)?;
        return deliver(call, 4, |vm| compile(vm, source, name.unwrap_or(source), mode));
    }
    let reader = call.arg(1).as_function().ok_or_else(|| call.expected(1, "function"))?;
    deliver(call, 4, |vm| {
        Buffer::with(vm, |vm, source| {
            read_pieces(vm, reader, source)?;
            compile(vm, source.bytes(), name.unwrap_or(b"=(load)"), mode)
        })
    })
}

fn read_pieces(vm: &mut Vm, reader: Gc<Closure>, source: &mut Buffer) -> Result<()> {
    loop {
        let (before, piece) = (source.bytes().len(), vm.call(reader.into(), &[])?);
        if !piece.is_nil() && !source.push_text(vm, piece)? {
            return Err(vm.fail("reader function must return a string"));
        }
        if source.bytes().len() == before {
            return Ok(());
        }
    }
}

pub fn loadfile(call: &mut Call) -> Result<Returned> {
    let (path, mode) = (call.optional_bytes(1)?, call.optional_bytes(2)?.unwrap_or(ANY_MODE));
    deliver(call, 3, |vm| compile_file(vm, path, mode))
}

pub fn dofile(call: &mut Call) -> Result<Returned> {
    let path = call.optional_bytes(1)?;
    let function = compile_file(call.vm, path, ANY_MODE)?;
    let globals = call.upvalue(0);
    set_environment(call.vm, function, globals);
    call.vm.call_yieldable(function.into(), [][..].into())?;
    Ok(Returned::RESULTS)
}

pub fn dump(call: &mut Call) -> Result<Returned> {
    let function = call.arg(1).as_function().ok_or_else(|| call.expected(1, "function"))?;
    let proto = Proto::of(function).ok_or_else(|| call.vm.fail("unable to dump given function"))?;
    let name = (!proto.source.stripped && !call.arg(2).is_truthy()).then_some(&*proto.source.name);
    let stripped = name.is_none().then(|| crate::nodes::strip(call.vm, &proto)).transpose()?;
    let (chunk, id) = stripped.as_ref().map_or((&proto.source.chunk, proto.id), |chunk| (chunk, chunk.main()));
    // It is copied into a string.
    let most = call.vm.heap.room() / 2;
    let dump = dump::write(chunk, id, name, &|bytes| bytes <= most && !call.vm.is_stopping());
    let dump = dump.ok_or_else(|| call.vm.given_up())?;
    call.text(&dump)
}
