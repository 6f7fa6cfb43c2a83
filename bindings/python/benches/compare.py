"""Times the package beside lupa and Numba, by turns, and checks that the results agree.

Each figure is the best of several runs, in this thread's CPU time. The first result is timed by the clock, in a new
process. A ratio above 1 means that Trufa is faster.
"""

import re
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lupa.lua54
import numpy as np
import trufa
import twins

WORKLOADS = Path(__file__).parents[3] / "benches" / "workloads"
RANDOM = np.random.default_rng(1)


def by_turns(runs: int, *timers: Callable[[], float]) -> list[float]:
    return [min(times) for times in zip(*([timer() for timer in timers] for _ in range(runs)))]


def report(what: str, ours: float, theirs: float, unit: str) -> float:
    print(f"{what:40} {ours:9.1f} {unit} {theirs:9.1f} {unit} {theirs / ours:6.1f}x", flush=True)
    return theirs / ours


class Probe:
    def __init__(self) -> None:
        self.speed = 2.5


def against_lupa() -> None:
    source = """return { speed = 2.5 }, function(a, b) return a + b end,
        function(object) for _ = 1, 1000 do local _ = object.speed end end,
        function(f) for i = 1, 1000 do f(i) end end"""
    runtimes = [trufa.Context().eval(source), lupa.lua54.LuaRuntime().execute(source)]
    names = [dict(zip(["table", "add", "read", "call"], values), probe=Probe()) for values in runtimes]
    cases = [
        ("Python reads a table's member", "table.speed", 1),
        ("Python calls a script's function", "add(1, 2)", 1),
        ("a script reads a Python attribute", "read(probe)", 1000),
        ("a script calls a Python function", "call(abs)", 1000),
    ]
    print(f"{'':40} {'Trufa':>12} {'lupa':>12}")
    for what, statement, operations in cases:
        timers = [timeit.Timer(statement, timer=time.thread_time, globals=scope) for scope in names]
        ours, theirs = by_turns(40, *(lambda timer=timer: timer.timeit(20_000 // operations) for timer in timers))  # type: ignore[misc]
        report(what, ours / 20e-6, theirs / 20e-6, "ns")


def records(count: int, **fields: tuple[str, float, float]) -> Any:
    """An aligned structured array. Each field has a type, and a range for its random values."""
    made = np.zeros(count, np.dtype([(name, field[0]) for name, field in fields.items()], align=True))
    for name, (kind, low, high) in fields.items():
        is_float = kind.startswith("f")
        made[name] = RANDOM.uniform(low, high, count) if is_float else RANDOM.integers(int(low), int(high) + 1, count)
    return made


def jobs() -> dict[str, tuple[Any, Callable[[Any, Any], Any]]]:
    """Each workload's data at its usual size, and some rounds of its loop."""
    place, zero, byte = ("f8", -10, 10), ("f8", 0, 0), ("u1", 0, 255)
    bodies = records(2003, x=place, y=place, z=place, vx=zero, vy=zero, vz=zero, mass=("f8", 0.1, 1))
    price, years, vol = ("f8", 50, 150), ("f8", 0.1, 3), ("f8", 0.1, 0.6)
    options = records(50_001, spot=price, strike=price, years=years, vol=vol, price=zero, is_call=("?", 0, 1))
    samples = records(1001 * 1001, re=zero, im=zero, steps=("i4", 0, 0))
    row, column = np.divmod(np.arange(len(samples)), 1001)
    samples["re"], samples["im"] = -2 + 2.6 * column / 1001, -1.3 + 2.6 * row / 1001
    whole = {
        "ship_day": ("i4", 0, 2555),
        "cents": ("i4", 100, 1e6),
        "quantity": ("i2", 1, 50),
        "discount": ("u1", 0, 10),
    }
    lines = records(1_000_000, **whole, region=("u1", 0, 0), weight=("f4", 0, 500))
    canvas, *layers = (records(640 * 360, r=byte, g=byte, b=byte, a=byte) for _ in range(4))
    return {
        "gravity": (bodies, lambda loop, a: [loop(a, len(a), 0.01) for _ in range(5)]),
        "options": (options, lambda loop, a: [loop(a, len(a), 0.01 + turn * 0.0001) for turn in range(40)]),
        "escape": (samples, lambda loop, a: loop(a, len(a), 1500)),
        "orders": (lines, lambda loop, a: [loop(a, len(a), query * 100, query % 9 + 1) for query in range(20)]),
        "blend": (canvas, lambda loop, a: [loop(a, layers[frame % 3], len(a), 2 * frame) for frame in range(100)]),
    }


def loop_of(workload: str) -> str:
    """A workload's functions without its main program, as source that returns the last one."""
    text = (WORKLOADS / f"{workload}.lua").read_text()
    functions = list(re.finditer(r"^local function (\w+).*?^end$", text, re.MULTILINE | re.DOTALL))
    return "\n".join(["local bit = require 'bit'", *(found[0] for found in functions), f"return {functions[-1][1]}"])


def time_workload(name: str, data: Any, run: Callable[[Any, Any], Any]) -> float:
    cx = trufa.Context()
    loops, copies = [cx.eval(loop_of(name), name=name), getattr(twins, name)], [data.copy(), data.copy()]
    results = [run(loop, copy) for loop, copy in zip(loops, copies)]
    # Each has its own `exp` and `log`.
    agree = np.allclose if name == "options" else np.array_equal
    assert results[0] == results[1] and all(agree(copies[0][key], copies[1][key]) for key in data.dtype.names), name

    def timer(side: int) -> Callable[[], float]:
        return lambda: timeit.timeit(lambda: run(loops[side], copies[side]), timer=time.thread_time, number=1)

    ours, theirs = by_turns(5, timer(0), timer(1))
    return report(f"{name} ({'vector' if ': vector' in cx.explain() else 'scalar'})", 1e3 * ours, 1e3 * theirs, "ms")


FIRST_RESULT = """
import time, numpy as np
particles = np.ones(10_000, [("x", "f8"), ("speed", "f4")])
start = time.perf_counter()
{}
move(particles, 0.5)
print(time.perf_counter() - start)
assert particles["x"][-1] == 1.5"""
FIRST_IN_TRUFA = """
import trufa
move = trufa.Context().eval("return function(a, dt) for i = 0, #a - 1 do a[i].x = a[i].x + a[i].speed * dt end end")"""
FIRST_IN_NUMBA = """
import numba
@numba.njit
def move(a, dt):
    for i in range(len(a)):
        a[i].x += a[i].speed * dt"""


def against_numba() -> None:
    print(f"{'':40} {'Trufa':>12} {'Numba':>12}")
    ratios = [time_workload(name, *job) for name, job in jobs().items()]
    print(f"{'geometric mean':66} {statistics.geometric_mean(ratios):6.1f}x")

    def timer(program: str) -> Callable[[], float]:
        return lambda: float(subprocess.check_output([sys.executable, "-c", FIRST_RESULT.format(program)]))

    ours, theirs = by_turns(5, timer(FIRST_IN_TRUFA), timer(FIRST_IN_NUMBA))
    report("from import to the first result", 1e3 * ours, 1e3 * theirs, "ms")


if __name__ == "__main__":
    against_lupa()
    against_numba()
