"""The trend, from partitions as runs store them."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from custodian_dagster.detection.recent_decisions import note_decision
from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult
from custodian_dagster.detectors.sweep.model.gain import Gain, Total
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.damage import Symptom
from custodian_dagster.model.findings import Finding, Findings, Judgement, Severity
from custodian_dagster.reporting import trend
from custodian_dagster.reporting.trend import Week, weekly_trend
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import save_result
from custodian_dagster.storage.state import StateStore
from tests.support.aspects import NOW, urn
from tests.support.report import Report, dataset, subject_of, swept

MONDAY = date(2026, 3, 2)
SUBJECT = subject_of([dataset(name) for name in "abc"], swept())


class Store:
    def __init__(self, folder, start=MONDAY):
        self.url, self.start = str(folder), start

    def path(self, asset, day):
        return Results(self.url).of_day(asset, str(self.start + timedelta(days=day)))

    def stale(self, day, names, judged="abc", severity=Severity.WARNING, **more):
        at = datetime.combine(self.start + timedelta(days=day), NOW.time(), UTC)
        found = [Finding("freshness", urn(it), severity, it, urn(it), incident_type="FRESHNESS") for it in names]
        judgement = Judgement("freshness", at, frozenset(map(urn, judged)), tuple(found), **more)
        save_result(self.path("freshness_measurements", day), FreshnessResult((), judgement))

    def retired(self, day, *total):
        save_result(self.path("deadness_scores", day), replace(swept(), gain=Gain(retired=Total(*total))))

    def weeks(self, day):
        return weekly_trend(self.url, SUBJECT.estate, SUBJECT.findings, self.start + timedelta(days=day))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_open_causes_recoveries_and_retired_bytes_by_week(store):
    for day, names in {0: "a", 1: "ab", 3: "b", 6: "bc", 8: "c", 21: "ac"}.items():
        store.stale(day, names)
    for day, total in {0: (0, 0), 6: (1, 500), 8: (3, 2_000_500), 21: (2, 2_000_000)}.items():
        store.retired(day, *total)
    weeks = store.weeks(21)
    assert weeks == [
        Week(MONDAY, 4, 2, 3, (3,), Total(1, 500)),
        Week(date(2026, 3, 9), 1, 1, 0, (7,), Total(2, 2_000_000)),
        Week(date(2026, 3, 16), 0),
        Week(date(2026, 3, 23), 1, 2, 1, (), Total(-1, -500)),
    ]
    report = Report.of(replace(SUBJECT, weeks=weeks))
    assert "2 open causes, against 1 in the week of 2026-03-09" in report.text("trend")
    assert "2 recovered, in a median of 5 days" in report.text("trend")
    assert "2026-03-09 1 1 0 1 7 days 2.0 MB 2 tables" in report.text("trend")
    assert [row["open_causes"] for row in report.sheet("trend")] == ["2", "1", "", "2"]
    assert [row["bytes_retired"] for row in report.sheet("trend")] == ["500", "2000000", "", "-500"]


def test_one_day_is_no_trend_and_a_later_day_is_no_part_of_an_earlier_report(store):
    store.stale(0, "a")
    store.stale(1, "")
    assert store.weeks(0) == []


def test_only_a_measured_recovery_is_one_and_what_was_not_measured_stays_open(store):
    store.stale(0, "abc")
    store.stale(1, "", judged="bc", closings={urn("b"): Closing(Ending.RULE_REMOVED, "")})
    store.stale(2, "b", judged="bc", severity=Severity.INFO)
    assert store.weeks(2) == [Week(MONDAY, 3, 1, 3, (1,))]


def test_a_change_that_a_person_accepted_is_no_recovery(tmp_path):
    store = Store(tmp_path, datetime.now(UTC).date() - timedelta(days=1))
    store.stale(0, "ab")
    note_decision(StateStore(store.url), [urn("a")], ["freshness"])
    store.stale(3, "")
    assert [days for week in store.weeks(3) for days in week.recoveries] == [3]


def test_a_symptom_is_no_cause(store):
    for day, names in enumerate(["ab", "ab", ""]):
        store.stale(day, names)
    folded = Judgement("freshness", NOW, symptoms=(Symptom("freshness", urn("b"), "b", urn("b"), urn("a")),))
    save_result(store.path("findings", 1), Findings((folded,), NOW))
    assert store.weeks(1) == [Week(MONDAY, 2, 1, 1)]
    assert store.weeks(2) == [Week(MONDAY, 3, 0, 1, (2,))]


def test_nor_is_a_symptom_that_can_no_longer_be_measured(store):
    store.stale(0, "b")
    store.stale(1, "a", judged="a")
    symptom = Symptom("freshness", urn("b"), "b", urn("b"), urn("a"))
    root = Finding("freshness", urn("a"), Severity.WARNING, "a", urn("a"), symptoms=(symptom,))
    save_result(store.path("findings", 1), Findings((Judgement("freshness", NOW, findings=(root,)),), NOW))
    assert store.weeks(1) == [Week(MONDAY, 2, 1, 1)]


def test_only_changed_partitions_are_read_again_and_damaged_ones_are_passed_over(store, monkeypatch):
    for day in range(4):
        store.stale(day, "a")
    store.path("freshness_measurements", 1).write_bytes(b"torn")
    assert store.weeks(3) == [Week(MONDAY, 3, 1, 1)]
    store.stale(3, "")
    read, load = [], trend.load_header
    monkeypatch.setattr(trend, "load_header", lambda path, shape: read.append(path.stem) or load(path, shape))
    assert store.weeks(3) == [Week(MONDAY, 3, 0, 1, (3,))]
    assert read == ["2026-03-03", "2026-03-05"]
