//! The formats of `string.format`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| trufa_fuzz::Driver::run_shared(include_str!("format.lua"), input));
