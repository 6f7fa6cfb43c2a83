//! `string.format`.

use super::printf::{Spec, needs_escape, write_quoted};
use crate::heap::{Value, tag};
use crate::numeral;
use crate::runtime::{Call, Raised, Result, Returned};
use crate::stdlib::buffer::Buffer;
use crate::stdlib::support::{CallExt, before_zero, fail_quoting};

/// Room for any conversion but a string's: `%99.99f` of the largest float takes 410 bytes.
const ITEM_BYTES: usize = 512;

/// `lua5.4` refuses more flags and digits than this before it looks at them.
const LONGEST_MODIFIERS: usize = 20;

pub fn format(call: &mut Call) -> Result<Returned> {
    let mut rest = call.bytes(1)?;
    Buffer::with(call, |call, out| {
        let mut n = 1;
        while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
            out.push(call.vm, &rest[..percent])?;
            rest = &rest[percent + 1..];
            if let [b'%', after @ ..] = rest {
                out.push(call.vm, b"%")?;
                rest = after;
                continue;
            }
            n += 1;
            call.require(n <= call.count(), n, "no value")?;
            let length =
                rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b' ' | b'#' | b'.')).count();
            if length > LONGEST_MODIFIERS {
                return Err(call.vm.fail("invalid format (too long)"));
            }
            convert(call, out, n, &rest[..length], rest.get(length).copied().unwrap_or(0))?;
            rest = &rest[length + 1..];
        }
        out.push(call.vm, rest)?;
        call.text(out.bytes())
    })
}

#[inline]
fn spec(call: &mut Call, modifiers: &[u8], conversion: u8) -> Result<Spec> {
    Spec::parse(modifiers, conversion).ok_or_else(|| {
        fail_quoting(call.vm, &[b"invalid conversion specification: '%", modifiers, &[conversion], b"'"])
    })
}

#[inline]
fn convert(call: &mut Call, out: &mut Buffer, n: usize, modifiers: &[u8], conversion: u8) -> Result<()> {
    match conversion {
        b'd' if modifiers.is_empty() => numeral::write_int(out.room(call.vm, ITEM_BYTES)?, call.int(n)?),
        b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
            let int = call.int(n)?;
            spec(call, modifiers, conversion)?.write_int(out.room(call.vm, ITEM_BYTES)?, int, conversion);
        }
        b'a' | b'A' | b'e' | b'E' | b'f' | b'g' | b'G' => {
            let float = call.number(n)?;
            spec(call, modifiers, conversion)?.write_float(out.room(call.vm, ITEM_BYTES)?, float, conversion);
        }
        b'c' => spec(call, modifiers, b'c')?.write_text(out.room(call.vm, ITEM_BYTES)?, &[call.int(n)? as u8]),
        b's' => {
            // Under a precision, a long string takes time and adds little to the buffer.
            call.vm.check_stop()?;
            let value = call.arg(n);
            let text = call.vm.stringify(value)?;
            let is_valid = modifiers.is_empty() || !text.as_bytes(&call.vm.heap).contains(&0);
            call.require(is_valid, n, "string contains zeros")?;
            let (spec, out) = (spec(call, modifiers, b's')?, out.room(call.vm, text.len() + ITEM_BYTES)?);
            spec.write_text(out, text.as_bytes(&call.vm.heap));
        }
        b'p' => {
            let value = call.arg(n);
            let has_address = value.is_reference() || value.tag() == tag::LIGHT;
            let text = if has_address { format!("{:#x}", call.vm.get_visible_address(value)) } else { "(null)".into() };
            spec(call, modifiers, b'p')?.write_text(out.room(call.vm, ITEM_BYTES)?, text.as_bytes());
        }
        b'q' if modifiers.is_empty() => write_literal(call, out, n)?,
        b'q' => return Err(call.vm.fail("specifier '%q' cannot have modifiers")),
        _ => return Err(unknown_conversion(call, modifiers, conversion)),
    }
    Ok(())
}

#[cold]
fn unknown_conversion(call: &mut Call, modifiers: &[u8], conversion: u8) -> Raised {
    fail_quoting(call.vm, &[b"invalid conversion '%", modifiers, before_zero(&[conversion]), b"' to 'format'"])
}

/// `%q`: text that reads back as the same value.
fn write_literal(call: &mut Call, out: &mut Buffer, n: usize) -> Result<()> {
    let value = call.arg(n);
    if value.as_string().is_some() {
        let string = call.bytes(n)?;
        let escapes = string.iter().filter(|&&byte| needs_escape(byte));
        write_quoted(out.room(call.vm, string.len() + 3 * escapes.count() + 2)?, string);
        return Ok(());
    }
    let out = out.room(call.vm, ITEM_BYTES)?;
    match (value.as_int(), value.as_float()) {
        // In decimal it would read back as a float.
        (Some(i64::MIN), _) => out.extend_from_slice(b"0x8000000000000000"),
        (Some(int), _) => numeral::write_int(out, int),
        (_, Some(f64::INFINITY)) => out.extend_from_slice(b"1e9999"),
        (_, Some(f64::NEG_INFINITY)) => out.extend_from_slice(b"-1e9999"),
        (_, Some(float)) if float.is_nan() => out.extend_from_slice(b"(0/0)"),
        (_, Some(float)) => Spec::default().write_float(out, float, b'a'),
        _ if value.is(Value::NIL) || value.as_bool().is_some() => {
            out.extend(call.vm.stringify(value)?.as_bytes(&call.vm.heap))
        }
        _ => return Err(call.bad_argument(n, "value has no literal form")),
    }
    Ok(())
}
