"""Partitions and date shards, whose old rows are old by design."""

import pytest

from custodian_dagster.detectors.freshness.detector import DETECTOR
from custodian_dagster.model.scope import Scope
from tests.support.aspects import operation, table, urn
from tests.support.stored_tables import Database
from tests.support.warehouses import ScratchWarehouse

READINGS = """
CREATE TABLE readings (at timestamptz, site int) PARTITION BY RANGE (at);
CREATE TABLE readings_2025_12 PARTITION OF readings FOR VALUES FROM ('2025-12-01') TO ('2026-01-01')
    PARTITION BY LIST (site);
CREATE TABLE readings_north PARTITION OF readings_2025_12 DEFAULT;
CREATE TABLE readings_2026_03 PARTITION OF readings DEFAULT;
CREATE TABLE readings_2024_01 AS SELECT timestamptz '2024-01-05Z' AS at;
INSERT INTO readings VALUES ('2025-12-05Z', 1);
"""
PARTITIONS = ("readings_2025_12", "readings_north", "readings_2026_03")
RULE = {"match": "*", "column": "at", "every": "24h"}


def measure(site, **options):
    """The state of each table with a promise, and the tables with a finding."""
    result, _ = site.detect(DETECTOR.run, **options)
    states = {row.target.rpartition(".")[2]: row.state for row in result.rows if row.promise}
    return states, sorted(each.urn.split(",")[1].rpartition(".")[2] for each in result.judgement.findings)


@pytest.mark.parametrize("has_parent", [True, False], ids=["parent-in-the-catalogue", "only-partitions"])
def test_a_partition_follows_its_parent_and_a_plain_table_of_a_like_name_does_not(site, has_parent):
    shop = Database(site, READINGS)
    shop.ingest(**{} if has_parent else {"readings": None})
    shop.configure(freshness=[{**RULE, "match": "readings*"}])
    family = [*PARTITIONS, *["readings"] * has_parent]
    leader = "readings" if has_parent else "readings_2025_12"
    assert measure(site) == (
        dict.fromkeys([*family, "readings_2024_01"], "STALE"),
        sorted([leader, "readings_2024_01"]),
    )

    shop.execute("INSERT INTO readings VALUES ('2026-03-10 09:00Z', 1)")
    assert measure(site) == ({**dict.fromkeys(family, "FRESH"), "readings_2024_01": "STALE"}, ["readings_2024_01"])
    assert measure(site, scope=Scope(names=("readings_north",))) == ({"readings_north": "FRESH"}, [])
    assert [site.tags(shop.urn(name)) for name in PARTITIONS] == [[]] * 3


@pytest.mark.parametrize(
    ("later", "state"),
    [
        pytest.param({}, "STALE", id="no-new-shard"),
        pytest.param({"20260310": ["2026-03-10 09:00"]}, "FRESH", id="not-yet-in-the-catalogue"),
        pytest.param({"20260309": ["2026-03-09 23:00"], "20260310": [], "20260311": []}, "FRESH", id="made-ahead"),
    ],
)
def test_a_family_of_date_shards_is_as_fresh_as_its_newest_rows(site, later, state):
    shop = ScratchWarehouse("sqlite", site.folder)
    listed = {"20260301": ["2026-03-01 09:00"], "20260302": ["2026-03-02 09:00"]}
    for date, rows in (listed | later).items():
        shop.create(f"events_{date}", {"at": "TIMESTAMP"}, rows)
    site.add(*(table(urn(f"main.events_{date}", "sqlite")) for date in listed))
    site.configure(warehouses=[{"platform": "sqlite", "url": shop.url}], freshness=[RULE])
    found = ["events_20260302"] * (state == "STALE")
    assert measure(site) == ({"events_20260301": state, "events_20260302": state}, found)


def test_the_next_shard_closes_the_incident_of_the_last_by_the_catalogues_clock_too(site):
    site.configure(freshness=[{"match": "*", "clock": "operation", "every": "24h"}])
    for name, days in (("a.events_20260301", 9), ("a.events_20260302", 8)):
        site.add(table(name), operation(name, days))
    assert measure(site)[1] == ["events_20260302"]
    site.add(table("a.events_20260310"), operation("a.events_20260310", 0.1))
    states, findings = measure(site)
    assert (set(states.values()), findings) == ({"FRESH"}, [])
    [incident] = site.incidents().values()
    assert "It is now judged with a.events_20260310." in incident["status"]["message"]


def test_a_table_that_inherits_some_of_its_columns_is_no_partition(site):
    shop = Database(
        site,
        """
        CREATE TABLE audited (at timestamptz);
        CREATE TABLE orders (total int) INHERITS (audited);
        CREATE TABLE orders_2025 () INHERITS (orders);
        CREATE TABLE refunds (reason text) INHERITS (audited);
        INSERT INTO orders VALUES ('2026-03-10 09:00Z', 1);
        INSERT INTO orders_2025 VALUES ('2025-06-01Z', 1);
        INSERT INTO refunds VALUES ('2026-03-01Z', 'late');
        """,
    )
    shop.ingest()
    shop.configure(freshness=[{**RULE, "match": f"{name}*"} for name in ("audited", "orders", "refunds")])
    fresh = dict.fromkeys(("audited", "orders", "orders_2025"), "FRESH")
    assert measure(site) == ({**fresh, "refunds": "STALE"}, ["refunds"])
