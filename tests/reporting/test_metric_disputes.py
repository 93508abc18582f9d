"""Disputes and what is set aside, which every part of a report must count and pair alike."""

from dataclasses import replace

import pytest

from custodian_dagster.detectors.metrics.view import as_json, metrics_headline
from tests.support.metrics import discovered_rows
from tests.support.report import Report, everywhere, subject_of

_TOTALS = "select sum(amount) as revenue, count(*) as order_count from orders"


def result_of(rows):
    return replace(everywhere("sales").results["metrics"], rows=tuple(rows))


@pytest.fixture(scope="module")
def disputed_rows():
    return discovered_rows(finance=_TOTALS, sales=f"{_TOTALS} where status <> 'x'")


@pytest.fixture(scope="module")
def with_a_copy_set_aside():
    canonical, rival = discovered_rows(
        finance="select sum(amount) as revenue from orders",
        sales="select channel, sum(amount) as revenue from orders where channel <> 'x' group by 1",
    )
    return result_of([canonical, rival, replace(rival, model="board", copy_of=rival.place, weighed=None)])


def test_a_dispute_sets_a_column_only_against_its_own_rival(disputed_rows):
    result = result_of(disputed_rows)
    (dispute,) = as_json(result)["metric_disputes"]
    ours, theirs = dispute["seen_in"]
    (other,) = set(dispute["columns"]) - {theirs}
    text = Report.of(subject_of([], result)).text("metrics")
    assert f"{theirs} {ours} {dispute['cause']['summary']} sales {other}" in text
    assert f"custodian accept {theirs.partition('.')[0]} --metric {dispute['metrics'][0]}" in text


def test_a_copy_is_set_aside_with_its_origin_in_every_output(with_a_copy_set_aside):
    report = Report.of(subject_of([], with_a_copy_set_aside))
    assert [row["set_aside"] for row in as_json(with_a_copy_set_aside)["metrics"]] == [None, "breakdown", "breakdown"]
    assert [row["set_aside"] for row in report.sheet("metrics")] == ["", "breakdown", "breakdown"]
    assert "Not declared: 2 set aside." in report.text("metrics")


def test_a_result_stored_before_weighing_keeps_its_disputes(disputed_rows):
    result = result_of(replace(row, weighed=None) for row in disputed_rows)
    assert metrics_headline(result).endswith("with several definitions: 1 dispute.")
    (dispute,) = as_json(result)["metric_disputes"]
    assert {place.partition(".")[0] for place in dispute["seen_in"]} == {"finance", "sales"}
