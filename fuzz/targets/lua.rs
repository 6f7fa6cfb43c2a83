//! Lua source, which is run if it compiles.

#![no_main]

use trufa_fuzz::{padded, sandbox, within_limits};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = within_limits(&mut sandbox(input), |cx| cx.eval::<()>("input", padded(input)));
});
