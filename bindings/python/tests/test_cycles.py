"""Reference cycles that pass through both Python and a live context."""

import weakref
from typing import Any

import pytest
from trufa import Context


class Entity:
    def __init__(self, cx: Context, name: str = "entity") -> None:
        self.name = name
        self.state = cx.eval("return { owner = ... }", self)

    def get_name(self) -> str:
        return self.name


def test_an_unreachable_cycle_is_freed(cx: Context) -> None:
    first, second = Entity(cx), Entity(cx)
    first.state.friend, second.friends = second, [{"first": first}]
    first.state.callback = first.get_name
    references = [weakref.ref(first), weakref.ref(second)]
    del first, second
    cx.collect_garbage()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("holder", ["object", "value", "global table", "global proxy", "other entity", "finalizer"])
def test_a_reachable_cycle_stays_whole(cx: Context, holder: str) -> None:
    entity = Entity(cx, "kept")
    held: Any = {"object": entity, "value": entity.state}.get(holder)
    if holder == "global table":
        cx.globals.kept = entity.state
    elif holder == "global proxy":
        cx.globals.kept = entity
    elif holder == "other entity":
        other = cx.globals.kept = Entity(cx)
        other.state.friend = entity
        del other
    elif holder == "finalizer":
        cx.eval("setmetatable(..., { __gc = function(state) kept = state end })", entity.state)
    reference = weakref.ref(entity)
    del entity
    for _ in range(2):
        cx.collect_garbage()
    assert cx.eval("return (...).state.owner.name", reference()) == "kept"
    del held


def test_cycles_are_freed_without_an_explicit_collection(cx: Context) -> None:
    alive = weakref.WeakSet(Entity(cx) for _ in range(10_000))
    assert len(alive) < 3000
