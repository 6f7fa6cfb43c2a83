"""What scripts can and cannot do with Python objects."""

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import heapq
import logging
import math
import operator
import os
import random
import string
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import trufa
from trufa import Context


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Player:
    name: str = "ada"
    score: int = 1
    thing: Any = None
    _password: str = "hunter2"

    def add(self, points: int) -> int:
        self.score += points
        return self.score

    @functools.cache  # noqa: B019
    def cached(self) -> int:
        return 4

    @classmethod
    def named(cls, name: str) -> "Player":
        return cls(name)

    @property
    def broken(self) -> Any:
        return self.thing.absent

    def moves(self) -> Iterator[str]:
        yield from "ab"

    def __add__(self, points: int) -> int:
        return self.score + points

    def __hash__(self) -> int:
        return id(self)


def test_members_and_methods(cx: Context) -> None:
    player = cx.globals.p = Player(thing=np.zeros(2))
    assert cx.eval("p.name = 'bob' p.thing[1] = 5 return p:add(2), p.add(3), p:cached(), p + 1") == (3, 6, 4, 7)
    assert (player.name, player.thing[1], cx.eval("return p:named('cy').name")) == ("bob", 5, "cy")
    assert cx.eval("local seen = { [p] = 1 } return seen[...], p", player) == (1, player)
    assert cx.globals.p is player and cx.eval("return ...", math.sqrt) is math.sqrt
    assert cx.eval("local names = {} for k in pairs(p) do names[#names + 1] = k end return table.concat(names)") == (
        "namescorething"
    )
    assert cx.eval("local all = '' for move in p:moves() do all = all .. move end return all") == "ab"
    with pytest.raises(trufa.UnknownIdentifierError, match="script:1: Python 'Player' has no public attribute 'nme'"):
        cx.eval("return p.nme")
    with pytest.raises(AttributeError, match="absent"):
        cx.eval("return p.broken")


def test_containers(cx: Context) -> None:
    items, names = [3, 1], {"a": 1, "items": 2}
    source = """
        local items, names, seen = ...
        items[0] = 2 items:append(#items + names.items) names.a, names.b = nil, names.absent or 7
        for i, item in ipairs(items) do seen:add(10 * i + item) end
        for key in pairs(names) do names[key] = names[key] + 1 end"""
    cx.eval(source, items, names, seen := set[int]())
    assert (items, names, seen) == ([2, 1, 4], {"items": 3, "b": 8}, {2, 11, 24})
    pytest.raises(IndexError, cx.eval, "return (...)[-1]", items)
    pytest.raises(TypeError, cx.eval, "(...)[0] = 1", (0,))


@pytest.mark.parametrize(
    "source",
    [
        "queue:append(queue:copy())",
        "queue.appendleft(groups)",
        "queue[0] = queue",
        "queue:extend { queue:copy() }",
        "items:append(queue) queue:extend(items)",
        "groups.inner = groups",
    ],
)
def test_containers_that_python_frees_by_recursion_do_not_nest(cx: Context, source: str) -> None:
    queue, groups = collections.deque([1]), collections.defaultdict(list)
    cx.globals.queue, cx.globals.groups, cx.globals.items = queue, groups, []
    with pytest.raises(trufa.UnsupportedTypeError, match="may not put"):
        cx.eval(source)
    cx.eval("queue:append(2) queue:extend { 3 } queue:extend(queue) groups.queue = queue")
    assert (list(queue), groups) == ([1, 2, 3] * 2, {"queue": queue})


@pytest.mark.parametrize(
    ("make", "link"),
    [
        ("list", "outer:append(inner)"),
        ("dict", "outer.inner = inner"),
        ("OrderedDict", "outer.inner = inner"),
        ("SimpleNamespace", "outer.inner = inner"),
        ("deque", "outer:append(inner.append)"),
        ("deque", "outer:append((pairs(inner)))"),
        ("set", "outer:add(inner.add)"),
        ("type('Queue', (deque,), {})", "outer:append(inner)"),
    ],
)
def test_other_chains_are_freed(make: str, link: str, run: Callable[[str], str]) -> None:
    program = f"""
        import sys, threading, trufa
        from collections import OrderedDict, deque
        from types import SimpleNamespace
        def job():
            with trufa.Context() as cx:
                print(cx.eval('''
                    local make = ...
                    local inner = make()
                    for _ = 1, 30000 do local outer = make() {link} inner = outer end
                    return "built"''', {make}))
        # Python 3.13 alone goes thousands of levels deep before it starts its loop.
        threading.stack_size(2 << 20 if sys.version_info[:2] == (3, 13) else 256 << 10)
        threading.Thread(target=job).start()"""
    assert run(program) == "built"


