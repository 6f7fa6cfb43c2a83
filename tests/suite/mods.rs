//! What a host with mods uses: environments, frozen tables, coroutines and tracebacks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use trufa::CoroutineStatus::{Dead, Normal, Running, Suspended};
use trufa::ErrorKind::*;
use trufa::Resumed::{Returned, Yielded};
use trufa::{Context, Error, Foreign, Result, Resumed, Scope, Value};

use crate::hosting::{assert_fails, in_every_mode};
use crate::tools::empty_folder;

const FROZEN_MESSAGE: &str = "attempt to modify a frozen table";

/// A statement that declares a variable whose `__close` sets the global `is_closed`.
const CLOSING_VARIABLE: &str = "local guard <close> = setmetatable({}, { __close = function() is_closed = true end })";

/// Returns the set of all tables that a script can reach from its globals, through modules and metatables too.
const FIND_REACHABLE_TABLES: &str = "
    local visited = {}
    local function visit(value)
      if type(value) == 'table' then
        if visited[value] then return end
        visited[value] = true
        for key, member in next, value do visit(key) visit(member) end
      end
      local metatable = getmetatable(value)
      if type(metatable) == 'table' then visit(metatable) end
    end
    for _, name in ipairs { 'ffi', 'bit', 'tracing', 'gpu' } do require(name) end
    visit(_G)
    visit(load 'return _ENV' ())
    return visited";

#[derive(Foreign)]
struct Door {
    angle: f64,
}

fn spawn_coroutine(cx: &mut Scope, source: &str) -> Result<Value> {
    let function = cx.load("task.lua", source)?;
    cx.create_coroutine(&function)
}

fn resume_without_values(cx: &mut Scope, coroutine: &Value) -> Result<Resumed<()>> {
    cx.resume_coroutine(coroutine, ())
}

fn assert_environments_are_disjoint(cx: &mut Context) -> Result<()> {
    let environments = [cx.globals(), cx.create_environment()?, cx.create_environment()?];
    let [main, first, second] = environments.map(|it| cx.eval_in::<Value>(&it, "walk.lua", FIND_REACHABLE_TABLES));
    let count_tables = "
        local owners, distinct, shared = {}, 0, 0
        for _, tables in ipairs { ... } do
          for table in pairs(tables) do
            if owners[table] then shared = shared + 1 else owners[table], distinct = true, distinct + 1 end
          end
        end
        return distinct, shared";
    let count_tables = cx.load("count.lua", count_tables)?;
    let (distinct_count, shared_count): (u32, u32) = cx.call(&count_tables, (main?, first?, second?))?;
    assert!(distinct_count >= 3 * 17 && shared_count == 0, "{distinct_count} tables, {shared_count} shared");
    Ok(())
}

#[test]
fn environments_share_no_table() {
    in_every_mode(assert_environments_are_disjoint);
    assert_environments_are_disjoint(&mut Context::builder().allow_files().allow_processes().build()).unwrap();
}

#[test]
fn changing_libraries_affects_only_that_environment() {
    in_every_mode(|cx| {
        cx.set_global("secret", 1)?;
        let (first, second) = (cx.create_environment()?, cx.create_environment()?);
        let change_libraries = "
            assert(secret == nil and io == nil and _G == _ENV and getmetatable('').__index == string)
            assert(require 'string' == string and package.loaded._G == _G and not getmetatable(package.preload))
            load 'score = 1' ()
            assert(score == 1 and load('return score', 'chunk', 't', { score = 2 })() == 2)
            string.upper, math.floor, require('bit').band, package.preload.ffi = nil, nil, nil, error
            getmetatable('').__index, getmetatable('').__add = {}, error";
        cx.eval_in::<()>(&first, "first.lua", change_libraries)?;
        assert_eq!(cx.get_member::<i64>(&first, "score")?, 1);
        for environment in [second, cx.globals(), cx.create_environment()?] {
            let use_libraries = "
                assert(score == nil and ('a'):upper() == 'A' and string.upper 'b' == 'B' and '1' + 1 == 2)
                return math.floor(2.5) + require('bit').band(3, 1) + require('ffi').sizeof 'int'";
            assert_eq!(cx.eval_in::<i64>(&environment, "other.lua", use_libraries)?, 7);
        }
        Ok(())
    });
}

