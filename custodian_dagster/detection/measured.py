"""The newest row of each table, which freshness measures and the sweep reads."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from custodian_dagster.model.times import is_ahead
from custodian_dagster.storage.state import StateStore

_KEY = "newest_rows"
_Measurements = dict[str, tuple[datetime, datetime]]
# After this long, the table may have been loaded again unseen.
_TRUSTED_FOR = timedelta(days=3)


def with_newest_rows(state: StateStore, newest: Mapping[str, datetime], as_of: datetime) -> dict[str, object]:
    """The state to keep: by urn, the time of the newest row in the data. An older measurement changes nothing."""
    stored: _Measurements = state.read(_KEY, _Measurements) or {}
    known = _trusted(stored, as_of)
    fresh = {urn: (as_of, time) for urn, time in newest.items() if urn not in known or known[urn][0] <= as_of}
    return {_KEY: known | fresh} if fresh or known != stored else {}


def newest_rows(state: StateStore, as_of: datetime) -> dict[str, datetime]:
    known: _Measurements = state.read(_KEY, _Measurements) or {}
    return {urn: time for urn, (_, time) in _trusted(known, as_of).items()}


def _trusted(known: _Measurements, as_of: datetime) -> _Measurements:
    now = max(as_of, datetime.now(UTC))
    return {urn: each for urn, each in known.items() if as_of - each[0] <= _TRUSTED_FOR and not is_ahead(each[0], now)}
