//! The `utf8` library.

use super::Grants;
use super::buffer::Buffer;
use super::support::{CallExt, TOO_MANY_RESULTS, library_entry, put_string, table_of};
use crate::heap::{Gc, Table, Value};
use crate::runtime::{Call, Result, Returned, Vm, builtin};
use crate::unicode::{MAX_CODE, decode, encode, is_continuation};

const INVALID: &str = "invalid UTF-8 code";

/// `offset` counts characters this many bytes at a time, in vector registers.
const BLOCK: usize = 64;

pub fn open(vm: &mut Vm, _: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("utf8.char", char),
        library_entry!("utf8.codepoint", codepoint),
        library_entry!("utf8.codes", codes),
        library_entry!("utf8.len", len),
        library_entry!("utf8.offset", offset),
    ];
    let library = table_of(vm, &functions)?;
    put_string(vm, library, "charpattern", b"[\0-\x7F\xC2-\xFD][\x80-\xBF]*")?;
    Ok(library)
}

/// Argument `n` as a position from 1. A negative one counts from the end, and is 0 if it passes the start.
#[inline]
fn position(call: &mut Call, n: usize, default: i64, text: &[u8]) -> Result<usize> {
    let position = call.int_or(n, default)?;
    Ok(if position < 0 { (text.len() + 1).saturating_add_signed(position as isize) } else { position as usize })
}

fn continues_at(text: &[u8], offset: usize) -> bool {
    text.get(offset).copied().is_some_and(is_continuation)
}

fn char(call: &mut Call) -> Result<Returned> {
    Buffer::with(call, |call, buffer| {
        let out = buffer.room(call.vm, 6 * call.count())?;
        for n in 1..call.count() + 1 {
            let code = call.int(n)?;
            call.require((0..=MAX_CODE.into()).contains(&code), n, "value out of range")?;
            encode(out, code as u32);
        }
        call.text(out)
    })
}

fn codepoint(call: &mut Call) -> Result<Returned> {
    let text = call.bytes(1)?;
    let first = position(call, 2, 1, text)?;
    let (last, strict) = (position(call, 3, first as i64, text)?, !call.arg(4).is_truthy());
    call.require(first >= 1, 2, "out of bounds")?;
    call.require(last <= text.len(), 3, "out of bounds")?;
    if last.saturating_sub(first) >= TOO_MANY_RESULTS {
        return Err(call.vm.fail("stack overflow (string slice too long)"));
    }
    call.vm.allocated(call.vm.heap.admit(last.saturating_sub(first) * size_of::<Value>()))?;
    call.vm.results.clear();
    let mut offset = first - 1;
    while offset < last {
        let (code, length) = decode(&text[offset..], strict).ok_or_else(|| call.vm.fail(INVALID))?;
        call.vm.results.push(Value::int(code.into()));
        offset += length;
    }
    Ok(Returned::RESULTS)
}

fn len(call: &mut Call) -> Result<Returned> {
    /// Runs of ASCII are skipped this many bytes at a time.
    const WORD: usize = 8;
    let text = call.bytes(1)?;
    let (first, last, strict) = (position(call, 2, 1, text)?, position(call, 3, -1, text)?, !call.arg(4).is_truthy());
    call.require((1..=text.len() + 1).contains(&first), 2, "initial position out of bounds")?;
    call.require(last <= text.len(), 3, "final position out of bounds")?;
    let (mut offset, mut count) = (first - 1, 0);
    while offset < last {
        call.vm.check_stop()?;
        if text[offset..last].first_chunk::<WORD>().is_some_and(|word| word.is_ascii()) {
            (offset, count) = (offset + WORD, count + WORD as i64);
            continue;
        }
        let end = last.min(offset + WORD);
        while offset < end {
            let Some((_, length)) = decode(&text[offset..], strict) else {
                return call.all(&[Value::NIL, Value::int(offset as i64 + 1)]);
            };
            (offset, count) = (offset + length, count + 1);
        }
    }
    Ok(count.into())
}

/// How many whole blocks hold at most `count` characters' first bytes, and how many of those are left to pass.
fn skip_blocks<'a>(blocks: impl Iterator<Item = &'a [u8]>, mut count: usize) -> (usize, usize) {
    let starts = blocks.map(|block| block.iter().map(|&byte| u8::from(!is_continuation(byte))).sum::<u8>());
    (starts.map_while(|starts| count.checked_sub(starts.into()).map(|left| count = left)).count(), count)
}

fn offset(call: &mut Call) -> Result<Returned> {
    let (text, nth) = (call.bytes(1)?, call.int(2)?);
    let start = position(call, 3, if nth >= 0 { 1 } else { text.len() as i64 + 1 }, text)?.wrapping_sub(1);
    call.require(start <= text.len(), 3, "position out of bounds")?;
    if nth != 0 && continues_at(text, start) {
        return Err(call.vm.fail("initial position is a continuation byte"));
    }
    let is_boundary = |offset: &usize| !continues_at(text, *offset) || *offset == 0;
    let found = match nth {
        0 => (0..start + 1).rfind(is_boundary),
        1.. => {
            let (blocks, left) =
                skip_blocks(text[start..].as_chunks::<BLOCK>().0.iter().map(|block| &block[..]), nth as usize - 1);
            (start + blocks * BLOCK..text.len() + 1).filter(is_boundary).nth(left)
        }
        _ => {
            let (blocks, left) = skip_blocks(text[start.min(1)..start].rchunks_exact(BLOCK), !nth as usize);
            (0..start - blocks * BLOCK).rev().filter(is_boundary).nth(left)
        }
    };
    Ok(found.map(|offset| offset as i64 + 1).into())
}

fn codes(call: &mut Call) -> Result<Returned> {
    let text = call.string(1)?;
    call.require(!continues_at(text.as_bytes(&call.vm.heap), 0), 1, INVALID)?;
    let step = if call.arg(2).is_truthy() { builtin!(next_code::<false>) } else { builtin!(next_code::<true>) };
    call.all(&[step.into(), text.into(), Value::int(0)])
}

fn next_code<const STRICT: bool>(call: &mut Call) -> Result<Returned> {
    let text = call.bytes(1)?;
    let previous = call.arg(2).coerce_to_number().and_then(Value::as_whole).unwrap_or(0) as usize;
    let Some(offset) = (previous..text.len()).find(|&offset| !is_continuation(text[offset])) else {
        return Ok(Returned::NONE);
    };
    match decode(&text[offset..], STRICT) {
        Some((code, length)) if !continues_at(text, offset + length) => {
            call.all(&[Value::int(offset as i64 + 1), Value::int(code.into())])
        }
        _ => Err(call.vm.fail(INVALID)),
    }
}
