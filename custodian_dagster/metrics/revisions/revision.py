"""Compares columns across two versions of a project. Only what an edit can reach is ever parsed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from custodian_dagster.metrics.engine import (
    ColumnRef,
    Comparison,
    Difference,
    Fragment,
    Model,
    Pattern,
    Project,
    Table,
    Unknown,
    Verdict,
)
from custodian_dagster.metrics.engine.tracing.signatures import Signature, Signatures
from custodian_dagster.metrics.revisions.mentions import Mentions
from custodian_dagster.metrics.sources.assets import Source
from custodian_dagster.metrics.wording import with_sides

_AFTER = " (after the change)"
_SAME = Comparison(Verdict.CONFORMING)


class Case(NamedTuple):
    """What a search for rows needs."""

    project: Project
    models: Mapping[str, Model]
    pair: tuple[ColumnRef, ColumnRef]
    differences: tuple[Difference, ...]


class Version:
    """One side, read on demand and without what its tests assert, which an edit may have made untrue."""

    def __init__(
        self, models: Mapping[str, Model], tables: Sequence[Table], edited: Collection[str], given: Collection[str]
    ) -> None:
        self.models = models
        self.project = Project(map(_without_facts, models.values()), tables)
        self._signatures = Signatures(edited, given)

    def is_read(self, model: str) -> bool:
        return model in self.models and not self.project.problem(model)

    def problem(self, model: str) -> Unknown | None:
        return self.project.problem(model) if model in self.models else None

    def columns(self, model: str) -> tuple[str, ...]:
        return self.project.columns(model) if model in self.models else ()

    def has(self, ref: ColumnRef) -> bool:
        """Under a `select *` from a table of unknown shape, a column exists without being listed."""
        try:
            return bool(self.project.column(ref.model, ref.column))
        except KeyError:
            return False

    def signature(self, model: str, column: str | None) -> Signature:
        return self._signatures.of(self.project.plan(model), column)


class Revision:
    def __init__(
        self,
        before: Source,
        after: Source,
        *,
        keys: Mapping[str, Sequence[str]] | None = None,
        parents: Mapping[str, Collection[str]] | None = None,
        unseen_edits: Mapping[str, Unknown] | None = None,
    ) -> None:
        """`parents` and `unseen_edits` tell what no SQL shows, as for a Python model or a seed."""
        self._keys, self._unseen = keys or {}, unseen_edits or {}
        old, new = ({asset.name: asset.model for asset in side.assets} for side in (before, after))
        self.edited = {name for name in old.keys() | new.keys() if _text(old.get(name)) != _text(new.get(name))}
        self.edited |= self._unseen.keys() & new.keys()
        for name in old.keys() & new.keys():
            old[name], new[name] = _aligned(old[name], new[name])
        self.tables = _tables(before, after)
        # Of both versions, since an edit may drop a parent as well as add one.
        versions = [*old.values(), *(new[name] for name in sorted(self.edited & new.keys()))]
        self.mentions = Mentions(versions, self.tables, parents or {})
        self._old, self._new = old, new
        self.reached = self.mentions.below({*self.edited, *self._unseen}) & (old.keys() | new.keys())
        given = {*self.reached, *self._unseen}
        self.before, self.after = (Version(models, self.tables, self.edited, given) for models in (old, new))
        self._intact: dict[str, bool] = {}
        self._comparisons: dict[tuple[ColumnRef, ColumnRef], Comparison] = {}
        self._as_held: dict[tuple[ColumnRef, ColumnRef], Comparison] = {}
        self._held: tuple[Project, dict[str, Model]] | None = None

    def is_same(self, old: ColumnRef, new: ColumnRef) -> bool:
        """Whether the two are computed by the very same steps."""
        if not (self.before.has(old) and self.after.has(new)):
            return False
        ours, theirs = self.before.signature(old.model, old.column), self.after.signature(new.model, new.column)
        return ours.steps == theirs.steps and not self._doubts(theirs)

    def is_intact(self, model: str) -> bool:
        """Whether it has the same rows and the same columns, by the same steps."""
        if model not in self.reached:
            return model not in self._unseen
        if model not in self._intact:
            self._intact[model] = model not in self._unseen  # Stands while its own parents are asked.
            self._intact[model] &= model in self.before.models and model in self.after.models and self._kept(model)
        return self._intact[model]

    def is_only_rewritten(self, model: str) -> bool:
        """Whether its own edit leaves each column's formula as it was."""
        columns = self.before.columns(model)
        refs = [ColumnRef(model, column) for column in columns]
        return columns == self.after.columns(model) and not any(map(self.has_another_formula, refs))

    def has_another_formula(self, ref: ColumnRef) -> bool:
        """Whether the value is worked out in another way, here or upstream, whichever rows it is taken from."""
        if not (self.before.has(ref) and self.after.has(ref)):
            return False
        ours, theirs = (side.signature(ref.model, ref.column) for side in (self.before, self.after))
        return ours.formula != theirs.formula

    def edits_beneath(self, old: ColumnRef, new: ColumnRef) -> tuple[str, ...]:
        """The edited models that a column is computed through. Those that make a difference, if any do."""
        sides = [side.signature(ref.model, ref.column) for side, ref in ((self.before, old), (self.after, new))]
        models = sorted(sides[0].models | sides[1].models)
        return tuple([model for model in models if not self.is_intact(model)] or models)

    def _kept(self, model: str) -> bool:
        columns = self.before.columns(model)
        return columns == self.after.columns(model) and all(self._keeps(model, name) for name in (None, *columns))

    def _keeps(self, model: str, column: str | None) -> bool:
        ours, theirs = self.before.signature(model, column), self.after.signature(model, column)
        return ours.steps == theirs.steps and not self._doubts(theirs)

    def _doubts(self, signature: Signature) -> list[Unknown]:
        """Equal steps prove nothing where one of them cannot be read and what goes into it has changed."""
        doubts = []
        for name in sorted(signature.given):
            if name in self._unseen:
                doubts.append(self._unseen[name])
            elif altered := sorted(parent for parent in self.mentions.parents(name) if not self.is_intact(parent)):
                reason = f"{name} reads {altered[0]}, which has changed, through a step that cannot be followed."
                doubts.append(Unknown(reason, "Run both versions on the warehouse.", name))
        return doubts

    def compare(self, old: ColumnRef, new: ColumnRef) -> Comparison:
        if (old, new) not in self._comparisons:
            self._comparisons[old, new] = _SAME if self.is_same(old, new) else self._compared(old, new)
        return self._comparisons[old, new]

    def _compared(self, old: ColumnRef, new: ColumnRef) -> Comparison:
        for side, ref in ((self.before, old), (self.after, new)):
            if problem := side.project.problem(ref.model):
                return Comparison(Verdict.UNKNOWN, unknowns=(problem,))
        project, _ = self._together(old.model, new.model)
        found = self._as_held[old, new] = project.compare(old, self._placed(new))
        if found.verdict is Verdict.CONFORMING and old == new:
            found = self._regrouped(project, new) or found
        doubts = self._doubts(self.after.signature(new.model, new.column))
        if found.differences and all(map(_is_another_series, found.differences)):
            reason = f"The series of dates or numbers in {new.model}, or upstream of it, is written in another way."
            doubts.append(Unknown(reason, "Check that it still covers the same range.", new.model))
        elif found.verdict is Verdict.DIVERGENT:
            doubts = []
        unknowns = tuple(dict.fromkeys((*doubts, *map(_plain_unknown, found.unknowns))))
        if doubts:
            return Comparison(Verdict.UNKNOWN, unknowns=unknowns)
        return replace(found, differences=tuple(map(_plain_difference, found.differences)), unknowns=unknowns)

    def _regrouped(self, project: Project, ref: ColumnRef) -> Comparison | None:
        """The total may stand while each group's share moves, as when revenue goes by the day of shipping."""
        keys = {name for key in self.after.project.plan(ref.model).keys for name in key} - {ref.column}
        for key in (ColumnRef(ref.model, name) for name in sorted(keys)):
            if self.has_another_formula(key):
                found = project.compare(key, self._placed(key))
                if Pattern.AGGREGATION in found.patterns:
                    old, new = (side.project.column(key.model, key.column) for side in (self.before, self.after))
                    summary = f"The total is the same, but {key.column}, by which it is grouped, is another value."
                    difference = Difference(Pattern.AGGREGATION, summary, old.expression, new.expression)
                    return Comparison(Verdict.DIVERGENT, (Pattern.AGGREGATION,), (difference,))
        return None

    def case(self, old: ColumnRef, new: ColumnRef) -> Case:
        """A compared pair, within the one project that holds both versions."""
        project, models = self._together(old.model, new.model)
        return Case(project, models, (old, self._placed(new)), self._as_held[old, new].differences)

    def _placed(self, new: ColumnRef) -> ColumnRef:
        return ColumnRef(new.model + _AFTER, new.column) if new.model in self._second_editions else new

    def _together(self, *models: str) -> tuple[Project, dict[str, Model]]:
        """Both versions as one project, which holds at least these models."""
        held = self._held[1] if self._held else {}
        if self._held is None or not all(name in held or name + _AFTER in held for name in models):
            self._held = self._joined({*models, *held})
        return self._held

    def surroundings(self, models: Collection[str]) -> set[str]:
        """The models with their ancestors, and the staging models whose tests speak of the same tables."""
        needed = self.mentions.above(models)
        pending = [table.name for table in self.tables if table.name in needed]
        staging: set[str] = set()
        while pending:
            children = self.mentions.children(pending.pop()) - staging
            plain = {child for child in children if len(self.mentions.parents(child)) == 1}
            staging |= plain
            pending += plain
        tested = {name for name in staging for side in (self._old, self._new) if name in side and side[name].keys}
        return needed | self.mentions.above(tested)

    @cached_property
    def _second_editions(self) -> dict[str, Model]:
        return {
            name: replace(self._with_surviving_facts(name), name=name + _AFTER, edition=_AFTER)
            for name in sorted(self.reached)
            if name in self.after.models and not self.is_intact(name)
        }

    def _joined(self, more: set[str]) -> tuple[Project, dict[str, Model]]:
        names = sorted(self.surroundings({*self._second_editions, *more}) & self._old.keys())
        held = {name: self._first_edition(name) for name in names}
        held |= {model.name: model for model in self._second_editions.values()}
        doubted = {name: self.after.project.resolve(name) for name in self._keys}
        held |= {
            found.name: replace(held[found.name], keys=(*held[found.name].keys, tuple(self._keys[name])))
            for name, found in doubted.items()
            if isinstance(found, Model) and found.name in held
        }
        keys = {name: key for name, key in self._keys.items() if not isinstance(doubted[name], Model)}
        return Project(held.values(), self.tables, keys=keys), held

    def _first_edition(self, name: str) -> Model:
        """A test that the change adds to a model which it leaves alone speaks of the old version too."""
        old = self._old[name]
        return replace(old, keys=(*old.keys, *self._new[name].keys)) if self.is_intact(name) else old

    def _with_surviving_facts(self, name: str) -> Model:
        """A test that passed on the old SQL holds for the new one only where the steps beneath it are the same."""
        new = _without_facts(self.after.models[name])
        new = replace(new, relations=new.relations or (name,))
        if not (self.before.is_read(name) and self.after.is_read(name) and self._keeps(name, None)):
            return new
        kept = {column for column in self.before.columns(name) if self._keeps(name, column)}
        keys = tuple(key for key in self._old[name].keys if kept.issuperset(map(str.lower, key)))
        return replace(new, keys=keys)


