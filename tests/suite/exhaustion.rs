//! Scripts that take all the memory that the process may use, or much of it.

use trufa::{Context, ErrorKind, Scope};

use crate::hosting::assert_fails;
use crate::process::{alone_with, assert_passes_alone, is_alone, limit_address_space};

const ADDRESS_SPACE_BYTES: u64 = 384 << 20;

/// Each grows the heap through another allocation path.
const GROWTH_SCRIPTS: [&str; 7] = [
    "local t while true do t = { t } end",
    "collectgarbage 'stop' local t while true do t = { t } end",
    "collectgarbage 'incremental' local f while true do local g = f f = function() return g end end",
    "local t for i = 1, math.huge do t = { t, 'a' .. i, 'b' .. i, 'c' .. i } end",
    "local ffi, t = require 'ffi' while true do t = { t, ffi.new 'char[200]' } end",
    "local t while true do t = { t, coroutine.wrap(coroutine.yield) } t[2]() end",
    "local function recurse(n) if n > 0 then recurse(n - 1) else coroutine.yield() end end
     local t while true do t = { t, coroutine.wrap(recurse) } t[2](20000) end",
];

fn assert_recovers(mut cx: Context, source: &str) {
    assert_fails(cx.eval::<()>("grow", source), ErrorKind::Memory, "not enough memory");
    let reuse = "collectgarbage() local t for _ = 1, 200000 do t = { t } end return #t";
    assert_eq!(cx.eval::<i64>("reuse", reuse).unwrap(), 1);
}

#[test]
#[cfg_attr(trufa_asan, ignore = "AddressSanitizer needs terabytes of address space")]
fn a_sandbox_has_a_default_limit() {
    let Some(source) = alone_with() else {
        return assert_passes_alone("exhaustion::a_sandbox_has_a_default_limit", GROWTH_SCRIPTS[0]);
    };
    limit_address_space(ADDRESS_SPACE_BYTES);
    assert_eq!(Context::new().memory_limit(), Some(ADDRESS_SPACE_BYTES as usize / 4));
    // SAFETY: it runs no script.
    assert_eq!(unsafe { Context::builder().allow_native_access() }.build().memory_limit(), None);
    assert_recovers(Context::new(), &source);
}

#[test]
#[cfg_attr(trufa_asan, ignore = "AddressSanitizer needs terabytes of address space")]
fn memory_that_the_system_refuses_is_an_error() {
    let Some(source) = alone_with() else {
        let test = "exhaustion::memory_that_the_system_refuses_is_an_error";
        return GROWTH_SCRIPTS.iter().for_each(|source| assert_passes_alone(test, source));
    };
    limit_address_space(ADDRESS_SPACE_BYTES);
    let mut cx = Context::new();
    cx.set_memory_limit(None);
    assert_recovers(cx, &source);
}

#[test]
#[cfg_attr(trufa_asan, ignore = "AddressSanitizer needs terabytes of address space")]
fn suspended_coroutines_take_under_8_kb_of_address_space_each() {
    const COROUTINE_COUNT: u64 = 125_000;
    if !is_alone("exhaustion::suspended_coroutines_take_under_8_kb_of_address_space_each") {
        return;
    }
    limit_address_space(COROUTINE_COUNT * 8000);
    let mut cx = Context::new();
    cx.set_memory_limit(None);
    let capture_backtrace = |_: &mut Scope| std::backtrace::Backtrace::force_capture().to_string().lines().count();
    let capture_backtrace = cx.function(capture_backtrace).unwrap();
    let source = "local count, capture_backtrace = ...
        local function descend(depth, task) if depth == 0 then return task() end return 0 + descend(depth - 1, task) end
        local function run_tasks(id)
          local task = coroutine.yield()
          while true do task = coroutine.yield(id + task()) end
        end
        local workers, sum = {}, 0
        for id = 1, count do workers[id] = coroutine.wrap(run_tasks) workers[id](id) end
        for id = 1, count do sum = sum + workers[id](function() return 0 end) end
        -- Workers with a private stack and with the shared one resume each other, from small and from large stacks.
        local function call_chain(ids, index)
          if index > #ids then return math.min(capture_backtrace(), 1) end
          return workers[ids[index]](function()
            return descend(index % 3 * 2000, function() return call_chain(ids, index + 1) end)
          end)
        end
        return sum, call_chain({ count, count - 1, 1, count - 2, 2, count - 3, count - 4 }, 1)";
    let chunk = cx.load("workers", source).unwrap();
    let sums: (u64, u64) = cx.call(&chunk, (COROUTINE_COUNT, capture_backtrace)).unwrap();
    assert_eq!(sums, (COROUTINE_COUNT * (COROUTINE_COUNT + 1) / 2, 5 * COROUTINE_COUNT - 10 + 3 + 1));
}

#[test]
#[cfg_attr(trufa_asan, ignore = "AddressSanitizer needs terabytes of address space")]
fn compiled_coroutines_that_call_c_fit_in_a_limited_address_space() {
    if !is_alone("exhaustion::compiled_coroutines_that_call_c_fit_in_a_limited_address_space") {
        return;
    }
    limit_address_space(2 << 30);
    let stress = trufa::Stress { compile: true, ..Default::default() };
    // SAFETY: the script calls only `abs`.
    let mut cx = unsafe { trufa::Engine::builder().stress(stress).build().context().allow_native_access() }.build();
    let source = "local ffi, workers, sum = require 'ffi', {}, 0
        ffi.cdef 'int abs(int);'
        local function run() for i = 1, 3 do coroutine.yield(ffi.C.abs(-i)) end end
        for id = 1, 5000 do workers[id] = coroutine.wrap(run) sum = sum + workers[id]() + workers[id]() end
        return sum";
    assert_eq!(cx.eval::<i64>("workers", source).unwrap(), 15_000);
}
