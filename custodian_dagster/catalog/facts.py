"""From an entity's aspects to the facts that the judges use."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any

from custodian_dagster.catalog.facts_lineage import add_lineage
from custodian_dagster.catalog.facts_schema import packed_schema_facts
from custodian_dagster.catalog.facts_usage import UsageReader, data_write_time
from custodian_dagster.catalog.protocol import Json, StoredEntity
from custodian_dagster.model.entity import Deprecation, Entity, Sql
from custodian_dagster.model.labels import SOURCE
from custodian_dagster.model.query_label import is_own_query
from custodian_dagster.model.times import from_millis, latest
from custodian_dagster.model.urns import dataset_key, entity_type, short_name, split_field_urn, urn_parts

Facts = dict[str, Any]

# By type: the aspect with its name, description and custom properties, and the one with a person's edits.
PROPERTY_ASPECTS = {
    "dataset": ("datasetProperties", "editableDatasetProperties"),
    "dataJob": ("dataJobInfo", "editableDataJobProperties"),
    "chart": ("chartInfo", "editableChartProperties"),
    "dashboard": ("dashboardInfo", "editableDashboardProperties"),
    "mlFeature": ("mlFeatureProperties", "editableMlFeatureProperties"),
    "mlPrimaryKey": ("mlPrimaryKeyProperties", "editableMlPrimaryKeyProperties"),
    "mlFeatureTable": ("mlFeatureTableProperties", "editableMlFeatureTableProperties"),
    "mlModel": ("mlModelProperties", "editableMlModelProperties"),
    "mlModelGroup": ("mlModelGroupProperties", "editableMlModelGroupProperties"),
    "dataProcessInstance": ("dataProcessInstanceProperties",),
    "dataFlow": ("dataFlowInfo",),
    "application": ("applicationProperties",),
    "api": ("apiProperties",),
    "repository": ("repositoryProperties",),
    "metric": ("metricInfo",),
    "semanticModel": ("semanticModelInfo",),
    "container": ("containerProperties", "editableContainerProperties"),
    "domain": ("domainProperties",),
    "tag": ("tagProperties",),
    "glossaryTerm": ("glossaryTermInfo",),
    "glossaryNode": ("glossaryNodeInfo",),
    "structuredProperty": ("propertyDefinition",),
}
_WRITTEN_TABLE = re.compile(
    r"\s*(?:(?:insert|merge|update|delete|truncate|create|alter|drop|copy(?=\s+into))\s+)"
    r"(?:(?:into|overwrite|from|or|replace|table|view|materialized|transient|external|if|not|exists)\s+)*([^\s(;]+)",
    re.I,
)
_VIEW_SUBTYPES = {"view", "secure view", "semantic view"}
_NOTHING: Json = {}
"""Shared by every entity that has no properties."""


def entity_facts(stored: StoredEntity, read_usage: UsageReader) -> Entity:
    # Every edge names an urn again. Interned, they are one string, and quick to look up.
    urn, aspects = intern(stored.urn), stored.aspects
    key = dataset_key(urn)
    kind = "dataset" if key else intern(entity_type(urn))
    facts: Facts = {"properties": _NOTHING}
    add_lineage(facts, urn, aspects)
    _add_properties(facts, PROPERTY_ASPECTS.get(kind, ()), aspects)
    for name, aspect in aspects.items():
        if name in _BY_ASPECT:
            _BY_ASPECT[name](facts, aspect)
    if key:
        if (title := facts["name"]) and not key.name.casefold().endswith(title.casefold()):
            facts["title"] = title
        facts["name"], facts["platform"], facts["is_view"] = key.name, intern(key.platform), _is_view(facts, aspects)
        if schema := aspects.get("schemaMetadata"):
            facts |= packed_schema_facts(schema, aspects.get("editableSchemaMetadata"))
        if usage := aspects.get("datasetUsageStatistics"):
            facts["latest_usage"] = read_usage(usage)
    elif kind == "query":
        _add_query(facts, aspects)
    elif kind in ("chart", "dashboard"):
        facts.setdefault("platform", urn_parts(urn)[0])
    facts["name"] = facts["name"] or short_name(urn)
    return Entity(urn, kind, **facts)


def _stamp_time(stamp: Any) -> datetime | None:
    if not isinstance(stamp, dict):
        return None
    return from_millis(stamp["time"]) if "time" in stamp else _stamp_time(stamp.get("lastModified"))


def _add_properties(facts: Facts, sources: tuple[str, ...], aspects: Mapping[str, Json]) -> None:
    main = aspects.get(sources[0], _NOTHING) if sources else _NOTHING
    texts = []
    for name in reversed(sources):
        if name in aspects and (text := aspects[name].get("description") or aspects[name].get("definition")):
            texts.append(text)
    for entry in aspects.get("documentation", _NOTHING).get("documentations", ()):
        if entry.get("attribution", _NOTHING).get("source") != SOURCE:
            texts.append(entry.get("documentation") or "")
    if texts:
        facts["descriptions"] = tuple(dict.fromkeys(filter(str.strip, texts)))
    custom = main.get("customProperties")
    facts["custom_properties"] = (
        _mapping(*zip(custom.keys(), map(str, custom.values()), strict=True)) if custom else _NOTHING
    )
    facts["name"] = main.get("displayName") or main.get("title") or main.get("name") or main.get("qualifiedName")
    facts["created_at"], facts["modified_at"] = _stamp_time(main.get("created")), _stamp_time(main.get("lastModified"))
    if parent := main.get("parentDomain") or main.get("parentNode"):
        facts["parent"] = parent


def _is_view(facts: Facts, aspects: Mapping[str, Json]) -> bool:
    """Whether it holds no data of its own. A materialised view does."""
    if view := aspects.get("viewProperties"):
        if view.get("materialized"):
            return False
        if facts["custom_properties"].get("materialization", "view") in ("view", "ephemeral"):
            return not any(
                subtype.lower().startswith(("materialized", "dynamic")) for subtype in facts.get("subtypes", ())
            )
    return not _VIEW_SUBTYPES.isdisjoint(map(str.lower, facts.get("subtypes", ())))


def _add_query(facts: Facts, aspects: Mapping[str, Json]) -> None:
    """A query's subjects are the tables it may have read. Its text is not kept: queries can number millions."""
    properties = aspects.get("queryProperties", {})
    statement = properties.get("statement", {}).get("value", "")
    subjects = [subject["entity"] for subject in aspects.get("querySubjects", {}).get("subjects", ())]
    tables = tuple(dict.fromkeys(split_field_urn(subject)[0] for subject in subjects))
    only_writes = len(tables) == 1 and _writes_to(statement, tables[0])
    facts["related"] = () if only_writes or is_own_query(statement) else tables
    used_at = query_used_at(aspects.get("queryUsageStatistics", {}))
    facts["ran_at"] = latest(used_at, _stamp_time(properties.get("lastModified")))


