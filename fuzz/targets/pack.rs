//! The formats of `string.pack`, `unpack` and `packsize`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| trufa_fuzz::Driver::run_shared(include_str!("pack.lua"), input));
