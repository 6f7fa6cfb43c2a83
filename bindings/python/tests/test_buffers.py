"""Buffers that are lent to scripts, and native data that is shared with Python."""

import array
import ctypes
import gc
import mmap
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import trufa
from trufa import Context, _layout

FIELDS = [("id", "u1"), ("pos", [("x", "f8"), ("y", "f4")]), ("tags", "i2", (3,)), ("on", "?")]
NUMBER = """
    local function number(a, first)
      if type(a[0]) == 'number' then
        for i = 0, #a - 1 do a[i] = a[i] + first + i end
        return first + #a
      end
      for _, row in ipairs(a) do first = number(row, first) end
      return first
    end
    number(..., 0)"""
HAS_LANES = "avx2" in Path("/proc/cpuinfo").read_text()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("align", [False, True])
def test_nested_records(cx: Context, order: str, align: bool) -> None:
    records = np.zeros(3, np.dtype(FIELDS, align=align).newbyteorder(order))
    records["tags"] = 300
    cx.eval("local a = ... a[2].pos.x, a[2].pos.y, a[2].on = 1.5, a[0].tags[2], true a[1].pos = a[2].pos", records)
    assert records["pos"].tolist() == [(0, 0), (1.5, 300), (1.5, 300)] and records["on"].tolist() == [0, 0, 1]
    with pytest.raises(trufa.UnsupportedTypeError, match="256 does not fit"):
        cx.eval("(...)[0].id = 256", records)
    with cx.lend(records) as view:
        back = np.asarray(view)
    assert np.shares_memory(back, records) and back.dtype == records.dtype


@pytest.mark.parametrize("dtype", ["<i2", ">i4", ">f4", ">f8", "<u8"])
@pytest.mark.parametrize(
    "pick",
    [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2, ::-3], lambda a: a[1, :, 2], lambda a: a[:, None, 0]],
)
def test_any_strides(cx: Context, dtype: str, pick: Callable[[Any], Any]) -> None:
    data, expected = np.ones((2, 4, 600), dtype), np.ones((2, 4, 600), dtype)
    cx.eval(NUMBER, pick(data))
    pick(expected)[...] += np.arange(pick(data).size).reshape(pick(data).shape).astype(dtype)
    assert np.array_equal(data, expected)


def test_bounds_and_read_only(cx: Context) -> None:
    pytest.raises(IndexError, cx.eval, "return (...)[0][3]", np.zeros((2, 3)))
    assert cx.eval("local a, b = ... return #a, #b, #b[2]", np.zeros(0), np.zeros((3, 0, 5))[::-1]) == (0, 3, 0)
    for frozen in (np.broadcast_to(np.uint8(7), 9), np.frombuffer(b"\7", "u1"), memoryview(b"\7")):
        assert cx.eval("local a = ... return a[#a - 1]", frozen) == 7
        with pytest.raises(TypeError, match="read-only"):
            cx.eval("(...)[0] = 1", frozen)


def test_other_dtypes(cx: Context) -> None:
    record = np.array(
        [(b"ab", "é", 1 + 2j, 5, 1)], [("s", "S3"), ("u", "U1"), ("z", "c8"), ("t", "M8[s]"), ("h", "f2")]
    )
    source = "local r = ... return require('ffi').string(r.s), r.u[0], r.z.im, r.t"
    assert cx.eval(source, record[0]) == ("ab", 233, 2.0, 5)
    assert cx.eval("return ...", np.float32(1.5), np.int8(3), np.True_) == (1.5, 3, True)
    assert cx.eval("return (...)[0]", np.array(4)) == 4
    pytest.raises(trufa.UnsupportedTypeError, cx.eval, "", np.zeros(2, "f2"))


class Flags(ctypes.BigEndianStructure):
    _pack_, _layout_ = 1, "ms"
    _fields_ = [("kind", ctypes.c_uint8), ("high", ctypes.c_uint16, 4), ("low", ctypes.c_uint16, 12)]


class Base(ctypes.Structure):
    _fields_ = [("tag", ctypes.c_char), ("weight", ctypes.c_double), ("_secret", ctypes.c_int)]


class Item(Base):
    _fields_ = [("level", ctypes.c_int, 3), ("grid", ctypes.c_short * 2 * 2), ("flags", Flags)]


def test_ctypes(cx: Context) -> None:
    items, number = (Item * 2 * 3)(), ctypes.c_float(2)
    source = (
        "local a, n = ... local i = a[2][1] i.weight, i.level, i.grid[1][0], i.flags.low, n[0] = n[0], -3, 5, 291, 4"
    )
    cx.eval(source, items, number)
    item = items[2][1]
    assert (item.weight, item.level, item.grid[1][0], item.flags.low, number.value) == (2, -3, 5, 291, 4)
    assert cx.eval("local a, b = ... return a.flags.high, b.weight", item, memoryview(item)) == (0, 2)
    pytest.raises(AttributeError, cx.eval, "return (...)._secret", item)


