"""The newest row of each table, which freshness measures and the sweep reads."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from custodian_dagster.storage.state import StateStore

_KEY = "newest_rows"
_Measurements = dict[str, tuple[datetime, datetime]]
# After this long, the table may have been loaded again unseen.
_TRUSTED_FOR = timedelta(days=3)


def with_newest_rows(state: StateStore, newest: Mapping[str, datetime], as_of: datetime) -> dict[str, object]:
    """The state to keep: by urn, the time of the newest row in the data. An older measurement changes nothing."""
    known: _Measurements = state.read(_KEY, _Measurements) or {}
    fresh = {urn: (as_of, time) for urn, time in newest.items() if urn not in known or known[urn][0] <= as_of}
    return {_KEY: known | fresh} if fresh else {}


def newest_rows(state: StateStore, as_of: datetime) -> dict[str, datetime]:
    known: _Measurements = state.read(_KEY, _Measurements) or {}
    return {urn: time for urn, (measured_at, time) in known.items() if as_of - measured_at <= _TRUSTED_FOR}
