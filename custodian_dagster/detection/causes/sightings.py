"""The faults that stand, whichever run found them. Detectors run apart, and a cause must outlive its run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from custodian_dagster.model.damage import Damage
from custodian_dagster.model.findings import Finding, Judgement
from custodian_dagster.model.times import is_ahead

STATE_KEY = "open_faults"


@dataclass(frozen=True, slots=True)
class Sighting:
    finding: Finding
    first_seen: datetime
    last_seen: datetime
    """Both are times that were judged."""
    looked_at: datetime
    """When the last run that found it began, on the real clock."""
    clear_at: datetime | None = None
    """The last time that its detector judged without finding it."""
    root: str | None = None
    """The incident urn of what explains it."""

    @property
    def damage(self) -> Damage:
        assert self.finding.damage is not None
        return self.finding.damage

    @property
    def urn(self) -> str:
        return self.finding.urn or ""

    @property
    def since(self) -> datetime | None:
        """Another tool's clock may be ahead of the time that is judged."""
        since = self.damage.since or self.clear_at
        return since and min(since, self.first_seen)

    @property
    def by(self) -> datetime:
        return min(self.damage.by or self.first_seen, self.first_seen)


@dataclass(frozen=True)
class OpenFaults:
    sightings: Mapping[str, Sighting] = field(default_factory=dict)
    """By incident urn."""
    judged_at: Mapping[str, datetime] = field(default_factory=dict)
    """By detector."""
    mended: Mapping[str, Sighting] = field(default_factory=dict)
    """Causes that are over, while a symptom of theirs waits to be tried again."""

    def trusted(self, now: datetime) -> "OpenFaults":
        """Without what only a clock that was ahead has seen, and with no time that has not come."""
        sightings = {
            key: replace(each, last_seen=now, looked_at=now) if is_ahead(each.last_seen, now) else each
            for key, each in self.sightings.items()
            if not is_ahead(each.first_seen, now)
        }
        judged_at = {detector: time for detector, time in self.judged_at.items() if not is_ahead(time, now)}
        mended = {key: each for key, each in self.mended.items() if not is_ahead(each.last_seen, now)}
        return OpenFaults(sightings, judged_at, mended)

    def is_ahead_of(self, judgement: Judgement, now: datetime) -> bool:
        """A time in the future came from a wrong clock, and counts for nothing."""
        return judgement.as_of < self.judged_at.get(judgement.detector, judgement.as_of) <= now

    def with_judgements(self, judgements: Iterable[Judgement], now: datetime) -> "OpenFaults":
        """Only what was judged changes."""
        sightings, judged_at = dict(self.sightings), dict(self.judged_at)
        for judgement in judgements:
            found = {each.incident_urn: each for each in judgement.findings if each.damage and each.urn}
            for key, known in self.sightings.items():
                if known.finding.detector == judgement.detector and key not in found and _is_over(known, judgement):
                    del sightings[key]
            as_of, looked_at = judgement.as_of, judgement.started_at or now
            for key, finding in found.items():
                first = Sighting(finding, as_of, as_of, looked_at, judged_at.get(judgement.detector))
                sightings[key] = replace(
                    sightings.get(key, first), finding=finding, last_seen=as_of, looked_at=looked_at
                )
            judged_at[judgement.detector] = as_of
        return replace(self, sightings=sightings, judged_at=judged_at)


def _is_over(known: Sighting, judgement: Judgement) -> bool:
    if not known.finding.incident_type:
        return known.urn in judgement.judged
    return judgement.closing(known.urn, known.finding.cause) is not None
