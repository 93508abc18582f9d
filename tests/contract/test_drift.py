"""Counting columns by day and bucket, on every engine."""

from dataclasses import fields
from datetime import date

import numpy as np
import pandas as pd
import pytest

from benchmarks.drift_arrays import count_days
from custodian_dagster.detectors.drift.measure import tallies
from custodian_dagster.detectors.drift.measure.counting import count_shard
from custodian_dagster.detectors.drift.measure.sources import FileSource, QuerySource
from tests.support.features import DAY, feature_frame, reasons, shard_for, since, source_of, table_source, verdicts


def faulty_frame():
    frame = feature_frame()
    today, random = since(frame), np.random.default_rng(5)
    noise = random.normal(0.5, 0.2, len(frame))
    return frame.assign(
        flipped=np.where(today, -noise, noise),
        cents=np.where(today, noise * 100, noise),
        holes=np.where(today & (noise > 0.5), np.nan, noise),
        spikes=np.where(today & (noise > 0.5), np.inf, noise),
        stuck=np.where(today, 0.25, noise),
        seven=np.where(today, 5.0, 7.0),
        empty=np.nan,
        noisy=random.choice([0.3, 0.1 + 0.2, 0, -1e-17, 2], len(frame)),
        wide=random.normal(size=len(frame)) * 1e30,
        method=np.where(today & (noise > 0.7), "it's 50% \\ new", frame["channel"]),
        customer=[f"c{number}" for number in random.zipf(1.2, len(frame))],
        flag=frame["is_new"] | (today & (noise > 0.4)),
        seen_at=frame["at"].mask(today),
    )


def assert_counts_as_numpy(shard, frame):
    counted = count_shard(shard)
    assert (counted.problem, counted.column_problems) == (None, {})

    days = [day for _, day in frame.groupby(frame["at"].dt.date)]
    for counts in counted.counts:
        if counts.kind in ("number", "category"):
            dtype = float if counts.kind == "number" else object
            expected = count_days(counts.column, [day[counts.column].to_numpy(dtype) for day in days])
            assert (counts.edges, counts.labels) == (expected.edges, expected.labels)
            for side in ("history", "current"):
                for field in fields(counts.history):
                    got, wanted = (getattr(getattr(each, side), field.name) for each in (counts, expected))
                    np.testing.assert_allclose(got, wanted, atol=1e-9, err_msg=f"{counts.column} {field.name}")


def test_a_small_table_is_counted_as_numpy_does_also_with_sampled_edges(scratch, monkeypatch):
    frame = feature_frame(days=29, rows=4)
    shard = shard_for(source_of(scratch, frame))
    assert_counts_as_numpy(shard, frame)
    monkeypatch.setattr(tallies, "EXACT_UP_TO_ROWS", 10)
    monkeypatch.setattr(tallies, "_SAMPLE_ROWS", 50)
    assert [each.history.rows.sum() for each in count_shard(shard).counts] == [112] * 4


def test_every_engine_counts_as_numpy_does_and_reaches_the_same_verdicts(scratch):
    frame = faulty_frame()
    shard = shard_for(source_of(scratch, frame))
    assert_counts_as_numpy(shard, frame)
    assert reasons(shard) == {
        "flipped": "sign",
        "cents": "scale",
        "holes": "missing",
        "spikes": "missing",
        "stuck": "constant",
        "seven": "shape",
        "empty": "all_missing",
        "method": "new_values",
        # MySQL's booleans are numbers.
        "flag": "shape" if scratch.engine == "mysql" else "mix",
        "seen_at": "missing",
    }


def test_nan_is_missing_and_decimals_and_odd_names_are_read(scratch):
    odd = "odd" if scratch.plain_names else 'a "b"; %s'
    frame = feature_frame(rows=60)[["at", "amount"]].rename(columns={"amount": odd})
    frame = frame.assign(period=1.5, x0=frame.iloc[:, 1])
    late = since(frame, "2026-03-09 12:00:00")
    source = source_of(scratch, frame[~late], x0="DECIMAL(10,4)")
    nothing = None if scratch.engine == "mysql" else "NaN"
    scratch.insert("features", frame[late].assign(period=nothing).astype(object).to_numpy().tolist())

    found = verdicts(shard_for(source))

    assert found["period"].detail == "missing values went from 0% to 50%"
    assert found["x0"].psi == found[odd].psi


