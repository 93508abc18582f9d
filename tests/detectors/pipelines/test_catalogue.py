"""Runs and assertions as DataHub records them, and a real dbt build as `catalog load` keeps it."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.catalog.protocol import Write
from custodian_dagster.catalog_files import load_paths
from custodian_dagster.defs.dbt import compile_if_outdated
from custodian_dagster.detection.run import no_progress
from custodian_dagster.detectors.pipelines.measure.gathering import STATE_KEY
from custodian_dagster.storage.state import StateStore
from tests.support.aspects import ago, job, removed, run_of, table, urn
from tests.support.watch import Watch

FLOW = "urn:li:dataFlow:(airflow,nightly,prod)"
JOB = f"urn:li:dataJob:({FLOW},load_orders)"
SUITE = "urn:li:assertion:suite-1"
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "models/orders.sql": "select 1 as id, 9 as store_id union all select 2, 9",
    "models/stores.sql": "select 1 as id",
    "models/by_store.sql": "select store_id from {{ ref('orders') }}, {{ ref('stores') }}",
    "models/days.sql": "select 1 as day",
    "models/sales.sql": "select amout from {{ ref('days') }}",
    "models/board.sql": "select * from {{ ref('sales') }}",
    "models/schema.yml": """
models:
  - name: orders
    columns: [{name: store_id, data_tests: [{relationships: {arguments: {to: ref('stores'), field: id}}}]}]
""",
}


def result_of(days, kind, **fields):
    event = {"timestampMillis": ago(days), "runId": str(days), "assertionUrn": SUITE, "asserteeUrn": urn("orders")}
    return [Write(SUITE, "assertionRunEvent", {**event, "status": "COMPLETE", "result": {"type": kind, **fields}})]


@pytest.fixture
def watch(any_site):
    any_site.add(table("orders"), job(JOB, "orders"))
    return Watch(any_site)


def test_a_failed_task_is_one_alert_on_its_table_with_a_link_to_its_log(watch):
    title = "orders was not loaded: nightly.load_orders failed"
    log = "https://airflow.example.com/log?task=load_orders"
    watch.site.add(run_of(JOB, 3, "SUCCESS"), run_of(JOB, 2, "FAILURE", externalUrl=log), run_of(FLOW, 2, "FAILURE"))
    assert watch.run("pipelines") == [title]
    assert (watch.facts["Run"], watch.facts["Error"]) == (log, "none was recorded")
    watch.site.add(run_of(JOB, 1, "UP_FOR_RETRY"))
    assert watch.run("pipelines") == []
    watch.site.add(run_of(JOB, 0, "SUCCESS"))
    assert (watch.run("pipelines"), watch.open_incidents) == ([f"Resolved: {title}"], [])


def test_an_abandoned_job_is_no_news_but_a_known_failure_does_not_expire(watch):
    watch.site.add(run_of(JOB, 40, "FAILURE"))
    assert watch.run("pipelines") == []
    watch.site.add(run_of(JOB, 1, "FAILURE", customProperties={"error": "Timeout, token=abc123"}))
    assert len(watch.run("pipelines")) == 1
    assert watch.facts["Error"] == "Timeout, token=***"
    watch.wait(days=40)
    assert (watch.run("pipelines"), len(watch.open_incidents)) == ([], 1)
    watch.site.add(removed(JOB))
    assert [headline.partition(":")[0] for headline in watch.run("pipelines")] == ["Rule removed"]


@pytest.mark.parametrize("end", ["Resolved", "Rule removed"])
def test_the_failure_of_a_job_that_writes_no_table_ends(watch, end):
    watch.site.add(job(JOB), run_of(JOB, 1, "FAILURE"))
    [title] = watch.run("pipelines")
    watch.site.add(run_of(JOB, 0, "SUCCESS") if end == "Resolved" else removed(JOB))
    assert (watch.run("pipelines"), watch.open_incidents) == ([f"{end}: {title}"], [])


def test_a_look_at_the_past_brings_back_no_abandoned_job(watch):
    watch.site.add(run_of(JOB, 40, "FAILURE"))
    watch.run("pipelines")
    watch.wait(days=-39)
    watch.run("pipelines", write=False, silent=True)
    watch.wait(days=39)
    assert watch.run("pipelines") == []


def test_a_job_and_an_assertion_that_are_hard_deleted_are_closed_and_forgotten_in_time(watch):
    failure = run_of(JOB, 1, "FAILURE")
    watch.site.add(failure, [Write(SUITE, "assertionInfo", {"type": "DATASET"})], result_of(20, "FAILURE"))
    watch.site.configure(pipelines={"max_age": "30d"})
    assert len(watch.run("pipelines")) == 2
    watch.site.add(map(Deletion, (JOB, failure[0].urn, SUITE)))
    assert [headline.partition(":")[0] for headline in watch.run("pipelines")] == ["Rule removed"] * 2
    watch.wait(days=31)
    assert (watch.run("pipelines"), watch.open_incidents) == ([], [])
    watch.run("pipelines")
    assert "urn:li:" not in str(StateStore(watch.site.settings.storage_url).read(STATE_KEY)["standings"])


def test_another_tools_assertion_is_told_and_followed(watch):
    details = {"dataset": urn("orders"), "scope": "DATASET_COLUMN", "operator": "NOT_NULL", "nativeType": "expect_id"}
    watch.site.add([Write(SUITE, "assertionInfo", {"type": "DATASET", "datasetAssertion": details})])
    watch.site.add(result_of(2, "FAILURE", unexpectedCount=12))
    assert watch.run("pipelines") == ["orders: the test expect_id failed on 12 rows"]
    watch.site.add(result_of(1, "SUCCESS"))
    assert watch.run("pipelines") == ["Resolved: orders: the test expect_id failed on 12 rows"]


def test_a_real_build_reads_the_same_loaded_or_from_its_file_and_outlives_our_compile(site):
    (site.folder / "models").mkdir()
    for name, text in PROJECT.items():
        (site.folder / name).write_text(text)
    assert subprocess.run([Path(sys.executable).with_name("dbt"), "build"], capture_output=True).returncode == 1
    load_paths(site.catalog, [site.folder / "target"])
    watch = Watch(site)
    watch.time = datetime.now(UTC)

    assert sorted(watch.run("pipelines")) == [
        "shop.main.orders: the test relationships_orders_store_id__id__ref_stores_ failed on 2 rows",
        "shop.main.sales failed to build",
    ]
    loaded = {(row.name, row.state, row.error, row.root, row.urn) for row in watch.results["pipelines"].rows}
    assert {name: root for name, state, _, root, _ in loaded if state == "SKIPPED"} == {
        "board": urn("shop.main.sales", "duckdb"),
        "by_store": urn("shop.main.orders", "duckdb"),
    }
    assert any('"amout" not found' in (error or "") for _, _, error, *_ in loaded)

    site.configure(dbt={"project_dir": ".", "profiles_dir": "."}, pipelines={"catalogue": False})
    assert compile_if_outdated(site.settings, no_progress)
    assert not compile_if_outdated(site.settings, no_progress)
    state = StateStore(site.settings.storage_url)
    assert state.read(STATE_KEY)
    state.delete(STATE_KEY)
    assert watch.run("pipelines") == []
    assert {(row.name, row.state, row.error, row.root, row.urn) for row in watch.results["pipelines"].rows} == loaded
