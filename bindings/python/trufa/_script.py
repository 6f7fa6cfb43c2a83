"""Scripts that can be sent to other processes."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, Self

from ._context import Context, to_python
from ._trufa import Value

# A thread keeps this many scripts warm. A job uses a few, and each idle one holds a whole context.
_MOST_SCRIPTS = 32


def _evaluate(source: str | bytes, name: str, options: tuple[tuple[str, Any], ...]) -> Any:
    return Context(**dict(options)).eval(source, name=name)


class _Evaluated(threading.local):
    def __init__(self) -> None:
        self.get: Callable[..., Any] = functools.lru_cache(maxsize=_MOST_SCRIPTS)(_evaluate)


_evaluated = _Evaluated()


class Script:
    """Lua source that returns a function, as a callable that pickles as that source.

    Each thread runs the source in a context of its own, at its first call, and equal scripts then share it. So the
    tasks of a worker share compiled code, and should not rely on state in the script. Results go through `to_python`.
    """

    __module__ = "trufa"

    def __init__(self, source: str | bytes, name: str = "script", **options: Any) -> None:
        """Checks that the source parses. `options` are those of `Context`."""
        self._options = tuple(sorted((key, _frozen(value)) for key, value in options.items()))
        # The machine that sends a script need not have the GPU that it is to run on.
        here: dict[str, Any] = dict(self._options, gpu="off") if options.get("gpu") == "always" else options
        with Context(**here) as context:
            context.load(source, name)
        self.source, self.name = source, name
        self._path: tuple[str, ...] = ()

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The file is read now, so workers do not need it."""
        with open(path, "rb") as file:
            source = file.read().removeprefix(b"\xef\xbb\xbf")
        return cls(b"--" + source if source.startswith(b"#") else source, os.fspath(path), **options)

    def get_member(self, name: str) -> Self:
        """The script for one function of the table that this source returns."""
        member = object.__new__(type(self))
        vars(member).update(vars(self), _path=(*self._path, name))
        return member

    def __call__(self, *arguments: Any) -> Any:
        function = _evaluated.get(self.source, self.name, self._options)
        for name in (*self._path, None):
            if not isinstance(function, Value):
                raise TypeError(f"{self!r} must return a function, or a table of functions")
            function = function if name is None else function.get_member(name)
        return to_python(function(*arguments))

    def __repr__(self) -> str:
        return f"<trufa.Script {'.'.join((self.name, *self._path))}>"


def _frozen(option: Any) -> Any:
    return tuple(option) if isinstance(option, list | set | frozenset) else option
