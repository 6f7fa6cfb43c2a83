//! Inputs that a parser could make far more of than their length suggests.

use trufa::{Context, Result};

use crate::allocations::with_peak;

const LIMIT: usize = 4 << 20;

const PRELUDE: &str = "
    local ffi, long = require 'ffi', ('x'):rep(4000)
    local function numbered(count, text)
      local parts = {}
      for i = 1, count do parts[i] = text:gsub('#', i) end
      return table.concat(parts)
    end
    local function compile(source)
      local chunk, problem = load(source, '=source')
      return chunk or error(problem, 0)
    end
";

/// Runs a script, which must keep near the memory limit however it ends.
#[track_caller]
fn run_within_limit(source: &str) -> Result<()> {
    let mut cx = Context::builder().allow_binary_chunks().memory_limit(LIMIT).build();
    let (ran, peak) = with_peak(|| cx.eval("parsers", [PRELUDE, source].concat()));
    assert!(peak < 5 * LIMIT, "{peak} bytes for {source}");
    ran
}

#[track_caller]
fn assert_runs_out(source: &str) {
    assert_eq!(run_within_limit(source).expect_err(source).message(), "not enough memory", "{source}");
}

#[test]
fn a_constant_table_does_not_copy_a_named_string_for_each_use() {
    for field in ["s,", "[s]=s,", "{s},"] {
        let source = format!(
            "local t = compile(('local s <const> = %q return {{ %s }}'):format(long, ('{field}'):rep(8000)))()
             assert(t[long] == long or t[8000] == long or t[8000][1] == long)"
        );
        run_within_limit(&source).unwrap();
    }
}

#[test]
fn a_dump_does_not_repeat_constants_past_the_memory_limit() {
    let constant = "'local s <const> = \"' .. long:rep(10) .. '\"'";
    assert_runs_out(&format!("string.dump(compile({constant} .. ('f = function() return s end '):rep(2000)))"));
    let aliases =
        "numbered(190, ' local s# <const> = s') .. ' f = function() return {' .. numbered(190, 's#,') .. '} end'";
    assert_runs_out(&format!("long = long:rep(3) string.dump(compile({constant} .. {aliases}))"));
}

#[test]
fn declarations_do_not_multiply_past_the_memory_limit() {
    for source in [
        "ffi.cdef(numbered(2400, 'struct s# ' .. ('*'):rep(90) .. 'p#;'))",
        "for _ = 1, 1e4 do ffi.cdef('typedef struct {} ' .. long .. ';') end",
    ] {
        assert_runs_out(source);
    }
}