def test_a_share_of_negative_values_says_when_it_leaves_zeros_out(scratch):
    frame = feature_frame()
    size = np.arange(len(frame)) % 50 + 1.0
    flipped = np.where(since(frame), -size, size)

    found = verdicts(shard_for(source_of(scratch, frame[["at"]].assign(plain=flipped, zeros=flipped * (size > 10)))))

    assert found["plain"].detail == "negative values went from 0% to 100%"
    assert found["zeros"].detail == "negative values, zeros aside, went from 0% to 100%"


def test_sampled_edges_give_the_same_answer_twice(scratch, monkeypatch):
    monkeypatch.setattr(tallies, "EXACT_UP_TO_ROWS", 1000)
    monkeypatch.setattr(tallies, "_SAMPLE_ROWS", 2500)
    shard = shard_for(source_of(scratch, faulty_frame()[["at", "amount", "flipped"]]))

    first = verdicts(shard)

    assert (first["amount"].reference_rows, first["flipped"].reason) == (5600, "sign")
    assert first["amount"].ks_bound < 0.02
    assert [(each.psi, each.ks_statistic) for each in verdicts(shard).values()] == [
        (each.psi, each.ks_statistic) for each in first.values()
    ]


def _in_tokyo(at):
    return at.dt.tz_localize("Asia/Tokyo")


@pytest.mark.parametrize(
    ("encode", "sql_type", "settings"),
    [
        pytest.param(lambda at: at, "TIMESTAMP", {}, id="local-time"),
        pytest.param(lambda at: _in_tokyo(at).dt.tz_convert("UTC").astype(str), "TIMESTAMPTZ", {}, id="instant"),
        pytest.param(lambda at: at.dt.strftime("%Y-%m-%d"), "DATE", {}, id="date"),
        pytest.param(lambda at: at.dt.strftime("%Y-%m-%dT%H:%M:%S"), "TEXT", {}, id="iso-text"),
        pytest.param(lambda at: _in_tokyo(at).dt.tz_convert("UTC").dt.strftime("%FT%TZ"), "TEXT", {}, id="iso-utc"),
        pytest.param(lambda at: at.dt.strftime("%d/%m/%Y"), "TEXT", {"format": "%d/%m/%Y"}, id="formatted"),
        pytest.param(lambda at: _in_tokyo(at).dt.as_unit("ms").astype("int64"), "BIGINT", {}, id="epoch"),
        pytest.param(lambda at: at.dt.strftime("%Y%m%d").astype(int), "BIGINT", {}, id="date-key"),
    ],
)
def test_rows_fall_on_their_local_day_however_time_is_kept(scratch, encode, sql_type, settings):
    frame = feature_frame(days=31, rows=48, last=date(2026, 3, 10))[["at"]]
    frame = frame.assign(n=frame["at"].dt.day * 1.0, at=encode(frame["at"]))

    (counts,) = count_shard(shard_for(source_of(scratch, frame, at=sql_type), timezone="Asia/Tokyo", **settings)).counts

    assert (list(counts.history.rows), counts.current.rows[0]) == ([48] * 28, 48)
    assert counts.history.constant.all()
    assert counts.current.log_sum[0] == pytest.approx(48 * np.log(DAY.day))


def test_a_day_on_which_clocks_change_has_23_hours(scratch):
    at = pd.date_range("2026-03-27", "2026-03-31", freq="h", tz="UTC").astype(str)
    source = source_of(scratch, pd.DataFrame({"at": at, "n": 1}), at="TIMESTAMPTZ")
    assert count_shard(shard_for(source, date(2026, 3, 29), timezone="Europe/Berlin")).counts[0].current.rows[0] == 23


def test_times_in_an_undeclared_form_are_not_guessed(scratch):
    frame = feature_frame(rows=5)
    source = source_of(scratch, frame.assign(at=frame["at"].dt.strftime("%m/%d/%Y")))
    problem = count_shard(shard_for(source)).problem
    assert problem.reason == "unreadable_time"
    assert "`format`" in problem.detail


