"""Script values as Python objects, and errors on their way across."""

import gc
import pickle
import traceback
import weakref
from pathlib import Path
from typing import Any

import pytest
import trufa
from trufa import Context


@pytest.mark.parametrize("value", [None, True, False, -(2**63), 1.5, 2.0, "", "žluť\0 🐎", "\udcff"])
def test_scalars_come_back_as_they_went(cx: Context, value: object) -> None:
    back = cx.eval("return ...", value)
    assert (back, type(back)) == (value, type(value))


def test_results_and_conversions(cx: Context) -> None:
    assert cx.eval("") is None
    assert cx.eval("return 1, nil, #...", b"\xff\x00") == (1, None, 2)
    assert cx.eval("\ufeffreturn [[a\r\nb]]") == "a\nb"
    with pytest.raises(trufa.UnsupportedTypeError, match="64 bits"):
        cx.eval("", 2**63)
    with pytest.raises(trufa.UnsupportedTypeError, match="another context"):
        cx.eval("", Context().globals)


def test_functions_are_values_too(cx: Context) -> None:
    count, table = cx.eval("return function(...) return select('#', ...) end, setmetatable({}, { __call = type })")
    assert (count(), count(*range(50)), count.__call__(None), count(**{}), table()) == (0, 50, 1, 0, "table")
    assert isinstance(count, trufa.Value) and cx.eval("return ...", count) == count
    pytest.raises(TypeError, cx.globals.print, x=1)
    reference = weakref.ref(count)
    del count
    assert reference() is None


def test_attributes(cx: Context) -> None:
    sim = cx.eval("""
        local Sim = { kind = 'sim' }
        function Sim:add(n) self.steps = self.steps + n return self.steps end
        return setmetatable({ steps = 0, get_member = 5, on = false }, { __index = Sim })""")
    sim.steps = 2
    assert [sim.add(sim, 1), sim.invoke_member("add", 2), sim.steps, sim.kind, sim.on] == [3, 5, 5, "sim", False]
    assert (sim.get_member("get_member"), sim.get_member("absent", 7)) == (5, 7)
    del sim.on
    assert sorted(sim.member_names()) == ["get_member", "steps"] and "steps" in dir(sim)
    assert not any([hasattr(sim, "on"), hasattr(sim.add, "x"), sim.has_member("on")])
    with pytest.raises(AttributeError, match="no member 'absent'"):
        sim.get_member("absent")


def test_native_members(cx: Context) -> None:
    point = cx.eval("return require('ffi').new('struct Point { uint8_t x; void *next; }', 1)")
    point.get_member_pointer("x")[0] = 9
    assert (point.x, point.next, list(point), trufa.type_of(point)) == (9, None, ["x", "next"], "struct Point")
    with pytest.raises(TypeError, match="300 does not fit"):
        point.x = 300
    with pytest.raises(AttributeError, match="nearest: 'x'"):
        point.y


def test_items_and_iteration(cx: Context) -> None:
    items, names, native = cx.eval("return { 'a', 'b' }, { x = 1 }, require('ffi').new('int[2]', 4, 5)")
    items[3] = "c"
    assert (list(items), len(items), items[1], "c" in items) == (["a", "b", "c"], 3, "a", True)
    assert (list(names), names["x"], names.get_entry("y"), names.get_entries()) == (["x"], 1, None, [("x", 1)])
    assert (list(native), native[0], bool(cx.table())) == ([4, 5], 4, True)
    pytest.raises(KeyError, lambda: names["y"])
    pytest.raises(IndexError, lambda: native[2])
    assert cx.eval("return ...", items) == items and len({items, cx.eval("return ...", items), names}) == 2
    assert list(iter(cx.eval("return coroutine.wrap(function() coroutine.yield(1) end)"), None)) == [1]


def test_copies_keep_their_shape(cx: Context) -> None:
    data: dict[str, Any] = {"list": [1, [2.5, "x"]], "empty": {}}
    data["self"] = data
    table = cx.table(data)
    assert cx.eval("local t = ... return t.list[2][1], t.self == t", table) == (2.5, True)
    copy = trufa.to_python(table)
    assert copy.pop("self") is copy and copy == {"list": [1, [2.5, "x"]], "empty": {}}
    with pytest.raises(TypeError, match="to_python"):
        pickle.dumps(table)


def test_modules_files_and_print(cx: Context, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    cx.add_module("host", {"answer": 42})
    (tmp_path / "é.lua").write_bytes(b"\xef\xbb\xbf#!lua\r\nprint(require('host').answer, io)")
    cx.load_file(tmp_path / "é.lua")()
    assert capsys.readouterr().out == "42\tnil\n"
    assert Context(allow=["files"]).eval("return type(io)") == "table"
    for options in ({"allow": ["all"]}, {"tier": "fast"}, {"threads": 0}, {"timeout": -1}):
        pytest.raises(ValueError, Context, **options)


def test_a_scripts_error_has_its_value_and_traceback(cx: Context) -> None:
    with pytest.raises(trufa.ScriptError) as caught:
        cx.eval("local function inner() error { code = 7 } end\ninner()", name="job.lua")
    assert caught.value.value.code == 7
    assert "job.lua:1: in local 'inner'" in "".join(traceback.format_exception(caught.value))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.traceback, copy.value) == (trufa.ScriptError, caught.value.traceback, None)
    pytest.raises(trufa.ScriptSyntaxError, cx.load, "x = = 1")


