//! C declarations and type names. Types are never freed, so each input has its own context.

#![no_main]

use trufa_fuzz::{Driver, sandbox};

libfuzzer_sys::fuzz_target!(|input: &[u8]| Driver::new(sandbox(input), include_str!("declarations.lua")).run(input));
