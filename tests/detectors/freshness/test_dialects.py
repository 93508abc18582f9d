"""The SQL for engines that these tests cannot run. Set UPDATE_SNAPSHOTS=1 to rewrite the files, then read the diff."""

import os
from datetime import timedelta
from pathlib import Path

import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.detectors.freshness.measure.sql import Window, batch_query, plan_scan
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.warehouse.servers import session_setup
from custodian_dagster.warehouse.tables import Column, Table, column_kind
from tests.support.freshness import NOW, SKEW

# Each engine's names for a timestamp without a zone, one with a zone, and text.
TYPES = {
    "snowflake": ("TIMESTAMP_NTZ", "TIMESTAMP_TZ", "TEXT"),
    "bigquery": ("DATETIME", "TIMESTAMP", "STRING"),
    "redshift": ("timestamp without time zone", "timestamp with time zone", "character varying(256)"),
    "databricks": ("TIMESTAMP_NTZ", "TIMESTAMP", "STRING"),
    "trino": ("timestamp(6)", "timestamp(6) with time zone", "varchar"),
    "mysql": ("DATETIME", "TIMESTAMP", "VARCHAR(40)"),
}
WINDOW = Window(NOW, NOW + SKEW, NOW + SKEW)


def scan(dialect, clock, name="orders"):
    types = dict(
        zip(("local_at", "instant_at", "text_at", "day", "epoch"), (*TYPES[dialect], "DATE", "BIGINT"), strict=True)
    )
    columns = tuple(Column(column, kind, column_kind(kind, dialect)) for column, kind in types.items())
    since = NOW - clock.lookback if clock.lookback else None
    return plan_scan(Table("shop", "sales", name, columns=columns), clock, since, dialect, NOW)


@pytest.mark.parametrize("dialect", TYPES)
def test_sql_matches_its_snapshot(dialect):
    tokyo = ColumnClock("local_at", TimeSpec("Asia/Tokyo"))
    bounded = scan(dialect, ColumnClock("instant_at", lookback=timedelta(days=2), partition_column="day"))
    queries = {
        "Two tables in Tokyo time: the bound is moved, the column is not": batch_query(
            [scan(dialect, tokyo), scan(dialect, tokyo, "refunds")], WINDOW
        ),
        "A look-back: the partition column stands bare": bounded.summary(0, WINDOW),
        "When the look-back leaves no row": bounded.value_before_bound(),
        "Epoch milliseconds": scan(dialect, ColumnClock("epoch", TimeSpec(unit="milliseconds"))).summary(0, WINDOW),
        "ISO text: what no lane could read": scan(dialect, ColumnClock("text_at")).leftovers(1000),
    }
    text = "".join(f"{statement};\n" for statement in session_setup(dialect, 300))
    text += "".join(f"\n-- {why}\n{query.sql(dialect, pretty=True)};\n" for why, query in queries.items())
    snapshot = Path(__file__).with_name("snapshots") / f"freshness_{dialect}.sql"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


@pytest.mark.parametrize("dialect", TYPES)
@pytest.mark.parametrize("name", ['a"; drop table x; --', "a`; drop table x; --", "a\\`; drop table x; --", "a\\"])
def test_a_name_cannot_end_its_quotes(dialect, name):
    sql = scan(dialect, ColumnClock("day"), name).summary(0, WINDOW).sql(dialect)
    [statement] = sqlglot.parse(sql, dialect)
    assert statement.find(exp.Table).name == name
