//! Which loops run in lanes, why the others do not, and that lanes and threads change no result.

#![cfg(all(feature = "jit", target_arch = "x86_64"))]

use std::time::Duration;

use trufa::{Context, Cpu, Engine, HotLoop, Stress, Tier};

/// Compiles on the script's thread and never times lanes, so that what ran where does not depend on a clock.
fn engine(cpu: Cpu, threads: usize) -> Engine {
    assert!(Engine::default().cpu() > Cpu::Baseline, "these tests need AVX2");
    Engine::builder().cpu(cpu).threads(threads).stress(Stress { compile: true, ..Stress::default() }).build()
}

fn interpreter() -> Context {
    Engine::builder().tier(Tier::Interpreter).build().context().build()
}

/// What became of the loop on the first line of `code`, having checked its results against the interpreter's.
#[track_caller]
fn outcome_on(threads: usize, code: &str) -> HotLoop {
    let source = format!(
        r#"local ffi = require "ffi" local function run(a, b, t, n) local r, s = 0, 0 {code}
           return r, s end
           local T = ffi.typeof "struct {{ double x, y; int32_t k; union {{ uint16_t w; uint8_t c; }}; }}[?]"
           local a, b, t, log = T(400), T(400), {{}}, {{}}
           for i = 0, 399 do b[i].x, b[i].k, t[i + 1] = i * 37 % 101 / 4, i * 53 % 97, i / 2 end
           for round = 1, 12 do log[round] = table.concat({{ run(a, b, t, 300 + round) }}, " ") end
           return table.concat(log, ",") .. table.concat(t, ",") .. ffi.string(a, ffi.sizeof(a)):gsub(".", string.byte)"#
    );
    let mut cx = engine(Cpu::Avx512, threads).context().build();
    let expected: String = interpreter().eval("test.lua", &source).unwrap();
    assert!(cx.eval::<String>("test.lua", &source).unwrap() == expected, "wrong result: {code}");
    let explanation = cx.explain();
    explanation.loops.iter().find(|found| found.location.line == 1).unwrap_or_else(|| panic!("{explanation}")).clone()
}

#[test]
fn independent_loops_run_in_lanes() {
    for code in [
        "for i = 0, n do a[i].x = b[i].x * 2 + b[i + 1].x end",
        "for i = n, 0, -2 do a[i].k = i end",
        "local i = 0 while i < n do a[i].y = math.sin(b[i].x) i = i + 1 end",
        "for i = 0, n do if b[i].k > 50 and b[i].x < 20 then a[i].w = 1 else a[i].k = 2 end end",
        "for i = 0, n do if i > 0 then a[i].x = b[i - 1].x end end",
        "for i = 0, n do a[i].x = a[i + 1].x + 1 end",
        "for i = 0, n do a[i].x = a[i].x + a[0].y end",
        "for i = 0, n do a[i].x = b[b[i].k].x + 1 end",
        "for i = 0, n do if b[i].k > 9 then r = r + b[i].k - 3 s = s ~ i end end",
        "r = 0.0 for i = 0, n do if b[i].x >= r then r, s = b[i].x, i end end",
        "for i = 0, n do r = math.max(r, b[i].k) if b[i].k == 7 then s = i end end",
        "for i = 0, n do if b[i].k == 96 and i > 200 then break end r = r + i end",
        "for i = 1, n do t[i] = t[i] * 0.5 + 1 end",
        "r = 0.0 for i = 0, n do r = r + math.exp(b[i].x / 7) end",
        "r, s = 0.0, 1.0 for i = 0, n do local e = math.sin(b[i].x) r = e + r - e * 1e9 s = s - e a[i].x = e end",
        "r = -0.0 for i = 0, n do if b[i].k < 0 then r = r + math.exp(b[i].x) end end r = 1 / r",
        "r = 0.0 for i = 0, n do local e = math.cos(b[i].x)\n if b[i].k > 9 then r = r + e else r = r - 3e7 end end",
        "r = 0.0 for i = 0, n do if b[i].k == 96 and i > 300 then break end r = r + math.exp(b[i].x / 7) end",
        "for i = 0, n do local sum = 0\n for j = 0, n do sum = sum + a[j].x * b[i].x end a[i].y = sum end",
        "for i = 0, n do local v = b[i].k + 1\n while v > 1 do v = v % 2 == 0 and v // 2 or 3 * v + 1 r = r + 1 end end",
    ] {
        let found = outcome_on(1, code);
        assert_eq!(found.tier, Tier::Vector, "{code}: {}", found.note);
    }
}