def test_other_buffers(cx: Context) -> None:
    with mmap.mmap(-1, 4) as mapped:
        for buffer in (bytearray(4), array.array("d", [0] * 4), memoryview(bytearray(32)).cast("i")[::2], mapped):
            cx.eval(NUMBER, buffer)
            assert list(memoryview(buffer)) == [0, 1, 2, 3]
    assert cx.eval("return require('ffi').cast('uint16_t *', ...)[1]", bytearray(b"\0\0\1\1")) == 257


@pytest.mark.parametrize("fields", [FIELDS, [("a", ">f4"), ("z", "<c16"), ("s", "S5"), ("m", "u4", (2, 3))]])
def test_format_strings_agree_with_dtypes(fields: list[Any]) -> None:
    view = memoryview(np.zeros(2, fields))
    assert _layout._of_format(view.format, view.itemsize) == _layout.element_of(view.obj)


class Node(ctypes.Structure):
    _fields_ = [("value", ctypes.c_int), ("_next", ctypes.c_void_p * 2)]


OBJECTS = np.zeros(2, [("x", "i8"), ("inner", [("o", "O")])])
POINTERS = [OBJECTS, OBJECTS[0], np.array([None]), memoryview(np.array([None])), Node(), memoryview(Node()).cast("B")]
POINTERS += [ctypes.py_object(1), ctypes.c_char_p(b"a"), ctypes.pointer(ctypes.c_int()), ctypes.CFUNCTYPE(None)(print)]


@pytest.mark.parametrize(
    "buffer", [*POINTERS, memoryview(bytes(8)).cast("P")], ids=lambda buffer: type(buffer).__name__
)
def test_objects_and_pointers_are_refused(cx: Context, buffer: object) -> None:
    with pytest.raises(trufa.UnsupportedTypeError, match="objects or pointers"):
        cx.eval("", buffer)


def test_fields_that_a_view_leaves_out_stay_hidden(cx: Context) -> None:
    records = np.array([(1, 2), (3, 4)], [("x", "i8"), ("secret", "i8")])
    for view in (records[["x"]], records["x"]):
        pytest.raises(TypeError, cx.eval, "return require('ffi').string(..., 16)", view)
    cx.eval("local a = ... a[0] = a[1]", records[["x"]])
    assert records.tolist() == [(3, 2), (3, 4)]


def test_an_argument_is_lent_for_its_call(cx: Context) -> None:
    data = bytearray(4)
    pytest.raises(BufferError, cx.eval, "local data, grow = ... kept = data grow()", data, lambda: data.append(0))
    data.clear()
    pytest.raises(trufa.ExpiredError, cx.eval, "return kept[0]")
    numbers = np.zeros(4)
    assert cx.eval("return select(2, ...)", numbers[::2], numbers) is numbers


def test_a_loan_can_span_calls_and_end_in_one(cx: Context) -> None:
    loan = cx.lend(bytearray(4))
    cx.globals.data = loan.__enter__()
    source = "local stop = ... for i = 1, 1e5 do data[0] = i & 1 if i == 9e4 then stop() end end"
    pytest.raises(trufa.ExpiredError, cx.eval, source, lambda: loan.__exit__(None, None, None))


def test_a_stored_buffer_is_lent_until_scripts_drop_it(cx: Context) -> None:
    data = bytearray(b"\1\2")
    cx.globals.data = data
    pytest.raises(BufferError, data.clear)
    assert cx.eval("local last = data[1] data = nil collectgarbage() return last") == 2
    data.clear()


@pytest.mark.parametrize(
    "lent",
    [
        "memoryview(data)",
        "pickle.PickleBuffer(memoryview(data))",
        "Exporter(data)",
        "(ctypes.c_char * 100).from_buffer(data)",
        "data",
    ],
)
def test_a_cycle_through_a_lent_buffer_is_collected(lent: str, run: Callable[[str], str]) -> None:
    program = f"""
        import ctypes, gc, pickle, trufa
        class Data(bytearray):
            pass
        class Exporter:
            def __init__(self, data):
                self.data, self.memory = data, bytearray(100)
            def __buffer__(self, flags):
                return memoryview(self.memory)
        for is_in_the_cycle in (False, True):
            data = Data(100)
            lent = {lent}
            owner = data if is_in_the_cycle else Data()
            owner.cx = trufa.Context()
            owner.cx.globals.data, owner.cx.globals.owner = lent, [owner]
            del owner, data, lent
            gc.collect()
            print(sum(isinstance(thing, (Data, trufa.Context)) for thing in gc.get_objects()))"""
    assert run(program).split() == ["0", "0"]


