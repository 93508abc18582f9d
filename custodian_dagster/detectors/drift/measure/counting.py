"""Counts one monitor's rows where they live. A shard and its result are plain values, so any worker can do it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from sqlglot import exp

from custodian_dagster.detectors.drift.measure.periods import Periods, check_empty_day, periods_of
from custodian_dagster.detectors.drift.measure.sources import Relation, Source, open_source
from custodian_dagster.detectors.drift.measure.sql import as_number, cleaned
from custodian_dagster.detectors.drift.measure.tallies import (
    count_categories,
    count_known_categories,
    count_numbers,
    count_rows,
    find_edges,
    has_values,
    is_blurred,
)
from custodian_dagster.detectors.drift.model.baselines import days_between
from custodian_dagster.detectors.drift.model.counts import ColumnCounts, Tallies
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind, NotMeasurable, ReferenceChoice
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.model.column_patterns import column_fits
from custodian_dagster.model.errors import CustodianError
from custodian_dagster.model.times import day_start
from custodian_dagster.warehouse.errors import OverBudget, QueryFailed, QueryTimedOut, WarehouseDown
from custodian_dagster.warehouse.sql_parts import fill
from custodian_dagster.warehouse.tables import Column, ColumnKind

_COLUMNS_PER_QUERY = 25


@dataclass(frozen=True, slots=True)
class DriftShard:
    source: Source
    rule: DriftRule
    day: date
    reference: ReferenceChoice
    own_references: Mapping[str, ReferenceChoice] = field(default_factory=dict)
    """For the columns that an incident or a person's acceptance has given another."""
    reference_source: Source | None = None
    features: tuple[str, ...] = ()
    """Columns that models read, which are watched even if the rule lists others."""


@dataclass(frozen=True, slots=True)
class ShardCounts:
    names: tuple[str, ...] = ()
    """Every column that the rule covers, in the source's order."""
    counts: tuple[ColumnCounts, ...] = ()
    column_problems: Mapping[str, NotMeasurable] = field(default_factory=dict)
    problem: NotMeasurable | None = None
    """Why nothing could be counted."""


class _Feature(NamedTuple):
    column: Column
    kind: FeatureKind


def count_shard(shard: DriftShard) -> ShardCounts:
    """Never raises for a fault of the source: that comes back as a problem."""
    names: list[str] = []
    try:
        with ExitStack() as stack:
            rule = shard.rule
            days = [
                shard.day,
                *(day for each in (shard.reference, *shard.own_references.values()) for day in each.days),
            ]
            window = day_start(min(days), rule.timezone), day_start(shard.day + timedelta(days=1), rule.timezone)
            relation = stack.enter_context(open_source(shard.source, rule, *window))
            features, problems = _select(relation, shard)
            names = [*(feature.column.name for feature in features), *problems]
            separate = None
            if shard.reference_source and rule.reference:
                other = stack.enter_context(open_source(shard.reference_source, rule, *window))
                first, last = rule.reference.start, rule.reference.end
                # A training set often lacks the columns that the rule's filter names.
                separate = periods_of(other, rule, days_between(first, last) if first and last else (), filtered=False)

            groups = defaultdict(list)
            for feature in features:
                groups[shard.own_references.get(feature.column.name, shard.reference)].append(feature)
            counts = []
            for choice, group in groups.items():
                periods = periods_of(relation, rule, [*choice.days, shard.day])
                counter = _SeparateCounter(periods, separate) if separate and choice.separate else _Counter(periods)
                for name, result in counter.count(group):
                    if isinstance(result, ColumnCounts):
                        counts.append(result)
                    else:
                        problems[name] = result
                if counts and not counts[-1].current.rows[0]:
                    check_empty_day(periods, rule)
            return ShardCounts(tuple(names), tuple(counts), problems)
    except (NotMeasurable, QueryFailed, WarehouseDown) as error:
        return ShardCounts(tuple(names), problem=_problem(error))


