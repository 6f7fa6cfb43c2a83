//! `read` and `lines`.

use std::io;

use super::file::File;
use crate::heap::Value;
use crate::numeral;
use crate::platform::stream::Stream;
use crate::runtime::{Call, Result, Returned, Vm, builtin};
use crate::stdlib::buffer::{Buffer, string_of};
use crate::stdlib::support::{CallExt, describe};

/// Both as in `lua5.4`.
const MOST_LINE_FORMATS: usize = 250;
const LONGEST_NUMERAL: usize = 200;

/// A long read starts with this many bytes, and doubles up to the second, so a large count costs nothing by itself.
const FIRST_PIECE: usize = 4 << 10;
const LARGEST_PIECE: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Format {
    Line { keep_break: bool },
    Number,
    Bytes(usize),
    All,
}

impl Format {
    const LINE: Format = Format::Line { keep_break: false };

    /// `n` is the argument to blame.
    #[inline]
    fn of(call: &mut Call, value: Value, n: usize) -> Result<Format> {
        if value.is_number() {
            let count = value.as_whole().ok_or_else(|| call.bad_argument(n, "number has no integer representation"))?;
            return Ok(Format::Bytes(count as usize));
        }
        let Some(text) = value.as_string().map(|text| text.as_bytes(&call.vm.heap)) else {
            return Err(call.bad_argument(n, format_args!("string expected, got {}", value.type_name())));
        };
        match text.strip_prefix(b"*").unwrap_or(text).first() {
            Some(b'l') => Ok(Format::LINE),
            Some(b'L') => Ok(Format::Line { keep_break: true }),
            Some(b'n') => Ok(Format::Number),
            Some(b'a') => Ok(Format::All),
            _ => Err(call.bad_argument(n, "invalid format")),
        }
    }

    /// Nil if the file has no such thing.
    #[inline]
    fn read(self, vm: &mut Vm, stream: &mut Stream) -> Result<io::Result<Value>> {
        match self {
            Format::Line { keep_break } => match stream.read_line() {
                Ok([]) => Ok(Ok(Value::NIL)),
                Ok([line @ .., b'\n']) if !keep_break => Ok(Ok(string_of(vm, line)?.into())),
                Ok(line) => Ok(Ok(string_of(vm, line)?.into())),
                Err(error) => Ok(Err(error)),
            },
            Format::Number => Ok(read_number(stream)),
            Format::Bytes(0) => {
                let next = stream.read_byte().map(|byte| byte.map(|byte| stream.unread(byte)));
                Ok(next.map(|next| next.map(|()| vm.heap.new_string("")).into()))
            }
            Format::Bytes(count) => read_bytes(vm, stream, count, false),
            Format::All => read_bytes(vm, stream, usize::MAX, true),
        }
    }
}

fn read_bytes(vm: &mut Vm, stream: &mut Stream, count: usize, may_be_empty: bool) -> Result<io::Result<Value>> {
    Buffer::with(vm, |vm, buffer| {
        while let left @ 1.. = count - buffer.bytes().len() {
            vm.check_stop()?;
            let piece = buffer.bytes().len().clamp(FIRST_PIECE, LARGEST_PIECE).min(left);
            match stream.read(buffer.room(vm, piece)?, piece) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Ok(Err(error)),
            }
        }
        let is_there = may_be_empty || !buffer.bytes().is_empty();
        Ok(Ok(if is_there { string_of(vm, buffer.bytes())?.into() } else { Value::NIL }))
    })
}

/// Reads the longest text that could begin a numeral, looking one byte ahead.
struct NumeralReader<'a> {
    stream: &'a mut Stream,
    next: Option<u8>,
    text: smallvec::SmallVec<u8, 32>,
}

