"""What `custodian status` takes from a result."""

from collections.abc import Iterator

from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult, State
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.looks import Look, Seen, Weight
from custodian_dagster.settings import Settings

_SEEN = {State.FRESH: Seen.PASSED, State.STALE: Seen.FAILED, State.UNMEASURED: Seen.UNKNOWN}


def looks(result: FreshnessResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    for row in result.rows:
        if row.urn and row.state in _SEEN:
            state = "" if row.state is State.UNMEASURED else f"{row.state.lower()}, "
            root = row.root if row.state is State.STALE else None
            yield Look(row.urn, _SEEN[row.state], f"{state}{row.evidence}", Weight.ESSENTIAL, root)
