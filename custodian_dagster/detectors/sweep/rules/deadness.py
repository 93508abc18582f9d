"""Whether a table is still needed. The first verdict that fits is given; docs/dead-tables.md lists them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property, lru_cache

from custodian_dagster.detectors.sweep.model.activity import (
    NO_ACTIVITY,
    Activity,
    Span,
    merge_activity,
    shared_activity,
)
from custodian_dagster.detectors.sweep.model.deadness import Deadness, Verdict
from custodian_dagster.detectors.sweep.model.evidence import Build, DbtFacts, Reason, Stored, Use, WarehouseFacts
from custodian_dagster.detectors.sweep.model.ledger import AssetConsumers
from custodian_dagster.detectors.sweep.rules.consumers import Consumers
from custodian_dagster.detectors.sweep.rules.families import follow_families
from custodian_dagster.detectors.sweep.rules.holds import Hold, HoldFinder
from custodian_dagster.detectors.sweep.rules.obsolete import name_is_obsolete, obsolete_words
from custodian_dagster.detectors.sweep.rules.use import shared_use
from custodian_dagster.detectors.sweep.settings import SweepSettings
from custodian_dagster.model.entity import Deprecation, Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.text import counted, shorten, some_of
from custodian_dagster.model.times import day, latest
from custodian_dagster.model.warehouse_statistics import Tie

WAREHOUSE_UNREAD = "warehouse_unread"
_DEPENDANTS = {"possible_consumer", "dbt_reference", *Tie}
_NOT_STORED = Stored()
_SIGNALS = ("no_downstream", "no_owner", "no_description", "stale", "no_queries")
_BUILDS = {
    Build.DROPPED: "Its dbt model has left the project, so nothing builds it any more.",
    Build.STRAY: "It is in a schema that dbt manages, and no model builds it.",
}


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
    dbt: DbtFacts = field(default_factory=DbtFacts)
    warehouse: WarehouseFacts = field(default_factory=WarehouseFacts)
    needs: Mapping[str, Sequence[Reason]] = field(default_factory=dict)
    """Foreign keys and the like, by the urn that stands for each table."""
    assets: AssetConsumers | None = None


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
    stored: list[Stored]
    use: Use
    is_measured: bool
    """Whether `unread` counts. A few minutes between two readings of a counter say nothing."""


def judge_deadness(
    estate: Estate, history: History, policy: SweepSettings, as_of: datetime, consumers: Consumers | None = None
) -> list[Deadness]:
    """A row for every live dataset. Pass `consumers` if they are already worked out."""
    judge = _Judge(estate, history, policy, as_of, consumers or Consumers(estate, as_of - policy.read_window))
    rows = [row for tables, consumed in judge.consumers.groups for row in judge.rows(tables, consumed)]
    return follow_families(estate, rows, history.warehouse)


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
        self.assets = history.assets.by_table if history.assets else {}
        # A view that reads a table may be the very one that goes.
        tied = (table for table, needs in history.needs.items() if any(code != Tie.VIEW for code, _ in needs))
        self.needed = {*self.assets, *history.dbt.needs, *tied}
        # Tables share few texts and few sets of signals, so each is worked out and held once.
        self._scored = cache(self._score)
        self._obsolete_words = lru_cache(1024)(obsolete_words)
        self._shared = lru_cache(4096)(lambda texts: texts)

    def rows(self, tables: list[str], consumed: bool) -> Iterator[Deadness]:
        reasons = [("has_consumer", f"Feeds {self._labels(self.consumers.of(tables[0]))}.")] if consumed else []
        feeds_assets = self._feeds_assets(tables) if self.assets else ()
        if consumed or feeds_assets:
            group = self._pool(tables, consumed=True)
            signals, score = self._signals(group, no_downstream=False, is_obsolete=False)
            reasons += [("has_consumer", sentence) for sentence in feeds_assets]
            return self._rows(group, Verdict.IN_USE, score, signals, reasons, dependants=feeds_assets)
        group = self._pool(tables, consumed=False)
        obsolete, blind_spots = self._called_obsolete(group), self._blind_spots(group)
        signals, score = self._signals(group, None if blind_spots else True, bool(obsolete))
        holds = self.holds.find(group.members)
        if vetoes := list(self._vetoes(group, holds)):
            verdict, reasons = Verdict.SPARED, vetoes
        elif blind_spots:
            verdict, reasons = Verdict.UNKNOWN, blind_spots
        else:
            verdict, reasons = self._weigh(group, signals, score, obsolete)
        frees = tuple(self.consumers.freed_by(tables, self.needed)) if verdict is Verdict.CANDIDATE else ()
        patterns = tuple({hold.pattern: None for hold in holds}) if holds else ()
        dependants = tuple([text for code, text in reasons if code in _DEPENDANTS])
        return self._rows(group, verdict, score, signals, reasons, dependants, self._notes(group), patterns, frees)

    def _feeds_assets(self, tables: list[str]) -> tuple[str, ...]:
        assets = sorted({asset for table in tables for asset in self.assets.get(table, ())})
        return (f"Feeds {some_of([f'{asset} (Dagster asset)' for asset in assets], 3)}.",) if assets else ()

    def _rows(
        self,
        group: _Group,
        verdict: Verdict,
        score: float,
        signals: Mapping[str, bool | None],
        reasons: list[Reason],
        dependants: tuple[str, ...],
        notes: Sequence[str] = (),
        patterns: tuple[str, ...] = (),
        frees: tuple[str, ...] = (),
    ) -> Iterator[Deadness]:
        for (table, siblings), stored in zip(group.tables.items(), group.stored, strict=True):
            size, retired = stored.size_bytes, None
            for member in siblings:
                if member.deprecation:
                    retired = retired or _retirement(member.deprecation)
                if member.size_bytes is not None and stored.size_bytes is None:
                    size = member.size_bytes if size is None else max(size, member.size_bytes)
            codes, sentences = zip(*retired or reasons, strict=True)
            codes, evidence = self._shared(tuple(dict.fromkeys(codes))), (*sentences, *notes)
            for member in siblings:
                yield Deadness(
                    member.urn,
                    member.name,
                    table,
                    Verdict.RETIRED if retired else verdict,
                    score,
                    signals,
                    codes,
                    evidence if verdict is Verdict.IN_USE else self._shared(evidence),
                    patterns,
                    group.last_read,
                    group.unread,
                    group.last_write,
                    size,
                    () if retired else frees,
                    group.resumed_at,
                    dependants,
                    stored.blind_spot if stored.use.quiet else "",
                )

    def _pool(self, tables: list[str], consumed: bool) -> _Group:
        by_table, members, stored, listed, known, last_write = {}, [], [], [], [], None
        for table in tables:
            by_table[table] = siblings = self.estate.table(table)
            members += siblings
            stored.append(self.history.warehouse.tables.get(table, _NOT_STORED))
            listed.append(self._activity(self.estate.lineage.siblings(table), consumed))
            known.append(self._with_quiet(listed[-1], stored[-1]))
            written = self._last_write(siblings)
            last_write = latest(last_write, written) if last_write else written
        activity = shared_activity(known)
        read_recently, unread = self._is_recent(activity.last_read), self._in_window(activity.quiet)
        is_measured = unread is not None and (
            min(unread.end, self.as_of) - unread.start >= self.policy.quiet_for
            or all(each.quiet and each.quiet.end > unread.start for each in listed)
        )
        use = stored[0].use if len(stored) == 1 else shared_use([each.use for each in stored])
        return _Group(
            by_table,
            members,
            activity.last_read,
            unread,
            last_write,
            read_recently,
            activity.resumed_at,
            stored,
            use,
            is_measured,
        )

    def _with_quiet(self, activity: Activity, stored: Stored) -> Activity:
        """The warehouse's quiet time is never remembered with the rest, where it would bridge a reset."""
        quiet = stored.use.quiet
        return merge_activity([activity, Activity(quiet=quiet)], self.policy.usage_gap) if quiet else activity

    def _in_window(self, quiet: Span | None) -> Span | None:
        return quiet if quiet and quiet.start <= self.as_of and quiet.end > self.window_start else None

    def _activity(self, urns: Sequence[str], consumed: bool) -> Activity:
        parts = [*filter(None, map(self.history.activity.get, urns))]
        if not consumed and (queried_at := self.consumers.last_query(urns)):
            parts.append(Activity(last_read=Span(queried_at, queried_at)))
        return merge_activity(parts, self.policy.usage_gap) if parts else NO_ACTIVITY

    def _is_recent(self, read: Span | None) -> bool:
        # A read after `as_of` counts too: nothing known to be read is ever called unread.
        return read is not None and read.end > self.window_start

    def _last_write(self, siblings: list[Entity]) -> datetime | None:
        measured, modified, operations, is_view = [], [], [], None
        for member in siblings:
            if is_view is None and (member.subtypes or member.sql):
                is_view = member.is_view
            if member.urn in self.history.newest_rows:
                measured.append(self.history.newest_rows[member.urn])
            if member.modified_at:
                modified.append(member.modified_at)
            if (activity := self.history.activity.get(member.urn)) and activity.last_write:
                operations.append(activity.last_write)
        times = measured if is_view else operations + (measured or modified)
        return max(times) if times else None

    def _signals(
        self, group: _Group, no_downstream: bool | None, is_obsolete: bool
    ) -> tuple[Mapping[str, bool | None], float]:
        """With their score."""
        stale = self.as_of - group.last_write > self.policy.stale_after if group.last_write else None
        unwritten_since = group.use.unwritten_since
        if stale is None and unwritten_since and self.as_of - unwritten_since > self.policy.stale_after:
            stale = True
        no_owner = no_description = True
        for member in group.members:
            no_owner, no_description = no_owner and not member.owners, no_description and not member.descriptions
        no_queries = False if group.read_recently else True if group.is_measured else None
        return self._scored(no_downstream, no_owner, is_obsolete or no_description, stale, no_queries)

    def _score(self, *values: bool | None) -> tuple[Mapping[str, bool | None], float]:
        signals = dict(zip(_SIGNALS, values, strict=True))
        return signals, round(sum(self.weights[name] for name, present in signals.items() if present), 4)

    def _called_obsolete(self, group: _Group) -> str | None:
        """A copy inherits the description of its original, so that is no sign that anyone cares for it."""
        for member in group.members:
            if words := next(filter(None, map(self._obsolete_words, member.descriptions)), None):
                return f'Its description calls it obsolete: "{shorten(words, 80)}".'
        if any(name_is_obsolete(member.name, self._bare_names) for member in group.members):
            return "Its name calls it obsolete."
        return None

    @cached_property
    def _bare_names(self) -> set[str]:
        return {entity.name.rpartition(".")[2].casefold() for entity in self.estate.datasets}

    def _vetoes(self, group: _Group, holds: list[Hold]) -> Iterator[Reason]:
        for code, marker in {(hold.code, hold.marker): None for hold in holds}:
            yield code, f"{'Legal hold' if code == 'legal_hold' else 'Retention'}: {marker}."
        if group.read_recently and group.last_read:
            is_reported = group.last_read == group.use.last_read
            when = group.last_read.when
            yield "recently_read", f"The warehouse saw a read {when}." if is_reported else f"Queried {when}."
        writes_since = self.as_of - self.policy.write_window
        # Usage rows that stopped long before a write say nothing of who reads what was written.
        is_unread = not group.read_recently and group.unread is not None and group.unread.end >= writes_since
        # An application's log is written all day and read once a quarter.
        is_fed = group.use.last_write and group.use.last_write >= writes_since
        is_unread = is_unread and (self._unread_throughout(group.unread) if is_fed else group.is_measured)
        if group.last_write and group.last_write >= writes_since and not is_unread:
            yield "recently_written", f"Written on {day(group.last_write)}."
        for sentence in self._use_of_other_urns(group):
            yield "possible_consumer", sentence
        declared = [node for member in group.members for node in self.history.dbt_references.get(member.urn, ())]
        if callers := sorted({*declared, *map(self.estate.name, self.consumers.dbt_callers(group.members))}):
            yield "dbt_reference", f"dbt refers to it in {some_of(callers)}."
        for table in group.tables:
            for need in self.history.dbt.needs.get(table, ()):
                if not any(name in need for name in declared):
                    yield "dbt_reference", need
            yield from self.history.needs.get(table, ())
        if self.history.lost_consumers and (lost_at := latest(*map(self.history.lost_consumers.get, group.tables))):
            until = day(lost_at + self.policy.lost_consumer_for)
            yield "lost_consumer", f"It lost its last consumer on {day(lost_at)}, and waits until {until}."
        created_at = latest(*[member.created_at for member in group.members])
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
        if label := next(filter(None, (each.problem for each in group.stored)), None):
            return [
                (WAREHOUSE_UNREAD, f"{label} could not be asked, so a foreign key, a view or a read may be missed.")
            ]
        if group.is_measured or any(map(self._is_observed, group.members)):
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

    def _weigh(
        self, group: _Group, signals: Mapping[str, bool | None], score: float, obsolete: str | None
    ) -> tuple[Verdict, list[Reason]]:
        reasons = [("no_downstream", "Nothing consumes it.")]
        if signals["no_owner"]:
            reasons.append(("no_owner", "It has no owner."))
        if not any(member.descriptions for member in group.members):
            reasons.append(("no_description", "It has no description."))
        if obsolete:
            reasons.append(("called_obsolete", obsolete))
        builds = {self.history.dbt.builds.get(table) for table in group.tables}
        build = builds.pop() if len(builds) == 1 else None
        if build in _BUILDS:
            reasons.append(("not_built", _BUILDS[build]))
        if signals["stale"] and group.last_write:
            reasons.append(("stale", f"Last written on {day(group.last_write)}."))
        elif signals["stale"] and group.use.unwritten_since:
            reasons.append(("stale", f"Not written since {day(group.use.unwritten_since)} or earlier."))
        unread_throughout = self._unread_throughout(group.unread)
        reasons += self._usage_reasons(group, unread_throughout)
        is_sure = group.is_measured or build in _BUILDS
        threshold = self.policy.threshold if is_sure else self.policy.threshold_without_usage
        lacks_only_metadata = not (group.is_measured or signals["stale"] or obsolete or self.history.dbt.has_usage)
        if score >= threshold and build is Build.CURRENT and lacks_only_metadata:
            sentence = "dbt still builds it, and with no usage on record a final model looks the same read or unread."
            return Verdict.ORPHAN, [*reasons, ("still_built", sentence)]
        if score >= threshold or build is Build.DROPPED:
            return Verdict.CANDIDATE, reasons
        if signals["stale"] and unread_throughout:
            return Verdict.CANDIDATE, [
                *reasons,
                ("measured_disuse", "Stale and measured as unread, whatever its score."),
            ]
        return Verdict.ORPHAN, [*reasons, ("below_threshold", f"Its score is under {threshold:.2f}.")]

    def _usage_reasons(self, group: _Group, throughout: bool) -> Iterator[Reason]:
        if group.unread and group.is_measured:
            yield "no_queries", self._unread_sentence(group.unread, throughout)
            yield from {
                ("no_queries", each.blind_spot): None for each in group.stored if each.use.quiet and each.blind_spot
            }
            return
        # The same words after the first reading and the second, so that a repeat run has nothing to write.
        days = counted(max(1, self.policy.quiet_for.days), "day")
        extent = f"has been watched for less than {days}" if group.use.unwritten_since else "is not observed"
        yield "usage_not_observed", f"Its usage {extent}, so people may still query it."
        if group.use.undated:
            yield "usage_not_observed", "The warehouse has counted earlier reads, and cannot say when."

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


def _retirement(deprecation: Deprecation) -> list[Reason]:
    return [("deprecated", f"Deprecated by {deprecation.actor.rpartition(':')[2] or 'an unnamed account'}.")]