def test_a_last_day_in_another_form_is_not_called_empty(scratch):
    frame = feature_frame(days=120, rows=30)
    at = frame["at"].astype(str).mask(since(frame), frame["at"].dt.strftime("%d.%m.%Y"))
    problem = count_shard(shard_for(source_of(scratch, frame.assign(at=at)))).problem
    assert (problem.reason, problem.detail[:50]) == (
        "unreadable_time",
        "the judged day has no rows, and 30 values of 'at' ",
    )


def test_a_rule_chooses_its_columns_and_rows(scratch):
    source = source_of(scratch, feature_frame(rows=100))

    counted = count_shard(
        shard_for(
            source, columns=["*i*", "GONE"], exclude="is_*", categorical="visits", where="visits < 2 OR visits = 9"
        )
    )

    assert [(each.column, each.kind, set(each.labels) - {"9"}) for each in counted.counts] == [
        ("visits", "category", {"0", "1"})
    ]
    assert counted.column_problems["GONE"].reason == "column_not_found"
    assert "The columns are at, amount" in count_shard(shard_for(source, time_column="when")).problem.detail


def test_a_query_is_a_source(scratch):
    source_of(scratch, faulty_frame()[["at", "flipped", "channel", "visits"]])
    sql = 'WITH f AS (SELECT * FROM "features") '
    sql += 'SELECT f.*, "flipped" * 2 AS "doubled", upper("channel") AS "loud" FROM f; '
    sql = sql if scratch.engine == "snowflake" else sql.replace('"', "")

    found = verdicts(shard_for(QuerySource(scratch.settings(), sql)))

    assert {column: (each.kind, each.reason) for column, each in found.items()} == {
        "flipped": ("number", "sign"),
        "doubled": ("number", "sign"),
        "visits": ("number", ""),
        "channel": ("category", ""),
        "loud": ("category", ""),
    }


@pytest.mark.parametrize("sql", ["DELETE FROM features", "SELECT 1; SELECT 2", "SELECT (", "SELECT 1 INTO copy"])
@pytest.mark.on("sqlite")
def test_a_query_that_is_no_plain_select_is_refused(scratch, sql):
    assert count_shard(shard_for(QuerySource(scratch.settings(), sql))).problem.reason == "bad_sql"


def test_a_training_file_is_the_reference_for_a_table(scratch, tmp_path):
    frame = feature_frame(days=2, rows=500).assign(extra=1.0)
    frame.loc[frame["visits"] == 0, "channel"] = "it's new"
    frame["amount"] += 1
    training = tmp_path / "training.parquet"
    feature_frame(seed=9).drop(columns="at").to_parquet(training)
    source, reference = source_of(scratch, frame), {"path": training}

    for time_column in ("at", None):
        settings = {"reference": reference, "time_column": time_column, "reference_source": FileSource(training)}
        assert reasons(shard_for(source, exclude=["extra", "at"], **settings)) == {
            "amount": "shape",
            "channel": "new_values",
        }
    assert count_shard(shard_for(source, **settings)).column_problems["extra"].reason == "not_in_reference"


@pytest.mark.on("duckdb")
def test_a_column_that_cannot_be_read_costs_only_itself(scratch):
    source_of(scratch, feature_frame(rows=40))
    scratch.execute("CREATE VIEW broken AS SELECT *, CAST(channel AS INT) AS code FROM features")

    counted = count_shard(shard_for(table_source(scratch, "broken")))

    assert {each.column for each in counted.counts} == {"amount", "visits", "channel", "is_new"}
    assert counted.column_problems["code"].reason == "query_failed"


def test_rare_values_stay_in_the_warehouse(scratch):
    frame = feature_frame(rows=40)[["at"]]
    (counts,) = count_shard(shard_for(source_of(scratch, frame.assign(email=frame.index.map("{}@x".format))))).counts
    assert (counts.labels, counts.new_labels, counts.current.novel[0]) == ((), (), 40)


CASE_BLIND = {"duckdb": "TEXT COLLATE NOCASE", "sqlite": "TEXT COLLATE NOCASE", "postgres": "TEXT COLLATE blind"}


