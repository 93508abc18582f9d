"""The queries that count a table's rows into buckets. Each reads one SELECT of `period` and features `x0`, `x1`, …"""

import math
import re
from collections.abc import Callable, Sequence
from itertools import accumulate

from sqlglot import exp

from custodian_dagster.detectors.drift.model.counts import (
    LONGEST_LABEL,
    MIN_LABEL_ROWS,
    PERCENTILES,
    PROMINENT_ONE_IN,
    TOP_CATEGORIES,
)
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind
from custodian_dagster.warehouse.sql_parts import as_label, fenced, fill, search
from custodian_dagster.warehouse.tables import Column

NEW_LABELS = 5
_LARGEST_NUMBER = 1e308
# The logarithm of any double, plus the offset, is positive and fits a BIGINT when scaled.
_LOG_OFFSET, _KEY_SCALE = 750, 1e15
_QUANTITIES = {
    ("postgres", "money"): "CAST(:x AS DECIMAL)",
    ("postgres", "interval"): "EXTRACT(EPOCH FROM :x)",
    ("duckdb", "interval"): "EXTRACT(EPOCH FROM :x)",
}
_VALUE_HASHES = {"duckdb": "HASH", "snowflake": "HASH", "databricks": "XXHASH64"}
_TEXT_HASHES = {
    "postgres": "HASHTEXT",
    "bigquery": "FARM_FINGERPRINT",
    "redshift": "FNV_HASH",
    "mysql": "CRC32",
    "trino": "CRC32",
}


def _query(template: str, source: exp.Query, **parts: exp.Expr | int) -> exp.Select:
    """A template whose table `source` is the given query."""
    query = fill(template, **parts)
    assert isinstance(query, exp.Select)
    next(table for table in query.find_all(exp.Table) if table.name == "source").replace(source.subquery("source"))
    return query


def feature(slot: int) -> exp.Column:
    return exp.column(f"x{slot}")


def double(value: float) -> exp.Literal:
    """With an exponent, so that no engine reads it as a decimal."""
    return exp.Literal(this=f"{value:.16e}", is_string=False)


def as_number(column: Column, dialect: str) -> exp.Expr | None:
    """None if it holds no quantity. An interval is taken in seconds."""
    if column.kind.is_number:
        return column.expression()
    template = _QUANTITIES.get((dialect, re.split("[ (]", column.type_name.lower())[0]))
    return fill(template, x=column.expression()) if template and not column.type_name.endswith("]") else None


def cleaned(column: exp.Expr, kind: FeatureKind, dialect: str) -> exp.Expr:
    """A double or a text, and NULL for what is missing."""
    if kind is FeatureKind.OPAQUE:
        return fill("CASE WHEN :x IS NULL THEN NULL ELSE 'present' END", x=column)
    if kind is FeatureKind.BOOLEAN and dialect == "sqlite":
        return fill("CASE :x WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE LOWER(:x) END", x=column)
    if kind is FeatureKind.BOOLEAN:
        return fill("CASE WHEN :x THEN 'true' WHEN NOT :x THEN 'false' END", x=column)
    if kind is FeatureKind.CATEGORY:
        return as_label(column, LONGEST_LABEL, dialect)
    # NaN and infinity fail this test on every engine. SQLite would cast any text to 0.
    finite = "ABS(CAST(:x AS DOUBLE)) <= :largest"
    if dialect == "sqlite":
        finite += " AND TYPEOF(:x) IN ('integer', 'real')"
    return fill(f"CASE WHEN {finite} THEN CAST(:x AS DOUBLE) END", x=column, largest=double(_LARGEST_NUMBER))


def _bucket(value: exp.Expr, edges: Sequence[float], dialect: str) -> exp.Expr:
    """The number of edges below the value."""
    if dialect not in ("postgres", "bigquery", "trino"):
        return search(value, [double(edge) for edge in edges], exp.LTE)
    # These functions include a bucket's lower edge. Negating everything makes it the upper one.
    limits: exp.Expr = exp.Array(expressions=[double(-edge) for edge in reversed(edges)])
    if dialect == "postgres":
        limits = exp.cast(limits, "ARRAY<DOUBLE>")
    name = "RANGE_BUCKET" if dialect == "bigquery" else "WIDTH_BUCKET"
    position = exp.Anonymous(this=name, expressions=[exp.Neg(this=value.copy()), limits])
    return exp.Sub(this=exp.Literal.number(len(edges)), expression=position)


def _by_slot(slots: int, choice: Callable[[int], exp.Expr]) -> exp.Expr:
    branches = [exp.If(this=exp.Literal.number(slot), true=choice(slot)) for slot in range(slots)]
    return exp.Case(this=exp.column("slot"), ifs=branches)