def test_functions_and_values_from_libraries(cx: Context) -> None:
    assert cx.eval("local f = ... return type(f), f(7, 2)", divmod) == ("function", 3, 1)
    assert cx.eval("local t = { 2, 3, 1 } table.sort(t, ...) return t[1]", operator.gt) == 3
    assert cx.eval("return (...).sqrt(9)", {"sqrt": math.sqrt}) == 3
    assert cx.eval("return (...).RED.name, (...).RED == (...).RED", Colour) == ("RED", True)
    assert cx.eval("return (...):isoformat(), (...).year", datetime.date(2020, 1, 2)) == ("2020-01-02", 2020)
    assert cx.eval("return tostring(... * 2)", decimal.Decimal("1.10")) == "2.20"
    assert cx.eval("return (...).y", collections.namedtuple("Point", "x y")(1, 2)) == 2


class Log(logging.FileHandler):
    lines: int


class Runner(weakref.finalize):
    pass


class Name(str):
    pass


class Local(threading.local):
    pass


def test_a_subclass_does_not_expose_what_it_inherits(cx: Context, tmp_path: Path) -> None:
    cx.globals.path, log = str(tmp_path / "made"), Log(tmp_path / "log", delay=True)
    runner = Runner(log, (tmp_path / "ran").touch)
    refused = [
        (Log, "p.thing(path, 'w')"),
        (functools.partial(Log), "p.thing(path, 'w')"),
        (types.MethodType(Log, tmp_path / "bound"), "p.thing('w')"),
        (Name, "return p.thing(p)"),
        (runner, "p.thing()"),
        (log, "p.thing.baseFilename = path"),
        (Local(), "p.thing.x = 1"),
    ]
    for thing, source in refused:
        cx.globals.p = Player(thing=thing)
        pytest.raises((trufa.UnsupportedTypeError, trufa.UnsupportedMessageError), cx.eval, source)
    assert runner.detach() and list(tmp_path.iterdir()) == [] and log.baseFilename == str(tmp_path / "log")
    cx.eval("(...).lines = 3", log)
    assert log.lines == 3


def test_the_hosts_own_constructors_can_be_called(cx: Context, tmp_path: Path) -> None:
    class Failure(ValueError):
        pass

    class Stack(list[int]):
        def __init__(self, first: int) -> None:
            super().__init__([first])

    class Point(typing.NamedTuple):
        x: int

    source = "return (...).thing(7)"
    made = [cx.eval(source, Player(thing=thing)) for thing in (Player, Failure, Stack, Point, functools.cache(Point))]
    assert (made[0].name, made[1].args, *made[2:]) == (7, (7,), [7], (7,), (7,))
    for exposed in (Log, "logging"):
        trusting = Context(expose=[exposed])
        log = trusting.eval("local p, path = ... return p.thing(path)", Player(thing=Log), tmp_path / "log")
        log.close()
        assert log.baseFilename == str(tmp_path / "log")


@pytest.mark.parametrize(
    ("wrap", "reach"),
    [
        (np.lib.Arrayterator, "row = thing.var[0]"),
        (lambda rows: argparse.Namespace(row=rows[0]), "for _, value in pairs(thing) do row = value end"),
        (np.lib.Arrayterator, "for _, value in pairs(thing) do row = value[0] end"),
        (type("Blocks", (np.lib.Arrayterator,), {}), "row = thing.var[0]"),
        (lambda rows: collections.ChainMap({"row": rows[0]}), "row = thing.row"),
        (lambda rows: collections.ChainMap({"row": rows[0]}), "for _, value in pairs(thing) do row = value end"),
        (lambda rows: heapq.merge(rows), "row = thing()"),
        (lambda rows: np.nditer(rows, ["external_loop"], ["readwrite"]), "row = thing()"),
    ],
)
def test_a_librarys_buffers_are_read_only(cx: Context, wrap: Callable[[Any], Any], reach: str) -> None:
    rows = np.array([[1.0, 2.0]])
    cx.globals.thing = wrap(rows)
    assert cx.eval(f"{reach} return row[1]") == 2
    with pytest.raises(trufa.Error, match="read-only"):
        cx.eval("row[0] = 9")
    assert rows.tolist() == [[1, 2]] and memoryview(cx.globals.row).readonly


