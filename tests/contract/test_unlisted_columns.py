"""Fields of records, and BigQuery's partition times."""

from datetime import timedelta

import pytest

from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration
from custodian_dagster.detectors.volume.model.monitors import Query
from tests.support.features import feature_frame, reasons, shard_for, since, source_of, table_source, verdicts
from tests.support.freshness import judged
from tests.support.volume import count

# A record of two members, from their values `a` and `b`, their names `m` and `n`, and their types `s` and `t`.
RECORDS = {
    "duckdb": "{{{m}: {a}, {n}: {b}}}",
    "postgres": "CAST(ROW({a}, {b}) AS {m}_{n})",
    "bigquery": "STRUCT({a} AS {m}, {b} AS {n})",
    "trino": "CAST(ROW({a}, {b}) AS ROW({m} {s}, {n} {t}))",
    "databricks": "named_struct('{m}', {a}, '{n}', {b})",
}


def record(scratch, **members):
    (m, (a, s)), (n, (b, t)) = members.items()
    if scratch.engine == "postgres":
        scratch.execute(f"CREATE TYPE {m}_{n} AS ({m} {s}, {n} {t})")
    return RECORDS[scratch.engine].format(m=m, n=n, a=a, b=b, s=scratch.type(s), t=scratch.type(t))


def as_in_dbt(field, where=None):
    return {
        "declaration": Declaration(
            "dbt", MaxAge(timedelta(days=1)), ColumnClock(field, where=where, may_be_expression=True)
        )
    }


@pytest.mark.on(*RECORDS)
def test_a_field_is_the_clock_and_never_its_namesake_at_the_top(scratch):
    scratch.create(
        "flat", {"synced": "TIMESTAMP", "old": "TIMESTAMP"}, [("2026-03-10 10:00:00", "2026-03-05 12:00:00")]
    )
    audit = record(scratch, synced=("old", "TIMESTAMP"), tries=("1", "BIGINT"))
    scratch.create_as("TABLE", "t", f"SELECT synced, {audit} AS audit, 2 AS tries FROM flat")
    quoted = f"{scratch.quoted('audit')}.{scratch.quoted('synced')}"
    fields = (
        "audit.synced",
        "t.audit.synced",
        "(audit).synced",
        "CAST(audit.synced AS DATETIME)",
        "COALESCE(audit.synced, synced)",
    )
    for clock in (*({"column": name} for name in ("audit.synced", "AUDIT.Synced", quoted)), *map(as_in_dbt, fields)):
        verdict, _ = judged(scratch, **clock)
        assert (verdict.state, verdict.age) == ("STALE", timedelta(days=5)), clock
    assert judged(scratch, **as_in_dbt("t.synced", "audit.tries = 1"))[0].age == timedelta(hours=2)
    for clock in (
        {"column": "other.synced"},
        {"column": "audit"},
        *map(as_in_dbt, ("other.synced", "audit.gone.synced", "CURRENT_TIMESTAMP")),
    ):
        assert judged(scratch, **clock)[0].reason == "no_clock", clock
    for name in ("audit.synced", "CAST(audit.synced AS DATE)"):
        assert count(scratch, {"t": Query(name, key=("audit.tries",))})["t"].rows[-5:] == (1, 0, 0, 0, 0)
    assert count(scratch, {"t": Query("other.synced")})["t"].reason == "no_column"


@pytest.mark.on(*RECORDS)
def test_a_field_drifts_under_its_dotted_name(scratch):
    frame = feature_frame(days=15, rows=150)
    source_of(scratch, frame.assign(doubled=frame["amount"] * (1 + since(frame))))
    quote = record(scratch, premium=("doubled", "DOUBLE PRECISION"), channel=("channel", "TEXT"))
    scratch.create_as("TABLE", "t", f"SELECT {scratch.quoted('at')}, amount AS premium, {quote} AS quote FROM features")
    source = table_source(scratch, "t")

    found = verdicts(shard_for(source, columns=["premium", "quote.*"]))

    assert {name: each.state for name, each in found.items()} == {
        "premium": "STABLE",
        "quote.premium": "DRIFTED",
        "quote.channel": "STABLE",
    }
    assert reasons(shard_for(source)) == {"quote": "unsupported_type"}
    counted = count_shard(shard_for(source, columns=["quote.premium", "other.premium"], exclude="quote"))
    assert (counted.counts, counted.column_problems["other.premium"].reason) == ((), "column_not_found")


@pytest.mark.on("duckdb")
def test_deep_fields_dotted_columns_and_what_has_no_single_value(scratch):
    old, new = "TIMESTAMP '2026-03-05 12:00'", "TIMESTAMP '2026-03-10 10:00'"
    dated = f'{{"at": {old}}}'
    scratch.execute(
        f"""CREATE TABLE t AS SELECT {new} AS "at", {{'b c': {dated}}} AS a, {old} AS "x.at", {{"at": {new}}} AS x,
        [{dated}] AS items, MAP {{'at': {old}}} AS pairs, to_json({dated}) AS document, {dated} AS t"""
    )
    for name in ("a.b c.at", "x.at", "t.at"):
        assert judged(scratch, column=name)[0].age == timedelta(days=5), name
    for name in ("items", "pairs", "document"):
        for clock in ({"column": f"{name}.at"}, as_in_dbt(f'{name}."at"')):
            assert judged(scratch, **clock)[0].reason == "no_clock", clock


@pytest.mark.on("bigquery")
@pytest.mark.parametrize(
    ("grain", "start", "state", "hours"),
    [
        ("DAY", "2026-03-09 00:00:00", "FRESH", 12),
        ("HOUR", "2026-03-09 09:00:00", "STALE", 26),
        ("MONTH", "2026-03-01 00:00:00", "FRESH", 0),
        ("MONTH", "2026-02-01 00:00:00", "STALE", 228),
        ("YEAR", "2026-01-01 00:00:00", "FRESH", 0),
    ],
)
def test_a_partition_time_lasts_until_its_partition_ends(scratch, grain, start, state, hours):
    scratch.create("t", {"n": "INT", "_PARTITIONTIME": "TIMESTAMPTZ"}, [(1, f"{start}Z")])
    scratch.listed["t"] = {"timePartitioning": {"type": grain}}
    verdict, _ = judged(scratch, column="_partitiontime")
    assert (verdict.state, verdict.age) == (state, timedelta(hours=hours))
    assert judged(scratch, column="_PARTITIONTIME", lookback="1d")[0].state == state
    drift = count_shard(shard_for(table_source(scratch, "t"), time_column="_PARTITIONTIME"))
    volume = count(scratch, {"t": Query("_PARTITIONTIME")})["t"]
    if grain in ("DAY", "HOUR"):
        assert (drift.counts[0].current.rows[0], volume.rows[-1]) == (1, 1)
    else:
        assert (drift.problem.reason, volume.reason) == ("no_time_column", "no_column")


@pytest.mark.on("duckdb")
def test_an_excluded_field_takes_its_own_fields_with_it(scratch):
    source_of(scratch, feature_frame(days=2, rows=5))
    quote = "{'premium': amount, 'holder': {'name': channel}}"
    scratch.create_as("TABLE", "t", f'SELECT "at", {quote} AS quote FROM features')
    shard = shard_for(table_source(scratch, "t"), columns="quote.*", exclude="quote.holder")
    assert count_shard(shard).names == ("quote.premium",)
