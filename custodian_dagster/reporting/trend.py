"""Open causes, recoveries and retired storage by week, from each detector's stored partitions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import NamedTuple

from custodian_dagster.detection.recent_decisions import RecentDecision, decisions_since
from custodian_dagster.detectors.registry import all_detectors
from custodian_dagster.detectors.sweep.model.gain import Gain, Total, total
from custodian_dagster.model.closings import Ending
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Findings, Judgement, Severity
from custodian_dagster.model.retirement import Notice
from custodian_dagster.storage.files import Location, StorageError, files_under
from custodian_dagster.storage.layout import DAY_FILE, Results
from custodian_dagster.storage.results import load_header
from custodian_dagster.storage.state import StateStore

WEEKS = 12
_FOLDED = "findings"


@dataclass(frozen=True, slots=True)
class Week:
    start: date
    """A Monday."""
    days: int
    """How many of its days have a stored result. With none, nothing is known of it."""
    open_causes: int = 0
    """On the last of those days."""
    new_causes: int = 0
    recoveries: tuple[int, ...] = ()
    """For each measured recovery, the days since its cause was first found."""
    retired: Total | None = None
    """Less what was restored. None if the sweep did not run."""


class _Cause(NamedTuple):
    urn: str | None
    cause: str
    since: date
    has_incident: bool


@dataclass(frozen=True)
class _Day:
    """What the trend needs of one partition."""

    day: date
    written: datetime
    as_of: datetime | None = None
    open: Mapping[str, _Cause] = field(default_factory=dict)
    recovered: Mapping[str, int] = field(default_factory=dict)
    symptoms: frozenset[str] = frozenset()
    retired: Total | None = None
    """In all, up to this day."""
    retired_before: Total = Total()  # noqa: RUF009
    """The part of that which was approved before this week."""


@dataclass(frozen=True)
class _Header:
    judgement: Judgement | None = None
    judgements: tuple[Judgement, ...] = ()
    gain: Gain | None = None
    retirements: tuple[Notice, ...] | None = None


def weekly_trend(storage_url: str, estate: Estate, findings: Findings, today: date) -> list[Week]:
    """The oldest first. Empty until two days are stored."""
    assets = Results(storage_url).root / "assets"
    stored = (_partitions(assets / each.asset, today) for each in all_detectors().values())
    if len(days := {each.day for partitions in stored for each in partitions}) < 2:
        return []
    digest = partial(_digest, estate, decisions_since(StateStore(storage_url), datetime.min.replace(tzinfo=UTC)))
    histories = [_history(storage_url, each.asset, today, digest) for each in all_detectors().values()]
    folded = {each.day: each.symptoms for each in _history(storage_url, _FOLDED, today, digest)}
    folded[today] = folded.get(today, frozenset()) | _symptoms(findings.judgements)

    def symptoms_on(day: date) -> frozenset[str]:
        # A run of only some detectors stores no folded findings, so the next run that did speaks for it too.
        return folded.get(day, frozenset()) | folded[min((each for each in folded if each > day), default=today)]

    starts = [_monday(today) - timedelta(weeks=back) for back in reversed(range(WEEKS))]
    return [_week(start, histories, symptoms_on) for start in starts if start >= _monday(min(days))]


def _monday(day: date) -> date:
    return day - timedelta(days=day.weekday())


def _week(start: date, histories: Sequence[Sequence[_Day]], symptoms_on: Callable[[date], frozenset[str]]) -> Week:
    days, still_open, new, retired = set(), 0, 0, None
    recoveries: list[int] = []
    for history in histories:
        so_far = [each for each in history if _monday(each.day) <= start]
        within = [(at, each) for at, each in enumerate(so_far) if each.day >= start]
        # What a detector did not look at this week stays open.
        still_open += len(so_far[-1].open.keys() - symptoms_on(so_far[-1].day)) if so_far else 0
        for at, each in within:
            days.add(each.day)
            new += len({key for key, it in each.open.items() if it.since == each.day} - symptoms_on(each.day))
            recoveries += (took for key, took in each.recovered.items() if key not in symptoms_on(so_far[at - 1].day))
        if within and (after := so_far[-1].retired):
            at, first = within[0]
            before = (so_far[at - 1].retired if at else None) or first.retired_before
            retired = Total(*(now - then for now, then in zip(after, before, strict=True)))
    return Week(start, len(days), still_open, new, tuple(recoveries), retired) if days else Week(start, 0)


def _history(
    storage_url: str, asset: str, today: date, digest: Callable[[_Header, _Day, _Day | None], _Day]
) -> list[_Day]:
    """A large estate's partitions are slow to read, so the digest of each is kept until its file changes."""
    cache, folder = StateStore(f"{storage_url}/cache"), Results(storage_url).root / "assets" / asset
    known: list[_Day] = []
    with suppress(StorageError):
        known = cache.read(f"trend/{asset}", list[_Day]) or []
    unchanged = {(each.day, each.written): each for each in known}
    history: list[_Day] = []
    for stamp in _partitions(folder, today):
        if (stamp.day, stamp.written) in unchanged:
            history.append(unchanged[stamp.day, stamp.written])
            continue
        # A damaged partition is a day without a result.
        with suppress(StorageError):
            if header := load_header(folder / f"{stamp.day}.parquet", _Header):
                history.append(digest(header, stamp, history[-1] if history else None))
                unchanged = {}
    if history != known:
        cache.write(f"trend/{asset}", history)
    return history


