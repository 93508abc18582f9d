"""The list of detectors, from which commands, assets, reports, alerts and the change sensor are all derived."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from custodian_dagster.model.findings import Finding
from custodian_dagster.model.labels import Owned

if TYPE_CHECKING:
    from custodian_dagster.detection.detector import Detector, FindingKind

DETECTORS = (
    "sweep",
    "freshness",
    "volume",
    "schema",
    "drift",
    "pipelines",
    "metrics",
)
"""The packages beside this file, in the order in which they are shown. Names alone, so that `--help` loads none."""


@cache
def all_detectors() -> "dict[str, Detector[Any]]":
    return {name: import_module(f"{__package__}.{name}.detector").DETECTOR for name in DETECTORS}


def ownership() -> dict[str, Owned]:
    return {name: detector.owns for name, detector in all_detectors().items()}


def kind_of(finding: Finding) -> "FindingKind":
    return all_detectors()[finding.detector].kind_of(finding)
