"""Counting rows by day, key and segment, on every engine."""

from datetime import UTC, date, datetime

import pytest

from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.model.time_spec import TimeSpec
from tests.support.volume import count

# New York's clocks went forward on the 8th, so its 9th runs from 04:00 to 04:00 in UTC.
MOMENTS = [
    datetime(2026, 3, *each, tzinfo=UTC) for each in ((8, 4, 59), (9, 3, 59), (9, 4, 0), (10, 3, 59), (10, 4, 0))
]
LOCAL = ["2026-03-07 23:59", "2026-03-08 23:59", "2026-03-09 00:00", "2026-03-09 23:59", "2026-03-10 00:00"]
ZONE = "America/New_York"
FORMS = {
    "zoned": ("TIMESTAMPTZ", [each.isoformat(" ") for each in MOMENTS], TimeSpec(ZONE)),
    "local": ("TIMESTAMP", [f"{each}:00" for each in LOCAL], TimeSpec(ZONE)),
    "naive_utc": ("TIMESTAMP", [f"{each:%Y-%m-%d %H:%M:%S}" for each in MOMENTS], TimeSpec("UTC")),
    "days": ("DATE", [each[:10] for each in LOCAL], TimeSpec(ZONE)),
    "epoch": ("BIGINT", [int(each.timestamp() * 1000) for each in MOMENTS], TimeSpec(ZONE)),
    "date_key": ("INTEGER", [int(each[:10].replace("-", "")) for each in LOCAL], TimeSpec(ZONE)),
    "iso_text": ("TEXT", [f"{each:%Y-%m-%dT%H:%M:%SZ}" for each in MOMENTS], TimeSpec(ZONE)),
    "formatted": ("TEXT", [f"{each[8:10]}/03/2026" for each in LOCAL], TimeSpec(ZONE, format="%d/%m/%Y")),
}


def test_every_form_of_time_falls_on_the_same_days(scratch):
    for name, (type_name, values, _) in FORMS.items():
        scratch.create(name, {"at": type_name, "id": "INT"}, [*zip(values, (1, 2, 3, 1, 4), strict=True), (None, 5)])
    found = count(scratch, {name: Query("AT", spec, ZONE, key=("id",)) for name, (*_, spec) in FORMS.items()})
    for name, counts in found.items():
        seen = counts.last, counts.rows[-4:], counts.later_rows, counts.repeats[-3:]
        assert seen == (date(2026, 3, 9), (0, 1, 1, 2), 1, (0, 0, 1)), name


def test_one_bad_table_costs_the_batch_nothing_and_names_stay_names(scratch):
    odd = "odd" if scratch.plain_names else 'a"; drop table good; --'
    rows = [("2026-03-09 10:00:00", value) for value in ("it's", "it's", None, None)] + [("2099-01-01 00:00:00", "x")]
    for name in ("good", "keyless", "timeless", "total", odd):
        scratch.create(name, {"at": "TIMESTAMP", odd: "TEXT"}, rows)
    queries = {
        "good": Query(f"{scratch.quoted('at')}::timestamp"),
        "keyless": Query("at", key=("gone",), by=("gone",)),
        "timeless": Query("gone"),
        "total": Query(key=(odd,)),
        odd: Query("at", key=(odd, "at"), by=(odd,)),
    }
    found = count(scratch, queries)
    assert [found[name].rows[-1] for name in ("good", "keyless", "total", odd)] == [4, 4, 5, 4]
    assert found["good"].newest == datetime(2026, 3, 9, 10, tzinfo=UTC)
    assert found["timeless"].reason == "no_column"
    assert ["has no column gone" in gap for gap in found["keyless"].gaps] == [True, True]
    assert (found["total"].repeats, found[odd].repeats[-1]) == ((1,), 1)
    assert {name: rows[-1] for name, rows in found[odd].segments.items()} == {f"{odd}=it's": 2}


@pytest.mark.on("postgres")
def test_a_budget_is_kept_and_a_column_of_identifiers_is_no_segment(scratch):
    scratch.execute("CREATE TABLE t AS SELECT n, DATE '2026-03-09' AS at FROM generate_series(1, 600) n", "ANALYZE")
    assert count(scratch, {"t": Query("at")}, max_bytes=100)["t"].reason == "over_budget"
    counts = count(scratch, {"t": Query("at", by=("n",))})["t"]
    assert not counts.segments and "over 500 values" in counts.gaps[0]


def test_segments_that_differ_in_case_are_told_apart(scratch):
    scratch.create("t", {"at": "DATE", "store": "TEXT"}, [("2026-03-09", name) for name in ("north", "NORTH", "north")])
    segments = count(scratch, {"t": Query("at", by=("store",))})["t"].segments
    assert {name: rows[-1] for name, rows in segments.items()} == {"store=north": 2, "store=NORTH": 1}
