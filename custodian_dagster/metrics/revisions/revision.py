"""What an edit reaches, and what it leaves as it was. Nothing else of the project is ever parsed."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from custodian_dagster.metrics.engine import (
    ColumnRef,
    Model,
    Project,
    Table,
    Unknown,
)
from custodian_dagster.metrics.engine.tracing.signatures import Signature, Signatures
from custodian_dagster.metrics.revisions.mentions import Mentions
from custodian_dagster.metrics.sources.assets import Source

# A date or time, the id of an invocation, and the length that dbt gives a spine which ends today.
_OF_THE_MOMENT = re.compile(r"'\d{4}-\d\d-\d\d[^']*'|'[0-9a-f-]{36}'|generated_number\s*<=\s*\d+")
_DAY = re.compile(r"'(\d{4}-\d\d-\d\d)")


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
        self._unseen = unseen_edits or {}
        old, new = ({asset.name: asset.model for asset in side.assets} for side in (before, after))
        new |= {name: replace(new[name], sql=old[name].sql) for name in old if _is_recompiled(old[name], new.get(name))}
        self.edited = {name for name in old.keys() | new.keys() if _text(old.get(name)) != _text(new.get(name))}
        self.edited |= self._unseen.keys() & new.keys()
        for name in old.keys() & new.keys():
            old[name], new[name] = _aligned(old[name], new[name])
        self.tables = _tables(before, after)
        # Of both versions, since an edit may drop a parent as well as add one.
        versions = [*old.values(), *(new[name] for name in sorted(self.edited & new.keys()))]
        self.mentions = Mentions(versions, self.tables, parents or {})
        self.old, self.new = old, new
        self.reached = self.mentions.below({*self.edited, *self._unseen}) & (old.keys() | new.keys())
        given = {*self.reached, *self._unseen}
        self.before, self.after = (Version(models, self.tables, self.edited, given) for models in (old, new))
        self._intact: dict[str, bool] = {}
        self.table_keys = {name: key for name, key in (keys or {}).items() if not self._gave_key(name, key)}

    def _gave_key(self, name: str, key: Sequence[str]) -> bool:
        """A key that the settings give a model is doubted after an edit, like one that a test gives."""
        found = self.before.project.resolve(name)
        model = self.old.get(name) or (self.old[found.name] if isinstance(found, Model) else None)
        if model:
            self.old[model.name] = replace(model, keys=(*model.keys, tuple(key)))
        return model is not None

    def is_same(self, old: ColumnRef, new: ColumnRef) -> bool:
        """Whether the two are computed by the very same steps."""
        if not (self.before.has(old) and self.after.has(new)):
            return False
        ours, theirs = self.before.signature(old.model, old.column), self.after.signature(new.model, new.column)
        return ours.steps == theirs.steps and not self.doubts(theirs)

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
        return self.is_recomputed(ref, ref)

    def is_recomputed(self, old: ColumnRef, new: ColumnRef) -> bool:
        if (old == new and new.model not in self.reached) or not (self.before.has(old) and self.after.has(new)):
            return False
        ours, theirs = self.before.signature(old.model, old.column), self.after.signature(new.model, new.column)
        return ours.formula != theirs.formula

    def edits_beneath(self, old: ColumnRef, new: ColumnRef) -> tuple[str, ...]:
        """The edited models that a column is computed through. Those that make a difference, if any do."""
        sides = [side.signature(ref.model, ref.column) for side, ref in ((self.before, old), (self.after, new))]
        models = sorted(sides[0].models | sides[1].models)
        return tuple([model for model in models if not self.is_intact(model)] or models)

    def _kept(self, model: str) -> bool:
        columns = self.before.columns(model)
        return columns == self.after.columns(model) and all(self.keeps(model, name) for name in (None, *columns))

    def keeps(self, model: str, column: str | None) -> bool:
        """Whether a column, or with None the choice of rows, comes about by the same steps."""
        ours, theirs = self.before.signature(model, column), self.after.signature(model, column)
        return ours.steps == theirs.steps and not self.doubts(theirs)

    def doubts(self, signature: Signature) -> list[Unknown]:
        """Equal steps prove nothing where one of them cannot be read and what goes into it has changed."""
        doubts = [self._unseen[name] for name in sorted(signature.models - signature.given) if name in self._unseen]
        for name in sorted(signature.given):
            if name in self._unseen:
                doubts.append(self._unseen[name])
            elif altered := sorted(parent for parent in self.mentions.parents(name) if not self.is_intact(parent)):
                reason = f"{name} reads {altered[0]}, which has changed, through a step that cannot be followed."
                doubts.append(Unknown(reason, "Run both versions on the warehouse.", name))
        return doubts

    def breakage(self, old: ColumnRef, new: ColumnRef) -> Unknown | None:
        """Why one version would not run, or cannot be read where the other can. Nothing is worth comparing then."""
        sides = (self.before, old), (self.after, new)
        if problem := next(filter(None, (side.problem(ref.model) for side, ref in sides)), None):
            return problem
        ours, theirs = (side.signature(ref.model, ref.column) for side, ref in sides)
        for name in sorted(ours.given ^ theirs.given):
            if problem := self.after.problem(name) or self.before.problem(name):
                return problem
        if missing := sorted(theirs.missing - ours.missing):
            reason = f"{new} needs a column {missing[0]}, which the new version does not have."
            return Unknown(reason, "Restore the column, or update what reads it.", new.model)
        return None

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
        tested = {name for name in staging for side in (self.old, self.new) if name in side and side[name].keys}
        return needed | self.mentions.above(tested)


def _text(model: Model | None) -> object:
    return model and (model.sql, model.problem, model.dialect)


def _without_facts(model: Model) -> Model:
    return replace(model, keys=(), facts=())


def _is_recompiled(old: Model, new: Model | None) -> bool:
    """The same template, compiled at another time."""
    if not (new and old.template and old.template == new.template):
        return False
    if _OF_THE_MOMENT.sub("", old.sql or "") != _OF_THE_MOMENT.sub("", new.sql or ""):
        return False
    try:
        then, now = (date.fromisoformat(each.compiled_on) for each in (old, new))
        ours, theirs = ([*map(date.fromisoformat, _DAY.findall(each.sql or ""))] for each in (old, new))
        moves = {(later - earlier).days for earlier, later in zip(ours, theirs, strict=True)} - {0}
    except ValueError:
        return True
    # A date that the clock gives moves with it, at most to the start of another week, month or year.
    gap, slack = (now - then).days, 366 if then.year != now.year else 31 if then.month != now.month else 7
    return all(abs(move - gap) <= 1 or (move * gap > 0 and abs(move) <= abs(gap) + slack) for move in moves)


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
        tables[table.name] = replace(
            table,
            columns={**known.columns, **table.columns},
            keys=tuple(dict.fromkeys((*known.keys, *table.keys))),
            facts=tuple(dict.fromkeys((*known.facts, *table.facts))),
        )
    return list(tables.values())