def _unpivoted(rows: exp.Query, slots: int, **extra: Callable[[int], exp.Expr]) -> exp.Select:
    """One row of `period`, `slot` and `val` for each cell, in one scan."""
    numbers = " UNION ALL ".join(f"SELECT {slot} AS slot" for slot in range(slots))
    cells = _query(f"SELECT period, slot FROM source CROSS JOIN ({numbers}) AS slots", rows)
    chosen = {"val": feature, **extra}
    return cells.select(*(exp.alias_(_by_slot(slots, each), name) for name, each in chosen.items()), copy=False)


def row_counts(rows: exp.Query) -> exp.Select:
    return _query("SELECT period, COUNT(*) FROM source GROUP BY period", rows)


def sample_condition(values: Sequence[exp.Expr], one_in: int, dialect: str) -> exp.Expr | None:
    """Picks rows by a hash of these values, so that the sample depends neither on their order nor on chance."""
    if dialect == "sqlite":
        # It has no hash function, so the numbers' low digits are mixed by arithmetic.
        mixed: exp.Expr = exp.Literal.number(0)
        for value in values:
            step = "(:mixed * 48271 + CAST(COALESCE(:x, 0) * 1000003 AS INT) % 999983) % 999983"
            mixed = fill(step, mixed=exp.paren(mixed), x=value)
        return fill(":mixed % :one_in = 0", mixed=exp.paren(mixed), one_in=one_in)
    arguments = [value.copy() for value in values]
    if dialect in _TEXT_HASHES:
        texts = [fill("COALESCE(CAST(:x AS TEXT), '')", x=value) for value in values]
        arguments = [exp.Concat(expressions=texts) if len(texts) > 1 else texts[0]]
    if dialect == "trino":
        arguments = [exp.Anonymous(this="TO_UTF8", expressions=arguments)]
    name = _VALUE_HASHES.get(dialect) or _TEXT_HASHES.get(dialect)
    return (
        fill(":hash % :one_in = 0", hash=exp.Anonymous(this=name, expressions=arguments), one_in=one_in)
        if name
        else None
    )


def percentiles(rows: exp.Query, slots: int) -> exp.Select:
    """Slot, value and how many values the slot has, for its minimum and each of its percentiles."""
    return _query(
        """
        SELECT slot, val, total FROM (
            SELECT slot, val, ROW_NUMBER() OVER (PARTITION BY slot ORDER BY val) AS place,
                COUNT(*) OVER (PARTITION BY slot) AS total
            FROM source WHERE val IS NOT NULL
        ) AS ranked
        WHERE place = 1 OR (place * :steps) % total < :steps ORDER BY slot, place
        """,
        _unpivoted(rows, slots),
        steps=PERCENTILES,
    )


def percentile_lists(rows: exp.Query, slots: int) -> exp.Select:
    """DuckDB's quicker form for many rows: how many there are, then a list for each slot."""
    steps = exp.Array(expressions=[exp.Literal.number(step / PERCENTILES) for step in range(PERCENTILES + 1)])
    lists = (exp.Anonymous(this="QUANTILE_DISC", expressions=[feature(slot), steps.copy()]) for slot in range(slots))
    return _query("SELECT COUNT(*) FROM source", rows).select(*lists, copy=False)


def number_counts(rows: exp.Query, edges: Sequence[Sequence[float]], dialect: str) -> exp.Select:
    """Slot, period, bucket (NULL for missing), rows, whether its values differ, and the sums of ln|x| and ln²|x|."""
    cells = _unpivoted(rows, len(edges), bucket=lambda slot: _bucket(feature(slot), edges[slot], dialect))
    logged = _query(
        "SELECT slot, period, val, CASE WHEN val IS NULL THEN NULL ELSE bucket END AS bucket, "
        "LN(ABS(NULLIF(val, 0))) AS magnitude FROM source",
        fenced(cells, dialect),
    )
    return _query(
        "SELECT slot, period, bucket, COUNT(*), CASE WHEN MIN(val) < MAX(val) THEN 1 ELSE 0 END, "
        "SUM(magnitude), SUM(magnitude * magnitude) FROM source GROUP BY slot, period, bucket",
        logged,
    )


def number_histograms(rows: exp.Query, edges: Sequence[Sequence[float]]) -> exp.Select:
    """DuckDB's quicker form: period and rows, then for each slot its histogram and the two sums.

    Its histogram is twice as fast on integers as on doubles. So each value becomes a key made from the logarithm,
    which is needed anyway. Keys keep the values' order to 13 digits, finer than the edges tell values apart.
    """
    logged, keyed = _query("SELECT * FROM source", rows), exp.select("period")
    totals = exp.select("period", "COUNT(*)").group_by("period")
    for slot, limits in enumerate(edges):
        x, magnitude, key = f"x{slot}", f"m{slot}", f"k{slot}"
        # Zero is taken as one, whose logarithm adds nothing. That is quicker than making it NULL.
        logged.select(f"LN(ABS({x}) + CAST({x} = 0 AS DOUBLE)) AS {magnitude}", copy=False)
        signed = f"SIGN({x}) * ({magnitude} + {_LOG_OFFSET}) * {_KEY_SCALE:e}"
        keyed.select(magnitude, f"CAST({signed} AS BIGINT) AS {key}", copy=False)
        # Edges that share a key would be merged, and the buckets after them would shift.
        distinct = accumulate(map(_key, limits), lambda previous, following: max(following, previous + 1))
        keys = exp.Array(expressions=[exp.Literal.number(each) for each in distinct])
        histogram = exp.Anonymous(this="HISTOGRAM", expressions=[exp.column(key), keys])
        totals.select(
            exp.Anonymous(this="MAP_VALUES", expressions=[histogram]),
            f"SUM({magnitude})",
            f"SUM({magnitude} * {magnitude})",
            copy=False,
        )
    keyed.from_(logged.subquery("logged", copy=False), copy=False)
    return totals.from_(keyed.subquery("keyed", copy=False), copy=False)


