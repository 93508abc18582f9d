"""DataHub's model as the installed client knows it. Asking loads the client, which reads never need."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any
from urllib.parse import quote_plus

from custodian_dagster.catalog.protocol import Json
from custodian_dagster.model.urns import entity_type, split_field_urn, urn_parts

TIMESERIES_ASPECTS = frozenset(
    {
        "assertionRunEvent",
        "chartUsageStatistics",
        "dashboardUsageStatistics",
        "dataProcessInstanceRunEvent",
        "datahubIngestionCheckpoint",
        "datahubIngestionRunSummary",
        "datasetProfile",
        "datasetUsageStatistics",
        "documentUsageStatistics",
        "operation",
        "queryUsageStatistics",
    }
)
ASSET_TYPES = (
    *("dataset", "dataJob", "dataFlow", "chart", "dashboard"),
    *("mlModel", "mlModelGroup", "mlFeature", "mlFeatureTable", "mlPrimaryKey"),
)
"""What Custodian may tag or relate a document to, on every server that it supports."""
_LONGEST_URN = 512


def silence_client() -> None:
    """Call before importing DataHub's client, which reads this switch once and has no setting for it."""
    os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"


@cache
def _aspect_classes() -> Mapping[str, Any]:
    from datahub.metadata.schema_classes import ASPECT_NAME_MAP

    return ASPECT_NAME_MAP


@cache
def _key_classes() -> Mapping[str, Any]:
    from datahub.metadata.schema_classes import KEY_ASPECTS

    return KEY_ASPECTS


@cache
def _aspects_by_record() -> dict[str, str]:
    return {record.RECORD_SCHEMA.name: aspect for aspect, record in _aspect_classes().items()}


def aspect_schema(aspect: str) -> Any | None:
    """The Avro schema of an aspect, unless it is a custom one or newer than the client."""
    record = _aspect_classes().get(aspect)
    return record.RECORD_SCHEMA if record else None


def aspect_of_record(class_name: str) -> str:
    """The aspect that a snapshot means by a class: `…ml.metadata.TrainingData` is `mlModelTrainingData`."""
    name = class_name.rpartition(".")[2]
    return _aspects_by_record().get(name) or name[:1].lower() + name[1:]


@cache
def aspect_spelling(name: str) -> str:
    """DataHub's spelling of an aspect named in another letter case, or with underscores. Other names stay."""
    if name in _aspect_classes():
        return name
    folded = name.replace("_", "").casefold()
    return next((aspect for aspect in _aspect_classes() if aspect.casefold() == folded), name)


def lookalike_aspect(name: str) -> str | None:
    """The aspect that an unknown name may be a misspelling of."""
    return None if name in _aspect_classes() else next(iter(get_close_matches(name, _aspect_classes(), 1, 0.92)), None)


def is_entity_type(type_name: str) -> bool:
    return type_name in _key_classes()


@cache
def aspects_of(type_name: str) -> frozenset[str]:
    key = _key_classes()[type_name]
    return frozenset({key.ASPECT_NAME, *key.ASPECT_INFO["entityAspects"]})


def types_holding(aspects: Sequence[str]) -> dict[str, list[str]]:
    """By entity type, those of the aspects that it can have."""
    held = {kind: [aspect for aspect in aspects if aspect in aspects_of(kind)] for kind in sorted(_key_classes())}
    return {kind: found for kind, found in held.items() if found}


@cache
def _key_fields(type_name: str) -> tuple[str, ...]:
    key = _key_classes().get(type_name)
    return tuple(field.name for field in key.RECORD_SCHEMA.fields) if key else ("id",)


def key_value(urn: str) -> Json:
    """The key aspect that the server derives from an urn."""
    parent, path = split_field_urn(urn)
    if path is not None:
        return {"parent": parent, "fieldPath": path}
    return dict(zip(_key_fields(entity_type(urn)), urn_parts(urn), strict=False))


def urn_fault(urn: str) -> str | None:
    """Why a server would refuse to write to this urn."""
    type_name = entity_type(urn)
    if not urn.startswith("urn:li:") or not type_name or urn != urn.strip() or "\u241f" in urn:
        return "it is not of the form urn:li:<type>:<key>"
    if type_name == "schemaField":
        return None
    if len(quote_plus(urn, errors="replace")) > _LONGEST_URN:
        return f"it is longer than {_LONGEST_URN} characters once URL-encoded"
    parts, fields = urn_parts(urn), _key_fields(type_name)
    if len(parts) != len(fields) or not all(parts):
        return f"its key must be ({', '.join(fields)})"
    return None


def urn_of_key(type_name: str, key: Json) -> str | None:
    parts = [key.get(field) for field in _key_fields(type_name)]
    if not all(isinstance(part, str) for part in parts):
        return None
    joined = ",".join(map(str, parts))
    return f"urn:li:{type_name}:{joined}" if len(parts) == 1 else f"urn:li:{type_name}:({joined})"
