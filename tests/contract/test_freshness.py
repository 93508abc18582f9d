"""Every clock on every engine. Unless a test says otherwise, it is 2026-03-10 12:00Z and the limit is 24 h."""

from datetime import timedelta

import pytest

from custodian_dagster.detectors.freshness.measure.newest_rows import Probe, measure_shard, plan_shards
from custodian_dagster.detectors.freshness.measure.sql import Window
from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock, Declaration, Reason, Sighting, State
from custodian_dagster.detectors.freshness.rules.staleness import caveats
from custodian_dagster.warehouse.connection import Warehouse
from custodian_dagster.warehouse.opening import open_warehouse
from tests.support.freshness import NOW, judged, measure_tables, utc
from tests.support.warehouses import ScratchWarehouse

FRESH, STALE = State.FRESH, State.STALE
TOKYO, LOS_ANGELES = {"timezone": "Asia/Tokyo"}, {"timezone": "America/Los_Angeles"}
US_DATES = {"format": "%m/%d/%Y"}
HOUR_AGO = 1773140400

AGES = {
    "exactly-at-the-limit": ("TIMESTAMP", ["2026-03-09 12:00:00"], {}, FRESH, 24),
    "tokyo-26h-not-17h": ("TIMESTAMP", ["2026-03-09 19:00:00"], TOKYO, STALE, 26),
    "tokyo-30h-not-21h": ("TIMESTAMP", ["2026-03-09 15:00:00"], TOKYO, STALE, 30),
    "tokyo-evening-is-not-the-future": ("TIMESTAMP", ["2026-03-10 20:00:00"], TOKYO, FRESH, 1),
    "los-angeles-20h-not-27h": ("TIMESTAMP", ["2026-03-09 09:00:00"], LOS_ANGELES, FRESH, 20),
    "before-the-clocks-changed": ("TIMESTAMP", ["2026-03-07 04:00:00"], LOS_ANGELES, STALE, 72),
    "an-instant-ignores-the-declared-zone": ("TIMESTAMPTZ", ["2026-03-10 12:00:00+01:00"], TOKYO, FRESH, 1),
    "yesterday-ended-12h-ago": ("DATE", ["2026-03-08", "2026-03-09"], {}, FRESH, 12),
    "today-is-never-negative": ("DATE", ["2026-03-10"], {}, FRESH, 0),
    "a-day-ends-in-its-zone": ("DATE", ["2026-03-09"], TOKYO, FRESH, 21),
    "tomorrow-is-ignored": ("DATE", ["2026-03-08", "2026-03-11"], {}, STALE, 36),
    "future-row": ("TIMESTAMP", ["2026-03-01 12:00:00", "2099-01-01 00:00:00"], {}, STALE, 216),
    "infinity": ("TIMESTAMP", ["2026-02-28 12:00:00", "infinity", "-infinity"], {}, STALE, 240),
    "minutes-of-skew": ("TIMESTAMP", ["2026-03-01 12:00:00", "2026-03-10 12:03:00"], {}, FRESH, 0),
    "epoch-seconds": ("BIGINT", [HOUR_AGO, 0], {}, FRESH, 1),
    "epoch-in-32-bits": ("INTEGER", [HOUR_AGO], TOKYO, FRESH, 1),
    "epoch-milliseconds": ("BIGINT", [HOUR_AGO * 10**3], {}, FRESH, 1),
    "epoch-microseconds": ("BIGINT", [HOUR_AGO * 10**6], {}, FRESH, 1),
    "epoch-nanoseconds": ("BIGINT", [HOUR_AGO * 10**9], {}, FRESH, 1),
    "epoch-as-float": ("DOUBLE PRECISION", [HOUR_AGO + 0.0], {}, FRESH, 1),
    "epoch-as-decimal": ("DECIMAL(20,3)", [HOUR_AGO], {}, FRESH, 1),
    "epoch-as-text": ("TEXT", [str(HOUR_AGO), "999999999"], {}, FRESH, 1),
    "the-unit-changed": ("BIGINT", [(HOUR_AGO - 864000) * 1000, HOUR_AGO], {}, FRESH, 1),
    "declared-unit": ("BIGINT", [HOUR_AGO * 1000], {"unit": "ms"}, FRESH, 1),
    "future-epoch": ("BIGINT", [HOUR_AGO - 47 * 3600, 4102444800], {}, STALE, 48),
    "date-key-not-1970": ("INTEGER", [20260310], {}, FRESH, 0),
    "date-key-with-placeholders": ("INTEGER", [20260308, 99991231, -1], {}, STALE, 36),
    "date-key-with-unknown-members": ("INTEGER", [20260308, 19000101, 10101, 99999999], {}, STALE, 36),
    "epoch-of-year-one": ("BIGINT", [HOUR_AGO - 47 * 3600, -62135596800], {}, STALE, 48),
    "formatted-placeholders": ("TEXT", ["03/08/2026", "01/01/1900", "01/01/1970"], US_DATES, STALE, 36),
    "a-date-written-as-midnight": ("DATE", ["2026-03-08", "2026-03-09 00:00:00"], {}, FRESH, 12),
    "second-key": ("BIGINT", [20260310200000], TOKYO, FRESH, 1),
    "hour-key-by-format": ("BIGINT", [2026031011], {"format": "%Y%m%d%H"}, FRESH, 1),
    "iso-text": ("TEXT", ["2026-03-10T11:00:00", "2026-03-10 10:00:00.123456"], {}, FRESH, 1),
    "iso-text-sorts-by-time": ("TEXT", ["2026-03-10T18:00:00+09:00", "2026-03-10T06:00:00-05:00"], {}, FRESH, 1),
    "iso-text-with-and-without-zone": ("TEXT", ["2026-03-10T10:00:00Z", "2026-03-10 20:00"], TOKYO, FRESH, 1),
    "iso-text-short-offsets": ("TEXT", ["2026-03-10 12:00:00+01", "2026-03-10T12:00:00+0200"], {}, FRESH, 1),
    "iso-text-named-utc": ("VARCHAR(40)", ["2026-03-10 11:00:00 UTC"], TOKYO, FRESH, 1),
    "iso-days": ("TEXT", ["2026-03-09"], {}, FRESH, 12),
    "text-placeholders": ("TEXT", ["2026-03-08 12:00:00", "", "n/a", "now", "0000-00-00 00:00:00"], {}, STALE, 48),
    "text-30-february": ("TEXT", ["2026-02-28 12:00:00", "2026-02-30 12:00:00"], {}, STALE, 240),
    "declared-format": ("TEXT", ["9/1/2025", "3/10/2026"], US_DATES, FRESH, 0),
    "never-a-text-max": ("TEXT", ["12/31/2019", "03/08/2026", "n/a"], US_DATES, STALE, 36),
    "format-with-offset": ("TEXT", ["10.03.2026 12:00 +0100"], {"format": "%d.%m.%Y %H:%M %z"}, FRESH, 1),
    "declared-beats-usual-gap": (
        "TIMESTAMP",
        ["2026-03-10 10:30:00", "2026-03-10 11:00:00"],
        {"every": "12h"},
        FRESH,
        1,
    ),
    "old-however-regular": ("TIMESTAMP", ["2025-05-14 11:30:00", "2025-05-14 12:00:00"], {"every": "12h"}, STALE, 7200),
}


