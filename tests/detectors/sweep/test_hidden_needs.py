"""What lineage omits: keys, views, partitions, date shards, Dagster's assets, and words that give a table away."""

import dagster as dg
import pytest

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.definitions import build_definitions
from custodian_dagster.detectors.sweep.rules.obsolete import name_is_obsolete, obsolete_words
from custodian_dagster.model.families import date_shard
from custodian_dagster.model.times import day
from custodian_dagster.retirement.approval import approve
from tests.support.aspects import dashboard, table, tags, urn, used_pair
from tests.support.retirement import decide, now, persons_deprecation, sweep, usage_on
from tests.support.stored_tables import Database
from tests.support.warehouses import ENGINES, ScratchWarehouse

READINGS = """
CREATE TABLE readings (at date, site int) PARTITION BY RANGE (at);
CREATE TABLE readings_2025 PARTITION OF readings FOR VALUES FROM ('2025-01-01') TO ('2026-01-01')
    PARTITION BY LIST (site);
CREATE TABLE readings_2025_north PARTITION OF readings_2025 DEFAULT;
CREATE TABLE readings_rest PARTITION OF readings DEFAULT;
INSERT INTO readings VALUES ('2025-06-01', 1), ('2026-06-01', 1);
CREATE TABLE readings_2024_01 (at date);
"""
PARTITIONS = ("readings_2025", "readings_2025_north", "readings_rest")


def by_name(scores):
    return {row.name.rpartition(".")[2]: row for row in scores.tables}


@pytest.mark.parametrize("engine", ENGINES)
def test_keys_views_sizes_and_uncovered_tables(site, engine):
    shop = ScratchWarehouse(engine, site.folder)
    shop.execute(
        "CREATE TABLE countries (id INT PRIMARY KEY)",
        "CREATE TABLE people (id INT PRIMARY KEY, country INT REFERENCES countries (id), "
        "boss INT REFERENCES people (id))",
        """CREATE TABLE "It's odd" (x INT)""",
        """CREATE VIEW report AS WITH odd AS (SELECT * FROM "It's odd") SELECT * FROM odd""",
        "CREATE TABLE odd_bak (x INT)",
        "INSERT INTO people VALUES (1, NULL, NULL)",
    )
    urns = {name: urn(f"{shop.database}.{shop.schema}.{name}", engine) for name in ("countries", "people", "It's odd")}
    site.add(*map(table, urns.values()), table(urn("other.a.b", engine), reads=["shop.source"]), used_pair())
    site.configure(warehouses=[{"platform": engine, "url": shop.url, "usage": False}])
    scores = sweep(site)
    rows = by_name(scores)
    assert (rows["countries"].reasons, rows["It's odd"].reasons) == (("foreign_key",), ("warehouse_view",))
    assert rows["people"].verdict == "CANDIDATE"
    assert 4096 <= rows["people"].size_bytes <= 2**20
    assert {each.name.partition(".")[2]: each.notes for each in scores.uncovered} == {
        "report": (),
        "odd_bak": ("Its name calls it obsolete.",),
    }
    assert scores.judgement.notices == ()
    decide(site, approve, ["people"], "steward")
    assert by_name(sweep(site))["countries"].verdict == "CANDIDATE"


def test_a_foreign_key_in_the_catalogue_spares_its_target_with_no_warehouse(site):
    key = {"name": "k", "foreignFields": [], "sourceFields": [], "foreignDataset": urn("shop.countries")}
    schema = {
        "schemaName": "",
        "platform": "urn:li:dataPlatform:postgres",
        "version": 0,
        "hash": "",
        "fields": [],
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
    }
    site.add(
        used_pair(),
        table("shop.countries"),
        [Write(urn("shop.mart"), "schemaMetadata", {**schema, "foreignKeys": [key]})],
    )
    assert by_name(sweep(site))["countries"].evidence == ("A foreign key of shop.mart points to it.",)
    site.add(persons_deprecation(urn("shop.mart")))
    assert by_name(sweep(site))["countries"].verdict == "CANDIDATE"


def test_a_published_table_is_spared(site):
    shop = Database(site, "CREATE TABLE outbox (x int)", "CREATE PUBLICATION feed FOR TABLE outbox")
    shop.ingest()
    assert shop.sweep()["outbox"].evidence == ("It is replicated through the publication feed.",)


def test_what_a_routine_names_is_spared_and_what_a_key_needs_is_not_freed(site):
    names = ("audit", '"Rates"', "zones", "old", "total")
    shop = Database(
        site,
        *(f"CREATE TABLE {name} (x int PRIMARY KEY)" for name in names),
        "CREATE SCHEMA other; CREATE TABLE other.audit (x int)",
        "CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS "
        "'DECLARE total int; BEGIN INSERT INTO audit SELECT 1 FROM ONLY public.\"Rates\"; RETURN OLD; END'",
        "CREATE FUNCTION other.top() RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT max(x) FROM zones; END",
        "CREATE TABLE stores (x int PRIMARY KEY); CREATE TABLE staff (x int REFERENCES stores)",
    )
    shop.ingest()
    site.add(table(shop.urn("by_store"), reads=[shop.urn("stores"), shop.urn("total")]))
    shop.sweep()
    rows = {row.name.removeprefix(f"{shop.name}."): row for row in shop.scores.tables}
    named = {name for name, row in rows.items() if "warehouse_routine" in row.reasons}
    assert named == {"public.audit", "public.Rates", "public.zones"}
    assert rows["public.zones"].evidence == ("In the warehouse it is named by the function or procedure other.top().",)
    assert rows["public.by_store"].frees == (shop.urn("total"),)


