//! Numbers as text, by Lua's rules. The lexer and the runtime share this, so it imports nothing.

use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
}

/// Whether C's `isspace` accepts the byte. (Rust's ASCII whitespace leaves out the vertical tab.)
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Removes surrounding space, and splits off a sign: true for `-`.
pub fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    let start = text.iter().position(|&byte| !is_space(byte)).unwrap_or(text.len());
    let end = text.iter().rposition(|&byte| !is_space(byte)).map_or(start, |last| last + 1);
    strip_sign(&text[start..end])
}

fn strip_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Reads a numeral as `tonumber` does.
pub fn parse(text: &[u8]) -> Option<Number> {
    let (negative, digits) = split_sign(text);
    let magnitude = match digits {
        [b'0', b'x' | b'X', digits @ ..] => parse_hex(digits)?,
        [b'0'..=b'9' | b'.', ..] => parse_decimal(digits, negative)?,
        _ => return None,
    };
    Some(match magnitude {
        Number::Int(int) if negative => Number::Int(int.wrapping_neg()),
        Number::Float(float) if negative => Number::Float(-float),
        _ => magnitude,
    })
}

/// An integer that does not fit is read as a float.
fn parse_decimal(digits: &[u8], negative: bool) -> Option<Number> {
    let int = digits.iter().try_fold(0u64, |sum, byte| {
        let digit = byte.is_ascii_digit().then(|| byte - b'0')?;
        sum.checked_mul(10)?.checked_add(digit.into())
    });
    match int {
        Some(int) if int <= i64::MAX as u64 + u64::from(negative) => Some(Number::Int(int as i64)),
        _ => str::from_utf8(digits).ok()?.parse().ok().map(Number::Float),
    }
}

/// An integer that does not fit wraps around.
fn parse_hex(digits: &[u8]) -> Option<Number> {
    let int = digits.iter().try_fold(0u64, |sum, &byte| Some(sum << 4 | hex_digit(byte)?));
    match int {
        Some(int) if !digits.is_empty() => Some(Number::Int(int as i64)),
        _ => parse_hex_float(digits).map(Number::Float),
    }
}

fn hex_digit(byte: u8) -> Option<u64> {
    char::from(byte).to_digit(16).map(u64::from)
}

fn parse_hex_float(text: &[u8]) -> Option<f64> {
    let (digits, mut exponent) = match text.iter().position(|byte| matches!(byte, b'p' | b'P')) {
        Some(mark) => (&text[..mark], parse_exponent(&text[mark + 1..])?),
        None => (text, 0),
    };
    let (mut mantissa, mut seen_point, mut seen_digit) = (0u64, false, false);
    for &byte in digits {
        if byte == b'.' && !seen_point {
            seen_point = true;
            continue;
        }
        let digit = hex_digit(byte)?;
        seen_digit = true;
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Far below the rounding position, all that matters is whether any bit is set.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        exponent -= if seen_point { 4 } else { 0 };
    }
    seen_digit.then(|| round_to_float(mantissa, exponent))
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    /// Beyond what any string's digits can make up for, and far from overflow.
    const CEILING: i64 = 1 << 48;
    let (negative, digits) = strip_sign(text);
    let magnitude = digits.iter().try_fold(0, |sum: i64, byte| {
        byte.is_ascii_digit().then(|| (sum * 10 + i64::from(byte - b'0')).min(CEILING))
    })?;
    (!digits.is_empty()).then_some(if negative { -magnitude } else { magnitude })
}

/// The float nearest to `mantissa * 2^exponent`, rounded once, with ties to even.
pub fn round_to_float(mantissa: u64, exponent: i64) -> f64 {
    if mantissa == 0 {
        return 0.0;
    }
    let top_bit = exponent + 63 - i64::from(mantissa.leading_zeros());
    if top_bit > 1023 {
        return f64::INFINITY;
    }
    if top_bit < -1075 {
        return 0.0;
    }
    let normalized = u128::from(mantissa << mantissa.leading_zeros());
    let dropped = 11 + (-1022 - top_bit).max(0);
    let kept = shift_rounding(normalized, dropped as u32) as u64;
    // The hidden bit, and any carry out of rounding, add themselves to the exponent field.
    f64::from_bits((((top_bit + 1022).max(0) as u64) << 52) + kept)
}

