//! Dumps, with the outlines and constant tables in them, which are read as the function runs.
//!
//! An input is a dump, whose length and checksum are put right, or else source, whose dump must load.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use trufa::{Bytes, Scope};
use trufa_fuzz::{expect_success, padded, sandbox, within_limits};

/// The signature and the version.
const PREFIX: &[u8] = b"\x1bTrufa\x01";

/// Forges the header. It follows `src/stdlib/load/dump.rs`, and the target fails if that changes.
fn sealed(dump: &[u8]) -> Vec<u8> {
    let Some(payload) = dump.strip_prefix(PREFIX).and_then(|rest| rest.get(16..)) else { return dump.to_vec() };
    let (words, tail) = payload.as_chunks();
    let words = words.iter().map(|&word| u64::from_le_bytes(word)).chain(tail.iter().map(|&byte| byte.into()));
    let checksum = words.fold(1, |sum: u64, word| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29));
    [PREFIX, &checksum.to_le_bytes(), &(payload.len() as u64).to_le_bytes(), payload].concat()
}

fn dump_of(cx: &mut Scope, source: &[u8]) -> Option<Vec<u8>> {
    let function = cx.load("input", padded(source)).ok()?;
    let dump = expect_success(cx.eval("dump", "return string.dump"))?;
    expect_success(cx.call(&dump, (function, source.len().is_multiple_of(2)))).map(|Bytes(dump): Bytes| dump)
}

fuzz_target!(|input: &[u8]| {
    within_limits(&mut sandbox(input), |cx| {
        let is_forged = input.first() == PREFIX.first();
        let dump = if is_forged { sealed(input) } else { dump_of(cx, input)? };
        assert!(is_forged || dump.starts_with(PREFIX) && dump == sealed(&dump), "the header has changed");
        let driver = expect_success(cx.load("driver", include_str!("dumps.lua")))?;
        expect_success(cx.call::<()>(&driver, (Bytes(dump), is_forged)))
    });
});

// Source becomes its dump now and then. Most changes to a dump keep its length, since its parts say theirs.
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let is_dump = data[..size].starts_with(PREFIX);
    if !is_dump
        && seed.is_multiple_of(4)
        && let Some(dump) = dump_of(&mut sandbox(&[]), &data[..size]).filter(|dump| dump.len() <= most)
    {
        data[..dump.len()].copy_from_slice(&dump);
        return dump.len();
    }
    if !is_dump || seed.is_multiple_of(4) || size > most {
        return fuzzer_mutate(data, size, most);
    }
    // The outline is at the end, and the text may start with padding.
    let length = 1 + (seed as usize >> 4) % size.min([32, 128, 512, 2048][seed as usize >> 2 & 3]);
    let piece = length.min(8);
    fuzzer_mutate(&mut data[size - length..][..piece], piece, piece);
    size
});
