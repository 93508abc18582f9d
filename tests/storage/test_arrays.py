"""Arrays built without pandas, against Arrow's own conversion."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from custodian_dagster.model.entity import Column, Entity, Sql, packed
from custodian_dagster.model.estate import Estate
from custodian_dagster.storage.arrow_values import to_arrow
from custodian_dagster.storage.results import load_result, save_result

seeded = settings(derandomize=True, max_examples=30, deadline=None, database=None)


@pytest.mark.parametrize(
    ("arrow_type", "values"),
    [
        (pa.string(), st.text()),
        (pa.bool_(), st.booleans()),
        (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
        (pa.float64(), st.floats(allow_nan=False)),
        (pa.timestamp("us", "UTC"), st.datetimes(timezones=st.just(UTC))),
    ],
    ids=["text", "boolean", "integer", "float", "time"],
)
@seeded
@given(data=st.data())
def test_it_is_the_array_that_arrow_would_build(arrow_type, values, data):
    column = data.draw(st.lists(st.none() | values, max_size=20))
    built = to_arrow(column, arrow_type)
    built.validate(full=True)
    assert built.equals(pa.array(column, arrow_type))


@seeded
@given(st.lists(st.none() | st.lists(st.text('a\n\r\x0b\x85\u2028"é')), max_size=20))
def test_line_breaks_stay_inside_their_json_cell(column):
    assert [json.loads(cell) for cell in to_arrow(column, pa.json_()).to_pylist()] == column


def test_an_entity_of_several_megabytes_is_stored(tmp_path):
    columns = packed([Column("x" * 3_000_000)])
    wide = Entity("urn:li:dataset:wide", "dataset", "wide", columns_json=columns, sql=Sql("y" * 3_000_000))
    estate = Estate((Entity("urn:li:tag:a", "tag", "a"), wide), datetime(2026, 3, 10, tzinfo=UTC))
    save_result(tmp_path / "estate.parquet", estate)
    assert load_result(tmp_path / "estate.parquet") == estate


def test_odd_values_fail_no_run():
    assert str(to_arrow([float("nan"), float("-inf"), 1, None], pa.float64()).to_pylist()) == "[nan, -inf, 1.0, None]"
    assert to_arrow([3.0, 1e16], pa.int64()).to_pylist() == [3, 10**16]
    assert to_arrow(["a\ud800", "\x00"], pa.string()).to_pylist() == ["a?", "\x00"]


def test_pandas_is_not_imported():
    code = """
import sys, pyarrow as pa
from custodian_dagster.storage.arrow_values import to_arrow
assert to_arrow([[1]], pa.json_()).to_pylist() == ["[1]"] and "pandas" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
