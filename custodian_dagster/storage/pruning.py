"""Deleting old results. It never looks into `state/`, and touches only names that Custodian gives."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path, PurePosixPath

from custodian_dagster.model.times import day
from custodian_dagster.settings import Settings
from custodian_dagster.storage.files import Location, delete_file, files_under, location
from custodian_dagster.storage.layout import DAY_FILE, has_come
from custodian_dagster.storage.s3 import S3Path

_DAY = r"\d{4}-\d\d-\d\d"
_RUN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REPORT = re.compile(_DAY + r"T\d{6}Z-[0-9a-f]{8}")
_DIGESTS = re.compile(_DAY)
_RECEIPT = re.compile(_DAY + r"T[\d-]+\.parquet")
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")


def prune(settings: Settings, now: datetime) -> dict[str, int]:
    """Gives the number of files deleted, by kind."""
    keep, results = settings.deployment.retention, location(settings.storage_url)
    if not keep.enabled:
        return {}
    # However short the setting, a run that is still under way keeps its files.
    in_use_since = now - max(keep.runs, settings.deployment.max_runtime)
    reports, digests = location(settings.storage_root) / "reports", settings.home / "digests"
    return {
        "partitions": _delete(results / "assets", _old_days(results / "assets", now, keep.partitions, in_use_since)),
        "runs": _delete_old(results / "runs", _RUN, in_use_since),
        "receipts": _delete_old(results / "receipts", _RECEIPT, now - keep.receipts),
        "reports": _delete_old(reports, _REPORT, now - keep.reports, spare_latest=True)
        + _delete_old(digests, _DIGESTS, now - keep.reports),
    }


def _old_days(assets: Location, now: datetime, kept_for: timedelta, in_use_since: datetime) -> Iterator[str]:
    """Each asset's latest day stays, since later runs build on it, and so does a backfill while it is new."""
    days: dict[str, dict[str, datetime]] = defaultdict(dict)
    for path, written in files_under(assets).items():
        asset, _, name = path.rpartition("/")
        if DAY_FILE.fullmatch(name) and has_come(name, now):
            days[asset][name] = written
        elif _DRAFT.fullmatch(name) and written < in_use_since:
            yield path
    first_kept = day(now - kept_for)
    for asset, files in days.items():
        yield from (
            f"{asset}/{name}" for name in sorted(files)[:-1] if name < first_kept and files[name] < in_use_since
        )


def _delete_old(folder: Location, ours: re.Pattern[str], before: datetime, *, spare_latest: bool = False) -> int:
    """An entry of the folder goes whole, once all of its files are old."""
    entries: dict[str, dict[str, datetime]] = defaultdict(dict)
    for path, written in files_under(folder).items():
        if ours.fullmatch(entry := path.partition("/")[0]):
            entries[entry][path] = written
    if spare_latest and entries:
        del entries[max(entries)]
    return _delete(folder, (path for files in entries.values() if max(files.values()) < before for path in files))


def _delete(folder: Location, paths: Iterator[str]) -> int:
    doomed = list(paths)
    for path in doomed:
        delete_file(folder / path)
    if isinstance(folder, Path | S3Path):
        for emptied in sorted({each for path in doomed for each in PurePosixPath(path).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (folder / str(emptied)).rmdir()
    return len(doomed)