def test_an_exception_crosses_with_both_tracebacks(cx: Context) -> None:
    error = ValueError("bad price")

    def check_price() -> None:
        raise error

    assert cx.eval("return tostring(select(2, pcall(...)))", check_price) == "ValueError: bad price"
    with pytest.raises(ValueError) as caught:
        cx.eval("local check = ...\ncheck()", check_price, name="job.lua")
    report = "".join(traceback.format_exception(caught.value))
    assert caught.value is error and "in check_price" in report and "job.lua:2" in report


def test_a_scripts_error_passes_through_python(cx: Context) -> None:
    def relay(function: trufa.Value) -> None:
        function()

    source = "local relay = ...\nlocal function fail() error { code = 7 } end\n"
    assert cx.eval(source + "return select(2, pcall(relay, fail)).code", relay) == 7
    with pytest.raises(trufa.ScriptError) as caught:
        cx.eval(source + "relay(fail)", relay, name="job.lua")
    report = "".join(traceback.format_exception(caught.value))
    assert "in relay" in report and "job.lua:2" in report and report.count("Lua stack traceback") == 1


def test_scripts_cannot_catch_an_exit(cx: Context) -> None:
    def leave() -> None:
        raise SystemExit(3)

    pytest.raises(SystemExit, cx.eval, "while true do pcall(...) end", leave)
    assert cx.eval("return 1") == 1


def test_recursion_across_the_two_is_an_error(cx: Context) -> None:
    again = cx.eval("return function(f) return f() + 1 end")

    def recurse() -> Any:
        return again(recurse)

    pytest.raises((RecursionError, trufa.ScriptError), recurse)
    assert again(lambda: 1) == 2


def test_limits() -> None:
    cx = Context(timeout=0.02, memory_limit=2 << 20)
    pytest.raises(TimeoutError, cx.eval, "while true do pcall(function() while true do end end) end")
    trap = cx.eval("return setmetatable({}, { __index = function() while true do end end })")
    pytest.raises(trufa.ScriptTimeoutError, lambda: trap.x)
    cx.timeout = None
    pytest.raises(MemoryError, cx.eval, "local t = {} while true do t = { t } end")
    endless = cx.eval("return setmetatable({}, { __pairs = function() return function() return 1 end end })")
    pytest.raises(trufa.MemoryLimitError, endless.get_entries)
    cx.collect_garbage()
    assert 0 < cx.used_memory < cx.memory_limit


def test_a_string_that_is_named_many_times_is_copied_once() -> None:
    cx = Context(memory_limit=8 << 20)
    cx.eval("text, flat, nested = ('x'):rep(1 << 20), {}, {} for i = 1, 50 do flat[i], nested[i] = text, { text } end")
    flat, passed = cx.globals.flat, list[str]()
    cx.eval("(...)(table.unpack(flat))", lambda *texts: passed.extend(texts))
    routes = [
        cx.eval("return table.unpack(flat)"),
        passed,
        list(flat),
        [text for _, text in flat.get_entries()],
        [text for (text,) in trufa.to_python(cx.globals.nested)],
    ]
    for texts in routes:
        assert (len(texts), len(set(map(id, texts))), texts[0] == "x" * (1 << 20)) == (50, 1, True)


def test_a_loop_over_strings_does_not_keep_them() -> None:
    source = """return setmetatable({}, {
        __len = function() return 50 end, __index = function(_, i) return string.char(i):rep(1 << 19) end })"""
    assert [ord(text[0]) for text in Context(memory_limit=8 << 20).eval(source)] == list(range(1, 51))


def test_a_copy_has_no_more_entries_than_the_memory_limit_could_hold() -> None:
    cx = Context(memory_limit=1 << 20)
    source = """
        local shared, all = {}, {}
        for i = 1, 10000 do shared[i] = i end
        for i = 1, ... do all[i] = setmetatable({}, { __pairs = function() return next, shared end }) end
        return all"""
    assert trufa.to_python(cx.eval(source, 2)) == [list(range(1, 10001))] * 2
    pytest.raises(trufa.MemoryLimitError, trufa.to_python, cx.eval(source, 100))


def test_closing() -> None:
    seen: list[str] = []
    with Context(allow=["files"]) as cx:
        table = cx.eval("local say = ... return setmetatable({}, { __gc = function() say 'bye' end })", seen.append)
        pytest.raises(RuntimeError, cx.eval, "(...)()", cx.close)
    cx.close()
    assert cx.closed and seen == ["bye"]
    pytest.raises(trufa.ExpiredError, lambda: table.x)


class Host:
    def __init__(self) -> None:
        self.cx = Context()
        self.cx.globals.tick = self.tick
        self.state = self.cx.eval("caught = select(2, pcall(tick)) return { host = ... }", self)

    def tick(self) -> None:
        raise ValueError(self)


def test_a_cycle_through_a_context_is_collected() -> None:
    host = weakref.ref(Host())
    gc.collect()
    assert host() is None


def test_what_a_script_drops_is_released_and_may_use_the_context(cx: Context) -> None:
    class Guest:
        def __del__(self) -> None:
            cx.globals.left = True

    cx.globals.guest = Guest()
    cx.eval("guest = nil collectgarbage()")
    assert cx.globals.left
