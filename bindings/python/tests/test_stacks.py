"""Python code that a script causes runs on its thread's own stack, where greenlets may take turns."""

import gc
import itertools
import json
import sys
import types
from collections.abc import Callable

import pytest
from greenlet import GreenletExit, getcurrent, greenlet
from trufa import Context

Run = Callable[[str], str]

# Each calls `act` once from a script, in another way.
ROUTES = {
    "function": "act()",
    "coroutine": "coroutine.wrap(function() act() end)()",
    "deep": "local function down(n) if n == 0 then act() else down(n - 1) end end down(50000)",
    "nested": "relay(function() coroutine.wrap(relay)(function() act() end) end)",
    "property": "local _ = actor.acted",
    "print": "print()",
    "__del__": "guest() collectgarbage() relay(os.clock)",
    "__gc": "setmetatable({}, { __gc = function() act() end }) collectgarbage()",
    "__tostring": "pcall(relay, function() error(setmetatable({}, { __tostring = function() act() end })) end)",
}


def context_for(act: Callable[[], object]) -> Context:
    cx = Context()
    cx.globals.act, cx.globals.relay = lambda: act(), lambda function: function()
    cx.globals.actor = type("Actor", (), {"acted": property(lambda _: act())})()
    cx.globals.guest = type("Guest", (), {"__del__": lambda _: act()})
    return cx


def is_on_the_main_stack() -> bool:
    with open("/proc/thread-self/syscall") as call, open("/proc/self/maps") as maps:
        pointer = int(call.read().split()[-2], 16)
        low, high = next(line for line in maps if "[stack]" in line).split()[0].split("-")
    return int(low, 16) <= pointer < int(high, 16)


@pytest.mark.parametrize("route", ROUTES)
def test_python_runs_on_its_own_stack(route: str, monkeypatch: pytest.MonkeyPatch) -> None:
    seen: list[bool] = []

    def act(*_: object) -> None:
        seen.append(is_on_the_main_stack())
        pytest.raises(RecursionError, json.loads, "[" * 1_000_000)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", types.SimpleNamespace(write=act))
        context_for(act).eval(ROUTES[route])
    assert seen == [True]


@pytest.mark.parametrize("route", ROUTES)
def test_greenlets_take_turns_in_any_order(route: str, monkeypatch: pytest.MonkeyPatch) -> None:
    main = getcurrent()

    def act(*_: object) -> None:
        main.switch("paused")

    def job(number: int) -> int:
        cx, source = context_for(act), f"{ROUTES[route]} {ROUTES[route]} return ... * 10"
        # PyO3 counts a method's call, and not a quick one.
        return cx.eval(source, number) if number % 2 else cx.load(source).__call__(number)

    for order in itertools.permutations(range(3)):
        jobs = [greenlet(job) for _ in order]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", types.SimpleNamespace(write=act))
            steps = [jobs[number].switch(number) for number in [0, 1, 2, *order, *order]]
        assert steps == ["paused"] * 6 + [10 * number for number in order]


def test_another_greenlet_cannot_enter_a_call_in_progress(cx: Context) -> None:
    def intrude() -> None:
        with pytest.raises(RuntimeError, match="another greenlet is in the middle of a call"):
            cx.eval("")

    paused = greenlet(lambda: cx.eval("return (...)()", lambda: getcurrent().parent.switch() + cx.eval("return 1")))
    paused.switch()
    intrude()
    assert paused.switch(2) == 3
    assert cx.eval("(...)() return 4", lambda: greenlet(intrude).switch()) == 4


def test_greenlets_may_be_imported_during_a_call(run: Run) -> None:
    program = """
        import trufa
        cx = trufa.Context()
        def callback():
            from greenlet import greenlet
            try:
                greenlet(cx.eval).switch("")
            except RuntimeError:
                return cx.eval("return 1")
        print(cx.eval("return (...)()", callback))"""
    assert run(program) == "1"


def test_killing_a_greenlet_ends_its_script(cx: Context) -> None:
    paused = greenlet(cx.eval)
    paused.switch("while true do pcall(...) end", getcurrent().switch)
    assert isinstance(paused.throw(), GreenletExit) and cx.eval("return 1") == 1


def test_ctrl_c_stops_only_the_calls_in_progress(run: Run) -> None:
    program = """
        import signal, trufa
        from greenlet import getcurrent, greenlet
        signal.signal(signal.SIGINT, lambda *_: None)
        def start(rest):
            job = greenlet(trufa.Context().eval)
            job.switch("(...)() " + rest, getcurrent().switch)
            return job
        first, second = start("return 1"), start("while true do end")
        print(first.switch())
        signal.raise_signal(signal.SIGINT)
        print(start("for _ = 1, 1e6 do end return 3").switch())
        try:
            second.switch()
        except trufa.ScriptInterruptedError:
            print("stopped")"""
    assert run(program).split() == ["1", "3", "stopped"]


def test_recursion_across_the_two_fits_a_small_thread(run: Run) -> None:
    program = """
        import threading, trufa
        def job():
            try:
                trufa.Context().eval("local relay = ... local function f() relay(f) end f()", lambda f: f())
            except trufa.ScriptError as error:
                print("C stack overflow" in str(error))
        threading.stack_size(256 << 10)
        threading.Thread(target=job).start()"""
    assert run(program) == "True"


def test_a_context_that_is_dropped_runs_its_finalizers_once() -> None:
    seen: list[bool] = []
    source = "local act = ... kept = setmetatable({}, { __gc = function() act() end })"
    Context(allow=["files"]).eval(source, lambda: seen.append(is_on_the_main_stack()))
    gc.collect()
    assert seen == [True]
