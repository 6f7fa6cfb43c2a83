//! Numbers, texts and constants as bytes, for outlines and constant tables. Reading trusts nothing.
//!
//! A number is LEB128. A text is its length and its bytes. A constant is a byte for its kind, and then its value.

use super::tree::{Constant, Line};

/// Keeps every index and line within 32 bits.
pub(super) const MAX_SOURCE_BYTES: usize = 1 << 30;

/// The bytes are not what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged;

pub(super) fn put_number(out: &mut Vec<u8>, number: impl TryInto<u64>) {
    let mut rest = number.try_into().unwrap_or(u64::MAX);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &[u8]) {
    put_number(out, text.len());
    out.extend_from_slice(text);
}

/// None stands for a table, which only a constant table holds.
pub(super) fn put_constant(out: &mut Vec<u8>, constant: Option<Constant<&[u8]>>) {
    match constant {
        Some(Constant::Nil) => out.push(0),
        Some(Constant::Bool(flag)) => out.push(1 + u8::from(flag)),
        Some(Constant::Int(int)) => {
            out.push(3);
            put_number(out, (int << 1 ^ int >> 63) as u64);
        }
        Some(Constant::Float(float)) => {
            out.push(4);
            out.extend_from_slice(&float.to_le_bytes());
        }
        Some(Constant::String(text)) => {
            out.push(5);
            put_text(out, text);
        }
        None => out.push(6),
    }
}

/// What is left to read of some bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Reader<'bytes> {
    rest: &'bytes [u8],
    /// Where they end in the whole that they are part of.
    end: usize,
}

impl<'bytes> Reader<'bytes> {
    pub fn new(whole: &'bytes [u8], part: std::ops::Range<usize>) -> Self {
        Reader { end: part.end, rest: &whole[part] }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, Damaged> {
        self.rest.split_off_first().copied().ok_or(Damaged)
    }

    #[inline]
    fn word(&mut self) -> Result<u64, Damaged> {
        let mut word = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            word |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(word);
            }
        }
        Err(Damaged)
    }

    /// A count, an offset or a length.
    #[inline]
    pub fn size(&mut self) -> Result<usize, Damaged> {
        self.word().ok().and_then(|size| u32::try_from(size).ok()).map(|size| size as usize).ok_or(Damaged)
    }

    pub fn line(&mut self) -> Result<Line, Damaged> {
        self.size().and_then(|line| if line <= MAX_SOURCE_BYTES { Ok(line as Line) } else { Err(Damaged) })
    }

    pub fn flag(&mut self) -> Result<bool, Damaged> {
        Ok(self.byte()? != 0)
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'bytes [u8], Damaged> {
        let length = self.size()?;
        self.rest.split_off(..length).ok_or(Damaged)
    }

    /// Where the next text lies in the whole.
    pub fn span(&mut self) -> Result<std::ops::Range<usize>, Damaged> {
        let length = self.text()?.len();
        let end = self.end - self.rest.len();
        Ok(end - length..end)
    }

    #[inline]
    pub fn constant(&mut self) -> Result<Option<Constant<&'bytes [u8]>>, Damaged> {
        Ok(Some(match self.byte()? {
            0 => Constant::Nil,
            kind @ (1 | 2) => Constant::Bool(kind == 2),
            3 => self.word().map(|word| Constant::Int((word >> 1) as i64 ^ -(word as i64 & 1)))?,
            4 => {
                let bytes = self.rest.split_off(..8).and_then(<[u8]>::first_chunk).ok_or(Damaged)?;
                Constant::Float(f64::from_le_bytes(*bytes))
            }
            5 => Constant::String(self.text()?),
            6 => return Ok(None),
            _ => return Err(Damaged),
        }))
    }
}