@pytest.mark.parametrize(("type_name", "values", "rule", "state", "hours"), AGES.values(), ids=AGES)
def test_age_of_the_newest_row(scratch, type_name, values, rule, state, hours):
    scratch.create("t", {"at": type_name}, values)
    verdict, _ = judged(scratch, **rule)
    assert (verdict.state, verdict.age) == (state, timedelta(hours=hours))
    assert verdict.critical == (hours > 48)


UNKNOWNS = {
    "empty": ("TIMESTAMP", [], {}, Reason.EMPTY),
    "empty-with-lookback": ("TIMESTAMP", [], {"lookback": "2d"}, Reason.EMPTY),
    "all-null": ("TIMESTAMP", [None, None], {}, Reason.NO_TIMESTAMPS),
    "all-null-with-lookback": ("TIMESTAMP", [None], {"lookback": "2d"}, Reason.NO_TIMESTAMPS),
    "year-one": ("TIMESTAMP", ["0001-01-01 00:00:00"], {}, Reason.NO_TIMESTAMPS),
    "epoch-zero": ("TIMESTAMP", ["1970-01-01 00:00:00"], {}, Reason.NO_TIMESTAMPS),
    "unit-too-fine-is-not-1970": ("BIGINT", [HOUR_AGO], {"unit": "ms"}, Reason.UNREADABLE),
    "ids": ("INTEGER", [1, 2, 3], {}, Reason.NO_TIMESTAMPS),
    "only-future": ("TIMESTAMP", ["2099-01-01 00:00:00"], {}, Reason.ONLY_LATER_ROWS),
    "wrong-unit": ("BIGINT", [HOUR_AGO * 1000], {"unit": "s"}, Reason.ONLY_LATER_ROWS),
    "undeclared-format": ("TEXT", ["9/1/2025", "3/10/2026"], {}, Reason.UNREADABLE),
    "undeclared-format-with-lookback": ("TEXT", ["1/1/2025", "1/10/2026"], {"lookback": "2d"}, Reason.UNREADABLE),
    "the-format-changed": ("TEXT", ["2026-01-01 00:00:00", "3/10/2026"], {}, Reason.UNREADABLE),
    "key-that-is-no-date": ("INTEGER", [20250227, 20251303], {}, Reason.UNREADABLE),
    "no-such-column": ("TIMESTAMP", [], {"column": "loaded"}, Reason.NO_CLOCK),
    "a-column-name-is-not-sql": ("TIMESTAMP", ["2026-01-01 00:00:00"], {"column": "CURRENT_DATE"}, Reason.NO_CLOCK),
}


