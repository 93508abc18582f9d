"""Whether a day's stored result may be replaced. The catalogue can be seen only as it is now."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from custodian_dagster.model.times import day, is_ahead
from custodian_dagster.storage.files import Location, StorageError, file_exists
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_header

# A run that was asked for just before midnight is still that day's.
MIDNIGHT_GRACE = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class _Judged:
    as_of: datetime


@dataclass(frozen=True, slots=True)
class _Times:
    observed_at: datetime | None = None
    judgement: _Judged | None = None


def is_history(results: Results, asset: str, date: str, started_at: datetime) -> bool:
    """Whether the day is over and has a result that was seen on it, or that a later day has followed."""
    if date >= day(started_at - MIDNIGHT_GRACE) or not file_exists(results.of_day(asset, date)):
        return False
    observed_at = _times(results.of_day(Results.CENSUS, date)).observed_at
    if observed_at and day(observed_at - MIDNIGHT_GRACE) <= date:
        return True
    latest = results.latest(Results.CENSUS)
    return latest is not None and latest.name[:10] > date


def holds_later(path: Location, as_of: datetime) -> bool:
    """Whether the stored result judged a later time."""
    stored = _times(path).judgement
    return stored is not None and stored.as_of > as_of and not is_ahead(stored.as_of)


def _times(path: Location) -> _Times:
    try:
        return load_header(path, _Times) or _Times()
    except StorageError:
        # Materializing it again is how a damaged file is mended.
        return _Times()
