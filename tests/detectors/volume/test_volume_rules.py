"""The rule, on counts alone."""

import random
from dataclasses import replace
from datetime import date, timedelta

import pytest

from custodian_dagster.detectors.freshness.model.promises import Deadline, MaxAge
from custodian_dagster.detectors.volume.model.baselines import Baseline, Memory
from custodian_dagster.detectors.volume.model.counts import Counts
from custodian_dagster.detectors.volume.model.monitors import Monitor, Query
from custodian_dagster.detectors.volume.rules.daily import review_days
from custodian_dagster.detectors.volume.rules.totals import review_total
from tests.support.aspects import MIDNIGHT, NOW

MONDAY = date(2026, 3, 9)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


def series(level, last=MONDAY, days=64, seed=0):
    """`level` gives a day's mean, around which it varies as a count does."""
    chance, means = random.Random(seed), [level(last - back * DAY) for back in reversed(range(days))]
    return [max(0, round(chance.gauss(mean, mean**0.5))) for mean in means]


def steady(day):
    return 1000


def judged(rows, last=MONDAY, *, as_of=None, column="at", memory=None, counts=None, **monitor):
    as_of = as_of or NOW + (last - MONDAY)
    found = Counts(last - (len(rows) - 1) * DAY, tuple(rows), **counts or {})
    return review_days(Monitor("t", Query(column), **monitor), found, Baseline(), memory or Memory(as_of), as_of)


PATTERNS = {
    "steady": steady,
    "quiet weekends": lambda day: 100 if day.weekday() >= 5 else 1000,
    "closed on Sundays": lambda day: 0 if day.weekday() == 6 else 300,
    "loaded on Mondays": lambda day: 0 if day.weekday() else 5000,
    "growing 3% a day": lambda day: 5000 * 1.03 ** (day - MONDAY).days,
    "shrinking 3% a day": lambda day: 500 * 0.97 ** (day - MONDAY).days,
    "three a day": lambda day: 3,
    "billed on the first": lambda day: 9000 if day.day == 1 else 300,
    "closed at the month's end": lambda day: 9000 if (day + DAY).day == 1 else 300,
    "once a month": lambda day: 9000 if day.day == 1 else 0,
}


@pytest.mark.parametrize("level", PATTERNS.values(), ids=PATTERNS)
def test_no_ordinary_day_alarms(level):
    rows = series(level, MONDAY + 30 * DAY, days=94)
    reasons = [judged(rows[day : day + 64], MONDAY + day * DAY).fault for day in range(31)]
    assert reasons == [None] * 31


@pytest.mark.parametrize("name", list(PATTERNS)[:6])
@pytest.mark.parametrize(("share", "reason"), [(0, "too_few"), (0.1, "too_few"), (0.5, "too_few"), (2, "too_many")])
def test_a_wrong_load_stands_out_of_any_pattern(name, share, reason):
    *history, last = series(PATTERNS[name])
    review = judged([*history, round(last * share)])
    assert review.reason == reason
    assert review.band.expected == pytest.approx(PATTERNS[name](MONDAY), rel=0.12)


def test_a_table_with_one_row_for_each_store_misses_two_of_them():
    assert [judged([6] * 40 + [rows]).reason for rows in (6, 5, 4, 12)] == [None, None, "too_few", "too_many"]


def test_it_learns_for_two_weeks_but_knows_duplicates_at_once():
    assert [judged([0] * 9 + [500] * days + [50]).state for days in (13, 14)] == ["LEARNING", "ANOMALOUS"]
    assert judged([500, 1000], counts={"repeats": (0, 500)}).reason == "duplicate_keys"


@pytest.mark.parametrize("broken", [[-2], [-8], [-6, -5, -4, -3, -2], [0, 8], [-8, -15]])
def test_broken_days_in_the_history_neither_blind_it_nor_make_it_alarm(broken):
    rows = series(steady)
    for position in broken:
        rows[position] = 100
    assert [judged([*rows[:-1], last]).reason for last in (1000, 100)] == [None, "too_few"]


def test_a_level_that_changed_before_it_was_watched_is_the_level():
    assert judged(series(lambda day: 3000 if (MONDAY - day).days < 10 else 1000)).state == "NORMAL"


def test_a_holiday_may_be_empty():
    friday = date(2026, 4, 3)
    rows = [*series(steady, friday)[:-1], 0]
    assert [judged(rows, friday, holidays=days).reason for days in ((), ("DE",), ("2026-04-03",))] == [
        "too_few",
        None,
        None,
    ]


def test_a_key_that_always_repeats_a_little_alarms_only_when_it_repeats_much():
    repeats = series(lambda day: 10)
    verdicts = [judged([1000] * 63 + [1000 + n], counts={"repeats": (*repeats[:-1], n)}).reason for n in (15, 200)]
    assert verdicts == [None, "duplicate_keys"]


