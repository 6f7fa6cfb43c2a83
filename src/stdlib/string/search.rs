//! `find`, `match`, `gmatch` and `gsub`.

use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::matcher::{Capture, Matcher};
use super::offset_of;
use super::pattern::{Pattern, PatternError};
use crate::heap::{Value, tag};
use crate::runtime::{Call, Raised, Result, Returned, Vm, builtin};
use crate::stdlib::buffer::{Buffer, string_of};
use crate::stdlib::support::CallExt;

#[cold]
fn raise(vm: &mut Vm, error: PatternError) -> Raised {
    vm.check_stop().err().unwrap_or_else(|| vm.fail(error))
}

#[inline]
fn translate(vm: &mut Vm, text: &[u8]) -> Result<Rc<Pattern>> {
    vm.allocated(vm.heap.admit(text.len().saturating_mul(Pattern::BYTES_PER_BYTE)))?;
    Ok(Pattern::get(text))
}

fn strip_anchor(pattern: &[u8]) -> (bool, &[u8]) {
    pattern.strip_prefix(b"^").map_or((false, pattern), |rest| (true, rest))
}

#[inline]
fn search(
    vm: &mut Vm,
    matcher: &mut Matcher,
    from: usize,
    anchored: bool,
    last_end: Option<usize>,
) -> Result<Option<Range<usize>>> {
    matcher.search(&vm.heap.attention, from, anchored, last_end).map_err(|error| raise(vm, error))
}

#[inline]
fn capture_value(vm: &mut Vm, matcher: &Matcher, index: usize, whole: &Range<usize>) -> Result<Value> {
    match matcher.capture(index, whole).map_err(|error| raise(vm, error))? {
        Capture::Text(text) => {
            // Captures may overlap, so together they can be many times the subject.
            vm.allocated(vm.heap.admit(matcher.captured_bytes(index)))?;
            Ok(string_of(vm, text)?.into())
        }
        Capture::Position(position) => Ok(Value::int(position as i64)),
    }
}

/// Appends the captures to [`Vm::results`].
fn push_captures(vm: &mut Vm, matcher: &Matcher, whole: &Range<usize>) -> Result<Returned> {
    for index in 0..matcher.capture_count() {
        let capture = capture_value(vm, matcher, index, whole)?;
        vm.results.push(capture);
    }
    Ok(Returned::RESULTS)
}

/// Returns the captures, or the whole match if there are none.
#[inline]
fn return_captures(vm: &mut Vm, matcher: &Matcher, whole: &Range<usize>) -> Result<Returned> {
    if matcher.capture_count() <= 1 {
        return Ok(capture_value(vm, matcher, 0, whole)?.into());
    }
    vm.results.clear();
    push_captures(vm, matcher, whole)
}

/// The subject, the pattern and the offset at which to start.
#[inline(always)]
fn arguments<'a>(call: &mut Call<'a>) -> Result<(&'a [u8], &'a [u8], usize)> {
    let (subject, pattern) = (call.bytes(1)?, call.bytes(2)?);
    Ok((subject, pattern, offset_of(call.int_or(3, 1)?, subject.len())))
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'^' | b'$' | b'*' | b'+' | b'?' | b'.' | b'(' | b'[' | b'%' | b'-')
}

fn find_plain(subject: &[u8], text: &[u8]) -> Option<usize> {
    /// Up to here, preparing a vector search costs more than it saves.
    const SHORT_SUBJECT: usize = 64;
    match *text {
        [byte] => memchr::memchr(byte, subject),
        [first, ..] if subject.len() <= SHORT_SUBJECT => {
            subject.windows(text.len()).position(|window| window[0] == first && window == text)
        }
        _ => memchr::memmem::find(subject, text),
    }
}

pub fn find(call: &mut Call) -> Result<Returned> {
    let (subject, text, from) = arguments(call)?;
    let bounds = |found: &Range<usize>| [Value::int(found.start as i64 + 1), Value::int(found.end as i64)];
    if call.arg(4).is_truthy() || !text.iter().copied().any(is_special) {
        let start = subject.get(from..).and_then(|rest| find_plain(rest, text)).map(|offset| from + offset);
        return start.map_or(Ok(Value::NIL.into()), |start| call.all(&bounds(&(start..start + text.len()))));
    }
    let (anchored, text) = strip_anchor(text);
    let pattern = translate(call.vm, text)?;
    let mut matcher = Matcher::new(&pattern, subject);
    let Some(found) = search(call.vm, &mut matcher, from, anchored, None)? else { return Ok(Value::NIL.into()) };
    call.all(&bounds(&found))?;
    push_captures(call.vm, &matcher, &found)
}

pub fn first_match(call: &mut Call) -> Result<Returned> {
    let (subject, text, from) = arguments(call)?;
    let (anchored, text) = strip_anchor(text);
    let pattern = translate(call.vm, text)?;
    let mut matcher = Matcher::new(&pattern, subject);
    let Some(found) = search(call.vm, &mut matcher, from, anchored, None)? else { return Ok(Value::NIL.into()) };
    return_captures(call.vm, &matcher, &found)
}

/// The iterator's upvalues are the subject, the pattern, and the offset to go on at: inverted if a match ended there.
pub fn gmatch(call: &mut Call) -> Result<Returned> {
    let from = arguments(call)?.2 as i64;
    let upvalues = [call.arg(1), call.arg(2), from.into()];
    Ok(call.vm.heap.bind(builtin!(next_match), &upvalues).into())
}

