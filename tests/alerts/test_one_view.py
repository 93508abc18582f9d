"""Collapses, decisions and partial looks, through real Dagster runs."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from custodian_dagster.catalog.mutations import Deletion
from custodian_dagster.definitions import defs
from custodian_dagster.defs import writeback
from custodian_dagster.defs.instance import open_instance
from custodian_dagster.detection import run as detection_run
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.model.times import day
from custodian_dagster.retirement.approval import approve
from custodian_dagster.retirement.rejection import restore
from custodian_dagster.retirement.snoozing import snooze
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_result
from tests.support.aspects import NOW, dashboard, operation, table, urn
from tests.support.models import schema
from tests.support.retirement import OLD, decide, persons_deprecation, row_of, stage, sweep

RULE = {"match": "shop.late*", "every": "24h", "clock": "operation"}
WRITING = {"resources": {"custodian": {"config": {"write": True}}}}


def materialize(*assets):
    job, keys = defs().resolve_job_def("custodian_daily"), [dg.AssetKey(asset) for asset in assets]
    today = day(datetime.now(UTC))
    return job.execute_in_process(WRITING, partition_key=today, asset_selection=keys, raise_on_error=False)


def once_after(monkeypatch, module, name, action):
    original = getattr(module, name)

    def interrupted(*arguments, **options):
        monkeypatch.setattr(module, name, original)
        answer = original(*arguments, **options)
        action()
        return answer

    monkeypatch.setattr(module, name, interrupted)


def latest_check(site):
    key = dg.AssetCheckKey(dg.AssetKey("freshness_measurements"), "data_fresh")
    with open_instance(site.settings) as instance:
        return instance.event_log_storage.get_latest_asset_check_execution_by_key([key])[key].evaluation


def test_a_collapse_alerts_once_and_its_acceptance_is_no_recovery(site, slack):
    site.configure(slack={"webhook_url": slack.webhook()})
    site.add(*(table(f"shop.t{n}") for n in range(20)))
    site.detect(all_detectors()["schema"].detect)
    site.add(Deletion(urn(f"shop.t{n}")) for n in range(10))
    command = ("run", "--only", "schema", "--write", "--json")
    for _ in range(2):
        printed = site.cli(*command)
        assert (printed.status, printed.json["coverage"]["complete"]) == (1, False)
    assert "10 of 20 postgres datasets are gone" in printed.stderr
    accepted = site.cli("accept", "--census", "--by", "ann")
    assert accepted.status == 0 and "shop.t0, shop.t1" in accepted.stdout
    assert site.cli(*command).status == 0
    first, second = slack.titles
    assert first.endswith("The catalogue has collapsed") and "Accepted: The catalogue has collapsed" in second


def test_an_approval_during_a_sweep_is_not_told_as_lifted_but_a_real_lifting_is(site, slack, monkeypatch):
    site.configure(slack={"webhook_url": slack.webhook()})
    stage(site)
    once_after(monkeypatch, detection_run, "take_census", lambda: decide(site, approve, [OLD], "ann"))
    rows = site.cli("sweep", "--write", "--json").json["deadness"]
    assert [row["verdict"] for row in rows if row["urn"] == OLD] == ["RETIRED"]
    assert (slack.titles, site.tags(OLD)) == ([], [])
    site.add(persons_deprecation(OLD, deprecated=False))
    site.cli("sweep", "--write")
    assert ["is not deprecated throughout" in title for title in slack.titles] == [True]


def test_a_snooze_between_the_plan_and_the_write_opens_and_tells_nothing(site, slack, monkeypatch):
    site.configure(slack={"webhook_url": slack.webhook()}, freshness=[RULE])
    site.add(table("shop.late"), operation("shop.late", 5))
    once_after(
        monkeypatch, writeback, "plan_writes", lambda: decide(site, snooze, ["late"], "ann", "known", length="7d")
    )
    assert site.cli("run", "--only", "freshness", "--write").status == 0
    assert (site.incidents(), slack.titles, site.tags(urn("shop.late"))) == ({}, [], ["custodian.stale"])


def test_an_asset_alone_agrees_with_a_decision_made_after_the_stored_census(site):
    stage(site)
    assert materialize("estate_census", "deadness_scores").success
    decide(site, approve, [OLD], "ann")
    assert OLD not in [each.urn for each in materialize("findings", "catalog_writeback").asset_value("findings").rows]
    (refusal,) = materialize("steward_report").get_step_failure_events()
    assert "deadness_scores is older than a decision on" in refusal.step_failure_data.user_failure_data.description

    done = materialize("deadness_scores", "findings", "catalog_writeback")
    assert (row_of(done.asset_value("deadness_scores")).verdict, site.tags(OLD)) == ("RETIRED", [])
    materialize("estate_census")
    decide(site, restore, [OLD], "ann", why="needed")
    assert row_of(materialize("deadness_scores").asset_value("deadness_scores")).verdict == "SPARED"


def test_the_sweep_needs_no_local_state_to_see_a_later_approval(site, monkeypatch):
    stage(site)
    with site.open_run() as run:
        earlier = run.census()
    decide(site, approve, [OLD], "ann")
    site.forget_local_state()
    monkeypatch.setattr(type(run), "census_to_judge", lambda self: earlier)
    scores = sweep(site)
    assert (row_of(scores).verdict, scores.retirements[0].state.name, site.tags(OLD)) == ("RETIRED", "RUNNING", [])


def test_only_a_whole_run_turns_a_failing_check_green(site, slack):
    site.configure(freshness=[RULE], slack={"webhook_url": slack.webhook()})
    site.add(table("shop.late"), operation("shop.late", 5), table("shop.late_not"), operation("shop.late_not", 0))
    command = ("run", "--only", "freshness", "--as-of", NOW.isoformat())
    site.cli(*command)
    site.cli(*command, "--name", "late_not", "--write")
    check = latest_check(site)
    assert not check.passed and "shop.late is stale" in check.description and slack.titles == []
    site.add(operation("shop.late", 0))
    site.cli(*command)
    assert latest_check(site).passed


@pytest.mark.parametrize("seen_that_day", [True, False], ids=["seen-that-day", "followed-by-a-later-day"])
def test_a_past_day_keeps_its_census_and_its_all_clear_is_not_the_latest(site, seen_that_day):
    site.configure(freshness=[RULE])
    site.add(table("shop.late"), operation("shop.late", 0.5), dashboard("d", "shop.late"))
    site.add(schema("shop.late", id="int", x="text"))
    site.detect(all_detectors()["schema"].detect, write=False)
    site.add(schema("shop.late", id="int"))
    command = ("run", "--only", "freshness,schema", "--json")
    with time_machine.travel(NOW if seen_that_day else datetime.now(UTC)):
        site.cli(*command, "--as-of", NOW.isoformat())
    site.add(schema("shop.late", id="int", x="text"), table("shop.new"))
    assert not site.cli(*command).json["checks"]["data_fresh"]

    past = site.cli(*command, "--as-of", (NOW + timedelta(hours=1)).isoformat())
    assert (past.status, past.json["findings"], past.json["freshness"][0]["state"]) == (0, [], "FRESH")
    assert not latest_check(site).passed
    results = Results(site.settings.storage_url)
    assert len(load_result(results.of_day("estate_census", day(NOW))).datasets) == 1
    assert [row.column for row in load_result(results.of_day("schema_changes", day(NOW))).rows] == ["x"]
