"""From the time when labels were listed in one place, and detectors wrote their own state."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum

from custodian_dagster.detection import collect
from custodian_dagster.detection.detector import keep_state
from custodian_dagster.detection.measured import with_newest_rows
from custodian_dagster.detectors.registry import ownership
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Judgement
from custodian_dagster.model.labels import IMPACT
from custodian_dagster.storage.state import StateStore


def _members(urns: Iterable[str]) -> dict[str, str]:
    return {urn.rpartition(".")[2].upper(): urn for urn in urns}


OWNED = ownership()
Tag = StrEnum("Tag", _members(urn for each in (*OWNED.values(), IMPACT) for urn in each.tags))  # type: ignore[misc]
Property = StrEnum("Property", _members(urn for each in OWNED.values() for urn in each.properties))  # type: ignore[misc]


def collect_findings(judgements: Iterable[Judgement], estate: Estate, started_at: datetime) -> Findings:
    return collect.collect_findings(judgements, estate, started_at, OWNED)


def remember_newest_rows(state: StateStore, newest: Mapping[str, datetime], as_of: datetime) -> None:
    keep_state(state, with_newest_rows(state, newest, as_of))