@pytest.mark.parametrize(("type_name", "values", "rule", "reason"), UNKNOWNS.values(), ids=UNKNOWNS)
def test_no_age_is_invented(scratch, type_name, values, rule, reason):
    scratch.create("t", {"at": type_name}, values)
    verdict, _ = judged(scratch, **rule)
    assert (verdict.state, verdict.reason, verdict.age) == (State.UNMEASURED, reason, None)
    assert verdict.next_step


def test_what_was_assumed_or_left_out_is_said(scratch):
    scratch.create(
        "t",
        {"at": "TIMESTAMP", "epoch": "BIGINT", "day": "DATE"},
        [("2026-03-01 12:00:00", HOUR_AGO * 1000, "2026-03-09"), ("2099-01-01 00:00:00", None, "2026-03-09")],
    )
    assert caveats(judged(scratch)[1]) == [
        "no zone is declared, so UTC is assumed",
        "ignored 1 row dated in the future",
    ]
    assert caveats(judged(scratch, column="epoch")[1]) == [
        "read as epoch milliseconds, inferred from their size",
        "ignored 1 row with no time",
    ]
    assert judged(scratch, column="DAY")[0].evidence.startswith("newest day 2026-03-09")


def test_a_table_that_had_rows_and_has_none_is_stale(scratch):
    scratch.create("t", {"at": "TIMESTAMP"})
    verdict, _ = judged(scratch, last_seen=Sighting(NOW - timedelta(days=1), 500))
    assert (verdict.state, verdict.reason, verdict.age) == (STALE, Reason.EMPTIED, None)
    assert "500 rows" in verdict.evidence
    assert judged(scratch, last_seen=Sighting(NOW + timedelta(days=1), 500))[0].reason is Reason.EMPTY


@pytest.mark.parametrize(
    ("type_name", "old", "new"),
    [
        ("TIMESTAMP", "2026-02-01 00:00:00", "2026-03-10 11:00:00"),
        ("DATE", "2026-02-01", "2026-03-10"),
        ("BIGINT", HOUR_AGO - 30 * 86400, HOUR_AGO),
        ("TEXT", "2026-02-01T00:00:00Z", "2026-03-10T11:00:00Z"),
    ],
)
def test_a_lookback_that_leaves_no_row_means_stale_not_empty(scratch, type_name, old, new):
    scratch.create("t", {"at": type_name}, [old])
    verdict, _ = judged(scratch, lookback="2d")
    assert (verdict.state, verdict.reason, verdict.age) == (STALE, Reason.OLDER_THAN_LOOKBACK, None)
    assert "older than 2 d" in verdict.evidence
    scratch.insert("t", [new])
    verdict, measurement = judged(scratch, lookback="2d")
    assert (verdict.state, measurement.rows) == (FRESH, 1)


def test_a_lookback_cannot_hide_new_rows_in_text_that_does_not_sort(scratch):
    scratch.create("t", {"at": "TEXT"}, [str(HOUR_AGO - 30 * 86400), str(HOUR_AGO)])
    assert judged(scratch, lookback="2d")[0].age == timedelta(hours=1)


def test_a_past_day_ignores_later_rows_without_calling_them_future(scratch):
    scratch.create("t", {"at": "TIMESTAMP"}, ["2026-03-01 12:00:00", "2026-03-10 11:00:00", "2099-01-01 00:00:00"])
    verdict, measurement = judged(scratch, as_of=utc("2026-03-03 12:00"), now=NOW)
    assert (verdict.state, verdict.age, measurement.future_rows) == (STALE, timedelta(days=2), 1)


def test_the_hour_that_happens_twice_is_not_the_future(scratch):
    scratch.create("t", {"at": "TIMESTAMP"}, ["2026-10-25 02:50:00"])
    verdict, _ = judged(scratch, as_of=utc("2026-10-25 01:10"), timezone="Europe/Berlin")
    assert verdict.age == timedelta(minutes=20)


