"""Reading the whole estate, and saying how much of it that was."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

import msgspec

from custodian_dagster.catalog.facts import PROPERTY_ASPECTS, entity_facts, property_values
from custodian_dagster.catalog.facts_schema import decode_schema, labels_of
from custodian_dagster.catalog.facts_usage import UsageReader
from custodian_dagster.catalog.latest_rows import READ_LATER, with_latest_rows
from custodian_dagster.catalog.opening import describe_catalog
from custodian_dagster.catalog.protocol import CatalogError, CatalogReader, Decoding, StoredEntity
from custodian_dagster.catalog.records import list_records
from custodian_dagster.catalog.scan import scan
from custodian_dagster.model.entity import ColumnProperty, Entity, held_columns
from custodian_dagster.model.estate import Coverage, Estate, TypeCoverage
from custodian_dagster.model.text import some_of
from custodian_dagster.model.urns import decoded, simple_field_path, split_field_urn

Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how much of it is done, and of how much."""

MALFORMED = (AttributeError, msgspec.DecodeError, LookupError, OverflowError, StopIteration, TypeError, ValueError)
_LABELS = ("globalTags", "glossaryTerms", "structuredProperties")
COLUMN_ASPECTS = _LABELS
_ASSET = (*_LABELS, "ownership", "domains", "documentation", "deprecation", "subTypes", "dataPlatformInstance")
# An edge is stored on one end only, so "no consumer" is known only when every type that can hold one has been read.
_EXTRA_ASPECTS = {
    "dataset": (
        *_ASSET,
        *("container", "siblings", "upstreamLineage", "upstreamMetrics", "viewProperties"),
        *("schemaMetadata", "editableSchemaMetadata"),
        *("datasetUsageStatistics", "operation", "datasetProfile", "storageFeatures"),
    ),
    "dataJob": (*_ASSET, "dataJobInputOutput", "repositoryLineage"),
    "dataFlow": ("repositoryLineage", "ownership"),
    "chart": (*_ASSET, "inputFields", "chartQuery", "upstreamMetrics"),
    "dashboard": (*_ASSET, "inputFields", "upstreamMetrics"),
    "mlFeature": _ASSET,
    "mlPrimaryKey": _ASSET,
    "mlFeatureTable": _ASSET,
    "mlModel": (*_ASSET, "mlModelTrainingData", "mlModelEvaluationData"),
    "mlModelGroup": _ASSET,
    "dataProcessInstance": (
        *("dataProcessInstanceInput", "dataProcessInstanceOutput"),
        *("dataProcessInstanceRelationships", "dataProcessInstanceRunEvent"),
    ),
    "dataProcess": ("dataProcessInfo", "ownership"),
    "application": ("applicationLineage", "ownership"),
    "api": ("apiSignature", "ownership"),
    "repository": ("repositoryLineage", "ownership"),
    "metric": ("metricUpstreams", "metricRelationships", "ownership"),
    "semanticModel": ("upstreamLineage", "ownership"),
    "aiAgent": ("upstreamLineage", "ownership"),
    "query": ("queryProperties", "querySubjects", "queryUsageStatistics"),
    # These give names to holds and scopes, whose urns are often bare ids.
    "container": (*_LABELS, "container"),
    "domain": (),
    "tag": (),
    "glossaryTerm": (),
    "glossaryNode": (),
    "structuredProperty": (),
}
CENSUS_ASPECTS = {kind: ("status", *PROPERTY_ASPECTS.get(kind, ()), *extra) for kind, extra in _EXTRA_ASPECTS.items()}


def take_census(
    catalog: CatalogReader, read_usage: UsageReader, now: datetime, progress: Progress, *, may_be_empty: bool = False
) -> Estate:
    info = catalog.info()
    if isinstance(catalog, Decoding):
        catalog = catalog.decoding({"schemaMetadata": decode_schema})
    entities: list[Entity] = []
    coverage = {kind: _read_type(catalog, kind, read_usage, entities, now, progress) for kind in CENSUS_ASPECTS}
    coverage["schemaField"], columns = _read_columns(catalog, progress)
    entities = with_column_facts(entities, columns)
    stray = {each.urn for each in columns}.difference(urn for each in entities for urn in each.labelled_fields)
    if missing := _missing_records(catalog):
        coverage["document"] = missing
    if coverage["dataset"] == TypeCoverage(0, 0) and not may_be_empty:
        fix = (
            "Load an export or a dbt target folder with `custodian catalog load PATH`, or set DATAHUB_GMS_URL"
            if info.kind == "embedded"
            else "Check that DATAHUB_GMS_URL names the right server, and that ingestion has run"
        )
        coverage["dataset"] = TypeCoverage(0, 0, f"the catalogue is empty. {fix}")
    return Estate(tuple(entities), now, Coverage(coverage), describe_catalog(info), stray_fields=tuple(sorted(stray)))


