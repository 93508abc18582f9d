"""Which anomalies only follow from one upstream."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from custodian_dagster.detectors.volume.model.baselines import Episode
from custodian_dagster.detectors.volume.model.verdicts import Fault
from custodian_dagster.model.lineage import Lineage, strongly_connected
from custodian_dagster.model.reach import Ancestry

# Zones, and loads that run a day apart, put one fault on neighbouring days.
_SLACK = timedelta(days=1)
_MORE_LOST_BELOW = 0.4


def find_roots(
    episodes: Mapping[str, Episode], wrong_days: Mapping[str, Sequence[Fault]], lineage: Lineage
) -> dict[str, str]:
    """By echo, the table where it began. Tables that feed each other are echoes of the first by name.

    A table that is built later, or judged sooner, can show a fault while the one that it copies has no anomaly open.
    """
    ancestry = Ancestry(lineage)
    unreported = {urn: faults for urn, faults in wrong_days.items() if faults and urn not in episodes}
    roots: dict[str, str] = {}
    for circle in map(set, strongly_connected(episodes, ancestry.parents)):
        for urn in sorted(filter(episodes.__contains__, circle)):
            above = (other for other, _ in ancestry.above(urn) if other not in circle or other < urn)
            causes = (other for other in above if other in episodes and _explains(episodes[other], episodes[urn]))
            if cause := next(causes, None):
                roots[urn] = roots.get(cause, cause)
            elif unreported:
                above = (other for other, _ in ancestry.above(urn) if other in unreported)
                if copied := [other for other in above if _has_the_same_days(unreported[other], episodes[urn])]:
                    roots[urn] = copied[-1]
    return roots


def _has_the_same_days(faults: Sequence[Fault], child: Episode) -> bool:
    days = {fault.day for fault in faults if _is_like(fault, child.fault)}
    return {child.since, child.last} <= days


def _explains(parent: Episode, child: Episode) -> bool:
    return parent.since - _SLACK <= child.since <= parent.last + _SLACK and _is_like(parent.fault, child.fault)


def _is_like(parent: Fault, child: Fault) -> bool:
    """Wrong in the same direction. A parent that lacks one small store does not empty its child."""
    if parent.anomaly.is_shortfall != child.anomaly.is_shortfall:
        return False
    return not child.anomaly.is_shortfall or child.share_lost <= parent.share_lost + _MORE_LOST_BELOW