def _problem(error: CustodianError) -> NotMeasurable:
    if isinstance(error, NotMeasurable):
        return error
    reason = error.reason if isinstance(error, QueryFailed) else "warehouse_down"
    return NotMeasurable(reason or "query_failed", str(error))


def _select(relation: Relation, shard: DriftShard) -> tuple[list[_Feature], dict[str, NotMeasurable]]:
    rule = shard.rule
    time = relation.column(rule.time_column) if rule.time_column else None
    named = (*rule.columns, *shard.features)
    # The fields of a record are watched where a dotted name or glob asks for them.
    dotted = [name for name in named if "." in name]
    columns = [
        each
        for column in relation.columns
        for each in (column, *(field for field in column.nested if column_fits(field.name, dotted)))
    ]
    features = [
        _Feature(column, _kind(column, rule, relation.warehouse.dialect))
        for column in columns
        if column is not time
        and not any(column_fits(name, rule.exclude) for name in (column.name, *accumulate(column.path, "{}.{}".format)))
        and (not rule.columns or column_fits(column.name, named))
    ]
    problems = {
        name: NotMeasurable("column_not_found", f"the source has no column {name!r}")
        for name in (*rule.columns, *(name for name in shard.features if not column_fits(name, rule.columns)))
        if not column_fits(name, rule.exclude) and not any(column_fits(column.name, [name]) for column in columns)
    }
    if not features and not problems:
        raise NotMeasurable("no_columns", "the rule leaves no column to watch. Check its `columns` and `exclude`")
    return features, problems


def _kind(column: Column, rule: DriftRule, dialect: str) -> FeatureKind:
    if column.kind is ColumnKind.BOOLEAN:
        return FeatureKind.BOOLEAN
    if column.kind is ColumnKind.TEXT or column_fits(column.name, rule.categorical):
        return FeatureKind.CATEGORY
    return FeatureKind.NUMBER if as_number(column, dialect) else FeatureKind.OPAQUE


def _value(column: Column, kind: FeatureKind, dialect: str) -> exp.Expr:
    return (as_number(column, dialect) if kind is FeatureKind.NUMBER else None) or column.expression()


def _expressions(periods: Periods, features: Sequence[_Feature]) -> list[exp.Expr]:
    dialect = periods.relation.warehouse.dialect
    return [cleaned(_value(*feature, dialect), feature.kind, dialect) for feature in features]


