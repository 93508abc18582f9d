"""Loading a dbt project without erasing what is already known of its tables.

A table has one dataset, whether a project builds it or only refers to it, and whether or not dbt has looked at it.
"""

from collections.abc import Iterator, Sequence

from custodian_dagster.catalog.mutations import Lookup
from custodian_dagster.catalog.protocol import Json, Write
from custodian_dagster.dbt import columns, freshness
from custodian_dagster.dbt.needs import LOADED_FROM
from custodian_dagster.model.urns import dataset_key, simple_field_path

_PROPERTIES, _SCHEMA, _LINEAGE, _VIEW = "datasetProperties", "schemaMetadata", "upstreamLineage", "viewProperties"
_OF_THE_SCHEMA = (columns.PROPERTY, "catalog_type")
_COLUMN_TEXTS = ("description", "globalTags", "glossaryTerms")

_Aspects = dict[str, Json]


def keeping_the_fuller(writes: Sequence[Write], stored: Lookup) -> Iterator[Write]:
    """`stored` must show each write once it has been taken from here."""
    nodes: list[tuple[str, _Aspects]] = []
    latest: dict[str, _Aspects] = {}
    others = []
    for write in writes:
        key = dataset_key(write.urn)
        if not key or key.platform != "dbt" or write.patch or write.if_version or "timestampMillis" in write.value:
            others.append(write)
            continue
        # Two nodes of one project can be one table, as a seed and a source are.
        if write.urn not in latest or write.aspect in latest[write.urn]:
            latest[write.urn] = {}
            nodes.append((write.urn, latest[write.urn]))
        latest[write.urn][write.aspect] = write.value
    present = {_custom(aspects).get("dbt_unique_id") for _, aspects in nodes}
    for urn, new in nodes:
        held = {name: value for name in {*new, _VIEW} if (value := stored(urn, name))}
        if "dbt_unique_id" in _custom(held) and not (stored(urn, "status") or {}).get("removed"):
            has_left = _project(held) == _project(new) and _custom(held)["dbt_unique_id"] not in present
            new = _referred_to(held, new) if not has_left and _only_refers(new, held) else _described(held, new)
        yield from (Write(urn, name, value) for name, value in new.items())
    yield from others


def _custom(aspects: _Aspects) -> Json:
    custom: Json = aspects.get(_PROPERTIES, {}).get("customProperties", {})
    return custom


def _project(aspects: _Aspects) -> str:
    custom = _custom(aspects)
    return str(custom.get(LOADED_FROM, "").partition(" ")[0] or custom.get("dbt_package_name"))


def _builds(aspects: _Aspects) -> bool:
    """Another project's model stands in a manifest with no file."""
    return _custom(aspects).get("node_type") != "source" and bool(_custom(aspects).get("dbt_file_path"))


def _only_refers(new: _Aspects, held: _Aspects) -> bool:
    is_same = _custom(new).get("dbt_unique_id") == _custom(held)["dbt_unique_id"] and _project(new) == _project(held)
    return not (_builds(new) or is_same)


def _fullness(aspects: _Aspects) -> int:
    custom = _custom(aspects)
    origin = custom.get(columns.PROPERTY, columns.CATALOG if "catalog_type" in custom else columns.DOCUMENTATION)
    order = (columns.DOCUMENTATION, columns.CODE, columns.CATALOG)
    return 1 + order.index(origin) if aspects.get(_SCHEMA, {}).get("fields") and origin in order else 0


def _referred_to(held: _Aspects, new: _Aspects) -> _Aspects:
    """A reference adds what is missing, and its promise of freshness."""
    custom, theirs = dict(_custom(held)), _custom(new)
    added = {name: value for name, value in new.items() if name not in held and name != _LINEAGE}
    if _fullness(new) > _fullness(held):
        added[_SCHEMA] = _with_texts(new[_SCHEMA], held.get(_SCHEMA, {}))
        custom |= _picked(theirs, _OF_THE_SCHEMA)
    if freshness.PROPERTY in theirs:
        custom |= {freshness.PROPERTY: theirs[freshness.PROPERTY], freshness.PROMISED_BY: theirs["dbt_unique_id"]}
    elif custom.get(freshness.PROMISED_BY) == theirs.get("dbt_unique_id", ""):
        del custom[freshness.PROMISED_BY]
        custom.pop(freshness.PROPERTY, None)
    declared = {name: value for name, value in theirs.items() if name.startswith("dbt_") and name != columns.PROPERTY}
    description = held[_PROPERTIES].get("description") or new[_PROPERTIES].get("description", "")
    properties = {**held[_PROPERTIES], "description": description, "customProperties": declared | custom}
    return added | {_PROPERTIES: properties}


def _described(held: _Aspects, new: _Aspects) -> _Aspects:
    """A node's own description stands, but for what this run of dbt did not look at."""
    merged, custom, before = dict(new), dict(_custom(new)), _custom(held)
    if is_thinner := _fullness(new) < _fullness(held):
        merged[_SCHEMA] = _with_texts(held[_SCHEMA], new.get(_SCHEMA, {}))
        custom.pop(columns.PROPERTY, None)
        custom |= _picked(before, _OF_THE_SCHEMA) | {columns.KEPT: "true"}
    view, old_view = new.get(_VIEW, {}), held.get(_VIEW, {})
    if view.get("viewLogic") == old_view.get("viewLogic"):
        if is_uncompiled := view and "formattedViewLogic" not in view:
            merged[_VIEW] = old_view | view
        if (is_thinner or is_uncompiled) and _upstreams(new) and _upstreams(new) == _upstreams(held):
            merged[_LINEAGE] = new[_LINEAGE] | _picked(held[_LINEAGE], ["fineGrainedLineages"])
    promised_by = before.get(freshness.PROMISED_BY) or before["dbt_unique_id"]
    is_anothers = promised_by != custom.get("dbt_unique_id") and promised_by.split(".")[1:2] != [_project(new)]
    if is_anothers and freshness.PROPERTY in before and freshness.PROPERTY not in custom:
        custom |= {freshness.PROPERTY: before[freshness.PROPERTY], freshness.PROMISED_BY: promised_by}
    return merged | {_PROPERTIES: {**new[_PROPERTIES], "customProperties": custom}}


def _picked(values: Json, names: Sequence[str]) -> Json:
    return {name: values[name] for name in names if name in values}


def _upstreams(aspects: _Aspects) -> set[str]:
    return {edge["dataset"] for edge in aspects.get(_LINEAGE, {}).get("upstreams", ())}


def _with_texts(schema: Json, documented: Json) -> Json:
    """The columns of one schema, with the descriptions and labels that the other gives them."""
    by_name = {_name(field): field for field in documented.get("fields", ())}
    fields = []
    for field in schema["fields"]:
        texts = _picked(by_name.get(_name(field), {}), _COLUMN_TEXTS)
        # From a catalog, a description also holds the warehouse's comment.
        if texts.get("description", "") in field.get("description", ""):
            texts.pop("description", None)
        fields.append(field | texts)
    return {**schema, "fields": fields}


def _name(field: Json) -> str:
    return simple_field_path(field["fieldPath"]).casefold()
