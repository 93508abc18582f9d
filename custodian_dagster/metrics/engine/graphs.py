"""Walks a graph that is given by a function."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def reached(start: Iterable[_Node], step: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """The start, and all that any number of steps lead to."""
    seen = set(start)
    pending = list(seen)
    while pending:
        new = set(step(pending.pop())) - seen
        seen |= new
        pending += new
    return seen
