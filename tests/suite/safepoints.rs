//! Each kind of repetition reaches a safepoint in each tier, so it notices a deadline and its garbage is collected.

use std::time::Instant;

use trufa::{Engine, ErrorKind, Result, Scope, Stress, Tier, Value};

use crate::allocations::with_peak;

const MEMORY_LIMIT: usize = 16 << 20;
/// How many steps may follow the deadline. A recursion polls once for each 4,096 slots.
const MAX_OVERRUN_STEPS: i64 = 4096;

/// `STEP` counts a step, and has the deadline expire at the step `last_step`. No clock is involved.
const STEP: &str = "state.count = state.count + 1 if state.count == state.last_step then expire() end";
const PRELUDE: &str = "local state, expire = ... local ffi, padding = require 'ffi', ('x'):rep(4000)";

/// A name, the step at which the deadline expires, and a script that would go on for many more steps. Without
/// collections, each that allocates would have exceeded three times the limit by then.
const REPETITIONS: [(&str, i64, &str); 17] = [
    ("loop", 100_000, "while true do STEP end"),
    ("loop with garbage", 20_000, "while true do STEP sink = padding .. state.count end"),
    ("tail recursion", 20_000, "local function f() STEP sink = padding .. state.count return f() end f()"),
    ("recursion in", 20_000, "local function f() STEP sink = padding .. state.count f() end f()"),
    (
        "recursion out",
        70_000,
        "local function f(n) if n > 0 then f(n - 1) end STEP end for _ = 1, 200 do f(100) end f(100000)",
    ),
    (
        "recursion out with strings",
        40_000,
        "local function f(n) if n > 0 then f(n - 1) end STEP sink = padding .. n return n, sink end
         for _ = 1, 200 do f(100) end f(40000)",
    ),
    (
        "recursion out with tail calls",
        40_000,
        "local function get_length(text) return #text end
         local function f(n, g) if n > 0 then f(n - 1, g) end STEP return g(padding .. n) end
         for _ = 1, 200 do f(100, get_length) end f(40000, get_length)",
    ),
    (
        "recursion out with long bodies",
        2_500,
        "local head = 'local state, expire = ... local function f(n) if n > 0 then f(n - 1) end STEP '
         local f = load(head .. ('sink = { a = n, b = n, c = n, d = n } '):rep(300) .. 'end return f')(state, expire)
         for _ = 1, 20 do f(5) end f(8000)",
    ),
    (
        "callback",
        1_000_000,
        "ffi.cdef 'void qsort(void *, size_t, size_t, int (*)(const int *, const int *));'
         local values = ffi.new 'int[200000]'
         for i = 0, #values - 1 do values[i] = i * 7919 % #values end
         ffi.C.qsort(values, #values, 4, function(a, b) STEP return a[0] - b[0] end)",
    ),
    (
        "sort comparator",
        50_000,
        "local values = {} for i = 1, 50000 do values[i] = i * 7919 % 50000 end
         table.sort(values, function(a, b) STEP return a < b end)",
    ),
    ("gsub replacement", 50_000, "padding:rep(50):gsub('.', function() STEP end)"),
    ("metamethod", 50_000, "table.unpack(setmetatable({}, { __index = function() STEP end }), 1, 200000)"),
    (
        "metamethod recursion out",
        20_000,
        "local function get(t, n) local text = n > 0 and t[n - 1] STEP return padding .. n end
         return setmetatable({}, { __index = get })[40000]",
    ),
    (
        "error propagation",
        100,
        "local message = padding:rep(500)
         local function f(n) if n == 0 then error(message) end coroutine.wrap(f)(n - 1) end
         while true do assert(#select(2, pcall(f, 60)) > #message) state.count = state.last_step - 1 STEP end",
    ),
    (
        "finalizers",
        20_000,
        "local metatable, all = { __gc = function() STEP end }, {}
         for i = 1, 50000 do all[i] = setmetatable({}, metatable) end
         all = nil collectgarbage()",
    ),
    (
        "collection",
        100,
        "local weak = setmetatable({}, { __mode = 'k' })
         while true do weak[{}] = padding:rep(250) STEP collectgarbage() end",
    ),
    (
        "compilation",
        3_000,
        "local body = ('p = { x = a[p.x % 3 + 1], next = p } '):rep(3000)
         local build_list, values = load('local a, p = ..., { x = 1 } ' .. body .. 'return p.x'), { 1, 2, 3 }
         while true do build_list(values) STEP end",
    ),
];

fn check_repetition(engine: &Engine, last_step: i64, source: &str) -> Result<Vec<String>> {
    // SAFETY: the scripts call only `qsort`, on an array of their own.
    let mut cx = unsafe { engine.context().allow_native_access() }.memory_limit(MEMORY_LIMIT).build();
    let state: Value = cx.eval("state", format!("return {{ count = 0, last_step = {last_step} }}"))?;
    let expire = cx.function(|cx: &mut Scope| cx.set_deadline(Some(Instant::now())))?;
    let chunk = cx.load("repetition", format!("{PRELUDE} {}", source.replace("STEP", STEP)))?;
    let (outcome, peak_bytes) = with_peak(|| cx.call::<()>(&chunk, (&state, expire)));
    cx.set_deadline(None);
    let overrun_steps = cx.get_member::<i64>(&state, "count")? - last_step;
    let failures = [
        (!outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout)).then(|| format!("{outcome:?}")),
        (!(0..=MAX_OVERRUN_STEPS).contains(&overrun_steps))
            .then(|| format!("{overrun_steps} steps after the deadline")),
        (peak_bytes > 3 * MEMORY_LIMIT).then(|| format!("a peak of {} MB", peak_bytes >> 20)),
    ];
    Ok(failures.into_iter().flatten().collect())
}

#[test]
fn each_repetition_stops_at_the_deadline_within_three_times_the_memory_limit() -> Result<()> {
    let mut failures = Vec::new();
    // With `compile`, the code is certain to be ready in time, and the compiler's memory is on the measured thread.
    for (tier, compile) in
        [(Tier::Interpreter, false), (Tier::Scalar, true), (Tier::Vector, true), (Tier::Vector, false)]
    {
        let engine = Engine::builder().tier(tier).stress(Stress { compile, ..Stress::default() }).build();
        for (name, last_step, source) in REPETITIONS {
            let found = check_repetition(&engine, last_step, source)?;
            failures.extend(found.iter().map(|failure| format!("{name}, {tier:?}, compile = {compile}: {failure}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[test]
fn a_returning_recursion_collects_without_a_memory_limit() -> Result<()> {
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build();
    let mut cx = engine.context().build();
    cx.set_memory_limit(None);
    let source =
        "local function join_items(count) if count == 0 then return '' end return join_items(count - 1) .. 'item,' end
        for _ = 1, 20 do join_items(20) end
        return #join_items(15000)";
    let (length, peak_bytes) = with_peak(|| cx.eval::<usize>("join", source));
    assert_eq!(length?, 75_000);
    assert!(peak_bytes < 12 << 20, "a peak of {peak_bytes} bytes");
    Ok(())
}
