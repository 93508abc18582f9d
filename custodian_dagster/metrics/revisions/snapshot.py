"""A column's definition as it stood, with all that it selects from, in a form that a record can hold."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, replace

import msgspec

from custodian_dagster.metrics.discovery.members import Metric
from custodian_dagster.metrics.engine import ColumnRef, Comparison, Fragment, Model, Table, Unknown, Verdict
from custodian_dagster.metrics.engine.planning.relations import agree, names_of
from custodian_dagster.metrics.revisions.periods import compare_periods
from custodian_dagster.metrics.revisions.revision import Revision
from custodian_dagster.metrics.revisions.verdicts import Verdicts
from custodian_dagster.metrics.sources.assets import Asset, Source
from custodian_dagster.metrics.sources.library import Library
from custodian_dagster.metrics.sources.recipes import Recipe
from custodian_dagster.metrics.wording import around_the_difference
from custodian_dagster.model.text import one_line, shorten

_LONGEST_EXCERPT = 200
_ONE_BY_PERIOD = Unknown("One version is a column, and the other a dbt metric with no total.", "Query both by period.")


@dataclass(frozen=True)
class Snapshot:
    column: ColumnRef
    models: tuple[Model, ...]
    tables: tuple[Table, ...]
    recipe: Recipe | None = None

    @classmethod
    def of(cls, library: Library, metric: Metric | Recipe) -> "Snapshot":
        if isinstance(metric, Recipe):
            relations = metric.relations(library.models[metric.host].dialect)
            found = (library.project.resolve(each, within=metric.host) for each in relations)
            hosts = sorted({metric.host, *(each.name for each in found if isinstance(each, Model))})
            return cls._taken(library, metric.ref, hosts, metric)
        declared_in = metric.declaration and metric.declaration.declared_in
        recipe = next((each for each in library.source.recipes if declared_in == f"dbt metric {each.metric}"), None)
        return cls._taken(library, metric.canonical, [metric.canonical.model], recipe)

    @classmethod
    def _taken(cls, library: Library, column: ColumnRef, hosts: list[str], recipe: Recipe | None) -> "Snapshot":
        names = sorted({*hosts, *library.ancestors(*hosts)})
        read = {table for name in names for table in library.project.tables(name)}
        tables = tuple(table for table in library.source.tables if table.name in read)
        return cls(column, tuple(library.models[name] for name in names), tables, recipe)

    @property
    def has_a_total(self) -> bool:
        return any(model.name == self.column.model for model in self.models)

    def packed(self) -> str:
        return b64encode(zlib.compress(msgspec.json.encode(self))).decode()

    @classmethod
    def unpacked(cls, text: str) -> "Snapshot":
        """Raises `ValueError` if the text is damaged."""
        try:
            return msgspec.json.decode(zlib.decompress(b64decode(text)), type=cls)
        except (zlib.error, msgspec.DecodeError) as error:
            raise ValueError(str(error)) from error

    def has_the_sql_of(self, other: "Snapshot") -> bool:
        ours, theirs = ([(model.name, model.sql) for model in each.models] for each in (self, other))
        return self.column == other.column and ours == theirs and self.recipe == other.recipe

    def compare(self, later: "Snapshot", library: Library) -> Comparison:
        """`later` is of the library, whose tables and tests describe the data for both."""
        if self.has_the_sql_of(later):
            return Comparison(Verdict.CONFORMING)
        read = {table.name for table in (*self.tables, *later.tables)}
        own = {model.name for model in (*self.models, *later.models)}
        staging = [
            model
            for name, model in library.models.items()
            if model.keys and name not in own and not library.project.parents(name)
            if not read.isdisjoint(library.project.tables(name))
        ]
        tables = (*later.tables, *(table for table in self.tables if not _is_among(table, later.tables)))
        # A manifest and a catalogue name the platform differently, and a team may go from one to the other.
        before, after = (
            Source(
                tuple(Asset(replace(model, realm=""), model.name) for model in (*each.models, *staging)),
                tuple(replace(table, realm="") for table in tables),
                recipes=(each.recipe,) if each.recipe else (),
            ).with_recipe_queries()
            for each in (self, later)
        )
        verdicts = Verdicts(Revision(before, after, keys=library.keys))
        total = verdicts.compare(self.column, later.column) if self.has_a_total and later.has_a_total else None
        if self.recipe and later.recipe:
            found = compare_periods(verdicts, self.recipe, later.recipe, total)
            return found if found is total else self._with_the_edit(found, later)
        return total or Comparison(Verdict.UNKNOWN, unknowns=(_ONE_BY_PERIOD,))

    def _with_the_edit(self, found: Comparison, later: "Snapshot") -> Comparison:
        """A formula that stands as it was shows nothing, so the lines that differ beneath it take its place."""
        then = {model.name: model.sql for model in self.models}
        edited = next((model for model in later.models if then.get(model.name, model.sql) != model.sql), None)
        if edited is None or any(each.canonical != each.candidate for each in found.differences):
            return found
        sides = around_the_difference(one_line(then[edited.name] or ""), one_line(edited.sql or ""))
        old, new = (Fragment(shorten(sql, _LONGEST_EXCERPT), edited.name) for sql in sides)
        differences = tuple(replace(each, canonical=old, candidate=new) for each in found.differences)
        return replace(found, differences=differences)


def _is_among(table: Table, tables: tuple[Table, ...]) -> bool:
    return any(agree(one, other) for each in tables for one in names_of(each) for other in names_of(table))
