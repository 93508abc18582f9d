"""Older never overwrites newer: each detector remembers the latest result that it wrote."""

from dataclasses import dataclass
from datetime import UTC, datetime

from custodian_dagster.model.text import moment
from custodian_dagster.model.times import CLOCK_SKEW, is_ahead, latest
from custodian_dagster.storage.state import StateStore


@dataclass(frozen=True, slots=True)
class _Watermark:
    as_of: datetime | None = None
    started_at: datetime | None = None


def why_behind(state: StateStore, detector: str, as_of: datetime, started_at: datetime) -> str | None:
    """Why a result may not be written, or None if it may."""
    mark = _trusted(_read(state, detector), started_at)
    if mark.as_of and as_of < mark.as_of:
        return f"results as of {moment(mark.as_of)} are already written, and these are as of {moment(as_of)}"
    if mark.started_at and started_at < mark.started_at:
        return f"a later run or a person's decision was written at {moment(mark.started_at)}, after this run began"
    return None


def advance(state: StateStore, detector: str, started_at: datetime, as_of: datetime | None = None) -> None:
    """A person's decision gives no `as_of`: it only stops the runs that began before it."""
    mark = _trusted(_read(state, detector), started_at)
    state.write(f"watermarks/{detector}", _Watermark(latest(mark.as_of, as_of), latest(mark.started_at, started_at)))


def has_written(state: StateStore, detector: str) -> bool:
    """Whether the local state knows of a writing run of the detector."""
    return _read(state, detector).as_of is not None


def _trusted(mark: _Watermark, started_at: datetime) -> _Watermark:
    """Where a clock that was ahead has hidden the true mark, only a result about the present may be written."""
    present = min(started_at, datetime.now(UTC)) - CLOCK_SKEW
    return _Watermark(
        present if is_ahead(mark.as_of) else mark.as_of, None if is_ahead(mark.started_at) else mark.started_at
    )


def _read(state: StateStore, detector: str) -> _Watermark:
    return state.read(f"watermarks/{detector}", _Watermark) or _Watermark()
