from datetime import timedelta

import pytest

from custodian_dagster.detectors.freshness.model.promises import MaxAge
from custodian_dagster.detectors.freshness.model.verdicts import Declaration, Measurement, Sighting
from custodian_dagster.detectors.freshness.rules.attribution import Basis, attribute
from custodian_dagster.detectors.freshness.rules.staleness import judge_freshness
from tests.support.freshness import NOW

DAILY = MaxAge(timedelta(days=1))


def attributed(ages, edges):
    """`ages` in hours, None for an emptied table; `edges` as `a>b c>d`."""
    verdicts = {
        name: judge_freshness(
            Declaration("", DAILY, None),
            Measurement(rows=0) if hours is None else Measurement(NOW - timedelta(hours=hours), rows=1),
            NOW,
            Sighting(),
        )
        for name, hours in ages.items()
    }
    parents = {}
    for parent, child in (edge.split(">") for edge in edges.split()):
        parents.setdefault(child, []).append(parent)
    found = attribute(verdicts, dict.fromkeys(ages, DAILY), lambda name: parents.get(name, ()))
    return {name: attribution.root or attribution.basis for name, attribution in found.items()}


@pytest.mark.parametrize(
    ("ages", "edges", "expected"),
    [
        pytest.param({"a": 72, "b": 72, "c": 80}, "a>b b>c", {"a": Basis.NO_LINEAGE, "b": "a", "c": "a"}, id="chain"),
        pytest.param({"a": 72, "b": 72}, "a>job job>view view>b", {"a": Basis.NO_LINEAGE, "b": "a"}, id="through-gaps"),
        pytest.param({"a": 1, "b": 72}, "a>b", {"b": Basis.FRESH_PARENTS}, id="healthy-parent"),
        pytest.param({"b": 72}, "view>b", {"b": Basis.UNMEASURED_PARENTS}, id="nothing-measured-upstream"),
        pytest.param(
            {"a": 72, "b": 1, "c": 72}, "a>b b>c", {"a": Basis.NO_LINEAGE, "c": Basis.FRESH_PARENTS}, id="fresh-between"
        ),
        pytest.param(
            {"a": 30, "b": 700, "c": 700},
            "a>b b>c",
            {"a": Basis.NO_LINEAGE, "b": Basis.STOPPED_FIRST, "c": "b"},
            id="much-older-than-its-parent",
        ),
        pytest.param(
            {"a": 900, "b": 70, "c": 72},
            "a>c b>c",
            {"a": Basis.NO_LINEAGE, "b": Basis.NO_LINEAGE, "c": "b"},
            id="the-parent-that-stopped-with-it",
        ),
        pytest.param(
            {"a": 72, "b": None}, "a>b", {"a": Basis.NO_LINEAGE, "b": Basis.STOPPED_FIRST}, id="emptied-alone"
        ),
        pytest.param({"a": None, "b": None}, "a>b", {"a": Basis.NO_LINEAGE, "b": "a"}, id="emptied-together"),
        pytest.param({"a": 72, "b": 73, "c": 72}, "a>b b>a a>c", {"a": "b", "b": Basis.CYCLE, "c": "b"}, id="cycle"),
        pytest.param({"a": 72}, "a>job job>a", {"a": Basis.UNMEASURED_PARENTS}, id="feeds-itself"),
    ],
)
def test_roots_and_echoes(ages, edges, expected):
    assert attributed(ages, edges) == expected


def test_a_chain_thousands_deep_has_one_root():
    found = attributed({str(n): 72 for n in range(3000)}, " ".join(f"{n}>{n + 1}" for n in range(2999)))
    assert set(found.values()) == {"0", Basis.NO_LINEAGE}