#[test]
fn the_last_strip_of_a_sum_overlaps_the_one_before() {
    let found =
        outcome_on(1, "r, s = 0.0, 0.0 for i = 0, n do local e = math.exp(b[i].x / 7) r, s = r + e, s - e * i end");
    let iterations: u64 = found.note.split(' ').next().unwrap().parse().unwrap();
    assert!(found.tier == Tier::Vector && !iterations.is_multiple_of(8), "{found:?}");
}

#[test]
fn threads_share_a_loop_and_keep_its_order() {
    for code in [
        "for i = 0, n do a[i].x = a[i].x + b[i].x r = r + b[i].k end",
        "r = 0.0 for i = 0, n do if b[i].x >= r then r, s = b[i].x, i end end",
        "for i = 0, n do if b[i].k == 96 and i > 200 then break end r = r + i end",
        // The inner loop's bounds are checked in the kernel, alike in every iteration.
        "for i = 0, n do local sum = 0\n for j = 0, n do sum = sum + b[j].x * b[i].x end a[i].y = sum end",
        // Lanes cannot divide so large a number, so the pieces after it have to be undone.
        "for i = 0, n do a[i].k = a[i].k + (i << 44 & 1 << 51) // (b[i].k | 1) end",
    ] {
        let found = outcome_on(3, code);
        assert!(found.tier == Tier::Vector && found.note.contains("threads"), "{code}: {found:?}");
    }
}

#[test]
fn a_lane_past_a_break_does_not_hang() {
    let code = "b[200].k = -1 for i = 0, n do local v = b[i].k\n while v ~= 0 do v = v // 2 end if i == 199 + b[0].k * i then break end r = r + v + 1 end";
    assert_eq!(outcome_on(1, code).tier, Tier::Vector);
}

#[test]
fn lanes_do_not_read_ahead_through_a_raw_pointer() {
    let source = r#"local ffi = require "ffi"
        local function length(p) for i = 0, 1 << 30 do if p[i] == 0 then return i end end end
        local text = ffi.new("uint8_t[?]", 301, ("x"):rep(300))
        local raw = ffi.cast("uint8_t *", ffi.cast("uintptr_t", text + 0))
        for _ = 1, 20 do assert(length(raw) == 300) end"#;
    // SAFETY: the script reads only its own array.
    let mut cx = unsafe { engine(Cpu::Avx512, 1).context().allow_native_access() }.build();
    cx.eval::<()>("test.lua", source).unwrap();
    assert!(cx.explain().loops.iter().any(|found| found.location.line == 2 && found.tier == Tier::Scalar));
}

#[test]
fn a_deadline_stops_a_lane_that_never_ends() {
    let source = r#"local a = require("ffi").new("struct { int64_t v, trips; }[?]", 400)
        function run(last) a[200].v = last for i = 0, 399 do local v, trips = a[i].v + i, 0
          while v ~= 0 do v, trips = v >> 1 | v & 1 << 62, trips + 1 end a[i].trips = trips end end
        for _ = 1, 5 do run(0) end"#;
    for threads in [1, 3] {
        let mut cx = engine(Cpu::Avx512, threads).context().build();
        cx.eval::<()>("test.lua", source).unwrap();
        assert!(cx.explain().loops.iter().any(|found| found.location.line == 2 && found.tier == Tier::Vector));
        let stopped = cx.with_timeout(Duration::from_millis(50), |cx| cx.eval::<()>("run.lua", "run(1 << 62)"));
        assert!(stopped.unwrap_err().to_string().contains("deadline"));
    }
}

#[test]
fn small_arguments_get_narrower_lanes() {
    for (scale, lanes) in [(200, "in 16 SIMD lanes"), (70_000, "in 8 SIMD lanes")] {
        let source = format!(
            r#"local function dim(p, scale) for i = 0, 999 do p[i] = math.min(p[i] * scale >> 8, 255) end end
               local p = require("ffi").new("uint8_t[?]", 1000)
               for _ = 1, 5 do require("ffi").fill(p, 1000, 100) dim(p, {scale}) end
               assert(p[500] == math.min(100 * {scale} >> 8, 255))"#
        );
        let mut cx = engine(Cpu::Avx2, 1).context().build();
        cx.eval::<()>("test.lua", &source).unwrap();
        let explanation = cx.explain();
        assert!(explanation.loops[0].note.contains(lanes), "{explanation}");
    }
}