class _Counter:
    """Counts columns whose reference is their own earlier days."""

    def __init__(self, periods: Periods) -> None:
        self.periods = periods
        self.earlier = len(periods) - 1

    def count(self, features: Sequence[_Feature]) -> Iterator[tuple[str, ColumnCounts | NotMeasurable]]:
        self.reference_rows  # noqa: B018 - a fault of the whole source shows here once, and not for each column.
        for is_number in (True, False):
            alike = [feature for feature in features if (feature.kind is FeatureKind.NUMBER) == is_number]
            for start in range(0, len(alike), _COLUMNS_PER_QUERY):
                yield from self._batch(alike[start : start + _COLUMNS_PER_QUERY])

    def _batch(self, features: Sequence[_Feature]) -> Iterator[tuple[str, ColumnCounts | NotMeasurable]]:
        """One column that cannot be read costs only itself."""
        try:
            counts = self._numbers(features) if features[0].kind is FeatureKind.NUMBER else self._categories(features)
        except (QueryTimedOut, OverBudget):
            raise
        except (QueryFailed, NotMeasurable) as error:
            if len(features) == 1:
                yield features[0].column.name, _problem(error)
            else:
                yield from self._batch(features[: len(features) // 2])
                yield from self._batch(features[len(features) // 2 :])
        else:
            yield from ((each.column, each) for each in counts)

    @cached_property
    def reference_rows(self) -> int:
        return count_rows(self.periods, self.earlier) if self.earlier else 0

    def _counts(self, feature: _Feature, tallies: Tallies) -> ColumnCounts:
        return ColumnCounts(
            feature.column.name, feature.kind, tallies[:-1], tallies[-1:], days=tuple(self.periods.days)
        )

    def _number_counts(self, feature: _Feature, tallies: Tallies, edges: tuple[float, ...]) -> ColumnCounts:
        dialect = self.periods.relation.warehouse.dialect
        exact = _value(*feature, dialect)
        blurred = is_blurred(self.periods, exact, cleaned(exact, feature.kind, dialect), edges, tallies)
        return replace(self._counts(feature, tallies), edges=edges, is_blurred=blurred)

    def _numbers(self, features: Sequence[_Feature]) -> list[ColumnCounts]:
        values = _expressions(self.periods, features)
        edges = find_edges(self.periods, values, self.earlier, self.reference_rows)
        return [
            self._number_counts(feature, tallies, limits)
            for feature, tallies, limits in zip(
                features, count_numbers(self.periods, values, edges), edges, strict=True
            )
        ]

    def _categories(self, features: Sequence[_Feature]) -> list[ColumnCounts]:
        found = count_categories(self.periods, _expressions(self.periods, features), self.earlier)
        return [
            replace(self._counts(feature, each.tallies), labels=each.labels, new_labels=each.new_labels)
            for feature, each in zip(features, found, strict=True)
        ]


class _SeparateCounter(_Counter):
    """Counts columns whose reference is other data, perhaps in another engine: the buckets are found there."""

    def __init__(self, periods: Periods, reference: Periods) -> None:
        super().__init__(periods)
        self.reference = reference

    @cached_property
    def reference_rows(self) -> int:
        return count_rows(self.reference, len(self.reference))

    def _in_reference(self, features: Sequence[_Feature]) -> list[exp.Expr]:
        twins, dialect = [], self.reference.relation.warehouse.dialect
        for column, kind in features:
            twin = self.reference.relation.column(column.name)
            if twin is None:
                raise NotMeasurable("not_in_reference", f"the reference has no column {column.name!r}")
            value = _value(twin, kind, dialect)
            # A file may keep a boolean as 0 and 1, and a code as a number.
            if kind is FeatureKind.NUMBER and not as_number(twin, dialect) and twin.kind is not ColumnKind.BOOLEAN:
                if has_values(self.reference, twin.expression()) and has_values(self.periods, column.expression()):
                    detail = f"it is {column.type_name} here and {twin.type_name} in the reference"
                    raise NotMeasurable("type_differs", detail)
                # The type of an empty column is a guess, and only the missing share will be compared.
                value = fill("CASE WHEN :x IS NULL THEN NULL ELSE 0 END", x=value)
            twins.append(cleaned(value, kind, dialect))
        return twins

    def _numbers(self, features: Sequence[_Feature]) -> list[ColumnCounts]:
        twins = self._in_reference(features)
        edges = find_edges(self.reference, twins, len(self.reference), self.reference_rows)
        reference = count_numbers(self.reference, twins, edges)
        own = count_numbers(self.periods, _expressions(self.periods, features), edges)
        return [
            replace(self._number_counts(feature, tallies, limits), separate_reference=other.pooled())
            for feature, tallies, limits, other in zip(features, own, edges, reference, strict=True)
        ]

    def _categories(self, features: Sequence[_Feature]) -> list[ColumnCounts]:
        reference = count_categories(self.reference, self._in_reference(features), len(self.reference))
        labels = [each.labels for each in reference]
        own = count_known_categories(self.periods, _expressions(self.periods, features), labels)

        def with_unnamed_as_new(tallies: Tallies) -> Tallies:
            return replace(tallies, novel=tallies.buckets[:, -1])

        return [
            replace(
                self._counts(feature, with_unnamed_as_new(tallies)),
                labels=other.labels,
                separate_reference=with_unnamed_as_new(other.tallies.pooled()),
            )
            for feature, tallies, other in zip(features, own, reference, strict=True)
        ]
