"""Seeded feature tables, and counting them as a monitor would."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta
from io import StringIO

import duckdb
import numpy as np
import pandas as pd
import psycopg2

from custodian_dagster.detectors.drift.measure.counting import DriftShard, count_shard
from custodian_dagster.detectors.drift.model.baselines import ColumnBaseline
from custodian_dagster.detectors.drift.rules.baselines import choose_reference
from custodian_dagster.detectors.drift.rules.judging import judge_drift
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.warehouse.locate import Located
from custodian_dagster.warehouse.opening import open_warehouse
from tests.support.warehouses import quoted

DAY = date(2026, 3, 9)
_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def feature_frame(days=29, rows=200, last=DAY, seed=0):
    random, size = np.random.default_rng(seed), days * rows
    first = pd.Timestamp(last - timedelta(days=days - 1))
    return pd.DataFrame(
        {
            "at": first + pd.to_timedelta(np.arange(size) * 86400 // rows, unit="s"),
            "amount": random.normal(5, 1, size).round(4),
            "visits": random.poisson(2, size),
            "channel": random.choice(["web", "app", "shop"], size, p=[0.6, 0.3, 0.1]),
            "is_new": random.random(size) < 0.3,
        }
    )


def since(frame, day=DAY):
    return frame["at"] >= pd.Timestamp(day)


def _types_of(frame, given):
    return {column: given.get(column) or _TYPES[frame[column].dtype.kind] for column in frame}


def source_of(engine, frame, **types):
    """The frame as the table `features` of a contract engine."""
    engine.load("features", frame, _types_of(frame, types))
    return table_source(engine, "features")


def load(scratch, name, frame, **types):
    """Creates or replaces a table in a `ScratchWarehouse`."""
    scratch.execute(f"DROP TABLE IF EXISTS {quoted(name)}")
    scratch.create(name, _types_of(frame, types))
    if scratch.engine == "duckdb":
        with duckdb.connect(scratch.file) as connection:
            connection.register("given", frame)
            connection.execute(f"INSERT INTO {quoted(name)} SELECT * FROM given")
    elif scratch.engine == "sqlite":
        with closing(sqlite3.connect(scratch.file)) as connection:
            frame.to_sql(name, connection, if_exists="append", index=False)
    else:
        with closing(psycopg2.connect(scratch.url)) as connection, connection, connection.cursor() as cursor:
            rows = StringIO(frame.to_csv(index=False, header=False))
            cursor.copy_expert(f"COPY {quoted(name)} FROM STDIN WITH CSV", rows)


def table_source(scratch, name):
    with open_warehouse(scratch.settings()) as warehouse:
        (table,) = warehouse.describe([table for table in warehouse.tables() if table.name == name])
    return Located(scratch.settings(), table)


def shard_for(source, day=DAY, reference_source=None, **settings):
    rule = DriftRule(**{"match": "features", "time_column": "at", **settings})
    return DriftShard(source, rule, day, choose_reference(rule, ColumnBaseline(), day), {}, reference_source)


def verdicts(shard):
    counted = count_shard(shard)
    assert counted.problem is None
    assert not counted.column_problems
    fixed = frozenset(counted.names if shard.reference.fixed else ())
    return {each.column: each for each in judge_drift(counted.counts, shard.rule, fixed_reference=fixed)}


def reasons(shard):
    """Why each column that is not STABLE is not."""
    return {column: verdict.reason for column, verdict in verdicts(shard).items() if verdict.state != "STABLE"}
