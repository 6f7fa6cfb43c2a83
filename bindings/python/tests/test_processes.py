"""Threads, signals, fork, and scripts that travel."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import trufa
from trufa import Context, Script

SPIN = "while true do pcall(function() while true do end end) end"
JOB = """
    local job = {}
    function job.total(orders)
      local total = 0
      for i = 0, #orders - 1 do total = total + orders[i].cents * orders[i].quantity end
      return { total = total, counts = require('ffi').new('int[1]', #orders) }
    end
    function job.fail() error 'no orders' end
    return job"""


def orders(seed: int) -> np.ndarray:
    made = np.zeros(50_000, [("cents", "i4"), ("quantity", "u1")])
    made["cents"], made["quantity"] = np.arange(len(made)) + seed, 3
    return made


def check_totals(results: list[dict[str, object]]) -> None:
    assert [result["total"] for result in results] == [3 * int(orders(seed)["cents"].sum()) for seed in range(4)]
    assert all(np.array_equal(result["counts"], [50_000]) for result in results)


def test_other_threads_run_meanwhile_and_can_interrupt(cx: Context) -> None:
    started = np.zeros(1)

    def stop() -> None:
        while not started[0]:
            pass
        cx.interrupt()

    threading.Thread(target=stop).start()
    pytest.raises(trufa.ScriptInterruptedError, cx.eval, "(...)[0] = 1 " + SPIN, started)
    assert cx.eval("return 1") == 1


@pytest.mark.parametrize(
    "use",
    [
        "table.x = 'x' * 1000",
        "table[count] = count",
        "cx.table()",
        "table.x = lambda: 0",
        "table.x = object()",
        "table.x = bytearray(1 << 20)",
        "cx.add_module('module', count)",
    ],
)
def test_a_finalizer_that_python_sets_off_can_be_interrupted(use: str, run: Callable[[str], str]) -> None:
    program = f"""
        import threading, time, trufa
        cx, started = trufa.Context(), bytearray(1)
        cx.globals.started = started
        table = cx.eval("return {{ setmetatable({{}}, {{ __gc = function() started[0] = 1 {SPIN} end }}) }}")
        table[1] = None
        def stop():
            while not started[0]:
                time.sleep(0.001)
            cx.interrupt()
        threading.Thread(target=stop, daemon=True).start()
        try:
            for count in range(2, 1_000_000):
                {use}
        except trufa.ScriptInterruptedError:
            print(cx.eval("return 1"))"""
    assert run(program) == "1"


def test_threads_take_turns_with_a_context(cx: Context) -> None:
    add = cx.eval("count = 0 return function(step) local old = count count = old + step() end")
    one = cx.eval("return function() return 1 end")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [add(lambda: one()) for _ in range(200)], range(8)))
    assert cx.globals.count == 1600


@pytest.mark.parametrize(
    ("prepare", "expected"),
    [
        ("", "KeyboardInterrupt"),
        ("cx.eval(''); signal.signal(signal.SIGINT, signal.default_int_handler)", "KeyboardInterrupt"),
        ("signal.signal(signal.SIGINT, lambda *_: None)", "ScriptInterruptedError"),
        ("inner = spin; spin = lambda: cx.eval('while true do pcall(...) end', inner)", "KeyboardInterrupt"),
        ("# gevent", "KeyboardInterrupt"),
    ],
)
def test_ctrl_c(prepare: str, expected: str) -> None:
    program = f"""
{"from gevent import monkey; monkey.patch_all()" if "gevent" in prepare else ""}
import signal, trufa
signal.signal(signal.SIGINT, signal.default_int_handler)
cx = trufa.Context()
spin = cx.load("print 'spinning' {SPIN}")
{prepare}
try:
    spin()
except BaseException as error:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print(type(error).__name__, "Lua stack" in error.__notes__[0], cx.eval("return 1"))
"""
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "spinning\n"
            # A key that is pressed just after `signal.signal` is only noted, so press it until the script stops.
            for _ in range(100):
                try:
                    assert child.wait(0.3) == 0
                    break
                except subprocess.TimeoutExpired:
                    child.send_signal(signal.SIGINT)
        finally:
            child.kill()
        assert child.stdout.read() == f"{expected} True 1\n"


@pytest.mark.parametrize("step", ["started.set", "lambda: (started.set(), time.sleep(0.001)) and None"])
def test_python_can_exit_while_a_daemon_runs_a_script(step: str) -> None:
    program = f"""
import sys, threading, time, trufa
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
# Its finalizer gives up the GIL once Python has begun to end its daemons.
sys.slow = Slow()
started = threading.Event()
threading.Thread(target=trufa.Context().eval, args=("while true do (...)() end", {step}), daemon=True).start()
started.wait()"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_of_fork_has_a_compiler_threads_and_timeouts() -> None:
    source = "local a = ... for i = 0, #a - 1 do local x = i for _ = 1, 50 do x = math.sqrt(x) end a[i] = x end"
    cx, busy, entered, done = Context(threads=2, timeout=60), Context(), threading.Event(), threading.Event()
    cx.eval(source, np.zeros(200_000))
    user = threading.Thread(target=busy.eval, args=("local enter, wait = ... enter() wait()", entered.set, done.wait))
    user.start()
    entered.wait()
    if (child := os.fork()) == 0:
        status = 1
        try:
            cx.eval(source, np.zeros(200_000), name="child")
            assert "child:1" in cx.explain()
            cx.timeout = 0.01
            pytest.raises(TimeoutError, cx.eval, SPIN)
            pytest.raises(RuntimeError, busy.eval, "")
            status = 0
        finally:
            os._exit(status)
    done.set()
    user.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_script_pickles_as_its_source(tmp_path: Path) -> None:
    (tmp_path / "count.lua").write_text("#!lua\nlocal n = 0 return function() n = n + 1 return n end")
    script = Script.from_file(tmp_path / "count.lua", timeout=5, allow=["files"])
    assert b"n = n + 1" in pickle.dumps(script)
    assert (script(), pickle.loads(pickle.dumps(script))()) == (1, 2)
    pytest.raises(trufa.ScriptSyntaxError, Script, "return (")
    pytest.raises(TypeError, Script("return 1"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(method: str) -> None:
    job = Script(JOB, "job.lua")
    job.get_member("total")(orders(0))
    with multiprocessing.get_context(method).Pool(2) as pool:
        check_totals(pool.map(job.get_member("total"), map(orders, range(4))))
        with pytest.raises(trufa.ScriptError, match="job.lua:8: no orders"):
            pool.apply(job.get_member("fail"))


def test_dask() -> None:
    from distributed import Client, LocalCluster

    job = Script(JOB, "job.lua")
    cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        chunks = client.scatter([orders(seed) for seed in range(4)])
        check_totals(client.gather(client.map(job.get_member("total"), chunks)))
        with pytest.raises(trufa.ScriptError, match="no orders") as caught:
            client.submit(job.get_member("fail")).result()
        assert "job.lua:8" in caught.value.traceback


def test_import_is_refused_without_the_gil(run: Callable[[str], str]) -> None:
    program = """
        import sys, types
        names = (name for name in dir(sys.flags) if not name.startswith("_"))
        sys.flags = types.SimpleNamespace(**{name: getattr(sys.flags, name) for name in names} | {"gil": 0})
        try:
            import trufa
        except ImportError as error:
            print(error)
    """
    assert run(program).startswith("trufa needs the GIL")
