"""What Dagster's pages are given, from real runs on a stale table with an echo."""

import sys
from datetime import UTC, datetime

import dagster as dg
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from custodian_dagster.catalog.protocol import Write
from custodian_dagster.cli.webserver import routes
from custodian_dagster.definitions import build_definitions, defs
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

    def observed(asset):
        return instance.fetch_observations(dg.AssetKey(asset), 1).records[0].asset_observation.metadata["snoozed"].value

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
    at_once = texts(instance.get_latest_materialization_event(dg.AssetKey(names[4])).asset_materialization)
    assert list(at_once)[:3] == ["summary", "snoozed", "1. critical"]
    pages, check = run()
    assert check.passed
    for shown in (at_once["snoozed"], observed(names[1]), *(pages[each]["snoozed"] for each in names[1::3])):
        assert "shop.raw" in shown and "Snoozed by ana until 2099-01-31 00:00Z: vendor outage" in shown
    decide("custodian_snooze", instance, tables=["mart", "raw"], clear=True)
    assert observed(names[1]) == "No table is snoozed."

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
            "A snooze needs an end. Give a date with `until`, or a length of time with `snooze_for`, such as 7d.",
        ),
        (
            "custodian_accept",
            {"by": "ana"},
            "Name the table whose change is intended, or give `census` for a smaller catalogue.",
        ),
        (
            "custodian_restore",
            {"tables": ["t"], "by": "ana"},
            "Nothing was restored: shop.t (postgres) is not retired, so there is nothing to restore. "
            "To keep a staged table, use the job custodian_reject.",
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
        "shop.a--by has --nothing. For a metric, give `metric`. A run of custodian_daily with `write: true` stages it."
    )


def test_a_snooze_reaches_assets_under_a_prefix(site):
    site.add(table("shop.t"))
    instance, key = dg.DagsterInstance.ephemeral(), dg.AssetKey(["steward", "volume_measurements"])
    instance.report_runless_asset_event(dg.AssetMaterialization(key, partition="2026-03-10"))
    merged = build_definitions(site.settings, key_prefix=["steward"])
    decide("custodian_snooze", instance, merged, tables=["t"], by="ana", why="later", snooze_for="7d")
    seen = instance.fetch_observations(key, 1).records[0].asset_observation
    assert seen.partition == "2026-03-10" and "Snoozed by ana" in seen.metadata["snoozed"].value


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


def test_a_cause_stays_text_and_short_enough_to_show():
    hostile = "[x](https://other.example) <img src=x> " * 40
    finding = Finding("sweep", "c", Severity.WARNING, hostile, next_step=f"``{hostile}``", owners=(hostile,))
    entries = Causes(everywhere("t"), [finding]).entries(1)
    assert len(entries["1. warning"]) < 1000
    assert not any(active in text.replace("\\[", "").replace("\\<", "") for text in entries.values() for active in "[<")
