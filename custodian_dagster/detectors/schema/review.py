"""Schema changes from end to end: compare with the baselines, find the roots, and keep the baselines up to date."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import msgspec

from custodian_dagster.dbt.columns import KEPT, has_only_some_columns
from custodian_dagster.detection.departures import departures
from custodian_dagster.detection.features import ColumnLineage
from custodian_dagster.detection.known_roots import KnownRoots
from custodian_dagster.detection.run import Run
from custodian_dagster.detectors.schema.findings import NAME, schema_finding
from custodian_dagster.detectors.schema.measure.baselines import RECORD, Baseline, Baselines, DurableBaseline, pack
from custodian_dagster.detectors.schema.measure.warehouse import Listing, read_listings
from custodian_dagster.detectors.schema.model import (
    IN_WAREHOUSE,
    Change,
    Field,
    FieldChange,
    SchemaResult,
    SchemaRow,
    SeenIn,
)
from custodian_dagster.detectors.schema.rules.comparison import compare_schemas, fields_of, next_baseline
from custodian_dagster.detectors.schema.rules.roots import Break, break_key, echo_roots, find_roots, with_known_roots
from custodian_dagster.detectors.schema.rules.two_sources import respelled, warehouse_fields
from custodian_dagster.model.closings import Closing, Ending
from custodian_dagster.model.column_patterns import column_fits
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, name_matches
from custodian_dagster.model.findings import Finding, Judgement, Record
from custodian_dagster.model.reach import Reach
from custodian_dagster.model.text import counted, some_of

_NO_FIELDS = (None, "[]")


@dataclass(frozen=True, slots=True)
class _Comparison:
    before: tuple[Field, ...]
    current: tuple[Field, ...]
    changes: Sequence[FieldChange]
    fingerprint: str

    @property
    def breaks(self) -> tuple[FieldChange, ...]:
        return tuple(change for change in self.changes if change.is_break)

    @property
    def following(self) -> tuple[Field, ...]:
        return next_baseline(self.before, self.current, self.changes)

    def seen_in(self, change: FieldChange) -> SeenIn:
        """A column that is gone was looked for where its parent, or the table's other columns, were read."""
        field = next((each for each in self.current if each.name == change.column), None)
        parent = change.column.rpartition(".")[0]
        peers = (each for each in self.current if each.name.rpartition(".")[0] == parent)
        is_listed = any(each.kind == IN_WAREHOUSE for each in ([field] if field else peers))
        return "warehouse" if is_listed and change.change is not Change.NULLABILITY else "catalogue"


