//! Decodes numeric, character and string literals.

use super::arithmetic::Integer;
use crate::target::Isa;
use crate::types::ScalarKind;

/// The prefix of a character or string literal: none, `u8`, `u`, `U` or `L`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Narrow,
    Utf8,
    Utf16,
    Utf32,
    Wide,
}

impl Encoding {
    /// The type of one code unit on `isa`.
    pub fn get_unit_kind(self, isa: Isa) -> ScalarKind {
        match self {
            Encoding::Narrow if isa.data_layout().char_is_signed => ScalarKind::I8,
            Encoding::Narrow | Encoding::Utf8 => ScalarKind::U8,
            Encoding::Utf16 => ScalarKind::U16,
            Encoding::Wide if isa.data_layout().wchar_is_signed => ScalarKind::I32,
            Encoding::Wide | Encoding::Utf32 => ScalarKind::U32,
        }
    }
}

/// The value and kind of a literal such as `0x7fUL`: the first kind that its suffix allows and that holds it.
pub fn parse_integer(text: &str, long_size: u64) -> Option<Integer> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let (is_unsigned, least_size) = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" => (false, 4),
        "u" => (true, 4),
        "l" => (false, long_size),
        "ul" | "lu" => (true, long_size),
        "ll" => (false, 8),
        "ull" | "llu" => (true, 8),
        _ => return None,
    };
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let is_allowed = |kind: ScalarKind| {
        kind.size() >= least_size && if kind.is_signed() { !is_unsigned } else { is_unsigned || radix != 10 }
    };
    let candidates = [ScalarKind::I32, ScalarKind::U32, ScalarKind::I64].into_iter().filter(|&kind| is_allowed(kind));
    let fitting =
        candidates.map(|kind| Integer::new(value as i64, kind)).find(|integer| integer.exact() == value.into());
    Some(fitting.unwrap_or(Integer::new(value as i64, ScalarKind::U64)))
}

/// The value of an unsuffixed floating literal such as `1e3` or `0x1p-2`, rounded to `kind`.
///
/// Returns `None` if it is malformed, or is hexadecimal with more than 53 significant bits or an extreme exponent.
pub fn parse_float(text: &str, kind: ScalarKind) -> Option<f64> {
    let Some(hexadecimal) = text.strip_prefix("0x").or(text.strip_prefix("0X")) else {
        text.contains(['.', 'e', 'E']).then_some(())?;
        return if kind == ScalarKind::F32 { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() };
    };
    let (digits, exponent) = hexadecimal.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u64::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|&it| it < 1 << 53)?;
    let biased_exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64 + 1023;
    let value = mantissa as f64
        * (1..2047).contains(&biased_exponent).then(|| f64::from_bits((biased_exponent as u64) << 52))?;
    Some(if kind == ScalarKind::F32 { (value as f32).into() } else { value })
}

/// Splits up to `max_digits` digits off the start of `text`. Returns their value modulo 2^32, and the rest.
fn split_digits(text: &str, radix: u32, max_digits: usize) -> (u32, &str) {
    let digits = text.chars().take(max_digits).map_while(|digit| digit.to_digit(radix));
    let (value, len) =
        digits.fold((0u32, 0), |(sum, len), digit| (sum.wrapping_mul(radix).wrapping_add(digit), len + 1));
    (value, &text[len..])
}

/// The code units, of `unit_size` bytes each, that the text between quotes stands for.
///
/// Returns `None` for an invalid universal character name.
pub fn decode_units(mut text: &str, unit_size: u64) -> Option<Vec<u32>> {
    let mut units = Vec::new();
    while let Some(mut character) = text.chars().next() {
        text = &text[character.len_utf8()..];
        if character == '\\' {
            let letter = text.chars().next()?;
            let escape = text;
            text = &escape[letter.len_utf8()..];
            match letter {
                'x' | '0'..='7' => {
                    let unit;
                    (unit, text) =
                        if letter == 'x' { split_digits(text, 16, usize::MAX) } else { split_digits(escape, 8, 3) };
                    units.push(unit & (u32::MAX >> (32 - 8 * unit_size)));
                    continue;
                }
                'u' | 'U' => {
                    let digit_count = if letter == 'u' { 4 } else { 8 };
                    let (code_point, rest) = split_digits(text, 16, digit_count);
                    character = char::from_u32(code_point).filter(|_| text.len() - rest.len() == digit_count)?;
                    text = rest;
                }
                '\r' | '\n' => {
                    text = text.strip_prefix('\n').unwrap_or(text);
                    continue;
                }
                _ => {
                    character =
                        "abefnrtv".find(letter).map_or(letter, |index| b"\x07\x08\x1b\x0c\n\r\t\x0b"[index].into())
                }
            }
        }
        match unit_size {
            1 => units.extend(character.encode_utf8(&mut [0; 4]).bytes().map(u32::from)),
            2 => units.extend(character.encode_utf16(&mut [0; 2]).iter().map(|&unit| u32::from(unit))),
            _ => units.push(character.into()),
        }
    }
    Some(units)
}
