"""The exceptions for each kind of error. Each is also the built-in exception that Python code would expect."""

from typing import Any


class Error(Exception):
    """A failure in a script, or in passing a value to or from one."""

    __module__ = "trufa"

    traceback: str | None = None
    """The script's calls that were in progress. They are also a note, so Python prints them."""

    value: Any = None
    """What the script raised, such as the table in `error { code = 7 }`."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "trufa"

    def __str__(self) -> str:
        return Exception.__str__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: part for name, part in vars(self).items() if name != "_original"}
        if not isinstance(self.value, str | int | float):
            state.pop("value", None)
        return type(self), self.args, state


class ScriptError(Error):
    """A script called `error`, or broke one of Lua's rules."""


class ScriptSyntaxError(Error):
    """A script or a C declaration does not parse."""


class MemoryLimitError(Error, MemoryError):
    """The context's memory limit was reached, or the system had no more."""


class ScriptTimeoutError(Error, TimeoutError):
    """A call ran for longer than the context's timeout."""


class ScriptInterruptedError(Error):
    """`Context.interrupt` stopped the script, or a Ctrl-C whose handler raised nothing."""


class UnsupportedMessageError(Error, TypeError):
    """The value has no members or elements, cannot be called, or is read-only."""


class UnknownIdentifierError(Error, AttributeError):
    """There is no such member, or none that scripts may see."""


class UnsupportedTypeError(Error, TypeError):
    """A value has the wrong type, does not fit, belongs to another context, or may not be given to scripts."""


class ArityError(Error, TypeError):
    """A call has the wrong number of arguments."""


class InvalidIndexError(Error, IndexError, KeyError):
    """An index is out of bounds, or a table has no such entry."""


class ExpiredError(Error, ReferenceError):
    """The loan has ended, or the context is closed."""


_BY_KIND: dict[str, type[Error]] = {
    "Runtime": ScriptError,
    "Syntax": ScriptSyntaxError,
    "Memory": MemoryLimitError,
    "Timeout": ScriptTimeoutError,
    "Interrupted": ScriptInterruptedError,
    "UnsupportedMessage": UnsupportedMessageError,
    "UnknownIdentifier": UnknownIdentifierError,
    "UnsupportedType": UnsupportedTypeError,
    "Arity": ArityError,
    "InvalidIndex": InvalidIndexError,
    "Expired": ExpiredError,
}


class Refusal(Exception):
    """Has the runtime fail with a kind and a message, which are its two arguments. Users never see it."""


def make(kind: str, message: str, traceback: str | None) -> Error:
    error = _BY_KIND.get(kind, Error)(message)
    error.traceback = traceback
    annotate(error, traceback)
    return error


def annotate(exception: BaseException, traceback: str | None) -> None:
    """Adds a script's traceback, unless the exception has one that reaches deeper and so includes it."""
    if traceback is not None:
        outermost = traceback.rpartition("\n")[2]
        notes = getattr(exception, "__notes__", ())
        if not any(note.startswith("Lua stack") and note.endswith(outermost) for note in notes):
            exception.add_note(f"Lua {traceback}")