def test_an_unread_parent_is_one_candidate_with_the_size_of_all_its_partitions(site):
    shop = Database(site, READINGS)
    shop.ingest()
    rows = shop.sweep()
    assert {name for name, row in rows.items() if row.verdict == "CANDIDATE"} == {"readings", "readings_2024_01"}
    assert {rows[name].reasons for name in PARTITIONS} == {("partition",)}
    assert rows["readings"].size_bytes == shop.scores.gain.staged.size_bytes == 2 * 8192


@pytest.mark.parametrize("need", ["consumer", "hold", "read"])
def test_what_keeps_a_partition_keeps_its_parent_also_during_the_notice(site, need):
    shop = Database(site, READINGS)
    shop.ingest()
    shop.sweep()
    decide(site, approve, ["readings"], "steward")
    part = shop.urn("readings_2025_north")
    if need == "read":
        shop.execute("SELECT * FROM readings_2025_north")
    else:
        site.add(dashboard("north", part) if need == "consumer" else [Write(part, "globalTags", tags("legal-hold"))])
    shop.sweep(31)
    [notice] = shop.scores.retirements
    assert (notice.state, notice.drop_statement) == ("HELD" if need == "hold" else "DISTURBED", None)


SHARDS = [f"shop.events_2024010{number}" for number in (1, 2, 3)]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        pytest.param(dashboard("today", SHARDS[2]), "SPARED", id="consumer"),
        pytest.param(usage_on(SHARDS[2], [-9], 1) + usage_on(SHARDS[2], [-1]), "SPARED", id="read"),
        pytest.param(table(SHARDS[2], owner="web"), "ORPHAN", id="owner"),
    ],
)
def test_date_shards_share_a_verdict_also_when_only_one_is_judged(site, change, verdict):
    site.add(used_pair(), *map(table, SHARDS), table("shop.clicks_20240101"), table("other.events_20240101"), change)
    assert [row.name for row in sweep(site).rows if row.verdict == "CANDIDATE"] == [
        "other.events_20240101",
        "shop.clicks_20240101",
    ]
    site.forget_local_state()
    site.configure(scope={"names": [SHARDS[0]]})
    [row] = sweep(site).rows
    assert (row.verdict, "partition" in row.reasons) == (verdict, verdict == "SPARED")


def test_a_dead_family_is_staged_whole_and_told_once(site):
    site.add(used_pair(), *map(table, SHARDS))
    scores = sweep(site)
    [finding] = scores.judgement.findings
    assert scores.gain.staged.tables == 3
    assert dict(finding.facts)["Date shards"].endswith("shop.events_20240103: 3 tables of unknown size")


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("events_20260309", "events_YYYYMMDD"),
        ("events_2026_03_09", "events_YYYY_MM_DD"),
        ("sales202603", "salesYYYYMM"),
        ("events_20260231", None),
        ("tenant_120260309", None),
        ("sales_2026", None),
    ],
)
def test_a_shard_ends_in_a_real_date(name, family):
    assert (date_shard(name) or [None])[0] == family


@pytest.mark.parametrize(
    "text",
    [
        "Old copy, no longer used",
        "**DEPRECATED** - see orders_v2",
        "Orders by day. This table is no longer maintained.",
        "[Obsolete] Orders",
        "Superseded by dim_customers",
        "Backup of orders before the migration",
        "Deprecated in favor of fct_orders",
        "Do not use!",
    ],
)
def test_words_that_call_their_table_obsolete(text):
    assert obsolete_words(text)


@pytest.mark.parametrize(
    "text",
    [
        "Replaces the deprecated orders table.",
        "Unused vouchers, by customer.",
        "Products that are no longer used in recipes.",
        "Deprecated API endpoints and their callers.",
        "This table is not deprecated.",
        "Do not use for billing.",
        "Do not use this table without a date filter.",
        "Backup jobs and their results.",
        "Retired employees.",
        "One row for each order. Note: legacy_id is no longer used.",
    ],
)
def test_words_that_do_not(text):
    assert obsolete_words(text) is None


def test_names_that_call_their_table_obsolete():
    marked = ["orders_old", "ORDERS_BAK_20240101", "orders__dbt_backup", "tmp_fix", "orders_copy2", "backup_orders"]
    plain = ["orders", "gold", "household", "ad_copy", "backup_jobs", "temp_readings", "water_temp", "old_masters"]
    assert [name for name in marked + plain if name_is_obsolete(f"shop.{name}", {"orders"})] == marked


def test_what_the_teams_assets_depend_on_is_in_use_also_for_runs_that_cannot_see_them(site):
    names = ("shop.orders", "archive.orders", "shop.fx_rates", "shop.scores", "shop.unused")
    site.add(used_pair(), *map(table, names))
    rates = dg.AssetSpec("rates", metadata={"dagster/table_name": '"shop"."fx_rates"'})

    @dg.asset(deps=[dg.AssetKey(["warehouse", "shop", "orders"]), rates])
    def scores(): ...

    site.configure(write=True)
    merged = dg.Definitions.merge(dg.Definitions(assets=[rates, scores]), build_definitions(site.settings))
    keys = [dg.AssetKey(name) for name in ("estate_census", "deadness_scores", "findings", "catalog_writeback")]
    job = merged.resolve_job_def("custodian_daily")
    assert job.execute_in_process(partition_key=day(now()), asset_selection=keys).success
    assert [name for name in names if site.tags(urn(name))] == ["archive.orders", "shop.scores", "shop.unused"]

    site.forget_local_state()
    rows = {row.name: row for row in sweep(site, 1).rows}
    assert [(rows[name].verdict, rows[name].evidence) for name in ("shop.orders", "shop.fx_rates")] == [
        ("IN_USE", ("Feeds scores (Dagster asset).",))
    ] * 2
    assert by_name(sweep(site, 102))["fx_rates"].verdict == "CANDIDATE"
