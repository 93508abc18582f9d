"""Which anomalies only follow from one upstream."""

from collections.abc import Mapping
from datetime import timedelta

from custodian_dagster.detectors.volume.model.baselines import Episode
from custodian_dagster.model.lineage import Lineage, strongly_connected
from custodian_dagster.model.reach import Ancestry

# Zones, and loads that run a day apart, put one fault on neighbouring days.
_SLACK = timedelta(days=1)
_MORE_LOST_BELOW = 0.4


def find_roots(episodes: Mapping[str, Episode], lineage: Lineage) -> dict[str, str]:
    """By echo, the table where it began. Tables that feed each other are echoes of the first by name."""
    ancestry = Ancestry(lineage)
    roots: dict[str, str] = {}
    for circle in map(set, strongly_connected(episodes, ancestry.parents)):
        for urn in sorted(filter(episodes.__contains__, circle)):
            above = (other for other, _ in ancestry.above(urn) if other not in circle or other < urn)
            causes = (other for other in above if other in episodes and _explains(episodes[other], episodes[urn]))
            if cause := next(causes, None):
                roots[urn] = roots.get(cause, cause)
    return roots


def _explains(parent: Episode, child: Episode) -> bool:
    """The same way, at the same time. A parent that lacks one small store does not empty its child."""
    if parent.fault.anomaly.is_shortfall != child.fault.anomaly.is_shortfall:
        return False
    if not parent.since - _SLACK <= child.since <= parent.last + _SLACK:
        return False
    return not child.fault.anomaly.is_shortfall or child.fault.share_lost <= parent.fault.share_lost + _MORE_LOST_BELOW
