"""An application's tables, a partitioned table and a dbt project that really ran, in one PostgreSQL database."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from custodian_dagster.alerts.digest_text import digest_html
from custodian_dagster.alerts.digests import build_digests
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.model.text import byte_size
from custodian_dagster.retirement.approval import approve
from tests.support.aspects import dashboard, usage
from tests.support.postgres import USER, postgres_server
from tests.support.retirement import decide
from tests.support.stored_tables import Database

APPLICATION = """
CREATE SCHEMA app; CREATE SCHEMA marts;
CREATE TABLE app.countries (id int PRIMARY KEY);
CREATE TABLE app.customers (id int PRIMARY KEY, country int REFERENCES app.countries,
    boss int REFERENCES app.customers);
CREATE TABLE app.orders AS SELECT n AS id, date '2026-01-01' + n AS booked_on FROM generate_series(1, 50) n;
CREATE TABLE app.audit (what text);
CREATE TABLE app.prices (cents int);
CREATE VIEW app.price_list AS TABLE app.prices;
CREATE TABLE app.readings (at date) PARTITION BY RANGE (at);
CREATE TABLE app.readings_2025 PARTITION OF app.readings FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
CREATE TABLE app.orders_bak AS SELECT n, md5(n::text) FROM generate_series(1, 5000) n;
CREATE TABLE app.clients AS TABLE app.orders;
CREATE TABLE app.not_ingested AS TABLE app.orders;
CREATE TABLE marts.churn AS TABLE app.orders;
"""
ORDERS = "select * from {{ source('app', 'orders') }}"
DAYS = "select current_date as day"
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table},"
    " flags: {send_anonymous_usage_stats: false}}",
    **{f"models/{name}.sql": ORDERS for name in ("bookings", "report", "shared", "funnel", "rates", "dropped")},
    "models/metricflow_time_spine.sql": "select current_date as date_day",
    "models/all_days.sql": DAYS,
    "functions/rate.sql": "select count(*)::int from {{ ref('rates') }}",
    "functions/rate.yml": "functions: [{name: rate, returns: {data_type: integer}}]",
    "snapshots/history.yml": """snapshots: [{name: history, relation: "source('app', 'orders')",
        config: {unique_key: id, strategy: check, check_cols: all}}]""",
    "models/dropped.yml": "models: [{name: dropped, description: Orders by day., config: {meta: {owner: finance}}}]",
    "models/schema.yml": """
sources: [{name: app, tables: [{name: orders}]}]
groups: [{name: growth, owner: {name: Growth team, email: growth@example.com}}]
models:
  - {name: all_days, time_spine: {standard_granularity_column: day}, columns: [{name: day, granularity: day}]}
  - {name: shared, config: {access: public}}
  - {name: funnel, config: {group: growth}}
semantic_models:
  - name: booked
    model: ref('bookings')
    defaults: {agg_time_dimension: booked_on}
    entities: [{name: booking, type: primary, expr: id}]
    dimensions: [{name: booked_on, type: time, type_params: {time_granularity: day}}]
    measures: [{name: booking_count, agg: count, expr: id}]
metrics: [{name: booking_count, label: Bookings, type: simple, type_params: {measure: booking_count}}]
saved_queries:
  - {name: daily, query_params: {metrics: [booking_count]}, exports: [{name: daily_export, config: {export_as: table}}]}