/// `value / 2^shift` to the nearest integer, with ties to even. `shift` is 1 to 127.
pub fn shift_rounding(value: u128, shift: u32) -> u128 {
    let (kept, rest, half) = (value >> shift, value & ((1 << shift) - 1), 1 << (shift - 1));
    kept + u128::from(rest > half || (rest == half && kept & 1 == 1))
}

/// Appends an integer as `tostring` writes it.
pub fn write_int(out: &mut Vec<u8>, int: i64) {
    if int < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(decimal_digits(int.unsigned_abs(), &mut [0; 20]));
}

#[inline(always)]
pub fn digit_count(value: u64) -> usize {
    (value | 1).ilog10() as usize + 1
}

/// Takes the last decimal digit off `value`.
#[inline(always)]
pub fn pop_digit(value: &mut u64) -> u8 {
    b'0' + (std::mem::replace(value, *value / 10) % 10) as u8
}

/// The digits of `value`, in the end of `buffer`.
pub fn decimal_digits(mut value: u64, buffer: &mut [u8; 20]) -> &[u8] {
    let mut start = buffer.len();
    loop {
        start -= 1;
        buffer[start] = pop_digit(&mut value);
        if value == 0 {
            return &buffer[start..];
        }
    }
}

/// Appends a float as `tostring` writes it: `%.14g`, and `.0` if that looks like an integer.
pub fn write_float(out: &mut Vec<u8>, float: f64) {
    let start = out.len();
    if float.is_sign_negative() {
        out.push(b'-');
    }
    if !float.is_finite() {
        return out.extend_from_slice(if float.is_nan() { b"nan" } else { b"inf" });
    }
    write_general(out, float.abs(), 14, false);
    if out[start..].iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) {
        out.extend_from_slice(b".0");
    }
}

/// `magnitude * 10^power` to the nearest integer, where 128-bit arithmetic gives that exactly.
fn scaled(magnitude: f64, power: i32) -> Option<u64> {
    /// 5^32 has 75 bits, and a mantissa 53.
    const MAX_POWER: i32 = 32;
    let bits = magnitude.to_bits();
    let shift = 1075 - (bits >> 52) as i32 - power;
    if !(0..=MAX_POWER).contains(&power) || !(1..128).contains(&shift) {
        return None;
    }
    let mantissa = u128::from(bits & ((1 << 52) - 1) | 1 << 52);
    shift_rounding(mantissa * 5u128.pow(power as u32), shift as u32).try_into().ok()
}

