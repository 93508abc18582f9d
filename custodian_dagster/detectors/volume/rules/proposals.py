"""Which columns are likely a table's key and its segments, and how often counting it would have alarmed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from custodian_dagster.detectors.volume.model.baselines import Baseline
from custodian_dagster.detectors.volume.model.counts import Counts
from custodian_dagster.detectors.volume.model.monitors import Monitor
from custodian_dagster.detectors.volume.model.verdicts import Anomaly, Fault
from custodian_dagster.detectors.volume.rules.expectation import WEEK
from custodian_dagster.detectors.volume.rules.faults import KEPT_SHARE, Days
from custodian_dagster.model.text import counted, some_of

_FEWEST_ROWS_FOR_A_KEY = 30
_MOST_PROPOSED_SEGMENTS = 100
_LAYER = r"^(raw|src|stg|base|int|fct|fact|dim|mart)_+(\w+__)?"
_IDENTIFIER = r"(^|_)(id|key|pk|sk|uuid|guid)$"
_SEGMENT = (
    r"(^|_)(store|shop|branch|site|location|region|country|market|city|tenant|source|feed|channel|platform|warehouse"
    r"|depot|plant|supplier|vendor|carrier|partner|provider|brand|station|origin)(_(id|key|code|name))?$"
)
# Their values would appear in alerts.
_PERSONAL = r"user|customer|client|person|patient|member|employee|driver|author|owner|account|session|device"


@dataclass(frozen=True, slots=True)
class VolumeProposal:
    urn: str
    match: str
    time_column: str | None
    fired: str
    """How often it would have."""
    key: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    is_enabled: bool = True
    is_still_loading: bool = False
    notes: tuple[str, ...] = ()

    @property
    def counted_by(self) -> str:
        return "no: too uneven" if not self.is_enabled else f"by {self.time_column}" if self.time_column else "in all"

    @property
    def rule(self) -> dict[str, str | bool | Sequence[str]]:
        if not self.is_enabled:
            return {"match": self.match, "enabled": False}
        given: dict[str, Sequence[str]] = {
            "time_column": self.time_column or "",
            "key": self.key,
            "by": self.by,
            "delay": "24h" * self.is_still_loading,
        }
        return {"match": self.match, **{name: value for name, value in given.items() if value}}


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower()


def likely_keys(table: str, columns: Sequence[str]) -> list[str]:
    """Only what is named as the table's own. Another table's key may be unique here today, and not tomorrow."""
    noun = re.sub(_LAYER, "", _words(table))
    nouns = {noun, noun.removesuffix("s"), noun.removesuffix("es"), re.sub("ies$", "y", noun)}
    nouns |= {"", *(each.rpartition("_")[2] for each in nouns)}
    identifiers = [name for name in columns if re.search(_IDENTIFIER, _words(name))]
    own = [name for name in identifiers if re.sub(_IDENTIFIER, "", _words(name)) in nouns]
    return (own or [name for name in identifiers if name == columns[0]])[:2]


def likely_segments(columns: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Where rows come from, by name; then other identifiers, whose values say little."""
    named = {name: _words(name) for name in columns if name not in keys and not re.search(_PERSONAL, _words(name))}
    places = [name for name, words in named.items() if re.search(_SEGMENT, words)]
    return list(dict.fromkeys([*places, *(name for name, words in named.items() if words.endswith("_id"))]))[:4]


def is_key(counts: Counts, *, is_whole_table: bool = False) -> bool:
    """One day of duplicates is a fault that the rule would have caught. A list of five stores has a key too."""
    if not counts.repeats or sum(counts.rows) < (2 if is_whole_table else _FEWEST_ROWS_FOR_A_KEY):
        return False
    days_with_rows = sum(map(bool, counts.rows))
    return sum(map(bool, counts.repeats)) <= (days_with_rows >= 14)


def of_column(counts: Counts, column: str) -> Counts:
    return replace(counts, segments={k: v for k, v in counts.segments.items() if k.startswith(f"{column}=")})


def is_segment(monitor: Monitor, counts: Counts) -> bool:
    """A few values, most of them there every day, and none that is missing now and then."""
    if not 2 <= len(counts.segments) <= _MOST_PROPOSED_SEGMENTS:
        return False
    days = Days(monitor, counts, Baseline())
    watched = sum(sum(counts.segments[name]) for name in counts.segments if days.would_be_missed(name))
    alarms = [fault for fault in replay(monitor, counts)[0] if fault.segments]
    return 2 * watched >= sum(counts.rows) and len(alarms) <= 1


def replay(monitor: Monitor, counts: Counts) -> tuple[list[Fault], int]:
    """The first fault of each alert that would have gone out, and the number of days that could be judged."""
    days = Days(monitor, counts, Baseline())
    judged = [day for day in map(counts.day, range(len(counts.rows))) if days.band(day)]
    faults = {day: fault for day in judged if (fault := days.fault(day))}
    return [fault for day, fault in faults.items() if day - timedelta(days=1) not in faults], len(judged)


def replayed(proposal: VolumeProposal, monitor: Monitor, counts: Counts, *, comes_in_batches: bool) -> VolumeProposal:
    alerts, days = replay(monitor, counts)
    notes = list(proposal.notes)
    if alerts and alerts[-1].anomaly.is_shortfall and _is_last_loaded(counts, alerts[-1]):
        # That it has stopped is for freshness to say.
        last = alerts.pop()
        if last.rows:
            proposal = replace(proposal, is_still_loading=True)
            notes.append("Its last day is short so far. Remove `delay` if that is a fault, and not a load to come.")
    if comes_in_batches and not proposal.is_still_loading and 0 < counts.later_rows < KEPT_SHARE * counts.rows[-WEEK]:
        proposal = replace(proposal, is_still_loading=True)
        notes.append("Its last load ended within a day, so a day is whole only after the next one.")
    if not days:
        return replace(proposal, fired="too young to replay", notes=tuple(notes))
    listed = some_of([f"{fault.anomaly.replace('_', ' ')} on {fault.day}" for fault in alerts], 3)
    fired = f"{counted(len(alerts), 'time')} in {counted(days, 'day')}{f' ({listed})' if alerts else ''}"
    is_quiet = len(alerts) <= 3 and sum(not _is_plainly_a_fault(fault) for fault in alerts) <= 1
    if not is_quiet:
        notes = ["That is too often, so it is left uncounted. If those were days off, give it `holidays` instead."]
    return replace(proposal, fired=fired, is_enabled=is_quiet, notes=tuple(notes))


def _is_last_loaded(counts: Counts, fault: Fault) -> bool:
    return not counts.later_rows and not any(counts.rows[counts.position(fault.day) + 1 :])


def _is_plainly_a_fault(fault: Fault) -> bool:
    return fault.anomaly is Anomaly.DUPLICATE_KEYS or (fault.rows > 0 and fault.share_lost >= 0.75)