impl NumeralReader<'_> {
    fn accept(&mut self, test: impl Fn(&u8) -> bool) -> io::Result<bool> {
        let Some(byte) = self.next.filter(|byte| test(byte) && self.text.len() <= LONGEST_NUMERAL) else {
            return Ok(false);
        };
        self.text.push(byte);
        self.next = self.stream.read_byte()?;
        Ok(true)
    }

    fn one_of(&mut self, bytes: &[u8]) -> io::Result<bool> {
        self.accept(|byte| bytes.contains(byte))
    }

    /// Says whether there were any.
    fn digits(&mut self, is_hex: bool) -> io::Result<bool> {
        let before = self.text.len();
        while self.accept(|byte| if is_hex { byte.is_ascii_hexdigit() } else { byte.is_ascii_digit() })? {}
        Ok(self.text.len() > before)
    }

    fn numeral(&mut self) -> io::Result<()> {
        self.one_of(b"+-")?;
        let has_zero = self.one_of(b"0")?;
        let is_hex = has_zero && self.one_of(b"xX")?;
        let has_whole = self.digits(is_hex)? || (has_zero && !is_hex);
        let has_fraction = self.one_of(b".")? && self.digits(is_hex)?;
        if (has_whole || has_fraction) && self.one_of(if is_hex { b"pP" } else { b"eE" })? {
            self.one_of(b"+-")?;
            self.digits(false)?;
        }
        Ok(())
    }
}

fn read_number(stream: &mut Stream) -> io::Result<Value> {
    let mut next = stream.read_byte()?;
    while next.is_some_and(numeral::is_space) {
        next = stream.read_byte()?;
    }
    let mut reader = NumeralReader { stream, next, text: Default::default() };
    reader.numeral()?;
    if let Some(byte) = reader.next {
        reader.stream.unread(byte);
    }
    Ok(numeral::parse(&reader.text).filter(|_| reader.text.len() <= LONGEST_NUMERAL).into())
}

impl File {
    /// Reads by the formats in the arguments from `first` on.
    pub fn read(self, call: &mut Call, first: usize) -> Result<Returned> {
        match self.read_all(call, call.args().skip(first - 1).iter(), first)? {
            Ok(()) => Ok(Returned::RESULTS),
            Err(error) => call.failure(&error, None),
        }
    }

    /// Leaves a value for each format in [`Vm::results`], up to the first nil.
    #[inline]
    fn read_all(self, call: &mut Call, formats: impl Iterator<Item = Value>, first: usize) -> Result<io::Result<()>> {
        let mut formats = formats.zip(first..).peekable();
        call.vm.results.clear();
        loop {
            let format = formats.next().map_or(Ok(Format::LINE), |(format, n)| Format::of(call, format, n))?;
            let mut stream = self.stream(call.vm)?;
            let value = match format.read(call.vm, &mut stream)? {
                Ok(value) => value,
                Err(error) => return Ok(Err(error)),
            };
            call.vm.results.push(value);
            if value.is_nil() || formats.peek().is_none() {
                return Ok(Ok(()));
            }
        }
    }
}

/// The iterator's upvalues are the file, whether to close it at its end, and the formats: the arguments after the first.
pub fn line_iterator(call: &mut Call, file: File, closes: bool) -> Result<Value> {
    let formats = call.args().skip(call.count().min(1));
    call.require(formats.len() <= MOST_LINE_FORMATS, MOST_LINE_FORMATS + 2, "too many arguments")?;
    let upvalues = [&[file.into(), closes.into()], formats.as_slice(&call.vm.heap)].concat();
    Ok(call.vm.heap.bind(builtin!(next_line), &upvalues).into())
}

fn next_line(call: &mut Call) -> Result<Returned> {
    let file = File::of(call.upvalue(0)).filter(File::is_open).ok_or_else(|| call.vm.fail("file is already closed"))?;
    let formats = call.function().iter_upvalues().skip(2).map(|upvalue| upvalue.value());
    file.read_all(call, formats, 2)?.map_err(|error| call.vm.fail(describe(&error)))?;
    if !call.vm.results[0].is_nil() {
        return Ok(Returned::RESULTS);
    }
    if call.upvalue(1).is_truthy() {
        file.release();
    }
    Ok(Returned::NONE)
}
