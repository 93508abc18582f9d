"""`latest_census`: the last whole census, and one small file with the entities that were read again since."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from custodian_dagster.model.estate import Coverage, Estate
from custodian_dagster.model.merging import changes_of, merged
from custodian_dagster.model.times import is_ahead
from custodian_dagster.storage.files import Location, StorageError
from custodian_dagster.storage.layout import Results
from custodian_dagster.storage.results import load_header, load_result, save_result


@dataclass(frozen=True)
class CensusHeader:
    observed_at: datetime
    coverage: Coverage = field(default_factory=Coverage)
    source: str = ""
    log_offset: str | None = None
    """Absent from a census of the first release."""


def census_header(path: Location | None) -> CensusHeader | None:
    """None also where the file is damaged, since the next census replaces it."""
    try:
        return load_header(path, CensusHeader) if path else None
    except StorageError:
        return None


def save_census(path: Location, census: Estate) -> None:
    """Of a merged census, only the changes."""
    save_result(path, changes_of(census) if census.coverage.merged else census)


def load_latest(results: Results, **part: Any) -> Estate | None:
    """None if no whole census is stored. `part` are the arguments of `load_result` that choose rows and fields."""
    whole = _load_whole(results, **part)
    return whole and with_later_changes(results, whole, **part)


def with_later_changes(results: Results, whole: Estate, **part: Any) -> Estate:
    header = census_header(results.changes)
    if header is None or header.observed_at <= whole.observed_at or is_ahead(header.observed_at):
        return whole
    changes: Estate | None = load_result(results.changes, Estate, **part)
    return _joined(whole, changes) if changes and changes.source == whole.source else whole


def with_unchanged(results: Results, changes: Estate) -> Estate:
    """A merged census again, from what `save_census` kept of it."""
    if (whole := _load_whole(results)) is None:
        raise StorageError("The census that these changes were merged into is gone. Run the daily job.")
    return _joined(whole, changes)


def _load_whole(results: Results, **part: Any) -> Estate | None:
    path = results.latest(Results.CENSUS)
    return load_result(path, Estate, **part) if path else None


def _joined(whole: Estate, changes: Estate) -> Estate:
    """What was read while the whole census was being taken may be newer than its row, and so stays."""
    assert changes.coverage.merged
    later = {urn: time for urn, time in changes.coverage.merged.read_at.items() if time > whole.observed_at}
    estate = merged(whole, changes.rows, later, max(whole.observed_at, changes.observed_at))
    assert estate.coverage.merged
    note = replace(estate.coverage.merged, affected=changes.coverage.merged.affected)
    return replace(estate, coverage=replace(estate.coverage, merged=note))