def _text(model: Model | None) -> object:
    return model and (model.sql, model.problem, model.dialect)


def _without_facts(model: Model) -> Model:
    return replace(model, keys=())


def _aligned(old: Model, new: Model) -> tuple[Model, Model]:
    """Comments and layout are no edit, and the types that only one side's catalogue gives serve both."""
    if old.sql != new.sql and (tokens := _tokens(old)) and tokens == _tokens(new):
        new = replace(new, sql=old.sql)
    if bool(old.columns) == bool(new.columns):
        return old, new
    return replace(old, columns=old.columns or new.columns), replace(new, columns=new.columns or old.columns)


def _tokens(model: Model) -> list[tuple[TokenType, str]] | None:
    try:
        tokens = sqlglot.tokenize(model.sql or "", read=model.dialect)
    except SqlglotError:
        return None
    return [(token.token_type, _spelling(token)) for token in tokens]


def _spelling(token: Token) -> str:
    is_quoted = "STRING" in token.token_type.name or token.token_type is TokenType.IDENTIFIER
    return token.text if is_quoted else token.text.lower()


def _tables(before: Source, after: Source) -> list[Table]:
    """Both versions run on the same data."""
    tables = {table.name: table for table in before.tables}
    for table in after.tables:
        known = tables.get(table.name, table)
        tables[table.name] = replace(table, columns={**known.columns, **table.columns})
    return list(tables.values())


def _is_another_series(difference: Difference) -> bool:
    """The engine knows a generated series only by its text, so it cannot tell two spellings from two series."""
    is_spine = difference.minor and difference.pattern is Pattern.JOIN_GRAIN
    return is_spine and bool(difference.canonical and difference.candidate)


def _plain_difference(difference: Difference) -> Difference:
    old, new = (
        side and Fragment(side.sql, side.model.removesuffix(_AFTER))
        for side in (difference.canonical, difference.candidate)
    )
    summary = with_sides(difference.summary.replace(_AFTER, ""), "old version", "new version")
    return replace(difference, summary=summary, canonical=old, candidate=new)


def _plain_unknown(unknown: Unknown) -> Unknown:
    reason, settled_by = (text.replace(_AFTER, "") for text in (unknown.reason, unknown.settled_by))
    return Unknown(reason, settled_by, unknown.model and unknown.model.removesuffix(_AFTER))