def query_used_at(usage: Json) -> datetime | None:
    counted_at = from_millis(usage.get("timestampMillis")) if usage.get("queryCount") != 0 else None
    return latest(counted_at, from_millis(usage.get("lastExecutedAt")))


def _writes_to(statement: str, urn: str) -> bool:
    """An unload, or a copy into a temporary table, has one subject as well, and reads it."""
    target = _WRITTEN_TABLE.match(statement)
    written = re.sub(r'["`\[\]]', "", target[1]).casefold() if target else None
    return written is not None and f".{short_name(urn).casefold()}".endswith(f".{written}")


def _add_platform(facts: Facts, aspect: Json) -> None:
    facts["platform"] = aspect.get("platform", "").rpartition(":")[2] or None
    if instance := aspect.get("instance"):
        facts["instance"] = urn_parts(instance)[-1]


def property_values(aspect: Json) -> dict[str, tuple[str | float, ...]]:
    """Of a `structuredProperties` aspect, by urn."""
    values: dict[str, tuple[str | float, ...]] = {}
    for entry in aspect.get("properties", ()):
        given = (next(iter(value.values())) if isinstance(value, dict) else value for value in entry.get("values", ()))
        urn = entry["propertyUrn"]
        values[urn] = (*values.get(urn, ()), *(value if isinstance(value, float) else str(value) for value in given))
    return values


