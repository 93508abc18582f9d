"""Which tables are counted."""

from datetime import timedelta
from xml.etree import ElementTree

import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.volume.measure.sql import Scan, counting
from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.detectors.volume.view import as_json, failures, sections
from custodian_dagster.model.estate import Estate
from custodian_dagster.render.charts import timeline_chart
from custodian_dagster.render.section import Subject
from custodian_dagster.warehouse.tables import Column, Table, column_kind
from tests.support.aspects import NOW, ago


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "redshift", "databricks", "trino", "mysql"])
def test_other_engines_get_sql_of_their_own_with_bare_bounds(dialect):
    types = {"at": "TIMESTAMP", "day": "DATE", "id": "BIGINT"}
    table = Table(
        "db", "s", "t", columns=tuple(Column(n, kind, column_kind(kind, dialect)) for n, kind in types.items())
    )
    scan = Scan(table, Query("at", partition_column="day", key=("id",)), dialect, 65, NOW)
    for selects in ([scan.rows(0), scan.rows(1)], [scan.repeats(0)], [scan.segments("id")]):
        parsed = sqlglot.parse_one(counting(scan, selects).sql(dialect), dialect=dialect)
        assert {bound.this.name for bound in parsed.find_all(exp.GTE)} == {"at", "day"}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"freshness": [{"match": "orders", "column": "ordered_at", "every": "26h"}]}, "too_few"),
        ({"drift": [{"match": "orders", "time_column": "ordered_at"}]}, "too_few"),
        ({"drift": [{"match": "orders", "time_column": "ordered_at"}], "volume_options": {"by_default": False}}, None),
        ({"drift": [{"match": "*", "time_column": "ordered_at"}], "volume": [{"match": "*", "enabled": False}]}, None),
        ({}, None),
    ],
)
def test_a_table_is_counted_wherever_its_time_column_is_known(shop, settings, reason):
    shop.configure(**settings)
    shop.load(rows=10)
    row = shop.run(write=False)
    assert (row and row.reason) == reason


def test_the_key_comes_from_a_dbt_test(shop):
    test = {"dataset": shop.orders, "scope": "DATASET_COLUMN", "aggregation": "UNIQUE_PROPOTION"}
    test |= {"operator": "EQUAL_TO", "nativeParameters": {"column_name": "id"}}
    shop.site.add([Write("urn:li:assertion:unique", "assertionInfo", {"type": "DATASET", "datasetAssertion": test})])
    shop.load()
    shop.load(rows=3)
    for key, duplicates in ((None, 3), ([], None)):
        shop.configure(volume=[{"match": "orders", "time_column": "ordered_at", "key": key}])
        assert shop.run(write=False).duplicates == duplicates


def test_a_total_is_followed_from_run_to_run(shop):
    shop.configure(volume=[{"match": "orders"}])
    states = []
    for day in range(6):
        shop.load(day)
        states.append(shop.run(day).state)
    assert states == ["LEARNING"] * 5 + ["NORMAL"]
    shop.delete(-20, 5)
    assert [shop.run(day).reason for day in range(6, 11)] == ["too_few"] * 5
    assert "in all" in shop.open_incidents[0]["description"]


@pytest.mark.parametrize("has_warehouse", [True, False])
def test_profiles_give_a_total_its_history(shop, has_warehouse):
    rows = {days: 30_000 - 100 * days for days in range(1, 9)} | {0: 3_000, 3: 0}
    sample = {"timestampMillis": ago(0.5), "rowCount": 5, "partitionSpec": {"type": "QUERY", "partition": "SAMPLE"}}
    profiles = [sample, *({"timestampMillis": ago(days), "rowCount": count} for days, count in rows.items())]
    shop.site.add([Write(shop.orders, "datasetProfile", each) for each in profiles])
    (shop.configure if has_warehouse else shop.site.configure)(volume=[{"match": "orders"}])
    row = shop.run()
    assert (row.reason, row.expected) == ("too_few", 30_000)


def test_an_outage_is_one_finding_and_a_rule_that_fits_nothing_is_named(shop):
    shop.configure(
        volume=[{"match": "orders", "time_column": "ordered_at"}, {"match": "gone"}], deployment={"shard_retries": 0}
    )
    shop.warehouse.file.unlink()
    assert shop.run().reason == "warehouse_down"
    assert [each.title for each in shop.result.judgement.findings] == [
        "The rows of gone cannot be counted",
        "The rows of 1 table in sqlite shop.sqlite could not be counted",
    ]
    assert not shop.result.judgement.judged
    assert len(failures(shop.result, None)) == 1


def test_an_anomaly_is_drawn_on_its_band_and_its_json_has_the_promised_keys(shop):
    shop.load(rows=10)
    shop.run()
    [section] = sections(shop.result, Subject(None, Estate((), NOW)))
    assert section.headline == "1 table: 1 anomalous from 1 cause."
    [chart] = section.blocks[0].blocks
    assert chart.readings[-1].day - chart.readings[0].day == timedelta(days=39)
    picture = ElementTree.fromstring(timeline_chart(chart._replace(title="<b>")))
    assert len(picture.findall("{*}circle")) == 1
    assert len([each for each in picture.findall("{*}rect") if each.get("fill") == "#d7e6f7"]) == 1 + 40 - 14
    [row] = as_json(shop.result)["volume"]
    promised = {"urn": shop.orders, "state": "ANOMALOUS", "reason": "too_few", "day": "2026-03-09", "rows": 10}
    assert row.items() >= (promised | {"segment": None, "root": None}).items()
