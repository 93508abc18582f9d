"""Freshness and drift as dynamic steps, in one process."""

from pathlib import Path

import dagster as dg
import pytest

from custodian_dagster.definitions import build_definitions, defs
from custodian_dagster.defs import shard_io
from custodian_dagster.defs.assembly import pipeline_definitions
from custodian_dagster.defs.wiring import Wiring
from custodian_dagster.detectors.drift.detector import detect_drift
from custodian_dagster.detectors.drift.measure import counting
from custodian_dagster.detectors.freshness.measure import newest_rows as freshness
from tests.support.aspects import NOW
from tests.support.deployment import DAY, INCIDENTS, NEWEST, PASSWORD, run_config, stored_results

QUICK = {"shard_retry_delay": "0.01s"}


def run_job(definitions=None, *, write=False, **arguments):
    job = (definitions or defs()).resolve_job_def("custodian_daily")
    return job.execute_in_process(run_config(write), partition_key=DAY, **arguments)


def test_steps_give_what_one_step_gives_and_store_no_password(shop, monkeypatch):
    site = shop.site
    site.configure(**shop.settings(storage="alone"))
    assert site.cli("run", "--as-of", NOW.isoformat()).status == 0
    alone = stored_results(site.settings)
    # As when each step has a process of its own.
    site.configure(**shop.settings(storage="filed"))
    with monkeypatch.context() as apart:
        apart.setattr(shard_io, "in_one_process", lambda job: False)
        run_job()
    assert stored_results(site.settings) == alone
    files = list(Path(site.settings.storage_url, "runs").rglob("*.msgpack"))
    assert len(files) == 9
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)
    site.configure(**shop.settings(storage="fanned"))
    result = run_job(write=True)

    assert stored_results(site.settings) == alone
    assert shop.open_incidents() == INCIDENTS
    steps = {event.step_key for event in result.get_step_success_events()}
    assert {"freshness_measurements.read_freshness_shard[all]", "drift_statistics.read_drift_shard[all]"} <= steps
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert (checks["data_fresh"], checks["features_stable"]) == (False, False)
    (made,) = result.asset_materializations_for_node("freshness_measurements.judge_freshness")
    assert (made.partition, made.metadata["stale"].value) == (DAY, 2)
    assert not list(Path(site.settings.storage_url).rglob("*.msgpack"))


def test_a_merged_location_fans_out_under_its_prefix_and_with_no_shard(shop):
    shop.site.configure(warehouses=shop.settings()["warehouses"])
    definitions = build_definitions(key_prefix=["steward"])
    assert definitions.executor is None
    assets = [dg.AssetKey(["steward", name]) for name in ("estate_census", "drift_statistics", "findings")]
    result = run_job(definitions, asset_selection=assets)
    assert [event.asset_key for event in result.get_asset_materialization_events()] == assets
    assert not any("read_" in event.step_key for event in result.get_step_success_events())


def test_a_warehouse_gets_no_more_steps_than_connections(shop):
    rules = [{"match": f"*.{name}", "time_column": "at"} for name in (*NEWEST, "features_steady")]
    shop.site.configure(**shop.settings(drift=[*rules, {"match": "file", "path": "a.csv", "time_column": "at"}]))
    with shop.site.open_run() as run:
        shards = detect_drift.shards(detect_drift.plan(run.census(), run))
    assert detect_drift.split(shards) == {"postgres 1": [0, 2, 4], "postgres 2": [1, 3], "files 3": [5]}


@pytest.mark.parametrize(
    ("failures", "state"), [pytest.param(2, "STALE", id="recovers"), pytest.param(3, "UNMEASURED", id="never")]
)
def test_a_failed_shard_is_retried_alone_and_resolves_nothing(shop, monkeypatch, failures, state):
    site, reads = shop.site, []
    site.configure(**shop.settings(deployment=QUICK))
    command = ("run", "--only", "freshness,drift", "--as-of", NOW.isoformat(), "--write", "--json")
    site.cli(*command)

    def flaky(read, tables_of):
        def attempt(shard):
            reads.extend(tables := tables_of(shard))
            if any(name in INCIDENTS[:2] and reads.count(name) <= failures for name in tables):
                raise MemoryError(PASSWORD)
            return read(shard)

        return attempt

    measure = flaky(freshness.measure_shard, lambda shard: [probe.table.name for probe in shard.probes])
    monkeypatch.setattr(freshness, "measure_shard", measure)
    count = flaky(counting.count_shard, lambda shard: [shard.source.table.name])
    monkeypatch.setattr(counting, "count_shard", count)
    printed = site.cli(*command)

    assert printed.status == 0 and PASSWORD not in printed.stdout + printed.stderr
    assert [reads.count(name) for name in ("orders", "features_drifted", "features_steady")] == [3, 3, 1]
    assert sorted(reads.count(name) for name in NEWEST) == [1, 1, 3, 3]
    assert next(row["state"] for row in printed.json["freshness"] if row["urn"] == shop.urn("orders")) == state
    drift = {row["state"] for row in printed.json["drift"] if row["urn"] == shop.urn("features_drifted")}
    assert (drift == {"UNMEASURED"}) == (state == "UNMEASURED")
    reasons = {row["reason"] for row in (*printed.json["freshness"], *printed.json["drift"])}
    assert "warehouse_down" not in reasons and ("shard_failed" in reasons) == (state == "UNMEASURED")
    assert shop.open_incidents() == INCIDENTS
    assert site.tags(shop.urn("orders")) == ["custodian.stale"]


def test_a_machine_that_did_not_run_the_manifest_step_compiles_its_own(shop):
    site, project = shop.site, shop.site.folder / "project"
    (project / "models").mkdir(parents=True)
    (project / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (project / "profiles.yml").write_text("shop: {target: dev, outputs: {dev: {type: duckdb, path: ':memory:'}}}")
    (project / "models" / "one.sql").write_text("select 1 as id")
    dbt, deployment = {"project_dir": "project", "profiles_dir": "project"}, {"lock_url": shop.warehouse.url}
    site.configure(**shop.settings(freshness=[], dbt=dbt, deployment=deployment))
    definitions = pipeline_definitions(Wiring(site.settings))
    assets = [dg.AssetKey(name) for name in ("estate_census", "dbt_manifest", "freshness_measurements")]

    order = [event.step_key for event in run_job(definitions, asset_selection=assets).get_step_success_events()]
    assert order.index("dbt_manifest") < order.index("freshness_measurements.plan_freshness_shards")
    site.settings.dbt.manifest_path.unlink()
    measured = run_job(definitions, asset_selection=assets[2:]).asset_value("freshness_measurements")
    assert site.settings.dbt.manifest_path.exists() and measured.judgement.notices == ()
