//! The `string` library, and the metatable that strings share.

mod format;
mod matcher;
mod pack;
mod pattern;
mod printf;
mod search;

use super::support::{CallExt, TOO_MANY_RESULTS, put, table_of};
use super::{Grants, load};
use crate::arithmetic::Operator;
use crate::heap::{Gc, Str, Table, Value, tag};
use crate::runtime::{Call, Result, Returned, Vm, builtin};
use crate::stdlib::support::library_entry;

/// The longest result of `rep`, and the largest size in a `pack` format, as in `lua5.4`.
const LARGEST_SIZE: usize = i32::MAX as usize;

/// Long strings are written this many bytes at a time, which stay in the cache between being cleared and filled.
const SLICE: usize = 32 << 10;

pub fn open(vm: &mut Vm, grants: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("string.byte", byte),
        library_entry!("string.char", char),
        library_entry!("string.find", search::find),
        library_entry!("string.format", format::format),
        library_entry!("string.gmatch", search::gmatch),
        library_entry!("string.gsub", search::gsub),
        library_entry!("string.len", |call: &mut Call| Ok((call.bytes(1)?.len() as i64).into())),
        library_entry!("string.lower", |call: &mut Call| change_case(call, u8::to_ascii_lowercase)),
        library_entry!("string.match", search::first_match),
        library_entry!("string.pack", pack::pack),
        library_entry!("string.packsize", pack::packsize),
        library_entry!("string.rep", rep),
        library_entry!("string.reverse", reverse),
        library_entry!("string.sub", sub),
        library_entry!("string.unpack", pack::unpack),
        library_entry!("string.upper", |call: &mut Call| change_case(call, u8::to_ascii_uppercase)),
    ];
    let library = table_of(vm, &functions)?;
    if grants.binary_chunks {
        put(vm, library, "dump", builtin!("string.dump", load::dump))?;
    }
    Ok(library)
}

/// A metatable for strings, whose methods are the functions in `library`.
pub fn create_metatable(vm: &mut Vm, library: Value) -> Result<Gc<Table>> {
    macro_rules! handlers {
        ($($operator:ident)*) => {
            [$((Operator::$operator.event().name(), builtin!(|call: &mut Call| arithmetic(call, Operator::$operator)))),*]
        };
    }
    let metatable = table_of(vm, &handlers!(Add Sub Mul Div Mod Pow FloorDiv Neg))?;
    put(vm, metatable, "__index", library)?;
    Ok(metatable)
}

/// Arithmetic on strings that spell numbers.
fn arithmetic(call: &mut Call, operator: Operator) -> Result<Returned> {
    let (left, right) = (call.arg(1), call.arg(2));
    if let Some((left, right)) = left.coerce_to_number().zip(right.coerce_to_number()) {
        return Ok(call.vm.arith(operator, left, right)?.into());
    }
    let handler = call.vm.metamethod(right, operator.event());
    if right.tag() == tag::STRING || handler.is_nil() {
        let (action, left, right) = (&operator.event().name()[2..], left.type_name(), right.type_name());
        return Err(call.vm.fail(format_args!("attempt to {action} a '{left}' with a '{right}'")));
    }
    Ok(call.vm.call(handler, &[left, right])?.into())
}

/// How many bytes lie before the one at `position`, which counts from the end if negative. It may exceed `length`.
#[inline(always)]
fn offset_of(position: i64, length: usize) -> usize {
    if position < 0 { length.saturating_add_signed(position as isize) } else { (position as usize).saturating_sub(1) }
}

fn sub(call: &mut Call) -> Result<Returned> {
    let whole = call.bytes(1)?;
    let part = Str::slice(whole, call.int(2)?, call.int_or(3, -1)?);
    if part.len() == whole.len() { Ok(call.arg(1).into()) } else { call.text(part) }
}

fn byte(call: &mut Call) -> Result<Returned> {
    let (text, first) = (call.bytes(1)?, call.int_or(2, 1)?);
    match Str::slice(text, first, call.int_or(3, first)?) {
        &[byte] => Ok(i64::from(byte).into()),
        bytes if bytes.len() >= TOO_MANY_RESULTS => Err(call.vm.fail("stack overflow (string slice too long)")),
        bytes => {
            call.vm.allocated(call.vm.heap.admit(bytes.len() * size_of::<Value>()))?;
            call.vm.results.clear();
            call.vm.results.extend(bytes.iter().map(|&byte| Value::int(byte.into())));
            Ok(Returned::RESULTS)
        }
    }
}

fn char(call: &mut Call) -> Result<Returned> {
    let mut bytes = smallvec::SmallVec::<u8, 64>::with_capacity(call.count());
    for n in 1..call.count() + 1 {
        bytes.push(call.int(n)?.try_into().map_err(|_| call.bad_argument(n, "value out of range"))?);
    }
    call.text(&bytes)
}

/// A string of `length` bytes. `fill` gets each slice of it, with its offset.
#[inline]
fn generate(vm: &mut Vm, length: usize, mut fill: impl FnMut(usize, &mut [u8])) -> Result<Returned> {
    if length <= SLICE {
        let string = vm.heap.build_string(length, |bytes| fill(0, bytes));
        return Ok(vm.allocated(string)?.into());
    }
    let string = vm.heap.build_long_string(length, SLICE, fill);
    let string = Value::from(vm.allocated(string)?);
    // This raises the stop, if there was one.
    vm.keeping(&[string], Vm::poll)?;
    Ok(string.into())
}

#[inline]
fn change_case(call: &mut Call, change: impl Fn(&u8) -> u8) -> Result<Returned> {
    let text = call.bytes(1)?;
    generate(call.vm, text.len(), |offset, out| {
        out.iter_mut().zip(&text[offset..]).for_each(|(out, byte)| *out = change(byte));
    })
}

fn reverse(call: &mut Call) -> Result<Returned> {
    let text = call.bytes(1)?;
    generate(call.vm, text.len(), |offset, out| {
        out.copy_from_slice(&text[text.len() - offset - out.len()..][..out.len()]);
        out.reverse();
    })
}

fn rep(call: &mut Call) -> Result<Returned> {
    let (text, count, separator) = (call.bytes(1)?, call.int(2)?, call.optional_bytes(3)?.unwrap_or_default());
    let period = text.len() + separator.len();
    let total = period.checked_mul(count.max(0) as usize).filter(|&total| total <= LARGEST_SIZE);
    let length = total.ok_or_else(|| call.vm.fail("resulting string too large"))?.saturating_sub(separator.len());
    generate(call.vm, length, |offset, out| {
        let mut filled = 0;
        while filled < out.len() {
            let count = if filled < period {
                let phase = (offset + filled) % period;
                let part = if phase < text.len() { &text[phase..] } else { &separator[phase - text.len()..] };
                let count = part.len().min(period - filled).min(out.len() - filled);
                out[filled..][..count].copy_from_slice(&part[..count]);
                count
            } else {
                // Whole periods are there, so they can be doubled.
                let count = filled.min(out.len() - filled);
                out.copy_within(..count, filled);
                count
            };
            filled += count;
        }
    })
}
