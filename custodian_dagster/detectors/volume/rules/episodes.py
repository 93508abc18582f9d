"""Ends of an anomaly that no count shows, and that are therefore no recovery."""

from dataclasses import replace
from datetime import date

from custodian_dagster.detectors.volume.model.baselines import Baseline, Episode
from custodian_dagster.detectors.volume.model.monitors import Query
from custodian_dagster.detectors.volume.model.verdicts import Anomaly
from custodian_dagster.model.closings import Ending


def no_longer_counted(episode: Episode | None, query: Query) -> str | None:
    """What the episode was found in, if the query has since lost it."""
    if episode is None:
        return None
    if episode.fault.anomaly is Anomaly.DUPLICATE_KEYS and not query.key:
        return "its key is no longer declared"
    by = {column.casefold() for column in query.by}
    if any(part.name.partition("=")[0].casefold() not in by for part in episode.fault.segments):
        return "its rows are no longer counted by that segment"
    return "its rows are no longer counted by day" if episode.bands and not query.time_column else None


def ended(baseline: Baseline, kind: Ending, reason: str) -> Baseline:
    return replace(baseline, episode=None, closing_reason=f"{reason}.", ending=kind)


def without_future(baseline: Baseline, today: date) -> Baseline:
    """A clock that was ahead has judged days that have not ended."""
    baseline = replace(baseline, unrepaired=tuple(day for day in baseline.unrepaired if day < today))
    if (episode := baseline.episode) is None or episode.last < today:
        return baseline
    if episode.since < today:
        return replace(baseline, episode=replace(episode, last=episode.since))
    return ended(baseline, Ending.OTHER, f"a clock that was ahead raised it for {episode.since}, which is not over")
