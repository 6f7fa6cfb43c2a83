//! C's conversion specifications, as far as `string.format` accepts them.

use std::io::Write;

use crate::numeral;

/// The flags, width and precision of one conversion.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct Spec {
    left: bool,
    plus: bool,
    space: bool,
    alternate: bool,
    zero: bool,
    width: u8,
    precision: Option<u8>,
}

impl Spec {
    /// Reads what lies between `%` and `conversion`. Width and precision have two digits at most.
    #[inline]
    pub fn parse(mut text: &[u8], conversion: u8) -> Option<Spec> {
        let mut spec = Spec::default();
        if text.is_empty() {
            return Some(spec);
        }
        let flags: &[u8] = match conversion {
            b'c' | b'p' | b's' => b"-",
            b'd' | b'i' => b"-+ 0",
            b'u' => b"-0",
            b'o' | b'x' | b'X' => b"-#0",
            _ => b"-+ #0",
        };
        while let [flag, rest @ ..] = text
            && flags.contains(flag)
        {
            *match flag {
                b'-' => &mut spec.left,
                b'+' => &mut spec.plus,
                b' ' => &mut spec.space,
                b'#' => &mut spec.alternate,
                _ => &mut spec.zero,
            } = true;
            text = rest;
        }
        if text.starts_with(b"0") {
            return None;
        }
        spec.width = two_digits(&mut text);
        if let ([b'.', rest @ ..], false) = (text, matches!(conversion, b'c' | b'p')) {
            text = rest;
            spec.precision = Some(two_digits(&mut text));
        }
        text.is_empty().then_some(spec)
    }

    fn write_sign(self, out: &mut Vec<u8>, negative: bool) {
        match self {
            _ if negative => out.push(b'-'),
            Spec { plus: true, .. } => out.push(b'+'),
            Spec { space: true, .. } => out.push(b' '),
            _ => {}
        }
    }

    /// Widens the field that starts at `start`. Zeros, where they are allowed, go in at `digits`.
    #[inline]
    fn pad(self, out: &mut Vec<u8>, start: usize, digits: Option<usize>) {
        let missing = usize::from(self.width).saturating_sub(out.len() - start);
        match digits {
            _ if missing == 0 => {}
            _ if self.left => out.resize(out.len() + missing, b' '),
            Some(digits) if self.zero => insert(out, digits, missing, b'0'),
            _ => insert(out, start, missing, b' '),
        }
    }

    /// `%s`, `%c` and `%p`.
    pub fn write_text(self, out: &mut Vec<u8>, text: &[u8]) {
        let start = out.len();
        out.extend_from_slice(&text[..self.precision.map_or(text.len(), |most| text.len().min(most.into()))]);
        self.pad(out, start, None);
    }

    /// `%d`, `%i`, `%u`, `%o`, `%x` and `%X`.
    pub fn write_int(self, out: &mut Vec<u8>, int: i64, conversion: u8) {
        let (start, mut buffer) = (out.len(), [0; 22]);
        let is_signed = matches!(conversion, b'd' | b'i');
        let magnitude = if is_signed { int.unsigned_abs() } else { int as u64 };
        self.write_sign(out, is_signed && int < 0);
        let digits = match conversion {
            _ if int == 0 && self.precision == Some(0) => &[],
            b'o' => binary_digits(magnitude, 3, b"01234567", &mut buffer),
            b'x' => binary_digits(magnitude, 4, b"0123456789abcdef", &mut buffer),
            b'X' => binary_digits(magnitude, 4, b"0123456789ABCDEF", &mut buffer),
            _ => numeral::decimal_digits(magnitude, buffer.first_chunk_mut().expect("20 of 22 bytes")),
        };
        let mut zeros = usize::from(self.precision.unwrap_or(0)).saturating_sub(digits.len());
        match conversion {
            b'o' if self.alternate && digits != b"0" => zeros = zeros.max(1),
            b'x' | b'X' if self.alternate && int != 0 => out.extend_from_slice(&[b'0', conversion]),
            _ => {}
        }
        let first_digit = out.len();
        out.resize(first_digit + zeros, b'0');
        out.extend_from_slice(digits);
        self.pad(out, start, self.precision.is_none().then_some(first_digit));
    }

