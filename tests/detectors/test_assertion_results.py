"""DataHub shows ERROR as failing, so it is kept for what a person must mend."""

from types import SimpleNamespace

import pytest

from custodian_dagster.detectors.drift.findings import drift_assertion
from custodian_dagster.detectors.drift.model.verdicts import DriftRow, DriftState
from custodian_dagster.detectors.volume.findings import volume_assertion
from custodian_dagster.detectors.volume.model.verdicts import VolumeRow, VolumeState
from tests.support.aspects import NOW, urn

T = urn("shop.t")


@pytest.mark.parametrize(
    ("state", "reason", "result"),
    [
        ("LEARNING", "", "INIT"),
        ("UNMEASURED", "too_few_rows", "INIT"),
        ("UNMEASURED", "unreadable", "ERROR"),
        ("UNMEASURED", "warehouse_down", None),
    ],
)
def test_drift(state, reason, result):
    monitor = SimpleNamespace(label="table", rule=SimpleNamespace(rule="learned"))
    row = DriftRow(T, "shop.t", None, DriftState(state), NOW.date(), "table", reason=reason)
    assert drift_assertion(monitor, T, [row]).result == result


@pytest.mark.parametrize(
    ("state", "reason", "has_rule", "result"),
    [
        ("LEARNING", None, True, "INIT"),
        ("UNMEASURED", "stale", True, "INIT"),
        ("UNMEASURED", "unreadable", False, "INIT"),
        ("UNMEASURED", "unreadable", True, "ERROR"),
    ],
)
def test_volume(state, reason, has_rule, result):
    monitor = SimpleNamespace(table=T, has_rule=has_rule, query=SimpleNamespace(time_column=None, key=(), by=()))
    assert volume_assertion(monitor, VolumeRow(T, "shop.t", VolumeState(state), NOW.date(), reason)).result == result
