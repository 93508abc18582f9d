"""Which anomalies only follow from one upstream."""

from collections.abc import Mapping
from datetime import timedelta

from custodian_dagster.detectors.volume.model.baselines import Episode
from custodian_dagster.model.lineage import Lineage

# Zones, and loads that run a day apart, put one fault on neighbouring days.
_SLACK = timedelta(days=1)
_MORE_LOST_BELOW = 0.4


def find_roots(episodes: Mapping[str, Episode], lineage: Lineage) -> dict[str, str]:
    """By echo, the table where it began. Tables that feed each other are echoes of the first by name."""
    above = {urn: lineage.upstream(urn) for urn in episodes}
    causes = {
        urn: [
            other
            for other in episodes
            if other in above[urn] and _explains(episodes[other], episode) and (urn not in above[other] or other < urn)
        ]
        for urn, episode in episodes.items()
    }
    roots = {}
    for urn in episodes:
        root = urn
        while causes[root]:
            child = root
            root = min(causes[child], key=lambda other: (bool(causes[other]), above[child][other], other))
        if root != urn:
            roots[urn] = root
    return roots


def _explains(parent: Episode, child: Episode) -> bool:
    """The same way, at the same time. A parent that lacks one small store does not empty its child."""
    if parent.fault.anomaly.is_shortfall != child.fault.anomaly.is_shortfall:
        return False
    if not parent.since - _SLACK <= child.since <= parent.last + _SLACK:
        return False
    return not child.fault.anomaly.is_shortfall or child.fault.share_lost <= parent.fault.share_lost + _MORE_LOST_BELOW
