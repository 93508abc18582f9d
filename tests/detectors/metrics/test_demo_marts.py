"""The demo's verdicts, held against the numbers that its marts give on DuckDB and on PostgreSQL."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import duckdb
import psycopg2
import pytest

from custodian_dagster.detectors.metrics.detector import detect_metrics
from tests.support.demo import ROOT
from tests.support.postgres import USER, postgres_server

REVENUE = {"name": "revenue", "canonical": "fct_revenue.revenue", "aliases": ["sales"]}
EXPECTED = {
    "fct_revenue": ("CONFORMING", ()),
    "monthly_revenue": ("CONFORMING", ()),
    "revenue_by_country": ("CONFORMING", ()),
    "quarterly_sales": ("CONFORMING", ()),
    "marketing_revenue": ("DIVERGENT", ("filter",)),
    "revenue_by_payment_method": ("DIVERGENT", ("join_grain",)),
    "revenue_trend": ("DIVERGENT", ("time_window",)),
    "executive_summary": ("DIVERGENT", ("aggregation",)),
    "treasury_report": ("DIVERGENT", ("source_table",)),
    "revenue_by_segment": ("DIVERGENT", ("filter",)),
    "board_pack": ("DIVERGENT", ("filter",)),
    "revenue_by_first_product": ("UNKNOWN", ()),
}


def build(folder, target, **environment):
    project = folder / "dbt_project"
    shutil.copytree(ROOT / "dbt_project", project, ignore=shutil.ignore_patterns("target", "logs", "*.duckdb"))
    command = [Path(sys.executable).with_name("dbt"), "build", "--target", target, "--select", "+path:models/revenue"]
    done = subprocess.run(command, cwd=project, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.fixture(params=["duckdb", "postgres"])
def shop(request, site):
    """The built marts: the warehouse's URL, and a way to connect to it."""
    if request.param == "duckdb":
        built = request.getfixturevalue("built_demo").folder / "dbt_project"
        project = shutil.copytree(built, site.folder / "dbt_project")
        return "duckdb:///dbt_project/shop.duckdb", lambda: duckdb.connect(project / "shop.duckdb", read_only=True)
    server = postgres_server()
    url = server.create_database()
    place = {"HOST": "127.0.0.1", "PORT": str(server.port), "USER": USER, "DATABASE": url.rpartition("/")[2]}
    build(site.folder, "postgres", **{f"SHOP_POSTGRES_{name}": value for name, value in place.items()})
    return url, lambda: psycopg2.connect(url)


def test_the_numbers_agree_with_the_verdicts(site, shop):
    url, connect = shop
    settings = {
        "dbt": {"manifest": "dbt_project/target/manifest.json"},
        "metrics": [REVENUE],
        "warehouses": [{"platform": url.partition(":")[0], "url": url}],
        "metric_options": {"real_gap": True, "discover": False},
    }

    def measure(**more):
        site.configure(**settings, **more)
        with site.open_run() as run:
            return {row.asset: row for row in detect_metrics(run.census(may_be_empty=True), run).result.rows}

    rows = measure()
    # With no catalog.json, payments may have a status too, and then the canonical filter is a second cause.
    rows["treasury_report"] = replace(rows["treasury_report"], patterns=rows["treasury_report"].patterns[-1:])
    assert {name: (row.verdict, row.patterns) for name, row in rows.items()} == EXPECTED
    totals = {}
    with closing(connect()) as connection:
        cursor = connection.cursor()
        for name, row in rows.items():
            cursor.execute(f"select sum({row.column}) from {name}")
            totals[name] = float(cursor.fetchone()[0])
    for name, row in rows.items():
        assert (totals[name] != totals["fct_revenue"]) == (row.verdict == "DIVERGENT"), name
        if row.verdict == "DIVERGENT":
            assert (row.real_gap.candidate, row.real_gap.canonical) == (totals[name], totals["fct_revenue"])
            assert row.counterexample.found.row_count <= 4

    assert rows["revenue_by_segment"].differences[0].candidate.model == "int_account_orders"
    assert rows["board_pack"].found_by == "lineage"
    assert "order_items" in rows["revenue_by_first_product"].unknowns[0].settled_by
    settled = measure(keys={"raw_order_items": ["order_id", "line_number"]})
    assert settled["revenue_by_first_product"].verdict == "CONFORMING"


def test_the_demo_tags_exactly_the_divergent_marts(built_demo, demo_site):
    rows = [row for row in built_demo.json["metrics"] if row["declared"]]
    tagged = {row["asset"] for row in rows if "custodian.metric_nonconforming" in demo_site.tags(row["urn"])}
    assert tagged == {name for name, (verdict, _) in EXPECTED.items() if verdict == "DIVERGENT"}


def test_the_catalogue_alone_gives_the_same_verdicts(built_demo, site):
    assert site.cli("catalog", "load", built_demo.folder / "dbt_project" / "target").status == 0
    site.configure(metrics=[REVENUE], metric_options={"discover": False})
    result, _ = site.detect(detect_metrics, write=False)
    assert {row.asset: (row.verdict, row.patterns) for row in result.rows} == EXPECTED
