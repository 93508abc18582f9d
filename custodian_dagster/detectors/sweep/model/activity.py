"""What is remembered of a table's reads and writes, since DataHub forgets both after 30 days."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from custodian_dagster.model.entity import UsageBucket
from custodian_dagster.model.times import day, latest

# A change of the clocks, where usage is counted by local days.
_SEAM = timedelta(hours=1)


_Times = tuple[datetime, datetime]


class Span(NamedTuple):
    start: datetime
    end: datetime

    @property
    def when(self) -> str:
        """Of a read within it. A usage row goes by its first day, and two readings of a counter by both."""
        is_row = not (self.end - self.start) % timedelta(days=1)
        first, last = day(self.start), day(self.end)
        return f"on {first}" if is_row or first == last else f"between {first} and {last}"


class Activity(NamedTuple):
    last_read: Span | None = None
    """The last usage bucket that held a query."""
    quiet: Span | None = None
    """The latest time after that in which usage was measured and was zero. It bridges short gaps."""
    last_write: datetime | None = None
    resumed_at: datetime | None = None
    """Where the last gap that `quiet` bridges ends."""


NO_ACTIVITY = Activity()


def observed_activity(buckets: Iterable[UsageBucket], last_write: datetime | None, gap: timedelta) -> Activity:
    measured = [bucket for bucket in buckets if bucket.queries is not None]
    reads = [Span(bucket.start, bucket.end) for bucket in measured if bucket.queries]
    quiet: list[_Times] = [(bucket.start, bucket.end) for bucket in measured if not bucket.queries]
    return _combine(reads, quiet, quiet, last_write, gap)


def merge_activity(parts: Iterable[Activity | None], gap: timedelta) -> Activity:
    known = [*filter(None, parts)]
    if not known or known.count(known[0]) == len(known):
        return known[0] if known else NO_ACTIVITY
    reads = [part.last_read for part in known if part.last_read]
    quiet = [part.quiet for part in known if part.quiet]
    gapless = [Span(part.resumed_at or part.quiet.start, part.quiet.end) for part in known if part.quiet]
    return _combine(reads, quiet, gapless, latest(*(part.last_write for part in known)), gap)


def shared_activity(tables: Sequence[Activity]) -> Activity:
    """Of separate tables: a read of any counts, and they are quiet only while every one was measured."""
    if len(tables) == 1:
        return tables[0]
    spans = [table.quiet for table in tables if table.quiet]
    quiet = None
    if len(spans) == len(tables):
        start, end = max(span.start for span in spans), min(span.end for span in spans)
        quiet = Span(start, end) if start < end else None
    last_read = _last([table.last_read for table in tables if table.last_read])
    last_write = latest(*(table.last_write for table in tables))
    return Activity(last_read, quiet, last_write, latest(*(table.resumed_at for table in tables)) if quiet else None)


def _last(reads: list[Span]) -> Span | None:
    return max(reads, key=lambda span: span.end, default=None)


def _latest_run(spans: Sequence[_Times], gap: timedelta) -> Span | None:
    if not spans:
        return None
    (start, end), *later = sorted(spans)
    for next_start, next_end in later:
        if next_start - end > gap:
            start, end = next_start, next_end
        elif next_end > end:
            end = next_end
    return Span(start, end)


def _combine(
    reads: list[Span], quiet: Sequence[_Times], gapless: Sequence[_Times], last_write: datetime | None, gap: timedelta
) -> Activity:
    last_read, run, whole = _last(reads), _latest_run(quiet, gap), _latest_run(gapless, _SEAM)
    if run and last_read:
        run = Span(max(run.start, last_read.end), run.end) if run.end > last_read.end else None
    return Activity(last_read, run, last_write, whole.start if run and whole and whole.start > run.start else None)
