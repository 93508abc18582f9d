"""What is news, on plain findings."""

from dataclasses import replace
from datetime import timedelta

import pytest

from custodian_dagster.alerts.ledger import Ledger
from custodian_dagster.alerts.outcome import CheckOutcome, Failure, RunOutcome
from custodian_dagster.alerts.transitions import note_run
from custodian_dagster.model.entity import Deprecation, Entity
from custodian_dagster.model.estate import Coverage, Estate, TypeCoverage
from custodian_dagster.model.findings import Finding, Findings, Judgement, Severity
from custodian_dagster.model.writes import IncidentState
from custodian_dagster.settings.slack import SlackSettings
from tests.support.aspects import NOW, urn

ORDERS = urn("shop.orders")
STALE = Finding("freshness", ORDERS, Severity.WARNING, "stale", ORDERS, incident_type="FRESHNESS", evidence="03-01")
OUTAGE = Finding("freshness", "warehouse", Severity.WARNING, "unreachable")
DISMISSED = (IncidentState(STALE.incident_urn, ORDERS, "FRESHNESS", "RESOLVED", "stale"),)
DATA_FRESH = CheckOutcome("data_fresh", "freshness_measurements", False, failures=("why",), detector="freshness")
READBACK = CheckOutcome("readback_verified", "catalog_writeback", False, Severity.CRITICAL)
PARTIAL = Coverage({"dataset": TypeCoverage(2, 1, "a page failed")})


class Story:
    """Each run comes an hour after the last, and gives its news: `+title` when raised and `-title` when resolved."""

    def __init__(self, **slack):
        self.slack = SlackSettings(bot_token="xoxb-1", channel="#alerts", **slack)
        self.ledger = Ledger()
        self.time = NOW

    def run(self, *findings, detector="freshness", judged=(ORDERS,), undecided=(), as_of=None, reasons=None, **outcome):
        self.time += timedelta(hours=1)
        judgement = Judgement(detector, as_of or self.time, frozenset(judged), findings, undecided=frozenset(undecided))
        found = Findings((replace(judgement, closing_reasons=reasons or {}),), self.time)
        self.ledger.outbox = []
        note_run(
            self.ledger,
            RunOutcome(**{"run_id": "r", "job": "daily", "started_at": self.time, "findings": found, **outcome}),
            self.slack,
        )
        return [f"{'-' if alert.resolved else '+'}{alert.title}" for alert in self.ledger.outbox]


@pytest.fixture
def story():
    return Story()


def estate(*rows, coverage=None):
    return lambda: Estate(rows, NOW, coverage or Coverage())


def test_a_cause_is_told_when_it_begins_ends_and_returns_but_not_when_it_worsens(story):
    worse = replace(STALE, severity=Severity.CRITICAL, title="very stale", evidence="other")
    assert [story.run(*each) for each in ([STALE], [worse], [], [], [STALE])] == [
        ["+stale"],
        [],
        ["-stale"],
        [],
        ["+stale"],
    ]


@pytest.mark.parametrize(
    "run",
    [
        pytest.param({"detector": "sweep"}, id="its-detector-did-not-run"),
        pytest.param({"judged": ()}, id="not-judged"),
        pytest.param({"undecided": (ORDERS,)}, id="undecided"),
        pytest.param({"as_of": NOW - timedelta(days=1)}, id="an-earlier-time"),
        pytest.param({"started_at": NOW, "as_of": NOW + timedelta(days=1)}, id="a-run-that-began-earlier"),
        pytest.param({"judged": (), "census": estate(coverage=PARTIAL)}, id="missing-from-a-partial-census"),
        pytest.param({"judged": (), "census": estate(Entity(ORDERS, "dataset", "orders"))}, id="still-in-the-census"),
    ],
)
def test_not_looking_is_no_recovery(story, run):
    story.run(STALE)
    assert story.run(**run) == []
    assert story.run() == ["-stale"]


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        ({"reasons": {ORDERS: "its rule was removed."}}, "Its rule was removed."),
        ({"judged": (), "census": estate()}, "Its table was deleted."),
        ({"judged": (), "census": estate(Entity(ORDERS, "dataset", "o", removed=True))}, "Its table was deleted."),
        (
            {"judged": (), "census": estate(Entity(ORDERS, "dataset", "o", deprecation=Deprecation("a")))},
            "Its table was retired.",
        ),
    ],
)
def test_an_end_that_is_no_recovery_gives_its_reason(story, run, reason):
    story.run(STALE)
    story.run(**run)
    assert [alert.text for alert in story.ledger.outbox] == [reason]


