//! The format of `string.dump`: a function's source text, with an outline that lets loading put off parsing it.
//!
//! All that runs is parsed from the text, so a damaged or forged dump can do nothing that source code could not.
//! The layout is [`SIGNATURE`], the version, and three 64-bit little-endian words: the checksum and the length of all
//! that follows them, and one more than the length of the chunk's name, or zero if that was stripped. Then come the name
//! and the image, as [`syntax::write_image`] makes it.

use crate::syntax::{self, Chunk, FunctionId, MayGoOn};

/// Like Lua's, it starts with a byte that no source text starts with.
const SIGNATURE: &[u8] = b"\x1bTrufa";
const VERSION: u8 = 1;
/// The signature, the version, the checksum and the length.
const HEADER_BYTES: usize = SIGNATURE.len() + 1 + 2 * size_of::<u64>();

const TRUNCATED: &str = "truncated chunk";
const CORRUPTED: &str = "corrupted chunk";

pub fn is_binary(source: &[u8]) -> bool {
    source.first() == SIGNATURE.first()
}

pub struct Dump<'bytes> {
    /// The chunk's name, unless debug information was stripped.
    pub name: Option<&'bytes [u8]>,
    pub chunk: Chunk,
}

/// Any change within one word changes it. It catches accidents; safety does not rest on it.
fn checksum(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|&word| u64::from_le_bytes(word)).chain(tail.iter().map(|&byte| byte.into()));
    words.fold(1, |sum, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

/// None if `may_go_on` said no.
pub fn write(chunk: &Chunk, function: FunctionId, name: Option<&[u8]>, may_go_on: MayGoOn) -> Option<Vec<u8>> {
    /// Enough for the header and a small outline.
    const USUAL_EXTRA_BYTES: usize = 128;
    let text = name.unwrap_or_default();
    let mut out = Vec::with_capacity(text.len() + chunk[function].source.len() + USUAL_EXTRA_BYTES);
    out.extend_from_slice(SIGNATURE);
    out.push(VERSION);
    out.resize(HEADER_BYTES, 0);
    out.extend_from_slice(&name.map_or(0, |name| name.len() as u64 + 1).to_le_bytes());
    out.extend_from_slice(text);
    syntax::write_image(&mut out, chunk, function, may_go_on)?;
    let (header, payload) = out.split_at_mut(HEADER_BYTES);
    let words = [checksum(payload), payload.len() as u64].map(u64::to_le_bytes);
    header[SIGNATURE.len() + 1..].copy_from_slice(words.as_flattened());
    Some(out)
}

fn take<'bytes>(bytes: &mut &'bytes [u8], count: u64) -> Result<&'bytes [u8], &'static str> {
    bytes.split_off(..count.try_into().unwrap_or(usize::MAX)).ok_or(TRUNCATED)
}

fn take_word(bytes: &mut &[u8]) -> Result<u64, &'static str> {
    Ok(u64::from_le_bytes(take(bytes, 8)?.try_into().expect("eight bytes")))
}

/// The error says what is wrong with the bytes.
pub fn read(mut bytes: &[u8]) -> Result<Dump<'_>, &'static str> {
    if bytes.starts_with(b"\x1bLua") || bytes.starts_with(b"\x1bLJ") {
        return Err("PUC Lua and LuaJIT bytecode is not supported; load the source instead");
    }
    if take(&mut bytes, SIGNATURE.len() as u64)? != SIGNATURE {
        return Err("not a binary chunk");
    }
    if take(&mut bytes, 1)? != [VERSION] {
        return Err("version mismatch");
    }
    let (expected, length) = (take_word(&mut bytes)?, take_word(&mut bytes)?);
    let mut payload = take(&mut bytes, length)?;
    if checksum(payload) != expected {
        return Err(CORRUPTED);
    }
    let name = take_word(&mut payload)?.checked_sub(1).map(|length| take(&mut payload, length)).transpose()?;
    Ok(Dump { name, chunk: syntax::read_image(payload).map_err(|_| CORRUPTED)? })
}
