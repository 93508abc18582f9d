"""What `custodian status` takes from a result."""

from collections.abc import Iterator

from custodian_dagster.detectors.freshness.model.verdicts import FreshnessResult, Reason, State
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.looks import Look, Seen, Weight
from custodian_dagster.settings import Settings

_SEEN = {State.FRESH: Seen.PASSED, State.STALE: Seen.FAILED}


def looks(result: FreshnessResult, estate: Estate, settings: Settings) -> Iterator[Look]:
    for row in result.rows:
        if row.urn and row.reason is not Reason.NO_PROMISE:
            state = f"{row.state.lower()}, " if row.state in _SEEN else ""
            root = row.root if row.state is State.STALE else None
            yield Look(row.urn, _SEEN.get(row.state, Seen.UNKNOWN), f"{state}{row.evidence}", Weight.ESSENTIAL, root)