def test_a_warning_about_a_retired_table_does_not_end_because_it_is_retired(story):
    story.run(replace(STALE, incident_type=None))
    retired = estate(Entity(ORDERS, "dataset", "orders", deprecation=Deprecation("approver")))
    assert story.run(judged=(), scoped=True, census=retired) == []


def test_a_finding_on_no_table_ends_only_in_a_run_with_no_scope(story):
    assert [story.run(OUTAGE), story.run(scoped=True), story.run()] == [["+unreachable"], [], ["-unreachable"]]


def test_a_snoozed_finding_is_quiet_until_the_snooze_ends_and_is_no_recovery(story):
    snoozed = replace(STALE, snoozed_until=NOW + timedelta(days=9))
    assert story.run(snoozed, checks=(DATA_FRESH,)) == []
    assert [story.run(STALE), story.run(snoozed), story.run(STALE)] == [["+stale"], [], []]


def test_a_persons_resolution_stands_until_the_evidence_changes(story):
    story.run(STALE)
    assert [story.run(STALE, incidents=DISMISSED), story.run(STALE)] == [[], []]
    assert story.run(replace(STALE, evidence="03-05")) == ["+stale"]


def test_what_a_person_resolved_before_any_alert_is_never_told(story):
    assert [story.run(STALE, incidents=DISMISSED), story.run()] == [[], []]


@pytest.mark.parametrize(("least", "told"), [("info", ["+hint", "+stale"]), ("warning", ["+stale"]), ("critical", [])])
def test_the_least_severity_is_a_setting(least, told):
    hint = replace(STALE, cause="other", severity=Severity.INFO, title="hint")
    assert Story(min_severity=least).run(hint, STALE, checks=(DATA_FRESH,)) == told


def test_a_warning_check_is_told_when_no_finding_explains_it(story):
    passed = (replace(DATA_FRESH, passed=True),)
    assert story.run(checks=(DATA_FRESH,)) == ["+The check data_fresh failed"]
    assert story.run(checks=passed, scoped=True) == []
    assert story.run(checks=passed) == ["-The check data_fresh failed"]


def test_a_failed_readback_ends_only_when_the_same_detectors_write_again(story):
    passed = (replace(READBACK, passed=True),)
    assert len(story.run(checks=(READBACK,), wrote=True)) == 1
    assert story.run(checks=passed, wrote=False) == []
    assert story.run(checks=passed, wrote=True, detector="sweep") == []
    assert story.run(checks=passed, wrote=True) == ["-Writes to the catalogue were not found when read back"]


def test_a_failed_step_ends_when_that_step_succeeds_in_any_job(story):
    failed = {"failures": (Failure("drift_statistics", "why"),), "succeeded": False}
    assert story.run(**failed) == ["+A run of daily failed at drift_statistics"]
    assert story.run(**failed, job="hourly") == []
    assert story.run(succeeded_steps=frozenset({"estate_census"})) == []
    assert len(story.run(job="hourly", succeeded_steps=frozenset({"drift_statistics"}))) == 1
    assert story.run(**failed, started_at=NOW) == [], "an older run's failure, heard late"


def test_a_run_that_died_outside_its_steps_ends_with_its_own_jobs_success(story):
    assert story.run(failures=(Failure(None, "killed"),), succeeded=False) == ["+A run of daily failed"]
    assert [story.run(job="hourly"), story.run()] == [[], ["-A run of daily failed"]]


def test_the_first_route_that_fits_takes_the_alert_and_its_recovery():
    story = Story(routes=[{"owner": "Finance", "channel": "#finance"}, {"domain": "Risk", "channel": "#risk"}])
    tables = [urn(name) for name in "abc"]
    census = estate(
        Entity("urn:li:domain:1f", "domain", "Risk"),
        Entity("urn:li:domain:2a", "domain", "Fraud", parent="urn:li:domain:1f"),
        *(Entity(each, "dataset", each, domains=("urn:li:domain:2a",)) for each in tables[:2]),
        Entity(tables[2], "dataset", "c"),
    )
    findings = [replace(STALE, cause=each, urn=each) for each in tables]
    findings[0] = replace(findings[0], owners=("urn:li:corpGroup:finance",))
    for found in (findings, []):
        story.run(*found, judged=tables, census=census)
        assert [alert.destination for alert in story.ledger.outbox] == ["#finance", "#risk", ""]


def test_a_partial_census_does_not_end_an_outage(story):
    partial = CheckOutcome("census_complete", "estate_census", False, Severity.CRITICAL)
    story.run(OUTAGE)
    assert story.run(checks=(partial,)) == ["+The census of the catalogue is partial"]
    assert story.run() == ["-unreachable"]