#[test]
fn environments_require_the_hosts_modules() {
    in_every_mode(|cx| {
        let (first, second) = (cx.create_environment()?, cx.create_environment()?);
        cx.add_module("version", 3)?;
        cx.add_module_source(|name| Ok((name == "broken").then_some("return +")))?;
        cx.add_module_source(|name| Ok((name == "counter").then_some("loads = (loads or 0) + 1 return _ENV")))?;
        for environment in [&first, &second] {
            let source =
                "assert(require 'counter' == _ENV and require 'counter' == _ENV) return loads + require 'version'";
            assert_eq!(cx.eval_in::<i64>(environment, "mod.lua", source)?, 4);
        }
        assert!(cx.get_global::<Value>("loads")?.is_nil());
        assert_fails(cx.eval_in::<()>(&first, "mod.lua", "require 'absent'"), Runtime, "no host module 'absent'");
        assert_fails(cx.eval_in::<()>(&first, "mod.lua", "require 'broken'"), Syntax, "broken:1:");
        Ok(())
    });
}

#[test]
fn files_load_into_the_environment_that_names_them() -> Result<()> {
    let directory = empty_folder(Path::new(env!("CARGO_TARGET_TMPDIR")), "mods-files");
    std::fs::write(directory.join("counter.lua"), "loads = (loads or 0) + 1")?;
    let mut cx = Context::builder().allow_files().build();
    let environment = cx.create_environment()?;
    cx.set_member(&environment, "directory", directory.to_str().unwrap())?;
    let source = "
        package.path = directory .. '/?.lua'
        require 'counter' dofile(directory .. '/counter.lua') loadfile(directory .. '/counter.lua')()
        assert(io.output() == io.stdout and io.type(io.stdout) == 'file')
        return loads";
    assert_eq!(cx.eval_in::<i64>(&environment, "mod.lua", source)?, 3);
    assert!(cx.get_global::<Value>("loads")?.is_nil());
    Ok(())
}

#[test]
fn a_hot_loop_sees_a_change_of_its_environment() {
    in_every_mode(|cx| {
        let environment = cx.create_environment()?;
        let source = "
            local total = 0
            for i = 1, 4000 do
              if i == 3001 then math = { abs = function() return 0 end } end
              total = total + math.abs(-1)
            end
            return total";
        assert_eq!(cx.eval_in::<i64>(&environment, "mod.lua", source)?, 3000);
        Ok(())
    });
}

#[test]
fn any_table_is_an_environment_and_nothing_else_is() {
    in_every_mode(|cx| {
        let variables = cx.table_from([("x", 2)])?;
        assert_eq!(cx.eval_in::<i64>(&variables, "formula", "return print or x * 3")?, 6);
        assert_fails(cx.load_in(&variables, "formula", "return +"), Syntax, "formula:1:");
        assert_fails(cx.load_in(&Value::NIL, "formula", ""), UnsupportedType, "table expected, got nil");
        assert_fails(cx.load_in(&Context::new().globals(), "formula", ""), UnsupportedType, "another context");
        Ok(())
    });
}

/// Each changes `t`, which starts as [`CREATE_TABLE`] makes it.
const STORES: [&str; 22] = [
    "t.number = t.number + 1",
    "t.text = 'changed'",
    "t.text = nil",
    "t.added = 1",
    "t[1] = 5",
    "t[0] = 5",
    "t[#t + 1] = 5",
    "t[true] = 5",
    "t[2.5] = 5",
    "for _, key in ipairs { 'number' } do t[key] = 5 end",
    "for i = 1, #t do t[i] = t[i] * 2 end",
    "local _ENV = t number = 5",
    "setmetatable({}, { __newindex = t }).number = 5",
    "rawset(t, 'number', 5)",
    "rawset(t, 1, 5)",
    "setmetatable(t, {})",
    "table.insert(t, 5)",
    "table.insert(t, 1, 5)",
    "table.remove(t)",
    "table.sort(t)",
    "table.sort(t, function(a, b) return a < b end)",
    "table.move({ 7, 8 }, 1, 2, 1, t)",
];

/// The array has room for one more element.
const CREATE_TABLE: &str = "
    local t = { 3.5, 2.5, 1.5, nil, number = 1, text = 'text', [true] = 1 }
    t[0] = 0
    return t";

