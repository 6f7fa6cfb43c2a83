//! What a sandbox withholds, and the limits that stop its scripts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use trufa::ErrorKind::*;
use trufa::{Context, Engine, Stress, Value};

use crate::foreign::{Vec2, with};
use crate::hosting::{assert_fails, in_every_mode};
use crate::process::{Footprint, is_alone};

const PRESENT: &str = "
    local found = {}
    for _, path in ipairs { 'io', 'dofile', 'loadfile', 'os.remove', 'os.execute', 'os.exit', 'os.getenv', 'io.popen',
                            'string.dump', 'debug.getinfo', 'package.loadlib' } do
      local ok, value = pcall(load('return ' .. path))
      if ok and value then found[#found + 1] = path end
    end
    if pcall(require 'ffi'.cast, 'int *', 8) then found[#found + 1] = 'native' end
    return table.concat(found, ' ')";

#[test]
fn each_grant_adds_only_its_own() {
    // SAFETY: the script only looks at what is there.
    let (debug, native) = unsafe { (Context::builder().allow_debug(), Context::builder().allow_native_access()) };
    for (builder, expected) in [
        (Context::builder(), ""),
        (Context::builder().allow_files(), "io dofile loadfile os.remove package.loadlib"),
        (Context::builder().allow_processes(), "os.execute os.exit os.getenv"),
        (Context::builder().allow_binary_chunks(), "string.dump"),
        (debug, "debug.getinfo"),
        (native, "native"),
    ] {
        assert_eq!(builder.build().eval::<String>("grants", PRESENT).unwrap(), expected);
    }
}

#[test]
fn contexts_of_one_engine_share_nothing_that_scripts_declare() {
    let engine = Engine::builder().build();
    let source = "local ffi = require 'ffi' assert(not shared and not pcall(ffi.typeof, 'Mine'))
                  ffi.cdef 'typedef struct { int a; } Mine;' shared, string.upper = true, nil
                  assert(x:dot(x) == 25)";
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| with(&mut engine.context().build(), Vec2::new(3.0, 4.0), source).unwrap());
        }
    });
}

/// Each would run for hours.
const ENDLESS: [&str; 9] = [
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "local function f() return f() end xpcall(f, f)",
    "local x <close> = setmetatable({}, { __close = function() while true do end end }) while true do end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "local run = {} latest = run
     setmetatable({}, { __gc = function() while latest == run do end end }) while true do collectgarbage() end",
    "local a = require 'ffi'.new('double[64]') for i = 0, 63 do for j = 1, 1e15 // 1 | 0 do a[i] = a[i] * 0.5 + 1 end end",
    "return ('a'):rep(5000):find(('a*'):rep(20) .. 'b')",
    "table.sort(setmetatable({}, { __len = function() return 2^31 - 2 | 0 end, __index = rawlen, __newindex = rawlen }))",
];

#[test]
fn a_deadline_stops_anything_and_the_context_goes_on() {
    in_every_mode(|cx| {
        for source in ENDLESS {
            assert_fails(
                cx.with_timeout(Duration::from_millis(40), |cx| cx.eval::<()>("e", source)),
                Timeout,
                "deadline",
            );
            // The deadline may have come before a finalizer's turn.
            cx.set_global("latest", false)?;
            assert_eq!(cx.with_timeout(Duration::from_secs(3600), |cx| cx.eval::<i64>("e", "return 1"))?, 1);
        }
        cx.set_deadline(Some(Instant::now()));
        (0..2).for_each(|_| assert_fails(cx.eval::<()>("e", ""), Timeout, "deadline"));
        cx.set_deadline(None);
        cx.eval("e", "")
    });
}

#[test]
fn an_interrupt_from_another_thread_stops_one_call() {
    in_every_mode(|cx| {
        let ((started, start), interrupter) = (mpsc::channel(), cx.interrupter());
        let started = cx.function(move || started.send(()))?;
        let other = std::thread::spawn(move || start.recv().map(|()| interrupter.interrupt()));
        assert_fails(with(cx, started, "x() while true do pcall(string.rep, 'x', 9) end"), Interrupted, "interrupted");
        other.join().unwrap().unwrap();
        cx.eval("e", "for i = 1, 1000 do end")
    });
}

