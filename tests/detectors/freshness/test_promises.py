from datetime import timedelta

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from custodian_dagster.detectors.freshness.model.promises import Deadline
from custodian_dagster.detectors.freshness.settings import FreshnessOptions, FreshnessRule
from tests.support.freshness import NOW, utc

BERLIN = Deadline("0 7 * * *", "Europe/Berlin")


def test_a_deadline_keeps_its_local_time_when_the_clocks_change():
    assert BERLIN.last_due(utc("2026-03-28 12:00")) == utc("2026-03-28 06:00")
    assert BERLIN.last_due(utc("2026-03-29 12:00")) == utc("2026-03-29 05:00")


@pytest.mark.parametrize("holidays", [("DE",), ("DE-BY",), ("2026-04-03", "2026-04-06")])
def test_no_deadline_falls_on_a_holiday(holidays):
    deadline = Deadline("0 7 * * 1-5", holidays=holidays)
    assert deadline.last_due(utc("2026-04-06 12:00")) == utc("2026-04-02 07:00")
    assert deadline.broken_at(utc("2026-04-02 06:30")) == utc("2026-04-07 07:00")


@pytest.mark.parametrize(
    ("promise", "newest", "kept"),
    [
        pytest.param(Deadline("0 7 * * *"), "2026-03-10 09:00", True, id="late-but-here"),
        pytest.param(Deadline("0 7 * * *"), "2026-03-09 23:30", True, id="the-evening-before"),
        pytest.param(Deadline("0 7 * * *"), "2026-03-09 09:00", False, id="yesterdays-late-load-is-not-todays"),
        pytest.param(Deadline("0 7 * * *", within=timedelta(hours=2)), "2026-03-10 04:00", False, id="within"),
        pytest.param(Deadline("0 11 * * *"), "2026-03-10 00:10", True, id="early-the-same-day"),
        pytest.param(Deadline("0 * * * *"), "2026-03-10 10:00", False, id="on-the-deadline-before"),
        pytest.param(Deadline("0 7 1 * *"), "2026-02-27 10:00", True, id="monthly"),
    ],
)
def test_which_load_meets_a_deadline(promise, newest, kept):
    assert (utc(newest) >= promise.needs(NOW)) is kept


def test_a_second_missed_deadline_is_critical():
    assert utc("2026-03-08 06:30") < Deadline("0 7 * * *").critical_before(NOW) < utc("2026-03-09 06:30")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    cron=st.sampled_from(["0 7 * * 1-5", "30 2 * * *", "0 */6 * * *", "0 23 1 * *"]),
    day=st.sampled_from(["2026-03-27", "2026-10-23"]),
    minutes=st.integers(0, 5 * 24 * 60),
)
def test_a_promise_breaks_exactly_when_it_says(cron, day, minutes):
    promise, newest = Deadline(cron, "Europe/Berlin", ("DE",)), utc(day) + timedelta(minutes=minutes)
    broken = promise.broken_at(newest)
    assert promise.needs(broken) <= newest < promise.needs(broken + timedelta(microseconds=1))


@pytest.mark.parametrize(
    ("text", "cron"),
    [
        ('due: "07:30"', "30 7 * * *"),
        ("due: '7:00', weekdays: Monday-Friday", "0 7 * * mon-fri"),
        ("due: '7:00', weekdays: [sat, Sunday]", "0 7 * * sat,sun"),
        ("due: '7:00', holidays: 'no'", "0 7 * * *"),
        ("due: '7:00', holidays: [NYSE, 2026-04-03]", "0 7 * * *"),
    ],
)
def test_deadlines_as_people_write_them(text, cron):
    rule = FreshnessRule(**yaml.safe_load(f"{{match: a, {text}}}"))
    assert rule.due == cron
    assert FreshnessRule(**rule.model_dump()) == rule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("every: 24", "with a unit"),
        ("every: 1d, due: '07:00'", "Keep one"),
        ("due: '25:00'", "not a cron schedule"),
        ("due: '0 7 30 2 *'", "not a cron schedule"),
        ("due: '07:00', holidays: XX", "unknown holiday calendar"),
        ("every: 1d, holidays: DE", "belongs to a deadline"),
        ("every: 1d, timezone: Tokyo", "Asia/Tokyo"),
        ("every: 1d, clock: lastObserved", "when the catalogue last looked"),
        ("every: 1d, clock: operation, column: at", "two clocks"),
        ("every: 1d, format: MM/DD/YYYY", "strptime"),
        ("every: 3d, lookback: 1d", "would hide rows"),
        ("every: 1d, colum: at", "Did you mean 'column'"),
    ],
)
def test_a_wrong_rule_is_refused_with_the_fix(text, message):
    with pytest.raises(ValidationError, match=message):
        FreshnessRule(**yaml.safe_load(f"{{match: a, {text}}}"))


def test_the_schedule_is_hourly_unless_turned_off():
    assert FreshnessOptions().schedule == "0 * * * *"
    assert FreshnessOptions(**yaml.safe_load("schedule: off")).schedule is None