def test_a_lent_memoryview_keeps_its_memory(cx: Context) -> None:
    data = bytearray(b"\1\2")
    with memoryview(data) as view:
        cx.globals.data = view
    pytest.raises(BufferError, data.clear)
    assert cx.eval("local last = data[1] data = nil collectgarbage() return last") == 2
    data.clear()


def test_arrays_that_callbacks_make_do_not_pile_up(cx: Context) -> None:
    made: list[weakref.ref[Any]] = []

    def make() -> Any:
        fresh = np.empty(1 << 20)
        made.append(weakref.ref(fresh))
        return fresh

    cx.eval("for _ = 1, 200 do (...)() end", make)
    assert sum(reference() is not None for reference in made) < 20


@pytest.mark.parametrize("count", [2, 100_000])
def test_native_arrays_outlive_their_context(count: int) -> None:
    with Context() as cx:
        made = cx.eval(
            """local a = require('ffi').new('struct { char k; struct { double x; short s[2]; } in_[2]; }[?]', ...)
            a[#a - 1].in_[1].x = 2.5
            return a""",
            count,
        )
        records = np.asarray(made)
        records["k"][1] = 3
        assert made[1].k == 3
    del cx, made
    gc.collect()
    assert (records.shape, records.itemsize, records["in_"]["x"][-1, 1]) == ((count,), 40, 2.5)


def test_what_cannot_be_a_buffer(cx: Context) -> None:
    for declaration in ("struct { void *p; }", "struct { int a : 3; }", "union { int a; float b; }"):
        pytest.raises(TypeError, np.asarray, cx.eval("return require('ffi').new(...)", declaration))
    assert memoryview(cx.eval("return require('ffi').new('const int[2]', 5)")).readonly
    assert np.asarray(cx.eval("return { 1, 2 }")).tolist() == [1, 2]
    with cx.lend(np.zeros(4)[::2]) as view:
        pytest.raises(BufferError, array.array("d").frombytes, view)
    pytest.raises(trufa.ExpiredError, np.asarray, view)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize("order", "<>")
def test_loops_reach_lanes_and_threads(threads: int, step: int, order: str) -> None:
    cx = Context(threads=threads, gpu="auto")
    samples = np.zeros(400_000, np.dtype([("x", "f8"), ("root", "f8"), ("n", "i4")]).newbyteorder(order))
    samples["x"] = np.arange(len(samples))
    roots = cx.eval("""return function(a)
        for i = 0, #a - 1 do
          local s, x = a[i], a[i].x
          for _ = 1, 40 do x = math.sqrt(x + 2) end
          s.root = x
        end
      end""")
    for _ in range(6):
        roots(samples[::step])
        explanation = cx.explain()
    expected = samples["x"][::step].astype("f8")
    for _ in range(40):
        expected = np.sqrt(expected + 2)
    assert np.array_equal(samples["root"][::step], expected) and samples["root"].astype(bool).sum() == len(expected)
    assert ("script:2: vector" in explanation) == HAS_LANES, explanation
    assert ("threads" in explanation) == (HAS_LANES and threads > 1), explanation


VIEWS_OF_ARRAY = [lambda all: all, lambda all: all[1:], memoryview, np.lib.stride_tricks.as_strided]
VIEWS_OF_ARRAY.append(np.ctypeslib.as_ctypes)


@pytest.mark.parametrize("get_view", VIEWS_OF_ARRAY)
def test_a_lent_array_cannot_be_resized(cx: Context, get_view: Callable[[Any], Any]) -> None:
    array = np.zeros(4)
    with cx.lend(get_view(array)), pytest.raises(ValueError, match="cannot resize"):
        array.resize(1 << 20, refcheck=False)
    gc.collect()
    array.resize(8, refcheck=False)
    assert len(array) == 8


@pytest.mark.parametrize(
    "get_view",
    [
        lambda rows: rows,
        lambda rows: rows[1],
        lambda rows: ctypes.pointer(rows).contents,
        np.ctypeslib.as_array,
        (ctypes.c_int * 8).from_buffer,
    ],
)
def test_a_lent_ctypes_object_cannot_be_resized(cx: Context, get_view: Callable[[Any], Any]) -> None:
    rows = (ctypes.c_int * 8 * 2)()
    with cx.lend(get_view(rows)):
        with cx.lend(rows):
            pass
        with pytest.raises(ValueError, match="cannot be resized"):
            ctypes.resize(rows, 1 << 20)
    ctypes.resize(rows, 128)
    assert ctypes.sizeof(rows) == 128


def test_a_context_in_a_cycle_with_a_lent_ctypes_object_is_freed() -> None:
    class Record(ctypes.Structure):
        _fields_ = [("values", ctypes.c_int * 100)]

    record, context = Record(), Context()
    context.globals["record"], record.context = record, context
    reference = weakref.ref(record)
    del record, context
    gc.collect()
    assert reference() is None
