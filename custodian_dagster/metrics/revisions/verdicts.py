"""Whether a column means the same in both versions of a project.

The project's tests passed on the old SQL. An edit that makes a join fan out also makes a `unique` test untrue, and
under that test the edit would look harmless. So a key holds for the new SQL only where the edit cannot have broken it.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from custodian_dagster.metrics.engine import (
    ColumnFacts,
    ColumnRef,
    Comparison,
    Difference,
    Model,
    Pattern,
    Unknown,
    Verdict,
)
from custodian_dagster.metrics.revisions.editions import Case, Editions, Grouping
from custodian_dagster.metrics.revisions.revision import Revision

_SAME = Comparison(Verdict.CONFORMING)


def _unknown(*unknowns: Unknown) -> Comparison:
    return Comparison(Verdict.UNKNOWN, unknowns=tuple(dict.fromkeys(unknowns)))


def _changed(difference: Difference) -> Comparison:
    return Comparison(Verdict.DIVERGENT, (difference.pattern,), (difference,))


class Verdicts:
    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._editions: dict[bool, Editions] = {}
        self._asked: set[str] = set()
        self._judged_in: dict[tuple[ColumnRef, ColumnRef], Editions] = {}

    def compare(self, old: ColumnRef, new: ColumnRef) -> Comparison:
        revision = self._revision
        if revision.is_same(old, new):
            return _SAME
        if broken := revision.breakage(old, new):
            return _unknown(broken)
        self._asked |= {old.model, new.model}
        doubts = revision.doubts(revision.after.signature(new.model, new.column))
        edited = [name for name in revision.edits_beneath(old, new) if not revision.is_intact(name)]
        found = _SAME if old == new and edited and all(map(self._gives_the_same_rows, edited)) else None
        found = found or self._judged(old, new, edited)
        if found.differences and all(map(_is_another_series, found.differences)):
            reason = f"The series of dates or numbers in {new.model}, or upstream of it, is written in another way."
            return _unknown(*doubts, Unknown(reason, "Check that it still covers the same range.", new.model))
        return _unknown(*doubts, *found.unknowns) if doubts and found.verdict is not Verdict.DIVERGENT else found

    def moved(self, old: ColumnRef, new: ColumnRef) -> Comparison | None:
        """Whether the time by which a dbt metric is grouped takes other values."""
        self._asked |= {old.model, new.model}
        return self._moved(old, new)

    def case(self, old: ColumnRef, new: ColumnRef) -> Case:
        """Of a pair that was found to diverge."""
        return (self._judged_in.get((old, new)) or self._project(trusting=True)).case(old, new)

    def _judged(self, old: ColumnRef, new: ColumnRef, edited: Collection[str]) -> Comparison:
        editions = self._judged_in[old, new] = self._project(trusting=True)
        found = editions.compare(old, new)
        if found.verdict is not Verdict.DIVERGENT and self._has_keys_at_stake:
            probes = [probe for name in edited for probe in self._probes(name) if not _only_drops_rows(probe)]
            editions = self._project(trusting=False) if probes else editions
            doubted = editions.compare(old, new)
            if doubted.verdict is not Verdict.DIVERGENT:
                found = doubted
            elif any(probe.verdict is Verdict.DIVERGENT for probe in probes):
                self._judged_in[old, new] = editions
                return doubted
            else:
                reason = f"It is the same number only if the uniqueness tests on and below {min(edited)} still pass."
                return _unknown(Unknown(reason, "Run `dbt build` on the new version.", min(edited)))
        return (found.verdict is Verdict.CONFORMING and old == new and self._regrouped(new)) or found

    def _gives_the_same_rows(self, model: str) -> bool:
        """One proof at the edit spares a comparison of every metric downstream."""
        revision = self._revision
        if model in self._probed_columns:
            # One column more or less matters to a `select distinct *` further down.
            if revision.before.columns(model) != revision.after.columns(model):
                return False
            editions = self._project(trusting=False)
            # Another count is quickly shown, where whole rows that differ take a search in vain.
            if not revision.keeps(model, None) and editions.row_counts(model).verdict is Verdict.DIVERGENT:
                return False
            return editions.whole_rows(model).verdict is Verdict.CONFORMING
        is_on_one_side = model not in revision.old or model not in revision.new
        return is_on_one_side and revision.mentions.children(model) <= revision.edited

    def _probes(self, model: str) -> list[Comparison]:
        """How its rows, and the columns that are worked out anew, compare when no key of the new SQL is believed."""
        if model not in self._probed_columns:
            return []
        editions, revision = self._project(trusting=False), self._revision
        refs = (ColumnRef(model, column) for column in revision.before.columns(model))
        # A measure neither joins nor identifies rows.
        links = [
            ref
            for ref in refs
            if revision.has_another_formula(ref) and not revision.before.project.column(model, ref.column).is_measure
        ]
        rows = [] if revision.keeps(model, None) else [editions.row_counts(model)]
        return [*rows, *(editions.compare(ref, ref) for ref in links)]

    def _regrouped(self, ref: ColumnRef) -> Comparison | None:
        """The total may stand while each group's share moves, as when revenue goes by the day of shipping."""
        keys = {name for key in self._revision.after.project.plan(ref.model).keys for name in key} - {ref.column}
        refs = (ColumnRef(ref.model, name) for name in sorted(keys))
        moves = [move for key in refs if (move := self._moved(key, key))]
        if sure := next((move for move in moves if move.verdict is Verdict.DIVERGENT), None):
            return sure
        grouping = self._groupings.get(ref.model)
        if not grouping or ref.column not in grouping.measures:
            return next(iter(moves), None)
        # The keys' formulas stand, and they may still be taken from other rows.
        shares = self._project(trusting=True).shares(ref)
        if shares.verdict is Verdict.DIVERGENT and not (shares.only_minor or moves):
            summary = f"The total is the same, but rows can fall under another {' or '.join(grouping.keys)}."
            ours, theirs = self._columns(ref, ref)
            return _changed(Difference(Pattern.JOIN_GRAIN, summary, ours.expression, theirs.expression))
        return None if shares.verdict is Verdict.CONFORMING else next(iter(moves), None)

    def _moved(self, old: ColumnRef, new: ColumnRef) -> Comparison | None:
        """Whether a column by which a metric is grouped takes other values."""
        if not self._revision.is_recomputed(old, new):
            return None
        found = self._project(trusting=True).compare(old, new)
        differs = Pattern.AGGREGATION in found.patterns
        ours, theirs = self._columns(old, new)
        # An unknown function has no type, which alone sets it apart from text or a date.
        if differs and (ours.kind == theirs.kind or not found.unknowns):
            summary = f"The total is the same, but {new.column}, by which it is grouped, is another value."
            return _changed(Difference(Pattern.AGGREGATION, summary, ours.expression, theirs.expression))
        reason = f"The total is the same, but {new.column}, by which it is grouped, is worked out in another way."
        doubt = Unknown(reason, "Compare the groups of both versions on the warehouse.", new.model)
        return _unknown(doubt) if differs or found.verdict is Verdict.UNKNOWN else None

    def _columns(self, old: ColumnRef, new: ColumnRef) -> tuple[ColumnFacts, ColumnFacts]:
        before, after = self._revision.before.project, self._revision.after.project
        return before.column(old.model, old.column), after.column(new.model, new.column)

    @cached_property
    def _groupings(self) -> dict[str, Grouping]:
        """For each altered model that both versions group by the same columns."""
        before, after, groupings = self._revision.before, self._revision.after, {}
        for name in self._altered:
            if before.is_read(name) and after.is_read(name) and self._revision.old[name].selectable:
                columns = {*before.columns(name)} & {*after.columns(name)}
                keys = {*before.project.plan(name).keys} & {*after.project.plan(name).keys}
                key = min((sorted(key) for key in keys if key <= columns), default=[])
                if key and (measures := sorted(columns.difference(key))):
                    groupings[name] = Grouping(key, measures)
        return groupings

    @cached_property
    def _altered(self) -> list[str]:
        revision = self._revision
        return [name for name in sorted(revision.reached & revision.new.keys()) if not revision.is_intact(name)]

    @cached_property
    def _probed_columns(self) -> dict[str, list[str]]:
        """For each edited model, columns that are the same only if all that both versions have are."""
        revision, probed = self._revision, {}
        for name in revision.edited.intersection(self._altered):
            before, after = revision.before, revision.after
            if before.is_read(name) and after.is_read(name) and revision.old[name].selectable:
                columns = sorted({*before.columns(name)} & {*after.columns(name)})
                key = next((key for key in before.project.plan(name).keys if key <= {*columns}), None)
                if key is not None and revision.keeps(name, None):
                    columns = [column for column in columns if column in key or not revision.keeps(name, column)]
                is_open = any(side.project.plan(name).openness for side in (before, after))
                # Under a `select *` of unknown shape, the columns that are listed are not all that there are.
                probed[name] = [*columns, "*"] if is_open and not revision.keeps(name, None) else columns
        return probed

    @cached_property
    def _has_keys_at_stake(self) -> bool:
        return any(self._edition(name, True).keys != self._edition(name, False).keys for name in self._altered)

    def _project(self, *, trusting: bool) -> Editions:
        trusting = trusting or not self._has_keys_at_stake
        if trusting not in self._editions or not self._editions[trusting].holds(self._asked):
            revision = self._revision
            names = sorted(revision.surroundings({*self._altered, *self._asked}) & revision.old.keys())
            self._editions[trusting] = Editions(
                map(self._first_edition, names),
                (self._edition(name, trusting) for name in self._altered),
                revision.tables,
                revision.table_keys,
                self._probed_columns,
                self._groupings,
            )
        return self._editions[trusting]

    def _first_edition(self, name: str) -> Model:
        """A test that the change adds to a model which it leaves alone speaks of the old version too."""
        old = self._revision.old[name]
        if not self._revision.is_intact(name):
            return old
        new = self._revision.new[name]
        return replace(old, keys=(*old.keys, *new.keys), facts=(*old.facts, *new.facts))

    def _edition(self, name: str, trusting: bool) -> Model:
        """Other facts than keys are traced to the tables, where those of the old version serve both."""
        revision = self._revision
        keys = revision.old[name].keys if name in revision.old else ()
        if not trusting:
            keys = tuple(key for key in keys if all(revision.keeps(name, column.lower()) for column in key))
        return replace(revision.new[name], keys=keys, facts=())


def _only_drops_rows(comparison: Comparison) -> bool:
    """What was unique stays unique among fewer rows."""
    return not comparison.unknowns and all(
        each.canonical is None and (each.needs_orphans or each.pattern in (Pattern.FILTER, Pattern.TIME_WINDOW))
        for each in comparison.differences
    )


def _is_another_series(difference: Difference) -> bool:
    """The engine knows a generated series only by its text, so it cannot tell two spellings from two series."""
    is_spine = difference.minor and difference.pattern is Pattern.JOIN_GRAIN
    return is_spine and bool(difference.canonical and difference.candidate)
