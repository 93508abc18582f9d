"""Which tables are counted, and the counts that each engine gives."""

from datetime import UTC, date, datetime, timedelta
from xml.etree import ElementTree

import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.detectors.volume.measure.counting import Probe, VolumeShard, count_shard
from custodian_dagster.detectors.volume.measure.sql import Scan, counting
from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.detectors.volume.view import as_json, failures, sections
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.render.charts import timeline_chart
from custodian_dagster.render.section import Subject
from custodian_dagster.warehouse.opening import open_warehouse
from custodian_dagster.warehouse.tables import Column, Table, column_kind
from tests.support.aspects import NOW, ago
from tests.support.warehouses import ENGINES, ScratchWarehouse

# New York's clocks went forward on the 8th, so its 9th runs from 04:00 to 04:00 in UTC.
MOMENTS = [
    datetime(2026, 3, *each, tzinfo=UTC) for each in ((8, 4, 59), (9, 3, 59), (9, 4, 0), (10, 3, 59), (10, 4, 0))
]
LOCAL = ["2026-03-07 23:59", "2026-03-08 23:59", "2026-03-09 00:00", "2026-03-09 23:59", "2026-03-10 00:00"]
ZONE = "America/New_York"
FORMS = {
    "zoned": ("TIMESTAMPTZ", [each.isoformat(" ") for each in MOMENTS], TimeSpec(ZONE)),
    "local": ("TIMESTAMP", [f"{each}:00" for each in LOCAL], TimeSpec(ZONE)),
    "naive_utc": ("TIMESTAMP", [f"{each:%Y-%m-%d %H:%M:%S}" for each in MOMENTS], TimeSpec("UTC")),
    "days": ("DATE", [each[:10] for each in LOCAL], TimeSpec(ZONE)),
    "epoch": ("BIGINT", [int(each.timestamp() * 1000) for each in MOMENTS], TimeSpec(ZONE)),
    "date_key": ("INTEGER", [int(each[:10].replace("-", "")) for each in LOCAL], TimeSpec(ZONE)),
    "iso_text": ("TEXT", [f"{each:%Y-%m-%dT%H:%M:%SZ}" for each in MOMENTS], TimeSpec(ZONE)),
    "formatted": ("TEXT", [f"{each[8:10]}/03/2026" for each in LOCAL], TimeSpec(ZONE, format="%d/%m/%Y")),
}


def count(scratch, queries, **warehouse):
    with open_warehouse(scratch.settings()) as connection:
        tables = {table.name: table for table in connection.describe(connection.tables())}
    probes = tuple(Probe(name, tables[name], query) for name, query in queries.items())
    return count_shard(VolumeShard(scratch.settings(**warehouse), probes, NOW))


@pytest.mark.parametrize("engine", ENGINES)
def test_every_form_of_time_falls_on_the_same_days(tmp_path, engine):
    scratch = ScratchWarehouse(engine, tmp_path)
    for name, (type_name, values, _) in FORMS.items():
        scratch.create(name, {"at": type_name, "id": "INT"}, [*zip(values, (1, 2, 3, 1, 4), strict=True), (None, 5)])
    found = count(scratch, {name: Query("AT", spec, ZONE, key=("id",)) for name, (*_, spec) in FORMS.items()})
    for name, counts in found.items():
        seen = counts.last, counts.rows[-4:], counts.later_rows, counts.repeats[-3:]
        assert seen == (date(2026, 3, 9), (0, 1, 1, 2), 1, (0, 0, 1)), name


@pytest.mark.parametrize("engine", ENGINES)
def test_one_bad_table_costs_the_batch_nothing_and_names_stay_names(tmp_path, engine):
    scratch, odd = ScratchWarehouse(engine, tmp_path), 'a"; drop table good; --'
    rows = [("2026-03-09 10:00:00", value) for value in ("it's", "it's", None, None)] + [("2099-01-01 00:00:00", "x")]
    for name in ("good", "keyless", "timeless", "total", odd):
        scratch.create(name, {"at": "TIMESTAMP", odd: "TEXT"}, rows)
    queries = {
        "good": Query("at::timestamp"),
        "keyless": Query("at", key=("gone",), by=("gone",)),
        "timeless": Query("gone"),
        "total": Query(key=(odd,)),
        odd: Query("at", key=(odd, "at"), by=(odd,)),
    }
    found = count(scratch, queries)
    assert [found[name].rows[-1] for name in ("good", "keyless", "total", odd)] == [4, 4, 5, 4]
    assert found["good"].newest == datetime(2026, 3, 9, 10, tzinfo=UTC)
    assert found["timeless"].reason == "no_column"
    assert ["has no column gone" in gap for gap in found["keyless"].gaps] == [True, True]
    assert (found["total"].repeats, found[odd].repeats[-1]) == ((1,), 1)
    assert {name: rows[-1] for name, rows in found[odd].segments.items()} == {f"{odd}=it's": 2}


def test_a_budget_is_kept_and_a_column_of_identifiers_is_no_segment(tmp_path):
    scratch = ScratchWarehouse("postgres", tmp_path)
    scratch.execute("CREATE TABLE t AS SELECT n, DATE '2026-03-09' AS at FROM generate_series(1, 600) n", "ANALYZE")
    assert count(scratch, {"t": Query("at")}, max_bytes=100)["t"].reason == "over_budget"
    counts = count(scratch, {"t": Query("at", by=("n",))})["t"]
    assert not counts.segments and "over 500 values" in counts.gaps[0]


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
