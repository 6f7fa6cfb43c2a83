//! LuaJIT's `bit` module. It works on the low 32 bits of its arguments, and its results are signed.

use super::support::{library_entry, table_of};
use crate::heap::{Gc, Table};
use crate::runtime::{Call, Result, Returned, Vm};

pub fn open(vm: &mut Vm) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("bit.tobit", |call: &mut Call| unary(call, |bits| bits)),
        library_entry!("bit.bnot", |call: &mut Call| unary(call, |bits| !bits)),
        library_entry!("bit.bswap", |call: &mut Call| unary(call, u32::swap_bytes)),
        library_entry!("bit.band", |call: &mut Call| fold(call, |a, b| a & b)),
        library_entry!("bit.bor", |call: &mut Call| fold(call, |a, b| a | b)),
        library_entry!("bit.bxor", |call: &mut Call| fold(call, |a, b| a ^ b)),
        library_entry!("bit.lshift", |call: &mut Call| shift(call, u32::wrapping_shl)),
        library_entry!("bit.rshift", |call: &mut Call| shift(call, u32::wrapping_shr)),
        library_entry!("bit.arshift", |call: &mut Call| shift(call, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
        library_entry!("bit.rol", |call: &mut Call| shift(call, u32::rotate_left)),
        library_entry!("bit.ror", |call: &mut Call| shift(call, u32::rotate_right)),
        library_entry!("bit.tohex", to_hex),
    ];
    table_of(vm, &functions)
}

/// The low 32 bits of argument `n`. A float is first rounded to the nearest integer, and counts as 0 if there is none.
#[inline(always)]
fn bits(call: &mut Call, n: usize) -> Result<u32> {
    let number = call.numeric(n)?;
    let rounded = |float: f64| (float.round_ties_even() % (1u64 << 32) as f64) as i64;
    Ok(number.as_float().map_or(number.payload() as i64, rounded) as u32)
}

#[inline(always)]
fn signed(bits: u32) -> Result<Returned> {
    Ok(i64::from(bits as i32).into())
}

#[inline(always)]
fn unary(call: &mut Call, operation: impl Fn(u32) -> u32) -> Result<Returned> {
    signed(operation(bits(call, 1)?))
}

#[inline(always)]
fn fold(call: &mut Call, operation: impl Fn(u32, u32) -> u32) -> Result<Returned> {
    let first = bits(call, 1)?;
    signed((2..=call.count()).try_fold(first, |result, n| Ok(operation(result, bits(call, n)?)))?)
}

/// Only the low five bits of the count matter.
#[inline(always)]
fn shift(call: &mut Call, operation: impl Fn(u32, u32) -> u32) -> Result<Returned> {
    signed(operation(bits(call, 1)?, bits(call, 2)?))
}

/// The lowest digits, up to eight. A negative count asks for capitals.
fn to_hex(call: &mut Call) -> Result<Returned> {
    let value = bits(call, 1)?;
    let count = if call.arg(2).is_nil() { 8 } else { bits(call, 2)? as i32 };
    let digits = if count < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    Ok(call.vm.heap.new_string(&digits[8 - count.unsigned_abs().min(8) as usize..]).into())
}