fn next_match(call: &mut Call) -> Result<Returned> {
    let state = (call.upvalue(0).as_string(), call.upvalue(1).as_string(), call.upvalue(2).as_int());
    let (Some(subject), Some(text), Some(cursor)) = state else { return Ok(Returned::NONE) };
    let last_end = (cursor < 0).then_some(!cursor as usize);
    // SAFETY: the running closure roots both strings, and no script that could replace its upvalues runs before it returns.
    #[expect(unsafe_code)]
    let (subject, text) = unsafe { (subject.as_bytes_unchecked(), text.as_bytes_unchecked()) };
    let pattern = translate(call.vm, text)?;
    let mut matcher = Matcher::new(&pattern, subject);
    let Some(found) = search(call.vm, &mut matcher, last_end.unwrap_or(cursor as usize), false, last_end)? else {
        return Ok(Returned::NONE);
    };
    call.set_upvalue(2, Value::int(!(found.end as i64)));
    return_captures(call.vm, &matcher, &found)
}

#[derive(Clone, Copy)]
enum Replacement<'a> {
    Literal(&'a [u8]),
    /// Text with `%` in it.
    Template(&'a [u8]),
    Table(Value),
    Function(Value),
}

pub fn gsub(call: &mut Call) -> Result<Returned> {
    let (subject, (anchored, text)) = (call.bytes(1)?, strip_anchor(call.bytes(2)?));
    let most = call.int_or(4, i64::MAX)?.min(if anchored { 1 } else { i64::MAX });
    let replacement = match call.arg(3).tag() {
        tag::TABLE => Replacement::Table(call.arg(3)),
        tag::FUNCTION => Replacement::Function(call.arg(3)),
        tag::STRING | tag::INT | tag::FLOAT => match call.bytes(3)? {
            text if text.contains(&b'%') => Replacement::Template(text),
            text => Replacement::Literal(text),
        },
        _ => return Err(call.expected(3, "string/function/table")),
    };
    let pattern = translate(call.vm, text)?;
    let mut matcher = Matcher::new(&pattern, subject);
    let (mut count, mut last_end, mut copied) = (0, None, None);
    // A replacement can call `gsub` again while this translation is held.
    let held = text.len() * Pattern::BYTES_PER_BYTE;
    call.vm.heap.add_external(held);
    let changed = Buffer::with(call.vm, |vm, out| {
        while count < most
            && let Some(found) = search(vm, &mut matcher, last_end.unwrap_or(0), anchored, last_end)?
        {
            (count, last_end) = (count + 1, Some(found.end));
            let before = &subject[copied.unwrap_or(0)..found.start];
            if replacement.write(vm, out, before, &matcher, &found)? {
                copied = Some(found.end);
            }
        }
        let Some(copied) = copied else { return Ok(None) };
        out.push(vm, &subject[copied..])?;
        string_of(vm, out.bytes()).map(Some)
    });
    call.vm.heap.remove_external(held);
    call.all(&[changed?.map_or(call.arg(1), Value::string), count.into()])
}

impl Replacement<'_> {
    /// Appends `before` and what replaces the match; or nothing, if the match stays as it is.
    #[inline(always)]
    fn write(
        self,
        vm: &mut Vm,
        out: &mut Buffer,
        before: &[u8],
        matcher: &Matcher,
        found: &Range<usize>,
    ) -> Result<bool> {
        let value = match self {
            Replacement::Literal(text) => return out.push(vm, before).and_then(|()| out.push(vm, text)).map(|()| true),
            Replacement::Template(text) => {
                out.push(vm, before)?;
                return expand(vm, out, text, matcher, found).map(|()| true);
            }
            Replacement::Table(table) => {
                let key = capture_value(vm, matcher, 0, found)?;
                vm.index(table, key)?
            }
            Replacement::Function(function) => {
                let mut captures = SmallVec::<Value, 4>::new();
                for index in 0..matcher.capture_count().max(1) {
                    captures.push(capture_value(vm, matcher, index, found)?);
                }
                vm.call(function, &captures)?
            }
        };
        if value.is_truthy() {
            out.push(vm, before)?;
            if !out.push_text(vm, value)? {
                return Err(vm.fail(format_args!("invalid replacement value (a {})", value.type_name())));
            }
        }
        // The captures are garbage now, and there may be many more to come.
        vm.poll()?;
        Ok(value.is_truthy())
    }
}

fn expand(vm: &mut Vm, out: &mut Buffer, mut template: &[u8], matcher: &Matcher, found: &Range<usize>) -> Result<()> {
    while let Some(escape) = template.iter().position(|&byte| byte == b'%') {
        out.push(vm, &template[..escape])?;
        let capture = match template.get(escape + 1) {
            Some(b'%') => Capture::Text(b"%"),
            Some(b'0') => Capture::Text(&matcher.subject()[found.clone()]),
            Some(digit @ b'1'..=b'9') => {
                matcher.capture(usize::from(digit - b'1'), found).map_err(|error| raise(vm, error))?
            }
            _ => return Err(vm.fail("invalid use of '%' in replacement string")),
        };
        match capture {
            Capture::Text(text) => out.push(vm, text)?,
            Capture::Position(position) => _ = out.push_text(vm, Value::int(position as i64))?,
        }
        template = &template[escape + 2..];
    }
    out.push(vm, template)
}
