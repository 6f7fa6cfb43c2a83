"""What scripts may do with Python objects.

No list of dangerous things could be complete, so the rule is about whose code would run with a script's arguments:

- A script reads public attributes, items and iterators of any object that it is given or reaches.
- It calls and assigns only where the code is the host's own, or the host has handed over that very function, or it is
  one of a few methods of the built-in containers. Writing into a buffer that it found in an object is assigning.
- It never holds a module, a namespace, a frame, code, or a built-in that evaluates text or looks up names.

Functions and classes become Lua functions, which have no attributes, and strings become Lua strings, which have no
`format`. Nothing here gives a script the `repr` of an object, which can show what is private.
"""

import builtins
import functools
import itertools
import opcode
import operator
import os
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from ._errors import Error, InvalidIndexError, Refusal
from ._trufa import ReadOnly, Value

# What an object is to scripts. `src/objects.rs` has the same numbers.
OBJECT, MAPPING, FUNCTION, METHOD, GUARDED = range(5)

_INTERPRETER = (types.ModuleType, types.FrameType, types.CodeType, types.TracebackType, types.CellType, super)
_ROUTINES = (
    type,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.MethodWrapperType,
    types.WrapperDescriptorType,
    functools.partial,
)
_FORBIDDEN_BUILTINS = "eval exec compile __import__ breakpoint globals locals vars getattr setattr delattr type super"
_FORBIDDEN = {id(getattr(builtins, name)) for name in _FORBIDDEN_BUILTINS.split()}
_FORBIDDEN |= {
    id(operator.attrgetter),
    id(operator.methodcaller),
    id(str.format),
    id(str.format_map),
    id(sys._getframe),
}
# A mapping with one of these keys is the namespace of a module or a class.
_NAMESPACE_KEYS = ("__builtins__", "__spec__", "__module__")
_PURE_MODULES = ("math", "cmath")
# The `str` of their classes shows nothing but a value.
_PRINTABLE_MODULES = ("enum", "pathlib", "pathlib._local", "uuid")

_SCALARS = (str, bytes, int, float, bool, type(None))

# The methods of library classes that scripts may call. `index` and `remove` would put a `repr` in their errors.
_METHODS = {
    "list": "append clear copy count extend insert pop reverse sort",
    "tuple": "count",
    "set": "add clear copy discard pop update",
    "collections.deque": "append appendleft clear copy count extend pop popleft rotate",
    "complex": "conjugate",
    "datetime.date": "isoformat isoweekday toordinal weekday",
    "datetime.datetime": "date isoformat time timestamp",
    "datetime.time": "isoformat",
    "datetime.timedelta": "total_seconds",
}
# The library classes that scripts may assign into, and those that they may use operators on.
_CONTAINERS = {"list", "dict", "types.SimpleNamespace", "collections.deque", "collections.defaultdict"}
_CONTAINERS |= {"collections.OrderedDict", "collections.Counter", "collections.UserDict", "collections.UserList"}
_NUMBERS = {"int", "float", "complex", "decimal.Decimal", "fractions.Fraction"}
_NUMBERS |= {"datetime.date", "datetime.datetime", "datetime.time", "datetime.timedelta"}

# The library classes from which the host's may inherit a constructor or `__setattr__`, as they only keep what they get.
_PLAIN = {"object", "types.SimpleNamespace"}
_PLAIN |= {name for name, cls in vars(builtins).items() if isinstance(cls, type) and issubclass(cls, BaseException)}
# These add nothing to an object but its value, and their `__new__` only makes a number or an empty container.
_BARE = _PLAIN | _CONTAINERS | {"int", "float", "set"}

# Python frees most nested containers in a loop, but these by recursion, which a long chain would overflow. So scripts
# may not put in each the classes that could continue one. Subclasses are freed in the loop.
_CHAINS: dict[type, tuple[type, ...]] = {deque: (deque, defaultdict), defaultdict: (defaultdict,)}
# The methods whose arguments `guard` looks at.
_GUARDED: set[tuple[type, str]] = {(list, "extend"), (set, "update")}
_GUARDED |= {(deque, name) for name in ("append", "appendleft", "extend", "extendleft", "insert")}
# Marked containers are checked for release when there are this many, and then whenever their number has doubled.
_MIN_LIBRARY_PART_COUNT = 16
# The built-in containers and their iterators. What comes out of one is as writable as it went in.
_VIEWS: tuple[Iterable[Any], ...] = ([], (), {}, {}.values(), {}.items(), deque(), reversed([]))
_CARRIERS = {type(part) for view in _VIEWS for part in (view, iter(view))}
_CARRIERS |= {enumerate, filter, map, reversed, zip, Value}

