"""Which metrics a change touches, and what it does to each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse

from custodian_dagster.diff.results import Change, MetricChange, Rivalry
from custodian_dagster.metrics.discovery.declared import declared_metrics
from custodian_dagster.metrics.discovery.families import Families, is_a_metric
from custodian_dagster.metrics.discovery.members import Link, Member, Metric, agrees
from custodian_dagster.metrics.discovery.names import could_be_a_measure, read_name
from custodian_dagster.metrics.engine import ColumnRef, Comparison, Verdict
from custodian_dagster.metrics.reconcile import standing_declarations
from custodian_dagster.metrics.revisions.editions import Case
from custodian_dagster.metrics.revisions.periods import compare_periods, example_case
from custodian_dagster.metrics.revisions.revision import Revision, Version
from custodian_dagster.metrics.revisions.verdicts import Verdicts
from custodian_dagster.metrics.sources.assets import Declaration, Source
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.metrics.sources.recipes import Recipe, is_recipe_query, named_by_metric
from custodian_dagster.model.estate import NoSuchEntity
from custodian_dagster.settings.metrics import MetricRule

_CHANGES = {Verdict.CONFORMING: Change.UNCHANGED, Verdict.DIVERGENT: Change.CHANGED, Verdict.UNKNOWN: Change.UNKNOWN}

Sides = tuple[ColumnRef | None, ColumnRef | None]
"""A column in the old version and in the new."""


class MetricChanges:
    def __init__(
        self,
        revision: Revision,
        base: Source,
        head: Source,
        rules: Sequence[MetricRule],
        keys: Mapping[str, Sequence[str]],
    ) -> None:
        self._revision, self._keys = revision, keys
        # Neither is ever asked about SQL, which would have it read every model.
        self._base, self._head = Library(base), Library(head)
        self.verdicts = Verdicts(revision)
        self.notes: list[str] = []
        self.rivals: Library | None = None
        """The part of the new version in which new columns were compared with the declared metrics."""
        self.pairs: dict[MetricChange, tuple[ColumnRef, ColumnRef]] = {}
        """The two columns that each divergent row compares."""
        self._declarations = standing_declarations(head, rules)[0]
        earlier = standing_declarations(base, rules)[0]
        self._old_recipes, self._new_recipes = (
            _recipes(source, declared) for source, declared in ((base, earlier), (head, self._declarations))
        )
        self._old_canonicals = self._canonicals(self._base, revision.before, earlier)
        self._new_canonicals = self._canonicals(self._head, revision.after, self._declarations)

    def _canonicals(self, library: Library, side: Version, declared: list[Declaration]) -> dict[str, ColumnRef]:
        found = {}
        for declaration in declared:
            place = declaration.rule.canonical
            try:
                ref = ColumnRef(library.find(place.place).name, place.column.strip('"`').lower())
            except NoSuchEntity:
                continue
            if ref.model not in self._revision.reached or side.has(ref) or not side.is_read(ref.model):
                found[declaration.rule.name] = ref
        return found

    @property
    def still_declared(self) -> dict[str, ColumnRef]:
        """The old canonical columns that a declaration goes on naming, although they are gone."""
        names = {each.rule.name for each in self._declarations} - self._new_canonicals.keys()
        return {name: ref for name, ref in self._old_canonicals.items() if name in names}

    def rows(self) -> list[MetricChange]:
        old, new = self._old_canonicals, self._new_canonicals
        self.notes += [
            f"The metric {each.rule.name!r} was not checked: neither side has {each.rule.canonical}."
            for each in self._declarations
            if each.rule.name not in old and each.rule.name not in new
        ]
        names = dict.fromkeys((*new, *old, *self._new_recipes, *self._old_recipes))
        rows = [row for name in names if (row := self._declared_row(name))]
        others = [
            sides
            for sides in self._measures()
            if not (sides[1] in new.values() if sides[1] else sides[0] in old.values()) and self._is_touched(sides)
        ]
        claims = self._claims([after for _, after in others if after])
        for before, after in others:
            metric, member = claims.get(after, (None, None)) if after else (None, None)
            if before and member and member.link is Link.LINEAGE and not agrees(member.comparison):
                metric = None
            ref = after or before
            assert ref
            row = self._row(metric.name if metric else ref.column, (before, after), declared=metric is not None)
            rows.append(self._as_rival(row, metric, member) if metric and member and not before else row)
        order = list(Change)
        return sorted(rows, key=lambda row: (order.index(row.change), not row.declared, row.asset, row.column))

    def _declared_row(self, name: str) -> MetricChange | None:
        sides = self._old_canonicals.get(name), self._new_canonicals.get(name)
        old, new = self._old_recipes.get(name), self._new_recipes.get(name)
        is_touched = any(sides) and self._is_touched(sides)
        if not (old and new) or name in self.still_declared:
            if recipe := None if any(sides) else old or new:
                return MetricChange(name, recipe.label, name, Change.ADDED if new else Change.REMOVED, True)
            return self._row(name, sides, declared=True) if is_touched else None
        pairs = list(zip(old.columns(), new.columns(), strict=False))
        if not (is_touched or old.options != new.options or any(map(self._is_touched, pairs))):
            return None
        row = MetricChange(name, new.label, name, Change.UNCHANGED, True)
        total: Comparison | None = None
        if sides[0] and sides[1]:
            row, total = self._row(name, sides, declared=True), self.verdicts.compare(sides[0], sides[1])
        found = compare_periods(self.verdicts, old, new, total)
        if found is total and is_touched:
            return row
        edited = {each for pair in pairs if self._is_touched(pair) for each in self._revision.edits_beneath(*pair)}
        edited = set(map(named_by_metric, edited)) | ({new.label} if old != new else set())
        return replace(
            _judged(row, found), change=_CHANGES[found.verdict], edited=tuple(sorted(edited)), by_period=True
        )

    def period_case(self, row: MetricChange) -> Case | None:
        return example_case(self.verdicts, self._old_recipes[row.metric], self._new_recipes[row.metric])

    def _measures(self) -> Iterator[Sides]:
        """Each aggregated column that an edit can reach, and each amount in a final model that is computed anew."""
        revision = self._revision
        before, after = revision.before, revision.after
        gone: list[ColumnRef] = []
        come: list[ColumnRef] = []
        for model in sorted(filterfalse(is_recipe_query, revision.reached)):
            for column in dict.fromkeys((*before.columns(model), *after.columns(model))):
                ref = ColumnRef(model, column)
                sides = [side for side in (before, after) if side.has(ref)]
                is_unread = any(model in side.models and not side.is_read(model) for side in (before, after))
                if not any(_is_a_measure(side, ref) for side in sides):
                    if len(sides) == 2 and self._is_a_recomputed_amount(ref):
                        yield ref, ref
                elif len(sides) == 2 or (is_unread and model in before.models and model in after.models):
                    yield ref, ref
                else:
                    (gone if sides == [before] else come).append(ref)
        by_steps = defaultdict(list)
        for ref in gone:
            by_steps[before.signature(ref.model, ref.column).steps].append(ref)
        added = []
        for ref in come:
            twins = by_steps[after.signature(ref.model, ref.column).steps]
            if moved := next((old for old in twins if old.model == ref.model or old.column == ref.column), None):
                twins.remove(moved)
                yield moved, ref
            else:
                added.append(ref)
        removed = [ref for twins in by_steps.values() for ref in twins]
        for ref in added:
            # A model that is renamed and edited at once keeps its columns' names.
            earlier = [old for old in removed if old.column == ref.column and self._is_renamed(old.model, ref.model)]
            removed = [old for old in removed if old not in earlier[:1]]
            yield next(iter(earlier), None), ref
        yield from ((ref, None) for ref in removed)

    def _is_renamed(self, old: str, new: str) -> bool:
        before, after = self._revision.before, self._revision.after
        return old not in after.models and new not in before.models and before.columns(old) == after.columns(new)

    def _is_a_recomputed_amount(self, ref: ColumnRef) -> bool:
        sides = self._revision.before, self._revision.after
        if not (could_be_a_measure(ref.column) and self._head.is_final(ref.model)):
            return False
        is_number = all(side.project.column(ref.model, ref.column).kind == "number" for side in sides)
        return is_number and self._revision.has_another_formula(ref)

    def _is_touched(self, sides: Sides) -> bool:
        """An edit to the other columns of a model leaves this one out. A rewrite of the whole model does not."""
        (old, new), revision = sides, self._revision
        if old is None or new is None or old != new:
            return True
        if new.model not in revision.reached:
            return False
        if not revision.after.is_read(new.model):
            return not revision.is_intact(new.model)
        if not revision.is_same(old, new):
            return True
        edited = revision.after.signature(new.model, new.column).models
        if not edited or any(map(revision.is_only_rewritten, edited)):
            return bool(edited)
        ours, theirs = (side.project.column(new.model, new.column) for side in (revision.before, revision.after))
        return ours.expression != theirs.expression

    def _row(self, metric: str, sides: Sides, *, declared: bool) -> MetricChange:
        old, new = sides
        ref = new or old
        assert ref
        asset = (self._head if new else self._base).assets[ref.model].label
        if old is None or new is None:
            return MetricChange(metric, asset, ref.column, Change.ADDED if new else Change.REMOVED, declared)
        comparison = self.verdicts.compare(old, new)
        row = replace(
            _judged(MetricChange(metric, asset, ref.column, _CHANGES[comparison.verdict], declared), comparison),
            edited=self._revision.edits_beneath(old, new),
            was=str(old) if old != new else None,
        )
        self.pairs[row] = old, new
        return row

    def _as_rival(self, row: MetricChange, metric: Metric, member: Member) -> MetricChange:
        row = _judged(row, member.comparison)
        row = replace(row, rival_of=Rivalry(str(metric.canonical), member.comparison.verdict))
        self.pairs[row] = metric.canonical, member.copy_of or member.ref
        return row

    def _claims(self, columns: list[ColumnRef]) -> dict[ColumnRef | None, tuple[Metric, Member]]:
        """The declared metric that each column claims to be, found as the audit finds it."""
        mentions, models = self._revision.mentions, {ref.model for ref in columns}
        upstream, names = mentions.above(models), {read_name(ref.column).key for ref in columns}
        near = [
            declaration
            for declaration in self._declarations
            if (canonical := self._new_canonicals.get(declaration.rule.name))
            and (
                names & {read_name(name).key for name in _names_of(declaration.rule)}
                or declaration.rule.include
                or not upstream.isdisjoint(mentions.above([canonical.model]))
            )
        ]
        if not (near and columns):
            return {}
        needed = self._revision.surroundings({*models, *(self._new_canonicals[each.rule.name].model for each in near)})
        assets = [asset for asset in self._head.source.assets if asset.name in needed]
        known = self._revision.after.models
        assets = [replace(each, model=replace(each.model, columns=known[each.name].columns)) for each in assets]
        self.rivals = Library(Source(tuple(assets), tuple(self._revision.tables)), self._keys)
        metrics, _ = declared_metrics(self.rivals, Families(self.rivals), near)
        claims = [(metric, member) for metric in metrics for member in metric.members]
        # A name says most. Short of that, a column is the metric whose number it gives.
        claims.sort(key=lambda claim: (claim[1].link is not Link.LINEAGE, agrees(claim[1].comparison)))
        return {member.ref: (metric, member) for metric, member in claims}


def _recipes(source: Source, declared: list[Declaration]) -> dict[str, Recipe]:
    """Not of a dbt metric whose name the settings give to another definition."""
    taken = {each.rule.name.casefold() for each in declared if not each.declared_in.startswith("dbt metric")}
    return {each.metric: each for each in source.recipes if each.metric.casefold() not in taken}


def _names_of(rule: MetricRule) -> tuple[str, ...]:
    return rule.name, rule.canonical.column, *rule.aliases


def _is_a_measure(side: Version, ref: ColumnRef) -> bool:
    facts = side.project.column(ref.model, ref.column)
    return facts.is_measure and facts.kind in ("number", "unknown") and is_a_metric(facts)


def _judged(row: MetricChange, comparison: Comparison) -> MetricChange:
    return replace(row, patterns=comparison.patterns, differences=comparison.differences, unknowns=comparison.unknowns)
