"""Evidence in dated changes: of schemas, of SQL, and tables that were deleted."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from custodian_dagster.catalog.protocol import StoredEntity
from custodian_dagster.investigation.evidence import RUN, Evidence
from custodian_dagster.investigation.history import Shape, earlier_shapes
from custodian_dagster.investigation.rules.notes.reading import first_line
from custodian_dagster.investigation.sql_changes import changed_lines, project_sql
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.investigation import Clue, Kind, Topic
from custodian_dagster.model.text import counted, one_line, shorten, some_of
from custodian_dagster.model.times import from_millis, to_millis

_BROKEN_COLUMN, _DELETED, _LOST_COLUMN, _NEW_SQL, _UNSEEN_SQL, _DDL, _A_HINT = 65, 55, 45, 45, 35, 30, 20
_SCHEMA, _VIEW, _JOB_SQL, _CHART_SQL = "schemaMetadata", "viewProperties", "dataTransformLogic", "chartQuery"
_CHANGED = (Topic.CHANGED,)


def read_changes(evidence: Evidence) -> None:
    assets = evidence.assets
    stored: dict[str, StoredEntity] = {}
    for kind, aspects in {"dataset": [_SCHEMA, _VIEW], "dataJob": [_JOB_SQL], "chart": [_CHART_SQL]}.items():
        if urns := [asset.urn for asset in assets if asset.type == kind]:
            stored |= evidence.run.catalog.get(urns, aspects, stamps=True)
    censuses = list(earlier_shapes(evidence.run, evidence.hops))
    read_columns, in_project = _columns_read(evidence), project_sql(evidence)
    for asset in assets:
        entity = stored.get(asset.urn) or StoredEntity(asset.urn, {})
        shapes = sorted((census[asset.urn] for census in censuses if asset.urn in census), key=lambda s: s.seen_at)
        clues = (
            _schema_clue(evidence, asset, entity, shapes[::-1], read_columns.get(asset.urn, {})),
            _sql_clue(evidence, asset, entity, shapes[::-1], in_project.get(asset.urn)),
        )
        evidence.clues += filter(None, clues)
    evidence.clues += _ddl_clues(evidence)
    _read_deletions(evidence)
    compared = f"{counted(len(censuses), 'earlier census', 'earlier censuses')} and " if censuses else ""
    evidence.checked.append(f"schema and SQL changes, from {compared}the catalogue's change stamps")


def _changed_at(evidence: Evidence, entity: StoredEntity, aspect: str) -> datetime | None:
    """When it was last replaced, if that is recent. A first version only dates its ingestion."""
    stamp = entity.stamps.get(aspect)
    at = from_millis(stamp.modified_ms) if stamp and stamp.version not in ("0", "1") else None
    return at if evidence.is_recent(at) else None


def _columns_read(evidence: Evidence) -> dict[str, dict[str, str]]:
    """By table and folded name, the columns that column lineage says are read on the way to the target."""
    read: dict[str, dict[str, str]] = {}
    for asset in evidence.assets:
        for edge in asset.column_edges:
            if edge.upstream_column:
                for member in evidence.estate.lineage.siblings(edge.upstream):
                    read.setdefault(member, {})[edge.upstream_column.casefold()] = edge.upstream_column
    return read


def _schema_clue(
    evidence: Evidence, asset: Entity, entity: StoredEntity, shapes: list[Shape], read: dict[str, str]
) -> Clue | None:
    if not (columns := asset.columns):
        return None
    now = {column.name.casefold(): column for column in columns}
    claimed = from_millis(entity.aspects.get(_SCHEMA, {}).get("lastModified", {}).get("time"))
    at = _changed_at(evidence, entity, _SCHEMA) or (claimed if evidence.is_recent(claimed) else None)
    clue = Clue(asset.urn, Kind.SCHEMA_CHANGE, "schema", asset.name, "", _A_HINT, at, _CHANGED)
    for shape in shapes:
        lost = {
            old.name: "was removed" if new is None else f"went from {old.native_type} to {new.native_type}"
            for old in shape.columns or ()
            if (new := now.get(old.name.casefold())) is None or new.kind != old.kind
        }
        if lost:
            needed = [name for name in lost if name.casefold() in read]
            # Where column lineage shows what is read, the loss of any other column is only a hint.
            weight = _BROKEN_COLUMN if needed else _A_HINT if read else _LOST_COLUMN
            statement = some_of([f"its column {name} {lost[name]}" for name in needed or lost], 3)
            return replace(
                clue, place="earlier schema", quote=(needed or [*lost])[0], statement=statement, weight=weight
            )
    if at is None:
        return None
    if missing := [name for folded, name in read.items() if folded not in now]:
        statement = f"its schema changed, and lacks {some_of(missing, 3)}, which is read downstream"
        return replace(clue, place="column lineage", quote=missing[0], statement=statement, weight=_BROKEN_COLUMN)
    if shapes and shapes[-1].seen_at < at:
        return None
    return replace(clue, place="name", statement="its schema was edited, and no earlier one is on record")


def _sql_clue(
    evidence: Evidence, asset: Entity, entity: StoredEntity, shapes: list[Shape], in_project: str | None
) -> Clue | None:
    statements = entity.aspects.get(_JOB_SQL, {}).get("transforms", ())
    sql = asset.sql.text if asset.sql else "\n".join(s.get("queryStatement", {}).get("value", "") for s in statements)
    if not sql.strip():
        return None
    at = next(filter(None, (_changed_at(evidence, entity, name) for name in (_VIEW, _JOB_SQL, _CHART_SQL))), None)
    known = [(shape.seen_at, shape.sql.text) for shape in shapes if shape.sql]
    if in_project and in_project.lower().split() != sql.lower().split():
        # The project has moved on since the last ingestion.
        known, sql, at = [(evidence.run.now, sql), *known], in_project, None
    clue = Clue(asset.urn, Kind.SQL_CHANGE, "SQL", first_line(sql), "its SQL was replaced", _UNSEEN_SQL, at, _CHANGED)
    for _, old in known:
        if old.lower().split() != sql.lower().split():
            evidence.sql_changes[evidence.estate.lineage.primary(asset.urn)] = changed_lines(old, sql)
            added, dropped = _lines_only_in(sql, old), _lines_only_in(old, sql)
            was = f", in place of “{shorten(one_line(dropped[0]), 200)}”" if added and dropped else ""
            if added or not dropped:
                quote = first_line(added[0] if added else sql)
                return replace(clue, quote=quote, statement=f"its SQL changed{was}", weight=_NEW_SQL)
            quote = first_line(dropped[0])
            return replace(clue, place="earlier SQL", quote=quote, statement="its SQL lost a line", weight=_NEW_SQL)
    # A census from before the stamp that saw the same SQL shows that something else in the aspect changed.
    return clue if at and not any(seen_at < at for seen_at, _ in known) else None


def _lines_only_in(text: str, other: str) -> list[str]:
    theirs = {one_line(line).lower() for line in other.splitlines()}
    return [line.strip() for line in text.splitlines() if line.strip() and one_line(line).lower() not in theirs]


def _ddl_clues(evidence: Evidence) -> Iterator[Clue]:
    urns = [asset.urn for asset in evidence.assets if asset.has_operations]
    start_ms = to_millis(evidence.run.now - evidence.run.settings.investigation.window)
    rows = evidence.run.catalog.timeseries(urns, "operation", start_ms=start_ms) if urns else {}
    for urn, operations in rows.items():
        ddl = [row for row in operations if row.get("operationType") in ("ALTER", "DROP")]
        at = from_millis(max((row.get("lastUpdatedTimestamp", 0) for row in ddl), default=0))
        if evidence.is_recent(at):
            # DDL that comes with every load is routine.
            weight = _DDL if len(ddl) < 3 else _A_HINT
            statement = "the warehouse reported DDL on it"
            yield Clue(urn, Kind.SCHEMA_CHANGE, "operations", ddl[0]["operationType"], statement, weight, at, _CHANGED)


def _read_deletions(evidence: Evidence) -> None:
    """Lineage leaves soft-deleted assets out, so those that something still reads are added here."""
    estate = evidence.estate
    deleted: dict[str, int] = {}
    for urn, hops in evidence.hops.items():
        for other in estate.lineage.recorded_producers(urn):
            if (entity := estate.entities.get(other)) and entity.removed and entity.type != RUN:
                deleted.setdefault(other, hops + 1)
    evidence.hops.update(deleted)
    stored = evidence.run.catalog.get(list(deleted), ["status"], stamps=True) if deleted else {}
    for urn, status in stored.items():
        at = _changed_at(evidence, status, "status")
        statement = "it was deleted, and lineage says that it is still read"
        evidence.clues.append(
            Clue(urn, Kind.DELETION, "name", estate.name(urn), statement, _DELETED if at else _A_HINT, at)
        )