@pytest.mark.parametrize(
    ("as_of", "state"), [("2026-04-06 12:00", FRESH), ("2026-04-07 07:00", FRESH), ("2026-04-07 07:01", STALE)]
)
def test_a_deadline_skips_weekends_and_holidays(scratch, as_of, state):
    scratch.create("t", {"at": "TIMESTAMP"}, ["2026-04-02 06:30:00"])
    assert judged(scratch, as_of=utc(as_of), due="0 7 * * 1-5", holidays="DE", lookback="1d")[0].state is state


@pytest.mark.parametrize(
    ("loaded", "as_of", "state"),
    [
        ("2026-03-27 06:30:00", "2026-03-28 05:59", FRESH),
        ("2026-03-27 06:30:00", "2026-03-28 06:01", STALE),
        ("2026-03-28 06:30:00", "2026-03-29 04:59", FRESH),
        ("2026-03-28 06:30:00", "2026-03-29 05:01", STALE),
    ],
)
def test_a_deadline_follows_daylight_saving(scratch, loaded, as_of, state):
    scratch.create("t", {"at": "TIMESTAMP"}, [loaded])
    assert judged(scratch, as_of=utc(as_of), due="07:00", timezone="Europe/Berlin")[0].state is state


@pytest.mark.parametrize("name", ['a"; drop table x; --', "it's 100% :odd?", "dots.in.name", "Größe */ $1 {x}"])
def test_names_are_only_ever_names(scratch, name):
    scratch.create("x", {"n": "INT"})
    scratch.create(name, {name: "TIMESTAMP"}, ["2026-03-10 11:00:00"])
    with open_warehouse(scratch.settings()) as warehouse:
        before = warehouse.tables()
    assert judged(scratch, name, column=name)[0].age == timedelta(hours=1)
    with open_warehouse(scratch.settings()) as warehouse:
        assert warehouse.tables() == before
    assert "x" in [table.name for table in before]


def test_tables_are_measured_in_batches_and_a_bad_one_costs_only_itself(scratch, monkeypatch):
    names = [f"batch_{number}" for number in range(6)]
    for hours, name in enumerate(names):
        scratch.create(name, {"at": "TIMESTAMP"}, [f"2026-03-10 0{hours}:00:00"])
    overflow = 'abs(-9223372036854775807 - (length(substring(CAST("at" AS TEXT), 1, 4)) - 3))'
    scratch.create_as("VIEW", "bad", scratch.sql(f'SELECT "at" FROM batch_0 WHERE {overflow} > 0'))
    queries, run = [], Warehouse.run
    monkeypatch.setattr(Warehouse, "run", lambda self, query: queries.append(query) or run(self, query))

    _, outcomes = measure_tables(scratch, names, warehouse={"batch_size": 3})
    assert len(queries) == 2
    assert [outcomes[name].newest.hour for name in names] == list(range(6))

    _, with_bad = measure_tables(scratch, ["bad", *names])
    assert with_bad.pop("bad").reason is Reason.UNREADABLE
    assert with_bad == outcomes


@pytest.mark.parametrize(
    ("field", "where", "reason", "hours"),
    [
        ('CAST("at" AS TIMESTAMP)', None, Reason.TOO_OLD, 48),
        ('COALESCE(updated, "at")', None, Reason.ON_TIME, 1),
        ("updated", "kind = 'a'", Reason.TOO_OLD, 30),
        ('"at"', '"at" >= CURRENT_DATE', Reason.FILTERED_OUT, None),
        ("updated", "updated >= CURRENT_DATE", Reason.ON_TIME, 1),
        ("(SELECT MAX(updated) FROM t)", None, Reason.NO_CLOCK, None),
        ("updated", "1 = 1; SELECT 2", Reason.NO_CLOCK, None),
    ],
)
def test_dbt_expressions_and_filters(scratch, field, where, reason, hours):
    rows = [("2026-03-08 12:00:00", "2026-03-09 06:00:00", "a"), ("2026-03-08 12:00:00", "2026-03-10 11:00:00", "b")]
    scratch.create("t", {"at": "TIMESTAMP", "updated": "TIMESTAMP", "kind": "TEXT"}, rows)
    field, where = (text and text.replace('"at"', scratch.quoted("at")) for text in (field, where))
    clock = ColumnClock(field, where=where, may_be_expression=True)
    verdict, _ = judged(scratch, declaration=Declaration("dbt", MaxAge(timedelta(days=1)), clock))
    assert (verdict.reason, verdict.age) == (reason, hours and timedelta(hours=hours))


