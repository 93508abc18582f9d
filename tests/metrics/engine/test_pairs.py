"""Model-labelled pairs across six dialects. Each label is checked against the engine, and against DuckDB's numbers."""

import os

import pytest

from tests.support.metric_pairs import load_pairs
from tests.support.rides import FACTS, compare, databases, lawful_databases

PAIRS = load_pairs()
THOROUGH = bool(os.environ.get("CUSTODIAN_THOROUGH"))


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.id)
def test_verdict_and_patterns(pair):
    result = compare(pair.canonical, pair.candidate, pair.dialect, **(FACTS if pair.has_facts else {}))

    assert (result.verdict, set(result.patterns)) == (pair.verdict, pair.patterns)
    assert bool(result.differences) == (pair.verdict == "DIVERGENT")
    assert all(each.summary and (each.canonical or each.candidate) for each in result.differences)
    if pair.verdict == "UNKNOWN":
        assert result.reason
        assert result.settled_by


@pytest.mark.parametrize("pair", PAIRS[::3], ids=lambda pair: pair.id)
def test_swapping_the_sides_keeps_the_verdict(pair):
    assert (
        compare(pair.candidate, pair.canonical, pair.dialect, **(FACTS if pair.has_facts else {})).verdict
        == pair.verdict
    )


@pytest.mark.parametrize(
    "pair", [pair for pair in PAIRS if pair.runs][:: 1 if THOROUGH else 6], ids=lambda pair: pair.id
)
def test_label_agrees_with_the_numbers(pair):
    diverges = pair.verdict == "DIVERGENT"
    found = (lawful_databases() if pair.has_facts else databases()).differ(
        pair.canonical, pair.candidate, pair.dialect, 200 if diverges else 40 if THOROUGH else 12
    )

    assert bool(found) == diverges, found