def test_categories_that_differ_in_case_or_a_last_space_are_told_apart(scratch):
    if scratch.engine == "postgres":
        scratch.execute("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    frame = feature_frame(days=15, rows=40)[["at", "channel"]]
    today, channel = since(frame), frame.pop("channel")
    frame = frame.assign(loud=channel.mask(today, channel.str.upper()), padded=channel.mask(today, channel + " "))
    source = source_of(scratch, frame, loud=CASE_BLIND.get(scratch.engine, "TEXT"))
    assert reasons(shard_for(source)) == {"loud": "new_values", "padded": "new_values"}


@pytest.mark.on("duckdb")
def test_text_of_which_only_the_start_is_compared_is_not_called_stable(scratch):
    frame = feature_frame(days=15, rows=40)[["at", "channel"]]
    frame["document"] = "x" * 300 + frame["channel"].mask(since(frame), "broken")
    assert reasons(shard_for(source_of(scratch, frame))) == {"document": "free_text"}


@pytest.mark.on("sqlite")
def test_words_in_a_column_that_is_declared_numeric_are_compared(scratch):
    frame = feature_frame(days=15, rows=160)[["at", "channel"]]
    frame["channel"] = frame["channel"].mask(since(frame), "broken").mask(frame.index % 4 == 0, "7")
    assert reasons(shard_for(source_of(scratch, frame, channel="INTEGER"))) == {"channel": "new_values"}


def test_rare_categories_that_take_over_are_seen_unless_some_do_every_day(scratch):
    frame = feature_frame()[["at"]]
    today, random = since(frame), np.random.default_rng(2)
    product = pd.Series(random.integers(100, 400, len(frame))).astype(str).astype(object)
    rare, some = product[~today].value_counts().index[100:], random.random(len(frame)) < 0.4
    frame = frame.assign(
        healthy=product,
        default=product.mask(today & some, rare[-1]),
        few=product.mask(today, pd.Series(random.choice(rare[:15], len(frame)))),
        daily_deal=product.mask(frame.index % 5 == 0, pd.Series(rare[frame["at"].dt.day])),
    )
    shard = shard_for(source_of(scratch, frame))
    assert_counts_as_numpy(shard, frame)
    assert reasons(shard) == {"default": "mix", "few": "mix"}


def test_long_numbers_that_differ_in_their_last_digits_are_not_called_stable(scratch):
    frame = feature_frame(days=15, rows=40)[["at"]]
    today, usual = since(frame), 4 * 10**17 + frame.index % 3
    frame = frame.assign(
        account=np.where(today, 4 * 10**17 + 7, usual),
        broken=np.where(today, usual * 10, usual),
        quota=10**12 * (1 + frame.index % 2),
    )
    source = source_of(scratch, frame)
    assert reasons(shard_for(source)) == {"account": "too_many_digits", "broken": "scale"}
    assert verdicts(shard_for(source, categorical="account"))["account"].state == "DRIFTED"


@pytest.mark.on("duckdb")
def test_the_ids_of_each_days_few_loads_raise_no_alarm(scratch):
    frame = feature_frame(days=15, rows=120)[["at"]]
    load = (frame.index // 40).map("load {}".format)
    frame = frame.assign(load=load, some_loads=load.where(frame.index % 4 == 0, "manual"))
    assert {each.state for each in verdicts(shard_for(source_of(scratch, frame))).values()} <= {"STABLE", "UNMEASURED"}


@pytest.mark.on("duckdb")
def test_a_new_month_or_quarter_is_no_drift_however_it_is_written(scratch):
    first = date(2026, 4, 1)
    frame = feature_frame(rows=40, last=first)[["at"]]
    at, quarter = frame["at"].dt, frame["at"].dt.quarter.astype(str)
    forms = ("%Y-%m-01", "%Y%m01", "%b %Y", "%m/%Y", "%Y-%b", "%YM%m", "%b-%y")
    frame = frame.assign(
        **{f"month{number}": at.strftime(form) for number, form in enumerate(forms)},
        loud=at.strftime("%B").str.upper(),
        quarter="Q" + quarter,
        year_first="2026Q" + quarter,
        year_last="Q" + quarter + " 2026",
        wrong=at.strftime("%b %Y").mask(since(frame, first), "Jan 1970"),
    )
    assert reasons(shard_for(source_of(scratch, frame), first)) == {"wrong": "new_values"}