# Python's names for Lua's operators, where they differ.
_OPERATORS = {"div": "truediv", "idiv": "floordiv", "unm": "neg"}
# A comparison falls back on these.
_REFLECTED = {"lt": "gt", "le": "ge"}


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")


def _definer(cls: type, name: str) -> type | None:
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def _unsupported(value: object, what: str) -> Refusal:
    return Refusal("UnsupportedMessage", f"Python '{type(value).__name__}' {what}")


def _is_library(module: str) -> bool:
    """Whether a module is Python's or an installed package's. One that cannot be found counts as such."""
    path = getattr(sys.modules.get(module), "__file__", None)
    if not isinstance(path, str) or module.partition(".")[0] in {"trufa", *sys.stdlib_module_names}:
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


class Sandbox:
    """The rules for one context. The native module calls its public methods."""

    def __init__(self, creator: str, expose: Iterable[type | str]) -> None:
        exposed = list(expose)
        if not all(isinstance(item, type | str) for item in exposed):
            raise TypeError("expose takes classes and the names of packages")
        self._classes = {item for item in exposed if isinstance(item, type)}
        self._packages = ["__main__", "__mp_main__", *(item for item in exposed if isinstance(item, str))]
        package = creator.partition(".")[0]
        if package not in sys.stdlib_module_names and package != "trufa":
            self._packages.append(package)
        self._modules: dict[str, bool] = {}
        # The containers that scripts have found in libraries' objects, by id. Holding one keeps its id from reuse.
        self._library_parts: dict[int, object] = {}
        self._next_release_count = _MIN_LIBRARY_PART_COUNT

    def _is_own_module(self, module: object) -> bool:
        if not isinstance(module, str):
            return False
        if module not in self._modules:
            is_named = any(f"{module}.".startswith(f"{package}.") for package in self._packages)
            self._modules[module] = is_named or not _is_library(module)
        return self._modules[module]

    def _is_own_class(self, cls: type | None) -> bool:
        return cls is not None and (cls in self._classes or self._is_own_module(cls.__module__))

    def _is_own_routine(self, routine: object) -> bool:
        if isinstance(routine, type):
            return routine in self._classes or (self._is_own_class(routine) and self._has_own_constructor(routine))
        if isinstance(routine, types.MethodType):
            return self._is_own_routine(routine.__func__)
        if isinstance(routine, functools.partial):
            return self._is_own_routine(routine.func)
        if not isinstance(routine, _ROUTINES) and self._is_own_class(type(routine)):
            # Its `__module__` is its class's, which says nothing of a `__call__` that the class inherits.
            return self._runs_own(routine, "__call__", set())
        module = getattr(routine, "__module__", None)
        return module in _PURE_MODULES or self._is_own_module(module)

    def _has_own_constructor(self, cls: type) -> bool:
        parts = ((type(cls), "__call__", {"type"}), (cls, "__new__", _BARE), (cls, "__init__", _PLAIN))
        return all(self._defines(*part) for part in parts)

    def _defines(self, cls: type, method: str, library_classes: set[str]) -> bool:
        """Whether a special method of a class is the host's own code, or that of one of some library classes."""
        definer = _definer(cls, method)
        return definer is not None and (
            cls in self._classes or self._is_own_class(definer) or _full_name(definer) in library_classes
        )

    def _runs_own(self, value: object, method: str, library_classes: set[str]) -> bool:
        return self._defines(type(value), method, library_classes)

    def admit(self, value: Any, is_from_host: bool) -> int:
        """What `value` is to scripts, if they may have it at all."""
        _check_harmless(value)
        if is_from_host:
            self._library_parts.pop(id(value), None)
        if isinstance(value, Mapping):
            return MAPPING
        is_enum = isinstance(value, type) and isinstance(value, Iterable)
        if not callable(value) or is_enum:
            return OBJECT
        if not isinstance(value, _ROUTINES) and self._runs_own(value, "__call__", set()):
            return OBJECT
        if is_from_host or self._is_own_routine(value):
            return FUNCTION
        if isinstance(value, _ROUTINES):
            name = getattr(value, "__qualname__", type(value).__name__)
            raise Refusal("UnsupportedType", f"scripts may not call '{name}', which is a library's; see `expose`")
        return OBJECT

    def admit_library_part(self, value: Any) -> int:
        """As `admit`, for an element, an entry or a result of a library's object."""
        self._mark_library_part(value)
        return self.admit(value, False)

    def _mark_library_part(self, value: object) -> None:
        """Makes the buffers in a built-in container read-only, wherever a script puts that container."""
        cls = type(value)
        if cls is Value or self._is_own_class(cls):
            return
        if isinstance(value, tuple | types.SimpleNamespace) or self._has_writable_parts(value):
            if len(self._library_parts) >= self._next_release_count:
                self.release_library_parts()
            self._library_parts[id(value)] = value

    def release_library_parts(self) -> None:
        """Forgets the marked containers that nothing else refers to."""
        parts, unreferenced = self._library_parts, {0: object()}
        for key in list(parts):
            if sys.getrefcount(parts[key]) <= sys.getrefcount(unreferenced[0]):
                del parts[key]
        self._next_release_count = max(2 * len(parts), _MIN_LIBRARY_PART_COUNT)

    def admit_attribute(self, owner: object, name: str, value: Any) -> int:
        """As `admit`, for the public attribute `name` of `owner`."""
        definer = _definer(type(owner), name)
        is_granted = False
        if definer is not None and _is_method(vars(definer)[name]) and name not in getattr(owner, "__dict__", ()):
            is_granted = self._grants(type(owner), definer, name)
        role = self.admit(value, is_granted)
        if role in (OBJECT, MAPPING) and not self.may_write(owner, name):
            self._mark_library_part(value)
        bound_to = getattr(value, "__self__", None) if role == FUNCTION else None
        if bound_to is owner and ((definer, name) in _GUARDED or id(owner) in self._library_parts):
            return GUARDED
        return METHOD if bound_to is owner or bound_to is type(owner) else role

    def guard(self, method: Any) -> Callable[..., Any]:
        """What scripts call in place of a container's method that stores, or that returns a library's data."""
        owner = method.__self__

        def store(*arguments: Any) -> Any:
            result = method(*(_storable(owner, argument) for argument in arguments))
            return _wrap_readonly(result) if id(owner) in self._library_parts else result

        def check_library_item(item: Any) -> Any:
            self._mark_library_part(item)
            return _unwritable(item)

        def extend(source: Any) -> Any:
            items = source if self._has_writable_parts(source) else map(check_library_item, source)
            return method(source if source is owner else (_storable(owner, item) for item in items))

        def update(*sources: Any) -> None:
            for source in sources:
                extend(source)

        return update if method.__name__ == "update" else extend if method.__name__.startswith("extend") else store

    def _grants(self, cls: type, definer: type, name: str) -> bool:
        is_listed = name in _METHODS.get(_full_name(definer), "").split()
        return is_listed or cls in self._classes or self._is_own_class(definer)

    def may_write(self, owner: object, name: str) -> bool:
        """Whether scripts may write into a buffer that is this attribute."""
        cls = type(owner)
        if isinstance(owner, tuple) or cls is types.SimpleNamespace:
            return id(owner) not in self._library_parts
        return self._is_own_class(cls) and self._is_own_attribute(cls, name)

    def _has_writable_parts(self, owner: Any) -> bool:
        """The same for its elements, its entries, or what it yields."""
        cls = type(owner)
        if id(owner) in self._library_parts:
            return False
        if cls in _CARRIERS or cls.__module__ == "itertools":
            return True
        if cls is types.GeneratorType:
            return owner.gi_frame is not None and self._is_own_module(owner.gi_frame.f_globals.get("__name__"))
        method = next((name for name in ("__next__", "__getitem__") if hasattr(cls, name)), "__iter__")
        return self._defines(cls, method, _CONTAINERS | {"tuple"})

    def is_attribute(self, mapping: Mapping[Any, Any], name: str) -> bool:
        """Whether a name means an attribute of a mapping. Its entries come first."""
        return self._is_own_class(_definer(type(mapping), name)) and name not in mapping

    def item(self, owner: Any, key: Any) -> Any:
        found = owner.get(key) if isinstance(owner, Mapping) else owner[self._checked_key(owner, key, "__getitem__")]
        return found if self._has_writable_parts(owner) else ReadOnly(found)

    def _checked_key(self, owner: Any, key: Any, method: str) -> Any:
        if isinstance(key, float) and key.is_integer():
            key = int(key)
        if isinstance(owner, Sequence) and type(key) is int:
            if not 0 <= key < len(owner):
                where = f"Python '{type(owner).__name__}' (length {len(owner)}, indices from 0)"
                raise Refusal("InvalidIndex", f"index {key} is out of bounds for {where}")
        elif not self._runs_own(owner, method, set()) and not (type(key) is int and _definer(type(owner), method)):
            raise _unsupported(owner, f"cannot be indexed with a {type(key).__name__}")
        return key

    def assign(self, owner: Any, key: Any, value: Any) -> None:
        if isinstance(key, str) and not isinstance(owner, Mapping):
            self._set_attribute(owner, key, value)
        elif not self._runs_own(owner, "__setitem__", _CONTAINERS):
            raise _unsupported(owner, "is read-only")
        elif not isinstance(owner, Mapping):
            owner[self._checked_key(owner, key, "__setitem__")] = _storable(owner, value)
        elif value is not None:
            owner[key] = _storable(owner, value)  # type: ignore[index]
        elif key in owner:
            del owner[key]  # type: ignore[attr-defined]

    def _set_attribute(self, owner: object, name: str, value: Any) -> None:
        cls = type(owner)
        if name.startswith("_"):
            raise Refusal("UnknownIdentifier", f"Python '{cls.__name__}' has no public attribute '{name}'")
        is_own = self._is_own_class(cls) or cls is types.SimpleNamespace
        if not is_own or not self._runs_own(owner, "__setattr__", _BARE):
            raise _unsupported(owner, "is read-only")
        definer = _definer(cls, name)
        if (definer is not None and _is_method(vars(definer)[name])) or not self._is_own_attribute(cls, name):
            raise _unsupported(owner, f"has a read-only member '{name}'")
        setattr(owner, name, value)

    def _is_own_attribute(self, cls: type, name: str) -> bool:
        """Where a library's `__init__` may have set attributes, the host's are those that its classes declare."""
        definer = _definer(cls, name)
        if definer is not None:
            return self._grants(cls, definer, name)
        others = (base for base in cls.__mro__ if "__init__" in vars(base) and not self._is_own_class(base))
        if cls in self._classes or all(_full_name(base) in _BARE for base in others):
            return True
        return any(name in getattr(base, "__annotations__", ()) for base in cls.__mro__ if self._is_own_class(base))

    def count(self, owner: object) -> int | None:
        """How many elements there are from 0, if it is a sequence."""
        return len(owner) if isinstance(owner, Sequence) else None

    def length(self, owner: object) -> int:
        if not isinstance(owner, Sized):
            raise _unsupported(owner, "has no length")
        return len(owner)

    def walk(self, owner: object) -> Callable[..., tuple[Any, Any] | None]:
        """The function that `pairs` gives."""
        pairs: Iterator[tuple[Any, Any]]
        if isinstance(owner, Mapping):
            pairs = ((key, owner[key]) for key in list(owner) if key is not None and key in owner)
        elif isinstance(owner, Iterable):
            pairs = enumerate(owner)
        else:
            pairs = self._data_attributes(owner)
        if isinstance(owner, Iterable) and not self._has_writable_parts(owner):
            pairs = ((ReadOnly(key), ReadOnly(value)) for key, value in pairs)
        return lambda *_: next(pairs, None)

    def _data_attributes(self, owner: object) -> Iterator[tuple[str, Any]]:
        slots = (name for base in type(owner).__mro__ for name, part in vars(base).items() if _is_slot(part))
        for name in list(itertools.chain(getattr(owner, "__dict__", ()), slots)):
            if not name.startswith("_") and hasattr(owner, name):
                value = getattr(owner, name)
                try:
                    self.admit(value, False)
                except Refusal:
                    continue
                yield name, value if self.may_write(owner, name) else ReadOnly(value)

    def call(self, callee: Any, *arguments: Any) -> Any:
        """Calling an iterator steps it, so that `for x in iterator do` works."""
        if self._runs_own(callee, "__call__", set()):
            return callee(*arguments)
        if isinstance(callee, Iterator):
            is_writable, found = self._has_writable_parts(callee), next(callee, None)
            return found if is_writable else _wrap_readonly(found)
        raise _unsupported(callee, "cannot be called by scripts")

    def text(self, value: object) -> str:
        definer = _definer(type(value), "__str__")
        is_plain = definer is not None and definer.__module__ in _PRINTABLE_MODULES
        is_shown = is_plain or _full_name(type(value)) in _NUMBERS or self._is_own_class(definer)
        return str(value) if is_shown else f"<{type(value).__name__}>"

    def summary(self, exception: BaseException) -> str:
        """What `tostring` gives for an exception that a script has caught."""
        name, text = type(exception).__name__, str(exception) if self._shows_message(exception) else ""
        return f"{name}: {text}" if text else name

    def _shows_message(self, exception: BaseException) -> bool:
        """Python and libraries put a `repr` in many messages, and `str` gives one for an object in `args`."""
        definer = _definer(type(exception), "__str__")
        if self._is_own_class(definer):
            return True
        parts = [*exception.args, *(getattr(exception, name, None) for name in ("filename", "filename2"))]
        if definer is None or not all(type(part) in _SCALARS for part in parts):
            return False
        if definer is Error:
            return not isinstance(exception, InvalidIndexError)
        return definer.__module__ == "builtins" and self._has_raised(exception)

    def _has_raised(self, exception: BaseException) -> bool:
        """Whether it comes from a `raise` statement in the host's own code."""
        origin = exception.__traceback__
        while origin is not None and origin.tb_next is not None:
            origin = origin.tb_next
        if origin is None or not self._is_own_module(origin.tb_frame.f_globals.get("__name__")):
            return False
        return opcode.opmap["RAISE_VARARGS"] in origin.tb_frame.f_code.co_code[origin.tb_lasti :][:1]

    def operate(self, name: str, left: Any, right: Any) -> Any:
        """A string's `%` would format the other operand, and a library's `**` can take for ever."""
        if name == "eq":
            return bool(left == right)
        python_name = _OPERATORS.get(name, name)
        for operand, method in ((left, python_name), (right, _REFLECTED.get(name, f"r{python_name}"))):
            definer = _definer(type(operand), f"__{method}__")
            trusted = {"object", "int", "float"} | (_NUMBERS if name != "pow" else set())
            if definer is not None and not self._runs_own(operand, f"__{method}__", trusted):
                raise _unsupported(operand, f"has no operator '{name}' for scripts")
        return getattr(operator, python_name)(*((left,) if name == "unm" else (left, right)))