def _partitions(folder: Location, today: date) -> Iterator[_Day]:
    # The week before the first shows what was already open.
    first = _monday(today) - timedelta(weeks=WEEKS)
    for name, written in sorted(files_under(folder).items()):
        if DAY_FILE.fullmatch(name) and str(first) <= name[:10] <= str(today):
            yield _Day(date.fromisoformat(name[:10]), written)


def _symptoms(judgements: Sequence[Judgement]) -> frozenset[str]:
    """One that this run could not measure is listed only by its root."""
    found = [symptom for each in judgements for symptom in each.symptoms]
    found += (symptom for each in judgements for root in each.findings for symptom in root.symptoms)
    return frozenset(symptom.incident_urn for symptom in found)


def _digest(
    estate: Estate, decisions: Sequence[RecentDecision], header: _Header, stamp: _Day, before: _Day | None
) -> _Day:
    if (judgement := header.judgement) is None:
        return _Day(stamp.day, stamp.written, symptoms=_symptoms(header.judgements))
    earlier, since = (before.open, before.as_of) if before else ({}, None)
    still_open, recovered = {}, {}
    for each in judgement.findings:
        if each.severity is not Severity.INFO:
            began = earlier[each.incident_urn].since if each.incident_urn in earlier else stamp.day
            still_open[each.incident_urn] = _Cause(each.urn, each.cause, began, bool(each.incident_type))
    decided = {
        urn
        for each in decisions
        if since and since < each.at <= judgement.as_of and judgement.detector in each.detectors and not each.is_snooze
        for urn in each.urns
    }
    for key, cause in earlier.items():
        if key in still_open or cause.urn in decided:
            continue
        closing = judgement.closing(cause.urn, cause.cause) if cause.urn else judgement.closings.get(cause.cause)
        if closing and closing.kind is Ending.RECOVERED:
            recovered[key] = (stamp.day - cause.since).days
        elif not closing and cause.has_incident and estate.lineage.is_live(cause.urn or ""):
            still_open[key] = cause
    return _Day(
        stamp.day, stamp.written, judgement.as_of, still_open, recovered, frozenset(), *_retired(header, stamp.day)
    )


def _retired(header: _Header, day: date) -> tuple[Total | None, Total]:
    if header.retirements is None:
        return None, Total()
    # The first release stored only the notices.
    in_all = header.gain.retired if header.gain else total(each.size_bytes for each in header.retirements)
    lately = total(each.size_bytes for each in header.retirements if each.approved_at.date() >= _monday(day))
    return in_all, Total(*(max(whole - part, 0) for whole, part in zip(in_all, lately, strict=True)))