#[test]
fn the_memory_limit_counts_what_scripts_cause() {
    const LIMIT: usize = 4 << 20;
    for source in [
        "local t = {} for i = 1, 1e9 do t[i] = {} end",
        "local list for i = 1, 1e7 do list = { list } end",
        "local function f(...) local t = {} for i = 1, 100 do t[i] = { ... } end end f(('x'):rep(2e4):byte(1, -1))",
        "local s = 'x' while true do s = s .. s end",
        "return ('x'):rep(1e9)",
        "return require 'ffi'.new('char[?]', 1e10)",
        "local ffi = require 'ffi' for i = 1, 1e6 do ffi.typeof('char[$]', i) end",
        "local ffi = require 'ffi' for i = 1, 1e6 do ffi.cdef('struct S' .. i .. ' { int a; };') end",
        "local t = {} for i = 1, 1e9 do t[i] = load('return ' .. i) end",
        "local t = {} for i = 1, 1e9 do t[i] = coroutine.wrap(coroutine.yield) t[i]() end",
        "local s = ('x'):rep(1e5) for i = 1, 1e4 do x[i] = s end",
        "local s, t = ('x'):rep(1e5), {} for i = 1, 1e4 do t[i] = s end copy(t)",
    ] {
        let mut cx = Context::builder().memory_limit(LIMIT).build();
        let copy = cx.function(|texts: Vec<String>| texts.len()).unwrap();
        cx.set_global("copy", copy).unwrap();
        println!("{source}");
        assert_fails(with(&mut cx, &mut HashMap::<u32, String>::new(), source), Memory, "not enough memory");
        assert!(cx.used_memory() < 3 * LIMIT);
    }
    let mut cx = Context::builder().memory_limit(LIMIT).build();
    assert_fails(cx.eval::<()>("m", "local t = {} for i = 1, 1e9 do t[i] = {} end"), Memory, "memory");
    // A tiny chunk takes nearly 2 KB.
    let chunks = "kept = {} for i = 1, 1e9 do kept[i] = assert(load('return 1')) end";
    let mut other = Context::builder().memory_limit(LIMIT).build();
    assert!(other.eval::<()>("m", chunks).is_err());
    let kept = other.get_global("kept").unwrap();
    assert!(other.element_indices(&kept).unwrap().count() < LIMIT / 1500);
    let churn = "for i = 1, 1000 do x[1] = ('x'):rep(1e5) end";
    with(&mut cx, &mut HashMap::<u32, String>::new(), churn).unwrap();
}

#[test]
fn what_the_host_drops_is_collected_without_a_script_running() {
    let mut cx = Context::builder().memory_limit(4 << 20).build();
    let keep: Value = cx.eval("k", "return function() end").unwrap();
    for _ in 0..300_000 {
        cx.wrap(Vec2::default()).and_then(|_| cx.table()).unwrap();
    }
    for _ in 0..300_000 {
        cx.call::<()>(&keep, &mut Vec2::default()).unwrap();
    }
}

#[test]
fn dropping_a_sandbox_runs_no_lua() {
    for (builder, expected) in [(Context::builder(), 0), (Context::builder().allow_files(), 1)] {
        let (mut cx, runs) = (builder.build(), Arc::new(AtomicUsize::new(0)));
        let counted = runs.clone();
        let count = cx.function(move || counted.fetch_add(1, Ordering::Relaxed)).unwrap();
        with(&mut cx, count, "kept = setmetatable({}, { __gc = x })").unwrap();
        drop(cx);
        assert_eq!(runs.load(Ordering::Relaxed), expected);
    }
}

#[test]
fn runaway_recursion_is_an_error_on_a_small_thread() {
    let recurse =
        || assert_fails(Context::new().eval::<()>("r", "local function f() f() end f()"), Runtime, "stack overflow");
    std::thread::Builder::new().stack_size(64 << 10).spawn(recurse).unwrap().join().unwrap();
}

#[test]
#[ignore = "it makes 100,000 contexts, and reads Linux's /proc"]
fn making_and_dropping_contexts_leaves_memory_flat() {
    if !is_alone("sandbox::making_and_dropping_contexts_leaves_memory_flat") {
        return;
    }
    let engines = [Stress::default(), Stress { compile: true, ..Stress::default() }];
    let engines = engines.map(|stress| Engine::builder().stress(stress).build());
    let churn = |count: usize| {
        for index in 0..count {
            let mut cx = engines[usize::from(index % 100 == 0)].context().build();
            let source =
                "local f = coroutine.wrap(function() for i = 0, #x - 1 do x[i].x = i end coroutine.yield() end) f()";
            with(&mut cx, &mut [Vec2::default(); 8][..], source).unwrap();
            let outlives = cx.globals();
            drop((cx, outlives));
        }
        Footprint::now()
    };
    let (warm, last) = (churn(10_000), churn(90_000));
    println!("{warm:?} after 10,000 contexts, and {last:?} after 100,000");
    assert!(
        last.resident <= warm.resident + (1 << 20) && last.mappings <= warm.mappings + 4,
        "{warm:?} grew to {last:?}"
    );
}
