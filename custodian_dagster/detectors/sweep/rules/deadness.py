"""Whether a table is still needed. The first verdict that fits is given; docs/dead-tables.md lists them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from custodian_dagster.detectors.sweep.model.activity import Activity, Span, merge_activity, shared_activity
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.holds import Hold, HoldFinder
from custodian_dagster.detectors.sweep.settings import SweepSettings
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import some_of
from custodian_dagster.model.times import day, latest

Reason = tuple[str, str]
"""A code and its sentence."""

_DEPENDANTS = {"possible_consumer", "dbt_reference"}


@dataclass(frozen=True, slots=True)
class History:
    """What is known beyond the census, by dataset urn."""

    activity: Mapping[str, Activity] = field(default_factory=dict)
    newest_rows: Mapping[str, datetime] = field(default_factory=dict)
    """Measured in the data, so it overrules a `lastModified` that DDL may have moved."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """People's standing decisions to keep a table, in words."""
    dbt_references: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The dbt nodes that the project's manifest says depend on it."""
    lost_consumers: Mapping[str, datetime] = field(default_factory=dict)
    """When each table that is still waiting was first seen without its last consumer."""


@dataclass(slots=True)
class _Group:
    """The pooled facts of siblings, or of a cycle."""

    tables: dict[str, list[Entity]]
    members: list[Entity]
    last_read: Span | None
    unread: Span | None
    last_write: datetime | None
    read_recently: bool
    resumed_at: datetime | None


def judge_deadness(
    estate: Estate, history: History, policy: SweepSettings, as_of: datetime, consumers: Consumers | None = None
) -> list[Deadness]:
    """A row for every live dataset. Pass `consumers` if they are already worked out."""
    judge = _Judge(estate, history, policy, as_of, consumers or Consumers(estate, as_of - policy.read_window))
    return [row for tables, consumed in judge.consumers.groups for row in judge.rows(tables, consumed)]