def _storable(owner: object, value: Any) -> Any:
    if type(value) in _CHAINS.get(type(owner), ()):
        message = f"scripts may not put a Python '{type(value).__name__}' directly in a '{type(owner).__name__}'"
        raise Refusal("UnsupportedType", message)
    return value


def _wrap_readonly(results: Any) -> tuple[ReadOnly, ...]:
    """Marks each of a call's results as a library's. A plain tuple is several results."""
    return tuple(map(ReadOnly, results if type(results) is tuple else (results,)))


def _unwritable(item: Any) -> Any:
    """A library's buffer would come out of a container writable, so it may not go in."""
    try:
        with memoryview(item) as view:
            is_writable = not view.readonly
    except (TypeError, ValueError, BufferError) as error:
        is_writable = not isinstance(error, TypeError)
    if is_writable:
        raise Refusal("UnsupportedType", "scripts may not put a library's buffers in a container")
    return item


def _is_method(part: object) -> bool:
    return hasattr(part, "__get__") and not hasattr(part, "__set__")


def _is_slot(part: object) -> bool:
    return isinstance(part, types.MemberDescriptorType)


def _check_harmless(value: Any) -> None:
    """Refuses what leads to the interpreter, even from the host."""
    inner = value.func if isinstance(value, functools.partial) else value
    formats = isinstance(inner, types.BuiltinFunctionType) and isinstance(inner.__self__, str)
    formats = formats and inner.__name__ in ("format", "format_map")
    is_mapping = isinstance(value, dict | types.MappingProxyType)
    is_namespace = value is sys.modules or (is_mapping and any(key in value for key in _NAMESPACE_KEYS))
    if formats or is_namespace or isinstance(value, _INTERPRETER) or id(inner) in _FORBIDDEN:
        what = "namespace" if is_namespace else getattr(inner, "__qualname__", type(value).__name__)
        raise Refusal("UnsupportedType", f"a Python '{what}' leads to the interpreter, and is kept from scripts")