def _read_type(
    catalog: CatalogReader,
    kind: str,
    read_usage: UsageReader,
    entities: list[Entity],
    now: datetime,
    progress: Progress,
) -> TypeCoverage:
    found: list[Entity] = []
    malformed: list[str] = []
    expected = catalog.count(kind) if kind == "dataset" else None

    def take(page: list[StoredEntity]) -> None:
        for stored in page:
            try:
                found.append(entity_facts(stored, read_usage))
            except MALFORMED as error:
                malformed.append(f"{stored.urn} ({error})")
        progress(f"Reading {kind} entities", len(found), expected)

    later = READ_LATER.get(kind) if catalog.info().kind == "datahub" else None
    result = scan(catalog, kind, [aspect for aspect in CENSUS_ASPECTS[kind] if aspect != later], take)
    problem = result.problem
    try:
        found = with_latest_rows(catalog, kind, found, entities, now) if later else found
    except (CatalogError, *MALFORMED) as error:
        problem = problem or f"Their {later} could not be read. {error}"
    entities += sorted(found, key=attrgetter("urn"))
    return TypeCoverage(result.declared, len(found), _problem(problem, malformed))


def _missing_records(catalog: CatalogReader) -> TypeCoverage | None:
    """A person's decision to keep a table is a record, so without all of them nothing may be called unused."""
    try:
        urns, gap = list_records(catalog)
    except CatalogError as error:
        urns, gap = [], str(error)
    return TypeCoverage(None, len(urns), gap) if gap else None


class ColumnFacts(NamedTuple):
    urn: str
    labels: list[str]
    properties: list[ColumnProperty]


def column_facts(column: StoredEntity) -> ColumnFacts:
    name = simple_field_path(decoded(split_field_urn(column.urn)[1] or ""))
    values = property_values(column.aspects.get("structuredProperties", {}))
    return ColumnFacts(column.urn, labels_of(column.aspects), [ColumnProperty(name, *each) for each in values.items()])


def with_column_facts(entities: list[Entity], columns: Iterable[ColumnFacts]) -> list[Entity]:
    by_table = defaultdict(list)
    for column in sorted(columns, key=attrgetter("urn")):
        by_table[split_field_urn(column.urn)[0]].append(column)

    def labelled(entity: Entity, own: list[ColumnFacts]) -> Entity:
        return replace(
            entity,
            column_labels=tuple(dict.fromkeys([*entity.column_labels, *(urn for each in own for urn in each.labels)])),
            column_properties=tuple(value for each in own for value in each.properties),
            labelled_fields=tuple(each.urn for each in own),
            columns_json=held_columns(entity),  # type: ignore[arg-type]
        )

    return [labelled(each, by_table[each.urn]) if each.urn in by_table else each for each in entities]


def _read_columns(catalog: CatalogReader, progress: Progress) -> tuple[TypeCoverage, list[ColumnFacts]]:
    """A column can be an entity of its own, with labels and properties that its table's schema does not show."""
    columns: list[ColumnFacts] = []
    malformed: list[str] = []
    read = 0

    def take(page: list[StoredEntity]) -> None:
        nonlocal read
        # Soft-deleted ones too: a column that left the schema does not lift a hold on the data.
        for column in filter(attrgetter("aspects"), page):
            try:
                columns.append(column_facts(column))
            except MALFORMED as error:
                malformed.append(f"{column.urn} ({error})")
        read += len(page)
        progress("Reading schemaField entities", read, None)

    result = scan(catalog, "schemaField", COLUMN_ASPECTS, take)
    return TypeCoverage(result.declared, result.read - len(malformed), _problem(result.problem, malformed)), columns


def _problem(of_scan: str | None, malformed: list[str]) -> str | None:
    problems = [of_scan] if of_scan else []
    if malformed:
        problems.append(f"the aspects of {some_of(malformed, 3)} do not have DataHub's shape. Ingest them again")
    return "; ".join(problems) or None
