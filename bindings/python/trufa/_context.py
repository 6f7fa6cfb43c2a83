"""Contexts, and copies between Python's containers and tables."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NoReturn, Self

from ._sandbox import Sandbox
from ._trufa import Copier, Heap, Value, kind_of

Grant = Literal["files", "processes", "binary_chunks", "debug", "native_access"]


class Context(Heap):
    """One Lua heap. It is a sandbox unless `allow` says otherwise. Threads take turns with it."""

    __module__ = "trufa"

    def __new__(
        cls,
        *,
        timeout: float | None = None,
        memory_limit: int | None = None,
        threads: int = 1,
        tier: Literal["vector", "scalar", "interpreter"] = "vector",
        gpu: Literal["off", "auto", "always"] = "off",
        allow: Iterable[Grant] = (),
        expose: Iterable[type | str] = (),
    ) -> Self:
        """
        Args:
            timeout: The seconds that each call from Python may take.
            memory_limit: The bytes that scripts may use. By default a quarter of what the process may use.
            threads: How many threads one loop may use.
            tier: The highest tier.
            gpu: When loops run on an NVIDIA GPU. With "always", there must be one.
            allow: What scripts may reach. With "debug" or "native_access" they can crash the process.
            expose: Library classes and packages whose public methods scripts may call, as they may the host's own.
        """
        if threads < 1 or (memory_limit is not None and memory_limit < 0):
            raise ValueError("threads must be at least 1, and memory_limit at least 0")
        if isinstance(allow, str) or isinstance(expose, str):
            raise TypeError("allow and expose take lists")
        sandbox = Sandbox(sys._getframe(1).f_globals.get("__name__", "__main__"), expose)
        self = super().__new__(cls, sandbox, list(allow), tier, threads, gpu)
        if memory_limit is not None:
            self.memory_limit = memory_limit
        self.timeout = timeout
        return self

    def eval(self, source: str | bytes, *arguments: Any, name: str = "script") -> Any:
        """Runs Lua source, with `arguments` as its `...`. No result is `None`, and several are a tuple."""
        return self.load(source, name)(*arguments)

    def table(self, data: Mapping[Any, Any] | list[Any] | tuple[Any, ...] = ()) -> Value:
        """A new table with a copy of `data`, and of the dicts, lists and tuples in it. Sequences start at 1."""
        if not isinstance(data, Mapping | list | tuple):
            raise TypeError("a table is made from a mapping, a list or a tuple")
        tables = {id(data): (data, self._new_table())}
        pending = [tables[id(data)]]
        while pending:
            source, table = pending.pop()
            for key, item in source.items() if isinstance(source, Mapping) else enumerate(source, 1):
                if type(item) in (dict, list, tuple):
                    if id(item) not in tables:
                        tables[id(item)] = (item, self._new_table())
                        pending.append(tables[id(item)])
                    item = tables[id(item)][1]
                table[key] = item
        return tables[id(data)][1]

    @contextlib.contextmanager
    def lend(self, buffer: Any) -> Iterator[Value]:
        """Lends a buffer in place for a `with` block, over any number of calls. Afterwards its views have expired."""
        view = self._lend(buffer)
        try:
            yield view
        finally:
            self._end_loan(view)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._finalize()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Context cannot be pickled; send a trufa.Script instead")


def to_python(value: Any) -> Any:
    """Plain Python data for a script's value.

    A table is copied: to a list if its keys are 1 to n, and otherwise to a dict. Native data becomes a NumPy array over
    the same memory, or a `memoryview` if NumPy is not installed. Anything else stays as it is.
    """
    copier = Copier()
    copies: dict[Value, Any] = {}
    pending: list[tuple[Any, list[tuple[Any, Any]]]] = []

    def convert(item: Any) -> Any:
        kind = kind_of(item) if isinstance(item, Value) else None
        if kind == "cdata":
            return _as_array(memoryview(item))
        if kind != "table":
            return item
        if item not in copies:
            entries = copier.entries(item)
            is_list = entries and all(type(key) is int and 1 <= key <= len(entries) for key, _ in entries)
            copies[item] = [None] * len(entries) if is_list else {}
            pending.append((copies[item], entries))
        return copies[item]

    result = tuple(map(convert, value)) if type(value) is tuple else convert(value)
    while pending:
        copy, entries = pending.pop()
        for key, item in entries:
            copy[key - 1 if isinstance(copy, list) else key] = convert(item)
    return result


def _as_array(view: memoryview) -> Any:
    try:
        import numpy
    except ImportError:
        return view
    return numpy.asarray(view)