class _Judge:
    def __init__(
        self, estate: Estate, history: History, policy: SweepSettings, as_of: datetime, consumers: Consumers
    ) -> None:
        self.estate, self.history, self.policy, self.as_of = estate, history, policy, as_of
        self.window_start = as_of - policy.read_window
        self.consumers = consumers
        self.holds = HoldFinder(estate, policy.holds)
        self.weights: dict[str, float] = policy.weights.model_dump()
        self.complete = estate.coverage.complete

    def rows(self, tables: list[str], consumed: bool) -> Iterator[Deadness]:
        group = self._pool(tables, consumed)
        blind_spots = [] if consumed else self._blind_spots(group)
        signals = self._signals(group, False if consumed else None if blind_spots else True)
        score = round(sum(self.weights[name] for name, present in signals.items() if present), 4)
        holds = [] if consumed else self.holds.find(group.members)
        if consumed:
            readers = self.consumers.of(tables[0])
            verdict, reasons = Verdict.IN_USE, [("has_consumer", f"Feeds {self._labels(readers)}.")]
        elif vetoes := list(self._vetoes(group, holds)):
            verdict, reasons = Verdict.SPARED, vetoes
        elif blind_spots:
            verdict, reasons = Verdict.UNKNOWN, blind_spots
        else:
            verdict, reasons = self._weigh(group, signals, score)
        notes = [] if consumed else self._notes(group)
        frees = tuple(self.consumers.freed_by(tables)) if verdict is Verdict.CANDIDATE else ()
        patterns = tuple({hold.pattern: None for hold in holds})
        for table, siblings in group.tables.items():
            retired = _retirement(siblings)
            codes, sentences = zip(*retired or reasons, strict=True)
            sizes = [member.size_bytes for member in siblings if member.size_bytes is not None]
            for member in siblings:
                yield Deadness(
                    urn=member.urn,
                    name=member.name,
                    table=table,
                    verdict=Verdict.RETIRED if retired else verdict,
                    score=score,
                    signals=signals,
                    reasons=tuple(dict.fromkeys(codes)),
                    evidence=(*sentences, *notes),
                    holds=patterns,
                    last_read=group.last_read,
                    unread=group.unread,
                    last_write=group.last_write,
                    size_bytes=max(sizes, default=None),
                    frees=() if retired else frees,
                    resumed_at=group.resumed_at,
                    dependants=tuple(text for code, text in reasons if code in _DEPENDANTS),
                )

    def _pool(self, tables: list[str], consumed: bool) -> _Group:
        by_table = {table: self.estate.table(table) for table in tables}
        members = [member for siblings in by_table.values() for member in siblings]
        activity = shared_activity([self._activity(self.estate.lineage.siblings(table), consumed) for table in tables])
        read_recently = self._is_recent(activity.last_read)
        unread = activity.quiet
        if unread and (unread.start > self.as_of or unread.end <= self.window_start):
            unread = None
        last_write = latest(*map(self._last_write, by_table.values()))
        return _Group(by_table, members, activity.last_read, unread, last_write, read_recently, activity.resumed_at)

    def _activity(self, urns: Sequence[str], consumed: bool) -> Activity:
        parts = [self.history.activity.get(urn) for urn in urns]
        if not consumed and (queried_at := self.consumers.last_query(urns)):
            parts.append(Activity(last_read=Span(queried_at, queried_at)))
        return merge_activity(parts, self.policy.usage_gap)

    def _is_recent(self, read: Span | None) -> bool:
        # A read after `as_of` counts too: nothing known to be read is ever called unread.
        return read is not None and read.end > self.window_start

    def _last_write(self, siblings: list[Entity]) -> datetime | None:
        measured = latest(*(self.history.newest_rows.get(member.urn) for member in siblings))
        stated = [member for member in siblings if member.subtypes or member.sql]
        if stated and stated[0].is_view:
            return measured
        operations = [activity.last_write for member in siblings if (activity := self.history.activity.get(member.urn))]
        return latest(*operations, measured or latest(*(member.modified_at for member in siblings)))

    def _signals(self, group: _Group, no_downstream: bool | None) -> dict[str, bool | None]:
        return {
            "no_downstream": no_downstream,
            "no_owner": not any(member.owners for member in group.members),
            "no_description": not any(member.descriptions for member in group.members),
            "stale": self.as_of - group.last_write > self.policy.stale_after if group.last_write else None,
            "no_queries": False if group.read_recently else True if group.unread else None,
        }

    def _vetoes(self, group: _Group, holds: list[Hold]) -> Iterator[Reason]:
        for code, marker in {(hold.code, hold.marker): None for hold in holds}:
            yield code, f"{'Legal hold' if code == 'legal_hold' else 'Retention'}: {marker}."
        if group.read_recently and group.last_read:
            yield "recently_read", f"Queried on {day(group.last_read.start)}."
        writes_since = self.as_of - self.policy.write_window
        # Usage rows that stopped long before a write say nothing of who reads what was written.
        is_unread = not group.read_recently and group.unread is not None and group.unread.end >= writes_since
        if group.last_write and group.last_write >= writes_since and not is_unread:
            yield "recently_written", f"Written on {day(group.last_write)}."
        yield from (("possible_consumer", sentence) for sentence in self._use_of_other_urns(group))
        declared = [node for member in group.members for node in self.history.dbt_references.get(member.urn, ())]
        if callers := sorted({*declared, *map(self.estate.name, self.consumers.dbt_callers(group.members))}):
            yield "dbt_reference", f"dbt refers to it in {some_of(callers)}."
        if lost_at := latest(*map(self.history.lost_consumers.get, group.tables)):
            until = day(lost_at + self.policy.lost_consumer_for)
            yield "lost_consumer", f"It lost its last consumer on {day(lost_at)}, and waits until {until}."
        created_at = latest(*(member.created_at for member in group.members))
        if created_at and self.as_of - created_at <= self.policy.new_for:
            yield "too_new", f"Created on {day(created_at)}."
        if self.holds.has_keep_tag(group.members):
            yield "kept", "Tagged custodian.keep."
        for decision in {self.history.kept.get(member.urn): None for member in group.members}:
            if decision:
                yield "kept", decision

    def _use_of_other_urns(self, group: _Group) -> Iterator[str]:
        own = [member.urn for member in group.members]
        twins = dict.fromkeys(self.consumers.case_twins(own), "its name in another letter case")
        for table in group.tables:
            twins.update(dict.fromkeys(self.estate.lineage.former_siblings(table), "its soft-deleted sibling"))
        for twin, relation in twins.items():
            if readers := [reader for reader in self.consumers.of(twin) if reader not in own]:
                yield f"{self._labels(readers)} reads {twin}, {relation}."
            elif (read := self._activity([twin], consumed=False).last_read) and self._is_recent(read):
                yield f"A query on {day(read.start)} read {twin}, {relation}."

    def _blind_spots(self, group: _Group) -> list[Reason]:
        if not self.complete:
            return [("partial_census", "The census is partial, so a consumer may have been missed.")]
        if any(map(self._is_observed, group.members)):
            return []
        # The warehouse is where it would be read; dbt's lineage says nothing about that.
        platform = group.members[0].platform
        if platform in self._observed_platforms:
            return []
        fix = "Turn on lineage or usage in its ingestion."
        return [("no_lineage_or_usage", f"No {platform} table has lineage or usage, so readers cannot be seen. {fix}")]

    @cached_property
    def _observed_platforms(self) -> set[str | None]:
        return {entity.platform for entity in self.estate.datasets if self._is_observed(entity)}

    def _is_observed(self, entity: Entity) -> bool:
        lineage, activity = self.estate.lineage, self.history.activity.get(entity.urn)
        has_usage = entity.latest_usage or (activity and (activity.last_read or activity.quiet))
        return bool(has_usage or lineage.recorded_consumers(entity.urn) or lineage.recorded_producers(entity.urn))

    def _weigh(self, group: _Group, signals: Mapping[str, bool | None], score: float) -> tuple[Verdict, list[Reason]]:
        reasons = [("no_downstream", "Nothing consumes it.")]
        if signals["no_owner"]:
            reasons.append(("no_owner", "It has no owner."))
        if signals["no_description"]:
            reasons.append(("no_description", "It has no description."))
        if signals["stale"] and group.last_write:
            reasons.append(("stale", f"Last written on {day(group.last_write)}."))
        unread_throughout = self._unread_throughout(group.unread)
        if group.unread:
            reasons.append(("no_queries", self._unread_sentence(group.unread, unread_throughout)))
        else:
            reasons.append(("usage_not_observed", "Its usage is not observed, so people may still query it."))
        threshold = self.policy.threshold if group.unread else self.policy.threshold_without_usage
        if score >= threshold:
            return Verdict.CANDIDATE, reasons
        if signals["stale"] and unread_throughout:
            return Verdict.CANDIDATE, [
                *reasons,
                ("measured_disuse", "Stale and measured as unread, whatever its score."),
            ]
        return Verdict.ORPHAN, [*reasons, ("below_threshold", f"Its score is under {threshold:.2f}.")]

    def _unread_throughout(self, unread: Span | None) -> bool:
        if unread is None or self.as_of - unread.end > self.policy.usage_gap:
            return False
        return unread.start <= self.window_start or (
            # Usage arrives a little late, and today's bucket ends a little ahead.
            unread.end - unread.start >= self.policy.read_window and unread.end - self.as_of <= self.policy.usage_gap
        )

    def _unread_sentence(self, unread: Span, throughout: bool) -> str:
        if self.as_of - unread.end > self.policy.usage_gap:
            return f"No queries from {day(unread.start)} to {day(unread.end)}; usage was not observed after that."
        days = self.policy.read_window.days
        extent = (
            f"a full {days} days or more" if throughout else f"less than {days} days, so rare readers may be missed"
        )
        return f"No queries since {day(unread.start)}: observed for {extent}."

    def _notes(self, group: _Group) -> list[str]:
        notes = []
        if len(group.tables) > 1:
            notes.append(f"Judged with its cycle, which feeds nothing else: {self._labels([*group.tables])}.")
        if former := self.consumers.former(group.members):
            notes.append(f"Soft-deleted and so no consumer: {self._labels(former)}.")
        return notes

    def _labels(self, urns: list[str]) -> str:
        shown = ", ".join(map(self.estate.label, urns[:3]))
        return shown if len(urns) <= 3 else f"{shown} and {len(urns) - 3:,} more"


def _retirement(siblings: list[Entity]) -> list[Reason]:
    deprecation = next((member.deprecation for member in siblings if member.deprecation), None)
    if deprecation is None:
        return []
    return [("deprecated", f"Deprecated by {deprecation.actor.rpartition(':')[2] or 'an unnamed account'}.")]