def test_which_buffers_stay_writable(cx: Context) -> None:
    row = np.zeros(1)
    things = [Player(thing=row), types.SimpleNamespace(thing=row), {"thing": row}, [row], (row,), iter([row])]
    things += [(item for item in [row]), collections.namedtuple("Pair", "thing")(row), collections.deque([row])]
    source = "for _, row in pairs(...) do if type(row) == 'cdata' then row[0] = row[0] + 1 end end"
    for thing in things:
        cx.eval(source, thing)
    Context(expose=["numpy"]).eval("local row = (...).var row[0] = row[0] + 1", np.lib.Arrayterator(row))
    assert row[0] == len(things) + 1
    with pytest.raises(trufa.UnsupportedTypeError, match="a library's buffers"):
        cx.eval("local items, rows = ... items:extend(rows)", [], heapq.merge([row]))


def test_a_library_can_be_exposed() -> None:
    source = "return (...):randint(3, 3)"
    pytest.raises(trufa.UnsupportedTypeError, Context().eval, source, random.Random())
    for exposed in (random.Random, "random"):
        assert Context(expose=[exposed]).eval(source, random.Random()) == 3


def failure() -> BaseException:
    try:
        raise ValueError
    except ValueError as error:
        return error


INTERPRETER = [os, sys._getframe(), failure.__code__, failure().__traceback__, globals(), vars(Player), sys.modules]
INTERPRETER += [eval, getattr, type, __import__, "{0._password}".format, str.format, functools.partial(exec)]
INTERPRETER += [operator.attrgetter, weakref.proxy(os), __builtins__]


@pytest.mark.parametrize("thing", INTERPRETER, ids=lambda thing: type(thing).__name__)
def test_the_interpreter_is_out_of_reach_by_every_route(cx: Context, thing: object) -> None:
    routes = [
        ("", thing),
        ("return (...).thing", Player(thing=thing)),
        ("return (...)[0]", [thing]),
        ("return (...).key", {"key": thing}),
        ("return (...)()", lambda: thing),
        ("return (...):pop()", [thing]),
        ("for _ in pairs(...) do end", iter([thing])),
    ]
    for source, argument in routes:
        with pytest.raises(trufa.UnsupportedTypeError, match="leads to the interpreter"):
            cx.eval(source, argument)
    assert cx.eval("for name in pairs(...) do if name == 'thing' then return name end end", Player(thing=thing)) is None