    /// `%a`, `%e`, `%f`, `%g` and their capitals.
    pub fn write_float(self, out: &mut Vec<u8>, float: f64, conversion: u8) {
        let start = out.len();
        self.write_sign(out, float.is_sign_negative());
        let mut first_digit = out.len();
        let (magnitude, precision) = (float.abs(), usize::from(self.precision.unwrap_or(6)));
        match conversion.to_ascii_lowercase() {
            _ if !float.is_finite() => out.extend_from_slice(if float.is_nan() { b"nan" } else { b"inf" }),
            b'a' => {
                self.write_hex_float(out, magnitude);
                first_digit += b"0x".len();
            }
            b'e' => {
                let power = numeral::write_digits(out, magnitude, precision + 1);
                if precision > 0 || self.alternate {
                    out.insert(first_digit + 1, b'.');
                }
                numeral::write_exponent(out, power);
            }
            b'f' => {
                numeral::write_fixed(out, magnitude, precision);
                if precision == 0 && self.alternate {
                    out.push(b'.');
                }
            }
            _ => numeral::write_general(out, magnitude, precision.max(1), self.alternate),
        }
        if conversion.is_ascii_uppercase() {
            out[start..].make_ascii_uppercase();
        }
        self.pad(out, start, float.is_finite().then_some(first_digit));
    }

    fn write_hex_float(self, out: &mut Vec<u8>, magnitude: f64) {
        const FRACTION_DIGITS: usize = 13;
        let (biased, fraction) = ((magnitude.to_bits() >> 52) as i32, magnitude.to_bits() & ((1 << 52) - 1));
        let exponent = if magnitude == 0.0 { 0 } else { biased.max(1) - 1023 };
        let mantissa = u128::from(fraction) | u128::from(biased != 0) << 52;
        let exact = FRACTION_DIGITS.saturating_sub(fraction.trailing_zeros() as usize / 4);
        let wanted = self.precision.map_or(exact, usize::from);
        let kept = wanted.min(FRACTION_DIGITS);
        let rounded = numeral::shift_rounding(mantissa << 1, 4 * (FRACTION_DIGITS - kept) as u32 + 1);
        let point = out.len() + b"0x1".len();
        write!(out, "0x{rounded:0width$x}", width = kept + 1).expect("a Vec accepts every write");
        out.resize(out.len() + wanted - kept, b'0');
        if wanted > 0 || self.alternate {
            out.insert(point, b'.');
        }
        out.extend_from_slice(if exponent < 0 { b"p" } else { b"p+" });
        numeral::write_int(out, exponent.into());
    }
}

fn two_digits(text: &mut &[u8]) -> u8 {
    let count = text.iter().take(2).take_while(|byte| byte.is_ascii_digit()).count();
    let value = text[..count].iter().fold(0, |value, digit| value * 10 + (digit - b'0'));
    *text = &text[count..];
    value
}

fn insert(out: &mut Vec<u8>, at: usize, count: usize, byte: u8) {
    let end = out.len();
    out.resize(end + count, byte);
    out.copy_within(at..end, at + count);
    out[at..at + count].fill(byte);
}

/// The digits of `value` in a base of `bits` bits, in the end of `buffer`.
fn binary_digits<'a>(value: u64, bits: u32, alphabet: &[u8], buffer: &'a mut [u8; 22]) -> &'a [u8] {
    let count = (64 - (value | 1).leading_zeros()).div_ceil(bits) as usize;
    for (index, digit) in buffer.iter_mut().rev().take(count).enumerate() {
        *digit = alphabet[(value >> (index as u32 * bits)) as usize & ((1 << bits) - 1)];
    }
    &buffer[buffer.len() - count..]
}

/// Whether `%q` escapes the byte, which makes it at most four.
pub fn needs_escape(byte: u8) -> bool {
    byte.is_ascii_control() | (byte == b'"') | (byte == b'\\')
}

/// `%q` of a string: a literal that reads back as the same bytes.
pub fn write_quoted(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    while let Some(plain) = text.iter().position(|&byte| needs_escape(byte)) {
        out.extend_from_slice(&text[..plain]);
        out.push(b'\\');
        let byte = text[plain];
        text = &text[plain + 1..];
        if matches!(byte, b'"' | b'\\' | b'\n') {
            out.push(byte);
        } else {
            let precision = text.first().is_some_and(u8::is_ascii_digit).then_some(3);
            Spec { precision, ..Spec::default() }.write_int(out, byte.into(), b'd');
        }
    }
    out.extend_from_slice(text);
    out.push(b'"');
}
