//! The limits of `docs/limits.md`, and input that would get round the limits on time and memory.

use std::time::{Duration, Instant};

use trufa::ErrorKind::*;
use trufa::{Context, Engine, Result, Scope, Stress, Tier, Value};

use crate::foreign::{Entity, with};
use crate::hosting::assert_fails;
use crate::process::{Footprint, alone_with, assert_passes_alone};

/// A context with limits that leave room for the largest input, and the list in `limits.lua`.
fn with_limits(is_native: bool) -> Result<(Context, Vec<Value>)> {
    let sandbox = Context::builder().memory_limit(128 << 20);
    #[expect(unsafe_code)]
    // SAFETY: the script makes callbacks, and neither calls C nor follows an address.
    let mut cx = if is_native { unsafe { sandbox.allow_native_access() } } else { sandbox }.build();
    cx.set_deadline(Some(Instant::now() + Duration::from_secs(600)));
    let limits = cx.eval("limits.lua", include_str!("../support/limits.lua"))?;
    Ok((cx, limits))
}

#[test]
fn input_at_each_limit_works_and_input_past_it_is_refused() -> Result<()> {
    let (mut sandbox, limits) = with_limits(false)?;
    for (index, limit) in limits.iter().enumerate() {
        println!("{}", sandbox.get_member::<String>(limit, "name")?);
        let is_native = sandbox.get_member::<Value>(limit, "is_native")?.is_truthy();
        let message: String = sandbox.get_member(limit, "message")?;
        for size in ["past", "most"] {
            let (mut cx, limits) = with_limits(is_native)?;
            let (n, attempt): (i64, Value) =
                (cx.get_member(&limits[index], size)?, cx.get_member(&limits[index], "try")?);
            match (size, cx.call::<()>(&attempt, n)) {
                ("most", outcome) => outcome?,
                (_, outcome) => {
                    assert!(outcome.as_ref().is_err_and(|it| it.message().contains(&message)), "{outcome:?}")
                }
            }
            assert_eq!(cx.eval::<i64>("after", "return #('abc'):rep(2)")?, 6);
        }
    }
    Ok(())
}

#[test]
fn a_chunk_is_refused_by_its_length_alone() {
    // The pages are never touched.
    let zeros = vec![0; (1 << 30) + 1];
    let mut unlimited = Context::new();
    unlimited.set_memory_limit(None);
    assert_fails(unlimited.load("huge", &zeros), Syntax, "limit is 1 GiB");
    let (mut cx, blanks) = (Context::builder().memory_limit(24 << 16).build(), " ".repeat(1 << 16));
    cx.load("blank", &blanks).unwrap();
    assert_fails(cx.load("blank", blanks + " "), Memory, "not enough memory");
}

#[test]
fn copies_to_the_host_nest_a_hundred_deep() {
    let (mut cx, mut entity) = (Context::new(), Entity::default());
    let source = |depth| format!("local list for i = 1, {depth} do list = {{ _0 = i, _1 = list }} end x.next = list");
    with(&mut cx, &mut entity, &source(100)).unwrap();
    assert_fails(with(&mut cx, &mut entity, &source(101)), UnsupportedType, "nested too deeply (limit is 100)");
    assert_eq!(std::iter::successors(entity.next.as_ref(), |link| link.1.as_ref()).count(), 100);
}

/// `a` and `b` are equal strings, and the others are as large as they are. Each statement is cheap when they are small.
const OPERANDS: &str = "
    local ffi, size = require 'ffi', ...
    local a, b, padded = ('x'):rep(size), ('x'):rep(size), (' '):rep(size) .. '1'
    local keyed, emptied, pair = { [a] = 1 }, {}, ffi.new(ffi.typeof('struct { struct { char c[$]; } a, b; }', size))
    for i = 1, size // 16 do emptied[i] = i end
    for i = 1, size // 16 do emptied[i] = nil end";

/// A recursion runs each of these on its way back, where there is neither a call nor a loop's back edge.
const SLOW_STATEMENTS: [&str; 9] = [
    "kept = a == b",
    "kept = a < b",
    "kept = rawequal(a, b)",
    "kept = keyed[b]",
    "kept = rawget(keyed, b)",
    "keyed[b] = depth",
    "for _ = 2, padded do end",
    "for _ in next, emptied do end",
    "pair.a = pair.b",
];

/// Each is one call that takes seconds, unless it looks for a stop.
const SLOW_CALLS: [&str; 7] = [
    "local all = many(a) all[1] = b start() return math.max(table.unpack(all))",
    "local all = many(a) start() return ('%.1s'):rep(#all):format(table.unpack(all))",
    "local all = many(padded) start() return string.char(table.unpack(all))",
    "local all = many(a) start() return ffi.typeof('int', table.unpack(all))",
    "local t = {} for _ = 1, 1900 do t = setmetatable({}, { __index = t }) end start() table.unpack(t, 1, 900000)",
    "local function f(n) if n == 0 then start() return padded:byte(1, 900000) end return n, f(n - 1) end f(50000)",
    "local t = many(1) for i = 1, 50000 do package.loaded['m' .. i] = t end
     start() while true do pcall(string.rep) end",
];

