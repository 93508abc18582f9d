"""Whether one difference between two columns is in the rule itself, or follows from their shape or bad rows."""

import re
from collections.abc import Sequence

from custodian_dagster.metrics.discovery.claims import Claim
from custodian_dagster.metrics.discovery.names import words
from custodian_dagster.metrics.discovery.subjects import is_a_link, table_words
from custodian_dagster.metrics.disputes import conditions_in, is_housekeeping
from custodian_dagster.metrics.doubts import Doubt
from custodian_dagster.metrics.engine import Difference, Fragment, Kind

_GUARD = re.compile(r"\S+ (>=? 0(\.0+)?|<> (0|''))")
_UNDONE = re.compile(r"(?<![a-z])(deleted|cancell?ed|refunded|voided|returned)(?![a-z])")
_ROOT = 5
"""The letters that `resolved` and `resolution` share."""
_LINES = frozenset({"item", "line", "lineitem", "detail"})


class Causes:
    def __init__(self, ours: Claim, theirs: Claim, telling: Sequence[Difference]) -> None:
        self._sides = self._ours, self._theirs = ours, theirs
        self._kinds = [each.kind for each in telling]
        self._filters = [each for each in telling if each.kind is Kind.PREDICATE and not each.only_nulls]

    def doubt_of(self, difference: Difference) -> Doubt | None:
        if difference.minor:
            return Doubt.MINOR
        if difference.needs_orphans:
            return Doubt.UNMATCHED
        match difference.kind:
            case Kind.SOURCE:
                return Doubt.UNMATCHED if self._ours.counts else self._doubt_of_source()
            case Kind.PREDICATE:
                return self._doubt_of_filter(difference)
            case Kind.FAN_OUT:
                return self._doubt_of_fan_out(difference)
            case Kind.FUNCTION | Kind.ARGUMENT:
                return self._doubt_of_formula()
        return Doubt.BAD_ROWS

    def _doubt_of_source(self) -> Doubt | None:
        """An order's total and the sum of its lines are mostly kept equal. What was paid for it is not."""
        own = (side.tables - other.tables for side, other in (self._sides, self._sides[::-1]))
        said = ({word for table in tables for word in table_words(table)} for tables in own)
        heads, lines = sorted(said, key=lambda each: bool(each & _LINES))
        return Doubt.OTHER_SOURCE if lines & _LINES and (heads <= lines or heads == {"order"}) else None

    def _doubt_of_formula(self) -> Doubt | None:
        ours, theirs = (side.amounts for side in self._sides)
        if ours == theirs or not ours or not theirs or self._ours.counts or self._theirs.counts:
            return Doubt.ARITHMETIC
        if Kind.SOURCE in self._kinds:
            return self._doubt_of_source()
        # With no column in common, one may hold ready what the other works out.
        return None if ours & theirs else Doubt.OTHER_WAY

    def _doubt_of_filter(self, difference: Difference) -> Doubt | None:
        columns = difference.columns
        sides = zip(self._sides, (difference.canonical, difference.candidate), strict=True)
        written = [(side, fragment) for side, fragment in sides if fragment]
        is_shown = all(any(side.is_broken_down_by(*column) for side in self._sides) for column in columns)
        if difference.on_groups or is_shown or any(side.breakdown.only_chooses_groups(each) for side, each in written):
            return Doubt.BREAKDOWN
        if all(is_a_link(name) for _, name in columns):
            return Doubt.UNMATCHED
        if not self._describes_what_is_measured(difference):
            return Doubt.OTHER_TABLE
        if is_housekeeping(difference) and self._ours.tables != self._theirs.tables:
            return Doubt.OTHER_TABLE  # Each table has its own flag, and they are mostly set together.
        if difference.only_nulls:
            return None if any(_UNDONE.search(name) for _, name in columns) else Doubt.BAD_ROWS
        conditions = [each for _, fragment in written for each in conditions_in(fragment)]
        if all(any(map(_GUARD.fullmatch, each.split(" OR "))) for each in conditions):
            return Doubt.BAD_ROWS
        return Doubt.OTHER_WAY if self._only_spells_out_the_name(difference) else None

    def _only_spells_out_the_name(self, difference: Difference) -> bool:
        """Both call it `delivered_orders`, so the side with no test for delivery has most likely no need of one."""
        ours, theirs = difference.canonical, difference.candidate
        if ours and theirs:
            return self._spells_out(ours) != self._spells_out(theirs)
        is_matched = any(each.candidate if ours else each.canonical for each in self._filters)
        return not is_matched and any(map(self._spells_out, filter(None, (ours, theirs))))

    def _spells_out(self, fragment: Fragment) -> bool:
        tables = {word for table in self._ours.tables | self._theirs.tables for word in table_words(table)}
        named = {word[:_ROOT] for word in self._ours.name.specific & self._theirs.name.specific - tables}
        tests = [test for each in conditions_in(fragment) for test in each.split(" AND ")]
        return all(any(word[:_ROOT] in named for word in words(test)) for test in tests)

    def _describes_what_is_measured(self, difference: Difference) -> bool:
        """An order's status is its lines' status too. A customer's country only says whom a model is about."""
        measured = {table for side in self._sides for table, _ in side.facts.base_columns | side.subject.columns}
        if not measured.isdisjoint(table for table, _ in difference.columns):
            return True
        owners = {word for table in measured for word in table_words(table)[:-1]}
        return not difference.only_nulls and all(
            owners.intersection(table_words(table)[-1:]) or "status" in column for table, column in difference.columns
        )

    def _doubt_of_fan_out(self, difference: Difference) -> Doubt | None:
        """Only a join from a parent to its children is meant to meet several rows: `shipments` on `order_id`."""
        if any(side.has_a_row_for_each_of(table) for side in self._sides for table in difference.tested):
            return Doubt.BREAKDOWN
        # Several at once, or a table against itself, mostly mean that a key is not known.
        joined = {name for name in difference.tested if not any(side.is_read_from(name) for side in self._sides)}
        if not len(joined) == len(difference.tested) == self._kinds.count(Kind.FAN_OUT) == 1:
            return Doubt.BAD_ROWS
        on = " ".join(side.sql for side in (difference.canonical, difference.candidate) if side)
        links = {tuple(words(name)[-2:-1]) for name in re.findall(r"\w+", on) if is_a_link(name)} - {()}
        return None if links and table_words(joined.pop())[-1:] not in links else Doubt.BAD_ROWS