/// Appends a finite, non-negative float with `precision` decimals, as C's `%f` does.
pub fn write_fixed(out: &mut Vec<u8>, magnitude: f64, precision: usize) {
    let Some(int) = scaled(magnitude, precision as i32) else {
        return write!(out, "{magnitude:.precision$}").expect("a Vec accepts every write");
    };
    let mut buffer = [0; 20];
    let digits = decimal_digits(int, &mut buffer);
    out.resize(out.len() + (precision + 1).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
    if precision > 0 {
        out.insert(out.len() - precision, b'.');
    }
}

/// Appends the first `count` digits of a finite, non-negative float, correctly rounded.
/// Returns the power of ten of the first.
pub fn write_digits(out: &mut Vec<u8>, magnitude: f64, count: usize) -> i32 {
    // log10(2) is about 1233/4096, so this is the power or one less.
    let estimate = (((magnitude.to_bits() >> 52) as i32 - 1023) * 1233) >> 12;
    for power in [estimate, estimate + 1] {
        let Some(int) = scaled(magnitude, count as i32 - 1 - power) else { break };
        let mut buffer = [0; 20];
        let digits = decimal_digits(int, &mut buffer);
        if digits.len() == count {
            out.extend_from_slice(digits);
            return power;
        }
    }
    let text = format!("{magnitude:.*e}", count - 1);
    let (digits, power) = text.split_once('e').expect("the format has an exponent");
    out.extend(digits.bytes().filter(u8::is_ascii_digit));
    power.parse().expect("the exponent is an integer")
}

/// Appends `e+05` and the like.
pub fn write_exponent(out: &mut Vec<u8>, power: i32) {
    out.extend_from_slice(if power < 0 { b"e-" } else { b"e+" });
    if power.abs() < 10 {
        out.push(b'0');
    }
    write_int(out, power.abs().into());
}

/// Appends a finite, non-negative float with `count` significant digits, as C's `%g` does.
/// `keep_zeros` is C's `#` flag.
pub fn write_general(out: &mut Vec<u8>, magnitude: f64, count: usize, keep_zeros: bool) {
    let start = out.len();
    let power = write_digits(out, magnitude, count);
    let is_plain = (-4..count as i32).contains(&power);
    if is_plain && power < 0 {
        out.splice(start..start, b"0.000"[..(1 - power) as usize].iter().copied());
    } else {
        out.insert(start + 1 + if is_plain { power as usize } else { 0 }, b'.');
    }
    if !keep_zeros {
        while out.pop_if(|byte| *byte == b'0').is_some() {}
        out.pop_if(|byte| *byte == b'.');
    }
    if !is_plain {
        write_exponent(out, power);
    }
}

#[cfg(test)]
mod tests {
    use super::Number::{Float, Int};
    use super::*;

    #[test]
    fn numerals_are_read_by_luas_rules() {
        for (text, expected) in [
            (" \x0b-12\n", Int(-12)),
            ("-9223372036854775808", Int(i64::MIN)),
            ("9223372036854775808", Float(9223372036854775808.0)),
            ("0x1ffffffffffffffff", Int(-1)),
            ("5.", Float(5.0)),
            ("+.5e1", Float(5.0)),
            ("0x.8p1", Float(1.0)),
            ("0x1p-1074", Float(5e-324)),
            ("0x1p-1075", Float(0.0)),
            ("0x1.8p-1075", Float(5e-324)),
            ("0x1.00000000000008", Float(1.0)),
            ("0x1.000000000000080000001", Float(1.0 + f64::EPSILON)),
            ("0x1.fffffffffffff8p1023", Float(f64::INFINITY)),
        ] {
            assert_eq!(parse(text.as_bytes()), Some(expected), "{text}");
        }
        for text in ["", " ", ".", "0x", "1e", "inf", "nan", "- 1", "--1", "1 2", "0x1p", "0x.", "1\0"] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn floats_are_written_as_tostring_does() {
        for (float, expected) in [
            (-0.0, "-0.0"),
            (100.0, "100.0"),
            (0.1, "0.1"),
            (1e14, "1e+14"),
            (99999999999999.5, "1e+14"),
            (1.0 / 3.0, "0.33333333333333"),
            (0.0001234, "0.0001234"),
            (0.00001234, "1.234e-05"),
            (5e-324, "4.9406564584125e-324"),
            (f64::NEG_INFINITY, "-inf"),
        ] {
            let mut out = Vec::new();
            write_float(&mut out, float);
            assert_eq!(out, expected.as_bytes(), "{expected}");
        }
    }

    #[test]
    fn the_short_cut_agrees_with_exact_formatting() {
        let mut state = 1u64;
        for _ in 0..20_000 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let float = f64::from_bits((940 + (state >> 56) % 140) << 52 | (state >> 4) & ((1 << 52) - 1));
            let count = 1 + (state >> 32) as usize % 20;
            let mut out = Vec::new();
            let power = write_digits(&mut out, float, count);
            write!(out, "e{power}").unwrap();
            assert_eq!(out, format!("{float:.*e}", count - 1).replace('.', "").as_bytes());
            out.clear();
            write_fixed(&mut out, float, count - 1);
            assert_eq!(out, format!("{float:.*}", count - 1).as_bytes());
        }
    }
}