/// Runs `source` after [`OPERANDS`]. It is stopped soon after it calls `start`.
fn assert_stops(engine: &Engine, source: &str) -> Result<()> {
    println!("{source}");
    let mut cx = engine.context().memory_limit(256 << 20).build();
    let start = cx.function(|cx: &mut Scope| cx.set_deadline(Some(Instant::now() + Duration::from_millis(20))))?;
    cx.set_global("start", start)?;
    let chunk = cx.load("slow", format!("{OPERANDS} {source}"))?;
    // The chunk's functions are compiled for small operands.
    if source.contains("local function down") {
        (0..3).try_for_each(|_| cx.call::<()>(&chunk, 64))?;
    }
    assert_fails(cx.call::<()>(&chunk, 2 << 20), Timeout, "deadline");
    Ok(())
}

#[test]
fn a_deadline_is_noticed_between_slow_operations() -> Result<()> {
    let compiling = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build();
    let interpreting = Engine::builder().tier(Tier::Interpreter).build();
    for statement in SLOW_STATEMENTS {
        let source = format!(
            "local function down(depth, bottom, a, b, padded, keyed, emptied, pair)
               if depth > 0 then down(depth - 1, bottom, a, b, padded, keyed, emptied, pair) else bottom() end
               {statement}
             end
             local is_large = size > 1000
             down(is_large and 20000 or 20, is_large and start or os.clock, a, b, padded, keyed, emptied, pair)"
        );
        [&interpreting, &compiling].into_iter().try_for_each(|engine| assert_stops(engine, &source))?;
    }
    let many = "local function many(value) local all = {} for i = 1, 100000 do all[i] = value end return all end";
    SLOW_CALLS.iter().try_for_each(|call| assert_stops(&interpreting, &format!("{many} {call}")))
}

/// Each would take twenty times the memory limit or more, if some of what it holds were not counted.
const HOARDS: [&str; 16] = [
    "local function again(t, k) if k == 2e5 then table.unpack(t, 1, k) end end
     table.unpack(setmetatable({}, { __index = again }), 1, 2e5)",
    "local function hold() table.unpack({}, 1, 2e5) coroutine.yield() end
     for i = 1, 50 do kept[i] = coroutine.wrap(hold) kept[i]() end",
    "local text, closing = ('x'):rep(2e5), setmetatable({}, { __close = function() coroutine.yield() end })
     local function hold() local _ <close> = closing return text:byte(1, -1) end
     for i = 1, 50 do kept[i] = coroutine.wrap(hold) kept[i]() end",
    "local pattern = 'b' .. ('a?'):rep(2e4) local function again() return (('b'):gsub(pattern, again)) end again()",
    "load('repeat ' .. ('local a <close> = nil '):rep(190) .. ('break '):rep(2e4) .. 'until true')()",
    "local nest = ' x = ' .. ('function() return '):rep(90) .. names(190) .. (' end'):rep(90)
     load('local ' .. names(190) .. nest:rep(55))",
    "local name = ('n'):rep(5e5) for i = 1, 400 do kept[i] = name end
     ffi.cdef(('struct { int $; };'):rep(400), table.unpack(kept))",
    "ffi.cdef(('enum {};'):rep(4e5))",
    "local tag = 'struct ' .. ('n'):rep(5e4) ffi.cdef(tag .. '{ int a; };')
     ffi.layout('struct {' .. tag .. ' ' .. names(3000) .. ';}')",
    "ffi.cdef('struct A { int ' .. ('n'):rep(1e5) .. '; };')
     for _ = 1, 2000 do ffi.offsetof('struct { struct A; }', 'x') end",
    "for _ = 1, 2000 do ffi.typeof('struct { static const int ' .. ('n'):rep(1e5) .. ' = 1; }') end",
    "for size = 41, 360, 8 do
       local all = {}
       for i = 1, 2.5e6 // (size + 50) do all[i] = ('x'):rep(size) end
       for i = 1, #all, 16000 // (size + 24) do kept[#kept + 1] = all[i] end
     end",
    "local function down(n, bottom) if n > 0 then down(n - 1, bottom) else bottom() end end
     for i = 1, 100 do
       coroutine.wrap(down)(3000, os.clock)
       kept[i] = coroutine.wrap(down) kept[i](200, coroutine.yield)
     end",
    "local function down(n) if n > 0 then down(n - 1) end end
     for i = 1, 400 do coroutine.wrap(down)(1000) kept[i] = coroutine.wrap(coroutine.yield) kept[i]() end",
    "package.searchpath(('n'):rep(2e4), ('?'):rep(1e4))",
    "local piece = ('x'):rep(1e6) for i = 1, 200 do kept[i] = piece .. i end",
];

