"""How dbt works out a metric for one period, which a total over all rows does not show.

A period is an unknown function of each row's time. Two versions that agree under it agree for every period.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from custodian_dagster.metrics.engine import ColumnRef, Model

PERIOD = "in_period"
TIME = "metric_time"
VALUE = "metric_value"
_QUERY = re.compile(r"#(?:period|input|time)\d+")


@dataclass(frozen=True)
class Recipe:
    metric: str
    host: str
    """The model that it aggregates, or the first of several."""
    formula: str
    """For people to read."""
    periods: tuple[str, ...]
    """Queries that all keep their value only if each period keeps its figure."""
    inputs: tuple[str, ...] = ()
    """For each measure that goes into it, the query of its total."""
    times: tuple[str, ...] = ()
    """For each measure, the query of the time by which its rows are grouped."""
    options: tuple[str, ...] = ()
    """The settings that no SQL shows, such as `window: 7 days`."""

    @property
    def name(self) -> str:
        return self.metric

    @property
    def label(self) -> str:
        return f"metric.{self.metric}"

    @property
    def ref(self) -> ColumnRef:
        """Stands for the column that a metric with no total lacks."""
        return ColumnRef(self.label, self.metric)

    def relations(self, dialect: str) -> set[str]:
        """What its queries select from. One that does not parse is left out."""
        found: set[str] = set()
        for sql in self.periods:
            with suppress(SqlglotError):
                found.update(map(exp.table_name, sqlglot.parse_one(sql, read=dialect).find_all(exp.Table)))
        return found

    def columns(self, kind: str = "") -> list[ColumnRef]:
        """Of one kind of query, or of all."""
        return [
            ColumnRef(name, TIME if each == "time" else VALUE)
            for each, name, _ in self._queries()
            if kind in (each, "")
        ]

    def models(self, host: Model) -> list[Model]:
        return [Model(name, sql, host.dialect, selectable=False, realm=host.realm) for _, name, sql in self._queries()]

    def _queries(self) -> Iterator[tuple[str, str, str]]:
        for kind, queries in (("period", self.periods), ("input", self.inputs), ("time", self.times)):
            yield from ((kind, f"{self.label}#{kind}{at}", sql) for at, sql in enumerate(queries))


def is_recipe_query(model: str) -> bool:
    return bool(_QUERY.search(model))


def named_by_metric(text: str) -> str:
    """People know the metric, and not the queries that stand for it."""
    return _QUERY.sub("", text.replace(f".{VALUE}", ""))
