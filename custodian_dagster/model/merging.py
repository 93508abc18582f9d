"""A census with later readings merged in, and which tables those can affect."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate, Merged, TypeCoverage


def merged(census: Estate, rows: Iterable[Entity], read_at: Mapping[str, datetime], observed_at: datetime) -> Estate:
    """`rows` replace their namesakes. An urn that was read and has no row is gone."""
    fresh = {row.urn: row for row in rows if row.urn in read_at}
    kept, change = [], Counter[str]()
    for row in census.rows:
        if row.urn not in read_at:
            kept.append(row)
        elif row.urn in fresh:
            kept.append(fresh.pop(row.urn))
        else:
            change[row.type] -= 1
    change.update(row.type for row in fresh.values())
    counts = dict(census.coverage.entities)
    if fresh:
        # In the order of a whole census, which is that of the names in a finding.
        places = {kind: place for place, kind in enumerate(counts)}
        kept = sorted([*kept, *fresh.values()], key=lambda row: (places.get(row.type, len(places)), row.urn))
    for kind, more in change.items():
        known = counts.get(kind, TypeCoverage(0, 0))
        counts[kind] = replace(known, declared=(known.declared or 0) + more, read=known.read + more)
    earlier = census.coverage.merged or Merged(census.observed_at)
    note = Merged(earlier.whole_at, {**earlier.read_at, **read_at})
    coverage = replace(census.coverage, entities=counts, good=None, merged=note)
    return replace(census, rows=tuple(kept), observed_at=observed_at, coverage=coverage)


def changes_of(census: Estate) -> Estate:
    """A merged census with only the rows that were read again."""
    read_at = census.coverage.merged.read_at if census.coverage.merged else {}
    return replace(census, rows=tuple(row for row in census.rows if row.urn in read_at))


def named_by(entity: Entity) -> tuple[str, ...]:
    """The entities that gain or lose something when this one changes."""
    return (*entity.siblings, *entity.upstreams, *entity.downstreams, *entity.foreign_tables)


def neighbours(estate: Estate, urns: Collection[str]) -> list[str]:
    """Their siblings, then what they read, then what reads them, each with its own siblings."""
    lineage, entities = estate.lineage, estate.entities
    members = [member for urn in urns for member in lineage.siblings(urn)]
    named = [other for urn in members if urn in entities for other in named_by(entities[urn])]
    producers = [other for urn in members for other in lineage.recorded_producers(urn)]
    consumers = [other for urn in members for other in lineage.recorded_consumers(urn)]
    near = (*members, *named, *producers, *consumers)
    return [*dict.fromkeys(member for urn in near for member in lineage.siblings(urn) if member in entities)]
