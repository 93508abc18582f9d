"""The code location, alone and merged into another."""

import subprocess
import sys
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.execution.api import create_execution_plan

from custodian_dagster.definitions import build_definitions, defs
from custodian_dagster.detectors.registry import all_detectors
from tests.support.aspects import dashboard, table, urn, used_pair

T = urn("shop.t")
DAY = "2026-03-10"
WRITING = {"resources": {"custodian": {"config": {"write": True}}}}


def materialize(definitions, *assets, config=None, prefix=()):
    job = definitions.resolve_job_def("custodian_daily")
    selection = [dg.AssetKey([*prefix, asset]) for asset in assets]
    return job.execute_in_process(config, partition_key=DAY, asset_selection=selection, raise_on_error=False)


def test_it_loads_with_no_network_and_no_heavy_library(remote_site):
    script = """
import socket, sys
socket.socket.connect = socket.getaddrinfo = lambda *arguments: sys.exit("a connection was tried")
from custodian_dagster.definitions import defs
defs().get_repository_def().load_all_definitions()
print(sorted({"litellm", "scipy", "datahub", "dbt"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
    assert not remote_site.gms.requests


def test_every_asset_is_described_and_partitioned_up_to_today(site):
    specs = defs().resolve_all_asset_specs()
    assert len(specs) == 5 + len(all_detectors())
    assert all(spec.description for spec in specs)
    daily = [spec for spec in specs if spec.key != dg.AssetKey("latest_census")]
    assert {spec.partitions_def.get_last_partition_key() for spec in daily} == {datetime.now(UTC).date().isoformat()}


def test_every_job_schedule_and_sensor_is_described(site):
    site.configure(investigation={"on_critical_incident": True})
    ours = defs()
    assert [each.name for each in (*ours.jobs, *ours.schedules, *ours.sensors) if not each.description] == []


@pytest.mark.parametrize("option", [{"write": False}, {"names": ["billing.*"]}])
def test_a_decision_refuses_an_option_that_it_would_ignore(site, option):
    purge = {"ops": {"purge_own_writes": {"config": {"confirm": True}}}}
    job = defs().resolve_job_def("custodian_purge")
    assert dg.validate_run_config(job, purge)
    with pytest.raises(dg.DagsterInvalidConfigError, match=next(iter(option))):
        dg.validate_run_config(job, purge | {"resources": {"custodian": {"config": option}}})


def test_the_findings_of_a_partial_run_do_not_pass_for_the_whole_day(site):
    site.add(used_pair(), table(T))

    def findings_page(*detectors):
        result = materialize(defs(), "estate_census", *detectors, "findings")
        return result.asset_materializations_for_node("findings")[0].metadata

    whole, hourly = findings_page(*(each.asset for each in all_detectors().values())), findings_page("schema_changes")
    assert whole["info"].value == 1 and "judged only" not in whole["summary"].value
    assert "info" not in hourly and "This run judged only schema." in hourly["summary"].value


def test_the_schedule_runs_the_utc_day(site):
    site.configure(schedule="0 6 * * *", timezone="asia/tokyo")
    repository = defs().get_repository_def()
    schedule = repository.get_schedule_def("custodian_daily_schedule")
    at = datetime.fromisoformat("2026-03-11T06:00+09:00")
    with dg.build_schedule_context(scheduled_execution_time=at, repository_def=repository) as context:
        (request,) = schedule.evaluate_tick(context).run_requests
    assert (request.partition_key, schedule.execution_timezone) == (DAY, "Asia/Tokyo")


def test_it_merges_into_a_location_with_the_same_names(site):
    @dg.asset
    def findings():
        return 1

    theirs = dg.Definitions(
        [findings], resources={"io_manager": dg.InMemoryIOManager()}, executor=dg.multiprocess_executor
    )
    merged = dg.Definitions.merge(theirs, build_definitions(site.settings, key_prefix=["steward"]))
    dg.Definitions.validate_loadable(merged)
    assert merged.resolve_job_def("custodian_daily").executor_def.name == "multiprocess"
    site.add(used_pair(), table(T))
    assets = ("estate_census", "deadness_scores", "findings", "catalog_writeback")
    assert materialize(merged, *assets, config=WRITING, prefix=["steward"]).success
    assert site.tags(T) == ["custodian.deprecation_candidate"]


@pytest.mark.parametrize("build", [defs, build_definitions])
def test_the_jobs_of_one_step_can_be_planned_where_steps_are_processes(site, build):
    site.configure(deployment={"executor": "multiprocess"})
    for job, op in (("custodian_purge", "purge_own_writes"), ("custodian_explain", "explain")):
        assert create_execution_plan(build().resolve_job_def(job)).step_keys_to_execute == [op]


def test_assets_materialize_one_at_a_time_and_old_findings_undo_nothing(site):
    site.add(used_pair(), table(T))
    definitions = defs()
    assert not materialize(definitions, "findings").success
    for asset in ("estate_census", "deadness_scores", "findings", "catalog_writeback"):
        result = materialize(definitions, asset, config=WRITING)
        assert "summary" in result.get_asset_materialization_events()[0].materialization.metadata
    assert site.tags(T) == ["custodian.deprecation_candidate"]

    site.add(dashboard("d", T))
    site.cli("sweep", "--write")
    assert materialize(definitions, "catalog_writeback", config=WRITING).success
    assert site.tags(T) == []