def deprecation_of(aspect: Json) -> Deprecation | None:
    if not aspect.get("deprecated"):
        return None
    removal_at = from_millis(aspect.get("decommissionTime"))
    return Deprecation(aspect.get("actor", ""), aspect.get("note", ""), removal_at, aspect.get("replacement"))


def _add_profile(facts: Facts, profile: Json) -> None:
    if profile.get("partitionSpec", {}).get("type", "FULL_TABLE") == "FULL_TABLE":
        facts.update(row_count=profile.get("rowCount"), profiled_at=from_millis(profile.get("timestampMillis")))
    # The size is the whole table's even when only a sample or a partition was profiled.
    facts["size_bytes"] = profile.get("sizeInBytes", facts.get("size_bytes"))


def _add_view(facts: Facts, view: Json) -> None:
    facts["sql"] = Sql(view.get("viewLogic", ""), view.get("formattedViewLogic"), view.get("viewLanguage", "SQL"))


def run_event_facts(event: Json) -> Facts:
    return {"ran_at": from_millis(event.get("timestampMillis")), "run_result": event.get("result", {}).get("type")}


def _add_building_queries(facts: Facts, lineage: Json) -> None:
    edges = (*lineage.get("upstreams", ()), *lineage.get("fineGrainedLineages", ()))
    if queries := [edge["query"] for edge in edges if "query" in edge]:
        facts["related"] = _distinct(*queries)


@lru_cache(4096)
def _distinct(*names: str) -> tuple[str, ...]:
    """Most tables have the same owners, tags and subtypes as many others, and then share the tuple."""
    return tuple(dict.fromkeys(map(intern, names)))


@lru_cache(256)
def _mapping(*items: tuple[str, str]) -> Mapping[str, str]:
    """Tables of one connector have the same keys, and often the same values."""
    return {intern(key): value for key, value in items}


def _listed(fact: str, field: str, key: str | None = None) -> Callable[[Facts, Json], None]:
    def add(facts: Facts, aspect: Json) -> None:
        items = aspect.get(field, ())
        facts[fact] = _distinct(*([item[key] for item in items] if key else items))

    return add


_BY_ASPECT: dict[str, Callable[[Facts, Json], object]] = {
    "status": lambda facts, status: facts.update(removed=bool(status.get("removed"))),
    "subTypes": _listed("subtypes", "typeNames"),
    "ownership": _listed("owners", "owners", "owner"),
    "domains": _listed("domains", "domains"),
    "globalTags": _listed("tags", "tags", "tag"),
    "glossaryTerms": _listed("terms", "terms", "urn"),
    "siblings": _listed("siblings", "siblings"),
    "mlFeatureTableProperties": _listed("related", "mlFeatures"),
    "upstreamLineage": _add_building_queries,
    "container": lambda facts, container: facts.update(parent=container.get("container")),
    "dataProcessInstanceRelationships": lambda facts, run: facts.update(parent=run.get("parentTemplate")),
    "dataPlatformInstance": _add_platform,
    "structuredProperties": lambda facts, aspect: facts.update(properties=property_values(aspect)),
    "deprecation": lambda facts, aspect: facts.update(deprecation=deprecation_of(aspect)),
    "datasetProfile": _add_profile,
    "storageFeatures": lambda facts, size: facts.update(size_bytes=facts.get("size_bytes") or size.get("sizeInBytes")),
    "operation": lambda facts, row: facts.update(written_at=data_write_time(row), has_operations=True),
    "viewProperties": _add_view,
    "chartQuery": lambda facts, query: facts.update(sql=Sql(query.get("rawQuery", ""), None, query.get("type", "SQL"))),
    "dataProcessInstanceRunEvent": lambda facts, event: facts.update(run_event_facts(event)),
}