class SchemaReview:
    """Compares every dataset, since a root may lie outside the scope, and judges only those inside it."""

    def __init__(self, estate: Estate, run: Run, scope: frozenset[str]) -> None:
        self._estate, self._run, self.scope = estate, run, scope
        self._options = run.settings.schema_options
        self._baselines = Baselines(run.state)
        self._durable = run.records.typed(RECORD, DurableBaseline)
        self._columns = ColumnLineage(estate)
        self._known_roots = KnownRoots(NAME, estate, run)
        self._roots: dict[Break, str] = {}
        self._compared: dict[str, _Comparison] = {}
        self._first_seen: dict[str, Baseline] = {}
        self._unknown: dict[str, tuple[FieldChange, ...]] = {}
        self._once_broken = set(self._durable)
        self._accepted_now: dict[str, str] = {}
        self._accepted_table: set[str] = set()
        self._unchanged = 0
        self._datasets = self._near_changes() if run.is_incremental(estate) else estate.datasets
        self._excluded = {
            each.urn for each in self._datasets if any(name_matches(name, each) for name in self._options.exclude)
        }
        listings = self._read_warehouses()
        for entity in self._datasets:
            self._look_at(entity, listings.get(estate.lineage.primary(entity.urn)) if listings else None)
        self._departed = departures(NAME, self._baselines.urns() | self._durable.keys(), estate, run)

    def _near_changes(self) -> list[Entity]:
        """Also those that have been broken, since a change may be an echo of theirs, or their root."""
        estate = self._estate
        broken = {
            member for urn in (*self._durable, *self._baselines.broken()) for member in estate.lineage.siblings(urn)
        }
        self.scope |= broken & self._run.widened.in_scope(estate) if broken else broken
        return [each for each in estate.datasets if each.urn in self.scope or each.urn in broken]

    def _read_warehouses(self) -> dict[str, Listing]:
        estate = self._estate
        watched = (
            estate.lineage.primary(each.urn)
            for each in (self._datasets if self._run.settings.warehouses else ())
            if each.urn not in self._excluded
            if each.urn in self.scope or each.urn in self._durable or self._baselines.get(each.urn)
        )
        return read_listings([estate.entities[urn] for urn in dict.fromkeys(watched)], estate, self._run.settings)

    def _look_at(self, entity: Entity, listing: Listing | None) -> None:
        urn = entity.urn
        local, durable = self._baselines.get(urn), self._durable.get(urn)
        known, listed = durable or local, listing.columns if listing else ()
        if local and local.was_broken:
            self._once_broken.add(urn)
        if urn in self._excluded:
            return
        # The catalogue may be behind the warehouse, so it cannot stand in for one that does not answer.
        is_away = listing and not listed and known and any(field.kind == IN_WAREHOUSE for field in known.fields)
        is_partial, columns_json = has_only_some_columns(entity, self._estate), entity.columns_json
        if is_away or ((columns_json in _NO_FIELDS or is_partial) and not listed):
            if known:
                self._unknown[urn] = local.breaks if local else ()
            return
        seen = f"{columns_json}{listed or ''}"
        fingerprint = hashlib.sha1(seen.encode(), usedforsecurity=False).hexdigest()[:16]
        if local and local.fingerprint == fingerprint and not durable:
            if KEPT in entity.custom_properties and not listed:
                self._unknown[urn] = ()
            else:
                self._unchanged += urn in self.scope
            return
        if not known and urn not in self.scope:
            return
        catalogued = known.fields if known and is_partial else fields_of(entity.columns or ())
        if listed and not catalogued:
            # dbt's source gives a schema only to its own twin. Starting from nothing, a break would be the baseline.
            twins = self._estate.table(urn)
            catalogued = fields_of(next(filter(None, (each.columns for each in twins)), ()))
            for twin in twins:
                known = known or self._durable.get(twin.urn) or self._baselines.get(twin.urn)
        current = warehouse_fields(listed, catalogued) if listed else catalogued
        if known or listed:
            platform = listing.platform if listing and listed else entity.platform or ""
            before = respelled(known.fields if known else catalogued, current, platform)
            changes = compare_schemas(before, current, platform)
            counting = [change for change in changes if not _is_in(change, self._options.ignore_columns)]
            comparison = _Comparison(before, current, counting, fingerprint)
            if known or comparison.breaks:
                self._compared[urn] = comparison
                return
        self._first_seen[urn] = Baseline(fingerprint, pack(current))

    def _breaks_by_root(self) -> dict[str, dict[str, list[FieldChange]]]:
        # A table whose schema is unknown today keeps its last breaks, or each of its echoes would become a root.
        breaks = {**self._unknown, **{urn: each.breaks for urn, each in self._compared.items()}}
        found = find_roots(self._estate, self._columns, breaks)
        roots = self._roots = with_known_roots(found, self._known_roots.standing)
        grouped: dict[str, dict[str, list[FieldChange]]] = defaultdict(lambda: defaultdict(list))
        for urn, changes in breaks.items():
            for change in changes:
                grouped[roots[break_key(self._estate, urn, change)]][urn].append(change)
        return grouped

    def accept(self, table: str, by: str, columns: Sequence[str] = ()) -> list[tuple[str, FieldChange]]:
        """Takes the table's breaks as intended, with their echoes downstream, and returns them."""
        members = self._estate.lineage.siblings(table)
        taken = [
            (urn, change)
            for root, group in self._breaks_by_root().items()
            for urn, changes in group.items()
            for change in changes
            if (root in members or urn in members) and urn in self._compared
            if not columns or _is_in(change, columns)
        ]
        settled = set(taken)
        for urn in dict.fromkeys(urn for urn, _ in taken):
            each = self._compared[urn]
            left = [change for change in each.changes if (urn, change) not in settled]
            self._compared[urn] = replace(each, changes=left)
            self._accepted_now[urn] = by
        self._accepted_table = set(members)
        self.scope = frozenset({*members, *self._accepted_now})
        return taken

    def result(self) -> SchemaResult:
        estate, grouped = self._estate, self._breaks_by_root()
        root_of = {
            (urn, change): root for root in grouped for urn, changes in grouped[root].items() for change in changes
        }
        rows = [
            _row(urn, change, root if root not in estate.lineage.siblings(urn) else None, each.seen_in(change))
            for urn, each in self._compared.items()
            if urn in self.scope
            for change in each.changes
            for root in [root_of.get((urn, change))]
        ]
        self._columns.reach = Reach(estate, len(grouped))
        findings = [
            schema_finding(estate, self._columns, root, group)
            for root, group in grouped.items()
            if any(
                urn in group and urn in self._compared and urn in self.scope for urn in estate.lineage.siblings(root)
            )
        ]
        echoes = {row.urn: row.root for row in rows if row.root}
        unknown = tuple(urn for urn in self._unknown if urn in self.scope)
        compared = self._unchanged + len(self.scope & self._compared.keys())
        rows.sort(key=lambda row: (-row.severity.rank, row.root is not None, estate.name(row.urn), row.column))
        judgement = self._judgement(findings, grouped, echoes, unknown)
        only = tuple(sorted(self.scope)) if self._run.is_incremental(estate) else None
        return SchemaResult(tuple(rows), judgement, compared, tuple(self._first_seen), unknown, only)

    def _judgement(
        self,
        findings: list[Finding],
        grouped: dict[str, dict[str, list[FieldChange]]],
        echoes: dict[str, str],
        unknown: tuple[str, ...],
    ) -> Judgement:
        estate, siblings = self._estate, self._estate.lineage.siblings
        broken = {urn for group in grouped.values() for urn in group}
        # A break that was seen to end does not come back because its table is away.
        mended = {urn for urn in unknown if urn not in self._durable or self._durable[urn].accepted_by}
        suspects = (self._once_broken - mended) | broken | self._accepted_now.keys()
        judged = self.scope & {member for urn in suspects for member in siblings(urn)}
        undecided = {member for urn in unknown if urn in broken or urn in self._durable for member in siblings(urn)}
        closings = {}
        for urn in judged:
            accepted_by = next(filter(None, map(self._accepted_by, siblings(urn))), "")
            if urn in self._excluded:
                closings[urn] = Closing(Ending.RULE_REMOVED, "its schema is no longer watched.")
            elif estate.lineage.primary(urn) in grouped:
                closings[urn] = Closing(Ending.OTHER, "nothing in the catalogue reads the table any more.")
                # A gap in the census may be hiding the consumers.
                undecided.update(() if estate.coverage.complete else [urn])
            elif urn in echoes:
                closings[urn] = Closing(Ending.JOINED, f"it is part of the same break in {estate.name(echoes[urn])}.")
            elif accepted_by:
                closings[urn] = Closing(Ending.ACCEPTED, f"{accepted_by} accepted the new schema.")
            else:
                closings[urn] = Closing(Ending.RECOVERED, "the schema agrees with its baseline again.")
        names = some_of([estate.name(urn) for urn in unknown])
        notice = f"{counted(len(unknown), 'dataset')} had no schema today, which is unknown and no change: {names}."
        return Judgement(
            NAME,
            self._run.as_of,
            frozenset(judged),
            tuple(findings),
            undecided=frozenset(undecided & judged),
            closings=closings,
            records=self._records(findings, judged),
            notices=(notice,) if unknown else (),
        )

    def _records(self, findings: list[Finding], judged: frozenset[str]) -> tuple[Record, ...]:
        siblings, table = self._estate.lineage.siblings, self._accepted_table
        incidents = {urn: each.incident_urn for each in findings if each.incident_type for urn in siblings(each.cause)}
        accepted = table | self._accepted_now.keys()
        records = [
            record if urn in accepted else replace(record, for_incident=incidents.get(urn, ""))
            for urn in sorted(judged)
            if (record := self._record(urn, urn in incidents or urn in accepted))
        ]
        # Were the table accepted without its echoes, each of them would become a root.
        echoes = tuple(record.urn for record in records if record.key not in table)
        return (
            *(replace(record, after=echoes) if record.key in table else record for record in records),
            *(Record(RECORD, urn, None) for urn in sorted(self._departed.long_gone & self._durable.keys())),
        )

    def _accepted_by(self, urn: str) -> str:
        if (each := self._compared.get(urn)) is None or each.breaks:
            return ""
        return self._accepted_now.get(urn) or (self._durable[urn].accepted_by if urn in self._durable else "")

    def _record(self, urn: str, must_last: bool) -> Record | None:
        """A broken echo gets none: a baseline that is rebuilt for one raises nothing and resolves nothing."""
        each, accepted_by, is_kept = self._compared.get(urn), self._accepted_by(urn), urn in self._durable
        if each and (accepted_by or each.breaks) and (must_last or is_kept):
            data = msgspec.to_builtins(DurableBaseline(each.following, accepted_by))
            return Record(RECORD, urn, data, f"Custodian record: schema baseline of {self._estate.name(urn)}")
        return Record(RECORD, urn, None) if is_kept and urn not in self._unknown else None

    def to_keep(self, *, replace: bool) -> dict[str, object]:
        changed = dict(self._first_seen)
        for urn in self.scope & self._compared.keys():
            each = self._compared[urn]
            was_broken = bool(each.breaks) or urn in self._once_broken or urn in self._accepted_now
            changed[urn] = Baseline(
                "" if each.breaks else each.fingerprint, pack(each.following), each.breaks, was_broken
            )
        keep = self._departed.keep | self._known_roots.to_keep(echo_roots(self._roots))
        return keep | self._baselines.to_keep(
            {urn: new for urn, new in changed.items() if new != self._baselines.get(urn)},
            self._departed.long_gone,
            replace=replace,
        )


def _is_in(change: FieldChange, patterns: Sequence[str]) -> bool:
    """A pattern that names a record names its members too."""
    return any(column_fits(path, patterns) for path in accumulate(change.column.split("."), "{}.{}".format))


def _row(urn: str, change: FieldChange, root: str | None, seen_in: SeenIn) -> SchemaRow:
    return SchemaRow(
        urn,
        change.column,
        change.change,
        change.severity,
        change.detail,
        change.before,
        change.after,
        change.renamed_to,
        root,
        seen_in,
    )
