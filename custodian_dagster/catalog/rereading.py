"""Reading a few entities as a census would."""

from collections import defaultdict
from collections.abc import Collection

from custodian_dagster.catalog.census import CENSUS_ASPECTS, COLUMN_ASPECTS, MALFORMED, column_facts, with_column_facts
from custodian_dagster.catalog.facts import entity_facts
from custodian_dagster.catalog.facts_usage import UsageReader
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader
from custodian_dagster.model.entity import Entity
from custodian_dagster.model.estate import Estate
from custodian_dagster.model.urns import entity_type, split_field_urn


def row_urns(urns: Collection[str]) -> set[str]:
    """The rows of a census that these urns are part of. A column's own entity is part of its table's."""
    tables = (split_field_urn(urn)[0] for urn in urns)
    return {urn for urn in tables if entity_type(urn) in CENSUS_ASPECTS}


def fields_of(census: Estate, urns: Collection[str]) -> set[str]:
    """The columns' own entities that may have labels for the rows of these urns."""
    rows, merged = row_urns(urns), census.coverage.merged
    loose = (*urns, *census.stray_fields, *(merged.read_at if merged else ()))
    fields = {urn for urn in loose if entity_type(urn) == "schemaField" and split_field_urn(urn)[0] in rows}
    return fields.union(*(census.entities[urn].labelled_fields for urn in rows if urn in census.entities))


def read_entities(
    catalog: CatalogReader, urns: Collection[str], fields: Collection[str], read_usage: UsageReader
) -> list[Entity]:
    """The rows for these urns that exist, in a request for each type."""
    by_type: dict[str, list[str]] = defaultdict(list)
    for urn in sorted(urns):
        by_type[entity_type(urn)].append(urn)
    stored = [each for kind, group in by_type.items() for each in catalog.get(group, CENSUS_ASPECTS[kind]).values()]
    columns = catalog.get(sorted(fields), COLUMN_ASPECTS).values() if fields else ()
    try:
        entities = [entity_facts(each, read_usage) for each in stored]
        return with_column_facts(entities, [column_facts(each) for each in columns if each.aspects])
    except MALFORMED as error:
        raise CatalogError(f"An entity's aspects do not have DataHub's shape ({error}). Ingest it again.") from None
