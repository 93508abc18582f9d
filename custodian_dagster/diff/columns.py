"""Which columns a change removes, renames or retypes, and what still reads them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from custodian_dagster.detection.features import FEATURE_TYPES, ColumnLineage
from custodian_dagster.detectors.schema.model import Change, Field
from custodian_dagster.detectors.schema.rules.column_types import retype_severity
from custodian_dagster.diff.results import ColumnChange, Consumer
from custodian_dagster.diff.targets import Targets
from custodian_dagster.metrics.engine import ColumnRef
from custodian_dagster.metrics.engine.planning.plan import Openness
from custodian_dagster.metrics.engine.planning.sqltypes import UNTYPED, Type
from custodian_dagster.metrics.engine.tracing.signatures import reads_of
from custodian_dagster.metrics.revisions.mentions import words_in
from custodian_dagster.metrics.revisions.revision import Revision
from custodian_dagster.metrics.sources.assets import Asset
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.findings import Severity
from custodian_dagster.model.labels import is_own


class ColumnChanges:
    def __init__(
        self,
        revision: Revision,
        targets: Targets,
        assets: Mapping[str, Asset],
        estate: Estate,
        declared: Mapping[str, ColumnRef],
    ) -> None:
        """`assets` are those of both sides, and `declared` the canonical columns that the new side still names."""
        self._revision, self._targets, self._assets, self._declared = revision, targets, assets, declared
        self._estate, self._lineage = estate, ColumnLineage(estate)
        self._old_reads = cache(lambda model: reads_of(revision.before.project.plan(model)))
        self._new_reads = cache(lambda model: reads_of(revision.after.project.plan(model)))
        self._old_types, self._new_types = (
            {asset.name: asset.model.columns for asset in target.source.assets if not asset.host}
            for target in (targets.base, targets.head)
        )
        # One side's catalog.json and the other's documentation spell the same types differently.
        self._unlike = targets.base.catalogued ^ targets.head.catalogued

    def rows(self) -> list[ColumnChange]:
        found: dict[ColumnRef, ColumnChange] = {}
        for model, types in self._old_types.items():
            if not self._revision.is_intact(model) or (
                model not in self._unlike and types != self._new_types.get(model)
            ):
                found |= {ColumnRef(model, row.column): row for row in self._changes(model)}
        consumers = {ref: self._consumers(ref, row.change) for ref, row in found.items()}
        roots = {ref: self._root(ref, found) for ref in found}
        for ref, root in roots.items():
            consumers[root] = [*consumers[root], *consumers[ref]]
        rows = [
            replace(
                row,
                consumers=tuple(dict.fromkeys(consumers[ref])),
                through=found[roots[ref]].place if roots[ref] != ref else None,
            )
            for ref, row in found.items()
        ]
        return sorted(rows, key=lambda row: (not row.consumers, row.through is not None, row.asset, row.column))

    def _changes(self, model: str) -> Iterator[ColumnChange]:
        before, after, label = self._revision.before, self._revision.after, self._assets[model].label
        old_types, new_types = (
            {name.lower(): kind for name, kind in types.get(model, {}).items()}
            for types in (self._old_types, self._new_types)
        )
        is_reached = model in self._revision.reached
        read = (
            {name for child in self._children(model) for name in self._read_before(child, model)} if is_reached else ()
        )
        old = dict.fromkeys((*(before.columns(model) if is_reached else ()), *sorted(read)))
        is_listed = is_reached and before.is_read(model) and not before.project.plan(model).openness
        come = [name for name in after.columns(model) if name not in old] if is_reached else []
        for column in old if is_listed else old | dict.fromkeys(old_types):
            ref = ColumnRef(model, column)
            if is_reached and self._is_gone(ref, old_types, new_types):
                formula = before.signature(model, column).formula
                name = next((name for name in come if after.signature(model, name).formula == formula), None)
                come = [each for each in come if each != name]
                yield ColumnChange(label, column, Change.RENAMED if name else Change.REMOVED, after=name)
            elif types := self._retyped(ref, old_types.get(column), new_types.get(column)):
                yield ColumnChange(label, column, Change.RETYPED, (), *types)

    def _is_gone(self, ref: ColumnRef, old_types: Mapping[str, str], new_types: Mapping[str, str]) -> bool:
        after = self._revision.after
        if ref.model not in after.models:
            return True
        if after.is_read(ref.model) and after.project.plan(ref.model).openness is not Openness.OPEN:
            return not after.has(ref) and (ref.column in old_types or self._revision.before.has(ref))
        # The SQL does not list its columns, so only the warehouse can tell.
        has_catalogs = ref.model in self._targets.base.catalogued and ref.model in self._targets.head.catalogued
        return has_catalogs and ref.column in old_types and ref.column not in new_types

    def _retyped(self, ref: ColumnRef, old: str | None, new: str | None) -> tuple[str, str] | None:
        """A wider type of the same kind breaks no reader."""
        before, after = self._revision.before, self._revision.after
        if ref.model not in self._unlike and old and new and old != new:
            platform = after.models[ref.model].dialect
            severity = retype_severity(Field("", old, "", None), Field("", new, "", None), platform)
            return (old, new) if severity not in (None, Severity.INFO) else None
        if ref.model not in self._revision.reached or not self._revision.has_another_formula(ref):
            return None
        ours, theirs = (side.project.plan(ref.model).types.get(ref.column, UNTYPED) for side in (before, after))
        return (old or ours.name, theirs.name) if _is_another_kind(ours, theirs) else None

    def _children(self, model: str) -> list[str]:
        return sorted(self._revision.mentions.children(model))

    def _read_before(self, child: str, model: str) -> set[str]:
        if child not in self._revision.before.models:
            return set()
        return {column for parent, column in self._old_reads(child).columns if parent == model}

    def _root(self, ref: ColumnRef, found: Mapping[ColumnRef, ColumnChange]) -> ColumnRef:
        """A `select *` passes a change on, and it is one change however far it goes."""
        before, seen = self._revision.before, {ref}
        while ref.model in self._revision.after.models and ref.model in self._revision.reached and before.has(ref):
            origin = before.project.column(ref.model, ref.column).origin
            if origin is None or origin in seen or origin not in found or found[origin].change != found[ref].change:
                break
            seen.add(ref := origin)
        return ref

    def _consumers(self, ref: ColumnRef, change: Change) -> list[Consumer]:
        readers = [child for child in self._children(ref.model) if self._still_reads(child, ref, change)]
        consumers = [self._named(reader) for reader in readers]
        if change is not Change.RETYPED:
            consumers += [Consumer(name, "metric") for name, canonical in self._declared.items() if canonical == ref]
        # An exposure does not say which columns it reads, and it fails with a model that no longer builds.
        exposed = [ref.model, *(sorted(self._revision.mentions.below(readers)) if change is not Change.RETYPED else ())]
        consumers += [
            Consumer(name, "exposure") for model in exposed for name in self._targets.head.exposures.get(model, ())
        ]
        return [*consumers, *self._in_the_catalogue(ref)]

    def _still_reads(self, child: str, ref: ColumnRef, change: Change) -> bool:
        after = self._revision.after
        if snapshot := self._targets.head.snapshots.get(child):
            return ref.column in words_in(snapshot[1]) or "*" in snapshot[1]
        if child not in after.models:
            return False
        reads, sql = self._new_reads(child), after.models[child].sql
        if not (reads.is_whole and after.is_read(child)):
            return sql is None or ref.column in words_in(sql)
        if change is Change.RETYPED:
            return (ref.model, ref.column) in reads.columns
        if ref.model not in after.models:
            return ref.column in self._read_before(child, ref.model) and ref.model in self._parents_now(child)
        if ref.model not in after.project.parents(child):
            return False
        # A join to a table of unknown shape hides that the name is gone.
        is_hidden = ref.column in reads.assumed and ref.column in self._read_before(child, ref.model)
        return ref.column in reads.missing or is_hidden

    def _parents_now(self, child: str) -> set[str]:
        """Removed models included, which a view of the warehouse may go on selecting from."""
        tables = self._revision.after.project.tables(child)
        found = (self._revision.before.project.resolve(table, within=child) for table in tables)
        return {each.name for each in found if each}

    def _named(self, reader: str) -> Consumer:
        if snapshot := self._targets.head.snapshots.get(reader):
            return Consumer(snapshot[0], "snapshot")
        asset = self._assets[reader]
        if asset.host or reader in self._new_types:
            return (
                Consumer(asset.label.removeprefix("metric."), "metric")
                if asset.host
                else Consumer(asset.label, "model")
            )
        return Consumer(asset.label, self._kind(asset.urns[0]) if asset.urns else "view")

    def _in_the_catalogue(self, ref: ColumnRef) -> Iterator[Consumer]:
        """What has no SQL that we hold: by column lineage, or else because it reads the table and says no more."""
        urns, estate = self._assets[ref.model].urns, self._estate
        if not urns:
            return
        readers = [urn for urn, _ in self._lineage.readers(urns[0], ref.column)]
        features = self._lineage.features_of(urns[0], [ref.column])
        readers += [urn for urn, column in features.items() if (column or "").lower() == ref.column]
        readers += [
            urn
            for urn in estate.lineage.consumers(urns[0])
            if estate.entities[urn].type in ("chart", "dashboard") and not self._lineage.names_columns(urns[0], urn)
        ]
        for urn in readers:
            is_dbt = any(entity.platform == "dbt" for entity in estate.table(urn))
            if not (is_own(urn) or is_dbt or urn in self._judged_by_sql):
                yield Consumer(estate.name(urn), self._kind(urn))

    @cached_property
    def _judged_by_sql(self) -> set[str]:
        """The catalogue knows a model as it was. The change may have updated it, or removed it."""
        after = self._revision.after
        return {
            urn
            for name, asset in self._assets.items()
            if name in self._old_types or (name in self._revision.reached and after.is_read(name))
            for urn in asset.urns
        }

    def _kind(self, urn: str) -> str:
        kind = self._estate.entities[urn].type
        return "feature" if kind in FEATURE_TYPES else kind


def _is_another_kind(old: Type, new: Type) -> bool:
    """Whether a sum is an integer or a decimal is the warehouse's choice, so only the kind of value counts."""
    return UNTYPED not in (old, new) and old.name != new.name and not (old.numeric and new.numeric)