const DESCRIBE_TABLE: &str = "
    local t, entries = ..., {}
    for key, value in pairs(t) do entries[#entries + 1] = tostring(key) .. '=' .. value end
    table.sort(entries)
    return table.concat(entries, ' ') .. ' #' .. #t .. ' ' .. table.concat(t, ',') .. ' ' .. type(getmetatable(t))";

#[test]
fn every_store_to_a_frozen_table_fails() {
    in_every_mode(|cx| {
        let (create, describe) = (cx.load("create.lua", CREATE_TABLE)?, cx.load("describe.lua", DESCRIBE_TABLE)?);
        let warm_up = cx.load("warm.lua", "local store, create = ... for _ = 1, 20 do store(create()) end")?;
        let unchanged: Value = cx.call(&create, ())?;
        let expected: String = cx.call(&describe, &unchanged)?;
        for source in STORES {
            let store = cx.load("store.lua", format!("local t = ... {source}"))?;
            // The second round runs the code that was compiled after the first round's failure.
            for _ in 0..2 {
                cx.call::<()>(&warm_up, (&store, &create))?;
                let table: Value = cx.call(&create, ())?;
                cx.freeze_table(&table)?;
                let error = cx.call::<()>(&store, &table).expect_err(source);
                assert_eq!(error.kind(), UnsupportedMessage, "{source}");
                assert_eq!(error.message(), format!("store.lua:1: {FROZEN_MESSAGE}"), "{source}");
                assert_eq!(cx.call::<String>(&describe, &table)?, expected, "{source}");
            }
        }
        Ok(())
    });
}

#[test]
fn freezing_stops_a_loop_that_is_storing() {
    in_every_mode(|cx| {
        let freeze_at = cx.function(|cx: &mut Scope, table: Value, is_due: bool| match is_due {
            true => cx.freeze_table(&table),
            false => Ok(()),
        })?;
        // Only the first is compiled before any table is frozen.
        for target in ["t[1]", "t.count", "t[true]"] {
            let source = format!(
                "local freeze_at = ...
                 local t = {{ 0, count = 0, [true] = 0 }}
                 local _, message = pcall(function()
                   for i = 1, 5000 do {target} = i freeze_at(t, i == 4000) end
                 end)
                 return {target}, message"
            );
            let function = cx.load("loop.lua", source)?;
            let (last, message): (i64, String) = cx.call(&function, &freeze_at)?;
            assert!(last == 4000 && message.ends_with(FROZEN_MESSAGE), "{target}: {last}, {message}");
        }
        Ok(())
    });
}

#[test]
fn the_host_cannot_store_to_a_frozen_table() {
    in_every_mode(|cx| {
        let (table, writable) = (cx.table_from([("speed", 1)])?, cx.table_from([("speed", 1)])?);
        cx.set_member(&table, "speed", 2)?;
        assert!(!cx.is_frozen(&table));
        cx.freeze_table(&table)?;
        cx.freeze_table(&table)?;
        assert!(cx.is_frozen(&table) && !cx.is_frozen(&writable) && !cx.is_frozen(&Value::NIL));
        assert_fails(cx.set_member(&table, "speed", 3), UnsupportedMessage, FROZEN_MESSAGE);
        assert_fails(cx.remove_member(&table, "speed"), UnsupportedMessage, FROZEN_MESSAGE);
        assert_fails(cx.set_element(&table, 1, 3), UnsupportedMessage, FROZEN_MESSAGE);
        assert_fails(cx.set_metatable(&table, &writable), UnsupportedMessage, FROZEN_MESSAGE);
        cx.set_member(&writable, "speed", 3)?;
        assert_eq!([cx.get_member::<i64>(&table, "speed")?, cx.get_member(&writable, "speed")?], [2, 3]);

        let preload: Value = cx.eval("preload.lua", "return package.preload")?;
        cx.freeze_table(&preload)?;
        assert_fails(cx.add_module("late", 1), UnsupportedMessage, FROZEN_MESSAGE);
        assert_fails(cx.freeze_table(&1.into()), UnsupportedType, "table expected, got number");
        assert_fails(cx.freeze_table(&Context::new().globals()), UnsupportedType, "another context");
        Ok(())
    });
}

#[test]
fn freezing_is_shallow_and_keeps_metamethods() {
    in_every_mode(|cx| {
        let source = "log = {} return setmetatable({ inner = {} }, { __newindex = log, __index = log })";
        let (table, namespace): (Value, Value) = (cx.eval("a", source)?, cx.eval("b", "return require('ffi').C")?);
        for (name, value) in [("t", table), ("C", namespace)] {
            cx.freeze_table(&value)?;
            cx.set_global(name, value)?;
        }
        let source = "
            require('ffi').cdef 'enum { FOUR = 4 };'
            t.inner.x, t.absent = 1, 2
            assert(C.FOUR == 4 and next(C) == nil and rawget(t, 'absent') == nil)
            return t.inner.x + t.absent";
        assert_eq!(cx.eval::<i64>("shallow.lua", source)?, 3);
        Ok(())
    });
}

#[test]
fn the_debug_library_cannot_change_a_frozen_metatable() -> Result<()> {
    // SAFETY: the script changes no hidden state.
    let mut cx = unsafe { Context::builder().allow_debug() }.build();
    let globals = cx.globals();
    cx.freeze_table(&globals)?;
    assert_fails(cx.eval::<()>("debug.lua", "debug.setmetatable(_G, {})"), UnsupportedMessage, FROZEN_MESSAGE);
    Ok(())
}

#[test]
#[cfg(all(feature = "jit", target_arch = "x86_64"))]
fn loops_in_an_environment_are_vectorized_and_respect_frozen_tables() -> Result<()> {
    use trufa::{Engine, Stress, Tier};

    for store in ["t[i] = math.sqrt(t[i])", "if t[i] > 1 then t[i] = math.sqrt(t[i]) end"] {
        let mut cx = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build().context().build();
        let (environment, unrelated) = (cx.create_environment()?, cx.table()?);
        cx.freeze_table(&unrelated)?;
        let source = format!(
            "local function update(t) for i = 1, 400 do {store} end end
             local t = {{}}
             for i = 1, 400 do t[i] = i * 1e9 + 0.5 end
             for _ = 1, 12 do update(t) end
             return update, t"
        );
        let (update, list): (Value, Value) = cx.eval_in(&environment, "mod.lua", source)?;
        let explanation = cx.explain();
        let is_vectorized = explanation.loops.iter().any(|it| it.location.line == 1 && it.tier == Tier::Vector);
        assert!(is_vectorized, "{store}: {explanation}");
        cx.freeze_table(&list)?;
        assert_fails(cx.call::<()>(&update, &list), UnsupportedMessage, FROZEN_MESSAGE);
    }
    Ok(())
}

#[test]
fn a_coroutine_exchanges_typed_values_with_the_host() {
    in_every_mode(|cx| {
        let source = "local a, b = ... local c = coroutine.yield(a + b, 'sum') coroutine.yield {} return 'got ' .. c";
        let coroutine = spawn_coroutine(cx, source)?;
        assert_eq!(cx.get_coroutine_status(&coroutine)?, Suspended);
        assert_eq!(cx.resume_coroutine::<(i64, String), ()>(&coroutine, (1, 2))?, Yielded((3, "sum".into())));
        assert_fails(cx.resume_coroutine::<i64, ()>(&coroutine, "it"), UnsupportedType, "got table");
        assert_eq!(cx.resume_coroutine::<(), String>(&coroutine, ())?, Returned("got it".into()));
        assert_eq!(cx.get_coroutine_status(&coroutine)?, Dead);
        assert_fails(resume_without_values(cx, &coroutine), Runtime, "cannot resume dead coroutine");

        let from_script: Value = cx.eval("create.lua", "return coroutine.create(math.max)")?;
        assert_eq!(cx.resume_coroutine::<(), i64>(&from_script, (4, 9))?, Returned(9));
        let callable: Value = cx.eval("call.lua", "return setmetatable({ 1, 2 }, { __call = rawlen })")?;
        let coroutine = cx.create_coroutine(&callable)?;
        assert_eq!(cx.resume_coroutine::<(), i64>(&coroutine, ())?, Returned(2));
        Ok(())
    });
}

#[test]
fn a_reference_is_lent_for_one_resume() {
    in_every_mode(|cx| {
        let source = "local door = ... while true do door.angle = door.angle + 1 door = coroutine.yield() or door end";
        let (coroutine, mut door) = (spawn_coroutine(cx, source)?, Door { angle: 0.0 });
        for _ in 0..2000 {
            assert_eq!(cx.resume_coroutine::<(), ()>(&coroutine, &mut door)?, Yielded(()));
        }
        assert_fails(resume_without_values(cx, &coroutine), Expired, "task.lua:1:");
        assert_eq!(door.angle, 2000.0);
        Ok(())
    });
}

#[test]
fn an_error_closes_the_coroutine_and_has_its_traceback() {
    in_every_mode(|cx| {
        let source = format!("local function attack() error {{ code = 7 }} end\n{CLOSING_VARIABLE}\nattack()");
        let coroutine = spawn_coroutine(cx, &source)?;
        let error = resume_without_values(cx, &coroutine).unwrap_err();
        let expected = "stack traceback:\n\t[C]: in function 'error'\n\ttask.lua:1: in local 'attack'\n\t\
                        task.lua:3: in main chunk";
        assert_eq!(error.traceback(), Some(expected));
        assert_eq!(cx.get_member::<i64>(error.value().unwrap(), "code")?, 7);
        assert!(cx.get_global::<bool>("is_closed")? && cx.get_coroutine_status(&coroutine)? == Dead);
        cx.close_coroutine(&coroutine)?;

        let fail = cx.function(|| Err::<(), _>(Error::host(std::fmt::Error)))?;
        let coroutine = cx.create_coroutine(&fail)?;
        assert!(resume_without_values(cx, &coroutine).unwrap_err().downcast_ref::<std::fmt::Error>().is_some());
        Ok(())
    });
}

#[test]
fn closing_a_coroutine_runs_its_handlers() {
    in_every_mode(|cx| {
        let coroutine = spawn_coroutine(cx, &format!("{CLOSING_VARIABLE} coroutine.yield()"))?;
        resume_without_values(cx, &coroutine)?;
        assert!(cx.get_global::<Value>("is_closed")?.is_nil());
        cx.close_coroutine(&coroutine)?;
        assert!(cx.get_global::<bool>("is_closed")? && cx.get_coroutine_status(&coroutine)? == Dead);

        let source = "local x <close> = setmetatable({}, { __close = function() error 'stuck' end }) coroutine.yield()";
        let coroutine = spawn_coroutine(cx, source)?;
        resume_without_values(cx, &coroutine)?;
        assert_fails(cx.close_coroutine(&coroutine), Runtime, "task.lua:1: stuck");

        let failed: Value =
            cx.eval("a", "local co = coroutine.create(error) coroutine.resume(co, 'early') return co")?;
        assert_fails(resume_without_values(cx, &failed), Runtime, "cannot resume dead coroutine");
        assert_fails(cx.close_coroutine(&failed), Runtime, "early");
        cx.close_coroutine(&failed)
    });
}

#[test]
fn limits_and_panics_end_a_coroutine_as_they_do_a_call() {
    in_every_mode(|cx| {
        let interrupter = cx.interrupter();
        let interrupt = cx.function(move || interrupter.interrupt())?;
        let expire = cx.function(|cx: &mut Scope| cx.set_deadline(Some(Instant::now() + Duration::from_millis(5))))?;
        let panic = cx.function(|| -> () { std::panic::resume_unwind(Box::new("host panic")) })?;
        let source = format!("{CLOSING_VARIABLE} pcall(...) while true do pcall(function() while true do end end) end");
        for (trigger, expected) in [(interrupt, Some(Interrupted)), (expire, Some(Timeout)), (panic, None)] {
            let coroutine = spawn_coroutine(cx, &source)?;
            match catch_unwind(AssertUnwindSafe(|| cx.resume_coroutine::<(), ()>(&coroutine, &trigger).unwrap_err())) {
                Ok(error) => {
                    assert!(Some(error.kind()) == expected && error.traceback().unwrap().contains("task.lua:1:"));
                }
                Err(payload) => assert_eq!((expected, payload.downcast_ref()), (None, Some(&"host panic"))),
            }
            cx.set_deadline(None);
            assert_eq!(cx.get_coroutine_status(&coroutine)?, Dead);
            cx.close_coroutine(&coroutine)?;
            assert!(cx.eval::<bool>("after.lua", "return is_closed == nil")?);
        }

        let coroutine = spawn_coroutine(cx, "local text = 'x' while true do text = text .. text end")?;
        cx.set_memory_limit(Some(4 << 20));
        assert_fails(resume_without_values(cx, &coroutine), Memory, "not enough memory");
        assert_eq!(cx.eval::<i64>("after.lua", "return #('x'):rep(1 << 20)")?, 1 << 20);
        Ok(())
    });
}

#[test]
fn a_host_function_can_resume_other_coroutines_but_not_its_callers() {
    in_every_mode(|cx| {
        let inspect = cx.function(|cx: &mut Scope, outer: Value, inner: Value| -> Result<()> {
            assert_eq!([cx.get_coroutine_status(&outer)?, cx.get_coroutine_status(&inner)?], [Normal, Running]);
            assert_fails(cx.close_coroutine(&outer), Runtime, "cannot close a normal coroutine");
            assert_fails(cx.close_coroutine(&inner), Runtime, "cannot close a running coroutine");
            for active in [outer, inner] {
                assert_fails(resume_without_values(cx, &active), Runtime, "cannot resume non-suspended coroutine");
            }
            Ok(())
        })?;
        let run = cx.function(|cx: &mut Scope, function: Value| -> Result<i64> {
            let coroutine = cx.create_coroutine(&function)?;
            let (Yielded(result) | Returned(result)) = cx.resume_coroutine(&coroutine, ())?;
            Ok(result)
        })?;
        let source = "
            local run, inspect = ...
            local outer = coroutine.running()
            coroutine.yield(1 + run(function() inspect(outer, (coroutine.running())) coroutine.yield(5) end))
            local function recurse() return run(recurse) end
            recurse()";
        let coroutine = spawn_coroutine(cx, source)?;
        assert_eq!(cx.resume_coroutine::<i64, ()>(&coroutine, (run, inspect))?, Yielded(6));
        assert_fails(resume_without_values(cx, &coroutine), Runtime, "stack overflow");
        Ok(())
    });
}

#[test]
fn an_async_function_cannot_suspend_a_resume_by_the_host() {
    in_every_mode(|cx| {
        let wait = cx.async_function(std::future::pending::<()>)?;
        let coroutine = cx.create_coroutine(&wait)?;
        let resume = cx.function(|cx: &mut Scope, coroutine: Value| resume_without_values(cx, &coroutine).map(drop))?;
        assert_fails(pollster::block_on(cx.call_async::<()>(&resume, coroutine)), Runtime, "across a C-call boundary");
        Ok(())
    });
}

#[test]
fn coroutine_calls_refuse_other_values() {
    in_every_mode(|cx| {
        let (table, foreign) = (cx.table()?, spawn_coroutine(&mut Context::new(), "")?);
        assert_fails(cx.create_coroutine(&table), UnsupportedType, "function expected, got table");
        for (value, message) in [(&table, "coroutine expected, got table"), (&foreign, "another context")] {
            assert_fails(resume_without_values(cx, value), UnsupportedType, message);
            assert_fails(cx.close_coroutine(value), UnsupportedType, message);
            assert_fails(cx.get_coroutine_status(value), UnsupportedType, message);
        }
        let main_thread: Value = cx.eval("main.lua", "return coroutine.running()")?;
        assert_fails(resume_without_values(cx, &main_thread), Runtime, "cannot resume non-suspended coroutine");
        assert_fails(cx.close_coroutine(&main_thread), Runtime, "cannot close a running coroutine");
        Ok(())
    });
}

#[test]
fn a_sandbox_has_only_traceback_of_the_debug_library() {
    in_every_mode(|cx| {
        let source = r#"local function fail() error("no target") end
            assert(next(debug) == "traceback" and next(debug, "traceback") == nil and require "debug" == debug)
            local _, report = xpcall(fail, debug.traceback)
            assert(report:find("^mod.lua:1: no target\nstack traceback:\n.-\n\tmod.lua:1: in .-mod.lua:3: in main"))

            local co = coroutine.create(function() coroutine.yield() fail() end)
            assert(debug.traceback(co) == "stack traceback:")
            coroutine.resume(co)
            assert(debug.traceback(co, "waiting"):find("^waiting\n.*yield'\n\tmod.lua:6:"))
            coroutine.resume(co)
            collectgarbage()
            assert(debug.traceback(co, nil, 1):find("^stack traceback:\n\tmod.lua:1: in upvalue 'fail'"))

            assert(debug.traceback(_G) == _G and not pcall(debug.traceback, "message", {}))
            return debug.traceback("", -1) .. debug.traceback("", math.maxinteger)"#;
        for environment in [cx.globals(), cx.create_environment()?] {
            assert_eq!(cx.eval_in::<String>(&environment, "mod.lua", source)?, "\nstack traceback:".repeat(2));
        }
        Ok(())
    });
}