def sameness(rows: exp.Query, slots: int) -> exp.Select:
    """Period, then for each slot whether all its values are the same."""
    tests = (f"MIN(x{slot}) = MAX(x{slot})" for slot in range(slots))
    return _query("SELECT period FROM source GROUP BY period", rows).select(*tests, copy=False)


def spreads(rows: exp.Query, slots: int) -> exp.Select:
    """For each slot, 1 if its values differ by one or more."""
    tests = (f"CASE WHEN MAX(x{slot}) - MIN(x{slot}) >= 1 THEN 1 ELSE 0 END" for slot in range(slots))
    return _query("SELECT 1 FROM source", rows).select(*tests, append=False, copy=False)


def _key(value: float) -> int:
    return round(math.copysign(math.log(abs(value)) + _LOG_OFFSET, value) * _KEY_SCALE) if value else 0


def category_counts(rows: exp.Query, slots: int, reference_periods: int, dialect: str) -> exp.Select:
    """Slot, period, missing, first seen, label, label's rank, label's rows in the reference, rows, distinct values.

    Only the commonest values of the reference, those prominent in some period, and the commonest that it lacks, come
    back with their labels.
    """
    return _query(
        """
        SELECT slot, period, missing, novel, label, CASE WHEN label IS NULL THEN 0 ELSE MIN(place) END,
            MAX(known), SUM(n), COUNT(*)
        FROM (
            SELECT slot, period, missing, novel, place, n, known, CASE
                WHEN prominent = 1 AND known > 0 THEN val
                WHEN weight >= :fewest AND place <= CASE WHEN known > 0 THEN :top ELSE :new END THEN val
            END AS label
            FROM (
                SELECT slot, period, val, n, known, missing, novel, weight, DENSE_RANK() OVER (
                    PARTITION BY slot, missing, SIGN(known) ORDER BY weight DESC, val
                ) AS place, MAX(
                    CASE WHEN novel = 0 AND n >= :fewest AND n * :one_in >= alike THEN 1 ELSE 0 END
                ) OVER (PARTITION BY slot, val) AS prominent
                FROM (
                    SELECT slot, period, val, n, known, alike, CASE WHEN known > 0 THEN known ELSE n END AS weight,
                        CASE WHEN val IS NULL THEN 1 ELSE 0 END AS missing,
                        CASE WHEN period = first_period THEN 1 ELSE 0 END AS novel
                    FROM (
                        SELECT slot, period, val, n, MIN(period) OVER (PARTITION BY slot, val) AS first_period,
                            SUM(CASE WHEN period < :periods THEN n ELSE 0 END) OVER (PARTITION BY slot, val) AS known,
                            SUM(CASE WHEN val IS NULL THEN 0 ELSE n END) OVER (PARTITION BY slot, period) AS alike
                        FROM (SELECT slot, period, val, COUNT(*) AS n FROM source GROUP BY slot, period, val) AS daily
                    ) AS totals
                ) AS flagged
            ) AS ranked
        ) AS labelled
        GROUP BY slot, period, missing, novel, label
        """,
        _unpivoted(rows, slots),
        fewest=MIN_LABEL_ROWS,
        top=TOP_CATEGORIES,
        one_in=PROMINENT_ONE_IN,
        new=NEW_LABELS,
        periods=reference_periods,
    )


def known_category_counts(rows: exp.Query, labels: Sequence[Sequence[str]]) -> exp.Select:
    """Slot, period, bucket (NULL for missing), rows and whether its values differ, for labels found elsewhere."""

    def bucket(slot: int) -> exp.Expr:
        branches = [
            exp.If(this=exp.Literal.string(label), true=exp.Literal.number(index))
            for index, label in enumerate(labels[slot])
        ]
        others = exp.Literal.number(len(branches))
        return exp.Case(this=feature(slot), ifs=branches, default=others) if branches else others

    return _query(
        "SELECT slot, period, bucket, COUNT(*), CASE WHEN MIN(val) < MAX(val) THEN 1 ELSE 0 END, 0, 0 FROM ("
        "SELECT slot, period, val, CASE WHEN val IS NULL THEN NULL ELSE bucket END AS bucket FROM source"
        ") AS cells GROUP BY slot, period, bucket",
        _unpivoted(rows, len(labels), bucket=bucket),
    )
