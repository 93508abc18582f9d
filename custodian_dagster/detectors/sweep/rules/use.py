"""Dated evidence of use: from two readings of a server's counters, or from an access log read piece by piece."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from custodian_dagster.detectors.sweep.model.activity import Span
from custodian_dagster.detectors.sweep.model.evidence import Use
from custodian_dagster.model.times import latest
from custodian_dagster.model.warehouse_statistics import Access, AccessLog, Count, Counters, OwnReads

# Runs that overlap store their readings out of order. One further ahead was taken on a wrong clock.
_OVERLAP = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Watched:
    """One table's counters when they were last compared, and what comparing has shown so far."""

    identity: str
    reads: int
    writes: int
    at: datetime
    quiet_since: datetime
    unwritten_since: datetime
    last_read: Span | None = None
    last_write: datetime | None = None
    undated: bool = False
    own_reads: int = 0
    """Custodian's since `at`, carried over a run that could not compare."""
    is_exact: bool = True
    """False if Custodian was reading the table at `at`, so that `reads` may hold a part of that."""

    @property
    def use(self) -> Use:
        quiet = Span(self.quiet_since, self.at) if self.quiet_since < self.at else None
        return Use(self.last_read, self.last_write, quiet, self.unwritten_since, self.undated)


@dataclass(frozen=True, slots=True)
class Reading:
    server: str
    reset: str
    at: datetime
    tables: dict[str, Watched]
    sessions: tuple[str, ...] = ()
    """Custodian's own sessions that it has taken in."""


def compare_counters(before: Reading | None, counters: Counters, own: OwnReads, now: datetime) -> Reading:
    """A rise that is not Custodian's is use. After anything that may have hidden one, the quiet time starts again."""
    if before and before.at > now + _OVERLAP:
        # Either clock may be the wrong one, so the next run counts no quiet time from this reading.
        return replace(compare_counters(None, counters, own, now), server="")
    now = max(now, before.at) if before else now
    known = before.tables if before else {}
    by_identity = {each.identity: each for each in known.values()}
    same_server = before is not None and before.server == counters.server
    pairs = ((by_identity.get(count.identity), count) for count in counters.tables.values())
    # Any one fall shows a reset, which may have taken the reads of tables whose counters stood at zero.
    has_fallen = any(old and (count.reads < old.reads or count.writes < old.writes) for old, count in pairs)
    is_whole = same_server and before is not None and before.reset == counters.reset and not has_fallen
    tables = {}
    for name, count in counters.tables.items():
        old, ours = by_identity.get(count.identity), own.reads.get(name, 0)
        fresh = Watched(count.identity, count.reads, count.writes, now, now, now, is_exact=name not in own.busy)
        if before is None or not same_server:
            tables[name] = _first_sight(fresh, count, known.get(name), name in own.busy or name in own.lost, ours)
        elif old and is_whole and name in own.busy and name not in own.lost:
            tables[name] = replace(old, own_reads=old.own_reads + ours)
        else:
            base = old or _created(known.get(name), before.at)
            # A counter that fell in a declared reset has counted up from zero. One that only fell tells nothing.
            if before.reset != counters.reset and (count.reads < base.reads or count.writes < base.writes):
                base = replace(base, reads=0, writes=0)
            is_clear = name not in own.busy and name not in own.lost
            tables[name] = _compared(base, fresh, ours, is_clear, is_whole and old is not None)
    return Reading(counters.server, counters.reset, now, tables, own.sessions)


def _first_sight(fresh: Watched, count: Count, earlier: Watched | None, is_unclear: bool, ours: int) -> Watched:
    if earlier:
        return replace(fresh, last_read=earlier.last_read, last_write=earlier.last_write, undated=earlier.undated)
    # The time of the last scan may be that of ours.
    if count.last_read and not (ours or is_unclear):
        return replace(fresh, last_read=Span(count.last_read, count.last_read))
    return replace(fresh, undated=count.reads > ours)


def _created(namesake: Watched | None, since: datetime) -> Watched:
    """A table that is new, or was built again, began at zero after the last reading."""
    last_read, last_write = (namesake.last_read, namesake.last_write) if namesake else (None, None)
    return Watched("", 0, 0, since, since, since, last_read, last_write)


def _compared(old: Watched, fresh: Watched, ours: int, is_clear: bool, is_whole: bool) -> Watched:
    reads = fresh.reads - old.reads - old.own_reads - ours
    was_read, was_written = is_clear and reads > 0, fresh.writes > old.writes
    return replace(
        fresh,
        quiet_since=old.quiet_since if is_whole and is_clear and old.is_exact and reads == 0 else fresh.at,
        unwritten_since=old.unwritten_since if is_whole and not was_written else fresh.at,
        last_read=Span(old.at, fresh.at) if was_read else old.last_read,
        last_write=fresh.at if was_written else old.last_write,
        undated=old.undated,
    )


@dataclass(frozen=True, slots=True)
class Logged:
    """All that has been read of an access log, which may be more than the engine still keeps."""

    whole: Span
    tables: dict[str, Access]

    def use(self, name: str, is_logged: bool) -> Use:
        read, written = self.tables.get(name, Access(None, None))
        start = latest(self.whole.start, read) or self.whole.start
        quiet = Span(start, self.whole.end) if is_logged and start < self.whole.end else None
        return Use(
            Span(read, read) if read else None, written, quiet, latest(self.whole.start, written) if is_logged else None
        )


def extend_log(before: Logged | None, log: AccessLog, existing: Collection[str]) -> Logged:
    start = before.whole.start if before and log.kept_from <= before.whole.end else log.first_entry
    earlier, tables = before.tables if before else {}, {}
    # BigQuery logs a read of date shards under its wildcard, such as `events_*`.
    wildcards = {name[:-1]: access for name, access in log.tables.items() if name.endswith("*")}
    for name in existing:
        among = (access for prefix, access in wildcards.items() if name.startswith(prefix))
        if seen := [each for each in (earlier.get(name), log.tables.get(name), *among) if each]:
            tables[name] = Access(*(latest(*times) for times in zip(*seen, strict=True)))
    return Logged(Span(start, log.whole_until), tables)


def shared_use(parts: Sequence[Use]) -> Use:
    """Of a table on several servers, or in several partitions: quiet only while every one was."""
    if len(parts) == 1:
        return parts[0]
    spans = [part.quiet for part in parts if part.quiet]
    quiet = Span(max(each.start for each in spans), min(each.end for each in spans)) if spans else None
    unwritten = [part.unwritten_since for part in parts]
    return Use(
        max((part.last_read for part in parts if part.last_read), key=lambda span: span.end, default=None),
        latest(*(part.last_write for part in parts)),
        quiet if quiet and len(spans) == len(parts) and quiet.start < quiet.end else None,
        latest(*unwritten) if all(unwritten) else None,
        any(part.undated for part in parts),
    )