@pytest.mark.on("duckdb", "postgres")
def test_a_dbt_clock_may_give_its_zone(scratch):
    scratch.create("t", {"loaded": "TIMESTAMP"}, ["2026-03-09 19:00:00"])
    clock = ColumnClock("loaded at time zone 'Asia/Tokyo'", may_be_expression=True)
    verdict, _ = judged(scratch, declaration=Declaration("dbt", MaxAge(timedelta(days=1)), clock))
    assert (verdict.state, verdict.age) == (STALE, timedelta(hours=26))


@pytest.mark.on("postgres")
def test_a_bound_on_the_partition_column_brings_a_table_under_the_budget(scratch):
    scratch.execute(
        'CREATE TABLE t (day DATE, "at" TIMESTAMP) PARTITION BY RANGE (day)',
        "CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2026-03-01')",
        "CREATE TABLE new PARTITION OF t FOR VALUES FROM ('2026-03-01') TO (MAXVALUE)",
        "INSERT INTO t SELECT '2026-01-01', '2026-01-01' FROM generate_series(1, 20000)",
    )
    budget = {"warehouse": {"max_bytes": "100kB"}}
    bounded = {"lookback": "2d", "partition_column": "day"}
    assert judged(scratch, **budget, **bounded)[0].reason is Reason.OLDER_THAN_LOOKBACK
    scratch.insert("t", [("2026-03-10", "2026-03-10 11:00:00")])
    assert judged(scratch, **budget)[0].reason is Reason.OVER_BUDGET
    assert judged(scratch, **budget, **bounded)[0].age == timedelta(hours=1)


# The others cast such text to NULL.
@pytest.mark.on("duckdb", "postgres", "bigquery", "trino", "databricks", "snowflake")
@pytest.mark.parametrize("type_name", ["TIMESTAMP", "BIGINT", "DOUBLE PRECISION"])
def test_a_value_from_a_row_stays_out_of_the_reason(scratch, type_name):
    scratch.create("people", {"mail": "TEXT"}, ["someone@example.com"])
    mail, at, people = map(scratch.quoted, ("mail", "at", "people"))
    scratch.create_as("VIEW", "t", f"SELECT CAST({mail} AS {scratch.type(type_name)}) AS {at} FROM {people}")
    verdict, _ = judged(scratch)
    assert verdict.reason is Reason.UNREADABLE
    assert "someone" not in verdict.evidence


@pytest.mark.on("sqlite")
def test_sqlite_reads_whatever_a_column_holds(scratch):
    scratch.create("t", {"at": ""}, ["2026-03-01 00:00:00", HOUR_AGO - 3600])
    assert judged(scratch)[0].age == timedelta(hours=2)
    scratch.execute("INSERT INTO t VALUES (julianday('2026-03-10 11:00')), (x'00ff')")
    assert judged(scratch)[0].age == timedelta(hours=1)


def test_a_shard_survives_pickling_and_a_warehouse_that_went_away(tmp_path):
    scratch = ScratchWarehouse("duckdb", tmp_path)
    scratch.create("t", {"at": "TIMESTAMP"}, ["2026-03-10 11:00:00"])
    with open_warehouse(scratch.settings()) as warehouse:
        [table] = warehouse.describe(warehouse.tables())
    shards = plan_shards([(scratch.settings(), Probe("t", table, ColumnClock("at")))], Window(NOW, NOW, NOW))
    [shard] = shards
    assert measure_shard(shard)["t"].newest == utc("2026-03-10 11:00")
    scratch.file.unlink()
    assert measure_shard(shard)["t"].reason is Reason.WAREHOUSE_DOWN


@pytest.mark.parametrize(
    ("kind", "values", "rule", "advice"),
    [
        ("DATE", ["2026-03-09"], {"where": "region = 1"}, "Correct the declared filter."),
        ("DATE", ["2026-03-09"], {"where": "at >"}, "Correct the declared filter."),
        ("DATE", ["2026-03-09"], {"lookback": "3d", "partition_column": "day"}, "`partition_column`"),
        ("TEXT", ["2026-03-09"], US_DATES, "Correct the rule's `format`."),
        ("BIGINT", [HOUR_AGO], {"unit": "ms"}, "Correct the rule's `unit`."),
        ("TIMESTAMP", ["2026-03-08 20:00:00", "2026-03-10 20:00:00"], {}, "correct the rule's `timezone`"),
    ],
)
@pytest.mark.on("duckdb")
def test_the_next_step_names_the_setting_at_fault(scratch, kind, values, rule, advice):
    scratch.create("t", {"at": kind}, values)
    assert advice in judged(scratch, **rule)[0].next_step
