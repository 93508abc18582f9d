"""Gathering the time columns and keys that the team has already declared."""

from dataclasses import dataclass

from custodian_dagster.catalog.protocol import CatalogReader
from custodian_dagster.detectors.freshness.measure.declarations import read_declarations
from custodian_dagster.detectors.freshness.model.verdicts import ColumnClock
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.rules.monitors import find_monitors, with_known_key
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.time_spec import TimeSpec
from custodian_dagster.settings import Settings


@dataclass(frozen=True)
class Monitors:
    by_table: dict[str, Monitor]
    unmatched: list[str]
    """Rules that fit no table."""
    are_all: bool
    """Whether there can be no others that a gap hides."""


def read_monitors(estate: Estate, settings: Settings) -> Monitors:
    if not (settings.volume or settings.volume_options.by_default):
        return Monitors({}, [], estate.coverage.complete)
    declared, problem = read_declarations(estate, settings)
    drift_clocks = [
        (rule.match, ColumnClock(rule.time_column, TimeSpec(rule.timezone, rule.unit, rule.format)))
        for rule in settings.drift
        if rule.time_column and not rule.has_own_source
    ]
    found, unmatched = find_monitors(estate, settings.volume, settings.volume_options, declared.tables, drift_clocks)
    return Monitors(found, unmatched, estate.coverage.complete and not problem)


def with_known_keys(monitors: dict[str, Monitor], estate: Estate, catalog: CatalogReader) -> dict[str, Monitor]:
    if not any(monitor.takes_known_key for monitor in monitors.values()):
        return monitors
    # It loads sqlglot, which a run that counts nothing is spared.
    from custodian_dagster.detection.keys import tested_keys

    tested = tested_keys(catalog)
    return {urn: with_known_key(monitor, estate, tested) for urn, monitor in monitors.items()}
