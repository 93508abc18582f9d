"""What the last measurement of each table showed. Losing it makes no verdict less safe: the catalogue is asked too."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from custodian_dagster.detection.departures import departures
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.freshness.model.labels import FRESHNESS_EVIDENCE, STALE, STALE_UPSTREAM
from custodian_dagster.detectors.freshness.model.verdicts import Measurement, Reason, Sighting, State, Verdict
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.times import is_ahead

_KEY = "freshness/last_measured"


@dataclass(frozen=True, slots=True)
class _Last:
    as_of: datetime
    sighting: Sighting | None = None
    stale: Verdict | None = None


def _undated(last: _Last) -> _Last:
    """A wrong clock spoils the verdict, but not that there were rows."""
    return _Last(datetime.min.replace(tzinfo=UTC), last.sighting and replace(last.sighting, at=None))


class FreshnessMemory:
    def __init__(self, run: Run) -> None:
        self._run = run
        stored: dict[str, _Last] = run.state.read(_KEY, dict[str, _Last]) or {}
        self._last = {urn: _undated(last) if is_ahead(last.as_of, run.now) else last for urn, last in stored.items()}

    def sighting(self, table: list[Entity]) -> Sighting | None:
        """When the table last had rows: by our own measurement, our evidence on it, or the catalogue's profile."""
        if (last := self._last.get(table[0].urn)) and last.sighting:
            return last.sighting
        evidence = (str(text) for member in table for text in member.properties.get(FRESHNESS_EVIDENCE, ()))
        was_measured = any(text.startswith((State.FRESH, State.STALE)) for text in evidence)
        profiles = (Sighting(member.profiled_at, member.row_count) for member in table if member.row_count)
        return next(profiles, Sighting() if was_measured else None)

    def last_stale(self, table: list[Entity]) -> Verdict | None:
        if last := self._last.get(table[0].urn):
            return last.stale
        is_tagged = any(tag in (STALE, STALE_UPSTREAM) for member in table for tag in member.tags)
        return Verdict(State.STALE, Reason.TOO_OLD, "stale when it was last measured") if is_tagged else None

    def to_keep(self, measured: Mapping[str, tuple[Measurement, Verdict]], estate: Estate) -> dict[str, object]:
        as_of = self._run.as_of
        for urn, (measurement, verdict) in measured.items():
            last = self._last.get(urn, _Last(as_of))
            if as_of < last.as_of:
                continue
            if measurement.rows or measurement.older_than:
                last = replace(last, sighting=Sighting(as_of, measurement.rows or None, measurement.newest))
            stale = {State.STALE: verdict, State.FRESH: None}.get(verdict.state, last.stale)
            self._last[urn] = replace(last, as_of=as_of, stale=stale)
        departed = departures("freshness", self._last, estate, self._run)
        kept = {urn: last for urn, last in self._last.items() if urn not in departed.long_gone}
        return departed.keep | ({_KEY: kept} if measured or departed.long_gone else {})