""",
}
SCRIPT = """
import os, shutil
from dbt.cli.main import dbtRunner
assert dbtRunner().invoke(["build"]).success
shutil.copytree("target", "earlier")
os.remove("models/dropped.sql"), os.remove("models/dropped.yml")
assert dbtRunner().invoke(["parse"]).success
"""
LEFTOVERS = {"orders_bak", "clients", "churn", "dropped"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shop = Database(SimpleNamespace(configure=dict), APPLICATION, "CREATE TABLE marts.daily_export (n int)")
    output = {"type": "postgres", "host": "127.0.0.1", "port": postgres_server().port, "user": USER, "password": ""}
    profile = {"target": "dev", "outputs": {"dev": {**output, "dbname": shop.name, "schema": "marts"}}}
    for name, text in {**PROJECT, "profiles.yml": yaml.safe_dump({"shop": profile})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return shop, folder


@pytest.fixture
def shop(built, site):
    shop, shop.folder = built
    shop.site = site
    shop.ingest(
        not_ingested=None,
        clients={"description": "Old copy, no longer used"},
        orders_bak={"description": "One row for each order."},
        churn={"description": "Customers who left."},
        price_list={"owner": "web"},
    )
    site.add(dashboard("sensors", shop.urn("app.readings")))
    load_paths(site.catalog, [shop.folder / "earlier"])
    return shop


def candidates(rows):
    return {name for name, row in rows.items() if row.verdict == "CANDIDATE"}


def test_no_needed_table_is_a_candidate_and_each_leftover_is_with_its_size(shop):
    shop.configure(dbt={"manifest": str(shop.folder / "target")})
    shop.sweep()
    shop.execute("SELECT * FROM app.customers", "INSERT INTO app.audit VALUES ('login')")
    rows = shop.sweep()
    assert candidates(rows) == LEFTOVERS
    sizes = dict(shop.execute("SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"))
    assert {name: rows[name].size_bytes for name in LEFTOVERS} == {name: sizes[name] for name in LEFTOVERS}
    assert {name: row.reasons for name, row in rows.items() if row.verdict == "SPARED"} == {
        "customers": ("recently_read",),
        "audit": ("recently_written",),
        "countries": ("foreign_key",),
        "prices": ("warehouse_view",),
        "readings_2025": ("partition",),
        **dict.fromkeys(["metricflow_time_spine", "all_days", "shared", "history"], ("dbt_reference",)),
        "rates": ("dbt_reference", "warehouse_routine"),
        "daily_export": ("dbt_reference",),
    }
    [semantic] = [row for row in shop.scores.rows if row.name.startswith("semantic_model.")]
    assert (semantic.verdict, rows["bookings"].verdict) == ("SPARED", "IN_USE")
    assert (rows["report"].verdict, rows["report"].reasons[-1]) == ("ORPHAN", "still_built")
    assert [each.name for each in shop.scores.uncovered] == ["app.not_ingested"]

    staged = sum(sizes[name] for name in LEFTOVERS)
    assert shop.scores.gain == ((4, staged, 0), (0, 0, 0), False)
    decide(shop.site, approve, ["orders_bak", "dropped"], "steward")
    retired = sizes["orders_bak"] + sizes["dropped"]
    gain = f"Staged: {byte_size(staged - retired)} in 2 tables. Retired so far: {byte_size(retired)} in 2 tables."
    assert gain in str(list(shop.site.catalog.dump()))
    shop.sweep()
    assert shop.scores.gain == ((2, staged - retired, 0), (2, retired, 0), False)
    with shop.site.open_run() as run:
        [digest], _ = build_digests([shop.scores.judgement], run.census(), run)
    assert gain in digest_html(digest)


@pytest.mark.parametrize("manifest", ["loaded", "configured"])
def test_once_there_is_usage_a_model_that_nothing_needs_is_a_candidate(shop, manifest):
    shop.site.configure(**{"dbt": {"manifest": str(shop.folder / "earlier")}} if manifest == "configured" else {})
    shop.site.add(usage(shop.urn("marts.dropped"), [1], 5))
    rows = shop.sweep()
    models = {
        "report",
        "funnel",
        "shared",
        "rates",
        "bookings",
        "all_days",
        "metricflow_time_spine",
        "history",
    }
    assert candidates(rows) & models == {"report"}
    assert (rows["funnel"].verdict, rows["funnel"].signals["no_owner"]) == ("ORPHAN", False)


def test_a_groups_owner_is_an_owner_in_a_catalogue_that_never_heard_of_the_group(built, site):
    shop, folder = built
    shop.site = site
    shop.ingest()
    shutil.copy(folder / "target" / "manifest.json", site.folder)
    site.configure(dbt={"manifest": "manifest.json"})
    with site.open_run() as run:
        assert run.census().owners(shop.urn("marts.funnel")) == ("urn:li:corpuser:growth@example.com",)


def test_loading_alone_shows_a_groups_owner_and_a_model_that_has_left(shop):
    shop.site.configure()
    assert shop.sweep()["dropped"].verdict == "ORPHAN"
    load_paths(shop.site.catalog, [shop.folder / "target"])
    dropped = shop.sweep()["dropped"]
    assert (dropped.verdict, "not_built" in dropped.reasons) == ("CANDIDATE", True)
    with shop.site.open_run() as run:
        [owner] = run.census().owners(shop.urn("marts.funnel"))
    info = shop.site.aspect(owner, "corpUserInfo")
    assert (info["displayName"], info["email"]) == ("Growth team", "growth@example.com")
