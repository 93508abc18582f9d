"""What Dagster's pages are given, from real runs on a stale table with an echo."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.instigation_logger import InstigationLogger, get_instigation_log_records
from starlette.applications import Starlette
from starlette.testclient import TestClient

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.cli.webserver import routes
from custodian_dagster.definitions import build_definitions, defs
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.defs.refusals import in_terms_of_the_form
from custodian_dagster.model.findings import Finding, Severity
from custodian_dagster.render.links import report_url
from custodian_dagster.reporting.causes import Causes
from custodian_dagster.settings import Settings
from tests.support.aspects import dashboard, operation, table
from tests.support.report import HUB, everywhere

NOBODY = {"admins": [], "members": [], "groups": []}
ROOT_LINK = f"({HUB}/dataset/urn:li:dataset:%28urn:li:dataPlatform:postgres,shop.raw,PROD%29)"


def decide(job, instance=None, definitions=None, **config):
    launched = (definitions or defs()).resolve_job_def(job)
    ops = {launched.nodes[0].name: {"config": config}}
    return launched.execute_in_process({"ops": ops}, instance, raise_on_error=False)


def texts(event):
    return {key: entry.value for key, entry in event.metadata.items()}


def page_of(instance, *key):
    return texts(instance.get_latest_materialization_event(dg.AssetKey(key)).asset_materialization)


def shown_check(instance, asset, name):
    """Dagster shows a result only beside the materialization that it points at."""
    result = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(dg.AssetKey(asset), name)).evaluation
    (last,) = instance.fetch_materializations(dg.AssetKey(asset), 1).records
    assert (result.target_materialization_data.storage_id, result.partition) == (last.storage_id, last.partition_key)
    return result


def test_a_cause_from_the_first_page_to_its_snooze_and_its_post_mortem(site):
    site.add(table("shop.raw", owner="4f1c"), table("shop.mart", reads=["shop.raw"]), dashboard("sales", "shop.mart"))
    site.add(operation("shop.raw", 3), operation("shop.mart", 3))
    site.add([Write("urn:li:corpGroup:4f1c", "corpGroupInfo", {"displayName": "Data platform", **NOBODY})])
    site.configure(datahub={"ui_url": HUB}, freshness=[{"match": "shop.*", "every": "24h", "clock": "operation"}])
    instance, definitions = dg.DagsterInstance.ephemeral(), defs()
    names = ("estate_census", "freshness_measurements", "findings", "catalog_writeback", "steward_report")

    def run():
        job, today = definitions.resolve_job_def("custodian_daily"), str(datetime.now(UTC).date())
        done = job.execute_in_process(None, instance, today, asset_selection=[dg.AssetKey(each) for each in names])
        made = (event.materialization for event in done.get_asset_materialization_events())
        checks = {each.check_name: each for each in done.get_asset_check_evaluations()}
        return {each.asset_key.path[-1]: texts(each) for each in made}, checks["data_fresh"]

    pages, check = run()
    for cause in (pages["steward_report"]["1. critical"], pages[names[1]]["1. critical"], check.description):
        assert "[shop.raw is stale" in cause and ROOT_LINK in cause
        assert "Owner: Data platform" in cause and "Echoes: shop.mart" in cause
    assert check.metadata["failures"].value == 1

    client = TestClient(Starlette(routes=routes(site.settings)))
    link = pages["steward_report"]["summary"].partition("[Open the report](")[2].partition(")")[0]
    assert "<h1>1 finding needs a person</h1>" in client.get(link).text
    assert "shop.raw" in client.get(link.replace("report.html", "findings.csv")).text
    assert client.get(link.replace("report.html", "..%2F..%2Fcatalog.db")).status_code == 404
    assert client.get("/", follow_redirects=False).headers["location"] == "/assets/steward_report"

    asked = {"by": "ana", "why": "vendor outage", "until": "2099-01-31"}
    (told,) = decide("custodian_snooze", instance, tables=["mart"], **asked).output_for_node("snooze_findings").lines
    assert "is an echo of shop.raw" in told and "snooze shop.raw." in told and "quiet" not in told
    both = decide("custodian_snooze", instance, tables=["mart", "raw"], **asked).output_for_node("snooze_findings")
    assert all("are quiet until" in line for line in both.lines)
    at_once = [page_of(instance, each) for each in names[1::3]]
    assert all(list(page)[:3] == ["summary", "snoozed", "1. critical"] for page in at_once)
    still = shown_check(instance, names[1], "data_fresh")
    assert (still.passed, still.description) == (False, check.description) and "ana" in texts(still)["snoozed"]
    pages, check = run()
    assert check.passed
    for shown in (page["snoozed"] for page in (*at_once, *(pages[each] for each in names[1::3]))):
        assert "shop.raw" in shown and "Snoozed by ana until 2099-01-31 00:00Z: vendor outage" in shown
    decide("custodian_snooze", instance, tables=["mart", "raw"], clear=True)
    assert page_of(instance, names[1])["snoozed"] == "No table is snoozed."

    (output,) = (
        each for each in decide("custodian_investigate", table="sales").all_events if each.is_successful_output
    )
    ruled_out = texts(output.step_output_data)["post_mortem"].partition("## Ruled out")[2]
    assert "| shop.mart (postgres) | It is stale, as an echo of shop.raw; that does not make it the cause" in ruled_out


@pytest.mark.parametrize(
    ("job", "config", "said"),
    [
        (
            "custodian_snooze",
            {"tables": ["t"], "by": "ana", "why": "later"},
            "A snooze needs an end; give a date with `until`, or a length of time with `snooze_for`, such as 7d.",
        ),
        (
            "custodian_accept",
            {"by": "ana"},
            "Name the table whose change is intended, or give `census` for a smaller catalogue.",
        ),
        (
            "custodian_restore",
            {"tables": ["t"], "by": "ana"},
            "Nothing was restored: shop.t (postgres) is not retired, so there is nothing to restore; "
            "to keep a staged table, use the job custodian_reject.",
        ),
        (
            "custodian_approve",
            {"tables": ["t"], "approver": " "},
            "A decision needs the name of the person who makes it; give your DataHub user name (`approver`).",
        ),
        (
            "custodian_investigate",
            {"table": "tt"},
            "Nothing in the catalogue is named 'tt'; did you mean t?",
        ),
    ],
)
def test_a_refusal_names_the_forms_fields_and_has_no_stack_trace(site, job, config, said):
    site.add(table("shop.t"))
    (failure,) = decide(job, **config).get_step_failure_events()
    error = failure.step_failure_data.error
    assert failure.step_failure_data.user_failure_data.description == said
    assert (error.stack, error.cause, error.context) == ([], None, None)
    assert getattr(sys, "tracebacklimit", 1000) == 1000


def test_only_the_forms_own_fields_replace_flags():
    message = "shop.a--by has --nothing. For a metric, give --metric NAME. `custodian sweep --write` stages it."
    assert in_terms_of_the_form(message, {"by": "", "metric": ""}) == (
        "shop.a--by has --nothing; for a metric, give `metric`; a run of custodian_daily with `write: true` stages it."
    )


def test_each_refused_table_gets_one_sentence():
    ambiguous = "'a' is ambiguous: 2 match. Give one of these:\n  urn:x\n  urn:y"
    message = f"Nothing was approved.\n{ambiguous}\nb is held. DataHub says so."
    assert in_terms_of_the_form(message, {}) == (
        "Nothing was approved: 'a' is ambiguous: 2 match; give one of these: urn:x, urn:y. b is held; DataHub says so."
    )


def test_a_snooze_reaches_assets_under_a_prefix_and_leaves_those_with_nothing_on_its_table(site):
    site.add(table("shop.t"))
    instance, keys = dg.DagsterInstance.ephemeral(), [["team", "steward_report"], ["team", "volume_measurements"]]
    for key in keys:
        instance.report_runless_asset_event(dg.AssetMaterialization(key, partition="2026-03-10"))
    merged = build_definitions(site.settings, key_prefix=["team"])
    decide("custodian_snooze", instance, merged, tables=["t"], by="ana", why="later", snooze_for="7d")
    report, volume = (instance.fetch_materializations(dg.AssetKey(key), 9).records for key in keys)
    assert [each.partition_key for each in (*report, *volume)] == ["2026-03-10"] * 3
    assert "Snoozed by ana" in page_of(instance, *keys[0])["snoozed"]


@pytest.mark.parametrize(
    ("given", "link"),
    [
        ({}, "/reports/f/p"),
        ({"dagster_url": "https://dagster.example/"}, "https://dagster.example/reports/f/p"),
        ({"report_url": "https://files.example/r"}, "https://files.example/r/f/p"),
    ],
)
def test_the_reports_link_follows_the_settings(given, link):
    assert report_url(Settings.model_validate(given), "f", "p") == link


def test_a_ticks_log_is_kept_for_the_ui_until_the_tick_is_purged(site):
    with open_instance(site.settings) as instance:
        folder = Path(instance.root_directory) / "ticks"
        folder.mkdir()
        (old := folder / "old").touch()
        os.utime(old, (0, 0))
        with InstigationLogger(["a", "sensor", "1"], instance, "a", "sensor") as log:
            log.info("Changed: shop.größe (tags).")
        (record,) = get_instigation_log_records(instance, ["a", "sensor", "1"])
        assert "Changed: shop.größe (tags)." in record["msg"] and not old.exists()
        assert get_instigation_log_records(instance, ["a", "sensor", "2"]) == []


def test_a_cause_stays_text_and_short_enough_to_show():
    hostile = "[x](https://other.example) <img src=x> " * 40
    finding = Finding("sweep", "c", Severity.WARNING, hostile, next_step=f"``{hostile}``", owners=(hostile,))
    entries = Causes(everywhere("t"), [finding]).entries(1)
    assert len(entries["1. warning"]) < 1000
    assert not any(active in text.replace("\\[", "").replace("\\<", "") for text in entries.values() for active in "[<")
