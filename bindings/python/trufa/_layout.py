"""What the elements of a buffer are.

NumPy and ctypes are asked directly, since their format strings lose padding, packing and bit-fields. Neither is
imported here: a buffer can only be theirs if the host has imported them.

A layout is made of plain tuples, so that equal ones share a type in each context:

- a number is `(kind, size, is_swapped)`, where the kind is `i`, `u`, `f` or `b`;
- an array is `(element, length)`;
- a struct is `(name, size, fields)`, and a field is `(name, layout, offset, (lowest_bit, width) or None)`.
"""

import functools
import re
import struct
import sys
from collections.abc import Sequence
from typing import Any

from ._errors import Refusal

Layout = tuple[Any, ...]

_OTHER_ORDER = ">!" if sys.byteorder == "little" else "<"
_KINDS = {**dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQNc", "u"), "f": "f", "d": "f", "?": "b"}
_BYTE: Layout = ("u", 1, False)
_ITEM = re.compile(r"\s*([@=<>!^]?)(?:\(([\d,]+)\))?([@=<>!^]?)(\d*)(T\{|Z?.)", re.DOTALL)
_NAME = re.compile(r":([^:]*):")


def element_of(buffer: Any) -> Layout | int | float | complex:
    """The layout of one element, or the value of a NumPy scalar."""
    numpy, ctypes = sys.modules.get("numpy"), sys.modules.get("ctypes")
    if numpy and isinstance(buffer, (numpy.ndarray, numpy.void)):
        return _required(_of_dtype(buffer.dtype), buffer.dtype)
    if numpy and isinstance(buffer, numpy.generic):
        convert: Any = {"b": bool, "f": float, "c": complex, "i": int, "u": int}.get(buffer.dtype.kind)
        return convert(buffer) if convert else int(buffer.view("i8"))
    if ctypes and isinstance(buffer, ctypes.Array.__base__):
        element: Any = type(buffer)
        while issubclass(element, ctypes.Array):
            element = element._type_
        return _required(_of_ctype(element), element.__name__)
    with memoryview(buffer) as view:
        source, format, size = view.obj, view.format, view.itemsize
    is_described = (numpy and isinstance(source, numpy.ndarray)) or (
        ctypes and isinstance(source, ctypes.Array.__base__)
    )
    if is_described:
        # This also refuses a view that was cast to hide the pointers in its source.
        layout = element_of(source)
        with memoryview(source) as whole:
            if (whole.format, whole.itemsize) == (format, size):
                return layout
    return _of_format(format, size)


def _required(layout: Layout | None, name: object) -> Layout:
    if layout is None:
        raise Refusal("UnsupportedType", f"scripts have no numbers of type '{name}'")
    return layout


def _holds_pointers(name: object) -> Refusal:
    return Refusal("UnsupportedType", f"a buffer that holds objects or pointers cannot be lent ('{name}')")


def _array(element: Layout, shape: Sequence[int]) -> Layout:
    for length in reversed(shape):
        element = (element, length)
    return element


def _number(kind: str, size: int, is_swapped: bool) -> Layout | None:
    """None for a float of a size that scripts cannot read."""
    if kind == "c":
        part = _number("f", size // 2, is_swapped)
        return part and (f"complex{8 * size}", size, (("re", part, 0, None), ("im", part, size // 2, None)))
    return (kind, size, is_swapped and size > 1) if kind != "f" or size in (4, 8) else None


@functools.lru_cache(maxsize=256)
def _of_dtype(dtype: Any) -> Layout | None:
    if dtype.hasobject:
        raise _holds_pointers(dtype)
    if dtype.names is not None:
        fields = ((name, _of_dtype(dtype.fields[name][0]), dtype.fields[name][1], None) for name in dtype.names)
        return ("record", dtype.itemsize, tuple(field for field in fields if field[1]))
    if dtype.subdtype is not None:
        element = _of_dtype(dtype.subdtype[0])
        return element and _array(element, dtype.shape)
    # Only NumPy's own types are known to be what their kinds say.
    if not type(dtype).__module__.startswith("numpy") or dtype.isbuiltin == 2:
        return None
    if dtype.kind in "SV":
        return (_BYTE, dtype.itemsize)
    if dtype.kind == "U":
        return (("u", 4, not dtype.isnative), dtype.itemsize // 4)
    kind = "i" if dtype.kind in "mM" else dtype.kind
    return _number(kind, dtype.itemsize, not dtype.isnative) if kind in "iufbc" else None


@functools.lru_cache(maxsize=256)
def _of_ctype(ctype: Any) -> Layout | None:
    ctypes = sys.modules["ctypes"]
    if issubclass(ctype, ctypes.Array):
        element = _of_ctype(ctype._type_)
        return element and (element, ctype._length_)
    if issubclass(ctype, (ctypes.Structure, ctypes.Union)):
        owners = [owner for owner in reversed(ctype.__mro__) if "_fields_" in vars(owner)]
        fields = (_ctypes_field(owner, *field) for owner in owners for field in owner._fields_)
        return (ctype.__name__, ctypes.sizeof(ctype), tuple(field for field in fields if field))
    code = getattr(ctype, "_type_", None)
    kind = {**_KINDS, "u": "u", "g": "f"}.get(code) if isinstance(code, str) else None
    if kind is None:
        raise _holds_pointers(ctype.__name__)
    with memoryview(ctype()) as view:
        return _number(kind, view.itemsize, view.format[0] in _OTHER_ORDER)


def _ctypes_field(owner: Any, name: str, ctype: Any, width: int | None = None) -> Layout | None:
    layout, descriptor = _of_ctype(ctype), getattr(owner, name)
    if name in getattr(owner, "_anonymous_", ()):
        name = ""
    if layout is None or name.startswith("_"):
        return None
    if width is None:
        return (name, layout, descriptor.offset, None)
    # Until Python 3.14 the lowest bit is only to be had from the size.
    return (name, layout, descriptor.offset, (getattr(descriptor, "bit_offset", descriptor.size & 0xFFFF), width))


@functools.lru_cache(maxsize=256)
def _of_format(format: str, itemsize: int) -> Layout:
    fields, size, _ = _Format(format).fields(itemsize)
    if len(fields) == 1 and fields[0][0] == "_0" and size == itemsize:
        return fields[0][1]  # type: ignore[no-any-return]
    return _required(("record", itemsize, fields) if fields and size <= itemsize else None, format)


class _Format:
    """Reads a format string of PEP 3118. Members without names are called `_0`, `_1` and so on."""

    def __init__(self, text: str) -> None:
        self.text, self.position, self.order = text, 0, "@"

    def fields(self, room: int | None = None) -> tuple[tuple[Layout, ...], int, int]:
        """The fields up to a closing brace, and their size and alignment."""
        fields: list[Layout] = []
        offset, widest = 0, 1
        while (item := _ITEM.match(self.text, self.position)) is not None:
            self.position, code, count = item.end(), item[5], int(item[4] or 1)
            self.order = item[3] or item[1] or self.order
            if code == "}":
                break
            if code == "x":
                offset += count
                continue
            is_aligned = self.order == "@"
            layout, size, align = self.item(code, room)
            shape = [int(length) for length in item[2].split(",")] if item[2] else []
            shape += [count] if count != 1 or code in "sw" else []
            if is_aligned:
                offset, widest = offset + -offset % align, max(widest, align)
            name = _NAME.match(self.text, self.position)
            self.position = name.end() if name else self.position
            if layout is not None:
                fields.append((name[1] if name else f"_{len(fields)}", _array(layout, shape), offset, None))
            offset += functools.reduce(int.__mul__, shape, size)
        return tuple(fields), offset, widest

    def item(self, code: str, room: int | None) -> tuple[Layout | None, int, int]:
        """The layout, size and alignment for one code. `room` is the size of a struct that is the whole format."""
        if code == "T{":
            is_first = self.position <= len("@T{")
            fields, size, align = self.fields()
            size += -size % align if self.order == "@" else 0
            if room is not None and is_first and self.position == len(self.text):
                size = room
            return ("record", size, fields), size, align
        if code in "OP&zX" or code == "Z":
            raise _holds_pointers(self.text)
        part = {"s": "B", "w": "I", "u": "H"}.get(code, code[-1])
        if part not in _KINDS and part != "e":
            raise Refusal("UnsupportedType", f"scripts cannot read the buffer format '{self.text}'")
        size = struct.calcsize(part if self.order in "@^" or part in "nN" else f"={part}")
        kind, whole = ("c", 2 * size) if code[0] == "Z" else (_KINDS.get(part, "f"), size)
        return _number(kind, whole, self.order in _OTHER_ORDER), whole, size
