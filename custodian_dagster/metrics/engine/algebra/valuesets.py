"""Sets of SQL values: unions of intervals, with NULL as an explicit member.

Booleans are 0 and 1, and moments are days on one axis (see `timeline`), so a value is a number or a text.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

Number = int | Fraction
Value = Any  # Number, str, or None for NULL


def tidy(value: Value) -> Value:
    """Whole fractions become integers, so that equal values print alike."""
    return value.numerator if type(value) is Fraction and value.denominator == 1 else value


def rank(value: Value) -> tuple[bool, Value]:
    return type(value) is str, value


class ValueSet(NamedTuple):
    """`inside` has an entry for the stretch below each point, for the point itself, and for the stretch above all."""

    points: tuple[Value, ...]
    inside: tuple[bool, ...]
    null: bool = False

    def __repr__(self) -> str:
        return _spelt(self)

    def holds(self, value: Value) -> bool:
        if value is None:
            return self.null
        at = bisect_left(self.points, rank(value), key=rank)
        return self.inside[2 * at + (at < len(self.points) and self.points[at] == value)]

    def over(self, points: list[Value]) -> list[bool]:
        """The `inside` entries on a finer list of points."""
        spread, at = [self.inside[0]], 0
        for point in points:
            if at < len(self.points) and self.points[at] == point:
                spread += self.inside[2 * at + 1 : 2 * at + 3]
                at += 1
            else:
                spread += (spread[-1], spread[-1])
        return spread

    def both(self, other: "ValueSet") -> "ValueSet":
        return _combined(self, other, operator.and_)

    def either(self, other: "ValueSet") -> "ValueSet":
        return _combined(self, other, operator.or_)

    def complement(self) -> "ValueSet":
        return ValueSet(self.points, tuple(map(operator.not_, self.inside)), not self.null)

    def with_null(self, null: bool) -> "ValueSet":
        return ValueSet(self.points, self.inside, null)

    def ignoring_null(self) -> "ValueSet":
        """For a subject that is never NULL: one fixed choice, which complement, union and intersection preserve."""
        return self.with_null(self.inside[0])

    @property
    def numeric(self) -> bool:
        return not self.points or type(self.points[-1]) is not str

    def solve(self, factor: Number, offset: Number) -> "ValueSet":
        """The x for which `factor * x + offset` is in this set."""
        points = tuple(tidy(Fraction(point - offset) / factor) for point in self.points)
        if factor > 0:
            return ValueSet(points, self.inside, self.null)
        return ValueSet(points[::-1], self.inside[::-1], self.null)

    def before_step(self, reaches: Callable[[Value], Value], passes: Callable[[Value], Value]) -> "ValueSet":
        """The inputs of a rising step function, given the least input at which it reaches or passes a value."""
        starts: dict[Value, bool] = {}
        for at, point in enumerate(self.points):
            starts[reaches(point)] = self.inside[2 * at + 1]
            starts[passes(point)] = self.inside[2 * at + 2]
        return from_starts(self.inside[0], starts, self.null)

    def on_integers(self) -> "ValueSet":
        """The one spelling, in half-open intervals, of this set's whole numbers."""
        return self.before_step(math.ceil, lambda point: math.floor(point) + 1)

    def only_value(self, *, whole: bool) -> Value:
        """The single member, or None."""
        if not self.null and self.inside == (False, True, False):
            return self.points[0]
        if whole and not self.null and self.inside == (False, True, True, False, False) and self.numeric:
            return self.points[0] if self.points[1] - self.points[0] == 1 else None
        return None


@lru_cache(maxsize=4_096)
def _spelt(values: ValueSet) -> str:
    """It is part of each test's digest, and so of stored fingerprints."""
    return f"ValueSet(points={values.points!r}, inside={values.inside!r}, null={values.null!r})"


@lru_cache(maxsize=4_096)
def _combined(one: ValueSet, other: ValueSet, how: Callable[[bool, bool], bool]) -> ValueSet:
    points = sorted({*one.points, *other.points}, key=rank)
    return from_regions(points, list(map(how, one.over(points), other.over(points))), how(one.null, other.null))


def from_regions(points: list[Value], inside: list[bool], null: bool) -> ValueSet:
    kept, entries = [], [inside[0]]
    for at, point in enumerate(points):
        if not entries[-1] == inside[2 * at + 1] == inside[2 * at + 2]:
            kept.append(tidy(point))
            entries += inside[2 * at + 1 : 2 * at + 3]
    return ValueSet(tuple(kept), tuple(entries), null)


def from_starts(lowest: bool, starts: dict[Value, bool], null: bool = False) -> ValueSet:
    """A set of half-open intervals, from the membership that begins at each point."""
    points = sorted(starts, key=rank)
    return from_regions(points, [lowest, *(starts[point] for point in points for _ in range(2))], null)


def one_of(values: Iterable[Value]) -> ValueSet:
    points = tuple(sorted({tidy(value) for value in values}, key=rank))
    return ValueSet(points, (False, *(True, False) * len(points)))


def compared(operator_: str, value: Value) -> ValueSet:
    return ValueSet((tidy(value),), ("<" in operator_, "=" in operator_, ">" in operator_))


def starting_with(prefix: str) -> ValueSet:
    return from_starts(False, {prefix: True, prefix + "\U0010ffff": False})


ONLY_NULL = ValueSet((), (False,), True)
NOT_NULL = ValueSet((), (True,), False)
ZERO_ONLY = compared("=", 0)
NOT_ZERO = compared("<>", 0)
YES = ValueSet((1,), (False, True, True))
