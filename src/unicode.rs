//! UTF-8 as Lua extends it: up to six bytes and 31 bits. The lexer and the `utf8` library share it.

pub const MAX_CODE: u32 = 0x7fff_ffff;

/// The smallest code that needs 1 to 5 continuation bytes.
const SMALLEST: [u32; 5] = [0x80, 0x800, 0x1_0000, 0x20_0000, 0x400_0000];

pub fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Appends a code of at most [`MAX_CODE`].
pub fn encode(out: &mut Vec<u8>, code: u32) {
    if code < SMALLEST[0] {
        return out.push(code as u8);
    }
    let extra = SMALLEST.iter().filter(|&&smallest| code >= smallest).count();
    out.push(!(0x7f >> extra) | (code >> (6 * extra)) as u8);
    out.extend((0..extra).rev().map(|index| 0x80 | (code >> (6 * index)) as u8 & 0x3f));
}

/// The code that starts `bytes`, and its length. `strict` refuses what is not a Unicode scalar value.
#[inline]
pub fn decode(bytes: &[u8], strict: bool) -> Option<(u32, usize)> {
    let first = *bytes.first()?;
    let length = match first.leading_ones() as usize {
        0 => return Some((first.into(), 1)),
        length @ 2..=6 => length,
        _ => return None,
    };
    let code = bytes.get(1..length)?.iter().try_fold(u32::from(first & (0x7f >> length)), |code, &byte| {
        is_continuation(byte).then_some(code << 6 | u32::from(byte & 0x3f))
    })?;
    let is_valid = code >= SMALLEST[length - 2] && (!strict || char::from_u32(code).is_some());
    is_valid.then_some((code, length))
}
