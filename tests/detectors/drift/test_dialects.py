"""The counting SQL for engines that cannot run here. Set UPDATE_SNAPSHOTS=1 to rewrite the files, then read them."""

import os
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlglot

from custodian_dagster.detectors.drift.measure import sql
from custodian_dagster.detectors.drift.measure.periods import periods_of
from custodian_dagster.detectors.drift.measure.sources import Relation
from custodian_dagster.detectors.drift.model.verdicts import FeatureKind
from custodian_dagster.detectors.drift.settings import DriftRule
from custodian_dagster.warehouse.tables import Column, ColumnKind, Table


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "mysql", "redshift", "snowflake", "trino"])
def test_counting_sql(dialect):
    at, value = Column("at", "", ColumnKind.TIMESTAMPTZ), Column("v", "", ColumnKind.FLOAT)
    relation = Relation(SimpleNamespace(dialect=dialect), Table("", "ml", "risk").expression(), (at, value))
    periods = periods_of(relation, DriftRule(match="risk", time_column="at"), [date(2026, 3, 8), date(2026, 3, 9)])
    number, category = (
        sql.cleaned(value.expression(), kind, dialect) for kind in (FeatureKind.NUMBER, FeatureKind.CATEGORY)
    )
    sample = sql.sample_condition([at.expression(), value.expression()], 40, dialect)
    queries = {
        "Percentiles of a sample of the reference": sql.percentiles(periods.rows([number], only=sample, periods=1), 1),
        "Numbers by day and bucket": sql.number_counts(periods.rows([number]), [(0.0, 1.5, 3.0)], dialect),
        "Categories by day": sql.category_counts(periods.rows([category]), 1, 1, dialect),
    }
    text = "-- Each query should bound the bare time column, and return only counts, edges and common labels.\n"
    for purpose, query in queries.items():
        text += f"\n-- {purpose}\n{query.sql(dialect, unsupported_level=sqlglot.ErrorLevel.RAISE)};\n"

    snapshot = Path(__file__).parent / "snapshots" / f"{dialect}.sql"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()
    assert len(sqlglot.parse(text, dialect=dialect)) == len(queries)