def test_only_a_segment_that_can_be_relied_on_is_missed():
    segments = {
        "store=small": series(lambda day: 2),
        "store=closed on Mondays": series(lambda day: 50 * bool(day.weekday())),
        "store=now and then": series(lambda day: 50 * bool(day.toordinal() % 5)),
        "store=long gone": series(lambda day: 50 * ((MONDAY - day).days > 20)),
        "store=harbour": series(lambda day: 50),
    }
    counts = {"segments": {name: (*rows[:-1], 0) for name, rows in segments.items()}}
    assert [part.name for part in judged(series(steady), counts=counts).fault.segments] == ["store=harbour"]
    assert judged([*series(steady)[:-1], 100], counts=counts).reason == "too_few"


def test_a_late_load_that_lands_on_the_next_day_is_no_second_load():
    rows = [*series(steady)[:-2], 0, 2000]
    assert [judged(rows, column=name).reason for name in ("_loaded_at", "ordered_at")] == [None, "too_many"]


def test_rows_that_move_with_each_update_are_never_too_many():
    rows = series(steady)[:-1]
    assert [judged([*rows, last], column="updated_at").reason for last in (4000, 100)] == [None, "too_few"]


@pytest.mark.parametrize(
    ("last", "hour", "terms", "day", "reason"),
    [
        pytest.param(0, 6, {}, MONDAY, "too_few", id="with no promise a day is due at its end"),
        pytest.param(0, 6, {"delay": 8 * HOUR}, MONDAY - DAY, None, id="before the delay"),
        pytest.param(0, 8, {"delay": 8 * HOUR}, MONDAY, "too_few", id="after the delay"),
        pytest.param(300, 6, {"promise": Deadline("0 7 * * *")}, MONDAY - DAY, None, id="before the deadline"),
        pytest.param(300, 8, {"promise": Deadline("0 7 * * *")}, MONDAY, "too_few", id="after the deadline"),
        pytest.param(1000, 6, {"promise": Deadline("0 7 * * *")}, MONDAY, None, id="an early load"),
        pytest.param(0, 6, {"promise": MaxAge(40 * HOUR)}, MONDAY - DAY, None, id="empty, and still fresh"),
        pytest.param(100, 6, {"promise": MaxAge(40 * HOUR)}, MONDAY, "too_few", id="loaded, and short"),
        pytest.param(300, 6, {"promise": Deadline("0 7 * * *"), "counts": {"later_rows": 1}}, MONDAY, "too_few"),
    ],
)
def test_a_day_is_judged_once_its_load_is_due(last, hour, terms, day, reason):
    review = judged([*series(steady)[:-1], last], as_of=MIDNIGHT + hour * HOUR, **terms)
    assert (review.day, review.reason) == (day, reason)


def test_a_stale_table_is_not_also_called_short():
    terms = {"promise": MaxAge(26 * HOUR), "promise_is_on_column": True, "counts": {"newest": MIDNIGHT - DAY}}
    review = judged([*series(steady)[:-1], 0], **terms)
    assert (review.state, review.reason) == ("UNMEASURED", "stale")


def test_a_day_that_was_waited_for_is_judged_when_the_next_has_come():
    review = judged([*series(steady)[:-2], 0, 1000], memory=Memory(NOW, waiting_for=MONDAY - DAY))
    assert (review.day, review.reason) == (MONDAY - DAY, "too_few")


def test_a_table_that_fills_late_is_given_another_day():
    rows = series(steady)
    before = Memory(NOW - DAY, counts=Counts(MONDAY - 63 * DAY, (*rows[:-2], 200)))
    assert judged([*rows[:-1], 200], memory=before).day == MONDAY - DAY
    assert judged([*rows[:-1], 200], memory=replace(before, filled_late=(False, False))).reason == "too_few"


@pytest.mark.parametrize(
    ("totals", "state", "reason"),
    [
        ([1000] * 4 + [0], "LEARNING", "short_history"),
        ([1000] * 8 + [1030], "NORMAL", None),
        ([1000] * 8 + [0], "ANOMALOUS", "too_few"),
        ([1000] * 8 + [2000], "ANOMALOUS", "too_many"),
        ([1000] * 8 + [500, 500], "ANOMALOUS", "too_few"),
        ([1000] * 8 + [500, 1000], "NORMAL", None),
        ([100, 200, 300, 400, 500, 600], "NORMAL", None),
        ([900, 300, 1200, 500, 1000, 400, 1100], "NORMAL", None),
        ([4] * 8 + [6], "NORMAL", None),
    ],
)
def test_a_total_is_held_against_how_it_usually_moves(totals, state, reason):
    by_day = {MONDAY - back * DAY: rows for back, rows in enumerate(reversed(totals))}
    review = review_total(by_day, MONDAY, 0, 0, Baseline())
    assert (review.state, review.reason) == (state, reason)
