//! `string.pack`, `string.unpack` and `string.packsize`.

use super::{LARGEST_SIZE, offset_of};
use crate::heap::Value;
use crate::runtime::{Call, Result, Returned};
use crate::stdlib::buffer::{Buffer, string_of};
use crate::stdlib::support::{CallExt, TOO_MANY_RESULTS, fail_quoting};

const WIDEST_INT: usize = 16;

/// What `!` without a number means.
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    /// A string of exactly the size.
    Fixed,
    /// A string after its length, which has the size.
    Counted,
    ZeroTerminated,
    /// Zeros, or nothing at all.
    Padding,
}

#[derive(Clone, Copy)]
struct Item {
    kind: Kind,
    size: usize,
    /// The zeros before it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_little: bool,
    most_alignment: usize,
}

impl<'a> Format<'a> {
    fn of(call: &mut Call<'a>) -> Result<Format<'a>> {
        Ok(Format { rest: call.bytes(1)?, is_little: cfg!(target_endian = "little"), most_alignment: 1 })
    }

    /// The next item, which comes after `offset` bytes.
    #[inline(always)]
    fn next(&mut self, call: &mut Call, offset: usize) -> Result<Option<Item>> {
        let Some(&option) = self.rest.split_off_first().filter(|&&option| option != 0) else { return Ok(None) };
        if option == b'X' {
            return self.alignment_only(call, offset).map(Some);
        }
        let (kind, size) = self.option(call, option)?;
        let gap = if self.most_alignment == 1 || kind == Kind::Fixed { 0 } else { self.gap(call, offset, size)? };
        Ok(Some(Item { kind, size, gap }))
    }

    fn alignment_only(&mut self, call: &mut Call, offset: usize) -> Result<Item> {
        let (kind, size) = match self.rest.split_off_first() {
            None | Some(0 | b'X') => (Kind::Padding, 0),
            Some(&option) => self.option(call, option)?,
        };
        call.require(kind != Kind::Fixed && size > 0, 1, "invalid next option for option 'X'")?;
        Ok(Item { kind: Kind::Padding, size: 0, gap: self.gap(call, offset, size)? })
    }

    fn gap(&self, call: &mut Call, offset: usize, size: usize) -> Result<usize> {
        let alignment = size.clamp(1, self.most_alignment);
        call.require(alignment.is_power_of_two(), 1, "format asks for alignment not power of 2")?;
        Ok(offset.wrapping_neg() & (alignment - 1))
    }

    #[inline(always)]
    fn option(&mut self, call: &mut Call, option: u8) -> Result<(Kind, usize)> {
        let int = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
        match option {
            b'b' | b'B' => return Ok((int, 1)),
            b'h' | b'H' => return Ok((int, 2)),
            b'i' | b'I' => return Ok((int, self.int_size(call, 4)?)),
            b'l' | b'L' | b'j' | b'J' | b'T' => return Ok((int, 8)),
            b'f' => return Ok((Kind::Float, 4)),
            b'd' | b'n' => return Ok((Kind::Float, 8)),
            b's' => return Ok((Kind::Counted, self.int_size(call, 8)?)),
            b'c' => {
                let size = self.number().ok_or_else(|| call.vm.fail("missing size for format option 'c'"))?;
                return Ok((Kind::Fixed, size));
            }
            b'z' => return Ok((Kind::ZeroTerminated, 0)),
            b'x' => return Ok((Kind::Padding, 1)),
            b' ' => {}
            b'<' | b'>' => self.is_little = option == b'<',
            b'=' => self.is_little = cfg!(target_endian = "little"),
            b'!' => self.most_alignment = self.int_size(call, NATIVE_ALIGNMENT)?,
            _ => return Err(fail_quoting(call.vm, &[b"invalid format option '", &[option], b"'"])),
        }
        Ok((Kind::Padding, 0))
    }

    /// Reads digits while the number is sure to fit.
    #[inline]
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest
            && number <= Some((LARGEST_SIZE - 9) / 10)
        {
            (number, self.rest) = (Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0')), rest);
        }
        number
    }

    #[inline]
    fn int_size(&mut self, call: &mut Call, default: usize) -> Result<usize> {
        match self.number().unwrap_or(default) {
            size @ 1..=WIDEST_INT => Ok(size),
            size => Err(call.vm.fail(format_args!("integral size ({size}) out of limits [1,{WIDEST_INT}]"))),
        }
    }

    /// Appends the low `size` bytes of `bits`.
    #[inline]
    fn write(&self, out: &mut Vec<u8>, bits: u128, size: usize) {
        let end = out.len() + size;
        out.extend_from_slice(&if self.is_little {
            bits.to_le_bytes()
        } else {
            (bits << (128 - 8 * size)).to_be_bytes()
        });
        out.truncate(end);
    }

    #[inline]
    fn read(&self, bytes: &[u8]) -> u128 {
        let append = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        if self.is_little { bytes.iter().rev().fold(0, append) } else { bytes.iter().fold(0, append) }
    }

    #[inline]
    fn read_int(&self, call: &mut Call, bytes: &[u8], is_signed: bool) -> Result<i64> {
        let (bits, unused) = (self.read(bytes), 128 - 8 * bytes.len());
        let int = match is_signed {
            true => i64::try_from((bits << unused) as i128 >> unused).ok(),
            false => u64::try_from(bits).ok().map(u64::cast_signed),
        };
        int.ok_or_else(|| call.vm.fail(format_args!("{}-byte integer does not fit into Lua Integer", bytes.len())))
    }
}

pub fn pack(call: &mut Call) -> Result<Returned> {
    let mut format = Format::of(call)?;
    Buffer::with(call, |call, buffer| {
        let mut n = 1;
        while let Some(Item { kind, size, gap }) = format.next(call, buffer.bytes().len())? {
            n += usize::from(kind != Kind::Padding);
            let is_text = matches!(kind, Kind::Fixed | Kind::Counted | Kind::ZeroTerminated);
            let text = if is_text { call.bytes(n)? } else { &[] };
            let out = buffer.room(call.vm, gap + size.max(WIDEST_INT) + text.len())?;
            out.resize(out.len() + gap, 0);
            let end = out.len() + size;
            match kind {
                Kind::Signed => {
                    let int = call.int(n)?;
                    call.require(size >= 8 || matches!(int >> (8 * size - 1), 0 | -1), n, "integer overflow")?;
                    format.write(out, i128::from(int) as u128, size);
                }
                Kind::Unsigned => {
                    let int = call.int(n)? as u64;
                    call.require(size >= 8 || int >> (8 * size) == 0, n, "unsigned overflow")?;
                    format.write(out, int.into(), size);
                }
                Kind::Float if size == 4 => format.write(out, (call.number(n)? as f32).to_bits().into(), size),
                Kind::Float => format.write(out, call.number(n)?.to_bits().into(), size),
                Kind::Fixed | Kind::Padding => {
                    call.require(text.len() <= size, n, "string longer than given size")?;
                    out.extend_from_slice(text);
                    out.resize(end, 0);
                }
                Kind::Counted => {
                    let fits = size >= 8 || text.len() >> (8 * size) == 0;
                    call.require(fits, n, "string length does not fit in given size")?;
                    format.write(out, text.len() as u128, size);
                    out.extend_from_slice(text);
                }
                Kind::ZeroTerminated => {
                    call.require(!text.contains(&0), n, "string contains zeros")?;
                    out.extend_from_slice(text);
                    out.push(0);
                }
            }
        }
        call.text(buffer.bytes())
    })
}

pub fn packsize(call: &mut Call) -> Result<Returned> {
    let (mut format, mut total) = (Format::of(call)?, 0);
    while let Some(Item { kind, size, gap }) = format.next(call, total)? {
        call.require(!matches!(kind, Kind::Counted | Kind::ZeroTerminated), 1, "variable-length format")?;
        total += gap + size;
        call.require(total <= LARGEST_SIZE, 1, "format result too large")?;
    }
    Ok((total as i64).into())
}

pub fn unpack(call: &mut Call) -> Result<Returned> {
    let (mut format, data) = (Format::of(call)?, call.bytes(2)?);
    let rest = data.get(offset_of(call.int_or(3, 1)?, data.len())..);
    let mut rest = rest.ok_or_else(|| call.bad_argument(3, "initial position out of string"))?;
    let too_short = |call: &mut Call| call.bad_argument(2, "data string too short");
    call.vm.results.clear();
    while let Some(Item { kind, size, gap }) = format.next(call, data.len() - rest.len())? {
        let bytes = &rest.split_off(..gap + size).ok_or_else(|| too_short(call))?[gap..];
        let value: Value = match kind {
            Kind::Padding => continue,
            Kind::Signed | Kind::Unsigned => format.read_int(call, bytes, kind == Kind::Signed)?.into(),
            Kind::Float if size == 4 => f64::from(f32::from_bits(format.read(bytes) as u32)).into(),
            Kind::Float => f64::from_bits(format.read(bytes) as u64).into(),
            Kind::Fixed => string_of(call.vm, bytes)?.into(),
            Kind::Counted => {
                let length = format.read_int(call, bytes, false)? as usize;
                let text = rest.split_off(..length).ok_or_else(|| too_short(call))?;
                string_of(call.vm, text)?.into()
            }
            Kind::ZeroTerminated => {
                let zero = memchr::memchr(0, rest);
                let length = zero.ok_or_else(|| call.bad_argument(2, "unfinished string for format 'z'"))?;
                let text = &rest[..length];
                rest = &rest[length + 1..];
                string_of(call.vm, text)?.into()
            }
        };
        if call.vm.results.len() >= TOO_MANY_RESULTS {
            return Err(call.vm.fail("stack overflow (too many results)"));
        }
        call.vm.allocated(call.vm.heap.admit(size_of_val(&*call.vm.results)))?;
        call.vm.results.push(value);
    }
    call.vm.results.push(Value::int((data.len() - rest.len()) as i64 + 1));
    Ok(Returned::RESULTS)
}
