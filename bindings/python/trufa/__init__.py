"""A Lua 5.4 runtime whose scripts work in place on NumPy arrays and other buffers."""

from ._context import Context, to_python
from ._errors import (
    ArityError,
    Error,
    ExpiredError,
    InvalidIndexError,
    MemoryLimitError,
    ScriptError,
    ScriptInterruptedError,
    ScriptSyntaxError,
    ScriptTimeoutError,
    UnknownIdentifierError,
    UnsupportedMessageError,
    UnsupportedTypeError,
)
from ._script import Script
from ._trufa import Value, __version__, type_of

__all__ = [
    "ArityError",
    "Context",
    "Error",
    "ExpiredError",
    "InvalidIndexError",
    "MemoryLimitError",
    "Script",
    "ScriptError",
    "ScriptInterruptedError",
    "ScriptSyntaxError",
    "ScriptTimeoutError",
    "UnknownIdentifierError",
    "UnsupportedMessageError",
    "UnsupportedTypeError",
    "Value",
    "__version__",
    "to_python",
    "type_of",
]