#[test]
#[ignore = "it starts a process for each script, and reads Linux's /proc"]
fn resident_memory_stays_in_proportion_to_the_limit() {
    const LIMIT: usize = 4 << 20;
    let Some(source) = alone_with() else {
        let test = "limits::resident_memory_stays_in_proportion_to_the_limit";
        return HOARDS.iter().for_each(|source| assert_passes_alone(test, source));
    };
    let head = "local ffi, kept = require 'ffi', {}
        local function names(n)
          local all = {}
          for i = 1, n do all[i] = 'a' .. i end
          return table.concat(all, ',')
        end";
    let engine = Engine::builder().tier(Tier::Interpreter).build();
    let mut cx = engine.context().allow_files().memory_limit(LIMIT).build();
    let before = Footprint::now().resident;
    let outcome = cx.eval::<()>("hoard", format!("{head} {source}"));
    let grown = Footprint::now().peak_resident - before;
    println!("{} KB, {outcome:?}", grown >> 10);
    assert!(outcome.err().is_none_or(|error| error.kind() == Memory) && grown < 8 * LIMIT);
}

#[test]
fn a_stop_that_waits_for_a_call_does_not_fail_a_conversion() -> Result<()> {
    let mut cx = Context::new();
    cx.interrupter().interrupt();
    // Enough to call for a collection.
    let table = cx.value(vec!["x".repeat(1 << 10); 1 << 10])?;
    assert_eq!(cx.element_indices(&table)?.count(), 1 << 10);
    assert_fails(cx.eval::<()>("next", ""), Interrupted, "interrupted");
    Ok(())
}

#[test]
fn pools_that_have_emptied_do_not_count_against_the_limit() {
    let source = "local ffi = require 'ffi'
        for size = 144, 256, 16 do
          local ty, all = ffi.typeof('char[$]', size), {}
          for i = 1, 7e5 // (size + 80) do all[i] = ty() all[i][size - 1] = i % 100 end
          for i, data in ipairs(all) do assert(data[0] == 0 and data[size - 1] == i % 100) end
        end
        for size = 21, 32 do
          local all, list = {}, { ('x'):rep(size):byte(1, -1) }
          for i = 1, 7e5 // (16 * size + 80) do all[i] = table.move(list, 1, size, 1, {}) all[i][size] = i end
          for i, copy in ipairs(all) do assert(copy[1] == 120 and copy[size] == i) end
        end";
    Context::builder().memory_limit(1 << 20).build().eval::<()>("phases", source).unwrap();
}

#[test]
fn a_chain_of_ephemerons_through_native_data_is_kept_and_freed_whole() {
    let source = "local ffi, weak = require 'ffi', setmetatable({}, { __mode = 'k' })
        local function count() local n = 0 for _ in pairs(weak) do n = n + 1 end return n end
        local function link(key)
          for i = 1, 3000 do weak[key] = i % 3 == 0 and {} or ffi.new 'int[1]' key = weak[key] end
        end
        first = ffi.new 'int[1]' link(first) collectgarbage()
        local kept = count()
        first = nil collectgarbage()
        return kept, count()";
    assert_eq!(Context::new().eval::<(i64, i64)>("chain", source).unwrap(), (3000, 0));
}

#[test]
fn any_of_many_constants_is_found_by_name() {
    let source = "local ffi, names = require 'ffi', {}
        for i = 0, 99 do names[i + 1] = 'e' .. i end
        local ty = ffi.typeof('struct { enum {' .. table.concat(names, ',') .. '} e; }')
        for i = 0, 99 do assert(ty['e' .. i] == i and ty('e' .. i).e == i) end
        ty 'e100'";
    assert_fails(Context::new().eval::<()>("constants", source), UnsupportedType, "has no constant 'e100'");
}

#[test]
fn a_list_of_member_names_is_no_larger_than_the_memory_limit() {
    let mut cx = Context::builder().memory_limit(1 << 20).build();
    let source = "local name = ('x'):rep(1000) return setmetatable({}, { __pairs = function() return function() return name, 1 end end })";
    let endless: trufa::Value = cx.eval("test.lua", source).unwrap();
    assert_eq!(cx.member_names(&endless).unwrap_err().kind(), trufa::ErrorKind::Memory);
}

#[test]
fn a_string_that_is_cast_does_not_count_as_a_declaration() {
    let mut cx = Context::builder().memory_limit(4 << 20).build();
    let source = "return require('ffi').cast('const signed char *', ('x'):rep(1 << 20))[5]";
    assert_eq!(cx.eval::<i64>("test.lua", source).unwrap(), 120);
}