@pytest.mark.parametrize(
    ("thing", "source"),
    [
        (None, "return p._password"),
        (None, "return p.__class__"),
        (None, "return p.__dict__"),
        (None, "p._password = ''"),
        (None, "p.__class__ = p"),
        (None, "p.add = print"),
        (None, "return p.add.__globals__"),
        (None, "return p.add.__self__"),
        (None, "return p:moves().gi_frame"),
        (None, "return p:moves().gi_code"),
        (None, "return p:moves():throw(p)"),
        (None, "return '%r' % p"),
        (None, "return p.name:format_map(p)"),
        (None, "return require('ffi').string(p, 8)"),
        (None, "return require('ffi').cast('char *', p)[0]"),
        (None, "return require('ffi').new(require('ffi').typeof(p))"),
        (None, "return require('ffi').cast(require('ffi').typeof('$ *', p), require('ffi').new('char[64]')).name"),
        (Player, "return p.thing.mro"),
        (Colour, "return p.thing.mro()"),
        (failure, "return p.thing.__globals__"),
        (failure(), "return p.thing.__traceback__"),
        (open, "return p.thing"),
        (functools.partial(os.getenv), "return p.thing"),
        (operator.attrgetter("_password"), "return p.thing(p)"),
        (string.Formatter(), "return p.thing:format('{0._password}', p)"),
        (collections.UserString("{0._password}"), "return p.thing:format(p)"),
        (collections.UserString("%r"), "return p.thing % p"),
        (fractions.Fraction(3), "return p.thing ^ 1000000000"),
        (Path("absent"), "return p.thing:read_text()"),
        (logging.getLogger("sandbox"), "return p.thing:findCaller(true)"),
        (logging.getLogger("sandbox"), "p.thing.disabled = true"),
        (os.environ, "p.thing.TRUFA_TEST = '1'"),
        (collections.defaultdict(int), "return p.thing.default_factory()"),
        (types.SimpleNamespace(run=os.getcwd), "return p.thing.run()"),
        (np.dtype("i4"), "return p.thing.type(1)"),
        (np.random.default_rng(), "return p.thing.bit_generator.ctypes.next_double"),
        (np.zeros(1), "return p.thing:tofile('absent')"),
        (Context(), "return p.thing:eval('return 1')"),
        ([], "return p.thing:index(p)"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_what_is_refused(cx: Context, thing: object, source: str) -> None:
    cx.globals.p = Player(thing=thing)
    with pytest.raises(trufa.Error) as caught:
        cx.eval(source)
    assert "hunter2" not in str(caught.value) and not isinstance(caught.value, trufa.ScriptSyntaxError)


def test_text_shows_nothing_private(cx: Context) -> None:
    assert cx.eval("local a, b = ... return tostring(a), ('%s'):format(b)", Player(), [Player()]) == (
        "<Player>",
        "<list>",
    )
    assert cx.eval("return getmetatable(...)", Player()) == "ffi"


def fail(exception: Exception) -> None:
    raise exception


class Declined(Exception):
    def __str__(self) -> str:
        return f"{self.args[0].name} was declined"


@pytest.mark.parametrize(
    ("act", "shown"),
    [
        (lambda player: {}[player], "KeyError"),
        (lambda player: [].index(player), "ValueError"),
        (lambda player: Colour(player), "ValueError"),
        (lambda player: fail(ValueError("unknown", player)), "ValueError"),
        (lambda player: fail(ValueError([player])), "ValueError"),
        (lambda player: fail(OSError(2, "absent", player)), "FileNotFoundError"),
        (lambda player: Context().table()[player], "InvalidIndexError"),
        (lambda player: fail(KeyError(player.name)), "KeyError: 'ada'"),
        (lambda player: fail(ValueError(f"{player.name} is out")), "ValueError: ada is out"),
        (lambda player: fail(Declined(player)), "Declined: ada was declined"),
        (lambda player: Context().eval("error('inner', 0)"), "ScriptError: inner"),
    ],
)
def test_a_caught_exception_shows_nothing_private(cx: Context, act: Callable[[Player], Any], shown: str) -> None:
    assert cx.eval("return tostring(select(2, pcall(...)))", act, Player()) == shown


@pytest.mark.parametrize(
    "route",
    [
        "holder.default[0]",
        "holder.default[1].key[0]",
        "holder.default[2].buffer",
        "holder.default:copy()[0]",
        "holder.default[1].key:pop()",
        "select(2, pairs(holder.default)())",
        "(function() own:append(holder.default) return own[0][0] end)()",
        "(function() own:extend(holder.default[3]) return own[0][0] end)()",
    ],
)
def test_a_buffer_in_a_librarys_container_is_read_only(cx: Context, route: str) -> None:
    buffer = bytearray(1)
    parts = [buffer, {"key": [buffer]}, types.SimpleNamespace(buffer=buffer), [(buffer,)]]
    holder = argparse.Namespace(default=parts)
    with pytest.raises(trufa.Error, match="read-only"):
        cx.eval(f"local holder, own = ... local found = {route} assert(found[0] == 0) found[0] = 1", holder, [])
    assert buffer == b"\0"
    cx.eval("(...)[0][0] = 1", parts)
    assert buffer == b"\1"
