"""What the catalogue asserts of its datasets besides keys: required fields, foreign keys and ingested dbt tests."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from custodian_dagster.metrics.engine import Fact, FactKind
from custodian_dagster.model.entity import Entity

FactsByUrn = Mapping[str, Sequence[Fact]]
"""A reference's `parent` is an urn too."""


@dataclass(frozen=True)
class StoredFacts:
    """Reads what a census does not hold."""

    tested: Callable[[], FactsByUrn] = dict
    foreign_keys: Callable[[list[str]], FactsByUrn] = lambda _: {}


def required_fields(tables: Collection[Entity]) -> dict[str, list[Fact]]:
    """By urn. `nullable` is false unless a source says otherwise, so one that never does is not believed."""
    columns = {entity.urn: entity.columns or () for entity in tables}
    telling = {_source(entity) for entity in tables if any(column.nullable for column in columns[entity.urn])}
    return {
        entity.urn: [
            Fact(FactKind.NOT_NULL, "", (column.name.lower(),))
            for column in columns[entity.urn]
            if column.nullable is False and "." not in column.name
        ]
        for entity in tables
        if _source(entity) in telling
    }


def _source(entity: Entity) -> tuple[str | None, ...]:
    return entity.platform, entity.instance, entity.env


def with_parents_named(facts: Sequence[Fact], name_of: Callable[[str], str | None]) -> list[Fact]:
    named = (replace(fact, parent=name_of(fact.parent) or "") if fact.parent else fact for fact in facts)
    return [fact for fact in named if fact.parent or fact.kind is not FactKind.REFERENCE]
